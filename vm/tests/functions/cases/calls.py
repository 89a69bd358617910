"""Helpers, tuples, constants of the file, and Python's own numbers."""

import math
from collections import namedtuple
from math import exp, pi
from typing import NamedTuple

import numpy as np

SCALE = 2.5
LOW, HIGH = -1, 1 << 4
WEIGHTS = np.array([0.25, 0.5, 0.25])
COEFFICIENTS = [1.0, -0.5, 1 / 3]
Range = namedtuple("Range", "low high")


class Body(NamedTuple):
    """A point on a line."""

    place: float
    speed: float = 0.0


def make_table(polynomial=0xEDB88320):
    table = np.zeros(256, np.uint32)
    for i in range(256):
        value = i
        for _ in range(8):
            value = (value >> 1) ^ polynomial if value & 1 else value >> 1
        table[i] = value
    return table


TABLE = make_table()


def crc(data):
    value = 0xFFFFFFFF
    for byte in data:
        value = TABLE[(value ^ byte) & 0xFF] ^ (value >> 8)
    return value ^ 0xFFFFFFFF


def clamp(value, low=LOW, *, high=HIGH):
    if value < low:
        return low
    elif value > high:
        return high
    return value


def smooth(x):
    y = np.zeros(len(x) - 2)
    for i in range(len(y)):
        for k in range(3):
            y[i] += WEIGHTS[k] * clamp(x[i + k] * SCALE, high=1.5) + COEFFICIENTS[k]
    return y


def integrate(f, a, b, n=50):
    h = (b - a) / n
    total = (f(a) + f(b)) / 2
    for i in range(1, n):
        total += f(a + i * h)
    return total * h


def integrals(width):
    def bell(x):
        return exp(-x * x / width)

    return integrate(bell, 0, 1), integrate(math.sin, 0.0, pi, n=20), integrate(lambda x: integrate(bell, 0, x), 0, 1)


def extent(x):
    return Range(min(x), high=max(x))


def bounce(x, steps):
    span, body = extent(x), Body(0.0)
    for _ in range(steps):
        body = Body(body.place + body.speed, body.speed + 0.3)
        if not span.low <= body.place <= span.high:
            body = body._replace(speed=-body.speed)
    return body, span[1]


def summary(x, kind="mean", weights=None):
    if weights is not None:
        x = x * weights
    if kind == "mean":
        return x.mean()
    if kind in ("max", "peak"):
        return x.max()
    raise ValueError("unknown kind")


def summaries(x):
    return summary(x), summary(x, "peak"), summary(x, weights=x)


def wrong_kind(x):
    return summary(x, "mode")


def integers(a, b):
    quotient, rest = divmod(a, b)
    return quotient, rest, a / b, abs(a) ** 2, -a, ~b, a >> 1, min(a, b, 3), a**3 % 7, pow(a, 5, 13), math.gcd(a, b)


def floats(a, b):
    return a // b, a % b, round(a), round(a, 2), int(b), float(a), max(a, b), math.floor(a), math.ceil(b), a**2, 2**b


def domain(x):
    return math.sqrt(x) + math.log(x + 1, 3) + math.exp(x) + x**0.5 + math.hypot(x, 3)


def specials(x):
    return math.gamma(x), math.lgamma(x), math.erf(x), math.frexp(x), math.modf(x), math.ldexp(x, 3), math.fmod(x, 0.3)


def counting(n, k):
    return math.comb(n, k), math.factorial(k), math.isqrt(n * 1000), math.lcm(n, k), n.bit_length(), math.perm(n, 2)


def builtins(x):
    return sum(x), math.fsum(x), any(x > 2), all(x < 9), math.prod(x[:3]), sum((1, 2, len(x))), x[0] in x, 3 in range(5)


def narrow(x):
    peak, total = 0, 0
    for value in x:
        peak = max(peak, value)
        total += int(value)
    out = np.zeros(2, np.uint8)
    out[0] = x[0] + x[1]
    out[1] = total
    return peak, total, out


def hashed(data, seed):
    state = seed
    for word in data:
        state = (state ^ word) * 16777619
    return state


def kinds(x, y):
    limits = np.finfo(x.dtype) if np.issubdtype(x.dtype, np.floating) else np.iinfo(x.dtype)
    first, *rest = x.shape
    return limits.max, isinstance(y, int), isinstance(x, np.ndarray), x.dtype == np.float32, first, len(rest), x.ndim


def renamed(k, t):
    flag, step = t, 2
    return k * step + flag


def cases(rng):
    x = rng.normal(size=25)
    yield from [(crc, rng.integers(0, 256, 50, "u1")), (smooth, x), (integrals, 0.7), (bounce, x, 30)]
    yield from [(summaries, x), (wrong_kind, x), (builtins, x), (extent, x[:0])]
    yield from [(integers, a, b) for a, b in [(17, 5), (-17, 5), (17, -5), (0, 1), (4, 0)]]
    yield from [(floats, a, b) for a, b in [(2.675, 0.5), (-7.5, 2.0), (0.125, -3.25), (1.0, 0.0), (1e200, 1.0)]]
    yield floats, math.nan, 1.0
    yield from [(domain, value) for value in (2.0, 0.0, -0.5, 1000.0, 9, np.float32(4))]
    yield from [(specials, value) for value in (0.5, 4.0, 30.25, -2.5, -20.5, -3.0)]
    yield from [(counting, 30, 12), (counting, 5, 7), (counting, 5, -1)]
    yield from [(narrow, np.array([200, 100, 7], "u1")), (narrow, np.array([100, 100, 7], "u1"))]
    yield from [(hashed, rng.integers(0, 1 << 32, count, "u4"), 2166136261) for count in (9, 0)]
    yield from [(kinds, x.astype("f4"), 3), (kinds, np.zeros((5, 7), "i2"), 3.0)]
    yield renamed, np.array([3, 1, 3]), True
