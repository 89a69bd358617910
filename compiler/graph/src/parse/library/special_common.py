"""What the files of `scipy.special` share: SciPy's rules for types, polynomials, and a loop over pairs."""

# mypy: disable-error-code="attr-defined"

from typing import Any

import numpy as np
from lanevm import prange


def real(x: Any) -> Any:
    if np.iscomplexobj(x):
        raise NotImplementedError("scipy.special is supported for real values only")
    return np.asarray(x)


def double(x: Any) -> Any:
    return np.asarray(real(x), np.float64)


def wide_type(*operands: Any) -> Any:
    """The result's type where SciPy prefers double precision: `float32` only if every operand has that very type."""
    dtype: Any = np.float32
    for x in operands:
        dtype = dtype if real(x).dtype == np.float32 else np.float64
    return dtype


def narrow_type(*operands: Any) -> Any:
    """The result's type where SciPy prefers single precision: `float32` if that holds every operand."""
    dtype: Any = np.float32
    for x in operands:
        is_weak = np.ndim(x) == 0 and not isinstance(x, np.generic)
        dtype = np.result_type(dtype, np.result_type(*operands) if is_weak else real(x))
    return dtype


def floats(x: Any) -> Any:
    return np.asarray(x, wide_type(x))


def at_most(x: Any, limit: Any) -> Any:
    """Unlike `np.minimum`, this keeps the whole gradient at the limit, where a branch may still be in use."""
    return np.where(x > limit, limit, x)


def at_least(x: Any, limit: Any) -> Any:
    return np.where(x < limit, limit, x)


def magnitude(x: Any) -> Any:
    """Unlike `np.abs`, this has the gradient of the positive side at 0."""
    return np.where(x < 0, -x, x + 0.0)


def polynomial(coefficients: Any, x: Any) -> Any:
    """The coefficients are a tuple, from the constant term up."""
    total = coefficients[-1]
    for coefficient in coefficients[-2::-1]:
        total = total * x + coefficient
    return total


def for_each_pair(function: Any, a: Any, b: Any, dtype: Any) -> Any:
    """Applies a `function` of two `float64` numbers, which may branch and loop, to arrays that broadcast."""
    a, b = double(a), double(b)
    if a.ndim == 0 and b.ndim == 0:
        return np.float64(function(a, b)).astype(dtype)
    shape = np.shape(a + b)
    first, second = np.broadcast_to(a, shape).flatten(), np.broadcast_to(b, shape).flatten()
    values = np.empty(len(first), dtype)
    for i in prange(len(values)):
        values[i] = function(first[i], second[i])
    return values.reshape(shape)
