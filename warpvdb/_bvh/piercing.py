"""Whether the z axis passes through a triangle, decided exactly, so that no line slips between two neighbours."""

import warp as wp


@wp.func
def edge_area(a: wp.vec3, b: wp.vec3) -> wp.float64:
    """Twice the area between the axis and an edge. Products of float32 are exact in float64, so its sign is exact."""
    return wp.float64(a[0]) * wp.float64(b[1]) - wp.float64(a[1]) * wp.float64(b[0])


@wp.func
def clearly_beside(a: wp.vec3, b: wp.vec3, c: wp.vec3) -> bool:
    """A float32 test that is never wrong when true: rounding cannot reverse the order of two products."""
    ab, ba, bc, cb, ca, ac = a[0] * b[1], a[1] * b[0], b[0] * c[1], b[1] * c[0], c[0] * a[1], c[1] * a[0]
    return (ab < ba or bc < cb or ca < ac) and (ab > ba or bc > cb or ca > ac)


@wp.func
def pierce(a: wp.vec3, b: wp.vec3, c: wp.vec3) -> tuple[bool, wp.vec3]:
    """Whether the axis meets the triangle, edges included, and the barycentric weights of the place."""
    if clearly_beside(a, b, c):
        return False, wp.vec3()
    areas = wp.vec3d(edge_area(b, c), edge_area(c, a), edge_area(a, b))
    total = areas[0] + areas[1] + areas[2]
    if total == wp.float64(0.0) or wp.min(areas) * wp.max(areas) < wp.float64(0.0):
        return False, wp.vec3()
    return True, wp.vec3(areas * (wp.float64(1.0) / total))


@wp.func
def _side(area: wp.float64, a: wp.vec3, b: wp.vec3) -> int:
    """The sign of an edge's area. A tie is settled as if the axis stood at (ε, ε²)."""
    if area != wp.float64(0.0):
        return wp.where(area > wp.float64(0.0), 1, -1)
    if a[1] != b[1]:
        return wp.where(a[1] > b[1], 1, -1)
    return wp.where(b[0] > a[0], 1, 0) - wp.where(b[0] < a[0], 1, 0)


@wp.func
def crossing(a: wp.vec3, b: wp.vec3, c: wp.vec3) -> int:
    """1 if the positive z axis leaves through the triangle, -1 if it enters, else 0. Shared edges count once."""
    if clearly_beside(a, b, c):
        return 0
    areas = wp.vec3d(edge_area(b, c), edge_area(c, a), edge_area(a, b))
    side = _side(areas[0], b, c)
    if side != _side(areas[1], c, a) or side != _side(areas[2], a, b):
        return 0
    height = wp.dot(areas, wp.vec3d(wp.vec3(a[2], b[2], c[2]))) * wp.float64(side)
    return wp.where(height > wp.float64(0.0), side, 0)


@wp.func
def turned(value: wp.vec3, axis: int) -> wp.vec3:
    """The coordinates cycled so that `axis` is z."""
    x, y, z = value[0], value[1], value[2]
    return wp.where(axis == 2, value, wp.where(axis == 0, wp.vec3(y, z, x), wp.vec3(z, x, y)))
