"""The copy of a surface's points on which the cuts are found."""

import numpy as np
import warp as wp

from warpvdb._repair.cutting.predicates import LIMIT
from warpvdb._repair.manifold import Fans, outward_step
from warpvdb._repair.shells import shell_of_points
from warpvdb._repair.surface import ONE, Space, Surface
from warpvdb._runtime.launch import FORWARD_ONLY, launch
from warpvdb._runtime.memory import empty

wp.set_module_options(FORWARD_ONLY)

LATTICE_BOUNDS = np.array([[-LIMIT] * 3, [LIMIT] * 3])
_FILLED = 0.875  # of the lattice; the rest is for the moves and the shear, and for rays to end in

# Whole numbers would make some distances on axis-aligned models equal by chance. After a slight shear none are, and
# boxes stay nearly as tight.
_SHEAR = wp.constant(wp.mat33d(1.0, 7.1309e-4, 4.3271e-4, 5.9017e-4, 1.0, 8.2363e-4, 3.7549e-4, 6.4621e-4, 1.0))
_JITTER = wp.constant(
    wp.float64(1 / 4)
)  # grains: less than the growth, so that one of two faces in a plane stays on top
_TWO = wp.constant(wp.float64(2.0))


@wp.func
def random_step(seed: int, number: int) -> wp.vec3d:
    """Uniform in the cube from -1 to 1."""
    state = wp.rand_init(seed, number)
    x = wp.randf(state, -1.0, 1.0)
    y = wp.randf(state, -1.0, 1.0)
    z = wp.randf(state, -1.0, 1.0)
    return wp.vec3d(wp.vec3(x, y, z))


@wp.kernel
def _place_points(
    first: int,
    surface: Surface,
    fans: Fans,
    shells: wp.array[int],
    growth: wp.float64,
    grain: wp.float64,
    seed: int,
    center: wp.vec3d,
    scale: wp.float64,
    lattice: wp.array[wp.vec3d],
) -> None:
    """Moves one point if it is touched, and rounds it to even numbers, so that the middles of edges are whole."""
    point = first + wp.tid()
    position = surface.points[point] - center
    if surface.touched[point] != 0:
        share = ONE + wp.abs(random_step(~seed, shells[point])[0])
        position += outward_step(surface, fans, point, grain) * (growth * share)
        position += random_step(seed, point) * (grain * _JITTER)
    halved = (_SHEAR @ position) * (scale / _TWO)
    lattice[point] = wp.vec3d(wp.rint(halved[0]), wp.rint(halved[1]), wp.rint(halved[2])) * _TWO


def on_lattice(surface: Surface, fans: Fans, space: Space, growth: float, seed: int) -> wp.array:
    """Each shell grows by its own amount, between `growth` and twice that. It shrinks if that is negative."""
    device = surface.points.device
    lattice = empty(surface.points.size, wp.vec3d, device)
    center = wp.vec3d(space.bounds.mean(axis=0))
    scale = 2 * _FILLED * LIMIT / float(np.ptp(space.bounds, axis=0).max())
    shells = shell_of_points(surface)
    launch(
        _place_points,
        lattice.size,
        device,
        surface,
        fans,
        shells,
        growth,
        space.grain,
        seed,
        center,
        scale,
        lattice,
        grain=1024,
    )
    return lattice
