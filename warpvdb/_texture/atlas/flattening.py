"""Laying each chart in a plane of its own, and turning it there into its smallest box."""

import math

import numpy as np
import warp as wp

from warpvdb._mesh.closest_point import perpendicular
from warpvdb._mesh.reals import Reals, load_row, reals
from warpvdb._mesh.triangle_mesh import TriangleMesh
from warpvdb._runtime.atomics import min_int64
from warpvdb._runtime.launch import FORWARD_ONLY, launch
from warpvdb._runtime.memory import empty, zeros
from warpvdb._texture.atlas.charts import Charts

wp.set_module_options(FORWARD_ONLY)

_ANGLES = wp.constant(16)  # that are tried at once: over a quarter turn, and then around the best of those
_LENGTH_STEPS = wp.constant(2.0**36)
_FAR = wp.constant(wp.int64(2**60))  # is taken from every bound, so that an array of zeros holds no bound yet


@wp.kernel
def _project(
    first: int,
    vertices: Reals,
    faces: wp.array2d[int],
    charts: wp.array[int],
    shadows: wp.array[wp.vec3],
    areas: wp.array[float],
    scale: wp.float64,
    points: wp.array[wp.vec3],
) -> None:
    """A thread projects one corner. A chart is enlarged to its true area, so that all get texels of one size."""
    corner = first + wp.tid()
    chart = charts[corner // 3]
    axis = wp.vec3d(wp.vec3(0.0, 0.0, 1.0))
    growth = float(1.0)
    if wp.length(shadows[chart]) > 0.0:
        axis = wp.normalize(wp.vec3d(shadows[chart]))
        growth = wp.sqrt(areas[chart] / wp.length(shadows[chart]))
    along = wp.normalize(perpendicular(axis))
    offset = load_row(vertices, faces[corner // 3, corner % 3]) - load_row(vertices, faces[chart, 0])
    local = wp.vec3d(wp.dot(offset, along), wp.dot(offset, wp.cross(axis, along)), wp.dot(offset, axis))
    points[corner] = wp.vec3(local * (scale * wp.float64(growth)))


def project(mesh: TriangleMesh, charts: Charts, scale: float) -> wp.array:
    """For each corner, its place in its chart's plane and its height above that."""
    count = 3 * mesh.num_faces
    points = empty(count, wp.vec3, mesh.device)
    vertices = reals(mesh.vertices)
    launch(
        _project, count, mesh.device, vertices, mesh.faces, charts.of_faces, charts.shadows, charts.areas, scale, points
    )
    return points


@wp.func
def _turned(point: wp.vec3, angle: float) -> wp.vec2:
    cosine = wp.cos(angle)
    sine = wp.sin(angle)
    return wp.vec2(cosine * point[0] - sine * point[1], sine * point[0] + cosine * point[1])


@wp.func
def _tried_angle(middle: float, step: float, number: int) -> float:
    return middle + step * float(number - _ANGLES // 2)


@wp.kernel
def _bound(
    first: int,
    points: wp.array[wp.vec3],
    charts: wp.array[int],
    angles: wp.array[float],
    step: float,
    bounds: wp.array[wp.int64],
) -> None:
    """A thread takes one face into its chart's box at one angle. A box is the least x, y, -x and -y."""
    face = (first + wp.tid()) // _ANGLES
    number = (first + wp.tid()) % _ANGLES
    chart = charts[face]
    least = wp.vec4(wp.inf)
    for corner in range(3):
        point = _turned(points[3 * face + corner], _tried_angle(angles[chart], step, number))
        least = wp.min(least, wp.vec4(point[0], point[1], -point[0], -point[1]))
    for side in range(4):
        place = 4 * (chart * _ANGLES + number) + side
        bound = wp.int64(least[side] * _LENGTH_STEPS) - _FAR
        if bound < bounds[place]:
            min_int64(bounds, place, bound)


@wp.kernel
def _keep_smallest(
    first: int,
    bounds: wp.array[wp.int64],
    step: float,
    angles: wp.array[float],
    lows: wp.array[wp.vec2],
    sizes: wp.array[wp.vec2],
) -> None:
    """A thread finds the angle that gives one chart the smallest box."""
    chart = first + wp.tid()
    middle = angles[chart]
    least_area = float(wp.inf)
    for number in range(_ANGLES):
        box = wp.vec4()
        for side in range(4):
            box[side] = float(bounds[4 * (chart * _ANGLES + number) + side] + _FAR) / _LENGTH_STEPS
        size = wp.vec2(-box[2] - box[0], -box[3] - box[1])
        if size[0] * size[1] < least_area:
            least_area = size[0] * size[1]
            angles[chart] = _tried_angle(middle, step, number)
            lows[chart] = wp.vec2(box[0], box[1])
            sizes[chart] = size


@wp.kernel
def _into_boxes(
    first: int,
    points: wp.array[wp.vec3],
    charts: wp.array[int],
    angles: wp.array[float],
    lows: wp.array[wp.vec2],
    boxed: wp.array[wp.vec2],
) -> None:
    """A thread places one corner, from the low corner of its chart's box."""
    corner = first + wp.tid()
    chart = charts[corner // 3]
    boxed[corner] = _turned(points[corner], angles[chart]) - lows[chart]


def into_boxes(points: wp.array, charts: wp.array, count: int) -> tuple[wp.array, np.ndarray]:
    """Each corner's place in the box of its chart, and the (count, 2) sizes of those. Charts are numbered from 0."""
    device = points.device
    angles = zeros(count, wp.float32, device)
    lows = empty(count, wp.vec2, device)
    sizes = empty(count, wp.vec2, device)
    coarse = math.pi / 2 / _ANGLES
    for step in (coarse, coarse / _ANGLES):
        bounds = zeros(4 * _ANGLES * count, wp.int64, device)
        launch(_bound, _ANGLES * charts.size, device, points, charts, angles, step, bounds, grain=2048)
        launch(_keep_smallest, count, device, bounds, step, angles, lows, sizes, grain=1024)
    boxed = empty(points.size, wp.vec2, device)
    launch(_into_boxes, points.size, device, points, charts, angles, lows, boxed)
    return boxed, sizes.numpy()
