"""The steps from a surface that crosses itself to the boundary of its solid."""

from typing import NamedTuple

import numpy as np
import warp as wp

from warpvdb._bvh.face_boxes import box_faces
from warpvdb._bvh.self_intersections import suspect_pairs
from warpvdb._repair.cutting.arrangement import Arrangement
from warpvdb._repair.cutting.lattice import lattice_cubes, on_lattice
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
from warpvdb._runtime.memory import empty, extended, read_array, upload_int32, zeros
from warpvdb._runtime.structs import make


class Cutting(NamedTuple):
    """What one cut is asked to do. Lengths are in grains, and arrays have an entry for each mesh."""

    least: int  # the solid is where the winding number is at least this, or `NONZERO`
    growth: float  # how far touched points move outward while the cuts are found
    reach: float  # how far a node may move afterwards, to where the unmoved faces meet
    most_cuts: np.ndarray  # of the pairs of faces that cross, and of the places where three do
    seeds: np.ndarray


class Ties(NamedTuple):
    meshes: np.ndarray  # flags those in which the random moves left a tie, which another seed will not


def cut(surface: Surface, fans: Fans, space: Space, cutting: Cutting) -> "Surface | Ties":
    """The boundary of a manifold surface's solid. All the faces that cross must have a touched point."""
    device = space.device
    seeds = upload_int32(cutting.seeds, device)
    lattice = on_lattice(surface, fans, space, cutting.growth, seeds)
    moved = viewed_as_mesh(lattice, surface.faces)
    boxes = box_faces(moved, surface.owners, lattice_cubes(space))
    pairs = suspect_pairs(moved, boxes, touched_faces(surface), cutting.most_cuts, np.zeros(space.meshes))
    TooTangled.raise_for(pairs.too_many)
    doubts = zeros(space.meshes, wp.int32, device)
    known = {"surface": surface, "twins": fans.twins, "lattice": lattice, "doubts": doubts}
    known["seams"] = find_seams(make(Arrangement, **known), pairs.rows)
    cuts = make(Arrangement, **known)
    if (ties := read_array(doubts) != 0).any():
        return Ties(ties)

    known["stop_starts"], known["stops"], nodes = sort_stops(cuts, find_triples(cuts, cutting.most_cuts))
    known["lattice"] = extended(lattice, nodes)
    cuts = make(Arrangement, **known, windings=empty(fans.twins.size, wp.int32, device))
    grown = place_nodes(cuts, cutting.reach)
    find_windings(cuts, boxes, seeds)

    outlines = find_outlines(cuts, cutting.least)
    if (ties := read_array(doubts) != 0).any():
        return Ties(ties)
    return triangulate(cuts, outlines, grown)
