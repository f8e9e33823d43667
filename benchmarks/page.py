"""Writes docs/benchmarks.md and its plot from the tables in benchmarks/results."""

import json
from typing import Any

from benchmarks import harness

RESULTS = harness.ROOT / "benchmarks" / "results"
SECTIONS = {
    "The pipeline": ("pipeline-cuda", "pipeline-cpu", "pipeline-"),
    "Real and hostile input": ("real", "growth"),
    "The CPU": ("peers", "cores", "first-run"),
    "Surfaces": ("promises", "finished", "textures"),
    "Training data": ("training",),
    "Colliders": ("colliders",),
    "Points, depth and rays": ("points", "depth", "rays"),
    "Files": ("reading",),
    "Simplifying": ("simplify",),
    "Grids": ("grid",),
    "Queries": ("quer", "bvh", "flood", "hash"),
    "Fields": ("field",),
    "Dataset runs and the command line": ("",),
}

_MEDIAN = "the median of each column"
# The job, its peer, the table, some values that pick the row, and the column with the ratio.
HEADLINES = (
    ("Remesh real files at 512, the median", "stock Warp", "real-cuda", {_MEDIAN}, "times faster"),
    ("Remesh real files at 256, the median", "OpenVDB", "real-cpu", {_MEDIAN}, "times faster"),
    ("Remesh the armadillo at 2048", "stock Warp", "pipeline-cuda", {"armadillo", 2048}, "times faster"),
    ("The armadillo's distances at 512", "MeshLib", "peers-cpu", {"mesh_to_sdf", 512}, "times the faster peer"),
    ("Convex parts, the median", "cuacd", "colliders-cuda", {_MEDIAN}, "times faster"),
    ("Convex parts, the median", "CoACD", "colliders-cpu", {_MEDIAN}, "times faster"),
    ("A million signed distances", "Warp's own", "queries-cuda", {"signed distance"}, "speed-up"),
    ("A million rays on a mesh", "Warp's own", "queries-cuda", {"ray"}, "speed-up"),
)

INTRODUCTION = """# Benchmarks

{headlines}

![Time against output size](pictures/benchmarks.png)

## Method

`python -m benchmarks` reruns everything for the current device and rewrites this page; `--device cpu` does so for the
CPU. Tables of the other device stay as they are in `benchmarks/results`. One script runs alone as, say,
`python -m benchmarks.grids`. The scripts need the `benchmark` extra, the test models in `--meshes`, and the real files
in a folder `real` beside it. The armadillo and the bunny are from the Stanford 3D Scanning Repository. OpenVDB is found
through `WARPVDB_OPENVDB_PYTHON`.

Times are medians of wall time, after a warm-up, with the GPU waited for and its memory pool allowed to keep what it
has. Peak memory is the pool's high-water mark, so it counts the scratch of Warp's native sort and scan. Below about
5 ms the host rules, not the GPU. The GPU hosts were shared virtual machines whose Python differed threefold in speed,
and such times twofold; the first table says which kind ran it. The two CPU cores were shared too, and repeats there
differ by up to a half. On the CPU, Warp's own launches use one core, and so do the stock baselines.
"""


def headlines(tables: dict[str, Any]) -> str:
    rows = []
    for job, peer, name, values, column in HEADLINES:
        if table := tables.get(name):
            row = next(row for row in table["rows"] if values <= set(row.values()))
            rows.append({"job": job, "on": table["hardware"], "beside": peer, "times faster": row[column]})
    return harness.markdown(rows)


def plot(tables: dict[str, Any]) -> None:
    from matplotlib.figure import Figure

    figure = Figure((7, 3.8), layout="constrained")
    axes, table = figure.subplots(), tables["pipeline-cuda"]
    for mesh, color in (("armadillo", "C0"), ("bunny", "C1")):
        rows = [row for row in table["rows"] if row["mesh"] == mesh]
        for column, style, label in (("ms", "o-", "warpvdb"), ("stock ms", "s--", "stock Warp")):
            faces, times = [row["faces out"] for row in rows], [row[column] for row in rows]
            axes.loglog(faces, times, style, color=color, label=f"{label}, {mesh}")
    axes.set(xlabel="faces out", ylabel="ms", title=f"Mesh to closed surface, {table['hardware']}")
    axes.grid(alpha=0.3)
    axes.legend()
    figure.savefig(harness.ROOT / "docs" / "pictures" / "benchmarks.png", dpi=100)


def write_page() -> None:
    tables = {path.stem: json.loads(path.read_text(encoding="utf-8")) for path in sorted(RESULTS.glob("*.json"))}
    plot(tables)
    parts = [INTRODUCTION.format(headlines=headlines(tables))]
    for section, prefixes in SECTIONS.items():
        names = dict.fromkeys(name for prefix in prefixes for name in tables if name.startswith(prefix))
        parts += [f"## {section}\n"] * bool(names)
        for table in map(tables.pop, names):
            heading = f"### {table['title']} ({table['hardware']}, Warp {table['warp']})"
            parts.append(f"{heading}\n\n{table['method']}\n\n{harness.markdown(table['rows'])}\n")
    (harness.ROOT / "docs" / "benchmarks.md").write_text("\n".join(parts), encoding="utf-8")


if __name__ == "__main__":
    write_page()
