"""Colliders of the real files, beside CoACD on the CPU and cuacd on a GPU, with as many parts as the peer made.

CoACD takes most of an hour for them. If WARPVDB_PEER_CACHE names a folder, its results are kept there for later runs.
"""

import argparse
import multiprocessing
import os
import statistics
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import warp as wp
from scipy.spatial import ConvexHull

import warpvdb as wv
from benchmarks import harness
from benchmarks.harness import Row
from warpvdb._extensions import READ_MESHES

COACD_SECONDS = 45  # of CPU time for each file
_POINTS = 30_000
_FINE = 1e-3  # of the longest side: a tolerance at which the number of parts decides

PeerResult = tuple[list[np.ndarray], float] | None  # each part's vertices, and the milliseconds


def _run_coacd(vertices: np.ndarray, faces: np.ndarray, result: Path) -> None:
    import resource

    os.environ["OMP_NUM_THREADS"] = "1"
    import coacd

    resource.setrlimit(resource.RLIMIT_CPU, (COACD_SECONDS, COACD_SECONDS))
    coacd.set_log_level("error")
    start = time.process_time()
    parts = coacd.run_coacd(coacd.Mesh(vertices.astype(float), faces))
    np.savez(result, *[points for points, _ in parts], cpu_seconds=time.process_time() - start)


def coacd_parts(cache: Path, name: str, vertices: np.ndarray, faces: np.ndarray) -> PeerResult:
    """In a process of its own, which is stopped at the limit. It then leaves an empty file."""
    result = cache / f"{name.replace('/', '-')}.npz"
    if not result.exists():
        child = multiprocessing.get_context("spawn").Process(target=_run_coacd, args=(vertices, faces, result))
        child.start()
        child.join()
        result.touch()
    if not result.stat().st_size:
        return None
    stored = dict(np.load(result))
    seconds = float(stored.pop("cpu_seconds"))
    return list(stored.values()), 1e3 * seconds


def cuacd_parts(context: object, name: str, vertices: np.ndarray, faces: np.ndarray) -> PeerResult:
    """With the steps and defaults of its command."""
    start = time.perf_counter()
    points = vertices.astype(np.float32)
    try:
        if context.check_mesh(points, faces)["needs_remesh"]:
            points, faces = context.preprocess(points, faces, resolution=64)
        center = (points.min(axis=0) + points.max(axis=0)) / 2
        scale = np.ptp(points, axis=0).max() / 2
        options = {"width": 30, "n_concave_edges": 16, "decompose_components": True, "merge_hulls": True}
        parts = context.lookahead_decompose((points - center) / scale, faces, **options)
    except RuntimeError as error:
        print(f"the peer failed on {name}: {error}")
        return None
    return [part[2] * scale + center for part in parts], 1e3 * (time.perf_counter() - start)


class Judge:
    """Measures anybody's parts against a solid by random points, with none of the collider's own code."""

    def __init__(self, solid: wv.Mesh) -> None:
        self.tree = wv.BVH(solid)
        self.size = np.ptp(solid.bounds, axis=0).max()
        self.volume = solid.inspect().volume
        self.on_surface = solid.sample_surface(_POINTS // 10).points.numpy()

    def figures(self, parts: list[np.ndarray]) -> dict[str, float]:
        """In percent: the error and the farthest that the solid sticks out, of its size; the excess, of its volume."""
        hulls = [ConvexHull(points, qhull_options="QJ") for points in parts]
        rng = np.random.default_rng(0)
        count = max(_POINTS // len(hulls), 300)
        on_faces = np.concatenate([_points_in(hull.points[hull.simplices], count, rng) for hull in hulls])
        within = np.concatenate([_points_in(_tetrahedra(hull), count, rng) for hull in hulls])
        distances = self.tree.signed_distance(np.concatenate([within, on_faces])).distance.numpy()
        outside = distances[: len(within)] > 0
        weights = np.repeat([hull.volume / count for hull in hulls], count)[outside]
        overlaps = sum(_heights(hull, within[outside], boxed=True) <= 0 for hull in hulls)
        bare = np.min([_heights(hull, self.on_surface) for hull in hulls], axis=0).max()
        return {
            "error %": float(100 * max(distances.max(), 0) / self.size),
            "excess %": float(100 * (weights / np.maximum(overlaps, 1)).sum() / self.volume),
            "uncovered %": round(float(100 * max(bare, 0) / self.size), 3),
        }


def _tetrahedra(hull: ConvexHull) -> np.ndarray:
    middle = np.broadcast_to(hull.points[hull.vertices].mean(axis=0), (len(hull.simplices), 1, 3))
    return np.concatenate([hull.points[hull.simplices], middle], axis=1)


def _points_in(simplices: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """Spread evenly over triangles or tetrahedra."""
    edges = simplices[:, 1:] - simplices[:, :1]
    sizes = np.sqrt(np.abs(np.linalg.det(edges @ edges.transpose(0, 2, 1)))) + 1e-300
    chosen = simplices[rng.choice(len(sizes), count, p=sizes / sizes.sum())]
    return np.einsum("pc,pck->pk", rng.dirichlet(np.ones(simplices.shape[1]), count), chosen)


def _heights(hull: ConvexHull, points: np.ndarray, boxed: bool = False) -> np.ndarray:
    """Over the hull's planes. If `boxed`, infinite beyond its box, which is quicker."""
    near = ((points >= hull.min_bound) & (points <= hull.max_bound)).all(axis=1) | (not boxed)
    heights = np.full(len(points), np.inf)
    heights[near] = (points[near] @ hull.equations[:, :3].T + hull.equations[:, 3]).max(axis=1)
    return heights


def timed(work: Callable[[], wv.Collider]) -> tuple[wv.Collider, float]:
    """CPU time on the CPU, as for the peer, and wall time on a GPU."""
    clock = time.perf_counter if wp.get_device().is_cuda else time.process_time
    start = clock()
    return work(), 1e3 * (clock() - start)


def row_for(name: str, mesh: wv.Mesh, peer: Callable[[str, np.ndarray, np.ndarray], PeerResult]) -> Row:
    wv.Collider.from_mesh(mesh, 2)  # loads the kernels that this file's repair needs
    body, ms = timed(partial(wv.Collider.from_mesh, mesh))
    judge = Judge(body.surface)
    row: Row = {"file": name, "default parts": len(body.parts)}
    row |= {"default error %": float(100 * body.error / judge.size), "default ms": ms}
    if not (found := peer(name, *mesh.numpy())):
        return row
    theirs, their_ms = found
    body, ms = timed(partial(wv.Collider.from_mesh, mesh, len(theirs), tolerance=_FINE * judge.size))
    their_figures = judge.figures(theirs)
    row["parts"] = len(theirs)
    for figure, value in judge.figures([part.numpy()[0] for part in body.parts]).items():
        row |= {figure: value, f"peer's {figure}": their_figures[figure]}
    return row | {"ms": ms, "peer's ms": their_ms, "times faster": their_ms / ms}


def main() -> None:
    own = argparse.ArgumentParser(add_help=False)
    own.add_argument("--every", type=int, default=1, metavar="N", help="take only every Nth file")
    chosen = harness.options(__doc__, own)
    paths = sorted(path for path in (chosen.meshes.parent / "real").glob("*/*") if path.suffix.lower() in READ_MESHES)
    paths = [path for path in paths if path.name == "VC.glb"] if chosen.quick else paths[:: chosen.every]
    warm_up = wv.load_mesh(paths[0])
    wv.Collider.from_mesh(warm_up)
    with tempfile.TemporaryDirectory() as folder:
        if chosen.device.is_cuda:
            import cuacd

            peer = partial(cuacd_parts, cuacd.Context())
            peer("the warm-up", *warm_up.numpy())
        else:
            peer = partial(coacd_parts, Path(os.environ.get("WARPVDB_PEER_CACHE", folder)))
        meshes = ((f"{path.parent.name}/{path.name}", wv.Mesh(*wv.load_mesh(path).numpy())) for path in paths)
        report(chosen, [row_for(name, mesh, peer) for name, mesh in meshes])


def report(chosen: argparse.Namespace, found: list[Row]) -> None:
    compared = [row for row in found if "parts" in row]
    median, worst = harness.summary(compared)
    for column in ("default parts", "default error %", "default ms"):
        median[column] = statistics.median(row[column] for row in found)
        worst[column] = max(row[column] for row in found)
    method = (
        "The first three figures are `Collider.from_mesh` with default options, on real files. The others are "
        "for the files that the peer finished with its default options: CoACD on the CPU, and cuacd on the GPU. We get "
        "as many parts as it made, of at most 64 vertices, and a tolerance of a thousandth of the size. All parts are "
        f"judged against the repaired mesh by {_POINTS:,} random points on them and as many in them. The error is the "
        "farthest that they reach from it and uncovered the farthest that it sticks out, as shares of its longest "
        "side; excess is their volume outside it, as a share of its own. Our times include the repair."
    )
    if chosen.every > 1:
        method += f" One file in {chosen.every} was taken, in the order of their names."
    if chosen.device.is_cuda:
        method += f" cuacd finished {len(compared)} of {len(found)} files. GPU times are wall times."
    else:
        method += (
            f" CoACD finished {len(compared)} of {len(found)} files within {COACD_SECONDS} s each, so the CPU's "
            "comparison leaves out the hardest. CPU times are summed over the cores."
        )
    harness.report(chosen, "colliders", "Convex parts", method, [median, worst, *found])


if __name__ == "__main__":
    main()
