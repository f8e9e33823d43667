"""Fewer faces, by collapsing edges in rounds. No collapse changes the topology or makes two faces cross.

`stages` says when to stop, and `rounds` lists the steps of a round.
"""
