"""`record` is `wp.struct`, for those that kernels build from their fields in order: a type checker then allows that."""

from typing import TYPE_CHECKING

import warp as wp

if TYPE_CHECKING:
    from dataclasses import dataclass as record
else:
    record = wp.struct

__all__ = ["record"]
