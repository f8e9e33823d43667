"""Intact shells: the pieces of the input that are closed and face one way, with no point moved to make them so."""

from typing import NamedTuple

import numpy as np
import warp as wp

from warpvdb._bvh.self_intersections import crossing_faces
from warpvdb._mesh.adjacency import COLLAPSED, twin_edges
from warpvdb._repair.shells import shell_of_points
from warpvdb._repair.snapping import first_at_point
from warpvdb._repair.surface import (
    Space,
    Surface,
    changed,
    input_face_of,
    is_collapsed,
    keep_faces,
    reversed_face,
    tail_of,
    viewed_as_mesh,
    with_room_for_faces,
)
from warpvdb._runtime.atomics import add_int32
from warpvdb._runtime.launch import FORWARD_ONLY, launch
from warpvdb._runtime.memory import empty, head, read_array, reinterpreted, zeros

wp.set_module_options(FORWARD_ONLY)


class Welded(NamedTuple):
    """The input's own faces and points, in their order. Each corner is the first point at its place."""

    surface: Surface
    shells: wp.array  # for each point, the lowest that it hangs together with
    flawed: wp.array  # for each of those: the shell is not intact
    is_intact: np.ndarray  # for each mesh: all of it is


@wp.kernel
def _weld(first: int, surface: Surface, firsts: wp.array[int], faces: wp.array[wp.vec3i]) -> None:
    """Renames one face's corners."""
    face = first + wp.tid()
    corners = surface.faces[face]
    faces[face] = wp.vec3i(firsts[corners[0]], firsts[corners[1]], firsts[corners[2]])


@wp.kernel
def _find_flaws(
    first: int, surface: Surface, twins: wp.array[int], shells: wp.array[int], flawed: wp.array[int]
) -> None:
    """Flags one half-edge's shell unless it has a twin that runs the other way. The last flags are for meshes."""
    edge = first + wp.tid()
    twin = twins[edge]
    if twin == COLLAPSED:
        return
    if twin < 0 or tail_of(surface, twin) == tail_of(surface, edge):
        flawed[shells[tail_of(surface, edge)]] = 1
        flawed[shells.shape[0] + surface.owners[tail_of(surface, edge)]] = 1


def weld(surface: Surface) -> Welded:
    device = surface.points.device
    faces = empty(surface.faces.size, wp.vec3i, device)
    launch(_weld, faces.size, device, surface, first_at_point(surface), faces, grain=1 << 15)
    surface = changed(surface, faces=faces)
    twins = twin_edges(reinterpreted(faces, wp.int32))
    shells = shell_of_points(surface)
    flawed = zeros(shells.size + surface.grains.size, wp.int32, device)
    launch(_find_flaws, twins.size, device, surface, twins, shells, flawed, grain=1 << 15)
    return Welded(surface, shells, flawed, read_array(flawed, shells.size) == 0)


@wp.kernel
def _flag_faces(
    first: int, surface: Surface, shells: wp.array[int], flawed: wp.array[int], wanted: int, flags: wp.array[int]
) -> None:
    """Flags one face if it has three corners and its shell's flag is the wanted one."""
    face = first + wp.tid()
    corners = surface.faces[face]
    flags[face] = int(flawed[shells[corners[0]]] == wanted and not is_collapsed(corners))


def faces_of(welded: Welded, *, intact: bool) -> Surface:
    surface = welded.surface
    flags = empty(surface.faces.size + 1, wp.int32, surface.points.device)
    launch(_flag_faces, surface.faces.size, flags.device, surface, welded.shells, welded.flawed, int(not intact), flags)
    return keep_faces(surface, flags)


@wp.kernel
def _flag_crossing_shells(
    first: int, surface: Surface, shells: wp.array[int], crossing: wp.array[int], flawed: wp.array[int]
) -> None:
    """Flags one face's shell if the face crosses another."""
    face = first + wp.tid()
    if crossing[face] != 0:
        flawed[shells[surface.faces[face][0]]] = 1


def split_off_tangles(welded: Welded, space: Space) -> tuple[Surface, Surface]:
    """For one mesh: the faces of the intact shells that cross nothing, and all the others."""
    surface = welded.surface
    flawed = head(welded.flawed, welded.flawed.size)
    if (crossing := crossing_faces(viewed_as_mesh(surface.points, surface.faces, space.bounds[0]))) is not None:
        launch(_flag_crossing_shells, crossing.size, crossing.device, surface, welded.shells, crossing, flawed)
    welded = welded._replace(flawed=flawed)
    return faces_of(welded, intact=True), faces_of(welded, intact=False)


@wp.kernel
def _add_votes(
    first: int, surface: Surface, shells: wp.array[int], facings: wp.array[int], votes: wp.array[int]
) -> None:
    """Adds one input face's facing to its shell's."""
    face = first + wp.tid()
    if facings[face] != 0:
        add_int32(votes, shells[surface.faces[face][0]], facings[face])


@wp.kernel
def _turn_faces(
    first: int,
    surface: Surface,
    given: Surface,
    shells: wp.array[int],
    votes: wp.array[int],
    faces: wp.array[wp.vec3i],
    walls: wp.array[int],
    others: wp.array[int],
) -> None:
    """Turns one face over if most of its shell faces the solid, and flags whether that shell is a wall."""
    face = first + wp.tid()
    vote = votes[shells[given.faces[input_face_of(surface.origins[face])][0]]]
    faces[face] = wp.where(vote < 0, reversed_face(surface.faces[face]), surface.faces[face])
    walls[face] = int(vote != 0)
    others[face] = int(vote == 0)


def turned_outward(intact: Surface, welded: Welded, facings: wp.array, *, as_written: bool) -> tuple[Surface, Surface]:
    """The intact shells facing the air, and in a scene, whose faces count `as_written`, the rooms apart from those.

    Whole shells are turned, so they stay closed. `facings` is 1 for each input face that faces the air, or -1, or 0.
    """
    device = facings.device
    count = intact.faces.size
    votes = zeros(welded.shells.size, wp.int32, device)
    faces = empty(count, wp.vec3i, device)
    walls = empty(count + 1, wp.int32, device)
    rooms = empty(count + 1, wp.int32, device)
    launch(_add_votes, welded.surface.faces.size, device, welded.surface, welded.shells, facings, votes, grain=1 << 15)
    launch(_turn_faces, count, device, intact, welded.surface, welded.shells, votes, faces, walls, rooms, grain=1 << 15)
    turned = changed(intact, faces=faces)
    if as_written:
        return keep_faces(turned, walls), keep_faces(turned, rooms)
    return turned, with_room_for_faces(turned, 0)
