"""A BVH fitted to one set of vertex positions, and its queries. A refit keeps the tree and makes a new `Fit`."""

import math
from functools import cached_property

import warp as wp

from warpvdb._bvh import crossings, frames, nearest, normals, rays, repeats, tree, winding
from warpvdb._bvh.nearest import ClosestPoints
from warpvdb._bvh.probes import Probes, place_probes
from warpvdb._mesh.triangle_mesh import TriangleMesh


class Fit:
    """What depends on where the vertices are. Each part is made when a query first needs it."""

    def __init__(self, mesh: TriangleMesh, shape: tree.Tree | None = None) -> None:
        self.mesh = mesh
        self.space = tree.space_of(mesh)
        self.tree = shape or tree.build_tree(mesh, self.space)
        self.corners = tree.store_corners(self.tree, mesh, self.space)

    @cached_property
    def boxes(self) -> wp.array:
        return tree.fit_boxes(self.tree, self.corners)

    @cached_property
    def oriented_boxes(self) -> wp.array:
        return frames.fit_oriented_boxes(self.tree, self.corners)

    @cached_property
    def frames(self) -> wp.array:
        return frames.frame_triangles(self.corners)

    @cached_property
    def as_written(self) -> crossings.Closure:
        return crossings.find_closure(self.corners)

    @cached_property
    def walls(self) -> repeats.Walls:
        if self.as_written.has_repeats:
            return repeats.count_once(self.corners, self.tree.order, self.boxes)
        return repeats.Walls(self.corners, False)

    @cached_property
    def closure(self) -> crossings.Closure:
        """Of the walls."""
        return crossings.find_closure(self.walls.corners) if self.as_written.has_repeats else self.as_written

    @cached_property
    def series(self) -> wp.array:
        return winding.fit_series(self.tree, self.walls.corners, self.boxes)

    def nearest(self, probes: Probes, max_distance: float) -> wp.array:
        return nearest.find_nearest(
            self.tree, self.oriented_boxes, self.frames, probes, max_distance * self.space.scale
        )

    def turns(self, probes: Probes, radii: float) -> wp.array:
        if self.closure.closed:
            return crossings.count_turns(self.boxes, self.walls.corners, probes)
        return winding.sum_turns(self.tree, self.series, self.walls.corners, probes, radii)

    def inside(self, probes: Probes) -> wp.array:
        return crossings.beyond(self.turns(probes, winding.QUICK), probes, -0.5, 0.5)

    def odd(self, probes: Probes) -> wp.array:
        return crossings.vote_by_parity(self.boxes, self.walls.corners, probes)

    def behind(self, probes: Probes, found: wp.array) -> wp.array:
        if not self.closure.closed:
            walls = self.walls.corners
            inside = self.inside(probes) if self.walls.has_partitions else None
            return normals.behind_normal(self.boxes, self.corners, walls, self.frames, probes, found, inside)
        # Counting gives the side that the normals give, at less cost, and slivers cannot mislead it.
        turns = crossings.count_turns(self.boxes, self.walls.corners, probes)
        return crossings.beyond(turns, probes, -math.inf, -0.5 if self.closure.inside_out else 0.5)

    def contains(self, probes: Probes, sign: str, found: wp.array | None = None) -> wp.array:
        """`found` is the result of `nearest`, where the caller has it."""
        if sign == "normal":
            return self.behind(probes, self.nearest(probes, math.inf) if found is None else found)
        return self.odd(probes) if sign == "ray" else self.inside(probes)

    def closest(self, points: wp.array, sign: str | wp.array | None, max_distance: float) -> ClosestPoints:
        """For (N, 3) points. `sign` names the inside test, or is its (N,) result, or None for unsigned distances."""
        probes = place_probes(points, self.space)
        found = self.nearest(probes, max_distance)
        inside = self.contains(probes, sign, found) if isinstance(sign, str) else sign
        return nearest.describe_nearest(self.mesh, self.tree, points, found, inside, max_distance)

    def raycast(self, origins: wp.array, directions: wp.array, max_distance: float) -> rays.RayHits:
        return rays.cast_rays(
            self.mesh, self.space, self.tree, self.corners, self.boxes, origins, directions, max_distance
        )
