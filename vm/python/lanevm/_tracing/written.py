"""Functions that are traced like a user's, since they loop."""

from collections.abc import Callable
from typing import Any

import numpy as np


def elementwise(function: Callable[..., Any], operands: list[Any], dtype: Any) -> Any:  # noqa: ANN401
    """`function` of each element. Without a `dtype`, the result has that of `function`."""
    arrays = np.broadcast_arrays(*operands) if len(operands) > 1 else [np.asarray(operands[0])]
    if arrays[0].ndim == 0:
        return np.asarray(function(*[array[()] for array in arrays]), dtype)[()]
    if dtype is None:
        first = np.asarray(function(*[array[(0,) * array.ndim] for array in arrays]))
        dtype = first.dtype
    result = np.empty(arrays[0].shape, dtype)
    for index in np.ndindex(result.shape):
        result[index] = function(*[array[index] for array in arrays])
    return result


def vectorized(function: Callable[..., Any], operands: tuple[Any, ...], dtype: Any) -> Any:  # noqa: ANN401
    """`np.vectorize`, which passes Python's numbers, and takes the type from the first result alone."""
    if dtype is None:
        first = np.asarray(function(*[np.asarray(own)[(0,) * np.ndim(own)] for own in operands]))
        dtype = first.dtype
    return np.asarray(elementwise(lambda *numbers: function(*[own.item() for own in numbers]), [*operands], dtype))


def rows(gradients: Callable[[Any], Any], count: int, variables: list[Any]) -> list[Any]:
    """For each variable, the gradients of `count` results, one below the other."""
    tables = [np.empty((count, *np.shape(own)), np.asarray(own).dtype) for own in variables]
    for row in range(count):
        for table, gradient in zip(tables, gradients(row), strict=True):
            table[row] = gradient
    return tables


def along_axis(function: Callable[[Any], Any], axis: int, array: Any) -> Any:  # noqa: ANN401
    """`np.apply_along_axis`."""
    lines = np.moveaxis(np.asarray(array), axis, -1)
    first = np.asarray(function(lines[(0,) * (lines.ndim - 1)]))
    result = np.empty(lines.shape[:-1] + first.shape, first.dtype)
    if lines.ndim == 1:
        return first
    for index in np.ndindex(lines.shape[:-1]):
        result[index] = function(lines[index]) if any(index) else first
    start = axis % lines.ndim
    return result.transpose(*range(start), *range(lines.ndim - 1, result.ndim), *range(start, lines.ndim - 1))


def steps_within(array: Any, shape: tuple[int, ...], strides: tuple[int, ...]) -> tuple[int, ...]:  # noqa: ANN401
    """The strides in elements, for a view that must stay inside `array`."""
    if any(stride < 0 or stride % array.itemsize for stride in strides) or any(length < 0 for length in shape):
        raise NotImplementedError("as_strided takes only strides that are whole elements, and not negative")
    steps = tuple(stride // array.itemsize for stride in strides)
    if sum((length - 1) * step for length, step in zip(shape, steps, strict=True)) >= array.size and all(shape):
        raise NotImplementedError("as_strided reaches beyond its array")
    return steps


def require_finite(array: Any) -> None:  # noqa: ANN401
    if not np.isfinite(array).all():
        raise ValueError("array must not contain infs or NaNs")
