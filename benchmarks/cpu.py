"""The CPU: beside OpenVDB and MeshLib, on more cores, and from an empty kernel cache."""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from functools import partial

import numpy as np

import warpvdb as wv
from benchmarks import harness, peers
from benchmarks.harness import Row
from warpvdb._runtime.devices import cpu_threads

_READ = "import sys, numpy; mesh = tuple(numpy.load(sys.argv[1]).values()); "
_OURS = _READ + "import warpvdb; warpvdb.remesh(mesh, 256, method='marching')"
_STOCK = _READ + "from benchmarks.stock import stock_remesh; stock_remesh(*mesh, int(sys.argv[2]))"
FIRST_RUN = (
    "Seconds of a whole process that makes one surface by marching cubes at resolution 256, with an empty kernel "
    "cache. Most of stock Warp's time there is not compiling, so the ratio is to its time at resolution 16. The "
    "armadillo is clean, the bunny has holes, and the sample has open, thin and overlapping parts. The command is "
    "`warpvdb remesh`, which also fits thin parts and measures its result."
)


def beside_peers(chosen: argparse.Namespace) -> Iterator[Row]:
    timed = partial(harness.milliseconds, seconds=1.5)
    for name in ("armadillo", "bunny"):
        arrays = wv.load_mesh(chosen.meshes / f"{name}.ply").numpy()
        for resolution in [32] if chosen.quick else [256, 512]:
            openvdb = peers.run_openvdb(*arrays, resolution, 3)["seconds"] if peers.OPENVDB_PYTHON else None
            calls = (wv.mesh_to_sdf, peers.meshlib_field), (wv.remesh, peers.meshlib_surface)
            for stage, (ours, meshlib) in enumerate(calls):
                others = {} if openvdb is None else {"OpenVDB ms": 1e3 * float(openvdb[stage])}
                if peers.HAS_MESHLIB and (mesh := peers.meshlib_mesh(*arrays)).topology.isClosed():
                    others["MeshLib ms"] = timed(partial(meshlib, mesh, peers.voxel_size(arrays[0], resolution)))
                ms = timed(partial(ours, arrays, resolution))
                row = {"mesh": name, "call": ours.__name__, "resolution": resolution, "ms": ms, **others}
                yield row | ({"times the faster peer": min(others.values()) / ms} if others else {})


def on_more_cores(chosen: argparse.Namespace) -> Iterator[Row]:
    mesh, cores = wv.load_mesh(chosen.meshes / "armadillo.ply"), cpu_threads()
    for resolution in [32] if chosen.quick else [256, 512, 1024]:
        times = []
        for threads in (1, cores):
            os.environ["WARPVDB_THREADS"] = str(threads)
            times.append(harness.milliseconds(partial(wv.remesh, mesh, resolution), 1.0))
        yield {
            "resolution": resolution,
            "one core ms": times[0],
            "all cores ms": times[1],
            "ratio": times[0] / times[1],
        }


def cold_seconds(*arguments: object) -> float:
    """Of a Python process on the CPU, with an empty kernel cache."""
    with tempfile.TemporaryDirectory() as cache:
        environment = {**os.environ, "WARP_CACHE_PATH": cache, "CUDA_VISIBLE_DEVICES": ""}
        start = time.perf_counter()
        subprocess.run([sys.executable, *map(str, arguments)], check=True, env=environment, cwd=harness.ROOT)
        return time.perf_counter() - start


def first_run(chosen: argparse.Namespace) -> Iterator[Row]:
    for path in (chosen.meshes / "armadillo.ply", chosen.meshes / "bunny.ply", harness.ROOT / "assets" / "sample.ply"):
        with tempfile.TemporaryDirectory() as folder:
            arrays = f"{folder}/mesh.npz"
            np.savez(arrays, *wv.load_mesh(path).numpy())
            ours = cold_seconds("-c", _OURS, arrays)
            stock = cold_seconds("-c", _STOCK, arrays, 256)
            least = cold_seconds("-c", _STOCK, arrays, 16)
            command = cold_seconds("-m", "warpvdb", "remesh", path.resolve(), f"{folder}/out.ply", "--quiet")
        row = {"mesh": path.stem, "seconds": ours, "stock": stock, "stock at 16": least, "times that": ours / least}
        yield row | {"the command": command}


def main() -> None:
    chosen = harness.options(__doc__)
    if chosen.device.is_cuda:
        sys.exit("this benchmark is of the CPU: pass --device cpu")
    method = "`remesh` of the armadillo, with `WARPVDB_THREADS=1` and with a thread for each core."
    harness.report(chosen, f"cores-{cpu_threads()}", "More cores", method, list(on_more_cores(chosen)))
    if peers.OPENVDB_PYTHON or peers.HAS_MESHLIB:
        method = (
            "Median of warm calls from NumPy arrays, on the same cores, with a band of three voxels. MeshLib's time "
            "leaves out building its mesh. It is timed on the closed mesh only: its sign for open ones is far slower."
        )
        harness.report(chosen, "peers", "Beside OpenVDB and MeshLib", method, list(beside_peers(chosen)))
    if not chosen.quick:
        harness.report(chosen, "first-run", "First run", FIRST_RUN, list(first_run(chosen)))


if __name__ == "__main__":
    main()
