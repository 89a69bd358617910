"""PolyBench's kernels, written an element at a time as for Numba."""

import math

import numpy as np

from .case import Array, Case


def lu(a: Array) -> None:
    """Factors in place, without pivoting."""
    n = a.shape[0]
    for i in range(n):
        for j in range(n):
            total = a[i, j]
            for k in range(min(i, j)):
                total -= a[i, k] * a[k, j]
            a[i, j] = total / a[j, j] if j < i else total


def symm(alpha: float, beta: float, c: Array, a: Array, b: Array) -> None:
    """`c = alpha * a @ b + beta * c`, where only the lower triangle of the symmetric `a` is stored."""
    m, n = c.shape
    for i in range(m):
        for j in range(n):
            below = 0.0
            for k in range(i):
                c[k, j] += alpha * a[i, k] * b[i, j]
                below += a[i, k] * b[k, j]
            c[i, j] = beta * c[i, j] + alpha * (a[i, i] * b[i, j] + below)


def seidel_2d(u: Array, sweeps: int) -> None:
    rows, columns = u.shape
    for _ in range(sweeps):
        for i in range(1, rows - 1):
            for j in range(1, columns - 1):
                above = u[i - 1, j - 1] + u[i - 1, j] + u[i - 1, j + 1]
                level = u[i, j - 1] + u[i, j] + u[i, j + 1]
                below = u[i + 1, j - 1] + u[i + 1, j] + u[i + 1, j + 1]
                u[i, j] = (above + level + below) / 9.0


def smooth_rows(image: Array, alpha: float) -> Array:
    decay = math.exp(-alpha)
    gain = (1 - decay) ** 2 / (1 + 2 * alpha * decay - decay**2)
    b1, b2 = 2 * decay, -(decay**2)
    rows, columns = image.shape
    out = np.empty((rows, columns))
    for i in range(rows):
        x1 = y1 = y2 = 0.0
        for j in range(columns):
            y1, y2 = gain * (image[i, j] + decay * (alpha - 1) * x1) + b1 * y1 + b2 * y2, y1
            x1 = image[i, j]
            out[i, j] = y1
        x1 = x2 = y1 = y2 = 0.0
        for j in range(columns - 1, -1, -1):
            y1, y2 = gain * (decay * (alpha + 1) * x1 + b2 * x2) + b1 * y1 + b2 * y2, y1
            x1, x2 = image[i, j], x1
            out[i, j] += y1
    return out


def deriche(image: Array, alpha: float) -> Array:
    """Deriche's recursive smoothing filter, along the rows and then down the columns."""
    return smooth_rows(smooth_rows(image, alpha).T, alpha).T


CASES = [
    Case(lu, lambda rng, n: (rng.random((n, n)) + n * np.eye(n),), 100, 7),
    Case(symm, lambda rng, n: (1.5, 1.2, *(rng.random((n, n)) for _ in range(3))), 64, 7),
    Case(seidel_2d, lambda rng, n: (rng.random((n, n)), 8), 100, 9),
    Case(deriche, lambda rng, n: (rng.random((n, n + n // 3)), 0.25), 160, 9),
]
