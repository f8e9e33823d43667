"""The main job: mesh → voxels → dual grid → distances → closed surface."""

# A path is a sequence of strings too. The first overload takes it, as the code does.
# mypy: disable-error-code="overload-overlap"

import logging
import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, TypedDict, TypeVar, cast, overload

import numpy as np

from warpvdb import _defaults, _migrations
from warpvdb._api.appearance import checked_texture_size, with_attributes, with_textures
from warpvdb._api.field import Field
from warpvdb._api.grid import Grid
from warpvdb._api.guided_field import GuidedField
from warpvdb._api.job import Job, JobMesh
from warpvdb._api.lists import Converter, grid_on, split_field, split_grid
from warpvdb._api.mesh import Mesh, as_mesh, is_mesh_list
from warpvdb._api.result import Result, Source
from warpvdb._api.simplifying import Goal
from warpvdb._api.types import Bounds, DeviceLike, MeshLike, Method, Sign
from warpvdb._errors import InputError
from warpvdb._fidelity.intent import Intent
from warpvdb._io.meshes.side_files import is_about_side_file
from warpvdb._names import public
from warpvdb._runtime.intake import flag, one_of, whole_number
from warpvdb._runtime.stopwatch import Stopwatch
from warpvdb._solid.binning.surface_cells import SurfaceCells
from warpvdb._solid.distance.signs import upload_scales
from warpvdb._solid.findings import Findings
from warpvdb._solid.lattice import Lattice, Spacing
from warpvdb._solid.options import SolidOptions
from warpvdb._solid.regrouping import each_mesh
from warpvdb._solid.solid import MeshSolid

if TYPE_CHECKING:
    from warpvdb._fidelity.tolerance import ResolutionSearch

_T = TypeVar("_T")
_Stage = TypeVar("_Stage", bound=Callable[..., object])

_BACKGROUND = 2.0  # voxels: the distance that a result's field gives away from the surface
_UNPAINTED = "Its colours and materials were left out; remesh keeps them with keep_colors or texture_size."


class PipelineOptions(TypedDict, total=False):
    """The keywords of `Pipeline`, for the functions that pass them on."""

    voxel_size: float | None
    sign: Sign
    offset: float
    fill_cavities: bool
    method: Method | None
    progress: Callable[[str], object] | None
    device: DeviceLike
    close_gaps: float | None
    thickness: float | None
    max_faces: int | None
    tolerance: float | None
    keep_colors: bool
    texture_size: int | None
    bounds: Bounds | None


def _takes_batches(stage: _Stage) -> _Stage:
    """Declares that a method may be given a whole batch. One that replaces it has not, and gets one mesh at a time."""
    vars(stage)["takes_batches"] = True
    return stage


@public
class Pipeline:
    """Turns any mesh into a closed surface. Call it with one mesh for a `Result`, or with a list for a list.

    A list goes through in batches, whose results share memory. Each mesh gets what it would get alone.

    Args:
        resolution: voxels along the bounding box's longest side; 256 if `voxel_size` is not given either.
        voxel_size: in world units. Distance samples then lie on its whole multiples.
        sign: what counts as inside: "auto", "scene", "winding", "flood" or "shell".
        offset: grows the solid by this distance in world units, or shrinks it if negative.
        fill_cavities: also fill the voids that were modelled.
        method: "marching" by default. "sharp" keeps edges and corners, and "fitted" also draws the surface onto the
            input, so that thin parts get their thickness back.
        progress: called with each stage's name as that stage begins.
        device: by default that of the mesh, else Warp's current device.
        close_gaps: fills the spaces that are reached only through openings narrower than this many voxels. With
            `sign="flood"`, it seals slits of that width.
        thickness: with `sign="shell"`, in world units; two voxels by default.
        max_faces: simplifies the surface until it has no more faces than this. It stays closed and manifold.
        tolerance: as few faces as stay within this distance of the full surface, in world units. With no `resolution`
            or `voxel_size`, it chooses voxels that follow the input about as closely, and `method` is "fitted".
        keep_colors: gives the surface the input's colours, textures and vertex attributes, as `surface.attributes`.
        texture_size: unwraps the surface, and bakes the input's materials and normals into textures of this many
            texels a side. It needs the extra `texture`.
        bounds: `(low, high)`, numbers or triples: a fixed box in place of the mesh's own. Distance sample 0 is the
            centre of its first voxel. Nothing is cut off at its sides.
    """

    def __init__(
        self,
        resolution: int | None = None,
        *,
        voxel_size: float | None = None,
        sign: Sign = _defaults.SIGN,
        offset: float = 0.0,
        fill_cavities: bool = False,
        method: Method | None = None,
        progress: Callable[[str], object] | None = None,
        device: DeviceLike = None,
        close_gaps: float | None = None,
        thickness: float | None = None,
        max_faces: int | None = None,
        tolerance: float | None = None,
        keep_colors: bool = False,
        texture_size: int | None = None,
        bounds: Bounds | None = None,
    ) -> None:
        if progress is not None and not callable(progress):
            raise InputError(f"progress must be a function that takes a stage's name, not {progress!r}")
        self._spacing = Spacing.checked(resolution, voxel_size, bounds)
        self._options = SolidOptions.checked(sign, offset, fill_cavities, close_gaps, thickness)
        self._max_faces = None if max_faces is None else whole_number(max_faces, "max_faces", 4)
        self._tolerance = Goal.checked(None, tolerance).tolerance
        self._chooses_voxels = tolerance is not None and resolution is None and voxel_size is None
        if method is None:
            method = "fitted" if self._chooses_voxels else _defaults.METHOD
        self._keep_colors = flag(keep_colors, "keep_colors")
        self._texture_size = checked_texture_size(texture_size)
        self._method, self._progress, self._device = one_of(method, "method", _defaults.METHODS), progress, device

    def __setstate__(self, state: dict[str, object]) -> None:
        vars(self).update(_migrations.pipeline_state(state))

    @overload
    def __call__(self, mesh: MeshLike) -> Result: ...

    @overload
    def __call__(self, mesh: Sequence[MeshLike]) -> list[Result]: ...

    @_takes_batches
    def __call__(self, mesh: "MeshLike | Sequence[MeshLike]") -> Result | list[Result]:
        if is_mesh_list(mesh):
            return self._converter(self._results, alone=self).each(cast(Sequence[MeshLike], mesh))
        return self._converter(self._results).one(cast(MeshLike, mesh))

    def _run(
        self, meshes: Sequence[Mesh], lattices: Sequence[Lattice], *, whole: bool
    ) -> tuple[list[Mesh], list[Result]]:
        """The one way through the stages, for one mesh or a batch. It gives the surfaces and, if `whole`, results."""
        clock, search = Stopwatch(meshes[0].device), self._search(meshes[0], lattices[0])

        def stage(name: str, step: Callable[..., _T], *inputs: object) -> _T:
            if self._progress:
                self._progress(name)
            output = step(*inputs)
            clock.lap(name)
            return output

        while True:  # once, unless a tolerance asks for finer voxels
            job = Job(meshes, [self._lattice(meshes[0], search.resolution)] if search else lattices, self._options)
            given = JobMesh.of(job) if len(meshes) == 1 else job
            voxels = stage("voxels", self.voxels, given)
            dual = stage("dual", self.dual, voxels)
            sdf = stage("sdf", self.sdf, given, dual)
            fields = self._each_field(sdf, job) if whole or self._finishes_alone else []
            findings = job.finish()  # a GPU is busy with the distances meanwhile
            if not (search and stage("surface", self._needs_finer, search, sdf)):
                break
        if len(meshes) == 1 or self._finishes_alone:
            surfaces = stage("surface", lambda: [self.surface(each) for each in fields or [sdf]])
        else:
            surfaces = cast(list[Mesh], stage("surface", self.surface, sdf))
        surfaces = [made._in(mesh._frame) for made, mesh in zip(surfaces, meshes, strict=True)]
        if self._tolerance is not None:
            findings = [_noted(found, *made.notes) for found, made in zip(findings, surfaces, strict=True)]
        if self._keep_colors:
            surfaces[0], notes = stage("colors", with_attributes, surfaces[0], meshes[0])
            findings[0] = _noted(findings[0], *notes)
        if self._texture_size:
            voxel = float(voxels.voxel_size[0])
            surfaces[0], notes = stage("texture", with_textures, surfaces[0], meshes[0], self._texture_size, voxel)
            findings[0] = _noted(findings[0], *notes)
        if self._keeps_look and not whole:  # no result will show the notes
            for note in filter(is_about_side_file, meshes[0].notes):
                logging.getLogger("warpvdb").warning("warpvdb: %s", note)
        elif whole and not self._keeps_look:
            findings = [
                _noted(found, _UNPAINTED) if mesh._has_colors else found
                for mesh, found in zip(meshes, findings, strict=True)
            ]
        if not whole:
            return surfaces, []

        seconds, intent = {name: time / len(meshes) for name, time in clock.seconds().items()}, self._intent()
        parts = [(voxels, dual, sdf)] if len(meshes) == 1 else _parts(voxels, fields)
        for (cells, corners, _), mesh in zip(parts, meshes, strict=True):
            cells._frame = corners._frame = mesh._frame
        rows = zip(parts, surfaces, findings, job.arrays, strict=True)
        return surfaces, [
            Result(*part, made, dict(seconds), found, Source(arrays, intent)) for part, made, found, arrays in rows
        ]

    @_takes_batches
    def voxels(self, mesh: "MeshLike | Job") -> Grid:
        """The cells that the closed surface passes through, caps over holes included."""
        job = self._job_for(mesh, self._device)
        lattices = job.lattices if job.lattices else [self._spacing.lattice(job.arrays[0])]
        if not job.lattices and (search := self._search(job.meshes[0], lattices[0])):
            lattices = [self._lattice(job.meshes[0], search.usual)]
        cells = grid_on(job.solid_on(lattices).cells, [each.moved(0.5) for each in lattices])
        return cells if cells.batched else cells._in(job.meshes[0]._frame)

    @_takes_batches
    def dual(self, voxels: Grid) -> Grid:
        """The cells' corners."""
        cells = _require(voxels, Grid, "voxels")._leaves
        if isinstance(cells, SurfaceCells):
            return voxels._with(cells.corners, origin=voxels._origin - voxels._voxel_size / 2)
        return voxels.dual()

    @_takes_batches
    def sdf(self, mesh: "MeshLike | Job", dual: Grid) -> Field:
        """Signed distances to the mesh's solid at the voxels of `dual`, which may be any grid of cubic voxels."""
        sizes = _require(dual, Grid, "dual")._voxel_size.tolist()
        job = self._job_for(mesh, dual.device)
        if dual.batched != (len(job.arrays) > 1) or max(sizes[0]) - min(sizes[0]) > 1e-9 * sizes[0][0]:
            raise InputError(f"dual must be one grid of cubic voxels, not {dual}")
        lattices = [Lattice(size[0], tuple(origin)) for size, origin in zip(sizes, dual._origin.tolist(), strict=True)]
        solid, scales = job.solid_on(lattices), upload_scales([size[0] for size in sizes], dual.device)
        background = _BACKGROUND * sizes[0][0]
        if solid.has_corners(dual._leaves):
            values = solid.corner_distances(dual._leaves, scales)
        else:
            values = solid.distances(dual._leaves, math.inf, scales)
            background = np.abs(values.numpy()).max(initial=background)
        field = Field._wrap(dual, values, background, "distance")
        if self._method != "marching" and isinstance(solid, MeshSolid) and not dual.batched:
            return GuidedField.of(field, Mesh._of(solid.triangles.as_mesh()))
        return field

    def _each_field(self, sdf: Field, job: Job) -> list[Field]:
        """What `sdf` would have given for each mesh alone."""
        if len(job.meshes) == 1:
            return [sdf]
        fields = split_field(sdf, _BACKGROUND)
        if self._method == "marching" or not isinstance(solid := job.solid, MeshSolid):
            return fields
        guides = map(Mesh._of, each_mesh(solid.triangles, [each.num_vertices for each in job.arrays]))
        return list(map(GuidedField.of, fields, guides))

    @_takes_batches
    def surface(self, sdf: Field) -> Mesh:
        """The zero level of the distances, within the face budget and the tolerance if there are any."""
        surface, goal = self._full_surface(sdf), Goal(self._max_faces, self._tolerance)
        return Mesh._noted(*goal.apply(surface._arrays))._in(surface._frame) if goal.is_set else surface

    def _full_surface(self, sdf: Field) -> Mesh:
        if self._method != "marching" and isinstance(sdf, GuidedField):
            return sdf._guided_surface(self._method)
        return cast(Mesh, _require(sdf, Field, "sdf").surface(method=self._method))

    def _search(self, mesh: Mesh, lattice: Lattice) -> "ResolutionSearch | None":
        """For a tolerance that chooses the voxel size. `lattice` is the one of the default resolution."""
        if not (self._chooses_voxels and self._tolerance):
            return None
        from warpvdb._fidelity.tolerance import ResolutionSearch

        longest, on_input = lattice.voxel_size * _defaults.RESOLUTION, not self._options.shift(lattice.voxel_size)
        return ResolutionSearch(mesh._arrays, longest, self._tolerance, checked=on_input)

    def _lattice(self, mesh: Mesh, resolution: int) -> Lattice:
        return replace(self._spacing, resolution=resolution).lattice(mesh._arrays)

    def _needs_finer(self, search: "ResolutionSearch", sdf: Field) -> bool:
        surface = self._full_surface(sdf)
        if isinstance(sdf, GuidedField):
            sdf._keep(self._method, surface)
        return search.refine(surface._arrays)

    def _results(self, meshes: Sequence[Mesh], lattices: Sequence[Lattice]) -> list[Result]:
        return self._run(meshes, lattices, whole=True)[1]

    def _surfaces(self, meshes: Sequence[Mesh], lattices: Sequence[Lattice]) -> list[Mesh]:
        return self._run(meshes, lattices, whole=False)[0]

    def _converter(
        self,
        convert: Callable[[Sequence[Mesh], Sequence[Lattice]], list[_T]],
        alone: Callable[[MeshLike], _T] | None = None,
    ) -> Converter[_T]:
        steps = self.__call__, self.voxels, self.dual, self.sdf, self.surface
        plain = not (self._chooses_voxels or self._keeps_look or self._progress)
        batched = plain and self._options.takes_batches and all(hasattr(step, "takes_batches") for step in steps)
        joins_batch = self._options.stays_near
        return Converter(self._spacing, self._device, convert, batched, alone, self._keeps_look, joins_batch)

    def _job_for(self, mesh: "MeshLike | Job", device: DeviceLike) -> Job:
        """The job that is under way, or a new one for a stage that is called by itself."""
        if isinstance(mesh, Job):
            return mesh
        mesh = as_mesh(mesh, device)
        if isinstance(mesh, JobMesh) and mesh._job.options is self._options:
            return mesh._job
        return Job([mesh], [], self._options)

    @property
    def _finishes_alone(self) -> bool:
        """Whether the last stage takes a batch's meshes one at a time."""
        return self._method != "marching" or Goal(self._max_faces, self._tolerance).is_set

    @property
    def _keeps_look(self) -> bool:
        return self._keep_colors or self._texture_size is not None

    def _intent(self) -> Intent:
        return Intent(self._options, self._max_faces, self._method, self._tolerance, self._chooses_voxels)


def _parts(voxels: Grid, fields: list[Field]) -> list[tuple[Grid, Grid, Field]]:
    return [(grid, field.grid, field) for grid, field in zip(split_grid(voxels), fields, strict=True)]


def _noted(findings: Findings, *notes: str) -> Findings:
    return replace(findings, notes=(*findings.notes, *notes))


def _require(value: object, kind: type[_T], name: str) -> _T:
    if not isinstance(value, kind):
        raise InputError(f"{name} must be a {kind.__name__}, not {type(value).__name__}")
    return value
