"""A ray's way through a grid: Amanatides and Woo's voxel walk (1987), which here leaves whole empty boxes in one step.

Voxel v is the box from v up to, but without, v + 1, and a ray visits those in which it runs for some length. Axes are
mirrored so that no coordinate falls along the ray. Every choice compares the times at which the ray meets lattice
planes, always worked out by `_time_at`, so the voxels visited do not depend on the size of the steps.
"""

import warp as wp

from warpvdb._grid.directory import GridView, is_searched, place_in_table
from warpvdb._grid.keys import bit_of, leaf_key, leaf_of
from warpvdb._grid.lattice import to_index
from warpvdb._grid.masks import box_word
from warpvdb._runtime.bits import NO_BITS, has_bit
from warpvdb._runtime.indexing import at
from warpvdb._runtime.launch import FORWARD_ONLY
from warpvdb._runtime.search import first_not_below

wp.set_module_options(FORWARD_ONLY)

NEVER = wp.constant(wp.float64(wp.inf))
_ZERO = wp.constant(wp.float64(0.0))
_AT_REST = wp.constant(wp.float64(1e-200))  # a slower motion's times could overflow


@wp.struct
class RayWalk:
    """How far a ray has come through a grid. Its members are not public: use the functions of `warpvdb.kernels`."""

    origin: wp.vec3d  # mirrored, in voxels
    direction: wp.vec3d
    slowness: wp.vec3d  # one over the direction
    mirror: wp.vec3i  # -1 on mirrored axes, else 0
    voxel: wp.vec3i  # mirrored
    last: wp.vec3i  # the far corner of the grid's box, mirrored
    time: wp.float64  # at which the ray enters the voxel. The walk is over once this reaches `end`
    end: wp.float64
    speed: wp.float64  # world units for each unit of time
    grid: int
    leaf: int  # of the voxel that `seek` found


@wp.func
def _mirrored(ijk: wp.vec3i, mirror: wp.vec3i) -> wp.vec3i:
    return wp.vec3i(ijk[0] ^ mirror[0], ijk[1] ^ mirror[1], ijk[2] ^ mirror[2])


@wp.func
def voxel_of_walk(walk: RayWalk) -> wp.vec3i:
    return _mirrored(walk.voxel, walk.mirror)


@wp.func
def is_walking(walk: RayWalk) -> bool:
    return walk.time < walk.end


@wp.func_native("""
#ifdef __CUDA_ARCH__
double rough = __dmul_rn(length, reciprocal);
return __fma_rn(__fma_rn(-rough, divisor, length), reciprocal, rough);
#else
return length / divisor;
#endif
""")
def _quotient(length: wp.float64, divisor: wp.float64, reciprocal: wp.float64) -> wp.float64:
    """A GPU divides slowly. One correction of the product rounds as the division would (Markstein 1990)."""
    ...


@wp.func
def _time_at(walk: RayWalk, axis: int, plane: int) -> wp.float64:
    """A division, because a product with the reciprocal would break the tie where a ray meets two planes at once."""
    if walk.direction[axis] > _AT_REST:
        return _quotient(wp.float64(plane) - walk.origin[axis], walk.direction[axis], walk.slowness[axis])
    return wp.where(wp.float64(plane) > walk.origin[axis], NEVER, -NEVER)


@wp.func
def _times_at(walk: RayWalk, planes: wp.vec3i) -> wp.vec3d:
    return wp.vec3d(_time_at(walk, 0, planes[0]), _time_at(walk, 1, planes[1]), _time_at(walk, 2, planes[2]))


@wp.func
def _coordinate_at(walk: RayWalk, axis: int, time: wp.float64, low: int, high: int) -> int:
    """The last plane from `low` to `high` that the ray has met by `time`. Only the nearest can be in doubt."""
    position = walk.origin[axis] + time * walk.direction[axis]
    plane = int(wp.rint(wp.clamp(position, wp.float64(low), wp.float64(high))))
    return wp.where(_time_at(walk, axis, plane) > time, wp.max(plane - 1, low), plane)


@wp.func
def start_walk(
    view: GridView, grid: int, origin: wp.vec3d, direction: wp.vec3d, max_distance: wp.float64, shift: float
) -> RayWalk:
    """At the ray's first voxel in the grid's box. `shift` is ½ to walk through voxels, and 0 for the cells between."""
    walk, heading, largest = RayWalk(), wp.vec3d(direction), wp.max(wp.abs(direction))
    if largest > wp.float64(1e30) or largest < wp.float64(1e-30):  # others keep their digits, and so their ties
        heading = direction / largest
    start = to_index(view.lattice, grid, origin) + wp.vec3d(wp.float64(shift))
    if not (wp.isfinite(start) and wp.isfinite(heading)) or view.leaves.starts[grid] == view.leaves.starts[grid + 1]:
        return walk
    mirror = wp.vec3i(-int(heading[0] < _ZERO), -int(heading[1] < _ZERO), -int(heading[2] < _ZERO))
    walk.grid = grid
    walk.mirror = mirror
    walk.speed = wp.length(heading)
    walk.origin = wp.cw_mul(start, wp.vec3d(2 * mirror + wp.vec3i(1)))
    walk.direction = wp.cw_div(wp.abs(heading), view.lattice[grid, 0])
    walk.slowness = wp.cw_div(wp.vec3d(wp.float64(1.0)), walk.direction)
    one, other = _mirrored(view.boxes[grid, 0], mirror), _mirrored(view.boxes[grid, 1], mirror)
    low, voxel = wp.min(one, other), wp.vec3i()
    walk.last = wp.max(one, other)
    walk.time = wp.max(wp.max(_times_at(walk, low)), _ZERO)
    walk.end = wp.min(wp.min(_times_at(walk, walk.last + wp.vec3i(1))), max_distance / walk.speed)
    if is_walking(walk):
        for axis in range(3):
            voxel[axis] = _coordinate_at(walk, axis, walk.time, low[axis], walk.last[axis])
    walk.voxel = voxel
    return walk


@wp.func
def step(walk: RayWalk) -> RayWalk:
    """On to the next voxel."""
    after, times = walk, _times_at(walk, walk.voxel + wp.vec3i(1))
    time = wp.min(times)
    after.voxel = walk.voxel + wp.vec3i(int(times[0] == time), int(times[1] == time), int(times[2] == time))
    after.time = time
    return after


@wp.func
def _leave_box(walk: RayWalk, far: wp.vec3i) -> RayWalk:
    """On to the first voxel past the box whose far corner is `far`."""
    after, corner, voxel = walk, wp.min(far, walk.last), wp.vec3i()
    times = _times_at(walk, corner + wp.vec3i(1))
    time = wp.min(times)
    for axis in range(3):
        within = _coordinate_at(walk, axis, time, walk.voxel[axis], corner[axis])
        voxel[axis] = wp.where(times[axis] == time, corner[axis] + 1, within)
    after.voxel = voxel
    after.time = time
    return after


@wp.func
def _block_end(voxel: wp.vec3i, side: int) -> wp.vec3i:
    """The far corner of the aligned block around a voxel; `side` is a power of two."""
    return wp.vec3i(voxel[0] | (side - 1), voxel[1] | (side - 1), voxel[2] | (side - 1))


@wp.func
def _leaf_or_gap(view: GridView, walk: RayWalk) -> tuple[int, wp.vec3i]:
    """The leaf at the walk's voxel and its far corner; or a negative number and the far corner of an empty box."""
    here, far = leaf_of(voxel_of_walk(walk)), _block_end(walk.voxel, 8)
    if not is_searched(view):
        place = place_in_table(view, walk.grid, here)
        return int(view.table[place]), far + wp.vec3i(8 * wp.max(int(view.clearance[place]) - 1, 0))
    # Keys are in NanoVDB's order, so a node is empty if the keys to either side of this one are in other nodes.
    key, begin, end = leaf_key(here), view.leaves.starts[walk.grid], view.leaves.starts[walk.grid + 1]
    place = first_not_below(view.leaves.keys, begin, end, key)
    above = view.leaves.keys[wp.min(place, end - 1)] ^ key
    differing = wp.min(above, view.leaves.keys[wp.max(place - 1, begin)] ^ key)
    side = wp.where(differing >= wp.int64(1 << 27), 4096, wp.where(differing >= wp.int64(1 << 12), 128, 8))
    return wp.where(above == wp.int64(0), wp.min(place, end - 1), -1), _block_end(walk.voxel, side)


@wp.func
def _is_set(masks: wp.array[wp.uint64], walk: RayWalk) -> bool:
    ijk = voxel_of_walk(walk)
    return has_bit(at(masks, 8 * walk.leaf + (ijk[0] & 7)), bit_of(ijk))


@wp.func
def _any_between(masks: wp.array[wp.uint64], leaf: int, walk: RayWalk, last: wp.vec3i) -> bool:
    """Whether any voxel is set in the box from the walk's voxel to `last`, which is mirrored and in the same leaf."""
    one, other = voxel_of_walk(walk), _mirrored(last, walk.mirror)
    corner = leaf_of(one) * 8
    low, high, found = wp.min(one, other) - corner, wp.max(one, other) - corner, wp.uint64(0)
    for x in range(low[0], high[0] + 1):
        found |= at(masks, 8 * leaf + x)
    return (found & box_word(low, high, low[0])) != NO_BITS


@wp.func
def _seek_leaf(view: GridView, masks: wp.array[wp.uint64], start: RayWalk) -> RayWalk:
    """On to the first leaf, from this one, in which the ray comes near a voxel that is set."""
    walk, near = start, bool(False)
    while is_walking(walk) and not near:
        leaf, far = _leaf_or_gap(view, walk)
        after = _leave_box(walk, far)
        if leaf >= 0:
            near = _any_between(masks, leaf, walk, wp.min(after.voxel, far))
        walk.leaf = leaf
        walk.voxel = wp.where(near, walk.voxel, after.voxel)
        walk.time = wp.where(near, walk.time, after.time)
    return walk


@wp.func
def seek(view: GridView, masks: wp.array[wp.uint64], start: RayWalk) -> RayWalk:
    """On to the first voxel, from this one, that is set in `masks`: the grid's own, or a part of them.

    The two inner loops take turns, so that a GPU's threads are all in the same one.
    """
    walk, found = start, bool(False)
    while is_walking(walk) and not found:
        walk = _seek_leaf(view, masks, walk)
        far = _block_end(walk.voxel, 8)
        while is_walking(walk) and not found and wp.min(far - walk.voxel) >= 0:
            found = _is_set(masks, walk)
            if not found:
                walk = step(walk)
    return walk


@wp.func
def next_stretch(view: GridView, start: RayWalk) -> tuple[RayWalk, wp.vec2d]:
    """The walk after its next run of voxels, and the distances at which that starts and ends: infinite for none."""
    walk = seek(view, view.leaves.masks, start)
    if not is_walking(walk):
        return walk, wp.vec2d(NEVER)
    entered, inside, far = wp.float64(walk.time), bool(True), _block_end(walk.voxel, 8)
    while inside:
        walk = step(walk)
        if is_walking(walk) and wp.min(far - walk.voxel) < 0:
            leaf, far = _leaf_or_gap(view, walk)
            walk.leaf = leaf
        inside = is_walking(walk) and walk.leaf >= 0
        if inside:
            inside = _is_set(view.leaves.masks, walk)
    return walk, walk.speed * wp.vec2d(entered, wp.min(walk.time, walk.end))


@wp.func
def place_in_voxel(walk: RayWalk, time: wp.float64) -> wp.vec3:
    """Where the ray is in the walk's voxel at `time`, from 0 to 1 and not mirrored. On a side it is exactly 0 or 1."""
    place = wp.vec3()
    for axis in range(3):
        plane = walk.voxel[axis]
        share = wp.clamp(float(walk.origin[axis] + time * walk.direction[axis] - wp.float64(plane)), 0.0, 1.0)
        share = wp.where(_time_at(walk, axis, plane) == time, 0.0, share)
        share = wp.where(_time_at(walk, axis, plane + 1) == time, 1.0, share)
        place[axis] = wp.where(walk.mirror[axis] == 0, share, 1.0 - share)
    return place
