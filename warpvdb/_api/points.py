"""Point clouds: reading them, and the solid that they lie on."""

from __future__ import annotations

import os
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, cast

import numpy as np
import warp as wp

from warpvdb._api.bvh import BVH
from warpvdb._api.field import Field
from warpvdb._api.grid import Grid
from warpvdb._api.lists import grid_on
from warpvdb._api.mesh import Mesh
from warpvdb._api.types import ArrayLike, Axis, DeviceLike, PathLike
from warpvdb._defaults import BAND, PREVIEW_BACKGROUND, PREVIEW_SIZE, PREVIEW_UP
from warpvdb._errors import InputError
from warpvdb._grid.arguments import brief, on_host
from warpvdb._io.meshes.data import counted
from warpvdb._io.paths import as_path
from warpvdb._limits import POINTS_KEPT
from warpvdb._lod.goal import Goal
from warpvdb._names import public
from warpvdb._runtime.devices import choose_device
from warpvdb._runtime.intake import as_array, as_positions, flag, view, whole_number
from warpvdb._runtime.memory import full
from warpvdb._runtime.shown import Shown
from warpvdb._solid.lattice import Spacing

if TYPE_CHECKING:
    from PIL.Image import Image

    from warpvdb._sensors.points.fit import PointFit
    from warpvdb._sensors.points.reconstruct import Reconstruction

_DOTS_ACROSS = 200


@public
@dataclass(frozen=True, eq=False)
class PointCloud(Shown):
    """What `load_points` read, as Warp arrays."""

    points: wp.array
    """(N, 3) float32, or float64 where the file has text or doubles."""
    normals: wp.array | None = None
    """(N, 3) float32, as they were written."""
    colors: wp.array | None = None
    """(N, 4) float32 RGBA from 0 to 1, as a mesh's "color"."""
    notes: tuple[str, ...] = ()
    """What was left out, in sentences."""
    viewpoint: wp.array | None = None
    """Where the scanner stood, if the file says: (3,) float64, or (N, 3) where there were several."""

    def preview(
        self,
        path: PathLike | None = None,
        size: int = PREVIEW_SIZE,
        *,
        view: ArrayLike | None = None,
        up: Axis = PREVIEW_UP,
        background: str | None = PREVIEW_BACKGROUND,
    ) -> Image:
        """The points as small cubes, without the outermost thousandth; see `Mesh.preview`."""
        points = self.points.numpy()
        low, high = np.quantile(points, [0.001, 0.999], axis=0)
        side = float((high - low).max()) or 1.0
        shown = points[(np.abs(points - (low + high) / 2) <= (high - low) / 2 + side / 20).all(axis=1)] - low
        dots = Grid.from_points(shown, side / _DOTS_ACROSS, device=self.points.device)
        return dots.preview(path, size, view=view, up=up, background=background)

    def _colors_at(self, vertices: wp.array, voxel_size: float) -> wp.array:
        """Splats the colours from coarse to fine, so that a cap takes those of its rim."""
        from warpvdb._sensors.points.colors import blend_over

        assert self.colors is not None
        device, (low, high) = vertices.device, np.quantile(vertices.numpy(), [0, 1], axis=0)
        colors = full((vertices.shape[0], 4), 1.0, wp.float32, device)
        ones, sizes = full(self.points.shape[0], 1.0, wp.float32, device), [voxel_size]
        while sizes[-1] < (high - low).max():
            sizes.append(3 * sizes[-1])
        for size in reversed(sizes):
            grid = Grid.from_points(vertices, size, low).dilate(1)
            blend_over(colors, *(grid.splat(self.points, each).sample(vertices) for each in (self.colors, ones)))
        return colors


def load_points(path: PathLike, device: DeviceLike = None, *, max_points: int | None = None) -> PointCloud:
    """Read a .las, .laz, .e57, .pcd, .ply or .npy file, or a table such as .xyz. What it lacks is None.

    Args:
        max_points: a larger cloud is thinned where it is densest. LAS, LAZ and E57 are thinned as they are read.
    """
    from warpvdb._io.points.files import read_points

    device = choose_device(device)
    most = None if max_points is None else whole_number(max_points, "max_points", 1)
    data = read_points(as_path(path), most)
    return PointCloud(
        points=as_positions(data.points, "points", device),
        normals=None if data.normals is None else as_array(data.normals, "normals", wp.float32, device),
        colors=None if data.colors is None else as_array(data.colors, "colors", wp.float32, device),
        notes=tuple(data.notes),
        viewpoint=None if data.viewpoint is None else as_array(data.viewpoint, "viewpoint", wp.float64, device),
    )


def points_to_sdf(
    points: ArrayLike | PointCloud | PathLike,
    normals: ArrayLike | None = None,
    resolution: int | None = None,
    *,
    voxel_size: float | None = None,
    viewpoint: ArrayLike | None = None,
    device: DeviceLike = None,
) -> Field:
    """A distance `Field` of the solid on whose surface the points lie, three voxels to each side. It is closed.

    Noise is averaged, stray points are left out, and what was not scanned is capped.

    Args:
        points: (N, 3), or a `PointCloud` or the path of one, which brings its own normals and viewpoint.
        normals: (N, 3) of any length. Wrong signs are mended, and those that are missing or zero are estimated.
        resolution: voxels along the longest side of the points' box, strays aside; 256 by default.
        viewpoint: where the scanner stood: (3,), or (N, 3) for each point. Inside a closed cloud, it makes that a room.
    """
    return Reconstructed.of(points, normals, viewpoint, Spacing.checked(resolution, voxel_size), device).field


def points_to_surface(
    points: ArrayLike | PointCloud | PathLike,
    normals: ArrayLike | None = None,
    resolution: int | None = None,
    *,
    closed: bool = True,
    voxel_size: float | None = None,
    viewpoint: ArrayLike | None = None,
    max_faces: int | None = None,
    tolerance: float | None = None,
    keep_colors: bool = False,
    device: DeviceLike = None,
) -> Mesh:
    """The surface through the points. Its `notes` say what was done, and if it is doubtful. See `points_to_sdf`.

    Args:
        closed: with False, there is a surface only where there are points.
        max_faces: simplify to at most so many faces.
        tolerance: simplify as far as stays within this distance.
        keep_colors: give the vertices the colours of a `PointCloud` or a file.
    """
    goal = Goal.checked(max_faces, tolerance)
    closed = flag(closed, "closed")
    keep_colors = flag(keep_colors, "keep_colors")
    made = Reconstructed.of(points, normals, viewpoint, Spacing.checked(resolution, voxel_size), device)
    return made.checked_surface(closed, goal, keep_colors)[0]


@dataclass(frozen=True)
class Reconstructed:
    """A cloud's field, with what it takes to trim its surface and to check that against the points."""

    cloud: PointCloud
    field: Field
    steps: Reconstruction

    @classmethod
    def of(
        cls,
        points: ArrayLike | PointCloud | PathLike,
        normals: ArrayLike | None,
        viewpoint: ArrayLike | None,
        spacing: Spacing,
        device: DeviceLike,
    ) -> Reconstructed:
        from warpvdb._sensors.points.cloud import Scan
        from warpvdb._sensors.points.reconstruct import reconstruct

        if isinstance(points, str | os.PathLike):
            own_rows = normals is not None or (viewpoint is not None and view(viewpoint, "viewpoint").ndim > 1)
            points = load_points(points, choose_device(device, normals), max_points=None if own_rows else POINTS_KEPT)
        if not isinstance(points, PointCloud):
            points = PointCloud(as_positions(points, "points", choose_device(device, points, normals)))
        normals = points.normals if normals is None else normals
        viewpoint = points.viewpoint if viewpoint is None else viewpoint
        device = choose_device(device, points.points, normals)
        positions = as_positions(points.points, "points", device)
        shape = tuple(positions.shape)
        directions = None if normals is None else as_array(normals, "normals", wp.float32, device, shape)
        scan = Scan(positions, directions, None, None)
        if viewpoint is not None and view(viewpoint, "viewpoint").ndim > 1:
            scan = scan._replace(viewpoints=as_array(viewpoint, "viewpoint", wp.float64, device, shape))
        elif viewpoint is not None:
            scan = scan._replace(viewpoint=checked_viewpoint(viewpoint))
        steps = reconstruct(scan, spacing)
        grid = grid_on(steps.leaves, [steps.lattice])
        field = Field._wrap(grid, steps.distances, BAND * steps.lattice.voxel_size, "distance")
        return cls(replace(points, points=positions), field, steps)

    def checked_surface(self, closed: bool, goal: Goal, keep_colors: bool) -> tuple[Mesh, PointFit]:
        from warpvdb._sensors.points.fit import measure_fit
        from warpvdb._sensors.points.support import on_points

        size = self.steps.lattice.voxel_size
        surface = cast(Mesh, self.field.surface())
        scanned, made_up = on_points(surface._arrays, self.steps)
        handles = 1 - (surface.num_vertices - surface.num_faces // 2) // 2  # by Euler, for one piece
        if not closed:
            surface = Mesh._of(scanned)
        if goal.is_set:
            surface = surface._lightened(goal, is_sound=closed)
        tree = BVH(surface)
        fit = measure_fit(
            self.cloud.points,
            lambda points: tree.closest(points).distance.numpy(),
            self.steps,
            made_up if closed else 0.0,
            handles,
            goal.tolerance or 0.0,
        )
        notes = [*self.cloud.notes, *self._notes(), *surface.notes, *fit.warnings]
        attributes = {}
        if keep_colors and self.cloud.colors is None:
            notes.append("It has no colours to keep.")
        elif keep_colors:
            attributes["color"] = self.cloud._colors_at(surface.vertices, size)
        return surface._derived(surface._arrays, attributes, notes=notes), fit

    def _notes(self) -> Iterator[str]:
        cloud = self.steps.cloud
        facing = self.steps.facing
        if cloud.normals_ignored:
            yield "The given normals do not fit the points, and were not used."
        if facing.estimated > 0.995:
            yield "The normals were estimated."
        elif facing.estimated >= 0.005:
            yield f"The normals were estimated on {facing.estimated:.0%} of the surface, which had none."
        if facing.turned >= 0.005:
            yield f"{facing.turned:.0%} of the given normals pointed into the solid, and were turned."
        if facing.is_room:
            yield "It was scanned from within, so it is a room and faces inward."
        if facing.is_ground:
            yield "It encloses nothing, and was taken for ground."
        if cloud.unusable:
            yield f"Left out, for lack of a finite position: {counted(cloud.unusable, 'point')}."
        if cloud.strays:
            yield f"Left out as strays: {counted(cloud.strays, 'point')}."


def checked_viewpoint(viewpoint: ArrayLike) -> np.ndarray:
    place = np.asarray(on_host(viewpoint, "viewpoint"), np.float64)
    if place.shape != (3,) or not np.isfinite(place).all():
        raise InputError(f"viewpoint must be three finite numbers, or three for each point, not {brief(viewpoint)}")
    return place
