"""Reading a mesh's contiguous arrays by their addresses, so that one launch can read those of many meshes."""

import warp as wp


@wp.func
def vertex_at(address: wp.uint64, wide: bool, row: int) -> wp.vec3d:
    """`wide` says that they are float64."""
    if wide:
        return wp.array(ptr=address, shape=(row + 1,), dtype=wp.vec3d)[row]
    return wp.vec3d(wp.array(ptr=address, shape=(row + 1,), dtype=wp.vec3)[row])


@wp.func
def face_at(address: wp.uint64, row: int) -> wp.vec3i:
    return wp.array(ptr=address, shape=(row + 1,), dtype=wp.vec3i)[row]
