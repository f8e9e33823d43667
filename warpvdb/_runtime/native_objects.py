"""`wp.Mesh`, `wp.Bvh` and `wp.Volume`, built and destroyed under `locks.NATIVE_STATE`. Never build Warp's own."""

import sys
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext

import warp as wp

from warpvdb._runtime.devices import refuse_capture
from warpvdb._runtime.locks import NATIVE_STATE


def _guard_for_tree(device: wp.Device) -> AbstractContextManager[object]:
    """CPU trees share nothing that Warp does not guard, so threads build those side by side."""
    refuse_capture(device)
    return NATIVE_STATE if device.is_cuda else nullcontext()


class _DestroyedUnderLock:
    def __del__(self, exiting: Callable[[], bool] = sys.is_finalizing) -> None:
        destroy = super().__del__  # type: ignore[misc]
        if exiting():  # other threads have been stopped, and one of them may hold the lock
            destroy()
        else:
            with NATIVE_STATE:
                destroy()


class WarpMesh(_DestroyedUnderLock, wp.Mesh):
    def __init__(self, points: wp.array, indices: wp.array, **options: object) -> None:
        with _guard_for_tree(points.device):
            super().__init__(points, indices, **options)


class WarpBvh(_DestroyedUnderLock, wp.Bvh):
    def __init__(self, lowers: wp.array, uppers: wp.array, **options: object) -> None:
        with _guard_for_tree(lowers.device):
            super().__init__(lowers, uppers, **options)


class WarpVolume(_DestroyedUnderLock, wp.Volume):
    """Volumes of all devices are in one native map."""

    def __init__(self, data: wp.array | None, copy: bool = True) -> None:
        with NATIVE_STATE:
            super().__init__(data, copy=copy)

    @classmethod
    def allocate_by_voxels(cls, *args: object, **options: object) -> "WarpVolume":
        with NATIVE_STATE:
            return super().allocate_by_voxels(*args, **options)


def volume_bytes(volume: wp.Volume) -> wp.array:
    """`volume.array()`, which looks the volume up in that map."""
    refuse_capture(volume.device)
    with NATIVE_STATE:
        return volume.array()
