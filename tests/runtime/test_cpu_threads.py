import os
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
import warp as wp

from warpvdb import LimitError
from warpvdb._runtime import atomics, cgroups, devices, memory
from warpvdb._runtime.launch import FORWARD_ONLY, launch
from warpvdb._runtime.switch import USE_WARP_PRIVATE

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


@wp.kernel
def dawdle(first: int, steps: int, done: wp.array[int]):
    for _ in range(steps):
        atomics.fresh_int32(done, 0)
    atomics.add_int32(done, 0, 1)


def each_is_visited_once(count, grain=16):
    visits = memory.zeros(count + 1, wp.int32, wp.get_device("cpu"))
    launch(visit, count, visits.device, visits, grain=grain)
    return visits.numpy().tolist() == [1] * count + [0]


def run_together(threads):
    if not USE_WARP_PRIVATE:  # Python's pool promises no thread for each chunk
        return each_is_visited_once(threads, 1)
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


def test_users_threads_can_launch_at_once(monkeypatch):
    monkeypatch.setenv("WARPVDB_THREADS", "3")
    with ThreadPoolExecutor(4) as pool:
        assert all(pool.map(each_is_visited_once, range(1, 40_000, 401)))


def groups_in(folder, membership, files):
    for name, text in {**files, "membership": membership}.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text + "\n")
    return folder, folder / "membership"


@pytest.mark.parametrize(
    ("membership", "files", "cores"),
    [
        ("", {}, np.inf),
        ("0::/", {"cpu.max": "max 100000"}, np.inf),
        ("0::/", {"cpu.max": "250000 100000"}, 2.5),
        ("0::/job/step", {"job/step/cpu.max": "max 100000", "job/cpu.max": "300000 100000"}, 3),
        ("1:cpu,cpuacct:/", {"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100000"}, np.inf),
        ("1:cpu:/on/the/host", {"cpu/cpu.cfs_quota_us": "50000", "cpu/cpu.cfs_period_us": "100000"}, 0.5),
        ("1:cpu,cpuacct:/job", {"cpu/job/cpu.cfs_quota_us": "200", "cpu/job/cpu.cfs_period_us": "100"}, 2),
    ],
)
def test_a_container_s_quota_is_read(tmp_path, membership, files, cores):
    assert cgroups.cpu_quota(*groups_in(tmp_path, membership, files)) == cores


@pytest.mark.parametrize(
    ("membership", "group", "files", "free"),
    [
        ("0::/", "", {"max": "max", "current": "5", "stat": "anon 5"}, np.inf),
        ("0::/a/b", "a", {"max": "1000", "current": "900", "stat": "anon 600\ninactive_file 300"}, 400),
        ("4:memory:/", "memory", {"limit_in_bytes": str(2**63 - 4096)}, np.inf),
        (
            "4:memory:/a",
            "memory/a",
            {"limit_in_bytes": "1000", "usage_in_bytes": "700", "stat": "active_file 1\ntotal_active_file 50"},
            350,
        ),
    ],
)
def test_a_container_s_free_memory_is_read(tmp_path, membership, group, files, free):
    files = {Path(group, f"memory.{name}"): text for name, text in files.items()}
    assert cgroups.free_memory(*groups_in(tmp_path, membership, files)) == free


def test_a_container_s_limits_bound_threads_and_memory(monkeypatch):
    monkeypatch.delenv("WARPVDB_THREADS", raising=False)
    monkeypatch.setattr(devices, "_cpu_quota", lambda: 0.5)
    monkeypatch.setattr(cgroups, "free_memory", lambda: 2**28)
    assert devices.cpu_threads() == 1
    with pytest.raises(LimitError, match="0.2 GiB"):
        memory.empty(2**29, wp.uint8, wp.get_device("cpu"))


AFTER_FORK_AND_CTRL_C = """
import os, signal, time
from test_cpu_threads import each_is_visited_once, run_together
assert run_together(3)
if (child := os.fork()) == 0:
    os._exit(0 if run_together(3) else 1)
assert os.waitpid(child, 0)[1] == 0
signal.signal(signal.SIGALRM, signal.default_int_handler)
for step in range(3000):
    try:
        signal.setitimer(signal.ITIMER_REAL, 2e-5 + step * 2e-7)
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
from warpvdb._runtime import loading

def late():
    threading.main_thread().join()
    loading._is_cached = lambda module, device: False
    with loading.CompilingAhead(("test_cpu_threads",), wp.get_device("cpu")):
        assert each_is_visited_once(5000)
    print("done")

threading.Thread(target=late).start()
"""


CTRL_C_IN_A_KERNEL_THAT_TAKES_DAYS = """
import os, signal, threading, time
import warp as wp
from test_cpu_threads import dawdle, each_is_visited_once, launch, memory

def interrupt_once_begun(done):
    while not done.numpy()[0]:
        time.sleep(0.01)
    signal.raise_signal(signal.SIGINT)

def launch_then_raise(*_):
    mine = memory.zeros(1, wp.int32, wp.get_device("cpu"))
    launch(dawdle, 100, mine.device, 1, mine, grain=4)
    assert memory.read(mine) == [100]
    raise KeyboardInterrupt

for threads in "13":
    for handler in (signal.default_int_handler, launch_then_raise):
        os.environ["WARPVDB_THREADS"] = threads
        signal.signal(signal.SIGINT, handler)
        done = memory.zeros(1, wp.int32, wp.get_device("cpu"))
        threading.Thread(target=interrupt_once_begun, args=(done,)).start()
        try:
            launch(dawdle, 2**31 - 1, done.device, 1_000_000, done, grain=4)
        except KeyboardInterrupt:
            stopped_at = memory.read(done)
        assert each_is_visited_once(5000) and memory.read(done) == stopped_at
print("done")
"""


FORK_WHILE_ANOTHER_THREAD_COMPILES = """
import functools, os, signal, threading, time
import warp as wp
from test_cpu_threads import each_is_visited_once, visit
from warpvdb._runtime import memory

class Lazy:
    @functools.cached_property
    def value(self):
        visited = each_is_visited_once(5000)
        return visited and (threading.current_thread() is threading.main_thread() or forked.wait())

memory.Lazy = Lazy  # as the package's own classes, whose properties compile kernels
compiling, forked, load = threading.Event(), threading.Event(), wp.Module.load

def slow_load(module, *args, **options):
    if module is visit.module and not compiling.is_set():
        compiling.set()
        time.sleep(0.5)
    return load(module, *args, **options)

wp.Module.load = slow_load
threading.Thread(target=lambda: Lazy().value).start()
compiling.wait()
if (child := os.fork()) == 0:
    signal.alarm(30)
    os._exit(0 if Lazy().value else 1)
forked.set()
assert os.waitpid(child, 0)[1] == 0 and each_is_visited_once(5000)
print("done")
"""


UNOPTIMIZED = """
import warp as wp
wp.config.{setting}
from test_cpu_threads import each_is_visited_once
assert all(each_is_visited_once(3000) for _ in range(500))
print("done")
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


@pytest.mark.parametrize("setting", ["mode = 'debug'", "optimization_level = 0"])
def test_unoptimized_kernels_run(setting):
    assert_runs_to_its_end(UNOPTIMIZED.format(setting=setting))


def test_ctrl_c_ends_a_running_kernel():
    assert_runs_to_its_end(CTRL_C_IN_A_KERNEL_THAT_TAKES_DAYS)


@pytest.mark.skipif(not hasattr(os, "fork"), reason="no fork")
def test_a_child_that_is_forked_while_another_thread_compiles_can_launch():
    assert_runs_to_its_end(FORK_WHILE_ANOTHER_THREAD_COMPILES)
