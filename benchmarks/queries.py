"""BVH queries beside Warp's built-ins (and libigl on the CPU, if installed), flood fill and the hash table."""

import argparse
from functools import partial
from typing import Any

import numpy as np
import warp as wp

import warpvdb as wv
from benchmarks.harness import Row, milliseconds, options, report

wp.set_module_options({"enable_backward": False})

MODELS = ("armadillo", "bunny")  # one closed, one with holes


@wp.kernel
def stock_closest(mesh: wp.uint64, points: wp.array[wp.vec3], distances: wp.array[float]):
    i = wp.tid()
    hit = wp.mesh_query_point_no_sign(mesh, points[i], 1e9)
    distances[i] = wp.length(points[i] - wp.mesh_eval_position(mesh, hit.face, hit.u, hit.v))


@wp.kernel
def stock_signed(mesh: wp.uint64, points: wp.array[wp.vec3], distances: wp.array[float]):
    i = wp.tid()
    hit = wp.mesh_query_point_sign_winding_number(mesh, points[i], 1e9)
    distances[i] = hit.sign * wp.length(points[i] - wp.mesh_eval_position(mesh, hit.face, hit.u, hit.v))


@wp.kernel
def stock_rays(mesh: wp.uint64, origins: wp.array[wp.vec3], directions: wp.array[wp.vec3], distances: wp.array[float]):
    i = wp.tid()
    hit = wp.mesh_query_ray(mesh, origins[i], directions[i], 1e9)
    distances[i] = wp.where(hit.result, hit.t, wp.inf)


def random_queries(mesh: wv.Mesh, count: int) -> tuple[wp.array, wp.array]:
    """Points in the mesh's box grown by a tenth on each side, and unit directions."""
    random, (low, high) = np.random.default_rng(0), mesh.bounds.astype(np.float32)
    points = low + (high - low) * (1.2 * random.random((count, 3), np.float32) - 0.1)
    directions = random.standard_normal((count, 3), np.float32)
    directions /= np.linalg.norm(directions, axis=1, keepdims=True)
    return wp.array(points, dtype=wp.vec3), wp.array(directions, dtype=wp.vec3)


def against_warp(name: str, mesh: wv.Mesh, count: int) -> list[Row]:
    bvh, stock = wv.BVH(mesh), mesh.to_warp(support_winding_number=True)
    points, directions = random_queries(mesh, count)
    theirs, diagonal = wp.empty(count, dtype=float), np.linalg.norm(mesh.bounds[1] - mesh.bounds[0])
    rows = []
    for query, ours, kernel, inputs in (
        ("closest point", bvh.closest, stock_closest, (points,)),
        ("signed distance", bvh.signed_distance, stock_signed, (points,)),
        ("ray", bvh.raycast, stock_rays, (points, directions)),
    ):
        mine = milliseconds(partial(ours, *inputs))
        peer = milliseconds(partial(wp.launch, kernel, count, (stock.id, *inputs, theirs)))
        agree = np.isclose(ours(*inputs).distance.numpy(), theirs.numpy(), rtol=0, atol=1e-4 * diagonal).mean()
        times = {"warpvdb ms": mine, "Warp ms": peer, "speed-up": peer / mine, "same answer": f"{agree:.3%}"}
        rows.append({"mesh": name, "query": query, "count": count, **times})
    return rows


def against_libigl(igl: Any, name: str, mesh: wv.Mesh, count: int) -> Row:
    (vertices, faces), points = mesh.numpy(), random_queries(mesh, count)[0].numpy().astype(np.float64)
    sign = igl.SIGNED_DISTANCE_TYPE_FAST_WINDING_NUMBER
    mine = milliseconds(lambda: wv.BVH((vertices, faces)).signed_distance(points))
    peer = milliseconds(partial(igl.signed_distance, points, vertices, faces.astype(np.int64), sign))
    return {"mesh": name, "count": count, "warpvdb ms": mine, "libigl ms": peer, "speed-up": peer / mine}


def build_time(name: str, mesh: wv.Mesh) -> Row:
    point = random_queries(mesh, 1)[0]
    mine = milliseconds(lambda: wv.BVH(mesh).signed_distance(point))
    peer = milliseconds(partial(mesh.to_warp, support_winding_number=True))
    return {"mesh": name, "faces": mesh.num_faces, "warpvdb ms": mine, "Warp ms": peer}


def flood_fills(side: int) -> list[Row]:
    x, y, z = np.ogrid[:side, :side, :side]
    radius = np.sqrt(sum(np.float32(axis - side / 2) ** 2 for axis in (x, y, z)))
    walls = (y % 2 == 1) & (x != np.where(y % 4 == 1, 0, side - 1))
    grids = {
        "hollow ball": np.abs(radius - 0.4 * side) < 1,
        "maze": np.broadcast_to(walls, radius.shape),
        "noise, half full": np.random.default_rng(0).integers(0, 2, radius.shape, dtype=bool),
    }
    times = {name: milliseconds(partial(wv.flood_fill, wp.array(grid, dtype=wp.bool))) for name, grid in grids.items()}
    return [{"grid": name, "side": side, "ms": time} for name, time in times.items()]


def hash_table(count: int) -> Row:
    keys = wp.array(np.random.default_rng(0).integers(-1000, 1000, (count, 3), dtype=np.int32))
    build, find = milliseconds(partial(wv.HashTable, keys)), milliseconds(partial(wv.HashTable(keys).find, keys))
    return {"keys": count, "build ms": build, "find ms": find}


def run(chosen: argparse.Namespace) -> None:
    on_gpu = chosen.device.is_cuda
    counts = (10_000,) if chosen.quick else (1_000_000, 10_000_000) if on_gpu else (100_000,)
    meshes = {name: wv.load_mesh(chosen.meshes / f"{name}.ply") for name in MODELS}
    rows = [row for name, mesh in meshes.items() for count in counts for row in against_warp(name, mesh, count)]
    method = (
        "Random queries around the mesh, with both trees built. Our times include sorting and every output; "
        "Warp's built-in writes distances only, and runs on one thread on the CPU."
    )
    report(chosen, "queries", "Mesh queries", method, rows)
    rows = [build_time(name, mesh) for name, mesh in meshes.items()]
    report(chosen, "bvh-build", "Building a BVH", "Ours includes a first signed distance, which completes it.", rows)
    if not on_gpu:
        try:
            import igl
        except ImportError:
            print("\nlibigl is not installed: pip install libigl")
        else:
            rows = [against_libigl(igl, name, mesh, counts[0]) for name, mesh in meshes.items()]
            method = "NumPy input, trees built within the time, all cores; libigl signs by its fast winding number."
            report(chosen, "queries-libigl", "Signed distance beside libigl", method, rows)
    rows = flood_fills(64 if chosen.quick else 512 if on_gpu else 256)
    report(chosen, "flood-fill", "Flood fill", "A boolean cube on the device to int32 labels.", rows)
    report(chosen, "hash-table", "Hash table", "Random keys of three columns, on the device.", [hash_table(counts[-1])])


if __name__ == "__main__":
    run(options(__doc__))
