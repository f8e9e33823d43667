"""A 3MF package made fit for lib3mf, which refuses some ordinary files and has no limits of its own."""

import html
import re
import zipfile
from collections import defaultdict
from graphlib import CycleError, TopologicalSorter
from pathlib import Path
from xml.etree import ElementTree

from warpvdb._errors import InputError, LimitError
from warpvdb._limits import MAX_3MF_COMPONENTS

# lib3mf refuses a whole file for one face that repeats a vertex, and exporters do write those.
_COLLAPSED = re.compile(rb'<triangle v1="(\d+)" v2="(?:\1" v3="\d+|(\d+)" v3="(?:\1|\2))"[^<>]*/>')
_EMPTY_OBJECT = re.compile(rb"(<object [^<>]*(?<!/)>)\s*</object>")  # the same; Assimp writes one for each camera

Object = tuple[str, int]  # a model's name in the package, and an id in that model


def repack(archive: zipfile.ZipFile, path: Path, keep_face_numbers: bool) -> int:
    """Copies the package as `zipfile` unpacks it, within its stated sizes. Gives the number of faces left out."""
    collapsed = 0
    components: dict[Object, list[Object]] = {}
    with zipfile.ZipFile(path, "w") as copy:
        for name in dict.fromkeys(archive.namelist()):
            member = archive.read(name)
            if name == "[Content_Types].xml" or name.endswith(".rels"):
                member = re.sub(rb'\s*=\s*"', b'="', member)  # Assimp writes blanks there
            elif name.lower().endswith(".model"):
                member = re.sub(rb"&#\w{1,8};", _spelled_out, member)
                member = _EMPTY_OBJECT.sub(rb"\1<mesh><vertices/><triangles/></mesh></object>", member)
                if not keep_face_numbers:
                    member, count = _COLLAPSED.subn(b"", member)
                    collapsed += count
                if b"component" in member:
                    components |= _components(name, member)
            copy.writestr(name, member)
    _require_few_components(components)
    return collapsed


def prusa_modifiers(archive: zipfile.ZipFile) -> dict[int, list[tuple[int, int]]]:
    """PrusaSlicer puts its modifiers into the object's own mesh. These are their first and last faces, by object."""
    ranges, name = defaultdict(list), "Metadata/Slic3r_PE_model.config"
    if name in archive.namelist():
        for each in ElementTree.fromstring(archive.read(name)).iterfind("object"):
            for volume in each.iterfind("volume"):
                stated = {entry.get("key"): entry.get("value") for entry in volume.iterfind("metadata")}
                if stated.get("volume_type", "ModelPart") != "ModelPart" or stated.get("modifier") == "1":
                    ranges[int(each.attrib["id"])].append((int(volume.attrib["firstid"]), int(volume.attrib["lastid"])))
    return ranges


def _spelled_out(reference: re.Match[bytes]) -> bytes:
    """A numeric character reference in a form that lib3mf knows."""
    return html.escape(html.unescape(reference[0].decode())).replace("&#x27;", "&apos;").encode()


def _components(name: str, model: bytes) -> dict[Object, list[Object]]:
    found: dict[Object, list[Object]] = {}
    outline = ElementTree.fromstring(re.sub(rb"<(?:vertex|triangle) [^<>]*/>\s*", b"", model))  # the bulk is not needed
    for each in outline.iterfind("{*}resources/{*}object"):
        members = found[name.lstrip("/"), int(each.attrib["id"])] = []
        for component in each.iterfind("{*}components/{*}component"):
            source = next((value for key, value in component.items() if key.endswith("}path")), name)
            members.append((source.lstrip("/"), int(component.attrib["objectid"])))
    return found


def _require_few_components(components: dict[Object, list[Object]]) -> None:
    """lib3mf visits every copy of every component as it loads."""
    copies: dict[Object, int] = {}
    try:
        for each in TopologicalSorter(components).static_order():
            copies[each] = sum(1 + copies[member] for member in components.get(each, ()))
            if copies[each] > MAX_3MF_COMPONENTS:
                raise LimitError(
                    f"one of its objects has more than {MAX_3MF_COMPONENTS:,} components, which is the limit"
                )
    except CycleError:
        raise InputError("one of its parts holds a copy of itself") from None
