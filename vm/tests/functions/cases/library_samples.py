"""The library's functions of samples and of elements."""

import numpy as np


def gradient(f):
    return np.gradient(f), np.gradient(f, 0.5, axis=-1)


def gradient_second(f, spacing):
    return np.gradient(f, spacing, axis=0, edge_order=2), np.gradient(f[::-1], spacing, axis=0)


def gradient_each(f, x):
    return np.gradient(f, 2, x, axis=(1, 0)), np.gradient([1, 2, 4, 7])


def trapezoid(y, x):
    return np.trapezoid(y), np.trapezoid(y, x, axis=0), np.trapezoid(y, y * 2), np.trapezoid(y, dx=0.25, axis=0)


def polyval(p, x):
    return np.polyval(p, x), np.polyval([2, 0, -1], x)


def convolve(a, v):
    return np.convolve(a, v), np.convolve(a, v, "same"), np.convolve(a, v, mode="valid")


def correlate(a, v):
    return np.correlate(a, v), np.correlate(a, v, "same"), np.correlate(a, v, mode="full")


def convolve_forms(a):
    return np.convolve(a[::-3], [1, 2, 1]), np.convolve(a, 2)


def cross(a, b):
    return np.cross(a, b)


def cross_axes(a):
    return np.cross(a, a[::-1], axis=0), np.cross(a, [0, 0, 1], axisa=0)


def array_equal(a, b):
    return np.array_equal(a, b), np.array_equal(a, b, equal_nan=True)


def array_equal_forms(a):
    return np.array_equal(a, a.T), np.array_equal(a[0, :2], [0, 1]), np.array_equal(a[a > 3], a[a > 4])


def fill_diagonal(a, value):
    np.fill_diagonal(a, value)


def fill_views(a):
    np.fill_diagonal(a, [1, 2, 3, 4], wrap=True)
    np.fill_diagonal(np.fliplr(a[5:]), -1)


def repeat(a, counts):
    return np.repeat(a, counts)


def repeat_axis(a, counts):
    return a.repeat(counts, axis=1), np.repeat(a.T, counts, 0)


def angle(z):
    return np.angle(z), np.angle(z, deg=True)


def cases(rng):
    x, k = rng.normal(size=900), rng.integers(0, 12, 900)
    z, cube, single = x[:60] + 1j * x[60:120], x[:210].reshape(5, 6, 7), x.astype("f4")
    special, places = np.array([1, np.inf, 2, -0.0, 3, np.nan, 4]), np.cumsum(rng.random(7) + 0.1)
    yield from [(gradient, f) for f in (x, x[:2], x[:1], k.astype("u1"), single, z, cube, x.reshape(-1, 2), x > 0)]
    yield from [
        (gradient_second, f, h) for f in (x[:7], special, x[:35].reshape(7, 5)) for h in (0.3, places, np.arange(7))
    ]
    yield from [(gradient_second, x[:2], 1), (gradient_second, x, places), (gradient_second, single[:7], places)]
    yield from [(gradient_each, x[:35].reshape(7, 5), places), (trapezoid, x[:35].reshape(7, 5), places)]
    yield from [(trapezoid, k[:7], places), (trapezoid, x[:0], x[:0])]
    yield from [(polyval, x[:5], own) for own in (x, cube, special, 0.5, k, z, x[:0])]
    yield from [(polyval, k[:4], k), (polyval, single[:3], single), (polyval, single[:3], 2.0), (polyval, x[:0], x)]
    yield from [(polyval, z[:4], x), (polyval, x[:15].reshape(3, 5), x[:5])]
    for function in (convolve, correlate):
        lengths = [(90, 5), (90, 6), (5, 90), (6, 90), (7, 7), (8, 8), (400, 300), (300, 400), (9, 0), (9, 1)]
        yield from [(function, x[:n], x[400 : 400 + m]) for n, m in lengths]
        yield from [(function, x[:20], special), (function, k.astype("u1"), k[:9].astype("u1")), (function, cube, x)]
        yield from [
            (function, x > 1, x[:4] > 0),
            (function, single, single[:9]),
            (function, z[:6], z),
            (function, k, z),
        ]
    yield convolve_forms, x
    rows = x.reshape(-1, 3)
    yield from [(cross, x[:3], k[:3]), (cross, rows, rows**2), (cross, rows, z[:3]), (cross, x[:4], x[:4])]
    yield from [(cross, k[:15].reshape(5, 1, 3), k[:18].reshape(6, 3)), (cross_axes, x.reshape(3, -1))]
    pairs = [(x, x), (x, np.append(x[:-1], 0)), (x, x[:9]), (x[:0], x[:0]), (special, special), (k, k * 1.0), (x, rows)]
    yield from [(array_equal, *pair) for pair in [*pairs, (z, z), (z, z.conj()), (2, 2.0), (x[:1], x[0])]]
    yield from [(array_equal_forms, np.arange(25).reshape(5, 5)), (array_equal_forms, np.ones((5, 6)))]
    yield from [(fill_diagonal, x.reshape(shape), 7) for shape in [(30, 30), (9, 100), (100, 9), (900,), (9, 10, 10)]]
    yield from [(fill_diagonal, k.reshape(30, 30), value) for value in (x[:7] * 9, x[:0], 2.5, np.nan, 1j)]
    yield from [(fill_diagonal, x[:125].reshape(5, 5, 5), k), (fill_diagonal, z.reshape(6, 10), 1j)]
    yield from [(fill_views, x[:100].reshape(20, 5)), (fill_views, x[:39].reshape(13, 3))]
    yield from [
        (repeat, x, counts) for counts in (k, k * 3, k * 0, k[:1], k[:9], k - 1, k * 1.0, x > 0, k.astype("u1"))
    ]
    yield from [(repeat, z, k[:60]), (repeat, rows, k), (repeat, x[:0], k[:0]), (repeat_axis, x.reshape(-1, 9), k[:9])]
    yield from [(angle, own) for own in (z, z.astype("c8"), special, -single, k - 5, -1 - 1j)]
