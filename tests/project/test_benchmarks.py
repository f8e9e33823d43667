import ast
import importlib
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]


@pytest.mark.parametrize("script", sorted((ROOT / "benchmarks").glob("*.py")), ids=lambda script: script.name)
def test_what_a_script_imports_from_the_product_is_there(script):
    """CI has none of the peers, so it cannot run the scripts."""
    missing = [
        f"{node.module}.{each.name}"
        for node in ast.walk(ast.parse(script.read_text(encoding="utf-8")))
        if isinstance(node, ast.ImportFrom) and node.module.startswith("warpvdb")
        for each in node.names
        if not hasattr(importlib.import_module(node.module), each.name)
        and not (ROOT / node.module.replace(".", "/") / f"{each.name}.py").exists()
    ]
    assert missing == []


def test_the_page_shows_the_saved_results():
    code = "import sys; from benchmarks import page; sys.stdout.buffer.write(page.text(page.saved()).encode())"
    made = subprocess.check_output([sys.executable, "-c", code], cwd=ROOT).decode()
    assert made == (ROOT / "docs" / "benchmarks.md").read_text(encoding="utf-8"), "run python -m benchmarks.page"
