"""The surface as the search sees it: random samples, edges and vertices, grouped by the region that each lies in."""

from typing import NamedTuple

import numpy as np
import warp as wp

from warpvdb._bvh.fit import Fit
from warpvdb._bvh.traversal import CLEARANCE, hit_distance
from warpvdb._mesh.creases import find_creases, sample_creases
from warpvdb._mesh.measures import sample_surface
from warpvdb._mesh.reals import Reals, load_row, reals
from warpvdb._runtime.launch import FORWARD_ONLY, launch
from warpvdb._runtime.memory import empty, read_array, upload, upload_int32
from warpvdb._runtime.ordering import sort_pairs
from warpvdb._runtime.search import entry, first_above

wp.set_module_options(FORWARD_ONLY)

FAR = 4.0  # longer than the diagonal of the local cube


_CREASE = 15  # degrees
_SAMPLES_PER_PART, _FEWEST_SAMPLES = 512, 8192


class Points(NamedTuple):
    """Coordinates are the BVH's local ones. Samples measure concavity, and the other points complete the hulls."""

    places: wp.array  # vec4: a position, and for a sample half the gap to the surface opposite
    normals: wp.array  # vec3, of the samples, which come first
    order: wp.array  # the points, sorted by `keys`; with room for sorting
    keys: wp.array  # twice the region, plus 1 for a point that is no sample


@wp.kernel
def _describe(
    first: int,
    samples: Reals,
    normals: wp.array[wp.vec3],
    on_edges: Reals,
    edge_count: int,
    vertices: Reals,
    center: wp.vec3d,
    scale: wp.float64,
    boxes: wp.array[wp.vec4],
    corners: wp.array[wp.vec4],
    places: wp.array[wp.vec4],
    order: wp.array[int],
    keys: wp.array[int],
) -> None:
    i = first + wp.tid()
    point, gap = wp.vec3(), float(0.0)
    if i < normals.shape[0]:
        point = wp.vec3((load_row(samples, i) - center) * scale)
        gap = hit_distance(boxes, corners, point + CLEARANCE * normals[i], normals[i], 2.0 * FAR, False)
    elif i < normals.shape[0] + edge_count:
        point = wp.vec3((load_row(on_edges, i - normals.shape[0]) - center) * scale)
    else:
        point = wp.vec3((load_row(vertices, i - normals.shape[0] - edge_count) - center) * scale)
    places[i] = wp.vec4(point[0], point[1], point[2], 0.5 * gap)
    order[i] = i
    keys[i] = int(i >= normals.shape[0])


def prepare_points(surface: Fit, area: float, max_parts: int, shells: np.ndarray) -> Points:
    """Each point starts in the region of its shell. `shells` numbers them for each vertex."""
    mesh, drawn = surface.mesh, max(_SAMPLES_PER_PART * max_parts, _FEWEST_SAMPLES)
    # A plane may graze a long edge between its ends, and the hull would then reach out to that sliver.
    on_edges = sample_creases(find_creases(mesh, _CREASE), drawn // 2, 0).points
    device, count = mesh.device, drawn + on_edges.shape[0] + mesh.num_vertices
    samples, normals, sampled_faces = sample_surface(mesh.vertices, mesh.faces, area, drawn, 0, wp.float64)
    points = Points(
        empty(count, wp.vec4, device), normals.view(wp.vec3), *(empty(2 * count, wp.int32, device) for _ in range(2))
    )
    inputs = (
        reals(samples),
        points.normals,
        reals(on_edges),
        on_edges.shape[0],
        reals(mesh.vertices),
        *surface.space,
        surface.boxes,
        surface.corners,
    )
    launch(_describe, count, device, *inputs, points.places, points.order, points.keys, grain=256)
    if shells.any():
        faces = np.concatenate([sampled_faces.numpy(), surface.closest(on_edges, None, np.inf).face.numpy()])
        regions = np.concatenate([shells[mesh.faces.numpy()[faces, 0]], shells])
        wp.copy(points.keys, upload_int32(2 * regions + (np.arange(count) >= drawn), device))
    return points


@wp.func
def is_above(plane: wp.vec4, place: wp.vec4) -> bool:
    return plane[0] * place[0] + plane[1] * place[1] + plane[2] * place[2] > plane[3]


@wp.kernel
def _descend(
    first: int,
    places: wp.array[wp.vec4],
    order: wp.array[int],
    planes: wp.array[wp.vec4],
    children: wp.array[int],
    keys: wp.array[int],
) -> None:
    i = first + wp.tid()
    region = keys[i] >> 1
    if children[region] > 0:
        keys[i] = 2 * (children[region] + int(is_above(planes[region], places[order[i]]))) + (keys[i] & 1)


@wp.kernel
def _find_starts(first: int, keys: wp.array[int], count: int, starts: wp.array[int]) -> None:
    starts[first + wp.tid()] = first_above(keys, entry, 0, count, first + wp.tid() - 1)


def regroup(points: Points, planes: np.ndarray, children: np.ndarray) -> np.ndarray:
    """Moves the points of each region that has `children` into those two.

    Gives (regions, 3): each one's first entry of `order`, its number of samples, and its number of points.
    """
    device, count = points.places.device, points.places.shape[0]
    tree = upload(planes.astype(np.float32), wp.vec4, device), upload_int32(children, device)
    launch(_descend, count, device, points.places, points.order, *tree, points.keys, grain=1 << 14)
    sort_pairs(points.keys, points.order, count, (2 * len(children)).bit_length())
    starts = empty(2 * len(children) + 1, wp.int32, device)
    launch(_find_starts, starts.size, device, points.keys, count, starts)
    at = read_array(starts)
    return np.stack([at[:-1:2], at[1::2] - at[:-1:2], at[2::2] - at[:-1:2]], axis=1)
