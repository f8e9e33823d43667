"""What seeded samples of each mesh find of the other."""

import math
from functools import cache
from typing import NamedTuple

import numpy as np
import warp as wp

from warpvdb._bvh.fit import Fit
from warpvdb._bvh.layout import xyz
from warpvdb._bvh.nearest import describe_nearest
from warpvdb._bvh.probes import place_probes
from warpvdb._bvh.traversal import any_within, escapes, hit_distance, random_direction
from warpvdb._mesh.measures import SurfaceSamples, sample_surface
from warpvdb._mesh.reals import Reals, load_face, load_row, reals, store_row, unit_normal
from warpvdb._mesh.triangle_mesh import TriangleMesh
from warpvdb._runtime.launch import FORWARD_ONLY, launch
from warpvdb._runtime.memory import empty, read_array, upload, upload_int32

wp.set_module_options(FORWARD_ONLY)

SAMPLES = 8192  # of each mesh; a share of 2% has a standard error of 0.15%, and one of 50% of 0.6%
_CORNERS = 2048
_CELLS = 24  # along each side of a box; a round has one point in each
_MOST_ROUNDS = 8
_ENOUGH_INSIDE = 2048
_VIEWS = wp.constant(32)
_OVERSHOOT = wp.constant(0.125)  # of the depth searched: a surface may cut a little into its source


class Walls(NamedTuple):
    """Along the normal of each sample of the source, in world units. All zero where nothing was measured."""

    thickness: np.ndarray
    """Between the source's outermost faces."""
    front: np.ndarray
    """From those to the surface."""
    back: np.ndarray


def samples_of(mesh: TriangleMesh, area: float) -> SurfaceSamples:
    """The points are float64, so that they stay on their faces far from the origin."""
    return sample_surface(mesh.vertices, mesh.faces, area, SAMPLES, 0, wp.float64)


@wp.kernel
def _pick_corners(first: int, vertices: Reals, faces: wp.array2d[int], count: int, points: Reals) -> None:
    row = first + wp.tid()
    corner = int(wp.int64(row) * wp.int64(3 * faces.shape[0]) // wp.int64(count))
    store_row(points, row, load_row(vertices, faces[corner // 3, corner % 3]))


def corners_of(mesh: TriangleMesh, most: int = _CORNERS) -> wp.array:
    """(N, 3) corners from all over the list of faces; every one of a small mesh."""
    count = min(3 * mesh.num_faces, most)
    points = empty((count, 3), wp.float64, mesh.device)
    launch(_pick_corners, count, mesh.device, reals(mesh.vertices), mesh.faces, count, reals(points))
    return points


def distances_to(fit: Fit, points: wp.array) -> np.ndarray:
    found = fit.nearest(place_probes(points, fit.space), np.inf)
    return describe_nearest(fit.mesh, fit.tree, points, found, None, np.inf).distance.numpy()[:, 0].astype(np.float64)


class Matches(NamedTuple):
    """For each sample, of the nearest point on another mesh."""

    distances: np.ndarray
    cosines: np.ndarray  # between the normals, without their sign


@wp.kernel
def _compare_normals(
    first: int,
    vertices: Reals,
    faces: wp.array2d[int],
    nearest: wp.array[int],
    normals: Reals,
    cosines: wp.array[float],
) -> None:
    """Writes one sample's cosine."""
    sample = first + wp.tid()
    a, b, c = load_face(vertices, faces, nearest[sample])
    cosines[sample] = wp.min(float(wp.abs(wp.dot(unit_normal(a, b, c), load_row(normals, sample)))), 1.0)


def matches_in(fit: Fit, samples: SurfaceSamples) -> Matches:
    mesh = fit.mesh
    found = fit.closest(samples.points, None, np.inf)
    cosines = empty(SAMPLES, wp.float32, mesh.device)
    normals = reals(samples.normals)
    launch(_compare_normals, SAMPLES, mesh.device, reals(mesh.vertices), mesh.faces, found.face, normals, cosines)
    return Matches(found.distance.numpy()[:, 0].astype(np.float64), read_array(cosines))


def shared_volume(one: Fit, other: Fit) -> float:
    """Intersection over union. Points fill a box around both, which is turned to fit them if they fill little of it."""
    boxes = np.concatenate([one.mesh.bounds, other.mesh.bounds])
    both, either = _count_inside(one, other, np.eye(3), boxes, 0, 1)[0]
    if either >= _ENOUGH_INSIDE:
        return both / either
    vertices = np.concatenate([fit.mesh.vertices.numpy() for fit in (one, other)], dtype=np.float64)
    axes = np.linalg.eigh(np.cov(vertices[:: len(vertices) // SAMPLES + 1].T))[1]
    turned = np.einsum("pk,kj->jp", vertices, axes, order="C").T
    volumes = [float(np.ptp(each, axis=0).prod()) for each in (boxes, turned)]
    frame = np.eye(3), boxes
    expected = float(either)  # of a round
    done = 1
    if volumes[1] < volumes[0]:
        frame = axes, turned
        expected *= volumes[0] / max(volumes[1], 1e-9 * volumes[0])
        both = either = done = 0
    while done < _MOST_ROUNDS and either < _ENOUGH_INSIDE:
        # A GPU waits only for the slowest point, so all the rounds that are likely to be needed go together.
        rounds = math.ceil((_ENOUGH_INSIDE - either) / max(expected, 1))
        for in_both, in_either in _count_inside(one, other, *frame, done, done + rounds):
            if either < _ENOUGH_INSIDE:
                both += in_both
                either += in_either
        done += rounds
    return both / max(either, 1)


@cache
def _box_shares() -> np.ndarray:
    """(rounds, 3, points) within the unit cube."""
    cells = np.indices((_CELLS,) * 3).reshape(3, -1).T
    shares = (cells + np.random.default_rng(0).random((_MOST_ROUNDS, *cells.shape))) / _CELLS
    return np.ascontiguousarray(shares.transpose(0, 2, 1))


def _count_inside(one: Fit, other: Fit, axes: np.ndarray, held: np.ndarray, begin: int, end: int) -> list[list[int]]:
    """For these rounds, the points inside both and inside either. Each fills the box of `held`, along `axes`."""
    low = held.min(axis=0)
    shares = _box_shares()[begin:end]
    placed = np.einsum("jk,rkp->rjp", axes * (held.max(axis=0) - low), shares).transpose(0, 2, 1) + axes @ low
    points = upload(np.ascontiguousarray(placed).reshape(-1, 3), wp.float64, one.mesh.device)
    found = [fit.inside(place_probes(points, fit.space)) for fit in (one, other)]
    in_one, in_other = (each.numpy().reshape(len(shares), -1) for each in found)
    return np.count_nonzero([in_one & in_other, in_one | in_other], axis=2).T.tolist()


@wp.kernel
def _find_near(
    first: int,
    boxes: wp.array[wp.vec4],
    corners: wp.array[wp.vec4],
    points: wp.array[wp.vec4],
    reach: float,
    near: wp.array[int],
) -> None:
    sample = first + wp.tid()
    near[sample] = int(any_within(boxes, corners, xyz(points[sample]), reach))


def near_and_inside(surface: Fit, points: wp.array, within: float) -> tuple[np.ndarray, np.ndarray]:
    probes = place_probes(points, surface.space)
    near = empty(points.shape[0], wp.int32, points.device)
    reach = min(within * surface.space.scale, 1e18)
    launch(
        _find_near, probes.size, points.device, surface.boxes, surface.corners, probes.points, reach, near, grain=128
    )
    return read_array(near) > 0, surface.inside(probes).numpy().copy()


@wp.kernel
def _look_out(
    first: int,
    boxes: wp.array[wp.vec4],
    corners: wp.array[wp.vec4],
    points: wp.array[wp.vec4],
    normals: Reals,
    seen: wp.array[int],
) -> None:
    sample = first + wp.tid()
    point = xyz(points[sample])
    normal = wp.vec3(load_row(normals, sample))
    view = int(0)
    while view < _VIEWS and not escapes(boxes, corners, point, normal, random_direction(sample, view)):
        view += 1
    seen[sample] = int(view < _VIEWS)


def seen_from_outside(source: Fit, points: wp.array, normals: wp.array) -> np.ndarray:
    device = source.mesh.device
    count = points.shape[0]
    local = place_probes(points, source.space).points
    seen = empty(count, wp.int32, device)
    launch(_look_out, count, device, source.boxes, source.corners, local, reals(normals), seen, grain=16)
    return read_array(seen) > 0


@wp.kernel
def _gauge(
    first: int,
    source_boxes: wp.array[wp.vec4],
    source_corners: wp.array[wp.vec4],
    in_source: wp.array[wp.vec4],
    surface_boxes: wp.array[wp.vec4],
    surface_corners: wp.array[wp.vec4],
    in_surface: wp.array[wp.vec4],
    normals: Reals,
    chosen: wp.array[int],
    least: float,
    depth: float,
    ratio: float,
    walls: wp.array[wp.vec3],
) -> None:
    """Goes out to the surface on each side, and from there back to the source, as calipers do.

    Lengths are in the source's local units, and `ratio` takes them to the surface's.
    """
    sample = first + wp.tid()
    normal = wp.vec3(load_row(normals, sample))
    exits = wp.vec2()
    gaps = wp.vec2()
    walls[sample] = wp.vec3()
    if chosen[sample] == 0:
        return
    for side in range(2):
        way = normal * float(1 - 2 * side)
        found = hit_distance(surface_boxes, surface_corners, xyz(in_surface[sample]), way, depth * ratio, False)
        exits[side] = found / ratio
        if found == depth * ratio or exits[side] < least or exits[0] + exits[1] >= depth:
            return
    for side in range(2):
        way = normal * float(1 - 2 * side)
        start = exits[side] + _OVERSHOOT * depth
        back = hit_distance(source_boxes, source_corners, xyz(in_source[sample]) + start * way, -way, start, False)
        gaps[side] = back - _OVERSHOOT * depth
    walls[sample] = wp.vec3(exits[0] + exits[1] - gaps[0] - gaps[1], gaps[0], gaps[1])


def gauge_walls(
    source: Fit, surface: Fit, samples: SurfaceSamples, chosen: np.ndarray, least: float, depth: float
) -> Walls:
    """Measures at chosen samples inside the solid, where that is thinner than `depth` and `least` away on each side."""
    device = source.mesh.device
    scale = source.space.scale
    meshes = [(fit.boxes, fit.corners, place_probes(samples.points, fit.space).points) for fit in (source, surface)]
    walls = empty(SAMPLES, wp.vec3, device)
    lengths = (least * scale, depth * scale, surface.space.scale / scale)
    inputs = *meshes[0], *meshes[1], reals(samples.normals), upload_int32(chosen, device)
    launch(_gauge, SAMPLES, device, *inputs, *lengths, walls, grain=128)
    return Walls(*walls.numpy().astype(np.float64).T / scale)
