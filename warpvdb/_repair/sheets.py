"""Thin walls for the faces that have air on both sides. A sheet stays where it is, and gets a second side behind it."""

from collections.abc import Sequence

import numpy as np
import warp as wp

from warpvdb._bvh.face_boxes import FaceBoxes, encloses
from warpvdb._bvh.fit import Fit
from warpvdb._mesh.adjacency import REPEATED, twin_edges
from warpvdb._repair.batches import to_meshes, together
from warpvdb._repair.manifold import NO_TWIN, Fans, outward_step, parted_by
from warpvdb._repair.surface import (
    BACK,
    GIVEN,
    ZERO,
    Space,
    Surface,
    boxes_of,
    changed,
    head_of,
    input_face_of,
    is_sliver,
    is_touched,
    keep_faces,
    kind_of,
    longest_side,
    mesh_of,
    normal_of,
    origin_of,
    reversed_face,
    rounded,
    set_point,
    tail_of,
    with_room_for_faces,
    with_room_for_points,
)
from warpvdb._runtime.atomics import fresh_int32
from warpvdb._runtime.intake import as_array
from warpvdb._runtime.launch import FORWARD_ONLY, launch
from warpvdb._runtime.memory import empty, reinterpreted, upload, zeros
from warpvdb._runtime.ordering import to_offsets
from warpvdb._runtime.subgroups import subgroup_size, subgroup_threads, width_for
from warpvdb._solid.lattice import Lattice
from warpvdb._solid.solid import MendedSolid

wp.set_module_options(FORWARD_ONLY)

# Lengths are shares of the longest side.
_CLEARANCE = wp.constant(wp.float64(4.0e-6))  # a sheet that is nearer to a solid lies on it, and needs no wall
_SAMPLE_SPACING = wp.constant(wp.float64(1 / 128))
_MOST_STEPS = wp.constant(24)  # between samples, along a side of a face
_INSET = wp.constant(wp.float64(0.1))  # of a step: samples keep off the edges, where other faces end
_NARROWEST_FLAP = wp.constant(wp.float64(2.0e-4))  # the centre of a narrower face is too near its edges to tell
_FLAP_STEPS = wp.constant(3)
_FLAP_SAMPLES = wp.constant(10)  # on a face, with that many steps
_PROBE_VOXELS = 0.05
_SKEW = wp.constant(wp.vec3d(0.5377, 0.3188, 0.7805))  # no model has faces along this


@wp.func
def _is_bare(solids: FaceBoxes, mesh: int, point: wp.vec3d, normal: wp.vec3d) -> bool:
    side = int(-1)
    while side <= 1:
        if encloses(solids, mesh, point + normal * (_CLEARANCE * wp.float64(side))):
            return False
        side += 2
    return True


@wp.func
def _sample_of(surface: Surface, face: wp.vec3i, steps: wp.vec3i) -> wp.vec3d:
    """A point of the face, so many steps toward each corner."""
    weights = wp.vec3d(steps) + wp.vec3d(_INSET)
    point = wp.vec3d()
    for k in range(3):
        point += surface.points[face[k]] * (weights[k] / (weights[0] + weights[1] + weights[2]))
    return point


@wp.func
def _steps_to(sample: int, steps: int) -> wp.vec3i:
    """For a face's samples, counted row by row."""
    row = int(0)
    column = int(sample)
    while column > steps - row:
        column -= steps - row + 1
        row += 1
    return wp.vec3i(row, column, steps - row - column)


@wp.kernel
def _find_bare_sheets(
    first: int, solids: FaceBoxes, sheets: Surface, patches: wp.array[int], width: int, bare: wp.array[int]
) -> None:
    """A subgroup flags one sheet's patch if a sample on the face has air on both sides."""
    lanes = subgroup_size(width)
    face = (first + wp.tid()) // lanes
    corners = sheets.faces[face]
    patch = patches[input_face_of(sheets.origins[face])]
    normal = wp.normalize(normal_of(sheets.points, corners))
    steps = wp.min(int(longest_side(sheets.points, corners) / _SAMPLE_SPACING) + 1, _MOST_STEPS)
    for sample in range((first + wp.tid()) % lanes, (steps + 1) * (steps + 2) // 2, lanes):
        if fresh_int32(bare, patch) != 0:
            return
        if _is_bare(solids, mesh_of(sheets, face), _sample_of(sheets, corners, _steps_to(sample, steps)), normal):
            bare[patch] = 1


@wp.kernel
def _flag_sheets(
    first: int, sheets: Surface, patches: wp.array[int], bare: wp.array[int], flags: wp.array[int]
) -> None:
    """Flags one face if its patch is."""
    face = first + wp.tid()
    flags[face] = bare[patches[input_face_of(sheets.origins[face])]]


@wp.func
def _center_of(surface: Surface, face: wp.vec3i) -> wp.vec3d:
    return (surface.points[face[0]] + surface.points[face[1]] + surface.points[face[2]]) / wp.float64(3.0)


@wp.kernel
def _flag_flaps(
    first: int, solids: FaceBoxes, walls: Surface, width: int, flags: wp.array[int], flaps: wp.array[wp.vec3i]
) -> None:
    """A subgroup flags one wall if it has no solid behind it, because a face or a cap lies on its back.

    Both layers of such a flap are turned the same way, so that one side of their slab stays where they are.
    """
    lanes = subgroup_size(width)
    face = (first + wp.tid()) // lanes
    corners = walls.faces[face]
    normal = normal_of(walls.points, corners)
    flaps[face] = wp.where(wp.dot(normal, _SKEW) < ZERO, reversed_face(corners), corners)
    if kind_of(walls.origins[face]) != GIVEN or is_sliver(walls.points, corners, _NARROWEST_FLAP):
        return
    # Beside a cap, a flap may stick out of other solids with only a corner.
    steps = wp.where(is_touched(walls, corners), _FLAP_STEPS, 0)
    for sample in range((first + wp.tid()) % lanes, (steps + 1) * (steps + 2) // 2, lanes):
        point = _sample_of(walls, corners, _steps_to(sample, steps))
        if _is_bare(solids, mesh_of(walls, face), point, wp.normalize(normal)):
            flags[face] = 1
            return


def bare_faces(walls: Surface, sheets: Surface, patches: wp.array, patch_count: int, space: Space) -> Surface:
    """The sheets that show outside the closed walls, and the walls that enclose nothing."""
    device = walls.points.device
    solids = boxes_of(walls, space)
    bare = zeros(patch_count, wp.int32, device)
    shown = empty(sheets.faces.size + 1, wp.int32, device)
    width = width_for(sheets.faces.size, 32)
    threads = sheets.faces.size * subgroup_threads(device, width)
    launch(_find_bare_sheets, threads, device, solids, sheets, patches, width, bare, grain=64)
    launch(_flag_sheets, sheets.faces.size, device, sheets, patches, bare, shown, grain=1 << 15)
    flat = zeros(walls.faces.size + 1, wp.int32, device)
    flaps = empty(walls.faces.size, wp.vec3i, device)
    width = width_for(flaps.size, 4)
    launch(
        _flag_flaps, flaps.size * subgroup_threads(device, width), device, solids, walls, width, flat, flaps, grain=512
    )
    return together(keep_faces(sheets, shown), single_faces(keep_faces(changed(walls, faces=flaps), flat)))


@wp.kernel
def _place_samples(first: int, faces: Surface, scale: wp.float64, samples: wp.array[wp.vec3d]) -> None:
    """Writes one face's samples, in world units."""
    face = first + wp.tid()
    for k in range(_FLAP_SAMPLES):
        samples[face * _FLAP_SAMPLES + k] = _sample_of(faces, faces.faces[face], _steps_to(k, _FLAP_STEPS)) / scale


@wp.kernel
def _flag_far_faces(first: int, distances: wp.array[float], reach: float, flags: wp.array[int]) -> None:
    """Flags the face of one sample that is out of reach."""
    sample = first + wp.tid()
    if distances[sample] > reach:
        flags[sample // _FLAP_SAMPLES] = 1


def left_outside(faces: Surface, solid: Surface, space: Space, reach: float) -> Surface:
    """For one mesh: the faces that stick out of a sound surface by more than `reach`, in world units.

    They are flaps whose two layers were so near that cutting merged them.
    """
    device = faces.points.device
    samples = empty(faces.faces.size * _FLAP_SAMPLES, wp.vec3d, device)
    flags = zeros(faces.faces.size + 1, wp.int32, device)
    launch(_place_samples, faces.faces.size, device, faces, float(space.scales[0]), samples)
    found = Fit(to_meshes(solid, space)[0][0]).closest(samples.view(wp.float64), "winding", 2 * reach)
    distances = as_array(found.distance, "distances", wp.float32, device).flatten()
    launch(_flag_far_faces, samples.size, device, distances, reach, flags)
    return single_faces(keep_faces(faces, flags))


@wp.kernel
def _flag_firsts(first: int, twins: wp.array[int], flags: wp.array[int]) -> None:
    """Flags one face unless it repeats an earlier one or has collapsed."""
    face = first + wp.tid()
    flags[face] = int(twins[3 * face] > REPEATED)


def single_faces(surface: Surface) -> Surface:
    """Each face once, whichever way its copies run."""
    if not surface.faces.size:
        return surface
    flags = empty(surface.faces.size + 1, wp.int32, surface.points.device)
    twins = twin_edges(reinterpreted(surface.faces, wp.int32))
    launch(_flag_firsts, surface.faces.size, flags.device, twins, flags, grain=1 << 16)
    return keep_faces(surface, flags)


@wp.kernel
def _place_probes(
    first: int,
    surface: Surface,
    offsets: wp.array[wp.float64],
    scales: wp.array[wp.float64],
    probes: wp.array[wp.vec3d],
    meshes: wp.array[int],
) -> None:
    """Writes a point in world units on one side of a face."""
    probe = first + wp.tid()
    corners = surface.faces[probe >> 1]
    mesh = mesh_of(surface, probe >> 1)
    step = wp.normalize(normal_of(surface.points, corners)) * offsets[mesh]
    probes[probe] = _center_of(surface, corners) / scales[mesh] + wp.where((probe & 1) == 0, step, -step)
    meshes[probe] = mesh


@wp.kernel
def _flag_unburied(first: int, inside: wp.array[wp.bool], flags: wp.array[int]) -> None:
    """Flags one face unless it has the solid on both sides."""
    face = first + wp.tid()
    flags[face] = int(not (inside[2 * face] and inside[2 * face + 1]))


def unburied(surface: Surface, solid: MendedSolid, space: Space, lattices: Sequence[Lattice]) -> Surface:
    """The faces that have air beside their centres, as the voxels tell it."""
    device = surface.points.device
    probes = empty(2 * surface.faces.size, wp.vec3d, device)
    flags = empty(surface.faces.size + 1, wp.int32, device)
    meshes = empty(probes.size, wp.int32, device)
    offsets = upload(np.array([_PROBE_VOXELS * lattice.voxel_size for lattice in lattices]), wp.float64, device)
    launch(_place_probes, probes.size, device, surface, offsets, space.scales_on_device, probes, meshes)
    inside = solid.contains(probes.view(wp.float64), meshes)
    launch(_flag_unburied, surface.faces.size, device, inside, flags, grain=1 << 16)
    return keep_faces(surface, flags)


@wp.kernel
def _part_at_rims(first: int, sheets: Surface, twins: wp.array[int], rims: wp.array[int]) -> None:
    """One half-edge keeps its twin only if that runs the other way. Else it is a rim."""
    edge = first + wp.tid()
    is_rim = twins[edge] < 0 or tail_of(sheets, twins[edge]) == tail_of(sheets, edge)
    rims[edge] = int(is_rim)
    if is_rim:
        twins[edge] = NO_TWIN


@wp.kernel
def _add_back_points(first: int, sheets: Surface, fans: Fans, thicknesses: wp.array[wp.float64], slab: Surface) -> None:
    """Copies one point, and puts its partner behind it."""
    point = first + wp.tid()
    mesh = sheets.owners[point]
    back = sheets.points[point] - outward_step(sheets, fans, point, _CLEARANCE) * thicknesses[mesh]
    set_point(slab, point, sheets.points[point], mesh)
    set_point(slab, sheets.points.shape[0] + point, rounded(slab, back), mesh)


@wp.kernel
def _add_back_faces(first: int, sheets: Surface, rims: wp.array[int], slab: Surface) -> None:
    """Writes one face, its back, and two faces for each of its rims."""
    face = first + wp.tid()
    count = sheets.faces.shape[0]
    shift = sheets.points.shape[0]
    origin = origin_of(input_face_of(sheets.origins[face]), BACK)
    slab.faces[face] = sheets.faces[face]
    slab.origins[face] = sheets.origins[face]
    slab.faces[count + face] = reversed_face(sheets.faces[face]) + wp.vec3i(shift)
    slab.origins[count + face] = origin
    for edge in range(3 * face, 3 * face + 3):
        if rims[edge + 1] > rims[edge]:
            place = 2 * count + 2 * rims[edge]
            tail = tail_of(sheets, edge)
            head = head_of(sheets, edge)
            slab.faces[place] = wp.vec3i(head, tail, tail + shift)
            slab.faces[place + 1] = wp.vec3i(head, tail + shift, head + shift)
            slab.origins[place] = origin
            slab.origins[place + 1] = origin


def thickened(sheets: Surface, thicknesses: np.ndarray) -> Surface:
    """Closed slabs, whose front is the sheets. Each mesh has its own thickness."""
    if not sheets.faces.size:
        return sheets
    device = sheets.points.device
    twins = twin_edges(reinterpreted(sheets.faces, wp.int32))
    rims = empty(twins.size + 1, wp.int32, device)
    launch(_part_at_rims, twins.size, device, sheets, twins, rims, grain=1 << 15)
    sheets, fans = parted_by(sheets, twins)
    points = sheets.points.size
    slab = with_room_for_faces(sheets, 2 * sheets.faces.size + 2 * to_offsets(rims))
    slab = with_room_for_points(slab, 2 * points)
    launch(_add_back_points, points, device, sheets, fans, upload(thicknesses, wp.float64, device), slab, grain=512)
    launch(_add_back_faces, sheets.faces.size, device, sheets, rims, slab)
    return slab
