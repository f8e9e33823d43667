"""Fusing rendered depth frames, beside Open3D on the CPU."""

import time
from collections.abc import Callable, Iterator
from functools import partial
from importlib.util import find_spec
from typing import NamedTuple

import numpy as np
import warp as wp

import warpvdb as wv
from benchmarks import harness
from benchmarks.harness import Row

BAND = 3


class Scan(NamedTuple):
    name: str
    mesh: wv.Mesh
    voxel_size: float
    intrinsics: np.ndarray
    poses: list[np.ndarray]
    depths: list[np.ndarray]


def poses_around(count: int, distance: float) -> Iterator[np.ndarray]:
    """Along a spiral over a sphere, looking at its centre."""
    for height, turn in zip(np.linspace(-0.95, 0.95, count), 2.39996 * np.arange(count), strict=True):
        forward = -np.array([np.sqrt(1 - height**2) * np.cos(turn), height, np.sqrt(1 - height**2) * np.sin(turn)])
        right = np.cross(forward, [0, 1, 0]) / np.sqrt(1 - height**2)
        yield np.vstack([np.stack([right, np.cross(forward, right), forward, -distance * forward], 1), [0, 0, 0, 1]])


def render(name: str, mesh: wv.Mesh, voxel_size: float, count: int, width: int) -> Scan:
    height, focal, tree = width * 3 // 4, 525 / 640 * width, wv.BVH(mesh)
    intrinsics = np.array([[focal, 0, (width - 1) / 2], [0, focal, (height - 1) / 2], [0, 0, 1]])
    rays = np.stack([*np.meshgrid(range(width), range(height)), np.ones((height, width))], -1)
    rays = np.float32(rays @ np.linalg.inv(intrinsics).T)
    lengths, poses, depths = np.linalg.norm(rays, axis=-1), list(poses_around(count, 1.4)), []
    for pose in map(np.float32, poses):
        distances = tree.raycast(pose[:3, 3], rays @ pose[:3, :3].T).distance.numpy()
        depths.append(np.nan_to_num(distances / lengths, posinf=0))
    return Scan(name, mesh, voxel_size, intrinsics, poses, depths)


def in_a_room(mesh: wv.Mesh) -> wv.Mesh:
    """The mesh in a box that the cameras are in too, so that every pixel has a depth."""
    corners = 3.2 * (np.indices((2, 2, 2)).reshape(3, 8).T - 0.5) + [0.013, 0.021, 0.034]
    sides = np.array([[0, 2, 3, 1], [4, 5, 7, 6], [0, 1, 5, 4], [2, 6, 7, 3], [0, 4, 6, 2], [1, 3, 7, 5]])
    vertices, faces = mesh.numpy()
    walls = len(vertices) + sides[:, [0, 1, 2, 0, 2, 3]].reshape(-1, 3)
    return wv.Mesh(np.vstack([vertices, corners]), np.vstack([faces, walls]))


def ours(scan: Scan, depths: list[np.ndarray] | list[wp.array]) -> Callable[[], np.ndarray]:
    fusion = wv.DepthFusion(scan.voxel_size, BAND)
    for depth, pose in zip(depths, scan.poses, strict=True):
        fusion.add(depth, scan.intrinsics, pose)
    return lambda: fusion.surface().vertices.numpy()


def open3d_blocks(side: int, scan: Scan, frames: list[object]) -> Callable[[], np.ndarray]:
    import open3d as o3d

    float32, camera = o3d.core.float32, o3d.core.Tensor(scan.intrinsics)
    room = 20_000 * 8**2 // side**2
    volume = o3d.t.geometry.VoxelBlockGrid(("tsdf", "weight"), (float32, float32), (1, 1), scan.voxel_size, side, room)
    for frame, pose in zip(frames, scan.poses, strict=True):
        rest = camera, o3d.core.Tensor(np.linalg.inv(pose)), 1.0, 10.0, float(BAND)
        volume.integrate(volume.compute_unique_block_coordinates(frame, *rest), frame, *rest)
    return lambda: volume.extract_triangle_mesh(weight_threshold=0.5).vertex.positions.numpy()


def contenders(scan: Scan) -> Iterator[tuple[str, Callable[..., Callable[[], np.ndarray]], list]]:
    """Each with the frames in its own form, which is not timed."""
    yield "warpvdb", ours, [wp.array(depth) for depth in scan.depths]
    if wp.get_device().is_cuda:
        yield "warpvdb, frames on the host", ours, scan.depths
    elif find_spec("open3d"):
        import open3d as o3d

        frames = [o3d.t.geometry.Image(depth) for depth in scan.depths]
        for side in (8, 16):
            yield f"Open3D, blocks of {side}³", partial(open3d_blocks, side), frames


def compared(scan: Scan) -> Iterator[Row]:
    tree = wv.BVH(scan.mesh)
    for name, fuse, frames in contenders(scan):
        rate = 1e3 * len(frames) / harness.milliseconds(partial(fuse, scan, frames))
        start = time.process_time()
        vertices = fuse(scan, frames)
        busy = time.process_time() - start
        errors = tree.closest(vertices()).distance.numpy() / scan.voxel_size
        row: Row = {"scene": scan.name, "library": name, "frames a second": rate}
        row |= {} if wp.get_device().is_cuda else {"CPU ms a frame": 1e3 * busy / len(frames)}
        yield row | {
            "vertices": len(errors),
            "mean error": float(errors.mean()),
            "99%": float(np.quantile(errors, 0.99)),
        }


def main() -> None:
    chosen = harness.options(__doc__)
    mesh = wv.load_mesh(chosen.meshes / "armadillo.ply").normalized()[0]
    count, width, size = (6, 160, 1 / 64) if chosen.quick else (100, 640, 1 / 256)
    scenes = ("armadillo", mesh, size), ("in a room", in_a_room(mesh), 2 * size)
    rows = [row for scene in scenes for row in compared(render(*scene, count, width))]
    method = (
        f"{count} frames of {width} × {width * 3 // 4}, ray cast from around the armadillo without noise or colour, "
        f"into a new volume with a band of {BAND} voxels. The armadillo is {1 / size:g} voxels tall, and "
        f"{0.5 / size:g} in the room, where every pixel has a depth. Errors are from the result's vertices to the "
        "mesh, in voxels. Open3D's is its `VoxelBlockGrid`, with room for all blocks from the start."
    )
    harness.report(chosen, "depth-fusion", "Depth fusion", method, rows)


if __name__ == "__main__":
    main()
