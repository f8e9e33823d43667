"""How much empty space the hulls on the two sides of a plane would cover.

That volume is about the sum, over the surface, of how far a point's normal runs before it leaves the hull. The hull is
taken as its supporting planes in a few directions: the normals of the sampled points and their opposites. Each sample's
own normal is among them, so a convex side costs exactly nothing.
"""

import warp as wp

from warpvdb._collider.points import FAR, is_above
from warpvdb._runtime.indexing import at
from warpvdb._runtime.lanes import WITH_LANES, Lanes, greater, lesser, mul_add
from warpvdb._runtime.launch import launch
from warpvdb._runtime.memory import empty

wp.set_module_options(WITH_LANES)

SAMPLES = 128  # of each region; its first points
GROUPS = SAMPLES // 8
_SHORTEST_SLICE, _MOST_SLICES = 512, 128
_MOST_ROWS = 4096  # of sliced supports: their threads fill a GPU

# Halving a ring frees no space, yet it leads to cuts that do. How far a part reaches over a point's tangent plane falls
# at once, so some of that is added when cuts are compared.
_OVERHANG_SHARE = wp.constant(0.4)


@wp.struct
class Regions:
    """Those that one round searches."""

    places: wp.array[wp.vec4]
    normals: wp.array[wp.vec3]
    order: wp.array[int]
    spans: wp.array[wp.vec3i]  # as `regroup` gives them
    directions: wp.array3d[Lanes]  # by region, group and axis


@wp.func
def sample_of(regions: Regions, region: int, sample: int) -> int:
    """In a small region the samples repeat."""
    return regions.order[regions.spans[region][0] + sample % regions.spans[region][1]]


@wp.kernel
def _list_directions(first: int, regions: Regions) -> None:
    i = first + wp.tid()
    region, group, axis = i // (3 * GROUPS), i // 3 % GROUPS, i % 3
    values = Lanes()
    for lane in range(8):
        values[lane] = regions.normals[sample_of(regions, region, 8 * group + lane)][axis]
    regions.directions[region, group, axis] = values


def list_directions(regions: Regions, count: int) -> None:
    launch(_list_directions, 3 * GROUPS * count, regions.order.device, regions)


@wp.kernel
def _find_supports(
    first: int, regions: Regions, planes: wp.array2d[wp.vec4], most: int, slices: int, supports: wp.array3d[Lanes]
) -> None:
    """The lowest and highest extent along eight directions, below the plane and then above it, in a slice of points."""
    i = first + wp.tid()
    row, group = i // GROUPS, i % GROUPS
    cut = row // slices
    region = cut // planes.shape[1]
    plane = planes[region, cut % planes.shape[1]]
    count = wp.min(regions.spans[region][2], most)
    length = count // slices + 1
    begin = regions.spans[region][0] + row % slices * length
    x = regions.directions[region, group, 0]
    y = regions.directions[region, group, 1]
    z = regions.directions[region, group, 2]
    order = regions.order
    places = regions.places
    low_below, high_below, low_above, high_above = Lanes(FAR), Lanes(-FAR), Lanes(FAR), Lanes(-FAR)
    for entry in range(begin, wp.min(begin + length, regions.spans[region][0] + count)):
        place = places[at(order, entry)]
        not_below = float(is_above(plane, place)) * (2.0 * FAR)
        not_above = 2.0 * FAR - not_below
        px, py, pz = place[0], place[1], place[2]
        for lane in range(8):
            extent = mul_add(x[lane], px, mul_add(y[lane], py, z[lane] * pz))
            low_below[lane] = lesser(low_below[lane], extent + not_below)
            high_below[lane] = greater(high_below[lane], extent - not_below)
            low_above[lane] = lesser(low_above[lane], extent + not_above)
            high_above[lane] = greater(high_above[lane], extent - not_above)
    supports[row, group, 0] = low_below
    supports[row, group, 1] = high_below
    supports[row, group, 2] = low_above
    supports[row, group, 3] = high_above


@wp.kernel
def _join_slices(first: int, sliced: wp.array3d[Lanes], slices: int, supports: wp.array3d[Lanes]) -> None:
    i = first + wp.tid()
    cut, group, kind = i // (4 * GROUPS), i // 4 % GROUPS, i % 4
    extreme = Lanes(sliced[cut * slices, group, kind])
    for row in range(cut * slices + 1, (cut + 1) * slices):
        extents = sliced[row, group, kind]
        extreme = wp.where(kind % 2 == 0, wp.min(extreme, extents), wp.max(extreme, extents))
    supports[cut, group, kind] = extreme


def _supports(regions: Regions, planes: wp.array, most: int) -> wp.array:
    """With few planes, threads share a region's points. Otherwise a GPU would wait for a few long loops."""
    device, points = planes.device, min(most, regions.places.shape[0])
    slices = max(min(points // _SHORTEST_SLICE, _MOST_ROWS // planes.size, _MOST_SLICES), 1)
    sliced = empty((planes.size * slices, GROUPS, 4), Lanes, device)
    inputs, grain = (regions, planes, most, slices), max(16384 * slices // points, 1)
    launch(_find_supports, sliced.shape[0] * GROUPS, device, *inputs, sliced, grain=grain)
    if slices == 1:
        return sliced
    supports = empty((planes.size, GROUPS, 4), Lanes, device)
    launch(_join_slices, supports.size, device, sliced, slices, supports, grain=256)
    return supports


@wp.func
def _depth_in_hull(
    regions: Regions, region: int, point: int, supports: wp.array3d[Lanes], cut: int, side: int
) -> float:
    place = regions.places[point]
    normal = regions.normals[point]
    px, py, pz, nx, ny, nz = place[0], place[1], place[2], normal[0], normal[1], normal[2]
    depths = Lanes(place[3])
    for group in range(GROUPS):
        x = regions.directions[region, group, 0]
        y = regions.directions[region, group, 1]
        z = regions.directions[region, group, 2]
        low = supports[cut, group, 2 * side]
        high = supports[cut, group, 2 * side + 1]
        for lane in range(8):
            extent = mul_add(x[lane], px, mul_add(y[lane], py, z[lane] * pz))
            rate = mul_add(x[lane], nx, mul_add(y[lane], ny, z[lane] * nz))
            # Of the planes ahead and behind, the normal runs towards one; the other gives a negative length. Planes
            # that it barely approaches do not count.
            ahead, behind = (high[lane] - extent) / greater(rate, 1.0e-6), (extent - low[lane]) / greater(-rate, 1.0e-6)
            depths[lane] = lesser(
                depths[lane], lesser(ahead + greater(0.2 - rate, 0.0) * FAR, behind + greater(0.2 + rate, 0.0) * FAR)
            )
    depth = float(FAR)
    for lane in range(8):
        depth = lesser(depth, depths[lane])
    return greater(depth, 0.0)


@wp.kernel
def _measure_samples(
    first: int, regions: Regions, planes: wp.array2d[wp.vec4], supports: wp.array3d[Lanes], depths: wp.array2d[wp.vec2]
) -> None:
    """Each sample's depth in the hull of its side, and that hull's overhang."""
    i = first + wp.tid()
    cut, sample = i // SAMPLES, i % SAMPLES
    region = cut // planes.shape[1]
    point = sample_of(regions, region, sample)
    place = regions.places[point]
    side = int(is_above(planes[region, cut % planes.shape[1]], place))
    own = wp.dot(regions.normals[point], wp.vec3(place[0], place[1], place[2]))
    overhang = supports[cut, sample // 8, 2 * side + 1][sample % 8] - own
    depth = float(0.0)
    if overhang > 0.0:
        depth = _depth_in_hull(regions, region, point, supports, cut, side)
    depths[cut, sample] = wp.vec2(depth, overhang)


@wp.kernel
def _add_up(first: int, depths: wp.array2d[wp.vec2], costs: wp.array[float]) -> None:
    cut, total = first + wp.tid(), wp.vec2()
    for sample in range(SAMPLES):
        total += depths[cut, sample]
    costs[cut] = (total[0] + _OVERHANG_SHARE * total[1]) / float(SAMPLES)


def price(regions: Regions, planes: wp.array, most: int) -> tuple[wp.array, wp.array, wp.array]:
    """For (regions, C) planes: their costs, their samples' depths, and the supports of the first `most` points."""
    device, count = planes.device, planes.size
    supports, depths = _supports(regions, planes, most), empty((count, SAMPLES), wp.vec2, device)
    costs = empty(count, wp.float32, device)
    launch(_measure_samples, count * SAMPLES, device, regions, planes, supports, depths, grain=1024)
    launch(_add_up, count, device, depths, costs, grain=512)
    return costs.reshape(tuple(planes.shape)), depths, supports


@wp.kernel
def _find_deepest(first: int, regions: Regions, supports: wp.array3d[Lanes], deepest: wp.array2d[float]) -> None:
    i = first + wp.tid()
    region, depth = i // deepest.shape[1], float(0.0)
    for entry in range(i % deepest.shape[1], regions.spans[region][1], deepest.shape[1]):
        depth = greater(depth, _depth_in_hull(regions, region, sample_of(regions, region, entry), supports, region, 0))
    deepest[region, i % deepest.shape[1]] = depth


def deepest_points(regions: Regions, supports: wp.array) -> wp.array:
    """(regions, K): the largest of a row is the depth of all the region's samples, given its supports when uncut."""
    deepest = empty((supports.shape[0], 256), wp.float32, supports.device)
    launch(_find_deepest, deepest.size, supports.device, regions, supports, deepest, grain=16)
    return deepest
