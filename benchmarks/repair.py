"""Exact repair on real files, beside MeshLib's local repair and Manifold's union; and how its cost grows."""

import argparse
import importlib.util
import multiprocessing
import re
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import numpy as np
import trimesh
import warp as wp

import warpvdb as wv
from benchmarks import harness, peers
from benchmarks.harness import Row
from benchmarks.real import welded

_PEER_SECONDS = 20
_NEAR = 1e-5  # of the longest side


def with_meshlib(vertices: np.ndarray, faces: np.ndarray) -> peers.Arrays:
    from meshlib import mrmeshnumpy, mrmeshpy

    mesh = peers.meshlib_mesh(vertices, faces)
    mrmeshpy.fillHoles(mesh, mesh.topology.findHoleRepresentiveEdges())
    mrmeshpy.localFixSelfIntersections(mesh, mrmeshpy.SelfIntersections.Settings())
    mesh.pack()
    return mrmeshnumpy.getNumpyVerts(mesh), mrmeshnumpy.getNumpyFaces(mesh.topology)


def with_manifold(vertices: np.ndarray, faces: np.ndarray) -> peers.Arrays:
    import manifold3d

    whole = manifold3d.Manifold(manifold3d.Mesh(vertices.astype(np.float32), faces.astype(np.uint32)))
    made = manifold3d.Manifold.batch_boolean(whole.decompose(), manifold3d.OpType.Add).to_mesh()
    return np.array(made.vert_properties[:, :3]), np.array(made.tri_verts)


PEERS = {"MeshLib": ("meshlib", with_meshlib), "Manifold": ("manifold3d", with_manifold)}


def is_sound(mesh: wv.Mesh) -> bool:
    found = mesh.inspect()
    flawless = found.closed and found.manifold and found.oriented and found.volume > 0
    if not flawless or found.degenerate_faces or found.duplicate_vertices or found.duplicate_faces:
        return False
    if not peers.HAS_MESHLIB:
        return not mesh.self_intersections().shape[0]
    from meshlib import mrmeshpy

    return not len(mrmeshpy.findSelfCollidingTriangles(peers.meshlib_mesh(*mesh.numpy())))


def is_right(source: wv.Mesh, made: wv.Mesh, volume: float) -> bool:
    """Sound, with the input on it or inside it, and the volume of our own result."""
    if not made.num_faces or not is_sound(made):
        return False
    outside = wv.BVH(made).signed_distance(source.sample_surface(4000).points).distance.numpy()
    lost = (outside > 200 * _NEAR * np.ptp(source.bounds, axis=0).max()).mean()
    return bool(lost <= 0.001 and abs(made.inspect().volume / volume - 1) < 0.1)


def _timed_peer(tool: Callable[..., peers.Arrays], arrays: peers.Arrays) -> tuple[float, peers.Arrays]:
    return harness.milliseconds(partial(tool, *arrays), 0.05, 3), tool(*arrays)


class _PeerProcess:
    """A peer may crash or hang on a dirty file, so it runs in a process that can be replaced."""

    def __init__(self) -> None:
        self._pool = multiprocessing.get_context("spawn").Pool(1)

    def run(self, tool: Callable[..., peers.Arrays], arrays: peers.Arrays) -> tuple[float, peers.Arrays] | None:
        try:
            return self._pool.apply_async(_timed_peer, (tool, arrays)).get(_PEER_SECONDS)
        except multiprocessing.TimeoutError:
            self._pool.terminate()
            self._pool = multiprocessing.get_context("spawn").Pool(1)
        except Exception:  # each peer has its own error for a mesh that it refuses
            pass
        return None


def real_files(chosen: argparse.Namespace) -> list[Path]:
    paths = [
        *sorted((chosen.meshes.parent / "real").glob("*/*.*")),
        *sorted((chosen.meshes.parent / "more").glob("*-*")),
    ]
    return paths[::13] if chosen.quick else paths


def each_file(chosen: argparse.Namespace) -> Iterator[Row]:
    tools = {name: tool for name, (module, tool) in PEERS.items() if importlib.util.find_spec(module)}
    process = _PeerProcess()
    for path in real_files(chosen):
        mesh = wv.Mesh(*wv.load_mesh(path).numpy())
        made = wv.repair(mesh)
        volume = made.inspect().volume
        row: Row = {"file": path.name, "faces in": mesh.num_faces, "faces out": made.num_faces}
        row |= {"ms": harness.milliseconds(partial(wv.repair, mesh), 0.05, 3), "right": is_right(mesh, made, volume)}
        for name, tool in tools.items() if chosen.device.is_cpu else ():
            answer = process.run(tool, welded(mesh))
            row[f"{name} right"] = bool(answer and len(answer[1][1]) and is_right(mesh, wv.Mesh(*answer[1]), volume))
            row[f"{name} ms"] = answer and answer[0]
        yield row


def overview(rows: list[Row]) -> Iterator[Row]:
    ours = [row["ms"] for row in rows]
    yield {
        "tool": "warpvdb",
        "files right": f"{sum(row['right'] for row in rows)} of {len(rows)}",
        "median ms": float(np.median(ours)),
        "longest ms": max(ours),
        "faces out over in, median": float(np.median([row["faces out"] / row["faces in"] for row in rows])),
    }
    for name in (name for name in PEERS if f"{name} right" in rows[0]):
        right = [row for row in rows if row[f"{name} right"]]
        yield {
            "tool": name,
            "files right": f"{len(right)} of {len(rows)}",
            "median ms": float(np.median([row[f"{name} ms"] for row in rows if row[f"{name} ms"]])),
            "our time over its, where it is right": float(np.median([row["ms"] / row[f"{name} ms"] for row in right])),
        }


def in_a_list(chosen: argparse.Namespace, rows: list[Row]) -> Iterator[Row]:
    """`rows` are those of `each_file`."""
    meshes = [wv.Mesh(*wv.load_mesh(path).numpy()) for path in real_files(chosen)]
    middle = sorted(range(len(rows)), key=lambda number: rows[number]["ms"])[len(rows) // 4 : -(len(rows) // 4) or None]
    for name, numbers in (("all the files", range(len(rows))), ("the middle half, by time alone", middle)):
        given = [meshes[number] for number in numbers]
        each = harness.milliseconds(partial(wv.repair, given), 0.5, 5) / len(given)
        alone = float(np.mean([rows[number]["ms"] for number in numbers]))
        unset = harness.with_default_pool(partial(wv.repair, given))["ms, default pool"] / len(given)
        yield {"list": name, "meshes": len(given), "ms each": each, "ms each, default pool": unset, "ms alone": alone}


def _balls(sections: int) -> trimesh.Trimesh:
    ball = trimesh.creation.uv_sphere(count=(sections, sections))
    ball.update_faces(ball.triangles_center[:, 0] > -0.98)
    return trimesh.util.concatenate([ball, ball.copy().apply_translation((0.9, 0.3, 0.2))])


def _pegs(across: int) -> trimesh.Trimesh:
    peg = trimesh.creation.cylinder(0.3, 2, sections=12)
    pegs = [peg.copy().apply_translation((x, y, 0)) for x in range(across) for y in range(across)]
    return trimesh.util.concatenate([trimesh.creation.box(bounds=[(-1, -1, -0.2), (across, across, 0.2)]), *pegs])


def _peak_resident_bytes() -> int:
    return 1024 * int(re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0])


def _measured(device: str, shape: Callable[[int], trimesh.Trimesh], size: int) -> Row:
    """In a process of its own, whose peak memory is that of this one job."""
    wp.config.log_level = wp.LOG_WARNING
    wp.set_device(device)
    wv.repair(shape(12))
    mesh = shape(size)
    work = partial(wv.repair, wv.Mesh(mesh.vertices, mesh.faces))
    Path("/proc/self/clear_refs").write_text("5")  # Linux then counts the peak from here
    before = _peak_resident_bytes()
    peak = harness.peak_bytes(work)[0] or _peak_resident_bytes() - before
    return {"faces in": len(mesh.faces), "ms": harness.milliseconds(work, 0.1, 3), "MB": peak / 1e6}


def growth(chosen: argparse.Namespace) -> Iterator[Row]:
    cases = {"two open balls": (_balls, 100, 316), "pegs through a plate": (_pegs, 25, 79)}
    for name, (shape, *sizes) in cases.items():
        with multiprocessing.get_context("spawn").Pool(1, maxtasksperchild=1) as pool:
            sizes = [size // 5 if chosen.quick else size for size in sizes]
            small, large = (pool.apply(_measured, (chosen.device.alias, shape, size)) for size in sizes)
        ratios = {f"{column}, times": large[column] / max(small[column], 1e-9) for column in ("faces in", "ms", "MB")}
        yield {"input": name, **large, **ratios}


def main() -> None:
    chosen = harness.options(__doc__)
    rows = list(each_file(chosen))
    method = (
        "Median of warm calls of `repair` with default options, on the real files and the further ones. A result is "
        "right if it is closed, manifold and free of crossings, leaves under 0.1% of the input outside, and has our "
        "volume to 10%. MeshLib fills holes and fixes crossings locally, and Manifold unites the shells. Each gets a "
        f"welded mesh and {_PEER_SECONDS} s."
    )
    harness.report(chosen, "repair", "Real files", method, list(overview(rows)))
    harness.report(chosen, "repair-files", "Repair, file by file", method, rows)
    if chosen.device.is_cuda:  # the CPU takes only tiny meshes together
        method = "One call of `repair` for a list of those files, and the mean of their times alone."
        harness.report(chosen, "repair-lists", "A list", method, list(in_a_list(chosen, rows)))
    method = "Each input at two sizes, of which the larger is shown. Memory is what the job adds to the peak."
    harness.report(chosen, "repair-growth", "Ten times the faces", method, list(growth(chosen)))


if __name__ == "__main__":
    main()
