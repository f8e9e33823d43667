"""Fillings for chambers: spaces that the voxels take for solid, but that leak to the air between the input's faces.

A filling is a dual contour of the chamber's samples. It lies inside the walls, and so shows only where it plugs a leak.
"""

import numpy as np
import warp as wp

from warpvdb._bvh.face_boxes import FaceBoxes, search_in, to_local
from warpvdb._bvh.fit import Fit
from warpvdb._bvh.layout import corners_of
from warpvdb._bvh.piercing import crossing
from warpvdb._bvh.wide_tree import next_item
from warpvdb._repair.batches import of_meshes
from warpvdb._repair.surface import (
    FILLING,
    HALF,
    Space,
    Surface,
    boxes_of,
    origin_of,
    rounded,
    set_point,
    viewed_as_mesh,
    with_room_for_faces,
    with_room_for_points,
)
from warpvdb._runtime.launch import FORWARD_ONLY, launch
from warpvdb._runtime.memory import empty, full, zeros
from warpvdb._runtime.ordering import to_offsets
from warpvdb._runtime.structs import make
from warpvdb._solid.solid import MendedSolid

wp.set_module_options(FORWARD_ONLY)

_RESOLUTION = 128
_MARGIN = 2  # samples of air on each side, so that each neighbour that is read exists
_GROWTHS = 4  # from a chamber's core: to its walls, into its corners, and into the walls where those are thick
_AIR, _WALL, _CHAMBER, _FILLED = map(wp.constant, range(4))
_SWEEPS = wp.constant(8)
_PLACE = (0.31, 0.43, 0.37)  # of the first sample in its cell, so that none lies on a face at a round number


@wp.struct
class _Samples:
    """A dense box. A cell has the number of its lowest sample, and edge 3s + k leaves sample s along axis k."""

    origin: wp.vec3d
    spacing: wp.float64
    strides: wp.vec3i
    count: int
    mesh: int


@wp.func
def _position(samples: _Samples, sample: int) -> wp.vec3d:
    x = sample // samples.strides[0]
    y = sample % samples.strides[0] // samples.strides[1]
    return samples.origin + wp.vec3d(wp.vec3i(x, y, sample % samples.strides[1])) * samples.spacing


@wp.func
def _state_at(states: wp.array[wp.int8], sample: int) -> int:
    if sample < 0 or sample >= states.shape[0]:
        return _AIR
    return int(states[sample])


@wp.kernel
def _place_samples(first: int, samples: _Samples, scale: wp.float64, points: wp.array[wp.vec3d]) -> None:
    """Writes one sample's position in world units."""
    sample = first + wp.tid()
    points[sample] = _position(samples, sample) / scale


@wp.kernel
def _sort_samples(
    first: int, samples: _Samples, solid: wp.array[wp.bool], boxes: FaceBoxes, states: wp.array[wp.int8]
) -> None:
    """Tells for one line of samples along z which are in the air, in a wall or in a chamber. `states` starts as zeros.

    It first notes at each sample how the winding number has changed since the one before.
    """
    length = samples.strides[1]
    begin = (first + wp.tid()) * length
    start = to_local(boxes.spaces, samples.mesh, _position(samples, begin))
    step = float(samples.spacing * boxes.spaces[samples.mesh][3])
    search = search_in(boxes, samples.mesh)
    while True:
        search = next_item(boxes.tree, search, start, start + wp.vec3(0.0, 0.0, step * float(length)))
        if search.item < 0:
            break
        a, b, c = corners_of(boxes.corners, search.item)
        change = crossing(a - start, b - start, c - start)
        if change != 0:
            normal = wp.cross(wp.vec3d(b - a), wp.vec3d(c - a))
            height = float(wp.dot(normal, wp.vec3d(a - start)) / normal[2])
            # For a face that stands nearly along the line, rounding could give any height.
            height = wp.clamp(
                height, wp.min(a[2], wp.min(b[2], c[2])) - start[2], wp.max(a[2], wp.max(b[2], c[2])) - start[2]
            )
            sample = begin + wp.clamp(int(wp.ceil(height / step)), 0, length - 1)
            states[sample] = states[sample] + wp.int8(change)
    turns = int(0)
    for sample in range(begin, begin + length):
        turns += int(states[sample])
        states[sample] = wp.int8(wp.where(solid[sample], wp.where(turns != 0, _WALL, _CHAMBER), _AIR))


@wp.kernel
def _fill(first: int, samples: _Samples, seeding: bool, states: wp.array[wp.int8], after: wp.array[wp.int8]) -> None:
    """Fills one sample if all around it is chamber or, in the later rounds, if it is solid and beside a filled one."""
    sample = first + wp.tid()
    state = int(states[sample])
    if state == _CHAMBER or (state == _WALL and not seeding):
        wanted = wp.where(seeding, _CHAMBER, _FILLED)
        found = int(0)
        for k in range(6):
            found += int(_state_at(states, sample + samples.strides[k >> 1] * (2 * (k & 1) - 1)) == wanted)
        if found >= wp.where(seeding, 6, 1):
            state = _FILLED
    after[sample] = wp.int8(state)


@wp.func
def _is_crossed(samples: _Samples, states: wp.array[wp.int8], sample: int, axis: int) -> bool:
    return (_state_at(states, sample) == _FILLED) != (_state_at(states, sample + samples.strides[axis]) == _FILLED)


@wp.func
def _edge_of_cell(samples: _Samples, cell: int, k: int) -> wp.vec2i:
    """The sample and the axis of one of a cell's twelve edges."""
    axis = k >> 2
    step = samples.strides[(axis + 1) % 3] * (k & 1) + samples.strides[(axis + 2) % 3] * ((k >> 1) & 1)
    return wp.vec2i(cell + step, axis)


@wp.kernel
def _flag_crossings(
    first: int, samples: _Samples, states: wp.array[wp.int8], edges: wp.array[int], cells: wp.array[int]
) -> None:
    """Counts the edges from one sample that leave the filling, and flags the four cells around each."""
    sample = first + wp.tid()
    for axis in range(3):
        if _is_crossed(samples, states, sample, axis):
            edges[sample] += 1
            for k in range(4):
                cells[2 * sample - _edge_of_cell(samples, sample, 4 * axis + k)[0]] = 1


@wp.func
def _number_of(samples: _Samples, states: wp.array[wp.int8], edges: wp.array[int], sample: int, axis: int) -> int:
    number = int(edges[sample])
    for earlier in range(axis):
        number += int(_is_crossed(samples, states, sample, earlier))
    return number


@wp.kernel
def _write_quads(
    first: int,
    samples: _Samples,
    states: wp.array[wp.int8],
    edges: wp.array[int],
    cells: wp.array[int],
    starts: wp.array[wp.vec3d],
    steps: wp.array[wp.vec3d],
    filling: Surface,
) -> None:
    """For each crossed edge of one sample: two faces across it, and a ray along it out of the filling."""
    sample = first + wp.tid()
    if edges[sample + 1] == edges[sample]:
        return
    for axis in range(3):
        if _is_crossed(samples, states, sample, axis):
            number = _number_of(samples, states, edges, sample, axis)
            forward = _state_at(states, sample) == _FILLED
            beyond = sample + samples.strides[axis]
            starts[number] = _position(samples, wp.where(forward, sample, beyond))
            steps[number] = _position(samples, wp.where(forward, beyond, sample)) - starts[number]
            u = samples.strides[(axis + wp.where(forward, 1, 2)) % 3]
            v = samples.strides[(axis + wp.where(forward, 2, 1)) % 3]
            filling.faces[2 * number] = wp.vec3i(cells[sample - u - v], cells[sample - v], cells[sample])
            filling.faces[2 * number + 1] = wp.vec3i(cells[sample - u - v], cells[sample], cells[sample - u])
            filling.origins[2 * number] = origin_of(0, FILLING)
            filling.origins[2 * number + 1] = origin_of(0, FILLING)


@wp.struct
class _Rays:
    """For each crossed edge."""

    starts: wp.array[wp.vec3d]
    steps: wp.array[wp.vec3d]
    faces: wp.array[int]  # the wall that it meets, or -1
    points: wp.array[wp.vec3d]
    normals: wp.array[wp.vec3d]


@wp.kernel
def _place_points(
    first: int,
    samples: _Samples,
    states: wp.array[wp.int8],
    edges: wp.array[int],
    cells: wp.array[int],
    rays: _Rays,
    depth: wp.float64,
    filling: Surface,
) -> None:
    """Puts one cell's point amid its crossings, and then onto the planes at `depth` inside the walls that they met."""
    cell = first + wp.tid()
    if cells[cell + 1] == cells[cell]:
        return
    point = wp.vec3d()
    count = int(0)
    for sweep in range(_SWEEPS + 1):
        k = int(0)
        while k < 12:
            edge = _edge_of_cell(samples, cell, k)
            k += 1
            if not _is_crossed(samples, states, edge[0], edge[1]):
                continue
            ray = _number_of(samples, states, edges, edge[0], edge[1])
            if sweep == 0:
                point += wp.where(rays.faces[ray] < 0, rays.starts[ray] + rays.steps[ray] * HALF, rays.points[ray])
                count += 1
            elif rays.faces[ray] >= 0:
                normal = rays.normals[ray]
                point -= normal * (wp.dot(normal, point - rays.points[ray]) + depth)
        if sweep == 0:
            point /= wp.float64(count)
    low = _position(samples, cell) - wp.vec3d(samples.spacing * HALF)
    high = low + wp.vec3d(samples.spacing + samples.spacing)
    set_point(filling, cells[cell], rounded(filling, wp.min(wp.max(point, low), high)), samples.mesh)


def _samples_around(space: Space, mesh: int) -> _Samples:
    sides = np.ptp(space.bounds[mesh], axis=0)
    spacing = sides.max() / _RESOLUTION
    x, y, z = (np.ceil(sides / spacing).astype(int) + 2 * _MARGIN + 2).tolist()
    origin = space.bounds[mesh, 0] - (_MARGIN + np.array(_PLACE)) * spacing
    return make(_Samples, origin=tuple(origin), spacing=spacing, strides=(y * z, z, 1), count=x * y * z, mesh=mesh)


def _filled_samples(surface: Surface, space: Space, solid: MendedSolid, samples: _Samples) -> wp.array:
    device = surface.points.device
    points = empty(samples.count, wp.vec3d, device)
    states = zeros(samples.count, wp.int8, device)
    spare = empty(samples.count, wp.int8, device)
    launch(_place_samples, samples.count, device, samples, float(space.scales[samples.mesh]), points, grain=1 << 15)
    inside = solid.contains(points.view(wp.float64), full(samples.count, samples.mesh, wp.int32, device))
    lines = samples.count // samples.strides[1]
    launch(_sort_samples, lines, device, samples, inside, boxes_of(surface, space), states, grain=32)
    for growth in range(_GROWTHS + 1):
        launch(_fill, samples.count, device, samples, growth == 0, states, spare, grain=1 << 15)
        states, spare = spare, states
    return states


def filling_for(surface: Surface, mesh: int, space: Space, solid: MendedSolid, depth: float) -> Surface:
    """A closed surface around what one mesh's `solid` has and its sound `surface` lacks.

    It keeps `depth` inside thin walls.
    """
    device = surface.points.device
    surface = of_meshes(surface, np.arange(space.meshes) == mesh)
    samples = _samples_around(space, mesh)
    states = _filled_samples(surface, space, solid, samples)
    edges = zeros(samples.count + 1, wp.int32, device)
    cells = zeros(samples.count + 1, wp.int32, device)
    launch(_flag_crossings, samples.count, device, samples, states, edges, cells, grain=1 << 15)
    crossed = to_offsets(edges)
    points = to_offsets(cells)
    filling = with_room_for_faces(with_room_for_points(surface, points), 2 * crossed)
    if not crossed:
        return filling
    starts = empty(crossed, wp.vec3d, device)
    steps = empty(crossed, wp.vec3d, device)
    launch(_write_quads, samples.count, device, samples, states, edges, cells, starts, steps, filling, grain=1 << 15)
    walls = Fit(viewed_as_mesh(surface.points, surface.faces, space.bounds[mesh]))
    hits = walls.raycast(starts.view(wp.float64), steps.view(wp.float64), samples.spacing)
    met = {"faces": hits.face, "points": hits.point.view(wp.vec3d), "normals": hits.normal.view(wp.vec3d)}
    rays = make(_Rays, starts=starts, steps=steps, **met)
    launch(
        _place_points, samples.count, device, samples, states, edges, cells, rays, float(depth), filling, grain=1 << 14
    )
    return filling
