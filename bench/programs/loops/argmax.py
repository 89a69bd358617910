"""The place of each row's greatest value."""

import numpy as np
from numpy import ndarray as Array


def argmax(x: Array) -> Array:
    rows, n = x.shape
    at = np.empty(rows, np.int64)
    for r in range(rows):
        best, where = x[r, 0], 0
        for k in range(1, n):
            if x[r, k] > best:
                best, where = x[r, k], k
        at[r] = where
    return at
