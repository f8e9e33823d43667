"""What a collapse must keep: the topology, the edges of the faces that vanish, and the way that the others face."""

import warp as wp

from warpvdb._bvh.joining import point_at, triple_at
from warpvdb._runtime.indexing import at
from warpvdb._surface.simplify.surface import (
    OPEN,
    Fan,
    Surface,
    fan_entry,
    fan_hub,
    on_edge,
)


@wp.struct
class Rules:
    """For one mesh."""

    least_cosine: wp.float64  # between a face before and after
    least_width: wp.float64  # of a new face, as a share of its length, unless the fan had a thinner one
    most_error: wp.float64  # options are dropped whose mean squared distance to their planes is above this
    pins_all: bool  # as if every vertex were PINNED
    keeps_topology: bool
    keeps_edges: bool  # without this, faces may vanish with all that they cover, or turn over
    is_hasty: bool  # a vertex that is blocked twice skips the places that are likely to be blocked too


@wp.func
def face_normal(surface: Surface, hub: wp.vec3d, entry: wp.vec3i) -> wp.vec3d:
    return wp.cross(point_at(surface.points, entry[0]) - hub, point_at(surface.points, entry[1]) - hub)


@wp.func
def keeps_topology(surface: Surface, owner: int, partner: int) -> bool:
    """The link condition: the ends share only the corners across their edge, and no edge between those."""
    apexes = wp.vec2i(-1)
    for i in range(at(surface.starts, owner), at(surface.starts, owner + 1)):
        entry = triple_at(surface.rings, i)
        if entry[0] == partner or entry[1] == partner:
            apexes = wp.vec2i(entry[0] + entry[1] - partner, apexes[0])
    if apexes[1] >= 0 and (at(surface.flags, owner) & at(surface.flags, partner) & OPEN) != 0:
        return False  # two boundaries would touch
    broken = int(0)
    for i in range(at(surface.starts, owner), at(surface.starts, owner + 1)):
        entry = triple_at(surface.rings, i)
        is_first_across = int(entry[0] == apexes[0]) | int(entry[0] == apexes[1])
        is_second_across = int(entry[1] == apexes[0]) | int(entry[1] == apexes[1])
        for j in range(at(surface.starts, partner), at(surface.starts, partner + 1)):
            other = triple_at(surface.rings, j)
            has_first = int(other[0] == entry[0]) | int(other[1] == entry[0])
            has_second = int(other[0] == entry[1]) | int(other[1] == entry[1])
            broken |= (has_first & has_second) | (has_first & ~is_first_across) | (has_second & ~is_second_across)
    return broken == 0


@wp.func
def keeps_edges(surface: Surface, fan: Fan) -> bool:
    """Whether the owner keeps a face, and each face that vanishes leaves an edge behind. The fan is of both ends."""
    remaining = int(0)
    for i in range(fan.own):
        entry = fan_entry(surface, fan, i)
        if on_edge(fan, i, entry):
            apex = entry[0] + entry[1] - fan.partner
            is_kept = bool(False)
            for j in range(fan.size):
                other = fan_entry(surface, fan, j)
                is_kept = is_kept or (not on_edge(fan, j, other) and (other[0] == apex or other[1] == apex))
            if not is_kept:
                return False
        else:
            remaining += 1
    return remaining > 0


@wp.func
def _width_squared(b: wp.vec3d, c: wp.vec3d, normal: wp.vec3d) -> wp.float64:
    longest = wp.max(wp.length_sq(b - c), wp.max(wp.length_sq(b), wp.length_sq(c)))
    return wp.length_sq(normal) / (longest * longest)


@wp.func
def _agree(one: wp.vec3d, other: wp.vec3d, cosine: wp.float64) -> bool:
    along = wp.dot(one, other)
    return along * wp.abs(along) > cosine * wp.abs(cosine) * wp.length_sq(one) * wp.length_sq(other)


@wp.func
def keeps_faces(surface: Surface, fan: Fan, target: wp.vec3d, rules: Rules) -> bool:
    """A sliver's own normal says little, so a face may also turn to the side that most of the fan's area faces."""
    rise = wp.vec3d()
    thinnest = rules.least_width * rules.least_width
    for i in range(fan.size):
        entry = fan_entry(surface, fan, i)
        hub = point_at(surface.points, fan_hub(fan, i))
        b = point_at(surface.points, entry[0]) - hub
        c = point_at(surface.points, entry[1]) - hub
        rise += wp.cross(b, c)
        thinnest = wp.min(thinnest, _width_squared(b, c, wp.cross(b, c)))
    for i in range(fan.size):
        entry = fan_entry(surface, fan, i)
        if not on_edge(fan, i, entry):
            b = point_at(surface.points, entry[0]) - target
            c = point_at(surface.points, entry[1]) - target
            after = wp.cross(b, c)
            if not _width_squared(b, c, after) >= wp.max(thinnest, wp.float64(1.0e-14)):
                return False
            if not _agree(after, rise, wp.float64(0.8)):
                before = face_normal(surface, point_at(surface.points, fan_hub(fan, i)), entry)
                if not _agree(after, before, rules.least_cosine):
                    return False
    return True
