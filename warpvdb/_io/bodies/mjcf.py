"""A body as a MuJoCo model."""

from dataclasses import replace
from typing import BinaryIO, get_args
from xml.etree.ElementTree import Element, SubElement

import numpy as np
from scipy.spatial.transform import Rotation

from warpvdb._io.bodies.body import Body, Kind, Primitive, part_color
from warpvdb._io.bodies.markup import mesh_file, numbers, write_xml
from warpvdb._io.meshes.companions import Companions
from warpvdb._io.meshes.data import Appearance, MeshData
from warpvdb._io.meshes.flattening import flat_colors, in_one_uv_set, tinted_color_map
from warpvdb._io.meshes.parts import with_faces

_SIZES = {"box": [0, 1, 2], "sphere": [0], "capsule": [0, 2], "cylinder": [0, 2]}
_GREY = (0.7, 0.7, 0.7, 1.0)


def write(file: BinaryIO, body: Body, companions: Companions) -> None:
    name = body.plain_name
    root = Element("mujoco", model=name)
    assets = SubElement(root, "asset")
    link = SubElement(SubElement(root, "worldbody"), "body", name=name)
    if body.free:
        SubElement(link, "freejoint", name=name)
    # MuJoCo refuses a tiny `fullinertia`, but takes the same moments with their axes.
    moments, axes = body.principal_inertia()
    inertial = {"pos": numbers(body.center), "quat": _quaternion(axes), "diaginertia": numbers(moments)}
    SubElement(link, "inertial", inertial, mass=numbers(body.mass))

    def add_mesh(label: str, mesh: MeshData) -> dict[str, str]:
        # MuJoCo weighs each mesh, needed or not. By volume, it refuses one that is flat or tiny.
        SubElement(assets, "mesh", name=label, file=mesh_file(mesh, companions), inertia="shell")
        return {"type": "mesh", "mesh": label}

    for number, mesh in enumerate(_by_material(body.visual())):
        label = f"{name}_visual" + f"_{number}" * bool(number)
        shape = add_mesh(label, replace(mesh, appearance=Appearance(mesh.appearance.uv_sets, mesh.appearance.normals)))
        SubElement(
            link, "geom", shape | _look(label, mesh, assets, companions), contype="0", conaffinity="0", group="2"
        )
    for number, part in enumerate(body.shapes(get_args(Kind))):
        shape = _primitive(part) if isinstance(part, Primitive) else add_mesh(f"{name}_{number}", part)
        SubElement(link, "geom", shape, group="3", rgba=numbers([*part_color(number), 1]))
    write_xml(file, root)


def _quaternion(axes: np.ndarray) -> str:
    return numbers(np.roll(Rotation.from_matrix(axes).as_quat(), 1))


def _primitive(shape: Primitive) -> dict[str, str]:
    size = numbers(shape.half_sizes[_SIZES[shape.kind]])
    return {"type": shape.kind, "size": size, "pos": numbers(shape.center), "quat": _quaternion(shape.axes)}


def _by_material(mesh: MeshData) -> list[MeshData]:
    """MuJoCo reads no MTL file, and gives each mesh one material."""
    look = in_one_uv_set(mesh.appearance)
    mesh = replace(mesh, appearance=replace(look, uv_sets=look.uv_sets[:1]))
    chosen = np.zeros(len(mesh.faces), int) if look.face_materials is None else look.face_materials
    pieces = [with_faces(mesh, chosen == number) for number in np.unique(chosen)]
    return [piece for piece in pieces if _has_area(piece)]


def _has_area(mesh: MeshData) -> bool:
    corners = mesh.vertices[mesh.faces].astype(np.float64)
    return bool(np.cross(corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 0]).any())


def _look(label: str, mesh: MeshData, assets: Element, companions: Companions) -> dict[str, str]:
    """A geom's attributes. Colours of vertices and of faces become their mean."""
    look = mesh.appearance
    number = -1 if look.face_materials is None else look.face_materials[0]
    texture = tinted_color_map(look.materials[number]) if number >= 0 and look.uv_sets else None
    if texture:
        content, kind = texture.encoded()
        content = content if kind == "png" else replace(texture, source=texture.pixels()).encoded()[0]
        SubElement(assets, "texture", name=label, type="2d", file=companions.add(content, ".png"))
        SubElement(assets, "material", name=label, texture=label)
        return {"material": label}
    if not look.tints and "color" not in mesh.attributes:
        return {"rgba": numbers(_GREY)}
    color = flat_colors(look, len(mesh.faces)).mean(axis=0)
    if "color" in mesh.attributes:
        color *= mesh.attributes["color"].mean(axis=0)
    return {"rgba": numbers(color.round(4))}
