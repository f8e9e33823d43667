"""Whole jobs on real files: fitted, cut to a budget and textured. Beside another checkout, and MeshLib on a CPU."""

import argparse
import json
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import TypeVar

import numpy as np
import warp as wp

import warpvdb as wv
from benchmarks import harness, peers
from benchmarks.harness import Row

BUDGET = 5000
JOBS: dict[str, dict[str, object]] = {
    "marching": {"method": "marching"},
    "default": {},
    "default, 5,000 faces": {"max_faces": BUDGET},
    "fitted": {"method": "fitted"},
    "fitted, 5,000 faces": {"method": "fitted", "max_faces": BUDGET},
    "fitted, 5,000 faces, texture of 1,024": {"method": "fitted", "max_faces": BUDGET, "texture_size": 1024},
}
_BESIDE_MESHLIB = "fitted, 5,000 faces"
_SOUP = "cube_40k.obj"
_LONG = 0.1  # seconds; a call that takes longer is timed once
_SAMPLES = 20_000
_T = TypeVar("_T")
_WITH_OTHER = """
import sys
sys.path.insert(0, {other!r})
import warpvdb
del sys.path[0]
from benchmarks.jobs import main
main()
"""


def timed(work: Callable[[], _T]) -> tuple[float, _T]:
    """Milliseconds, and the result. It is the quicker of two calls, since the first may have to load kernels."""
    times = []
    for _ in range(2):
        start = time.perf_counter()
        result = work()
        wp.synchronize()
        times.append(time.perf_counter() - start)
        if times[0] > _LONG:
            break
    return 1e3 * min(times), result


def mean_distance(mesh: wv.Mesh, surface: wv.Mesh, resolution: int) -> float:
    """From the surface to the input, in voxels. Caps count as one voxel."""
    points = surface.sample_surface(_SAMPLES, seed=0).points
    distances = wv.BVH(mesh).closest(points).distance.numpy() * resolution / np.ptp(mesh.bounds, axis=0).max()
    return float(np.minimum(distances, 1).mean())


def each_file(paths: list[Path], jobs: list[str], resolution: int) -> Iterator[Row]:
    meshes = [wv.load_mesh(path) for path in paths]
    for job in jobs:
        wv.remesh(meshes[::5], 24, **JOBS[job])  # loads the kernels
        for path, mesh in zip(paths, meshes, strict=True):
            work = partial(wv.remesh, mesh, resolution, **JOBS[job])
            peak = harness.peak_bytes(work)[0] if mesh.device.is_cuda else 0
            milliseconds, surface = timed(work)
            row: Row = {
                "job": job,
                "file": f"{path.parent.name}/{path.name}",
                "ms": milliseconds,
                "peak MB": peak / 1e6,
            }
            yield row | {"error": mean_distance(mesh, surface, resolution)}


def with_meshlib(mesh: wv.Mesh, resolution: int) -> Callable[[], object]:
    """Its sign for open meshes takes ten seconds and more, so those get its quick offset, which makes a shell."""
    from meshlib import mrmeshpy

    vertices, faces = mesh.numpy()
    points, numbers = np.unique(vertices, axis=0, return_inverse=True)
    theirs = peers.meshlib_mesh(points, numbers.ravel()[faces])
    settings = mrmeshpy.OffsetParameters()
    settings.voxelSize = peers.voxel_size(vertices, resolution)
    is_closed = theirs.topology.isClosed()
    if not is_closed:
        settings.signDetectionMode = mrmeshpy.SignDetectionMode.Unsigned

    def work() -> None:
        surface = mrmeshpy.offsetMesh(mrmeshpy.MeshPart(theirs), 0.0 if is_closed else settings.voxelSize, settings)
        decimation = mrmeshpy.DecimateSettings()
        decimation.maxError = 1e30
        decimation.maxDeletedFaces = max(surface.topology.numValidFaces() - BUDGET, 0)
        decimation.packMesh = True
        mrmeshpy.decimateMesh(surface, decimation)

    return work


def of_checkout(other: Path) -> list[Row]:
    """This script's rows for each file, with warpvdb taken from another folder."""
    command = [sys.executable, "-c", _WITH_OTHER.format(other=str(other.resolve())), *sys.argv[1:], "--rows-only"]
    done = subprocess.run(command, cwd=harness.ROOT, stdout=subprocess.PIPE, check=True)
    return json.loads(done.stdout.splitlines()[-1])


def summary(job: str, rows: list[Row]) -> Row:
    def over_files(pick: Callable[[list[float]], float], column: str) -> float | None:
        values = [row[column] for row in rows if row["job"] == job and row.get(column)]
        return pick(values) if values else None

    found = {
        "median ms": over_files(statistics.median, "ms"),
        "worst ms": over_files(max, "ms"),
        "median error, voxels": over_files(statistics.median, "error"),
        "times faster than MeshLib": over_files(statistics.median, "times faster than MeshLib"),
        "times faster than the other": over_files(statistics.median, "times faster than the other"),
        "error over the other's": over_files(statistics.median, "error over the other's"),
        "peak memory over the other's, worst": over_files(max, "peak memory over the other's"),
    }
    return {"job": job} | {name: value for name, value in found.items() if value is not None}


def main() -> None:
    parser = argparse.ArgumentParser(add_help=False)
    parser.add_argument("--other", type=Path, help="another checkout of warpvdb, to time in the same run")
    parser.add_argument("--other-name", default="another checkout", help="what to call it")
    parser.add_argument("--other-step", type=int, default=1, help="it takes only every so many files")
    parser.add_argument("--step", type=int, default=1, help="take only every so many files")
    parser.add_argument("--jobs", nargs="+", type=int, help=f"some of these, from 0: {'; '.join(JOBS)}")
    parser.add_argument("--rows-only", action="store_true", help=argparse.SUPPRESS)
    chosen = harness.options(__doc__, parser)
    if chosen.device.is_cuda:
        wp.set_mempool_release_threshold(chosen.device, 0)  # Warp's default
    resolution = 32 if chosen.quick else 256
    paths = [path for path in sorted((chosen.meshes.parent / "real").glob("*/*.*")) if path.name != _SOUP]
    paths = paths[:: 26 if chosen.quick else chosen.step]
    jobs = [job for number, job in enumerate(JOBS) if chosen.jobs is None or number in chosen.jobs]
    if chosen.rows_only:
        print(json.dumps(list(each_file(paths[:: chosen.other_step], jobs, resolution))))
        return

    rows = {(row["job"], row["file"]): row for row in each_file(paths, jobs, resolution)}
    meshes = {f"{path.parent.name}/{path.name}": wv.load_mesh(path) for path in paths}
    for theirs in of_checkout(chosen.other) if chosen.other else ():
        ours = rows[theirs["job"], theirs["file"]]
        ours["times faster than the other"] = theirs["ms"] / ours["ms"]
        ours["error over the other's"] = ours["error"] / max(theirs["error"], 1e-6)
        ours["peak memory over the other's"] = ours["peak MB"] / theirs["peak MB"] if theirs["peak MB"] else None
    if chosen.device.is_cpu and peers.HAS_MESHLIB and _BESIDE_MESHLIB in jobs:
        for name, mesh in meshes.items():
            ours = rows[_BESIDE_MESHLIB, name]
            ours["times faster than MeshLib"] = timed(with_meshlib(mesh, resolution))[0] / ours["ms"]
    summaries = [summary(job, list(rows.values())) for job in jobs]
    for row in summaries if chosen.device.is_cuda else ():
        if "texture_size" not in (options := JOBS[row["job"]]):
            milliseconds, _ = timed(partial(wv.remesh, [*meshes.values()], resolution, **options))
            row["ms each in a list"] = milliseconds / len(meshes)

    method = (
        f"`remesh` at resolution {resolution}, from a mesh on the device, with Warp's default memory pool. "
        f"The inputs are {len(paths)} real files, without the triangle soup. A list's time is that of all, over their "
        "number. The error is the mean distance from the surface to the input. Ratios are medians over the files."
    )
    if chosen.other:
        method += f" The other is {chosen.other_name}, on {len(paths[:: chosen.other_step])} of the files."
    if chosen.device.is_cpu and peers.HAS_MESHLIB:
        method += " MeshLib offsets and decimates with default options; an open mesh gets its quick, unsigned offset."
    harness.report(chosen, "jobs-files", "Whole jobs, file by file", method, list(rows.values()))
    harness.report(chosen, "jobs", "Whole jobs on real files", method, summaries)


if __name__ == "__main__":
    main()
