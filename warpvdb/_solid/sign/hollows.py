"""Modelled voids: closed shells that face the opposite way to what lies all around them."""

import numpy as np
import warp as wp

from warpvdb._runtime.launch import FORWARD_ONLY, launch
from warpvdb._runtime.memory import part, read_array, upload, upload_int32, zeros
from warpvdb._solid.sign.probes import Probes, draw_probe, oriented_faces, scatter_probes
from warpvdb._solid.topology.patches import Patches
from warpvdb._solid.triangles import Triangles, quick_tree

wp.set_module_options(FORWARD_ONLY)

_AGREEMENT = 0.95  # with less of a patch's area written one way, its orientation says nothing
_PROBES = 1 << 16
_FEWEST_PROBES, _PLENTY_OF_PROBES = 32, 1024


@wp.func_native("return wp::mesh_query_winding_number(tree, point, 2.0f);")
def _winding_number(tree: wp.uint64, point: wp.vec3) -> float: ...


@wp.kernel
def _test_surroundings(
    first: int,
    probes: Probes,
    trees: wp.array[wp.uint64],
    outward: wp.array[int],
    senses: wp.array[int],
    verdicts: wp.array[int],
) -> None:
    """Marks 2·patch where a probe lies in oppositely written material, and 2·patch + 1 where one does not."""
    probe = draw_probe(probes, first + wp.tid())
    outside = probe.point + probe.normal * (float(outward[probe.patch]) * probe.lift)
    around = _winding_number(trees[probe.mesh], outside)
    verdicts[2 * probe.patch + int(around * float(senses[probe.patch]) > -0.5)] = 1


def find_hollows(triangles: Triangles, patches: Patches, outward: np.ndarray, closed: np.ndarray) -> np.ndarray:
    """Which of the `closed` patches bound a void."""
    turned = patches.turned_area / np.maximum(patches.area, 1e-30)
    written = (turned <= 1 - _AGREEMENT).astype(int) - (turned >= _AGREEMENT)
    senses = written * outward  # 1 where written facing out of itself, -1 facing in
    bulk = np.abs(patches.volume)
    candidates = np.zeros(patches.count, bool)
    for sense in (1, -1):
        others = senses == -sense
        room = np.where(patches.in_own_mesh(others & ~closed), np.inf, patches.in_own_mesh(bulk * others))
        candidates |= closed & (senses == sense) & (bulk < room)
    if not candidates.any():
        return candidates

    device, indices = triangles.device, oriented_faces(patches, written * np.abs(outward))
    each = np.clip(_PROBES // np.maximum(patches.in_own_mesh(candidates), 1), _FEWEST_PROBES, _PLENTY_OF_PROBES)
    probes, count = scatter_probes(triangles, patches, each * candidates, 0)
    verdicts = zeros(2 * patches.count, wp.int32, device)
    tables = [upload_int32(table, device) for table in (outward, senses)]
    ids, trees = np.zeros(triangles.meshes, np.uint64), []
    for mesh in np.unique(patches.mesh[candidates]).tolist():  # a winding number is always that of a whole tree
        begin, end = triangles.face_starts[mesh : mesh + 2]
        trees.append(quick_tree(triangles.points, part(indices, 3 * begin, 3 * end), winding=True))
        ids[mesh] = trees[-1].id
    launch(_test_surroundings, count, device, probes, upload(ids, wp.uint64, device), *tables, verdicts, grain=64)
    enclosed, exposed = read_array(verdicts).reshape(-1, 2).T
    return (enclosed > 0) & (exposed == 0)
