import os
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
import warp as wp

from warpvdb._runtime import atomics, devices, memory, shortcuts
from warpvdb._runtime.launch import FORWARD_ONLY, launch

wp.set_module_options(FORWARD_ONLY)


@wp.kernel
def visit(first: int, visits: wp.array[int]):
    atomics.add_int32(visits, first + wp.tid(), 1)


@wp.kernel
def meet(first: int, arrived: wp.array[int], met: wp.array[int]):
    """Each item waits, for some seconds at most, until all are running."""
    atomics.add_int32(arrived, 0, 1)
    tries = wp.int64(0)
    while atomics.fresh_int32(arrived, 0) < met.shape[0] and tries < wp.int64(20_000_000_000):
        tries += wp.int64(1)
    met[first + wp.tid()] = atomics.fresh_int32(arrived, 0)


def each_is_visited_once(count, grain=16):
    visits = memory.zeros(count + 1, wp.int32, wp.get_device("cpu"))
    launch(visit, count, visits.device, visits, grain=grain)
    return visits.numpy().tolist() == [1] * count + [0]


def run_together(threads):
    arrived, met = (memory.zeros(length, wp.int32, wp.get_device("cpu")) for length in (1, threads))
    launch(meet, threads, met.device, arrived, met, grain=1)
    return memory.read(met) == [threads] * threads


@pytest.mark.parametrize("threads", [1, 2, 7, 2])
def test_every_item_runs_once_whether_helpers_watch_or_sleep(monkeypatch, threads):
    monkeypatch.setenv("WARPVDB_THREADS", str(threads))
    random = np.random.default_rng(threads)
    for step in range(400):
        assert each_is_visited_once(int(random.integers(1, 3000)), int(random.integers(1, 200)))
        if step % 100 == 0:
            time.sleep(0.005)
            assert run_together(threads)


@pytest.mark.parametrize("enabled", [True, False])
def test_users_threads_can_launch_at_once(monkeypatch, enabled):
    monkeypatch.setattr(shortcuts, "ENABLED", shortcuts.ENABLED and enabled)
    monkeypatch.setenv("WARPVDB_THREADS", "3")
    with ThreadPoolExecutor(4) as pool:
        assert all(pool.map(each_is_visited_once, range(1, 40_000, 401)))


@pytest.mark.parametrize(
    ("files", "cores"),
    [
        ({}, np.inf),
        ({"cpu.max": "max 100000\n"}, np.inf),
        ({"cpu.max": "250000 100000\n"}, 2.5),
        ({"cpu/cpu.cfs_quota_us": "-1\n", "cpu/cpu.cfs_period_us": "100000\n"}, np.inf),
        ({"cpu/cpu.cfs_quota_us": "50000\n", "cpu/cpu.cfs_period_us": "100000\n"}, 0.5),
    ],
)
def test_a_container_s_quota_is_read(tmp_path, files, cores):
    (tmp_path / "cpu").mkdir()
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    assert devices.cpu_quota(tmp_path) == cores


AFTER_FORK_AND_CTRL_C = """
import os, signal, time
from test_cpu_threads import each_is_visited_once, run_together
assert run_together(3)
if (child := os.fork()) == 0:
    os._exit(0 if run_together(3) else 1)
assert os.waitpid(child, 0)[1] == 0
signal.signal(signal.SIGALRM, signal.default_int_handler)
for step in range(1, 100):
    try:
        signal.setitimer(signal.ITIMER_REAL, step * 2e-5)
        for _ in range(200):
            assert each_is_visited_once(2000)
    except KeyboardInterrupt:
        pass
assert run_together(3)
print("done")
"""


AFTER_THE_MAIN_THREAD = """
import threading
import warp as wp
from test_cpu_threads import each_is_visited_once
from warpvdb._runtime import loading, shortcuts

def late():
    threading.main_thread().join()
    loading._is_cached = lambda module, device: False
    with loading.CompilingAhead(("test_cpu_threads",), wp.get_device("cpu")):
        assert each_is_visited_once(5000)
    shortcuts.ENABLED = False
    assert each_is_visited_once(5000)
    print("done")

threading.Thread(target=late).start()
"""


def assert_runs_to_its_end(script):
    paths = os.pathsep.join([str(Path(__file__).parent), *sys.path])
    settings = {**os.environ, "WARPVDB_THREADS": "3", "PYTHONPATH": paths, "CUDA_VISIBLE_DEVICES": ""}
    ended = subprocess.run([sys.executable, "-c", script], env=settings, capture_output=True, timeout=120)
    assert (ended.returncode, ended.stdout.split()[-1:]) == (0, [b"done"]), ended.stderr


def test_a_thread_can_compile_and_launch_after_the_main_one_has_ended():
    assert_runs_to_its_end(AFTER_THE_MAIN_THREAD)


@pytest.mark.skipif(not hasattr(os, "fork"), reason="no fork")
def test_threads_survive_a_fork_and_ctrl_c_and_let_the_process_end():
    assert_runs_to_its_end(AFTER_FORK_AND_CTRL_C)
