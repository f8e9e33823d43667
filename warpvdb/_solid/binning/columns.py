"""A second order for a solid's leaves, column by column along z."""

import warp as wp

from warpvdb._runtime.search import first_not_below
from warpvdb._solid.binning.leaf_ids import AXIS_BITS, MESH_SHIFT, leaf_id_of

_BIAS = wp.constant(1 << (AXIS_BITS - 1))
_ONE_AXIS = wp.constant((1 << AXIS_BITS) - 1)


@wp.struct
class Columns:
    """The leaves sorted by mesh, then x, then y, then z."""

    keys: wp.array[wp.int64]
    leaves: wp.array[int]


@wp.func
def column_key(mesh: int, leaf: wp.vec3i) -> wp.int64:
    """It has as many bits as a leaf id."""
    at = wp.vec3l(wp.min(wp.max(leaf, wp.vec3i(-_BIAS)), wp.vec3i(_BIAS - 1)) + wp.vec3i(_BIAS))
    return (wp.int64(mesh) << MESH_SHIFT) | (at[0] << wp.int64(2 * AXIS_BITS)) | (at[1] << wp.int64(AXIS_BITS)) | at[2]


@wp.func
def leaf_id_in_column(key: wp.int64) -> wp.int64:
    x = int(key >> wp.int64(2 * AXIS_BITS)) & _ONE_AXIS
    y = int(key >> wp.int64(AXIS_BITS)) & _ONE_AXIS
    return leaf_id_of(int(key >> MESH_SHIFT), wp.vec3i(x, y, int(key) & _ONE_AXIS) - wp.vec3i(_BIAS))


@wp.func
def same_column(one: wp.int64, other: wp.int64) -> bool:
    return ((one ^ other) >> wp.int64(AXIS_BITS)) == wp.int64(0)


@wp.func
def has_leaf_above(columns: Columns, place: int) -> bool:
    """Whether the next place in column order is in the same column; `place` may be -1."""
    if place < 0 or place + 1 >= columns.keys.shape[0]:
        return False
    return same_column(columns.keys[place], columns.keys[place + 1])


@wp.func
def last_up_to(columns: Columns, key: wp.int64) -> int:
    """The last place whose key is not above this one, or -1."""
    return first_not_below(columns.keys, 0, columns.keys.shape[0], key + wp.int64(1)) - 1
