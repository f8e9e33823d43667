"""Arrays that are float32 or float64 as the user's data asks, so that one kernel serves both."""

import warp as wp

from warpvdb._runtime.structs import make


@wp.struct
class Reals:
    """(N, C) values; only one of the two arrays is set."""

    narrow: wp.array2d[wp.float32]
    wide: wp.array2d[wp.float64]


def reals(array: wp.array) -> Reals:
    return make(Reals, wide=array) if array.dtype is wp.float64 else make(Reals, narrow=array)


@wp.func
def is_float64(values: Reals) -> bool:
    return values.wide.shape[0] > 0


@wp.func
def load_row(values: Reals, row: int) -> wp.vec3d:
    if is_float64(values):
        return wp.vec3d(values.wide[row, 0], values.wide[row, 1], values.wide[row, 2])
    return wp.vec3d(wp.vec3(values.narrow[row, 0], values.narrow[row, 1], values.narrow[row, 2]))


@wp.func
def store_value(values: Reals, row: int, column: int, value: wp.float64) -> None:
    if is_float64(values):
        values.wide[row, column] = value
    else:
        values.narrow[row, column] = wp.float32(value)


@wp.func
def store_row(values: Reals, row: int, value: wp.vec3d) -> None:
    for column in range(3):
        store_value(values, row, column, value[column])


@wp.func
def load_face(vertices: Reals, faces: wp.array2d[int], face: int) -> tuple[wp.vec3d, wp.vec3d, wp.vec3d]:
    return load_row(vertices, faces[face, 0]), load_row(vertices, faces[face, 1]), load_row(vertices, faces[face, 2])


@wp.func
def unit_normal(a: wp.vec3d, b: wp.vec3d, c: wp.vec3d) -> wp.vec3d:
    """Zero for a triangle with no area."""
    return wp.normalize(wp.cross(b - a, c - a))
