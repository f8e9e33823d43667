"""Indexing for hot loops: the array is contiguous and no index is negative.

Warp's own indexing multiplies by a stride and lets negative indices count from the end, which can triple a load's cost.
"""

# Warp joins the functions of one name.
# ruff: noqa: F811
# mypy: disable-error-code="no-redef, empty-body"

import warp as wp

_ITEM = "array.data[(unsigned)index]"
_CELL = "table.data[(size_t)(unsigned)row * (unsigned)width + (unsigned)column]"


@wp.func_native(f"return {_ITEM};")
def at(array: wp.array[wp.int32], index: int) -> wp.int32: ...


@wp.func_native(f"return {_ITEM};")
def at(array: wp.array[wp.int64], index: int) -> wp.int64: ...


@wp.func_native(f"return {_ITEM};")
def at(array: wp.array[wp.uint64], index: int) -> wp.uint64: ...


@wp.func_native(f"return {_ITEM};")
def at(array: wp.array[wp.float32], index: int) -> wp.float32: ...


@wp.func_native(f"{_ITEM} = value;")
def set_at(array: wp.array[wp.int32], index: int, value: wp.int32) -> None: ...


@wp.func_native(f"return {_CELL};")
def in_table(table: wp.array2d[wp.int32], width: int, row: int, column: int) -> wp.int32: ...


@wp.func_native(f"{_CELL} = value;")
def set_in_table(table: wp.array2d[wp.int32], width: int, row: int, column: int, value: wp.int32) -> None: ...


@wp.func_native(f"{_CELL} = value;")
def set_in_table(table: wp.array2d[wp.float32], width: int, row: int, column: int, value: wp.float32) -> None: ...


@wp.func_native(f"{_CELL} = value;")
def set_in_table(table: wp.array2d[wp.float64], width: int, row: int, column: int, value: wp.float64) -> None: ...
