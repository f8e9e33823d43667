"""Convex parts as files: OBJ and GLB with an object for each, and MJCF and URDF models with their mesh files."""

import colorsys
import io
import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import BinaryIO
from xml.etree import ElementTree
from xml.etree.ElementTree import Element, SubElement

import numpy as np

from warpvdb._errors import InputError
from warpvdb._io.meshes.companions import Companions, with_companions
from warpvdb._io.meshes.data import Appearance, MeshData
from warpvdb._io.meshes.files import write_mesh
from warpvdb._io.meshes.frames import SIMULATOR, Frame
from warpvdb._io.meshes.obj import writer as obj
from warpvdb._io.meshes.scene import as_written, join
from warpvdb._io.paths import quoted

_LONGEST_WITHOUT_UNIT = 10.0  # metres. A longer body is more likely a part in millimetres
_NOT_IN_XML = re.compile("[^\x20-\ud7ff\ue000-\ufffd\U00010000-\U0010ffff]")
_INERTIA_ENTRIES = {"ixx": (0, 0), "iyy": (1, 1), "izz": (2, 2), "ixy": (0, 1), "ixz": (0, 2), "iyz": (1, 2)}


@dataclass
class Body:
    name: str
    parts: list[MeshData]
    visual: Callable[[], MeshData]  # made only for the formats that hold it
    mass: float
    center: np.ndarray  # in metres, along the meshes' axes
    inertia: np.ndarray  # about the centre
    frame: Frame  # of the meshes
    bounds: np.ndarray  # (2, 3), of the solid


def part_color(number: int) -> tuple[float, float, float]:
    """sRGB. Hues step by the golden ratio, so that any few differ."""
    return colorsys.hsv_to_rgb(number * 0.618034 % 1, 0.45 + 0.12 * (number % 3), 0.95)


def colored_parts(parts: list[MeshData]) -> MeshData:
    """One mesh in which each has its own name and its own colour."""
    named = []
    for number, part in enumerate(parts):
        colors = np.tile([*part_color(number), 1.0], (len(part.vertices), 1))
        look = Appearance(part_names=(f"part_{number}",), face_parts=np.zeros(len(part.faces), np.int32))
        named.append(replace(part, attributes={"color": colors}, appearance=look))
    whole = join(named, [])
    vertices = whole.vertices.astype(np.result_type(*{part.vertices.dtype for part in parts}))
    return replace(whole, vertices=vertices, frame=parts[0].frame)


def require_plain_size(path: Path, frame: Frame, bounds: np.ndarray) -> None:
    """A simulator's model is in metres. A mesh of unknown unit is taken to be, unless that makes it huge."""
    length = float(np.ptp(bounds, axis=0).max())
    if path.suffix.lower() in _MODEL_WRITERS and frame.unit is None and length > _LONGEST_WITHOUT_UNIT * (1 + 1e-6):
        raise InputError(
            f"the mesh states no unit, and in metres this body would be {length:.4g} m long; say which it is with "
            "--unit mm, cm, in or m (in Python, `unit=` of load_mesh or Mesh)"
        )


def write_body(path: Path, body: Body) -> None:
    extension = path.suffix.lower()
    if extension in _MODEL_WRITERS:
        require_plain_size(path, body.frame, body.bounds)
        turn = body.frame.turn_to(SIMULATOR)
        upright = replace(body, center=turn @ body.center, inertia=turn @ body.inertia @ turn.T)
        with with_companions(path) as (file, companions):
            _MODEL_WRITERS[extension](file, upright, companions)
    elif extension == ".glb":
        write_mesh(path, colored_parts(body.parts))
    elif extension == ".obj":  # some simulators take a vertex with a colour for a damaged one
        write_mesh(path, replace(colored_parts(body.parts), attributes={}))
    else:
        raise InputError(
            f"cannot write a collider as {quoted(path)}; use one of .obj, .glb, {', '.join(_MODEL_WRITERS)}"
        )


def _mesh_file(mesh: MeshData, companions: Companions) -> str:
    obj.write(content := io.BytesIO(), as_written(mesh, SIMULATOR), companions)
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


_MODEL_WRITERS = {".xml": _write_mjcf, ".urdf": _write_urdf}
