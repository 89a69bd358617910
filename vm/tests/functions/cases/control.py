"""Loops, branches, early returns and errors."""

import math

import numpy as np


def relax(u, tolerance):
    sweeps = 0
    while True:
        old = u.copy()
        u[1:-1] = 0.5 * (u[2:] + u[:-2])
        sweeps += 1
        if np.abs(u - old).max() < tolerance:
            return sweeps


def mean(x):
    total = 0
    for value in x:
        total += value
    return total / len(x)


def first_above(x, limit):
    for i, value in enumerate(x):
        if value > limit:
            return i
    return -1


def collatz(n):
    steps = 0
    while n != 1:
        n = n // 2 if n % 2 == 0 else 3 * n + 1
        steps += 1
    return steps


def insertion_sort(a):
    for i in range(1, len(a)):
        key, j = a[i], i - 1
        while j >= 0 and a[j] > key:
            a[j + 1] = a[j]
            j -= 1
        a[j + 1] = key


def find_pair(a, wanted):
    for i in range(a.shape[0]):
        for j in range(a.shape[1]):
            if a[i, j] < 0:
                continue
            if a[i, j] == wanted:
                break
        else:
            continue
        break
    else:
        return -1, -1
    return i, j


def stepped(x, start, stop, step):
    total = 0.0
    for i in range(start, stop, step):
        total = total * 0.5 + x[i]
    return total


def backwards(x):
    y = np.empty_like(x)
    carry = 0
    for i in reversed(range(len(x))):
        carry = carry * 0.25 + x[i]
        y[i] = carry
    return y


def last_positive(x):
    for value in x:
        if value > 0:
            found = value
    return found


def best_or_none(x):
    best = None
    for value in x:
        if best is None or value < best:
            best = value
    return best + 1


def checked(x, n):
    assert n >= 0, "n is negative"
    if n > len(x):
        raise ValueError(f"{n} is too many")
    return x[:n].sum() / n


def neighbours(grid):
    rows, columns = grid.shape
    counts = np.zeros((rows, columns), np.int32)
    for i, j in np.ndindex(rows, columns):
        for di, dj in ((0, 1), (1, 0), (0, -1), (-1, 0)):
            if 0 <= i + di < rows and 0 <= j + dj < columns and grid[i + di, j + dj]:
                counts[i, j] += 1
    return counts


def skipping(x):
    total = 0
    for weight in [3, 1, 4, 1, 5]:
        if weight == 1:
            continue
        if total > 100:
            break
        total += weight * x[weight]
    return total


def zipped(a, b):
    dot, count = 0.0, 0
    for k, (u, v) in enumerate(zip(a, b), 1):  # noqa: B905
        dot += u * v
        count = k
    return dot, count


def primes(n):
    is_prime = np.ones(n + 1, dtype=bool)
    is_prime[:2] = False
    for p in range(2, int(math.sqrt(n)) + 1):
        if is_prime[p]:
            is_prime[p * p :: p] = False
    return np.nonzero(is_prime)[0]


def bisect(table, x):
    out = np.empty(len(x), np.int64)
    for i in range(len(x)):
        low, high = 0, len(table)
        while low < high:
            middle = (low + high) // 2
            if table[middle] < x[i]:
                low = middle + 1
            else:
                high = middle
        out[i] = low
    return out


def roots(parent):
    out = np.zeros_like(parent)
    for i in range(len(parent)):
        j = i
        while parent[j] != j:
            j = parent[j]
        out[i] = j
    return out


def logic(a, b):
    return a and b, a or b, not a, (a > 1 and b > 1) or a == b, 1 < a <= b


def at(x, i):
    return x[i] + x[-1]


def clock(x):
    t = 0.0
    for v in x:
        if v > 2:
            t = v
        t += 0.1
    return float(t)


def counter(small):
    count = 0
    for v in small:
        if v > 250:
            count = v
        count += 1
    return int(count)


MASK = (1 << 32) - 1


def murmur(small):
    h = 0xDEADBEEF
    for v in small:
        k = (int(v) * 0x01010101 * 0xCC9E2D51) & MASK
        h ^= ((k << 15) | (k >> 17)) * 0x1B873593 & 0xFFFFFFFF
        h = (h * 0xE6546B64 + (h << 40) - 5) % 2**32
    return h


def congruential(state, count):
    for _ in range(count):
        state = (6364136223846793005 * state + 1442695040888963407) & (2**63 - 1)
    return state


def keywords(x, t):
    same, columns = x.astype(np.float32, copy=False), np.zeros((2, 3), order="F")
    same[0], columns[0, 1] = ord("A"), 1
    flat, (whole, flag) = columns.T.ravel(), map(int, (x[1] * 9, t))
    flat[0] = 7
    return columns, flat, whole, flag


def cases(rng):
    x = rng.normal(size=40)
    yield relax, rng.normal(size=12), 1e-3
    for values in [x, x.astype("f4"), np.arange(7), np.arange(200, dtype="u1"), x[:0], x[:1]]:
        yield mean, values
        yield first_above, values, 1.5
        yield backwards, values
        yield last_positive, values
        yield best_or_none, values
        yield insertion_sort, values
    yield from [(collatz, 27), (collatz, 1), (primes, 100), (primes, 1), (primes, -5)]
    grid = rng.integers(-3, 9, (6, 7))
    yield from [(find_pair, grid, wanted) for wanted in (4, 8, 100)]
    for bounds in [(0, 40, 3), (39, -1, -1), (5, 5, 1), (-7, 7, 2), (30, 50, 4), (3, 9, 0), (10, -30, -7)]:
        yield stepped, x, *bounds
    yield from [(checked, x, n) for n in (5, 0, -1, 41)]
    yield from [(neighbours, grid > 2), (skipping, x), (skipping, np.arange(6) * 20), (skipping, x[:5])]
    yield from [(zipped, x, x[:9] * 2), (zipped, x[:0], x)]
    yield bisect, np.sort(x), rng.normal(size=50)
    yield roots, np.array([0, 0, 1, 2, 4, 4, 5], "i4")
    yield from [(logic, a, b) for a, b in [(0, 3), (2, 0), (2, 2), (2, 5)]]
    yield from [(at, x, i) for i in (3, -40, 40, -41)]
    single, small = rng.random(2000).astype("f4"), rng.integers(0, 200, 700, "u1")
    yield from [
        (clock, single),
        (counter, small),
        (murmur, small),
        (congruential, 12345, 50),
        (keywords, single[:6], True),
    ]
