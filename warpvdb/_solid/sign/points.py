"""Inside or outside at any point: the samples say what is solid, and the triangles where it ends.

A point is as the nearest corner of its cell that it can see. One that sees none lies in a thin part or a narrow gap,
and counts the walls below it, as a sample does.
"""

import warp as wp

from warpvdb._grid.keys import leaf_of
from warpvdb._mesh.reals import Reals, load_row, reals
from warpvdb._runtime.launch import FORWARD_ONLY, launch
from warpvdb._runtime.memory import empty, upload_int32
from warpvdb._runtime.optional import is_given
from warpvdb._runtime.structs import make
from warpvdb._solid.binning.columns import Columns, column_key, last_up_to, same_column
from warpvdb._solid.binning.leaf_ids import leaf_of_id
from warpvdb._solid.binning.occupancy import Occupancy, is_inside, leaf_or_mark
from warpvdb._solid.binning.pairs import Pairs, PairView, has_planes, planes_through
from warpvdb._solid.sign.fixed_point import turn
from warpvdb._solid.topology.patches import PatchView, facing
from warpvdb._solid.walls.mending import Walls

wp.set_module_options(FORWARD_ONLY)

_FARTHEST = wp.constant(wp.float64(30_000.0))  # voxels; no solid reaches so far
_OFF_THE_FACES = wp.constant(wp.float64(1.0 / 128))  # voxels; welding may have put a nearer corner on the other side
_SEAM = wp.constant(wp.float64(1.0e-9))  # of a face's size: no line of sight slips between two neighbours
_FINE_STEPS = wp.constant(wp.float64(16384.0))  # in a voxel, as in `fixed_point.snap`
_ZERO = wp.constant(wp.float64(0.0))
_ONE = wp.constant(wp.float64(1.0))
_Shares = wp.types.vector(8, wp.float64)


@wp.struct
class _Solid:
    columns: Columns
    inside: wp.array[wp.uint64]
    pairs: PairView
    view: PatchView
    faces: wp.array[wp.vec3i]  # as the input has them, not welded
    weights: wp.array[int]  # these two are for each patch
    counted: wp.array[int]
    either_way: wp.array[int]  # for each mesh


@wp.func
def _corner(cell: wp.vec3i, number: int) -> wp.vec3i:
    return cell + wp.vec3i(number >> 2, (number >> 1) & 1, number & 1)


@wp.func
def _share_to_face(a: wp.vec3d, b: wp.vec3d, c: wp.vec3d, step: wp.vec3d) -> wp.float64:
    """How many steps from zero a line meets a triangle. Negative if it does not, or only behind."""
    sides = wp.vec3d(wp.dot(wp.cross(b, c), step), wp.dot(wp.cross(c, a), step), wp.dot(wp.cross(a, b), step))
    total = sides[0] + sides[1] + sides[2]
    if total == _ZERO or wp.min(sides / total) < -_SEAM:
        return -_ONE
    return wp.dot(a, wp.cross(b, c)) / total


@wp.func
def _fine(offset: wp.vec3d) -> wp.vec3i:
    return wp.vec3i(int(wp.rint(offset[0] * _FINE_STEPS)), int(wp.rint(offset[1] * _FINE_STEPS)), 0)


@wp.func
def _count_below(solid: _Solid, mesh: int, point: wp.vec3d, leaf: wp.vec3i) -> int:
    """How often the counted walls wind around a point. A crossing counts in the one leaf that holds it."""
    view = solid.view
    key = column_key(mesh, leaf)
    place = last_up_to(solid.columns, key)
    count = int(0)
    while place >= 0:
        if not same_column(solid.columns.keys[place], key):
            break
        below = solid.columns.leaves[place]
        floor = wp.float64(8 * leaf_of_id(solid.pairs.leaf_ids[below])[2])
        for pair in range(solid.pairs.ranges[below][0], solid.pairs.ranges[below][1]):
            f = solid.pairs.entries[pair][0]
            side = view.sides[f]
            if side < 0:
                continue
            a = wp.vec3d(view.points[view.corners[3 * f]]) - point
            b = wp.vec3d(view.points[view.corners[3 * f + 1]]) - point
            c = wp.vec3d(view.points[view.corners[3 * f + 2]]) - point
            turns = wp.vec3d(wp.vec3l(turn(_fine(b), _fine(c)), turn(_fine(c), _fine(a)), turn(_fine(a), _fine(b))))
            if wp.min(turns) > _ZERO or wp.max(turns) < _ZERO:
                height = point[2] + wp.dot(turns, wp.vec3d(a[2], b[2], c[2])) / (turns[0] + turns[1] + turns[2])
                if height < point[2] and height >= floor and height < floor + wp.float64(8.0):
                    weight = solid.weights[side >> 1] * solid.counted[side >> 1] * facing(side)
                    count += wp.where(turns[0] > _ZERO, -weight, weight)
        place -= 1
    return count


@wp.func
def _contains(solid: _Solid, mesh: int, point: wp.vec3d) -> bool:
    cell = wp.vec3i(int(wp.floor(point[0])), int(wp.floor(point[1])), int(wp.floor(point[2])))
    leaf = leaf_or_mark(solid.columns, solid.inside, mesh, leaf_of(cell))
    if leaf < 0:
        return is_inside(solid.columns, solid.inside, mesh, cell)

    # For each corner, the first face on the way to it. Bit k of `behind` is set if that is an open wall's inner side.
    shares = _Shares(wp.float64(1.0e30))
    behind = int(0)
    planes = planes_through(cell[0] & 7, 8 * (cell[1] & 7) + (cell[2] & 7))
    for pair in range(solid.pairs.ranges[leaf][0], solid.pairs.ranges[leaf][1]):
        entry = solid.pairs.entries[pair]
        if not has_planes(entry[1], planes):
            continue
        face = solid.faces[entry[0]]
        a = wp.vec3d(solid.view.points[face[0]]) - point
        b = wp.vec3d(solid.view.points[face[1]]) - point
        c = wp.vec3d(solid.view.points[face[2]]) - point
        side = solid.view.sides[entry[0]]
        outward = int(0)
        if side >= 0:
            outward = solid.weights[side >> 1] * (1 - solid.counted[side >> 1]) * facing(side)
        is_behind = int(wp.dot(a, wp.cross(b, c)) * wp.float64(outward) > _ZERO)
        k = int(0)
        while k < 8:
            share = _share_to_face(a, b, c, wp.vec3d(_corner(cell, k)) - point)
            if share >= _ZERO and share < shares[k]:
                shares[k] = share
                behind = (behind & ~(1 << k)) | (is_behind << k)
            elif share == shares[k]:  # so that the order of the pairs does not matter
                behind |= is_behind << k
            k += 1

    nearest = int(-1)
    least = wp.float64(2.0)
    for corner in range(8):
        distance = wp.length(wp.vec3d(_corner(cell, corner)) - point)
        if distance < least and (shares[corner] - _ONE) * distance > _OFF_THE_FACES:
            nearest = corner
            least = distance
    if nearest >= 0:
        return is_inside(solid.columns, solid.inside, mesh, _corner(cell, nearest))
    count = _count_below(solid, mesh, point, leaf_of(cell))
    return wp.where(solid.either_way[mesh] != 0, wp.abs(count), count) > 0 or wp.bit_count(behind) >= 4


@wp.kernel
def _test_points(first: int, solid: _Solid, points: Reals, meshes: wp.array[int], inside: wp.array[wp.bool]) -> None:
    """A thread takes one point."""
    i = first + wp.tid()
    mesh = int(0)
    if is_given(meshes):
        mesh = meshes[i]
    member = solid.view.members[mesh]
    point = (load_row(points, i) - member.origin) / member.voxel_size
    inside[i] = False
    if wp.abs(point[0]) < _FARTHEST and wp.abs(point[1]) < _FARTHEST and wp.abs(point[2]) < _FARTHEST:
        inside[i] = _contains(solid, mesh, point)


def points_inside(
    walls: Walls, pairs: Pairs, samples: Occupancy, points: wp.array, meshes: wp.array | None
) -> wp.array:
    device = samples.device
    solid = make(
        _Solid,
        columns=samples.columns,
        inside=samples.inside,
        pairs=pairs.view,
        view=walls.view,
        faces=walls.triangles.faces,
        weights=upload_int32(walls.weights, device),
        counted=upload_int32(walls.counted, device),
        either_way=upload_int32(walls.either_way, device),
    )
    inside = empty(points.shape[0], wp.bool, device)
    launch(_test_points, inside.size, device, solid, reals(points), meshes, inside, grain=128)
    return inside
