"""Merged points become samples, each with neighbours, a plane and an area.

Cells grow until the neighbourhoods show a surface: everywhere if noise hides it, and locally along scan lines.
"""

from dataclasses import dataclass

import numpy as np
import warp as wp

from warpvdb._runtime.launch import FORWARD_ONLY, launch
from warpvdb._runtime.memory import copy, empty, read_array, reinterpreted
from warpvdb._runtime.structs import make
from warpvdb._sensors.points.merging import Points, merge
from warpvdb._sensors.points.neighbors import NEIGHBORS, Rows, find_neighbors

wp.set_module_options(FORWARD_ONLY)

FEWEST_POINTS = 32
POLLED = 4096  # items that the host looks at for a median
_FLAT = 0.25  # a neighbourhood's thickness over its width; above it, noise hides the plane
_NARROW = wp.constant(0.4)  # a neighbourhood's width over its length; below it, it is a piece of one scan line
_INNER = wp.constant(6)  # neighbours. If these lie on one line, the few others hardly hold the plane
_FEWEST_ON_PLANE = wp.constant(4)  # neighbours
_PARALLEL = wp.constant(0.8)  # a cosine
_NOISY = 0.1  # roughness from which twelve neighbours are too few for a normal
_ROUGH = wp.constant(0.45)
_FEW_LINES = 0.02  # of the samples. So few narrow neighbourhoods are rims and wires
_MOST_LINE_ROUNDS = 8
_FIRST_STRIDE = 0.45  # radii: two or three spacings along a line
_FEWEST_MERGED = 600  # samples; merging further would smooth the shape away with the noise
_AREA_RANK = wp.constant(8)  # the neighbour whose distance gives the area; farther ones are missed more often


@wp.struct
class Samples:
    """Positions are in the cloud's units, and in Morton order."""

    points: wp.array[wp.vec3]
    normals: wp.array[wp.vec3]  # given, or else fitted and turned to the scanner
    given: wp.array[wp.vec3]  # zero where no normal was given
    views: wp.array[wp.vec3]  # zero where the point has no scanner of its own
    counts: wp.array[int]  # of the points merged
    nearest: wp.array[Rows]
    radii: wp.array[float]  # of the neighbourhood
    areas: wp.array[float]  # zero for a stray
    roughness: wp.array[float]
    cell: float  # the side of the smallest cells that they were merged in


@dataclass(frozen=True)
class Sampling:
    merged: Points
    samples: Samples
    doublings: wp.array  # of each sample's cell, that would thin its scan line; zero off the lines
    roughness: float  # this and the next two are medians over the points
    radius: float
    area: float
    on_lines: float  # the share of the samples
    alignment: float  # the median cosine between given and fitted normals, whatever its sign; 1 if none is given

    @property
    def doubt(self) -> float:
        """How badly the planes fit. Lines that thinning left over are clumps of noise, which a median would hide."""
        return self.roughness + 2 * self.on_lines


@wp.func
def polled_row(i: int, count: int) -> int:
    """A large prime step, so that the rows of an image or the order of a file cannot line up with it."""
    return int(wp.int64(i) * wp.int64(2147483647) % wp.int64(count))


def on_host(vectors: wp.array, scalar: type) -> np.ndarray:
    return read_array(reinterpreted(vectors, scalar)).reshape(vectors.size, -1)


@wp.func
def _thinnest_axis(moments: wp.mat33) -> tuple[wp.vec3, float, float]:
    """The axis of least spread, that spread over the middle one, and the middle one over the largest.

    The axis is the adjugate's largest, which squaring finds.
    """
    m = moments / wp.max(wp.trace(moments), 1.0e-30) + wp.identity(3, float) * 1.0e-5
    adjugate = wp.matrix_from_rows(wp.cross(m[1], m[2]), wp.cross(m[2], m[0]), wp.cross(m[0], m[1]))
    power = adjugate / wp.trace(adjugate)
    for _ in range(3):
        power = power * power
    axis = wp.normalize(power[int(wp.argmax(wp.get_diag(power)))])
    least, product = wp.dot(axis, m * axis), wp.dot(axis, adjugate * axis)
    rest = wp.trace(m) - least
    middle = 0.5 * (rest - wp.sqrt(wp.max(rest * rest - 4.0 * product, 0.0)))
    roughness = wp.sqrt(wp.clamp(least / wp.max(middle, 1.0e-6), 0.0, 1.0))
    return axis, roughness, wp.sqrt(wp.clamp(middle / wp.max(rest - middle, 1.0e-6), 0.0, 1.0))


@wp.kernel
def _fit_planes(first: int, samples: Samples, breadths: wp.array[float], alignments: wp.array[float]) -> None:
    """A thread fits a plane to a sample's neighbours, without those on the far side of a thin wall."""
    i = first + wp.tid()
    here = wp.vec3(samples.points[i])
    given = wp.vec3(samples.given[i])
    rows = Rows(samples.nearest[i])
    total = float(samples.counts[i])
    around = float(total)
    mean = wp.vec3()
    moments = wp.mat33()
    plain_mean = wp.vec3()
    plain_moments = wp.mat33()
    inner_mean = wp.vec3()
    inner_moments = wp.mat33()
    opposed = int(0)
    is_rod = bool(False)
    for k in range(NEIGHBORS):
        offset = samples.points[rows[k]] - here
        weight = float(samples.counts[rows[k]])
        cosine = wp.dot(given, samples.given[rows[k]])
        around += weight
        plain_mean += offset
        plain_moments += wp.outer(offset, offset)
        if k + 1 == _INNER:
            inner_mean = wp.vec3(plain_mean)
            inner_moments = wp.mat33(plain_moments)
        opposed += int(cosine < -0.5)
        is_rod = is_rod or (cosine != 0.0 and wp.abs(cosine) < 0.5)
        weight = wp.where(cosine < -0.5, 0.0, weight)
        total += weight
        mean += weight * offset
        moments += wp.outer(weight * offset, offset)
    axis, roughness, _breadth = _thinnest_axis(moments - wp.outer(mean, mean) / total)
    # Counts would let a dense line hide the sparse ones beside it.
    plain_moments -= wp.outer(plain_mean, plain_mean) / float(NEIGHBORS + 1)
    plain_axis, plain_roughness, breadth = _thinnest_axis(plain_moments)
    _inner, _noise, inner = _thinnest_axis(inner_moments - wp.outer(inner_mean, inner_mean) / float(_INNER + 1))
    if opposed > NEIGHBORS - _FEWEST_ON_PLANE:
        axis = plain_axis
        roughness = plain_roughness
    has_normal = wp.length_sq(given) > 0.0
    normal = wp.where(has_normal, given, axis)
    facing = wp.dot(normal, samples.views[i])
    samples.normals[i] = wp.where(facing < wp.where(has_normal, -0.2, 0.0), -normal, normal)
    samples.roughness[i] = roughness
    samples.radii[i] = wp.length(samples.points[rows[NEIGHBORS - 1]] - here)
    disc = wp.pi * wp.length_sq(samples.points[rows[_AREA_RANK - 1]] - here)
    samples.areas[i] = disc / float(_AREA_RANK) * float(samples.counts[i] * (NEIGHBORS + 1)) / around
    breadths[i] = wp.where(is_rod, 1.0, wp.min(breadth, 1.6 * inner))  # few points are often narrow by chance
    alignments[i] = wp.where(has_normal, wp.abs(wp.dot(given, axis)), -1.0)


@wp.kernel
def _find_lines(
    first: int, samples: Samples, breadths: wp.array[float], crowded: float, stride: float, doublings: wp.array[int]
) -> None:
    """A thread gives a sample on a scan line a cell of about `stride` times its radius.

    So too where samples are rough and their radius is under `crowded`: a noisy patch that is denser than the rest.
    """
    i = first + wp.tid()
    narrow = int(0)
    for k in range(NEIGHBORS):
        j = samples.nearest[i][k]
        narrow += int(breadths[j] < _NARROW or (samples.roughness[j] > _ROUGH and samples.radii[j] < crowded))
    doublings[i] = 0
    if narrow >= wp.where(breadths[i] < _NARROW, NEIGHBORS // 3, NEIGHBORS // 2):
        doublings[i] = wp.clamp(int(wp.round(wp.log2(stride * samples.radii[i] / samples.cell))), 1, 12)


@wp.kernel
def _poll(
    first: int, samples: Samples, doublings: wp.array[int], alignments: wp.array[float], polled: wp.array2d[float]
) -> None:
    """A thread copies one sample's figures for the host."""
    i = first + wp.tid()
    row = polled_row(i, samples.points.shape[0])
    polled[i, 0] = samples.roughness[row]
    polled[i, 1] = samples.radii[row]
    polled[i, 2] = samples.areas[row] / float(samples.counts[row])
    polled[i, 3] = float(samples.counts[row])
    polled[i, 4] = float(doublings[row] > 0)
    polled[i, 5] = alignments[row]


@wp.kernel
def _smooth_normals(first: int, samples: Samples, smooth: wp.array[wp.vec3]) -> None:
    """A thread averages a fitted normal with those around it that are about parallel, whatever their signs."""
    i = first + wp.tid()
    normal = wp.vec3(samples.normals[i])
    total = normal * (1.05 - samples.roughness[i])
    if wp.length_sq(samples.given[i]) == 0.0:
        for k in range(NEIGHBORS):
            j = samples.nearest[i][k]
            cosine = wp.dot(normal, samples.normals[j])
            if wp.abs(cosine) > _PARALLEL:
                total += samples.normals[j] * (wp.sign(cosine) * (1.05 - samples.roughness[j]))
    smooth[i] = wp.normalize(total)


def _fitted(merged: Points, cell: float, stride: float) -> Sampling:
    count = merged.counts.size
    device = merged.counts.device
    samples = make(
        Samples,
        points=merged.positions,
        normals=empty(count, wp.vec3, device),
        given=merged.normals,
        views=merged.views,
        counts=merged.counts,
        nearest=find_neighbors(merged.positions, cell),
        radii=empty(count, wp.float32, device),
        areas=empty(count, wp.float32, device),
        roughness=empty(count, wp.float32, device),
        cell=cell,
    )
    breadths = empty(count, wp.float32, device)
    alignments = empty(count, wp.float32, device)
    doublings = empty(count, wp.int32, device)
    polled = empty((min(count, POLLED), 6), wp.float32, device)
    launch(_fit_planes, count, device, samples, breadths, alignments, grain=512)
    crowded = 0.5 * float(np.median(samples.radii[:: 1 + count // POLLED].numpy()))
    launch(_find_lines, count, device, samples, breadths, crowded, stride, doublings, grain=2048)
    launch(_poll, polled.shape[0], device, samples, doublings, alignments, polled)
    *columns, counts, on_lines, aligned = polled.numpy().T
    repeats = np.minimum(counts, 1 + 4 * np.quantile(counts, 0.9)).astype(int).clip(max=256)  # a pile has no big say
    roughness, radius, area = (float(np.median(np.repeat(column, repeats))) for column in columns)
    alignment = float(np.median(aligned[aligned >= 0])) if (aligned >= 0).any() else 1.0
    return Sampling(merged, samples, doublings, roughness, radius, area, float(on_lines.mean()), alignment)


def _across_lines(merged: Points, cell: float) -> Sampling:
    """Thins scan lines until each sample has neighbours on the lines beside its own."""
    sampling = _fitted(merged, cell, _FIRST_STRIDE)
    if sampling.on_lines < _FEW_LINES:
        return sampling
    for done in range(1, _MOST_LINE_ROUNDS + 1):
        if sampling.on_lines < _FEW_LINES / 10:
            break
        thinned = merge(sampling.merged, cell, sampling.doublings)
        is_stuck = done > 3 and thinned.counts.size > 0.99 * sampling.merged.counts.size
        if is_stuck or thinned.counts.size < FEWEST_POINTS:
            break
        # A noisy line along the cells' walls falls into several, and only larger ones thin it.
        sampling = _fitted(thinned, cell, min(_FIRST_STRIDE * 1.3**done, 1.0))
    return sampling


def sample(merged: Points, cell: float) -> Sampling:
    """Larger cells average noise away. They are used only if they help, which they do not for a sparse, clean cloud."""
    best = last = _across_lines(merged, cell)
    while best.doubt > _FLAT:
        cell = max(1.5 * cell, 0.5 * last.radius)
        coarser = merge(merged, cell)
        if coarser.counts.size < _FEWEST_MERGED:
            break
        last = _across_lines(coarser, cell)
        if last.doubt < 0.85 * best.doubt:
            best = last
    if best.roughness > _NOISY:
        smooth = empty(best.merged.counts.size, wp.vec3, merged.counts.device)
        launch(_smooth_normals, smooth.size, smooth.device, best.samples, smooth, grain=2048)
        copy(best.samples.normals, smooth, 0, smooth.size)
    return best
