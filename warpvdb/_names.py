"""A pickle records each class's module. Public classes give `warpvdb` as theirs, so that they can move."""

from typing import TypeVar

Kind = TypeVar("Kind", bound=type)


def public(kind: Kind) -> Kind:
    """Marks a class that `warpvdb` exports, so that pickles and messages call it `warpvdb.Name`."""
    kind.__module__ = "warpvdb"
    return kind
