"""Convex parts beside CoACD on the CPU and cuacd on a GPU, with as many parts as the peer made."""

import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
import warp as wp
from scipy.spatial import ConvexHull

import warpvdb as wv
from benchmarks import harness
from benchmarks.harness import Row
from warpvdb._runtime.devices import cpu_threads

CLOSED = ["armadillo.ply", "cow.ply", "fandisk.ply", "rocker-arm.ply", "spot.ply"]
REAL = [
    "furniture/Kettle.obj",
    "furniture/table.off",
    "game/armchair_pillows.obj",
    "game/chair_A.obj",
    "game/cup.obj",
    "gltf/CesiumMan.glb",
    "gltf/Duck.glb",
    "print/extruder-cover.stl",
    "robot/link_2.stl",
    "robot/link_7.obj",
]


def coacd_parts(vertices: np.ndarray, faces: np.ndarray) -> tuple[list[np.ndarray], float]:
    import coacd

    coacd.set_log_level("error")
    start = time.perf_counter()
    parts = coacd.run_coacd(coacd.Mesh(vertices, faces))
    return [points for points, _ in parts], 1e3 * (time.perf_counter() - start)


def cuacd_parts(context: object, vertices: np.ndarray, faces: np.ndarray) -> tuple[list[np.ndarray], float]:
    """With the steps and defaults of its command."""

    def run() -> list[np.ndarray]:
        points, triangles = vertices.astype(np.float32), faces
        if context.check_mesh(points, triangles)["needs_remesh"]:
            points, triangles = context.preprocess(points, triangles, resolution=64)
        center, scale = (points.min(axis=0) + points.max(axis=0)) / 2, np.ptp(points, axis=0).max() / 2
        options = {"width": 30, "n_concave_edges": 16, "decompose_components": True, "merge_hulls": True}
        return [
            part[2] * scale + center
            for part in context.lookahead_decompose((points - center) / scale, triangles, **options)
        ]

    start = time.perf_counter()
    return run(), 1e3 * (time.perf_counter() - start)


class Judge:
    """Random points, and which lie in the solid: a closed mesh's own, or that of a fine fitted surface."""

    def __init__(self, mesh: wv.Mesh, resolution: int, count: int) -> None:
        low, high = mesh.bounds
        self.points = low + (high - low) * np.random.default_rng(0).uniform(-0.05, 1.05, (count, 3))
        if not ((found := mesh.inspect()).closed and found.manifold and found.oriented):
            mesh = wv.remesh(mesh, resolution, method="fitted")
        self.inside = wv.BVH(mesh).winding_number(self.points).numpy() > 0.5

    def _rows_within(self, points: np.ndarray) -> np.ndarray:
        planes = ConvexHull(points, qhull_options="QJ").equations
        rows = np.arange(len(self.points))
        for axis in range(3):
            along = self.points[rows, axis]
            rows = rows[(along >= points[:, axis].min()) & (along <= points[:, axis].max())]
        for some in np.array_split(planes, len(planes) // 16 + 1):
            rows = rows[(np.einsum("pk,fk->pf", self.points[rows], some[:, :3]) + some[:, 3] <= 0).all(axis=1)]
        return rows

    def percents(self, parts: list[np.ndarray]) -> tuple[float, float]:
        """The excess and what is left uncovered."""
        covered = np.zeros(len(self.points), bool)
        with ThreadPoolExecutor(cpu_threads()) as pool:
            covered[np.concatenate(list(pool.map(self._rows_within, parts)))] = True
        solid = self.inside.sum() / 100
        return float((covered & ~self.inside).sum() / solid), float((self.inside & ~covered).sum() / solid)


def rows(paths: list[Path], quick: bool) -> Iterator[Row]:
    peer_parts, pool = coacd_parts, 0
    if (device := wp.get_device()).is_cuda:
        import cuacd

        free = device.free_memory
        peer_parts, pool = partial(cuacd_parts, cuacd.Context()), free - device.free_memory
        peer_parts(*wv.load_mesh(paths[-1]).numpy())  # a warm-up
    for path in paths:
        mesh = wv.load_mesh(path)
        judge = Judge(mesh, 64 if quick else 256, 20_000 if quick else 300_000)
        try:
            theirs, their_ms = peer_parts(*mesh.numpy())
        except RuntimeError as error:
            print(f"the peer failed on {path.name}: {error}")
            continue
        their_excess, their_lost = judge.percents(theirs)
        row: Row = {
            "mesh": path.name,
            "parts": len(theirs),
            "peer's excess %": their_excess,
            "peer's uncovered %": their_lost,
        }
        for vertices in (256, 64):
            work = partial(wv.convex_parts, mesh, len(theirs), max_vertices=vertices)
            peak, parts = harness.peak_bytes(work)
            excess, lost = judge.percents([part.numpy()[0] for part in parts])
            row |= {f"excess % at {vertices}": excess, f"uncovered % at {vertices}": lost}
        row["excess at 256 / peer's"] = row["excess % at 256"] / max(their_excess, 0.01)
        ours = harness.milliseconds(work, most=2)
        row |= {"ms": ours, "peer's ms": their_ms, "times faster": their_ms / ours}
        yield row | ({"MB": peak / 1e6, "peer's pool, MB": pool / 1e6} if pool else {})


def main() -> None:
    chosen = harness.options(__doc__)
    paths = [chosen.meshes / name for name in CLOSED] + [chosen.meshes.parent / "real" / name for name in REAL]
    found = list(rows(paths[9:10] if chosen.quick else paths, chosen.quick))
    method = (
        "The peer is CoACD on the CPU and cuacd on the GPU, with default options, on five clean models and ten real "
        "files. `convex_parts` gets as many parts as the peer made, with at most 256 or 64 vertices each; times are "
        "for 64. Excess is the parts' volume outside the solid, as a share of the solid, by 300,000 random points. The "
        "solid is a closed input's own, and otherwise its fitted surface at resolution 256."
    )
    method += " cuacd's pool is what it reserves, not what it uses." * chosen.device.is_cuda
    harness.report(chosen, "colliders", "Convex parts", method, [*harness.summary(found), *found])


if __name__ == "__main__":
    main()
