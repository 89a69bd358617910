"""The Sobel gradient's magnitude, clamped to a byte."""

import numpy as np
from numpy import ndarray as Array

GX = np.array([[-1, 0, 1], [-2, 0, 2], [-1, 0, 1]], np.int32)


def sobel(x: Array) -> Array:
    h, w = x.shape
    y = np.empty((h - 2, w - 2), np.uint8)
    for r in range(h - 2):
        for c in range(w - 2):
            across = down = 0
            for i in range(3):
                for j in range(3):
                    across += x[r + i, c + j] * GX[i, j]
                    down += x[r + i, c + j] * GX[j, i]
            y[r, c] = min(abs(across) + abs(down), 255)
    return y
