"""What a slicer's project says about its objects: their names, and which of their pieces are not printed."""

import re
from enum import Enum
from typing import NamedTuple
from xml.etree.ElementTree import Element

from warpvdb._errors import InputError
from warpvdb._io.meshes.three_mf.package import Package, Parser, whole_number

_SETTINGS = re.compile(r"metadata/(?:\w+_model|model_settings)\.config")
_NOT_PLAIN = re.compile(rb"negative|modifier|blocker|enforcer", re.IGNORECASE)


class Role(Enum):
    SOLID = "part"
    NEGATIVE = "negative part"
    MODIFIER = "modifier"
    SUPPORT_RULE = "support blocker or enforcer"
    SUPPORT = "support"


class Piece(NamedTuple):
    """Bambu Studio and OrcaSlicer make each piece a component. PrusaSlicer makes it a run of the object's faces."""

    role: Role
    name: str
    component: int  # the id of its object
    faces: slice | None


class Settings(NamedTuple):
    name: str = ""
    pieces: tuple[Piece, ...] = ()


def read_settings(package: Package) -> dict[int, Settings]:
    """By the ids of the root model's objects."""
    settings = {}
    for name in filter(_SETTINGS.fullmatch, package.members):
        content = package.content(name) or b""
        try:
            root = Parser(content, name).root
        except InputError:
            if _NOT_PLAIN.search(content):  # without it, such pieces would pass for solid
                raise
            continue
        for each in root.iterfind("object"):
            pieces = tuple(_piece(piece) for piece in each if piece.tag in ("part", "volume"))
            settings[whole_number(each.get("id"))] = Settings(_metadata(each).get("name", ""), pieces)
    return settings


def _metadata(owner: Element) -> dict[str, str]:
    return {each.get("key", ""): each.get("value", "") for each in owner.iterfind("metadata")}


def _piece(element: Element) -> Piece:
    stated = _metadata(element)
    kind = (element.get("subtype") or stated.get("volume_type") or stated.get("part_type", "")).lower()
    role = Role.SOLID
    if "negative" in kind:
        role = Role.NEGATIVE
    elif "blocker" in kind or "enforcer" in kind:
        role = Role.SUPPORT_RULE
    elif "modifier" in kind or "seam" in kind or stated.get("modifier") == "1":
        role = Role.MODIFIER
    faces = None
    if "firstid" in element.attrib:
        faces = slice(max(whole_number(element.get("firstid")), 0), whole_number(element.get("lastid")) + 1)
    return Piece(role, stated.get("name", ""), whole_number(element.get("id")), faces)
