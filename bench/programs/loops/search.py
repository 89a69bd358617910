"""searchsorted."""

import numpy as np
from numpy import ndarray as Array


def search(table: Array, x: Array) -> Array:
    at = np.empty(len(x), np.int64)
    for i in range(len(x)):
        lo, hi = 0, len(table)
        while lo < hi:
            mid = (lo + hi) // 2
            if table[mid] < x[i]:
                lo = mid + 1
            else:
                hi = mid
        at[i] = lo
    return at
