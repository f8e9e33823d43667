"""No run may cost its user an input, or a good output."""

import os

import dirt
import pytest
from PIL import Image

import warpvdb as wv
from warpvdb._cli import main


def box_at(path):
    path.parent.mkdir(parents=True, exist_ok=True)
    wv.Mesh(*dirt.box()).save(path)
    return path.read_bytes()


def test_no_output_lands_on_an_input_by_any_link(tmp_path):
    picked, store = tmp_path / "picked", tmp_path / "store"
    names = "own.ply", "other.ply", "hard.ply", "deep/inner.ply"
    (original,) = {
        box_at(path) for path in [*(store / name for name in names), picked / "other.ply", picked / "ok.ply"]
    }
    (picked / "own.ply").symlink_to(store / "own.ply")
    (picked / "renamed.ply").symlink_to(store / "other.ply")
    (picked / "deep").symlink_to(store / "deep")
    os.link(store / "hard.ply", picked / "hard.ply")
    for force in (False, True):
        run = wv.process_folder(picked, store, resolution=8, workers=1, force=force)
        assert {record["input"] for record in run.records("failed")} == set(names)
        assert all("would replace an input" in record["cause"] for record in run.records("failed"))
        assert run.done == 2 and [(store / name).read_bytes() for name in names] == [original] * 4


@pytest.mark.parametrize("retry", [{"resolution": 8, "force": True}, {"resolution": 9}])
def test_a_failed_retry_keeps_the_output_of_an_unchanged_input(tmp_path, retry):
    source, target = tmp_path / "in", tmp_path / "out"
    box_at(source / "a.ply")
    wv.process_folder(source, target, resolution=8, workers=1)
    good = (target / "a.ply").read_bytes()
    for _ in range(2):
        (record,) = wv.process_folder(source, target, timeout=1e-4, workers=1, **retry).records()
        assert (record["status"], record["kept"]["options"]["resolution"]) == ("failed", 8)
        assert (target / "a.ply").read_bytes() == good
    again = wv.process_folder(source, target, resolution=8, workers=1)
    assert (again.skipped, [record["status"] for record in again.records()]) == (1, ["ok"])

    (source / "a.ply").write_text("no longer a mesh")
    assert wv.process_folder(source, target, resolution=8, workers=1).failed == 1
    assert not (target / "a.ply").exists()


def test_no_output_lands_on_a_side_file_of_its_input(tmp_path, capsys):
    Image.new("RGB", (2, 2), "red").save(tmp_path / "a.png")
    (tmp_path / "a.mtl").write_text("newmtl m\nmap_Kd a.png\n")
    (tmp_path / "a.obj").write_text("mtllib a.mtl\nusemtl m\nv 0 0 0\nv 1 0 0\nv 0 1 0\nvt 0 0\nf 1/1 2/1 3/1\n")
    texture = (tmp_path / "a.png").read_bytes()
    assert main(["preview", str(tmp_path / "a.obj"), str(tmp_path / "a.png")]) == 1
    assert "part of the input" in capsys.readouterr().err and (tmp_path / "a.png").read_bytes() == texture
