"""Folder runs: files per second, a thousand mixed files, and the time of a whole process."""

import argparse
import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import psutil

import warpvdb as wv
from benchmarks import harness
from benchmarks.harness import Row
from tests import dirt, surfaces

COMMANDS = {"remesh": ["--max-faces", "5000"], "encode": [], "sample": [], "collider": []}
FORMATS = (".ply", ".obj", ".stl", ".off", ".glb", ".gltf")
DAMAGES = [
    (".ply", lambda whole: whole[: len(whole) // 2]),
    (".stl", lambda whole: whole[:-70]),
    (".glb", lambda whole: whole[::-1]),
    (".off", lambda whole: b""),
    (".obj", lambda whole: whole + b"f 1 2 99999999\n"),
    (".gltf", lambda whole: b"<html>404</html>"),
]


def real_folder(folder: Path, shared: Path, count: int) -> None:
    """Copies of the real files, in turn. Each round has a folder of its own."""
    paths = sorted((shared / "real").glob("*/*.*"))
    for number in range(count):
        path = paths[number % len(paths)]
        copy = folder / str(number // len(paths)) / path.parent.name / path.name
        copy.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(path, copy)


def timed_command(checkout: Path, arguments: Sequence[object], scratch: Path) -> tuple[float, dict[str, Any]]:
    """The wall time of one whole process of that checkout, and its summary. The output folder is then removed."""
    environment = {
        **os.environ,
        "PYTHONPATH": os.pathsep.join([str(checkout.resolve()), *filter(None, sys.path)]),
        "PYTHONDONTWRITEBYTECODE": "",
    }
    command, source, *flags = map(str, arguments)
    with tempfile.TemporaryDirectory(dir=scratch) as target:
        call = [sys.executable, "-P", "-m", "warpvdb", command, source, target, *flags, "--json"]
        start = time.perf_counter()
        ended = subprocess.run(call, capture_output=True, text=True, env=environment)
        seconds = time.perf_counter() - start
    if "done" not in (summary := json.loads(ended.stdout or "{}")):
        raise RuntimeError(f"{command} failed in {checkout}: {ended.stderr[-500:]}")
    return seconds, summary


def throughput(chosen: argparse.Namespace, folder: Path) -> Iterator[Row]:
    count = chosen.files or (2 if chosen.quick else 2000 if chosen.device.is_cuda else 52)
    other_count = chosen.other_files or count
    shared = chosen.meshes.parent
    sources = {each: folder / f"in{each}" for each in (count, other_count, min(count, 52))}
    for each, source in sources.items():
        real_folder(source, shared, each)
    settings = ["--device", chosen.device, *["-r", 16] * chosen.quick]
    checkouts = {"ours": (harness.ROOT, count)} | ({"other": (chosen.other, other_count)} if chosen.other else {})
    for name in chosen.commands or list(COMMANDS)[: 2 if chosen.quick else None]:
        flags = [*COMMANDS[name], *settings]
        rates = {}
        row: Row = {"command": " ".join([name, *COMMANDS[name]])}
        for label, (checkout, files) in checkouts.items():
            if not chosen.warm:
                timed_command(checkout, [name, sources[min(count, 52)], *flags], folder)
            seconds, summary = timed_command(checkout, [name, sources[files], *flags], folder)
            rates[label] = summary["done"] / seconds
            row |= {f"{label}: done": f"{summary['done']:,} of {files:,}", f"{label}: files/s": rates[label]}
            if label == "ours":
                total = sum(summary["timings"].values())
                row |= {f"{stage} %": 100 * each / total for stage, each in summary["timings"].items()}
        yield row | ({"times faster": rates["ours"] / rates["other"]} if chosen.other else {})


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
        "Copies of the real files, in turn, with each command's default options and workers. The time is that of the "
        "whole process, with start-up and writing, and with the kernel cache filled. Files are on the temporary "
        "folder's disk, through the page cache. The whole table has each step's share of the workers' time, waits for "
        "the device included.",
    ),
    mixed: (
        "Folder runs: a thousand mixed files",
        "Seeded dirty meshes in six formats at resolution 48, each twentieth file broken. Memory is resident size. "
        "Sound means closed, manifold and facing outward, with no flat face and no coinciding vertices.",
    ),
    whole_process: ("The command as a whole process", "Median wall time of the runs after the first."),
}


def main() -> None:
    parser = argparse.ArgumentParser(add_help=False)
    parser.add_argument("--tables", nargs="+", choices=[table.__name__ for table in TABLES], help="by default all")
    parser.add_argument("--commands", nargs="+", choices=COMMANDS, help="of the first table; by default all")
    parser.add_argument("--files", type=int, help="in its folder; by default 2,000 on a GPU and 52 on the CPU")
    parser.add_argument("--other", type=Path, help="another checkout of warpvdb, to time in the same run")
    parser.add_argument("--other-files", type=int, help="fewer files for that one, whose start-up then weighs more")
    parser.add_argument("--warm", action="store_true", help="the kernel cache is filled, so skip the untimed runs")
    chosen = harness.options(__doc__, parser)
    for table, (title, method) in TABLES.items():
        if chosen.tables and table.__name__ not in chosen.tables:
            continue
        with tempfile.TemporaryDirectory() as folder:
            rows = list(table(chosen, Path(folder)))
        harness.report(chosen, f"datasets-{table.__name__.replace('_', '-')}", title, method, rows)


if __name__ == "__main__":
    main()
