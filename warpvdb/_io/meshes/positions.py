"""Equal positions among vertices, for formats that repeat or round them."""

import numpy as np

from warpvdb._errors import InputError

_MIXER = np.uint64(0x9E3779B97F4A7C15)
_MOST_MOVEMENT = 1e-3  # of the mesh's size


def distinct_positions(points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The distinct rows of (N, C) points in order of first appearance, and for each point its row among them."""
    bits = np.add(points, 0.0, dtype=np.float64).view(np.uint64)  # adding zero makes -0.0 equal to 0.0
    keys = np.zeros(len(points), np.uint64)
    for column in bits.T:
        keys = (keys ^ column ^ (column >> np.uint64(32))) * _MIXER
        keys ^= keys >> np.uint64(29)
    _, firsts, groups = np.unique(keys, return_index=True, return_inverse=True)
    if not np.array_equal(bits[firsts][groups], bits):  # two positions share a hash: compare whole rows, slowly
        _, firsts, groups = np.unique(bits, axis=0, return_index=True, return_inverse=True)
    order = np.argsort(firsts)
    rows = np.empty(len(order), np.int32)
    rows[order] = np.arange(len(order))
    return points[firsts[order]], rows[groups.ravel()]


def as_float32(vertices: np.ndarray, format_name: str) -> np.ndarray:
    """The vertices for a format that has only float32, or an InputError if that would spoil the mesh."""
    with np.errstate(over="ignore"):
        rounded = vertices.astype("<f4", copy=False)
    if vertices.dtype == np.float32 or not len(vertices):
        return rounded
    merged = len(distinct_positions(vertices)[0]) - len(distinct_positions(rounded)[0])
    moved = np.abs(rounded - vertices).max()
    if merged or moved > _MOST_MOVEMENT * np.ptp(vertices, axis=0).max():
        harm = f"merge {merged:,} vertices" if merged else f"move vertices by {moved:.3g}"
        raise InputError(
            f"{format_name} holds float32 coordinates, which would {harm} of this mesh, with coordinates up to "
            f"{np.abs(vertices).max():.3g}; save it as .ply, .obj or .off, which keep float64"
        )
    return rounded
