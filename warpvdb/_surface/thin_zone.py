"""Where a surface is thin, so that fitting can leave the rest alone."""

import warp as wp

from warpvdb._runtime.launch import FORWARD_ONLY, launch
from warpvdb._runtime.memory import empty, head
from warpvdb._surface.draft import Boxes, Draft, Fans, distance_along, spokes, turn

wp.set_module_options(FORWARD_ONLY)

_THICKEST = wp.constant(3.0)  # voxels: a part of two, or a skin
_START = wp.constant(0.02)  # voxels below a vertex, clear of its own faces
_RINGS = 3  # of neighbours, which take in a thin part's rim


@wp.kernel
def _find_thick(first: int, fans: Fans, skin: Boxes, is_thick: wp.array[int]) -> None:
    """Flags one vertex unless the surface's other side comes soon behind it."""
    vertex = first + wp.tid()
    outward = wp.vec3()
    edge = int(fans.firsts[vertex])
    while edge >= 0:
        one, other = spokes(fans, edge)
        outward += wp.cross(one, other)
        edge = turn(fans, edge)
    inward = -wp.normalize(outward)
    start = wp.vec3(fans.points[vertex]) + inward * _START
    is_thick[vertex] = int(wp.length(inward) > 0.0 and distance_along(skin, start, inward, _THICKEST) > _THICKEST)


@wp.kernel
def _spread(first: int, faces: wp.array2d[int], before: wp.array[int], is_thick: wp.array[int]) -> None:
    """Clears the flags of one face's corners if any of them was clear."""
    face = first + wp.tid()
    if before[faces[face, 0]] * before[faces[face, 1]] * before[faces[face, 2]] == 0:
        for k in range(3):
            is_thick[faces[face, k]] = 0


def thick_vertices(draft: Draft, skin: Boxes) -> wp.array:
    """(V,) 1 for each vertex that is not on a thin part or beside one."""
    count = draft.points.size
    is_thick = empty(count, wp.int32, draft.device)
    launch(_find_thick, count, draft.device, draft.fans, skin, is_thick, grain=256)
    for _ in range(_RINGS):
        launch(_spread, draft.faces.shape[0], draft.device, draft.faces, head(is_thick, count), is_thick, grain=1 << 15)
    return is_thick
