"""The pipeline beside the stock Warp baseline, and on harder inputs."""

import argparse
import statistics
import time
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
import trimesh
import warp as wp
from warp.geometry import sparse_marching_cubes_from_cells

import warpvdb as wv
from benchmarks import harness
from benchmarks.harness import Row
from benchmarks.stock import stock_surface

WARM = (
    "Median wall time of warm calls with default options, from a mesh on the device to a surface on the device, "
    "acceleration structures included. Both sides are given the mesh's bounds. "
)


def run(mesh: wv.Mesh, resolution: int) -> Callable[[], wv.Result]:
    return lambda: wv.Pipeline(resolution)(mesh)


def measure(mesh: wv.Mesh, resolution: int) -> Row:
    time = harness.milliseconds(run(mesh, resolution), 0.6, 100)
    peak, result = harness.peak_bytes(run(mesh, resolution))
    memory = {"peak MB": peak / 1e6, "peak / result": peak / result.nbytes} if peak else {}
    return {"resolution": resolution, "faces out": result.surface.num_faces, "ms": time, **memory}


def beside_stock(chosen: argparse.Namespace) -> Iterator[Row]:
    resolutions = [32] if chosen.quick else [256, 512, 1024, 2048] if chosen.device.is_cuda else [256]
    for name in ("armadillo", "bunny"):
        mesh = wv.load_mesh(chosen.meshes / f"{name}.ply")
        arrays = mesh.vertices.view(wp.vec3), mesh.faces.flatten(), mesh.bounds
        for resolution in resolutions:
            ours = measure(mesh, resolution) | harness.with_default_pool(run(mesh, resolution))
            stock = harness.milliseconds(partial(stock_surface, *arrays, resolution))
            yield {"mesh": name, **ours, "stock ms": stock, "times faster": stock / ours["ms"]}


def subdivided(mesh: wv.Mesh, times: int) -> wv.Mesh:
    vertices, faces = mesh.numpy()
    for _ in range(times):
        vertices, faces = trimesh.remesh.subdivide(vertices, faces)
    return wv.Mesh(vertices, faces)


def scaling(chosen: argparse.Namespace) -> Iterator[Row]:
    armadillo = wv.load_mesh(chosen.meshes / "armadillo.ply")
    box = trimesh.creation.box().apply_transform(trimesh.transformations.euler_matrix(0.4, 0.7, 0.2))
    base = 16 if chosen.quick else 1024 if chosen.device.is_cuda else 128
    jobs = [("armadillo", armadillo, base * factor) for factor in (1, 2, 4, 8)]
    jobs += [
        ("armadillo, subdivided", subdivided(armadillo, times), base) for times in ([1] if chosen.quick else [2, 3])
    ]
    for name, mesh, resolution in [*jobs, ("rotated box", wv.Mesh(box.vertices, box.faces), 2 * base)]:
        row = measure(mesh, resolution)
        yield {"mesh": name, "faces in": mesh.num_faces, **row, "ns a face": 1e6 * row["ms"] / row["faces out"]}


def dirtied(vertices: np.ndarray, faces: np.ndarray) -> Iterator[tuple[str, np.ndarray, np.ndarray]]:
    random = np.random.default_rng(0)
    flipped = np.where(random.random((len(faces), 1)) < 0.5, faces[:, ::-1], faces)
    loose, corners = np.arange(faces.size).reshape(-1, 3), vertices[faces]
    middles, longest = corners.mean(axis=1, keepdims=True), np.ptp(vertices, axis=0).max()
    spots = vertices[random.choice(len(vertices), 20)]
    holed = faces[np.linalg.norm(middles - spots, axis=2).min(axis=1) > 0.02 * longest]
    yield "clean", vertices, faces
    yield "unwelded, flipped, double-sided", vertices[flipped].reshape(-1, 3), np.r_[loose, loose[:, ::-1]]
    yield "20 holes", vertices, holed
    yield "two overlapping copies", np.r_[vertices, vertices + 0.01 * longest], np.r_[faces, faces + len(vertices)]
    yield "5% of faces missing", vertices, faces[random.random(len(faces)) > 0.05]
    yield "a slit along every edge", (middles + 0.98 * (corners - middles)).reshape(-1, 3), loose
    yield "the front half, a sheet", vertices, faces[middles[:, 0, 2] > np.median(middles[:, 0, 2])]


def dirty(chosen: argparse.Namespace) -> Iterator[Row]:
    resolution, clean = 32 if chosen.quick else 1024 if chosen.device.is_cuda else 256, 0.0
    for name, vertices, faces in dirtied(*wv.load_mesh(chosen.meshes / "armadillo.ply").numpy()):
        row = measure(wv.Mesh(vertices, faces), resolution)
        clean = clean or row["ms"] / row["faces out"]
        yield {"armadillo": name, **row, "times clean, a face": row["ms"] / row["faces out"] / clean}


def cell_lists(chosen: argparse.Namespace) -> Iterator[Row]:
    for resolution in [32] if chosen.quick else [256, 1024] if chosen.device.is_cuda else [256]:
        result = wv.Pipeline(resolution)(chosen.meshes / "armadillo.ply")
        order = np.random.default_rng(0).permutation(result.voxels.num_voxels)
        ijk, values = (
            result.voxels.ijk().numpy()[order],
            result.sdf.values.numpy()[result.voxels.corner_indices().numpy()[order]],
        )
        cells, values = wp.array(ijk, dtype=wp.int32), wp.array(values, dtype=wp.float32)
        ours = harness.milliseconds(partial(wv.marching_cubes, cells, values))
        stock = harness.milliseconds(partial(sparse_marching_cubes_from_cells, cells.view(wp.vec3i), values))
        yield {"cells": len(ijk), "ms": ours, "stock ms": stock, "times faster": stock / ours}


def lists(chosen: argparse.Namespace) -> Iterator[Row]:
    count, random = 4 if chosen.quick else 256, np.random.default_rng(0)
    calls = {"remesh": partial(wv.remesh, resolution=64), "Pipeline": wv.Pipeline(64)}
    calls["mesh_to_sdf"] = partial(wv.mesh_to_sdf, resolution=64)
    for name in ("spot", "suzanne"):
        vertices, faces = wv.load_mesh(chosen.meshes / f"{name}.ply").numpy()
        turns = (trimesh.transformations.random_rotation_matrix(random.random(3))[:3, :3] for _ in range(count))
        meshes = [wv.Mesh(vertices * random.uniform(0.7, 1.3, 3) @ turn, faces) for turn in turns]
        jobs: list[tuple[str, str, list[Any]]] = [(call, "Mesh", meshes) for call in calls]
        jobs += [("remesh", "arrays", [(mesh.vertices, mesh.faces) for mesh in meshes])]
        for call, form, given in jobs:
            one = statistics.median(harness.milliseconds(partial(calls[call], each), 0.03) for each in given[:9])
            many = harness.milliseconds(partial(calls[call], given))
            row = {"mesh": name, "call": call, "given as": form, "meshes": count}
            yield row | {"one ms": one, "all ms": many, "ratio": many / one}


def real_list(chosen: argparse.Namespace) -> Iterator[Row]:
    paths = [path for path in sorted((chosen.meshes.parent / "real").glob("*/*.*")) if path.name != "cube_40k.obj"]
    meshes = [wv.load_mesh(path).normalized()[0] for path in (paths[::13] if chosen.quick else paths)]
    choices: list[Row] = [{}, {"offset": 0.015}, {"sign": "flood"}, {"sign": "shell"}, {"method": "sharp"}]
    for options in [*choices, {"max_faces": 20_000}]:
        call = partial(wv.remesh, resolution=24 if chosen.quick else 128, **{"method": "marching", **options})
        together = harness.milliseconds(partial(call, meshes), 0.1, 3) / len(meshes)
        start = time.perf_counter()
        for mesh in meshes:
            call(mesh)
        wp.synchronize()
        alone = 1e3 * (time.perf_counter() - start) / len(meshes)
        named = ", ".join(f"`{name}={value!r}`" for name, value in options.items())
        yield {"options": named, "ms a mesh": together, "one by one": alone, "times faster": alone / together}


def stages(chosen: argparse.Namespace) -> Iterator[Row]:
    source, target = wp.empty(2**28, dtype=wp.int32), wp.empty(2**28, dtype=wp.int32)
    bandwidth = 2 * source.capacity / harness.milliseconds(partial(wp.copy, target, source))
    for name, resolution in (("bunny", 512), ("armadillo", 2048)):
        mesh = wv.load_mesh(chosen.meshes / f"{name}.ply")
        for row in stages_of(mesh, 64 if chosen.quick else resolution, bandwidth):
            yield {"job": f"{name} at {resolution}", **row}
    yield {"job": f"a plain copy, at {bandwidth / 1e9:.1f} TB/s", "% of bandwidth": 100}


def stages_of(mesh: wv.Mesh, resolution: int, bandwidth: float) -> Iterator[Row]:
    """`bandwidth` is in bytes a millisecond."""
    runs = [wv.Pipeline(resolution)(mesh).timings for _ in range(15)]
    recorded: list[list[Any]] = []

    def next_stage(_: str) -> None:
        recorded.append(wp.timing_end())
        wp.timing_begin()

    wp.timing_begin()
    result = wv.Pipeline(resolution, progress=next_stage)(mesh)
    triangles, field = mesh.vertices.capacity + mesh.faces.capacity, result.dual.nbytes + result.sdf.values.capacity
    moved = {
        "voxels": triangles + result.voxels.nbytes + result.dual.nbytes,
        "dual": 0,
        "sdf": triangles + field,
        "surface": result.nbytes - result.voxels.nbytes,
    }
    for (stage, count), work in zip(moved.items(), [*recorded[1:], wp.timing_end()], strict=True):
        ms = 1e3 * statistics.median(run[stage] for run in runs)
        yield {
            "stage": stage,
            "ms": ms,
            "GPU busy ms": sum(each.elapsed for each in work),
            "launches": sum("kernel" in each.name for each in work),
            "round trips": sum("DtoH" in each.name for each in work),
            "MB in and out": count / 1e6,
            "% of bandwidth": 100 * count / ms / bandwidth,
            "slowest kernel": max(work, key=lambda each: each.elapsed).name.split()[-1].rsplit("_", 1)[0]
            if work
            else "",
        }


def main() -> None:
    chosen = harness.options(__doc__)
    stock = "Stock is Warp's winding-number query feeding `sparse_marching_cubes`, at the same voxel size."
    stock += f" The host's Python took {harness.python_milliseconds():.0f} ms to add up a million squares."
    harness.report(chosen, "pipeline", "Mesh to closed surface", WARM + stock, list(beside_stock(chosen)))
    harness.report(chosen, "pipeline-dirty", "Dirty input", "Timed as `pipeline`.", list(dirty(chosen)))
    harness.report(chosen, "pipeline-scaling", "More faces, more voxels", "Timed as `pipeline`.", list(scaling(chosen)))
    method = "The armadillo's surface cells in random order. Stock is `warp.geometry.sparse_marching_cubes_from_cells`."
    harness.report(chosen, "pipeline-cells", "Marching cubes from a list of cells", method, list(cell_lists(chosen)))
    if chosen.device.is_cuda:
        method = (
            "Each mesh is turned and stretched in its own way, and is on the device. The resolution is 64. Spot "
            "(Keenan Crane) is clean; Suzanne (Blender Foundation) has open, overlapping parts. One is the median of "
            "nine of them, each alone."
        )
        harness.report(chosen, "pipeline-lists", "A list of small meshes", method, list(lists(chosen)))
        method = "Marching cubes at 128 of the real files but the soup, each one unit long and on the device."
        harness.report(chosen, "pipeline-real-list", "The real files as one list", method, list(real_list(chosen)))
        method = (
            "Bytes are each stage's inputs read once and its outputs written once, the least that it must move. The "
            "first stage also makes the dual. Native sorts and scans are not in the counts."
        )
        harness.report(chosen, "pipeline-stages", "Stages against the memory limit", method, list(stages(chosen)))


if __name__ == "__main__":
    main()
