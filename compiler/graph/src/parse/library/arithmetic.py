"""Element-wise functions that are no instruction: parts of floats, divisors, and a few formulas."""

# mypy: disable-error-code="attr-defined"

from typing import Any

import numpy as np
from lanevm import prange


def _least_float(x: Any) -> Any:
    return np.result_type(np.asarray(x), np.float16)


def sinc(x: Any) -> Any:
    angle = np.pi * np.asarray(x)
    return np.where(angle == 0, 1, np.sin(angle) / np.where(angle == 0, 1, angle))


def float_power(x1: Any, x2: Any, /) -> Any:
    return np.power(np.asarray(x1, np.float64), np.asarray(x2, np.float64))


def logaddexp2(x1: Any, x2: Any, /) -> Any:
    dtype = np.logaddexp(x1, x2).dtype
    wide = np.result_type(dtype, np.float32)
    a, b = np.asarray(x1, dtype).astype(wide), np.asarray(x2, dtype).astype(wide)
    rest = np.log1p(np.exp2(-np.abs(a - b))) * 1.4426950408889634
    return (np.maximum(a, b) + np.where(a == b, 1, rest)).astype(dtype)


def _scaled(x: Any, exponent: Any) -> Any:
    """`x * 2 ** exponent` in three steps, each of whose factors is a float. Only the last can round."""
    power = np.clip(exponent, -2200, 2200)
    last = np.clip(power, -1000, 1000)
    first = np.floor((power - last) / 2)
    return x * np.exp2(first) * np.exp2(power - last - first) * np.exp2(last)


def ldexp(x1: Any, x2: Any, /) -> Any:
    exponent = np.asarray(x2)
    if exponent.dtype.kind == "f" or exponent.dtype == np.uint64:
        raise TypeError("ldexp: the exponent must be an integer that `int64` can hold")
    if np.ndim(x1) == 0 and not isinstance(x1, (float, np.generic)):
        raise NotImplementedError("ldexp: NumPy's type for a Python integer here may be float16; write a float")
    if np.ndim(x2) == 0 and not isinstance(x2, np.generic) and not -(2**31) <= x2 < 2**31:
        raise OverflowError("ldexp: a Python integer must fit `int32`")
    return _scaled(np.asarray(x1, np.float64), exponent.astype(np.float64)).astype(_least_float(x1))


def frexp(x: Any, /) -> tuple[Any, Any]:
    y = np.asarray(x, np.float64)
    is_plain = np.isfinite(y) & (y != 0)
    # The logarithm may round up to a whole number. It is then the exponent already.
    exponent = np.where(is_plain, np.floor(np.log2(np.abs(y))), 0)
    mantissa = _scaled(y, -exponent)
    is_large = is_plain & (np.abs(mantissa) >= 1)
    return np.where(is_large, mantissa / 2, mantissa).astype(_least_float(x)), (exponent + is_large).astype(np.int32)


def modf(x: Any, /) -> tuple[Any, Any]:
    y = np.asarray(x, _least_float(x))
    return np.copysign(np.where(np.isinf(y), 0, y - np.trunc(y)), y), np.trunc(y)


def divmod(x1: Any, x2: Any, /) -> tuple[Any, Any]:
    return np.floor_divide(x1, x2), np.remainder(x1, x2)


def _size(x: Any) -> Any:
    return np.abs(x.astype(np.int64)).astype(np.uint64) if x.dtype.kind == "i" else x.astype(np.uint64)


def _euclid(a: Any, b: Any, is_multiple: bool) -> Any:
    divisor, rest = a, b
    while rest != 0:
        divisor, rest = rest, divisor % rest
    return a // divisor * b if is_multiple else divisor


def _common(x1: Any, x2: Any, is_multiple: bool) -> Any:
    # The sum has the operands' common type and shape, and fails for a Python integer that does not fit.
    total = np.add(x1, x2)
    if total.dtype.kind not in "iu":
        raise TypeError("gcd and lcm take integers that have a common integer type")
    a, b = _size(np.asarray(x1, total.dtype)), _size(np.asarray(x2, total.dtype))
    if total.ndim == 0:
        return _euclid(a, b, is_multiple).astype(total.dtype)
    a, b = np.broadcast_to(a, total.shape).flatten(), np.broadcast_to(b, total.shape).flatten()
    values = np.empty(len(a), total.dtype)
    for i in prange(len(values)):
        values[i] = _euclid(a[i], b[i], is_multiple).astype(total.dtype)
    return values.reshape(total.shape)


def gcd(x1: Any, x2: Any, /) -> Any:
    return _common(x1, x2, False)


def lcm(x1: Any, x2: Any, /) -> Any:
    return _common(x1, x2, True)
