"""Whether `warp_private` is used. It is decided once, on import, so that the package is never loaded when it is not."""

import os

import warp as wp

_TESTED_RELEASES = {("1", "20")}

USE_WARP_PRIVATE = (
    os.environ.get("WARPVDB_WARP_PRIVATE", "").lower() not in ("0", "false", "no", "off")
    and tuple(wp.__version__.split(".")[:2]) in _TESTED_RELEASES
)
