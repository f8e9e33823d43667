"""True distances to a field's surface, or to an offset of it.

Both mesh the surface and measure against the triangles. In redistancing that alone would wear the surface down, since
triangles cut inside convex shapes. So voxels that are linked by crossed edges keep their values, up to one common
factor: every crossing stays where it is.
"""

import math
from collections.abc import Callable

import numpy as np
import warp as wp

from warpvdb._errors import InputError, LimitError
from warpvdb._field.off_band import INSIDE, FieldView, row_or_side, side_of
from warpvdb._field.sampling import sample
from warpvdb._field.sparse_field import SparseField
from warpvdb._field.surface_distances import FARTHEST, MarchedSurface, with_side
from warpvdb._field.trimming import corners_between, surface_corners
from warpvdb._grid.bands import near_surface
from warpvdb._grid.batches import concat
from warpvdb._grid.directory import entry_of
from warpvdb._grid.keys import leaf_at
from warpvdb._grid.leaves import LeafView, Leaves, no_leaves
from warpvdb._grid.morphology import dilate
from warpvdb._grid.rows import list_voxels, voxel_in
from warpvdb._grid.sets import clip, masks_within, subset
from warpvdb._grid.windows import translate
from warpvdb._limits import MAX_SMOOTHING
from warpvdb._mesh.triangle_mesh import TriangleMesh
from warpvdb._runtime.atomics import add_int64
from warpvdb._runtime.bits import ALL_BITS, NO_BITS
from warpvdb._runtime.gradients import alias
from warpvdb._runtime.launch import FORWARD_ONLY, launch
from warpvdb._runtime.memory import empty, require_memory, upload, zeros
from warpvdb._runtime.union_find import flatten, singletons, unite
from warpvdb._solid.band import band_distances
from warpvdb._solid.build import build_solid
from warpvdb._solid.distance.blend import copy_shared_rows, rows_on
from warpvdb._solid.distance.tree_queries import squares_within
from warpvdb._solid.far_offset import far_offset_solid
from warpvdb._solid.lattice import CELL_DIAGONAL, UNIT_LATTICE, require_span
from warpvdb._solid.options import SolidOptions
from warpvdb._solid.triangles import in_voxel_units
from warpvdb._surface.marching import Contour, march

wp.set_module_options(FORWARD_ONLY)

_ORDER_KEPT = 4096  # moving voxels by multiples of this keeps their rows
_FIXED_POINT = wp.constant(2.0**20)  # sums of integers do not depend on thread order
_CLOSE_ENOUGH = wp.constant(0.05)  # values within this share of the measured distances are left as they are


@wp.func
def _scaled(value: float, factor: float) -> float:
    """What is inside stays so, however small."""
    return wp.where(value < 0.0, wp.min(value * factor, -1.2e-38), value * factor)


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
    measured: wp.array[float],
    parents: wp.array[int],
    crossed: wp.array[wp.bool],
    sums: wp.array[wp.int64],
) -> None:
    """For each linked group, a weighted mean of the logarithm of measured over stored distance."""
    row = first + wp.tid()
    ratio = wp.log(wp.abs(measured[row] / values[row]))
    if crossed[row] and wp.isfinite(ratio):
        weight = wp.floor((measured[row] / size) * (measured[row] / size) * _FIXED_POINT)
        add_int64(sums, 2 * parents[row], wp.int64(weight))
        add_int64(sums, 2 * parents[row] + 1, wp.int64(weight * ratio))


@wp.kernel
def _settle(
    first: int,
    values: wp.array[float],
    parents: wp.array[int],
    crossed: wp.array[wp.bool],
    sums: wp.array[wp.int64],
    measured: wp.array[float],
) -> None:
    row = first + wp.tid()
    if crossed[row]:
        ratio = float(sums[2 * parents[row] + 1]) / wp.max(float(sums[2 * parents[row]]), 1.0)
        measured[row] = _scaled(values[row], wp.where(wp.abs(ratio) < _CLOSE_ENOUGH, 1.0, wp.exp(ratio)))


@wp.kernel
def _mark_inside(first: int, field: FieldView, leaves: LeafView, inside: wp.array[wp.uint64]) -> None:
    """For voxels in the field's box."""
    i = first + wp.tid()
    corner = leaf_at(leaves.keys[i >> 3])
    entry = entry_of(field.grid, 0, corner)
    word = wp.where(side_of(field.inside, field.corners, entry, corner * 8) == INSIDE, ALL_BITS, NO_BITS)
    if entry >= 0:
        word = field.inside[8 * entry + (i & 7)]
    inside[i] = word & leaves.masks[i]


@wp.kernel
def _take_roots(first: int, field: FieldView, ijk: wp.array2d[int], squares: wp.array[float]) -> None:
    row = first + wp.tid()
    squares[row] = with_side(field, voxel_in(ijk, row), wp.sqrt(squares[row]))


@wp.kernel
def _move_level(first: int, level: float, size: float, values: wp.array[float]) -> None:
    row = first + wp.tid()
    values[row] = _scaled(values[row] - level, size)


@wp.kernel
def _negate(first: int, values: wp.array[float], out: wp.array[float]) -> None:
    row = first + wp.tid()
    out[row] = wp.where(values[row] == 0.0, -1.2e-38, -values[row])  # zero is outside, so it must turn inside


def _inverted(field: SparseField) -> SparseField:
    values = empty(field.values.size, wp.float32, field.grid.device)
    launch(_negate, values.size, field.grid.device, field.values, values, grain=1 << 17)
    return field.with_values(field.grid, values)


def _dilated(leaves: Leaves, steps: int) -> Leaves:
    return dilate(leaves, np.array([steps]), 26)


def _surface_cells(field: SparseField) -> SparseField:
    """The field on the corners of its surface cells. Those that a thin band lacks get the background."""
    grid = field.grid
    size = float(field.grid.voxel_size[0, 0])
    filler = field.background if size <= field.background < math.inf else size
    leaves = clip(_dilated(grid.leaves, 1), grid.bounds[:, 0], grid.bounds[:, 1])
    filled = SparseField(grid, field.values, filler, signed=True)
    inside = empty(leaves.masks.size, wp.uint64, grid.device)
    launch(_mark_inside, inside.size, grid.device, filled.view, leaves.view, inside)
    return filled.onto(subset(leaves, corners_between(leaves, inside)))


def _contour_of(cells: SparseField) -> Contour:
    """In voxel units."""
    require_span(np.ptp(cells.grid.bounds[0], axis=0).max() - 2)
    return march(cells.grid.leaves, cells.values, 0.0, np.ones((1, 3)), np.zeros((1, 3)), keep_edges=True)


def _distances_around(cells: SparseField, contour: Contour, reach: float) -> tuple[Leaves, wp.array]:
    """The cells' corners and all samples within `reach` of the contour, with signed distances in voxels."""
    if reach <= FARTHEST:
        return MarchedSurface(cells, contour).distances_between(-reach, reach)
    leaves = _dilated(cells.grid.leaves, math.ceil(reach))
    mesh = TriangleMesh(contour.vertices, contour.faces)
    values = squares_within(in_voxel_units([mesh], [UNIT_LATTICE]), leaves, reach)
    launch(_take_roots, values.size, leaves.device, cells.view, list_voxels(leaves), values, grain=4096)
    return leaves, values


def _nothing(field: SparseField) -> SparseField:
    device = field.grid.device
    return field.with_values(field.grid.with_leaves(no_leaves(1, device)), empty(0, wp.float32, device))


def _part_of(field: SparseField, leaves: Leaves, values: wp.array, masks: wp.array) -> SparseField:
    """On the field's lattice, the values of those voxels that are set in `masks`."""
    kept = subset(leaves, masks)
    return field.with_values(field.grid.with_leaves(kept), rows_on(kept, leaves, values))


def _redistance_one(field: SparseField, band: float) -> SparseField:
    cells = _surface_cells(field)
    device = field.grid.device
    size = float(field.grid.voxel_size[0, 0])
    contour = _contour_of(cells)
    corners = cells.grid.leaves
    if not contour.faces.size:
        return _nothing(field)
    count = corners.num_voxels
    require_span(2 * band)
    require_memory(int(24 * band * count), device, f"a band of {band:g} voxels")
    leaves, values = _distances_around(cells, contour, max(band, CELL_DIAGONAL))
    launch(_move_level, values.size, device, 0.0, size, values, grain=1 << 17)

    parents = singletons(count, device)
    crossed = zeros(count, wp.bool, device)
    launch(_link_crossings, count, device, cells.view, list_voxels(corners), parents, crossed, grain=2048)
    flatten(parents)
    groups = (parents, crossed, zeros(2 * count, wp.int64, device))
    measured = rows_on(corners, leaves, values)
    launch(_compare, count, device, cells.values, size, measured, *groups)
    launch(_settle, count, device, cells.values, *groups, measured)
    copy_shared_rows(corners, measured, None, leaves, values)

    # Past the edge of a clipped field, voxels of both signs would make the surface longer: those are barred.
    old = masks_within(leaves, corners)
    new = surface_corners(leaves, values)
    return _part_of(field, leaves, values, near_surface(leaves, values, band * size, old, new))


def _is_unbounded(field: SparseField) -> bool:
    """Whether the solid is all of space but a hole, which no winding number can describe."""
    grid = field.grid
    ends = grid.origin[0] + grid.voxel_size[0] * (grid.bounds[0] + [[-2], [2]])
    beyond = upload(ends[np.indices((2, 2, 2)).reshape(3, 8).T, range(3)], wp.float64, grid.device)
    signs = sample(SparseField(grid, field.values, 1.0, signed=True).view, field.values, beyond, None, slopes=False)
    return bool((signs.numpy() < 0).all())


def _offset_one(field: SparseField, distance: float, band: float) -> SparseField:
    cells = _surface_cells(field)
    size = float(field.grid.voxel_size[0, 0])
    contour = _contour_of(cells)
    level = distance / size
    width = max(band, CELL_DIAGONAL)
    if not contour.faces.size:
        return _nothing(field)
    surface = MarchedSurface(cells, contour)
    if (closed := surface.is_closed()) and abs(level) + width <= FARTHEST:
        leaves, values = surface.distances_between(level - width, level + width)
        launch(_move_level, values.size, leaves.device, level, size, values, grain=1 << 17)
        corners = surface_corners(leaves, values)
        # Where a part has shrunk away, values come near zero with no surface beside them.
        far = masks_within(leaves, _dilated(subset(leaves, corners), math.ceil(band)), invert=True)
        return _part_of(field, leaves, values, near_surface(leaves, values, band * size, corners, far))
    if _is_unbounded(field):
        return _inverted(_offset_one(_inverted(field), -distance, band))
    mesh = TriangleMesh(contour.vertices, contour.faces)
    # The winding number closes a surface that was clipped. A closed one is measured as it is.
    solid = build_solid([mesh], [UNIT_LATTICE], SolidOptions(sign="winding", offset=0.0 if closed else level))
    if closed:
        solid = far_offset_solid(in_voxel_units([mesh], [UNIT_LATTICE]), solid.occupancy, level, {})
    leaves, values = band_distances(solid, band, [size])
    return field.with_values(field.grid.with_leaves(leaves), values)


def for_each_member(field: SparseField, band: float, work: Callable[[SparseField], SparseField]) -> SparseField:
    """Work on each grid of a batch near the lattice's origin, where the distance kernels need it."""
    sizes = field.grid.voxel_size
    tables = []
    parts = []
    if (uneven := np.ptp(sizes, axis=1) > 1e-9 * sizes[:, 0]).any():
        raise InputError(f"distances can only be measured on cubic voxels, not on {sizes[uneven.argmax()].tolist()}")
    if not len(sizes):
        return field
    for member in map(field.member, range(len(sizes))):
        grid = member.grid
        bounds = member.grid.bounds
        shift = bounds[:, 0] // _ORDER_KEPT * _ORDER_KEPT * (np.abs(bounds).max() > _ORDER_KEPT)
        result = work(member.with_values(grid.with_leaves(translate(grid.leaves, -shift)), alias(member.values)))
        tables.append(translate(result.grid.leaves, shift))
        parts.append(result.values)
    leaves = concat(tables)
    values = parts[0]
    if len(parts) > 1:
        values = empty(leaves.num_voxels, wp.float32, leaves.device)
        start = 0
        for part in parts:
            if part.size:
                wp.copy(values, part, dest_offset=start)
            start += part.size
    return SparseField(field.grid.with_leaves(leaves), values, band * float(sizes[:, 0].max()), signed=True)


def in_voxels(length: float, field: SparseField, name: str) -> float:
    """A length that the band will be widened by, in the smallest voxels of the batch."""
    voxels = length / float(field.grid.voxel_size.min(initial=math.inf))
    if voxels > MAX_SMOOTHING:
        raise LimitError(
            f"{name} is in world units: {length:g} is {voxels:,.0f} voxels and the limit is {MAX_SMOOTHING}; "
            "use less, or larger voxels"
        )
    return voxels


def redistance(field: SparseField, band: float) -> SparseField:
    return for_each_member(field, band, lambda member: _redistance_one(member, band))


def offset(field: SparseField, distance: float, band: float) -> SparseField:
    if distance == 0:
        return redistance(field, band)
    return for_each_member(field, band, lambda member: _offset_one(member, distance, band))
