"""The record of where a surface crosses itself.

Two faces cross along a *seam*. The surface's edges and its seams are *paths*: path e is half-edge e, if that is lower
than its twin, and the seams come after the half-edges. A *stop* is where a path passes through a face. A *node* is a
point of the surface or one that the cuts add: a stop on an edge, or the meeting of three seams.
"""

import warp as wp

from warpvdb._repair.surface import Surface, head_of, tail_of
from warpvdb._runtime.records import record


@record
class Seam:
    """In its lower face, what is on its left lies behind the higher face. In the higher, the left lies in front."""

    faces: wp.vec2i
    edges: wp.vec2i  # for its start and its end: the half-edge that passes through the other face there, or -1
    nodes: wp.vec2i
    winding: int  # at its start, in front of both faces


@record
class Stop:
    along: wp.float64  # the share of the path before it
    node: int
    face: int
    step: int  # what it adds to the winding number; once the stops are sorted, together with all before it


@wp.struct
class Arrangement:
    surface: Surface
    twins: wp.array[int]
    lattice: wp.array[wp.vec3d]  # where each node is while cutting
    seams: wp.array[Seam]  # in the order of their faces
    stop_starts: wp.array[int]  # for each path
    stops: wp.array[Stop]
    windings: wp.array[int]  # for each half-edge: in front of its face, just after its start
    doubts: wp.array[int]  # for each mesh: set if the results of two predicates contradict each other


@wp.func
def path_of_edge(cuts: Arrangement, edge: int) -> int:
    return wp.min(edge, cuts.twins[edge])


@wp.func
def path_of_seam(cuts: Arrangement, seam: int) -> int:
    return cuts.twins.shape[0] + seam


@wp.func
def ends_of_path(cuts: Arrangement, path: int) -> wp.vec2i:
    if path < cuts.twins.shape[0]:
        return wp.vec2i(tail_of(cuts.surface, path), head_of(cuts.surface, path))
    return cuts.seams[path - cuts.twins.shape[0]].nodes


@wp.func
def stops_on(cuts: Arrangement, path: int) -> int:
    return cuts.stop_starts[path + 1] - cuts.stop_starts[path]


@wp.func
def rise_after(cuts: Arrangement, path: int, stops: int) -> int:
    """How much the winding number has grown along a path, after so many of its sorted stops."""
    if stops == 0:
        return 0
    return cuts.stops[cuts.stop_starts[path] + stops - 1].step
