"""Each rule for the inside has a shape that comes out right with it, and wrong without it."""

from dataclasses import replace

import dirt
import numpy as np
import pytest
import trimesh
from surfaces import assert_complete, assert_sound

import warpvdb as wv
from warpvdb._solid import auto, solid
from warpvdb._solid.sign import air
from warpvdb._solid.sign.leaks import chambers, sealing
from warpvdb._solid.thin import detection
from warpvdb._solid.topology import analysis, closure
from warpvdb._solid.walls import hollows, mending, rooms, sides, stitching, visibility

BALL = dirt.volume(dirt.ball())
CUP = dirt.where(dirt.rod(0.5, (0, 0, 0), (0, 0, 1)), lambda x, y, z: z < 0.99)


def handles(surface):
    return surface.inspect().components - (surface.num_vertices - surface.num_faces // 2) // 2


def volume_near(wanted, share=0.01):
    return lambda surface: surface.inspect().volume == pytest.approx(wanted, rel=share)


def volume_below(most):
    return lambda surface: surface.inspect().volume < most


def no_handles(surface):
    return handles(surface) == 0


def subdivided(shape, times=1):
    for _ in range(times):
        shape = trimesh.remesh.subdivide(*shape)
    return shape


def turned_on_a_lathe(*outline):
    return dirt.arrays(trimesh.creation.revolve(np.array(outline, float), sections=24))


def hollow_ball(spoil):
    return dirt.join(dirt.ball(), spoil(dirt.inward(dirt.ball(0.6))))


def jittered(shape):
    vertices, faces = dirt.unweld(shape, None)
    return vertices + np.random.default_rng(0).normal(0, 1e-5, vertices.shape), faces


def sieve(level, share):
    return dirt.where(dirt.ball(level=level), lambda x, y, z: np.random.default_rng(0).random(len(x)) > share)


def spiral():
    return dirt.where(dirt.ball(level=5), lambda x, y, z: (np.arctan2(y, x) / 2 + 12 * np.arccos(z)) / np.pi % 1 > 0.24)


def cage():
    """Its bars are nearer than the width of a leak."""
    steps = np.linspace(-0.5, 0.5, 34)
    places = [place for step in steps for side in (-0.5, 0.5) for place in ((0, step, side), (0, side, step))]
    return dirt.join(*(dirt.box(np.roll((1.004, 0.012, 0.012), k), np.roll(at, k)) for k in range(3) for at in places))


def sealing_cages(*args, plan=sealing.plan_passes):
    return [replace(each, spare_cages=False) for each in plan(*args)]


def lined_bowl(rim, lining):
    """A second sheet lines it up to some height."""
    bowl = dirt.where(dirt.ball(level=4), lambda x, y, z: z < rim)
    return dirt.join(bowl, dirt.where(dirt.ball(0.97, level=4), lambda x, y, z: z < lining))


def head_with_eyes():
    eyes = [dirt.ball(0.4, (side, 0, -0.2), 2) for side in (-0.45, 0.45)]
    return dirt.join(dirt.where(dirt.ball(), lambda x, y, z: z < 0.88), *eyes)


def in_the_light(*args, judge=rooms.walls_of_open_rooms, **options):
    return judge(*args, **options | {"indoors": True})


def foam():
    """The innermost of its three layers of voids is hidden behind plates, so it sees no wall."""
    plates = [
        dirt.box(np.roll((0.1, 0.6 + 0.4 * k, 0.6 + 0.4 * k), k), np.roll((way * (0.25 + 0.13 * k), 0, 0), k))
        for k in range(3)
        for way in (-1, 1)
    ]
    return dirt.join(dirt.box((2, 2, 2)), *map(dirt.inward, [dirt.box((0.15, 0.15, 0.15)), *plates]))


def bow_tie():
    """A prism over a crossed quad. One of its two lobes is inside out."""
    vertices, faces = dirt.box()
    return np.c_[vertices[:, 0], 2 * vertices[:, 0] * vertices[:, 1], vertices[:, 2]], faces


def slot():
    """Of even width, about that of a leak, between two parts that overlap a third."""
    blocks = [dirt.box((0.48, 1, 1), (side, 0, 0)) for side in (-0.26, 0.26)]
    return dirt.turned(dirt.join(*blocks, dirt.box((0.9, 0.9, 0.1), (0, 0, -0.4))))


def small_leaky_box():
    """Beside a large part, so that it is too small for the ball that seals the widest leaks."""
    vertices, faces = dirt.join(
        *(dirt.box(1 - 0.7 * axis, 0.35 * way * axis) for axis in np.eye(3)[:2] for way in (-1, 1)),
        dirt.box((1, 1, 0.3), (0, 0, -0.35)),
        dirt.box((0.6, 1, 0.3), (0.2, 0, 0.35)),
    )
    return dirt.join((0.07 * vertices + (0.6, 0, 0), faces), dirt.box())


def only_wide_leaks(space, obstacles, chosen, votes, find=chambers.find_cores):
    return find(space, obstacles, replace(chosen, radii=[radius * (radius > 1) for radius in chosen.radii]), votes)


def slab_of_sheets():
    """Six sheets that cross enclose a slab three voxels thick, in which no ball fits."""
    half = np.array([0.5, 0.5, 0.025])
    reach = np.diag(half + 0.002)
    corners = [(way * half * np.eye(3)[k] - reach[k - 1] - reach[k - 2], k) for k in range(3) for way in (-1, 1)]
    return dirt.turned(dirt.join(*(dirt.sheet(corner, 2 * reach[k - 1], 2 * reach[k - 2]) for corner, k in corners)))


def through_sheets(*args, fill=air.fill_pockets, **options):
    return fill(*args, **options | {"barriers": None})


def is_flat_box(surface):
    points = np.sort(np.abs(surface.numpy()[0] @ dirt.turned((np.eye(3), None))[0].T), axis=1)
    return np.abs(points[points[:, 1] < 0.4, 2] - 0.5).max() < 0.1 / 32


def pocket_cut_loose():
    top = (1, 0.5), (0.8, 0.5), (0.55, 0.5), (0.55, 0.15), (0, 0.15)
    shape = turned_on_a_lathe((0, 0), (1, 0), *top)
    return dirt.where(shape, lambda x, y, z: (z < 0.499) | (np.hypot(x, y) > 0.78))


# A shape, its resolution, what is right, and how to switch the rule off.
RULES = {
    "cracks are welded": (
        lambda: hollow_ball(jittered),
        128,
        volume_near(0.784 * BALL),
        (analysis, "WORTH_WELDING", np.inf),
    ),
    "small openings leave a patch closed": (
        lambda: hollow_ball(lambda void: dirt.where(void, lambda x, y, z: z < 0.58)),
        48,
        volume_near(0.784 * BALL),
        (closure, "NEARLY_CLOSED", 0.0),
    ),
    "half a flat face may be lost": (
        lambda: dirt.where(subdivided(dirt.box()), lambda x, y, z: (z < 0.49) | (x < 0)),
        48,
        volume_near(1),
        (closure, "LOST_OVER_KEPT", 0.0),
    ),
    "a void must be written as one": (
        lambda: hollow_ball(lambda void: void),
        48,
        volume_near(0.784 * BALL),
        (sides, "AGREEMENT", 1.1),
    ),
    "rays tell an open patch's outer side": (
        lambda: dirt.where(dirt.ball(), lambda x, y, z: z < 0.87),
        48,
        volume_near(BALL, 0.03),
        (visibility, "SIGHT_RATIO", 1e9),
    ),
    "a second look settles hidden patches": (
        lambda: dirt.dirty_mesh(11)[0],
        96,
        lambda surface: assert_sound(surface) == pytest.approx([dirt.volume(dirt.dirty_mesh(11)[1])], rel=0.01),
        (visibility, "_ROUNDS", 1),
    ),
    "a wide opening was meant": (lambda: CUP, 48, volume_below(0.3), (rooms, "WIDE_SHARE", 1.0)),
    "slits are stitched": (
        spiral,
        96,
        lambda surface: np.linalg.norm(surface.numpy()[0], axis=1).min() > 0.97,
        (stitching, "_ROUNDS", 0),
    ),
    "holes that touch are parted": (lambda: sieve(3, 0.4), 128, no_handles, (stitching, "part_holes", lambda *_: None)),
    "leaks are sealed": (lambda: dirt.slabs(0.021), 300, volume_near(1), (sealing, "LEAK_SHARE_OF_MODEL", 0.0)),
    "a cage is no leak": (cage, 256, volume_below(0.1), (sealing, "plan_passes", sealing_cages)),
    "air that a skin shuts in is filled first": (
        lambda: dirt.vase(0.002, 0.01),
        40,
        volume_near(BALL, 0.02),
        (air.Verdict, "large", property(lambda _: [0], lambda *_: None)),
    ),
    "a gap's guests stay as they were": (pocket_cut_loose, 64, volume_near(1.224), (closure, "FLATNESS", -1.0)),
    "a thin lining does not speak for its room": (
        lambda: lined_bowl(0.75, 0),
        64,
        volume_below(1),
        (rooms, "_DEPTH_STEPS", np.inf),
    ),
    "a wall that is mostly lined counts by the rest": (
        lambda: lined_bowl(0.7, 0.5),
        64,
        volume_below(1),
        (rooms, "PLAIN_SPREAD", np.inf),
    ),
    "an outer side in the dark is no way out": (
        head_with_eyes,
        48,
        volume_near(BALL, 0.03),
        (sides, "walls_of_open_rooms", in_the_light),
    ),
    "a void that sees only voids has their wall": (
        foam,
        64,
        lambda surface: surface.inspect().components == 8,
        (hollows, "flatten", lambda parents: parents.assign(np.arange(parents.size, dtype=np.int32))),
    ),
    "a lobe that is inside out is solid": (
        bow_tie,
        48,
        volume_near(0.5, 0.05),
        (mending.Walls, "either_way", np.zeros(1, bool)),
    ),
    "a chamber is wider than its leak": (
        slot,
        128,
        no_handles,
        (chambers.Pass, "room_radii", property(lambda chosen: chosen.radii)),
    ),
    "narrow leaks are sealed after wide ones": (
        small_leaky_box,
        300,
        lambda surface: wv.BVH(surface).contains([0.6, 0, 0]).numpy()[0],
        (sealing, "find_cores", only_wide_leaks),
    ),
    "sheets shut air in": (slab_of_sheets, 64, volume_below(0.056), (sealing, "fill_pockets", through_sheets)),
    "buried faces leave no groove": (
        lambda: dirt.turned(dirt.join(dirt.box((0.5, 1, 1), (-0.25, 0, 0)), dirt.box((0.7, 1, 1), (0.15, 0, 0)))),
        48,
        is_flat_box,
        (solid, "ignore_buried_faces", lambda *_: None),
    ),
    "wedges are closed": (
        lambda: dirt.turned(dirt.book(10)),
        64,
        no_handles,
        (auto, "close_wedges", lambda triangles, pairs, solid, skin: solid),
    ),
}


@pytest.mark.parametrize("name", RULES)
def test_a_rule_is_needed(name, monkeypatch):
    shape, resolution, is_right, switch = RULES[name]
    assert is_right(wv.remesh(shape(), resolution, method="marching"))
    monkeypatch.setattr(*switch, raising=switch[1] != "large")
    assert not is_right(wv.remesh(shape(), resolution, method="marching"))


PARTS = {
    "bar": dirt.box((60, 20, 10)),
    "tetrahedron": (np.r_[np.eye(3), [[0, 0, 0]]], np.array([[0, 1, 2], [0, 3, 1], [1, 3, 2], [0, 2, 3]])),
    "prism": dirt.rod(1, (0, 0, 0), (0, 0, 2), 3),
    "fine box": subdivided(dirt.box((3, 2, 1)), 3),
    "washer": dirt.arrays(trimesh.creation.annulus(0.4, 1, 0.3, sections=24)),
    "tray": turned_on_a_lathe((0, 0), (1, 0), (1, 0.6), (0.85, 0.6), (0.85, 0.15), (0, 0.15)),
}


def lost_nothing(shape, gaps, resolution=64):
    vertices, faces = shape
    whole, *holed = wv.remesh(
        [(vertices, np.delete(faces, gap, axis=0)) for gap in ([], *gaps)], resolution, method="marching"
    )
    volumes = [each.inspect().volume for each in holed]
    return volumes == pytest.approx([whole.inspect().volume] * len(gaps), rel=0.01)


@pytest.mark.parametrize("name", PARTS)
def test_a_part_less_any_one_triangle_keeps_its_volume(name):
    shape = dirt.flip(dirt.turned(PARTS[name]), np.random.default_rng(0))
    assert lost_nothing(shape, [[face] for face in np.random.default_rng(1).permutation(len(shape[1]))[:12]])


@pytest.mark.parametrize("name", ["bar", "fine box", "washer", "tray"])
def test_a_part_less_half_of_a_flat_face_keeps_its_volume(name):
    random = np.random.default_rng(0)
    mesh = trimesh.Trimesh(*dirt.turned(PARTS[name]), process=False)
    gaps = []
    for face in (mesh.facets[each] for each in np.argsort(-mesh.facets_area)[:3]):
        for keys in (random.random(len(face)), mesh.triangles_center[face] @ random.normal(size=3)):
            order = face[np.argsort(keys)]
            gaps.append(order[np.cumsum(mesh.area_faces[order]) <= 0.501 * mesh.area_faces[face].sum()])
    assert lost_nothing(dirt.arrays(mesh), gaps)


@pytest.mark.parametrize("beside", [[], [dirt.sheet((1.2, 0, 0), (0.3, 0, 0), (0, 0.3, 0))]], ids=["alone", "dirty"])
@pytest.mark.parametrize("height", [-0.35, 0.35], ids=["pocket", "boss"])
def test_what_a_gap_cuts_loose_stays_as_it_was(height, beside):
    top = (1, 0.5), (0.8, 0.5), (0.55, 0.5), (0.55, 0.5 + height), (0, 0.5 + height)
    shape = dirt.join(turned_on_a_lathe((0, 0), (1, 0), *top), *beside)
    x, y, z = shape[0][shape[1]].mean(axis=1).T
    ring = np.flatnonzero(np.isclose(z, 0.5) & (np.hypot(x, y) < 0.78))
    assert len(ring) == 48
    assert lost_nothing(dirt.flip(dirt.turned(shape), np.random.default_rng(0)), [ring])


@pytest.mark.parametrize(
    "shape",
    [
        CUP,
        dirt.where(subdivided(dirt.box()), lambda x, y, z: z < 0.49),
        turned_on_a_lathe((0, 0), (0.5, 0), (0.5, 1), (0.45, 1)),
        turned_on_a_lathe((0, 0), (0.5, 0), (0.5, 1), (0.9, 1)),
        dirt.join(dirt.where(dirt.box(), lambda x, y, z: z < 0.49), dirt.sheet((0.6, -1, 0.5), (1, 0, 0), (0, 2, 0))),
    ],
    ids=["cup", "no lid", "narrow lip", "wide brim", "level with a sheet"],
)
def test_what_has_no_lid_stays_thin(shape):
    assert not wv.BVH(wv.remesh(shape, 48)).contains([0, 0, 0.3]).numpy()[0]


def test_a_bowl_under_a_lit_dome_stays_thin():
    bowl = dirt.where(dirt.ball(level=4), lambda x, y, z: z < 0)
    angles = np.linspace(0, 1.2, 12)
    arc = np.c_[np.cos(angles), np.sin(angles)]
    dome = turned_on_a_lathe(*(1.02 * arc), *(0.97 * arc[::-1]), 1.02 * arc[0])
    assert not wv.BVH(wv.remesh(dirt.join(bowl, dome), 48)).contains([0, 0, -0.5]).numpy()[0]


def test_a_fine_sieve_is_filled():
    assert volume_near(BALL, 0.02)(wv.remesh(sieve(5, 0.4), 128))


@pytest.mark.parametrize("degrees", [2, 5, 20, 35])
def test_folded_sheets_get_no_tunnels(degrees):
    shapes = [dirt.turned(subdivided(dirt.book(degrees), seed % 3), seed) for seed in range(4)]
    for shape, surface in zip(shapes, wv.remesh(shapes, 128), strict=True):
        assert (len(assert_sound(surface)), handles(surface)) == (1, 0)
        assert_complete(surface, *shape, np.ptp(shape[0], axis=0).max() / 128, 100)


def test_the_tip_of_a_prism_is_anchored(monkeypatch):
    shapes = [dirt.turned(PARTS["prism"], seed) for seed in range(40)]
    assert not any(each.findings.thin_parts for each in wv.Pipeline(24, method="marching")(shapes))
    monkeypatch.setattr(detection, "ANCHOR_STEPS", 0)
    assert any(each.findings.thin_parts for each in wv.Pipeline(24, method="marching")(shapes))


def test_thin_plates_that_follow_the_lattice_stay_apart():
    """Their skins leave under a voxel of air, which would be a wedge if they were turned."""
    plates = dirt.join(dirt.box((20, 20, 0.3), (0, 0, -1.25)), dirt.box((20, 20, 0.3), (0, 0, 1.25)))
    assert wv.remesh(plates, voxel_size=1.0, method="marching").inspect().components == 2


def test_a_robot_s_head_is_a_shell(shared):
    pytest.importorskip("collada")
    assert wv.Pipeline(128)(shared / "more/robot-icub-head.dae").fidelity.new_area < 0.01


def test_a_surface_that_lacks_a_little_is_not_complete():
    parts = dirt.ball(level=4), dirt.ball(0.1, (1.5, 0, 0), 0)
    with pytest.raises(AssertionError):
        assert_complete(wv.remesh(parts[0], 16, offset=0.4), *dirt.join(*parts), 0.01)
