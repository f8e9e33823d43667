"""The copy of a surface's points on which the cuts are found."""

import numpy as np
import warp as wp

from warpvdb._repair.cutting.predicates import LIMIT
from warpvdb._repair.manifold import Fans, outward_step
from warpvdb._repair.shells import shell_of_points
from warpvdb._repair.surface import ONE, Space, Surface, grain_at, own_number
from warpvdb._runtime.launch import FORWARD_ONLY, launch
from warpvdb._runtime.memory import empty, upload

wp.set_module_options(FORWARD_ONLY)

_FILLED = wp.constant(
    wp.float64(0.875 * LIMIT)
)  # the rest of the lattice is for the moves and the shear, and for rays to end in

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
    seeds: wp.array[int],
    cubes: wp.array[wp.vec4d],
    lattice: wp.array[wp.vec3d],
) -> None:
    """Moves one point if it is touched, and rounds it to even numbers, so that the middles of edges are whole."""
    point = first + wp.tid()
    cube = cubes[surface.owners[point]]
    position = surface.points[point] - wp.vec3d(cube[0], cube[1], cube[2])
    if surface.touched[point] != 0:
        seed = seeds[surface.owners[point]]
        grain = grain_at(surface, point)
        share = ONE + wp.abs(random_step(~seed, own_number(surface, shells[point]))[0])
        position += outward_step(surface, fans, point, grain) * (growth * grain * share)
        position += random_step(seed, own_number(surface, point)) * (grain * _JITTER)
    halved = (_SHEAR @ position) * (cube[3] * _FILLED / _TWO)
    lattice[point] = wp.vec3d(wp.rint(halved[0]), wp.rint(halved[1]), wp.rint(halved[2])) * _TWO


def on_lattice(surface: Surface, fans: Fans, space: Space, growth: float, seeds: wp.array) -> wp.array:
    """Each shell grows by its own amount, between `growth` grains and twice that. It shrinks if that is negative."""
    lattice = empty(surface.points.size, wp.vec3d, space.device)
    shells = shell_of_points(surface)
    cubes = space.unit_cubes
    launch(_place_points, lattice.size, space.device, surface, fans, shells, growth, seeds, cubes, lattice, grain=1024)
    return lattice


def lattice_cubes(space: Space) -> wp.array:
    """As `Space.unit_cubes`, for points on the lattice."""
    return upload(np.tile([0, 0, 0, 1 / LIMIT], (space.meshes, 1)), wp.vec4d, space.device)
