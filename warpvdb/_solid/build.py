"""The choices that say what a mesh's solid is, and the steps that each of them takes."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import warp as wp

from warpvdb._errors import InputError, LimitError
from warpvdb._mesh.mesh import Mesh
from warpvdb._runtime.intake import finite_number, flag, one_of
from warpvdb._runtime.memory import require_memory
from warpvdb._runtime.shortcuts import scratch
from warpvdb._solid.binning.marks import IN_CONTACT, PILED_UP, Marks, blank_marks
from warpvdb._solid.findings import Tallies
from warpvdb._solid.first_run import compiling_for_surfaces
from warpvdb._solid.lattice import Lattice, require_room
from warpvdb._solid.offset import offset_solid
from warpvdb._solid.repair.skin import grow_skin
from warpvdb._solid.repair.thin import find_thin_parts
from warpvdb._solid.sign.counting import Count, count_walls, inside_of
from warpvdb._solid.sign.voids import fill_voids
from warpvdb._solid.sign.walls import Walls, choose_walls, walls_as_written
from warpvdb._solid.solid import MeshSolid, Solid
from warpvdb._solid.triangles import Triangles, in_voxel_units

_SIGNS = ("auto", "winding", "flood", "shell")

_WIDEST_GAP = 64  # voxels
_BYTES_PER_AREA = 60  # of a result, for each square voxel of surface
_LEAVES_PER_AREA = 1 / 20  # about half as many again as a smooth surface has


@dataclass(frozen=True)
class Recipe:
    sign: str = "auto"
    offset: float = 0.0
    fill_cavities: bool = False
    close_gaps: float = 0.0
    thickness: float | None = None

    @classmethod
    def checked(cls, sign: Any, offset: Any, fill_cavities: Any, close_gaps: Any, thickness: Any) -> "Recipe":
        one_of(sign, "sign", _SIGNS)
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

    @property
    def takes_batches(self) -> bool:
        """The others ask a tree, and go one mesh at a time."""
        return self.sign in ("auto", "winding") and not self.offset

    def solid(self, meshes: Sequence[Mesh], lattices: Sequence[Lattice]) -> Solid:
        with compiling_for_surfaces(meshes[0].device):
            return self._checked_solid(meshes, lattices)

    def _checked_solid(self, meshes: Sequence[Mesh], lattices: Sequence[Lattice]) -> Solid:
        device = meshes[0].device
        if self.sign in ("flood", "shell"):  # the others measure the area on their way
            require_room(meshes[0], lattices[0].voxel_size, _BYTES_PER_AREA)
        triangles = in_voxel_units(meshes, lattices)
        # On a GPU, a small job's many allocations would take longer than its kernels.
        slab = 16 * min(int(sum(span * span for span in triangles.spans)), 2**20) + 2**18
        with scratch(device, slab // 2 if device.is_cuda else 0, slab):
            solid = self._solid(triangles, lattices[0].voxel_size)
        if self.sign == "auto" and not self.offset and len(set(solid.cells.voxel_starts)) <= len(meshes):
            raise InputError("no triangle of the mesh has any area, so it has no surface")
        return solid

    def _solid(self, triangles: Triangles, size: float) -> Solid:
        """The voxel size matters only to recipes that take no batches."""
        solid: Solid
        if self.sign == "shell":
            radius = 1.0 if self.thickness is None else self.thickness / 2 / size
            solid = offset_solid(triangles, None, radius + self.offset / size, {})
        else:
            solid = base = self._unmoved(triangles)
            if self.offset and base.cells.count:
                solid = offset_solid(base.boundary, base.occupancy, self.offset / size, base.tallies)
        if self.fill_cavities and not isinstance(solid, MeshSolid):
            _fill(solid, blank_marks(solid.occupancy.sites, 1))
        return solid

    def _unmoved(self, triangles: Triangles) -> MeshSolid:
        if self.sign == "flood":
            from warpvdb._solid.sign.flood import flood_inside

            occupancy, pairs = flood_inside(triangles, self.close_gaps)
            anywhere = blank_marks(occupancy.sites, occupancy.meshes)
            anywhere.reasons.fill_(IN_CONTACT)
            return MeshSolid(occupancy, {}, triangles, pairs, anywhere)
        if self.sign == "winding":
            walls = walls_as_written(triangles)
            *_, count = _counts(triangles, walls, as_written=True)
            solid = _solid_of(triangles, walls, count)
            if self.fill_cavities:
                _fill(solid, solid.marks)
            return solid

        walls = choose_walls(triangles, keep_hollows=not self.fill_cavities)
        for count in _counts(triangles, walls, as_written=False):
            thin = find_thin_parts(triangles, walls.patches, count.pairs, count.occupancy)
            solid = _solid_of(triangles, walls, count)
        if (thin_counts := thin.counts(walls.patches)) is not None:
            grown = grow_skin(triangles, walls.patches.view, solid.pairs, solid.occupancy, thin, solid.marks)
            (solid.occupancy, solid.skin), solid.tallies["thin_parts"] = grown, thin_counts.tolist()
        hollows = None
        if any(solid.tallies["voids_kept"]):
            hollows = inside_of(walls, -walls.weights * walls.hollow, solid.pairs)
        _fill(solid, solid.marks, hollows)
        solid.tallies["overlaps"] = [reasons & PILED_UP for reasons in solid.repairs]
        return solid


def _counts(triangles: Triangles, walls: Walls, *, as_written: bool) -> Iterator[Count]:
    area = likely_leaves = 0.0
    for share, span in zip(walls.patches.by_mesh(walls.patches.area).tolist(), triangles.spans, strict=True):
        area += share * span**2
        likely_leaves += min(_LEAVES_PER_AREA * share * span**2 + span, (span / 8 + 2) ** 3)
    require_memory(int(_BYTES_PER_AREA * area), triangles.device, f"a surface of about {3 * area:,.0f} faces")
    return count_walls(triangles, walls, int(likely_leaves), as_written=as_written)


def _solid_of(triangles: Triangles, walls: Walls, count: Count) -> MeshSolid:
    patches = walls.patches
    by_patch = {
        "flipped_faces": walls.flipped_faces,
        "boundary_edges": patches.open_edges,
        "nonmanifold_edges": patches.crowded_edges,
        "sheets": walls.weights == 0,
        "voids_kept": walls.hollow,
    }
    tallies: Tallies = {name: patches.by_mesh(values).tolist() for name, values in by_patch.items()}
    tallies.update(duplicate_faces=patches.repeated_faces, degenerate_faces=patches.collapsed_faces)
    tallies.update(holes_capped=count.capped_rims)
    return MeshSolid(count.occupancy, tallies, triangles, count.pairs, count.marks, count.caps)


def _fill(solid: Solid, marks: Marks, spared: wp.array | None = None) -> None:
    solid.occupancy, filled = fill_voids(solid.occupancy, marks, spared)
    earlier = solid.tallies.get("voids_filled", [0] * len(filled))
    solid.tallies["voids_filled"] = [sum(each) for each in zip(earlier, filled, strict=True)]
