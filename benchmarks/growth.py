"""Inputs that tempt an algorithm into quadratic time, each at one size and at ten times that."""

import argparse
from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
import trimesh

import warpvdb as wv
from benchmarks import harness
from benchmarks.harness import Row

Arrays = tuple[np.ndarray, np.ndarray]


def placed(shape: trimesh.Trimesh, places: np.ndarray) -> Arrays:
    faces = shape.faces + len(shape.vertices) * np.arange(len(places))[:, None, None]
    return (shape.vertices + places[:, None]).reshape(-1, 3), faces.reshape(-1, 3)


def loose(corners: np.ndarray) -> Arrays:
    return corners.reshape(-1, 3), np.arange(corners.size // 3).reshape(-1, 3)


def copies(count: int, random: np.random.Generator) -> Arrays:
    return placed(trimesh.creation.icosphere(3), np.zeros((count, 3)))


def nearly_coincident(count: int, random: np.random.Generator) -> Arrays:
    """Half of the parts are mirrored, so each might be a void in the others."""
    vertices, faces = placed(trimesh.creation.icosphere(2), random.normal(0, 1e-3, (count, 3)))
    faces[len(faces) // 2 :] = faces[len(faces) // 2 :, ::-1]
    return vertices, faces


def ring(count: int) -> np.ndarray:
    angles = np.linspace(0, 2 * np.pi, count, endpoint=False)
    return np.c_[np.cos(angles), np.sin(angles), np.zeros(count)]


def pages(count: int, random: np.random.Generator) -> Arrays:
    return np.r_[[[0, 0, -1], [0, 0, 1]], ring(count)], np.c_[np.tile([0, 1], (count, 1)), 2 + np.arange(count)]


def slivers(count: int, random: np.random.Generator) -> Arrays:
    cone = trimesh.creation.cone(1, 2, count)
    return cone.vertices, cone.faces


def soup(count: int, random: np.random.Generator) -> Arrays:
    return loose(random.random((count, 3, 3)))


def foliage(count: int, random: np.random.Generator) -> Arrays:
    return loose(random.random((count, 1, 3)) + random.normal(0, 0.01, (count, 3, 3)))


def hair(count: int, random: np.random.Generator) -> Arrays:
    """Ribbons of eight quads that start on a ball and droop."""
    roots = trimesh.util.unitize(random.normal(size=(count, 1, 1, 3)).reshape(-1, 3)).reshape(count, 1, 1, 3)
    along = np.linspace(0, 1, 9).reshape(1, 9, 1, 1)
    across = random.normal(0, 0.002, (count, 1, 1, 3)) * np.reshape([-1, 1], (1, 1, 2, 1))
    vertices = roots * (0.4 + 0.6 * along) - [0, 0, 0.5] * along**2 + across
    quads = (18 * np.arange(count)[:, None] + 2 * np.arange(8)).reshape(-1, 1)
    return vertices.reshape(-1, 3), np.r_[quads + [0, 1, 3], quads + [0, 3, 2]]


def spiral_slit(turns: int, random: np.random.Generator) -> Arrays:
    ball = trimesh.creation.icosphere(6)
    x, y, z = ball.triangles_center.T
    phase = (np.arctan2(y, x) / (2 * np.pi) + turns * np.arccos(z) / np.pi) % 1
    return ball.vertices, ball.faces[phase > 0.008 * turns]


KINDS: dict[str, tuple[Callable[[int, np.random.Generator], Arrays], int]] = {
    "copies of a ball": (copies, 80),
    "nearly coincident balls": (nearly_coincident, 50),
    "faces on one edge": (pages, 300),
    "slivers on one vertex": (slivers, 2000),
    "large triangles in a soup": (soup, 300),
    "leaves of foliage": (foliage, 10_000),
    "strands of hair": (hair, 1000),
    "turns of a slit in a ball": (spiral_slit, 2),
}


def growth(chosen: argparse.Namespace, resolution: int) -> Iterator[Row]:
    for name, (make, count) in KINDS.items():
        count = max(count // 20, 2) if chosen.quick else count
        meshes = (wv.Mesh(*make(each, np.random.default_rng(0))) for each in (count, 10 * count))
        few, many = (harness.milliseconds(partial(wv.remesh, mesh, resolution)) for mesh in meshes)
        yield {"input": name, "count": count, "ms": few, "ms at ten times the count": many, "ratio": many / few}


def main() -> None:
    chosen = harness.options(__doc__)
    resolution = 32 if chosen.quick else 512 if chosen.device.is_cuda else 128
    method = f"Median of warm calls of `remesh` at resolution {resolution}. `benchmarks/growth.py` makes the inputs."
    harness.report(chosen, "growth", "Ten times the input", method, list(growth(chosen, resolution)))


if __name__ == "__main__":
    main()
