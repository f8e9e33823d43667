import numpy as np
import pytest

import warpvdb as wv

SITE = np.array([512_345.678, 5_412_345.678, 312.5])
RAYS = np.random.default_rng(0).normal(size=(6000, 3))
RAYS /= np.linalg.norm(RAYS, axis=1, keepdims=True)
ORANGE = np.tile([255, 102, 0], (len(RAYS), 1))


def write_las(path, points, white=255, classes=0):
    laspy = pytest.importorskip("laspy")
    header = laspy.LasHeader(point_format=3, version="1.2")
    header.offsets, header.scales = SITE.round(), [1e-4] * 3
    file = laspy.LasData(header)
    file.x, file.y, file.z = points.T
    file.red, file.green, file.blue = np.tile(ORANGE[0] * (white // 255), (len(points), 1)).T
    file.classification = np.broadcast_to(classes, len(points))
    file.write(path)


@pytest.mark.parametrize(("name", "white"), [("a.las", 255), ("a.LAZ", 65535)])
def test_las_keeps_its_offset_and_colours(tmp_path, name, white):
    write_las(tmp_path / name, SITE + np.r_[RAYS, 9 * RAYS[:5]], white, np.r_[np.full(len(RAYS), 2), [7] * 5])
    cloud = wv.load_points(tmp_path / name)
    np.testing.assert_allclose(cloud.points.numpy() - SITE, RAYS, atol=1e-4)
    np.testing.assert_allclose(cloud.colors.numpy()[0], [1, 0.4, 0, 1], atol=1e-6)
    assert "noise: 5 points" in cloud.notes[0]
    surface = wv.points_to_surface(tmp_path / name, resolution=32, keep_colors=True)
    np.testing.assert_allclose(np.linalg.norm(surface.numpy()[0] - SITE, axis=1), 1, atol=0.01)
    np.testing.assert_allclose(surface.attributes["color"].numpy()[:, 1], 0.4, atol=0.01)


def test_a_large_cloud_is_thinned_where_it_is_dense(tmp_path, monkeypatch):
    monkeypatch.setattr("warpvdb._io.points.scanners.CHUNK", 5000)
    dense = np.random.default_rng(0).random((80_000, 3)) * [1, 1, 0]
    write_las(tmp_path / "a.las", SITE + np.r_[dense, 20 * RAYS[:300]])
    cloud = wv.load_points(tmp_path / "a.las", max_points=4000)
    away = np.linalg.norm(cloud.points.numpy() - SITE, axis=1)
    assert 1000 < len(away) <= 4000 and (away > 10).sum() == 300 and "80,300 points were thinned" in cloud.notes[0]
    assert wv.load_points(tmp_path / "a.las", max_points=1).points.shape[0] == 1


def test_e57_scans_are_posed_and_bring_their_scanners(tmp_path):
    pye57 = pytest.importorskip("pye57")
    stations = np.array([[0.3, 0, 0], [-0.3, 0.1, 0]])
    with pye57.E57(str(tmp_path / "a.e57"), mode="w") as file:
        for station, points in zip(stations, np.split(RAYS, 2), strict=True):
            x, y, z = (points - station).T
            data = {
                "cartesianX": y,
                "cartesianY": -x,
                "cartesianZ": z,
                "cartesianInvalidState": 2 * (np.arange(3000) < 9),
            }
            data |= dict(zip(("colorRed", "colorGreen", "colorBlue"), ORANGE[:3000].T, strict=True))
            file.write_scan_raw(data, rotation=np.array([1, 0, 0, 1]) / np.sqrt(2), translation=SITE + station)
    cloud, valid = wv.load_points(tmp_path / "a.e57"), np.arange(6000) % 3000 >= 9
    np.testing.assert_allclose(cloud.points.numpy() - SITE, RAYS[valid], atol=1e-6)
    np.testing.assert_allclose(cloud.viewpoint.numpy()[[0, -1]] - SITE, stations, atol=1e-8)
    np.testing.assert_allclose(cloud.colors.numpy()[-1], [1, 0.4, 0, 1], atol=1e-6)
    assert wv.points_to_surface(cloud, resolution=32).inspect().volume == pytest.approx(-4.19, rel=0.02)


@pytest.mark.parametrize("encoding", ["ascii", "binary", "binary_compressed"])
def test_pcd(tmp_path, encoding):
    pypcd4 = pytest.importorskip("pypcd4")
    names = ("x", "y", "z", "normal_x", "normal_y", "normal_z", "rgb")
    packed = np.full(len(RAYS), 0xFF6600, np.uint32)
    kind = np.uint32 if encoding == "ascii" else np.float32
    file = pypcd4.PointCloud.from_points([*RAYS.T, *RAYS.T, packed.view(kind)], names, (*[np.float32] * 6, kind))
    file.save(tmp_path / "plain.pcd", pypcd4.Encoding(encoding))
    file.metadata.viewpoint = (1, 2, 3, 1, 0, 0, 0)
    file.save(tmp_path / "seen.pcd", pypcd4.Encoding(encoding))
    cloud = wv.load_points(tmp_path / "seen.pcd")
    np.testing.assert_allclose([cloud.points.numpy(), cloud.normals.numpy()], [RAYS, RAYS], atol=1e-6)
    np.testing.assert_allclose(cloud.colors.numpy()[0], [1, 0.4, 0, 1], atol=1e-6)
    assert cloud.viewpoint.numpy().tolist() == [1, 2, 3] and wv.load_points(tmp_path / "plain.pcd").viewpoint is None


@pytest.mark.parametrize("name", ["a.las", "a.laz", "a.e57", "a.pcd"])
def test_damaged_files_get_one_line(tmp_path, name):
    contents = [b"", b"hello\n" * 100]
    if ".la" in name:
        write_las(tmp_path / name, SITE + RAYS)
        contents += [(tmp_path / name).read_bytes()[:-cut] for cut in (34 * 100, 5000)]
    for content in contents:
        (tmp_path / name).write_bytes(content)
        with pytest.raises(wv.InputError, match=f"cannot read .*{name}") as caught:
            wv.load_points(tmp_path / name)
        assert "\n" not in str(caught.value)
