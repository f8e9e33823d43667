"""The layer between the algorithms and Warp. It knows no geometry, and imports no other package of warpvdb.

In go users' arrays and device names (`intake`, `devices`), and kernels with their arguments (`launch`, `structs`).
Out come checked Warp arrays (`memory`), their prefix sums and sorts (`ordering`), Warp's trees (`native_objects`) and
small reads back to the host. `atomics`, `bits`, `indexing`, `lanes`, `search`, `subgroups` and `union_find` are
called inside kernels.

Any thread may call any function here: `locks` lists what Warp leaves unguarded. Whatever needs Warp's private
interface is in `warp_private`, and has a twin on the public one that gives the same result; `switch` chooses.
"""
