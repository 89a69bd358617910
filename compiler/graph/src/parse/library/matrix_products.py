"""Products of several matrices, real or complex."""

from typing import Any

import numpy as np


def matrix_power(a: Any, n: int) -> Any:
    a, n = np.asarray(a), range(n).stop
    if a.ndim < 2 or a.shape[-1] != a.shape[-2]:
        raise np.linalg.LinAlgError("the last 2 axes of the array must be square")
    if n == 1:
        return a
    square, power = a.copy(), np.broadcast_to(np.eye(a.shape[-1], dtype=a.dtype), a.shape).copy()
    if n < 0:
        if a.dtype.kind not in "fc":
            raise NotImplementedError("matrix_power: a negative power needs a matrix of floats")
        square[...] = np.linalg.inv(a)
    # The identity is never a factor, since its zeros would turn an infinity into NaN.
    rest, is_first = abs(n), True
    while rest > 0:
        if rest & 1:
            power[...] = square if is_first else power @ square
            is_first = False
        rest >>= 1
        if rest > 0:
            square[...] = square @ square
    return power


def multi_dot(arrays: Any) -> Any:
    factors = tuple(map(np.asarray, tuple(arrays)))
    if len(factors) < 2:
        raise ValueError("multi_dot: there must be 2 arrays or more")
    if len(factors) == 2:
        return np.dot(factors[0], factors[1])
    dtype = np.result_type(*factors)
    for at in tuple(range(len(factors))):
        factor = factors[at]
        if factor.ndim != 2 and not (factor.ndim == 1 and at in (0, len(factors) - 1)):
            raise np.linalg.LinAlgError("multi_dot: the first and the last array may be vectors, and the rest matrices")
        if factor.dtype != dtype and factor.dtype.itemsize < 8:
            raise NotImplementedError("multi_dot: the order would decide the precision; give the arrays one type")
    first, last = factors[0], factors[-1]
    if last.ndim == 1 or (first.ndim == 2 and last.shape[1] < len(first)):
        for factor in factors[-2::-1]:
            last = factor @ last
        return last
    for factor in factors[1:]:
        first = first @ factor
    return first
