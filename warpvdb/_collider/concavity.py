"""The price of a cut: what share of their depth the samples would keep in the hulls on its two sides.

Those hulls are taken as their supporting planes in a few directions and the opposite ones. Each sample's own normal is
among them, so a convex side costs nothing.
"""

import warp as wp

from warpvdb._bvh.layout import xyz
from warpvdb._collider.fragments import NEAR_PLANE
from warpvdb._collider.parts import height_over
from warpvdb._collider.samples import GROUPS, SAMPLES, Sample, Views
from warpvdb._collider.solids import FAR
from warpvdb._runtime.lanes import WITH_LANES, Lanes, greater, lesser, mul_add
from warpvdb._runtime.launch import launch
from warpvdb._runtime.memory import empty

wp.set_module_options(WITH_LANES)

# Halving a ring frees no space, yet it leads to cuts that do. The overhang falls at once, so it counts too.
_OVERHANG_SHARE = wp.constant(3.0)
# Of two cuts that are about as good, the more even one leaves less to do.
_UNEVEN_SHARE = wp.constant(0.2)
_ONE_SIDED = wp.constant(10.0)  # the price of a plane that cuts nothing off
_BALANCE_EDGES = wp.constant(64)


@wp.func
def _is_above(plane: wp.vec4, sample: Sample) -> bool:
    """One that lies in the plane goes with the solid behind it."""
    return height_over(plane, sample.point - NEAR_PLANE * sample.normal) > 0.0


@wp.kernel
def _find_supports(
    first: int, views: Views, planes: wp.array2d[wp.vec4], edges: int, supports: wp.array3d[Lanes]
) -> None:
    """A thread finds the lowest and highest extent along eight directions, below one plane and above it."""
    i = first + wp.tid()
    cut = i // GROUPS
    group = i % GROUPS
    piece = cut // planes.shape[1]
    plane = planes[piece, cut % planes.shape[1]]
    x = views.directions[piece, group, 0]
    y = views.directions[piece, group, 1]
    z = views.directions[piece, group, 2]
    low_below = Lanes(FAR)
    high_below = Lanes(-FAR)
    low_above = Lanes(FAR)
    high_above = Lanes(-FAR)
    for item in range(SAMPLES + edges):
        # An edge from a to b is below the plane from a to c, and above it from c to b. A side may get none of it.
        a = wp.vec3()
        b = wp.vec3()
        c = wp.vec3()
        has_below = bool(False)
        has_above = bool(False)
        if item < SAMPLES:
            a = wp.vec3(views.samples[piece, item].point)
            b = a
            c = a
            has_above = _is_above(plane, views.samples[piece, item])
            has_below = not has_above
        else:
            one = views.edges[piece, item - SAMPLES, 0]
            other = views.edges[piece, item - SAMPLES, 1]
            is_rising = height_over(plane, one) < height_over(plane, other)
            a = wp.where(is_rising, one, other)
            b = wp.where(is_rising, other, one)
            low = height_over(plane, a)
            high = height_over(plane, b)
            has_below = low < -0.5 * NEAR_PLANE
            has_above = high > 0.5 * NEAR_PLANE
            c = wp.lerp(a, b, wp.clamp(-low / greater(high - low, 1.0e-12), 0.0, 1.0))
        not_below = wp.where(has_below, 0.0, 2.0 * FAR)
        not_above = wp.where(has_above, 0.0, 2.0 * FAR)
        for lane in range(8):
            at_a = mul_add(x[lane], a[0], mul_add(y[lane], a[1], z[lane] * a[2]))
            at_b = mul_add(x[lane], b[0], mul_add(y[lane], b[1], z[lane] * b[2]))
            at_c = mul_add(x[lane], c[0], mul_add(y[lane], c[1], z[lane] * c[2]))
            low_below[lane] = lesser(low_below[lane], lesser(at_a, at_c) + not_below)
            high_below[lane] = greater(high_below[lane], greater(at_a, at_c) - not_below)
            low_above[lane] = lesser(low_above[lane], lesser(at_b, at_c) + not_above)
            high_above[lane] = greater(high_above[lane], greater(at_b, at_c) - not_above)
    supports[cut, group, 0] = low_below
    supports[cut, group, 1] = high_below
    supports[cut, group, 2] = low_above
    supports[cut, group, 3] = high_above


@wp.func
def _depth_in_hull(views: Views, piece: int, sample: Sample, supports: wp.array3d[Lanes], cut: int, side: int) -> float:
    point = sample.point
    normal = sample.normal
    depths = Lanes(sample.depth)
    for group in range(GROUPS):
        x = views.directions[piece, group, 0]
        y = views.directions[piece, group, 1]
        z = views.directions[piece, group, 2]
        low = supports[cut, group, 2 * side]
        high = supports[cut, group, 2 * side + 1]
        for lane in range(8):
            extent = mul_add(x[lane], point[0], mul_add(y[lane], point[1], z[lane] * point[2]))
            rate = mul_add(x[lane], normal[0], mul_add(y[lane], normal[1], z[lane] * normal[2]))
            # The normal runs towards one of the two planes. One that it barely approaches does not count.
            room = wp.where(rate > 0.0, high[lane] - extent, extent - low[lane])
            speed = greater(rate, -rate)
            depths[lane] = lesser(depths[lane], room / greater(speed, 1.0e-6) + greater(0.2 - speed, 0.0) * FAR)
    depth = float(FAR)
    for lane in range(8):
        depth = lesser(depth, depths[lane])
    return greater(depth, 0.0)


@wp.kernel
def _price_samples(
    first: int, views: Views, planes: wp.array2d[wp.vec4], supports: wp.array3d[Lanes], shares: wp.array2d[float]
) -> None:
    """A thread finds what one sample keeps of its depth and overhang after one cut."""
    i = first + wp.tid()
    cut = i // SAMPLES
    slot = i % SAMPLES
    piece = cut // planes.shape[1]
    plane = planes[piece, cut % planes.shape[1]]
    sample = views.samples[piece, slot]
    side = int(_is_above(plane, sample))
    overhang = supports[cut, slot // 8, 2 * side + 1][slot % 8] - wp.dot(sample.normal, sample.point)
    share = float(0.0)
    if overhang > 1.0e-6:
        depth = _depth_in_hull(views, piece, sample, supports, cut, side)
        rate = wp.dot(sample.normal, xyz(plane)) * float(1 - 2 * side)
        if rate > 0.2:
            depth = lesser(depth, wp.abs(height_over(plane, sample.point)) / rate)
        kept = depth / (sample.depth + 1.0e-6)
        share = kept * kept + _OVERHANG_SHARE * lesser(overhang / (sample.overhang + 1.0e-6), 1.0)
    shares[cut, slot] = share


@wp.kernel
def _add_up(
    first: int, views: Views, planes: wp.array2d[wp.vec4], shares: wp.array2d[float], costs: wp.array2d[float]
) -> None:
    """A thread prices one plane."""
    cut = first + wp.tid()
    piece = cut // planes.shape[1]
    plane = planes[piece, cut % planes.shape[1]]
    total = float(0.0)
    lowest = float(FAR)
    highest = float(-FAR)
    for slot in range(SAMPLES):
        total += shares[cut, slot]
        lowest = lesser(lowest, height_over(plane, views.samples[piece, slot].point))
        highest = greater(highest, height_over(plane, views.samples[piece, slot].point))
    balance = float(0.0)
    for edge in range(_BALANCE_EDGES):
        for end in range(2):
            height = height_over(plane, views.edges[piece, edge, end])
            balance += wp.sign(height) / float(2 * _BALANCE_EDGES)
            lowest = lesser(lowest, height)
            highest = greater(highest, height)
    cost = total / float(SAMPLES) + _UNEVEN_SHARE * balance * balance
    cuts_both = lesser(-lowest, highest) > lesser(NEAR_PLANE, 0.1 * (highest - lowest))
    costs[piece, cut % planes.shape[1]] = wp.where(cuts_both, cost, _ONE_SIDED)


def price(views: Views, planes: wp.array, edges: int) -> wp.array:
    """The costs of (pieces, C) planes, judged by so many of each piece's edges."""
    device = planes.device
    count = planes.size
    supports = empty((count, GROUPS, 4), Lanes, device)
    shares = empty((count, SAMPLES), wp.float32, device)
    costs = empty(tuple(planes.shape), wp.float32, device)
    launch(_find_supports, count * GROUPS, device, views, planes, edges, supports, grain=64)
    launch(_price_samples, count * SAMPLES, device, views, planes, supports, shares, grain=1024)
    launch(_add_up, count, device, views, planes, shares, costs, grain=256)
    return costs
