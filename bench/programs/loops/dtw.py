"""Dynamic time warping, the whole table."""

import numpy as np
from numpy import ndarray as Array


def dtw(a: Array, b: Array) -> Array:
    n, m = len(a), len(b)
    d = np.empty((n + 1, m + 1), a.dtype)
    d[0] = 1e30
    d[0, 0] = 0
    for i in range(1, n + 1):
        d[i, 0] = 1e30
        for j in range(1, m + 1):
            d[i, j] = min(d[i - 1, j - 1], d[i - 1, j], d[i, j - 1]) + abs(a[i - 1] - b[j - 1])
    return d
