"""Surfaces from point clouds, beside Open3D's Poisson reconstruction on the CPU."""

import time
from collections.abc import Iterator
from functools import partial
from importlib.util import find_spec

import numpy as np
import warp as wp

import warpvdb as wv
from benchmarks import harness
from benchmarks.harness import Row

REAL = "print/x-carriage.stl", "gltf/DamagedHelmet.glb", "game/cup.obj"


def ours(points: wp.array, normals: wp.array | None, resolution: int) -> wv.Mesh:
    return wv.points_to_sdf(points, normals, resolution).surface()


def poisson(points: np.ndarray, normals: np.ndarray | None, resolution: int) -> wv.Mesh:
    import open3d as o3d

    cloud = o3d.geometry.PointCloud(o3d.utility.Vector3dVector(points.astype(np.float64)))
    if normals is None:
        cloud.estimate_normals(o3d.geometry.KDTreeSearchParamKNN(12))
        cloud.orient_normals_consistent_tangent_plane(12)
    else:
        cloud.normals = o3d.utility.Vector3dVector(normals.astype(np.float64))
    mesh, _ = o3d.geometry.TriangleMesh.create_from_point_cloud_poisson(cloud, depth=resolution.bit_length() - 1)
    return wv.Mesh(np.asarray(mesh.vertices), np.asarray(mesh.triangles))


def genus(mesh: wv.Mesh) -> int | None:
    found = mesh.inspect()
    euler = mesh.num_vertices - found.duplicate_vertices - found.unused_vertices - mesh.num_faces // 2
    return found.components - euler // 2 if found.closed and found.manifold else None


def judged(surface: wv.Mesh, truth: wv.Mesh, resolution: int) -> Row:
    voxel, found = np.ptp(truth.bounds, axis=0).max() / resolution, surface.inspect()
    errors = [
        wv.BVH(one).closest(other.sample_surface(100_000, seed=1).points).distance.numpy().mean() / voxel
        for one, other in ((truth, surface), (surface, truth))
    ]
    return {
        "mean error": float(np.mean(errors)),
        "volume, %": 100 * (abs(found.volume) / truth.inspect().volume - 1),
        "pieces": found.components,
        "genus": genus(surface),
    }


def compared(name: str, truth: wv.Mesh, count: int, resolution: int) -> Iterator[Row]:
    samples = truth.sample_surface(count)
    for given, normals in (("given", samples.normals), ("estimated", None)):
        run = partial(ours, samples.points, normals, resolution)
        row: Row = {
            "mesh": f"{name} (genus {genus(truth)})",
            "points": count,
            "R": resolution,
            "normals": given,
        }
        row |= {"ms": (spent := harness.milliseconds(run)), **judged(run(), truth, resolution)}
        if find_spec("open3d") and not truth.device.is_cuda and (normals or name not in REAL):
            start = time.perf_counter()
            surface = poisson(samples.points.numpy(), normals and normals.numpy(), resolution)
            row["times Open3D's speed"] = 1e3 * (time.perf_counter() - start) / spent
            row |= {f"its {key}": value for key, value in judged(surface, truth, resolution).items() if key != "pieces"}
        yield row


def main() -> None:
    chosen = harness.options(__doc__)
    count, resolution = (10_000, 64) if chosen.quick else (200_000, 256)
    meshes = {name: wv.load_mesh(next(chosen.meshes.glob(f"{name}.*"))) for name in ("armadillo", "rocker-arm")}
    for name in () if chosen.quick else REAL:
        meshes[name] = wv.remesh(chosen.meshes.parent / "real" / name, 512, fill_cavities=True)
    rows = [row for name, mesh in meshes.items() for row in compared(name, mesh, count, resolution)]
    if chosen.device.is_cuda and not chosen.quick:
        rows += compared("armadillo", meshes["armadillo"], 2_000_000, 512)
    method = (
        "Points are drawn evenly from a closed mesh, which for the real files is their `remesh` at 512. The time is "
        "from points on the device to a surface. Errors are the mean of both directions, in voxels. Open3D's octree is "
        "as deep as our resolution, and it estimates normals from 12 neighbours where none are given. That "
        "is left out for the real files: on the print it did not end within minutes."
    )
    harness.report(chosen, "points", "Point clouds", method, rows)


if __name__ == "__main__":
    main()
