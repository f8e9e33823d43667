"""Seeded points around a surface, for training."""

import numpy as np
import warp as wp

from warpvdb._mesh.measures import mass_properties, sample_surface
from warpvdb._mesh.reals import Reals, load_row, reals, store_row
from warpvdb._mesh.triangle_mesh import TriangleMesh
from warpvdb._runtime.launch import FORWARD_ONLY, launch
from warpvdb._runtime.memory import empty

wp.set_module_options(FORWARD_ONLY)

_ROOM = 0.05  # of the longest side, around the bounding box


@wp.kernel
def _scatter(
    first: int, on_surface: Reals, near: int, spread: float, low: wp.vec3d, size: wp.vec3d, seed: int, points: Reals
) -> None:
    row = first + wp.tid()
    state = wp.rand_init(seed, row)
    if row < near:
        step = wp.vec3(wp.randn(state), wp.randn(state), wp.randn(state)) * spread
        store_row(points, row, load_row(on_surface, row) + wp.vec3d(step))
    else:
        share = wp.vec3(wp.randf(state), wp.randf(state), wp.randf(state))
        store_row(points, row, low + wp.cw_mul(size, wp.vec3d(share)))


def training_points(surface: TriangleMesh, count: int, near: int, noise: float, seed: int) -> wp.array:
    """(count, 3): first `near` points on the surface with Gaussian noise, then uniform ones in its padded box."""
    low, high = surface.bounds
    longest = float((high - low).max())
    box = wp.vec3d(*(low - _ROOM * longest)), wp.vec3d(*(high - low + 2 * _ROOM * longest))
    own_seed = int(np.random.SeedSequence(abs(seed), spawn_key=[int(seed < 0)]).generate_state(1)[0] >> 1)
    area, dtype = mass_properties(surface.vertices, surface.faces, surface.bounds).area, surface.vertices.dtype
    on_surface = sample_surface(surface.vertices, surface.faces, area, near, seed, dtype).points
    points = empty((count, 3), dtype, surface.device)
    launch(_scatter, count, surface.device, reals(on_surface), near, noise * longest, *box, own_seed, reals(points))
    return points
