"""A mesh's materials at voxels: the mean over the part of the nearest face that lies by each voxel."""

import math

import warp as wp

from warpvdb._bvh.fit import Fit
from warpvdb._grid.leaves import LeafView, voxel_of_row
from warpvdb._grid.sparse_grid import SparseGrid
from warpvdb._mesh.closest_point import closest_weights
from warpvdb._mesh.reals import Reals, load_face, load_row, reals, store_row
from warpvdb._runtime.launch import FORWARD_ONLY, launch
from warpvdb._runtime.memory import empty
from warpvdb._runtime.optional import is_given
from warpvdb._runtime.structs import make
from warpvdb._texture.shading import Shader, base_color_at, metallic_at, roughness_at, srgb_of, stored_color_at

wp.set_module_options(FORWARD_ONLY)

PAINTED_MAPS = ("base_color", "metallic", "roughness", "alpha")


@wp.struct
class _Paint:
    base_color: wp.array2d[float]
    metallic: wp.array[float]
    roughness: wp.array[float]
    alpha: wp.array[float]


@wp.kernel
def _centers(first: int, leaves: LeafView, begin: int, origin: wp.vec3d, size: wp.vec3d, centers: Reals) -> None:
    _leaf, ijk = voxel_of_row(leaves, wp.int64(begin + first + wp.tid()))
    store_row(centers, first + wp.tid(), origin + wp.cw_mul(size, wp.vec3d(ijk)))


@wp.kernel
def _paint(
    first: int,
    shader: Shader,
    vertices: Reals,
    faces: wp.array[int],
    points: Reals,
    size: wp.vec3d,
    begin: int,
    as_stored: bool,
    paint: _Paint,
) -> None:
    voxel = first + wp.tid()
    face = faces[voxel]
    a, b, c = load_face(vertices, shader.faces, face)
    color, metallic, roughness = wp.vec4(), float(0.0), float(0.0)
    for tap in range(4):  # the corners of a tetrahedron, which spread out on a face of any slope
        step = wp.vec3(float(tap & 1), float(tap >> 1), float((tap ^ (tap >> 1)) & 1)) * 0.5 - wp.vec3(0.25)
        weights = wp.vec3(closest_weights(a, b, c, load_row(points, voxel) + wp.cw_mul(size, wp.vec3d(step))))
        if as_stored:
            color += stored_color_at(shader, face, weights)
        else:
            color += base_color_at(shader, face, weights)
        metallic += metallic_at(shader, face, weights)
        roughness += roughness_at(shader, face, weights)
    color = wp.where(as_stored, color / 4.0, srgb_of(color / 4.0))
    for k in range(3):
        paint.base_color[begin + voxel, k] = color[k]
    paint.alpha[begin + voxel] = color[3]
    paint.metallic[begin + voxel] = metallic / 4.0
    paint.roughness[begin + voxel] = roughness / 4.0


def blank_paint(count: int, device: wp.Device) -> dict[str, wp.array]:
    return {name: empty((count, 3) if name == "base_color" else count, wp.float32, device) for name in PAINTED_MAPS}


def paint_voxels(
    source: Fit, shader: Shader, grid: SparseGrid, member: int, as_stored: bool, paint: dict[str, wp.array]
) -> None:
    """Fills the rows of one grid of a batch. Colours are sRGB, or `as_stored`: see `stored_color_at`."""
    device, (begin, end) = grid.device, grid.row_starts[member : member + 2]
    size, centers = wp.vec3d(*grid.voxel_size[member]), empty((end - begin, 3), source.mesh.vertices.dtype, device)
    launch(_centers, end - begin, device, grid.leaves.view, begin, wp.vec3d(*grid.origin[member]), size, reals(centers))
    found = source.closest(centers, None, math.inf)
    inputs = shader, reals(source.mesh.vertices), found.face, reals(found.point), size, begin, as_stored
    launch(_paint, end - begin, device, *inputs, make(_Paint, **paint), grain=256)


@wp.kernel
def _with_alpha(first: int, base_color: wp.array2d[float], alpha: wp.array[float], colors: wp.array2d[float]) -> None:
    row = first + wp.tid()
    for k in range(3):
        colors[row, k] = wp.clamp(base_color[row, k], 0.0, 1.0)
    colors[row, 3] = 1.0
    if is_given(alpha):
        colors[row, 3] = wp.clamp(alpha[row], 0.0, 1.0)


def vertex_colors(paint: dict[str, wp.array]) -> wp.array:
    """(N, 4), as a mesh has them."""
    base_color, alpha = paint["base_color"], paint.get("alpha")
    colors = empty((base_color.shape[0], 4), wp.float32, base_color.device)
    alpha = alpha.flatten() if alpha is not None and 0 < alpha.size == base_color.shape[0] else None
    launch(_with_alpha, base_color.shape[0], base_color.device, base_color, alpha, colors, grain=1 << 15)
    return colors
