"""The gamma function of `scipy.special` and its relatives. Those of one operand have no branch.

A small argument is moved to within a half of 1 by the recurrence, a large one takes Stirling's series, and a negative
one is reflected.
"""

# mypy: disable-error-code="attr-defined, operator"

from typing import Any

import lanevm
import numpy as np
import special_tables
from special_common import at_most, double, for_each_pair, narrow_type, polynomial, real, wide_type

# `gamma` uses the recurrence for as long as factorials are exact floats. The others change to their series sooner.
MAX_EXACT = 23
MAX_SMALL = 10

# `gamma` overflows above 171.6, and `gamma(-x)` is 0 well before this.
MAX_GAMMA = 200.0

# The terms of the asymptotic series of `gammaln` and `digamma`, in `1 / x^2`. They come from Bernoulli's numbers.
STIRLING = (1 / 12, -1 / 360, 1 / 1260, -1 / 1680, 1 / 1188, -691 / 360360, 1 / 156)
DIGAMMA = (1 / 12, -1 / 120, 1 / 252, -1 / 240, 1 / 132, -691 / 32760, 1 / 12)

ROOT_OF_TURN = 2.5066282746310007
LOG_ROOT_OF_TURN = 0.9189385332046728
EPSILON = 2.0**-53

# Up to this `k`, a binomial coefficient is a product, which is exact where the floats can hold it.
MAX_FACTORS = 30

# From this `a`, the incomplete functions take Temme's expansion in `1 / a`. These are its terms' Taylor series in eta.
MIN_UNIFORM = 1e5
TEMME = (
    (-1 / 3, 1 / 12, -2 / 135, 1 / 864, 1 / 2835, -139 / 777600, 1 / 25515, -571 / 261273600, -281 / 151559100),
    (-1 / 540, -1 / 288, 1 / 378, -77 / 77760, 1 / 4860),
    (25 / 6048, -139 / 51840),
)


def _is_pole(x: Any) -> Any:
    return (x <= 0) & (x == np.floor(x))


def _sine_of_half_turns(x: Any) -> Any:
    """`sin(pi * x) / pi`."""
    whole = np.rint(x)
    rest = np.where(np.rint(whole / 2) * 2 == whole, x - whole, whole - x)
    return np.where(np.abs(rest) < 1e-9, rest, np.sin(np.pi * rest) / np.pi)


def _stirling(x: Any) -> Any:
    """`gammaln(x) - (x - 0.5) * log(x) + x - LOG_ROOT_OF_TURN`, from `MAX_SMALL` up."""
    return polynomial(STIRLING, 1 / (x * x)) / x


def _recurrence(x: Any, limit: int) -> tuple[Any, Any]:
    """`p` and `e` with `gamma(x) = p / (1 + e)`, for `x` up to `limit`. Up to a half, that is `gamma(1 + x)`."""
    x = at_most(x, limit)
    whole = np.rint(x)
    product = np.where(whole > 1, x - 1, 1)
    for k in tuple(range(2, limit)):
        product = product * np.where(whole > k, x - k, 1)
    return product, (x - whole) * polynomial(special_tables.rgamma(), x - whole)


def _factors(size: Any) -> tuple[Any, Any]:
    """Two finite factors of `gamma(size)`, or up to a half of `gamma(1 + size)`."""
    product, excess = _recurrence(size, MAX_EXACT)
    x = np.clip(size, MAX_EXACT, MAX_GAMMA)
    half = np.power(x, 0.5 * x - 0.25)
    large = ROOT_OF_TURN * np.exp(_stirling(x)) * (half / np.exp(x))
    return np.where(size <= MAX_EXACT, product / (1 + excess), large), np.where(size <= MAX_EXACT, 1, half)


def _divisor(x: Any) -> Any:
    """With the product `f` of `_factors`, `gamma(x)` is `f / divisor`, or `1 / f / divisor` for a negative `x`."""
    is_near = np.abs(x) <= 0.5
    return np.where(x < 0, _sine_of_half_turns(x) * np.where(is_near, 1, -x), np.where(is_near, x, 1))


def _gamma(x: Any) -> Any:
    (first, second), divisor = _factors(np.abs(x)), _divisor(x)
    return np.where(x < 0, np.where(_is_pole(x), np.nan, 1 / (divisor * first) / second), first * second / divisor)


def gamma(z: Any, /) -> Any:
    return _gamma(double(z)).astype(wide_type(z))


def rgamma(z: Any, /) -> Any:
    x = double(z)
    (first, second), divisor = _factors(np.abs(x)), _divisor(x)
    value = np.where(x < 0, np.where(_is_pole(x), 0, divisor * first * second), divisor / first / second)
    return value.astype(wide_type(z))


def _log_of_positive(x: Any) -> Any:
    product, excess = _recurrence(x, MAX_SMALL)
    small = np.log1p((product - 1 - excess) / (1 + excess)) - np.where(x <= 0.5, np.log(x), 0)
    large = (x - 0.5) * (np.log(x) - 1) + (LOG_ROOT_OF_TURN - 0.5) + _stirling(np.maximum(x, MAX_SMALL))
    return np.where(x <= MAX_SMALL, small, large)


def _gammaln(x: Any) -> Any:
    size = _log_of_positive(np.abs(x))
    reflected = -np.log(np.abs(_sine_of_half_turns(np.where(x < 0, x, 0.5)))) - (np.log(np.abs(x)) + size)
    return np.where(np.isinf(x), x, np.where(_is_pole(x), np.inf, np.where(x < 0, reflected, size)))


def gammaln(x: Any, /) -> Any:
    return _gammaln(double(x)).astype(wide_type(x))


def loggamma(z: Any, /) -> Any:
    x = double(z)
    return np.where(x < 0, np.nan, _log_of_positive(np.abs(x))).astype(wide_type(z))


def digamma(z: Any, /) -> Any:
    x = double(z)
    y = np.where(x < 0, 1 - x, x)
    # The sum of the reciprocals of the steps is the derivative of their product, divided by the product.
    low = at_most(y, MAX_SMALL)
    whole = np.floor(low)
    product, slope = np.where(whole == 0, low, 1), np.where(whole == 0, -1.0, 0.0)
    for k in tuple(range(1, MAX_SMALL)):
        step = np.where(whole > k, low - k, 1)
        product, slope = product * step, slope * step + np.where(whole > k, product, 0)
    (root, rest), part = special_tables.digamma_root(), low - whole
    small = (part - (root - 1) - rest) * polynomial(special_tables.digamma(), part - 0.5) + slope / product
    large = np.log(y) - 0.5 / y - polynomial(DIGAMMA, 1 / (y * y)) / (y * y)
    value = np.where(y <= MAX_SMALL, small, large)
    offset = np.where(x < 0, x - np.rint(x), 0.5)
    # The cosine is the sine of the complement, which is exactly 0 at a half.
    cotangent = np.sin(np.pi * (0.5 - np.abs(offset))) / np.sin(np.pi * offset)
    reflected = value - np.pi * cotangent
    return np.where(x < 0, np.where(_is_pole(x), np.nan, reflected), value).astype(wide_type(z))


def psi(z: Any, /) -> Any:
    return digamma(z)


def factorial(n: Any, exact: bool = False) -> Any:
    if exact:
        raise NotImplementedError("factorial: `exact` is not supported; write math.factorial")
    n = real(n)
    if n.dtype.kind == "b":
        raise ValueError("factorial: `n` must be an integer or a float")
    return double(_unless_single_number(np.where(n < 0, 0, gamma(n + 1))))


def _unless_single_number(value: Any) -> Any:
    if value.ndim == 0 and value.dtype == np.float32:
        raise NotImplementedError("SciPy's type for these numbers depends on their values; convert them to float64")
    return value


def _sign_of_gamma(x: Any) -> Any:
    return np.where(x < 0, np.sign(_sine_of_half_turns(x)), 1)


def _log_beta(a: Any, b: Any) -> Any:
    """For `a >= b`, where neither is a pole. The leading terms of large arguments cancel before they are rounded."""
    total = a + b
    if b >= MAX_SMALL:
        powers = (b - 0.5) * np.log(b / total) - a * np.log1p(b / a) - 0.5 * np.log(a)
        return powers + LOG_ROOT_OF_TURN + (_stirling(a) + _stirling(b) - _stirling(total))
    size = _gammaln(b)
    if a >= MAX_SMALL and total >= MAX_SMALL:
        return size - b * np.log(total) + (b - (a - 0.5) * np.log1p(b / a)) + (_stirling(a) - _stirling(total))
    return size + (_gammaln(a) - _gammaln(total))


def _beta(a: Any, b: Any, is_logarithm: bool) -> Any:
    sign = np.float64(1)
    if _is_pole(a) or _is_pole(b):
        pole, other = (a, b) if _is_pole(a) else (b, a)
        is_whole = other == np.floor(other) and a + b < 1 and np.isfinite(a + b)
        sign = 1 - 2 * (other % 2) if is_whole else sign
        if not (is_whole and other > 0):
            return np.float64(np.inf) if is_logarithm else sign * np.inf
        # The pole cancels that of `gamma(a + b)`.
        a, b = 1 - pole - other, other
    a, b = np.maximum(a, b), np.minimum(a, b)
    if not np.isfinite(a):
        limit = np.float64(np.nan if np.isnan(a) or b == np.inf else -np.inf if b > 0 else np.inf)
        return limit if is_logarithm else _sign_of_gamma(b) * np.exp(limit)
    if _is_pole(a + b):
        return np.float64(-np.inf) if is_logarithm else 0 * _sign_of_gamma(a) * _sign_of_gamma(b)
    if is_logarithm:
        return _log_beta(a, b)
    if abs(a) + abs(b) < 171 and min(abs(a), abs(b)) > 1e-300:
        return sign * (_gamma(a) / _gamma(a + b) * _gamma(b))
    return sign * _sign_of_gamma(a) * _sign_of_gamma(b) * _sign_of_gamma(a + b) * np.exp(_log_beta(a, b))


def beta(a: Any, b: Any, /) -> Any:
    return for_each_pair(lambda a, b: _beta(a, b, False), a, b, wide_type(a, b))


def betaln(a: Any, b: Any, /) -> Any:
    return for_each_pair(lambda a, b: _beta(a, b, True), a, b, wide_type(a, b))


def _binomial(n: Any, k: Any) -> Any:
    if np.isnan(n) or not k < np.inf or (n < 0 and _is_pole(n)) or (n == np.inf and k >= 20):
        return np.float64(np.nan)
    if k == np.floor(k):
        factors = np.fmin(k, n - k) if n == np.floor(n) else k
        if factors < 0:
            return np.float64(0)
        if factors <= MAX_FACTORS:
            ways = np.float64(1)
            for i in range(1, int(factors) + 1):
                factor = n - (factors - i)
                ways = ways * factor / i if abs(ways * factor) < np.inf else ways / i * factor
            return ways
    # Beyond `n + 1`, the reflection formula spares a difference of large logarithms.
    is_beyond = k > n + 1
    value = _beta(k - n if is_beyond else n - k + 1, n + 1 if is_beyond else k + 1, False)
    sign = 1 - 2 * ((np.rint(k) % 2 + np.rint(n) % 2) % 2)
    sine = sign * _sine_of_half_turns((k - np.rint(k)) - (n - np.rint(n)))
    return value * sine if is_beyond else 1 / (n + 1) / value


def binom(x: Any, y: Any, /) -> Any:
    dtype = narrow_type(x, y)
    return for_each_pair(_binomial, np.asarray(real(x), dtype), np.asarray(real(y), dtype), dtype)


def comb(N: Any, k: Any, *, exact: bool = False, repetition: bool = False) -> Any:
    if exact:
        raise NotImplementedError("comb: `exact` is not supported; write math.comb")
    n, k = real(N), real(k)
    if repetition:
        return _unless_single_number(np.where((k == 0) & (n >= 0), 1, binom(n + k - 1, k)))
    return _unless_single_number(np.where((k <= n) & (n >= 0) & (k >= 0), binom(n, k), 0))


def _deviation(a: Any, x: Any) -> Any:
    """`m - log1p(m)` for `m = x / a - 1`. Near 0 it is a series in `m / (2 + m)`, whose terms do not cancel."""
    m = (x - a) / a
    if not -0.5 < m < 1:
        return m - np.log(x / a)
    t, total = m / (2 + m), np.float64(0)
    for k in range(35, 1, -2):
        total = (total + 1 / k) * (t * t)
    return t * (m - 2 * total)


def _density(a: Any, x: Any) -> Any:
    """`x ** a * exp(-x) / gamma(a + 1)`."""
    if a >= MAX_SMALL:
        return np.exp(-a * _deviation(a, x) - _stirling(a)) / (ROOT_OF_TURN * np.sqrt(a))
    (product, excess), half = _recurrence(a, MAX_SMALL), np.exp(-x / 2)
    return np.power(np.minimum(x, 2000), a) * half * (1 + excess) / (product * a if a > 0.5 else product) * half


def _lower_series(a: Any, x: Any) -> Any:
    total, term, divisor = np.float64(1), np.float64(1), a
    while term > EPSILON / 16 * total:
        divisor += 1
        term *= x / divisor
        total += term
    return total


def _upper_fraction(a: Any, x: Any) -> Any:
    """Legendre's continued fraction, as the sum of the differences between its convergents."""
    divisor, i = x - a + 1, np.float64(0)
    ratio = term = total = 1 / divisor
    while abs(term) > EPSILON / 16 * total:
        divisor, i = divisor + 2, i + 1
        weight = i * (i - a) * ratio
        ratio = 1 / (divisor - weight)
        term *= weight * ratio
        total += term
    return total


def _upper_near_zero(a: Any, x: Any) -> Any:
    """`gammaincc` for `a` up to a half and `x` up to 1, where `gammainc` may be too near 1 to be subtracted from it."""
    exponent = a * np.log(x) + np.log1p(a * polynomial(special_tables.rgamma(), a))
    total, term = np.float64(0), np.float64(1)
    for k in range(1, 20):
        term *= -x / k
        total += term / (a + k)
    return -np.expm1(exponent) - np.exp(exponent) * a * total


def _uniform_tail(a: Any, x: Any) -> Any:
    """`gammainc` below `a`, and `gammaincc` from there on."""
    deviation, side = _deviation(a, x), -1.0 if x < a else 1.0
    # Beyond this size, the tail is 0.
    eta = side * np.minimum(np.sqrt(2 * deviation), 0.2)
    terms = polynomial(TEMME[0], eta) + (polynomial(TEMME[1], eta) + polynomial(TEMME[2], eta) / a) / a
    correction = side * terms * np.exp(-a * deviation) / (ROOT_OF_TURN * np.sqrt(a))
    return 0.5 * lanevm.erfc(np.sqrt(a * deviation)) + correction


def _incomplete(a: Any, x: Any, is_upper: bool) -> Any:
    if not (a >= 0 and x >= 0) or (a == x and (a == 0 or a == np.inf)):
        return np.float64(np.nan)
    if a == 0 or x == np.inf or x == 0 or a == np.inf:
        tail, is_upper_tail = np.float64(0), x > a
    elif a >= MIN_UNIFORM:
        tail, is_upper_tail = _uniform_tail(a, x), x >= a
    elif is_upper and a <= 0.5 and x <= 1:
        tail, is_upper_tail = _upper_near_zero(a, x), np.bool_(True)
    else:
        is_upper_tail = (x > a) & (x > 1)
        tail = _density(a, x) * (a * _upper_fraction(a, x) if is_upper_tail else _lower_series(a, x))
    return np.minimum(tail, 1) if is_upper_tail == is_upper else 1 - tail


def gammainc(a: Any, x: Any, /) -> Any:
    return for_each_pair(lambda a, x: _incomplete(a, x, False), a, x, wide_type(a, x))


def gammaincc(a: Any, x: Any, /) -> Any:
    return for_each_pair(lambda a, x: _incomplete(a, x, True), a, x, wide_type(a, x))
