import json
import os
import subprocess
import sys
from pathlib import Path

import dirt
import numpy as np
import pytest
from command_line import ENVIRONMENT, finish, save, start
from PIL import Image
from surfaces import assert_sound

import warpvdb as wv
from warpvdb._cli import main
from warpvdb._io.meshes.files import MESH_FORMATS
from warpvdb._io.volumes.files import FIELD_SUFFIXES, VOLUME_SUFFIXES
from warpvdb._jobs.commands import COMMANDS, EXTENSIONS


@pytest.fixture
def call(capsys, tmp_path, monkeypatch):
    """The command inside this process, in a folder with a ball and a ball with a hole."""
    monkeypatch.chdir(tmp_path)
    vertices, faces = dirt.ball()
    save(tmp_path / "ball.obj", (vertices, faces))
    save(tmp_path / "holed.ply", (vertices, faces[1:]))

    def run(line):
        try:
            status = main(line.split())
        except SystemExit as stop:
            status = stop.code
        out, err = capsys.readouterr()
        return status, out, [each for each in err.splitlines() if "compiling kernels" not in each]

    return run


def test_remesh_says_what_it_found(call):
    status, out, err = call("remesh holed.ply out.STL -r 32")
    assert (status, err) == (0, []) and "3 open edges" in out and "1 hole closed over" in out
    assert assert_sound(wv.load_mesh("out.STL")).sum() == pytest.approx(dirt.volume(dirt.ball()), rel=0.02)
    assert "nothing to repair" in call("remesh ball.obj out.ply -r 16")[1]
    assert call("remesh ball.obj out.ply -r 16 --quiet") == (0, "", [])


def test_remesh_warns_of_a_doubtful_result(call):
    save(Path("plate.stl"), dirt.box((1, 1, 0.02)))
    status, out, err = call("remesh plate.stl out.ply -r 16 --method marching")
    (warning,) = wv.Pipeline(16, method="marching")("plate.stl").fidelity.warnings
    assert (status, err) == (0, []) and f"warning: {warning}" in out and "use resolution 110" in warning
    facts = json.loads(call("remesh plate.stl out.ply -r 110 --json")[1])
    assert facts["warnings"] == [] and facts["fidelity"]["volume"] == pytest.approx(0.02, rel=0.03)
    assert "warning" not in call("remesh ball.obj out.ply -r 16")[1]


def test_compare(call):
    save(Path("small.ply"), dirt.box((1, 1, 1)))
    save(Path("large.ply"), dirt.box((2, 2, 2)))
    status, out, err = call("compare small.ply large.ply --quiet")
    assert (status, err) == (0, []) and "largest 0.866" in out and "new area 100.0%, lost area 0.0%" in out
    facts = json.loads(call("compare small.ply large.ply --within 0.9 --json")[1])
    assert (facts["within"], facts["new_area"], facts["growth"]) == (0.9, 0, 0.5)
    assert facts["volume"] == pytest.approx(8)


@pytest.mark.parametrize(
    ("flags", "options"),
    [
        ("--voxel-size 0.1 --offset -1e-1", {"voxel_size": 0.1, "offset": -0.1}),
        ("-r 20 --sharp --fill-cavities", {"resolution": 20, "method": "sharp", "fill_cavities": True}),
        ("-r 20 --sign flood --close-gaps 2", {"resolution": 20, "sign": "flood", "close_gaps": 2}),
        ("-r 20 --sign shell --thickness 0.3", {"resolution": 20, "sign": "shell", "thickness": 0.3}),
        ("-r 20 --max-faces 500", {"resolution": 20, "max_faces": 500}),
    ],
)
def test_flags_are_the_pipeline_s_options(call, flags, options):
    status, out, _ = call(f"remesh holed.ply out.ply {flags} --json")
    expected = wv.remesh("holed.ply", **options)
    assert status == 0 and json.loads(out)["faces"] == expected.num_faces
    assert np.array_equal(wv.load_mesh("out.ply").numpy()[0], expected.numpy()[0])


@pytest.mark.parametrize(
    ("command", "extension"),
    [("sdf", each) for each in EXTENSIONS["field"]] + [("voxelize --solid", each) for each in EXTENSIONS["grid"]],
)
def test_every_volume_format_leads_back_to_a_surface(call, command, extension):
    assert call(f"{command} ball.obj volume{extension} -r 32")[0] == 0
    assert call(f"surface volume{extension} back.ply")[::2] == (0, [])
    (volume,) = assert_sound(wv.load_mesh("back.ply"))
    scale = 16 if extension == ".npy" else 1  # a bare array has no voxel size
    assert volume / scale**3 == pytest.approx(4.15 if command == "sdf" else 4.75, rel=0.02)
    facts = json.loads(call(f"info volume{extension} --json")[1])
    assert facts["type"] == ("field" if command == "sdf" else "grid") and facts["voxels"] > 1000
    assert call(f"preview volume{extension} picture.png --size 32")[0] == 0
    assert np.asarray(Image.open("picture.png"))[16, 16].min() < 250


@pytest.mark.parametrize("iso", [0.05, -0.05, 0.5, -0.5])
def test_levels_in_and_beyond_the_band(call, iso):
    call("sdf ball.obj field.npz -r 32")
    assert call(f"surface field.npz level.ply --iso {iso}")[0] == 0
    assert assert_sound(wv.load_mesh("level.ply")) == pytest.approx([4.15 * (1 + iso) ** 3], rel=0.05)


def test_surfaces_of_random_voxels_and_of_fog(call):
    grid = wv.Grid.from_dense(np.random.default_rng(0).random((9, 9, 9)) < 0.5)
    grid.save("noise.npz")
    wv.Field(grid, np.ones(grid.num_voxels)).save("fog.npz")
    for line in ("noise.npz out.ply", "fog.npz out.ply --iso 0.5", "fog.npz out.ply"):
        assert call(f"surface {line}")[0] == 0
        assert_sound(wv.load_mesh("out.ply"))


def test_samples(call):
    assert call("sample ball.obj samples.npz -n 300 -r 32")[0] == 0
    with np.load("samples.npz") as samples:
        assert samples["points"].shape == (300, 3)
        assert samples["distances"] == pytest.approx(np.linalg.norm(samples["points"], axis=1) - 1, abs=0.02)


def test_info_names_the_faults(call):
    assert "3 open edges" in call("info holed.ply")[1] and "closed and manifold" in call("info ball.obj")[1]
    save(Path("inward.off"), dirt.inward(dirt.box()))
    Path("empty.stl").touch()
    status, out, err = call("info . --json")
    facts = {each["input"]: each for each in json.loads(out)}
    assert status == 1 and len(err) == err[0].count("empty.stl") == 1 and "empty" in facts["empty.stl"]["cause"]
    assert facts["ball.obj"]["problems"] == [] and "inside out" in facts["inward.off"]["problems"][0]


@pytest.mark.parametrize(
    ("line", "status", "cause"),
    [
        ("remesh missing.obj out.ply", 1, "no such file"),
        ("remesh missing out", 1, "no file or folder"),
        ("remesh cut.ply out.ply", 1, "cut short"),
        ("remesh nan.obj out.ply", 1, "nan.obj"),
        ("remesh ball.obj out.ply -r 16 --offset -3", 1, "shrinks the solid to nothing"),
        ("sdf ball.obj out.npz -r 16 --offset -3", 1, "empty"),
        ("remesh ball.obj out.ply --voxel-size 1e-9", 1, "limit"),
        ("surface ball.obj out.ply", 1, ".nvdb"),
        ("info missing.vdb", 1, "missing.vdb"),
        ("compare ball.obj missing.ply", 1, "missing.ply"),
        ("compare cut.ply ball.obj", 1, "cut short"),
        ("compare ball.obj ball.obj --within -1", 2, "within"),
        ("compare ball.obj .", 2, "is a folder"),
        ("compare ball.obj", 2, "SURFACE"),
        ("remesh cut.ply out.xyz", 2, "out.xyz"),
        ("sdf ball.obj out.binvox", 2, "out.binvox"),
        ("remesh ball.obj nowhere/out.ply", 2, "nowhere"),
        ("remesh ball.obj ball.obj", 2, "is the input"),
        ("remesh ball.obj out.ply -r 0", 2, "resolution"),
        ("remesh ball.obj out.ply -r 1000000", 2, "limit"),
        ("remesh ball.obj out.ply -r many", 2, "many"),
        ("remesh ball.obj out.ply -r 8 --voxel-size 1", 2, "not both"),
        ("remesh ball.obj out.ply --offset nan", 2, "offset"),
        ("remesh ball.obj out.ply --device cuda:99", 2, "cuda:99"),
        ("remesh ball.obj out.ply --report", 2, "for folders"),
        ("sdf ball.obj out.npz --band 0", 2, "band"),
        ("sample ball.obj out.npz -n -1", 2, "count"),
        ("preview ball.obj out.png --size 0", 2, "size"),
        ("remesh . .", 2, "among the inputs"),
        ("remesh . ball.obj", 2, "is a file"),
        ("remesh . out --format png", 2, "png"),
        ("remesh . out --timeout 0", 2, "timeout"),
        ("remesh ball.obj", 2, "OUT"),
        ("", 2, "COMMAND"),
    ],
)
def test_failures_are_one_line_and_leave_nothing(call, line, status, cause):
    Path("cut.ply").write_bytes(Path("holed.ply").read_bytes()[:-100])
    Path("nan.obj").write_text("v 0 0 0\nv 1 0 0\nv nan 1 0\nf 1 2 3\n")
    before = sorted(os.listdir())
    got, out, err = call(line)
    assert (got, out, len(err)) == (status, "", 1) and cause in err[0] and "unexpected" not in err[0]
    assert sorted(os.listdir()) == before


def test_a_timeout_for_one_file(call):
    assert "timed out" in call("remesh ball.obj out.ply --timeout 0.001")[2][0]
    assert sorted(os.listdir()) == ["ball.obj", "holed.ply"]
    assert json.loads(call("remesh ball.obj out.ply -r 8 --timeout 300 --json")[1])["faces"] > 0


def test_help_has_examples_and_needs_no_warp(call):
    for command in [*COMMANDS, "info", "compare"]:
        assert f"\n  warpvdb {command} " in call(f"{command} --help")[1]
    assert call("--version")[1] == f"warpvdb {wv.__version__}\n"
    assert set(EXTENSIONS["mesh"]) == {name + packed for name in MESH_FORMATS for packed in ("", ".gz")}
    written = [name for name, each in MESH_FORMATS.items() if each.write]
    for kind, known in {"surface": written, "field": FIELD_SUFFIXES, "grid": VOLUME_SUFFIXES}.items():
        assert set(EXTENSIONS[kind]) == set(known)
    check = "import sys, warpvdb._cli as c; c.build_parser().format_help(); sys.exit('numpy' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", check], env=ENVIRONMENT).returncode == 0


def test_a_real_process_prints_only_its_json(tmp_path):
    source = save(tmp_path / "größe \x1b[2J.obj")
    wv.remesh(source, 16)  # fills the kernel cache
    process = start("remesh", source, tmp_path / "out.ply", "-r", 16, "--json")
    out, err = process.communicate()
    assert (process.returncode, err) == (0, "") and json.loads(out)["input"] == str(source)
    assert "\x1b" not in finish(start("info", source))[1]


def test_only_the_first_run_announces_compiling(tmp_path):
    cold = {**ENVIRONMENT, "WARP_CACHE_PATH": str(tmp_path / "cache")}
    wv.Grid.from_box(2).save(tmp_path / "box.npz")
    notices = [start("info", tmp_path / "box.npz", env=cold).communicate()[1] for _ in range(2)]
    assert notices[0].count("compiling kernels") == 1 and notices[1] == ""


def test_a_folder_run_announces_compiling_and_keeps_it_out_of_the_manifest(tmp_path):
    cold = {**ENVIRONMENT, "WARP_CACHE_PATH": str(tmp_path / "cache")}
    (tmp_path / "in").mkdir()
    (tmp_path / "in" / "one.off").write_text("OFF\n3 1 0\n0 0 0\n1 0 0\n0 1 0\n3 0 1 2\n")
    process = start("preview", tmp_path / "in", tmp_path / "out", env=cold)
    assert process.communicate()[1].count("compiling kernels") == 1 and process.returncode == 0
    (manifest,) = (tmp_path / "out").glob("*.jsonl")
    assert "compiling kernels" not in manifest.read_text()


def test_a_terminal_gets_a_progress_bar(tmp_path):
    pty, termios = pytest.importorskip("pty"), pytest.importorskip("termios")
    save(tmp_path / "in" / "a.obj")
    screen, terminal = pty.openpty()
    termios.tcsetwinsize(terminal, (24, 80))
    assert start("remesh", tmp_path / "in", tmp_path / "out", "-r", 8, stderr=terminal).wait() == 0
    assert "file/s" in os.read(screen, 65536).decode()
    os.close(screen), os.close(terminal)
