"""A folder run replaces only its own outputs, and calls up to date only what is."""

import json
import os
import shutil

import dirt
import pytest
from command_line import records, save
from model_files import png

import warpvdb as wv
from warpvdb._cli import main
from warpvdb._jobs import history


@pytest.fixture
def folders(tmp_path):
    for name, side in (("a.ply", 1), ("b.ply", 2)):
        save(tmp_path / "in" / name, dirt.box((side,) * 3))
    return tmp_path / "in", tmp_path / "out"


def run(source, target, command="remesh", resolution=8, **options):
    done = wv.process_folder(source, target, command, resolution=resolution, workers=1, **options)
    return done.done, done.skipped, done.failed


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir() if path.is_file() and path.suffix != ".jsonl"}


def rewrite_manifest(target, change):
    lines = [change(line) for line in records(target).values()]
    (target / "manifest.jsonl").write_text("".join(json.dumps(line) + "\n" for line in lines))


def test_a_run_the_wrong_way_round_keeps_the_originals(folders, capsys):
    scans, closed = folders
    originals = contents(scans)
    assert run(scans, closed) == (2, 0, 0)
    assert run(closed, scans) == run(closed, scans, force=True) == (0, 0, 2) and contents(scans) == originals
    assert "--overwrite" in records(scans)["a.ply"]["cause"]
    assert run(scans.parent, scans.parent / "again") == (2, 0, 0)  # the originals are input, and `closed` is not
    assert main(["remesh", str(closed), str(scans), "-r", "8", "--overwrite", "--workers", "1"]) == 0
    assert contents(scans) != originals


def test_another_command_keeps_the_outputs_of_the_first(folders):
    assert run(*folders, "sample", count=50) == (2, 0, 0)
    samples = contents(folders[1])
    assert run(*folders, "sdf", force=True) == (0, 0, 2) and contents(folders[1]) == samples
    assert "written by the command 'sample'" in records(folders[1])["a.ply"]["cause"]
    assert run(*folders, "sample", count=50) == (0, 2, 0)
    assert run(*folders, "sdf", format="vdb") == (2, 0, 0)
    assert run(*folders, "sdf") == (0, 0, 2)
    assert run(*folders, "sample", count=60) == (2, 0, 0)  # they are its own, though the manifest has moved on


def test_an_output_that_was_edited_is_the_user_s(folders):
    run(*folders)
    edited = save(folders[1] / "a.ply", dirt.box((5, 5, 5))).read_bytes()
    assert run(*folders, force=True) == (1, 0, 1) and (folders[1] / "a.ply").read_bytes() == edited


def test_moving_in_loses_nothing_and_another_folder_is_not_the_same(folders, tmp_path):
    source, target = folders
    run(source, target)
    outputs = contents(target)
    twin = shutil.copytree(source, tmp_path / "twin")
    save(twin / "a.ply", dirt.box((3, 3, 3)))
    os.utime(twin / "a.ply", ns=(0, (source / "a.ply").stat().st_mtime_ns))  # the same size and time
    assert run(twin, target) == (0, 1, 1) and contents(target) == outputs
    assert "made from another input" in records(target)["a.ply"]["cause"]
    assert run(source, target) == (0, 2, 0)
    moved, copied = source.rename(tmp_path / "moved"), shutil.copytree(target, tmp_path / "copied")
    assert run(moved, copied) == (0, 2, 0)
    save(moved / "a.ply", dirt.box((3, 3, 3)))
    assert run(moved, target) == (1, 1, 0)


def test_a_failed_write_keeps_the_output_of_a_changed_input(folders):
    source, target = folders
    run(source, target, format="stl")
    outputs = contents(target)
    vertices, faces = dirt.box()
    save(source / "a.ply", (vertices + 1e9, faces))  # too far out for STL's float32
    assert run(source, target, format="stl") == (0, 1, 1) and contents(target) == outputs
    (source / "a.ply").write_text("no longer a mesh")
    assert run(source, target, format="stl") == (0, 1, 1) and "a.ply.stl" not in contents(target)
    assert contents(target / ".warpvdb/outdated") == {"a.ply.stl": outputs["a.ply.stl"]}


def test_a_new_release_redoes_the_work(folders, monkeypatch):
    run(*folders)
    monkeypatch.setattr(history, "_build", lambda: "another")
    assert run(*folders) == (2, 0, 0)


def test_the_outputs_of_an_earlier_release_are_its_own(folders):
    run(*folders)
    shutil.rmtree(folders[1] / ".warpvdb")
    kept = "input status output cause command options stamp side_files bytes".split()
    rewrite_manifest(folders[1], lambda line: {key: line[key] for key in kept} | {"version": "0.1.0"})
    assert run(*folders, "remesh", 9, force=True) == (2, 0, 0)


@pytest.mark.parametrize("manifest", ["whole", "zeros", "gone with the receipts"])
def test_after_a_power_failure_a_plain_rerun_gives_whole_outputs(folders, manifest):
    source, target = folders
    run(source, target)
    whole, times = contents(target), (target / "b.ply").stat()
    (target / "a.ply").write_bytes(whole["a.ply"][:500])
    (target / "b.ply").write_bytes(whole["b.ply"][:512] + bytes(1024) + whole["b.ply"][1536:])
    os.utime(target / "b.ply", ns=(times.st_atime_ns, times.st_mtime_ns))
    if manifest != "whole":
        (target / "manifest.jsonl").write_bytes(bytes(300))
    if manifest == "gone with the receipts":
        shutil.rmtree(target / ".warpvdb/receipts")
    assert run(source, target) == (2, 0, 0) and contents(target) == whole


def test_a_lost_companion_is_written_again(folders):
    run(*folders, "collider", format="urdf")
    whole = contents(folders[1])
    next(folders[1].glob("a*.obj")).unlink()
    next(folders[1].glob("b*.obj")).write_bytes(b"")
    assert run(*folders, "collider", format="urdf") == (2, 0, 0) and contents(folders[1]) == whole
    assert run(folders[0].parent, folders[0].parent / "again") == (2, 0, 0)  # nor are companions input


def test_a_lost_texture_is_doubtful_until_it_is_supplied(tmp_path):
    source, target = tmp_path / "in", tmp_path / "out"
    source.mkdir()
    (source / "a.mtl").write_text("newmtl m\nmap_Kd wood.png\n")
    vertices, faces = dirt.ball(level=2)
    lines = [*(f"v {x} {y} {z}" for x, y, z in vertices), *(f"f {a}/1 {b}/1 {c}/1" for a, b, c in faces + 1)]
    (source / "a.obj").write_text("\n".join(["mtllib a.mtl", "usemtl m", "vt 0 0", *lines]))

    def outcome(**options):
        done = wv.process_folder(source, target, resolution=16, workers=1, **options)
        return done.done, done.doubtful

    assert [outcome(), outcome(keep_colors=True), outcome(keep_colors=True)] == [(1, 0), (1, 1), (0, 1)]
    (source / "Wood.PNG").write_bytes(png("red"))
    assert outcome(keep_colors=True) == (1, 0)


def test_a_stranger_s_page_or_manifest_stays(folders):
    folders[1].mkdir()
    for name, cause in (("report.html", "not a report"), ("manifest.jsonl", "not written by warpvdb")):
        (folders[1] / name).write_text('{"mine": 1}')
        with pytest.raises(wv.InputError, match=cause):
            run(*folders, report=name == "report.html")
        assert (folders[1] / name).read_text() == '{"mine": 1}'
