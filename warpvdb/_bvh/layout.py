"""How the BVH lies in memory, as its kernels read it.

Triangles are stored in the order of the leaves, in local coordinates that put the mesh inside [-1, 1]³.
Node 0 is the root, and siblings lie side by side. A node's link is its first child or, if negative, its triangles.
"""

import warp as wp

LEAF_SIZE = 4  # at most 8
MOST_DEPTH = 64
DONE = wp.constant(0)  # no link leads to the root

Links = wp.types.vector(MOST_DEPTH, wp.int32)
Reaches = wp.types.vector(MOST_DEPTH, wp.float32)


@wp.func
def leaf_link(begin: int, end: int) -> int:
    return ~((begin << 3) | (end - begin - 1))


@wp.func
def leaf_begin(link: int) -> int:
    return ~link >> 3


@wp.func
def leaf_end(link: int) -> int:
    return leaf_begin(link) + (~link & 7) + 1


@wp.func_native(
    "#ifdef __CUDA_ARCH__\n"
    "float4 v = __ldg((const float4*)array.data + index);\nreturn wp::vec4(v.x, v.y, v.z, v.w);\n"
    "#else\nreturn array.data[index];\n#endif\n"
)
def fetch(array: wp.array[wp.vec4], index: int) -> wp.vec4:
    """One 16-byte load, where Warp would make four. Not for arrays that the running kernel writes."""
    ...


@wp.func_native("return array.data[index];")
def link_of(array: wp.array[wp.int32], index: int) -> int:
    """A read of a contiguous array, without the stride and the test for a negative index."""
    ...


@wp.func
def xyz(value: wp.vec4) -> wp.vec3:
    return wp.vec3(value[0], value[1], value[2])


@wp.func
def with_w(value: wp.vec3, w: float) -> wp.vec4:
    return wp.vec4(value[0], value[1], value[2], w)


@wp.func
def corners_of(corners: wp.array[wp.vec4], triangle: int) -> tuple[wp.vec3, wp.vec3, wp.vec3]:
    at = 3 * triangle
    return xyz(fetch(corners, at)), xyz(fetch(corners, at + 1)), xyz(fetch(corners, at + 2))


@wp.func
def part_at(links: wp.array[int], ranges: wp.array[wp.vec2i], node: int, triangle: int, most: int) -> int:
    """The highest node below `node` that holds `triangle` and has at most `most` triangles."""
    part = node
    while ranges[part][1] - ranges[part][0] > most:
        part = links[part]
        if triangle >= ranges[part][1]:
            part += 1
    return part


@wp.func
def in_round(span: wp.vec2i, done: int, most: int) -> bool:
    return span[1] - span[0] > done and span[1] - span[0] <= most


@wp.func
def spread_bits(value: int) -> wp.int64:
    bits = wp.int64(value)
    bits = (bits | (bits << wp.int64(16))) & wp.int64(0x0000FF0000FF)
    bits = (bits | (bits << wp.int64(8))) & wp.int64(0x00F00F00F00F)
    bits = (bits | (bits << wp.int64(4))) & wp.int64(0x0C30C30C30C3)
    return (bits | (bits << wp.int64(2))) & wp.int64(0x249249249249)


@wp.func
def morton_code(point: wp.vec3, bits_per_axis: int) -> wp.int64:
    """A point of [-1, 1]³ along the Morton curve, with up to 16 bits an axis."""
    cells = 1 << bits_per_axis
    code = wp.int64(0)
    for axis in range(3):
        cell = wp.clamp(int((point[axis] + 1.0) * 0.5 * float(cells)), 0, cells - 1)
        code |= spread_bits(cell) << wp.int64(axis)
    return code
