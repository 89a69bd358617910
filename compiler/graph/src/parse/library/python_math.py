"""Python's `math`: NumPy's functions on a float, with Python's errors."""

from typing import Any

import lanevm
import numpy as np

INFINITY = float("inf")


def _inside(is_outside: bool, value: Any) -> float:
    if is_outside:
        raise ValueError("math domain error")
    return float(value)


def _finite(x: float, value: Any) -> float:
    if abs(value) == INFINITY and abs(x) != INFINITY:
        raise OverflowError("math range error")
    return float(value)


def _is_float(x: Any) -> bool:
    return np.issubdtype(np.result_type(x), np.floating)


def atan(x: float) -> float:
    return float(np.arctan(float(x)))


def tanh(x: float) -> float:
    return float(np.tanh(float(x)))


def asinh(x: float) -> float:
    return float(np.arcsinh(float(x)))


def cbrt(x: float) -> float:
    return float(np.cbrt(float(x)))


def erf(x: float) -> float:
    return float(lanevm.erf(float(x)))


def erfc(x: float) -> float:
    return float(lanevm.erfc(float(x)))


def fabs(x: float) -> float:
    return float(np.fabs(float(x)))


def degrees(x: float) -> float:
    return float(np.degrees(float(x)))


def radians(x: float) -> float:
    return float(np.radians(float(x)))


def sqrt(x: float) -> float:
    return _inside(x < 0, np.sqrt(float(x)))


def log2(x: float) -> float:
    return _inside(x <= 0, np.log2(float(x)))


def log10(x: float) -> float:
    return _inside(x <= 0, np.log10(float(x)))


def log1p(x: float) -> float:
    return _inside(x <= -1, np.log1p(float(x)))


def sin(x: float) -> float:
    return _inside(abs(float(x)) == INFINITY, np.sin(float(x)))


def cos(x: float) -> float:
    return _inside(abs(float(x)) == INFINITY, np.cos(float(x)))


def tan(x: float) -> float:
    return _inside(abs(float(x)) == INFINITY, np.tan(float(x)))


def asin(x: float) -> float:
    return _inside(abs(x) > 1, np.arcsin(float(x)))


def acos(x: float) -> float:
    return _inside(abs(x) > 1, np.arccos(float(x)))


def acosh(x: float) -> float:
    return _inside(x < 1, np.arccosh(float(x)))


def atanh(x: float) -> float:
    return _inside(abs(x) >= 1, np.arctanh(float(x)))


def exp(x: float) -> float:
    return _finite(float(x), np.exp(float(x)))


def exp2(x: float) -> float:
    return _finite(float(x), np.exp2(float(x)))


def expm1(x: float) -> float:
    return _finite(float(x), np.expm1(float(x)))


def sinh(x: float) -> float:
    return _finite(float(x), np.sinh(float(x)))


def cosh(x: float) -> float:
    return _finite(float(x), np.cosh(float(x)))


def log(x: float, base: float | None = None) -> float:
    natural = _inside(x <= 0, np.log(float(x)))
    return natural if base is None else natural / _inside(base <= 0, np.log(float(base)))


def atan2(a: float, b: float) -> float:
    return float(np.arctan2(float(a), float(b)))


def copysign(a: float, b: float) -> float:
    return float(np.copysign(float(a), float(b)))


def nextafter(a: float, b: float) -> float:
    return float(np.nextafter(float(a), float(b)))


def fmod(a: float, b: float) -> float:
    is_outside = (b == 0 or abs(float(a)) == INFINITY) and not isnan(a) and not isnan(b)
    return _inside(is_outside, np.fmod(float(a), float(b)))


def pow(x: float, y: float) -> float:
    x, y = float(x), float(y)
    power, is_finite = np.power(x, y), isfinite(x) and isfinite(y)
    _inside(isfinite(y) and ((x == 0 and y < 0) or (is_finite and isnan(power))), power)
    return _finite(0.0 if is_finite else INFINITY, power)


def hypot(*coordinates: float) -> float:
    length = 0.0
    for coordinate in coordinates:
        length = float(np.hypot(length, float(coordinate)))
    return length


def dist(p: Any, q: Any) -> float:
    if len(p) != len(q):
        raise ValueError("both points must have the same number of dimensions")
    length = 0.0
    for i in range(len(p)):
        length = hypot(length, float(p[i]) - float(q[i]))
    return length


def floor(x: float) -> int:
    return int(np.floor(x)) if _is_float(x) else int(x)


def ceil(x: float) -> int:
    return int(np.ceil(x)) if _is_float(x) else int(x)


def trunc(x: float) -> int:
    return int(np.trunc(x)) if _is_float(x) else int(x)


def isnan(x: float) -> bool:
    return bool(np.isnan(float(x)))


def isinf(x: float) -> bool:
    return bool(np.isinf(float(x)))


def isfinite(x: float) -> bool:
    return bool(np.isfinite(float(x)))


def isclose(a: float, b: float, *, rel_tol: float = 1e-9, abs_tol: float = 0.0) -> bool:
    a, b = float(a), float(b)
    gap = abs(a - b)
    return a == b or (gap < INFINITY and (gap <= rel_tol * max(abs(a), abs(b)) or gap <= abs_tol))


def modf(x: float) -> tuple[float, float]:
    whole = float(np.trunc(float(x)))
    return copysign(0.0 if isinf(x) else float(x) - whole, x), whole


def ldexp(x: float, i: int) -> float:
    return _finite(float(x), np.ldexp(np.float64(x), np.int64(max(min(int(i), 2200), -2200))))


def frexp(x: float) -> tuple[float, int]:
    mantissa, exponent = np.frexp(np.float64(x))
    return float(mantissa), int(exponent)


def gcd(*integers: int) -> int:
    divisor = 0
    for integer in integers:
        rest = abs(range(integer).stop)
        while rest != 0:
            divisor, rest = rest, divisor % rest
    return divisor


def lcm(*integers: int) -> int:
    multiple = 1
    for integer in integers:
        multiple = multiple // max(gcd(multiple, integer), 1) * abs(int(integer))
    return multiple


def isqrt(n: int) -> int:
    n = range(n).stop
    if n < 0:
        raise ValueError("isqrt() argument must be nonnegative")
    root = int(np.sqrt(n)) + 1
    while root > 0 and root > n // root:
        root -= 1
    return root


def perm(n: int, k: int | None = None) -> int:
    if n < 0 or (k is not None and k < 0):
        raise ValueError("not defined for negative values")
    count = int(n if k is None else k)
    ways = int(count <= n)
    for i in range(count * ways):
        ways *= int(n) - i
    return ways


def factorial(n: int) -> int:
    return perm(range(n).stop)


def comb(n: int, k: int) -> int:
    if n < 0 or k < 0:
        raise ValueError("not defined for negative values")
    n, k = int(n), int(k)
    ways = int(k <= n)
    for i in range(1, min(k, n - k) + 1):
        common = gcd(ways, i)
        ways = ways // common * ((n - i + 1) // (i // common))
    return ways


def prod(values: Any, *, start: Any = 1) -> Any:
    product = start
    for value in values:
        product = product * value
    return product


def fsum(values: Any) -> float:
    # The partial sums do not overlap, so they hold the total exactly, and a float's range has room for few of them.
    partials, count, special = np.zeros(64), 0, 0.0
    for value in values:
        x, kept = float(value), 0
        if not isfinite(x):
            special = _inside(isinf(x) and special == -x, special + x)
            continue
        for i in range(count):
            y = float(partials[i])
            large, small = (y, x) if abs(x) < abs(y) else (x, y)
            x = _finite(0.0, large + small)
            partials[kept] = small - (x - large)
            kept += int(partials[kept] != 0)
        partials[kept], count = x, kept + 1
    total, lost = 0.0, 0.0
    while count > 0 and lost == 0:
        count -= 1
        y = float(partials[count])
        total, lost = total + y, y - (total + y - total)
    if count > 0 and (lost < 0) == (partials[count - 1] < 0) and total + 2 * lost - total == 2 * lost:
        total += 2 * lost
    return total if special == 0 else special


def _stirling(x: float) -> tuple[float, float, float]:
    """Gives `y` from 15 up, the product of the steps from `x` to it, and the rest of Stirling's series there."""
    steps = 1.0
    while x < 15:
        steps, x = steps * x, x + 1
    r = 1 / (x * x)
    return x, steps, (1 / 12 - r * (1 / 360 - r * (1 / 1260 - r * (1 / 1680 - r * (1 / 1188 - r * 691 / 360360))))) / x


def _sine_of_turns(x: float) -> float:
    whole = float(np.rint(x))
    return float(np.sin(np.pi * (x - whole))) * (1 - 2 * (whole % 2))


def gamma(x: float) -> float:
    x = _inside(x <= 0 and np.floor(x) == x, x)
    if not isfinite(x):
        return x
    if x == np.floor(x) and x <= 23:
        whole = 1.0
        for factor in range(2, int(x)):
            whole *= factor
        return whole
    y, steps, rest = _stirling(min(x if x > -15 else -x, 200.0))
    half = np.power(y, 0.5 * y - 0.25)
    scaled = np.sqrt(2 * np.pi) * np.exp(rest) * (half / np.exp(y))
    return _finite(x, scaled * half / steps if x > -15 else -np.pi / (x * _sine_of_turns(x)) / scaled / half)


def lgamma(x: float) -> float:
    x = _inside(isfinite(x) and x <= 0 and np.floor(x) == x, x)
    if not isfinite(x):
        return abs(x)
    if 1e-300 < abs(x) < 15:
        return float(np.log(abs(gamma(x))))
    y, steps, rest = _stirling(abs(x))
    size = (y - 0.5) * (np.log(y) - 1) + (0.5 * np.log(2 * np.pi) - 0.5) + rest - np.log(steps)
    return _finite(x, size if x > 0 else np.log(np.pi) - np.log(abs(_sine_of_turns(x))) - np.log(-x) - size)
