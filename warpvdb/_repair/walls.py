"""What the solid's stage made of the shells that are not intact: walls with their caps, and sheets."""

from typing import NamedTuple

import numpy as np
import warp as wp

from warpvdb._repair.intact import Welded
from warpvdb._repair.surface import (
    CAP,
    GIVEN,
    Surface,
    changed,
    input_face_of,
    is_collapsed,
    keep_faces,
    mesh_of,
    origin_of,
    reversed_face,
    touch,
    with_room_for_faces,
)
from warpvdb._runtime.atomics import min_int32
from warpvdb._runtime.launch import FORWARD_ONLY, launch
from warpvdb._runtime.memory import full, read_array, upload_int32, zeros
from warpvdb._runtime.structs import make
from warpvdb._solid.topology.patches import PatchView, facing
from warpvdb._solid.walls.mending import Walls

wp.set_module_options(FORWARD_ONLY)

_NO_FACE = 0x7FFFFFFF


class Mended(NamedTuple):
    walls: Surface  # with their caps, and facing the air
    sheets: Surface  # not closed; they face the side that is seen more, if there is one
    patches: wp.array  # for each input face, its patch if it is a sheet
    patch_count: int
    hollow: wp.array  # for each input face: it bounds a modelled void
    holes: np.ndarray  # for each mesh that was judged


@wp.struct
class _Lists:
    walls: wp.array[int]  # flags for the stage's faces
    sheets: wp.array[int]
    patches: wp.array[int]  # these two are for the input's faces
    hollow: wp.array[int]
    first_patch: int


@wp.func
def _corners_of(view: PatchView, face: int) -> wp.vec3i:
    return wp.vec3i(view.corners[3 * face], view.corners[3 * face + 1], view.corners[3 * face + 2])


@wp.kernel
def _find_neighbors(first: int, view: PatchView, weights: wp.array[int], neighbors: wp.array[int]) -> None:
    """One wall offers itself to its corners, so that a cap there can take its look."""
    face = first + wp.tid()
    if view.sides[face] >= 0:
        if weights[view.sides[face] >> 1] != 0:
            for k in range(3):
                min_int32(neighbors, view.corners[3 * face + k], face)


@wp.kernel
def _sort_faces(
    first: int,
    view: PatchView,
    judged: Surface,
    given_faces: wp.array[wp.vec3i],
    shells: wp.array[int],
    flawed: wp.array[int],
    weights: wp.array[int],
    outward: wp.array[int],
    hollow: wp.array[int],
    neighbors: wp.array[int],
    turned: Surface,
    lists: _Lists,
) -> None:
    """Turns one of the stage's faces toward the air, and lists it as a wall or a sheet unless its shell is intact."""
    face = first + wp.tid()
    side = view.sides[face]
    if side < 0:
        return
    patch = side >> 1
    corners = _corners_of(view, face)
    is_cap = face >= judged.faces.shape[0]
    beside = wp.where(is_cap, neighbors[corners[1]], face)
    source = input_face_of(judged.origins[beside])
    turned.faces[face] = wp.where(outward[patch] * facing(side) < 0, reversed_face(corners), corners)
    turned.origins[face] = origin_of(source, wp.where(is_cap, CAP, GIVEN))
    if is_cap:
        touch(turned, corners)
    else:
        lists.hollow[source] = hollow[patch]
        lists.patches[source] = lists.first_patch + patch
    if flawed[shells[given_faces[source][0]]] != 0:
        lists.walls[face] = int(weights[patch] != 0)
        lists.sheets[face] = int(weights[patch] == 0)


def mended_faces(walls: Walls, judged: Surface, welded: Welded, earlier: Mended | None = None) -> Mended:
    """`judged` has the points and faces that the stage was given.

    The patches of an `earlier` verdict on the same batch are kept for all other faces.
    """
    device = judged.points.device
    patches = walls.topology.patches
    count = walls.triangles.count
    hollow = np.zeros(patches.count) if walls.hollows is None else walls.hollows.hollow[walls.topology.closure.host]
    weights = upload_int32(walls.weights, device)
    neighbors = full(judged.points.size, _NO_FACE, wp.int32, device)
    launch(_find_neighbors, judged.faces.size, device, walls.view, weights, neighbors)

    turned = changed(with_room_for_faces(judged, count), touched=zeros(judged.points.size, wp.int32, device))
    first_patch = earlier.patch_count if earlier else 0
    lists = make(
        _Lists,
        walls=zeros(count + 1, wp.int32, device),
        sheets=zeros(count + 1, wp.int32, device),
        patches=earlier.patches if earlier else zeros(welded.surface.faces.size, wp.int32, device),
        first_patch=first_patch,
        hollow=zeros(welded.surface.faces.size, wp.int32, device),
    )
    launch(
        _sort_faces,
        count,
        device,
        walls.view,
        judged,
        welded.surface.faces,
        welded.shells,
        welded.flawed,
        weights,
        upload_int32(walls.outward, device),
        upload_int32(hollow, device),
        neighbors,
        turned,
        lists,
    )
    closed = keep_faces(turned, lists.walls)
    sheets = keep_faces(turned, lists.sheets)
    return Mended(closed, sheets, lists.patches, first_patch + patches.count, lists.hollow, np.array(walls.holes))


@wp.kernel
def _find_moved(
    first: int, view: PatchView, surface: Surface, shells: wp.array[int], flawed: wp.array[int], moved: wp.array[int]
) -> None:
    """Looks whether the stage joined a corner of one face to a point elsewhere, and either is on an intact shell."""
    face = first + wp.tid()
    corners = surface.faces[face]
    if not is_collapsed(corners):
        for k in range(3):
            joined = view.corners[3 * face + k]
            if joined != corners[k] and flawed[shells[joined]] * flawed[shells[corners[k]]] == 0:
                moved[mesh_of(surface, face)] = 1


def welds_intact_shells(walls: Walls, welded: Welded) -> np.ndarray:
    """For each mesh. The stage welds points that are nearer than voxels show, so caps may lean on an intact shell."""
    surface = welded.surface
    moved = zeros(surface.grains.size, wp.int32, surface.points.device)
    launch(_find_moved, surface.faces.size, moved.device, walls.view, surface, welded.shells, welded.flawed, moved)
    return read_array(moved) != 0
