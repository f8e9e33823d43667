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
