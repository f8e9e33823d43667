"""The growing state of a fusion, and the steps that each frame goes through."""

import numpy as np
import warp as wp

from warpvdb._errors import InputError, LimitError
from warpvdb._field.sparse_field import SparseField
from warpvdb._grid.rays import column
from warpvdb._grid.sparse_grid import SparseGrid
from warpvdb._limits import MAX_COORDINATE, MAX_FRAME_LEAVES, MAX_FUSED_LEAVES
from warpvdb._runtime.memory import copy, empty, read, require_memory, zeros
from warpvdb._sensors.depth.blocks import ADDED, FULL, NUM_TALLIES, OUT_OF_RANGE, TOO_BRIGHT, TOUCHED, block_table
from warpvdb._sensors.depth.camera import CameraView
from warpvdb._sensors.depth.carving import FreeSpace
from warpvdb._sensors.depth.integrate import integrate
from warpvdb._sensors.depth.means import means_on, seen_voxels
from warpvdb._sensors.depth.pixels import Frame, fit_planes, read_colors, touch_leaves

_FIRST_ROOM = 1 << 12
_UNITS = "are the depths in the units of voxel_size? Else give depth_scale, max_depth or larger voxels"
_GREY = 0.5


class FusedVolume:
    """Each block holds a leaf's 512 voxels. A voxel has a weighted sum of distances, in voxels, and the weight."""

    def __init__(self, voxel_size: float, band: float, device: wp.Device) -> None:
        self.voxel_size, self.band, self.device = voxel_size, band, device
        self.num_frames = self.num_blocks = 0
        self._table = block_table(empty(0, wp.int64, device), 0, _FIRST_ROOM)
        self._sums = zeros(512, wp.vec2, device)
        self._color_sums: wp.array | None = None
        self._free_space = FreeSpace()

    def add(self, frame: Frame) -> None:
        camera, tallies = frame.camera.view(self.voxel_size), zeros(NUM_TALLIES, wp.int32, self.device)
        planes = fit_planes(frame, camera, self.voxel_size)
        colors = None if frame.color is None else read_colors(frame.color, frame.white, tallies)
        room = self._table.block_keys.size
        try:
            count, touched = self._list_leaves(camera, planes, tallies)
            self._sums = _with_room(self._sums, count)
            if colors is not None or self._color_sums is not None:
                before = empty(0, wp.vec4, self.device) if self._color_sums is None else self._color_sums
                self._color_sums = _with_room(before, max(count, 1))
        except BaseException:  # forget the frame's new leaves, so that the next frame can go on
            self._table = block_table(self._table.block_keys, self.num_blocks, room)
            raise
        self.num_blocks, self.num_frames = count, self.num_frames + 1
        integrate(camera, planes, colors, self.band, self._table, touched, self._sums, self._color_sums)
        self._free_space.add(frame, camera, self.voxel_size)

    def _list_leaves(self, camera: CameraView, planes: wp.array, tallies: wp.array) -> tuple[int, int]:
        """The number of blocks with this frame's, and how many it touches. One round trip, unless the table grows."""
        while True:
            touch_leaves(camera, planes, self.band, self._table, self.num_blocks, self.num_frames + 1, tallies)
            counted, room = read(tallies), self._table.block_keys.size
            if counted[TOO_BRIGHT]:
                raise InputError("color must be floats from 0 to 1, or uint8 from 0 to 255, but it holds larger values")
            if counted[OUT_OF_RANGE]:
                raise LimitError(f"this frame reaches over {MAX_COORDINATE:,} voxels from the origin; {_UNITS}")
            if counted[ADDED] > MAX_FRAME_LEAVES:
                raise LimitError(f"this frame would add over {MAX_FRAME_LEAVES:,} leaves, the limit for one; {_UNITS}")
            if not counted[FULL]:
                return self.num_blocks + counted[ADDED], counted[TOUCHED]
            if room >= MAX_FUSED_LEAVES:
                raise LimitError(f"this frame takes the fusion past its limit of {MAX_FUSED_LEAVES:,} leaves; {_UNITS}")
            self._table = block_table(self._table.block_keys, self.num_blocks, min(4 * room, MAX_FUSED_LEAVES))
            tallies = zeros(NUM_TALLIES, wp.int32, self.device)

    def distances(self) -> SparseField:
        leaves = seen_voxels(self._table.block_keys, self.num_blocks, self._sums, self.band, self._free_space)
        grid = SparseGrid(leaves, np.full((1, 3), self.voxel_size), np.zeros((1, 3)))
        values = means_on(leaves, self._table.block_keys, self.num_blocks, self._sums, self.voxel_size, 0.0)
        return SparseField(grid, column(values), self.band * self.voxel_size, signed=True)

    def colors_on(self, grid: SparseGrid) -> wp.array | None:
        """(N, 3) for the grid of `distances`; grey where only frames without colour looked."""
        if self._color_sums is None:
            return None
        return means_on(grid.leaves, self._table.block_keys, self.num_blocks, self._color_sums, 1.0, _GREY)


def _with_room(sums: wp.array, blocks: int) -> wp.array:
    """It grows by half at least, so that copying takes time in proportion to the final size."""
    if 512 * blocks <= sums.size:
        return sums
    size = 512 * min(max(blocks, 3 * sums.size // 1024), MAX_FUSED_LEAVES)
    require_memory(size * wp.types.type_size_in_bytes(sums.dtype), sums.device, f"fusing {blocks:,} leaves")
    larger = zeros(size, sums.dtype, sums.device)
    copy(larger, sums, 0, sums.size)
    return larger
