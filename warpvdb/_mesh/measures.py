"""Area and mass properties, and what is built on them: unit-cube copies and samples of the surface."""

from typing import NamedTuple

import numpy as np
import warp as wp

from warpvdb._array_pickling import array_tuple
from warpvdb._errors import InputError
from warpvdb._mesh.reals import Reals, load_face, load_row, reals, store_row, unit_normal
from warpvdb._names import public
from warpvdb._runtime.bits import scramble
from warpvdb._runtime.launch import FORWARD_ONLY, launch
from warpvdb._runtime.memory import empty, zeros
from warpvdb._runtime.ordering import to_offsets
from warpvdb._runtime.search import run_of

wp.set_module_options(FORWARD_ONLY)

_FACES_PER_SUM = wp.constant(128)  # the same on every device, so that sums round alike
_AREA_STEPS = 2.0**52
_NO_VOLUME = 1e-12  # of the cube around the mesh


class Mass(NamedTuple):
    area: float
    volume: float
    center: np.ndarray
    inertia: np.ndarray


@public
@array_tuple
class SurfaceSamples(NamedTuple):
    """Points on a mesh."""

    points: wp.array
    """(N, 3), in the type of the mesh's vertices."""
    normals: wp.array
    """(N, 3) float32 unit normals of their faces."""
    face: wp.array
    """(N,) int32."""


@wp.struct
class _Sums:
    area: wp.float64
    volume: wp.float64
    area_moment: wp.vec3d
    volume_moment: wp.vec3d
    second_moment: wp.mat33d


def center_and_size(bounds: np.ndarray) -> tuple[np.ndarray, float]:
    """The middle of a box and its longest side; a point has size 1."""
    return bounds[0] / 2 + bounds[1] / 2, float((bounds[1] - bounds[0]).max()) or 1.0


@wp.kernel
def _integrate(
    first: int, vertices: Reals, faces: wp.array2d[int], center: wp.vec3d, size: wp.float64, partial: wp.array[_Sums]
) -> None:
    """Each face adds the tetrahedron between it and the centre. Constant factors are left to the host."""
    chunk = first + wp.tid()
    sums = _Sums()
    for face in range(chunk * _FACES_PER_SUM, wp.min((chunk + 1) * _FACES_PER_SUM, faces.shape[0])):
        p, q, r = load_face(vertices, faces, face)
        a, b, c = (p - center) / size, (q - center) / size, (r - center) / size
        normal, total = wp.cross(b - a, c - a), a + b + c
        area, volume = wp.length(normal), wp.dot(a, normal)
        spread = wp.outer(a, a) + wp.outer(b, b) + wp.outer(c, c) + wp.outer(total, total)
        sums.area = sums.area + area
        sums.volume = sums.volume + volume
        sums.area_moment = sums.area_moment + area * total
        sums.volume_moment = sums.volume_moment + volume * total
        sums.second_moment = sums.second_moment + volume * spread
    partial[chunk] = sums


def mass_properties(vertices: wp.array, faces: wp.array, bounds: np.ndarray) -> Mass:
    center, size = center_and_size(bounds)
    if not faces.shape[0]:
        return Mass(0.0, 0.0, center, np.zeros((3, 3)))
    partial = wp.empty(-(-faces.shape[0] // _FACES_PER_SUM), dtype=_Sums, device=faces.device)
    launch(_integrate, partial.size, faces.device, reals(vertices), faces, wp.vec3d(center), size, partial, grain=32)
    sums = partial.numpy()
    area, volume = float(sums["area"].sum()) / 2, float(sums["volume"].sum()) / 6
    if abs(volume) > _NO_VOLUME:
        offset = sums["volume_moment"].sum(axis=0) / (24 * volume)
        spread = np.sign(volume) * (sums["second_moment"].sum(axis=0) / 120 - volume * np.outer(offset, offset))
    else:
        offset, spread = sums["area_moment"].sum(axis=0) / (6 * area or 1.0), np.zeros((3, 3))
    inertia = (np.trace(spread) * np.eye(3) - spread) * np.float64(size) ** 5
    return Mass(area * size * size, volume * size * size * size, center + size * offset, inertia)


@wp.kernel
def _shrink(first: int, vertices: Reals, center: wp.vec3d, size: wp.float64, shrunk: wp.array2d[float]) -> None:
    vertex = first + wp.tid()
    position = (load_row(vertices, vertex) - center) / size
    for axis in range(3):
        shrunk[vertex, axis] = float(position[axis])


def in_unit_cube(vertices: wp.array, bounds: np.ndarray) -> tuple[wp.array, np.ndarray]:
    """Float32 vertices whose box is centred and has longest side 1, and the 4×4 matrix back."""
    center, size = center_and_size(bounds)
    size = max(size, 2 * float(np.abs(bounds - center).max()))  # far from the origin, the centre itself is rounded
    shrunk = empty(tuple(vertices.shape), wp.float32, vertices.device)
    launch(_shrink, shrunk.shape[0], shrunk.device, reals(vertices), wp.vec3d(center), size, shrunk)
    back = np.diag([size, size, size, 1.0])
    back[:3, 3] = center
    return shrunk, back


@wp.kernel
def _quantize_areas(
    first: int, vertices: Reals, faces: wp.array2d[int], rate: wp.float64, areas: wp.array[wp.int64]
) -> None:
    face = first + wp.tid()
    a, b, c = load_face(vertices, faces, face)
    areas[face] = wp.int64(wp.length(wp.cross(b - a, c - a)) * rate)


@wp.func
def random_fraction(bits: wp.uint64) -> wp.float64:
    return wp.float64(bits >> wp.uint64(11)) / wp.float64(wp.uint64(1) << wp.uint64(53))


@wp.kernel
def _draw(
    first: int,
    vertices: Reals,
    faces: wp.array2d[int],
    areas: wp.array[wp.int64],
    seed: wp.uint64,
    points: Reals,
    normals: Reals,
    drawn: wp.array[int],
) -> None:
    sample = first + wp.tid()
    stream = scramble(seed + wp.uint64(1)) + wp.uint64(3) * wp.uint64(sample)
    face = run_of(areas, wp.int64(random_fraction(scramble(stream)) * wp.float64(areas[faces.shape[0]])))
    reach, turn = (
        wp.sqrt(random_fraction(scramble(stream + wp.uint64(1)))),
        random_fraction(scramble(stream + wp.uint64(2))),
    )
    a, b, c = load_face(vertices, faces, face)
    store_row(points, sample, a + reach * (b - a + turn * (c - b)))
    store_row(normals, sample, unit_normal(a, b, c))
    drawn[sample] = face


def sample_surface(
    vertices: wp.array, faces: wp.array, area: float, count: int, seed: int, dtype: type
) -> SurfaceSamples:
    """Uniform by area (Osada et al. 2002). Areas are integers, whose prefix sums are the same on every device."""
    device = faces.device
    points, normals = empty((count, 3), dtype, device), empty((count, 3), wp.float32, device)
    drawn = empty(count, wp.int32, device)
    if count:
        if not area > 0:
            raise InputError(f"the mesh has no area to sample: it has {faces.shape[0]:,} faces, and none has any")
        areas, source = zeros(faces.shape[0] + 1, wp.int64, device), reals(vertices)
        launch(_quantize_areas, faces.shape[0], device, source, faces, _AREA_STEPS / area, areas)
        to_offsets(areas)
        outputs = reals(points), reals(normals), drawn
        launch(_draw, count, device, source, faces, areas, wp.uint64(seed % 2**64), *outputs, grain=1024)
    return SurfaceSamples(points, normals, drawn)
