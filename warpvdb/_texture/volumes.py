"""Materials that lie on voxels, at any point."""

from collections.abc import Mapping

import warp as wp

from warpvdb._grid.leaves import LeafView, find_row
from warpvdb._grid.sparse_grid import SparseGrid
from warpvdb._runtime.optional import is_given
from warpvdb._runtime.structs import make
from warpvdb._texture.layers import Look
from warpvdb._texture.shading import linear_of

_LEAST_WEIGHT = wp.constant(1.0e-3)


@wp.struct
class Volume:
    """A row of each array for each voxel. A channel that the volume lacks is empty."""

    leaves: LeafView
    origin: wp.vec3d
    voxel_size: wp.vec3d
    base_color: wp.array2d[float]  # sRGB
    metallic: wp.array[float]
    roughness: wp.array[float]
    alpha: wp.array[float]


def make_volume(grid: SparseGrid, channels: Mapping[str, wp.array]) -> Volume:
    origin = wp.vec3d(*grid.origin[0])
    return make(Volume, leaves=grid.leaves.view, origin=origin, voxel_size=wp.vec3d(*grid.voxel_size[0]), **channels)


@wp.func
def _value_in(channel: wp.array[float], row: int, absent: float) -> float:
    if is_given(channel):
        return channel[row]
    return absent


@wp.func
def _row_of(volume: Volume, row: int) -> tuple[wp.vec4, wp.vec2]:
    """Colour with alpha, and metallic with roughness."""
    alpha = _value_in(volume.alpha, row, 1.0)
    color = wp.vec4(volume.base_color[row, 0], volume.base_color[row, 1], volume.base_color[row, 2], alpha)
    return color, wp.vec2(_value_in(volume.metallic, row, 0.0), _value_in(volume.roughness, row, 1.0))


@wp.func
def look_in(volume: Volume, point: wp.vec3d, nearest_row: int) -> Look:
    """Trilinear among the voxels that are there, so that missing ones do not darken it. Else the nearest voxel's."""
    position = wp.cw_div(point - volume.origin, volume.voxel_size)
    cell = wp.vec3i(int(wp.floor(position[0])), int(wp.floor(position[1])), int(wp.floor(position[2])))
    color = wp.vec4()
    metal = wp.vec2()
    total = float(0.0)
    corner = int(0)
    while corner < 8:
        voxel = cell + wp.vec3i(corner >> 2, (corner >> 1) & 1, corner & 1)
        row = int(find_row(volume.leaves, 0, voxel))
        if row >= 0:
            shares = wp.vec3(1.0) - wp.abs(wp.vec3(position - wp.vec3d(voxel)))
            weight = shares[0] * shares[1] * shares[2]
            own_color, own_metal = _row_of(volume, row)
            color += weight * own_color
            metal += weight * own_metal
            total += weight
        corner += 1
    if total < _LEAST_WEIGHT:
        color, metal = _row_of(volume, nearest_row)
        total = 1.0
    look = Look()
    look.color = linear_of(color / total)
    look.metallic = metal[0] / total
    look.roughness = metal[1] / total
    return look
