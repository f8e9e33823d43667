"""Plain references for judging a surface."""

import numpy as np
import trimesh
from scipy.sparse import coo_matrix
from scipy.sparse.csgraph import connected_components
from scipy.spatial import cKDTree

import warpvdb as wv


def labels(count, one, other):
    return connected_components(coo_matrix((np.ones(len(one)), (one, other)), (count, count)), directed=False)[1]


def part_volumes(vertices, faces):
    a, b, c = (vertices - vertices.mean(axis=0))[faces.T]
    parts = labels(len(vertices), faces[:, :2].ravel(), faces[:, 1:].ravel())
    return np.bincount(parts[faces[:, 0]], np.sum(a * np.cross(b, c), axis=1) / 6)


def assert_sound(mesh):
    """Closed, 2-manifold, facing outward, with no flat face and no two vertices in one place. Returns part volumes."""
    vertices, faces = mesh.numpy()
    tails, heads = faces.ravel().astype(np.int64), np.roll(faces, -1, axis=1).ravel().astype(np.int64)
    keys, reverse = tails * len(vertices) + heads, heads * len(vertices) + tails
    order = np.argsort(keys)
    assert len(faces) and (np.diff(keys[order]) > 0).all(), "an edge runs twice the same way"
    assert np.array_equal(keys[order], np.sort(reverse)), "an edge is open"
    twins = order[np.searchsorted(keys[order], reverse)]
    fans = labels(len(keys), np.arange(len(keys)), twins // 3 * 3 + (twins + 1) % 3)
    assert fans.max() + 1 == len(vertices), "a vertex is pinched or unused"
    assert len(np.unique(vertices, axis=0)) == len(vertices), "vertices coincide"
    a, b, c = vertices[faces.T]
    assert np.cross(b - a, c - a).any(axis=1).all(), "a face has no area"
    volumes = part_volumes(vertices, faces)
    assert volumes.sum() > 0
    return volumes


def distances_to(points, vertices, faces, candidates=None):
    """By brute force, or among the faces with the nearest centres."""
    triangles = vertices[faces]
    if candidates is None:
        near = np.broadcast_to(np.arange(len(faces)), (len(points), len(faces)))
    else:
        near = cKDTree(triangles.mean(axis=1)).query(points, candidates)[1]
    with np.errstate(all="ignore"):
        each = [trimesh.triangles.closest_point(triangles[column], points) - points for column in near.T]
    return np.nanmin(np.linalg.norm(each, axis=2), axis=0)


def winding_numbers(points, vertices, faces):
    total = []
    for point in points:
        a, b, c = (vertices - point)[faces.T]
        la, lb, lc = np.linalg.norm([a, b, c], axis=2)
        below = la * lb * lc + np.sum(a * b, 1) * lc + np.sum(b * c, 1) * la + np.sum(c * a, 1) * lb
        total.append(np.arctan2(np.sum(a * np.cross(b, c), 1), below).sum() / (2 * np.pi))
    return np.array(total)


def is_inside(points, vertices, faces):
    """For a closed surface and many points: the signed count of the faces above each, along a skew line."""
    turned = trimesh.transformations.euler_matrix(0.31, 0.77, 0.53)[:3, :3]
    triangles, points = (vertices @ turned)[faces], points @ turned
    centers = triangles[..., :2].mean(axis=1)
    reach = np.linalg.norm(triangles[..., :2] - centers[:, None], axis=2).max()
    counts = []
    for point, near in zip(points, cKDTree(centers).query_ball_point(points[:, :2], reach), strict=True):
        corners = triangles[near] - point
        weights = np.cross(np.roll(corners, -1, axis=1), np.roll(corners, -2, axis=1))[..., 2]
        way = (weights > 0).all(axis=1).astype(int) - (weights < 0).all(axis=1)
        counts.append(way[way * (weights * corners[..., 2]).sum(axis=1) > 0].sum())
    return np.array(counts) > 0


def assert_complete(surface, vertices, faces, voxel_size, count=1500):
    """Vertices and random points of the input are inside the surface or within two voxels of it."""
    random = np.random.default_rng(0)
    points = np.einsum("ij,ijk->ik", random.dirichlet([0.5] * 3, count), vertices[random.choice(faces, count)])
    points = np.r_[points, vertices[random.choice(faces.ravel(), count // 3)]]
    far = points[distances_to(points, *surface.numpy(), 12) > 2 * voxel_size]
    assert is_inside(far, *surface.numpy()).all()


def assert_repaired(mesh):
    """Sound, and no faces cross. Returns part volumes."""
    assert mesh.self_intersections().shape[0] == 0
    return assert_sound(mesh)


def largest_distance(one, other):
    """Both ways, over the vertices and many random points."""
    largest = 0.0
    for source, target in ((one, wv.BVH(other)), (other, wv.BVH(one))):
        for points in (source.numpy()[0][np.unique(source.numpy()[1])], source.sample_surface(60_000).points):
            largest = max(largest, target.closest(points).distance.numpy().max())
    return largest
