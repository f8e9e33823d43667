"""The thickness of a mesh's walls, as calipers take it: straight in from each face, edge and pit."""

import math

import numpy as np
import warp as wp

from warpvdb._bvh.fit import Fit
from warpvdb._bvh.necks import lower_to_necks
from warpvdb._bvh.traversal import CLEARANCE
from warpvdb._mesh.adjacency import first_equal_row
from warpvdb._mesh.measures import mass_properties
from warpvdb._mesh.reals import Reals, load_face, load_row, reals, store_row, unit_normal
from warpvdb._mesh.triangle_mesh import TriangleMesh
from warpvdb._runtime.atomics import max_int64
from warpvdb._runtime.launch import FORWARD_ONLY, launch
from warpvdb._runtime.memory import empty, full, reinterpreted

wp.set_module_options(FORWARD_ONLY)

_INSET = wp.constant(wp.float64(0.1))  # of the way from a corner to its face's centre
_FACING = wp.constant(wp.float64(0.5))  # the cosine of 60 degrees
_RAYS_AT_ONCE = 1 << 20
_ALL_BITS = wp.constant(0x7FFFFFFF)


@wp.kernel
def _aim(
    first: int,
    vertices: Reals,
    faces: wp.array2d[int],
    begin: int,
    inward: wp.float64,
    origins: Reals,
    directions: Reals,
) -> None:
    ray = first + wp.tid()
    face = (begin + ray) // 3
    a, b, c = load_face(vertices, faces, face)
    corner, step = load_row(vertices, faces[face, (begin + ray) % 3]), unit_normal(a, b, c) * inward
    store_row(origins, ray, corner + ((a + b + c) / wp.float64(3.0) - corner) * _INSET + step)
    store_row(directions, ray, step)


@wp.kernel
def _keep_least(
    first: int,
    faces: wp.array2d[int],
    firsts: wp.array[int],
    begin: int,
    inward: wp.float64,
    directions: Reals,
    hits: wp.array[int],
    distances: Reals,
    normals: Reals,
    best: wp.array[wp.int64],
) -> None:
    """A wall that faces the ray goes before one that it grazes, such as the side of a plate, and then the nearer."""
    ray = first + wp.tid()
    if hits[ray] < 0:
        return
    distance = wp.abs(inward)
    if distances.wide.shape[0] > 0:
        distance += distances.wide[ray, 0]
    else:
        distance += wp.float64(distances.narrow[ray, 0])
    facing = wp.abs(wp.dot(load_row(normals, ray), load_row(directions, ray) / inward)) > _FACING
    rank = (wp.int64(facing) << wp.int64(32)) | wp.int64(_ALL_BITS - wp.cast(float(distance), wp.int32))
    max_int64(best, firsts[faces[(begin + ray) // 3, (begin + ray) % 3]], rank)
    if facing and rank > best[firsts.shape[0]]:
        max_int64(best, firsts.shape[0], rank)  # the thinnest wall of all


@wp.kernel
def _unpack(first: int, firsts: wp.array[int], best: wp.array[wp.int64], thickness: wp.array[float]) -> None:
    """Stores one vertex's distance. A ray that only clips a blunt edge does not undercut the thinnest wall."""
    vertex = first + wp.tid()
    rank = best[firsts[vertex]]
    if rank >= wp.int64(0):
        nearness = wp.min(rank & wp.int64(_ALL_BITS), best[firsts.shape[0]] & wp.int64(_ALL_BITS))
        thickness[vertex] = wp.cast(_ALL_BITS - int(nearness), wp.float32)


@wp.kernel
def _spread(first: int, firsts: wp.array[int], thickness: wp.array[float]) -> None:
    """Gives one vertex the value of the first at its position."""
    vertex = first + wp.tid()
    thickness[vertex] = thickness[firsts[vertex]]


def wall_thickness(mesh: TriangleMesh) -> wp.array:
    """(V,) float32. Vertices at one position get one value, and infinity if no ray of theirs hits."""
    device, count = mesh.device, mesh.num_vertices
    thickness = full(count, math.inf, wp.float32, device)
    if not mesh.num_faces or not np.ptp(mesh.bounds, axis=0).any():
        return thickness
    fit, best = Fit(mesh), full(count + 1, -1, wp.int64, device)
    firsts = first_equal_row(reinterpreted(mesh.vertices, wp.int32).reshape((count, -1)))
    inside_out = fit.as_written.closed and mass_properties(mesh.vertices, mesh.faces, mesh.bounds).volume < 0
    inward = CLEARANCE / fit.space.scale * (1 if inside_out else -1)  # along the normal, to where a ray starts
    for begin in range(0, 3 * mesh.num_faces, _RAYS_AT_ONCE):
        rays = min(3 * mesh.num_faces - begin, _RAYS_AT_ONCE)
        origins, directions = empty((rays, 3), wp.float64, device), empty((rays, 3), wp.float64, device)
        launch(_aim, rays, device, reals(mesh.vertices), mesh.faces, begin, inward, reals(origins), reals(directions))
        hits = fit.raycast(origins, directions, math.inf)
        found = hits.face, reals(hits.distance), reals(hits.normal)
        launch(_keep_least, rays, device, mesh.faces, firsts, begin, inward, reals(directions), *found, best)
    launch(_unpack, count, device, firsts, best, thickness)
    lower_to_necks(fit, firsts, inside_out, thickness)
    launch(_spread, count, device, firsts, thickness, grain=1 << 16)
    return thickness
