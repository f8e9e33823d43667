"""Carrying colours, textures and vertex attributes to another mesh's vertices, from the nearest point."""

import numpy as np
import warp as wp

from warpvdb._formats.appearance import Painted, read_appearance
from warpvdb._mesh.mesh import Mesh
from warpvdb._queries.bvh import BVH
from warpvdb._runtime.intake import as_array
from warpvdb._runtime.launch import FORWARD_ONLY, launch
from warpvdb._runtime.memory import empty, upload

wp.set_module_options(FORWARD_ONLY)


@wp.kernel
def _interpolate(
    first: int,
    faces: wp.array2d[int],
    nearest: wp.array[int],
    weights: wp.array2d[float],
    values: wp.array2d[float],
    result: wp.array2d[float],
) -> None:
    v = first + wp.tid()
    for column in range(values.shape[1]):
        total = float(0.0)
        for k in range(3):
            total += weights[v, k] * values[faces[nearest[v], k], column]
        result[v, column] = total


@wp.func
def _repeated(coordinate: float) -> float:
    """A texture's own border belongs to it, not to its next copy."""
    return wp.where(wp.abs(coordinate - 0.5) < 0.5001, coordinate, coordinate - wp.floor(coordinate))


@wp.kernel
def _tint(
    first: int,
    nearest: wp.array[int],
    tints: wp.array[wp.vec4],
    sheets: wp.array[wp.vec3i],
    texels: wp.array[wp.vec4ub],
    uv: wp.array2d[float],
    colors: wp.array2d[float],
) -> None:
    """A face's sheet is its texture's first texel, width and height. Textures repeat."""
    v = first + wp.tid()
    tint = tints[nearest[v]]
    sheet = sheets[nearest[v]]
    if sheet[1] > 0:
        x = _repeated(uv[v, 0]) * float(sheet[1]) - 0.5
        y = (1.0 - _repeated(uv[v, 1])) * float(sheet[2]) - 0.5
        texel = wp.vec4()
        for corner in range(4):
            i, j = wp.floor(x) + float(corner & 1), wp.floor(y) + float(corner >> 1)
            at = wp.clamp(int(j), 0, sheet[2] - 1) * sheet[1] + wp.clamp(int(i), 0, sheet[1] - 1)
            texel += wp.vec4(texels[sheet[0] + at]) * ((1.0 - wp.abs(x - i)) * (1.0 - wp.abs(y - j)) / 255.0)
        tint = wp.cw_mul(tint, texel)
    for k in range(4):
        colors[v, k] = colors[v, k] * tint[k]


def _parts_of(mesh: Mesh) -> list[Painted]:
    if mesh._appearance is not None:
        return read_appearance(mesh._appearance)
    return [Painted(*mesh.numpy(), mesh._host_attributes())]


def _stacked(arrays: list[np.ndarray | None], lengths: list[int], filler: float) -> np.ndarray:
    """The parts' rows end to end, with `filler` for what a part lacks."""
    width = max((array.shape[1] for array in arrays if array is not None), default=4)
    table, starts = np.full((sum(lengths), width), filler, np.float32), np.cumsum([0, *lengths])
    for array, start in zip(arrays, starts, strict=False):
        if array is not None:
            table[start : start + len(array), : array.shape[1]] = array
    return table


def _texture_sheets(parts: list[Painted]) -> tuple[np.ndarray, np.ndarray]:
    """Each part's first texel, width and height, and all texels."""
    textures = {id(part.texture): part.texture for part in parts if part.texture is not None}
    texels = [np.zeros((0, 4), np.uint8), *(texture.reshape(-1, 4) for texture in textures.values())]
    starts = dict(zip(textures, np.cumsum([len(each) for each in texels]), strict=False))
    sheets = [(0, 0, 0) if p.texture is None else (starts[id(p.texture)], *p.texture.shape[1::-1]) for p in parts]
    return np.array(sheets, np.int32), np.concatenate(texels)


def carried_attributes(source: Mesh, target: Mesh) -> dict[str, wp.array]:
    """The source's attributes at the target's vertices. Textures and face colours go into "color"."""
    device, count, parts = target.device, target.num_vertices, _parts_of(source)
    tinted = any(part.face_colors is not None or part.texture is not None for part in parts)
    names = list(dict.fromkeys([name for part in parts for name in part.attributes] + ["color"] * tinted))
    if not names or not count:
        return {}
    sizes, face_counts = [len(part.vertices) for part in parts], [len(part.faces) for part in parts]
    faces = [part.faces + start for part, start in zip(parts, np.cumsum([0, *sizes]), strict=False)]
    painted = Mesh(np.concatenate([part.vertices for part in parts]), np.concatenate(faces), device)
    found = BVH(painted).closest(target.vertices)
    weights = as_array(found.barycentric, "weights", wp.float32, device)

    def interpolated(arrays: list[np.ndarray | None], filler: float) -> wp.array:
        values = upload(_stacked(arrays, sizes, filler), wp.float32, device)
        result = empty((count, values.shape[1]), wp.float32, device)
        launch(_interpolate, count, device, painted.faces, found.face, weights, values, result)
        return result

    carried = {name: interpolated([part.attributes.get(name) for part in parts], name == "color") for name in names}
    if tinted:
        sheets, texels = _texture_sheets(parts)
        tints = upload(_stacked([part.face_colors for part in parts], face_counts, 1), wp.vec4, device)
        textures = upload(np.repeat(sheets, face_counts, axis=0), wp.vec3i, device), upload(texels, wp.vec4ub, device)
        launch(
            _tint, count, device, found.face, tints, *textures, interpolated([p.uv for p in parts], 0), carried["color"]
        )
    return carried
