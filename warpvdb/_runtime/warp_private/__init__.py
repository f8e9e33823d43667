"""Every use of Warp's private interface: `warp._src`, underscore members, its native library and its kernels' ABI.

A small job is some hundreds of launches, allocations and reads, and Warp's Python layer costs more for each than the
GPU's work does. In go the arguments of such a call; out comes what Warp's public call would give, or None or False
where the case is not covered and the caller must make that call.

A call is here only if Warp's own makes whole jobs over a tenth slower.

Only `_runtime` imports this package, and only if `switch.USE_WARP_PRIVATE` is true.
"""
