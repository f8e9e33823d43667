"""Tables of points as people export them."""

import numpy as np
import pytest

import warpvdb as wv
from warpvdb._jobs.inputs import find_inputs


def ball(count):
    normals = np.random.default_rng(0).normal(size=(count, 3))
    normals /= np.linalg.norm(normals, axis=1, keepdims=True)
    return (2 * normals + [10, 20, 30]).round(3), normals.round(4)


def table(heading, row, footer="", count=60):
    points, normals = ball(count)
    values = (
        dict(zip("x y z u v w".split(), [*point, *normal], strict=True), k=k, i=37 * k % 250)
        for k, (point, normal) in enumerate(zip(points, normals, strict=True))
    )
    return heading + "".join(row.format(**each) + "\n" for each in values) + footer


def load(tmp_path, text, name="a.csv"):
    (tmp_path / name).write_text(text)
    return wv.load_points(tmp_path / name)


@pytest.mark.parametrize("count", [60, 600])
@pytest.mark.parametrize(
    ("heading", "row", "footer"),
    [
        (",x,y,z\n", "{k},{x},{y},{z}", ""),
        (",0,1,2\n", "{k},{x},{y},{z}", ""),
        ("0,1,2\n", "{x},{y},{z}", ""),
        ("", "{k} {x} {y} {z}", ""),
        ("", "P{k},{x},{y},{z},kerb", ""),
        ('"x" "y" "z"\n', '"{k}" {x} {y} {z}', ""),
        ("Point ID,X (m),Y (m),Z (m)\n", "{k},{x},{y},{z}", "Total,1,2,3\n"),
        ("Point ID X (m) Y (m) Z (m)\n", "{k} {x} {y} {z}", "End of data\n"),
        ("Name\tNorthing\tEasting\tElevation\tCode\n", "ST {k}\t{y}\t{x}\t{z}\t", ""),
        ("Survey 12, 3, 2024\n\nid;pos_x;pos_y;pos_z\n;[mm];[mm];[mm]\n", "{k};{x};{y};{z}", ";;;\n"),
        ("2024 survey of site 3\n", "{x} {y} {z}", ""),
        (",X,,Y,,Z,\n", ",{x},,{y},,{z},", ""),
        ("", "{x},,{y},,{z},,", ""),
        ("vx,velocity_y,velocity_z,velocity_x,x,y,z\n", "1,2,3,4,{x},{y},{z}", ""),
        ("time,z,y,x\n", "2024-01-02 03:04:05,{z},{y},{x}", ""),
        ("# x y z\n", "{x} {y} {z} # a remark", ""),
        ("", "{x}|{y}|{z}", ""),
        ("id,X,Y,Depth\n", "{k},{x},{y},{z}", ""),
        ("# x and y are in metres, from the gate\n", "{x} {y} {z}", ""),
    ],
)
def test_positions(tmp_path, heading, row, footer, count):
    cloud = load(tmp_path, table(heading, row, footer, count))
    np.testing.assert_allclose(cloud.points.numpy(), ball(count)[0], rtol=1e-6)
    assert cloud.normals is None and cloud.colors is None


@pytest.mark.parametrize(
    ("heading", "row"),
    [
        ('"Normals:0","Normals:1","Normals:2","Points:0","Points:1","Points:2"\n', "{u},{v},{w},{x},{y},{z}"),
        ("id,Normal X,Normal Y,Normal Z,X,Y,Z\n", "{k},{u},{v},{w},{x},{y},{z}"),
        ("", "{k} {x} {y} {z} {u} {v} {w}"),
    ],
)
def test_normals(tmp_path, heading, row):
    cloud, (points, normals) = load(tmp_path, table(heading, row)), ball(60)
    np.testing.assert_allclose(np.c_[cloud.points.numpy(), cloud.normals.numpy()], np.c_[points, normals], atol=1e-3)


@pytest.mark.parametrize(
    ("name", "heading", "colors"),
    [
        ("a.xyz", "", "255 128 0 255"),
        ("a.xyz", "", "255 128 0 {i}"),
        ("a.xyz", "", "{i} 255 128 0"),
        ("a.txt", "", "65535 32896 0"),
        ("a.xyz", "X Y Z Red Green Blue\n", "65535 32896 0"),
        ("a.xyz", "x y z alpha b g r\n", "255 0 128 255"),
        ("a.xyzrgb", "", "1.0 0.502 0.0"),
        ("a.pts", "60\n", "200 255 128 0"),
        ("a.pts", "60\n", "-1{i} 255 128 0"),
    ],
)
def test_colours(tmp_path, name, heading, colors):
    cloud = load(tmp_path, table(heading, "{x} {y} {z} " + colors), name)
    np.testing.assert_allclose(cloud.points.numpy(), ball(60)[0], rtol=1e-6)
    np.testing.assert_allclose(cloud.colors.numpy(), np.tile([1, 0.502, 0, 1], (60, 1)), atol=1e-3)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (table("", "{u} {v} {w} {x} {y} {z}"), "positions or normals"),
        (table("", "7 {x} {y} {z}"), "x or a label"),
        (table("", "{x} {y} {z} 255 128 0 128"), "column 4 or 5"),
        (table("id,x,y\n", "{k},{x},{y}"), "but no z"),
        (table("id,x,y,z\n0,about 3,4.5,6.5\n", "{k},{x},{y},{z}"), "line 2 has 'about 3'"),
        ("1,2,3,a,b,c\na,b,c,1,2,3\n", "no three columns"),
        (table("lon,lat,height\n", "{x},{y},{z}"), "latitudes"),
        (table("a_x,a_y,a_z,b_x,b_y,b_z\n", "{x},{y},{z},{x},{y},{z}"), "both 'a' and 'b'"),
        (table("x,y,z\n", "{x},{y},{z}", "1.5,oops,3\n", 600), "line 602 has 'oops'"),
    ],
)
def test_what_is_ambiguous_names_its_cause(tmp_path, text, cause):
    with pytest.raises(wv.InputError, match=cause):
        load(tmp_path, text)


@pytest.mark.parametrize(
    "row",
    ["1234,5;2;-3,25", '"1,234.5",2,-3.25', "1.234,5;2;-3,25", '"1234,5","2","-3,25"', "1234,5 2 \N{MINUS SIGN}3,25"],
)
def test_decimal_marks(tmp_path, row):
    assert load(tmp_path, f"{row}\n" * 900).points.numpy().tolist() == [[1234.5, 2, -3.25]] * 900


def test_whole_numbers_are_not_taken_for_an_index_or_for_thousands(tmp_path):
    rows = [[k, 2 * k % 7, 5] for k in range(500)]
    assert load(tmp_path, "x,y,z\n" + "".join(f"{x},{y},{z},\n" for x, y, z in rows)).points.numpy().tolist() == rows
    late = load(tmp_path, "".join(f"{x};{y};{z}\n" for x, y, z in rows) + "1,250;2;3\n")
    assert late.points.numpy().tolist() == [*rows, [1.25, 2, 3]]


def test_notes_among_scans_are_no_inputs(tmp_path):
    (tmp_path / "README.txt").write_text("Scanned on 3 days.\nSee rooms 1 2 3.\nAll in metres.\n")
    (tmp_path / "scan.txt").write_text(table("", "{x} {y} {z}"))
    found = find_inputs(tmp_path, (".txt",))
    assert (found.names, found.ignored) == (["scan.txt"], {".txt": 1})
