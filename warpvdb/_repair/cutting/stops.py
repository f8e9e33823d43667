"""Numbering the new nodes, and sorting them along the edges and seams that they lie on."""

import warp as wp

from warpvdb._repair.cutting.arrangement import Arrangement, Stop, path_of_edge, path_of_seam
from warpvdb._repair.cutting.predicates import side_of
from warpvdb._repair.cutting.seams import pierced_face, share_before
from warpvdb._repair.cutting.triples import end_height
from warpvdb._repair.surface import HALF, ONE, ZERO, tail_of
from warpvdb._runtime.atomics import add_int32
from warpvdb._runtime.launch import FORWARD_ONLY, launch
from warpvdb._runtime.memory import empty, zeros
from warpvdb._runtime.ordering import prefix_sums, to_offsets
from warpvdb._runtime.structs import make

wp.set_module_options(FORWARD_ONLY)


@wp.func
def _owns_end(cuts: Arrangement, end: int) -> bool:
    """Two seams end at each stop on an edge. The one in the face of the lower half-edge makes the node."""
    edge = cuts.seams[end >> 1].edges[end & 1]
    return edge >= 0 and edge == path_of_edge(cuts, edge)


@wp.kernel
def _count_stops(
    first: int, cuts: Arrangement, triples: wp.array[wp.vec3i], numbers: wp.array[int], counts: wp.array[int]
) -> None:
    """Counts the stops of one end of a seam, or of one triple after those."""
    i = first + wp.tid()
    ends = 2 * cuts.seams.shape[0]
    numbers[i] = 1
    if i >= ends:
        for k in range(3):
            add_int32(counts, path_of_seam(cuts, triples[i - ends][k]), 1)
    elif _owns_end(cuts, i):
        add_int32(counts, cuts.seams[i >> 1].edges[i & 1], 1)
    else:
        numbers[i] = 0


@wp.struct
class _Unsorted:
    starts: wp.array[int]
    filled: wp.array[int]
    stops: wp.array[Stop]
    paths: wp.array[int]


@wp.func
def _add_stop(unsorted: _Unsorted, path: int, stop: Stop) -> None:
    place = unsorted.starts[path] + add_int32(unsorted.filled, path, 1)
    unsorted.stops[place] = stop
    unsorted.paths[place] = path


@wp.kernel
def _list_stops(
    first: int, cuts: Arrangement, triples: wp.array[wp.vec3i], numbers: wp.array[int], unsorted: _Unsorted
) -> None:
    """Writes what `_count_stops` counted."""
    i = first + wp.tid()
    ends = 2 * cuts.seams.shape[0]
    node = cuts.surface.points.shape[0] + numbers[i]
    if i >= ends:
        triple = triples[i - ends]
        faces = cuts.seams[triple[0]].faces
        thirds = wp.vec3i(cuts.seams[triple[1]].faces[1], faces[1], faces[0])
        k = int(0)
        while k < 3:
            at_start = end_height(cuts, cuts.seams[triple[k]], 0, thirds[k])
            at_end = end_height(cuts, cuts.seams[triple[k]], 1, thirds[k])
            along = wp.where(at_start == at_end, HALF, wp.clamp(at_start / (at_start - at_end), ZERO, ONE))
            step = wp.where(at_start > at_end, 1, -1)
            _add_stop(unsorted, path_of_seam(cuts, triple[k]), Stop(along, node, thirds[k], step))
            k += 1
    elif _owns_end(cuts, i):
        edge = cuts.seams[i >> 1].edges[i & 1]
        face = pierced_face(cuts.seams[i >> 1], i & 1)
        way = side_of(cuts.lattice, cuts.surface.faces[face], cuts.lattice[tail_of(cuts.surface, edge)])
        _add_stop(unsorted, edge, Stop(share_before(cuts.surface, cuts.lattice, edge, face), node, face, way))


@wp.kernel
def _sort_stops(first: int, unsorted: _Unsorted, stops: wp.array[Stop]) -> None:
    """Moves one stop to its rank on its path, and adds the steps of those before it to its own."""
    i = first + wp.tid()
    stop = unsorted.stops[i]
    path = unsorted.paths[i]
    place = int(unsorted.starts[path])
    rise = int(stop.step)
    for j in range(unsorted.starts[path], unsorted.starts[path + 1]):
        other = unsorted.stops[j]
        if other.along < stop.along or (other.along == stop.along and other.node < stop.node):
            place += 1
            rise += other.step
    stops[place] = Stop(stop.along, stop.node, stop.face, rise)


def sort_stops(cuts: Arrangement, triples: wp.array) -> tuple[wp.array, wp.array, int]:
    """The arrangement's `stop_starts` and `stops`, and the number of new nodes."""
    device = cuts.lattice.device
    paths = cuts.twins.size + cuts.seams.size
    count = 2 * cuts.seams.size + triples.size
    numbers = zeros(count + 1, wp.int32, device)
    starts = zeros(paths + 1, wp.int32, device)
    launch(_count_stops, count, device, cuts, triples, numbers, starts)
    prefix_sums(starts, starts.size)
    nodes = to_offsets(numbers)

    total = nodes + 2 * triples.size
    unsorted = make(
        _Unsorted,
        starts=starts,
        filled=zeros(paths, wp.int32, device),
        stops=empty(total, Stop, device),
        paths=empty(total, wp.int32, device),
    )
    stops = empty(total, Stop, device)
    launch(_list_stops, count, device, cuts, triples, numbers, unsorted, grain=1024)
    launch(_sort_stops, total, device, unsorted, stops, grain=1024)
    return starts, stops, nodes
