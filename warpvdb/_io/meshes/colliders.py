"""Convex parts as files: OBJ and GLB with an object for each, and MJCF and URDF models with their mesh files."""

import colorsys
import io
import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO
from xml.etree import ElementTree
from xml.etree.ElementTree import Element, SubElement

import numpy as np

from warpvdb._errors import InputError
from warpvdb._io.meshes.companions import Companions, with_companions
from warpvdb._io.meshes.data import MeshData
from warpvdb._io.meshes.obj import writer as obj
from warpvdb._io.paths import quoted
from warpvdb._io.text import write_rows

_NOT_IN_XML = re.compile("[^\x20-\ud7ff\ue000-\ufffd\U00010000-\U0010ffff]")
_INERTIA_ENTRIES = {"ixx": (0, 0), "iyy": (1, 1), "izz": (2, 2), "ixy": (0, 1), "ixz": (0, 2), "iyz": (1, 2)}


@dataclass
class Body:
    name: str
    parts: list[MeshData]
    visual: Callable[[], MeshData]  # made only for the formats that hold it
    mass: float
    center: np.ndarray
    inertia: np.ndarray  # about the centre


def part_color(number: int) -> tuple[float, float, float]:
    """sRGB. Hues step by the golden ratio, so that any few differ."""
    return colorsys.hsv_to_rgb(number * 0.618034 % 1, 0.45 + 0.12 * (number % 3), 0.95)


def write_body(path: Path, body: Body) -> None:
    if (write := _WRITERS.get(path.suffix.lower())) is None:
        raise InputError(f"cannot write a collider as {quoted(path)}; use one of {', '.join(_WRITERS)}")
    with with_companions(path) as (file, companions):
        write(file, body, companions)


def _write_obj(file: BinaryIO, body: Body, companions: Companions) -> None:
    start = 1
    for number, part in enumerate(body.parts):
        file.write(f"o part_{number}\n".encode())
        write_rows(file, "v ", part.vertices)
        write_rows(file, "f ", part.faces + start)
        start += len(part.vertices)


def _write_glb(file: BinaryIO, body: Body, companions: Companions) -> None:
    import trimesh

    scene = trimesh.Scene()
    for number, part in enumerate(body.parts):
        middle = part.vertices.mean(axis=0, dtype=float) * (part.vertices.dtype == np.float64)  # float32 would lose it
        mesh = trimesh.Trimesh(part.vertices - middle, part.faces, vertex_colors=part_color(number), process=False)
        place = trimesh.transformations.translation_matrix(middle)
        scene.add_geometry(mesh, f"part_{number}", f"part_{number}", transform=place)
    file.write(scene.export(file_type="glb"))


def _mesh_file(mesh: MeshData, companions: Companions) -> str:
    obj.write(content := io.BytesIO(), mesh, companions)
    return companions.add(content.getvalue(), ".obj")


def _numbers(values: object) -> str:
    return " ".join(f"{each:.9g}" for each in np.ravel(np.asarray(values)))


def _write_xml(file: BinaryIO, root: Element) -> None:
    ElementTree.indent(root)
    ElementTree.ElementTree(root).write(file, "utf-8", xml_declaration=True)


def _own_name(body: Body) -> str:
    name = _NOT_IN_XML.sub("_", body.name)
    return f"{name}_body" if name in ("", "world") else name  # simulators keep "world" for themselves


def _write_mjcf(file: BinaryIO, body: Body, companions: Companions) -> None:
    name = _own_name(body)
    root = Element("mujoco", model=name)
    assets, link = SubElement(root, "asset"), SubElement(SubElement(root, "worldbody"), "body", name=name)
    inertia = _numbers([body.inertia[entry] for entry in _INERTIA_ENTRIES.values()])
    SubElement(link, "inertial", pos=_numbers(body.center), mass=_numbers(body.mass), fullinertia=inertia)
    SubElement(assets, "mesh", name=f"{name}_visual", file=_mesh_file(body.visual(), companions))
    SubElement(link, "geom", type="mesh", mesh=f"{name}_visual", contype="0", conaffinity="0", group="2")
    for number, part in enumerate(body.parts):
        SubElement(assets, "mesh", name=f"{name}_{number}", file=_mesh_file(part, companions))
        SubElement(
            link, "geom", type="mesh", mesh=f"{name}_{number}", group="3", rgba=_numbers([*part_color(number), 1])
        )
    _write_xml(file, root)


def _write_urdf(file: BinaryIO, body: Body, companions: Companions) -> None:
    root = Element("robot", name=_own_name(body))
    # MuJoCo would merge a link without joints into the world, and lose its mass. Others pass over this element.
    SubElement(SubElement(root, "mujoco"), "compiler", fusestatic="false", discardvisual="false")
    link = SubElement(root, "link", name=_own_name(body))
    inertial = SubElement(link, "inertial")
    SubElement(inertial, "origin", xyz=_numbers(body.center), rpy="0 0 0")
    SubElement(inertial, "mass", value=_numbers(body.mass))
    SubElement(inertial, "inertia", {name: _numbers(body.inertia[entry]) for name, entry in _INERTIA_ENTRIES.items()})
    for kind, mesh in (("visual", body.visual()), *(("collision", part) for part in body.parts)):
        SubElement(SubElement(SubElement(link, kind), "geometry"), "mesh", filename=_mesh_file(mesh, companions))
    _write_xml(file, root)


_WRITERS = {".obj": _write_obj, ".glb": _write_glb, ".xml": _write_mjcf, ".urdf": _write_urdf}
