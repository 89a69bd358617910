"""PolyBench syrk: c = alpha a a' + beta c, lower triangle."""

from numpy import ndarray as Array


def syrk(alpha: float, beta: float, a: Array, c: Array) -> None:
    n, m = a.shape
    for i in range(n):
        for j in range(i + 1):
            c[i, j] *= beta
        for k in range(m):
            for j in range(i + 1):
                c[i, j] += alpha * a[i, k] * a[j, k]
