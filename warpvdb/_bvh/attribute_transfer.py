"""Carrying colours, textures and vertex attributes to another mesh's vertices, from the nearest point."""

import math

import numpy as np
import warp as wp

from warpvdb._bvh.fit import Fit
from warpvdb._io.meshes.data import Painted
from warpvdb._mesh.intake import checked_mesh
from warpvdb._mesh.triangle_mesh import TriangleMesh
from warpvdb._runtime.intake import as_array
from warpvdb._runtime.launch import FORWARD_ONLY, launch
from warpvdb._runtime.memory import empty, upload, upload_int32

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
    layouts: wp.array[wp.vec3i],
    texels: wp.array[wp.vec4ub],
    uv: wp.array2d[float],
    colors: wp.array2d[float],
) -> None:
    """A face's layout is its texture's first texel, width and height. Textures repeat."""
    v = first + wp.tid()
    tint = tints[nearest[v]]
    layout = layouts[nearest[v]]
    if layout[1] > 0:
        x = _repeated(uv[v, 0]) * float(layout[1]) - 0.5
        y = (1.0 - _repeated(uv[v, 1])) * float(layout[2]) - 0.5
        texel = wp.vec4()
        for corner in range(4):
            i, j = wp.floor(x) + float(corner & 1), wp.floor(y) + float(corner >> 1)
            at = wp.clamp(int(j), 0, layout[2] - 1) * layout[1] + wp.clamp(int(i), 0, layout[1] - 1)
            texel += wp.vec4(texels[layout[0] + at]) * ((1.0 - wp.abs(x - i)) * (1.0 - wp.abs(y - j)) / 255.0)
        tint = wp.cw_mul(tint, texel)
    for k in range(4):
        colors[v, k] = colors[v, k] * tint[k]


def _stacked(arrays: list[np.ndarray | None], lengths: list[int], filler: float) -> np.ndarray:
    """The parts' rows end to end, with `filler` for what a part lacks."""
    width = max((array.shape[1] for array in arrays if array is not None), default=4)
    table, starts = np.full((sum(lengths), width), filler, np.float32), np.cumsum([0, *lengths])
    for array, start in zip(arrays, starts, strict=False):
        if array is not None:
            table[start : start + len(array), : array.shape[1]] = array
    return table


def _pack_textures(parts: list[Painted]) -> tuple[np.ndarray, np.ndarray]:
    """Each face's first texel, width and height, and all texels."""
    textures = {id(texture): texture for part in parts for texture in part.textures}
    texels = [np.zeros((0, 4), np.uint8), *(texture.reshape(-1, 4) for texture in textures.values())]
    starts = dict(zip(textures, np.cumsum([len(each) for each in texels]), strict=False))
    layouts = []
    for part in parts:
        own = [(starts[id(texture)], *texture.shape[1::-1]) for texture in part.textures]
        chosen = np.full(len(part.faces), -1) if part.face_textures is None else part.face_textures
        layouts.append(np.array([*own, (0, 0, 0)], np.int32)[chosen])
    return np.concatenate(layouts), np.concatenate(texels)


def transfer_attributes(parts: list[Painted], target: TriangleMesh) -> dict[str, wp.array]:
    """The parts' attributes at the target's vertices. Textures and face colours go into "color"."""
    device, count = target.device, target.num_vertices
    tinted = any(part.face_colors is not None or part.textures for part in parts)
    names = list(dict.fromkeys([name for part in parts for name in part.attributes] + ["color"] * tinted))
    if not names or not count:
        return {}
    sizes, face_counts = [len(part.vertices) for part in parts], [len(part.faces) for part in parts]
    faces = [part.faces + start for part, start in zip(parts, np.cumsum([0, *sizes]), strict=False)]
    painted = checked_mesh(np.concatenate([part.vertices for part in parts]), np.concatenate(faces), device)
    found = Fit(painted).closest(target.vertices, None, math.inf)
    weights = as_array(found.barycentric, "weights", wp.float32, device)

    def interpolated(table: np.ndarray, corners: wp.array) -> wp.array:
        result = empty((count, table.shape[1]), wp.float32, device)
        launch(_interpolate, count, device, corners, found.face, weights, upload(table, wp.float32, device), result)
        return result

    carried = {
        name: interpolated(
            _stacked([part.attributes.get(name) for part in parts], sizes, name == "color"), painted.faces
        )
        for name in names
    }
    if tinted:
        layouts, texels = _pack_textures(parts)
        textures = upload(layouts, wp.vec3i, device), upload(texels, wp.vec4ub, device)
        tints = upload(_stacked([part.face_colors for part in parts], face_counts, 1), wp.vec4, device)
        uv = None
        if len(texels):
            at_corners = [None if part.uv is None else part.uv.reshape(-1, 2) for part in parts]
            corners = upload_int32(np.arange(3 * painted.num_faces).reshape(-1, 3), device)
            uv = interpolated(_stacked(at_corners, [3 * each for each in face_counts], 0), corners)
        launch(_tint, count, device, found.face, tints, *textures, uv, carried["color"])
    return carried
