"""Moving single points a little, to where their faces have fewer faults.

A move is tested before it is made, so unlike snapping and cutting this makes no new faults, as a rule.
"""

import warp as wp

from warpvdb._mesh.adjacency import next_edge
from warpvdb._mesh.triangle_intersection import is_folded
from warpvdb._repair.cutting.lattice import random_step
from warpvdb._repair.faults import LEAST_GAP, corners_shared, is_fault
from warpvdb._repair.manifold import Fans, next_around
from warpvdb._repair.surface import Surface, apex_of, changed, has_corner, head_of, rounded
from warpvdb._runtime.atomics import add_int32, fresh_int32, min_int32
from warpvdb._runtime.launch import FORWARD_ONLY, launch
from warpvdb._runtime.memory import empty, head, read, zeros
from warpvdb._runtime.ordering import to_offsets
from warpvdb._runtime.structs import make

wp.set_module_options(FORWARD_ONLY)

_TRIES = wp.constant(32)  # for each point in a sweep, from short moves to long ones
_SHORTEST = wp.constant(1 / 32)  # of the longest move
_MOST_SWEEPS = 8
_COUNTLESS = wp.constant(1 << 20)


@wp.struct
class _Search:
    surface: Surface
    fans: Fans
    pairs: wp.array2d[int]  # of faces that are near each other
    starts: wp.array[int]  # for each point, of its entries
    entries: wp.array[int]  # the pairs that have the point as a corner
    longest: wp.float64


@wp.struct
class _Sweep:
    seed: int
    count: wp.array[int]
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
def _faults_at(search: _Search, point: int, position: wp.vec3d, most: int) -> int:
    """How many faults the point's faces would have with it there. The count stops at `most`."""
    surface = search.surface
    faults = int(0)
    edge = int(search.fans.leaving[point])
    while True:
        spoke = surface.points[head_of(surface, edge)] - position
        other = surface.points[apex_of(surface, edge)] - position
        beside = surface.points[apex_of(surface, search.fans.twins[edge])] - position
        beyond = surface.points[apex_of(surface, search.fans.twins[next_edge(edge)])] - position
        faults += int(is_folded(spoke, other, beside))
        faults += int(is_folded(other - spoke, -spoke, beyond - spoke))
        faults += int(wp.length(wp.cross(spoke, other)) <= LEAST_GAP * (wp.length(spoke) + wp.length(other)))
        edge = next_around(search.fans, edge)
        if edge == search.fans.leaving[point]:
            break
    for entry in range(search.starts[point], search.starts[point + 1]):
        if faults >= most:
            break
        one = surface.faces[search.pairs[search.entries[entry], 0]]
        two = surface.faces[search.pairs[search.entries[entry], 1]]
        shared = corners_shared(one, two)
        if shared < 2:
            moved = _corners_with(surface, one, point, position)
            faults += int(is_fault(moved, _corners_with(surface, two, point, position), shared))
    return faults


@wp.kernel
def _find_faulty(first: int, search: _Search, sweep: _Sweep) -> None:
    """Counts one touched point's faults, and lists it if it has any."""
    point = first + wp.tid()
    faults = int(0)
    if search.surface.touched[point] != 0:
        faults = _faults_at(search, point, search.surface.points[point], _COUNTLESS)
    sweep.faults[point] = faults
    sweep.best[point] = _TRIES * faults
    if faults > 0:
        sweep.faulty[add_int32(sweep.count, 0, 1)] = point


@wp.func
def _tried_position(search: _Search, sweep: _Sweep, point: int, number: int) -> wp.vec3d:
    length = search.longest * wp.float64(wp.pow(_SHORTEST, 1.0 - float(number + 1) / float(_TRIES)))
    step = wp.normalize(random_step(sweep.seed * _TRIES + number, point)) * length
    return rounded(search.surface, search.surface.points[point] + step)


@wp.kernel
def _try_moves(first: int, search: _Search, sweep: _Sweep) -> None:
    """Tries one move of one faulty point. The shortest of those that leave the fewest faults wins."""
    i = first + wp.tid()
    point = sweep.faulty[i // _TRIES]
    number = i % _TRIES
    most = (fresh_int32(sweep.best, point) - number + _TRIES - 1) // _TRIES
    if most > 0:
        faults = _faults_at(search, point, _tried_position(search, sweep, point, number), most)
        min_int32(sweep.best, point, _TRIES * faults + number)


@wp.func
def _rank_of(sweep: _Sweep, point: int) -> wp.int64:
    """Zero if the point gains nothing. Else the larger gain goes first, and then the shorter move."""
    gain = _TRIES * sweep.faults[point] - sweep.best[point]
    return wp.where(gain > 0, (wp.int64(gain) << wp.int64(32)) | wp.int64(point), wp.int64(0))


@wp.kernel
def _move_winners(first: int, search: _Search, sweep: _Sweep, moves: wp.array[wp.vec3d]) -> None:
    """One faulty point moves, unless a neighbour has a better move, or a face that it has a fault with."""
    i = first + wp.tid()
    surface = search.surface
    point = sweep.faulty[i]
    rank = _rank_of(sweep, point)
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
    for entry in range(search.starts[point], search.starts[point + 1]):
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
                return
    moves[i] = _tried_position(search, sweep, point, sweep.best[point] % _TRIES)


@wp.kernel
def _apply_moves(first: int, sweep: _Sweep, moves: wp.array[wp.vec3d], points: wp.array[wp.vec3d]) -> None:
    """Stores one faulty point's new position."""
    i = first + wp.tid()
    points[sweep.faulty[i]] = moves[i]


def untangled(surface: Surface, fans: Fans, pairs: wp.array, longest: float, seed: int) -> Surface:
    """Only touched points move, by up to `longest` at a time. `pairs` has the faces that this can bring together."""
    device = surface.points.device
    count = surface.points.size
    surface = changed(surface, points=head(surface.points, count))
    known = {"surface": surface, "fans": fans, "pairs": pairs, "longest": longest}
    known["starts"] = zeros(count + 1, wp.int32, device)
    launch(_list_pairs, pairs.shape[0], device, make(_Search, **known), known["starts"])
    search = make(_Search, **known, entries=empty(to_offsets(known["starts"]), wp.int32, device))
    launch(_list_pairs, pairs.shape[0], device, search, zeros(count, wp.int32, device))

    lists = {name: empty(count, wp.int32, device) for name in ("faulty", "faults", "best")}
    before = _COUNTLESS
    for number in range(_MOST_SWEEPS):
        sweep = make(_Sweep, seed=seed * _MOST_SWEEPS + number, count=zeros(1, wp.int32, device), **lists)
        launch(_find_faulty, count, device, search, sweep, grain=256)
        faulty = read(sweep.count)[0]
        if faulty in (0, before):
            break
        before = faulty
        moves = empty(faulty, wp.vec3d, device)
        launch(_try_moves, _TRIES * faulty, device, search, sweep, grain=32)
        launch(_move_winners, faulty, device, search, sweep, moves, grain=128)
        launch(_apply_moves, faulty, device, sweep, moves, surface.points, grain=1 << 15)
    return surface
