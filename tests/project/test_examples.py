"""Each example runs, draws its picture, and prints figures that show it did its job."""

import re
import runpy
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

ROOT = Path(__file__).parents[2]

# Each check gets the numbers that the example printed.
CHECKS = {
    "remesh": lambda *figures: figures[-2] > 0 and figures[-1] == 0,
    "repair_scan": lambda before, after, volume: before > 0 and after == 0 and volume > 0,
    "sparse_network": lambda _, first_loss, __, last_loss: last_loss < first_loss / 10,
    "particles": lambda nearest, radius: nearest > 0.9 * radius,
    "hollow_part": lambda solid, hollow: solid / 3 < hollow < solid / 2,
    "fit_shape": lambda *steps_and_losses: steps_and_losses[-1] < steps_and_losses[1] / 1000,
    "textured_asset": lambda before, after: after <= 1000 < before / 50,
    "function_to_glb": lambda faces: faces == 4000,
    "vxz_to_glb": lambda faces, metallic: 1500 < faces <= 2000 and metallic == pytest.approx(0.8, abs=0.02),
    "depth_fusion": lambda frames, miss: miss < 0.3,
    "collider": lambda parts, mass, height: parts <= 24 and height == pytest.approx(0.026, abs=0.002),
    "point_cloud": lambda pieces, share: pieces == 1 and share == pytest.approx(100, abs=2),
}


@pytest.mark.parametrize("name", CHECKS)
def test_example(name, tmp_path, monkeypatch, capsys, validate_gltf):
    script = ROOT / "examples" / f"{name}.py"
    if "import torch" in script.read_text():
        pytest.importorskip("torch").set_num_threads(1)  # its idle threads spin, which is slow on a busy machine
    if "import mujoco" in script.read_text():
        pytest.importorskip("mujoco")
    monkeypatch.setattr(sys, "argv", [str(script), str(tmp_path / "out")])
    runpy.run_path(str(script), run_name="__main__")
    printed = "".join(line for line in capsys.readouterr().out.splitlines(True) if not line.startswith("Module "))
    assert "False" not in printed and CHECKS[name](*map(float, re.findall(r"-?\d+\.?\d*", printed))), printed
    with Image.open(tmp_path / "out" / f"{name}.png") as picture:
        assert (np.asarray(picture.convert("L")) < 250).mean() > 0.05
    assert (ROOT / "docs" / "pictures" / f"{name}.png").exists()
    for path in (tmp_path / "out").glob("*.glb"):
        validate_gltf(path)
