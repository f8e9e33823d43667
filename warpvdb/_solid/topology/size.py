"""A model's size, measured so that turning it or cutting its faces up changes nothing."""

import numpy as np
import warp as wp

from warpvdb._runtime.atomics import add_int64
from warpvdb._runtime.launch import FORWARD_ONLY, launch
from warpvdb._runtime.memory import read_array, zeros
from warpvdb._solid.topology.patches import PatchView
from warpvdb._solid.triangles import Triangles, mesh_of_face

wp.set_module_options(FORWARD_ONLY)

_ONE = wp.constant(2.0**40)
_RUN = wp.constant(16)  # faces that a thread adds up before it touches the shared sums
_RADII_ACROSS = 2.5  # this many radii of gyration are about the longest side of a usual model


@wp.func
def _flush(sums: wp.array[wp.int64], mesh: int, area: wp.int64, moments: wp.vec4l) -> None:
    if area != wp.int64(0):
        add_int64(sums, 5 * mesh, area)
        for k in range(4):
            add_int64(sums, 5 * mesh + 1 + k, moments[k])


@wp.kernel
def _sum_moments(first: int, patches: PatchView, sums: wp.array[wp.int64]) -> None:
    """A thread adds a run of faces to its mesh's area, and to the integrals of x, y, z and their squared length."""
    begin = (first + wp.tid()) * _RUN
    held_for = int(0)
    area = wp.int64(0)
    moments = wp.vec4l()
    for f in range(begin, wp.min(begin + _RUN, patches.sides.shape[0])):
        if patches.sides[f] >= 0:
            mesh = mesh_of_face(patches.members, f)
            if mesh != held_for:
                _flush(sums, held_for, area, moments)
                held_for = mesh
                area = wp.int64(0)
                moments = wp.vec4l()
            low = patches.members[mesh].low
            scale = patches.members[mesh].inverse_span
            a = (patches.points[patches.corners[3 * f]] - low) * scale
            b = (patches.points[patches.corners[3 * f + 1]] - low) * scale
            c = (patches.points[patches.corners[3 * f + 2]] - low) * scale
            weight = wp.length(wp.cross(b - a, c - a)) * (0.5 * _ONE)
            total = a + b + c
            square = (wp.length_sq(a) + wp.length_sq(b) + wp.length_sq(c) + wp.length_sq(total)) / 12.0
            area += wp.int64(weight)
            moments += wp.vec4l(wp.vec4(total[0] / 3.0, total[1] / 3.0, total[2] / 3.0, square) * weight)
    _flush(sums, held_for, area, moments)


def model_sizes(triangles: Triangles, patches: PatchView) -> np.ndarray:
    """For each mesh, in voxels. A bounding box would not do: it grows by half when the model is turned."""
    sums = zeros(5 * triangles.meshes, wp.int64, triangles.device)
    launch(_sum_moments, -(-triangles.count // _RUN), triangles.device, patches, sums, grain=256)
    table = read_array(sums).reshape(-1, 5)
    means = table[:, 1:] / np.maximum(table[:, :1], 1)
    variance = means[:, 3] - np.square(means[:, :3]).sum(axis=1)
    return _RADII_ACROSS * np.sqrt(np.maximum(variance, 0)) * triangles.spans
