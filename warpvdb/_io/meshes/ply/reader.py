"""A mesh from the tables of a PLY file, with its colours, textures and other vertex properties."""

import re
from dataclasses import replace

import numpy as np

from warpvdb._errors import InputError
from warpvdb._io.meshes.colors import NOT_ATTRIBUTES, from_floats, with_alpha
from warpvdb._io.meshes.data import Appearance, CornerValues, MeshData, left_out
from warpvdb._io.meshes.materials import Material, has_alpha
from warpvdb._io.meshes.ply.tables import PlyFile, Table
from warpvdb._io.meshes.polygons import cut_corners, strip_triangles, triangulate
from warpvdb._io.meshes.side_files import SideFiles
from warpvdb._io.text import shown

_TEXTURE_FILE = re.compile(rb"^ *comment +TextureFile +(.*\S)", re.IGNORECASE | re.MULTILINE)
_CORNER_NAMES = (b"vertex_indices", b"vertex_index", b"vertex_indexes", b"vertices")
_UV_NAMES = (b"texture_u texture_v", b"u v", b"s t", b"texture_s texture_t")
_COLOR_NAMES = (b"red green blue", b"diffuse_red diffuse_green diffuse_blue", b"r g b")
_ALPHA_NAMES = (b"alpha", b"diffuse_alpha", b"a")


def read(content: bytes, side: SideFiles) -> MeshData:
    notes: list[str] = []
    file = PlyFile(content, notes)
    mesh = read_vertices(file, notes)
    on_vertices, on_faces = file.tables.get(b"vertex", {}), file.tables.get(b"face", {})
    uv, polygon = None, None
    if on_faces:
        corners, sizes = _corner_lists(file, on_faces)
        listed = on_faces.get(b"texcoord")
        if len(on_faces) == 1 or file.tables.get(b"tristrips"):
            mesh.faces = triangulate(mesh.vertices, sizes, corners, notes)
        else:
            places, polygon = cut_corners(mesh.vertices, sizes, corners, notes)
            mesh.faces = corners.astype(np.int32)[places]
            if listed and listed.sizes is not None and (listed.sizes == 2 * sizes.astype(int)).all():
                uv = CornerValues(file.optional(listed.values).reshape(-1, 2), places)
    if strips := file.tables.get(b"tristrips"):
        mesh.faces = np.concatenate([mesh.faces, _strip_faces(file, strips, mesh.vertices)])
    for name, count in file.counts.items():
        notes += left_out(count * (name not in (b"vertex", b"face", b"tristrips")), f"{shown(name)} element")

    if uv is None and (values := _columns(file, on_vertices, *_UV_NAMES)) is not None:
        uv = CornerValues(values, mesh.faces)
    normals = vertex_normals(file)
    mesh.appearance = Appearance((uv,) if uv else (), None if normals is None else CornerValues(normals, mesh.faces))
    if uv and (names := _TEXTURE_FILE.findall(file.header)):
        numbers = None if polygon is None else _columns(file, on_faces, b"texnumber")
        _add_textures(mesh, names, np.zeros(len(mesh.faces)) if numbers is None else numbers[polygon, 0], side)
    if polygon is not None and "color" not in mesh.attributes and (colors := _colors(file, on_faces)) is not None:
        if (chosen := mesh.appearance.face_materials) is None or (chosen < 0).any():
            plain = True if chosen is None else chosen[:, None] < 0
            mesh.appearance = replace(mesh.appearance, face_colors=np.where(plain, colors[polygon], 1.0))
    return mesh


def read_vertices(file: PlyFile, notes: list[str]) -> MeshData:
    """The vertices and their attributes, with no faces."""
    mesh = MeshData(np.zeros((0, 3)), np.zeros((0, 3), np.int32), notes)
    if not (table := file.tables.get(b"vertex", {})):
        return mesh
    if any(name not in table or table[name].sizes is not None for name in (b"x", b"y", b"z")):
        raise InputError(f"its vertices need the properties x, y and z, and have {shown(b', '.join(table))}")
    axes = [file.needed(table[name].values.reshape(-1)) for name in (b"x", b"y", b"z")]
    mesh.vertices = np.stack(axes, axis=1, dtype=np.result_type(np.float32, *axes))
    used = {name.encode() for name in NOT_ATTRIBUTES} | {*_named(table, *_UV_NAMES), *_color_names(table)}
    for name, column in table.items():
        if name not in used and (column.sizes is None or column.sizes.min() == column.sizes.max() > 0):
            values = file.optional(column.values).reshape(len(mesh.vertices), -1).astype(np.float32)
            if not np.isnan(values).all():
                mesh.attributes[column.spelling] = values
    if (colors := _colors(file, table)) is not None:
        mesh.attributes["color"] = colors
    return mesh


def vertex_normals(file: PlyFile) -> np.ndarray | None:
    return _columns(file, file.tables.get(b"vertex", {}), b"nx ny nz", b"normal_x normal_y normal_z")


def _add_textures(mesh: MeshData, names: list[bytes], numbers: np.ndarray, side: SideFiles) -> None:
    """A texture replaces the vertices' colours, as in MeshLab."""
    materials, chosen = list[Material](), np.full(len(mesh.faces), -1)
    for number, name in enumerate(names):
        if (own := numbers == number).any() and (texture := side.texture(name.decode())):
            chosen[own] = len(materials)
            alpha = replace(texture, channel=3) if has_alpha(texture) else None
            materials.append(Material(texture.name, (1.0,) * 4, texture, alpha, "blend" if alpha else "opaque"))
    if materials:
        mesh.attributes.pop("color", None)
        mesh.appearance = replace(mesh.appearance, materials=tuple(materials), face_materials=chosen)


def _corner_lists(file: PlyFile, table: Table) -> tuple[np.ndarray, np.ndarray]:
    for name in _CORNER_NAMES:
        if name in table and (sizes := table[name].sizes) is not None:
            return file.needed(table[name].values.ravel()), sizes
    raise InputError(f"its faces need the list vertex_indices, and have {shown(b', '.join(table))}")


def _strip_faces(file: PlyFile, table: Table, vertices: np.ndarray) -> np.ndarray:
    corners, sizes = _corner_lists(file, table)
    breaks = np.flatnonzero(corners == -1)
    strips = np.split(corners, np.unique(np.concatenate([np.cumsum(sizes).astype(np.int64), breaks, breaks + 1])))
    corners = np.concatenate([strip_triangles(strip) for strip in strips])
    return triangulate(vertices, np.full(len(corners), 3), corners.ravel(), [])


def _named(table: Table, *spellings: bytes) -> list[bytes]:
    """The first list of names that are all single values of the table."""
    lists = (each.split() for each in spellings)
    return next((names for names in lists if all(name in table and table[name].sizes is None for name in names)), [])


def _columns(file: PlyFile, table: Table, *spellings: bytes) -> np.ndarray | None:
    columns = [file.optional(table[name].values.reshape(-1)) for name in _named(table, *spellings)]
    return np.stack(columns, axis=1, dtype=np.float32) if columns else None


def _color_names(table: Table) -> list[bytes]:
    names = _named(table, *_COLOR_NAMES)
    return names and names + _named(table, *(_ALPHA_NAMES if names[0] == b"r" else _ALPHA_NAMES[:2]))


def _colors(file: PlyFile, table: Table) -> np.ndarray | None:
    if not (names := _color_names(table)):
        return None
    colors = np.stack([file.optional(table[name].values.reshape(-1)) for name in names], axis=1)
    declared = np.dtype(table[names[0]].declared)
    return from_floats(colors) if declared.kind == "f" else with_alpha(colors.astype(declared))
