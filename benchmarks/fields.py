"""Sampling beside `wp.volume_sample_f`, then volumes, solids and files, on a model's distance field."""

import argparse
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import warp as wp

import warpvdb as wv
from benchmarks.harness import Row, milliseconds, options, peak_bytes, report, with_default_pool
from benchmarks.pipeline import subdivided

wp.set_module_options({"enable_backward": False})


@wp.kernel
def stock_sample(volume: wp.uint64, points: wp.array[wp.vec3], out: wp.array[float]):
    i = wp.tid()
    out[i] = wp.volume_sample_f(volume, wp.volume_world_to_index(volume, points[i]), wp.Volume.LINEAR)


def sample_with_warp(volume: wp.Volume, points: wp.array) -> wp.array:
    out = wp.empty(len(points), dtype=float)
    wp.launch(stock_sample, len(points), (volume.id, points, out))
    return out


def point_sets(mesh: wv.Mesh, field: wv.Field, count: int) -> dict[str, np.ndarray]:
    rng, size = np.random.default_rng(0), field.grid.voxel_size[0]
    centers = field.grid.centers().numpy()
    return {
        "near the surface": mesh.sample_surface(count).points.numpy() + size * rng.standard_normal((count, 3), "f4"),
        "in row order": centers[np.arange(count) * len(centers) // count] + 0.3 * size,
        "anywhere in the box": rng.uniform(*mesh.bounds, (count, 3)),
    }


def time_sampling(mesh: wv.Mesh, field: wv.Field, counts: tuple[int, ...]) -> list[Row]:
    volume, rows = field.to_volume(), []
    for count in counts:
        for name, host in point_sets(mesh, field, count).items():
            points = wp.array(host, dtype=wp.vec3)
            difference = np.abs(field.sample(points).numpy() - sample_with_warp(volume, points).numpy()).max()
            rows.append(
                {
                    "points": count,
                    "where": name,
                    "Field.sample ms": milliseconds(partial(field.sample, points)),
                    "wp.volume_sample_f ms": milliseconds(partial(sample_with_warp, volume, points)),
                    "largest difference, voxels": float(difference / field.grid.voxel_size[0]),
                }
            )
    return rows


def fresh(field: wv.Field) -> wv.Field:
    """The same field with nothing cached."""
    grid = field.grid._with(field.grid._leaves)
    return wv.Field(grid, field.values, field.background, field.kind)


def time_operations(field: wv.Field, resolution: int) -> Row:
    size, grid = field.grid.voxel_size[0], field.grid
    moved = wv.Grid.from_ijk(grid.ijk(), size, grid.origin + size * (resolution // 8))
    other = wv.Field(moved, field.values, field.background, field.kind)
    return {
        "resolution": resolution,
        "voxels": grid.num_voxels,
        "to_volume ms": milliseconds(lambda: fresh(field).to_volume()),
        "union ms": milliseconds(lambda: fresh(field) | fresh(other)),
        "redistance ms": milliseconds(lambda: fresh(field).redistance()),
        "offset by 5 voxels ms": milliseconds(lambda: fresh(field).offset(5 * size)),
    }


def time_files(field: wv.Field) -> list[Row]:
    rows = []
    with tempfile.TemporaryDirectory() as folder:
        for suffix in (".nvdb", ".vdb", ".npz"):
            path = Path(folder, f"field{suffix}")
            save, load = milliseconds(partial(field.save, path)), milliseconds(partial(wv.load, path))
            rows.append({"format": suffix, "MB": path.stat().st_size / 1e6, "save ms": save, "load ms": load})
    return rows


def time_large(mesh: wv.Mesh, resolution: int) -> Row:
    work = partial(wv.mesh_to_sdf, mesh, resolution)
    row: Row = {"faces": mesh.num_faces, "resolution": resolution, "ms": milliseconds(work), **with_default_pool(work)}
    peak, field = peak_bytes(work)
    voxels = field.grid.num_voxels
    row |= {"voxels": voxels, "bytes a voxel": (field.grid.nbytes + field.values.capacity) / voxels}
    return row | ({"at the peak": peak / voxels} if peak else {})


def report_large(chosen: argparse.Namespace, mesh: wv.Mesh) -> None:
    resolution = 48 if chosen.quick else 2048 if chosen.device.is_cuda else 512
    levels = (0, 2, 3) if resolution == 2048 else (0, 1)
    method = (
        "`mesh_to_sdf` of the armadillo and of its subdivisions, from a mesh on the device, with a band of 3. "
        "Bytes are those of the finished field, and the most that the call held."
    )
    rows = [time_large(subdivided(mesh, level), resolution) for level in levels]
    report(chosen, "fields-large", "A large mesh to distances", method, rows)


def main(chosen: argparse.Namespace) -> None:
    mesh, on_gpu = wv.load_mesh(chosen.meshes / "armadillo.ply"), chosen.device.is_cuda
    resolutions = (48,) if chosen.quick else (256, 1024) if on_gpu else (128, 256)
    counts = (10_000,) if chosen.quick else (100_000, 1_000_000, 10_000_000) if on_gpu else (1_000_000,)
    fields = {resolution: wv.mesh_to_sdf(mesh, resolution) for resolution in resolutions}

    method = (
        f"Armadillo at {resolutions[-1]}, band 3. Warp samples `field.to_volume()`; both sides start from world "
        "positions and allocate their result. On the CPU, Warp's kernel uses one core."
    )
    report(chosen, "fields-sampling", "Sampling a field", method, time_sampling(mesh, fields[resolutions[-1]], counts))
    method = "Armadillo, band 3. Each call starts with no cached lookup table. The union is with a shifted copy."
    rows = [time_operations(field, resolution) for resolution, field in fields.items()]
    report(chosen, "fields-operations", "Volumes and solids", method, rows)
    method = f"Armadillo at {resolutions[0]}, band 3, with each format's default compression."
    report(chosen, "fields-files", "Field files", method, time_files(fields[resolutions[0]]))
    report_large(chosen, mesh)


if __name__ == "__main__":
    main(options(__doc__))
