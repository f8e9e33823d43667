"""Which leaves each triangle comes near. A triangle is cut into slabs first, so a huge one is not one slow thread."""

import warp as wp

from warpvdb._runtime.atomics import add_int64
from warpvdb._runtime.lanes import greater, high_corner, lesser, low_corner
from warpvdb._runtime.launch import FORWARD_ONLY, launch
from warpvdb._runtime.memory import empty, read, require_memory, zeros
from warpvdb._runtime.ordering import to_offsets
from warpvdb._runtime.records import record
from warpvdb._runtime.search import entry, first_above
from warpvdb._runtime.structs import make

wp.set_module_options(FORWARD_ONLY)

_SMALL = wp.constant(3.0)  # voxels; below this size a triangle's box is as good as the triangle
_UNCUT = wp.constant(16.0)  # voxels; one thread takes all the slabs of a shorter triangle
_FAR = wp.constant(1.0e30)


@wp.struct
class Shares:
    """The work on some triangles, a share for each thread: a short triangle, or one slab of a long one."""

    points: wp.array[wp.vec3]
    faces: wp.array[wp.vec3i]
    reach: float
    starts: wp.array[wp.int64]  # each face's first share


@record
class Share:
    """Positions are along the axes u, v and w. Slabs are one leaf thick in u, and their columns run along w."""

    face: int
    axes: wp.vec3i
    a: wp.vec3
    b: wp.vec3
    c: wp.vec3
    low: wp.vec3
    high: wp.vec3
    small: bool
    slabs: wp.vec2i  # the first and the last


@record
class Slab:
    ends: wp.vec2  # along u
    ab: wp.vec2  # the range of each edge's parameter that lies in the slab
    bc: wp.vec2
    ca: wp.vec2
    columns: wp.vec2i  # the first and the last


@wp.func
def _leaves_over(span: wp.vec2, reach: float) -> wp.vec2i:
    """The first and last leaf, along one axis, with a sample within `reach` of a range, which may be empty."""
    if span[0] > span[1]:
        return wp.vec2i(1, 0)
    return wp.vec2i(int(wp.ceil((span[0] - reach - 7.0) * 0.125)), int(wp.floor((span[1] + reach) * 0.125)))


@wp.func
def _along(point: wp.vec3, axes: wp.vec3i) -> wp.vec3:
    x, y, z = point[0], point[1], point[2]
    return wp.vec3(
        wp.where(axes[0] == 0, x, wp.where(axes[0] == 1, y, z)),
        wp.where(axes[1] == 0, x, wp.where(axes[1] == 1, y, z)),
        wp.where(axes[2] == 0, x, wp.where(axes[2] == 1, y, z)),
    )


@wp.func
def _whole_triangle(shares: Shares, f: int) -> Share:
    """Slabs cut the longest side; columns in a slab run along the axis that is nearer the normal."""
    face = shares.faces[f]
    a, b, c = shares.points[face[0]], shares.points[face[1]], shares.points[face[2]]
    low, high = low_corner(a, b, c), high_corner(a, b, c)
    size = high - low
    longest = greater(size[0], greater(size[1], size[2]))
    axes = wp.vec3i(0, 1, 2)
    if longest >= _SMALL:
        axes = wp.where(size[0] == longest, axes, wp.where(size[1] == longest, wp.vec3i(1, 2, 0), wp.vec3i(2, 0, 1)))
        normal = wp.abs(_along(wp.cross(b - a, c - a), axes))
        axes = wp.where(normal[1] > normal[2], wp.vec3i(axes[0], axes[2], axes[1]), axes)
    low, high = _along(low, axes), _along(high, axes)
    slabs = _leaves_over(wp.vec2(low[0], high[0]), shares.reach)
    return Share(f, axes, _along(a, axes), _along(b, axes), _along(c, axes), low, high, longest < _SMALL, slabs)


@wp.func
def share_at(shares: Shares, item: int) -> Share:
    # Every face has a share, so where few triangles are cut there is little to search.
    count = shares.faces.shape[0]
    earliest = wp.max(item - (int(shares.starts[count]) - count), 0)
    f = first_above(shares.starts, entry, earliest + 1, wp.min(item + 1, count), wp.int64(item)) - 1
    share = _whole_triangle(shares, f)
    if share.high[0] - share.low[0] >= _UNCUT:
        share.slabs = wp.vec2i(share.slabs[0] + item - int(shares.starts[f]))
    return share


@wp.func
def _clip(part: wp.vec2, start: float, step: float, ends: wp.vec2) -> wp.vec2:
    """Narrow a segment's parameter range to where one coordinate lies between two ends."""
    if step == 0.0:
        return wp.where(start >= ends[0] and start <= ends[1], part, wp.vec2(1.0, 0.0))
    one = wp.div_approx(ends[0] - start, step)
    other = wp.div_approx(ends[1] - start, step)
    return wp.vec2(greater(part[0], lesser(one, other)), lesser(part[1], greater(one, other)))


@wp.func
def _widen(span: wp.vec2, part: wp.vec2, start: float, end: float) -> wp.vec2:
    one = start + part[0] * (end - start)
    other = start + part[1] * (end - start)
    none = wp.where(part[0] > part[1], _FAR, -_FAR)
    return wp.vec2(
        lesser(span[0], greater(lesser(one, other), none)), greater(span[1], lesser(greater(one, other), -none))
    )


@wp.func
def _widen_at_corner(span: wp.vec2, share: Share, u: float, v: float) -> wp.vec2:
    a, ab, ac = share.a, share.b - share.a, share.c - share.a
    area = ab[0] * ac[1] - ab[1] * ac[0]
    if area == 0.0:
        return span
    s = wp.div_approx((u - a[0]) * ac[1] - (v - a[1]) * ac[0], area)
    t = wp.div_approx(ab[0] * (v - a[1]) - ab[1] * (u - a[0]), area)
    if not (lesser(lesser(s, t), 1.0 - (s + t)) >= 0.0):
        return span
    height = a[2] + s * ab[2] + t * ac[2]
    return wp.vec2(lesser(span[0], height), greater(span[1], height))


@wp.func
def _leaf_ends(leaf: int, reach: float) -> wp.vec2:
    return wp.vec2(float(8 * leaf) - reach, float(8 * leaf + 7) + reach)


@wp.func
def slab_of(share: Share, u: int, reach: float) -> Slab:
    a, b, c = share.a, share.b, share.c
    ends, across = _leaf_ends(u, reach), wp.vec2(share.low[1], share.high[1])
    ab, bc, ca = wp.vec2(0.0, 1.0), wp.vec2(0.0, 1.0), wp.vec2(0.0, 1.0)
    if not share.small:
        ab = _clip(ab, a[0], b[0] - a[0], ends)
        bc = _clip(bc, b[0], c[0] - b[0], ends)
        ca = _clip(ca, c[0], a[0] - c[0], ends)
        across = _widen(_widen(_widen(wp.vec2(_FAR, -_FAR), ab, a[1], b[1]), bc, b[1], c[1]), ca, c[1], a[1])
    return Slab(ends, ab, bc, ca, _leaves_over(across, reach))


@wp.func
def column_of(share: Share, slab: Slab, v: int, reach: float) -> wp.vec2i:
    """The first and last leaf along w. Heights are extreme where an edge meets a column's walls, or at its corners."""
    a, b, c = share.a, share.b, share.c
    span = wp.vec2(share.low[2], share.high[2])
    if not share.small:
        ends = _leaf_ends(v, reach)
        span = _widen(wp.vec2(_FAR, -_FAR), _clip(slab.ab, a[1], b[1] - a[1], ends), a[2], b[2])
        span = _widen(span, _clip(slab.bc, b[1], c[1] - b[1], ends), b[2], c[2])
        span = _widen(span, _clip(slab.ca, c[1], a[1] - c[1], ends), c[2], a[2])
        for corner in range(4):
            span = _widen_at_corner(span, share, slab.ends[corner >> 1], ends[corner & 1])
    return _leaves_over(span, reach)


@wp.func
def leaf_along(axes: wp.vec3i, u: int, v: int, w: int) -> wp.vec3i:
    x = wp.where(axes[0] == 0, u, wp.where(axes[1] == 0, v, w))
    y = wp.where(axes[0] == 1, u, wp.where(axes[1] == 1, v, w))
    return wp.vec3i(x, y, u + v + w - x - y)


@wp.kernel
def _count_shares(first: int, shares: Shares) -> None:
    f = first + wp.tid()
    whole = _whole_triangle(shares, f)
    shares.starts[f] = wp.int64(wp.where(whole.high[0] - whole.low[0] < _UNCUT, 1, whole.slabs[1] - whole.slabs[0] + 1))


@wp.kernel
def _add_shadows(first: int, shares: Shares, total: wp.array[wp.int64]) -> None:
    face = shares.faces[first + wp.tid()]
    a = wp.vec3d(shares.points[face[0]])
    twice = wp.abs(wp.cross(wp.vec3d(shares.points[face[1]]) - a, wp.vec3d(shares.points[face[2]]) - a))
    leaves = wp.int64((twice[0] + twice[1] + twice[2]) / wp.float64(128.0))
    if leaves > wp.int64(0):
        add_int64(total, 0, wp.min(leaves, wp.int64(1) << wp.int64(32)))  # far past any limit, and the sum fits


def leaves_by_area(shares: Shares) -> int:
    """Roughly how many leaves the triangles pass through, each counted alone, in a time that their size does not set.

    A plane enters a new leaf for each 8 × 8 voxels of its shadows along the three axes. Edges add more.
    """
    total = zeros(1, wp.int64, shares.faces.device)
    launch(_add_shadows, shares.faces.shape[0], total.device, shares, total, grain=1 << 14)
    return read(total)[0]


def share_out(points: wp.array, faces: wp.array, reach: float) -> tuple[Shares, int]:
    """The shares and their number. `points` are vec3 in voxel units.

    Their columns hold every leaf whose box of voxel centres, grown by `reach`, the triangle touches, up to float32
    rounding; triangles under three voxels long may have a few more.
    """
    device, count = points.device, faces.shape[0]
    starts = empty(count + 1, wp.int64, device)
    shares = make(Shares, points=points, faces=faces, reach=reach, starts=starts)
    launch(_count_shares, count, device, shares)
    total = to_offsets(starts)
    require_memory(20 * total, device, "listing the leaves that the triangles touch")
    return shares, total
