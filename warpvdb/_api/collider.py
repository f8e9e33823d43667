"""Convex parts and mass properties, for simulators."""

# A path is a sequence of strings too. The first overload takes it, as the code does.
# mypy: disable-error-code="overload-overlap"

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, TypedDict, Unpack, overload

import numpy as np

from warpvdb import _defaults
from warpvdb._api.lists import Converter
from warpvdb._api.mesh import Mesh
from warpvdb._api.pipeline import Pipeline
from warpvdb._api.result import Result
from warpvdb._api.types import ArrayLike, Axis, Bounds, DeviceLike, MeshLike, Method, PathLike, Sign
from warpvdb._errors import InputError, LimitError
from warpvdb._io.extras import import_extra
from warpvdb._io.meshes.data import MeshData
from warpvdb._io.paths import as_path
from warpvdb._limits import MAX_PARTS
from warpvdb._mesh.intake import upload_mesh, validate
from warpvdb._mesh.measures import mass_properties
from warpvdb._names import public
from warpvdb._runtime.intake import finite_number, whole_number
from warpvdb._runtime.shown import Shown
from warpvdb._solid.lattice import Lattice
from warpvdb._solid.options import SolidOptions

if TYPE_CHECKING:
    from PIL.Image import Image

_MOST_OWN_FACES = 400_000  # of a sound input that is cut as it is; the voxels thin out a larger one
_VISUAL_FACES = 20_000  # a visual mesh with more is simplified
_VISUAL_TOLERANCE = 1e-3  # of its longest side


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
    """The solid's closed surface: the input if that is sound, else its fitted surface."""
    mass: float
    """In kilograms. A mesh of unknown unit counts as being in metres."""
    center_of_mass: np.ndarray
    """In metres, along the mesh's own axes."""
    inertia: np.ndarray
    """(3, 3) in kg m², about the centre of mass. Like the mass, it is the surface's and not the parts'."""

    @classmethod
    def from_mesh(
        cls,
        mesh: MeshLike,
        max_parts: int = _defaults.MAX_PARTS,
        *,
        max_vertices: int = _defaults.MAX_PART_VERTICES,
        tolerance: float | None = None,
        density: float = _defaults.DENSITY,
        **pipeline_options: Unpack[_SurfaceKeywords],
    ) -> Collider:
        """The arguments are those of `convex_parts`. `density` is in kg/m³; water's by default."""
        return ColliderMaker(max_parts, max_vertices, tolerance, density, pipeline_options).converter().one(mesh)[0]

    def save(self, path: PathLike, *, name: str | None = None) -> None:
        """Write .obj or .glb with an object for each part, or MJCF (.xml) or .urdf with mesh files beside it.

        MJCF and URDF are in metres with z up. A mesh of unknown unit is taken to be in metres, unless it is over 10 m
        long: that is an `InputError`. The model appears last, so it is whole or not there.
        `name` is the body's; by default the file's.
        """
        from warpvdb._io.meshes.colliders import Body, write_body

        path, parts = as_path(path), [_shape_of(part) for part in self.parts]
        name = path.name.partition(".")[0] if name is None else str(name)
        frame, bounds = self.surface._frame, self.surface.bounds
        write_body(path, Body(name, parts, self._visual, self.mass, self.center_of_mass, self.inertia, frame, bounds))

    def _visual(self) -> MeshData:
        if self.surface.num_faces <= _VISUAL_FACES:
            return _shape_of(self.surface)
        return _shape_of(self.surface.simplify(tolerance=_VISUAL_TOLERANCE * np.ptp(self.surface.bounds, axis=0).max()))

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
        from warpvdb._io.meshes.colliders import colored_parts

        whole = colored_parts([_shape_of(part) for part in self.parts])
        painted = Mesh(
            whole.vertices, whole.faces, self.surface.device, attributes=whole.attributes, up=self.surface.up
        )
        return painted.preview(path, size, view=view, up=up, box=box)

    def __repr__(self) -> str:
        return f"Collider({len(self.parts):,} parts, mass {self.mass:.6g})"


def _shape_of(mesh: Mesh) -> MeshData:
    return MeshData(mesh.vertices.numpy(), mesh.faces.numpy(), frame=mesh._frame)


class ColliderMaker:
    """Checked options, and the work. Beside each collider it gives the pipeline's result, if one was needed."""

    def __init__(
        self, max_parts: int, max_vertices: int, tolerance: float | None, density: float, options: _SurfaceKeywords
    ) -> None:
        self._max_parts = whole_number(max_parts, "max_parts", 1)
        if self._max_parts > MAX_PARTS:
            raise LimitError(f"max_parts is {max_parts:,} and the limit is {MAX_PARTS:,}")
        self._max_vertices = whole_number(max_vertices, "max_vertices", 4)
        self._tolerance = None if tolerance is None else finite_number(tolerance, "tolerance", positive=True)
        self._density = finite_number(density, "density", positive=True)
        import_extra("scipy", "collider", "making convex parts")
        own = options.copy()
        own["method"] = options.get("method") or "fitted"
        if options.get("resolution") is None and options.get("voxel_size") is None:
            own["resolution"] = _defaults.COLLIDER_RESOLUTION
        self._pipeline = Pipeline(**own)
        self._may_use_input = self._pipeline._options == SolidOptions() and own["method"] == "fitted"

    def converter(self) -> Converter[tuple[Collider, Result | None]]:
        return Converter(self._pipeline._spacing, self._pipeline._device, self._convert, batched=False)

    def _convert(self, meshes: Sequence[Mesh], lattices: Sequence[Lattice]) -> list[tuple[Collider, Result | None]]:
        from warpvdb._collider.decompose import decompose

        surface, result = meshes[0]._derived(meshes[0]._arrays), None
        shells = _closed_shells(surface, self._max_parts) if self._may_use_input else []
        if len(shells) != 1 or _crosses_itself(surface):  # else it is its solid's surface, which voxels could only blur
            (result,) = self._pipeline._results(meshes, lattices)
            surface = result.surface
        limits = self._max_parts, self._max_vertices, self._tolerance
        pieces = [shell._arrays for shell in shells] if len(shells) > 1 else []
        hulls = decompose(surface._arrays, pieces, lattices[0].voxel_size, *limits) if surface.num_faces else []
        if not hulls:
            raise InputError("these options leave nothing inside, so there is nothing to cover; try sign='auto'")
        parts = [upload_mesh(vertices, faces, surface.device) for vertices, faces in hulls]
        validate(parts)
        _, volume, center, inertia = mass_properties(surface.vertices, surface.faces, surface.bounds)
        unit = surface.unit or 1.0
        mass = self._density * volume * unit**3
        collider = Collider(
            [*map(surface._derived, parts)], surface, mass, center * unit, self._density * inertia * unit**5
        )
        return [(collider, result)]


def _closed_shells(mesh: Mesh, most: int) -> list[Mesh]:
    """Its connected parts, if they are few and each is closed and faces outward; else none."""
    if mesh.num_faces > _MOST_OWN_FACES:
        return []
    found = mesh.inspect()
    whole = found.closed and found.manifold and found.oriented and found.volume > 0 and found.components <= most
    if not whole or found.unused_vertices or found.duplicate_faces:
        return []
    if found.components == 1:
        return [mesh]
    shells = mesh.split()
    return shells if all(mass_properties(each.vertices, each.faces, each.bounds).volume > 0 for each in shells) else []


def _crosses_itself(mesh: Mesh) -> bool:
    from warpvdb._bvh.self_intersections import crossing_faces

    return crossing_faces(mesh._arrays) is not None


@overload
def convex_parts(
    mesh: MeshLike,
    max_parts: int = ...,
    *,
    max_vertices: int = ...,
    tolerance: float | None = ...,
    **pipeline_options: Unpack[_SurfaceKeywords],
) -> list[Mesh]: ...


@overload
def convex_parts(
    mesh: Sequence[MeshLike],
    max_parts: int = ...,
    *,
    max_vertices: int = ...,
    tolerance: float | None = ...,
    **pipeline_options: Unpack[_SurfaceKeywords],
) -> list[list[Mesh]]: ...


def convex_parts(
    mesh: MeshLike | Sequence[MeshLike],
    max_parts: int = _defaults.MAX_PARTS,
    *,
    max_vertices: int = _defaults.MAX_PART_VERTICES,
    tolerance: float | None = None,
    **pipeline_options: Unpack[_SurfaceKeywords],
) -> list[Mesh] | list[list[Mesh]]:
    """Convex meshes that cover the mesh's solid, and little else. It needs the extra `collider`.

    Args:
        max_parts: there are fewer if the parts are convex sooner.
        max_vertices: of each part. A part that needs more grows a little, so that it still covers.
        tolerance: stops cutting a part once its hull is about this near the surface, in world units.
        pipeline_options: those of `Pipeline`, by default "fitted" at resolution 128. A sound input is cut as it is.
    """
    made = ColliderMaker(max_parts, max_vertices, tolerance, _defaults.DENSITY, pipeline_options).converter()(mesh)
    return [collider.parts for collider, _ in made] if isinstance(made, list) else made[0].parts
