"""Writes sample.ply: a small mesh with many of the faults that real ones have.

python assets/make_sample.py
"""

from pathlib import Path

import numpy as np
import trimesh

import warpvdb as wv


def without(mesh: trimesh.Trimesh, gone: np.ndarray) -> trimesh.Trimesh:
    return trimesh.Trimesh(mesh.vertices, mesh.faces[~gone])


def limb(start: tuple[float, ...], end: tuple[float, ...], radius: float) -> trimesh.Trimesh:
    """A rounded rod, left open at the end that sticks in the body."""
    length = float(np.linalg.norm(np.subtract(end, start)))
    rod = trimesh.creation.capsule(length, radius, [12, 16]).apply_translation((0, 0, length / 2))
    rod = without(rod, rod.triangles_center[:, 2] < 0)
    return rod.apply_transform(trimesh.geometry.align_vectors((0, 0, 1), np.subtract(end, start))).apply_translation(
        start
    )


def fin(*corners: tuple[float, ...]) -> trimesh.Trimesh:
    return trimesh.Trimesh(corners, [(0, i, i + 1) for i in range(1, len(corners) - 1)])


def fish() -> trimesh.Trimesh:
    body = trimesh.creation.icosphere(4).apply_scale((1.0, 0.68, 0.55))
    holes = np.array([(0.05, 0.2, 0.53), (-0.45, -0.1, 0.48), (0.3, -0.3, 0.46), (-0.3, 0.5, 0.33)])
    body = without(
        body, (np.linalg.norm(body.triangles_center[:, None] - holes, axis=2) < [0.17, 0.12, 0.1, 0.09]).any(1)
    )
    flipped = np.random.default_rng(0).random((len(body.faces), 1)) < 0.06
    parts = [
        trimesh.Trimesh(body.vertices, np.where(flipped, body.faces[:, ::-1], body.faces)),
        *(limb((0.55, 0.2, 0.1 * side), (0.68, 0.3, 0.34 * side), 0.13) for side in (-1, 1)),
        fin((-0.8, 0, 0), (-1.6, 0.6, 0), (-1.4, 0, 0), (-1.6, -0.6, 0)),
        fin((0.3, 0.5, 0), (-0.1, 1.0, 0), (-0.55, 0.85, 0), (-0.6, 0.3, 0)),
        trimesh.creation.cylinder(0.002, segment=[(0.6, 0.4, 0), (1.15, 0.95, 0)], sections=5),
        trimesh.creation.icosphere(2, 0.08).apply_translation((1.15, 0.95, 0)),
    ]
    return trimesh.util.concatenate(parts)


if __name__ == "__main__":
    mesh = fish()
    wv.Mesh(mesh.vertices, mesh.faces).save(Path(__file__).with_name("sample.ply"))
