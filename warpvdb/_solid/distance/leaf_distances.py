"""Exact distances near the triangles. A thread takes eight samples of one word, and goes through their leaf's faces."""

import warp as wp

from warpvdb._grid.keys import leaf_at
from warpvdb._grid.leaves import LeafView, Leaves
from warpvdb._limits import MAX_ROWS
from warpvdb._runtime.bits import NO_BITS, ONE_BIT, has_bit, lowest_bit
from warpvdb._runtime.lanes import WITH_LANES, IntLanes, Lanes, lesser, mul_add, quick_sqrt
from warpvdb._runtime.launch import launch
from warpvdb._runtime.loading import BLOCK
from warpvdb._runtime.memory import empty
from warpvdb._runtime.optional import is_given
from warpvdb._runtime.records import record
from warpvdb._runtime.search import first_above
from warpvdb._runtime.structs import make
from warpvdb._runtime.subgroups import least_in_subgroup, subgroup_size, subgroup_threads
from warpvdb._solid.binning.leaf_ids import find_leaf_id, mesh_of_id
from warpvdb._solid.binning.pairs import Pairs, PairView, has_planes, planes_through
from warpvdb._solid.binning.winding_caps import GAP_STEPS, WindingCaps, cap_of, no_caps
from warpvdb._solid.distance.signs import signed
from warpvdb._solid.triangle_frames import fetch_frame, square_to
from warpvdb._solid.triangles import Triangles

wp.set_module_options(WITH_LANES)

NO_FACE = wp.constant(2**31 - 1)
_SHARERS = wp.constant(8)
_FEW_GROUPS = 2**18  # they leave most of a GPU idle
_PAGE_ROUNDS = wp.constant(16)  # of 64 pairs; so many stay in a core's nearest cache
_TINY = wp.constant(0.7)  # voxels: a face this short is seldom the nearest, so a rough test comes first


@record
class _Group:
    """Up to eight samples in a row."""

    leaf: int
    x: int
    bits: wp.uint64  # they are the lowest of these
    row: int


@wp.struct
class Finish:
    """What turns squares into signed distances, for leaves that all lie on the pairs' leaves."""

    caps: WindingCaps
    inside: wp.array[wp.uint64]
    scales: wp.array[float]  # for each mesh, if any


@wp.func
def _first_group(leaves: LeafView, leaf: int) -> int:
    """Eight words have at most seven groups more than their samples fill, so groups are numbered with no scan."""
    return int(leaves.offsets[leaf] >> wp.int64(3)) + 7 * leaf


@wp.func
def _group_at(leaves: LeafView, number: int) -> _Group:
    leaf = first_above(leaves, _first_group, 1, leaves.keys.shape[0], number) - 1
    skipped = 8 * (number - _first_group(leaves, leaf))
    row = int(leaves.offsets[leaf])
    for x in range(8):
        bits = leaves.masks[8 * leaf + x]
        count = wp.bit_count(bits)
        if skipped < count:
            for _skip in range(skipped):
                bits &= bits - ONE_BIT
            return _Group(leaf, x, bits, row + skipped)
        row += count
        skipped -= (count + 7) & ~7
    return _Group(leaf, 0, NO_BITS, row)


@wp.func
def _pairs_near(pairs: PairView, begin: int, end: int, stride: int, planes: int) -> wp.uint64:
    """A bit for each of up to 64 pairs. With the faces listed first, GPU threads measure theirs in step."""
    near = wp.uint64(0)
    pair = int(begin)
    place = wp.uint64(1)
    while pair < end:
        near |= wp.where(has_planes(pairs.entries[pair][1], planes), place, NO_BITS)
        place += place
        pair += stride
    return near


@wp.func
def _is_too_far(frame: wp.mat44, x: float, ys: Lanes, zs: Lanes, best: Lanes) -> bool:
    """Whether a ball around the face is farther from each sample than its nearest face so far."""
    across = x - frame[0, 0]
    radius = frame[0, 3] + 1.0e-3
    near = int(0)
    for lane in range(8):
        y = ys[lane] - frame[0, 1]
        z = zs[lane] - frame[0, 2]
        within = quick_sqrt(best[lane]) + radius
        near |= int(mul_add(z, z, mul_add(y, y, across * across)) <= within * within)
    return near == 0


@wp.func
def _finished(finish: Finish, pairs: PairView, leaf_id: int, group: _Group, count: int, squares: Lanes) -> Lanes:
    cap = cap_of(finish.caps, leaf_id)
    inside = finish.inside[8 * leaf_id + group.x]
    scale = float(1.0)
    if is_given(finish.scales):
        scale = finish.scales[mesh_of_id(pairs.leaf_ids[leaf_id])]
    distances = Lanes()
    left = wp.uint64(group.bits)
    for lane in range(8):
        place = lowest_bit(left)
        size = wp.sqrt(squares[lane])
        left = wp.where(lane + 1 < count, left & (left - ONE_BIT), left)
        if cap >= 0:
            size = lesser(size, float(finish.caps.gaps[512 * cap + 64 * group.x + place]) / GAP_STEPS)
        distances[lane] = signed(size, has_bit(inside, place)) * scale
    return distances


@wp.kernel(launch_bounds=(BLOCK, 3))
def _measure_groups(
    first: int,
    frames: wp.array[wp.mat44],
    pairs: PairView,
    reach: float,
    leaves: LeafView,
    finish: Finish,
    shared: bool,
    values: wp.array[float],
    nearest: wp.array[int],
) -> None:
    """If `shared`, a subgroup takes each group of samples, and each of its threads some of the faces."""
    sharers = wp.where(shared, subgroup_size(_SHARERS), 1)
    group = _group_at(leaves, (first + wp.tid()) // sharers)
    sharer = (first + wp.tid()) % sharers
    if group.bits == NO_BITS:
        return
    count = wp.min(wp.bit_count(group.bits), 8)
    corner = leaf_at(leaves.keys[group.leaf]) * 8
    x = float(corner[0] + group.x)
    ys = Lanes()
    zs = Lanes()
    best = Lanes(reach * reach)
    planes = int(0)
    left = wp.uint64(group.bits)
    for lane in range(8):
        place = lowest_bit(left)
        left = wp.where(lane + 1 < count, left & (left - ONE_BIT), left)  # spare lanes repeat the last sample
        ys[lane] = float(corner[1] + (place >> 3))
        zs[lane] = float(corner[2] + (place & 7))
        planes |= planes_through(group.x, place)

    leaf_id = find_leaf_id(pairs.leaf_ids, leaves, group.leaf)
    listed = wp.vec2i()
    if leaf_id >= 0:
        listed = pairs.ranges[leaf_id]
    # Pairs that lie side by side are near the same samples. To be even work, a round takes some from all over a page.
    own = (listed[1] - listed[0] - sharer + sharers - 1) // sharers
    faces = IntLanes(NO_FACE)
    for turn in range((own + 63) >> 6):
        page = (turn // _PAGE_ROUNDS) * (64 * _PAGE_ROUNDS)
        end = wp.min(page + 64 * _PAGE_ROUNDS, own)
        begin = listed[0] + sharer + sharers * (page + turn % _PAGE_ROUNDS)
        stride = sharers * ((end - page + 63) >> 6)
        near = _pairs_near(pairs, begin, listed[0] + sharer + sharers * end, stride, planes)
        while near != NO_BITS:
            f = pairs.entries[begin + stride * lowest_bit(near)][0]
            near &= near - ONE_BIT
            frame = fetch_frame(frames, f)
            found = Lanes()
            if frame[0, 3] < _TINY:
                if _is_too_far(frame, x, ys, zs, best):
                    continue
            for lane in range(8):
                found[lane] = square_to(frame, wp.vec3(x, ys[lane], zs[lane]))
            if is_given(nearest):
                for lane in range(8):
                    tied = wp.where(found[lane] == best[lane], wp.min(f, faces[lane]), faces[lane])
                    faces[lane] = wp.where(found[lane] < best[lane], f, tied)
            for lane in range(8):
                best[lane] = lesser(best[lane], found[lane])
    if sharers > 1:
        for lane in range(8):  # squares are in the order of their bits
            both = (wp.int64(wp.cast(best[lane], wp.int32)) << wp.int64(32)) | wp.int64(faces[lane])
            both = least_in_subgroup(both, _SHARERS)
            best[lane] = wp.cast(int(both >> wp.int64(32)), wp.float32)
            faces[lane] = int(both & wp.int64(NO_FACE))
    wants_signs = is_given(finish.inside)
    if wants_signs:
        best = _finished(finish, pairs, leaf_id, group, count, best)
    for lane in range(8):
        if lane < count and sharer == 0:
            values[group.row + lane] = best[lane]
            if is_given(nearest):
                nearest[group.row + lane] = faces[lane]


def squared_distances(
    triangles: Triangles,
    pairs: Pairs,
    reach: float,
    leaves: Leaves,
    *,
    nearest: wp.array | None = None,
    finish: "Finish | None" = None,
) -> wp.array:
    """For each voxel, the squared distance to the faces, cut off at `reach` ≤ `pairs.reach`.

    `nearest` gets the first face that lies at that distance, or NO_FACE.
    """
    device = leaves.device
    groups = leaves.num_voxels // 8 + 7 * leaves.count
    values = empty(leaves.num_voxels, wp.float32, device)
    # A GPU would wait for the threads of the most crowded leaf.
    shared = groups < _FEW_GROUPS or (pairs.count > 32 * pairs.layout.count and groups < MAX_ROWS // _SHARERS)
    threads = groups * (subgroup_threads(device, _SHARERS) if shared else 1)
    launch(
        _measure_groups,
        threads,
        device,
        triangles.frames,
        pairs.view,
        reach,
        leaves.view,
        finish or make(Finish, caps=no_caps()),
        shared,
        values,
        nearest,
        grain=128,
    )
    return values
