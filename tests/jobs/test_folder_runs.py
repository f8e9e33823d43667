import dataclasses
import json
import os
import resource
import signal
import threading

import dirt
import psutil
import pytest
from command_line import finish, records, save, start, visible_files, wait_for
from surfaces import assert_sound

import warpvdb as wv
from warpvdb._jobs.inputs import output_name
from warpvdb._jobs.manifest import Manifest


@pytest.fixture
def folders(tmp_path):
    return tmp_path / "in", tmp_path / "out"


def counts(run):
    return run.done, run.skipped, run.failed


def test_the_tree_is_mirrored_and_bad_files_fail_alone(folders):
    source, target = folders
    odd = os.fsdecode(b"deep/er/caf\xe9\n.OFF")
    outputs = {"a.obj": "a.obj.ply", "a.stl": "a.stl.ply", "a.ply": "a.ply", "a.obj.ply": "a.obj.ply.ply"}
    outputs[odd] = f"{odd}.ply"
    for number, name in enumerate(outputs):
        save(source / name, dirt.box((1 + number,) * 3))
    save(source / "open.glb", (dirt.ball()[0], dirt.ball()[1][1:]))
    (source / "deep/cut.stl").write_bytes((source / "a.stl").read_bytes()[:-30])
    (source / "notes.txt").touch()
    (source / "gone.obj").symlink_to("nowhere.obj")
    (source / "deep/loop").symlink_to(source)
    os.mkfifo(source / "pipe.ply")

    status, out, err = finish(start("remesh", source, target, "-r", 16, "--json"))
    found, summary = records(target), json.loads(out)
    assert (status, len(err), summary["done"], summary["failed"], summary["ignored"]) == (1, 3, 6, 3, {".txt": 1})
    assert visible_files(target) == sorted([*outputs.values(), "open.glb.ply", "manifest.jsonl"])
    for number, (name, output) in enumerate(outputs.items()):
        assert found[name]["output"] == output and set(found[name]["timings"]) == {"read", "compute", "write"}
        assert assert_sound(wv.load_mesh(target / output)).sum() == pytest.approx((1 + number) ** 3, rel=0.05)
    assert found["open.glb"]["findings"]["boundary_edges"] == 3 and "3 open edges" in found["open.glb"]["repairs"]
    for name, cause in {"deep/cut.stl": "cut short", "gone.obj": "no such file", "pipe.ply": "not a file"}.items():
        assert found[name]["status"] == "failed" and cause in found[name]["cause"]


def test_a_warning_about_a_file_is_a_note_in_its_line(folders):
    source, target = folders
    source.mkdir()
    (source / "a.obj").write_text("v 0 0 0 1 0 0\nv 1 0 0 0 1 0\nv 0 1 0 0 0 1\nf 1 2 3\n")
    (record,) = wv.process_folder(source, target, resolution=8, keep_colors=True, format="stl").records("ok")
    assert record["notes"][-1].startswith("The output was saved without 'color'")


def test_the_manifest_holds_fidelity(folders):
    source, target = folders
    save(source / "ball.ply")
    save(source / "plate.ply", dirt.box((1, 1, 0.02)))
    status, out, _ = finish(start("remesh", source, target, "-r", 16, "--method", "marching", "--workers", 1))
    found = records(target)
    assert status == 0 and "1 doubtful result" in out and found["plate.ply"]["status"] == "ok"
    for name, record in found.items():
        wanted = dataclasses.asdict(wv.Pipeline(16, method="marching")(source / name).fidelity)
        assert record["warnings"] == list(wanted.pop("warnings")) and record["fidelity"] == pytest.approx(wanted)
    run = wv.process_folder(source, target, resolution=16, method="marching", workers=1, report=True)
    page = run.report.read_text()
    assert run.doubtful == 1 and page.index('"plate.ply", "status": "doubtful"') < page.index('"ball.ply"')


def test_no_two_inputs_share_an_output():
    endings = (".ply", ".PLY", ".obj")
    names = [f"a{x}{y}{z}" for x in ("", *endings) for y in ("", *endings) for z in endings]
    assert len({output_name(name, ".ply", (".ply", ".obj")) for name in names}) == len(set(names))


def test_a_rerun_redoes_only_what_changed(tmp_path):
    source, target = tmp_path, tmp_path / "inside"
    for name in "abcdef":
        save(source / f"{name}.ply")

    def run(resolution=8, **options):
        return counts(wv.process_folder(source, target, resolution=resolution, workers=1, **options))

    assert run() == (6, 0, 0) and run(sign="auto") == (0, 6, 0)
    untouched = (target / "f.ply").stat().st_mtime_ns
    save(source / "a.ply", dirt.box())
    (target / "b.ply").unlink()
    (target / "c.ply").write_bytes(b"ply")
    (source / "d.ply").write_bytes(b"ply")
    (source / "e.ply").unlink()
    with open(target / "manifest.jsonl", "a") as manifest:
        manifest.write('{"input": "f.ply", "sta')
    assert run() == (3, 1, 1) and (target / "f.ply").stat().st_mtime_ns == untouched
    assert not (target / "d.ply").exists() and sorted(records(target)) == [f"{name}.ply" for name in "abcdf"]
    assert run(resolution=9) == (4, 0, 1)


def test_a_changed_gltf_buffer_is_a_changed_input(folders, device):
    source, target = folders
    tree = json.loads(save(source / "a.gltf").read_text())
    content = save(source.parent / "a.glb").read_bytes()[-tree["buffers"][0]["byteLength"] :]
    tree["buffers"][0]["uri"] = "a%20b.bin"
    (source / "a.gltf").write_text(json.dumps(tree))
    for _ in range(2):
        (source / "a b.bin").write_bytes(content)
        assert counts(wv.process_folder(source, target, "voxelize", resolution=8, device=device)) == (1, 0, 0)
    assert counts(wv.process_folder(source, target, "voxelize", resolution=8)) == (0, 1, 0)


@pytest.mark.parametrize(("sent", "cause"), [(signal.SIGSTOP, "timed out after 5 s"), (signal.SIGSEGV, "SIGSEGV")])
def test_a_hang_or_a_crash_fails_one_file(folders, sent, cause):
    source, target = folders
    for number in range(3):
        save(source / f"{number}.ply")
    hit_a_busy_worker(target, sent, after=1)  # the first file loads kernels, and the clock stands still for that
    run = wv.process_folder(source, target, resolution=96, workers=1, timeout=5, format="obj")
    (failure,) = run.records("failed")
    assert counts(run) == (2, 0, 1) and cause in failure["cause"] and len(visible_files(target)) == 3
    assert not workers_of(psutil.Process())


def test_a_worker_killed_for_memory_gets_a_second_try_alone(folders):
    source, target = folders
    save(source / "a.ply")
    hits = hit_a_busy_worker(target, signal.SIGKILL)
    assert counts(wv.process_folder(source, target, resolution=96, format="obj")) == (1, 0, 0) and hits


def workers_of(process):
    def is_worker(child):
        try:
            return "warpvdb._jobs.serve" in " ".join(child.cmdline())
        except psutil.Error:
            return False

    return list(filter(is_worker, process.children()))


def hit_a_busy_worker(target, sent, after=0):
    """Signal our own worker while it is on a file, after it has delivered so many."""
    hits = []

    def hit():
        (worker,) = wait_for(lambda: workers_of(psutil.Process()))
        wait_for(lambda: not after or (target / "manifest.jsonl").read_text().count("\n") >= after)
        wait_for(lambda: list(target.glob(".warpvdb/drafts/*/*")))
        worker.send_signal(sent)
        hits.append(worker)

    threading.Thread(target=hit, daemon=True).start()
    return hits


@pytest.mark.parametrize(("sent", "whole_group"), [(signal.SIGKILL, False), (signal.SIGINT, True)])
def test_a_rerun_finishes_an_interrupted_run(folders, sent, whole_group):
    source, target = folders
    for number in range(10):
        save(source / f"{number}.ply")
    arguments = "remesh", source, target, "-r", 64, "--format", "off", "--json", "--workers", 1
    # Tests that run as a background job would hand down an ignored Ctrl-C.
    process = start(*arguments, start_new_session=True, preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL))
    wait_for(lambda: len(list(target.glob("*.off"))) >= 2)
    workers = workers_of(psutil.Process(process.pid))
    os.killpg(process.pid, signal.SIGSTOP)
    with pytest.raises(wv.Error, match="another run"):
        wv.process_folder(source, target)
    (os.killpg if whole_group else os.kill)(process.pid, sent)
    os.killpg(process.pid, signal.SIGCONT)
    status, _, err = finish(process)
    assert (status, len(err)) == ((130, 1) if sent == signal.SIGINT else (-9, 0))
    wait_for(lambda: not any(each.is_running() and each.status() != psutil.STATUS_ZOMBIE for each in workers), 10)
    left = [name for name in visible_files(target) if name != "manifest.jsonl"]
    assert len(left) < 10 and len({(target / name).read_bytes() for name in left}) == 1

    status, out, _ = finish(start(*arguments))
    assert status == 0 and json.loads(out)["skipped"] >= len(left) - 2 and len(records(target)) == 10
    assert len({path.read_bytes() for path in target.glob("*.off")}) == 1 and not list(target.rglob("*.part"))


@pytest.mark.parametrize(("most_bytes", "cause"), [(20_000, "a.ply': File too large"), (100, "a rerun goes on")])
def test_no_room_leaves_no_partial_output(folders, most_bytes, cause):
    source, target = folders
    wv.remesh(save(source / "a.ply"), 32)  # fills the kernel cache

    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (most_bytes, most_bytes))

    status, _, err = finish(start("remesh", source, target, "-r", 32, preexec_fn=limit))
    assert (status, len(err), visible_files(target)) == (1, 1, ["manifest.jsonl"]) and cause in err[0]
    assert counts(wv.process_folder(source, target, resolution=32)) == (1, 0, 0)


def test_wrong_calls_touch_nothing(folders):
    source, target = folders
    save(source / "a.ply")
    for options in [
        {"command": "melt"},
        {"band": 3},
        {"workers": 0},
        {"device": "tpu"},
        {"report": "a.txt"},
        {"ray": 1},
    ]:
        with pytest.raises(wv.InputError, match=next(iter(options)).removesuffix("s")):
            wv.process_folder(source, target, **options)
    with pytest.raises(wv.InputError, match="holds no file"):
        wv.process_folder(source, target, "surface")
    assert not target.exists()


def test_a_stranger_s_manifest_is_left_alone(tmp_path):
    (tmp_path / "manifest.jsonl").write_text('{"mine": 1}\n')
    with pytest.raises(wv.InputError, match="not written by warpvdb"):
        Manifest(tmp_path / "manifest.jsonl")
    assert (tmp_path / "manifest.jsonl").read_text() == '{"mine": 1}\n'
