"""Seeded points near a surface and in a box."""

from collections.abc import Sequence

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
def _jitter(first: int, begin: int, base: Reals, base_rows: int, spread: float, seed: int, points: Reals) -> None:
    row = begin + first + wp.tid()
    state = wp.rand_init(seed, row)
    step = wp.vec3(wp.randn(state), wp.randn(state), wp.randn(state)) * spread
    store_row(points, row, load_row(base, row % base_rows) + wp.vec3d(step))


@wp.kernel
def _fill(first: int, begin: int, low: wp.vec3d, size: wp.vec3d, seed: int, points: Reals) -> None:
    row = begin + first + wp.tid()
    state = wp.rand_init(seed, row)
    share = wp.vec3(wp.randf(state), wp.randf(state), wp.randf(state))
    store_row(points, row, low + wp.cw_mul(size, wp.vec3d(share)))


def padded_box(bounds: np.ndarray) -> np.ndarray:
    return bounds + _ROOM * np.ptp(bounds, axis=0).max() * np.array([[-1], [1]])


def scatter(base: wp.array, noise: Sequence[tuple[int, float]], uniform: int, box: np.ndarray, seed: int) -> wp.array:
    """Runs of points with Gaussian noise, each a count and a spread, around `base`'s rows; then uniform ones."""
    device, begin = base.device, 0
    own_seed = int(np.random.SeedSequence(abs(seed), spawn_key=[int(seed < 0)]).generate_state(1)[0] >> 1)
    points = empty((sum(count for count, _ in noise) + uniform, 3), base.dtype, device)
    for count, spread in noise:
        launch(_jitter, count, device, begin, reals(base), base.shape[0], spread, own_seed, reals(points))
        begin += count
    launch(_fill, uniform, device, begin, wp.vec3d(*box[0]), wp.vec3d(*(box[1] - box[0])), own_seed, reals(points))
    return points


def training_points(
    surface: TriangleMesh, count: int, near: int, noise: float, seed: int, box: np.ndarray | None
) -> wp.array:
    """(count, 3): first `near` points on the surface with noise, then uniform ones in a box, by default around it."""
    longest = float(np.ptp(surface.bounds if box is None else box, axis=0).max())
    area, dtype = mass_properties(surface.vertices, surface.faces, surface.bounds).area, surface.vertices.dtype
    on_surface = sample_surface(surface.vertices, surface.faces, area, near, seed, dtype).points
    box = padded_box(surface.bounds) if box is None else box
    return scatter(on_surface, [(near, noise * longest)], count - near, box, seed)
