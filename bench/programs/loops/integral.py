"""The summed-area table of an image."""

import numpy as np
from numpy import ndarray as Array


def integral(x: Array) -> Array:
    h, w = x.shape
    s = np.zeros((h + 1, w + 1), np.uint32)
    for r in range(h):
        row = np.uint32(0)
        for c in range(w):
            row += x[r, c]
            s[r + 1, c + 1] = s[r, c + 1] + row
    return s
