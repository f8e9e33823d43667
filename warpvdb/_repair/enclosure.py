"""From the input's faces to one closed surface: intact shells, walls with their caps, and slabs for the sheets."""

from typing import NamedTuple

import warp as wp

from warpvdb._mesh.triangle_mesh import TriangleMesh
from warpvdb._repair.intact import Welded, faces_of, turned_outward
from warpvdb._repair.sheets import bare_faces, thickened, unburied
from warpvdb._repair.surface import Space, Surface, to_mesh, together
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
    holes: int
    sheet_faces: int  # that were given a second side


def enclose(
    welded: Welded,
    intact: Surface,
    solid: MendedSolid,
    space: Space,
    lattice: Lattice,
    options: SolidOptions,
    thickness: float,
) -> Enclosure:
    """`intact` has the faces of the intact shells. With a `thickness` of zero, sheets are left out."""

    def mended_alone(faces: Surface) -> Mended:
        arrays = to_mesh(faces, space)
        mesh = TriangleMesh(arrays.vertices, arrays.faces, space.bounds / space.scale)
        return mended_faces(mend_walls(find_topology(in_voxel_units([mesh], [lattice])), options), faces, welded)

    mended = mended_faces(solid.walls, welded.surface, welded)
    void_faces = mended.hollow
    if not welded.is_intact:
        rest = faces_of(welded, intact=False)
        if 2 * mended.sheets.faces.size > rest.faces.size:
            # Inner partitions break a wall up into patches that are too small to judge. Without them it is whole.
            shown = unburied(rest, solid, space, lattice.voxel_size)
            if 0 < 2 * shown.faces.size < rest.faces.size:
                rest = shown
                mended = mended_alone(shown)
        if mended.hollow is void_faces and intact.faces.size and welds_intact_shells(solid.walls, welded):
            mended = mended_alone(rest)

    closed, rooms = turned_outward(intact, welded, solid.walls.facings(), as_written=options.sign == "scene")
    closed = together(closed, mended.walls)
    if not thickness:
        return Enclosure(closed, void_faces, mended.holes, 0)
    bare = together(bare_faces(closed, mended.sheets, mended.patches, space), rooms)
    return Enclosure(together(closed, thickened(bare, thickness)), void_faces, mended.holes, bare.faces.size)
