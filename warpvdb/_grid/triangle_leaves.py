"""Which leaves each triangle comes near. A triangle is cut into slabs first, so a huge one is not one slow thread."""

import warp as wp

from warpvdb._grid.keys import leaf_key
from warpvdb._runtime.launch import FORWARD_ONLY, launch
from warpvdb._runtime.memory import empty, require_memory
from warpvdb._runtime.ordering import run_of, to_offsets

wp.set_module_options(FORWARD_ONLY)

_SMALL = wp.constant(3.0)  # voxels; below this size a triangle's box is as good as the triangle
_FAR = wp.constant(1.0e30)


@wp.func
def _first_leaf(low: float, reach: float) -> int:
    return int(wp.ceil((low - reach - 7.0) * 0.125))


@wp.func
def _last_leaf(high: float, reach: float) -> int:
    return int(wp.floor((high + reach) * 0.125))


@wp.func
def _axes(a: wp.vec3, b: wp.vec3, c: wp.vec3) -> wp.vec3i:
    """Slabs cut the longest side; columns in a slab run along the axis that is nearer the normal."""
    size = wp.max(a, wp.max(b, c)) - wp.min(a, wp.min(b, c))
    if wp.max(size) < _SMALL:
        return wp.vec3i(0, 1, 2)
    u = int(wp.argmax(size))
    v = (u + 1) % 3
    w = (u + 2) % 3
    normal = wp.abs(wp.cross(b - a, c - a))
    if normal[v] > normal[w]:
        return wp.vec3i(u, w, v)
    return wp.vec3i(u, v, w)


@wp.func
def _along(point: wp.vec3, axes: wp.vec3i) -> wp.vec3:
    return wp.vec3(point[axes[0]], point[axes[1]], point[axes[2]])


@wp.func
def _clip(part: wp.vec2, start: float, step: float, low: float, high: float) -> wp.vec2:
    """Narrow a segment's parameter range to where one coordinate lies between `low` and `high`."""
    if step == 0.0:
        return wp.where(start >= low and start <= high, part, wp.vec2(1.0, 0.0))
    one = (low - start) / step
    other = (high - start) / step
    return wp.vec2(wp.max(part[0], wp.min(one, other)), wp.min(part[1], wp.max(one, other)))


@wp.func
def _widen(span: wp.vec2, part: wp.vec2, start: float, step: float) -> wp.vec2:
    if part[0] > part[1]:
        return span
    one = start + part[0] * step
    other = start + part[1] * step
    return wp.vec2(wp.min(span[0], wp.min(one, other)), wp.max(span[1], wp.max(one, other)))


@wp.func
def _widen_in_column(span: wp.vec2, a: wp.vec3, b: wp.vec3, part: wp.vec2, low: float, high: float) -> wp.vec2:
    return _widen(span, _clip(part, a[1], b[1] - a[1], low, high), a[2], b[2] - a[2])


@wp.func
def _widen_at_corner(span: wp.vec2, a: wp.vec3, ab: wp.vec3, ac: wp.vec3, u: float, v: float) -> wp.vec2:
    area = ab[0] * ac[1] - ab[1] * ac[0]
    if area == 0.0:
        return span
    s = ((u - a[0]) * ac[1] - (v - a[1]) * ac[0]) / area
    t = (ab[0] * (v - a[1]) - ab[1] * (u - a[0])) / area
    if s < 0.0 or t < 0.0 or s + t > 1.0:
        return span
    height = a[2] + s * ab[2] + t * ac[2]
    return wp.vec2(wp.min(span[0], height), wp.max(span[1], height))


@wp.kernel
def _count_slabs(
    first: int, points: wp.array[wp.vec3], faces: wp.array[wp.vec3i], reach: float, counts: wp.array[wp.int64]
) -> None:
    f = first + wp.tid()
    a, b, c = points[faces[f][0]], points[faces[f][1]], points[faces[f][2]]
    u = _axes(a, b, c)[0]
    slabs = _last_leaf(wp.max(a[u], wp.max(b[u], c[u])), reach) - _first_leaf(wp.min(a[u], wp.min(b[u], c[u])), reach)
    counts[f] = wp.int64(wp.max(slabs + 1, 0))


@wp.kernel
def _walk_slabs(
    first: int,
    points: wp.array[wp.vec3],
    faces: wp.array[wp.vec3i],
    reach: float,
    slab_starts: wp.array[wp.int64],
    write: bool,
    pair_starts: wp.array[wp.int64],
    pair_faces: wp.array[int],
    pair_keys: wp.array[wp.int64],
) -> None:
    """Counts each slab's leaves, or writes them: one kernel, so that both passes round alike."""
    slab = first + wp.tid()
    f = run_of(slab_starts, wp.int64(slab))
    face = faces[f]
    axes = _axes(points[face[0]], points[face[1]], points[face[2]])
    a, b, c = _along(points[face[0]], axes), _along(points[face[1]], axes), _along(points[face[2]], axes)
    low = wp.min(a, wp.min(b, c))
    high = wp.max(a, wp.max(b, c))
    small = wp.max(high - low) < _SMALL

    u = _first_leaf(low[0], reach) + slab - int(slab_starts[f])
    u_low = float(8 * u) - reach
    u_high = float(8 * u + 7) + reach
    ab, bc, ca, across = wp.vec2(0.0, 1.0), wp.vec2(0.0, 1.0), wp.vec2(0.0, 1.0), wp.vec2(low[1], high[1])
    if not small:
        ab = _clip(ab, a[0], b[0] - a[0], u_low, u_high)
        bc = _clip(bc, b[0], c[0] - b[0], u_low, u_high)
        ca = _clip(ca, c[0], a[0] - c[0], u_low, u_high)
        across = _widen(wp.vec2(_FAR, -_FAR), ab, a[1], b[1] - a[1])
        across = _widen(_widen(across, bc, b[1], c[1] - b[1]), ca, c[1], a[1] - c[1])

    count = int(0)
    if across[0] <= across[1]:
        for v in range(_first_leaf(across[0], reach), _last_leaf(across[1], reach) + 1):
            span = wp.vec2(low[2], high[2])
            if not small:
                # Heights in a column are extreme where an edge meets its walls, or at its four corners.
                v_low = float(8 * v) - reach
                v_high = float(8 * v + 7) + reach
                span = _widen_in_column(wp.vec2(_FAR, -_FAR), a, b, ab, v_low, v_high)
                span = _widen_in_column(_widen_in_column(span, b, c, bc, v_low, v_high), c, a, ca, v_low, v_high)
                span = _widen_at_corner(span, a, b - a, c - a, u_low, v_low)
                span = _widen_at_corner(span, a, b - a, c - a, u_low, v_high)
                span = _widen_at_corner(span, a, b - a, c - a, u_high, v_low)
                span = _widen_at_corner(span, a, b - a, c - a, u_high, v_high)
            if span[0] <= span[1]:
                for w in range(_first_leaf(span[0], reach), _last_leaf(span[1], reach) + 1):
                    if write:
                        x = wp.where(axes[0] == 0, u, wp.where(axes[1] == 0, v, w))
                        y = wp.where(axes[0] == 1, u, wp.where(axes[1] == 1, v, w))
                        pair = int(pair_starts[slab]) + count
                        pair_faces[pair] = f
                        pair_keys[pair] = leaf_key(wp.vec3i(x, y, u + v + w - x - y))
                    count += 1
    if not write:
        pair_starts[slab] = wp.int64(count)


def triangle_leaves(points: wp.array, faces: wp.array, reach: float) -> tuple[wp.array, wp.array]:
    """Pairs of a face (int32) and a leaf key (int64; -1 out of range), face after face.

    `points` are vec3 in voxel units. Every leaf whose box of voxel centres, grown by `reach`, the triangle
    touches is listed, up to float32 rounding; triangles under three voxels long may list a few more.
    """
    device, count = points.device, faces.shape[0]
    slab_starts = empty(count + 1, wp.int64, device)
    launch(_count_slabs, count, device, points, faces, reach, slab_starts)
    slabs = to_offsets(slab_starts)
    require_memory(20 * slabs, device, "listing the leaves that the triangles touch")
    shared = points, faces, reach, slab_starts
    pair_starts = empty(slabs + 1, wp.int64, device)
    launch(_walk_slabs, slabs, device, *shared, False, pair_starts, None, None, grain=16)
    pairs = to_offsets(pair_starts)
    pair_faces, pair_keys = empty(pairs, wp.int32, device), empty(pairs, wp.int64, device)
    launch(_walk_slabs, slabs, device, *shared, True, pair_starts, pair_faces, pair_keys, grain=16)
    return pair_faces, pair_keys
