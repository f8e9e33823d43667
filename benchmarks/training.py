"""Training data: flexible dual grids, shape samples, and folder runs of both on real files."""

import argparse
import math
import tempfile
from collections.abc import Iterator
from functools import partial
from importlib.util import find_spec

import numpy as np
import warp as wp
from scipy.spatial import cKDTree

import warpvdb as wv
from benchmarks import harness
from benchmarks.harness import Row


def dual_grids(mesh: wv.Mesh, resolutions: list[int]) -> Iterator[Row]:
    for resolution in resolutions:
        encode = partial(wv.FlexibleDualGrid.from_mesh, mesh, resolution)
        row: Row = {"resolution": resolution, "encode ms": harness.milliseconds(encode)}
        peak, dual = harness.peak_bytes(encode)
        row |= {"decode ms": harness.milliseconds(partial(dual._decoded, None)), "voxels": dual.grid.num_voxels}
        size = dual.grid.nbytes + dual.fractions.capacity + dual.crossed.capacity
        yield row | ({"peak / result": peak / size} if peak else {})


def exact_largest_gap(points: np.ndarray, count: int) -> float:
    """Of plain farthest-point sampling. A new point can only change those within the current gap."""
    tree, gaps = cKDTree(points), np.linalg.norm(points - points[0], axis=1)
    for _ in range(count - 1):
        row = gaps.argmax()
        near = tree.query_ball_point(points[row], gaps[row])
        gaps[near] = np.minimum(gaps[near], np.linalg.norm(points[near] - points[row], axis=1))
    return float(gaps.max())


def samples(mesh: wv.Mesh, resolution: int, count: int) -> Row:
    draw = partial(wv.training_samples, mesh, "dora", resolution=resolution)
    surface = wv.remesh(mesh, resolution)
    points = surface.sample_surface(6 * count).points
    spread = partial(wv.farthest_points, points, count)
    gap = cKDTree(points.numpy()[spread().numpy()]).query(points.numpy())[0].max()
    row: Row = {"resolution": resolution, "Dora's layout, ms": harness.milliseconds(draw)}
    row |= {
        "farthest points, ms": harness.milliseconds(spread),
        "largest gap / exact": gap / exact_largest_gap(points.numpy(), count),
    }
    if find_spec("igl"):
        import igl

        labelled, (vertices, faces) = draw()["rand_points"].numpy()[::20].astype(float), surface.numpy()
        sign = igl.SIGNED_DISTANCE_TYPE_FAST_WINDING_NUMBER
        theirs = igl.signed_distance(labelled[:, :3] / 2, vertices, faces.astype(np.int64), sign)[0]
        row["signs unlike libigl's"] = f"{((theirs < 0) != (labelled[:, 3] > 0)).sum():,} of {len(theirs):,}"
    return row


def folder_runs(chosen: argparse.Namespace) -> Iterator[Row]:
    folder = chosen.meshes.parent / "real" / ("print" if chosen.quick else "")
    coarse = {"resolution": 16} if chosen.quick else {}
    for command, options in (("encode", {}), ("encode", {"materials": True}), ("sample", {"layout": "dora"})):
        with tempfile.TemporaryDirectory() as target:
            run = wv.process_folder(folder, target, command, device=chosen.device, normalize=True, **options, **coarse)
        busy = math.fsum(run.timings.values())
        name = " ".join([command, *(f"--{name} {value}".removesuffix(" True") for name, value in options.items())])
        row = {"command": name, "files": run.done, "failed": run.failed, "files a second": run.done / run.seconds}
        yield row | {stage: f"{seconds / busy:.0%}" for stage, seconds in run.timings.items()}


def main() -> None:
    chosen = harness.options(__doc__)
    mesh = wv.load_mesh(chosen.meshes / "armadillo.ply").normalized()[0]
    resolutions = [32] if chosen.quick else [512, 1024] if wp.get_device().is_cuda else [512]
    method = (
        "The normalised armadillo, on the device. The result is the grid, the fractions and the flags. "
        "Decoding is without turning faces outward."
    )
    harness.report(chosen, "training-dual-grids", "Flexible dual grids", method, list(dual_grids(mesh, resolutions)))
    method = (
        "`training_samples` of the armadillo, its closed surface included. Farthest points are a sixth of 196,608 on "
        "that surface, beside the exact method. Signs are compared on every 20th of `rand_points`."
    )
    row = samples(mesh, resolutions[0], 512 if chosen.quick else 32_768)
    harness.report(chosen, "training-samples", "Shape samples", method, [row])
    method = (
        "`process_folder` over the real files with `normalize=True` and default workers and resolutions, their "
        "start-up included. The shares are of the workers' time; computing samples includes the fidelity check."
    )
    harness.report(chosen, "training-folders", "Folders of training data", method, list(folder_runs(chosen)))


if __name__ == "__main__":
    main()
