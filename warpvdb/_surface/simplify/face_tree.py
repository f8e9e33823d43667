"""The tree of a round's faces. They stay in Morton order as others go, so no round has to sort."""

import warp as wp

from warpvdb._bvh.joining import triple_at
from warpvdb._bvh.wide_tree import WideTree, blank_tree, fit_levels, set_box
from warpvdb._runtime.lanes import high_corner, low_corner
from warpvdb._runtime.launch import FORWARD_ONLY, launch
from warpvdb._runtime.optional import is_given
from warpvdb._runtime.search import run_of
from warpvdb._surface.simplify.surface import Collapses, Surface, corners, mover_of

wp.set_module_options(FORWARD_ONLY)

MARGIN = wp.constant(2.0e-7)  # above the rounding of a box, whose coordinates are within about ½ of zero


@wp.func
def local(surface: Surface, mesh: int, point: wp.vec3d) -> wp.vec3:
    """In the tree's coordinates."""
    return wp.vec3(point - surface.members[mesh].center)


@wp.kernel
def _fit_faces(first: int, surface: Surface, collapses: Collapses, tree: WideTree) -> None:
    """A thread sets one face's box, which holds it as it is and as a winner would leave it."""
    index = first + wp.tid()
    mesh = run_of(surface.face_starts, index)
    face = triple_at(surface.faces, index)
    p, q, r = corners(surface, face)
    a = local(surface, mesh, p)
    b = local(surface, mesh, q)
    c = local(surface, mesh, r)
    target = wp.vec3(a)
    if is_given(collapses.movers):
        mover = mover_of(collapses, face)
        if mover >= 0:
            target = local(surface, mesh, collapses.targets[mover])
    low = low_corner(low_corner(a, b, c), target, target)
    set_box(tree, index, low, high_corner(high_corner(a, b, c), target, target))


def fit_tree(surface: Surface, collapses: Collapses) -> WideTree:
    device = surface.faces.device
    tree = blank_tree(surface.faces.size, device)
    launch(_fit_faces, surface.faces.size, device, surface, collapses, tree)
    fit_levels(tree)
    return tree
