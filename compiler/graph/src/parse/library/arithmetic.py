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


def modf(x: Any, /) -> tuple[Any, Any]:
    y = np.asarray(x, _least_float(x))
    return np.copysign(np.where(np.isinf(y), 0, y - np.trunc(y)), y), np.trunc(y)


def divmod(x1: Any, x2: Any, /) -> tuple[Any, Any]:
    return np.floor_divide(x1, x2), np.remainder(x1, x2)


def _size(x: Any) -> Any:
    return np.abs(x.astype(np.int64)).astype(np.uint64) if x.dtype.kind == "i" else x.astype(np.uint64)


def _euclid(a: Any, b: Any) -> Any:
    while b != 0:
        a, b = b, a % b
    return a


def _euclid_in_floats(a: Any, b: Any) -> Any:
    """Takes the nearest multiple off, which needs fewer steps, and no division of integers, which vectors lack."""
    while b != 0:
        a, b = b, np.abs(a - np.rint(a / b) * b)
    return a


def _fill_common(values: Any, x: Any, y: Any, is_multiple: bool, real: Any, whole: Any) -> None:
    for i in prange(len(values)):
        first, second = np.abs(x[i].astype(real)), np.abs(y[i].astype(real))
        divisor = _euclid_in_floats(first, second)
        if is_multiple:
            values[i] = (first / divisor).astype(whole).astype(values.dtype) * np.abs(y[i])
        else:
            values[i] = divisor.astype(whole).astype(values.dtype)


def _common(x1: Any, x2: Any, is_multiple: bool) -> Any:
    # The sum has the operands' common type and shape, and fails for a Python integer that does not fit.
    total = np.add(x1, x2)
    if total.dtype.kind not in "iu":
        raise TypeError("gcd and lcm take integers that have a common integer type")
    a, b = _size(np.asarray(x1, total.dtype)), _size(np.asarray(x2, total.dtype))
    if total.ndim == 0:
        return (a // _euclid(a, b) * b if is_multiple else _euclid(a, b)).astype(total.dtype)
    x = np.broadcast_to(np.asarray(x1, total.dtype), total.shape).ravel()
    y = np.broadcast_to(np.asarray(x2, total.dtype), total.shape).ravel()
    values = np.empty(len(x), total.dtype)
    # With a bit to spare, the multiples of a divisor that come near the dividend are whole floats too.
    bound = 0 if total.dtype.itemsize <= 2 else np.max(np.append(_size(x) | _size(y), np.uint64(0)))
    if total.dtype.itemsize <= 2 or bound < 2**23:
        _fill_common(values, x, y, is_multiple, np.float32, np.int32)
    elif total.dtype.itemsize <= 4 or bound < 2**52:
        _fill_common(values, x, y, is_multiple, np.float64, np.int64)
    else:
        for i in prange(len(values)):
            common = _euclid(_size(x[i]), _size(y[i]))
            values[i] = (_size(x[i]) // common * _size(y[i]) if is_multiple else common).astype(total.dtype)
    return values.reshape(total.shape)


def gcd(x1: Any, x2: Any, /) -> Any:
    return _common(x1, x2, False)


def lcm(x1: Any, x2: Any, /) -> Any:
    return _common(x1, x2, True)
