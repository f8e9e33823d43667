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


class Shown(NamedTuple):
    """What the page shows of a table."""

    name: str
    rows: tuple[object, ...] = ()  # those that hold any of these values; by default all
    without: tuple[str, ...] = ()  # columns


_BOTH = MEDIAN, WORST
_SHORT_NAMES = {MEDIAN: "median", WORST: "worst"}
_WIDEST = 7  # columns; a wider table of fewer rows is turned on its side

SECTIONS = {
    "Surfaces": [
        Shown("jobs"),
        Shown("real", _BOTH, ("faces in",)),
        Shown("pipeline", ("armadillo",), ("mesh", "peak / result", "ms, default pool", "stock ms")),
        Shown("fields-large", (), ("resolution", "ms")),
        Shown("promises", ("**all promises kept**",), ("case",)),
    ],
    "The command": [Shown("datasets-throughput", (), ("read %", "compute %", "write %")), Shown("first-run")],
    "Repair": [Shown("repair"), Shown("repair-lists", (), ("ms each",))],
    "Simplifying": [Shown("lod-pictures")],
    "Colliders": [Shown("colliders", _BOTH)],
    "Points": [Shown("scans", _BOTH)],
    "Grids and queries": [
        Shown("grid-cubes", (), ("result MB", "PyTorch peak MB", "fVDB peak MB")),
        Shown("queries", (1_000_000, 100_000), ("count", "Warp ms", "same answer")),
    ],
}

INTRODUCTION = """# Benchmarks

Each ratio is to a peer in the same run. The *real files* are 52 downloads, game assets, glTF samples, printer and
robot parts and research models, as people saved them. Some tables add 14 *further* ones. The armadillo and the bunny
are from the Stanford 3D Scanning Repository. *Stock Warp* is its winding-number query feeding its sparse marching
cubes.

Times are wall times after a warm-up, with Warp {warp}. Unless a table says otherwise, a GPU's pool may keep its
memory between calls. The machines were shared: {machines}.
Repeats differ up to twofold, because a job of a few milliseconds waits for the host and not for the GPU.

![Each real file's time beside the peer's, and time against output size](pictures/benchmarks.png)
"""

ENDING = """## The other tables

`python -m benchmarks.page NAME` prints any table whole, with its method. The others are {others}.

`python -m benchmarks` reruns everything for the current device and rewrites this page; `python -m benchmarks.jobs`
runs one script. They need the extra `benchmark`, the test models in `--meshes`, and the real files in a folder `real`
beside that. OpenVDB is found through `WARPVDB_OPENVDB_PYTHON`.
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


def on_its_side(rows: list[Row]) -> list[Row]:
    """A column for each row, headed by that row's words."""
    columns = list(dict.fromkeys(column for row in rows for column in row))
    naming = [column for column in columns if all(isinstance(row.get(column), str) for row in rows)]
    heads = [", ".join(str(row[column]) for column in naming) for row in rows]
    figures = [column for column in columns if column not in naming]
    return [
        {" ": column, **{head: row.get(column) for head, row in zip(heads, rows, strict=True)}} for column in figures
    ]


def section(tables: dict[str, Table], shown: Shown) -> str:
    """One table for all devices. The device is in the heading if there is only one."""
    found = [table for stem, table in tables.items() if name_of(stem) == shown.name]
    if not found:
        raise SystemExit(f"benchmarks/results has no table named {shown.name}")
    rows = [
        {"on": table.device, **row} if len(found) > 1 else row
        for table in found
        for row in table.rows
        if not shown.rows or set(shown.rows) & set(row.values())
    ]
    rows = [
        {column: _SHORT_NAMES.get(cell, cell) for column, cell in row.items() if column not in shown.without}
        for row in rows
    ]
    if len({column for row in rows for column in row}) > _WIDEST and len(rows) <= 4:
        rows = on_its_side(rows)
    device = f", on {found[0].device}" if len(found) == 1 else ""
    return f"### {found[0].title}{device} (`{shown.name}`)\n\n{harness.markdown(rows)}\n\n{one_method(found)}\n"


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
    machines = ", ".join(dict.fromkeys(table.hardware.replace(", ", " with ") for table in tables.values()))
    parts = [INTRODUCTION.format(machines=machines, warp=" and ".join(sorted({each.warp for each in tables.values()})))]
    for heading, entries in SECTIONS.items():
        parts += [f"## {heading}\n", *(section(tables, entry) for entry in entries)]
    others = set(map(name_of, tables)) - {entry.name for entries in SECTIONS.values() for entry in entries}
    return "\n".join([*parts, ENDING.format(others=", ".join(f"`{name}`" for name in sorted(others)))])


def write_page() -> None:
    plot(tables := saved())
    (harness.ROOT / "docs" / "benchmarks.md").write_text(text(tables), encoding="utf-8")


if __name__ == "__main__":
    if names := sys.argv[1:]:
        print(*(section(saved(), Shown(name)) for name in names), sep="\n")
    else:
        write_page()
