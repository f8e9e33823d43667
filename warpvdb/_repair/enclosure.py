"""From the input's faces to one closed surface: intact shells, walls with their caps, and slabs for the sheets."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import warp as wp

from warpvdb._repair.batches import by_mesh, faces_in_each, of_meshes, to_meshes, together
from warpvdb._repair.intact import Welded, faces_of, turned_outward
from warpvdb._repair.sheets import bare_faces, thickened, unburied
from warpvdb._repair.surface import Space, Surface
from warpvdb._repair.walls import Mended, mended_faces, welds_intact_shells
from warpvdb._solid.lattice import Lattice
from warpvdb._solid.options import SolidOptions
from warpvdb._solid.solid import MendedSolid
from warpvdb._solid.topology.analysis import find_topology
from warpvdb._solid.triangles import in_voxel_units
from warpvdb._solid.walls.mending import mend_walls


class Enclosure(NamedTuple):
    surface: Surface
    void_faces: wp.array  # for each input face: it bounds a modelled void
    holes: np.ndarray  # in each mesh
    sheet_faces: np.ndarray  # in each mesh, that were given a second side


def enclose(
    welded: Welded,
    intact: Surface,
    solid: MendedSolid,
    space: Space,
    lattices: Sequence[Lattice],
    options: SolidOptions,
    thicknesses: np.ndarray,
) -> Enclosure:
    """`intact` has the faces of the intact shells. With `thicknesses` of zero, sheets are left out."""
    mended = mended_faces(solid.walls, welded.surface, welded)
    if not welded.is_intact.all():
        rest, again = _to_judge_again(welded, intact, mended, solid, space, lattices)
        if again.any():
            mended = _judged_again(mended, by_mesh(of_meshes(rest, again)), again, welded, space, lattices, options)

    closed, rooms = turned_outward(intact, welded, solid.walls.facings(), as_written=options.sign == "scene")
    closed = together(closed, mended.walls)
    if not thicknesses.any():
        return Enclosure(closed, mended.hollow, mended.holes, np.zeros(space.meshes, int))
    bare = together(bare_faces(closed, mended.sheets, mended.patches, mended.patch_count, space), rooms)
    return Enclosure(together(closed, thickened(bare, thicknesses)), mended.hollow, mended.holes, faces_in_each(bare))


def _to_judge_again(
    welded: Welded, intact: Surface, mended: Mended, solid: MendedSolid, space: Space, lattices: Sequence[Lattice]
) -> tuple[Surface, np.ndarray]:
    """The faces that are not intact, less any that misled the stage; and the meshes to judge by only those."""
    rest = faces_of(welded, intact=False)
    faces = faces_in_each(rest)
    again = np.zeros(space.meshes, bool)
    if (mostly_sheets := 2 * faces_in_each(mended.sheets) > faces).any():
        # Inner partitions break a wall up into patches that are too small to judge. Without them it is whole.
        shown = unburied(of_meshes(rest, mostly_sheets), solid, space, lattices)
        shown_faces = faces_in_each(shown)
        again = (shown_faces > 0) & (2 * shown_faces < faces)
        rest = together(of_meshes(shown, again), of_meshes(rest, ~again))
    if (is_mixed := ~again & ~welded.is_intact & (faces_in_each(intact) > 0)).any():
        again |= is_mixed & welds_intact_shells(solid.walls, welded)
    return rest, again


def _judged_again(
    first: Mended,
    faces: Surface,
    chosen: np.ndarray,
    welded: Welded,
    space: Space,
    lattices: Sequence[Lattice],
    options: SolidOptions,
) -> Mended:
    """The chosen meshes get the walls and sheets that the stage finds in `faces`. Their voids stay as they were."""
    numbers = np.flatnonzero(chosen).tolist()
    apart = to_meshes(faces, space)
    meshes = [replace(apart[k][0], known_bounds=space.bounds[k] / space.scales[k]) for k in numbers]
    walls = mend_walls(find_topology(in_voxel_units(meshes, [lattices[k] for k in numbers])), options)
    second = mended_faces(walls, faces, welded, first)
    holes = first.holes.copy()
    holes[chosen] = second.holes
    return second._replace(
        walls=together(of_meshes(first.walls, ~chosen), second.walls),
        sheets=together(of_meshes(first.sheets, ~chosen), second.sheets),
        hollow=first.hollow,
        holes=holes,
    )
