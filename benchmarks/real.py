"""The main job on files as people have them: on the CPU beside OpenVDB and MeshLib, and on a GPU beside stock Warp."""

import argparse
from collections.abc import Iterator
from functools import partial

import numpy as np
import warp as wp

import warpvdb as wv
from benchmarks import harness, peers
from benchmarks.harness import Row
from benchmarks.stock import stock_surface


def peer_milliseconds(mesh: wv.Mesh, resolution: int) -> dict[str, float]:
    vertices, faces = mesh.numpy()
    if mesh.device.is_cuda:
        arrays = wp.array(vertices, dtype=wp.vec3), mesh.faces.flatten(), mesh.bounds
        return {"stock ms": harness.milliseconds(partial(stock_surface, *arrays, resolution), 0.05, 3)}
    times = {}
    if peers.OPENVDB_PYTHON:
        times["OpenVDB ms"] = 1e3 * float(peers.run_openvdb(vertices, faces, resolution, 3)["seconds"][1])
    if peers.HAS_MESHLIB and (theirs := peers.meshlib_mesh(*welded(mesh))).topology.isClosed():
        work = partial(peers.meshlib_surface, theirs, peers.voxel_size(vertices, resolution))
        times["MeshLib ms"] = harness.milliseconds(work, most=2)
    return times


def welded(mesh: wv.Mesh) -> peers.Arrays:
    vertices, faces = mesh.numpy()
    points, numbers = np.unique(vertices, axis=0, return_inverse=True)
    return points, numbers.ravel()[faces]


def each_file(chosen: argparse.Namespace, resolution: int) -> Iterator[Row]:
    paths = sorted((chosen.meshes.parent / "real").glob("*/*.*"))
    for path in paths[::13] if chosen.quick else paths:
        mesh = wv.load_mesh(path)
        work = partial(wv.remesh, mesh, resolution, method="marching")
        row = {"file": f"{path.parent.name}/{path.name}", "faces in": mesh.num_faces}
        row |= {"ms": (ours := harness.milliseconds(work, 0.1)), **harness.with_default_pool(work)}
        theirs = peer_milliseconds(mesh, resolution)
        yield row | theirs | ({"times faster": min(theirs.values()) / ours} if theirs else {})


def total(rows: list[Row]) -> Row:
    sums = {name: sum(row[name] for row in rows) for name in list(rows[0])[1:] if all(name in row for row in rows)}
    if "times faster" in sums:
        sums["times faster"] = sum(row["times faster"] * row["ms"] for row in rows) / sums["ms"]
    return {"file": f"all {len(rows)}", **sums}


def main() -> None:
    chosen = harness.options(__doc__)
    resolution = 32 if chosen.quick else 512 if chosen.device.is_cuda else 256
    rows = sorted(each_file(chosen, resolution), key=lambda row: -row["ms"])
    method = (
        f'Median of warm calls of `remesh` with `method="marching"`, as the peers do it, at resolution {resolution}. '
        "The ratio is to the faster peer. MeshLib is timed where a mesh is closed once welded, without building its "
        "mesh: its sign for open ones is far slower."
    )
    harness.report(chosen, "real", "Marching cubes on real files", method, [total(rows), *harness.summary(rows), *rows])


if __name__ == "__main__":
    main()
