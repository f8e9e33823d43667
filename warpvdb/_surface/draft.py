"""A surface whose vertices may move, and the one way in which they do: as far as no face crosses another."""

from typing import NamedTuple

import numpy as np
import warp as wp

from warpvdb._bvh.fit import Fit
from warpvdb._bvh.self_intersections import crossing_faces
from warpvdb._bvh.traversal import hit_distance
from warpvdb._bvh.tree import Tree, build_tree, space_of
from warpvdb._mesh.adjacency import first_equal_row, next_edge, twin_edges
from warpvdb._mesh.reals import Reals, load_row, reals, store_row
from warpvdb._mesh.triangle_mesh import TriangleMesh
from warpvdb._runtime.atomics import min_int32
from warpvdb._runtime.launch import FORWARD_ONLY, launch
from warpvdb._runtime.memory import empty, full, read, reinterpreted, zeros
from warpvdb._runtime.structs import make

wp.set_module_options(FORWARD_ONLY)

LEAST_HEIGHT = wp.constant(1.0e-3)  # voxels, of a face that has moved
_GAP = 2.0e-4  # voxels: faces that come this near count as crossing


class Frame(NamedTuple):
    """From voxel units to the vertices as they are stored."""

    origin: np.ndarray
    voxel_size: np.ndarray
    dtype: type


@wp.struct
class Fans:
    """A manifold mesh in voxel units. The half-edges that leave a vertex are `firsts[v]`, and `turn` from there."""

    points: wp.array[wp.vec3d]
    corners: wp.array[int]
    twins: wp.array[int]
    firsts: wp.array[int]


@wp.struct
class Boxes:
    """A surface's BVH, for rays. It has a point of cubic voxel units at `point * scale + shift`."""

    boxes: wp.array[wp.vec4]
    corners: wp.array[wp.vec4]
    scale: float
    shift: wp.vec3d


@wp.func
def distance_along(surface: Boxes, start: wp.vec3, direction: wp.vec3, reach: float) -> float:
    """In voxels to the first face, or infinity if there is none within `reach`."""
    local, limit = wp.vec3(wp.vec3d(start) * wp.float64(surface.scale) + surface.shift), reach * surface.scale
    found = hit_distance(surface.boxes, surface.corners, local, direction, limit, False)
    return wp.where(found < limit, found / surface.scale, wp.inf)


@wp.func
def previous_edge(edge: int) -> int:
    return wp.where(edge % 3 == 0, edge + 2, edge - 1)


@wp.func
def turn(fans: Fans, edge: int) -> int:
    """The next half-edge around the same vertex. Negative after the last, and at a boundary."""
    after = fans.twins[previous_edge(edge)]
    return wp.where(after == fans.firsts[fans.corners[edge]], -1, after)


@wp.func
def spokes(fans: Fans, edge: int) -> tuple[wp.vec3, wp.vec3]:
    """From the vertex that a half-edge leaves to the other two corners of its face."""
    hub = fans.points[fans.corners[edge]]
    one, other = fans.points[fans.corners[next_edge(edge)]], fans.points[fans.corners[previous_edge(edge)]]
    return wp.vec3(one - hub), wp.vec3(other - hub)


@wp.func
def is_sliver(one: wp.vec3, other: wp.vec3, height: float) -> bool:
    longest = wp.max(wp.max(wp.length_sq(one), wp.length_sq(other)), wp.length_sq(one - other))
    return not wp.length_sq(wp.cross(one, other)) > height * height * longest


@wp.func
def to_ring_center(fans: Fans, vertex: int) -> wp.vec3:
    """To the mean of a vertex's neighbours. Zero on a boundary."""
    edge, total, count = int(fans.firsts[vertex]), wp.vec3(), float(0.0)
    while edge >= 0:
        if fans.twins[previous_edge(edge)] < 0:
            return wp.vec3()
        one, _other = spokes(fans, edge)
        total += one
        count += 1.0
        edge = turn(fans, edge)
    return total / count


@wp.kernel
def _find_firsts(first: int, fans: Fans) -> None:
    edge = first + wp.tid()
    min_int32(fans.firsts, fans.corners[edge], edge)


@wp.kernel
def _store(first: int, points: wp.array[wp.vec3d], origin: wp.vec3d, size: wp.vec3d, vertices: Reals) -> None:
    vertex = first + wp.tid()
    store_row(vertices, vertex, origin + wp.cw_mul(size, points[vertex]))


@wp.kernel
def _suspect_faces(first: int, corners: wp.array[int], moved: wp.array[int], suspects: wp.array[int]) -> None:
    face = first + wp.tid()
    suspects[face] = moved[corners[3 * face]] | moved[corners[3 * face + 1]] | moved[corners[3 * face + 2]]


@wp.kernel
def _blame(
    first: int,
    corners: wp.array[int],
    vertices: Reals,
    size: wp.vec3d,
    suspects: wp.array[int],
    crossing: wp.array[int],
    equals: wp.array[int],
    blamed: wp.array[int],
) -> None:
    """Marks the corners of faces that cross or have no area, and the vertices that lie on another."""
    face = first + wp.tid()
    a, b, c = corners[3 * face], corners[3 * face + 1], corners[3 * face + 2]
    faulty = bool(False)
    if crossing.shape[0] > 0:
        faulty = crossing[face] != 0
    if suspects[face] != 0:
        hub = load_row(vertices, a)
        one, other = wp.cw_div(load_row(vertices, b) - hub, size), wp.cw_div(load_row(vertices, c) - hub, size)
        faulty = faulty or is_sliver(wp.vec3(one), wp.vec3(other), LEAST_HEIGHT)
    for k in range(3):
        vertex = corners[3 * face + k]
        if faulty or equals[vertex] != vertex:
            blamed[vertex] = 1
            blamed[equals[vertex]] = 1


@wp.kernel
def _step_back(
    first: int,
    points: wp.array[wp.vec3d],
    safe: wp.array[wp.vec3d],
    steps: int,
    taken: wp.array[int],
    blamed: wp.array[int],
    any_moved: wp.array[int],
) -> None:
    """After k steps, a vertex has gone back (k / steps)² of its way. `blamed` is left with those that moved."""
    vertex = first + wp.tid()
    if blamed[vertex] == 0:
        return
    if points[vertex] == safe[vertex]:
        blamed[vertex] = 0
        return
    step = taken[vertex] + 1
    left = wp.float64(steps * steps - step * step) / wp.float64(steps * steps - (step - 1) * (step - 1))
    points[vertex] = safe[vertex] + (points[vertex] - safe[vertex]) * left
    taken[vertex] = step
    any_moved[0] = 1


class Draft:
    def __init__(self, points: wp.array, faces: wp.array, frame: Frame) -> None:
        self.points, self.faces, self.frame, self.device = points, faces, frame, points.device
        corners, firsts = faces.flatten(), full(points.size, 2**31 - 1, wp.int32, self.device)
        self.fans = make(Fans, points=points, corners=corners, twins=twin_edges(corners), firsts=firsts)
        launch(_find_firsts, corners.size, self.device, self.fans, grain=1 << 15)
        self._tree: Tree | None = None

    def mesh(self) -> TriangleMesh:
        """The surface as it is now, in world units."""
        (origin, size, dtype), count = self.frame, self.points.size
        vertices = empty((count, 3), dtype, self.device)
        launch(_store, count, self.device, self.points, wp.vec3d(*origin), wp.vec3d(*size), reals(vertices))
        return TriangleMesh(vertices, self.faces)

    def fitted_tree(self) -> tuple[Fit, Boxes]:
        """The BVH of the surface as it is now."""
        mesh = self.mesh()
        fit = Fit(mesh, self._shared_tree(mesh))
        center, scale = fit.space
        shift, size = (wp.vec3d(*self.frame.origin) - center) * wp.float64(scale), float(self.frame.voxel_size[0])
        return fit, make(Boxes, boxes=fit.boxes, corners=fit.corners, scale=scale * size, shift=shift)

    def _shared_tree(self, mesh: TriangleMesh) -> Tree:
        """Vertices stay within a few voxels, so the tree of the first `mesh()` serves them all."""
        if self._tree is None:
            self._tree = build_tree(mesh, space_of(mesh))
        return self._tree

    def blame(self, moved: wp.array) -> wp.array:
        """(V,) 1 for each vertex at a fault that the `moved` ones may have made. It is judged after rounding."""
        mesh, device, size = self.mesh(), self.device, self.frame.voxel_size
        suspects, blamed = empty(mesh.num_faces, wp.int32, device), zeros(mesh.num_vertices, wp.int32, device)
        launch(_suspect_faces, mesh.num_faces, device, self.fans.corners, moved, suspects, grain=1 << 15)
        crossing = crossing_faces(mesh, suspects=suspects, gap=_GAP * float(size.min()), tree=self._shared_tree(mesh))
        equals = first_equal_row(reinterpreted(mesh.vertices, wp.int32).reshape((mesh.num_vertices, -1)))
        inputs = self.fans.corners, reals(mesh.vertices), wp.vec3d(*size), suspects, crossing, equals
        launch(_blame, mesh.num_faces, device, *inputs, blamed)
        return blamed

    def retreat(self, safe: wp.array, moved: wp.array, steps: int) -> wp.array:
        """Takes vertices back toward `safe` points until no fault is left. Gives the steps that each one took.

        The surface has no fault with all vertices there, so this ends. Only faces with a `moved` corner have one now.
        """
        count, device = self.points.size, self.device
        taken = zeros(count, wp.int32, device)
        while True:
            moved, any_moved = self.blame(moved), zeros(1, wp.int32, device)
            launch(_step_back, count, device, self.points, safe, steps, taken, moved, any_moved)
            if not read(any_moved)[0]:
                return taken
