import numpy as np
import pytest

import warpvdb as wv
from warpvdb._jobs.volumes import closed_surface


@pytest.mark.parametrize(("kind", "value"), [(bool, 1), ("uint8", 1), ("uint8", 255), ("float32", 1), ("float64", 0.5)])
@pytest.mark.parametrize("border", [0, 1])
def test_a_mask_has_one_surface_whatever_its_number_type(tmp_path, kind, value, border):
    np.save(tmp_path / "mask.npy", np.pad(np.full((8, 10, 12), value), border).astype(kind))
    surface = closed_surface(wv.load(tmp_path / "mask.npy"), 0.0, "marching")
    assert np.ptp(surface.bounds, axis=0) == pytest.approx([8, 10, 12])
