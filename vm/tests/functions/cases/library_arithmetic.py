"""The library's element-wise formulas, sequences, and reductions that pass over NaN; and the methods of functions."""

import numpy as np


def sinc(x):
    return np.sinc(x)


def pairs(a, b):
    return np.float_power(a, b), np.logaddexp2(a, b), np.divmod(a, b)


def parts(x):
    mantissa, exponent = np.frexp(x)
    return mantissa, exponent, np.modf(x), np.signbit(np.modf(x)[0]) | np.isnan(x), np.ldexp(mantissa, exponent) == x


def ldexp(x, exponent):
    return np.ldexp(x, exponent), np.frexp(np.ldexp(x, exponent))


def divisors(a, b):
    return np.gcd(a, b), np.lcm(a, b)


def logspace(start, stop, n):
    return np.logspace(start, stop, n), np.logspace(start, stop, 4, False, base=2, dtype=np.float32)


def geomspace(start, stop, n):
    return np.geomspace(start, stop, n), np.geomspace(start, stop, 5, endpoint=False, dtype=np.float32)


def exact_ends(start, stop):
    points = np.geomspace(start, stop)
    return points[0] == start, points[-1] == stop


def windows(n):
    return np.hanning(n), np.hamming(n), np.blackman(n), np.bartlett(n)


def unwrap(p):
    return np.unwrap(p), np.unwrap(p, 5, 0), np.unwrap(p, period=4), np.unwrap(p, period=5)


def nan_totals(x):
    return np.nanprod(x), np.nanprod(x, 0, keepdims=True), np.nancumsum(x), np.nancumprod(x, -1)


def nan_positions(x):
    return np.nanargmax(x), np.nanargmin(x, axis=0), np.nanargmax(x, -1, keepdims=True)


def nanmedian(x):
    return np.nanmedian(x), np.nanmedian(x, 0), np.nanmedian(x, axis=-1, keepdims=True), np.nanmedian(x, keepdims=True)


def nanmedian_axes(x):
    return np.nanmedian(x, (2, 0)), np.nanmedian(x, (0, -1), keepdims=True)


def histogram2d(x, y, bins):
    return np.histogram2d(x, y, bins)


def histogram2d_options(x, y, w):
    weighted = np.histogram2d(x, y, (3, 5), [[-1, 1], [0, 2]], weights=w)
    return weighted, np.histogram2d(x, y, bins=[[-1, 0, 2], 4], density=True)


def logical_folds(a):
    both = np.logical_and.reduce((a > 0, a < 1, a != 0.5))
    running = np.logical_and.accumulate(a), np.logical_or.accumulate(a, -1)
    return both, running, np.logical_and.reduce(a), np.logical_or.reduce(a, -1, keepdims=True), np.logical_xor.reduce(a)


def outers(a, b):
    tests = np.equal.outer(a, b), np.less.outer(a, b), np.logical_or.outer(a, b), np.greater_equal.outer(a, b)
    return tests, np.divide.outer(a, b), np.power.outer(a, b), np.hypot.outer(a, b), np.subtract.outer(a, b)


def cases(rng):
    x, k = rng.normal(size=240), rng.integers(-60, 60, 240)
    edges = np.array([0, -0.0, 1, -1, 0.5, -2.5, 8, 1 - 2**-53, 1024 - 2**-43, np.inf, -np.inf, np.nan])
    extremes = np.array([5e-324, -3e-310, 2.0**-1022, 1.7976931348623157e308, 2.0**1023])
    small, holes = k.astype("i1"), np.where(rng.random(240) < 0.3, np.nan, x)
    yield from [(sinc, own) for own in (x, edges, k, x.astype("f4"), 0, 0.5)]
    yield from [(pairs, *own) for own in [(x, k), (edges[:, None], edges), (x.astype("f4"), 2), (small, small), (2, 3)]]
    yield from [(parts, own) for own in (x, edges, extremes, k, small, k.astype("i2"), x.astype("f4") * 1e-39, 6.5, 3)]
    yield from [(ldexp, *own) for own in [(x, k * 20), (x.astype("f4"), small), (extremes[:, None], k * 40), (1.5, 3)]]
    yield from [
        (ldexp, edges, 2**40),
        (ldexp, edges, np.int64(2**40)),
        (ldexp, np.array([1e-45, -3e-39, 1.1754944e-38, 1.9999999, 3.4028235e38], "f4")[:, None], np.arange(-400, 400)),
        (ldexp, x.astype("f2"), small),
        (ldexp, small, 2),
        (ldexp, x, 1.0),
        (ldexp, 0.5, small),
    ]
    yield from [(divisors, *own) for own in [(k, k[::-1].copy()), (small, 12), (k[:9, None], small), (0, 0), (-4, 6)]]
    yield from [(divisors, np.array([-128, 0, 127], "i1"), np.int8(-128)), (divisors, k.astype("u8"), 6)]
    yield from [(divisors, x, 2), (divisors, small, 300), (divisors, k > 0, k > 1), (divisors, k * 2**56, 3 * 2**55)]
    for bits, dtype in [(15, "i2"), (16, "u2"), (23, "i4"), (24, "i4"), (32, "u4"), (52, "i8"), (53, "u8")]:
        near = (2**bits - 1 - np.abs(k) * 6).astype(dtype)
        yield from [(divisors, near, own) for own in (near[::-1].copy(), np.abs(k).astype(dtype), near[:0, None])]
    yield from [(logspace, *own) for own in [(0, 3, 7), (-2.5, 1, 1), (0, 1, 0), (0, 1, -1), (x[:3], 2, 5)]]
    yield from [(geomspace, *own) for own in [(1, 1000, 4), (-8, -0.5, 9), (2, 3, 1), (2, 3, 0), (0, 1, 3), (-1, 1, 3)]]
    yield from [(geomspace, np.abs(x[:3]), 7, 5), (geomspace, np.float32(2), np.float32(9), 5), (exact_ends, 0.3, 77.0)]
    yield from [(windows, n) for n in (-1, 0, 1, 2, 9, 64)]
    yield from [(unwrap, own) for own in (x * 4, k, holes * 4, (x * 4).astype("f4").reshape(8, 30), x[:1], x[:0])]
    yield unwrap, np.array([0, np.pi, 0, 2, 4, 2])
    cube = holes.reshape(8, 5, 6)
    for function in (nan_totals, nan_positions, nanmedian):
        yield from [(function, own) for own in (holes[:40], cube[0], cube[:2].astype("f4"), small[:9], x[:5] * np.nan)]
        yield from [(function, own) for own in (x[:0], edges, k[:9] > 0, np.array([[np.nan, 1], [np.nan, 2]]))]
    yield nanmedian_axes, cube
    yield from [(histogram2d, x, x[::-1] ** 2, bins) for bins in (1, 6, 0, np.array([-1, 0, 0.5, 2]), x[:5])]
    yield from [(histogram2d, *own, 4) for own in [(k, small), (x, x * 0), (x[:0], x[:0]), (x, holes), (x, x[:5])]]
    yield from [(histogram2d, x.astype("f4"), x.astype("f4") ** 2, 4), (histogram2d_options, x, x[::-1] ** 2, k)]
    yield from [(logical_folds, own) for own in (x, (k % 3).reshape(4, 60), x[:0], edges, k.reshape(80, 3) > 0)]
    yield from [
        (outers, *own) for own in [(x[:5], k[:4]), (k[:6].reshape(2, 3), small[:3] % 3), (x[:3].astype("f4"), 2)]
    ]
