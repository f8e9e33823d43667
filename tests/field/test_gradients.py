"""Gradients against finite differences, and arrays of other libraries."""

import gc
import subprocess
import sys
import weakref

import numpy as np
import pytest
import warp as wp
from shapes import batch_of, field_of, scattered, sphere

import warpvdb as wv
from warpvdb import kernels


def cell_points(grid, count=400):
    """Away from cell faces, where the gradient jumps."""
    rng = np.random.default_rng(5)
    return grid.origin + grid.voxel_size * (rng.integers(-9, 9, (count, 3)) + rng.uniform(0.1, 0.9, (count, 3)))


OPERATIONS = {
    "sample": lambda field, points: field.sample(points),
    "gradient": lambda field, points: field.gradient(points),
    "onto": lambda field, _: field.onto(field.grid.translate(1)).values,
    "clip": lambda field, _: field.clip(-3, 5).values,
    "refine": lambda field, _: field.refine((2, 1, 3)).values,
    **{how: lambda field, _, how=how: field.coarsen(3, how).values for how in ("mean", "sum", "max", "min")},
    "chain": lambda field, points: field.clip(-6, 9).coarsen(2).refine(2).sample(points),
}


def under_tape(work, inputs, weights):
    arrays = [wp.array(each, requires_grad=True) for each in inputs]
    with wp.Tape() as tape:
        result = work(*arrays)
    tape.backward(grads={result: wp.array(weights, dtype=result.dtype)})
    return [each.grad.numpy() for each in arrays]


def under_torch(work, inputs, weights):
    torch = pytest.importorskip("torch")
    device = wp.device_to_torch(wp.get_device())
    tensors = [torch.tensor(each, device=device, requires_grad=True) for each in inputs]
    (wv.to_torch(work(*tensors)) * torch.tensor(weights, device=device)).sum().backward()
    return [np.zeros(each.shape) if each.grad is None else each.grad.cpu().numpy() for each in tensors]


def assert_matches_differences(engine, work, inputs, step):
    rng = np.random.default_rng(1)
    weights = rng.normal(size=work(*inputs).shape)
    found = engine(work, inputs, weights)
    assert np.abs(found[0]).max() > 0
    for which in list(range(len(inputs))) * 3:
        way = rng.uniform(-1, 1, inputs[which].shape)
        ends = [[each + side * step * way if i == which else each for i, each in enumerate(inputs)] for side in (1, -1)]
        change = ((work(*ends[0]).numpy().astype(float) - work(*ends[1]).numpy()) * weights).sum() / (2 * step)
        assert abs((found[which] * way).sum() - change) <= 5e-3 * np.linalg.norm(found[which])


@pytest.mark.parametrize("engine", [under_tape, under_torch])
@pytest.mark.parametrize(("channels", "real"), [((), np.float32), ((2,), np.float64)])
@pytest.mark.parametrize("name", OPERATIONS)
def test_field_operations(engine, name, channels, real):
    grid = scattered(0, count=3000).grid
    count = grid.num_voxels * int(np.prod(channels))
    values = np.random.default_rng(2).permutation(count).reshape(-1, *channels) * 0.01  # no near ties for max and min
    inputs = [(values - values.mean()).astype(real), cell_points(grid).astype(real)]
    assert_matches_differences(engine, lambda v, p: OPERATIONS[name](wv.Field(grid, v, 1.5), p), inputs, 0.004)


@pytest.mark.parametrize("engine", [under_tape, under_torch])
def test_surface_vertices(engine):
    batch = batch_of([field_of(sphere(0.3), 0.1), field_of(sphere(0.52), 0.125)])
    values = batch.values.numpy()
    values = np.where(np.abs(values - 0.02) < 0.004, 0.03, values).astype(np.float32)  # no step changes a side
    assert_matches_differences(engine, lambda v: wv.Field(batch.grid, v).surface(0.02)[1].vertices, [values], 2e-4)


@wp.kernel
def sample_in_kernel(field: kernels.FieldView, points: wp.array[wp.vec3], out: wp.array[float]):
    i = wp.tid()
    out[i] = kernels.sample(field, points[i])


def test_gradients_pass_through_a_users_kernel():
    field = scattered(0, count=3000)
    inputs = [np.maximum(field.values.numpy(), 0), cell_points(field.grid).astype(np.float32)]

    def in_kernel(values, points):
        out = wp.empty(len(points), dtype=float, requires_grad=True)
        wp.launch(
            sample_in_kernel, len(points), (kernels.view(wv.Field(field.grid, values)), points.view(wp.vec3), out)
        )
        return out

    weights = np.arange(400) / 400
    expected = under_tape(lambda values, points: wv.Field(field.grid, values).sample(points), inputs, weights)
    for found, wanted in zip(under_tape(in_kernel, inputs, weights), expected, strict=True):
        np.testing.assert_allclose(found, wanted, atol=1e-5)


def test_tensors_share_memory_and_are_freed(device):
    torch = pytest.importorskip("torch")
    grid = wv.Grid.from_box(4)
    values = torch.ones(64, device=wp.device_to_torch(device), requires_grad=True)
    field = wv.Field(grid, values)
    result = field.sample(grid.centers())
    assert field.values.ptr == values.data_ptr() and wv.to_torch(result).data_ptr() == result.ptr
    assert wv.to_torch(grid.ijk()).dtype == torch.int32 and wv.to_torch(field.sample([])).shape == (0,)
    with torch.no_grad():
        assert not wv.to_torch(field.sample(grid.centers())).requires_grad
    memory = weakref.ref(result._warpvdb_memory)
    del result
    gc.collect()
    assert memory() is None


def test_a_side_stream_of_pytorch_stays_in_order(device):
    torch = pytest.importorskip("torch")
    if not device.is_cuda:
        pytest.skip("streams need a GPU")
    grid = wv.Grid.from_box(64)
    centers, stream = wv.to_torch(grid.centers()), torch.cuda.Stream()
    torch.cuda.synchronize()
    with torch.cuda.stream(stream):
        for value in range(1, 20):
            torch.cuda._sleep(2_000_000)
            values = torch.full((64**3,), float(value), device="cuda", requires_grad=True)
            result = wv.to_torch(wv.Field(grid, values).sample(centers + 0))
            (value * result).sum().backward()
            assert (result == value).all() and (values.grad == value).all()


@pytest.mark.parametrize("library", ["cupy", "jax.numpy"])
def test_other_libraries_share_memory(library, device, monkeypatch):
    monkeypatch.setenv("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    xp = pytest.importorskip(library)
    values = xp.arange(64, dtype="float32")
    if values.__dlpack_device__()[0] != (2 if device.is_cuda else 1):
        pytest.skip(f"{library} works on another device")
    field = wv.Field(wv.Grid.from_box(4), values)
    result = field.sample(xp.from_dlpack(field.grid.centers()))
    assert field.values.ptr == wp.from_dlpack(values).ptr and wp.from_dlpack(xp.from_dlpack(result)).ptr == result.ptr
    assert bool((xp.from_dlpack(result) == values).all())


def test_pytorch_is_not_imported_unasked():
    code = "import sys, warpvdb as wv, warpvdb.kernels; wv.to_torch, wv.load; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
