"""Moving single points a little, to where their faces have fewer faults.

A move is tested before it is made, so unlike snapping and cutting this makes no new faults, as a rule.
"""

import warp as wp

from warpvdb._mesh.adjacency import next_edge
from warpvdb._mesh.triangle_intersection import is_folded
from warpvdb._repair.cutting.lattice import random_step
from warpvdb._repair.faults import LEAST_GAP, corners_shared, is_fault
from warpvdb._repair.manifold import Fans, next_around
from warpvdb._repair.surface import Surface, apex_of, changed, grain_at, has_corner, head_of, own_number, rounded
from warpvdb._runtime.atomics import add_int32, fresh_int32, min_int32
from warpvdb._runtime.launch import FORWARD_ONLY, launch
from warpvdb._runtime.memory import empty, extended, head, read, zeros
from warpvdb._runtime.ordering import to_offsets
from warpvdb._runtime.structs import make
from warpvdb._runtime.subgroups import least_in_subgroup, subgroup_size, subgroup_threads, sum_in_subgroup, width_for

wp.set_module_options(FORWARD_ONLY)

_TRIES = wp.constant(32)  # for each point in a sweep, from short moves to long ones
_SHORTEST = wp.constant(1 / 32)  # of the longest move
_MOST_SWEEPS = 8
_WIDEST = 32  # subgroup. Beside a long face, a point is in thousands of pairs
_COUNTLESS = wp.constant(1 << 20)


@wp.struct
class _Search:
    surface: Surface
    fans: Fans
    pairs: wp.array2d[int]  # of faces that are near each other
    starts: wp.array[int]  # for each point, of its entries
    entries: wp.array[int]  # the pairs that have the point as a corner
    longest: wp.float64  # move, in grains


@wp.struct
class _Sweep:
    seed: int
    counts: wp.array[int]  # of the faulty points in each mesh, and in all
    before: wp.array[int]  # the same in the last sweep. A mesh rests once they are equal
    faulty: wp.array[int]  # the points that have faults, in no fixed order
    faults: wp.array[int]  # for each point
    best: wp.array[int]  # for each point: `_TRIES` times the faults that its best try leaves, and that try's number


@wp.func
def _corner_of_pair(search: _Search, pair: int, k: int) -> int:
    """One of the six, or -1 if the first face has it too."""
    one = search.surface.faces[search.pairs[pair, 0]]
    if k < 3:
        return one[k]
    corner = search.surface.faces[search.pairs[pair, 1]][k - 3]
    return wp.where(has_corner(one, corner), -1, corner)


@wp.kernel
def _list_pairs(first: int, search: _Search, filled: wp.array[int]) -> None:
    """Enters one pair at each of its corners. With no room for entries, it only counts."""
    pair = first + wp.tid()
    for k in range(6):
        point = _corner_of_pair(search, pair, k)
        if point >= 0:
            place = add_int32(filled, point, 1)
            if search.entries.shape[0] > 0:
                search.entries[search.starts[point] + place] = pair


@wp.func
def _corners_with(surface: Surface, face: wp.vec3i, point: int, position: wp.vec3d) -> wp.mat33d:
    a = wp.where(face[0] == point, position, surface.points[face[0]])
    b = wp.where(face[1] == point, position, surface.points[face[1]])
    c = wp.where(face[2] == point, position, surface.points[face[2]])
    return wp.matrix_from_rows(a, b, c)


@wp.func
def _faults_at(search: _Search, point: int, position: wp.vec3d, most: int, lane: int, lanes: int) -> int:
    """How many faults the point's faces would have with it there. A subgroup counts, and may stop at `most`."""
    surface = search.surface
    own = int(0)
    edge = int(search.fans.leaving[point])
    while edge >= 0:
        taken = int(-1)
        for k in range(lanes):
            if edge >= 0:
                taken = wp.where(k == lane, edge, taken)
                edge = next_around(search.fans, edge)
                edge = wp.where(edge == search.fans.leaving[point], -1, edge)
        if taken >= 0:
            spoke = surface.points[head_of(surface, taken)] - position
            other = surface.points[apex_of(surface, taken)] - position
            beside = surface.points[apex_of(surface, search.fans.twins[taken])] - position
            beyond = surface.points[apex_of(surface, search.fans.twins[next_edge(taken)])] - position
            own += int(is_folded(spoke, other, beside))
            own += int(is_folded(other - spoke, -spoke, beyond - spoke))
            own += int(wp.length(wp.cross(spoke, other)) <= LEAST_GAP * (wp.length(spoke) + wp.length(other)))
    faults = sum_in_subgroup(own, lanes)
    for begin in range(search.starts[point], search.starts[point + 1], lanes):
        if faults >= most:
            break
        own = 0
        if begin + lane < search.starts[point + 1]:
            pair = search.entries[begin + lane]
            one = surface.faces[search.pairs[pair, 0]]
            two = surface.faces[search.pairs[pair, 1]]
            shared = corners_shared(one, two)
            if shared < 2:
                moved = _corners_with(surface, one, point, position)
                own = int(is_fault(moved, _corners_with(surface, two, point, position), shared))
        faults += sum_in_subgroup(own, lanes)
    return faults


@wp.kernel
def _list_touched(first: int, places: wp.array[int], touched: wp.array[int]) -> None:
    """Lists one point if it is touched."""
    point = first + wp.tid()
    if places[point + 1] > places[point]:
        touched[places[point]] = point


@wp.kernel
def _find_faulty(first: int, search: _Search, sweep: _Sweep, touched: wp.array[int], width: int) -> None:
    """A subgroup counts one touched point's faults, and lists it if it has any."""
    lanes = subgroup_size(width)
    lane = (first + wp.tid()) % lanes
    point = touched[(first + wp.tid()) // lanes]
    faults = _faults_at(search, point, search.surface.points[point], _COUNTLESS, lane, lanes)
    if lane == 0:
        sweep.faults[point] = faults
        sweep.best[point] = _TRIES * faults
        if faults > 0:
            add_int32(sweep.counts, search.surface.owners[point], 1)
            sweep.faulty[add_int32(sweep.counts, sweep.counts.shape[0] - 1, 1)] = point


@wp.func
def _tried_position(search: _Search, sweep: _Sweep, point: int, number: int) -> wp.vec3d:
    surface = search.surface
    longest = search.longest * grain_at(surface, point)
    length = longest * wp.float64(wp.pow(_SHORTEST, 1.0 - float(number + 1) / float(_TRIES)))
    step = wp.normalize(random_step(sweep.seed * _TRIES + number, own_number(surface, point))) * length
    return rounded(surface, surface.points[point] + step)


@wp.kernel
def _try_moves(first: int, search: _Search, sweep: _Sweep, width: int) -> None:
    """A subgroup tries one move of one faulty point. The shortest of those that leave the fewest faults wins."""
    lanes = subgroup_size(width)
    lane = (first + wp.tid()) % lanes
    i = (first + wp.tid()) // lanes
    point = sweep.faulty[i // _TRIES]
    mesh = search.surface.owners[point]
    if sweep.counts[mesh] == sweep.before[mesh]:
        return
    number = i % _TRIES
    best = int(least_in_subgroup(wp.int64(fresh_int32(sweep.best, point)), lanes))
    most = (best - number + _TRIES - 1) // _TRIES
    if most > 0:
        faults = _faults_at(search, point, _tried_position(search, sweep, point, number), most, lane, lanes)
        if lane == 0:
            min_int32(sweep.best, point, _TRIES * faults + number)


@wp.func
def _rank_of(sweep: _Sweep, point: int) -> wp.int64:
    """Zero if the point gains nothing. Else the larger gain goes first, and then the shorter move."""
    gain = _TRIES * sweep.faults[point] - sweep.best[point]
    return wp.where(gain > 0, (wp.int64(gain) << wp.int64(32)) | wp.int64(point), wp.int64(0))


@wp.kernel
def _move_winners(first: int, search: _Search, sweep: _Sweep, width: int, moves: wp.array[wp.vec3d]) -> None:
    """A subgroup moves one faulty point, unless a neighbour has a better move, or a face that it has a fault with."""
    lanes = subgroup_size(width)
    lane = (first + wp.tid()) % lanes
    i = (first + wp.tid()) // lanes
    surface = search.surface
    point = sweep.faulty[i]
    rank = _rank_of(sweep, point)
    if lane == 0:
        moves[i] = surface.points[point]
    if rank == wp.int64(0):
        return
    edge = int(search.fans.leaving[point])
    while True:
        if _rank_of(sweep, head_of(surface, edge)) > rank:
            return
        edge = next_around(search.fans, edge)
        if edge == search.fans.leaving[point]:
            break
    yields = int(0)
    for entry in range(search.starts[point] + lane, search.starts[point + 1], lanes):
        pair = search.entries[entry]
        outranked = bool(False)
        for k in range(6):
            outranked = outranked or _rank_of(sweep, surface.faces[search.pairs[pair, k // 3]][k % 3]) > rank
        if outranked:
            one = surface.faces[search.pairs[pair, 0]]
            two = surface.faces[search.pairs[pair, 1]]
            here = surface.points[point]
            if is_fault(
                _corners_with(surface, one, point, here),
                _corners_with(surface, two, point, here),
                corners_shared(one, two),
            ):
                yields = 1
                break
    if sum_in_subgroup(yields, lanes) == 0 and lane == 0:
        moves[i] = _tried_position(search, sweep, point, sweep.best[point] % _TRIES)


@wp.kernel
def _apply_moves(first: int, sweep: _Sweep, moves: wp.array[wp.vec3d], points: wp.array[wp.vec3d]) -> None:
    """Stores one faulty point's new position."""
    i = first + wp.tid()
    points[sweep.faulty[i]] = moves[i]


def untangled(surface: Surface, fans: Fans, pairs: wp.array, longest: float, seed: int) -> Surface:
    """Only touched points move, by up to `longest` grains at a time. `pairs` has the faces that this can make meet."""
    device = surface.points.device
    count = surface.points.size
    surface = changed(surface, points=head(surface.points, count))
    known = {"surface": surface, "fans": fans, "pairs": pairs, "longest": longest}
    known["starts"] = zeros(count + 1, wp.int32, device)
    launch(_list_pairs, pairs.shape[0], device, make(_Search, **known), known["starts"])
    search = make(_Search, **known, entries=empty(to_offsets(known["starts"]), wp.int32, device))
    launch(_list_pairs, pairs.shape[0], device, search, zeros(count, wp.int32, device))

    places = extended(surface.touched, 1)
    touched = empty(to_offsets(places), wp.int32, device)
    launch(_list_touched, count, device, places, touched, grain=1 << 16)
    lists = {name: zeros(count, wp.int32, device) for name in ("faulty", "faults", "best")}
    meshes = surface.grains.size
    before = zeros(meshes + 1, wp.int32, device)
    known_before = [0] * (meshes + 1)
    for number in range(_MOST_SWEEPS):
        counts = zeros(meshes + 1, wp.int32, device)
        sweep = make(_Sweep, seed=seed * _MOST_SWEEPS + number, counts=counts, before=before, **lists)
        width = width_for(touched.size, _WIDEST)
        launch(
            _find_faulty,
            touched.size * subgroup_threads(device, width),
            device,
            search,
            sweep,
            touched,
            width,
            grain=32,
        )
        found = read(counts)
        if all(now in (0, then) for now, then in zip(found[:-1], known_before[:-1], strict=True)):
            break
        before = counts
        known_before = found
        faulty = found[-1]
        moves = empty(faulty, wp.vec3d, device)
        width = width_for(_TRIES * faulty, _WIDEST)
        launch(_try_moves, _TRIES * faulty * subgroup_threads(device, width), device, search, sweep, width, grain=32)
        width = width_for(faulty, _WIDEST)
        launch(_move_winners, faulty * subgroup_threads(device, width), device, search, sweep, width, moves, grain=128)
        launch(_apply_moves, faulty, device, sweep, moves, surface.points, grain=1 << 15)
    return surface
