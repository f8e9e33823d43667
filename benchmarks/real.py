"""The main job on files as people have them: on the CPU beside OpenVDB, and on a GPU beside stock Warp."""

import argparse
import statistics
from collections.abc import Iterator
from functools import partial
from typing import Any

import warp as wp

import warpvdb as wv
from benchmarks import harness, peers
from benchmarks.stock import stock_surface


def peer_milliseconds(mesh: wv.Mesh, resolution: int) -> float | None:
    if mesh.device.is_cuda:
        vertices = wp.array(mesh.numpy()[0], dtype=wp.vec3)
        return harness.milliseconds(
            partial(stock_surface, vertices, mesh.faces.flatten(), mesh.bounds, resolution), 0.05
        )
    if peers.OPENVDB_PYTHON:
        return 1e3 * float(peers.run_openvdb(*mesh.numpy(), resolution, 3)["seconds"][1])
    return None


def each_file(chosen: argparse.Namespace, resolution: int, peer: str) -> Iterator[dict[str, Any]]:
    paths = sorted((chosen.meshes.parent / "real").glob("*/*.*"))
    for path in paths[::13] if chosen.quick else paths:
        mesh = wv.load_mesh(path)
        ours = harness.milliseconds(partial(wv.remesh, mesh, resolution), 0.2)
        row = {"file": f"{path.parent.name}/{path.name}", "faces in": mesh.num_faces, "ms": ours}
        theirs = peer_milliseconds(mesh, resolution)
        yield row if theirs is None else row | {f"{peer} ms": theirs, "times faster": theirs / ours}


def summary(rows: list[dict[str, Any]], peer: str) -> Iterator[dict[str, Any]]:
    columns = [name for name in ("ms", f"{peer} ms", "times faster") if name in rows[0]]
    total = {name: sum(row[name] for row in rows) for name in columns[:2]}
    ratio = {"times faster": total[f"{peer} ms"] / total["ms"]} if len(columns) > 1 else {}
    yield {"file": f"all {len(rows)}", "faces in": sum(row["faces in"] for row in rows), **total, **ratio}
    yield {
        "file": "the median of each column",
        **{name: statistics.median(row[name] for row in rows) for name in columns},
    }


def main() -> None:
    chosen = harness.options(__doc__)
    resolution = 32 if chosen.quick else 512 if chosen.device.is_cuda else 256
    peer = "stock" if chosen.device.is_cuda else "OpenVDB"
    rows = sorted(each_file(chosen, resolution, peer), key=lambda row: -row["ms"])
    method = (
        f"Median of warm calls of `remesh` with default options at resolution {resolution}, the slowest file first. "
        "They are downloads, furniture, game assets, glTF samples, printer and robot parts, and research models."
    )
    harness.report(chosen, "real", "Real files", method, [*summary(rows, peer), *rows])


if __name__ == "__main__":
    main()
