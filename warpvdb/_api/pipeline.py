"""The main job: mesh → voxels → dual grid → distances → closed surface."""

# A path is a sequence of strings too. The first overload takes it, as the code does.
# mypy: disable-error-code="overload-overlap"

import logging
from collections.abc import Callable, Sequence
from contextvars import ContextVar
from dataclasses import replace
from typing import TYPE_CHECKING, NamedTuple, TypedDict, TypeVar, cast, overload

from warpvdb import _defaults, _migrations
from warpvdb._api import stages
from warpvdb._api.appearance import checked_texture_size
from warpvdb._api.field import Field
from warpvdb._api.grid import Grid
from warpvdb._api.lists import Converter
from warpvdb._api.mesh import Mesh, as_mesh, is_mesh_list
from warpvdb._api.result import Result, Source
from warpvdb._api.stages import Batch, Distances, Samples, Solids, Surfaces
from warpvdb._api.types import Bounds, DeviceLike, MeshLike, Method, Sign
from warpvdb._errors import InputError
from warpvdb._fidelity.intent import Intent
from warpvdb._io.meshes.side_files import is_about_side_file
from warpvdb._lod.goal import Goal, checked_min_part
from warpvdb._names import public
from warpvdb._repair.options import RepairOptions
from warpvdb._runtime.intake import flag, one_of, whole_number
from warpvdb._runtime.stopwatch import Stopwatch
from warpvdb._solid.findings import Findings
from warpvdb._solid.lattice import Lattice, Spacing
from warpvdb._solid.options import SolidOptions

if TYPE_CHECKING:
    from warpvdb._fidelity.fidelity import Fidelity

_T = TypeVar("_T")

_UNPAINTED = "Its colours and materials were left out; remesh keeps them with keep_colors or texture_size."

# While a call runs through a user's stages: the solids that ours have found, so that `sdf` need not find them again.
_found_in_call: ContextVar[list[tuple[SolidOptions, Solids]] | None] = ContextVar("found_in_call", default=None)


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
    min_part: float
    keep_colors: bool
    texture_size: int | None
    bounds: Bounds | None


class Report(NamedTuple):
    """What the commands read of a `Result`."""

    surface: Mesh
    findings: Findings
    voxel_size: float
    source: Source

    @property
    def fidelity(self) -> "Fidelity":
        from warpvdb._fidelity.fidelity import measure_fidelity  # only those who ask wait for its kernels

        return measure_fidelity(self.source.arrays, self.surface._arrays, self.voxel_size, self.source.intent)


class _Repairs(NamedTuple):
    options: RepairOptions
    sheet_voxels: float | None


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
        method: "marching" is quickest, "sharp" keeps edges and corners, and "fitted" also draws the surface onto the
            input. By default it is "marching". Unless that is asked for, thin closed parts are fitted.
        progress: called with each stage's name as that stage begins.
        device: by default that of the mesh, else Warp's current device.
        close_gaps: fills the spaces that are reached only through openings narrower than this many voxels. With
            `sign="flood"`, it seals slits of that width.
        thickness: with `sign="shell"`, in world units; two voxels by default.
        max_faces: simplifies the surface until it has no more faces than this. It stays closed and manifold.
        tolerance: as few faces as stay within this distance of the full surface, in world units. With no `resolution`,
            `voxel_size` or `method`, the surface is the one that `repair` gives for it.
        keep_colors: gives the surface the input's colours, textures and vertex attributes, as `surface.attributes`.
        texture_size: unwraps the surface, and bakes the input's materials and normals into textures of this many
            texels a side.
        bounds: `(low, high)`, numbers or triples: a fixed box in place of the mesh's own. Distance sample 0 is the
            centre of its first voxel. Nothing is cut off at its sides.
        min_part: drops the pieces of the surface whose longest side is under this share of the whole's.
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
        min_part: float = 0,
    ) -> None:
        if progress is not None and not callable(progress):
            raise InputError(f"progress must be a function that takes a stage's name, not {progress!r}")
        self._spacing = Spacing.checked(resolution, voxel_size, bounds)
        self._options = SolidOptions.checked(sign, offset, fill_cavities, close_gaps, thickness)
        self._max_faces = None if max_faces is None else whole_number(max_faces, "max_faces", 4)
        self._tolerance = Goal.checked(None, tolerance).tolerance
        self._min_part = checked_min_part(min_part)
        self._chooses_voxels = tolerance is not None and resolution is None and voxel_size is None
        self._keep_colors = flag(keep_colors, "keep_colors")
        self._texture_size = checked_texture_size(texture_size)
        self._method = None if method is None else one_of(method, "method", _defaults.METHODS)
        self._progress = progress
        self._device = device
        self._repairs: _Repairs | None = None
        if self._chooses_voxels:
            self._repair_if_able(None)
            self._method = self._method or (None if self._repairs else "fitted")

    def _repair_if_able(self, sheet_voxels: float | None) -> None:
        """The surface will be the repaired input, unless it is to be moved, or made by a method or a user's stage."""
        if self._method is None and not self._options.moves_surface and not self._replaces(*_STAGE_METHODS):
            options = RepairOptions(self._options, None, self._tolerance, self._max_faces, self._min_part)
            self._repairs = _Repairs(options, None if self._tolerance else sheet_voxels)

    def __setstate__(self, state: dict[str, object]) -> None:
        vars(self).update(_migrations.pipeline_state(state))

    @overload
    def __call__(self, mesh: MeshLike) -> Result: ...

    @overload
    def __call__(self, mesh: Sequence[MeshLike]) -> list[Result]: ...

    def __call__(self, mesh: "MeshLike | Sequence[MeshLike]") -> Result | list[Result]:
        convert = self._result_by_methods if self._replaces(*_STAGE_METHODS) else self._results
        if is_mesh_list(mesh):
            return self._converter(convert, alone=self).each(cast(Sequence[MeshLike], mesh))
        return self._converter(convert).one(cast(MeshLike, mesh))

    # The main job

    def _run(self, batch: Batch, clock: Stopwatch) -> tuple[Distances, Surfaces]:
        distances = self._distances(self._on_own_voxels(batch), clock)
        with clock.stage("surface"):
            surfaces = stages.extract_surfaces(distances, self._method)
            if self._goal.is_set:
                surfaces = stages.simplify_surfaces(surfaces, self._goal)
        return distances, self._with_look(surfaces, clock)

    def _distances(self, batch: Batch, clock: Stopwatch) -> Distances:
        with clock.stage("voxels"):
            solids = stages.find_solids(batch, self._options)
        with clock.stage("dual"):
            samples = stages.sample_corners(solids)
        with clock.stage("sdf"):
            return stages.measure_distances(samples, self._method)

    def _repaired(self, batch: Batch, clock: Stopwatch) -> Surfaces:
        with clock.stage("surface"):
            surfaces = stages.repair_surfaces(batch, *cast(_Repairs, self._repairs))
        return self._with_look(surfaces, clock)

    def _with_look(self, surfaces: Surfaces, clock: Stopwatch) -> Surfaces:
        if self._keep_colors:
            with clock.stage("colors"):
                surfaces = stages.color_surfaces(surfaces)
        if self._texture_size:
            with clock.stage("texture"):
                surfaces = stages.texture_surfaces(surfaces, self._texture_size)
        return surfaces

    def _on_own_voxels(self, batch: Batch) -> Batch:
        """With the voxels that the tolerance needs, if it is to choose them."""
        if not self._chooses_voxels or self._repairs:
            return batch
        meshes = [mesh._arrays for mesh in batch.meshes]
        lattices = [self._spacing.for_tolerance(each, cast(float, self._tolerance)).lattice(each) for each in meshes]
        return Batch(batch.meshes, lattices)

    # What callers get of it

    def _surfaces(self, meshes: Sequence[Mesh], lattices: Sequence[Lattice]) -> list[Mesh]:
        batch = Batch(meshes, lattices)
        clock = Stopwatch(meshes[0].device, self._progress)
        surfaces = self._repaired(batch, clock) if self._repairs else self._run(batch, clock)[1]
        if self._keeps_look:  # no result will show these notes
            for note in filter(is_about_side_file, meshes[0].notes):
                logging.getLogger("warpvdb").warning("warpvdb: %s", note)
        return surfaces.meshes

    def _results(self, meshes: Sequence[Mesh], lattices: Sequence[Lattice]) -> list[Result]:
        clock = Stopwatch(meshes[0].device, self._progress)
        batch = Batch(meshes, lattices)
        if self._repairs:
            distances = self._distances(batch, clock)
            reports = self._repair_reports(batch, clock)
        else:
            distances, surfaces = self._run(batch, clock)
            reports = self._reports_on(surfaces, distances.findings)
        rows = zip(distances.cells_of_each(), distances.fields, strict=True)
        return _as_results([(cells, sdf.grid, sdf) for cells, sdf in rows], reports, clock)

    def _reports(self, meshes: Sequence[Mesh], lattices: Sequence[Lattice]) -> list[Report]:
        """The results without their grids, which a repair would have to make for their sake alone."""
        clock = Stopwatch(meshes[0].device, self._progress)
        if self._repairs:
            return self._repair_reports(Batch(meshes, lattices), clock)
        distances, surfaces = self._run(Batch(meshes, lattices), clock)
        return self._reports_on(surfaces, distances.findings)

    def _repair_reports(self, batch: Batch, clock: Stopwatch) -> list[Report]:
        findings = [Findings(notes=mesh.notes) for mesh in batch.meshes]  # the repair's own notes tell the rest
        return self._reports_on(self._repaired(batch, clock), findings)

    def _reports_on(self, surfaces: Surfaces, findings: list[Findings]) -> list[Report]:
        method = self._method or _defaults.METHOD
        intent = Intent(self._options, self._max_faces, method, self._tolerance, self._repairs is not None)
        reports = []
        rows = zip(
            surfaces.meshes, surfaces.notes, findings, surfaces.batch.meshes, surfaces.batch.lattices, strict=True
        )
        for surface, notes, found, source, lattice in rows:
            if source._has_colors and not (self._keeps_look or surface._has_colors):
                notes = (*notes, _UNPAINTED)
            if notes:
                found = replace(found, notes=(*found.notes, *notes))
            reports.append(Report(surface, found, lattice.voxel_size, Source(source._arrays, intent)))
        return reports

    def _converter(
        self,
        convert: Callable[[Sequence[Mesh], Sequence[Lattice]], list[_T]],
        alone: Callable[[MeshLike], _T] | None = None,
    ) -> Converter[_T]:
        watched = self._progress is not None or self._replaces("__call__", *_STAGE_METHODS)
        batched = self._options.takes_batches and not (watched or self._chooses_voxels or self._keeps_look)
        joins_batch = self._options.stays_near
        textures = self._keeps_look or bool(self._repairs and self._chooses_voxels)
        return Converter(self._spacing, self._device, convert, batched, alone, textures, joins_batch)

    @property
    def _goal(self) -> Goal:
        return Goal(self._max_faces, self._tolerance, self._min_part).for_voxels()

    @property
    def _keeps_look(self) -> bool:
        return self._keep_colors or self._texture_size is not None

    # The stages one by one, for users to call or to replace

    def voxels(self, mesh: MeshLike) -> Grid:
        """The cells that the closed surface passes through, caps over holes included."""
        mesh = as_mesh(mesh, self._device)
        batch = self._on_own_voxels(Batch([mesh], [self._spacing.lattice(mesh._arrays)]))
        return self._solids(batch).cells._in(mesh._frame)

    def dual(self, voxels: Grid) -> Grid:
        """The cells' corners."""
        return _require(voxels, Grid, "voxels").dual()

    def sdf(self, mesh: MeshLike, dual: Grid) -> Field:
        """Signed distances to the mesh's solid at the voxels of `dual`, which may be any grid of cubic voxels."""
        sizes = _require(dual, Grid, "dual")._voxel_size[0].tolist()
        if dual.batched or max(sizes) - min(sizes) > 1e-9 * sizes[0]:
            raise InputError(f"dual must be one grid of cubic voxels, not {dual}")
        lattice = Lattice(sizes[0], tuple(dual._origin[0].tolist()))
        solids = self._solids(Batch([as_mesh(mesh, dual.device)], [lattice]))
        distances = stages.measure_distances(Samples(solids, dual), self._method)
        distances.field._guide = distances.guides[0]
        distances.field._thin = distances.thin[0]
        return distances.field

    def surface(self, sdf: Field) -> Mesh:
        """The zero level of the distances, within the face budget and the tolerance if there are any."""
        if _require(sdf, Field, "sdf")._guide is None:
            method = cast(Method, self._method or _defaults.METHOD)
            return cast(Mesh, sdf.surface(0.0, method))._lightened(self._goal)
        return stages.surface_of(sdf, self._method)._lightened(self._goal)

    def _solids(self, batch: Batch) -> Solids:
        """For one mesh."""
        found = _found_in_call.get()
        for options, solids in found or ():
            is_same_mesh = solids.batch.meshes[0]._arrays is batch.meshes[0]._arrays
            if is_same_mesh and options == self._options and solids.batch.lattices == batch.lattices:
                return solids
        solids = stages.find_solids(batch, self._options)
        if found is not None:
            found[:] = [(self._options, solids)]
        return solids

    def _replaces(self, *names: str) -> bool:
        """Whether a subclass, or this object, has a method of its own for one of these."""
        return any(getattr(getattr(self, name), "__func__", None) is not _OWN_METHODS[name] for name in names)

    def _result_by_methods(self, meshes: Sequence[Mesh], _: Sequence[Lattice]) -> list[Result]:
        """For one mesh. A replaced stage may give anything that the next one takes."""
        (mesh,) = meshes
        clock = Stopwatch(mesh.device, self._progress)
        found: list[tuple[SolidOptions, Solids]] = []
        token = _found_in_call.set(found)
        try:
            with clock.stage("voxels"):
                voxels = self.voxels(mesh)
            with clock.stage("dual"):
                dual = self.dual(voxels)
            with clock.stage("sdf"):
                sdf = self.sdf(mesh, dual)
        finally:
            _found_in_call.reset(token)
        findings = found.pop()[1].findings() if found else [Findings()]
        with clock.stage("surface"):
            surface = self.surface(sdf)
        lattice = Lattice(float(voxels.voxel_size[0]), tuple(voxels.origin.tolist()))
        notes = surface.notes if self._tolerance is not None else ()
        surfaces = self._with_look(Surfaces(Batch(meshes, [lattice]), [surface], [notes]), clock)
        return _as_results([(voxels, dual, sdf)], self._reports_on(surfaces, findings), clock)


_STAGE_METHODS = "voxels", "dual", "sdf", "surface"
_OWN_METHODS = {name: vars(Pipeline)[name] for name in ("__call__", *_STAGE_METHODS)}


def _as_results(parts: list[tuple[Grid, Grid, Field]], reports: list[Report], clock: Stopwatch) -> list[Result]:
    shares = {name: seconds / len(parts) for name, seconds in clock.seconds().items()}
    return [
        Result(voxels, dual, sdf, report.surface, dict(shares), report.findings, report.source)
        for (voxels, dual, sdf), report in zip(parts, reports, strict=True)
    ]


def _require(value: object, kind: type[_T], name: str) -> _T:
    if not isinstance(value, kind):
        raise InputError(f"{name} must be a {kind.__name__}, not {type(value).__name__}")
    return value
