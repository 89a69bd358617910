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
