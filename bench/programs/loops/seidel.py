"""Gauss-Seidel sweeps of the 5-point stencil, in place."""

from numpy import ndarray as Array


def seidel(sweeps: int, u: Array) -> None:
    h, w = u.shape
    for _ in range(sweeps):
        for i in range(1, h - 1):
            for j in range(1, w - 1):
                u[i, j] = (u[i - 1, j] + u[i, j - 1] + u[i, j + 1] + u[i + 1, j]) * 0.25
