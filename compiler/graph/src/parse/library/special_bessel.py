"""The Bessel functions of `scipy.special` of orders 0 and 1: one polynomial up to 8, and others in `1 / x` beyond."""

from typing import Any

import numpy as np
import special_tables
from special_common import at_least, at_most, double, magnitude, polynomial, wide_type


def _modified(x: Any, order: int, is_scaled: bool) -> Any:
    y = double(x)
    size = magnitude(y)
    near = polynomial(special_tables.i1_near() if order else special_tables.i0_near(), at_most(y * y, 64))
    far = polynomial(special_tables.i1_far() if order else special_tables.i0_far(), 8 / at_least(size, 8) - 0.5)
    near, far = near * size if order else near, far / np.sqrt(at_least(size, 8))
    if is_scaled:
        value = np.where(size <= 8, near * np.exp(-np.abs(y)), far)
    else:
        value = np.where(size <= 8, near, far * np.exp(size))
    return (np.where(y < 0, -value, value) if order else value).astype(wide_type(x))


def i0(x: Any, /) -> Any:
    return _modified(x, 0, False)


def i0e(x: Any, /) -> Any:
    return _modified(x, 0, True)


def i1(x: Any, /) -> Any:
    return _modified(x, 1, False)


def i1e(x: Any, /) -> Any:
    return _modified(x, 1, True)


def _wave(size: Any, order: int) -> Any:
    """`j0` or `j1` from 8 up. The phase is shifted by the addition formulas, since a shifted angle would be rounded."""
    t = 64 / (size * size) - 0.5
    p = polynomial(special_tables.j1_cosine() if order else special_tables.j0_cosine(), t)
    q = polynomial(special_tables.j1_sine() if order else special_tables.j0_sine(), t) / size
    total, gap = np.sin(size) + np.cos(size), np.sin(size) - np.cos(size)
    return (p * gap + q * total if order else p * total - q * gap) / np.sqrt(size)


def j0(x: Any, /) -> Any:
    size = np.abs(double(x))
    near = polynomial(special_tables.j0_near(), at_most(size * size, 64) / 32 - 1)
    # The series is exact to rounding here, so the result starts at exactly 1 and never exceeds it.
    near = np.where(size < 1e-4, 1 - size * size / 4, near)
    return np.where(size <= 8, near, _wave(at_least(size, 8), 0)).astype(wide_type(x))


def j1(x: Any, /) -> Any:
    y = double(x)
    near = y * polynomial(special_tables.j1_near(), at_most(y * y, 64) / 32 - 1)
    return np.where(np.abs(y) <= 8, near, np.sign(y) * _wave(at_least(np.abs(y), 8), 1)).astype(wide_type(x))
