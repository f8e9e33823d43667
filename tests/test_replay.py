import weakref

import pytest
import warp as wp

from warpvdb._runtime.replay import replay


@wp.kernel
def ramp(start: int, slope: float, extra: wp.array[float], out: wp.array[float]):
    i = wp.tid()
    out[i] = float(start) + slope * float(i) + float(extra.shape[0])


def test_each_replay_uses_its_own_arguments_and_keeps_none(device):
    for start, slope, extra, count in [(1, 0.5, 0, 3), (-7, 2, 2, 600), (4, 0.25, 0, 2), (wp.int32(5), 1.0, 1, 2)]:
        out = wp.zeros(600)
        replay(ramp, count, device, (start, slope, wp.zeros(extra) if extra else None, out))
        assert out.numpy().tolist() == [(int(start) + slope * i + extra) * (i < count) for i in range(600)]
        alive = weakref.ref(out)
        del out
        assert alive() is None
    with pytest.raises(RuntimeError, match="dtype"):
        replay(ramp, 1, device, (0, 1.0, None, wp.zeros(1, dtype=int)))
