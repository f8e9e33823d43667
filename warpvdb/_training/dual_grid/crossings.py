"""Where triangles cross the lattice's edges, and the cells around those edges."""

import warp as wp

from warpvdb._grid.builder import Sink, add_bits, build_leaves, open_key
from warpvdb._grid.keys import bit_of, leaf_at
from warpvdb._grid.leaves import Leaves, grid_of_leaf
from warpvdb._grid.masks import Mask
from warpvdb._grid.triangles import PairedTriangles
from warpvdb._runtime.bits import bit
from warpvdb._runtime.launch import FORWARD_ONLY, launch

wp.set_module_options(FORWARD_ONLY)

_ZERO = wp.constant(wp.float64(0.0))
_MISSED = wp.constant(wp.float64(-1.0))


@wp.func
def turned(point: wp.vec3d, axis: int) -> wp.vec3d:
    """With the axis last, and the other two in cyclic order before it."""
    x, y, z = point[0], point[1], point[2]
    return wp.where(axis == 2, point, wp.where(axis == 0, wp.vec3d(y, z, x), wp.vec3d(z, x, y)))


@wp.func
def turned_back(u: int, v: int, w: int, axis: int) -> wp.vec3i:
    return wp.where(axis == 2, wp.vec3i(u, v, w), wp.where(axis == 0, wp.vec3i(w, u, v), wp.vec3i(v, w, u)))


@wp.func
def _cell_of(point: wp.vec3d) -> wp.vec3i:
    """Exact from zero on, and negative below. `wp.floor`, `wp.min` and `wp.max` of float64 are slow on the CPU."""
    return wp.vec3i(point) - wp.vec3i(int(point[0] < _ZERO), int(point[1] < _ZERO), int(point[2] < _ZERO))


@wp.func
def box_in_cells(a: wp.vec3d, b: wp.vec3d, c: wp.vec3d) -> tuple[wp.vec3i, wp.vec3i]:
    p, q, r = _cell_of(a), _cell_of(b), _cell_of(c)
    return wp.min(p, wp.min(q, r)), wp.max(p, wp.max(q, r))


@wp.func
def _side(p: wp.vec3d, q: wp.vec3d, u: wp.float64, v: wp.float64) -> tuple[wp.float64, bool]:
    """Twice the signed area of p, q and the line at (u, v), and whether the line counts as left of pq.

    Both triangles on an edge compare the same two products, so no line slips between them. A line
    through an edge counts as lying a little lower in u, and then in v, as in the original encoder.
    """
    one, other = (p[0] - u) * (q[1] - v), (p[1] - v) * (q[0] - u)
    if one == other:
        return _ZERO, q[1] > p[1] or (q[1] == p[1] and q[0] < p[0])
    return one - other, one > other


@wp.func
def crossing_height(a: wp.vec3d, b: wp.vec3d, c: wp.vec3d, u: wp.float64, v: wp.float64) -> wp.float64:
    """Where a triangle, `turned` to an axis, meets the lattice line at (u, v); negative or NaN if it does not."""
    share_c, left_c = _side(a, b, u, v)
    share_a, left_a = _side(b, c, u, v)
    share_b, left_b = _side(c, a, u, v)
    total = share_a + share_b + share_c
    height = a[2] + (share_b * (b[2] - a[2]) + share_c * (c[2] - a[2])) / total
    return wp.where((int(left_a) + int(left_b) + int(left_c)) % 3 == 0, height, _MISSED)


@wp.kernel
def _mark_cells(
    first: int,
    pair_faces: wp.array[int],
    pair_keys: wp.array[wp.int64],
    points: wp.array[wp.vec3d],
    faces: wp.array[wp.vec3i],
    face_starts: wp.array[int],
    shape: wp.vec3i,
    sink: Sink,
) -> None:
    """Sets, within one leaf, the four cells around each edge that one triangle crosses."""
    pair = first + wp.tid()
    corner = leaf_at(pair_keys[pair]) * 8
    if pair_keys[pair] < wp.int64(0) or wp.min(corner) < 0 or wp.min(shape - corner) <= 0:
        return
    leaf = open_key(sink, grid_of_leaf(face_starts, pair_faces[pair]), pair_keys[pair])
    if leaf < 0:
        return
    face, mask = faces[pair_faces[pair]], Mask()
    for axis in range(3):
        a, b, c = turned(points[face[0]], axis), turned(points[face[1]], axis), turned(points[face[2]], axis)
        low, high = box_in_cells(a, b, c)
        start, end = wp.vec3i(turned(wp.vec3d(corner), axis)), wp.vec3i(turned(wp.vec3d(shape), axis))
        # Lines on the sides of the box have no four cells around them.
        first_u, last_u = (
            wp.max(low[0] + 1, wp.max(start[0], 1)),
            wp.min(high[0], wp.min(start[0] + 8, end[0] - 1)),
        )
        first_v, last_v = (
            wp.max(low[1] + 1, wp.max(start[1], 1)),
            wp.min(high[1], wp.min(start[1] + 8, end[1] - 1)),
        )
        for u in range(first_u, last_u + 1):
            for v in range(first_v, last_v + 1):
                height = crossing_height(a, b, c, wp.float64(u), wp.float64(v))
                if height >= wp.float64(start[2]) and height < wp.float64(wp.min(start[2] + 8, end[2])):
                    for i in range(wp.max(u - 1, start[0]), wp.min(u, start[0] + 7) + 1):
                        for j in range(wp.max(v - 1, start[1]), wp.min(v, start[1] + 7) + 1):
                            cell = turned_back(i, j, int(height), axis)
                            mask[cell[0] & 7] = mask[cell[0] & 7] | bit(bit_of(cell))
    for x in range(8):
        add_bits(sink, leaf, x, mask[x])


def crossed_cells(triangles: PairedTriangles, points: wp.array, shape: wp.vec3i) -> Leaves:
    """One grid for each mesh, within the box from zero to `shape`. `points` are the vertices in cell units."""
    device, count = points.device, triangles.pair_keys.shape[0]
    inputs = triangles.pair_faces, triangles.pair_keys, points, triangles.faces, triangles.face_starts, shape

    def run(sink: Sink) -> None:
        launch(_mark_cells, count, device, *inputs, sink, grain=512)

    likely = max(count // 4, min(count, 4096))
    return build_leaves(run, device, triangles.face_starts.shape[0] - 1, count, likely, may_be_empty=True)
