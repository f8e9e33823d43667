"""Folder runs: files per second, a thousand mixed files, and the time of a whole process."""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import psutil

import warpvdb as wv
from benchmarks import harness
from benchmarks.harness import Row
from tests import dirt, surfaces

FORMATS = (".ply", ".obj", ".stl", ".off", ".glb", ".gltf")
DAMAGES = [
    (".ply", lambda whole: whole[: len(whole) // 2]),
    (".stl", lambda whole: whole[:-70]),
    (".glb", lambda whole: whole[::-1]),
    (".off", lambda whole: b""),
    (".obj", lambda whole: whole + b"f 1 2 99999999\n"),
    (".gltf", lambda whole: b"<html>404</html>"),
]


def bumpy_ring(seed: int) -> tuple[np.ndarray, np.ndarray]:
    """50,000 faces. For odd seeds, three holes are cut out."""
    random, (around, across) = np.random.default_rng(seed), (250, 100)
    i, j = np.indices((around, across)).reshape(2, -1)
    u, v = 2 * np.pi * i / around, 2 * np.pi * j / across
    tube = 0.4 + sum(0.03 * np.sin(a * u + b * v + random.uniform(0, 7)) for a, b in random.integers(1, 9, (4, 2)))
    vertices = np.c_[(1 + tube * np.cos(v)) * np.cos(u), (1 + tube * np.cos(v)) * np.sin(u), tube * np.sin(v)]
    a, b, c, d = ((i + di) % around * across + (j + dj) % across for di, dj in ((0, 0), (1, 0), (1, 1), (0, 1)))
    faces = np.r_[np.c_[a, b, c], np.c_[a, c, d]]
    for center in random.choice(vertices, 3 * (seed % 2)):
        faces = faces[np.linalg.norm(vertices[faces[:, 0]] - center, axis=1) > 0.08]
    return dirt.turned((vertices, faces), seed)


def copies(folder: Path, kinds: int, count: int) -> None:
    folder.mkdir()
    for number in range(count):
        if number < kinds:
            wv.Mesh(*bumpy_ring(number)).save(folder / f"{number}.ply")
        else:
            (folder / f"{number}.ply").write_bytes((folder / f"{number % kinds}.ply").read_bytes())


def throughput(chosen: argparse.Namespace, folder: Path) -> Iterator[Row]:
    count, resolution = (6, 32) if chosen.quick else (160, 512) if chosen.device.is_cuda else (16, 256)
    copies(folder / "in", 8, count)
    for each in range(2):
        wv.remesh(folder / "in" / f"{each}.ply", resolution)  # fills the kernel cache
    for workers in (None, 1, 8) if chosen.device.is_cuda else (None, 1):
        moments: list[float] = []
        with tempfile.TemporaryDirectory(dir=folder) as target:
            run = wv.process_folder(
                folder / "in",
                target,
                resolution=resolution,
                device=chosen.device,
                workers=workers,
                progress=lambda *_, moments=moments: moments.append(time.perf_counter()),
            )
            assert run.done == count, list(run.records("failed"))[:1]
            megabytes = statistics.mean(record["bytes"] for record in run.records()) / 1e6
        warm = moments[count // 5 :]
        yield {
            "workers": workers or "default",
            "files": count,
            "resolution": resolution,
            "MB out, each": megabytes,
            "files/s, whole run": count / run.seconds,
            "files/s, warm": (len(warm) - 1) / (warm[-1] - warm[0]),
            **{f"{stage} %": 100 * seconds / sum(run.timings.values()) for stage, seconds in run.timings.items()},
        }


def mixed_files(folder: Path, count: int) -> set[str]:
    """Dirty meshes in six formats, in ten folders. Returns the names of the broken ones: each twentieth."""
    broken = set()
    for number in range(count):
        extension, damage = FORMATS[number % len(FORMATS)], None
        if number % 20 == 19:
            extension, damage = DAMAGES[number // 20 % len(DAMAGES)]
        path = folder / str(number % 10) / f"{number}{extension}"
        path.parent.mkdir(parents=True, exist_ok=True)
        wv.Mesh(*dirt.dirty_mesh(number)[0]).save(path)
        if damage:
            path.write_bytes(damage(path.read_bytes()))
            broken.add(path.relative_to(folder).as_posix())
    return broken


def is_sound(path: Path) -> bool:
    try:
        surfaces.assert_sound(wv.load_mesh(path))
    except AssertionError:
        return False
    return True


def mixed(chosen: argparse.Namespace, folder: Path) -> Iterator[Row]:
    count, resolution = 40 if chosen.quick else 1000, 48
    broken, memory = mixed_files(folder / "in", count), []

    def measure(_record: Row, finished: int, _total: int) -> None:
        if finished in (count // 10, count // 2, count):
            run, device = psutil.Process(), chosen.device
            workers = sum(child.memory_info().rss for child in run.children())
            row = {"after file": finished, "main MB": run.memory_info().rss / 1e6, "workers MB": workers / 1e6}
            memory.append(
                row | ({"GPU MB": (device.total_memory - device.free_memory) / 1e6} if device.is_cuda else {})
            )

    run = wv.process_folder(
        folder / "in", folder / "out", resolution=resolution, device=chosen.device, progress=measure
    )
    sound = sum(is_sound(folder / "out" / each["output"]) for each in run.records("ok") if each["input"] not in broken)
    explained = sum(each["input"] in broken and "unexpected" not in each["cause"] for each in run.records("failed"))
    memory[-1]["good, with a sound output"] = f"{sound} of {count - len(broken)}"
    memory[-1] |= {"broken, with a cause": f"{explained} of {len(broken)}", "seconds": run.seconds}
    yield from memory


def whole_process(chosen: argparse.Namespace, folder: Path) -> Iterator[Row]:
    remesh = ["remesh", chosen.meshes / "bunny.ply", folder / "out.ply", "-r", "256", "--device", str(chosen.device)]
    installed = {**os.environ, "PYTHONDONTWRITEBYTECODE": "", "PYTHONPYCACHEPREFIX": str(folder)}  # pip compiles too
    for name, arguments in (("warpvdb --help", ["--help"]), ("warpvdb remesh bunny.ply out.ply -r 256", remesh)):
        times = []
        for _ in range(2 if chosen.quick else 4):
            start = time.perf_counter()
            subprocess.run(
                [sys.executable, "-m", "warpvdb", *arguments], check=True, capture_output=True, env=installed
            )
            times.append(time.perf_counter() - start)
        yield {"command": name, "seconds": statistics.median(times[1:])}


TABLES = {
    throughput: (
        "Folder runs: files per second",
        "Rings of 50,000 faces, half of them with holes, binary PLY in and out on the temporary folder's disk, through "
        "the page cache. The whole run includes starting the workers; warm leaves out the first fifth of the files. "
        "Shares are of the workers' summed time; writing includes the copy from the device.",
    ),
    mixed: (
        "Folder runs: a thousand mixed files",
        "Seeded dirty meshes in six formats at resolution 48, each twentieth file broken. Memory is resident size. "
        "Sound means closed, manifold and facing outward, with no flat face and no coinciding vertices.",
    ),
    whole_process: ("The command as a whole process", "Median wall time of the runs after the first."),
}


def main() -> None:
    chosen = harness.options(__doc__)
    for table, (title, method) in TABLES.items():
        with tempfile.TemporaryDirectory() as folder:
            rows = list(table(chosen, Path(folder)))
        harness.report(chosen, f"datasets-{table.__name__.replace('_', '-')}", title, method, rows)


if __name__ == "__main__":
    main()
