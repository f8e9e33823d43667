"""What a first run has spare cores compile, while its own thread compiles what it meets."""

import warp as wp

from warpvdb._runtime.loading import CompilingAhead

# What every surface needs, backward: the job's own thread comes from the other end.
ALWAYS = """
    _surface.marching _grid.leaves _sampling.distance _sampling.flats _sampling.packing _sampling.surface_cells
    _sampling.voids _grid.pieces _sampling.thin _sampling.occupancy _sampling.crossings _sampling.site_table
    _sampling.pairs _grid.triangle_leaves _sampling.patches _runtime.union_find _mesh.adjacency _sampling.welding
    _sampling.triangles
"""
# For thin parts, buried faces and bands, which come late in a job.
_OFTEN = "_grid.windows _grid.builder _sampling.skin _sampling.signs _sampling.buried"

_NAMES = tuple(f"warpvdb.{name}" for name in (ALWAYS + _OFTEN).split())


def compiling_for_surfaces(device: wp.Device) -> CompilingAhead:
    return CompilingAhead(_NAMES, device)
