"""The connected pieces of a batch of surfaces."""

import warp as wp

from warpvdb._runtime.atomics import add_int32, min_int32
from warpvdb._runtime.indexing import at
from warpvdb._runtime.launch import FORWARD_ONLY, launch
from warpvdb._runtime.memory import zeros
from warpvdb._runtime.union_find import find_root, singletons, unite

wp.set_module_options(FORWARD_ONLY)

MOST_COUNTED = wp.constant(32)


@wp.kernel
def _join_corners(first: int, faces: wp.array[wp.vec3i], roots: wp.array[int]) -> None:
    """A thread unites the corners of one face."""
    face = faces[first + wp.tid()]
    unite(roots, face[0], face[1])
    unite(roots, face[0], face[2])


@wp.kernel
def _count_members(first: int, roots: wp.array[int], sizes: wp.array[int]) -> None:
    """A thread counts one vertex at its root, unless that has enough."""
    vertex = first + wp.tid()
    root = find_root(roots, vertex)
    min_int32(roots, vertex, root)
    if at(sizes, root) < MOST_COUNTED:
        add_int32(sizes, root, 1)


def find_pieces(faces: wp.array, vertices: int) -> tuple[wp.array, wp.array]:
    """For each vertex, the first of its piece; and for those, how many vertices it has, or at least `MOST_COUNTED`."""
    roots = singletons(vertices, faces.device)
    sizes = zeros(vertices, wp.int32, faces.device)
    launch(_join_corners, faces.size, faces.device, faces, roots)
    launch(_count_members, vertices, faces.device, roots, sizes, grain=1 << 15)
    return roots, sizes
