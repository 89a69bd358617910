"""PolyBench's linear algebra, written with slices and products."""

import numpy as np

from .case import Arguments, Array, Case, Random


def two_products(alpha: float, beta: float, a: Array, b: Array, c: Array, d: Array) -> None:
    d *= beta
    d += alpha * (a @ b) @ c


def gemver(alpha: float, beta: float, a: Array, u: Array, v: Array, y: Array, z: Array) -> tuple[Array, Array]:
    a += np.outer(u[0], v[0]) + np.outer(u[1], v[1])
    x = beta * (a.T @ y) + z
    return x, alpha * (a @ x)


def correlation(data: Array) -> Array:
    samples, features = data.shape
    centred = data - data.sum(axis=0) / samples
    deviation = np.sqrt((centred**2).sum(axis=0) / samples)
    deviation[deviation < 1e-8] = 1.0
    scores = centred / deviation
    result = np.eye(features)
    for i in range(features - 1):
        result[i, i + 1 :] = scores[:, i] @ scores[:, i + 1 :] / samples
        result[i + 1 :, i] = result[i, i + 1 :]
    return result


def syr2k(alpha: float, beta: float, c: Array, a: Array, b: Array) -> None:
    n, m = a.shape
    for j in range(n):
        c[j:, j] *= beta
        for k in range(m):
            c[j:, j] += alpha * (a[j:, k] * b[j, k] + b[j:, k] * a[j, k])


def trisolv(lower: Array, b: Array) -> Array:
    x = np.zeros_like(b)
    for i in range(len(b)):
        x[i] = (b[i] - np.dot(lower[i, :i], x[:i])) / lower[i, i]
    return x


def gram_schmidt(a: Array) -> tuple[Array, Array]:
    n = a.shape[1]
    q, r = a.copy(), np.zeros((n, n))
    for k in range(n):
        r[k, k] = np.linalg.norm(q[:, k])
        q[:, k] /= r[k, k]
        for j in range(k + 1, n):
            r[k, j] = np.dot(q[:, k], q[:, j])
            q[:, j] -= r[k, j] * q[:, k]
    return q, r


def durbin(r: Array) -> Array:
    """Solves the Yule-Walker equations, given the autocorrelations from lag 1 on."""
    y = np.zeros(len(r))
    y[0] = reflection = -r[0]
    error = 1.0
    for k in range(1, len(r)):
        error *= 1 - reflection**2
        reflection = -(r[k] + np.sum(r[:k][::-1] * y[:k])) / error
        y[:k] = y[:k] + reflection * y[:k][::-1]
        y[k] = reflection
    return y


def rank_two_update(rng: Random, n: int) -> Arguments:
    return 1.5, 1.2, rng.random((n, n)), rng.random((2, n)), rng.random((2, n)), rng.random(n), rng.random(n)


def triangular_system(rng: Random, n: int) -> Arguments:
    return np.tril(rng.random((n, n))) + n * np.eye(n), rng.random(n)


CASES = [
    Case(two_products, lambda rng, n: (1.5, 1.2, *(rng.random((n, n)) for _ in range(4))), 450, 9),
    Case(gemver, rank_two_update, 1200, 11),
    Case(correlation, lambda rng, n: (rng.normal(size=(2 * n, n)),), 300, 7),
    Case(syr2k, lambda rng, n: (1.5, 1.2, *(rng.random((n, n)) for _ in range(3))), 90, 7),
    Case(trisolv, triangular_system, 2500, 13),
    Case(gram_schmidt, lambda rng, n: (rng.normal(size=(2 * n, n)),), 120, 6),
    Case(durbin, lambda rng, n: (0.8 / np.arange(1, n + 1) ** 0.5,), 2000, 15),
]
