"""What every benchmark shares: options, timing, peak memory and tables."""

import argparse
import gc
import json
import os
import platform
import statistics
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TypeVar

import warp as wp

from warpvdb._runtime.devices import cpu_threads

ROOT = Path(__file__).resolve().parents[1]
MEDIAN, WORST = "the median of each column", "the worst of each column"
_KEPT_SHARE = 0.9

Row = dict[str, object]
T = TypeVar("T")


def options(description: str | None, *own: argparse.ArgumentParser) -> argparse.Namespace:
    """Parse the common flags and a benchmark's `own`, and make the chosen device Warp's current one."""
    parser = argparse.ArgumentParser(description=description, parents=own)
    parser.add_argument("--device", help="cpu or cuda:N; by default the GPU if there is one")
    parser.add_argument("--meshes", type=Path, default=ROOT.parent / "shared" / "meshes", help="folder of test models")
    parser.add_argument("--quick", action="store_true", help="small sizes, to see that the script runs")
    parser.add_argument("--save", type=Path, help="folder that gets each table as JSON")
    chosen = parser.parse_args()
    wp.config.log_level = wp.LOG_WARNING
    chosen.device = wp.get_device(chosen.device)
    wp.set_device(chosen.device)
    if chosen.device.is_cuda:
        # Warm means that the pool keeps its memory between calls, for us and for every peer.
        wp.set_mempool_release_threshold(chosen.device, _KEPT_SHARE)
    return chosen


def milliseconds(work: Callable[[], object], seconds: float = 0.3, most: int = 25) -> float:
    """Median wall time of warm calls, each waited for; it repeats for about `seconds`.

    Calls of under a second get five turns at least, so that one pause of the host cannot be the median.
    """
    work()
    times: list[float] = []
    while not times or (len(times) < most and (sum(times) < seconds or (len(times) < 5 and min(times) < 1))):
        wp.synchronize()
        start = time.perf_counter()
        result = work()
        wp.synchronize()
        times.append(time.perf_counter() - start)
        del result
    return 1e3 * statistics.median(times)


def with_default_pool(work: Callable[[], object]) -> dict[str, float]:
    """On a GPU, a column for the time when the pool gives its memory back at each wait, as Warp sets it up."""
    if not (device := wp.get_device()).is_cuda:
        return {}
    wp.set_mempool_release_threshold(device, 0)
    try:
        return {"ms, default pool": milliseconds(work, 0.05)}
    finally:
        wp.set_mempool_release_threshold(device, _KEPT_SHARE)


def python_milliseconds() -> float:
    """Tells a slow or busy host from a fast one."""
    return milliseconds(lambda: sum(i * i for i in range(1_000_000)))


def peak_bytes(work: Callable[[], T]) -> tuple[int, T]:
    """The most that one call adds to the CUDA pool, Warp's native scratch included (0 on the CPU), and its result."""
    device = wp.get_device()
    if not device.is_cuda:
        return 0, work()
    gc.collect()
    wp.synchronize()
    before = wp.get_mempool_used_mem_current(device)
    _reset_high_water_mark(device)
    result = work()
    wp.synchronize()
    return wp.get_mempool_used_mem_high(device) - before, result


def _reset_high_water_mark(device: wp.Device) -> None:
    """Warp reads the mark but cannot reset it, so this asks the driver."""
    import ctypes

    used_memory_high = 8  # CU_MEMPOOL_ATTR_USED_MEM_HIGH
    driver, pool = ctypes.CDLL("nvcuda.dll" if os.name == "nt" else "libcuda.so.1"), ctypes.c_void_p()
    status = driver.cuDeviceGetDefaultMemPool(ctypes.byref(pool), device.ordinal)
    if status or driver.cuMemPoolSetAttribute(pool, used_memory_high, ctypes.byref(ctypes.c_uint64(0))):
        raise RuntimeError("the driver would not reset the pool's high-water mark")


def hardware(device: wp.Device) -> str:
    if device.is_cuda:
        return device.name
    info = Path("/proc/cpuinfo")
    names = [line for line in info.read_text().splitlines() if line.startswith("model name")] if info.exists() else []
    return f"{names[0].partition(': ')[2] if names else platform.machine()}, {cpu_threads()} cores"


def report(chosen: argparse.Namespace, name: str, title: str, method: str, rows: Sequence[Row]) -> None:
    """Print rows as a Markdown table, and save them as `<name>-<cpu|cuda>.json` if asked to."""
    table = {"title": title, "method": method, "hardware": hardware(chosen.device), "warp": wp.__version__}
    print(f"\n## {title} ({table['hardware']})\n\n{markdown(rows)}", flush=True)
    if chosen.save:
        chosen.save.mkdir(parents=True, exist_ok=True)
        path = chosen.save / f"{name}-{'cuda' if chosen.device.is_cuda else 'cpu'}.json"
        path.write_text(json.dumps({**table, "rows": rows}, indent=1, ensure_ascii=False) + "\n", encoding="utf-8")


def summary(rows: Sequence[Row]) -> list[Row]:
    """The median and the worst of the columns that every row has. The first column names the rows."""
    label, *others = rows[0]
    columns = {name: [row[name] for row in rows] for name in others if all(name in row for row in rows)}
    worst = {name: (min if name == "times faster" else max)(values) for name, values in columns.items()}
    medians = {name: statistics.median(values) for name, values in columns.items()}
    return [{label: MEDIAN, **medians}, {label: WORST, **worst}]


def markdown(rows: Sequence[Row]) -> str:
    columns = list(dict.fromkeys(column for row in rows for column in row))
    lines = [columns, ["---"] * len(columns), *([_cell(row.get(column)) for column in columns] for row in rows)]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def _cell(value: object) -> str:
    if isinstance(value, float):
        return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"
    return "" if value is None else f"{value:,}" if isinstance(value, int) else str(value)
