"""The solid that a mesh stands for, sampled on a lattice."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import warp as wp

from warpvdb._grid.grid import Grid
from warpvdb._grid.leaves import Leaves
from warpvdb._grid.sets import masks_within, subset, union
from warpvdb._mesh.mesh import Mesh
from warpvdb._runtime.memory import read_last
from warpvdb._sampling.blend import SAME_SURFACE, copy_shared_rows, near_repairs, prefer_repaired
from warpvdb._sampling.buried import ignore_buried_faces
from warpvdb._sampling.caps import Caps, lower_to_caps
from warpvdb._sampling.distance import nearest_faces, squared_distances
from warpvdb._sampling.far import squares_within
from warpvdb._sampling.findings import Findings
from warpvdb._sampling.lattice import Lattice
from warpvdb._sampling.marks import BURIED
from warpvdb._sampling.occupancy import Occupancy
from warpvdb._sampling.signs import apply_signs
from warpvdb._sampling.skin import Skin, lower_to_skin
from warpvdb._sampling.surface_cells import SurfaceCells, surface_cells
from warpvdb._sampling.triangles import Pairs, Triangles, in_voxel_units
from warpvdb._surface.marching import march

CELL_DIAGONAL = 1.74  # voxels, rounded up: no corner of a surface cell is farther from the surface


@dataclass(eq=False)
class Solid(ABC):
    occupancy: Occupancy
    findings: Findings

    @cached_property
    def cells(self) -> SurfaceCells:
        return surface_cells(self.occupancy)

    def has_corners(self, leaves: Leaves) -> bool:
        """Whether these are exactly the corners of `cells`."""
        corners = self.cells.corners
        return leaves is corners or leaves.num_voxels == corners.num_voxels == union(leaves, corners).num_voxels

    @abstractmethod
    def corner_distances(self, corners: Leaves, scale: float) -> wp.array:
        """Signed distances in voxels, times `scale`, at the corners of `cells`."""

    @abstractmethod
    def distances(self, leaves: Leaves, reach: float, scale: float) -> wp.array:
        """The same at any samples; those farther than `reach` voxels get at least that."""


@dataclass(eq=False)
class MeshSolid(Solid):
    """A solid bounded by the mesh's own triangles, wherever they needed no repair."""

    triangles: Triangles
    pairs: Pairs
    marks: wp.array
    caps: Caps | None = None
    skin: Skin | None = None
    bare: Occupancy | None = None  # before the skin was added

    @cached_property
    def repairs(self) -> int:
        """Every mark that some leaf has. Ask only once the solid is finished."""
        return read_last(self.marks)

    def corner_distances(self, corners: Leaves, scale: float) -> wp.array:
        near = self.triangles, self.pairs, CELL_DIAGONAL, corners
        values = squared_distances(*near)
        nearest = nearest_faces(*near, values) if self.repairs & BURIED else None
        if self.caps is not None:
            lower_to_caps(self.caps, corners, values)
        squared = nearest is None and self.skin is None
        if not squared:
            apply_signs(self.bare or self.occupancy, corners, values, squared=True)
        if nearest is not None:
            ignore_buried_faces(self.triangles, self.occupancy.keys, self.marks, corners, nearest, values)
        if self.skin is not None:
            lower_to_skin(self.skin, corners, values)
        apply_signs(self.occupancy, corners, values, squared=squared, scale=scale)
        return values

    def distances(self, leaves: Leaves, reach: float, scale: float) -> wp.array:
        values = squares_within(self.triangles, leaves, reach)
        if not self.repairs:
            apply_signs(self.occupancy, leaves, values, squared=True, scale=scale)
            return values
        corners, near = self._near
        if corners.count:
            local = reach <= 7  # then no repair is felt beyond the leaves beside it
            part = near_repairs(self.occupancy, self.marks, leaves) if local else leaves
            around = Grid._wrap(part, 1.0, 0.0).dilate(math.ceil(reach) + 2)._leaves if local else None
            surface = self._marched(around)
            if surface.count:
                prefer_repaired(part, squares_within(surface, part, reach + 2 * SAME_SURFACE), leaves, values)
        apply_signs(self.occupancy, leaves, values, squared=True, scale=scale)
        copy_shared_rows(corners, near, scale, leaves, values)
        return values

    @property
    def boundary(self) -> Triangles:
        """Triangles that bound the solid: the input's own if those do."""
        return self.triangles if not self.repairs else self._marched(None)

    @cached_property
    def _near(self) -> tuple[Leaves, wp.array]:
        corners = self.cells.corners
        return corners, self.corner_distances(corners, 1.0)

    def _marched(self, within: Leaves | None) -> Triangles:
        """The repaired surface, or its part in some cells."""
        corners, values = self._near
        listed = None if within is None else masks_within(corners, subset(self.cells, masks_within(self.cells, within)))
        contour = march(corners, values, 0.0, np.ones((1, 3)), np.zeros((1, 3)), listed=listed)
        return in_voxel_units(
            Mesh._wrap(contour.vertices, contour.faces), Lattice(1.0, np.zeros(3)), self.triangles.box
        )
