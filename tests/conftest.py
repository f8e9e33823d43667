import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
import warp as wp

SHARED = Path(__file__).resolve().parents[2] / "shared"


@pytest.fixture(scope="session", autouse=True)
def device():
    """Every test runs on Warp's default device: the GPU where there is one, else the CPU."""
    return wp.get_device()


@pytest.fixture(scope="session")
def shared():
    """The folder of other people's meshes and files beside the checkout."""
    if not (SHARED / "meshes").is_dir():
        pytest.skip("no ../shared folder")
    return SHARED


@pytest.fixture(scope="session")
def judge(shared):
    sys.path.insert(0, str(shared / "tools"))
    return pytest.importorskip("judge")


VALIDATE = """
require(process.env.WARPVDB_GLTF_VALIDATOR)
  .validateBytes(new Uint8Array(require("fs").readFileSync(process.argv[1])))
  .then((report) => console.log(JSON.stringify(report.issues.messages.filter((each) => each.severity == 0))));
"""


UNVALIDATED = pytest.StashKey[bool]()


@pytest.fixture
def validate_gltf(request):
    """Asserts that Khronos's validator finds no error. Without it, the test runs to its end and counts as skipped."""

    def validate(path):
        if os.environ.get("WARPVDB_GLTF_VALIDATOR"):
            assert json.loads(subprocess.check_output(["node", "-e", VALIDATE, path], timeout=120)) == []
        else:
            request.node.stash[UNVALIDATED] = True

    return validate


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call(item):
    result = yield
    if item.stash.get(UNVALIDATED, False):
        pytest.skip("no glTF validator: WARPVDB_GLTF_VALIDATOR must name the folder of the npm package gltf-validator")
    return result


# `pytest -m quick`: a file or two for each package that most changes touch.
QUICK = """
    api/test_pipeline bvh/test_bvh bvh/test_forest field/test_field_sampling formats/test_mesh_files
    grid/test_grid_algebra jobs/test_masks mesh/test_mesh runtime/test_runtime solid/test_points solid/test_rules
    surface/test_marching_cubes
"""


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    paths = [Path(__file__).resolve().parent / f"{name}.py" for name in QUICK.split()]
    assert all(path.is_file() for path in paths), "QUICK names a file that is gone"
    for item in items:
        if item.path.resolve() in paths:
            item.add_marker(pytest.mark.quick)
