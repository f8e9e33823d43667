"""Sharp, fitted and simplified surfaces of real files: crossings by MeshLib's count, TetGen, and true sizes."""

import argparse
import importlib.util
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import numpy as np

import warpvdb as wv
from benchmarks import harness
from benchmarks.harness import Row

_SOUP = "cube_40k.obj"
_BUDGET = 5000
_TOLERANCE = 0.05  # mm
_TETGEN = """
import sys, numpy, tetgen
arrays = numpy.load(sys.argv[1])
print(len(tetgen.TetGen(arrays["vertices"], arrays["faces"]).tetrahedralize(quality=False)[1]))
"""


def timed(work: Callable[[], wv.Mesh]) -> tuple[wv.Mesh, float]:
    """One call, in wall seconds on a GPU and in seconds of all cores together on the CPU, which others may share."""
    wall, cores = time.perf_counter(), time.process_time()
    mesh = work()
    mesh.vertices.numpy()
    return mesh, time.perf_counter() - wall if mesh.device.is_cuda else time.process_time() - cores


def crossings(mesh: wv.Mesh) -> int:
    """By MeshLib where it is installed, and else by our own test."""
    if not importlib.util.find_spec("meshlib"):
        return len(mesh.self_intersections())
    from meshlib import mrmeshnumpy, mrmeshpy

    vertices, faces = mesh.numpy()
    theirs = mrmeshnumpy.meshFromFacesVerts(faces, vertices.astype(np.float32))
    return int(mrmeshpy.findSelfCollidingTriangles(mrmeshpy.MeshPart(theirs)).size())


def faults(mesh: wv.Mesh) -> str:
    """Which of P1 and P9 a surface breaks."""
    (vertices, faces), found = mesh.numpy(), mesh.inspect()
    a, b, c = vertices[faces.T]
    distinct = len(np.unique(vertices.view("V24"))) == len(vertices)
    sound = found.closed and found.manifold and found.volume > 0 and distinct and np.cross(b - a, c - a).any(1).all()
    count = crossings(mesh)
    return ", ".join(["not P1"] * (not sound) + [f"{count} crossings"] * (count > 0)) or "none"


def tetrahedra(mesh: wv.Mesh) -> int | str | None:
    """TetGen may crash or hang, so it gets a process of its own."""
    if not importlib.util.find_spec("tetgen"):
        return None
    with tempfile.TemporaryDirectory() as folder:
        vertices, faces = mesh.numpy()
        np.savez(Path(folder, "mesh.npz"), vertices=vertices, faces=faces)
        try:
            command = [sys.executable, "-c", _TETGEN, "mesh.npz"]
            done = subprocess.run(command, cwd=folder, capture_output=True, text=True, timeout=30, check=False)
        except subprocess.TimeoutExpired:
            return "timed out"
    return "refused" if done.returncode else int(done.stdout.split()[-1])


def real_files(chosen: argparse.Namespace, resolution: int) -> Iterator[Row]:
    paths = [path for path in sorted((chosen.meshes.parent / "real").glob("*/*.*")) if path.name != _SOUP]
    wv.remesh(paths[0], 32, method="fitted").simplify(tolerance=1e9)  # loads the kernels
    for path in paths[::13] if chosen.quick else paths:
        mesh = wv.load_mesh(path)
        sharp, sharp_seconds = timed(partial(wv.remesh, mesh, resolution, method="sharp"))
        fitted, fitted_seconds = timed(partial(wv.remesh, mesh, resolution, method="fitted"))
        small = sharp.simplify(_BUDGET)
        row: Row = {
            "file": f"{path.parent.name}/{path.name}",
            "faces": sharp.num_faces,
            "sharp s": sharp_seconds,
            "fitted s": fitted_seconds,
            "faults, sharp": faults(sharp),
            "faults, fitted": faults(fitted),
            "faces, simplified": small.num_faces,
            "faults, simplified": faults(small),
            "tetrahedra": tetrahedra(small),
        }
        print(*row.values(), file=sys.stderr, flush=True)
        yield row


def thin_parts(chosen: argparse.Namespace, resolution: int) -> Iterator[Row]:
    for name in ("robot/top_plate.stl", "print/Einsy-base.stl"):
        mesh = wv.load_mesh(chosen.meshes.parent / "real" / name)
        voxel = np.ptp(mesh.bounds, axis=0).max() / resolution
        for method in ("marching", "sharp", "fitted"):
            surface = wv.remesh(mesh, resolution, method=method)
            yield {
                "file": name,
                "method": method,
                "volume, % over the input's": 100 * (surface.inspect().volume / mesh.inspect().volume - 1),
                "voxels below its lowest face": round(float((mesh.bounds[0, 2] - surface.bounds[0, 2]) / voxel), 4),
            }


def distances(one: wv.Mesh, other: wv.Mesh) -> tuple[np.ndarray, np.ndarray]:
    points = np.r_[one.sample_surface(200_000, seed=1).points.numpy(), one.numpy()[0]]
    return points, wv.BVH(other).closest(points).distance.numpy()


def visible(mesh: wv.Mesh, points: np.ndarray) -> np.ndarray:
    tree, seen, ways = wv.BVH(mesh), np.zeros(len(points), bool), np.random.default_rng(0).normal(size=(64, 3))
    for way in ways / np.linalg.norm(ways, axis=1, keepdims=True) if len(points) else ():
        seen |= tree.raycast(points + 1e-3 * way, way).face.numpy() < 0
    return seen


def prints(chosen: argparse.Namespace, tolerance: float) -> Iterator[Row]:
    for path in sorted((chosen.meshes.parent / "real" / "print").glob("*.stl")):
        mesh = wv.load_mesh(path)
        surface, seconds = timed(partial(wv.remesh, mesh, tolerance=tolerance))
        points, back = distances(mesh, surface)
        far = back > tolerance
        yield {
            "file": path.name,
            "faces in": mesh.num_faces,
            "faces out": surface.num_faces,
            "s": seconds,
            "mm to the input": float(distances(surface, mesh)[1].max()),
            "mm from what is visible": float(
                max(back[~far].max(), back[far][visible(mesh, points[far])].max(initial=0))
            ),
            "mm from all of it": float(back.max()),
            "faults": faults(surface),
            "tetrahedra": tetrahedra(surface),
        }


def main() -> None:
    chosen = harness.options(__doc__)
    fine, coarse, tolerance = (32, 32, 1.0) if chosen.quick else (256, 192, _TOLERANCE)
    clock = "Seconds are of one call, " + ("by the wall." if chosen.device.is_cuda else "summed over the cores.")
    counter = "MeshLib" if importlib.util.find_spec("meshlib") else "`self_intersections`"
    method = f"At resolution {coarse}. The lowest face of a print is the one on its bed."
    harness.report(chosen, "finished-thin", "Thin parts", method, list(thin_parts(chosen, coarse)))
    method = (
        f"`remesh(mesh, tolerance={tolerance})`. Distances are the largest at 200,000 samples and all vertices. A "
        f"point is visible if one of 64 rays leaves the input from it; the others are buried or in voids. {clock}"
    )
    harness.report(chosen, "finished-prints", "Prints to a tolerance", method, list(prints(chosen, tolerance)))
    method = (
        f"At resolution {fine}. Faults are breaches of P1, and crossings as {counter} counts them. The sharp surface "
        f"is simplified to {_BUDGET:,} faces, and TetGen fills that. {clock}"
    )
    harness.report(chosen, "finished-real", "Sharp, fitted and simplified", method, list(real_files(chosen, fine)))


if __name__ == "__main__":
    main()
