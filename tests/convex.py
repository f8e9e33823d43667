"""Shapes for colliders, and checks that share no code with them."""

import dirt
import numpy as np
import trimesh
from scipy.spatial import ConvexHull

import warpvdb as wv

PROFILE = [(0, 0), (0.04, 0), (0.04, 0.09), (0.035, 0.09), (0.035, 0.006), (0, 0.006)]
MUG = dirt.arrays(trimesh.creation.revolve(PROFILE, sections=32))


def drilled(size, holes, radius):
    """A plate around the origin, with holes along z at these (x, y)."""
    drills = [trimesh.creation.cylinder(radius, 2 * size[2], 48).apply_translation([*hole, 0]) for hole in holes]
    return wv.Mesh(*dirt.arrays(trimesh.creation.box(size))).difference(trimesh.util.concatenate(drills))


def heights(parts, points):
    """How far each point is outside all the parts; negative within one."""
    hulls = [ConvexHull(part.numpy()[0]).equations for part in parts]
    return np.min([(np.einsum("pk,fk->pf", points, each[:, :3]) + each[:, 3]).max(axis=1) for each in hulls], axis=0)


def size_of(body):
    return np.ptp(body.surface.bounds, axis=0).max()


def check(body, max_parts=32, max_vertices=64):
    """The parts are convex, within the limits, cover the solid, and reach as far from it as the body says."""
    solid, size = wv.BVH(body.surface), size_of(body)
    assert 1 <= len(body.parts) <= max_parts
    for part in body.parts:
        found, hull = part.inspect(), ConvexHull(part.numpy()[0])
        assert found.closed and found.oriented and abs(found.volume / hull.volume - 1) < 1e-3
        assert part.num_vertices <= max_vertices and len(np.unique(hull.equations[:, :3].round(3), axis=0)) <= 64
    low, high = body.surface.bounds
    around = low + (high - low) * np.random.default_rng(0).random((3000, 3))
    within = around[solid.winding_number(around).numpy() > 0.5]
    points = np.concatenate([body.surface.numpy()[0], body.surface.sample_surface(2000).points.numpy(), within])
    assert heights(body.parts, points).max() < 1e-5 * size
    on_parts = [each for part in body.parts for each in (part.sample_surface(3000).points.numpy(), part.numpy()[0])]
    on_parts.append(around[heights(body.parts, around) < 0])
    seen = max(solid.signed_distance(np.concatenate(on_parts)).distance.numpy().max(), 0)
    assert 0.9 * seen - 1e-5 * size <= body.error <= 1.5 * seen + 1e-3 * size
