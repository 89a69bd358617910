"""3x3 median by the 19-exchange network."""

import numpy as np
from numpy import ndarray as Array


def order(a: int, b: int) -> tuple[int, int]:
    return min(a, b), max(a, b)


def median3(x: Array) -> Array:
    h, w = x.shape
    y = np.empty((h - 2, w - 2), x.dtype)
    for r in range(h - 2):
        for c in range(w - 2):
            p0, p1, p2 = x[r, c : c + 3]
            p3, p4, p5 = x[r + 1, c : c + 3]
            p6, p7, p8 = x[r + 2, c : c + 3]
            p1, p2 = order(p1, p2)
            p4, p5 = order(p4, p5)
            p7, p8 = order(p7, p8)
            p0, p1 = order(p0, p1)
            p3, p4 = order(p3, p4)
            p6, p7 = order(p6, p7)
            p1, p2 = order(p1, p2)
            p4, p5 = order(p4, p5)
            p7, p8 = order(p7, p8)
            p0, p3 = order(p0, p3)
            p5, p8 = order(p5, p8)
            p4, p7 = order(p4, p7)
            p3, p6 = order(p3, p6)
            p1, p4 = order(p1, p4)
            p2, p5 = order(p2, p5)
            p4, p7 = order(p4, p7)
            p4, p2 = order(p4, p2)
            p6, p4 = order(p6, p4)
            p4, p2 = order(p4, p2)
            y[r, c] = p4
    return y
