"""Point clouds: reading them, and the solid that they lie on."""

from __future__ import annotations

import os
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import warp as wp

from warpvdb._api.field import Field
from warpvdb._api.grid import Grid
from warpvdb._api.lists import grid_on
from warpvdb._api.types import ArrayLike, Axis, DeviceLike, PathLike
from warpvdb._defaults import BAND, PREVIEW_BACKGROUND, PREVIEW_SIZE, PREVIEW_UP
from warpvdb._io.meshes.data import counted
from warpvdb._io.paths import as_path
from warpvdb._names import public
from warpvdb._runtime.devices import choose_device
from warpvdb._runtime.intake import as_array, as_positions
from warpvdb._runtime.memory import full
from warpvdb._runtime.shown import Shown
from warpvdb._solid.lattice import Spacing

if TYPE_CHECKING:
    from PIL.Image import Image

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


def load_points(path: PathLike, device: DeviceLike = None) -> PointCloud:
    """Read the `points`, `normals` and `colors` of a .ply, .xyz or .npy file, also gzipped. What it lacks is None."""
    from warpvdb._io.points.files import read_points

    device = choose_device(device)
    points, normals, colors, notes = read_points(as_path(path))
    others = (None if each is None else as_array(each, "values", wp.float32, device) for each in (normals, colors))
    return PointCloud(as_positions(points, "points", device), next(others), next(others), tuple(notes))


def points_to_sdf(
    points: ArrayLike | PointCloud | PathLike,
    normals: ArrayLike | None = None,
    resolution: int | None = None,
    *,
    voxel_size: float | None = None,
    device: DeviceLike = None,
) -> Field:
    """A distance `Field` of the solid on whose surface the points lie, three voxels to each side. It is closed.

    Noise is averaged, stray points are left out, and what was not scanned is capped.

    Args:
        points: (N, 3), or a `PointCloud` or the path of one, which brings its own normals.
        normals: (N, 3) of any length, pointing out of the solid. Without them they are estimated.
        resolution: voxels along the longest side of the points' box, strays aside; 256 by default.
    """
    return reconstructed(points, normals, Spacing.checked(resolution, voxel_size), device)[0]


def reconstructed(
    points: ArrayLike | PointCloud | PathLike, normals: ArrayLike | None, spacing: Spacing, device: DeviceLike
) -> tuple[Field, list[str]]:
    """The field, and what was done to the points, in sentences."""
    from warpvdb._sensors.points.reconstruct import reconstruct

    if isinstance(points, str | os.PathLike):
        points = load_points(points, choose_device(device, normals))
    if isinstance(points, PointCloud):
        normals = points.normals if normals is None else normals
        points = points.points
    device = choose_device(device, points, normals)
    positions = as_positions(points, "points", device)
    directions = None if normals is None else as_array(normals, "normals", wp.float32, device, tuple(positions.shape))
    leaves, distances, lattice, cloud = reconstruct(positions, directions, spacing)
    notes = ["The normals were estimated."] * (not cloud.has_normals)
    if cloud.unusable:
        notes.append(f"Left out, for lack of a finite position or normal: {counted(cloud.unusable, 'point')}.")
    if cloud.strays:
        notes.append(f"Left out as strays: {counted(cloud.strays, 'point')}.")
    return Field._wrap(grid_on(leaves, [lattice]), distances, BAND * lattice.voxel_size, "distance"), notes
