"""The members of a 3MF package, and its models as XML whose vertices and triangles are arrays.

lib3mf is not used, because it refuses a whole file for any slip in its markup, and slicers make such slips.
"""

import posixpath
import re
import zipfile
import zlib
from array import array
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple
from urllib.parse import unquote
from xml.etree.ElementTree import Element, TreeBuilder
from xml.parsers import expat

import numpy as np

from warpvdb._errors import InputError
from warpvdb._io.archives import open_zip
from warpvdb._io.text import without_padding

_USUAL_ROOT = "3d/3dmodel.model"
_PIECE_BYTES = 2**15
_VERTICES = re.compile(rb'(?:<vertex x="[^"]*+" y="[^"]*+" z="[^"]*+" ?/>\s*+)++')
_TRIANGLES = re.compile(rb'(?:<triangle v1="\d{1,9}+" v2="\d{1,9}+" v3="\d{1,9}+" ?/>\s*+)++')
_PROPERTY_NAMES = ("pid", "p1", "p2", "p3")


class Triangles(NamedTuple):
    vertices: np.ndarray  # (V, 3) float32
    faces: np.ndarray  # (F, 3)
    properties: np.ndarray  # (P, 5) of the faces that have any: the face, its group, and each corner's entry; or -1


class Model(NamedTuple):
    """Tags and attributes have lost their prefixes, so `p:path` is `path`."""

    name: str
    root: Element
    resources: dict[int, Element]  # all but the objects
    objects: dict[int, Element]
    meshes: dict[Element, Triangles]


class Package:
    def __init__(self, content: bytes) -> None:
        self._archive = open_zip(content)
        self.members = {_plain(name): name for name in self._archive.namelist()}
        self._models: dict[str, Model] = {}

    def content(self, name: str) -> bytes | None:
        if (member := self.members.get(_plain(name))) is None:
            return None
        try:
            return self._archive.read(member)
        except (zipfile.BadZipFile, zlib.error, EOFError, NotImplementedError, RuntimeError) as error:
            raise InputError(f"its member {member[-80:]!r} is damaged or locked ({error})") from None

    def root_model(self) -> Model:
        named = []
        if relationships := self.content("_rels/.rels"):
            listed = Parser(relationships, "_rels/.rels").root
            named = [each.get("Target", "") for each in listed if each.get("Type", "").endswith("/3dmodel")]
        for name in (*named, _USUAL_ROOT):
            if model := self.model(name):
                return model
        raise InputError("it is not a 3MF file: the package holds no model")

    def model(self, name: str) -> Model | None:
        if (name := _plain(name)) not in self._models:
            if (content := self.content(name)) is None:
                return None
            parser = Parser(content, name)
            listed = [(whole_number(each.get("id")), each) for each in parser.root.iterfind("resources/*")]
            resources = {number: each for number, each in listed if each.tag != "object"}
            objects = {number: each for number, each in listed if each.tag == "object"}
            self._models[name] = Model(name, parser.root, resources, objects, parser.meshes)
        return self._models[name]


class Parser:
    def __init__(self, content: bytes, name: str) -> None:
        self.meshes: dict[Element, Triangles] = {}
        self._tree = TreeBuilder()
        self._begin_mesh()
        parser = expat.ParserCreate()
        parser.StartElementHandler = self._start
        parser.EndElementHandler = self._end
        try:
            for piece in _pieces(without_padding(content)):
                parser.Parse(b"\n" * piece.count(b"\n") if self._took_in_bulk(piece) else piece)
            parser.Parse(b"", True)
        except expat.ExpatError as error:
            raise InputError(f"its member {name[-80:]!r} is damaged or cut short ({error})") from None
        except (LookupError, ValueError, OverflowError) as error:
            place = f"line {parser.CurrentLineNumber:,} of its member {name[-80:]!r}"
            raise InputError(f"{place} has a vertex or a triangle that is damaged ({str(error)[:80]})") from None
        self.root = self._tree.close()

    def _begin_mesh(self) -> None:
        self._coordinates = array("f")
        self._corners = array("i")
        self._properties = array("i")

    def _took_in_bulk(self, piece: bytes) -> bool:
        """Whether the piece was only plain vertices or only plain triangles, which need no call for each."""
        with suppress(ValueError):  # expat then finds the line
            if _VERTICES.fullmatch(piece):
                self._coordinates.fromlist([*map(float, piece.split(b'"')[1::2])])
                return True
            if _TRIANGLES.fullmatch(piece):
                self._corners.fromlist([*map(int, piece.split(b'"')[1::2])])
                return True
        return False

    def _start(self, tag: str, given: dict[str, str]) -> None:
        if tag.endswith("vertex"):
            self._coordinates.extend((float(given["x"]), float(given["y"]), float(given["z"])))
        elif tag.endswith("triangle"):
            if "p1" in given or "pid" in given:
                self._properties.append(len(self._corners) // 3)
                self._properties.extend([whole_number(given.get(name)) for name in _PROPERTY_NAMES])
            self._corners.extend((int(given["v1"]), int(given["v2"]), int(given["v3"])))
        else:
            self._tree.start(_local(tag), {_local(name): value for name, value in given.items()})

    def _end(self, tag: str) -> None:
        if tag.endswith(("vertex", "triangle")):
            return
        element = self._tree.end(_local(tag))
        if element.tag == "mesh":
            self.meshes[element] = Triangles(
                np.frombuffer(self._coordinates, np.float32).reshape(-1, 3),
                np.frombuffer(self._corners, np.int32).reshape(-1, 3),
                np.frombuffer(self._properties, np.int32).reshape(-1, 5),
            )
            self._begin_mesh()


def _pieces(content: bytes) -> Iterator[bytes]:
    """Cut before tags. Where a comment could hide rows, it stays whole."""
    first_mesh = content.find(b"<mesh")
    start, can_cut = 0, first_mesh >= 0 and content.find(b"<!", first_mesh) < 0
    while can_cut and (end := content.find(b"<", max(start + _PIECE_BYTES, first_mesh))) > 0:
        yield content[start:end]
        start = end
    yield content[start:]


def whole_number(text: str | None) -> int:
    """An id or an index; -1 for one that is missing or damaged."""
    try:
        number = int(text or "")
    except ValueError:
        return -1
    return number if 0 <= number < 2**31 else -1


def _local(name: str) -> str:
    return name.rpartition(":")[2]


def _plain(name: str) -> str:
    """Names in a package are the same in any case, and with or without escapes."""
    return posixpath.normpath(unquote(name).replace("\\", "/")).lstrip("/").lower()
