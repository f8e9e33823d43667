"""Previews of fields: one plane of voxels, coloured by value."""

from typing import Any

import numpy as np
from PIL import Image

from warpvdb._field.sparse_field import SparseField
from warpvdb._field.transfer import gather
from warpvdb._limits import MAX_COORDINATE, MIN_COORDINATE
from warpvdb._preview.pictures import Canvas, finite_array
from warpvdb._runtime.intake import finite_number, one_of
from warpvdb._runtime.memory import upload_int32

_PLANES = {"x": (2, 1), "y": (0, 2), "z": (0, 1)}  # the axes that run right and up
_MARGIN = 1.08
_SIGNED = np.array([(244, 178, 112), (190, 72, 20), (36, 84, 160), (190, 216, 242)])
_SIGNED_STOPS = (-1.0, -1e-9, 0.0, 1.0)
_INTERIOR = (252, 226, 196)
_RAMP = np.array([(38, 34, 98), (36, 128, 150), (120, 196, 104), (250, 226, 84)])
_NOT_A_NUMBER = (235, 40, 160)


def preview_field(field: SparseField, canvas: Canvas, axis: Any, at: Any, box: Any) -> Image.Image:
    axis = one_of(axis, "axis", tuple(_PLANES))
    at = None if at is None else finite_number(at, "at")
    box = None if box is None else finite_array(box, "box", (2, 3))
    starts = field.grid.row_starts

    def draw(index: int, size: int) -> Image.Image:
        if starts[index] == starts[index + 1]:
            return Image.new("RGBA", (size, size))
        return _draw_slice(field.member(index), size, axis, at, box)

    return canvas.finish(field.grid.leaves.num_grids, draw)


def _draw_slice(field: SparseField, size: int, axis: str, at: float | None, box: np.ndarray | None) -> Image.Image:
    grid, side = field.grid, 2 * size
    voxel_size, origin = grid.voxel_size[0], grid.origin[0]
    box = origin + voxel_size * (grid.bounds[0] + [[-0.5], [0.5]]) if box is None else box
    (right, up), center = _PLANES[axis], box.mean(axis=0)
    if at is not None:
        center["xyz".index(axis)] = at
    offsets = ((np.arange(side) + 0.5) / side - 0.5) * _MARGIN * np.ptp(box, axis=0)[[right, up]].max()

    def coordinates(along: int, shifts: Any) -> np.ndarray:
        exact = (center[along] + shifts - origin[along]) / voxel_size[along]
        return np.clip(np.floor(exact + 0.5), MIN_COORDINATE, MAX_COORDINATE).astype(np.int32)

    columns, column_of = np.unique(coordinates(right, offsets), return_inverse=True)
    rows, row_of = np.unique(coordinates(up, -offsets), return_inverse=True)
    ijk = np.full((len(rows) * len(columns), 3), coordinates("xyz".index(axis), 0.0))
    ijk[:, right], ijk[:, up] = np.tile(columns, len(rows)), np.repeat(rows, len(columns))
    found = field.rows_at(upload_int32(ijk, grid.device), None, np.zeros((1, 3), np.int64))
    values = gather(field.values, found, field.background, field.interior).numpy()
    colors = _colors(values, found.numpy() >= 0, field.signed).reshape(len(rows), len(columns), 4)
    return Image.fromarray(colors[row_of][:, column_of]).resize((size, size), Image.Resampling.BOX)


def _colors(values: np.ndarray, active: np.ndarray, signed: bool) -> np.ndarray:
    """(N, 4) bytes. The scale spans the slice's own voxels."""
    if values.ndim == 2:
        values = values[:, 0] if values.shape[1] == 1 else np.linalg.norm(values.astype(np.float64), axis=1)
    colors, shown = np.zeros((len(values), 4), np.uint8), active & np.isfinite(values)
    if signed:
        colors[values < 0] = (*_INTERIOR, 255)
    colors[active] = (*_NOT_A_NUMBER, 255)
    if shown.any():
        numbers = values[shown].astype(np.float64)
        if signed:
            shares, stops, ramp = numbers / (np.abs(numbers).max() or 1), np.array(_SIGNED_STOPS), _SIGNED
        else:
            shares, stops, ramp = (numbers - numbers.min()) / (np.ptp(numbers) or 1), np.linspace(0, 1, 4), _RAMP
        colors[shown, :3] = np.stack([np.interp(shares, stops, channel) for channel in ramp.T], axis=1)
    return colors
