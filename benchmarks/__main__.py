"""Rerun every benchmark for one device, each in a process of its own, and rewrite docs/benchmarks.md."""

import subprocess
import sys

from benchmarks import harness, page

chosen = harness.options(__doc__)
scripts = [
    "pipeline",
    "real",
    "jobs",
    "repair",
    "growth",
    "queries",
    "simplify",
    "lod",
    "functions",
    "finished",
    "datasets",
    "textures",
    "training",
    "colliders",
    "points",
    "scans",
    "depth",
    "rays",
    *(["grids", "fields"] if chosen.device.is_cuda else ["cpu", "promises", "reading"]),
]
for script in scripts:
    saving = [] if chosen.quick else ["--save", str(page.RESULTS)]
    subprocess.run([sys.executable, "-m", f"benchmarks.{script}", *saving, *sys.argv[1:]], check=True, cwd=harness.ROOT)
if not chosen.quick:
    page.write_page()
