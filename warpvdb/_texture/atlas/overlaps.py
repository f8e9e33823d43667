"""Cutting the charts that lie over themselves when projected, as a screw's thread does."""

import numpy as np
import warp as wp

from warpvdb._bvh.fit import Fit
from warpvdb._bvh.layout import MOST_DEPTH, corners_of, fetch, leaf_begin, leaf_end, xyz
from warpvdb._mesh.triangle_mesh import TriangleMesh
from warpvdb._runtime.launch import FORWARD_ONLY, launch
from warpvdb._runtime.memory import empty, read, upload_int32, zeros
from warpvdb._runtime.union_find import flatten, singletons, unite
from warpvdb._texture.atlas.charts import Charts
from warpvdb._texture.projection import Hierarchy, hierarchy_of

wp.set_module_options(FORWARD_ONLY)

_Nodes = wp.types.vector(MOST_DEPTH + 1, wp.int32)
_ROUNDING = wp.constant(wp.float64(1e-7))  # faces that overlap by less only touch


@wp.kernel
def _stack(first: int, points: wp.array[wp.vec3], charts: wp.array[int], stacked: wp.array2d[float]) -> None:
    """A thread puts one corner on its chart's own level, so that a tree of boxes keeps the charts apart."""
    corner = first + wp.tid()
    stacked[corner, 0] = points[corner][0]
    stacked[corner, 1] = points[corner][1]
    stacked[corner, 2] = float(charts[corner // 3]) / float(charts.shape[0])


@wp.func
def _triangle_of(points: wp.array[wp.vec3], face: int) -> wp.mat33d:
    """A row for each corner."""
    return wp.mat33d(wp.matrix_from_rows(points[3 * face], points[3 * face + 1], points[3 * face + 2]))


@wp.func
def _is_within(triangle: wp.mat33d, side: int, point: wp.vec3d) -> bool:
    """Whether a point is clearly on the inner side of one of a triangle's sides."""
    step = triangle[(side + 1) % 3] - triangle[side]
    offset = point - triangle[side]
    return step[0] * offset[1] - step[1] * offset[0] > _ROUNDING * (wp.abs(step[0]) + wp.abs(step[1]))


@wp.func
def _shuts_out(triangle: wp.mat33d, other: wp.mat33d) -> bool:
    """Whether one of a triangle's sides has all of the other outside it."""
    for side in range(3):
        within = int(0)
        for corner in range(3):
            within += int(_is_within(triangle, side, other[corner]))
        if within == 0:
            return True
    return False


@wp.func
def _height_of(points: wp.array[wp.vec3], face: int) -> float:
    return points[3 * face][2] + points[3 * face + 1][2] + points[3 * face + 2][2]


@wp.func
def _is_lower(points: wp.array[wp.vec3], face: int, other: int) -> bool:
    height = _height_of(points, face)
    other_height = _height_of(points, other)
    return height < other_height or (height == other_height and face < other)


@wp.kernel
def _count_layers(
    first: int,
    tree: Hierarchy,
    points: wp.array[wp.vec3],
    charts: wp.array[int],
    layers: wp.array[int],
    found: wp.array[int],
) -> None:
    """A thread counts the lower faces of its chart under one face's middle. Any overlap at all counts as one."""
    face = tree.order[first + wp.tid()]
    a, b, c = corners_of(tree.corners, first + wp.tid())
    own_low = wp.min(a, wp.min(b, c))
    own_high = wp.max(a, wp.max(b, c))
    own = _triangle_of(points, face)
    middle = (own[0] + own[1] + own[2]) / wp.float64(3.0)
    overlaps = int(0)
    beneath = int(0)
    waiting = _Nodes()
    depth = int(1)
    while depth > 0:
        depth -= 1
        low = fetch(tree.boxes, 2 * waiting[depth])
        high = fetch(tree.boxes, 2 * waiting[depth] + 1)
        if wp.min(wp.min(own_high - xyz(low), xyz(high) - own_low)) < 0.0:
            continue
        link = wp.cast(low[3], wp.int32)
        if link > 0:
            waiting[depth] = link
            waiting[depth + 1] = link + 1
            depth += 2
            continue
        for triangle in range(leaf_begin(link), leaf_end(link)):
            lower = tree.order[triangle]
            if charts[lower] == charts[face] and _is_lower(points, lower, face):
                other = _triangle_of(points, lower)
                if not _shuts_out(own, other) and not _shuts_out(other, own):
                    overlaps = 1
                    if _is_within(other, 0, middle) and _is_within(other, 1, middle) and _is_within(other, 2, middle):
                        beneath += 1
    layers[face] = wp.max(overlaps, beneath)
    if overlaps > 0:
        found[0] = 1


@wp.kernel
def _join_layers(
    first: int, neighbours: wp.array[int], charts: wp.array[int], layers: wp.array[int], parents: wp.array[int]
) -> None:
    """A thread joins the two faces at one half-edge, if they are of one chart and one layer."""
    face = (first + wp.tid()) // 3
    other = neighbours[first + wp.tid()]
    if other > face:
        if charts[other] == charts[face] and layers[other] == layers[face]:
            unite(parents, face, other)


def without_overlaps(charts: Charts, points: wp.array) -> wp.array:
    """For each face, the first face of its chart. `points` are the projected corners.

    A chart's lowest face is in layer 0 and a face over another is not, so each turn cuts every chart that needs it.
    """
    device = points.device
    of_faces = charts.of_faces
    count = of_faces.size
    stacked = empty((3 * count, 3), wp.float32, device)
    launch(_stack, 3 * count, device, points, of_faces, stacked)
    tree = hierarchy_of(Fit(TriangleMesh(stacked, upload_int32(np.arange(3 * count).reshape(-1, 3), device))))
    layers = empty(count, wp.int32, device)
    while True:
        found = zeros(1, wp.int32, device)
        launch(_count_layers, count, device, tree, points, of_faces, layers, found, grain=64)
        if not read(found)[0]:
            return of_faces
        parents = singletons(count, device)
        launch(_join_layers, 3 * count, device, charts.neighbours, of_faces, layers, parents)
        flatten(parents)
        of_faces = parents
