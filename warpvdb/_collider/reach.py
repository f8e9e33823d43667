"""A hull's error: how far it reaches from the solid.

Its faces are searched by branch and bound. No point of a triangular cell is farther from the solid than the cell's
middle plus its radius, nor farther than its corners are from any one triangle of the mesh. A cell is halved until that
bound is not worth pursuing, so a hole cannot hide between samples. A cavity that the faces do not cross is found by
climbing away from the surface from points inside the hull.
"""

from collections.abc import Sequence

import numpy as np
import warp as wp

from warpvdb._bvh.frames import triangle_distance_sq
from warpvdb._bvh.layout import corners_of
from warpvdb._collider.parts import Hulls, Part, random_vertex, run_within, upload_hulls
from warpvdb._collider.solids import Solid, Solids, contains, nearest_triangle
from warpvdb._mesh.closest_point import closest_weights, longest_side_first, mix
from warpvdb._runtime.atomics import max_int32
from warpvdb._runtime.launch import FORWARD_ONLY, launch
from warpvdb._runtime.memory import empty, read_array, upload, zeros

wp.set_module_options(FORWARD_ONLY)

# The true error is at most this share above the one that is found: while parts are compared, and in the end.
ROUGH = 0.3
CLOSE = 0.05
_LEAST_RADIUS = wp.constant(0.025)  # of a cell, as a share of the error
_CELLS = 256  # of a hull at first, unless it has more faces
_SEEDS = wp.constant(32)  # inside each hull
_CLIMBS = wp.constant(12)
_FINEST = wp.constant(1e-3)  # a cell of this radius that is not near the largest error holds no more of it
_ON_SURFACE = wp.constant(1e-5)
_DEEPEST = wp.constant(40)  # halvings


@wp.func
def _cell_at(hulls: Hulls, hull: int, face: int, path: wp.int64, depth: int) -> tuple[wp.vec3, wp.vec3, wp.vec3]:
    """A face halved `depth` times across its longest side. The bits of `path` say which half, the highest first."""
    rows = hulls.faces[hulls.face_starts[hull] + face]
    a = wp.vec3(hulls.vertices[hulls.vertex_starts[hull] + rows[0]])
    b = wp.vec3(hulls.vertices[hulls.vertex_starts[hull] + rows[1]])
    c = wp.vec3(hulls.vertices[hulls.vertex_starts[hull] + rows[2]])
    for level in range(depth):
        near, far, apex, _turn = longest_side_first(a, b, c)
        takes_far = (path >> wp.int64(depth - 1 - level)) & wp.int64(1) != wp.int64(0)
        a = wp.where(takes_far, far, near)
        b = 0.5 * (near + far)
        c = apex
    return a, b, c


@wp.func
def _first_cell(hulls: Hulls, hull: int, slot: int, slots: int) -> tuple[int, int, int]:
    """The face, path and depth of one of a hull's first cells. The face is -1 for a slot that is left over."""
    faces = hulls.face_starts[hull + 1] - hulls.face_starts[hull]
    depth = int(0)
    while (faces << (depth + 1)) <= slots:
        depth += 1
    return wp.where(slot >> depth < faces, slot >> depth, -1), slot & ((1 << depth) - 1), depth


@wp.func
def _examine(
    solid: Solid, a: wp.vec3, b: wp.vec3, c: wp.vec3, guess: int, known: float
) -> tuple[float, float, float, int]:
    """The error at a cell's middle, a bound for the cell, its radius, and the triangle nearest to it.

    A cell that cannot exceed the error that is `known` is not asked whether it lies in the solid.
    """
    middle = (a + b + c) / 3.0
    radius = wp.sqrt(wp.max(wp.length_sq(a - middle), wp.max(wp.length_sq(b - middle), wp.length_sq(c - middle))))
    distance, triangle = nearest_triangle(solid, middle, guess)
    farthest = wp.max(triangle_distance_sq(solid.frames, triangle, a), triangle_distance_sq(solid.frames, triangle, b))
    bound = wp.sqrt(wp.max(farthest, triangle_distance_sq(solid.frames, triangle, c)))
    if bound > known:
        if contains(solid, middle):
            return 0.0, wp.min(bound, radius - distance), radius, triangle
        return distance, bound, radius, triangle
    return 0.0, bound, radius, triangle


@wp.func
def _climb(solid: Solid, hulls: Hulls, hull: int, seed: int) -> float:
    """The farthest from the solid that a walk from a random point of the hull gets."""
    state = wp.rand_init(1, seed)
    point = wp.vec3()
    for _corner in range(4):
        point += 0.25 * random_vertex(hulls, hull, wp.randf(state))
    if contains(solid, point):
        return 0.0
    distance, triangle = nearest_triangle(solid, point, 0)
    best = float(distance)
    if distance < _ON_SURFACE:  # rounding would say which way is out
        return best
    stride = float(0.9)  # of the distance, so that no step crosses the surface
    for _step in range(_CLIMBS):
        a, b, c = corners_of(solid.corners, triangle)
        away = wp.normalize(point - mix(a, b, c, closest_weights(a, b, c, point)))
        length = run_within(hulls, hull, point, away, stride * distance)
        point += length * away
        before = float(distance)
        distance, triangle = nearest_triangle(solid, point, triangle)
        best = wp.max(best, distance)
        if length < stride * before:  # it is on a face, and those are searched anyway
            break
        if distance < before + 0.5 * length:
            stride *= 0.5
    return best


@wp.kernel
def _survey(first: int, solids: wp.array[Solid], hulls: Hulls, bounds: wp.array2d[float], found: wp.array[int]) -> None:
    """A thread examines one first cell, or climbs from one seed. `found` holds floats' bits, which sort alike."""
    i = first + wp.tid()
    slots = bounds.shape[1]
    hull = i // (slots + _SEEDS)
    slot = i % (slots + _SEEDS)
    solid = solids[hulls.meshes[hull]]
    if slot >= slots:
        max_int32(found, hull, wp.cast(_climb(solid, hulls, hull, slot), wp.int32))
        return
    bounds[hull, slot] = 0.0
    face, path, depth = _first_cell(hulls, hull, slot, slots)
    if face >= 0:
        a, b, c = _cell_at(hulls, hull, face, wp.int64(path), depth)
        error, bound, _radius, _triangle = _examine(solid, a, b, c, 0, 0.0)
        bounds[hull, slot] = bound
        max_int32(found, hull, wp.cast(error, wp.int32))


@wp.func
def _worth_pursuing(best: float, floor: float, slack: float) -> float:
    """The bound above which a cell is halved. An error that is found to be under the floor truly is."""
    return wp.where(best <= floor, floor, (1.0 + slack) * best)


@wp.kernel
def _pursue(
    first: int,
    solids: wp.array[Solid],
    hulls: Hulls,
    bounds: wp.array2d[float],
    floors: wp.array[float],
    slack: float,
    surveyed: wp.array[int],
    found: wp.array[int],
) -> None:
    """A thread searches one first cell, depth first. Threads share no findings, so their order does not matter."""
    i = first + wp.tid()
    hull = i // bounds.shape[1]
    slot = i % bounds.shape[1]
    best = wp.cast(surveyed[hull], wp.float32)
    if bounds[hull, slot] > _worth_pursuing(best, floors[hull], slack):
        solid = solids[hulls.meshes[hull]]
        face, first_path, top = _first_cell(hulls, hull, slot, bounds.shape[1])
        path = wp.int64(2 * first_path)
        depth = int(top + 1)
        triangle = int(0)
        while depth > top:
            a, b, c = _cell_at(hulls, hull, face, path, depth)
            error, bound, radius, triangle = _examine(solid, a, b, c, triangle, best)
            best = wp.max(best, error)
            level = _worth_pursuing(best, floors[hull], slack)
            finest = wp.max(_LEAST_RADIUS * level, wp.where(error < 0.5 * level, _FINEST, 0.02 * _FINEST))
            if bound > level and radius > finest and depth < _DEEPEST:
                path = path << wp.int64(1)
                depth += 1
            else:
                while depth > top and path & wp.int64(1) != wp.int64(0):
                    path = path >> wp.int64(1)
                    depth -= 1
                path += wp.int64(1)
    if slot == 0 or best > wp.cast(surveyed[hull], wp.float32):
        max_int32(found, hull, wp.cast(best, wp.int32))


def measure(solids: Solids, parts: Sequence[Part], floors: Sequence[float], slack: float = ROUGH) -> None:
    """Sets each part's error. One that is under its mesh's floor is only known to be so, and may be too low."""
    if not parts:
        return
    device = solids.device
    hulls = upload_hulls(parts, device)
    # Hulls within the default limits all get the same cells, whatever else is in the batch.
    slots = max(_CELLS, *(len(part.hull.faces) for part in parts))
    bounds = empty((len(parts), slots), wp.float32, device)
    surveyed = zeros(len(parts), wp.int32, device)
    found = zeros(len(parts), wp.int32, device)
    own_floors = upload(np.array([floors[part.mesh] for part in parts], np.float32), wp.float32, device)
    launch(_survey, len(parts) * (slots + _SEEDS), device, solids.table, hulls, bounds, surveyed, grain=64)
    launch(_pursue, bounds.size, device, solids.table, hulls, bounds, own_floors, slack, surveyed, found, grain=32)
    for part, error in zip(parts, read_array(found).view(np.float32).tolist(), strict=True):
        part.error = max(part.error, error)
