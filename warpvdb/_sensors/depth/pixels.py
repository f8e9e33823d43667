"""What a frame's pixels say: the plane of the surface at each, its colour, and the leaves around it."""

from typing import NamedTuple

import warp as wp

from warpvdb._grid.keys import leaf_key
from warpvdb._runtime.lanes import greater, lesser, quick_sqrt
from warpvdb._runtime.launch import FORWARD_ONLY, launch
from warpvdb._runtime.memory import empty
from warpvdb._sensors.depth.blocks import FULL, OUT_OF_RANGE, TOO_BRIGHT, BlockTable, touch
from warpvdb._sensors.depth.camera import Camera, CameraView

wp.set_module_options(FORWARD_ONLY)

_RUN = wp.constant(8)  # pixels of a row that one thread lists leaves for. Neighbours mostly want the same ones
_LEAST_COSINE = wp.constant(0.1)  # steeper pixels float between a silhouette and what lies behind it
_WIDEST_PIXEL = wp.constant(8.0)  # in voxels. It bounds the leaves that one stray depth can ask for
_LONGEST_STRIDE = wp.constant(4.0)
_NO_READING = wp.constant(65535.0)  # of a 16-bit image, which users often widen to another type
_FAR = wp.constant(2.0**22)  # in voxels: out of every grid's range


class Frame(NamedTuple):
    depth: wp.array  # (H W,) float32
    depth_scale: float  # to world units
    farthest: float  # the largest value of `depth` that is a reading
    color: wp.array | None  # (H W, 3 or 4) uint8, or float32
    white: float  # the largest value of a channel
    camera: Camera


@wp.func
def _gentler(before: float, here: float, after: float) -> float:
    """The smaller step to a neighbour that has a depth, so that a silhouette does not tilt the pixel beside it."""
    back, on = wp.where(before > 0.0, here - before, wp.inf), wp.where(after > 0.0, after - here, wp.inf)
    step = wp.where(wp.abs(back) < wp.abs(on), back, on)
    return wp.where(wp.abs(step) < wp.inf, step, 0.0)


@wp.func
def _depth_if(depth: wp.array[float], pixel: int, is_there: bool) -> float:
    if is_there:
        return depth[pixel]
    return 0.0


@wp.kernel
def _fit_planes(
    first: int, camera: CameraView, depth: wp.array[float], scale: float, farthest: float, planes: wp.array[wp.vec4]
) -> None:
    pixel = first + wp.tid()
    raw = depth[pixel]
    planes[pixel] = wp.vec4()
    if not (raw > 0.0 and raw <= farthest) or raw == _NO_READING:
        return
    z, row = lesser(raw * scale, _FAR), pixel // camera.width
    column, across = pixel - row * camera.width, wp.transpose(camera.unproject)
    # Slopes over less than a voxel would be mostly noise.
    stride = int(greater(lesser(camera.focal / z, _LONGEST_STRIDE), 1.0))
    left = _depth_if(depth, pixel - stride, column >= stride)
    right = _depth_if(depth, pixel + stride, column + stride < camera.width)
    above = _depth_if(depth, pixel - stride * camera.width, row >= stride)
    below = _depth_if(depth, pixel + stride * camera.width, row + stride < camera.height)
    slope = wp.vec2(_gentler(left, raw, right), _gentler(above, raw, below)) * (scale / float(stride))
    ray = across[0] * float(column) + across[1] * float(row) + across[2]
    normal = wp.cross(ray * (slope[0] / z) + across[0], ray * (slope[1] / z) + across[1])
    facing = wp.abs(wp.dot(normal, ray)) / quick_sqrt(wp.length_sq(normal))
    if facing * facing >= _LEAST_COSINE * _LEAST_COSINE * wp.length_sq(ray):
        planes[pixel] = wp.vec4(z, slope[0], slope[1], facing)


def fit_planes(frame: Frame, camera: CameraView, voxel_size: float) -> wp.array:
    """For each pixel, in voxels: its depth; the rise in depth to the next column, and to the next row; and the distance
    from the surface that one unit of depth makes. All are zero for a pixel that is skipped."""
    planes, device = empty(frame.depth.size, wp.vec4, frame.depth.device), frame.depth.device
    scale = frame.depth_scale / voxel_size
    launch(_fit_planes, planes.size, device, camera, frame.depth, scale, frame.farthest, planes)
    return planes


@wp.func
def _leaf_around(point: wp.vec3) -> wp.vec3i:
    return wp.vec3i(int(wp.floor(point[0])) >> 3, int(wp.floor(point[1])) >> 3, int(wp.floor(point[2])) >> 3)


@wp.kernel
def _touch_leaves(
    first: int,
    camera: CameraView,
    planes: wp.array[wp.vec4],
    band: float,
    table: BlockTable,
    blocks_before: int,
    stamp: int,
    tallies: wp.array[int],
) -> None:
    run, runs = first + wp.tid(), (camera.width + _RUN - 1) // _RUN
    row, start = run // runs, run % runs * _RUN
    last_low, last_high = wp.vec3i(1), wp.vec3i(0)
    for column in range(start, wp.min(start + _RUN, camera.width)):
        z = planes[row * camera.width + column][0]
        if z > 0.0:
            point = camera.eye + z * (camera.unproject * wp.vec3(float(column), float(row), 1.0))
            reach = greater(band, 0.75 * lesser(z / camera.focal, _WIDEST_PIXEL))
            low, high = _leaf_around(point - wp.vec3(reach - 1.0)), _leaf_around(point + wp.vec3(reach))
            if wp.min(low - last_low) < 0 or wp.max(high - last_high) > 0:
                if tallies[FULL] != 0:  # the frame will be listed again, in a larger table
                    return
                last_low = low
                last_high = high
                for x in range(low[0], high[0] + 1):
                    for y in range(low[1], high[1] + 1):
                        for w in range(low[2], high[2] + 1):
                            key = leaf_key(camera.base + wp.vec3i(x, y, w))
                            if key < wp.int64(0):
                                tallies[OUT_OF_RANGE] = 1
                            else:
                                touch(table, key, blocks_before, stamp, tallies)


def touch_leaves(
    camera: CameraView,
    planes: wp.array,
    band: float,
    table: BlockTable,
    blocks_before: int,
    stamp: int,
    tallies: wp.array,
) -> None:
    """List the leaves within `band` voxels of each pixel's point in `table.touched`."""
    runs = camera.height * -(-camera.width // _RUN)
    launch(_touch_leaves, runs, planes.device, camera, planes, band, table, blocks_before, stamp, tallies, grain=512)


@wp.kernel
def _read_colors(
    first: int,
    as_bytes: wp.array2d[wp.uint8],
    as_floats: wp.array2d[float],
    white: float,
    colors: wp.array[wp.vec4],
    tallies: wp.array[int],
) -> None:
    pixel, color = first + wp.tid(), wp.vec4(1.0)
    for channel in range(3):
        if as_bytes.shape[0] > 0:
            color[channel] = float(as_bytes[pixel, channel]) / white
        else:
            color[channel] = as_floats[pixel, channel] / white
    if wp.max(color) > 1.5:
        tallies[TOO_BRIGHT] = 1
    colors[pixel] = wp.where(wp.isfinite(color), color, wp.vec4())


def read_colors(color: wp.array, white: float, tallies: wp.array) -> wp.array:
    """For each pixel, red, green and blue up to 1, and then 1; or zeros where it has NaN."""
    colors = empty(color.shape[0], wp.vec4, color.device)
    given = (color, None) if color.dtype == wp.uint8 else (None, color)
    launch(_read_colors, colors.size, color.device, *given, white, colors, tallies, grain=1 << 15)
    return colors
