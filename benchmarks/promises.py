"""Which surface promises warpvdb and its peers keep on the same cases, and pictures of a few."""

import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageDraw

import warpvdb as wv
from benchmarks import harness, peers
from benchmarks.stock import stock_remesh

PICTURED = ("ball-with-hole", "ball-with-fin", "cup", "teapot")
TILE = 180

Tool = Callable[[np.ndarray, np.ndarray, int], Any]


def tools() -> dict[str, Tool]:
    found: dict[str, Tool] = {
        "warpvdb": lambda vertices, faces, resolution: wv.remesh((vertices, faces), resolution).numpy()
    }
    if peers.OPENVDB_PYTHON:
        found["OpenVDB"] = peers.openvdb_remesh
    if peers.HAS_MESHLIB:
        found["MeshLib"] = peers.meshlib_remesh
    return found | {"stock Warp": stock_remesh}


def verdict(judge: Any, case: Any, resolution: int, tool: Tool) -> str:
    try:
        count, faults = judge.judge(case, resolution, tool)
    except Exception as error:  # a peer's failure is its result
        return f"fails ({type(error).__name__})"
    return "no surface" if not count else " ".join(fault[:2] for fault in faults) or "ok"


def draw(cases: list[Any], resolution: int, path: Path) -> None:
    columns: dict[str, Tool] = {"input": lambda vertices, faces, _: (vertices, faces), **tools()}
    sheet = Image.new("RGB", (TILE * len(columns), 20 + TILE * len(cases)), "white")
    pen = ImageDraw.Draw(sheet)
    for column, (name, tool) in enumerate(columns.items()):
        pen.text((TILE * column + TILE // 2, 4), name, "black", anchor="mt", font_size=14)
        for row, case in enumerate(cases):
            vertices, faces = tool(case.vertices, case.faces, resolution)
            if len(faces):
                look = {"box": wv.Mesh(case.vertices, case.faces), "up": "y" if case.name == "teapot" else "z"}
                sheet.paste(wv.Mesh(vertices, faces).preview(size=TILE, **look), (TILE * column, 20 + TILE * row))
            else:
                pen.text((TILE * column + TILE // 2, 20 + TILE * row + TILE // 2), "nothing", "grey", anchor="mm")
    sheet.quantize(128).save(path, optimize=True)


def main() -> None:
    chosen = harness.options(__doc__)
    sys.path.insert(0, str(chosen.meshes.parent / "tools"))
    import judge

    resolution, cases = 32 if chosen.quick else 128, list(judge.cases.suite())
    rows = [
        {"case": case.name, **{name: verdict(judge, case, resolution, tool) for name, tool in tools().items()}}
        for case in cases[:: 12 if chosen.quick else 1]
    ]
    kept = {name: f"**{sum(row[name] == 'ok' for row in rows)} of {len(rows)}**" for name in tools()}
    method = (
        f"Clean and dirty shapes, held to the [promises](surfaces.md#the-promise) at resolution {resolution}, as "
        "checked by a script that does not use warpvdb. Peers run with zero offset and no tuning; MeshLib gets its "
        "hole winding rule on open meshes. P3 is checked only from resolution 256.\n\n"
        "![Four cases through each tool](pictures/promises.png)\n\nThe teapot is Martin Newell's."
    )
    harness.report(chosen, "promises", "Promises kept", method, [{"case": "**all promises kept**", **kept}, *rows])
    if chosen.save and not chosen.quick:
        draw([case for case in cases if case.name in PICTURED], resolution, harness.ROOT / "docs/pictures/promises.png")


if __name__ == "__main__":
    main()
