"""Surfaces from simulated scans of the real files, beside Open3D's Poisson reconstruction on the CPU."""

import time
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

import numpy as np
import warp as wp

import warpvdb as wv
from benchmarks import harness
from benchmarks.depth import poses_around
from benchmarks.harness import Row
from warpvdb._extensions import MESHES

STATIONS = 6
NOISE = 0.001  # of the longest side, along each ray
CPU_STEP = 5  # Poisson takes seconds for each file, so the CPU takes every fifth


class Scan(NamedTuple):
    exact: np.ndarray
    points: np.ndarray
    stations: np.ndarray  # for each point


def simulate(mesh: wv.Mesh, lines: int) -> Scan:
    """Each station sweeps `lines` lines, with twice as many rays along each."""
    tree = wv.BVH(mesh)
    across, down = np.meshgrid(np.linspace(-0.4, 0.4, 2 * lines), np.linspace(-0.4, 0.4, lines))
    rays = np.stack([across, down, np.ones_like(down)], -1).reshape(-1, 3)
    rays /= np.linalg.norm(rays, axis=1, keepdims=True)
    rng = np.random.default_rng(0)
    parts = []
    for pose in poses_around(STATIONS, 2.0):
        directions = rays @ pose[:3, :3].T
        distances = tree.raycast(pose[:3, 3], directions).distance.numpy()
        directions = directions[np.isfinite(distances)]
        exact = pose[:3, 3] + distances[np.isfinite(distances), None] * directions
        noisy = exact + rng.normal(0, NOISE, (len(exact), 1)) * directions
        parts.append((exact, noisy, np.broadcast_to(pose[:3, 3], exact.shape)))
    return Scan(*(np.concatenate(each) for each in zip(*parts, strict=True)))


def ours(points: wp.array, stations: wp.array, resolution: int) -> wv.Mesh:
    return wv.points_to_sdf(points, resolution=resolution, viewpoint=stations).surface()


def poisson(scan: Scan, resolution: int) -> wv.Mesh:
    import open3d as o3d

    cloud = o3d.geometry.PointCloud(o3d.utility.Vector3dVector(scan.points))
    cloud.estimate_normals(o3d.geometry.KDTreeSearchParamKNN(30))
    normals = np.asarray(cloud.normals)
    normals[(normals * (scan.stations - scan.points)).sum(axis=1) < 0] *= -1
    mesh, _ = o3d.geometry.TriangleMesh.create_from_point_cloud_poisson(cloud, depth=resolution.bit_length() - 1)
    return wv.Mesh(np.asarray(mesh.vertices), np.asarray(mesh.triangles))


def error(surface: wv.Mesh, truth: wv.Mesh, scan: Scan, resolution: int) -> float:
    extra = wv.BVH(truth).closest(surface.sample_surface(20_000).points).distance.numpy().mean()
    missing = wv.BVH(surface).closest(scan.exact[:: 1 + len(scan.exact) // 20_000]).distance.numpy().mean()
    return float(extra + missing) / 2 * resolution


def compared(path: Path, lines: int, resolution: int) -> Row:
    truth = wv.load_mesh(path).normalized()[0]
    scan = simulate(truth, lines)
    run = partial(ours, wp.array(scan.points), wp.array(scan.stations), resolution)
    spent = harness.milliseconds(run, most=5 if truth.device.is_cuda else 1)
    row: Row = {"file": path.name, "points": len(scan.points), "ms": spent}
    row["error"] = error(run(), truth, scan, resolution)
    if find_spec("open3d") and not truth.device.is_cuda:
        start = time.perf_counter()
        surface = poisson(scan, resolution)
        row["times faster"] = 1e3 * (time.perf_counter() - start) / spent
        row["Open3D's error"] = error(surface, truth, scan, resolution)
    return row


def main() -> None:
    chosen = harness.options(__doc__)
    lines, resolution = (60, 64) if chosen.quick else (300, 256)
    paths = sorted(path for path in (chosen.meshes.parent / "real").rglob("*") if path.suffix.lower() in MESHES)
    paths = paths[:2] if chosen.quick else paths if chosen.device.is_cuda else paths[::CPU_STEP]
    rows = [compared(path, lines, resolution) for path in paths]
    method = (
        f"{len(paths)} real files, each ray cast from {STATIONS} stations in {lines} lines of {2 * lines} rays, with "
        f"noise of {NOISE:.1%} of the size along the rays. Both get the points and their stations, and estimate "
        f"normals, Open3D from 30 neighbours. The resolution is {resolution}, and its octree as deep. The error, in "
        "voxels, is the mean of the distances from the surface to the file and from the exact hits to the surface."
    )
    harness.report(chosen, "scans", "Simulated scans", method, [*rows, *harness.summary(rows)])


if __name__ == "__main__":
    main()
