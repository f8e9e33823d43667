"""Warp's private interface is used in one folder, which is not loaded when the switch is off."""

import ast
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
import warp as wp

import warpvdb as wv

PACKAGE = Path(wv.__file__).parent
OUTSIDE = {
    path: ast.parse(path.read_text("utf-8")) for path in PACKAGE.rglob("*.py") if "warp_private" not in path.parts
}
VALUE_TYPES = re.compile(r"array_t|vec_t|mat_t|vec[234]|u?int(8|16|32|64)")  # what a snippet's signature is made of


def private_members(device):
    @wp.struct
    class Record:
        count: int

    things = wp, wp.empty(1), wp.vec3, wp.float32, device, Record, Record(), wp.Mesh, wp.Volume, wp.Module, wp.Kernel
    names = {name for thing in things for name in (*dir(thing), *vars(thing)) if re.match(r"_[a-z]", name)}
    return names | {"_src", "_stream", "_apic_capture", "core", "llvm"}


def words(tree):
    """Attributes of objects other than `self`, and strings, which `getattr` may be given."""
    for node in ast.walk(tree):
        if isinstance(node, ast.Attribute) and getattr(node.value, "id", "") != "self":
            yield node.attr
        elif isinstance(node, ast.Constant) and isinstance(node.value, str) and node.value.startswith("_"):
            yield node.value


def test_nothing_outside_the_folder_uses_it(device):
    ours = {
        getattr(node, "name", None) or node.attr
        for tree in OUTSIDE.values()
        for node in ast.walk(tree)
        if isinstance(node, ast.FunctionDef) or (isinstance(node, ast.Attribute) and isinstance(node.ctx, ast.Store))
    }
    private, found = private_members(device) - (ours - {"_ref"}) - {"core"}, []
    for path, tree in OUTSIDE.items():
        text = path.read_text("utf-8")
        uses = [word for word in words(tree) if word in private]
        uses += re.findall(r"warp\._\w+|from warp import _\w+|runtime\.(?:core|llvm)\b", text)
        uses += [name for name in re.findall(r"wp::(\w+)", text) if not VALUE_TYPES.fullmatch(name)]
        uses += re.findall(r"_runtime\.warp_private", text) if path.parent.name != "_runtime" else []
        found += [f"{path.relative_to(PACKAGE)}: {use}" for use in uses]
    assert not found


def test_trees_and_volumes_are_built_under_the_lock():
    builders = re.compile(r"wp\.(Mesh|Bvh|Volume|HashGrid)(\.(allocate|load)\w*)?|wp\.utils\.\w*sort\w*")
    found = [
        f"{path.name}: {ast.unparse(node.func)}"
        for path, tree in OUTSIDE.items()
        for node in ast.walk(tree)
        if isinstance(node, ast.Call) and builders.fullmatch(ast.unparse(node.func))
    ]
    assert found == ["ordering.py: wp.utils.radix_sort_pairs"]


REMESH = """
import sys
import warp as wp
{setup}
import warpvdb as wv
wv.remesh(sys.argv[1], 24).save(sys.argv[2])
print(any("warp_private" in name for name in sys.modules))
"""


@pytest.mark.skipif(not wp.__version__.startswith("1.20."), reason="it is off with this Warp release")
def test_it_is_not_loaded_when_off_or_untested_and_the_result_is_the_same(tmp_path):
    results, sample = set(), Path(__file__).parents[2] / "assets" / "sample.ply"
    for setting, setup, loaded in (("1", "", "True"), ("0", "", "False"), ("1", "wp.__version__ = '1.21.0'", "False")):
        call = [sys.executable, "-c", REMESH.format(setup=setup), sample, tmp_path / "out.ply"]
        ended = subprocess.run(
            call, env={**os.environ, "WARPVDB_WARP_PRIVATE": setting}, capture_output=True, text=True
        )
        assert ended.stdout.split()[-1:] == [loaded], ended.stderr
        results.add((tmp_path / "out.ply").read_bytes())
    assert len(results) == 1
