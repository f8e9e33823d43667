"""What the search for a plane sees of a piece: points on the walls of its pockets, and edges that outline it.

Samples are drawn where the hull's error is, and not by area. So the thin rim of a hole in a plate gets all of them.
"""

from collections.abc import Sequence

import warp as wp

from warpvdb._bvh.traversal import CLEARANCE, hit_distance
from warpvdb._collider.fragments import Spans, fragment_at, spans_of
from warpvdb._collider.parts import Hulls, Part, run_within, upload_hulls
from warpvdb._collider.solids import FAR, Solid, Solids, nearest_triangle, spread_for, spread_item
from warpvdb._runtime.lanes import WITH_LANES, Lanes, greater, quick_dot
from warpvdb._runtime.launch import launch
from warpvdb._runtime.memory import empty
from warpvdb._runtime.ordering import prefix_sums
from warpvdb._runtime.search import entry, first_above, run_of
from warpvdb._runtime.structs import make

wp.set_module_options(WITH_LANES)

SAMPLES = wp.constant(64)  # of each piece
EDGES = wp.constant(512)
DIRECTIONS = wp.constant(96)  # the samples' normals, and then those of the first edges' faces
GROUPS = wp.constant(DIRECTIONS // 8)
_CANDIDATES = wp.constant(192)
_WEIGHT_UNITS = wp.constant(2.0**44)  # sums of integers are the same on every device
_GOLDEN = wp.constant(0.618034)


@wp.struct
class Sample:
    point: wp.vec3
    normal: wp.vec3
    depth: float  # how far its normal runs within the hull, but at most halfway to the surface opposite
    overhang: float  # how far the hull reaches over its tangent plane
    error: float  # how far from the solid its normal gets within that depth


@wp.struct
class Views:
    """A row for each piece."""

    samples: wp.array2d[Sample]
    edges: wp.array3d[wp.vec3]  # the two ends of each. The first few are spread over the piece as all are
    directions: wp.array3d[Lanes]  # by group of eight, and axis


@wp.func
def _overhang(hulls: Hulls, hull: int, point: wp.vec3, normal: wp.vec3) -> float:
    highest = float(-FAR)
    for vertex in range(hulls.vertex_starts[hull], hulls.vertex_starts[hull + 1]):
        highest = greater(highest, quick_dot(hulls.vertices[vertex], normal))
    return greater(highest - wp.dot(point, normal), 0.0)


@wp.kernel
def _weigh(first: int, spans: Spans, hulls: Hulls, weights: wp.array[wp.int64]) -> None:
    """A thread gives one fragment its chance of a sample and, in the second half of `weights`, of an edge."""
    number = first + wp.tid()
    piece = run_of(spans.starts, number)
    fragment = fragment_at(spans, piece, number)
    a = fragment.corners[0]
    b = fragment.corners[1]
    c = fragment.corners[2]
    area = 0.5 * wp.length(wp.cross(b - a, c - a))
    outline = wp.length(b - a) + wp.length(c - b) + wp.length(a - c)
    weights[number] = wp.int64(area * _overhang(hulls, piece, a, fragment.normal) * _WEIGHT_UNITS) + wp.int64(1)
    weights[weights.shape[0] // 2 + number] = wp.int64((area + 0.002 * outline) * _WEIGHT_UNITS) + wp.int64(1)


@wp.func
def _drawn(sums: wp.array[wp.int64], begin: int, end: int, fraction: float) -> int:
    """The entry at that fraction of the weights from `begin` to `end`."""
    target = sums[begin] + wp.int64(wp.float64(fraction) * wp.float64(sums[end] - sums[begin]))
    return first_above(sums, entry, begin + 1, end, target) - 1


@wp.kernel
def _draw_candidates(
    first: int,
    solids: wp.array[Solid],
    spans: Spans,
    hulls: Hulls,
    sums: wp.array[wp.int64],
    spread: int,
    candidates: wp.array2d[Sample],
) -> None:
    """A thread draws one point, and follows its normal."""
    i = spread_item(first + wp.tid(), spread)
    if i < 0:
        return
    piece = i // _CANDIDATES
    slot = i % _CANDIDATES
    state = wp.rand_init(2, slot)
    fraction = (float(slot) + wp.randf(state)) / float(_CANDIDATES)
    fragment = fragment_at(spans, piece, _drawn(sums, spans.starts[piece], spans.starts[piece + 1], fraction))
    place = wp.sample_triangle(state)
    point = wp.vec3(place[0], place[1], 1.0 - place[0] - place[1]) * fragment.corners
    normal = fragment.normal
    depth = run_within(hulls, piece, point, normal, FAR)
    error = float(0.0)
    if depth > CLEARANCE and wp.length_sq(normal) > 0.5:
        solid = solids[hulls.meshes[piece]]
        depth = 0.5 * hit_distance(solid.boxes, solid.corners, point + CLEARANCE * normal, normal, 2.0 * depth, False)
        error, triangle = nearest_triangle(solid, point + depth * normal, 0)
        if error < 0.5 * depth:
            halfway, _triangle = nearest_triangle(solid, point + 0.5 * depth * normal, triangle)
            error = wp.max(error, halfway)
    sample = Sample()
    sample.point = point
    sample.normal = normal
    sample.depth = depth
    sample.overhang = _overhang(hulls, piece, point, normal)
    sample.error = error
    candidates[piece, slot] = sample


@wp.func
def _importance(sample: Sample) -> float:
    """Its overhang was its chance of being a candidate."""
    return wp.pow(sample.error, 4.0) / (sample.overhang + 1.0e-6) + 1.0e-30


@wp.kernel
def _choose_samples(first: int, candidates: wp.array2d[Sample], views: Views) -> None:
    """A thread chooses one piece's samples among its candidates, at even steps of their importance."""
    piece = first + wp.tid()
    total = float(0.0)
    for slot in range(_CANDIDATES):
        total += _importance(candidates[piece, slot])
    candidate = int(0)
    passed = _importance(candidates[piece, 0])
    for sample in range(SAMPLES):
        while passed < total * (float(sample) + 0.5) / float(SAMPLES) and candidate < _CANDIDATES - 1:
            candidate += 1
            passed += _importance(candidates[piece, candidate])
        chosen = candidates[piece, candidate]
        views.samples[piece, sample] = chosen


@wp.func
def _edge_fragment(spans: Spans, sums: wp.array[wp.int64], piece: int, edge: int) -> int:
    half = sums.shape[0] // 2
    fraction = wp.frac(0.5 + float(edge) * _GOLDEN)
    return _drawn(sums, half + spans.starts[piece], half + spans.starts[piece + 1], fraction) - half


@wp.kernel
def _draw_outline(first: int, spans: Spans, sums: wp.array[wp.int64], views: Views) -> None:
    """A thread draws one edge, or fills in one axis of a group of directions."""
    i = first + wp.tid()
    piece = i // (EDGES + 3 * GROUPS)
    slot = i % (EDGES + 3 * GROUPS)
    if slot < EDGES:
        corners = fragment_at(spans, piece, _edge_fragment(spans, sums, piece, slot)).corners
        views.edges[piece, slot, 0] = corners[slot % 3]
        views.edges[piece, slot, 1] = corners[(slot + 1) % 3]
        return
    group = (slot - EDGES) // 3
    axis = (slot - EDGES) % 3
    values = Lanes()
    for lane in range(8):
        direction = 8 * group + lane
        if direction < SAMPLES:
            values[lane] = views.samples[piece, direction].normal[axis]
        else:
            number = _edge_fragment(spans, sums, piece, direction - SAMPLES)
            values[lane] = fragment_at(spans, piece, number).normal[axis]
    views.directions[piece, group, axis] = values


def view_pieces(solids: Solids, fragments: wp.array, parts: Sequence[Part]) -> Views:
    device = solids.device
    count = len(parts)
    spans, total = spans_of(fragments, [part.span for part in parts])
    hulls = upload_hulls(parts, device)
    sums = empty(2 * total + 1, wp.int64, device)
    launch(_weigh, total, device, spans, hulls, sums, grain=1024)
    prefix_sums(sums, sums.size)
    candidates = empty((count, _CANDIDATES), Sample, device)
    spread = spread_for(candidates.size, device)
    launch(
        _draw_candidates,
        candidates.size * spread,
        device,
        solids.table,
        spans,
        hulls,
        sums,
        spread,
        candidates,
        grain=32,
    )
    views = make(
        Views,
        samples=empty((count, SAMPLES), Sample, device),
        edges=empty((count, EDGES, 2), wp.vec3, device),
        directions=empty((count, GROUPS, 3), Lanes, device),
    )
    launch(_choose_samples, count, device, candidates, views, grain=64)
    launch(_draw_outline, count * (EDGES + 3 * GROUPS), device, spans, sums, views, grain=1024)
    return views
