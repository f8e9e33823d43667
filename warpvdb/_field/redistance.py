"""True distances to a field's surface, or to an offset of it.

Both mesh the surface and measure against the triangles. In redistancing that alone would wear the surface down, since
triangles cut inside convex shapes. So voxels that are linked by crossed edges keep their values, up to one common
factor: every crossing stays where it is.
"""

import math
from collections.abc import Callable

import numpy as np
import warp as wp

from warpvdb._api.field import Field
from warpvdb._api.grid import Grid
from warpvdb._api.mesh import Mesh
from warpvdb._errors import InputError
from warpvdb._field.off_band import INSIDE, FieldView, row_or_side
from warpvdb._field.solids import require_distance
from warpvdb._field.trimming import near_surface, surface_corners
from warpvdb._grid.leaves import no_leaves
from warpvdb._grid.rows import voxel_in
from warpvdb._grid.sets import masks_within, subset
from warpvdb._runtime.atomics import add_int64
from warpvdb._runtime.gradients import alias
from warpvdb._runtime.intake import finite_number
from warpvdb._runtime.launch import FORWARD_ONLY, launch
from warpvdb._runtime.memory import empty, require_memory, zeros
from warpvdb._runtime.union_find import flatten, singletons, unite
from warpvdb._solid.band import band_distances
from warpvdb._solid.build import build_solid
from warpvdb._solid.distance.tree_queries import squares_within
from warpvdb._solid.lattice import CELL_DIAGONAL, UNIT_LATTICE, require_span
from warpvdb._solid.options import SolidOptions
from warpvdb._solid.triangles import in_voxel_units
from warpvdb._surface.marching import march

wp.set_module_options(FORWARD_ONLY)

_ORDER_KEPT = 4096  # moving voxels by multiples of this keeps their rows
_FIXED_POINT = wp.constant(2.0**20)  # sums of integers do not depend on thread order
_CLOSE_ENOUGH = wp.constant(0.05)  # values within this share of the measured distances are left as they are


@wp.kernel
def _link_crossings(
    first: int, field: FieldView, ijk: wp.array2d[int], parents: wp.array[int], crossed: wp.array[wp.bool]
) -> None:
    row = first + wp.tid()
    axis = int(0)
    while axis < 3:
        other = row_or_side(field, 0, voxel_in(ijk, row) + wp.vec3i(int(axis == 0), int(axis == 1), int(axis == 2)))
        if other >= 0:
            if (field.values[row, 0] < 0.0) != (field.values[other, 0] < 0.0):
                unite(parents, row, other)
                crossed[row] = True
                crossed[other] = True
        axis += 1


@wp.kernel
def _compare(
    first: int,
    values: wp.array[float],
    size: float,
    squares: wp.array[float],
    parents: wp.array[int],
    crossed: wp.array[wp.bool],
    sums: wp.array[wp.int64],
) -> None:
    """For each linked group, a weighted mean of the logarithm of measured over stored distance."""
    row = first + wp.tid()
    ratio = wp.log(wp.sqrt(squares[row]) * size / wp.abs(values[row]))
    if crossed[row] and wp.isfinite(ratio):
        weight = wp.floor(squares[row] * _FIXED_POINT)
        add_int64(sums, 2 * parents[row], wp.int64(weight))
        add_int64(sums, 2 * parents[row] + 1, wp.int64(weight * ratio))


@wp.kernel
def _settle(
    first: int,
    field: FieldView,
    size: float,
    parents: wp.array[int],
    crossed: wp.array[wp.bool],
    sums: wp.array[wp.int64],
    ijk: wp.array2d[int],
    values: wp.array[float],
) -> None:
    """`values` comes as squares, in voxels."""
    i = first + wp.tid()
    row = row_or_side(field, 0, voxel_in(ijk, i))
    inside, distance = bool(row == INSIDE), wp.sqrt(values[i]) * size
    if row >= 0:
        inside = field.values[row, 0] < 0.0
        if crossed[row]:
            ratio = float(sums[2 * parents[row] + 1]) / wp.max(float(sums[2 * parents[row]]), 1.0)
            distance = wp.abs(field.values[row, 0]) * wp.where(wp.abs(ratio) < _CLOSE_ENOUGH, 1.0, wp.exp(ratio))
    values[i] = wp.where(inside, -wp.max(distance, 1.2e-38), distance)


@wp.kernel
def _negate(first: int, values: wp.array[float], out: wp.array[float]) -> None:
    row = first + wp.tid()
    out[row] = wp.where(values[row] == 0.0, -1.2e-38, -values[row])  # zero is outside, so it must turn inside


def _inverted(field: Field) -> Field:
    values = empty(field.values.size, wp.float32, field.device)
    launch(_negate, values.size, field.device, field.values, values, grain=1 << 17)
    return field._with(field.grid, values)


def _surface_cells(field: Field) -> Field:
    """The field on the corners of its surface cells. Those that a thin band lacks get the background."""
    grid, size = field.grid, field.grid.voxel_size[0]
    filler = field.background if size <= field.background < math.inf else size
    whole = Field(grid, field.values, filler, "distance").onto(grid.dilate().clip(*grid.bounds))
    leaves = whole.grid._leaves
    return whole.onto(grid._with(subset(leaves, surface_corners(leaves, whole.values))))


def _mesh_of(cells: Field) -> Mesh:
    contour = march(cells.grid._leaves, cells.values, 0.0, np.ones((1, 3)), np.zeros((1, 3)))
    return Mesh._wrap(contour.vertices, contour.faces)


def _nothing(field: Field) -> Field:
    return field._with(field.grid._with(no_leaves(1, field.device)), np.zeros(0))


def _redistance_one(field: Field, band: float) -> Field:
    cells, device, size = _surface_cells(field), field.device, float(field.grid.voxel_size[0])
    mesh, count = _mesh_of(cells), cells.grid.num_voxels
    if not mesh.num_faces:
        return _nothing(field)
    require_span(2 * band)
    require_memory(int(24 * band * count), device, f"a band of {band:g} voxels")
    around = cells.grid.dilate(math.ceil(band))
    leaves = around._leaves
    values = squares_within(in_voxel_units([mesh], [UNIT_LATTICE]), leaves, max(band + 0.01, CELL_DIAGONAL))

    parents, crossed = singletons(count, device), zeros(count, wp.bool, device)
    launch(_link_crossings, count, device, cells._view, cells.grid.ijk(), parents, crossed, grain=2048)
    flatten(parents)
    groups = parents, crossed, zeros(2 * count, wp.int64, device)
    launch(_compare, count, device, cells.values, size, Field(around, values).onto(cells.grid).values, *groups)
    launch(_settle, values.size, device, cells._view, size, *groups, around.ijk(), values, grain=4096)

    # Past the edge of a clipped field, voxels of both signs would make the surface longer: those are barred.
    old, new = masks_within(leaves, cells.grid._leaves), surface_corners(leaves, values)
    kept = around._with(subset(leaves, near_surface(leaves, values, band * size, old, new)))
    return Field(around, values).onto(kept)


def _offset_one(field: Field, distance: float, band: float) -> Field:
    grid = field.grid
    ends = grid.origin + grid.voxel_size * (grid.bounds + [[-2], [2]])
    beyond = Field(grid, field.values, 1.0, "distance").sample(ends[np.indices((2, 2, 2)).reshape(3, 8).T, range(3)])
    if (beyond.numpy() < 0).all():  # all of space but a hole, which no winding number can describe
        return _inverted(_offset_one(_inverted(field), -distance, band))
    mesh, size = _mesh_of(_surface_cells(field)), float(grid.voxel_size[0])
    if not mesh.num_faces:
        return _nothing(field)
    solid = build_solid([mesh], [UNIT_LATTICE], SolidOptions(sign="winding", offset=distance / size))
    leaves, values = band_distances(solid, band, [size])
    return field._with(grid._with(leaves), values)


def _for_each(field: Field, band: float, work: Callable[[Field], Field]) -> Field:
    """Work on each grid of a batch near the lattice's origin, where the distance kernels need it."""
    sizes, results = field.grid._voxel_size, []
    if (uneven := np.ptp(sizes, axis=1) > 1e-9 * sizes[:, 0]).any():
        raise InputError(f"distances can only be measured on cubic voxels, not on {sizes[uneven.argmax()].tolist()}")
    if not len(sizes):
        return field
    for member in field._members():
        bounds = member.grid.bounds
        shift = bounds[0] // _ORDER_KEPT * _ORDER_KEPT * (np.abs(bounds).max() > _ORDER_KEPT)
        result = work(member._with(member.grid.translate(-shift), alias(member.values)))
        results.append((result.grid.translate(shift), result.values))
    grid, values = results[0]
    if field.grid.batched:
        grid, start = Grid.concat([each for each, _ in results]), 0
        values = empty(grid.num_voxels, wp.float32, field.device)
        for _, part in results:
            if part.size:
                wp.copy(values, part, dest_offset=start)
            start += part.size
    return Field(grid, values, band * float(sizes[:, 0].max()), "distance")


def redistance(field: Field, band: float) -> Field:
    require_distance(field, "redistance")
    return _for_each(field, band, lambda member: _redistance_one(member, band))


def offset(field: Field, distance: float, band: float | None) -> Field:
    require_distance(field, "offset")
    if band is None:
        if distance == 0:
            return field
        own = field.background / field.grid._voxel_size.max(initial=1e-300)
        width = own if 1 <= own <= 32 else 3.0  # a background far off those does not tell the band
    else:
        width = finite_number(band, "band", positive=True)
    if distance == 0:
        return redistance(field, width)
    return _for_each(field, width, lambda member: _offset_one(member, distance, width))
