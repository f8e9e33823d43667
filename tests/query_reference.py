"""Float64 brute force for mesh queries."""

import numpy as np


def _dot(a, b):
    return np.einsum("...i,...i", a, b)


def distances(vertices, faces, points):
    a, b, c = vertices[faces].transpose(1, 0, 2)
    normal = np.cross(b - a, c - a)
    area = np.linalg.norm(normal, axis=1)
    nearest = []
    for point in np.asarray(points, np.float64):
        best, over = np.inf, area > 1e-12 * _dot(b - a, b - a)
        for tail, head in ((a, b), (b, c), (c, a)):
            side, offset = head - tail, point - tail
            share = np.clip(_dot(offset, side) / np.maximum(_dot(side, side), 1e-300), 0, 1)
            best = min(best, np.linalg.norm(offset - share[:, None] * side, axis=1).min())
            over &= _dot(np.cross(side, offset), normal) > 0
        nearest.append(np.min(np.abs(_dot(point - a, normal))[over] / area[over], initial=best))
    return np.array(nearest)


def winding_numbers(vertices, faces, points):
    corners, turns = vertices[faces].transpose(1, 0, 2), []
    for point in np.asarray(points, np.float64):
        a, b, c = corners - point
        la, lb, lc = (np.linalg.norm(each, axis=1) for each in (a, b, c))
        cosine = la * lb * lc + _dot(a, b) * lc + _dot(b, c) * la + _dot(c, a) * lb
        turns.append(np.arctan2(_dot(a, np.cross(b, c)), cosine).sum() / (2 * np.pi))
    return np.array(turns)


def ray_distances(vertices, faces, origins, directions):
    a, b, c = vertices[faces].transpose(1, 0, 2)
    nearest = []
    for origin, direction in zip(origins, directions / np.linalg.norm(directions, axis=1)[:, None], strict=True):
        across, lifted = np.cross(direction, c - a), np.cross(origin - a, b - a)
        with np.errstate(all="ignore"):
            u, v, t = np.array([_dot(origin - a, across), lifted @ direction, _dot(c - a, lifted)]) / _dot(
                b - a, across
            )
            nearest.append(np.min(t[(u >= 0) & (v >= 0) & (u + v <= 1) & (t >= 0)], initial=np.inf))
    return np.array(nearest)
