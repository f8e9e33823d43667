"""What a first run has spare cores compile, while its own thread compiles what it meets."""

from functools import cache

import warp as wp

from warpvdb._runtime.loading import CompilingAhead, expect

# Each list runs backward: the job's own thread comes from the other end.
ALWAYS = """
    _surface.marching _solid.distance.leaf_distances _solid.sign.air _grid.pieces _solid.thin.detection
    _solid.triangle_frames _grid.steps _grid.leaves _solid.sign.crossings _solid.binning.leaf_table _solid.binning.pairs
    _grid.triangle_leaves _solid.topology.patches _runtime.union_find _mesh.adjacency _solid.topology.welding
    _solid.triangles
"""
# Most meshes with open walls or overlapping parts also have buried faces and thin parts.
DIRTY = """
    _solid.distance.signs _solid.distance.buried _solid.thin.wedges _solid.thin.skin _solid.sign.leaks.sealing
    _solid.sign.leaks.sharing _solid.sign.leaks.chambers _solid.sign.leaks.space _solid.sign.barriers
"""
OPEN = """
    _solid.walls.caps _solid.walls.least_area _solid.walls.stitching _solid.walls.pinches _solid.walls.rooms
    _solid.walls.visibility _bvh.tree _bvh.forest _solid.walls.probes
"""


@cache
def _full_names(names: str) -> list[str]:
    return [f"warpvdb.{name}" for name in names.split()]


def compiling_for_surfaces(device: wp.Device | None = None, also: str = "") -> CompilingAhead:
    """`also` names modules that the caller is sure to need afterwards."""
    return CompilingAhead(_full_names(ALWAYS + also), device)


def expect_modules(names: str) -> None:
    expect(_full_names(names))
