import numpy as np
import pytest
from surfaces import assert_sound

import warpvdb as wv
from warpvdb._surface.tables import triangle_table

CORNERS = np.array([(0, 0, 0), (1, 0, 0), (1, 1, 0), (0, 1, 0), (0, 0, 1), (1, 0, 1), (1, 1, 1), (0, 1, 1)])


def field_of(dense, low=0, **lattice):
    grid = wv.Grid.from_box(dense.shape, low, **lattice)
    return wv.Field(grid, dense[tuple((grid.ijk().numpy() - low).T)])


def cells_of(dense):
    cells = np.argwhere(np.ones(np.array(dense.shape) - 1))
    return cells, dense[tuple(np.moveaxis(cells[:, None] + CORNERS, 2, 0))]


def noise(seed, side=18):
    random = np.random.default_rng(seed)
    inner = random.normal(size=(side,) * 3) if seed % 2 else random.integers(-1, 2, (side,) * 3)
    return np.pad(inner, 1, constant_values=1).astype(np.float32)


@pytest.mark.parametrize(("seed", "low"), [(0, 0), (1, -9), (2, 4090), (3, -30000), (4, 1_000_000)])
def test_noise_gives_a_manifold_with_a_vertex_on_each_crossed_edge(seed, low):
    dense = noise(seed)
    surface = field_of(dense, low).surface()
    assert_sound(surface)
    assert surface.num_vertices == sum(np.diff(dense < 0, axis=axis).sum() for axis in range(3))
    assert_sound(field_of(dense, low).surface(method="sharp"))


def test_every_case_gets_the_table_s_triangles_in_order():
    corners = np.array([(corner >> 2, corner >> 1 & 1, corner & 1) for corner in range(8)])
    bits = np.arange(256)[:, None] >> CORNERS @ (4, 2, 1) & 1
    cells = np.arange(256)[:, None] * (0, 0, 3) + (7, 7, 0)  # one column of leaves, crossing into all its neighbours
    vertices, faces = wv.marching_cubes(cells, 1.0 - 2 * bits).numpy()
    edges = [(case, edge) for case, row in enumerate(triangle_table()) for edge in row[1 : 1 + 3 * row[0]]]
    wanted = [cells[case] + corners[edge // 3] + np.eye(3)[edge % 3] / 2 for case, edge in edges]
    assert np.array_equal(vertices[faces.ravel()], wanted)


def test_a_plane_is_exact_on_any_lattice():
    size, origin, normal = np.array([0.5, 1, 2]), np.array([1, -2, 3]), np.array([0.3, -0.5, 0.2])
    dense = (origin + size * np.moveaxis(np.mgrid[:12, :12, :12], 0, -1)) @ normal
    vertices, faces = field_of(dense, voxel_size=size, origin=origin).surface(iso=1.234).numpy()
    assert len(faces) > 100 and vertices @ normal == pytest.approx(1.234, abs=3e-4)
    a, b, c = vertices[faces.T]
    assert (np.cross(b - a, c - a) @ normal > 0).all()


@pytest.mark.parametrize("method", ["marching", "sharp"])
def test_a_batch_gives_each_grid_s_surface(method):
    fields = [field_of(noise(1, 6)), wv.Field(wv.Grid.from_ijk([]), []), field_of(noise(3, 9), 5, voxel_size=2)]
    batch = wv.Field(
        wv.Grid.concat([each.grid for each in fields]), np.concatenate([each.values.numpy() for each in fields])
    )
    for field, found in zip(fields, batch.surface(method=method), strict=True):
        assert all(
            np.array_equal(a, b) for a, b in zip(field.surface(method=method).numpy(), found.numpy(), strict=True)
        )


def test_a_cell_list_in_any_order_equals_the_field():
    dense = noise(5)
    cells, values = cells_of(dense)
    order = np.random.default_rng(0).permutation(np.r_[: len(cells), :100])
    found = wv.marching_cubes(cells[order] - 7, values[order], 0.1, voxel_size=0.5, corner_origin=(1, 2, 3))
    wanted = field_of(dense, -7, voxel_size=0.5, origin=(1, 2, 3)).surface(0.1)
    assert all(np.array_equal(a, b) for a, b in zip(found.numpy(), wanted.numpy(), strict=True))


def test_only_listed_cells_are_meshed():
    values = np.tile(CORNERS[:, 2] - 0.25, (2, 1))
    surface = wv.marching_cubes([[0, 0, 0], [2, 0, 0]], values)
    assert (surface.num_vertices, surface.num_faces) == (8, 4) and (surface.numpy()[0][:, 2] == 0.25).all()


def test_consistency_averages_shared_corners():
    values = np.array([CORNERS[:, 2] - 0.2, CORNERS[:, 2] - 0.6])
    vertices = wv.marching_cubes([[0, 0, 0], [1, 0, 0]], values, ensure_consistency=True).numpy()[0]
    assert vertices[:, 2] == pytest.approx(0.2 + 0.2 * vertices[:, 0]) and len(vertices) == 6


def test_cells_that_disagree_leave_no_crack():
    cells, values = cells_of(noise(7, 8))
    assert_sound(wv.marching_cubes(cells, values + np.random.default_rng(0).uniform(-0.5, 0.5, values.shape)))


def test_infinite_values_are_just_inside_or_outside():
    assert_sound(field_of(np.where(noise(1, 8) < 0, -np.inf, np.where(noise(3, 8) < 0, 1e38, np.inf))).surface())


def test_no_cell_or_no_crossing_gives_an_empty_mesh():
    for cells, values in (([], []), ([[0, 0, 0]], np.zeros((1, 8))), ([[0, 0, 0]], -np.ones((1, 8)))):
        assert [array.shape for array in wv.marching_cubes(cells, values).numpy()] == [(0, 3), (0, 3)]


@pytest.mark.parametrize(
    ("values", "words"),
    [(np.ones((2, 8)), r"\(1, 8\).*\(2, 8\)"), (np.ones((1, 7)), r"\(1, 7\)"), (np.full((1, 8), np.nan), "NaN")],
)
def test_wrong_values_are_named(values, words):
    with pytest.raises(wv.InputError, match=words):
        wv.marching_cubes([[0, 0, 0]], values)


@pytest.mark.parametrize("seed", range(3))
def test_values_that_are_nearly_zero_fold_no_faces(seed):
    random = np.random.default_rng(seed)
    grid = wv.Grid.from_box(24)
    values = random.normal(size=grid.num_voxels) * random.choice([1, 1e-4], grid.num_voxels)
    assert wv.Field(grid, values).surface().self_intersections().shape[0] == 0
