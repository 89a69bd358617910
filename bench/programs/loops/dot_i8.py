"""Quantised matrix times vector."""

import numpy as np
from numpy import ndarray as Array


def dot_i8(w: Array, x: Array) -> Array:
    y = np.empty(len(w), np.int32)
    for r in range(len(w)):
        s = np.int32(0)
        for k in range(len(x)):
            s += np.int32(w[r, k]) * np.int32(x[k])
        y[r] = s
    return y
