"""Writes docs/benchmarks.md and its plot from benchmarks/results. Given names of tables, it prints those whole."""

import json
import re
import sys
from typing import NamedTuple

from benchmarks import harness
from benchmarks.harness import MEDIAN, WORST, Row

RESULTS = harness.ROOT / "benchmarks" / "results"


class Table(NamedTuple):
    title: str
    method: str
    hardware: str
    warp: str
    rows: list[Row]

    @property
    def device(self) -> str:
        """As in "H100" or "2 cores"."""
        return self.hardware.split()[1] if self.hardware.startswith("NVIDIA") else self.hardware.rpartition(", ")[2]

    def holding(self, *values: object) -> list[Row]:
        return [row for row in self.rows if set(values) <= set(row.values())]


# The page's tables by section. After a name come the values that pick its rows: any one will do.
SECTIONS: dict[str, list[tuple[object, ...]]] = {
    "Mesh to closed surface": [
        ("real", "all 52", MEDIAN, WORST),
        ("pipeline", "armadillo"),
        ("peers", 512),
        ("pipeline-real-list",),
        ("pipeline-dirty", 1024),
        ("pipeline-scaling",),
        ("fields-large",),
        ("growth",),
        ("cores", 256),
    ],
    "The command": [("first-run",), ("datasets-whole-process",), ("datasets-throughput",)],
    "Surfaces": [
        ("promises", "**all promises kept**"),
        ("finished-thin", "marching", "fitted"),
        ("finished-prints",),
        ("textures",),
    ],
    "Repair": [("repair",), ("repair-growth",)],
    "Simplifying": [("lod-pictures",), ("lod-budgets",), ("simplify-peers", "armadillo")],
    "Training data": [("training-dual-grids",), ("training-samples",), ("training-folders",)],
    "Colliders": [("colliders", MEDIAN, WORST)],
    "Points, depth and rays": [
        ("points", "armadillo (genus 0)"),
        ("scans", MEDIAN, WORST),
        ("depth-fusion", "armadillo"),
        ("rays", "armadillo"),
    ],
    "Grids, fields and queries": [("functions",), ("grid-cubes",), ("fields-operations",), ("queries", "armadillo")],
    "Files": [("reading",)],
}

# The job, its peer, the table, the values that pick its one row, and the column with the ratio.
HEADLINES = (
    ("Remesh real files at 512, the median", "stock Warp", "real-cuda", [MEDIAN], "times faster"),
    ("The same, the worst file", "stock Warp", "real-cuda", [WORST], "times faster"),
    ("Remesh the armadillo at 2048", "stock Warp", "pipeline-cuda", ["armadillo", 2048], "times faster"),
    ("Remesh real files at 256, the median", "OpenVDB or MeshLib", "real-cpu", [MEDIAN], "times faster"),
    ("The same, the worst file", "OpenVDB or MeshLib", "real-cpu", [WORST], "times faster"),
    ("Convex parts, the median", "cuacd", "colliders-cuda", [MEDIAN], "times faster"),
    ("Convex parts, the median", "CoACD", "colliders-cpu", [MEDIAN], "times faster"),
    ("A surface from points", "Open3D", "points-cpu", ["armadillo (genus 0)", "given"], "times Open3D's speed"),
    ("A million signed distances", "Warp's own", "queries-cuda", ["signed distance"], "speed-up"),
    ("A million rays on a mesh", "Warp's own", "queries-cuda", ["ray"], "speed-up"),
)

INTRODUCTION = """# Benchmarks

{headlines}

![Each real file's time beside the peer's, and time against output size](pictures/benchmarks.png)

## Method

All ran with Warp {warp}, on: {machines}.
Each ratio is to a peer in the same run.

Times are medians of wall time, after a warm-up, with the GPU waited for and its memory pool allowed to keep what it
has. Peak memory is the pool's high-water mark, so it counts the scratch of Warp's native sort and scan. Below about
5 ms the host rules, not the GPU. The GPU hosts were shared virtual machines whose Python differed threefold in speed,
and such times twofold. The two CPU cores were shared too, and repeats there differ up to twofold. On the CPU, Warp's
own launches use one core, and so do the stock baselines.

`python -m benchmarks` reruns everything for the current device, or for `--device cpu`, and rewrites this page. One
script runs alone as, say, `python -m benchmarks.grids`. The scripts need the `benchmark` extra, the test models in
`--meshes`, and the real files in a folder `real` beside it. The armadillo and the bunny are from the Stanford 3D
Scanning Repository. OpenVDB is found through `WARPVDB_OPENVDB_PYTHON`.

This page shows the main rows. `python -m benchmarks.page NAME` prints a table whole, by the name in its heading or by
one of these: {others}.
"""


def saved() -> dict[str, Table]:
    """By file name, the GPU's first."""
    paths = sorted(RESULTS.glob("*.json"), key=lambda path: (path.stem.endswith("-cpu"), path.stem))
    return {path.stem: Table(**json.loads(path.read_text(encoding="utf-8"))) for path in paths}


def name_of(stem: str) -> str:
    return re.sub(r"(-\d+)?-(cpu|cuda)$", "", stem)


def one_method(tables: list[Table]) -> str:
    """What the devices' methods share is said once."""
    sentences = [re.split(r"(?<=\.) ", table.method) for table in tables]
    shared = [sentence for sentence in sentences[0] if all(sentence in each for each in sentences)]
    own = [" ".join(sentence for sentence in each if sentence not in shared) for each in sentences]
    return " ".join(shared + [f"*{table.device}:* {text}" for table, text in zip(tables, own, strict=True) if text])


def section(tables: dict[str, Table], name: str, *values: object) -> str:
    """One table for all devices."""
    found = [table for stem, table in tables.items() if name_of(stem) == name]
    if not found:
        raise SystemExit(f"benchmarks/results has no table named {name}")
    rows = [
        {"on": table.device, **row}
        for table in found
        for row in table.rows
        if not values or set(values) & set(row.values())
    ]
    return f"### {found[0].title} (`{name}`)\n\n{one_method(found)}\n\n{harness.markdown(rows)}\n"


def headlines(tables: dict[str, Table]) -> str:
    rows: list[Row] = []
    for job, peer, stem, values, column in HEADLINES:
        ratio = tables[stem].holding(*values)[0][column]
        rows.append({"job": job, "on": tables[stem].device, "beside": peer, "times faster": ratio})
    return harness.markdown(rows)


def plot(tables: dict[str, Table]) -> None:
    from matplotlib.figure import Figure

    figure = Figure((9, 3.4), layout="constrained")
    files, sizes = figure.subplots(1, 2)
    for stem, peer in (("real-cuda", "stock Warp"), ("real-cpu", "OpenVDB or MeshLib")):
        rows = [row for row in tables[stem].rows if "/" in str(row["file"])]
        ours, theirs = [row["ms"] for row in rows], [row["ms"] * row["times faster"] for row in rows]
        files.loglog(theirs, ours, ".", label=f"{tables[stem].device}, beside {peer}")
    files.axline((10, 10), (100, 100), color="gray", linewidth=0.8, label="equal speed")
    files.set(xlabel="the peer's ms", ylabel="warpvdb's ms", title="Each real file", ylim=(1, 2e4))
    rows = tables["pipeline-cuda"].holding("armadillo")
    for column, style, label in (("ms", "o-", "warpvdb"), ("stock ms", "s--", "stock Warp")):
        sizes.loglog([row["faces out"] for row in rows], [row[column] for row in rows], style, color="C0", label=label)
    sizes.set(xlabel="faces out", ylabel="ms", title=f"The armadillo, {tables['pipeline-cuda'].device}")
    for axes in (files, sizes):
        axes.grid(alpha=0.3)
        axes.legend(fontsize="small", loc="upper left")
    figure.savefig(harness.ROOT / "docs" / "pictures" / "benchmarks.png", dpi=100)


def text(tables: dict[str, Table]) -> str:
    shown = {name for entries in SECTIONS.values() for name, *_ in entries}
    introduction = INTRODUCTION.format(
        headlines=headlines(tables),
        machines="; ".join(dict.fromkeys(table.hardware for table in tables.values())),
        warp=" and ".join(sorted({table.warp for table in tables.values()})),
        others=", ".join(f"`{name}`" for name in sorted(set(map(name_of, tables)) - shown)),
    )
    parts = [introduction]
    for heading, entries in SECTIONS.items():
        parts += [f"## {heading}\n", *(section(tables, *entry) for entry in entries)]
    return "\n".join(parts)


def write_page() -> None:
    plot(tables := saved())
    (harness.ROOT / "docs" / "benchmarks.md").write_text(text(tables), encoding="utf-8")


if __name__ == "__main__":
    if names := sys.argv[1:]:
        print(*(section(saved(), name) for name in names), sep="\n")
    else:
        write_page()
