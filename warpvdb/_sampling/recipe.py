"""The choices that say what a mesh's solid is, and the steps that each of them takes."""

from dataclasses import dataclass, replace
from typing import Any

import warp as wp

from warpvdb._errors import InputError, LimitError
from warpvdb._mesh.mesh import Mesh
from warpvdb._runtime.intake import finite_number, flag, one_of
from warpvdb._runtime.memory import full, read_array, require_memory
from warpvdb._runtime.shortcuts import scratch
from warpvdb._sampling.counting import count_walls, inside_of
from warpvdb._sampling.findings import Findings
from warpvdb._sampling.lattice import Lattice, longest_side, require_room
from warpvdb._sampling.marks import IN_CONTACT, PILED_UP, blank_marks
from warpvdb._sampling.offset import offset_solid
from warpvdb._sampling.skin import grow_skin
from warpvdb._sampling.solid import MeshSolid, Solid
from warpvdb._sampling.thin import find_thin_parts
from warpvdb._sampling.triangles import Pairs, Triangles, in_voxel_units
from warpvdb._sampling.voids import fill_voids
from warpvdb._sampling.walls import Walls, choose_walls, walls_as_written

SIGNS = ("auto", "winding", "flood", "shell")

_WIDEST_GAP = 64  # voxels
_PAIR_REACH = 2.0  # voxels: a skin's radius and one more
_BYTES_PER_AREA = 60  # of a result, for each square voxel of surface


@dataclass(frozen=True)
class Recipe:
    sign: str = "auto"
    offset: float = 0.0
    fill_cavities: bool = False
    close_gaps: float = 0.0
    thickness: float | None = None

    @classmethod
    def checked(cls, sign: Any, offset: Any, fill_cavities: Any, close_gaps: Any, thickness: Any) -> "Recipe":
        one_of(sign, "sign", SIGNS)
        close_gaps = 0.0 if close_gaps is None else finite_number(close_gaps, "close_gaps")
        if close_gaps < 0:
            raise InputError(f"close_gaps must not be negative, not {close_gaps:g}")
        if close_gaps > _WIDEST_GAP:
            raise LimitError(f"close_gaps={close_gaps:g} is past the limit of {_WIDEST_GAP} voxels; use larger voxels")
        if close_gaps and sign != "flood":
            raise InputError(f"close_gaps={close_gaps:g} goes with sign='flood', not sign={sign!r}")
        if thickness is not None:
            thickness = finite_number(thickness, "thickness", positive=True)
            if sign != "shell":
                raise InputError(f"thickness={thickness:g} goes with sign='shell', not sign={sign!r}")
        return cls(sign, finite_number(offset, "offset"), flag(fill_cavities, "fill_cavities"), close_gaps, thickness)

    def solid(self, mesh: Mesh, lattice: Lattice) -> Solid:
        if self.sign in ("flood", "shell"):  # the others measure the area on their way
            require_room(mesh, lattice, _BYTES_PER_AREA)
        across = min(longest_side(mesh) / lattice.voxel_size, 1024)
        # On a GPU, a small job's many allocations would take longer than its kernels.
        with scratch(mesh.device, int(4 * across**2) + 2**16 if mesh.device.is_cuda else 0):
            solid = self._solid(mesh, lattice)
        if self.sign == "auto" and not self.offset and not solid.cells.count:
            raise InputError("no triangle of the mesh has any area, so it has no surface")
        return solid

    def _solid(self, mesh: Mesh, lattice: Lattice) -> Solid:
        triangles, offset = in_voxel_units(mesh, lattice), self.offset / lattice.voxel_size
        solid: Solid
        if self.sign == "shell":
            radius = 1.0 if self.thickness is None else self.thickness / 2 / lattice.voxel_size
            solid = offset_solid(triangles, None, radius + offset, Findings())
        else:
            solid = base = self._unmoved(triangles)
            if offset and base.cells.count:
                solid = offset_solid(base.boundary, base.occupancy, offset, base.findings)
        if self.fill_cavities and not isinstance(solid, MeshSolid):
            _fill(solid, blank_marks(solid.occupancy.count, mesh.device))
        if mesh.notes:
            solid.findings = replace(solid.findings, notes=mesh.notes)
        return solid

    def _unmoved(self, triangles: Triangles) -> MeshSolid:
        if self.sign == "flood":
            from warpvdb._sampling.flood import flood_inside

            occupancy, pairs = flood_inside(triangles, self.close_gaps)
            anywhere = full(occupancy.count + 1, IN_CONTACT, wp.int32, triangles.device)
            return MeshSolid(occupancy, Findings(), triangles, pairs, anywhere)
        if self.sign == "winding":
            solid = _counted(triangles, walls_as_written(triangles), as_written=True)
            if self.fill_cavities:
                _fill(solid, solid.marks)
            return solid

        walls = choose_walls(triangles, keep_hollows=not self.fill_cavities)
        solid = _counted(triangles, walls, as_written=False)
        _keep_thin_parts(solid, walls)
        hollows = None
        if walls.hollow.any():
            hollows = inside_of(walls, -walls.weights * walls.hollow, solid.pairs, solid.occupancy)
        _fill(solid, solid.marks, hollows)
        if solid.repairs & PILED_UP:
            solid.findings = replace(solid.findings, overlaps=True)
        return solid


def _counted(triangles: Triangles, walls: Walls, *, as_written: bool) -> MeshSolid:
    patches = walls.patches
    area = patches.area.sum() * triangles.span**2
    require_memory(int(_BYTES_PER_AREA * area), triangles.device, f"a surface of about {3 * area:,.0f} faces")
    pairs = Pairs.of(triangles, _PAIR_REACH)
    count = count_walls(triangles, walls, pairs, as_written=as_written)
    findings = Findings(
        duplicate_faces=patches.repeated_faces,
        degenerate_faces=patches.collapsed_faces,
        flipped_faces=walls.flipped_faces,
        boundary_edges=int(patches.open_edges.sum()),
        nonmanifold_edges=int(patches.crowded_edges.sum()),
        holes_capped=count.capped_rims,
        sheets=int((walls.weights == 0).sum()),
        voids_kept=int(walls.hollow.sum()),
    )
    return MeshSolid(count.occupancy, findings, triangles, pairs, count.marks, count.caps)


def _keep_thin_parts(solid: MeshSolid, walls: Walls) -> None:
    sides, patch_count = walls.patches.view.sides, walls.patches.count
    thin = find_thin_parts(solid.triangles, sides, patch_count, solid.pairs, solid.occupancy)
    if thin is not None:
        solid.bare = solid.occupancy
        solid.occupancy, solid.skin = grow_skin(solid.triangles, sides, solid.pairs, solid.bare, thin, solid.marks)
        solid.findings = replace(solid.findings, thin_parts=max(int(read_array(thin[1], 0, patch_count).sum()), 1))


def _fill(solid: Solid, marks: wp.array, spared: wp.array | None = None) -> None:
    solid.occupancy, filled = fill_voids(solid.occupancy, marks, spared)
    if filled:
        solid.findings = replace(solid.findings, voids_filled=solid.findings.voids_filled + filled)
