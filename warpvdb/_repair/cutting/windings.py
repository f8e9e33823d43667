"""The winding number in front of each half-edge and seam.

It changes only at stops. So half-edges that no seam comes between form a region, and one exact ray serves them all.
"""

import warp as wp

from warpvdb._bvh.face_boxes import FaceBoxes, search_in
from warpvdb._bvh.wide_tree import next_item
from warpvdb._mesh.adjacency import next_edge
from warpvdb._repair.cutting.arrangement import (
    Arrangement,
    Seam,
    path_of_edge,
    path_of_seam,
    rise_after,
    stops_on,
)
from warpvdb._repair.cutting.lattice import random_step
from warpvdb._repair.cutting.predicates import LIMIT, passage, side_of
from warpvdb._repair.surface import HALF, apex_of, head_of, mesh_of, own_number, tail_of
from warpvdb._runtime.launch import FORWARD_ONLY, launch
from warpvdb._runtime.memory import zeros
from warpvdb._runtime.union_find import find_root, singletons, unite

wp.set_module_options(FORWARD_ONLY)

_LIMIT = wp.constant(wp.float64(LIMIT))
_SPREAD = wp.constant(wp.float64(2.0**24))  # how far a ray strays from its axis: a 2,000th of the lattice


@wp.func
def _rise_along(cuts: Arrangement, path: int) -> int:
    return rise_after(cuts, path, stops_on(cuts, path))


@wp.kernel
def _mark_cut_corners(first: int, cuts: Arrangement, cut: wp.array[int]) -> None:
    """If one seam ends at a corner of its faces, flags the half-edges that leave there."""
    seam = cuts.seams[first + wp.tid()]
    for end in range(2):
        if seam.edges[end] < 0:
            for i in range(6):
                edge = 3 * seam.faces[i // 3] + i % 3
                if tail_of(cuts.surface, edge) == seam.nodes[end]:
                    cut[edge] = 1


@wp.kernel
def _join_regions(first: int, cuts: Arrangement, cut: wp.array[int], regions: wp.array[int]) -> None:
    """One half-edge starts where its twin ends. It joins that end, and the start of the twin's next half-edge."""
    edge = first + wp.tid()
    twin = cuts.twins[edge]
    if cut[next_edge(twin)] == 0:
        unite(regions, edge, next_edge(twin))
    if edge < twin and _rise_along(cuts, edge) == 0:
        unite(regions, edge, twin)


@wp.func
def _far_end(start: wp.vec3d, seed: int, number: int) -> wp.vec3d:
    """A point on the lattice's nearest side."""
    axis = int(wp.argmax(wp.abs(start)))
    end = start + random_step(seed, number) * _SPREAD
    end[axis] = wp.where(start[axis] < wp.float64(0.0), -_LIMIT, _LIMIT)
    return wp.vec3d(wp.rint(end[0]), wp.rint(end[1]), wp.rint(end[2]))


@wp.func
def _winding_from(cuts: Arrangement, boxes: FaceBoxes, mesh: int, start: wp.vec3d, end: wp.vec3d) -> int:
    """The winding number just after `start`, for an `end` outside. Faces that `start` lies on do not count."""
    low = wp.vec3(wp.min(start, end) / _LIMIT)
    high = wp.vec3(wp.max(start, end) / _LIMIT)
    winding = int(0)
    search = search_in(boxes, mesh)
    while True:
        search = next_item(boxes.tree, search, low, high)
        if search.item < 0:
            break
        winding -= passage(cuts.lattice, cuts.surface.faces[boxes.order[search.item]], start, end)
    return winding


@wp.kernel
def _cast_rays(first: int, cuts: Arrangement, regions: wp.array[int], boxes: FaceBoxes, seeds: wp.array[int]) -> None:
    """The first half-edge of a region casts a ray from its middle, and counts back from there to its start."""
    edge = first + wp.tid()
    if regions[edge] != edge:
        return
    surface = cuts.surface
    twin = cuts.twins[edge]
    start = (cuts.lattice[tail_of(surface, edge)] + cuts.lattice[head_of(surface, edge)]) * HALF
    mesh = mesh_of(surface, edge // 3)
    end = _far_end(start, seeds[mesh], own_number(surface, tail_of(surface, edge)))
    winding = _winding_from(cuts, boxes, mesh, start, end)

    fronts = int(side_of(cuts.lattice, surface.faces[edge // 3], end) > 0)
    fronts += int(side_of(cuts.lattice, surface.faces[twin // 3], end) > 0)
    concave = side_of(cuts.lattice, surface.faces[edge // 3], cuts.lattice[apex_of(surface, twin)]) > 0
    if fronts < wp.where(concave, 2, 1):  # the ray left behind the two faces
        winding -= 1

    path = path_of_edge(cuts, edge)
    passed = int(0)
    for place in range(cuts.stop_starts[path], cuts.stop_starts[path + 1]):
        passed += int(cuts.stops[place].along < HALF)
    cuts.windings[edge] = winding - rise_after(cuts, path, passed) + wp.where(edge == path, 0, _rise_along(cuts, path))


@wp.kernel
def _spread_windings(first: int, regions: wp.array[int], windings: wp.array[int]) -> None:
    """Copies one half-edge's winding number from the first of its region."""
    edge = first + wp.tid()
    if regions[edge] != edge:
        windings[edge] = windings[find_root(regions, edge)]


@wp.func
def _winding_at_end(cuts: Arrangement, seam: Seam, end: int) -> int:
    """In front of both faces, which is the lower of the two beside the stop on the edge."""
    path = path_of_edge(cuts, seam.edges[end])
    for passed in range(stops_on(cuts, path)):
        if cuts.stops[cuts.stop_starts[path] + passed].node == seam.nodes[end]:
            return cuts.windings[path] + wp.min(rise_after(cuts, path, passed), rise_after(cuts, path, passed + 1))
    return 0


@wp.kernel
def _wind_seams(first: int, cuts: Arrangement) -> None:
    """One seam takes its winding number from an edge at its end."""
    number = first + wp.tid()
    seam = cuts.seams[number]
    winding = int(0)
    if seam.edges[0] >= 0:
        winding = _winding_at_end(cuts, seam, 0)
    else:
        winding = _winding_at_end(cuts, seam, 1) - _rise_along(cuts, path_of_seam(cuts, number))
    cuts.seams[number] = Seam(seam.faces, seam.edges, seam.nodes, winding)


def find_windings(cuts: Arrangement, boxes: FaceBoxes, seeds: wp.array) -> None:
    """Fills in `cuts.windings` and the seams'. `boxes` has the faces on the lattice."""
    device = cuts.lattice.device
    count = cuts.twins.size
    cut = zeros(count, wp.int32, device)
    regions = singletons(count, device)
    launch(_mark_cut_corners, cuts.seams.size, device, cuts, cut)
    launch(_join_regions, count, device, cuts, cut, regions)
    launch(_cast_rays, count, device, cuts, regions, boxes, seeds, grain=2048)
    launch(_spread_windings, count, device, regions, cuts.windings, grain=1 << 15)
    launch(_wind_seams, cuts.seams.size, device, cuts, grain=4096)
