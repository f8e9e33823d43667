"""A batch of meshes as the rounds hold it, and the collapses that one round proposes.

A collapse belongs to the vertex that it removes, its owner, which joins a neighbour, its partner. The faces that it
changes are its fan: those of the owner, and those of the partner too unless that stays where it is.
"""

# A wp.struct takes its fields as arguments, which mypy does not know.
# mypy: disable-error-code="call-arg"

import warp as wp

from warpvdb._bvh.joining import point_at, triple_at
from warpvdb._runtime.atomics import add_int32
from warpvdb._runtime.indexing import at
from warpvdb._runtime.search import run_of
from warpvdb._surface.simplify.quadrics import Quadric

MOST_VALENCE = wp.constant(32)  # no collapse leaves more faces at a vertex, which bounds the work of a thread

# A vertex's flags.
LOCKED = wp.constant(1)  # it neither moves nor goes
THOROUGH = wp.constant(2)  # its first choice of collapse failed, so it takes more care
BLOCKED = wp.constant(4)  # another part of the surface has been in the way here
TANGLED = wp.constant(8)  # the input crosses itself here
PINNED = wp.constant(16)  # it does not move, but may go onto a neighbour
OPEN = wp.constant(32)  # on a boundary, or where over two sheets meet

# Why a winner is refused.
TOO_FAR = wp.constant(1)
CROSSES = wp.constant(2)
UNSOUND = wp.constant(3)  # it would change the topology or turn a face over
NOT_NEEDED = wp.constant(4)

STALE = wp.constant(wp.int64(-1))  # in place of a choice that has to be made again


# The columns of a mesh's counts in a round.
WON = wp.constant(0)
ACCEPTED = wp.constant(1)  # of those, the ones that were not refused
LOST = wp.constant(2)  # the faces that these remove

LEAST_GAP = 2e-7  # of the longest side: a few roundings of float32, so that writing the mesh as text does no harm


@wp.struct
class Member:
    """One mesh of the batch."""

    center: wp.vec3d
    low: wp.vec3d  # a box that no vertex leaves
    high: wp.vec3d
    gap: wp.float64  # faces that come this near may count as crossing


@wp.struct
class Surface:
    members: wp.array[Member]
    vertex_starts: wp.array[int]  # of each member
    face_starts: wp.array[int]
    points: wp.array[wp.vec3d]  # world coordinates times a power of two, so exactly what will be stored
    narrow: bool  # they will be stored as float32
    faces: wp.array[wp.vec3i]  # along a Morton curve
    wedges: wp.array[wp.vec3i]  # of each face's corners, as in `Seams`. Empty if the mesh has no look
    uv: wp.array[wp.vec2]  # of each wedge. Empty if the mesh has no UVs
    starts: wp.array[int]  # where each vertex's ring begins
    rings: wp.array[wp.vec3i]  # for each face at a vertex: the next corner, the one after that, and the face
    quadrics: wp.array[Quadric]  # about each vertex, of the input's faces that have merged into it
    flags: wp.array[int]
    choices: wp.array[wp.int64]  # each vertex's cheapest option: the bits of its cost, then the option's number
    failed: wp.array[wp.uint64]  # a bit for each option that has failed since the vertex's ring last changed
    drift: wp.array[float]  # for each face, a bound on how far it has moved. Empty without a tolerance


@wp.struct
class Collapses:
    """Arrays are by vertex, but for the first two."""

    winners: wp.array[int]  # the owners of collapses that share no face, in no fixed order
    counts: wp.array[int]  # of all the winners, and then three for each mesh
    partners: wp.array[int]  # -1 where the vertex proposes nothing
    targets: wp.array[wp.vec3d]  # where owner and partner meet
    movers: wp.array[int]  # the winner that moves this vertex, or -1
    refused: wp.array[int]  # the reason, or 0
    drift: wp.array[float]  # of the new faces


@wp.func
def mesh_of(surface: Surface, vertex: int) -> int:
    return run_of(surface.vertex_starts, vertex)


@wp.func
def tally(collapses: Collapses, mesh: int, column: int, amount: int) -> None:
    add_int32(collapses.counts, 1 + 3 * mesh + column, amount)


@wp.func
def valence(surface: Surface, vertex: int) -> int:
    return at(surface.starts, vertex + 1) - at(surface.starts, vertex)


@wp.struct
class Fan:
    owner: int
    partner: int
    own: int  # how many of its entries are the owner's
    size: int
    owner_start: int
    partner_start: int


@wp.func
def fan_of(surface: Surface, owner: int, partner: int, both_move: bool) -> Fan:
    own = valence(surface, owner)
    size = own + wp.where(both_move, valence(surface, partner), 0)
    return Fan(owner, partner, own, size, at(surface.starts, owner), at(surface.starts, partner) - own)


@wp.func
def winning_fan(surface: Surface, collapses: Collapses, owner: int) -> Fan:
    partner = collapses.partners[owner]
    return fan_of(surface, owner, partner, at(collapses.movers, partner) == owner)


@wp.func
def fan_entry(surface: Surface, fan: Fan, i: int) -> wp.vec3i:
    return triple_at(surface.rings, i + wp.where(i < fan.own, fan.owner_start, fan.partner_start))


@wp.func
def fan_hub(fan: Fan, i: int) -> int:
    """The end of the edge that entry `i` belongs to."""
    return wp.where(i < fan.own, fan.owner, fan.partner)


@wp.func
def on_edge(fan: Fan, i: int, entry: wp.vec3i) -> bool:
    """Whether the face vanishes. Where both ends move, the fan lists those twice."""
    other = wp.where(i < fan.own, fan.partner, fan.owner)
    return entry[0] == other or entry[1] == other


@wp.func
def faces_on_edge(surface: Surface, owner: int, partner: int) -> int:
    count = int(0)
    for i in range(at(surface.starts, owner), at(surface.starts, owner + 1)):
        entry = triple_at(surface.rings, i)
        count += int(entry[0] == partner or entry[1] == partner)
    return count


@wp.func
def corners(surface: Surface, face: wp.vec3i) -> tuple[wp.vec3d, wp.vec3d, wp.vec3d]:
    return point_at(surface.points, face[0]), point_at(surface.points, face[1]), point_at(surface.points, face[2])


@wp.func
def mover_of(collapses: Collapses, face: wp.vec3i) -> int:
    """The winner whose fan holds a face, or -1."""
    return wp.max(at(collapses.movers, face[0]), wp.max(at(collapses.movers, face[1]), at(collapses.movers, face[2])))
