"""Small moves that part what only touches: solids that share an edge or a point, and faces that are folded shut.

Lengths are in grains.
"""

import warp as wp

from warpvdb._mesh.triangle_intersection import is_folded
from warpvdb._repair.batches import by_mesh
from warpvdb._repair.cutting.lattice import random_step
from warpvdb._repair.faults import LEAST_GAP
from warpvdb._repair.manifold import Fans, outward_step
from warpvdb._repair.snapping import ask_to_split, blank_requests, split_as_asked
from warpvdb._repair.surface import (
    ZERO,
    Surface,
    apex_of,
    changed,
    grain_at,
    head_of,
    is_touched,
    mesh_of,
    normal_of,
    own_number,
    rounded,
    set_point,
    tail_of,
    with_more_points,
)
from warpvdb._runtime.launch import FORWARD_ONLY, launch
from warpvdb._runtime.memory import empty, extended
from warpvdb._runtime.ordering import to_offsets

wp.set_module_options(FORWARD_ONLY)

_JITTER = wp.constant(wp.float64(0.4))  # of a move, so that one that fails is not tried again as it was
_SLOPE = wp.constant(wp.float64(0.005))  # of a tent: 0.29°, where a fold is under 0.11°


@wp.kernel
def _move_outward(
    first: int,
    surface: Surface,
    fans: Fans,
    chosen: wp.array[int],
    distance: wp.float64,
    seed: int,
    moved: wp.array[wp.vec3d],
) -> None:
    """Moves one point along its mitre, if it is chosen."""
    point = first + wp.tid()
    position = surface.points[point]
    if chosen[point] != 0:
        step = outward_step(surface, fans, point, LEAST_GAP) + random_step(seed, own_number(surface, point)) * _JITTER
        position = rounded(surface, position + step * (distance * grain_at(surface, point)))
    moved[point] = position


def _moved(surface: Surface, fans: Fans, chosen: wp.array, distance: float, seed: int) -> Surface:
    moved = empty(surface.points.size, wp.vec3d, surface.points.device)
    launch(_move_outward, moved.size, moved.device, surface, fans, chosen, distance, seed, moved, grain=1 << 13)
    return changed(surface, points=moved)


def drawn_apart(surface: Surface, fans: Fans, distance: float, seed: int) -> Surface:
    """Each point that was parted from another goes into its own solid."""
    return _moved(surface, fans, fans.parted, -distance, seed)


def swollen(surface: Surface, fans: Fans, distance: float, seed: int) -> Surface:
    """The touched points go outward, so that faces that touch there overlap well."""
    return _moved(surface, fans, surface.touched, distance, seed)


@wp.func
def _is_lower_leaf(surface: Surface, twins: wp.array[int], edge: int) -> bool:
    """Whether a half-edge is a fold, and its face the lower of the two."""
    tail = surface.points[tail_of(surface, edge)]
    along = surface.points[head_of(surface, edge)] - tail
    apex = surface.points[apex_of(surface, edge)] - tail
    other = surface.points[apex_of(surface, twins[edge])] - tail
    if not is_folded(along, apex, other):
        return False
    own_area = wp.length_sq(normal_of(surface.points, surface.faces[edge // 3]))
    other_area = wp.length_sq(normal_of(surface.points, surface.faces[twins[edge] // 3]))
    return own_area < other_area or (own_area == other_area and edge < twins[edge])


@wp.func
def _inner_circle(surface: Surface, face: wp.vec3i) -> tuple[wp.vec3d, wp.float64]:
    a = surface.points[face[0]]
    b = surface.points[face[1]]
    c = surface.points[face[2]]
    perimeter = wp.length(b - c) + wp.length(c - a) + wp.length(a - b)
    center = a + ((b - a) * wp.length(c - a) + (c - a) * wp.length(a - b)) / perimeter
    return center, wp.length(normal_of(surface.points, face)) / perimeter


@wp.kernel
def _find_folds(
    first: int,
    surface: Surface,
    twins: wp.array[int],
    small: wp.float64,
    least_rise: wp.float64,
    lists: wp.array[int],
    links: wp.array[int],
    peaks: wp.array[wp.vec3d],
    places: wp.array[int],
) -> None:
    """If one face is the lower leaf of a fold and small, it asks to be merged into the other leaf.

    A large one becomes a flat tent that leans away from the other leaf, so that the wedge between them stays.
    """
    face = first + wp.tid()
    corners = surface.faces[face]
    places[face] = 0
    if not is_touched(surface, corners):
        return
    for edge in range(3 * face, 3 * face + 3):
        if _is_lower_leaf(surface, twins, edge):
            center, radius = _inner_circle(surface, corners)
            grain = grain_at(surface, corners[0])
            if radius <= small * grain:
                ask_to_split(surface, edge, lists, links)
            else:
                normal = wp.normalize(normal_of(surface.points, corners))
                other_in_front = wp.dot(normal, surface.points[apex_of(surface, twins[edge])] - center) > ZERO
                rise = wp.max(_SLOPE * radius, least_rise * grain)
                peaks[face] = rounded(surface, center + normal * wp.where(other_in_front, -rise, rise))
                places[face] = 1
            return


@wp.kernel
def _raise_tents(
    first: int, surface: Surface, peaks: wp.array[wp.vec3d], places: wp.array[int], raised: Surface
) -> None:
    """Replaces one flagged face with three around its peak."""
    face = first + wp.tid()
    if places[face + 1] > places[face]:
        peak = surface.points.shape[0] + places[face]
        set_point(raised, peak, peaks[face], mesh_of(surface, face))
        corners = surface.faces[face]
        for k in range(3):
            place = wp.where(k == 2, face, surface.faces.shape[0] + 2 * places[face] + k)
            raised.faces[place] = wp.vec3i(corners[k], corners[(k + 1) % 3], peak)
            raised.origins[place] = surface.origins[face]


def unfolded(surface: Surface, fans: Fans, small: float, least_rise: float) -> Surface:
    """With the folds between touched faces opened or merged. A face is `small` up to that radius. Snap it next."""
    device = surface.points.device
    count = surface.faces.size
    lists, links = blank_requests(surface)
    peaks = empty(count, wp.vec3d, device)
    places = empty(count + 1, wp.int32, device)
    launch(_find_folds, count, device, surface, fans.twins, small, least_rise, lists, links, peaks, places)
    tents = to_offsets(places)
    raised = changed(
        with_more_points(surface, tents),
        faces=extended(surface.faces, 2 * tents),
        origins=extended(surface.origins, 2 * tents),
    )
    launch(_raise_tents, count, device, surface, peaks, places, raised, grain=1 << 16)
    return by_mesh(split_as_asked(raised, lists, links))
