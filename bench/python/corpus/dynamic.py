"""Dynamic programming."""

import numpy as np

from .case import Arguments, Array, Case, Random


def floyd_warshall(distance: Array) -> None:
    for k in range(len(distance)):
        distance[:] = np.minimum(distance, distance[:, k, None] + distance[None, k, :])


def can_pair(a: int, b: int) -> bool:
    return a + b == 3


def nussinov(bases: Array) -> int:
    """The most pairs into which a strand of RNA can fold."""
    n = len(bases)
    best = np.zeros((n, n), dtype=np.int32)
    for span in range(2, n):
        for i in range(n - span):
            j = i + span
            score = best[i + 1, j - 1] + (1 if can_pair(bases[i], bases[j]) else 0)
            for k in range(i, j):
                score = max(score, best[i, k] + best[k + 1, j])
            best[i, j] = score
    return int(best[0, n - 1])


def smith_waterman(a: Array, b: Array, match: int, mismatch: int, gap: int) -> tuple[int, tuple[int, int]]:
    """The score of the best local alignment, and where it ends."""
    score = np.zeros((len(a) + 1, len(b) + 1), dtype=np.int64)
    best, end = 0, (0, 0)
    for i in range(1, len(a) + 1):
        for j in range(1, len(b) + 1):
            diagonal = score[i - 1, j - 1] + (match if a[i - 1] == b[j - 1] else mismatch)
            score[i, j] = max(0, diagonal, score[i - 1, j] + gap, score[i, j - 1] + gap)
            if score[i, j] > best:
                best, end = score[i, j], (i, j)
    return best, end


def knapsack(weights: Array, values: Array, capacity: int) -> tuple[float, Array]:
    """The greatest value that fits, and which items give it."""
    n = len(weights)
    table = np.zeros((n + 1, capacity + 1))
    for i, (weight, value) in enumerate(zip(weights, values)):  # noqa: B905 (Numba's `zip` has no `strict`)
        table[i + 1] = table[i]
        table[i + 1, weight:] = np.maximum(table[i, weight:], table[i, :-weight] + value)
    taken, room = np.zeros(n, dtype=np.bool_), capacity
    for i in range(n - 1, -1, -1):
        if table[i + 1, room] != table[i, room]:
            taken[i] = True
            room -= weights[i]
    return table[n, capacity], taken


def american_put(spot: float, strike: float, rate: float, volatility: float, years: float, steps: int) -> float:
    """The price of an option, by backward induction on a binomial tree."""
    dt = years / steps
    up, discount = np.exp(volatility * np.sqrt(dt)), np.exp(-rate * dt)
    p = (1 / discount - 1 / up) / (up - 1 / up)
    prices = spot * up ** np.arange(-steps, steps + 1, 2)
    values = np.maximum(strike - prices, 0.0)
    for _ in range(steps):
        prices = prices[:-1] * up
        values = np.maximum(discount * (p * values[1:] + (1 - p) * values[:-1]), strike - prices)
    return values[0]


def roads(rng: Random, n: int) -> Arguments:
    distance = np.where(rng.random((n, n)) < 0.3, rng.uniform(1, 100, (n, n)), np.inf)
    np.fill_diagonal(distance, 0)
    return (distance,)


def strand(rng: Random, n: int) -> Array:
    return rng.integers(0, 4, n, np.uint8)


CASES = [
    Case(floyd_warshall, roads, 250, 9),
    Case(nussinov, lambda rng, n: (strand(rng, n),), 110, 14),
    Case(smith_waterman, lambda rng, n: (strand(rng, n), strand(rng, n + n // 4), 2, -1, -2), 220, 16),
    Case(knapsack, lambda rng, n: (rng.integers(1, 100, n), rng.uniform(1, 50, n), 20 * n), 400, 10),
    Case(american_put, lambda rng, n: (100.0, 105.0, 0.05, 0.2, 1.0, n), 3000, 20),
]
