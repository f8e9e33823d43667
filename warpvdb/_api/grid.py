"""The public face of the leaf table. Methods check their arguments and hand the work to one module each."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, cast, get_args

import numpy as np
import warp as wp

from warpvdb import _defaults
from warpvdb._api.mesh import Mesh, as_mesh, framed_by, is_mesh_list
from warpvdb._api.types import (
    ArrayLike,
    Axis,
    Compression,
    Connectivity,
    DeviceLike,
    MeshLike,
    PathLike,
)
from warpvdb._errors import InputError
from warpvdb._grid import batches, cells, dense, morphology, regions, rows, sets, stored, volumes
from warpvdb._grid.arguments import as_batch, as_coordinates, brief, described, per_axis, voxels_per_grid, whole_numbers
from warpvdb._grid.builder import LEAF_BYTES
from warpvdb._grid.lattice import as_lattice, for_each_grid, grids_implied, whole_voxel_shift
from warpvdb._grid.leaves import Leaves
from warpvdb._grid.points import leaves_from_ijk, leaves_from_points
from warpvdb._grid.sparse_grid import SparseGrid
from warpvdb._grid.windows import Window, apply_windows, translate
from warpvdb._io.meshes.frames import UNKNOWN, Frame, Up
from warpvdb._io.paths import as_path
from warpvdb._io.volumes.data import Batch
from warpvdb._names import public
from warpvdb._runtime.devices import choose_device, device_if_here
from warpvdb._runtime.gradients import tracked
from warpvdb._runtime.intake import as_array, as_positions, one_of, view
from warpvdb._runtime.shown import Shown

if TYPE_CHECKING:
    from PIL.Image import Image

    from warpvdb._api.field import Field
    from warpvdb._grid.rays import RaySegments, VoxelHits

_CONNECTIVITIES = get_args(Connectivity)


@public
class Grid(Shown):
    """An immutable set of voxels, or a batch of such sets, each with its own voxel size and origin.

    Voxels are in NanoVDB's order, grid after grid: row i of a value array belongs to voxel i. Below, N is the number
    of voxels in all and B the number of grids. Factors, strides and paddings are one whole number or three.
    """

    _leaves: Leaves
    _voxel_size: np.ndarray  # (B, 3) float64
    _origin: np.ndarray  # (B, 3) float64
    _batched: bool
    _frame: Frame = UNKNOWN  # of the mesh that it was made from, for the surfaces that are made from it

    def __init__(self, *_: Any, **__: Any) -> None:
        raise InputError("make a Grid with Grid.from_ijk, from_points, from_mesh, from_box or from_dense")

    @classmethod
    def _wrap(cls, leaves: Leaves, voxel_size: Any, origin: Any, batched: bool = False) -> Grid:
        """A grid from trusted parts. A (B, 3) float64 voxel size or origin is kept, not copied."""
        grid = object.__new__(cls)
        grid._leaves, grid._batched, count = leaves, batched, leaves.num_grids
        grid._voxel_size, grid._origin = for_each_grid(voxel_size, count), for_each_grid(origin, count)
        return grid

    @classmethod
    def _of(cls, arrays: SparseGrid) -> Grid:
        grid = cls._wrap(arrays.leaves, arrays.voxel_size, arrays.origin, arrays.batched)
        grid._arrays = arrays
        return grid

    @cached_property
    def _arrays(self) -> SparseGrid:
        """What the packages below take."""
        return SparseGrid(self._leaves, self._voxel_size, self._origin, self._batched)

    def _with(self, leaves: Leaves, voxel_size: Any = None, origin: Any = None) -> Grid:
        size = self._voxel_size if voxel_size is None else voxel_size
        return self._wrap(leaves, size, self._origin if origin is None else origin, self._batched)._in(self._frame)

    def _in(self, frame: Frame) -> Grid:
        """This grid, which must be new, with that unit and axis."""
        self._frame = frame
        return self

    # Builders

    @classmethod
    def from_ijk(
        cls,
        ijk: ArrayLike,
        voxel_size: ArrayLike = 1.0,
        origin: ArrayLike = 0.0,
        *,
        batch: ArrayLike | None = None,
        num_grids: int | None = None,
        device: DeviceLike = None,
    ) -> Grid:
        """The voxels at integer coordinates (M, 3); duplicates are fine.

        `batch`, (M,), puts each row in a grid, and `num_grids` allows for empty ones at the end. `voxel_size` and
        `origin` are one number or three, or (B, 3) for a batch.
        """
        ijk = as_coordinates(ijk, "ijk", choose_device(device, ijk, batch))
        ids, size, start = _rows_to_grids(ijk, batch, num_grids, voxel_size, origin)
        return cls._wrap(leaves_from_ijk(ijk, ids, len(size)), size, start, batch is not None)

    @classmethod
    def from_points(
        cls,
        points: ArrayLike,
        voxel_size: ArrayLike,
        origin: ArrayLike = 0.0,
        *,
        batch: ArrayLike | None = None,
        num_grids: int | None = None,
        device: DeviceLike = None,
    ) -> Grid:
        """The voxel that holds each world position of (M, 3). The other arguments are those of `from_ijk`."""
        points = as_positions(points, "points", choose_device(device, points, batch))
        ids, size, start = _rows_to_grids(points, batch, num_grids, voxel_size, origin)
        return cls._wrap(leaves_from_points(points, ids, size, start, 0.5), size, start, batch is not None)

    @classmethod
    def from_nearest_voxels(
        cls,
        points: ArrayLike,
        voxel_size: ArrayLike,
        origin: ArrayLike = 0.0,
        *,
        batch: ArrayLike | None = None,
        num_grids: int | None = None,
        device: DeviceLike = None,
    ) -> Grid:
        """The eight voxels whose centres surround each point of (M, 3): all that trilinear sampling reads."""
        points = as_positions(points, "points", choose_device(device, points, batch))
        ids, size, start = _rows_to_grids(points, batch, num_grids, voxel_size, origin)
        return cls._wrap(cells.dual(leaves_from_points(points, ids, size, start, 0.0)), size, start, batch is not None)

    @classmethod
    def from_mesh(
        cls,
        mesh: MeshLike | Sequence[MeshLike],
        voxel_size: ArrayLike,
        origin: ArrayLike = 0.0,
        *,
        device: DeviceLike = None,
    ) -> Grid:
        """Every voxel whose closed box a triangle touches. A list of meshes gives a batch."""
        from warpvdb._grid.triangles import leaves_from_meshes

        batched = is_mesh_list(mesh)
        given = cast("Sequence[MeshLike]", mesh if batched else [mesh])
        size, start = as_lattice(voxel_size, origin, len(given))
        meshes = [as_mesh(each, device) for each in given]
        device = choose_device(device, *meshes)
        leaves = leaves_from_meshes([each.to(device)._arrays for each in meshes], size, start, device)
        return cls._wrap(leaves, size, start, batched)._in(UNKNOWN if batched else meshes[0]._frame)

    @classmethod
    def from_box(
        cls,
        shape: ArrayLike,
        ijk_min: ArrayLike = 0,
        voxel_size: ArrayLike = 1.0,
        origin: ArrayLike = 0.0,
        *,
        device: DeviceLike = None,
    ) -> Grid:
        """A full box of `shape` voxels whose lowest corner is `ijk_min`; each is one number or three."""
        lattice = as_lattice(voxel_size, origin, 1)
        low, sides = per_axis(ijk_min, "ijk_min"), per_axis(shape, "shape", 0)
        return cls._wrap(dense.leaves_from_box(low, sides, choose_device(device)), *lattice)

    @classmethod
    def from_dense(
        cls,
        mask: ArrayLike,
        ijk_min: ArrayLike = 0,
        voxel_size: ArrayLike = 1.0,
        origin: ArrayLike = 0.0,
        *,
        device: DeviceLike = None,
    ) -> Grid:
        """The true entries of (X, Y, Z), or of (B, X, Y, Z) as a batch. Entry (0, 0, 0) is voxel `ijk_min`."""
        array = view(mask, "mask")
        if array.ndim not in (3, 4):
            raise InputError(f"mask must have shape (X, Y, Z) or (B, X, Y, Z), not {tuple(array.shape)}")
        flags = as_array(array, "mask", wp.bool, choose_device(device, mask))
        flags = flags if array.ndim == 4 else flags.reshape((1, *flags.shape))
        lattice = as_lattice(voxel_size, origin, flags.shape[0])
        return cls._wrap(dense.leaves_from_dense(flags, per_axis(ijk_min, "ijk_min")), *lattice, array.ndim == 4)

    @classmethod
    def from_volume(cls, volume: wp.Volume, *, device: DeviceLike = None) -> Grid:
        """A volume's active voxels, those of active tiles included."""
        batch = volumes.read_voxels(volume)
        return cls._from_stored(stored.from_host(batch, choose_device(device, volume))[0], batch)

    @classmethod
    def _from_stored(cls, leaves: Leaves, batch: Batch) -> Grid:
        return cls._wrap(leaves, *as_lattice(batch.voxel_size, batch.origin, leaves.num_grids), batch.batched)

    def __reduce__(self) -> tuple[Any, ...]:
        return Grid._unpickle, (self._arrays.to_host().pickled(), self.device.alias, *self._frame)

    @classmethod
    def _unpickle(cls, arrays: tuple[Any, ...], device: str, unit: float | None = None, up: Up | None = None) -> Grid:
        """Pickles name this method, so its name and its arguments must stay."""
        batch = Batch.unpickled(arrays)
        return cls._from_stored(stored.from_host(batch, device_if_here(device))[0], batch)._in(Frame(unit, up))

    # Batches

    @classmethod
    def concat(cls, grids: Iterable[Grid]) -> Grid:
        """One batch from grids and batches on one device."""
        parts = [grids] if isinstance(grids, Grid) else list(grids) if isinstance(grids, Iterable) else []
        if not parts or not all(isinstance(part, Grid) for part in parts):
            raise InputError(f"concat needs a list of one or more grids, not {brief(parts or grids)}")
        if len(devices := {str(part.device) for part in parts}) > 1:
            raise InputError(f"the grids are on {' and '.join(sorted(devices))}; move them to one with .to(device)")
        size = np.concatenate([part._voxel_size for part in parts])
        origin = np.concatenate([part._origin for part in parts])
        return cls._wrap(batches.concat([part._leaves for part in parts]), size, origin, True)

    def __len__(self) -> int:
        """The number of grids: 1 unless batched."""
        return self._leaves.num_grids

    def __getitem__(self, index: int | slice | ArrayLike) -> Grid:
        """One grid for a number; a batch for a slice, a list of numbers, or a boolean for each grid."""
        chosen, batched = batches.chosen_grids(index, len(self))
        return self._wrap(batches.select(self._leaves, chosen), self._voxel_size[chosen], self._origin[chosen], batched)

    def __iter__(self) -> Iterator[Grid]:
        return (self[index] for index in range(len(self)))

    # What a grid is

    @property
    def batched(self) -> bool:
        """Whether this is a batch, even one of a single grid."""
        return self._batched

    @property
    def device(self) -> wp.Device:
        return self._leaves.device

    @property
    def num_voxels(self) -> int:
        return self._leaves.num_voxels

    @property
    def num_leaves(self) -> int:
        return self._leaves.count

    @property
    def nbytes(self) -> int:
        """Device memory: 80 bytes for each leaf and 4 for each grid."""
        return LEAF_BYTES * self.num_leaves + 4 * len(self) + 12

    @property
    def voxel_size(self) -> np.ndarray:
        """(3,) float64, or (B, 3) when batched."""
        return self._for_user(self._voxel_size)

    @property
    def origin(self) -> np.ndarray:
        """The centre of voxel (0, 0, 0): (3,) float64, or (B, 3) when batched."""
        return self._for_user(self._origin)

    @property
    def bounds(self) -> np.ndarray:
        """The lowest and highest coordinates, (2, 3) or (B, 2, 3) int64. An empty grid has 0 and -1."""
        return self._for_user(self._arrays.bounds)

    def _for_user(self, per_grid: np.ndarray) -> np.ndarray:
        return (per_grid if self._batched else per_grid[0]).copy()

    @property
    def voxel_offsets(self) -> wp.array:
        """(B + 1,) int64: the row at which each grid starts, then N."""
        return rows.voxel_offsets(self._leaves)

    def to(self, device: DeviceLike) -> Grid:
        """This grid on a device; itself if it is there already."""
        device, old = choose_device(device, self), self._leaves
        if device == self.device:
            return self
        keys, masks, offsets, starts = (array.to(device) for array in (old.keys, old.masks, old.offsets, old.starts))
        return self._with(Leaves(keys, masks, offsets, starts, old.num_voxels))

    def preview(
        self,
        path: PathLike | None = None,
        size: int = _defaults.PREVIEW_SIZE,
        *,
        view: ArrayLike | None = None,
        up: Axis = _defaults.PREVIEW_UP,
        box: ArrayLike | Mesh | None = None,
        color: str | None = None,
        background: str | None = _defaults.PREVIEW_BACKGROUND,
    ) -> Image:
        """The voxels as cubes, merged where finer than a pixel; see `Mesh.preview`. A batch shows its first 16."""
        from warpvdb._preview.camera import Camera
        from warpvdb._preview.pictures import Canvas
        from warpvdb._preview.voxels import preview_grid

        canvas, camera = Canvas.checked(path, size, background), Camera.checked(view, up, framed_by(box))
        return preview_grid(self._arrays, canvas, camera, color)

    def __repr__(self) -> str:
        what = f"batch of {len(self)}" if self._batched else f"voxel_size={self.voxel_size.tolist()}"
        return f"Grid({self.num_voxels:,} voxels, {self.num_leaves:,} leaves, {what}, device={str(self.device)!r})"

    def to_volume(self) -> wp.Volume | list[wp.Volume]:
        """An index volume in which `wp.volume_lookup_index` gives this grid's rows; a list for a batch."""
        made = [volumes.to_volume(grid._leaves, grid.voxel_size, grid.origin) for grid in self]
        return made if self._batched else made[0]

    def save(self, path: PathLike, *, name: str | None = None, compression: Compression | None = None) -> None:
        """Write a .nvdb, .vdb, .npz, .binvox or dense .npy file, whole or not at all. `name` is for VDB files."""
        from warpvdb._field.writing import write_volume

        write_volume(as_path(path), self._arrays, name, compression)

    def to_dense(self, *, ijk_min: ArrayLike | None = None, shape: ArrayLike | None = None) -> wp.array:
        """(X, Y, Z) bool, or (B, X, Y, Z) when batched. The box defaults to the smallest that holds every grid."""
        low, sides = self._dense_box(ijk_min, shape)
        mask = dense.dense_mask(self._leaves, low, sides)
        return mask if self._batched else mask.reshape(tuple(sides))

    def _dense_box(self, ijk_min: Any, shape: Any) -> tuple[list[int], list[int]]:
        lowest, highest = dense.enclosing_box(self._arrays.bounds)
        low = lowest.tolist() if ijk_min is None else per_axis(ijk_min, "ijk_min")
        return low, np.maximum(highest + 1 - low, 0).tolist() if shape is None else per_axis(shape, "shape", 0)

    # Rows

    def ijk(self) -> wp.array:
        """(N, 3) int32 coordinates."""
        return rows.list_voxels(self._leaves)

    def centers(self) -> wp.array:
        """(N, 3) float32 world positions."""
        return rows.list_centers(self._leaves, self._voxel_size, self._origin)

    def batch_ids(self) -> wp.array:
        """(N,) int32: each row's grid."""
        return rows.batch_ids(self._leaves)

    def index_of(self, ijk: ArrayLike, batch: ArrayLike | None = None) -> wp.array:
        """(M,) int64: the row of each voxel of (M, 3), or -1. `batch` is each query's grid, (M,), or one for all."""
        voxels = as_coordinates(ijk, "ijk", self.device)
        return rows.look_up(self._leaves, voxels, self._query_grids(batch, voxels.shape[0]))

    def contains(self, ijk: ArrayLike, batch: ArrayLike | None = None) -> wp.array:
        """(M,) bool: whether each voxel of (M, 3) is in the grid."""
        return rows.were_found(self.index_of(ijk, batch))

    def __contains__(self, ijk: ArrayLike) -> bool:
        """Whether one voxel, (3,), is in a single grid."""
        voxel = whole_numbers(ijk, "a voxel")
        if voxel.shape != (3,):
            raise InputError(f"`in` takes one voxel of three coordinates, not {brief(ijk)}; use .contains for many")
        return bool(self.contains(voxel[None]).numpy()[0])

    def _query_grids(self, batch: Any, count: int) -> wp.array | None:
        """A `batch=` argument for kernels, where None stands for grid 0."""
        if batch is None and len(self) != 1:
            raise InputError(f"this is a batch of {len(self)} grids, so say which each query is for with batch=")
        return None if batch is None else as_batch(batch, count, self.device, len(self))[0]

    def neighbors(self, offsets: ArrayLike) -> wp.array:
        """(N, K) int64: the row of the voxel at each offset of (K, 3) from each voxel, or -1."""
        taps = as_coordinates(offsets, "offsets", self.device)
        return rows.look_up(self._leaves, *rows.voxels_and_grids(self._leaves), taps)

    def corner_indices(self) -> wp.array:
        """(N, 8) int64: each voxel's corners as rows of `dual()`, in marching cubes order."""
        return cells.corner_indices(self._leaves)

    def edges(self) -> wp.array:
        """(E, 2) int64: each cell edge once, as rows of `dual()`, ordered by its lower end and then by axis."""
        return cells.edges(self._leaves)

    # Points and rays

    def splat(self, points: ArrayLike, values: ArrayLike, batch: ArrayLike | None = None) -> Field:
        """The sum of `values`, (M,) or (M, C), shared out from world positions (M, 3) with trilinear weights.

        It is the transpose of `Field.sample`: shares that fall on missing voxels are dropped. `batch` is each point's
        grid, (M,), or one for all. Gradients reach the values and the points.
        """
        from warpvdb._api.field import Field
        from warpvdb._field.splat import splat

        positions = tracked(points, as_positions(points, "points", self.device))
        array, count = view(values, "values"), positions.shape[0]
        if array.ndim not in (1, 2) or array.shape[0] != count or 0 in array.shape[1:]:
            raise InputError(f"values must have shape ({count},) or ({count}, C), not {tuple(array.shape)}")
        given = tracked(values, as_array(array, "values", wp.float32, self.device))
        return Field._wrap(self, splat(self._arrays, positions, given, self._query_grids(batch, count)), 0.0, "values")

    def raycast(
        self,
        origins: ArrayLike,
        directions: ArrayLike,
        max_distance: float = math.inf,
        *,
        batch: ArrayLike | None = None,
    ) -> VoxelHits:
        """`row` and `distance` of the first voxel that each ray runs through.

        The rays are given as to `BVH.raycast`. `batch` is each ray's grid, in one flat row, or one for all.
        """
        from warpvdb._api.rays import checked_rays, shaped
        from warpvdb._grid.rays import VoxelHits, cast_at_voxels

        rays, leading = checked_rays(origins, directions, max_distance, self.device, partial(self._query_grids, batch))
        return VoxelHits(*shaped(cast_at_voxels(self._arrays, rays), leading))

    def ray_segments(
        self,
        origins: ArrayLike,
        directions: ArrayLike,
        max_distance: float = math.inf,
        *,
        batch: ArrayLike | None = None,
    ) -> RaySegments:
        """Every stretch that the rays of `raycast` run inside the grid; voxels that follow each other make one."""
        from warpvdb._api.rays import checked_rays
        from warpvdb._grid.rays import list_segments

        rays, _ = checked_rays(origins, directions, max_distance, self.device, partial(self._query_grids, batch))
        return list_segments(self._arrays, rays)

    # Morphology

    def dual(self, exclude_border: bool = False) -> Grid:
        """The corners of the voxels, on a lattice half a voxel lower; with `exclude_border`, only inner corners."""
        inner = morphology.erode_by_box(self._leaves, [-1] * 3, [0] * 3) if exclude_border else None
        return self._with(inner or cells.dual(self._leaves), origin=self._origin - 0.5 * self._voxel_size)

    def pad(self, bmin: ArrayLike, bmax: ArrayLike, exclude_border: bool = False) -> Grid:
        """Each voxel grown to the box from `bmin` ≤ 0 to `bmax` ≥ 0; with `exclude_border`, those whose box is full."""
        low, high = per_axis(bmin, "bmin"), per_axis(bmax, "bmax", 0)
        if max(low) > 0:
            raise InputError(f"bmin must be 0 or less, not {brief(bmin)}")
        if exclude_border:
            return self._with(morphology.erode_by_box(self._leaves, low, high))
        return self._with(apply_windows(self._leaves, list(map(Window, low, high))))

    def dilate(self, steps: ArrayLike = 1, connectivity: Connectivity = _defaults.CONNECTIVITY) -> Grid:
        """Add the 6, 18 or 26 neighbours of every voxel, `steps` times: one number, or one for each grid."""
        return self._with(morphology.dilate(self._leaves, self._steps(steps), _connectivity(connectivity)))

    def erode(self, steps: ArrayLike = 1, connectivity: Connectivity = _defaults.CONNECTIVITY) -> Grid:
        """Remove every voxel that lacks a neighbour, `steps` times."""
        return self._with(morphology.erode(self._leaves, self._steps(steps), _connectivity(connectivity)))

    def open(self, steps: ArrayLike = 1, connectivity: Connectivity = _defaults.CONNECTIVITY) -> Grid:
        """Erode, then dilate: removes thin parts."""
        return self.erode(steps, connectivity).dilate(steps, connectivity)

    def close(self, steps: ArrayLike = 1, connectivity: Connectivity = _defaults.CONNECTIVITY) -> Grid:
        """Dilate, then erode: fills narrow gaps."""
        return self.dilate(steps, connectivity).erode(steps, connectivity)

    def _steps(self, steps: Any) -> np.ndarray:
        counts = whole_numbers(steps, "steps", 0)
        if counts.shape not in ((), (len(self),)):
            raise InputError(f"steps must be one number, or one for each of {len(self)} grids, not {brief(steps)}")
        return np.full(len(self), counts)

    def components(self, connectivity: Connectivity = 6) -> wp.array:
        """(N,) int32 labels of the connected parts, counted from 0 through the whole batch in order of first row."""
        return regions.components(self._leaves, _connectivity(connectivity))

    def fill_holes(self) -> Grid:
        """The grid and every 6-connected empty region that it encloses."""
        return self._with(regions.fill_holes(self._leaves))

    # Sets

    def __or__(self, other: Grid) -> Grid:
        """The union, grid by grid, on this grid's lattice. The other's may differ by whole voxels."""
        return self._combined(other, sets.union(self._leaves, self._aligned(other, strict=True)))

    def __and__(self, other: Grid) -> Grid:
        """The intersection."""
        masks = sets.masks_within(self._leaves, self._aligned(other))
        return self._combined(other, sets.subset(self._leaves, masks))

    def __sub__(self, other: Grid) -> Grid:
        """The voxels that are not in the other grid."""
        masks = sets.masks_within(self._leaves, self._aligned(other), invert=True)
        return self._combined(other, sets.subset(self._leaves, masks))

    def _check_partner(self, other: Any, name: str = "the other operand") -> None:
        if not isinstance(other, Grid):
            raise InputError(f"{name} must be a Grid, not {described(other)}")
        if len(other) != len(self):
            raise InputError(f"the batch sizes differ: {len(self)} and {len(other)}")
        if other.device != self.device:
            raise InputError(f"the grids are on {self.device} and {other.device}; move one with .to(device)")

    def _shift_from(self, other: Grid, name: str = "the other operand") -> np.ndarray:
        """(B, 3): what to add to the other grid's coordinates to get this one's."""
        self._check_partner(other, name)
        return whole_voxel_shift(self._voxel_size, self._origin, other._voxel_size, other._origin)

    def _aligned(self, other: Grid, strict: bool = False) -> Leaves:
        shift = self._shift_from(other)
        return translate(other._leaves, shift, strict=strict)

    def _combined(self, other: Grid, leaves: Leaves) -> Grid:
        frame = self._frame.otherwise(other._frame)
        return self._wrap(leaves, self._voxel_size, self._origin, self._batched or other._batched)._in(frame)

    def prune(self, keep: ArrayLike) -> Grid:
        """The voxels for which `keep`, (N,) bool, is true."""
        return self._pruned(keep, "keep")

    def _pruned(self, keep: Any, name: str) -> Grid:
        flags = as_array(keep, name, wp.bool, self.device, (None,))
        if flags.shape[0] != self.num_voxels:
            raise InputError(f"{name} must have one entry for each of {self.num_voxels} voxels, not {flags.shape[0]}")
        return self._with(sets.prune(self._leaves, flags))

    def clip(self, ijk_min: ArrayLike, ijk_max: ArrayLike) -> Grid:
        """The voxels in an inclusive box. Each corner is one number, three, or (B, 3)."""
        low, high = voxels_per_grid(ijk_min, "ijk_min", len(self)), voxels_per_grid(ijk_max, "ijk_max", len(self))
        return self._with(sets.clip(self._leaves, low, high))

    def translate(self, offset: ArrayLike) -> Grid:
        """The voxels moved by a whole offset (one number, three, or (B, 3)) on the same lattice."""
        return self._with(translate(self._leaves, voxels_per_grid(offset, "offset", len(self))))

    # Scale and convolution

    def coarsen(self, factor: ArrayLike) -> Grid:
        """The voxels ⌊ijk / factor⌋, on a lattice whose voxels cover those they replace."""
        return self._of(self._arrays.coarsened(per_axis(factor, "factor", 1)))._in(self._frame)

    def refine(self, factor: ArrayLike, mask: ArrayLike | None = None) -> Grid:
        """Each voxel split into factor³; with `mask`, (N,) bool, only those for which it is true."""
        factors = per_axis(factor, "factor", 1)
        kept = self if mask is None else self._pruned(mask, "mask")
        leaves = apply_windows(kept._leaves, [Window(0, each - 1, each) for each in factors])
        size = self._voxel_size / factors
        return self._with(leaves, size, self._origin - size * np.subtract(factors, 1) / 2)

    def conv_grid(self, kernel_size: ArrayLike, stride: ArrayLike = 1, padding: ArrayLike | None = None) -> Grid:
        """The outputs of a PyTorch convolution that read at least one voxel. `padding` defaults to (K - 1) // 2."""
        size, strides, pads = _convolution(kernel_size, stride, padding)
        windows = [Window.strided(s, -p, k - 1 - p) for k, s, p in zip(size, strides, pads, strict=True)]
        return self._with(apply_windows(self._leaves, windows), self._voxel_size * strides)

    def conv_transpose_grid(
        self, kernel_size: ArrayLike, stride: ArrayLike = 1, padding: ArrayLike | None = None
    ) -> Grid:
        """The outputs of a transposed convolution that at least one voxel writes to."""
        size, strides, pads = _convolution(kernel_size, stride, padding)
        windows = [Window(-p, k - 1 - p, s) for k, s, p in zip(size, strides, pads, strict=True)]
        return self._with(apply_windows(self._leaves, windows), self._voxel_size / strides)

    def kernel_map(
        self,
        target: Grid,
        kernel_size: ArrayLike,
        stride: ArrayLike = 1,
        padding: ArrayLike | None = None,
        *,
        transposed: bool = False,
    ) -> wp.array:
        """(target.num_voxels, taps) int64: this grid's row that each output reads through each tap, or -1.

        Taps are in the order of a flattened PyTorch weight, z fastest. Output c reads stride·c + tap - padding;
        with `transposed`, it reads the voxel s for which stride·s + tap - padding is c.
        """
        self._check_partner(target, "target")
        size, strides, pads = _convolution(kernel_size, stride, padding)
        taps = rows.kernel_taps(size, pads)
        ijk, batch = rows.voxels_and_grids(target._leaves)
        if transposed:
            return rows.look_up(self._leaves, ijk, batch, -taps, divisor=strides, exact=True)
        return rows.look_up(self._leaves, ijk, batch, taps, scale=strides)


def _rows_to_grids(
    items: wp.array, batch: Any, num_grids: int | None, voxel_size: Any, origin: Any
) -> tuple[wp.array | None, np.ndarray, np.ndarray]:
    """A builder's arguments as each row's grid, and each grid's voxel size and origin."""
    if batch is None:
        if num_grids is not None:
            raise InputError(f"num_grids={num_grids!r} needs batch=, a grid number for each row")
        return None, *as_lattice(voxel_size, origin, 1)
    known = grids_implied(voxel_size, origin) if num_grids is None else num_grids
    ids, count = as_batch(batch, items.shape[0], items.device, known)
    return ids, *as_lattice(voxel_size, origin, count)


def _connectivity(value: Any) -> int:
    return int(one_of(value, "connectivity", _CONNECTIVITIES))


def _convolution(kernel_size: Any, stride: Any, padding: Any) -> tuple[list[int], list[int], list[int]]:
    size = per_axis(kernel_size, "kernel_size", 1)
    pads = [(each - 1) // 2 for each in size] if padding is None else per_axis(padding, "padding", 0)
    return size, per_axis(stride, "stride", 1), pads
