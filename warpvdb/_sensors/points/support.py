"""Which faces of a reconstructed surface have points on them, and which were made up to close it.

Points at random leave small gaps. So a stretch of faces with little weight of points counts as made up only if some
of it is out of every point's reach.
"""

import numpy as np
import warp as wp

from warpvdb._mesh.triangle_mesh import TriangleMesh
from warpvdb._runtime.atomics import add_int32
from warpvdb._runtime.launch import FORWARD_ONLY, launch
from warpvdb._runtime.memory import empty, upload, zeros
from warpvdb._runtime.union_find import flatten, singletons, unite
from warpvdb._sensors.points.reconstruct import Reconstruction
from warpvdb._sensors.points.tree import Node, Tree

wp.set_module_options(FORWARD_ONLY)

_ENOUGH = wp.constant(0.35)  # weight: 1 among the points, and a half at their rim
_FEWEST_BARE = wp.constant(8)  # faces. Fewer are slivers whose normals mean little


@wp.kernel
def _weigh(
    first: int,
    nodes: wp.array[Node],
    vertices: wp.array[wp.vec3],
    faces: wp.array2d[int],
    side: float,
    weights: wp.array[float],
    parents: wp.array[int],
) -> None:
    """A thread sums the samples that reach a face and face its way, and joins the corners of a face that has few."""
    face = first + wp.tid()
    a = vertices[faces[face, 0]]
    b = vertices[faces[face, 1]]
    c = vertices[faces[face, 2]]
    middle = (a + b + c) / 3.0
    normal = side * wp.normalize(wp.cross(b - a, c - a))
    weight = float(0.0)
    index = int(0)
    while index < nodes.shape[0] and weight < _ENOUGH:
        node = nodes[index]
        square = wp.length_sq(node.center - middle)
        if square >= node.cover * node.cover:
            index = node.after
        else:
            if node.level == 0 and wp.dot(node.dipole, normal) >= 0.2 * node.area * wp.length_sq(normal):
                fade = 1.0 - square / (node.reach * node.reach)
                weight += (3.0 / wp.pi) * node.area * fade * fade / (node.reach * node.reach)
            index += 1
    weights[face] = weight
    if weight < _ENOUGH:
        unite(parents, faces[face, 0], faces[face, 1])
        unite(parents, faces[face, 0], faces[face, 2])


@wp.kernel
def _count_bare(
    first: int, faces: wp.array2d[int], weights: wp.array[float], parents: wp.array[int], bare: wp.array[int]
) -> None:
    """A thread counts its face for its stretch, if no sample reaches it."""
    face = first + wp.tid()
    root = parents[faces[face, 0]]
    if weights[face] == 0.0 and bare[root] < _FEWEST_BARE:  # spares a large stretch's threads from queueing
        add_int32(bare, root, 1)


@wp.kernel
def _keep(
    first: int,
    faces: wp.array2d[int],
    weights: wp.array[float],
    parents: wp.array[int],
    bare: wp.array[int],
    kept: wp.array[wp.bool],
) -> None:
    """A thread decides on one face."""
    face = first + wp.tid()
    kept[face] = weights[face] >= _ENOUGH or bare[parents[faces[face, 0]]] < _FEWEST_BARE


def _supported_faces(tree: Tree, vertices: wp.array, faces: wp.array, is_room: bool) -> wp.array:
    """(F,) bool. `vertices` are `wp.vec3` in the tree's voxels."""
    count = faces.shape[0]
    device = faces.device
    weights = empty(count, wp.float32, device)
    parents = singletons(vertices.size, device)
    bare = zeros(vertices.size, wp.int32, device)
    kept = empty(count, wp.bool, device)
    launch(_weigh, count, device, tree.nodes, vertices, faces, -1.0 if is_room else 1.0, weights, parents, grain=256)
    flatten(parents)
    launch(_count_bare, count, device, faces, weights, parents, bare)
    launch(_keep, count, device, faces, weights, parents, bare, kept)
    return kept


def on_points(surface: TriangleMesh, steps: Reconstruction) -> tuple[TriangleMesh, float]:
    """The faces that have points on them, and the share of the others. Marching cubes makes them all about as large."""
    device = surface.device
    vertices = surface.vertices.numpy()
    in_voxels = wp.array((vertices - steps.lattice.origin) / steps.lattice.voxel_size, dtype=wp.vec3, device=device)
    kept = _supported_faces(steps.tree, in_voxels, surface.faces, steps.facing.is_room).numpy()
    if kept.all():
        return surface, 0.0
    faces = surface.faces.numpy()[kept]
    used = np.zeros(len(vertices), bool)
    used[faces] = True
    renumbered = (np.cumsum(used, dtype=np.int32) - 1)[faces]
    scanned = TriangleMesh(upload(vertices[used], surface.vertices.dtype, device), upload(renumbered, wp.int32, device))
    return scanned, 1 - float(kept.mean())
