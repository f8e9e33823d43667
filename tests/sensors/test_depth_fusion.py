import numpy as np
import pytest
import warp as wp

import warpvdb as wv

K = np.array([[150, 0, 79.5], [0, 140, 59.5], [0, 0, 1]])
RAYS = np.stack([*np.meshgrid(range(160), range(120)), np.ones((120, 160))], -1) @ np.linalg.inv(K).T
WALL = np.full((120, 160), 1.013, np.float32)


def ball_depth(distance=1.5, radius=0.4):
    """Of a ball straight ahead, with NaN around it."""
    squares = np.sum(RAYS**2, -1)
    with np.errstate(invalid="ignore"):
        return (distance - np.sqrt(distance**2 - squares * (distance**2 - radius**2))) / squares


def poses_around(count, distance):
    for eye in np.random.default_rng(0).normal(size=(count, 3)):
        forward = -eye / np.linalg.norm(eye)
        right = np.cross(forward, [0, 1, 0]) / np.hypot(forward[0], forward[2])
        yield np.stack([right, np.cross(forward, right), forward, -distance * forward], 1)


def fused(*frames, size=0.02, **options):
    fusion = wv.DepthFusion(size)
    for depth, pose, *color in frames:
        fusion.add(depth, K, pose, *color, **options)
    return fusion


def assert_same(one, other):
    np.testing.assert_array_equal(one.field().grid.ijk().numpy(), other.field().grid.ijk().numpy())
    np.testing.assert_array_equal(one.field().values.numpy(), other.field().values.numpy())


@pytest.mark.parametrize(("seed", "noise", "center"), [(0, 0, 0), (1, 0.01, 0), (2, 0, 15_000.3)])
def test_a_ball_seen_from_all_sides_is_closed_and_round(seed, noise, center):
    rng, poses = np.random.default_rng(seed), np.array(list(poses_around(40, 1.5)))
    poses[:, :3, 3] += center
    frames = [(ball_depth() + rng.normal(0, noise, WALL.shape), pose) for pose in poses]
    fusion = fused(*frames)
    facts, errors = fusion.surface().inspect(), np.linalg.norm(fusion.surface().numpy()[0] - center, axis=1) - 0.4
    assert facts.closed and facts.manifold and facts.volume == pytest.approx(4 / 3 * np.pi * 0.4**3, rel=0.015)
    assert np.abs(errors).mean() < 0.1 * 0.02 and np.abs(errors).max() < 0.02
    assert fusion.field().kind == "distance" and fusion.field().sample([[center] * 3]).numpy() < 0
    assert_same(fusion, fused(*frames))


def test_a_hundred_frames_lie_within_a_third_of_a_voxel_of_the_mesh(shared):
    mesh = wv.load_mesh(shared / "meshes" / "armadillo.ply").normalized()[0]
    tree, fusion = wv.BVH(mesh), wv.DepthFusion(1 / 128)
    for pose in poses_around(100, 1.4):
        distances = tree.raycast(pose[:, 3], RAYS @ pose[:, :3].T).distance.numpy()
        fusion.add(distances / np.linalg.norm(RAYS, axis=-1), K, pose)
    for one, other in ((mesh, fusion.surface()), (fusion.surface(), mesh)):
        assert wv.BVH(one).closest(other.vertices).distance.numpy().mean() < 0.3 / 128


def test_unseen_space_makes_no_wall():
    """A square floats before a wall, near enough to share leaves with it, and the wall has holes."""
    depth = WALL.copy()
    depth[40:80, 50:110] = 0.871
    depth[5:25, 5:25], depth[5:25, 50:70], depth[95:115, 5:25], depth[95:115, 50:70] = 0, np.nan, -1, np.inf
    vertices = fused((depth, np.eye(4))).surface().numpy()[0]
    columns, rows = np.rint(vertices @ K.T / vertices[:, 2:]).astype(int).T[:2]
    assert len(vertices) > 1800 and (vertices[:, 2] < 0.9).sum() > 150
    np.testing.assert_allclose(vertices[:, 2], depth[rows, columns], atol=1e-4)
    pose = next(poses_around(1, 1.5))
    one_side = fused((ball_depth(), pose)).surface().numpy()[0]
    assert np.abs(np.linalg.norm(one_side, axis=1) - 0.4).max() < 0.01 and (one_side @ pose[:3, 2]).max() < 0


def test_the_grid_grows_and_keeps_what_it_had():
    moved = np.eye(4) + np.eye(4, k=3) * -50
    fusion = fused((WALL[:30], np.eye(4)), size=0.002)  # a pixel is wider than three voxels
    before = fusion.field()
    fusion.add(WALL, K, moved)
    after = fusion.field()
    assert after.grid.num_leaves > 4096 > before.grid.num_leaves
    np.testing.assert_array_equal(after.onto(before.grid).values.numpy(), before.values.numpy())
    assert fusion.surface().inspect().area == pytest.approx(1.25 * 160 / 150 * 120 / 140 * 1.013**2, rel=0.02)


def test_colours_and_units():
    color = np.zeros((120, 160, 3), np.uint8)
    color[:, :80, 0], color[:, 80:, 2] = 255, 102
    for image in (color, color / 255, wp.array(np.dstack([color, color[..., 0]]), dtype=wp.uint8)):
        frames = (
            (WALL, np.eye(4) + np.eye(4, k=3) * 9),
            (WALL, np.eye(4), image),
            (WALL, np.eye(4) - np.eye(4, k=3) * 9),
        )
        mesh = fused(*frames).surface()
        x, colors = mesh.numpy()[0][:, :1], mesh.attributes["color"].numpy()
        wanted = np.where(np.abs(x) > 5, [0.5, 0.5, 0.5, 1], np.where(x < 0, [1, 0, 0, 1], [0, 0, 0.4, 1]))
        np.testing.assert_allclose(colors[np.abs(x[:, 0]) > 0.03], wanted[np.abs(x[:, 0]) > 0.03], atol=1e-4)
    millimetres = np.where(RAYS[..., 0] < 0, 1013, 65535).astype(np.uint16)
    mesh = fused((millimetres, np.eye(4)[:3]), depth_scale=0.001, max_depth=5).surface()
    assert not mesh.attributes and mesh.bounds[:, 2] == pytest.approx(1.013) and mesh.bounds[1, 0] <= 0


@pytest.mark.parametrize(("frames", "when"), [(2, 0), (2, 1), (20, 0), (20, 19), (300, 151)])
def test_what_other_frames_look_through_is_erased(frames, when):
    passing = WALL.copy()
    passing[30:90, 50:110] = 0.6
    surface = fused(*((passing if frame == when else WALL, np.eye(4)) for frame in range(frames))).surface()
    assert surface.bounds[:, 2] == pytest.approx(1.013, abs=1e-3)
    assert surface.inspect().area == pytest.approx(fused((WALL, np.eye(4))).surface().inspect().area, rel=0.01)


def test_a_frame_that_misses_a_thing_does_not_erase_it():
    there = WALL.copy()
    there[30:90, 50:110] = 0.6
    kept = fused(*((depth, np.eye(4)) for depth in (there, WALL, there, 0 * WALL, 0 * WALL))).surface()
    near = [(mesh.numpy()[0][:, 2] < 0.7).sum() for mesh in (kept, fused((there, np.eye(4))).surface())]
    assert near[0] == near[1] > 100


@pytest.mark.parametrize("dtype", [np.uint8, np.int16, np.uint16, np.int32, np.uint32])
def test_the_largest_integer_is_no_reading(dtype):
    depth = np.where(RAYS[..., 0] < 0, 101, np.iinfo(dtype).max).astype(dtype)
    assert fused((depth, np.eye(4)), depth_scale=0.01).surface().bounds[:, 2] == pytest.approx(1.01)


@pytest.mark.parametrize("dtype", [np.int32, np.float32])
def test_a_widened_image_keeps_its_holes(dtype):
    depth = np.where(RAYS[..., 0] < 0, 1010, 65535).astype(dtype)
    assert fused((depth, np.eye(4)), depth_scale=0.001).surface().bounds[:, 2] == pytest.approx(1.01)


def test_one_frame_may_add_only_so_much():
    fusion = wv.DepthFusion(0.02)
    with pytest.raises(wv.LimitError, match="262,144 leaves, the limit for one"):
        fusion.add(np.full((480, 640), 65_000.0), K * [[4], [4], [1]], np.eye(4), depth_scale=0.002)
    assert fusion.num_frames == 0


def test_nothing_seen():
    for fusion in (fused(), fused((0 * WALL, np.eye(4), np.zeros((120, 160, 3))))):
        assert fusion.field().grid.num_voxels == fusion.surface().num_faces == 0


@pytest.mark.parametrize(
    ("wrong", "cause"),
    [
        ({"intrinsics": K.T}, "transpose it"),
        ({"intrinsics": [150, 140, 80, 60]}, r"shape \(4,\)"),
        ({"intrinsics": K * [[-1], [1], [1]]}, "above zero"),
        ({"intrinsics": K / [[160], [120], [1]]}, "off the camera's axis"),
        ({"intrinsics": K * np.nan}, "intrinsics must be"),
        ({"camera_to_world": np.eye(3)}, r"shape \(4, 4\)"),
        ({"camera_to_world": np.eye(4) + np.eye(4, k=-3)}, "transpose it"),
        ({"camera_to_world": np.diag([2, 2, 2, 1])}, "scales"),
        ({"camera_to_world": np.diag([1, -1, 1, 1])}, "mirrors"),
        ({"camera_to_world": np.full((4, 4), -np.inf)}, "pose was lost"),
        ({"camera_to_world": np.eye(4) + 1e6 * np.eye(4, k=3)}, "the camera is 50,000,000 voxels"),
        ({"depth": WALL[None]}, r"shape \(H, W\)"),
        ({"depth": np.where(RAYS[..., 0] < 0, 2, 1e30)}, "units of voxel_size"),
        ({"depth": 2 * WALL, "color": np.full((120, 160, 3), 200.0)}, "floats from 0 to 1"),
        ({"color": np.zeros((160, 120, 3))}, "to match depth"),
        ({"max_depth": np.nan}, "max_depth"),
        ({"depth_scale": 0}, "depth_scale"),
    ],
)
def test_a_wrong_frame_gets_one_line_and_changes_nothing(wrong, cause):
    fusion = fused((WALL, np.eye(4)))
    with pytest.raises(wv.Error, match=cause) as caught:
        fusion.add(**{"depth": WALL, "intrinsics": K, "camera_to_world": np.eye(4)} | wrong)
    assert "\n" not in str(caught.value)
    fusion.add(2 * WALL, K, np.eye(4))
    assert_same(fusion, fused((WALL, np.eye(4)), (2 * WALL, np.eye(4))))


def test_limits(monkeypatch):
    for arguments, cause in [((0,), "voxel_size"), ((1e-40,), "voxel_size"), ((1, 0.04), "in voxels"), ((1, 99), "16")]:
        with pytest.raises(wv.Error, match=cause):
            wv.DepthFusion(*arguments)
    monkeypatch.setattr("warpvdb._sensors.depth.volume.MAX_FUSED_LEAVES", 1 << 14)
    with pytest.raises(wv.LimitError, match="16,384 leaves"):
        fused((1000 * WALL, np.eye(4)))
