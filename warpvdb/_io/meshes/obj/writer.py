"""Writing Wavefront OBJ, with an MTL file and images beside it where the mesh has materials."""

import re
from typing import BinaryIO

import numpy as np

from warpvdb._io.meshes.colors import to_srgb
from warpvdb._io.meshes.companions import Companions
from warpvdb._io.meshes.data import MeshData
from warpvdb._io.meshes.flattening import in_one_uv_set, tinted_color_map, with_face_colors_as_materials
from warpvdb._io.meshes.materials import Material, Texture
from warpvdb._io.meshes.parts import faces_by_part
from warpvdb._io.meshes.positions import distinct_positions
from warpvdb._io.text import write_rows


def write(file: BinaryIO, mesh: MeshData, companions: Companions) -> None:
    look = with_face_colors_as_materials(in_one_uv_set(mesh.appearance))
    names = [
        f"{re.sub(r'[^A-Za-z0-9_.-]', '_', each.name[:60]) or 'material'}_{k}" for k, each in enumerate(look.materials)
    ]
    if look.materials:
        described = (_describe(name, each, companions) for name, each in zip(names, look.materials, strict=True))
        file.write(f"mtllib {companions.add(''.join(described).encode(), '.mtl')}\n".encode())
    colors = [mesh.attributes["color"][:, :3]] if "color" in mesh.attributes else []
    write_rows(file, "v ", np.hstack([mesh.vertices, *colors]))

    columns, corner = [mesh.faces], "%d"
    for keyword, table in (("vt ", look.uv_sets[0] if look.uv_sets else None), ("vn ", look.normals)):
        if table:
            at_corners = mesh.unit_normals() if table is look.normals else table.at_corners()
            values, rows = distinct_positions(at_corners.reshape(-1, at_corners.shape[2]))
            write_rows(file, keyword, values)
            columns.append(rows.reshape(-1, 3))
        corner += "/%d" if table else "/"
    corners = np.stack(columns, axis=2).reshape(len(mesh.faces), 3 * len(columns)) + 1
    layout = " ".join([corner.rstrip("/")] * 3)
    for part, rows in faces_by_part(mesh):
        if look.part_names:
            file.write(f"o {_one_line(part)}\n".encode(errors="replace"))
        if look.face_materials is None:
            write_rows(file, "f ", corners[rows], layout)
            continue
        starts = np.flatnonzero(np.diff(look.face_materials[rows], prepend=-2))
        for start, run in zip(starts, np.split(rows, starts[1:]), strict=False):
            file.write(f"usemtl {[*names, 'none'][look.face_materials[rows[start]]]}\n".encode())
            write_rows(file, "f ", corners[run], layout)


def _one_line(name: str) -> str:
    """A backslash at the end would join the next line to it."""
    return re.sub(r"[\0-\x1f\x85\u2028\u2029]|\\(?=\s*$)", " ", name).strip()


def _describe(name: str, material: Material, companions: Companions) -> str:
    def color(linear: tuple[float, ...]) -> str:
        return " ".join(f"{each:.6g}" for each in to_srgb(np.clip(linear[:3], 0, 1)))

    def mapped(keyword: str, texture: Texture | None, one_number: bool = False) -> str:
        if texture is None:
            return ""
        options = "-clamp on " * ("clamp" in texture.wrap) + f"-imfchan {'rgbm'[texture.channel]} " * one_number
        return f"{keyword} {options}{companions.add_image(texture)}\n"

    clear, color_map = material.alpha_mode != "opaque", tinted_color_map(material)
    return (
        f"newmtl {name}\nKd {color((1, 1, 1) if color_map else material.base_color)}\nKe {color(material.emission)}\n"
        f"d {material.base_color[3] if clear else 1:.6g}\nNs {1000 * (1 - material.roughness) ** 2:.6g}\n"
        f"Pm {material.metallic:.6g}\nPr {material.roughness:.6g}\n"
        + mapped("map_Kd", color_map)
        + mapped("map_d", material.alpha_texture if clear else None, True)
        + mapped("map_Pm", material.metallic_texture, True)
        + mapped("map_Pr", material.roughness_texture, True)
        + mapped("map_Ke", material.emission_texture)
        + mapped("norm", material.normal_texture)
    )
