"""Each region's best plane: many guesses priced roughly, then the best of them nudged and priced better."""

import warp as wp

from warpvdb._bvh.traversal import random_direction
from warpvdb._collider.concavity import SAMPLES, Regions, price, sample_of
from warpvdb._limits import MAX_ROWS
from warpvdb._runtime.launch import FORWARD_ONLY, launch
from warpvdb._runtime.memory import empty

wp.set_module_options(FORWARD_ONLY)

_GUESSES, ROUGH_POINTS = 192, 256
# Each later stage: its planes, how many of the last stage's they come from, how far they are nudged, and its points.
_STAGES = ((32, 4, 0.15, 512), (16, 2, 0.06, 1024), (8, 2, 0.02, MAX_ROWS))


@wp.func
def _point(regions: Regions, point: int) -> wp.vec3:
    return wp.vec3(regions.places[point][0], regions.places[point][1], regions.places[point][2])


@wp.func
def _plane_through(point: wp.vec3, normal: wp.vec3) -> wp.vec4:
    return wp.vec4(normal[0], normal[1], normal[2], wp.dot(normal, point))


@wp.kernel
def _guess(
    first: int,
    regions: Regions,
    depths: wp.array2d[wp.vec2],
    clearance: float,
    seed: int,
    planes: wp.array2d[wp.vec4],
    pivots: wp.array2d[wp.vec3],
) -> None:
    """Planes through points that lie deep in the hull: along a flat side, into a crease, or across the part."""
    i = first + wp.tid()
    region, guess, state = i // planes.shape[1], i % planes.shape[1], wp.rand_init(seed, i)
    deep = wp.randi(state, 0, SAMPLES)
    for _ in range(3):
        rival = wp.randi(state, 0, SAMPLES)
        deep = wp.where(depths[region, rival][0] > depths[region, deep][0], rival, deep)
    point, own = _point(regions, sample_of(regions, region, deep)), regions.normals[sample_of(regions, region, deep)]

    # A second point, which rises over the first one's tangent plane if any of a few does.
    other, rise = int(0), float(-1.0)
    for _ in range(4):
        rival = sample_of(regions, region, wp.randi(state, 0, SAMPLES))
        step = wp.normalize(_point(regions, rival) - point)
        facing = wp.min(wp.dot(step, own), -wp.dot(step, regions.normals[rival]))
        other = wp.where(facing >= rise, rival, other)
        rise = wp.max(facing, rise)
    far, theirs, any_way = _point(regions, other), regions.normals[other], random_direction(seed, i)

    normal, pivot = wp.cross(own, any_way), wp.vec3(point)
    if guess % 6 == 0:  # just outside the face, so that it stays with the solid behind it
        normal = wp.vec3(own)
        pivot = point + clearance * own
    elif guess % 6 < 3 and wp.length(own - theirs) > 0.1:  # halfway between two tangent planes
        normal = own - theirs
        pivot = point - normal * (wp.dot(theirs, far - point) / wp.length_sq(normal))
    elif guess % 6 == 3 and wp.length(wp.cross(own, theirs)) > 0.1:  # across a groove or a tube
        normal = wp.cross(own, theirs)
    elif guess % 6 == 4:
        normal = far - point + 1.0e-3 * any_way
        pivot = wp.lerp(point, far, wp.randf(state))
    planes[region, guess] = _plane_through(pivot, wp.normalize(normal))
    pivots[region, guess] = pivot


@wp.func
def _ranked(costs: wp.array2d[float], region: int, rank: int) -> int:
    """The plane with that many cheaper ones."""
    last, last_cost = int(-1), float(-1.0e30)
    for _ in range(rank + 1):
        best, least = int(0), float(1.0e30)
        for cut in range(costs.shape[1]):
            cost = costs[region, cut]
            if cost < least and (cost > last_cost or (cost == last_cost and cut > last)):
                best = cut
                least = cost
        last = best
        last_cost = least
    return last


@wp.kernel
def _nudge(
    first: int,
    regions: Regions,
    costs: wp.array2d[float],
    old_planes: wp.array2d[wp.vec4],
    old_pivots: wp.array2d[wp.vec3],
    parents: int,
    spread: float,
    seed: int,
    planes: wp.array2d[wp.vec4],
    pivots: wp.array2d[wp.vec3],
) -> None:
    """The first few are the best planes as they were."""
    i = first + wp.tid()
    region, cut, state = i // planes.shape[1], i % planes.shape[1], wp.rand_init(seed, i)
    parent = _ranked(costs, region, cut % parents)
    plane = old_planes[region, parent]
    pivot = old_pivots[region, parent]
    if cut >= parents:
        size = float(0.0)
        for sample in range(8):
            size += (
                wp.length(
                    _point(regions, sample_of(regions, region, sample))
                    - _point(regions, sample_of(regions, region, sample + 8))
                )
                / 8.0
            )
        normal = wp.vec3(plane[0], plane[1], plane[2])
        pivot += normal * (0.4 * spread * size * wp.randn(state))
        tilt = wp.where(cut // parents % 3 == 1, 0.0, 2.0 * spread * wp.randf(state))
        plane = _plane_through(pivot, wp.normalize(normal + tilt * random_direction(seed, i)))
    planes[region, cut] = plane
    pivots[region, cut] = pivot


def best_planes(regions: Regions, depths: wp.array, clearance: float, seed: int) -> wp.array:
    """(regions, 1) vec4: a unit normal and an offset. `depths` are those of the samples in the uncut regions."""
    device, count = depths.device, depths.shape[0]
    planes, pivots = empty((count, _GUESSES), wp.vec4, device), empty((count, _GUESSES), wp.vec3, device)
    launch(_guess, planes.size, device, regions, depths, clearance, 8 * seed, planes, pivots, grain=256)
    most = ROUGH_POINTS
    for stage, (number, parents, spread, points) in enumerate((*_STAGES, (1, 1, 0.0, 0)), 1):
        old = price(regions, planes, most)[0], planes, pivots
        planes, pivots, most = empty((count, number), wp.vec4, device), empty((count, number), wp.vec3, device), points
        launch(_nudge, planes.size, device, regions, *old, parents, spread, 8 * seed + stage, planes, pivots, grain=256)
    return planes
