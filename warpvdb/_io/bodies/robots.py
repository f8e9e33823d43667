"""A robot's URDF, read for its links' meshes and written again with convex shapes in their place.

The document is edited and not rebuilt, so comments, namespaces and every other element stay as they were written.
"""

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple, cast
from urllib.parse import unquote
from xml.dom import minidom
from xml.dom.minidom import Element, Node
from xml.parsers.expat import ExpatError

import numpy as np

from warpvdb._errors import InputError
from warpvdb._io.bodies.body import Primitive, Shape
from warpvdb._io.bodies.urdf import geometry_of, origin_of
from warpvdb._io.meshes.companions import Companions, with_companions
from warpvdb._io.paths import read_bytes, reading


class Source(NamedTuple):
    """A mesh as links use it. Those that use the same one share its parts."""

    path: Path
    scale: tuple[float, ...]


class _Use(NamedTuple):
    link: str
    element: Element  # a `<collision>` or a `<visual>`
    source: Source | None  # None for a visual box, sphere or cylinder
    xyz: np.ndarray
    rpy: np.ndarray


class Robot:
    def __init__(self, path: Path, asset_root: Path | None) -> None:
        self._folder = Path(os.path.abspath(path)).parent
        self._asset_root = asset_root
        content = read_bytes(path)
        with reading(path):
            try:
                self._document = minidom.parseString(content)
            except (ExpatError, LookupError) as error:
                raise InputError(f"it is not XML: {error}") from None
            root = cast(Element, self._document.documentElement)
            if root.tagName != "robot":
                raise InputError(f"a URDF starts with <robot>, not <{root.tagName[:40]}>")
            if any(each.tagName.startswith("xacro:") for each in root.getElementsByTagName("*")):
                raise InputError("it has xacro macros; run xacro on it first")
            self._uses = [use for link in _children(root, "link") for use in self._uses_of(link)]
            if not self.sources:
                raise InputError("no link has a mesh to make convex parts of")

    @property
    def sources(self) -> list[Source]:
        return list(dict.fromkeys(use.source for use in self._uses if use.source))

    @property
    def links(self) -> dict[str, list[Source]]:
        """Those that have meshes."""
        found: dict[str, list[Source]] = {}
        for use in self._uses:
            if use.source:
                found.setdefault(use.link, []).append(use.source)
        return found

    def _uses_of(self, link: Element) -> Iterator[_Use]:
        name = link.getAttribute("name")
        for element in _children(link, "collision") or _children(link, "visual"):
            meshes = [mesh for geometry in _children(element, "geometry") for mesh in _children(geometry, "mesh")]
            origin = next(iter(_children(element, "origin")), None)
            try:
                source = self._source(meshes[0]) if meshes else None
                use = _Use(name, element, source, _triple(origin, "xyz", 0), _triple(origin, "rpy", 0))
            except InputError as error:
                raise InputError(f"in the link {name[:80]!r}, {error}") from None
            if source or element.tagName == "visual":
                yield use

    def _source(self, mesh: Element) -> Source:
        name = mesh.getAttribute("filename")
        scale = _triple(mesh, "scale", 1)
        if not scale.all():
            raise InputError("a mesh has a scale of zero")
        for place in self._places(name):
            if os.path.isfile(place):
                return Source(Path(os.path.realpath(place)), tuple(scale.tolist()))
        advice = "; give --asset-root the folder that holds its package" * ("://" in name)
        raise InputError(f"the mesh {name[-120:]!r} is missing{advice}")

    def _places(self, name: str) -> Iterator[Path]:
        scheme, _, rest = name.replace("\\", "/").rpartition("://")
        if scheme in ("", "file"):
            yield self._folder / rest
            yield self._folder / unquote(rest)
        elif scheme in ("package", "model"):
            package, _, within = rest.partition("/")
            searched = os.environ.get("ROS_PACKAGE_PATH", "").split(os.pathsep)
            given = [self._asset_root] if self._asset_root else []
            for folder in (*given, self._folder, *self._folder.parents, *map(Path, filter(None, searched))):
                if folder.name == package or _package_name(folder) == package:
                    yield folder / within
                yield folder / package / within

    def write(self, path: Path, shapes: Mapping[Source, Sequence[Shape]], final_path: Path) -> None:
        """Once only. `final_path` is where the file will be moved to, if `path` is a draft."""
        with with_companions(path) as (file, companions):
            self._keep_names_leading_home(Path(os.path.realpath(final_path.parent)))
            for use in self._uses:
                self._replace(use, shapes[use.source] if use.source else (), companions)
            file.write(b'<?xml version="1.0" encoding="utf-8"?>\n')
            file.writelines(f"{node.toxml()}\n".encode() for node in self._document.childNodes)

    def _keep_names_leading_home(self, folder: Path) -> None:
        """From another folder, a relative name must change to mean the same file."""
        home = Path(os.path.realpath(self._folder))
        for element in self._document.getElementsByTagName("*") if folder != home else ():
            name = element.getAttribute("filename")
            if element.tagName in ("mesh", "texture") and name and "://" not in name and not os.path.isabs(name):
                moved = home / name
                with suppress(ValueError):  # on another drive
                    moved = Path(os.path.relpath(moved, folder))
                element.setAttribute("filename", moved.as_posix())

    def _replace(self, use: _Use, shapes: Sequence[Shape], companions: Companions) -> None:
        """Copies of the element, each with one shape. A visual element stays, and the copies collide."""
        old = use.element
        link = cast(Element, old.parentNode)
        copies = [self._collision(use, shape, companions) for shape in shapes] or [self._as_collision(old)]
        gap = old.previousSibling
        indent = gap.toxml() if gap and gap.nodeType == Node.TEXT_NODE and not gap.toxml().strip() else ""
        following = cast(Element | None, old.nextSibling)
        stays = old.tagName == "visual"
        for number, copy in enumerate(copies):
            if copy.hasAttribute("name") and (number or stays):
                copy.setAttribute("name", f"{copy.getAttribute('name')}_part_{number}")
            if number or stays:
                link.insertBefore(self._document.createTextNode(indent), following)
            link.insertBefore(copy, following)
        if not stays:
            link.removeChild(old)

    def _as_collision(self, element: Element) -> Element:
        copy = cast(Element, element.cloneNode(True))
        if copy.tagName == "visual":
            copy.tagName = copy.nodeName = "collision"
            for material in _children(copy, "material"):
                copy.removeChild(material)
        return copy

    def _collision(self, use: _Use, shape: Shape, companions: Companions) -> Element:
        copy = self._as_collision(use.element)
        geometry = next(each for each in _children(copy, "geometry") if _children(each, "mesh"))
        geometry.replaceChild(self._element(*geometry_of(shape, companions)), _children(geometry, "mesh")[0])
        if isinstance(shape, Primitive):
            origin = self._element("origin", origin_of(shape, use.xyz, use.rpy))
            if old := _children(copy, "origin"):
                copy.replaceChild(origin, old[0])
            else:
                copy.insertBefore(origin, geometry)
        return copy

    def _element(self, tag: str, attributes: Mapping[str, str]) -> Element:
        element = self._document.createElement(tag)
        for name, value in attributes.items():
            element.setAttribute(name, value)
        return element


def _children(parent: Element, tag: str) -> list[Element]:
    return [child for child in parent.childNodes if isinstance(child, Element) and child.tagName == tag]


def _triple(element: Element | None, name: str, default: float) -> np.ndarray:
    text = element.getAttribute(name).strip() if element else ""
    with suppress(ValueError):
        values = np.array(text.split() or [str(default)], float)
        if np.isfinite(values).all() and (len(values) == 3 or not text or (len(values) == 1 and name == "scale")):
            return np.resize(values, 3)
    raise InputError(f"{name} must be three numbers, not {text[:60]!r}")


def _package_name(folder: Path) -> str | None:
    """A package's folder may be called anything, such as `arm-main` in a download."""
    with suppress(OSError, ExpatError, IndexError):
        name = minidom.parseString((folder / "package.xml").read_bytes()).getElementsByTagName("name")[0]
        return name.childNodes[0].toxml().strip()
    return None
