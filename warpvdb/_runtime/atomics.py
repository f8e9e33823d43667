"""Atomics that are atomic on the CPU's threads too. Each takes a contiguous 1-D array and returns the old value."""

import warp as wp


def _by_device(cuda: str, cpu: str) -> str:
    return f"auto* at = array.data + index;\n#ifdef __CUDA_ARCH__\nreturn {cuda};\n#else\n{cpu};\n#endif\n"


def _update(operation: str, cuda_type: str) -> str:
    return _by_device(
        f"atomic{operation.title()}(({cuda_type}*)at, ({cuda_type})value)",
        f"return __atomic_fetch_{operation}(at, value, __ATOMIC_RELAXED)",
    )


def _claim(cuda_type: str) -> str:
    return _by_device(
        f"atomicCAS(({cuda_type}*)at, ({cuda_type})-1, ({cuda_type})value)",
        "decltype(value) old = -1;\n"
        "__atomic_compare_exchange_n(at, &old, value, false, __ATOMIC_RELAXED, __ATOMIC_RELAXED);\nreturn old",
    )


@wp.func_native(_update("add", "int"))
def add_int32(array: wp.array[wp.int32], index: int, value: wp.int32) -> wp.int32: ...


@wp.func_native(_update("add", "unsigned long long"))
def add_int64(array: wp.array[wp.int64], index: int, value: wp.int64) -> wp.int64: ...


@wp.func_native(_update("min", "int"))
def min_int32(array: wp.array[wp.int32], index: int, value: wp.int32) -> wp.int32: ...


@wp.func_native(_update("max", "int"))
def max_int32(array: wp.array[wp.int32], index: int, value: wp.int32) -> wp.int32: ...


@wp.func_native(_update("min", "long long"))
def min_int64(array: wp.array[wp.int64], index: int, value: wp.int64) -> wp.int64: ...


@wp.func_native(_update("max", "long long"))
def max_int64(array: wp.array[wp.int64], index: int, value: wp.int64) -> wp.int64: ...


@wp.func_native(_update("or", "int"))
def or_int32(array: wp.array[wp.int32], index: int, value: wp.int32) -> wp.int32: ...


@wp.func_native(_update("or", "unsigned long long"))
def or_uint64(array: wp.array[wp.uint64], index: int, value: wp.uint64) -> wp.uint64: ...


@wp.func_native(_by_device("atomicExch(at, value)", "return __atomic_exchange_n(at, value, __ATOMIC_RELAXED)"))
def exchange_int32(array: wp.array[wp.int32], index: int, value: wp.int32) -> wp.int32: ...


@wp.func_native(_claim("int"))
def claim_int32(array: wp.array[wp.int32], index: int, value: wp.int32) -> wp.int32:
    """Store `value` only if the slot holds -1: the step that fills a hash table."""
    ...


@wp.func_native(_claim("unsigned long long"))
def claim_int64(array: wp.array[wp.int64], index: int, value: wp.int64) -> wp.int64: ...


@wp.func_native("""
#ifdef __CUDA_ARCH__
__threadfence();
int before = atomicAdd(array.data + index, 1);
__threadfence();
return before;
#else
return __atomic_fetch_add(array.data + index, 1, __ATOMIC_ACQ_REL);
#endif
""")
def arrive_int32(array: wp.array[wp.int32], index: int) -> int:
    """Add one. The thread then sees all that those who came before it had written."""
    ...


@wp.func_native("return *(volatile int*)(array.data + index);")
def fresh_int32(array: wp.array[wp.int32], index: int) -> int:
    """A read that the compiler may not cache, for values that other threads are changing."""
    ...


@wp.func_native("""
float* at = (float*)((char*)table.data + (size_t)row * table.strides[0] + (size_t)column * table.strides[1]);
#ifdef __CUDA_ARCH__
atomicAdd(at, value);
#else
int old = __atomic_load_n((int*)at, __ATOMIC_RELAXED), sum;
do { sum = __builtin_bit_cast(int, __builtin_bit_cast(float, old) + value); }
while (!__atomic_compare_exchange_n((int*)at, &old, sum, true, __ATOMIC_RELAXED, __ATOMIC_RELAXED));
#endif
""")
def add_to_table(table: wp.array2d[wp.float32], row: int, column: int, value: wp.float32) -> None:
    """For gradients only: the rounding of the sum depends on thread order. No index may be negative."""
    ...
