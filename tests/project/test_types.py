"""A user's script, as a type checker sees it."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

import warpvdb as wv

SCRIPT = """
from pathlib import Path
from typing import assert_type

import numpy as np
import warpvdb as wv

wv.remesh("scan.obj").save("closed.ply")
assert_type(wv.remesh(Path("scan.obj"), 64, sign="scene", close_gaps=8), wv.Mesh)
assert_type(wv.remesh((np.zeros((3, 3)), np.zeros((1, 3), int))), wv.Mesh)
assert_type(wv.remesh(["a.obj", "b.obj"]), list[wv.Mesh])
assert_type(wv.Pipeline(64)(wv.load_mesh("a.obj")).fidelity.warnings, tuple[str, ...])
assert_type(wv.Pipeline(64)([wv.load_mesh("a.obj")]), list[wv.Result])
assert_type(wv.mesh_to_sdf("a.obj", band=2).grid.dilate(1), wv.Grid)
assert_type(wv.voxelize(["a.obj"], solid=True), list[wv.Grid])
assert_type(wv.compare("a.obj", "b.obj").new_area, float)
wv.remesh("scan.obj", sign="ray")  # wrong
wv.Pipeline(method="smooth")  # wrong
wv.remesh("scan.obj", max_face=100)  # wrong
wv.remesh("scan.obj").store("closed.ply")  # wrong
wv.remesh(["a.obj"]).save("closed.ply")  # wrong
wv.mesh_to_sdf(3)  # wrong
"""


def test_a_type_checker_knows_results_and_refuses_wrong_options(tmp_path):
    pytest.importorskip("mypy")
    (tmp_path / "script.py").write_text(SCRIPT)
    command = [sys.executable, "-m", "mypy", "--follow-imports=silent", "--ignore-missing-imports", "script.py"]
    environment = {**os.environ, "MYPYPATH": str(Path(wv.__file__).parents[1])}
    if "site-packages" in environment["MYPYPATH"]:  # mypy finds an installed package by its py.typed
        del environment["MYPYPATH"]
    done = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)
    flagged = {int(line) for line in re.findall(r"script.py:(\d+): error", done.stdout)}
    assert flagged == {n for n, line in enumerate(SCRIPT.splitlines(), 1) if line.endswith("# wrong")}, done.stdout
