"""Calling the command, and making folders for it."""

import json
import os
import subprocess
import sys
import time
from pathlib import Path

import dirt

import warpvdb as wv

ENVIRONMENT = {
    **os.environ,
    "PYTHONPATH": os.pathsep.join([str(Path(wv.__file__).parents[1]), *filter(None, sys.path)]),
}


def start(*arguments, **details):
    details = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True, "env": ENVIRONMENT, **details}
    return subprocess.Popen([sys.executable, "-m", "warpvdb", *map(str, arguments)], **details)


def finish(process):
    out, err = process.communicate(timeout=600)
    return process.returncode, out, [line for line in err.splitlines() if "compiling kernels" not in line]


def save(path, shape=None):
    path.parent.mkdir(parents=True, exist_ok=True)
    wv.Mesh(*(shape or dirt.ball(level=2))).save(path)
    return path


def records(folder):
    """The manifest by input. It must have one line for each."""
    lines = [json.loads(line) for line in (folder / "manifest.jsonl").read_text().splitlines()]
    by_input = {line["input"]: line for line in lines}
    assert len(by_input) == len(lines)
    return by_input


def visible_files(folder):
    names = (path.relative_to(folder).as_posix() for path in folder.rglob("*") if path.is_file())
    return sorted(name for name in names if not name.startswith(".warpvdb/"))


def wait_for(condition, seconds=300):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "waited too long"
        time.sleep(0.005)
    return value
