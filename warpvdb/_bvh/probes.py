"""Query points in local coordinates, and an order in which neighbouring threads walk the same nodes."""

from typing import NamedTuple

import warp as wp

from warpvdb._bvh.layout import morton_code, with_w
from warpvdb._bvh.tree import Space
from warpvdb._mesh.reals import Reals, load_row, reals
from warpvdb._runtime.launch import FORWARD_ONLY, launch
from warpvdb._runtime.memory import empty
from warpvdb._runtime.ordering import sort_pairs

wp.set_module_options(FORWARD_ONLY)

_FARTHEST = wp.constant(1e9)  # from here all of the mesh is equally far in float32, and squares do not overflow
_WORTH_SORTING = 8192
_BITS_PER_AXIS = wp.constant(8)  # more gain nothing, even for ten million queries


class Probes(NamedTuple):
    points: wp.array
    """vec4 in the caller's order; w is 1, or 0 where the query is not finite."""
    order: wp.array
    size: int


@wp.kernel
def _localize(
    first: int,
    points: Reals,
    center: wp.vec3d,
    scale: wp.float64,
    local: wp.array[wp.vec4],
    codes: wp.array[int],
    order: wp.array[int],
) -> None:
    query = first + wp.tid()
    offset = load_row(points, query) - center
    point, valid = wp.vec3(), wp.isfinite(offset)
    if valid:
        point = wp.vec3(offset * wp.min(scale, wp.float64(_FARTHEST) / wp.max(wp.abs(offset))))
    local[query] = with_w(point, wp.where(valid, 1.0, 0.0))
    # All of space is drawn into the curve's cube, and the mesh's surroundings get most of it.
    codes[query] = int(morton_code(wp.cw_div(point, wp.abs(point) + wp.vec3(1.0)), _BITS_PER_AXIS))
    order[query] = query


def sort_queries(codes: wp.array, order: wp.array, bits: int) -> None:
    """Both arrays have twice as many entries as there are queries."""
    count = codes.shape[0] // 2
    if count >= _WORTH_SORTING:
        sort_pairs(codes, order, count, bits)


def place_probes(points: wp.array, space: Space) -> Probes:
    device, count = points.device, points.shape[0]
    local = empty(count, wp.vec4, device)
    codes, order = empty(2 * count, wp.int32, device), empty(2 * count, wp.int32, device)
    launch(_localize, count, device, reals(points), *space, local, codes, order)
    sort_queries(codes, order, 3 * _BITS_PER_AXIS)
    return Probes(local, order, count)
