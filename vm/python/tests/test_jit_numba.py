"""Numba's functions are traced as the Python that they are made from, with Numba's types."""

import numba
import numpy as np
import pytest
from agreement import assert_agrees

BYTES = np.arange(200, 250, dtype=np.uint8)


@numba.njit
def total(x):
    result = 0
    for i in numba.prange(len(x)):
        result += x[i]
    return result


@numba.njit("i4(f8)")
def twice(a):
    return a * 2


@numba.vectorize(["f8(f8)"])
def sin(x):
    """It has the name of one of NumPy's ufuncs."""
    return x if x > 210 else 0.2 * x


@pytest.mark.parametrize("function", [lambda x: total(x) + 1, lambda x: twice(x[0] / 3), lambda x: (sin(x), sin(2))])
def test_a_helper_gives_what_numba_does(function):
    assert_agrees(function, BYTES)
