import os
import signal

import dirt
import pytest
from command_line import records, save

import warpvdb as wv
from warpvdb._io.child_process import Child
from warpvdb._jobs import local
from warpvdb._jobs.groups import Groups
from warpvdb._jobs.jobs import Job
from warpvdb._jobs.task import Task
from warpvdb._jobs.worker import Worker

VARYING = ("seconds", "timings", "files")


def fill(folder):
    shapes = [dirt.ball(level=1), dirt.box((1, 2, 3)), dirt.box((1, 1, 0.01)), dirt.dirty_mesh(3)[0]]
    return [save(folder / f"{number}.ply", shape) for number, shape in enumerate(shapes)]


@pytest.mark.parametrize(
    ("command", "options"),
    [
        ("remesh", {"resolution": 16, "max_faces": 200}),
        ("sample", {"resolution": 16, "count": 500}),
        ("collider", {"max_parts": 2}),
    ],
)
def test_a_file_gets_in_a_batch_what_it_gets_alone(tmp_path, monkeypatch, command, options):
    fill(tmp_path / "in")
    (tmp_path / "in" / "1-unreadable.obj").write_text("f 1 2 3\n")
    found = []
    for size in (1, 5):
        monkeypatch.setattr(local.Groups, "take", lambda self, _, size=size: take(self, size))
        target = tmp_path / str(size)
        run = wv.process_folder(tmp_path / "in", target, command, workers=1, **options)
        lines = records(target).values()
        assert (run.done, run.failed) == (4, 1)
        found.append([{key: line[key] for key in line.keys() - VARYING} for line in lines])
        found.append([(target / line["output"]).read_bytes() for line in lines if line["output"]])
    assert found[:2] == found[2:]


def take(groups, size):
    return [groups._waiting.popleft() for _ in range(groups.waiting(size))]


def run_group(tmp_path, sources, timeout=600):
    options = Task.checked("remesh", {"resolution": 16}).options
    targets = [tmp_path / f"out-{source.stem}.ply" for source in sources]
    group = [
        Job(source.name, "remesh", options, str(source), str(target), str(tmp_path), timeout)
        for source, target in zip(sources, targets, strict=True)
    ]
    worker = Worker("", 1, 1, print)
    try:
        answers = [(job.name, answer.get("cause")) for job, answer in worker.run(group)]
    finally:
        worker.stop()
    assert len(answers) == len(group) and [dict(answers)[job.name] is None for job in group] == [
        target.exists() for target in targets
    ]
    return {name: cause for name, cause in answers if cause}


def test_a_file_that_fails_its_batch_fails_alone(tmp_path):
    (tmp_path / "point.obj").write_text("v 1 1 1\nv 1 1 1\nv 1 1 1\nf 1 2 3\n")
    failures = run_group(tmp_path, [*fill(tmp_path), tmp_path / "point.obj"])
    assert list(failures) == ["point.obj"] and "of the list" not in failures["point.obj"]


@pytest.mark.parametrize(
    ("sent", "on", "failures"),
    [
        (signal.SIGSEGV, [0, 1, 2, 3], {}),
        (signal.SIGSTOP, [0, 1, 2, 3], {}),
        (signal.SIGKILL, [0, 1, 2, 3], {}),
        (signal.SIGSTOP, [1], {"1.ply": "timed out after 4 s; a larger timeout gives it longer"}),
    ],
)
def test_a_crash_or_a_hang_fails_only_a_file_that_had_the_worker_to_itself(tmp_path, monkeypatch, sent, on, failures):
    """The worker's later events are dropped, as if it had been hit at once."""
    receive, hit = Child.receive, []

    def hitting(child, seconds):
        while child in hit:
            receive(child, seconds)
        message = receive(child, seconds)
        if message == ("on", on) and not hit:
            hit.append(child)
            os.kill(child._process.pid, sent)
        return message

    monkeypatch.setattr(Child, "receive", hitting)
    assert run_group(tmp_path, fill(tmp_path), timeout=4) == failures and hit


def test_groups_grow_while_files_are_quick_and_shrink_at_the_end():
    def sizes(seconds):
        groups, found = Groups(range(1000), 32), []
        while group := groups.take(2):
            found.append(len(group))
            for _ in group:
                groups.note({"seconds": seconds})
        assert sum(found) == 1000
        return found

    quick = sizes(0.01)
    assert quick[:7] == [1, 1, 2, 4, 8, 16, 32] and max(quick) == 32 and quick[-3:] == [1, 1, 1]
    assert max(sizes(1)) == 4 and max(sizes(60)) == 1
