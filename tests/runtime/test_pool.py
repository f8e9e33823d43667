import pytest
import warp as wp

from warpvdb._runtime.pool import keeping_memory


class Gpu:
    is_cuda = is_mempool_enabled = True
    alias = "cuda:7"
    total_memory = 2**36


@pytest.mark.parametrize(("before", "within"), [(0, 2**36), (2**20, 2**20)])
def test_the_threshold_comes_back_after_the_last_job_and_a_users_own_stands(monkeypatch, before, within):
    thresholds = [before]
    monkeypatch.setattr(wp, "get_mempool_release_threshold", lambda device: thresholds[-1])
    monkeypatch.setattr(wp, "set_mempool_release_threshold", lambda device, value: thresholds.append(value))
    with pytest.raises(KeyError), keeping_memory(Gpu):
        with keeping_memory(Gpu):
            pass
        assert thresholds[-1] == within
        raise KeyError
    assert thresholds[-1] == before


def test_so_on_a_real_gpu():
    if not (device := wp.get_device()).is_cuda or not device.is_mempool_enabled:
        pytest.skip("it needs a GPU with a memory pool")
    before = wp.get_mempool_release_threshold(device)
    with keeping_memory(device):
        assert wp.get_mempool_release_threshold(device) == (before or device.total_memory)
    assert wp.get_mempool_release_threshold(device) == before
