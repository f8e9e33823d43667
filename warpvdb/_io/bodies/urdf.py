"""A body as a URDF model of one link."""

import warnings
from typing import BinaryIO
from xml.etree.ElementTree import Element, SubElement

import numpy as np
from scipy.spatial.transform import Rotation

from warpvdb._io.bodies.body import Body, Kind, Primitive, Shape
from warpvdb._io.bodies.markup import mesh_file, numbers, write_xml
from warpvdb._io.meshes.companions import Companions
from warpvdb._io.meshes.data import MeshData

KINDS: tuple[Kind, ...] = ("box", "sphere", "cylinder")  # URDF has no capsule
_LEAST_IN_MUJOCO = 1e-13  # of a volume or a moment, in SI units, with a margin
_INERTIA_ENTRIES = {"ixx": (0, 0), "iyy": (1, 1), "izz": (2, 2), "ixy": (0, 1), "ixz": (0, 2), "iyz": (1, 2)}


def write(file: BinaryIO, body: Body, companions: Companions) -> None:
    name = body.plain_name
    visual = body.visual()
    root = Element("robot", name=name)
    # MuJoCo would merge a link without joints into the world, and lose its mass. Others pass over this element.
    SubElement(SubElement(root, "mujoco"), "compiler", _for_mujoco(body, visual), fusestatic="false")
    link = SubElement(root, "link", name=name)
    inertial = SubElement(link, "inertial")
    SubElement(inertial, "origin", xyz=numbers(body.center), rpy="0 0 0")
    SubElement(inertial, "mass", value=numbers(body.mass))
    SubElement(inertial, "inertia", {key: numbers(body.inertia[entry]) for key, entry in _INERTIA_ENTRIES.items()})
    SubElement(SubElement(SubElement(link, "visual"), "geometry"), "mesh", filename=mesh_file(visual, companions))
    for shape in body.shapes(KINDS):
        collision = SubElement(link, "collision")
        if isinstance(shape, Primitive):
            SubElement(collision, "origin", origin_of(shape, np.zeros(3), np.zeros(3)))
        tag, attributes = geometry_of(shape, companions)
        SubElement(SubElement(collision, "geometry"), tag, attributes)
    if body.free:
        SubElement(root, "link", name="world")
        joint = SubElement(root, "joint", name=f"{name}_free", type="floating")
        SubElement(joint, "parent", link="world")
        SubElement(joint, "child", link=name)
    write_xml(file, root)


def _for_mujoco(body: Body, visual: MeshData) -> dict[str, str]:
    """It refuses a visual mesh that is flat, and tiny moments unless they are given a bound of their own."""
    used = visual.vertices[np.unique(visual.faces)]
    offsets = used - used.mean(axis=0, dtype=np.float64)
    sides = np.ptp(offsets @ np.linalg.eigh(offsets.T @ offsets)[1], axis=0)
    is_flat = sides.min() < 1e-6 * sides.max() or sides.prod() < _LEAST_IN_MUJOCO
    least = body.principal_inertia()[0].min()
    bound = {"boundinertia": numbers(least / 2)} if least < _LEAST_IN_MUJOCO else {}
    return {"discardvisual": str(bool(is_flat)).lower(), **bound}


def geometry_of(shape: Shape, companions: Companions) -> tuple[str, dict[str, str]]:
    """The tag and the attributes of the element within `<geometry>`."""
    if not isinstance(shape, Primitive):
        return "mesh", {"filename": mesh_file(shape, companions)}
    if shape.kind == "box":
        return "box", {"size": numbers(2 * shape.half_sizes)}
    length = {"length": numbers(2 * shape.half_sizes[2])} if shape.kind == "cylinder" else {}
    return shape.kind, {"radius": numbers(shape.half_sizes[0]), **length}


def origin_of(shape: Primitive, xyz: np.ndarray, rpy: np.ndarray) -> dict[str, str]:
    """The attributes of its `<origin>`, where its mesh has that one."""
    outer = Rotation.from_euler("xyz", rpy)
    with warnings.catch_warnings(action="ignore"):  # at a pitch of 90°, any of the equal angles will do
        angles = (outer * Rotation.from_matrix(shape.axes)).as_euler("xyz")
    return {"xyz": numbers(xyz + outer.apply(shape.center)), "rpy": numbers(angles)}
