"""The error functions of `scipy.special`, the normal distribution, and their inverses. None has a branch."""

# mypy: disable-error-code="attr-defined, operator"

from typing import Any

import lanevm
import numpy as np
import special_tables
from special_common import at_least, at_most, double, floats, magnitude, narrow_type, polynomial, wide_type

ROOT_OF_HALF = 0.7071067811865476
ROOT_OF_TWO = 1.4142135623730951

# That of `erf` at 0.
SLOPE = 1.1283791670955126


def erf(z: Any, /) -> Any:
    return lanevm.erf(floats(z))


def erfc(x: Any, /) -> Any:
    return lanevm.erfc(floats(x))


def _scaled_tail(size: Any) -> Any:
    """`erfcx` of a `size` that is not negative."""
    return polynomial(special_tables.erfcx(), 4 / (size + 4) - 0.5) / (size + 0.5)


def erfcx(x: Any, /) -> Any:
    y = double(x)
    tail = _scaled_tail(magnitude(y))
    return np.where(y < 0, 2 * np.exp(np.square(at_most(y, 0))) - tail, np.where(y < 1e-9, 1 - SLOPE * y, tail)).astype(
        wide_type(x)
    )


def ndtr(x: Any, /) -> Any:
    return (0.5 * lanevm.erfc(double(x) * -ROOT_OF_HALF)).astype(wide_type(x))


def log_ndtr(x: Any, /) -> Any:
    y = double(x) * ROOT_OF_HALF
    tail = 0.5 * _scaled_tail(magnitude(y))
    return np.where(y < 0, np.log(tail) - y * y, np.log1p(-tail * np.exp(-y * y))).astype(wide_type(x))


def _inverse(y: Any, gap: Any) -> Any:
    """`erfinv(y)`, where `gap` is `1 - abs(y)` with all its digits."""
    w = -np.log(gap * (2 - gap))
    root = np.sqrt(at_least(w, 6))
    centre = polynomial(special_tables.erfinv_centre(), at_most(w, 6) - 3)
    t = 1 / np.sqrt(root)
    tail, far = polynomial(special_tables.erfinv_tail(), t - 0.53), polynomial(special_tables.erfinv_far(), t - 0.305)
    return y * np.where(w <= 6, centre, root * np.where(w <= 32, tail, far))


def erfinv(y: Any, /) -> Any:
    x = double(y)
    return _inverse(x + 0.0, 1 - np.abs(x)).astype(narrow_type(y))


def erfcinv(y: Any, /) -> Any:
    x = double(y)
    return _inverse(-(x - 1), np.minimum(x, 2 - x)).astype(narrow_type(y))


def ndtri(p: Any, /) -> Any:
    x = 2 * double(p)
    return (ROOT_OF_TWO * _inverse(x - 1, np.minimum(x, 2 - x))).astype(narrow_type(p))
