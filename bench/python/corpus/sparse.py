"""Products with sparse matrices, which are held as plain arrays."""

import numpy as np

from .case import Arguments, Array, Case, Random


def csr_product(indptr: Array, indices: Array, data: Array, x: Array) -> Array:
    y = np.empty(len(indptr) - 1)
    for row in range(len(y)):
        start, stop = indptr[row], indptr[row + 1]
        y[row] = np.sum(data[start:stop] * x[indices[start:stop]])
    return y


def coo_product(rows: Array, columns: Array, data: Array, x: Array) -> Array:
    return np.bincount(rows, weights=data * x[columns], minlength=len(x))


def conjugate_gradient(rows: Array, columns: Array, data: Array, b: Array, tolerance: float) -> tuple[Array, int]:
    x, residual, direction = np.zeros_like(b), b.copy(), b.copy()
    error = residual @ residual
    for iteration in range(len(b)):
        if np.sqrt(error) < tolerance:
            return x, iteration
        image = coo_product(rows, columns, data, direction)
        step = error / (direction @ image)
        x += step * direction
        residual -= step * image
        previous, error = error, residual @ residual
        direction = residual + error / previous * direction
    raise RuntimeError("no convergence")


def pagerank(sources: Array, targets: Array, n: int, damping: float) -> Array:
    degree = np.bincount(sources, minlength=n)
    dangling = degree == 0
    rank = np.full(n, 1 / n)
    while True:
        share = rank / np.maximum(degree, 1)
        received = np.bincount(targets, weights=share[sources], minlength=n)
        new = (1 - damping) / n + damping * (received + rank[dangling].sum() / n)
        if np.abs(new - rank).sum() < 1e-10:
            return new
        rank = new


def ragged_rows(rng: Random, n: int) -> Arguments:
    indptr = np.concatenate([[0], rng.integers(0, 60, n).cumsum()]).astype(np.int32)
    return indptr, rng.integers(0, n, indptr[-1], np.int32), rng.normal(size=indptr[-1]), rng.normal(size=n)


def screened_poisson(rng: Random, side: int) -> Arguments:
    node = np.arange(side * side).reshape(side, side)
    pairs = [(node, node), (node[1:], node[:-1]), (node[:-1], node[1:])]
    pairs += [(node[:, 1:], node[:, :-1]), (node[:, :-1], node[:, 1:])]
    rows, columns = (np.concatenate([pair[end].ravel() for pair in pairs]) for end in (0, 1))
    order = np.lexsort((columns, rows))
    return rows[order], columns[order], np.where(rows == columns, 4.2, -1.0)[order], rng.normal(size=side * side), 1e-8


def links(rng: Random, n: int) -> Arguments:
    return np.sort(rng.integers(0, n - n // 10, 10 * n)), (n * rng.random(10 * n) ** 2).astype(np.int64), n, 0.85


CASES = [
    Case(csr_product, ragged_rows, 10_000, 20),
    Case(conjugate_gradient, screened_poisson, 120, 8),
    Case(pagerank, links, 25_000, 30),
]
