"""The library's searches, and its counts of values."""

import numpy as np


def searchsorted(a, v):
    return np.searchsorted(a, v), a.searchsorted(v, side="right")


def search_forms(a, v):
    return np.searchsorted(a, v[::-2], sorter=np.argsort(a)), np.searchsorted([1, 2, 2, 5], [[2, 0], [9, 3]], "right")


def wrong_side(a):
    return np.searchsorted(a, 1, "middle")


def digitize(x, bins):
    return np.digitize(x, bins), np.digitize(x, bins, right=True)


def isin(a, b):
    return np.isin(a, b)


def isin_forms(a):
    return np.isin(a.T, [1, 2.5, 7], invert=True), np.isin(3, a), np.isin(a, 2)


def interp(x, xp, fp):
    return np.interp(x, xp, fp), np.interp(x, xp, fp, left=-7, right=9.5)


def periodic(x):
    return np.interp(x, [190, -190, 350, -350], [5, 10, 3, 4], period=360)


def unique(x):
    return np.unique(x)


def unique_all(x):
    return np.unique(x, return_index=True, return_inverse=True, return_counts=True)


def unique_counts(x):
    return np.unique(x[::-1], return_counts=True, equal_nan=False)


def histogram(x, bins):
    return np.histogram(x, bins)


def histogram_range(x, bins, low, high):
    return np.histogram(x, bins, range=(low, high))


def histogram_weights(x, bins, weights):
    return np.histogram(x, bins, weights=weights), np.histogram(x, bins, density=True, weights=weights)


def cases(rng):
    x, k, special = rng.normal(size=700), rng.integers(-40, 40, 700), np.array([-np.inf, -0.0, 0, 1, 1, np.inf, np.nan])
    a, mixed = np.sort(x[:90]), np.concatenate((x[:300], special, special))
    yield from [(searchsorted, a, v) for v in (x, np.sort(x), a, mixed, x[:0], x.reshape(7, 100), 0.25, 1)]
    yield from [(searchsorted, own, mixed) for own in (np.sort(mixed), a[:0], a[:1], a.astype("f4"), np.sort(k))]
    yield from [(searchsorted, np.sort(k).astype("i1"), k * 9), (searchsorted, np.sort(x > 0), x > 1)]
    yield from [(searchsorted, x.reshape(7, 100), x), (search_forms, x[:50], x), (wrong_side, a)]
    yield from [(digitize, mixed, bins) for bins in (a, a[::-1].copy(), x, a[:0], np.ones(3), np.array([1.0, 1, 0, 0]))]
    yield from [(digitize, k, np.array([9, 0, -9])), (digitize, 0.5, a)]
    yield from [(isin, k, b) for b in (k[:5], k[:50], k[:50] << 40, k[:0])]
    yield from [(isin, mixed, b) for b in (special, mixed[200:], k)]
    yield from [
        (isin, k.astype("i1") * 3, k[:99].astype("i1") * 5),
        (isin, x > 0, x > -9),
        (isin_forms, k.reshape(7, -1)),
    ]
    yield isin, np.array([-1, 2**62 + 1, 2**62 + 2]), np.array([2**64 - 1, 2**62 + 1], "u8")
    yield from [(interp, own, a, x[:90]) for own in (mixed, np.sort(x), a, 0.3, x[:0], k.reshape(7, -1))]
    yield from [(interp, mixed, a[:count], x[:count]) for count in (0, 1, 2)]
    yield from [(interp, x, np.arange(-3.0, 4), special), (interp, x, a, x), (periodic, x * 300)]
    yield from [(interp, np.sort(mixed)[:-2], knots, special) for knots in (np.arange(-3.0, 4), np.sort(a[::13]))]
    yield interp, np.sort(x), special[:6], x[:6]
    yield interp, x.astype("f4"), np.array([-1, 0, 0, 2]), np.array([3, 1, 4, 1], "u1")
    for function in (unique, unique_all, unique_counts):
        yield from [(function, own) for own in (mixed, x[:0], k, k << 50, k[:0], k.astype("i1") * 3, x > 0)]
    yield from [(unique, 3.5), (unique, x.round(1).astype("f4")), (unique_all, k.reshape(7, -1)), (unique, x[:1])]
    yield from [(histogram, own, 10) for own in (np.tile(x, 4), x[:0], np.ones(5), mixed, k, x.astype("f4"))]
    yield from [(histogram, x, 0), (histogram, x, 1), (histogram, x, 2.5), (histogram, np.arange(101) / 100, 100)]
    yield from [(histogram, own, bins) for own in (mixed, a) for bins in (a, x, a[:1])]
    yield from [(histogram, k.reshape(7, -1), np.array([-9, 0, 0, 20, 20])), (histogram, 1 + x * 1e-16, 50)]
    yield from [(histogram_range, mixed, 7, *ends) for ends in [(-1.0, 1.0), (1.0, 1.0), (1.0, 0.0), (0.0, np.inf)]]
    yield from [(histogram_range, k, 8, -4, 20), (histogram_range, (k / 10).astype("f4"), 30, -1.1, 1.9)]
    yield from [(histogram_weights, x, bins, weights) for bins in (6, a[::9].copy()) for weights in (x * x, k + 50)]
    yield from [
        (histogram_weights, x, 6, (k + 50).astype("f4")),
        (histogram_weights, x, 6, a),
        (histogram_weights, x, 6, k.astype("u1")),
    ]
