"""Where rays first cross a level of a field's trilinear values, in the cells whose eight corners are voxels.

Along a ray, the value in a cell is a cubic. Its extrema cut it into monotonic pieces, so that no crossing is stepped
over (Marmitt, Kleer, Wald, Friedrich and Slusallek 2004). Nothing relies on the values being distances.
"""

from typing import NamedTuple

import warp as wp

from warpvdb._array_pickling import array_tuple
from warpvdb._field.off_band import FieldView
from warpvdb._field.sparse_field import SparseField
from warpvdb._field.trilinear import Corners, corner_rows, corner_values, slope
from warpvdb._field.trimming import crossed_cells
from warpvdb._grid.ray_walk import NEVER, RayWalk, is_walking, place_in_voxel, seek, step, voxel_of_walk
from warpvdb._grid.rays import Rays, RaysView, column, row_or_only, start_ray
from warpvdb._mesh.reals import Reals, reals, store_row, store_value
from warpvdb._names import public
from warpvdb._runtime.launch import FORWARD_ONLY, launch

wp.set_module_options(FORWARD_ONLY)

_HALVINGS = wp.constant(20)
_VOXELS_PER_RAY = 128  # with fewer, marking the crossed cells first costs less than rays would spend on the others


@public
@array_tuple
class FieldHits(NamedTuple):
    """For each ray, its first crossing of a field's surface. A miss has infinite distance and NaN for the rest."""

    distance: wp.array
    """(...,) in world units, whatever the direction's length."""
    point: wp.array
    """(..., 3)"""
    normal: wp.array
    """(..., 3) unit vectors towards the higher values, from whichever side the ray came."""


@wp.func
def _blend(low: float, high: float, share: float) -> float:
    return (1.0 - share) * low + share * high


@wp.func
def _value(v: Corners, t: wp.vec3) -> float:
    """Unlike `interpolate`, this keeps the sign of a side whose corners agree, so no crossing is lost to rounding."""
    low = _blend(_blend(v[0], v[1], t[2]), _blend(v[2], v[3], t[2]), t[1])
    return _blend(low, _blend(_blend(v[4], v[5], t[2]), _blend(v[6], v[7], t[2]), t[1]), t[0])


@wp.func
def _first_root(v: Corners, a: wp.vec3, b: wp.vec3) -> float:
    """The share of the way from `a` to `b` at which the value first changes sign, or -1."""
    at_a, at_b = _value(v, a), _value(v, b)
    rise_a, rise_b = wp.dot(slope(v, a), b - a), wp.dot(slope(v, b), b - a)
    square, cube = 3.0 * (at_b - at_a) - 2.0 * rise_a - rise_b, 2.0 * (at_a - at_b) + rise_a + rise_b
    turns, discriminant = wp.vec2(1.0), square * square - 3.0 * cube * rise_a
    if discriminant > 0.0:
        q = -(square + wp.sign(square) * wp.sqrt(discriminant))
        turns = wp.vec2(q / (3.0 * cube), rise_a / q)
    inside, low, high = at_a < 0.0, float(0.0), float(-1.0)
    if (at_b < 0.0) != inside:
        high = 1.0
    for piece in range(2):
        turn = wp.where(piece == 0, wp.max(turns), wp.min(turns))
        if turn > 0.0 and turn < 1.0 and (_value(v, wp.lerp(a, b, turn)) < 0.0) != inside:
            high = turn
    if high < 0.0:
        return -1.0
    halving = int(0)
    while halving < _HALVINGS:
        middle = 0.5 * (low + high)
        if (at_a + middle * (rise_a + middle * (square + middle * cube)) < 0.0) == inside:
            low = middle
        else:
            high = middle
        halving += 1
    return 0.5 * (low + high)


@wp.func
def first_crossing(
    field: FieldView, cells: wp.array[wp.uint64], start: RayWalk, iso: float
) -> tuple[wp.float64, wp.vec3]:
    """The distance and the normal. `cells` are masks that hold at least the lowest corner of each crossed cell."""
    walk, distance, normal = start, wp.float64(NEVER), wp.vec3(wp.nan)
    left_at, left_inside = wp.float64(-1.0), bool(False)  # of the last crossed cell
    while is_walking(walk) and distance == NEVER:
        walk = seek(field.grid, cells, walk)
        if is_walking(walk):
            after, rows = step(walk), corner_rows(field, walk.grid, voxel_of_walk(walk))
            v = corner_values(field.values, field.background, rows, 0) - Corners(iso)
            if wp.min(rows) >= 0 and wp.min(v) < 0.0 and wp.max(v) >= 0.0 and wp.isfinite(v):
                v = v / wp.max(wp.abs(v))  # so that squares neither vanish nor overflow
                leaving = wp.min(after.time, walk.end)
                a, b = place_in_voxel(walk, walk.time), place_in_voxel(walk, leaving)
                share = _first_root(v, a, b)
                if left_at == walk.time and left_inside != (_value(v, a) < 0.0):  # it lies on the side between them
                    share = 0.0
                if share >= 0.0:
                    distance = walk.speed * (walk.time + wp.float64(share) * (leaving - walk.time))
                    rise = wp.cw_mul(wp.vec3d(slope(v, wp.lerp(a, b, share))), field.grid.lattice[walk.grid, 2])
                    normal = wp.vec3(wp.normalize(rise))
                left_at = leaving
                left_inside = _value(v, b) < 0.0
            walk = after
    return distance, normal


@wp.kernel
def _cast(
    first: int,
    field: FieldView,
    cells: wp.array[wp.uint64],
    rays: RaysView,
    iso: float,
    distances: Reals,
    points: Reals,
    normals: Reals,
) -> None:
    i = first + wp.tid()
    distance, normal = first_crossing(field, cells, start_ray(field.grid, rays, i, 0.0), iso)
    direction = row_or_only(rays.directions, i)
    point = row_or_only(rays.origins, i) + distance * wp.normalize(direction / wp.max(wp.abs(direction)))
    store_value(distances, i, 0, distance)
    store_row(points, i, wp.where(distance < NEVER, point, wp.vec3d(wp.float64(wp.nan))))
    store_row(normals, i, wp.vec3d(normal))


def cast_at_surface(field: SparseField, rays: Rays, iso: float) -> FieldHits:
    leaves, distance, point, normal = field.grid.leaves, rays.results(1), rays.results(3), rays.results(3)
    many = rays.num_rays * _VOXELS_PER_RAY > leaves.num_voxels
    cells = crossed_cells(leaves, field.values, iso)[0] if many else leaves.masks
    results = reals(distance), reals(point), reals(normal)
    launch(_cast, rays.num_rays, leaves.device, field.view_for_rays, cells, rays.view, iso, *results, grain=128)
    return FieldHits(column(distance), point, normal)
