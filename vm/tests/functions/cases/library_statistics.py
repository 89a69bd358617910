"""The library's order statistics, variances and covariances."""

import numpy as np


def partition(x, k):
    # The order within each side is not defined.
    y = np.partition(x, k)
    return np.sort(y[:k]), y[k], np.sort(y[k:])


def partition_many(x, ranks):
    y = np.partition(x, ranks, axis=0)
    return y[ranks], np.sort(y, axis=0), np.partition(x, 3, axis=None)[3]


def partition_rows(x, k):
    y = np.partition(x, k)
    return y[:, k], np.sort(y[:, :k]), np.sort(y[:, k:])


def partition_in_place(x):
    x[::2].partition(4)
    fifth = x[8]
    x[::2].sort()
    return fifth


def argpartition(x, k):
    order = np.argpartition(x, k)
    return np.take_along_axis(x, order, -1)[..., k], np.sort(order)


def quantile(x, q):
    return np.quantile(x, q)


def methods(x, q):
    lower, higher = np.quantile(x, q, method="lower"), np.quantile(x, q, method="higher")
    return lower, higher, np.quantile(x, q, method="nearest"), np.quantile(x, q, method="midpoint")


def percentile_axes(x):
    return np.percentile(x, 30, axis=1), np.percentile(x, [75, 2.5], (2, 0), keepdims=True)


def percentile_whole(x):
    return np.percentile(x[:, ::-2], 50, keepdims=True), np.percentile([3, 1, 2, 8], [[10], [100]])


def unknown_method(x):
    return np.quantile(x, 0.5, method="best")


def nanvar(x):
    return np.nanvar(x), np.nanstd(x, ddof=1), np.nanvar(x, axis=0, ddof=2), np.nanstd(x, -1, keepdims=True)


def cov(x):
    return np.cov(x), np.cov(x, rowvar=False, bias=True), np.corrcoef(x)


def cov_pair(x, y):
    return np.cov(x, y, ddof=3), np.corrcoef(x, y, rowvar=False)


def cov_weights(x, f, a):
    return np.cov(x, fweights=f), np.cov(x, aweights=a), np.cov(x, fweights=f, aweights=a, ddof=2)


def cases(rng):
    x, k = rng.normal(size=3000), rng.integers(0, 9, 3000)
    holes = np.where(rng.random(3000) < 0.3, np.nan, x)
    ends = np.where(x > 1, np.inf, np.where(x < -1, -np.inf, holes))
    for own in (x, np.sort(x), -np.sort(x), holes, ends, x * np.nan, x * 0, k, k.astype("u1"), x > 0, x.astype("f4")):
        yield from [(partition, own, rank) for rank in (0, 1, 1500, 2200, -1)]
    yield from [(partition, x[:count], count // 2) for count in range(1, 12)]
    yield from [(partition, x, 3000), (partition, x, -3001), (partition, x, 1.0), (partition_in_place, x)]
    yield from [(partition_many, x.reshape(-1, 6), ranks) for ranks in (np.array([400, -1, 3, 3, 4]), k * 50, k[:0])]
    yield from [(argpartition, holes, 2000), (argpartition, k.reshape(6, -1), -9)]
    yield from [(quantile, x, q) for q in (0.0, 0.31, 1.0, 1, 1.5, np.nan, rng.random(40), rng.random((2, 3)), x[:0])]
    yield from [
        (quantile, own, 0.9) for own in (holes, x[:1], x[:2], x[:0], k, x.astype("f4"), np.nan_to_num(ends), 2.0)
    ]
    yield from [(quantile, x.astype("f4"), q) for q in (np.float64(0.4), np.array([0.4, 0.5]), np.array([0.25], "f4"))]
    yield from [(quantile, k, 1), (quantile, k, np.array([0, 1])), (quantile, np.array([1, 2, np.inf]), 1.0)]
    yield from [(methods, own, np.arange(9) / 8) for own in (x[:5], x[:6], holes, k[:77], x[:50].astype("f4"))]
    yield from [(methods, k[:77], 0.3), (methods, x[:50].astype("f4"), 0.3), (unknown_method, x)]
    cube = x[:210].reshape(5, 6, 7)
    yield from [(percentile_axes, own) for own in (cube, np.where(cube > 2, np.nan, cube), cube.astype("f4"))]
    yield percentile_whole, cube
    yield from [(percentile_axes, own) for own in (np.sort(cube, axis=None).reshape(cube.shape), np.rint(cube))]
    yield from [(quantile, np.sort(own), 0.7) for own in (x, np.rint(x), k)]
    for length in (1, 2, 5, 12):
        yield from [(argpartition, own.reshape(-1, length), length // 2) for own in (holes, k)]
        yield partition_rows, holes.reshape(-1, length), length // 2
    yield from [(nanvar, own) for own in (holes, ends, x[:0], k, x > 0, holes.reshape(3, -1), holes.astype("f4"))]
    matrix = x[:350].reshape(7, 50)
    yield from [(cov, own) for own in (matrix, x, matrix[:1], matrix[:, :1].copy(), matrix * 0, k[:90].reshape(9, 10))]
    yield from [(cov, matrix.astype("f4")), (cov, holes[:40].reshape(20, 2)), (cov, cube), (cov, x[:0])]
    yield from [(cov_pair, x, k), (cov_pair, matrix, matrix**2), (cov_pair, x[:3], x[3:6]), (cov_pair, x, x[:9])]
    yield from [(cov_weights, matrix, f, x[:50] ** 2) for f in (k[:50], -k[:50], k[:49], k[:50] / 2, k[:50] * 0)]
