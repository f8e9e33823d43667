"""Python threads that call warpvdb at once get what one thread gets.

The fault that this guards against is a GPU kernel that never ends, so the threads run in a process of their own: this
file as a script. It ends itself if no job finishes for a long time, which also frees the GPU.
"""

import faulthandler
import os
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from functools import partial

import numpy as np
import pytest
import warp as wp

import warpvdb as wv
from warpvdb._runtime import memory, ordering
from warpvdb._runtime.devices import choose_device

STALL_SECONDS = 120
THREADS = 4


def torus(steps, seed=None):
    """With a seed it has holes, flipped faces, and slits between loose faces, so that trees are built."""
    u, v = np.meshgrid(*[np.linspace(0, 2 * np.pi, steps, endpoint=False)] * 2, indexing="ij")
    ring = 1 + 0.4 * np.cos(v)
    vertices = np.stack([ring * np.cos(u), ring * np.sin(u), 0.4 * np.sin(v)], axis=-1).reshape(-1, 3)
    a = np.arange(steps**2).reshape(steps, steps)
    b, c, d = np.roll(a, -1, 0), np.roll(a, (-1, -1), (0, 1)), np.roll(a, -1, 1)
    faces = np.stack([a, b, c, a, c, d], axis=-1).reshape(-1, 3)
    if seed is not None:
        random = np.random.default_rng(seed)
        faces = faces[random.random(len(faces)) > 0.05]
        flipped, loose = random.random((2, len(faces))) < 0.1
        faces[flipped] = faces[flipped, ::-1]
        copies = vertices[faces[loose]].reshape(-1, 3)
        faces[loose] = len(vertices) + np.arange(len(copies)).reshape(-1, 3)
        vertices = np.concatenate([vertices, copies + random.normal(0, 2e-3, copies.shape)])
    return vertices, faces


def remesh(mesh, resolution, **options):
    return wv.remesh(mesh, resolution, **options).numpy()


def sort(seed, count):
    device = choose_device(None)
    keys = memory.upload(np.random.default_rng(seed).integers(0, 2**40, 2 * count), wp.int64, device)
    ordering.sort_pairs(keys, memory.zeros(2 * count, wp.int32, device), count, 40)
    return (keys.numpy()[:count],)


def through_a_volume(grid):
    return (wv.Grid.from_volume(grid.to_volume()).ijk().numpy(),)


def jobs_for(device):
    scale = 8 if device.is_cuda else 1
    shared = wv.Mesh(*torus(20 * scale, seed=0))
    return [
        *(partial(remesh, torus(16 * scale), resolution * scale) for resolution in (24, 40)),
        *(partial(remesh, torus(12 * scale, seed), 32 * scale) for seed in (1, 2)),
        *(partial(remesh, shared, resolution * scale) for resolution in (20, 28)),
        partial(remesh, shared, 16 * scale, offset=0.2),
        *(partial(sort, seed, 30_000 * scale) for seed in range(3)),
        partial(through_a_volume, wv.Grid.from_box(20)),
    ]


def main(streams):
    together = threading.Barrier(THREADS)
    with ThreadPoolExecutor(THREADS) as pool:  # Warp has not started yet
        devices = list(pool.map(lambda _: (together.wait(), choose_device(None))[1], range(THREADS)))
    assert all(device is wp.get_device() for device in devices)
    device, turn = devices[0], threading.Lock()
    watching = threading.Lock()
    jobs = jobs_for(device)
    wanted = [job() for job in jobs]
    own_streams = [wp.Stream(device) if streams == "each" else None for _ in range(THREADS)]

    def watch():
        """A busy machine may take any time over the whole, so only a stop in progress counts as a hang."""
        with watching:
            faulthandler.dump_traceback_later(STALL_SECONDS, exit=True)

    def work(thread):
        own = own_streams[thread]
        together.wait()
        for step in range(len(jobs) * (8 if device.is_cuda else 1)):
            index = (step + thread * (step // len(jobs))) % len(jobs)
            with turn if own else nullcontext(), wp.ScopedStream(own, sync_exit=True):
                found = jobs[index]()
            assert all(map(np.array_equal, found, wanted[index])), f"job {index} differs"
            watch()

    watch()  # all is compiled by now
    with wp.ScopedStream(wp.Stream(device) if streams == "one" else None), ThreadPoolExecutor(THREADS) as pool:
        list(pool.map(work, range(THREADS)))
    print("done")


@pytest.mark.parametrize("streams", ["default", "one", "each"])
def test_threads_get_what_one_thread_gets(device, streams):
    """Under one `wp.ScopedStream` around them all, and under one each, which they must enter in turns."""
    if streams != "default" and not device.is_cuda:
        pytest.skip("streams need a GPU")
    settings = {**os.environ, "PYTHONPATH": os.pathsep.join(sys.path)}
    ended = subprocess.run([sys.executable, __file__, streams], env=settings, capture_output=True, text=True)
    assert (ended.returncode, ended.stdout.split()[-1:]) == (0, ["done"]), ended.stderr


if __name__ == "__main__":
    main(sys.argv[1])
