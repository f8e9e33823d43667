import re
import runpy
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import warpvdb as wv

ROOT = Path(__file__).resolve().parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page):
    return re.findall(r"^```python\n(.*?)^```", page.read_text(encoding="utf-8"), re.DOTALL | re.MULTILINE)


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page)], ids=lambda page: page.name)
def test_code_blocks_run(page, tmp_path, monkeypatch):
    for module in ("torch", "jax", "cupy"):
        if any(f"import {module}" in block for block in blocks(page)):
            pytest.importorskip(module)
    shutil.copy(ROOT / "assets" / "sample.ply", tmp_path)
    shutil.copytree(ROOT / "assets", tmp_path / "assets")
    script = tmp_path / f"page_{page.stem.replace('-', '_')}.py"  # a real file, since Warp reads kernels' source
    script.write_text("\n".join(blocks(page)), encoding="utf-8")
    monkeypatch.chdir(tmp_path)
    assert "wv" in runpy.run_path(str(script))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8")):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text(encoding="utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


def test_the_reference_is_current():
    made = runpy.run_path(str(ROOT / "docs" / "make_reference.py"))["reference"]()
    assert made == (ROOT / "docs" / "reference.md").read_text(encoding="utf-8"), "run docs/make_reference.py"


def test_the_sample_is_what_its_script_makes():
    made = runpy.run_path(str(ROOT / "assets" / "make_sample.py"))["fish"]()
    stored = wv.load_mesh(ROOT / "assets" / "sample.ply")
    assert stored.num_faces == len(made.faces) and stored.inspect().area == pytest.approx(made.area, rel=1e-5)


def test_import_is_silent_and_starts_nothing():
    code = "import sys, warpvdb; assert 'warp' not in sys.modules; from warpvdb import *; import warp; "
    code += "assert warp._src.context.runtime is None"
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, cwd=ROOT)
    assert (done.returncode, done.stdout, done.stderr) == (0, "", "")
