import functools
import importlib
import subprocess
import sys
import threading
import time

import dirt
import numpy as np
import pytest
from command_line import ENVIRONMENT, records, save

import warpvdb as wv
from warpvdb._jobs.functions import fingerprint


def test_a_function_gets_isolation_resuming_and_the_report(tmp_path):
    for name, level in (("good", 0), ("raises", 1), ("hangs", 2), ("odd", 3)):
        save(tmp_path / "in" / f"{name}.ply", (dirt.ball(level=level)[0] * 3, dirt.ball(level=level)[1]))

    def run(scale):
        def function(mesh):
            print("chatter")
            time.sleep(600 * (mesh.num_faces == 320))
            arrays = {"file": mesh.vertices, "side": scale * np.ptp(mesh.bounds) / (1 // (mesh.num_faces != 80))}
            return arrays if mesh.num_faces < 1000 else None

        return wv.process_folder(
            tmp_path / "in", tmp_path / "out", function, normalize=True, timeout=4, workers=1, report=True
        )

    assert run(2).done == 1 and np.load(tmp_path / "out/good.ply.npz")["side"] == pytest.approx(2)
    lines = records(tmp_path / "out")
    assert "ZeroDivisionError" in lines["raises.ply"]["cause"] and "NoneType" in lines["odd.ply"]["cause"]
    assert "4 s" in lines["hangs.ply"]["cause"] and lines["good.ply"]["thumbnails"] == ["before"]
    for name in ("raises", "hangs", "odd"):
        (tmp_path / "in" / f"{name}.ply").unlink()
    assert run(2).skipped == 1 == run(5).done and np.load(tmp_path / "out/good.ply.npz")["side"] == pytest.approx(5)


def counts(mesh):
    return {"faces": np.array([mesh.num_faces])}


def test_a_function_of_a_module_that_workers_cannot_import(tmp_path):
    save(tmp_path / "in" / "a.obj")
    assert wv.process_folder(tmp_path / "in", tmp_path / "out", counts, workers=1).done == 1
    assert np.load(tmp_path / "out/a.obj.npz")["faces"] == 320


def test_a_function_may_return_anything_that_saves(tmp_path):
    save(tmp_path / "in" / "a.obj")
    run = wv.process_folder(tmp_path / "in", tmp_path / "out", wv.Pipeline(8), format="stl", workers=1)
    assert wv.load_mesh(tmp_path / "out/a.obj.stl").inspect().closed and "fidelity" in next(run.records())
    lock = threading.Lock()
    with pytest.raises(wv.InputError, match="cannot be sent"):
        wv.process_folder(tmp_path / "in", tmp_path / "out", lambda mesh: lock)


SOURCE = """
import numpy as np
LIMIT = 3
class Scale:
    def of(self, x): return x * 2
def helper(x): return Scale().of(x) + LIMIT if x in {"a", "b", "c"} else helper(x - 1)
def function(mesh, count=5): return [helper(each) for each in np.ones(count)]
"""


def test_the_fingerprint_follows_a_script_and_holds_from_process_to_process():
    def of(source):
        exec(source, names := {"__name__": "script"})
        return fingerprint(names["function"])

    changes = [("= 3", "= 4"), ("* 2", "* 3"), ("count=5", "count=6"), ("ones", "zeros"), ('"c"', '"d"')]
    assert len({of(SOURCE), *(of(SOURCE.replace(*change)) for change in changes)}) == 1 + len(changes)
    assert fingerprint(functools.partial(wv.remesh, resolution=8)) != fingerprint(
        functools.partial(wv.remesh, resolution=9)
    )
    script = SOURCE + "from warpvdb._jobs.functions import fingerprint; print(fingerprint(function))"
    runs = (
        subprocess.check_output([sys.executable, "-c", script], env=ENVIRONMENT | {"PYTHONHASHSEED": seed})
        for seed in "12"
    )
    assert len(set(runs)) == 1


def test_an_edit_to_any_code_that_the_function_runs_redoes_the_work(tmp_path, monkeypatch):
    save(tmp_path / "in" / "a.ply")
    (tmp_path / "own_job.py").write_text(
        "import runpy\n"
        "def function(mesh):\n"
        "    import own_helper\n"
        f"    return dict(value=[own_helper.VALUE + runpy.run_path({str(tmp_path / 'by_path.py')!r})['VALUE']])\n"
    )
    monkeypatch.syspath_prepend(tmp_path)
    function = importlib.import_module("own_job").function

    def run(helper, by_path):
        (tmp_path / "own_helper.py").write_text(f"VALUE = {helper}")
        (tmp_path / "by_path.py").write_text(f"VALUE = {by_path}")
        done = wv.process_folder(tmp_path / "in", tmp_path / "out", function, workers=1).done
        return done, np.load(tmp_path / "out/a.ply.npz")["value"].item()

    assert [run(1, 2), run(1, 2), run(10, 2), run(10, 3)] == [(1, 3), (0, 3), (1, 12), (1, 13)]
    (refused,) = wv.process_folder(tmp_path / "in", tmp_path / "out", counts, workers=1).records("failed")
    assert "written by the function 'function'" in refused["cause"]
