"""The steps from a surface that crosses itself to the boundary of its solid."""

from typing import NamedTuple

import warp as wp

from warpvdb._bvh.fit import Fit
from warpvdb._bvh.self_intersections import suspect_pairs
from warpvdb._repair.cutting.arrangement import Arrangement
from warpvdb._repair.cutting.lattice import LATTICE_BOUNDS, on_lattice
from warpvdb._repair.cutting.nodes import place_nodes
from warpvdb._repair.cutting.outlines import find_outlines
from warpvdb._repair.cutting.seams import find_seams
from warpvdb._repair.cutting.stops import sort_stops
from warpvdb._repair.cutting.triangulation import triangulate
from warpvdb._repair.cutting.triples import find_triples
from warpvdb._repair.cutting.windings import find_windings
from warpvdb._repair.faults import TooTangled, touched_faces
from warpvdb._repair.manifold import Fans
from warpvdb._repair.surface import Space, Surface, viewed_as_mesh
from warpvdb._runtime.memory import empty, extended, read, zeros
from warpvdb._runtime.structs import make


class Cutting(NamedTuple):
    """What one cut is asked to do. Lengths are in the surface's units."""

    least: int  # the solid is where the winding number is at least this, or `NONZERO`
    growth: float  # how far touched points move outward while the cuts are found
    reach: float  # how far a node may move afterwards, to where the unmoved faces meet
    most_cuts: int  # of the pairs of faces that cross, and of the places where three do
    seed: int


def cut(surface: Surface, fans: Fans, space: Space, cutting: Cutting) -> "Surface | None":
    """The boundary of a manifold surface's solid. All the faces that cross must have a touched point.

    It is None if the random moves left a tie, which another seed will not.
    """
    device = surface.points.device
    lattice = on_lattice(surface, fans, space, cutting.growth, cutting.seed)
    fit = Fit(viewed_as_mesh(lattice, surface.faces, LATTICE_BOUNDS))
    if (pairs := suspect_pairs(fit, touched_faces(surface), cutting.most_cuts)) is None:
        raise TooTangled
    known = {"surface": surface, "twins": fans.twins, "lattice": lattice, "doubts": zeros(1, wp.int32, device)}
    known["seams"] = find_seams(make(Arrangement, **known), pairs)
    cuts = make(Arrangement, **known)
    if read(cuts.doubts)[0]:
        return None

    if (triples := find_triples(cuts, cutting.most_cuts)) is None:
        raise TooTangled
    known["stop_starts"], known["stops"], nodes = sort_stops(cuts, triples)
    known["lattice"] = extended(lattice, nodes)
    cuts = make(Arrangement, **known, windings=empty(fans.twins.size, wp.int32, device))
    grown = place_nodes(cuts, cutting.reach)
    find_windings(cuts, fit, cutting.seed)

    outlines = find_outlines(cuts, cutting.least)
    if read(cuts.doubts)[0]:
        return None
    return triangulate(cuts, outlines, grown)
