"""Cholesky-Banachiewicz, in place."""

import math

from lanevm import prange
from numpy import ndarray as Array


def cholesky(a: Array) -> None:
    for i in range(len(a)):
        for j in range(i + 1):
            s = 0.0
            for k in prange(j):
                s += a[i, k] * a[j, k]
            if i == j:
                a[i, j] = math.sqrt(a[i, j] - s)
            else:
                a[i, j] = (a[i, j] - s) / a[j, j]
