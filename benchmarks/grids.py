"""The grid algebra beside a coordinate-list version in PyTorch, and beside fVDB's published figures."""

import argparse
import importlib.util
from collections.abc import Callable
from functools import partial
from operator import methodcaller
from typing import Any

import numpy as np
import warp as wp

import warpvdb as wv
from benchmarks.harness import Row, milliseconds, options, peak_bytes, report

HAS_TORCH = importlib.util.find_spec("torch") is not None
if HAS_TORCH:
    import torch

BIAS = 1 << 20

# Each operation as a call on a Grid, and as the same work on an (N, 3) tensor.
OPERATIONS: dict[str, tuple[Callable[..., Any], Callable[..., Any]]] = {
    "dual": (methodcaller("dual"), lambda ijk: spread(ijk, 0, 1)),
    "conv, kernel 3": (methodcaller("conv_grid", 3), lambda ijk: spread(ijk, -1, 1)),
    "conv_transpose, kernel 3": (methodcaller("conv_transpose_grid", 3), lambda ijk: spread(ijk, -1, 1)),
    "conv, kernel 2": (methodcaller("conv_grid", 2), lambda ijk: spread(ijk, -1, 0)),
    "coarsen by 2": (methodcaller("coarsen", 2), lambda ijk: spread(ijk >> 1, 0, 0)),
    "refine by 2": (methodcaller("refine", 2), lambda ijk: spread(ijk * 2, 0, 1)),
}
# The side of the input cube, then fVDB's published milliseconds and megabytes on an RTX PRO 6000.
PUBLISHED = {
    "dual": (512, 2.17, 61.7),
    "conv, kernel 3": (288, 1.68, 15.9),
    "conv_transpose, kernel 3": (288, 1.69, 15.9),
    "conv, kernel 2": (288, 1.64, 12.3),
    "coarsen by 2": (560, 0.99, 44.5),
    "refine by 2": (384, 1.88, 111.8),
    "clip": (562, 5.27, 1620.0),
    "nearest voxels": (494, 56.5, 2930.0),
}


def spread(ijk: Any, low: int, high: int) -> Any:
    """Every voxel plus every offset in a cube, made distinct by sorting one packed key for each."""

    def pack(rows: Any) -> Any:
        return (rows[:, 0].long() << 42) + (rows[:, 1].long() << 21) + rows[:, 2]

    steps = torch.arange(low, high + 1, device=ijk.device)
    keys = torch.unique(pack(ijk + BIAS)[:, None] + pack(torch.cartesian_prod(steps, steps, steps)))
    return torch.stack([((keys >> shift) & (2 * BIAS - 1)).int() - BIAS for shift in (42, 21, 0)], dim=1)


@wp.kernel
def scatter_points(side: float, points: wp.array2d[float]):
    state = wp.rand_init(0, wp.tid())
    for axis in range(3):
        points[wp.tid(), axis] = wp.randf(state) * side


def compare(ours: Callable[[], wv.Grid], peer: Callable[[Any], Any], listed: Callable[[], wp.array]) -> Row:
    row: Row = {"ms": milliseconds(ours)}
    peak, result = peak_bytes(ours)
    row = {"voxels out": result.num_voxels, **row, "peak MB": peak / 1e6 or None, "result MB": result.nbytes / 1e6}
    if HAS_TORCH:
        rows = wp.to_torch(listed())
        if rows.is_cuda:
            wp.synchronize()
            torch.cuda.reset_peak_memory_stats()
        count = len(peer(rows))
        if count != result.num_voxels:
            raise AssertionError(f"PyTorch has {count:,} voxels and warpvdb has {result.num_voxels:,}")
        row["PyTorch ms"] = milliseconds(partial(peer, rows), seconds=0.1)
        if rows.is_cuda:
            row["PyTorch peak MB"] = torch.cuda.max_memory_allocated() / 1e6
            torch.cuda.empty_cache()
    return row


def on_cube(name: str, side: int) -> Row:
    if name == "nearest voxels":
        points = wp.empty((side**3, 3), dtype=float)
        wp.launch(scatter_points, side**3, (float(side), points))
        ours = partial(wv.Grid.from_nearest_voxels, points, 1.0)
        return compare(ours, lambda p: spread(p.floor().int(), 0, 1), lambda: points)
    cube = wv.Grid.from_box(side)
    if name == "clip":
        low, high = side // 4, side // 4 + side // 2 - 1
        return compare(partial(cube.clip, low, high), lambda ijk: ijk[((ijk >= low) & (ijk <= high)).all(1)], cube.ijk)
    return compare(partial(OPERATIONS[name][0], cube), OPERATIONS[name][1], cube.ijk)


def cubes(chosen: argparse.Namespace, shrink: int) -> None:
    rows = []
    for name, (side, fvdb_ms, fvdb_mb) in PUBLISHED.items():
        published = {"fVDB ms": fvdb_ms, "fVDB peak MB": fvdb_mb} if shrink == 1 else {}
        rows.append({"operation": name, **on_cube(name, side // shrink), **published})
    method = (
        "Solid cubes; nearest voxels takes one uniform random point for each voxel of its cube, in random order. "
        "Peaks leave out the input. fVDB's figures are its published ones on an RTX PRO 6000, for about as many "
        "voxels out; they were not measured here."
    )
    report(chosen, "grid-cubes", "Grid operations on cubes", method, rows)


def shells(chosen: argparse.Namespace, shrink: int) -> None:
    rows = []
    for name, resolution in (("bunny", 1024 // shrink), ("armadillo", 2048 // shrink)):
        if not (path := chosen.meshes / f"{name}.ply").exists():
            continue
        mesh = wv.load_mesh(path)
        build = partial(wv.Grid.from_mesh, mesh, np.ptp(mesh.bounds, axis=0).max() / resolution)
        shell = build()
        label = {"shell": f"{name} at {resolution}, {shell.num_leaves:,} leaves"}
        for operation, (ours, peer) in OPERATIONS.items():
            rows.append({**label, "operation": operation, **compare(partial(ours, shell), peer, shell.ijk)})
        others = {"from_mesh": build, "fill_holes": shell.fill_holes, "dilate, 6": partial(shell.dilate, 1, 6)}
        for operation, work in others.items():
            rows.append({**label, "operation": operation, "voxels out": work().num_voxels, "ms": milliseconds(work)})
        rows.append({**label, "operation": "components", "ms": milliseconds(shell.components)})
    report(chosen, "grid-shells", "Grid operations on thin shells", "The voxels that a mesh touches.", rows)


def batches(chosen: argparse.Namespace) -> None:
    radius = np.linalg.norm(np.indices((64, 64, 64)) - 31.6, axis=0)
    sphere = np.argwhere(np.abs(radius - 28.5) < 0.5)[:10_000]
    one = wv.Grid.from_ijk(sphere)
    many = wv.Grid.concat([one] * 256).translate(np.random.default_rng(0).integers(-500, 500, (256, 3)))
    rows = []
    for name, (ours, _) in OPERATIONS.items():
        alone, together = milliseconds(partial(ours, one)), milliseconds(partial(ours, many))
        rows.append({"operation": name, "one grid ms": alone, "256 grids ms": together, "ratio": together / alone})
    method = f"Each grid is {one.num_voxels:,} voxels of a sphere's shell, at its own offset."
    report(chosen, "grid-batches", "A batch of grids", method, rows)


def factors(chosen: argparse.Namespace, shrink: int) -> None:
    """Inputs are sized so that every factor makes the same box."""
    rows = []
    for name, side, call in [
        ("refine", 768, lambda grid, factor: grid.refine(factor)),
        ("conv_transpose, kernel 3", 768, lambda grid, factor: grid.conv_transpose_grid(3, factor)),
        ("coarsen", 288, lambda grid, factor: grid.coarsen(factor)),
        ("conv, kernel 3", 288, lambda grid, factor: grid.conv_grid(3, factor)),
    ]:
        for factor in (2, 3, (1, 2, 3)):
            out = np.full(3, side // shrink)
            work = partial(call, wv.Grid.from_box(out // factor if side == 768 else out * factor), factor)
            time, leaves = milliseconds(work), work().num_leaves
            if factor == 2:
                base = time / leaves
            row = {"operation": name, "factor": str(factor), "leaves out": leaves, "ms": time}
            rows.append({**row, "time for each leaf, over factor 2": time / leaves / base})
    report(chosen, "grid-factors", "Odd factors and strides", "Every factor makes about the same solid box.", rows)


def huge(chosen: argparse.Namespace, shrink: int) -> None:
    box = wv.Grid.from_box(2048 // shrink)
    rows = []
    for name, work in (("from_box", partial(wv.Grid.from_box, 2048 // shrink)), ("dual", box.dual)):
        time, (peak, result) = milliseconds(work), peak_bytes(work)
        sizes = {"peak MB": peak / 1e6 or None, "result MB": result.nbytes / 1e6}
        rows.append({"operation": name, "voxels out": result.num_voxels, "ms": time, **sizes})
    report(chosen, "grid-huge", f"A box of {2048 // shrink}³ voxels", "One solid box.", rows)


def main() -> None:
    chosen = options(__doc__)
    shrink = 16 if chosen.quick else 1 if chosen.device.is_cuda else 4
    if not HAS_TORCH:
        print("PyTorch is not installed, so its columns are left out.")
    batches(chosen)
    factors(chosen, shrink)
    cubes(chosen, shrink)
    shells(chosen, shrink)
    huge(chosen, shrink)


if __name__ == "__main__":
    main()
