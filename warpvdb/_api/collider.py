"""Convex parts and mass properties, for simulators."""

# A path is a sequence of strings too. The first overload takes it, as the code does.
# mypy: disable-error-code="overload-overlap"

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass, field
from functools import cached_property
from itertools import pairwise
from typing import TYPE_CHECKING, TypedDict, Unpack, cast, overload

import numpy as np
import warp as wp

from warpvdb import _defaults
from warpvdb._api.lists import naming_mesh
from warpvdb._api.mesh import Mesh, as_mesh, is_mesh_list
from warpvdb._api.pipeline import Pipeline
from warpvdb._api.types import ArrayLike, Axis, Bounds, DeviceLike, MeshLike, Method, PathLike, Sign
from warpvdb._errors import Error, InputError, LimitError
from warpvdb._io.bodies.body import Body, Kind, Shape
from warpvdb._io.extras import import_extra
from warpvdb._io.meshes.data import MeshData, counted
from warpvdb._io.paths import as_path
from warpvdb._limits import MAX_PARTS
from warpvdb._mesh.measures import mass_properties
from warpvdb._mesh.model import Model
from warpvdb._mesh.survey import survey
from warpvdb._mesh.triangle_mesh import TriangleMesh, split_meshes
from warpvdb._names import public
from warpvdb._repair.options import RepairOptions
from warpvdb._runtime.intake import finite_number, flag, whole_number
from warpvdb._runtime.memory import part as rows_of
from warpvdb._runtime.memory import upload
from warpvdb._runtime.shown import Shown
from warpvdb._solid.lattice import Spacing
from warpvdb._solid.options import SolidOptions

if TYPE_CHECKING:
    from PIL.Image import Image

    from warpvdb._collider.decompose import Decomposition

_BATCH_MESHES = 64
_BATCH_FACES = 2**21


class _SurfaceKeywords(TypedDict, total=False):
    resolution: int | None
    voxel_size: float | None
    sign: Sign
    offset: float
    fill_cavities: bool
    method: Method | None
    close_gaps: float | None
    thickness: float | None
    bounds: Bounds | None
    device: DeviceLike


@public
@dataclass(frozen=True, eq=False, repr=False)
class Collider(Shown):
    """A rigid body for a simulator. Make one with `Collider.from_mesh`."""

    parts: list[Mesh]
    """Convex meshes that cover the solid."""
    surface: Mesh
    """The solid's closed surface: the repaired input."""
    mass: float
    """In kilograms. A mesh of unknown unit counts as being in metres."""
    center_of_mass: np.ndarray
    """In metres, along the mesh's own axes."""
    inertia: np.ndarray
    """(3, 3) in kg m², about the centre of mass. Like the mass, it is the surface's and not the parts'."""
    # One that was put together by hand, or pickled by 0.1.0, has these defaults, and measures its error when asked.
    notes: tuple[str, ...] = field(default=(), init=False)
    """Says so if `max_parts` left the error above the `tolerance`."""
    _visual: Mesh | None = field(default=None, init=False)
    _goal: float = field(default=0.0, init=False)

    @classmethod
    def from_mesh(
        cls,
        mesh: MeshLike,
        max_parts: int | None = None,
        *,
        max_vertices: int = _defaults.MAX_PART_VERTICES,
        tolerance: float | None = None,
        density: float | None = None,
        mass: float | None = None,
        **pipeline_options: Unpack[_SurfaceKeywords],
    ) -> Collider:
        """The arguments are those of `convex_parts`, and one of these two.

        Args:
            density: in kg/m³; water's by default.
            mass: in kilograms.
        """
        maker = ColliderMaker(max_parts, max_vertices, tolerance, density, mass, pipeline_options)
        return maker.one(as_mesh(mesh, pipeline_options.get("device"), textures=True))

    @property
    def error(self) -> float:
        """How far the parts reach from the solid, in the mesh's units. It is measured on the parts as they are."""
        return max(self._errors)

    @cached_property
    def _errors(self) -> list[float]:
        from warpvdb._collider.decompose import errors_of

        return errors_of(self.surface._arrays, [part.vertices.numpy() for part in self.parts])

    def save(self, path: PathLike, *, name: str | None = None, free: bool = False) -> None:
        """Write MJCF (.xml), .urdf or USD Physics (.usd, .usda, .usdc), or .obj or .glb with an object for each part.

        The first three are in metres with z up, and may have files beside them. A mesh of unknown unit is taken to be
        in metres, unless it is over 10 m long: that is an `InputError`. The model appears last, so it is whole or not
        there.

        Args:
            name: the body's; by default the file's.
            free: the body moves. Otherwise it stays where it is put.
        """
        from warpvdb._io.bodies.files import write_body

        path = as_path(path)
        body = Body(
            path.stem if name is None else str(name),
            self._shapes,
            (self._visual or self.surface)._data,
            self.mass,
            self.center_of_mass,
            self.inertia,
            self.surface._frame,
            self.surface.bounds,
            flag(free, "free"),
        )
        write_body(path, body)

    def _shapes(self, kinds: Collection[Kind]) -> list[Shape]:
        """The parts, as primitives of these kinds where that keeps within the goal. A ball may have several parts."""
        meshes = [_shape_of(part) for part in self.parts]
        if not kinds or not self._goal:
            return [*meshes]
        from warpvdb._collider.primitives import primitive_around

        surface = self.surface
        volume = mass_properties(surface.vertices, surface.faces, surface.bounds).volume
        whole = primitive_around(surface.vertices.numpy().astype(np.float64), self._goal, volume)
        if whole and whole.kind in kinds:
            return [whole]
        shapes: list[Shape] = []
        for mesh, error in zip(meshes, self._errors, strict=True):
            found = error < self._goal and primitive_around(mesh.vertices.astype(np.float64), self._goal - error)
            shapes.append(found if found and found.kind in kinds else mesh)
        return shapes

    def preview(
        self,
        path: PathLike | None = None,
        size: int = _defaults.PREVIEW_SIZE,
        *,
        view: ArrayLike | None = None,
        up: Axis | None = None,
        box: ArrayLike | Mesh | None = None,
    ) -> Image:
        """A picture of the parts, each in its own colour. The options are those of `Mesh.preview`."""
        from warpvdb._io.bodies.files import colored_parts

        whole = colored_parts([_shape_of(part) for part in self.parts])
        painted = Mesh(
            whole.vertices, whole.faces, self.surface.device, attributes=whole.attributes, up=self.surface.up
        )
        return painted.preview(path, size, view=view, up=up, box=box)

    def __repr__(self) -> str:
        return f"Collider({counted(len(self.parts), 'part')}, mass {self.mass:.6g})"


def _shape_of(mesh: Mesh) -> MeshData:
    return MeshData(mesh.vertices.numpy(), mesh.faces.numpy(), frame=mesh._frame)


def _longest_side(mesh: Mesh) -> float:
    return float(np.ptp(mesh.bounds, axis=0).max())


def _has_room(batch: Sequence[Mesh], mesh: Mesh) -> bool:
    faces = mesh.num_faces + sum(each.num_faces for each in batch)
    return len(batch) < _BATCH_MESHES and faces <= _BATCH_FACES and mesh.device == batch[0].device


def _uploaded(hulls: Sequence[tuple[np.ndarray, np.ndarray]], device: wp.Device) -> list[TriangleMesh]:
    """They share memory. Each is float32 unless that would lose its shape."""
    vertices, faces = (np.concatenate(each) for each in zip(*hulls, strict=True))
    vertex_starts, face_starts = np.cumsum([(0, 0), *(tuple(map(len, hull)) for hull in hulls)], axis=0).T.tolist()
    wide = split_meshes(
        upload(vertices, wp.float64, device), upload(faces, wp.int32, device), vertex_starts, face_starts
    )
    with np.errstate(over="ignore"):
        narrow = upload(vertices.astype(np.float32), wp.float32, device)
    surveys = survey([(each.vertices, each.faces) for each in wide])
    return [
        TriangleMesh(rows_of(narrow, *rows), mesh.faces) if found.fits_float32 else mesh
        for mesh, found, rows in zip(wide, surveys, pairwise(vertex_starts), strict=True)
    ]


class ColliderMaker:
    """Checked options, and the work. A collider's `surface.notes` say what was repaired."""

    def __init__(
        self,
        max_parts: int | None,
        max_vertices: int,
        tolerance: float | None,
        density: float | None,
        mass: float | None,
        options: _SurfaceKeywords,
    ) -> None:
        self._tolerance = None if tolerance is None else finite_number(tolerance, "tolerance", positive=True)
        self._must_meet = max_parts is None and tolerance is not None
        if max_parts is None:
            max_parts = MAX_PARTS if self._must_meet else _defaults.MAX_PARTS
        self._max_parts = whole_number(max_parts, "max_parts", 1)
        if self._max_parts > MAX_PARTS:
            raise LimitError(f"max_parts is {max_parts:,} and the limit is {MAX_PARTS:,}")
        self._max_vertices = whole_number(max_vertices, "max_vertices", 4)
        if density is not None and mass is not None:
            raise InputError("give a density or a mass, not both")
        self._density = _defaults.DENSITY if density is None else finite_number(density, "density", positive=True)
        self._mass = None if mass is None else finite_number(mass, "mass", positive=True)
        import_extra("scipy", "collider", "making convex parts")

        self._options = options.copy()
        self._options["method"] = options.get("method") or "fitted"
        if options.get("resolution") is None and options.get("voxel_size") is None:
            self._options["resolution"] = _defaults.COLLIDER_RESOLUTION
        self._thickness = options.get("thickness")
        if self._thickness is not None and options.get("sign") != "shell":  # only the repair has use for it then
            self._thickness = finite_number(self._options.pop("thickness"), "thickness", positive=True)  # type: ignore[arg-type]
        self._pipeline = Pipeline(**self._options)

    def one(self, mesh: Mesh) -> Collider:
        return self.each([mesh], lambda _: naming_mesh(None))[0]

    def each(
        self, given: Sequence[MeshLike], naming: Callable[[int], AbstractContextManager[None]] = naming_mesh
    ) -> list[Collider]:
        """`naming` makes an error say which mesh it is about."""
        from warpvdb._collider.decompose import decompose

        made: list[Collider] = []
        for batch in self._batches(given, naming):
            goals = [self._tolerance or _defaults.COLLIDER_ERROR * _longest_side(solid) for _, solid in batch]
            surfaces = [solid._arrays for _, solid in batch]
            results = decompose(surfaces, goals, self._max_parts, self._max_vertices, must_meet=self._must_meet)
            for (mesh, solid), goal, result in zip(batch, goals, results, strict=True):
                with naming(len(made)):
                    made.append(self._collider(mesh, solid, goal, result))
        return made

    def _batches(
        self, given: Sequence[MeshLike], naming: Callable[[int], AbstractContextManager[None]]
    ) -> Iterator[list[tuple[Mesh, Mesh]]]:
        """Meshes on one device, each with its solid's surface."""
        batch: list[Mesh] = []
        first = 0
        for number, entry in enumerate(given):
            with naming(number):
                mesh = as_mesh(entry, self._options.get("device"))
            if batch and not _has_room(batch, mesh):
                yield from self._with_solids(batch, first, naming)
                batch = []
                first = number
            batch.append(mesh)
        yield from self._with_solids(batch, first, naming)

    def _with_solids(
        self, meshes: list[Mesh], first: int, naming: Callable[[int], AbstractContextManager[None]]
    ) -> Iterator[list[tuple[Mesh, Mesh]]]:
        """In several batches, if the solids have too many faces for one."""
        solids: list[Mesh] = []
        if len(meshes) > 1:
            with suppress(Error):  # one at a time they may fit, or else show which is at fault
                solids = self._solids_of(meshes)
        for number in range(len(solids), len(meshes)):
            with naming(first + number):
                solids += self._solids_of([meshes[number]])
        begin = 0
        for end in range(1, len(solids) + 1):
            if end == len(solids) or not _has_room(solids[begin:end], solids[end]):
                yield list(zip(meshes[begin:end], solids[begin:end], strict=True))
                begin = end

    def _solids_of(self, meshes: Sequence[Mesh]) -> list[Mesh]:
        """Repair is exact. Voxels are only for a surface that is meant to move, or a method asked for by name."""
        from warpvdb._repair.job import repair_models  # the other commands do not wait for its kernels to be parsed

        options = self._pipeline._options
        voxels = [self._pipeline._spacing.lattice(mesh._arrays).voxel_size for mesh in meshes]
        needs_voxels = list(map(self._needs_voxels, voxels))
        exact = [k for k, needs in enumerate(needs_voxels) if not needs or self._thickness != options.thickness]
        models = [Model(meshes[k]._arrays) for k in exact]
        solids = list(meshes)
        outcomes = repair_models(models, [self._repair_options(meshes[k], voxels[k]) for k in exact])
        for k, outcome in zip(exact, outcomes, strict=True):
            solids[k] = meshes[k]._derived(outcome.model.arrays, notes=outcome.notes)
        for k, mesh in enumerate(meshes):
            if needs_voxels[k] and solids[k].num_faces:
                result = self._pipeline(solids[k])
                solids[k] = mesh._derived(result.surface._arrays, notes=result.findings.sentences())
            if not solids[k].num_faces:
                cause = f"an offset of {options.offset:g} leaves" if options.offset < 0 else "these options leave"
                raise InputError(f"{cause} nothing inside, so there is nothing to cover")
        return solids

    def _needs_voxels(self, voxel: float) -> bool:
        options = self._pipeline._options
        is_thick_shell = options.sign == "shell" and options.shell_radius(voxel) >= _defaults.SHELL_THICKNESS / 2
        return is_thick_shell or bool(options.offset) or self._options["method"] != "fitted"

    def _repair_options(self, mesh: Mesh, voxel: float) -> RepairOptions:
        options = self._pipeline._options
        repair_voxel = Spacing.checked(None, None).lattice(mesh._arrays).voxel_size
        gaps = options.close_gaps and options.close_gaps * voxel / repair_voxel
        return RepairOptions(SolidOptions(options.sign, 0.0, options.fill_cavities, gaps), self._thickness)

    def _collider(self, mesh: Mesh, solid: Mesh, goal: float, result: Decomposition) -> Collider:
        notes = []
        if self._tolerance and max(result.errors) > self._tolerance:
            reached = f"{counted(len(result.hulls), 'part')} reached an error of {max(result.errors):.3g}"
            if self._must_meet:
                raise LimitError(
                    f"tolerance={goal:g} cannot be met: {reached}; raise it, or give max_parts to take what is reached"
                )
            notes.append(f"tolerance={goal:g} was not met: with max_parts={self._max_parts:,}, {reached}.")
        parts = _uploaded(result.hulls, solid.device)
        _, volume, center, inertia = mass_properties(solid.vertices, solid.faces, solid.bounds)
        unit = solid.unit or 1.0
        mass = self._mass or self._density * volume * unit**3
        collider = Collider(
            [*map(solid._derived, parts)], solid, mass, center * unit, mass / volume * inertia * unit**2
        )
        vars(collider).update(notes=tuple(notes), _visual=mesh, _goal=goal, _errors=result.errors)
        return collider


@overload
def convex_parts(
    mesh: MeshLike,
    max_parts: int | None = ...,
    *,
    max_vertices: int = ...,
    tolerance: float | None = ...,
    **pipeline_options: Unpack[_SurfaceKeywords],
) -> list[Mesh]: ...


@overload
def convex_parts(
    mesh: Sequence[MeshLike],
    max_parts: int | None = ...,
    *,
    max_vertices: int = ...,
    tolerance: float | None = ...,
    **pipeline_options: Unpack[_SurfaceKeywords],
) -> list[list[Mesh]]: ...


def convex_parts(
    mesh: MeshLike | Sequence[MeshLike],
    max_parts: int | None = None,
    *,
    max_vertices: int = _defaults.MAX_PART_VERTICES,
    tolerance: float | None = None,
    **pipeline_options: Unpack[_SurfaceKeywords],
) -> list[Mesh] | list[list[Mesh]]:
    """Convex meshes that cover the mesh's solid, and little else. It needs the extra `collider`.

    A list goes through in batches, and each mesh gets what it would get alone.

    Args:
        max_parts: 32 by default, or with a `tolerance` as many as that takes, up to 1,024. There are fewer if the
            error is small enough sooner.
        max_vertices: of each part. A part that needs more grows a little, so that it still covers.
        tolerance: how far the parts may reach from the solid, in world units; by default 1% of the longest side.
            Alone, it is met or is a `LimitError`. It gives way to `max_parts`, and the parts' `notes` then say so.
        pipeline_options: those of `Pipeline`. The solid is that of `repair`, and sheets get `thickness`. Voxels, 128
            by default, serve only `offset`, `close_gaps`, `sign="shell"` and a `method` other than "fitted".
    """
    maker = ColliderMaker(max_parts, max_vertices, tolerance, None, None, pipeline_options)

    def parts_of(collider: Collider) -> list[Mesh]:
        return [part._derived(part._arrays, notes=collider.notes) for part in collider.parts]

    if is_mesh_list(mesh):
        return [parts_of(each) for each in maker.each(cast(Sequence[MeshLike], mesh))]
    return parts_of(maker.one(as_mesh(mesh, pipeline_options.get("device"))))
