"""Simplifying: time and error beside MeshLib and fast-simplification."""

import argparse
import importlib.util
from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

import warpvdb as wv
from benchmarks import harness, peers
from benchmarks.harness import Row

FACES = 20_000


def with_meshlib(vertices: np.ndarray, faces: np.ndarray) -> peers.Arrays:
    from meshlib import mrmeshnumpy, mrmeshpy

    mesh, settings = peers.meshlib_mesh(vertices, faces), mrmeshpy.DecimateSettings()
    settings.maxError, settings.maxDeletedFaces, settings.packMesh = 1e30, len(faces) - FACES, True
    mrmeshpy.decimateMesh(mesh, settings)
    return mrmeshnumpy.getNumpyVerts(mesh), mrmeshnumpy.getNumpyFaces(mesh.topology)


def simplifiers() -> Iterator[tuple[str, Callable[[np.ndarray, np.ndarray], peers.Arrays]]]:
    yield "warpvdb", lambda vertices, faces: wv.Mesh(vertices, faces).simplify(FACES).numpy()
    if peers.HAS_MESHLIB:
        yield "MeshLib", with_meshlib
    if importlib.util.find_spec("fast_simplification"):
        import fast_simplification

        yield "fast-simplification", partial(fast_simplification.simplify, target_count=FACES)


def distances(one: wv.Mesh, other: wv.Mesh) -> tuple[float, float]:
    """The mean over random points of both, and the largest over those and the vertices."""
    means, largest = [], 0.0
    for source, target in ((one, wv.BVH(other)), (other, wv.BVH(one))):
        spread = target.closest(source.sample_surface(200_000).points).distance.numpy()
        means.append(spread.mean())
        largest = max(largest, spread.max(), target.closest(source.vertices).distance.numpy().max())
    return float(np.mean(means)), float(largest)


def crossings(mesh: wv.Mesh) -> int:
    """By MeshLib's count where it is installed."""
    if not peers.HAS_MESHLIB:
        return mesh.self_intersections().shape[0]
    from meshlib import mrmeshpy

    theirs = peers.meshlib_mesh(*mesh.numpy())
    return len(mrmeshpy.findSelfCollidingTriangles(mrmeshpy.MeshPart(theirs)))


def beside_peers(chosen: argparse.Namespace, resolution: int) -> Iterator[Row]:
    for name in ("armadillo", "fandisk"):
        full = wv.Pipeline(resolution)(chosen.meshes / f"{name}.ply")
        vertices, faces = full.surface.numpy()
        for library, simplify in simplifiers():
            work = partial(simplify, vertices.astype(np.float32), faces)
            small = wv.Mesh(*work())
            mean, largest = np.array(distances(full.surface, small)) / full.voxels.voxel_size[0]
            row = {"mesh": name, "faces in": len(faces), "library": library, "ms": harness.milliseconds(work, 3.0)}
            yield row | {"mean error": mean, "largest error": largest, "crossing pairs": crossings(small)}


def tolerances(chosen: argparse.Namespace, resolution: int) -> Iterator[Row]:
    for name in ("armadillo", "fandisk"):
        full = wv.Pipeline(resolution)(chosen.meshes / f"{name}.ply")
        for voxels in (0.1, 0.5):
            tolerance = voxels * float(full.voxels.voxel_size[0])
            work = partial(full.surface.simplify, tolerance=tolerance)
            small = work()
            row = {"mesh": name, "tolerance in voxels": voxels, "faces": small.num_faces}
            share = distances(full.surface, small)[1] / tolerance
            yield row | {"ms": harness.milliseconds(work), "largest error / tolerance": share}


def main() -> None:
    chosen = harness.options(__doc__)
    resolution = 96 if chosen.quick else 256
    counted = f"Crossings are counted by {'MeshLib' if peers.HAS_MESHLIB else '`self_intersections`'}."
    method = (
        f"From the surface at resolution {resolution}, NumPy arrays in and out. Errors are distances in voxels, both "
        f"ways. The peers run on one CPU core, as they do by default, and do not test for crossings. {counted}"
    )
    harness.report(chosen, "simplify-peers", "To 20,000 faces", method, list(beside_peers(chosen, resolution)))
    method = f"`Mesh.simplify` of the surface at resolution {resolution}. The error is sampled both ways."
    harness.report(chosen, "simplify-tolerance", "To a tolerance", method, list(tolerances(chosen, resolution)))


if __name__ == "__main__":
    main()
