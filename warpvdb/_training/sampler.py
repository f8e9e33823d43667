"""The kinds of samples that the layouts are put together from."""

import math
from collections.abc import Sequence

import numpy as np
import warp as wp

from warpvdb._bvh.fit import Fit
from warpvdb._mesh.creases import find_creases, sample_creases
from warpvdb._mesh.measures import mass_properties, sample_surface
from warpvdb._mesh.reals import Reals, load_face, load_row, reals, store_row, unit_normal
from warpvdb._mesh.triangle_mesh import TriangleMesh
from warpvdb._runtime.launch import FORWARD_ONLY, launch
from warpvdb._runtime.memory import empty
from warpvdb._runtime.ordering import to_offsets
from warpvdb._training.farthest import farthest_rows
from warpvdb._training.points import scatter

wp.set_module_options(FORWARD_ONLY)

_NEAR = 1.5  # voxels; a crease that is farther from the surface is buried
_MOST_DRAWN = 16  # times the number of crease points wanted

Oriented = tuple[wp.array, wp.array]  # points and unit normals


@wp.kernel
def _mark_found(first: int, faces: wp.array[int], marks: wp.array[int]) -> None:
    marks[first + wp.tid()] = wp.where(faces[first + wp.tid()] >= 0, 1, 0)


@wp.kernel
def _keep_found(
    first: int,
    vertices: Reals,
    faces: wp.array2d[int],
    found: wp.array[int],
    starts: wp.array[int],
    points: Reals,
    normals: Reals,
    kept_points: Reals,
    kept_normals: Reals,
    wanted: int,
) -> None:
    """Normals are turned to the surface's outside. If too few points are found, they repeat."""
    i = first + wp.tid()
    if found[i] >= 0:
        a, b, c = load_face(vertices, faces, found[i])
        normal = load_row(normals, i) * wp.sign(wp.dot(load_row(normals, i), unit_normal(a, b, c)))
        for row in range(starts[i], wanted, starts[found.shape[0]]):
            store_row(kept_points, row, load_row(points, i))
            store_row(kept_normals, row, normal)


class Sampler:
    """Draws from a closed surface and from the input that it was made of. Each call has random numbers of its own.

    `offset` is how far the surface was moved from the input on purpose.
    """

    def __init__(self, source: TriangleMesh, surface: TriangleMesh, voxel: float, offset: float, seed: int) -> None:
        self._source, self._surface, self._fit = source, surface, Fit(surface)
        self._area = mass_properties(surface.vertices, surface.faces, surface.bounds).area
        self._reach, self._moved = _NEAR * voxel + math.sqrt(3) * abs(offset), offset != 0
        self._seed, self._calls = seed, 0

    def on_surface(self, count: int) -> Oriented:
        mesh = self._surface
        return sample_surface(mesh.vertices, mesh.faces, self._area, count, self._next_seed(), mesh.vertices.dtype)[:2]

    def on_creases(self, count: int, degrees: float) -> Oriented:
        """On the input's creases that are not buried, so the lattice adds none. Without any, on the surface."""
        creases, device, drawn = find_creases(self._source, degrees), self._surface.device, count + count // 8
        while creases.length:
            points, normals = sample_creases(creases, drawn, self._next_seed())
            nearest, starts = self._fit.closest(points, None, self._reach), empty(drawn + 1, wp.int32, device)
            launch(_mark_found, drawn, device, nearest.face, starts, grain=1 << 16)
            found = to_offsets(starts)
            if found >= count or (found and drawn >= _MOST_DRAWN * count):
                kept = empty((count, 3), self._surface.vertices.dtype, device), empty((count, 3), wp.float32, device)
                inputs = reals(self._surface.vertices), self._surface.faces, nearest.face, starts
                given = reals(nearest.point if self._moved else points), reals(normals)
                launch(_keep_found, drawn, device, *inputs, *given, *map(reals, kept), count)
                return kept
            if not found:
                break
            drawn = min(math.ceil(1.1 * drawn * count / found), _MOST_DRAWN * count)
        return self.on_surface(count)

    def spread(self, samples: Oriented, count: int) -> Oriented:
        rows = [farthest_rows(samples[0], count), None]
        return wp.indexedarray(samples[0], rows).contiguous(), wp.indexedarray(samples[1], rows).contiguous()

    def around(self, base: wp.array, noise: Sequence[tuple[int, float]], uniform: int, box: np.ndarray) -> wp.array:
        return scatter(base, noise, uniform, box, self._next_seed())

    def distances(self, points: wp.array) -> wp.array:
        """(N, 1), negative inside."""
        return self._fit.closest(points, "winding", math.inf).distance

    def _next_seed(self) -> int:
        self._calls += 1
        entropy = [abs(self._seed), int(self._seed < 0), self._calls]
        return int(np.random.SeedSequence(entropy).generate_state(1, np.uint64)[0])
