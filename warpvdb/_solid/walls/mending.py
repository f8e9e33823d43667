"""From triangles as they were written to closed walls."""

from dataclasses import dataclass

import numpy as np
import warp as wp

from warpvdb._runtime.launch import FORWARD_ONLY, launch
from warpvdb._runtime.memory import empty, upload_int32
from warpvdb._solid.options import SolidOptions
from warpvdb._solid.topology.analysis import Topology
from warpvdb._solid.topology.patches import PatchView, facing
from warpvdb._solid.triangles import Triangles
from warpvdb._solid.walls.caps import cap_holes
from warpvdb._solid.walls.hollows import Hollows
from warpvdb._solid.walls.rays import Tracer
from warpvdb._solid.walls.scenes import votes_for_air
from warpvdb._solid.walls.sides import choose_sides

wp.set_module_options(FORWARD_ONLY)


@dataclass(frozen=True, eq=False)
class Walls:
    """The mended triangles: the input's faces in their own order, and after them the stitches and caps.

    The walls and their caps together have no boundary, in the welded `view.corners`. Where a patch's own caps close it,
    lattice lines can *count* their crossings with it. The other walls, and the sheets, only stop a flood.
    """

    topology: Topology  # of the input's faces alone
    triangles: Triangles
    view: PatchView  # it has no twins
    weights: np.ndarray  # for each patch: 1 if the solid lies behind it, -1 if in front, 0 for a sheet or a buried one
    air: np.ndarray  # for each patch: 1 if the air lies in front of it, -1 if behind, else 0; sheets may have a side
    counted: np.ndarray  # for each patch
    hollows: Hollows | None  # if there are modelled voids
    holes: list[int]  # for each mesh, how many were capped
    air_votes: wp.array | None  # for a scene that keeps its rooms: see `votes_for_air`

    @property
    def outward(self) -> np.ndarray:
        """For each patch: 1 if it faces the air, else -1. A sheet with no side keeps the way of most of its area."""
        patches = self.topology.patches
        as_written = np.where(2 * patches.turned_area > patches.area, -1, 1)
        return np.where(self.weights != 0, self.weights, np.where(self.air != 0, self.air, as_written))

    @property
    def either_way(self) -> np.ndarray:
        """For each mesh, whether a count below zero is inside too.

        A closed surface that passes through itself has lobes that are inside out. But with voids, such a count is air.
        """
        patches = self.topology.patches
        return np.ones(patches.meshes, bool) if self.hollows is None else patches.by_mesh(self.hollows.hollow) == 0

    def barriers(self) -> wp.array:
        """(F,) bool: the faces that stop a flood. A flat gap's cap does not, since it also covers the guests' air."""
        device = self.triangles.device
        barriers = empty(self.triangles.count, wp.bool, device)
        flat_gaps = upload_int32(self.topology.closure.flat_gap, device)
        launch(_find_barriers, barriers.size, device, self.view.sides, self.triangles.input_faces, flat_gaps, barriers)
        return barriers

    def facings(self) -> wp.array:
        """(F,) int32: 1 for a wall or cap that is written facing the air, -1 facing the solid, 0 for any other face.

        Of those others, repeated and collapsed faces have a negative `view.sides`, and the rest are sheets.
        """
        device = self.triangles.device
        facings = empty(self.triangles.count, wp.int32, device)
        launch(_find_facings, facings.size, device, self.view.sides, upload_int32(self.weights, device), facings)
        return facings


@wp.kernel
def _find_barriers(
    first: int, sides: wp.array[int], input_faces: int, flat_gaps: wp.array[int], barriers: wp.array[wp.bool]
) -> None:
    """A thread takes one face."""
    f = first + wp.tid()
    barriers[f] = sides[f] >= 0
    if f >= input_faces:
        barriers[f] = flat_gaps[sides[f] >> 1] == 0


@wp.kernel
def _find_facings(first: int, sides: wp.array[int], weights: wp.array[int], facings: wp.array[int]) -> None:
    """A thread takes one face."""
    f = first + wp.tid()
    facings[f] = 0
    if sides[f] >= 0:
        facings[f] = weights[sides[f] >> 1] * facing(sides[f])


def mend_walls(topology: Topology, options: SolidOptions) -> Walls:
    tracer = Tracer(topology.triangles, topology.patches.view)
    sides = choose_sides(
        topology,
        tracer,
        keep_hollows=not options.fill_cavities,
        scene=options.sign == "scene",
        narrowest=options.gaps_within(topology.triangles.spans[0]),
    )
    capped = cap_holes(topology, sides)
    counted = (sides.weights != 0) & topology.closure.closed & ~capped.joined
    votes = votes_for_air(topology, tracer, sides.air) if options.keeps_rooms else None
    return Walls(
        topology, capped.triangles, capped.view, sides.weights, sides.air, counted, sides.hollows, capped.holes, votes
    )
