"""The main job: mesh → voxels → dual grid → distances → closed surface."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any
from weakref import WeakKeyDictionary

import numpy as np
import warp as wp

from warpvdb._api.field import Field
from warpvdb._api.grid import Grid
from warpvdb._api.lists import ListJob, batched_grid, distance_fields, grids_of
from warpvdb._api.mesh import Mesh, as_mesh, is_mesh_list
from warpvdb._errors import InputError
from warpvdb._fidelity.intent import Intent
from warpvdb._runtime.intake import flag, one_of, whole_number
from warpvdb._runtime.shown import Shown
from warpvdb._runtime.stopwatch import Stopwatch
from warpvdb._solid.binning.surface_cells import SurfaceCells
from warpvdb._solid.build import build_solid
from warpvdb._solid.distance.far import distance_tree
from warpvdb._solid.distance.signs import upload_scales
from warpvdb._solid.findings import Findings, findings_of
from warpvdb._solid.lattice import Lattice, Spacing
from warpvdb._solid.options import SolidOptions
from warpvdb._solid.solid import MeshSolid, Solid
from warpvdb._surface.extract import METHODS, extract_surface

if TYPE_CHECKING:
    from warpvdb._fidelity.fidelity import Fidelity

_STAGES = ("voxels", "dual", "sdf", "surface")

# The triangles behind the fields that `sdf` made for sharp surfaces: they place creases better than values can.
_guides: WeakKeyDictionary[Field, wp.Mesh] = WeakKeyDictionary()


@dataclass(frozen=True, eq=False)
class Result(Shown):
    """What one run of a `Pipeline` made."""

    voxels: Grid
    """The cells that the surface passes through."""
    dual: Grid
    """Their corners."""
    sdf: Field
    """Signed distances on `dual`, in world units, negative inside."""
    surface: Mesh
    timings: dict[str, float]
    """Seconds for each stage. Meshes that went through together have equal shares."""
    findings: Findings
    """What was wrong with the input and what was done about it."""
    _made_from: tuple[Mesh, Intent] | None = None

    @cached_property
    def fidelity(self) -> "Fidelity":
        """How true the surface is to the input, worked out when first asked. The result keeps the input for this."""
        # Importing its kernels takes longer than a small job, so only those who ask wait for that.
        from warpvdb._fidelity.fidelity import measure_fidelity

        if self._made_from is None:
            raise InputError("this Result does not hold its input; use wv.compare(source, result.surface)")
        source, intent = self._made_from
        return measure_fidelity(source, self.surface, float(self.voxels.voxel_size[0]), intent)

    @property
    def nbytes(self) -> int:
        """Device memory that the result holds, apart from its input."""
        arrays = self.sdf.values, self.surface.vertices, self.surface.faces
        return self.voxels.nbytes + self.dual.nbytes + sum(array.capacity for array in arrays)

    def summary(self) -> str:
        size = f"{self.surface.num_faces:,} faces at voxel size {self.voxels.voxel_size[0]:.4g}"
        return "\n  ".join([f"{size} in {1e3 * sum(self.timings.values()):,.1f} ms", *self.findings.sentences()])

    def preview(self, path: Any = None, size: int = 512, **options: Any) -> Any:
        """A picture of the surface; see `Mesh.preview`."""
        return self.surface.preview(path, size, **options)

    def __repr__(self) -> str:
        return f"Result({self.summary()})"


class Pipeline:
    """Turns any mesh into a closed surface. Call it with one mesh for a `Result`, or with a list for a list.

    A list goes through in batches, whose results share memory. Each mesh gets what it would get alone.

    Args:
        resolution: voxels along the bounding box's longest side; 256 if `voxel_size` is not given either.
        voxel_size: in world units. Distance samples then lie on its whole multiples.
        sign: what counts as inside: "auto", "scene", "winding", "flood" or "shell".
        offset: grows the solid by this distance in world units, or shrinks it if negative.
        fill_cavities: also fill the voids that were modelled.
        method: "marching", or "sharp" to keep edges and corners.
        progress: called with each stage's name as that stage begins.
        device: by default that of the mesh, else Warp's current device.
        close_gaps: fills the spaces that are reached only through openings narrower than this many voxels. With
            `sign="flood"`, it seals slits of that width.
        thickness: with `sign="shell"`, in world units; two voxels by default.
        max_faces: simplifies the surface until it has no more faces than this. It stays closed and manifold.
        keep_colors: gives the surface the input's colours, textures and vertex attributes, as `surface.attributes`.
    """

    def __init__(
        self,
        resolution: int | None = None,
        *,
        voxel_size: float | None = None,
        sign: str = "auto",
        offset: float = 0.0,
        fill_cavities: bool = False,
        method: str = "marching",
        progress: Callable[[str], Any] | None = None,
        device: Any = None,
        close_gaps: float | None = None,
        thickness: float | None = None,
        max_faces: int | None = None,
        keep_colors: bool = False,
    ) -> None:
        if progress is not None and not callable(progress):
            raise InputError(f"progress must be a function that takes a stage's name, not {progress!r}")
        self._spacing = Spacing.checked(resolution, voxel_size)
        self._options = SolidOptions.checked(sign, offset, fill_cavities, close_gaps, thickness)
        self._max_faces = None if max_faces is None else whole_number(max_faces, "max_faces", 4)
        self._intent = Intent(sign, float(offset), float(close_gaps or 0), float(thickness or 0), self._max_faces)
        self._keep_colors = flag(keep_colors, "keep_colors")
        self._method, self._progress, self._device = one_of(method, "method", METHODS), progress, device

    def __call__(self, mesh: Any) -> Any:
        if is_mesh_list(mesh):
            return self._for_list(self, self._results_together)(mesh)
        job = _Job.of(as_mesh(mesh, self._device))
        clock = Stopwatch(job.device)

        def timed(stage: str, step: Callable[..., Any], *inputs: Any) -> Any:
            if self._progress:
                self._progress(stage)
            output = step(*inputs)
            clock.lap(stage)
            return output

        voxels = timed("voxels", self.voxels, job)
        dual = timed("dual", self.dual, voxels)
        sdf = timed("sdf", self.sdf, job, dual)
        findings = job.finish()
        surface = timed("surface", self.surface, sdf)
        if self._keep_colors:
            surface, findings = timed("colors", _painted, surface, job, findings)
        return Result(voxels, dual, sdf, surface, clock.seconds(), findings, (_bare(job), self._intent))

    def voxels(self, mesh: Any) -> Grid:
        """The cells that the closed surface passes through, caps over holes included."""
        mesh = as_mesh(mesh, self._device)
        lattice = self._spacing.lattice(mesh)
        return Grid._wrap(self._solid(mesh, lattice).cells, *lattice.moved(0.5))

    def dual(self, voxels: Grid) -> Grid:
        """The cells' corners."""
        cells = _require(voxels, Grid, "voxels")._leaves
        if isinstance(cells, SurfaceCells):
            return voxels._with(cells.corners, origin=voxels._origin - voxels._voxel_size / 2)
        return voxels.dual()

    def sdf(self, mesh: Any, dual: Grid) -> Field:
        """Signed distances to the mesh's solid at the voxels of `dual`, which may be any grid of cubic voxels."""
        sizes = _require(dual, Grid, "dual")._voxel_size.ravel().tolist()
        if dual.batched or max(sizes) - min(sizes) > 1e-9 * sizes[0]:
            raise InputError(f"dual must be one grid of cubic voxels, not {dual}")
        mesh, size = as_mesh(mesh, dual.device), sizes[0]
        solid = self._solid(mesh, Lattice(size, tuple(dual._origin[0].tolist())))
        scales = upload_scales([size], dual.device)
        if solid.has_corners(dual._leaves):
            field = Field._wrap(dual, solid.corner_distances(dual._leaves, scales), 2 * size, "distance")
        else:
            values = solid.distances(dual._leaves, math.inf, scales)
            field = Field._wrap(dual, values, np.abs(values.numpy()).max(initial=2 * size), "distance")
        if self._method == "sharp" and isinstance(solid, MeshSolid):
            _guides[field] = distance_tree(solid.triangles)
        return field

    def surface(self, sdf: Field) -> Mesh:
        """The zero level of the distances, within the face budget if there is one."""
        if self._method == "sharp" and _require(sdf, Field, "sdf") in _guides:
            surface = Mesh._of(extract_surface(sdf.grid._arrays, sdf.values, 0.0, "sharp", _guides[sdf])[0])
        else:
            surface = _require(sdf, Field, "sdf").surface(method=self._method)
        if self._max_faces is None:
            return surface
        from warpvdb._mesh.simplify import simplify

        return Mesh._of(simplify(surface._arrays, self._max_faces))

    def _solid(self, mesh: Mesh, lattice: Lattice) -> Solid:
        if not isinstance(mesh, _Job):
            return build_solid([mesh], [lattice], self._options)
        if mesh.solid is None or lattice != mesh.lattice:
            mesh.solid, mesh.lattice = build_solid([mesh], [lattice], self._options), lattice
        return mesh.solid

    def _for_list(self, alone: Callable[[Any], Any], together: Callable[..., list[Any]]) -> ListJob:
        """A batch skips the public stages, so a pipeline that watches, replaces or adds to them takes none."""
        watched = self._progress or type(self) is not Pipeline or vars(self).keys() & _STAGES
        plain = self._method == "marching" and self._max_faces is None and not self._keep_colors
        batched = plain and not watched and self._options.takes_batches
        return ListJob(self._spacing, self._device, alone, together if batched else None)

    def _surfaces_together(self, meshes: Sequence[Mesh], lattices: Sequence[Lattice]) -> list[Mesh]:
        field = _corner_field(build_solid(meshes, lattices, self._options), lattices)
        return list(map(Mesh._of, extract_surface(field.grid._arrays, field.values, 0.0, "marching")))

    def _results_together(self, meshes: Sequence[Mesh], lattices: Sequence[Lattice]) -> list[Result]:
        clock = Stopwatch(meshes[0].device)
        solid = build_solid(meshes, lattices, self._options)
        cells, corners = solid.cells, solid.cells.corners
        clock.lap("voxels")
        clock.lap("dual")
        field = _corner_field(solid, lattices)
        clock.lap("sdf")
        # These take the host about as long as the distances take a GPU.
        findings = findings_of(solid.tallies, [mesh.notes for mesh in meshes])
        voxels = grids_of(batched_grid(cells, [each.moved(0.5) for each in lattices]), cells.voxel_starts)
        fields = distance_fields(field.grid, corners.voxel_starts, field.values, 2.0)
        del solid
        surfaces = list(map(Mesh._of, extract_surface(field.grid._arrays, field.values, 0.0, "marching")))
        clock.lap("surface")
        shares = {stage: seconds / len(meshes) for stage, seconds in clock.seconds().items()}
        made = zip(voxels, fields, surfaces, findings, meshes, strict=True)
        return [
            Result(grid, sdf.grid, sdf, surface, dict(shares), found, (_bare(mesh), self._intent))
            for grid, sdf, surface, found, mesh in made
        ]


def _bare(mesh: Mesh) -> Mesh:
    """The same arrays, without the colours and the scene that a mesh may keep alive."""
    return Mesh._of(mesh._arrays)


def _corner_field(solid: Solid, lattices: Sequence[Lattice]) -> Field:
    """The distances on the dual of a solid's cells, as one batched field."""
    corners = solid.cells.corners
    values = solid.corner_distances(corners, upload_scales([size for size, _ in lattices], corners.device))
    return Field._wrap(batched_grid(corners, lattices), values, 0.0, "values")


class _Job(Mesh):
    """A mesh on its way through the stages. It carries its solid, so that two stages do not both find it."""

    solid: Solid | None = None
    lattice: Lattice

    @classmethod
    def of(cls, mesh: Mesh) -> "_Job":
        job = cls.__new__(cls)
        vars(job).update(vars(mesh))
        return job

    def finish(self) -> Findings:
        """Free the solid before the surface is allocated."""
        solid, self.solid = self.solid, None
        return Findings() if solid is None else findings_of(solid.tallies, [self.notes])[0]


def _painted(surface: Mesh, source: Mesh, findings: Findings) -> tuple[Mesh, Findings]:
    attributes = source._attributes_at(surface._arrays)
    if attributes:
        # The shape's reader notes the colours that it passed over, but they have been read now.
        notes = list(source._shape_notes)
        notes.append(f"Carried over: {', '.join(attributes)}.")
    else:
        notes = [*findings.notes, "The input has no colours or vertex attributes to keep."]
    return Mesh._wrap(surface.vertices, surface.faces, attributes), replace(findings, notes=tuple(notes))


def _require(value: Any, kind: type, name: str) -> Any:
    if not isinstance(value, kind):
        raise InputError(f"{name} must be a {kind.__name__}, not {type(value).__name__}")
    return value
