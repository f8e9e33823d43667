"""What a first run has spare cores compile, while its own thread compiles what it meets."""

from functools import cache

import warp as wp

from warpvdb._runtime.loading import CompilingAhead

# What every surface needs, backward: the job's own thread comes from the other end.
ALWAYS = """
    _surface.marching _solid.distance.leaf_distances _solid.distance.triangle_frames _solid.sign.air _grid.pieces
    _solid.thin.detection _grid.steps _grid.leaves _solid.sign.crossings _solid.binning.leaf_table _solid.binning.pairs
    _grid.triangle_leaves _solid.topology.patches _runtime.union_find _mesh.adjacency _solid.topology.welding
    _solid.triangles
"""
# For buried faces, thin parts and leaks, which come late in the job of most real files.
_OFTEN = """
    _solid.distance.buried _solid.distance.signs _solid.thin.skin _solid.thin.wedges _solid.sign.leaks.sealing
    _solid.sign.leaks.sharing _solid.sign.leaks.chambers _solid.sign.leaks.space _solid.sign.barriers
"""


@cache
def _full_names(names: str) -> list[str]:
    return [f"warpvdb.{name}" for name in names.split()]


def compiling_for_surfaces(device: wp.Device, also: str = "") -> CompilingAhead:
    """`also` names modules that the caller is sure to need afterwards."""
    return CompilingAhead(_full_names(f"{ALWAYS} {also} {_OFTEN}"), device)
