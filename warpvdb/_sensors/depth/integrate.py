"""Adding one frame's distances and colours to the weighted sums of each voxel near its surface."""

import warp as wp

from warpvdb._grid.keys import leaf_at
from warpvdb._runtime.lanes import WITH_LANES, IntLanes, Lanes, greater, lesser
from warpvdb._runtime.launch import launch
from warpvdb._runtime.optional import is_given
from warpvdb._sensors.depth.blocks import BlockTable
from warpvdb._sensors.depth.camera import CameraView

wp.set_module_options(WITH_LANES)

_LEAST_FACING = wp.constant(0.4)  # a grazing view's plane is not trusted far from its pixel
_FREE_WEIGHT = wp.constant(0.1)
_NEAREST = wp.constant(0.01)  # in voxels, to the camera's plane


@wp.kernel
def _integrate(
    first: int,
    camera: CameraView,
    planes: wp.array[wp.vec4],
    colors: wp.array[wp.vec4],
    band: float,
    table: BlockTable,
    sums: wp.array[wp.vec2],
    color_sums: wp.array[wp.vec4],
) -> None:
    """A thread owns a line of voxels along x, so no sum is shared and neighbouring threads touch neighbouring ones."""
    i = first + wp.tid()
    slot, place = table.touched[i >> 6], i & 63
    start = 8 * (leaf_at(table.keys[slot]) - camera.base) + wp.vec3i(0, place >> 3, place & 7)
    at_start, along = camera.project * (wp.vec3(start) - camera.eye), camera.project * wp.vec3(1.0, 0.0, 0.0)
    right, bottom = float(camera.width), float(camera.height)

    # Each step is a loop of its own, so that a CPU takes the arithmetic eight lanes at a time.
    pixels, depths, densities, du, dv = IntLanes(), Lanes(), Lanes(), Lanes(), Lanes()
    for x in range(8):
        z = at_start[2] + float(x) * along[2]
        nearness = 1.0 / greater(z, _NEAREST)
        u = (at_start[0] + float(x) * along[0]) * nearness + 0.5
        v = (at_start[1] + float(x) * along[1]) * nearness + 0.5
        in_view = lesser(lesser(z - _NEAREST, lesser(u, v)), lesser(right - u, bottom - v)) > 0.0
        column, row = int(wp.where(in_view, u, 0.0)), int(wp.where(in_view, v, 0.0))
        pixels[x] = row * camera.width + column
        depths[x] = z
        densities[x] = wp.where(in_view, nearness * nearness, 0.0)
        du[x] = u - float(column) - 0.5
        dv[x] = v - float(row) - 0.5
    surface, facings = Lanes(), Lanes()
    for x in range(8):
        plane = planes[pixels[x]]
        surface[x] = plane[0] + plane[1] * du[x] + plane[2] * dv[x]
        facings[x] = plane[3]
    distances, weights = Lanes(), Lanes()
    for x in range(8):
        distance = (surface[x] - depths[x]) * greater(facings[x], _LEAST_FACING)
        # A view counts by its pixels for each unit of surface. Behind the surface it only guesses, so it fades; past
        # the band in front, it only knows that the voxel is empty.
        trust = wp.where(distance < band, greater(lesser(1.0 + distance / band, 1.0), 0.0), _FREE_WEIGHT)
        weights[x] = trust * facings[x] * densities[x]
        distances[x] = greater(lesser(distance, band), -band)

    voxel = 512 * table.blocks[slot] + place
    for x in range(8):
        sums[voxel + 64 * x] = sums[voxel + 64 * x] + wp.vec2(weights[x] * distances[x], weights[x])
    if is_given(colors):
        for x in range(8):
            if weights[x] > 0.0 and distances[x] < band:
                color_sums[voxel + 64 * x] = color_sums[voxel + 64 * x] + weights[x] * colors[pixels[x]]


def integrate(
    camera: CameraView,
    planes: wp.array,
    colors: wp.array | None,
    band: float,
    table: BlockTable,
    touched: int,
    sums: wp.array,
    color_sums: wp.array | None,
) -> None:
    launch(_integrate, 64 * touched, planes.device, camera, planes, colors, band, table, sums, color_sums, grain=2048)
