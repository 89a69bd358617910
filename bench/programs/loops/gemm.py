"""c = a @ b, the textbook i-j-k loops."""

import numpy as np
from numpy import ndarray as Array


def gemm(a: Array, b: Array) -> Array:
    c = np.empty((a.shape[0], b.shape[1]))
    for i in range(a.shape[0]):
        for j in range(b.shape[1]):
            s = 0.0
            for k in range(a.shape[1]):
                s += a[i, k] * b[k, j]
            c[i, j] = s
    return c
