"""The functions of `scipy.special` that have keywords, and the others in loops."""

import numpy as np
import scipy.special as sc
from scipy import special
from scipy.special import xlogy


def softmax(x):
    return special.softmax(x), special.softmax(x, axis=-1), special.log_softmax(x), special.log_softmax(x, 0)


def logsumexp(x):
    return special.logsumexp(x), special.logsumexp(x, -1, keepdims=True), special.logsumexp(x, 0, return_sign=True)


def logsumexp_axes(x):
    return special.logsumexp(x, axis=(0, 2)), special.logsumexp(x, keepdims=True), special.logsumexp([1, 2.5, 3])


def weighted(x, b):
    return special.logsumexp(x, b=b), special.logsumexp(x, axis=-1, b=b, keepdims=True, return_sign=True)


def repetitions(n, k):
    return special.comb(n, k, repetition=True), special.factorial(n, exact=False)


def likelihood(counts, rates):
    total = 0.0
    for i in range(len(counts)):
        total += xlogy(counts[i], rates[i]) - rates[i] - sc.gammaln(counts[i] + 1)
        total += special.betaln(counts[i] + 1, rates[i]) * special.gammaincc(counts[i] + 1, rates[i])
    return total


def cases(rng):
    x, k = rng.normal(size=60) * 5, rng.integers(0, 9, 60)
    a, inf, nan = x.reshape(6, 10), np.inf, np.nan
    edges = np.array([[0, -inf, 1], [-inf, -inf, -inf], [inf, 0, inf], [nan, 0, 1], [800, 800, 0], [inf, -inf, nan]])
    for function in (softmax, logsumexp):
        yield from [(function, own) for own in (x, a * 100, a.astype("f4"), k, k.astype("i2"), edges, x[:0], 2.0)]
    yield from [(logsumexp, own) for own in (np.array([0, -40.0]), a.astype("f2"), k > 3)]
    yield logsumexp_axes, x.reshape(3, 4, 5)
    yield from [(weighted, a, b) for b in (np.abs(a), x[:10], k[:10] % 2, 0.5, 0, -1, k[:6, None])]
    yield from [(weighted, edges, np.array(b)) for b in ([1.0, 0, 2], [0.0, 1, 0], [1.0, -1, 1], [-1.0, 1, 1])]
    yield from [(weighted, a.astype("f4"), b) for b in (2.0, k[:10], np.abs(a), k[:10].astype("i1"))]
    yield from [(weighted, k, np.abs(x).astype("f4")), (weighted, k, k), (weighted, 1.0, x[:4]), (weighted, x[:0], 1)]
    yield from [(repetitions, k[:9, None] - 1, k), (repetitions, 0, 0), (likelihood, k, np.abs(x))]
