"""Writing binary PLY. Textures and their coordinates are written as MeshLab does."""

from typing import BinaryIO

import numpy as np

from warpvdb._io.meshes.colors import plain_names
from warpvdb._io.meshes.companions import Companions
from warpvdb._io.meshes.data import MeshData
from warpvdb._io.meshes.flattening import flat_colors, in_one_uv_set, tinted_color_map

_CHANNELS = ("red", "green", "blue", "alpha")
_TYPE_NAMES = {"u1": "uchar", "i4": "int", "f4": "float", "f8": "double"}
_ROWS_AT_ONCE = 65536

# An (N,) array is a property. An (N, K) array is a list, or K properties if its name is K words.
Columns = dict[str, np.ndarray]


def write(file: BinaryIO, mesh: MeshData, companions: Companions) -> None:
    on_faces, images = _face_columns(mesh, companions)
    elements = {"vertex": _vertex_columns(mesh), "face": on_faces}
    lines = ["ply", "format binary_little_endian 1.0", *(f"comment TextureFile {name}" for name in images)]
    for element, columns in elements.items():
        lines.append(f"element {element} {len(next(iter(columns.values())))}")
        for names, values in columns.items():
            kind = "list uchar " * _is_list(names, values) + _TYPE_NAMES[values.dtype.str[1:]]
            lines += [f"property {kind} {name}" for name in names.split()]
    file.write("\n".join([*lines, "end_header", ""]).encode())
    for columns in elements.values():
        _write_element(file, columns)


def _is_list(names: str, values: np.ndarray) -> bool:
    return values.ndim == 2 and " " not in names


def _bytes(colors: np.ndarray) -> np.ndarray:
    return np.rint(255 * colors).astype(np.uint8)


def _vertex_columns(mesh: MeshData) -> Columns:
    columns, normals = {"x y z": mesh.vertices}, mesh.appearance.normals
    if normals and len(mesh.faces):
        at_corners, at_vertices = mesh.unit_normals(), np.zeros((len(mesh.vertices), 3), np.float32)
        at_vertices[mesh.faces] = at_corners
        if np.array_equal(at_vertices[mesh.faces], at_corners):  # PLY has one normal for a vertex, so no creases
            columns["nx ny nz"] = at_vertices
    if "color" in mesh.attributes:
        columns[" ".join(_CHANNELS)] = _bytes(mesh.attributes["color"])
    singles = [
        (name + f"_{k}" * (values.shape[1] > 1), values[:, k].astype(np.float32))
        for name, values in mesh.attributes.items()
        if name != "color"
        for k in range(values.shape[1])
    ]
    return columns | plain_names(singles, (*" ".join(columns).split(), *_CHANNELS))


def _face_columns(mesh: MeshData, companions: Companions) -> tuple[Columns, list[str]]:
    columns, look, images = {"vertex_indices": mesh.faces.astype(np.int32, copy=False)}, mesh.appearance, list[str]()
    if look.uv_sets:
        look = in_one_uv_set(look)
        columns["texcoord"] = look.uv_sets[0].at_corners().reshape(-1, 6)
        maps = [tinted_color_map(material) for material in look.materials]
        names = [companions.add_image(texture) if texture else "" for texture in maps]
        images = list(dict.fromkeys(filter(None, names)))
        if images and look.face_materials is not None:
            numbers = np.array([*(images.index(name) if name else -1 for name in names), -1], np.int32)
            if (chosen := numbers[look.face_materials]).any():
                columns["texnumber"] = chosen
    if look.tints and ((colors := _bytes(flat_colors(look, len(mesh.faces)))) < 255).any():
        columns[" ".join(_CHANNELS)] = colors
    return columns, images


def _write_element(file: BinaryIO, columns: Columns) -> None:
    """Each column's part of a row moves as one item, through a buffer that stays in the cache."""
    count, layout, items, lengths = len(next(iter(columns.values()))), [], {}, {}
    for names, values in columns.items():
        if _is_list(names, values):
            layout.append((f"{names} length", "u1"))
            lengths[f"{names} length"] = values.shape[1]
        layout.append((names, f"V{values.itemsize * int(np.prod(values.shape[1:]))}"))
        items[names] = np.ascontiguousarray(values, values.dtype.newbyteorder("<")).reshape(-1).view(layout[-1][1])
    records = np.empty(min(count, _ROWS_AT_ONCE), layout)
    for name, length in lengths.items():
        records[name] = length
    for start in range(0, count, _ROWS_AT_ONCE):
        chunk = records[: count - start]
        for names, values in items.items():
            chunk[names] = values[start : start + _ROWS_AT_ONCE]
        file.write(chunk.view(np.uint8).data)
