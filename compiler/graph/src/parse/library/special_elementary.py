"""The functions of `scipy.special` that are exponentials and logarithms with care at the edges."""

# mypy: disable-error-code="attr-defined, operator"

from typing import Any

import lanevm
import numpy as np
from special_common import double, floats, magnitude, narrow_type, real, wide_type

# The logarithm of the greatest float, rounded down, and the least normal float.
MAX_EXPONENT = 709.78
TINY = 2.2250738585072014e-308


def expm1(x: Any, /) -> Any:
    return np.expm1(floats(x))


def log1p(x: Any, /) -> Any:
    return np.log1p(floats(x))


def cbrt(x: Any, /) -> Any:
    return np.cbrt(floats(x))


def exp2(x: Any, /) -> Any:
    return np.exp2(floats(x))


def exp10(x: Any, /) -> Any:
    return np.power(10.0, floats(x))


def exprel(x: Any, /) -> Any:
    y = double(x)
    return np.where(y == np.inf, y, np.where(y == 0, 1 + y / 2, np.expm1(y) / np.where(y == 0, 1, y))).astype(
        wide_type(x)
    )


def sinc(x: Any) -> Any:
    return np.sinc(x)


def expit(x: Any, /) -> Any:
    return lanevm.sigmoid(floats(x))


def logit(x: Any, /) -> Any:
    p = floats(x)
    return np.where(p < 0.25, np.log(p / (1 - p)), np.log1p((2 * p - 1) / (1 - p)))


def log_expit(x: Any, /) -> Any:
    x = floats(x)
    rest = np.log1p(np.exp(-magnitude(x)))
    return np.where(x < 0, x - rest, -rest)


def softmax(x: Any, axis: Any = None) -> Any:
    x = real(x)
    terms = np.exp(x - x.max(axis, keepdims=True))
    return terms / terms.sum(axis, keepdims=True)


def _finite_or_zero(x: Any) -> Any:
    return np.where(np.isfinite(x), x, 0)


def log_softmax(x: Any, axis: Any = None) -> Any:
    x = real(x)
    if x.dtype.kind == "b":
        raise TypeError("log_softmax does not take booleans")
    shifted = x - _finite_or_zero(x.max(axis, keepdims=True))
    return shifted - np.log(np.exp(shifted).sum(axis, keepdims=True))


def logsumexp(a: Any, axis: Any = None, b: Any = None, keepdims: bool = False, return_sign: bool = False) -> Any:
    dtype = real(a).dtype if b is None else np.result_type(_typed(a), _typed(b))
    dtype = dtype if dtype.kind == "f" else np.dtype(np.float64)
    x = np.asarray(a, np.result_type(dtype, np.float32))
    x = x if x.ndim > 0 else np.full(1, x)
    if b is None:
        size, sign = _log_of_sum(x, axis)
    else:
        size, sign = _log_of_weighted_sum(x, np.asarray(b, x.dtype), axis)
        size = size if return_sign else np.where((sign < 0) & (size > -np.inf), np.nan, size)
    if not keepdims:
        size, sign = size.sum(axis), sign.sum(axis)
    return (size.astype(dtype), sign.astype(dtype)) if return_sign else size.astype(dtype)


def _typed(x: Any) -> Any:
    """`x` as an array, unless it is a number, whose type may be weak."""
    array = real(x)
    return x if array.ndim == 0 else array


def _log_of_sum(x: Any, axis: Any) -> tuple[Any, Any]:
    """The greatest terms are counted apart, so that a small rest is not lost beside them."""
    peak = x.max(axis, keepdims=True, initial=-np.inf)
    terms = np.exp(x - _finite_or_zero(peak))
    # Each term that is counted is 1. It is summed, and not just counted, so that it has a gradient.
    top = np.where(x == peak, terms, 0).sum(axis, keepdims=True)
    rest = np.where(x == peak, 0, terms).sum(axis, keepdims=True)
    size = np.where(np.isfinite(peak), np.log1p(rest / top) + np.log(top) + _finite_or_zero(peak), peak)
    return size, np.where(x.size == 0, -1, np.sign(top + rest))


def _log_of_weighted_sum(x: Any, weights: Any, axis: Any) -> tuple[Any, Any]:
    kept = np.where(weights == 0, -np.inf, x)
    peak = kept.max(axis, keepdims=True, initial=-np.inf)
    terms = weights * np.exp(kept - peak)
    top = np.where(kept == peak, terms, 0).sum(axis, keepdims=True)
    share = np.where(kept == peak, 0, terms).sum(axis, keepdims=True) / top
    size = np.log1p(np.where(share < -1, -2 - share, share)) + np.log(np.abs(top)) + peak
    # SciPy gives the plain formula's value wherever the careful one is not finite.
    plain = (weights * np.exp(x)).sum(axis, keepdims=True)
    sign = np.where(np.isfinite(size), np.sign(top) * np.sign(1 + share), np.sign(plain))
    return np.where(np.isfinite(size), size, np.log(np.abs(plain))), np.where(kept.size == 0, -1, sign)


def xlogy(x: Any, y: Any, /) -> Any:
    x, y = np.asarray(x, wide_type(x, y)), np.asarray(y, wide_type(x, y))
    return np.where((x == 0) & ~np.isnan(y), 0, x * np.log(y))


def xlog1py(x: Any, y: Any, /) -> Any:
    x, y = np.asarray(x, wide_type(x, y)), np.asarray(y, wide_type(x, y))
    return np.where((x == 0) & ~np.isnan(y), 0, x * np.log1p(y))


def entr(x: Any, /) -> Any:
    x = np.asarray(x, narrow_type(x))
    return np.where(x < 0, -np.inf, np.where(x == 0, 0, -x * np.log(x)))


def _doubles(x: Any, y: Any) -> tuple[Any, Any, Any]:
    """The operands, which are rounded to the result's type first, and that type."""
    dtype = narrow_type(x, y)
    return double(np.asarray(real(x), dtype)), double(np.asarray(real(y), dtype)), dtype


def _divergence(x: Any, y: Any, inside: Any, at_zero: Any) -> Any:
    value = np.where((x > 0) & (y > 0), inside, np.where((x == 0) & (y >= 0), at_zero, np.inf))
    return np.where(np.isnan(x) | np.isnan(y), np.nan, value)


def rel_entr(x: Any, y: Any, /) -> Any:
    x, y, dtype = _doubles(x, y)
    ratio = x / y
    is_normal = (ratio > TINY) & (ratio < np.inf)
    far = np.log(np.where(is_normal, ratio, x)) - np.log(np.where(is_normal, 1, y))
    return _divergence(x, y, x * np.where((ratio > 0.5) & (ratio < 2), np.log1p((x - y) / y), far), 0).astype(dtype)


def kl_div(x: Any, y: Any, /) -> Any:
    x, y, dtype = _doubles(x, y)
    return _divergence(x, y, x * np.log(x / y) - x + y, y).astype(dtype)


def huber(delta: Any, r: Any, /) -> Any:
    delta, r, dtype = _doubles(delta, r)
    loss = np.where(np.abs(r) <= delta, 0.5 * r * r, delta * (np.abs(r) - 0.5 * delta))
    return np.where(delta < 0, np.inf, loss).astype(dtype)


def pseudo_huber(delta: Any, r: Any, /) -> Any:
    delta, r, dtype = _doubles(delta, r)
    square = np.square(r / delta)
    loss = delta * delta * np.where(square == np.inf, square, square / (np.sqrt(1 + square) + 1))
    return np.where(delta < 0, np.inf, np.where((delta == 0) | (r == 0), 0, loss)).astype(dtype)


def _power_transform(logarithm: Any, lmbda: Any) -> Any:
    exponent = lmbda * logarithm
    # The quotient may be finite although the power is not.
    half = np.exp(exponent / 2)
    divisor = np.where(lmbda == 0, 1, lmbda)
    value = np.where(exponent < MAX_EXPONENT, np.expm1(exponent) / divisor, half / divisor * half)
    is_flat = (np.abs(lmbda) < 1e-19) | (np.abs(exponent) < TINY)
    # The second term of the series is below the last bit, but it is the gradient by `lmbda`.
    flat = logarithm * (1 + _finite_or_zero(exponent) / 2)
    return np.where(is_flat, flat, np.where(np.isinf(lmbda) & (exponent > 0), np.nan, value))


def boxcox(x: Any, lmbda: Any, /) -> Any:
    x, lmbda, dtype = _doubles(x, lmbda)
    return _power_transform(np.log(x), lmbda).astype(dtype)


def boxcox1p(x: Any, lmbda: Any, /) -> Any:
    x, lmbda, dtype = _doubles(x, lmbda)
    return _power_transform(np.log1p(x), lmbda).astype(dtype)
