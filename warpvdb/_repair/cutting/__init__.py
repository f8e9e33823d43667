"""Cutting a closed surface where it crosses itself, and keeping the pieces that have the solid on one side only.

Faces that touch or lie in one plane would each need a case of their own. So the cuts are found on a copy whose points
are moved by a few steps of float32: outward, so that solids that touch overlap, and at random, so that nothing else
coincides. Exact predicates on that copy give the topology. The points then go back to their places, and what is left
with no size is snapped away. `cut.py` lists the steps.
"""
