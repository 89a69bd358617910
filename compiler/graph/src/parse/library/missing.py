"""Reductions and running totals that pass over NaN."""

import math
from typing import Any

import numpy as np


def _filled(a: Any, value: float) -> Any:
    a = np.asarray(a)
    return np.where(np.isnan(a), value, a) if a.dtype.kind == "f" else a


def nanprod(a: Any, axis: Any = None, dtype: Any = None, *, keepdims: bool = False) -> Any:
    return np.prod(_filled(a, 1), axis, dtype, keepdims=keepdims)


def nancumsum(a: Any, axis: Any = None, dtype: Any = None) -> Any:
    return np.cumsum(_filled(a, 0), axis, dtype)


def nancumprod(a: Any, axis: Any = None, dtype: Any = None) -> Any:
    return np.cumprod(_filled(a, 1), axis, dtype)


def _check_numbers(a: Any, axis: Any) -> None:
    if isinstance(axis, (tuple, list)):
        raise TypeError("`axis` must be an integer or None")
    if np.asarray(a).dtype.kind == "f" and np.isnan(a).all(axis).any():
        raise ValueError("All-NaN slice encountered")


def nanargmax(a: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
    _check_numbers(a, axis)
    return np.argmax(_filled(a, -np.inf), axis, keepdims=keepdims)


def nanargmin(a: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
    _check_numbers(a, axis)
    return np.argmin(_filled(a, np.inf), axis, keepdims=keepdims)


def nanmedian(a: Any, axis: Any = None, *, overwrite_input: bool = False, keepdims: bool = False) -> Any:
    a = np.asarray(a)
    axes = tuple(range(a.ndim)) if axis is None else tuple(axis) if isinstance(axis, (tuple, list)) else (axis,)
    kept = a.ndim - len(axes)
    moved = np.moveaxis(a, axes, tuple(range(kept, a.ndim)))
    # A sort puts NaN last.
    lines = np.sort(moved.reshape(math.prod(moved.shape[:kept]), math.prod(moved.shape[kept:])))
    medians = np.full(len(lines), np.nan, a.dtype if a.dtype.kind == "f" else np.float64)
    for i in range(len(lines)):
        count = int(np.sum(~np.isnan(lines[i])))
        if count > 0:
            low, high = np.float64(lines[i, (count - 1) // 2]), np.float64(lines[i, count // 2])
            medians[i] = low if count & 1 else (low + high) / 2
    result = medians.reshape(moved.shape[:kept])
    return np.expand_dims(result, axes) if keepdims else result
