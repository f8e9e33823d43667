"""Arithmetic for threads that work on eight samples at once.

A CPU compiler turns a loop over the lanes into vector instructions if the loop is still a loop when it gets it, and
has no branch or library call in it. On a GPU the eight share one thread's loads and set-up.
"""

import math
from typing import Any

import warp as wp

from warpvdb._runtime.launch import FORWARD_ONLY

WITH_LANES = FORWARD_ONLY | {"max_unroll": 4}  # module options under which Warp leaves such loops alone

Lanes: Any = wp.types.vector(8, wp.float32)
IntLanes: Any = wp.types.vector(8, wp.int32)


@wp.func_native("#ifdef __CUDA_ARCH__\nreturn fminf(a, b);\n#else\nreturn a < b ? a : b;\n#endif\n")
def lesser(a: float, b: float) -> float:
    """`wp.min` for numbers that are not NaN: one instruction on a CPU too."""
    ...


@wp.func_native("#ifdef __CUDA_ARCH__\nreturn fmaxf(a, b);\n#else\nreturn a > b ? a : b;\n#endif\n")
def greater(a: float, b: float) -> float: ...


@wp.func_native("""
#ifdef __CUDA_ARCH__
float root;
asm("sqrt.approx.ftz.f32 %0, %1;" : "=f"(root) : "f"(square));
return root;
#else
return __builtin_elementwise_sqrt(square);
#endif
""")
def quick_sqrt(square: float) -> float:
    """Right to a rounding or two."""
    ...


@wp.func_native("""
#ifndef __CUDA_ARCH__
#pragma clang fp contract(fast)
#endif
return a * b + c;
""")
def mul_add(a: float, b: float, c: float) -> float:
    """One instruction where the processor has it. For a CPU, Warp does not fuse them by itself."""
    ...


@wp.func
def quick_dot(a: wp.vec3, b: wp.vec3) -> float:
    return mul_add(a[2], b[2], mul_add(a[1], b[1], a[0] * b[0]))


@wp.func
def low_corner(a: wp.vec3, b: wp.vec3, c: wp.vec3) -> wp.vec3:
    return wp.vec3(lesser(a[0], lesser(b[0], c[0])), lesser(a[1], lesser(b[1], c[1])), lesser(a[2], lesser(b[2], c[2])))


@wp.func
def high_corner(a: wp.vec3, b: wp.vec3, c: wp.vec3) -> wp.vec3:
    return -low_corner(-a, -b, -c)


@wp.func
def quick_atan2(y: float, x: float) -> float:
    """Right to about 3e-7. The polynomial interpolates atan(t) / t at the Chebyshev points of t² in [0, 1]."""
    across, along = greater(y, -y), greater(x, -x)
    t = wp.div_approx(lesser(across, along), greater(greater(across, along), 1.0e-30))
    s = t * t
    series = mul_add(s, mul_add(s, mul_add(s, 0.00276628348, -0.015731249), 0.0421376235), -0.0745685481)
    series = mul_add(s, mul_add(s, mul_add(s, mul_add(s, series, 0.106183706), -0.141977978), 0.19991872), -0.333330367)
    angle = mul_add(t * s, series, t)
    angle = wp.where(across > along, 0.5 * math.pi - angle, angle)
    angle = wp.where(x < 0.0, math.pi - angle, angle)
    return wp.where(y < 0.0, -angle, angle)
