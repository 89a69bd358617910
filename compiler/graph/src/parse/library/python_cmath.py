"""Python's `cmath`: NumPy's functions on one complex number, with Python's errors."""

import math
from typing import Any

import numpy as np


def _own(z: complex, value: Any) -> complex:
    if np.isfinite(z) and not np.isfinite(value):
        raise OverflowError("math range error")
    return value.item()


def sqrt(z: complex) -> complex:
    return _own(z, np.sqrt(np.complex128(z)))


def exp(z: complex) -> complex:
    return _own(z, np.exp(np.complex128(z)))


def sin(z: complex) -> complex:
    return _own(z, np.sin(np.complex128(z)))


def cos(z: complex) -> complex:
    return _own(z, np.cos(np.complex128(z)))


def tan(z: complex) -> complex:
    return _own(z, np.tan(np.complex128(z)))


def sinh(z: complex) -> complex:
    return _own(z, np.sinh(np.complex128(z)))


def cosh(z: complex) -> complex:
    return _own(z, np.cosh(np.complex128(z)))


def tanh(z: complex) -> complex:
    return _own(z, np.tanh(np.complex128(z)))


def log(z: complex, base: complex | None = None) -> complex:
    if z == 0:
        raise ValueError("math domain error")
    natural = _own(z, np.log(np.complex128(z)))
    return natural if base is None else natural / _own(base, np.log(np.complex128(base)))


def log10(z: complex) -> complex:
    return log(z) / math.log(10)


def phase(z: complex) -> float:
    return math.atan2(z.imag, z.real)


def polar(z: complex) -> tuple[float, float]:
    return math.hypot(z.real, z.imag), phase(z)


def rect(r: float, phi: float) -> complex:
    return complex(float(r) * math.cos(phi), float(r) * math.sin(phi))


def isnan(z: complex) -> bool:
    return bool(np.isnan(z))


def isinf(z: complex) -> bool:
    return bool(np.isinf(z))


def isfinite(z: complex) -> bool:
    return bool(np.isfinite(z))
