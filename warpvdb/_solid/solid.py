"""The solids that a batch of meshes stands for, sampled on their lattices."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise

import numpy as np
import warp as wp

from warpvdb._grid.leaves import Leaves, PackedLeaves, pack_tables
from warpvdb._grid.morphology import dilate
from warpvdb._grid.sets import masks_within, subset, union
from warpvdb._grid.steps import CORNERS, less, stepped, united
from warpvdb._mesh.triangle_mesh import TriangleMesh
from warpvdb._runtime.memory import empty, part, read
from warpvdb._runtime.structs import make
from warpvdb._solid.binning.occupancy import Occupancy
from warpvdb._solid.binning.pairs import Pairs
from warpvdb._solid.binning.repair_marks import BURIED, SKINNED, Marks
from warpvdb._solid.binning.winding_caps import WindingCaps, no_caps
from warpvdb._solid.distance.blend import SAME_SURFACE, copy_shared_rows, near_repairs, prefer_repaired
from warpvdb._solid.distance.buried import ignore_buried_faces
from warpvdb._solid.distance.leaf_distances import Finish, squared_distances
from warpvdb._solid.distance.signs import apply_signs
from warpvdb._solid.distance.tree_queries import squares_within
from warpvdb._solid.findings import Tallies
from warpvdb._solid.lattice import CELL_DIAGONAL, UNIT_LATTICE
from warpvdb._solid.regrouping import either_of
from warpvdb._solid.thin.skin import Skin, lower_to_skin, without_skin
from warpvdb._solid.triangles import Triangles, in_voxel_units
from warpvdb._solid.walls.mending import Walls
from warpvdb._surface.marching import march


@dataclass(eq=False)
class Solid(ABC):
    occupancy: Occupancy
    tallies: Tallies

    @cached_property
    def _cells_and_corners(self) -> list[PackedLeaves]:
        layout = self.occupancy.layout
        return pack_tables(layout.keys, self.occupancy.surface_masks(), layout.starts, 2)

    @property
    def cells(self) -> PackedLeaves:
        """Those that the surface passes through."""
        return self._cells_and_corners[0]

    @property
    def corners(self) -> PackedLeaves:
        return self._cells_and_corners[1]

    def has_corners(self, leaves: Leaves) -> bool:
        """Whether these are exactly the corners of `cells`."""
        corners = self.corners
        return leaves is corners or leaves.num_voxels == corners.num_voxels == union(leaves, corners).num_voxels

    @abstractmethod
    def corner_distances(self, corners: Leaves, scales: wp.array | None) -> wp.array:
        """Signed distances in voxels, times each mesh's scale, at the corners of `cells`."""

    @abstractmethod
    def distances(self, leaves: Leaves, reach: float, scales: wp.array | None) -> wp.array:
        """The same at any samples; those farther than `reach` voxels get at least that."""


@dataclass(eq=False)
class MeshSolid(Solid):
    """A solid bounded by the mesh's own triangles, wherever they needed no repair."""

    triangles: Triangles
    pairs: Pairs
    marks: Marks
    caps: "WindingCaps | None" = None
    skin: Skin | None = None

    @cached_property
    def repairs(self) -> list[int]:
        """For each mesh, every mark that some leaf has. Ask only once the solid is finished."""
        return read(self.marks.by_mesh)

    def corner_distances(self, corners: Leaves, scales: wp.array | None) -> wp.array:
        buried = any(reasons & BURIED for reasons in self.repairs)
        nearest = empty(corners.num_voxels, wp.int32, corners.device) if buried else None
        plain = nearest is None and self.skin is None
        bare = self.occupancy.inside
        if self.skin is not None:
            all_skinned = all(reasons & SKINNED for reasons in self.repairs)
            bare = self.skin.bare if all_skinned else without_skin(self.skin, self.occupancy, self.marks)
        reach = CELL_DIAGONAL if self.skin is None else self.pairs.reach
        finish = make(Finish, caps=self.caps or no_caps(), inside=bare, scales=scales if plain else None)
        values = squared_distances(self.triangles, self.pairs, reach, corners, nearest=nearest, finish=finish)
        if plain:
            return values
        if nearest is not None:
            ignore_buried_faces(self.triangles, self.marks, corners, nearest, values)
        if self.skin is not None:
            lower_to_skin(self.skin, corners, values)
        apply_signs(self.occupancy, corners, values, squared=False, scales=scales)
        return values

    def distances(self, leaves: Leaves, reach: float, scales: wp.array | None) -> wp.array:
        values = squares_within(self.triangles, leaves, reach)
        if not any(self.repairs):
            apply_signs(self.occupancy, leaves, values, squared=True, scales=scales)
            return values
        corners, near = self._near
        if corners.count:
            local = reach <= 7  # then no repair is felt beyond the leaves beside it
            zone = near_repairs(self.occupancy, self.marks, leaves) if local else leaves
            surface = self._marched(dilate(zone, np.full(zone.num_grids, math.ceil(reach) + 2), 26) if local else None)
            if surface.count:
                prefer_repaired(zone, squares_within(surface, zone, reach + 2 * SAME_SURFACE), leaves, values)
        apply_signs(self.occupancy, leaves, values, squared=True, scales=scales)
        copy_shared_rows(corners, near, scales, leaves, values)
        return values

    @property
    def boundary(self) -> Triangles:
        """Triangles that bound the solid: for each mesh its own, if those do."""
        rows = zip(self.repairs, pairwise(self.cells.voxel_starts), strict=True)
        own = [not repairs and begin < end for repairs, (begin, end) in rows]
        if all(own):
            return self.triangles
        marched = self._marched(None)
        return either_of(self.triangles, marched, own) if any(own) else marched

    @cached_property
    def _near(self) -> tuple[Leaves, wp.array]:
        corners = self.corners
        return corners, self.corner_distances(corners, None)

    def _marched(self, within: Leaves | None) -> Triangles:
        """The repaired surface, or its part in some cells."""
        corners, values = self._near
        listed = None if within is None else masks_within(corners, subset(self.cells, masks_within(self.cells, within)))
        count = self.triangles.meshes
        contour = march(corners, values, 0.0, np.ones((count, 3)), np.zeros((count, 3)), listed=listed)
        rows = zip(pairwise(contour.vertex_starts), pairwise(contour.face_starts), strict=True)
        meshes = [TriangleMesh(part(contour.vertices, *points), part(contour.faces, *faces)) for points, faces in rows]
        return in_voxel_units(meshes, [UNIT_LATTICE] * count, self.triangles.boxes)


@dataclass(eq=False, kw_only=True)
class MendedSolid(MeshSolid):
    """The solid of `sign="auto"` or `"scene"`. It keeps what was decided about each triangle."""

    walls: Walls
    unfilled: wp.array  # the masks before pockets were filled

    def contains(self, points: wp.array, meshes: wp.array | None = None) -> wp.array:
        """(N,) bool for (N, 3) points in world units. In a batch, `meshes` has each point's mesh.

        It is exact up to the triangles, and thin parts and sheets have no skin. A point that is not finite is outside.
        """
        from warpvdb._solid.sign.points import points_inside  # a surface does not wait for these kernels to be parsed

        return points_inside(self.walls, self.pairs, self._as_modelled, points, meshes)

    @cached_property
    def _as_modelled(self) -> Occupancy:
        """The samples without what only the lattice needs: skins, and the filling of crevices that hold no cell."""
        pockets = replace(self.occupancy, inside=less(self.occupancy.inside, self.unfilled))
        roomy = stepped(pockets.cores(), pockets.neighbors, CORNERS, within=pockets.inside)
        bare = self.unfilled if self.skin is None else self.skin.bare
        return replace(self.occupancy, inside=united(bare, roomy))
