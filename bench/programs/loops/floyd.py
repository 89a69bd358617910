"""Floyd-Warshall."""

from numpy import ndarray as Array


def floyd(d: Array) -> None:
    n = len(d)
    for k in range(n):
        for i in range(n):
            ik = d[i, k]
            for j in range(n):
                d[i, j] = min(d[i, j], ik + d[k, j])
