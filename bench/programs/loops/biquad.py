"""A second-order recursive filter on each channel."""

import numpy as np
from numpy import ndarray as Array


def biquad(k: Array, x: Array) -> Array:
    b0, b1, b2, a1, a2 = k
    y = np.empty_like(x)
    for c in range(x.shape[0]):
        z1 = z2 = 0.0
        for i in range(x.shape[1]):
            v = x[c, i]
            o = b0 * v + z1
            z1 = b1 * v + z2 - a1 * o
            z2 = b2 * v - a2 * o
            y[c, i] = o
    return y
