"""Each piece's best plane: many guesses priced roughly, then the best of them nudged and priced better."""

import warp as wp

from warpvdb._bvh.layout import with_w, xyz
from warpvdb._bvh.traversal import random_direction
from warpvdb._collider.concavity import price
from warpvdb._collider.samples import DIRECTIONS, EDGES, SAMPLES, Sample, Views
from warpvdb._runtime.launch import FORWARD_ONLY, launch
from warpvdb._runtime.memory import empty

wp.set_module_options(FORWARD_ONLY)

_GUESSES = 128
_ROUGH_EDGES = 96
# Each later stage: its planes, how many of the last stage's they come from, how far they are nudged, and its edges.
_STAGES = ((32, 8, 0.15, EDGES // 2), (12, 3, 0.05, EDGES))
_NUDGE_GAIN = wp.constant(0.02)  # a nudged plane must be this share cheaper: a guess follows the shape's own faces
_KINDS = wp.constant(8)


@wp.func
def _plane_through(point: wp.vec3, normal: wp.vec3) -> wp.vec4:
    return with_w(normal, wp.dot(normal, point))


@wp.func
def _pocket_middle(sample: Sample) -> wp.vec3:
    return sample.point + sample.depth * sample.normal


@wp.kernel
def _guess(
    first: int, views: Views, seeds: wp.array[int], planes: wp.array2d[wp.vec4], pivots: wp.array2d[wp.vec3]
) -> None:
    """A thread proposes one plane through a pocket, or along one of its walls."""
    i = first + wp.tid()
    piece = i // planes.shape[1]
    guess = i % planes.shape[1]
    state = wp.rand_init(seeds[piece], guess)
    own = views.samples[piece, wp.randi(state, 0, SAMPLES)]

    # A second sample, which faces the first if any of a few does.
    chosen = int(0)
    most = float(-2.0)
    for _ in range(3):
        rival = wp.randi(state, 0, SAMPLES)
        step = wp.normalize(views.samples[piece, rival].point - own.point)
        facing = wp.min(wp.dot(step, own.normal), -wp.dot(step, views.samples[piece, rival].normal))
        chosen = wp.where(facing >= most, rival, chosen)
        most = wp.max(facing, most)
    other = views.samples[piece, chosen]
    third = views.samples[piece, wp.randi(state, 0, SAMPLES)]
    groove = wp.cross(own.normal, other.normal)  # the axis of a hole, or the line of a crease
    side = wp.randi(state, SAMPLES, DIRECTIONS)
    side_normal = wp.vec3()
    for axis in range(3):
        side_normal[axis] = views.directions[piece, side // 8, axis][side % 8]

    kind = guess % _KINDS
    normal = wp.vec3()
    pivot = wp.vec3(own.point)
    if kind == 0:  # along a wall
        normal = wp.vec3(own.normal)
    elif kind <= 2:  # halfway between two walls
        normal = own.normal - other.normal
        pivot -= normal * (wp.dot(other.normal, other.point - own.point) / wp.max(wp.length_sq(normal), 0.01))
    elif kind == 3:  # across a groove
        normal = groove
    elif kind == 4:  # along a groove, and through another pocket: a row of holes
        normal = wp.cross(wp.normalize(groove), wp.normalize(_pocket_middle(third) - _pocket_middle(own)))
        pivot = _pocket_middle(own)
    elif kind == 5:  # parallel to a side of the piece, or to one of the mesh's box
        normal = side_normal
        if guess // _KINDS % 2 == 0:
            normal = wp.identity(3, float)[wp.randi(state, 0, 3)]
        pivot = wp.where(wp.randf(state) < 0.5, _pocket_middle(own), pivot)
    elif kind == 6:  # straight into a wall, and square to a side
        normal = wp.cross(own.normal, side_normal)
    else:  # between two samples
        normal = wp.normalize(third.point - own.point)
        pivot = wp.lerp(own.point, third.point, wp.randf(state))
    if wp.length(normal) < 0.1:
        normal = wp.cross(own.normal, random_direction(seeds[piece], guess))
    if wp.length(normal) < 0.01:
        normal = random_direction(seeds[piece], guess)
    planes[piece, guess] = _plane_through(pivot, wp.normalize(normal))
    pivots[piece, guess] = pivot


@wp.func
def _ranked(costs: wp.array2d[float], piece: int, rank: int, unnudged: int) -> int:
    """The plane with that many cheaper ones. Those of one price count as one, since they are mostly the same."""
    best = int(0)
    last = float(-1.0)
    for _ in range(rank + 1):
        least = float(1.0e30)
        for cut in range(costs.shape[1]):
            cost = costs[piece, cut] * wp.where(cut < unnudged, 1.0, 1.0 + _NUDGE_GAIN)
            if cost < least and cost > last + 1.0e-6:
                best = cut
                least = cost
        last = least
    return best


@wp.kernel
def _nudge(
    first: int,
    views: Views,
    seeds: wp.array[int],
    costs: wp.array2d[float],
    old_planes: wp.array2d[wp.vec4],
    old_pivots: wp.array2d[wp.vec3],
    unnudged: int,
    parents: int,
    spread: float,
    planes: wp.array2d[wp.vec4],
    pivots: wp.array2d[wp.vec3],
) -> None:
    """A thread shifts and tilts one of the best planes. The first few threads keep them as they were."""
    i = first + wp.tid()
    piece = i // planes.shape[1]
    cut = i % planes.shape[1]
    parent = _ranked(costs, piece, cut % parents, unnudged)
    plane = wp.vec4(old_planes[piece, parent])
    pivot = wp.vec3(old_pivots[piece, parent])
    if cut >= parents:
        seed = seeds[piece] + 1000 * parents
        state = wp.rand_init(seed, cut)
        size = float(0.0)
        for edge in range(8):
            size += wp.length(views.edges[piece, edge, 0] - views.edges[piece, edge + 8, 0]) / 8.0
        pivot += xyz(plane) * (0.4 * spread * size * wp.randn(state))
        tilt = wp.where(cut // parents % 3 == 1, 0.0, 2.0 * spread * wp.randf(state))
        plane = _plane_through(pivot, wp.normalize(xyz(plane) + tilt * random_direction(seed, cut)))
    planes[piece, cut] = plane
    pivots[piece, cut] = pivot


def best_planes(views: Views, seeds: wp.array) -> wp.array:
    """A vec4 for each piece: a unit normal and an offset."""
    device = seeds.device
    count = seeds.size
    planes = empty((count, _GUESSES), wp.vec4, device)
    pivots = empty((count, _GUESSES), wp.vec3, device)
    launch(_guess, planes.size, device, views, seeds, planes, pivots, grain=256)
    edges = _ROUGH_EDGES
    unnudged = _GUESSES
    for number, parents, spread, next_edges in (*_STAGES, (1, 1, 0.0, 0)):
        costs = price(views, planes, edges)
        new_planes = empty((count, number), wp.vec4, device)
        new_pivots = empty((count, number), wp.vec3, device)
        launch(
            _nudge,
            new_planes.size,
            device,
            views,
            seeds,
            costs,
            planes,
            pivots,
            unnudged,
            parents,
            spread,
            new_planes,
            new_pivots,
            grain=256,
        )
        planes = new_planes
        pivots = new_pivots
        edges = next_edges
        unnudged = parents
    return planes.flatten()
