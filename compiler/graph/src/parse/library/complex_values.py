"""NumPy's functions of complex values. Here `complex(a, b)` takes arrays too, and keeps the type of its parts."""

from typing import Any

import matrix_products
import numpy as np


def _magnitude(z: Any) -> Any:
    """Python's `abs`, which gives one of Python's floats for one of its complex numbers."""
    size = np.hypot(z.real, z.imag)
    return size if np.ndim(z) > 0 or isinstance(z, np.generic) else float(size)


def _as_precise(z: Any, other: Any) -> Any:
    """`z` with the precision of a result that it has with `other`."""
    if np.ndim(z) == 0 and not isinstance(z, np.generic):
        return z
    return z.astype(np.result_type(z, other), copy=False)


def _quotient(z: Any, w: Any) -> Any:
    """Smith's division, which scales by the larger part of the divisor so that nothing overflows needlessly."""
    w = _as_precise(w, z)
    a, b, c, d = z.real, z.imag, w.real, w.imag
    if np.ndim(w) == 0 and not isinstance(w, np.generic):
        ratio = 0.0 if d == 0 else d / c if _size(c) >= _size(d) else c / d
        x, y = (1.0, ratio) if _size(c) >= _size(d) else (ratio, 1.0)
    else:
        is_flat, is_zero = np.abs(c) >= np.abs(d), (c == 0) & (d == 0)
        ratio = np.where(is_zero, 0, np.where(is_flat, d, c) / np.where(is_flat, c, d))
        x, y = np.where(is_flat, 1, ratio), np.where(is_flat, ratio, 1)
    scale = c * x + d * y
    return complex((a * x + b * y) / scale, (b * x - a * y) / scale)


def _size(x: float) -> float:
    return x if x >= 0 else -x


def _power(z: Any, w: Any) -> Any:
    z = z + 0j if np.isrealobj(z) else z
    like = np.result_type(z, w)
    power = exp(w * log(np.asarray(z, like)))
    return np.where(w == 0, 1, np.where((z == 0) & (w.real > 0), 0, power))


def real(val: Any) -> Any:
    return val.real


def imag(val: Any) -> Any:
    return val.imag


def conj(x: Any) -> Any:
    return complex(x.real, -x.imag)


def conjugate(x: Any) -> Any:
    return conj(x)


def abs(x: Any) -> Any:
    return np.hypot(x.real, x.imag)


def absolute(x: Any) -> Any:
    return abs(x)


def square(x: Any) -> Any:
    return x * x


def reciprocal(x: Any) -> Any:
    return 1 / x


def sign(x: Any) -> Any:
    return x / np.where(x == 0, 1, abs(x))


def exp(x: Any) -> Any:
    size = np.exp(x.real)
    return complex(size * np.cos(x.imag), np.where(x.imag == 0, x.imag, size * np.sin(x.imag)))


def log(x: Any) -> Any:
    large, small = np.maximum(np.abs(x.real), np.abs(x.imag)), np.minimum(np.abs(x.real), np.abs(x.imag))
    near_one = np.log1p((large - 1) * (large + 1) + small * small) / 2
    return complex(np.where((large > 0.7) & (large < 1.5), near_one, np.log(abs(x))), np.arctan2(x.imag, x.real))


def log2(x: Any) -> Any:
    return log(x) / 0.6931471805599453


def log10(x: Any) -> Any:
    return log(x) / 2.302585092994046


def sqrt(x: Any) -> Any:
    large = np.where(np.isinf(x.imag), np.inf, np.sqrt(abs(x) / 2 + np.abs(x.real) / 2))
    small = np.where(np.isinf(x.imag), np.inf, np.where(large == 0, 0, np.abs(x.imag) / (2 * large)))
    return complex(np.where(x.real >= 0, large, small), np.copysign(np.where(x.real >= 0, small, large), x.imag))


def sinh(x: Any) -> Any:
    return complex(np.sinh(x.real) * np.cos(x.imag), np.cosh(x.real) * np.sin(x.imag))


def cosh(x: Any) -> Any:
    return complex(np.cosh(x.real) * np.cos(x.imag), np.sinh(x.real) * np.sin(x.imag))


def tanh(x: Any) -> Any:
    slope, turn, rise = np.tanh(x.real), np.tan(x.imag), np.cosh(x.real)
    scale = 1 + (slope * turn) ** 2
    return complex(slope * (1 + turn * turn) / scale, turn / (rise * rise) / scale)


def sin(x: Any) -> Any:
    turned = sinh(complex(-x.imag, x.real))
    return complex(turned.imag, -turned.real)


def cos(x: Any) -> Any:
    return cosh(complex(-x.imag, x.real))


def tan(x: Any) -> Any:
    turned = tanh(complex(-x.imag, x.real))
    return complex(turned.imag, -turned.real)


def isnan(x: Any) -> Any:
    return np.isnan(x.real) | np.isnan(x.imag)


def isinf(x: Any) -> Any:
    return np.isinf(x.real) | np.isinf(x.imag)


def isfinite(x: Any) -> Any:
    return np.isfinite(x.real) & np.isfinite(x.imag)


def isclose(a: Any, b: Any, rtol: float = 1e-5, atol: float = 1e-8) -> Any:
    return (np.abs(a - b) <= atol + rtol * np.abs(b)) & np.isfinite(b) | (a == b)


def allclose(a: Any, b: Any, rtol: float = 1e-5, atol: float = 1e-8) -> Any:
    return np.all(isclose(a, b, rtol, atol))


def any(a: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
    return np.any(a != 0, axis, keepdims=keepdims)


def all(a: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
    return np.all(a != 0, axis, keepdims=keepdims)


def count_nonzero(a: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
    return np.count_nonzero(a != 0, axis, keepdims=keepdims)


def nonzero(a: Any) -> Any:
    return np.nonzero(a != 0)


def len(a: Any) -> int:
    return a.shape[0]


def var(a: Any, axis: Any = None, *, ddof: float = 0, keepdims: bool = False) -> Any:
    return np.var(a.real, axis, ddof=ddof, keepdims=keepdims) + np.var(a.imag, axis, ddof=ddof, keepdims=keepdims)


def std(a: Any, axis: Any = None, *, ddof: float = 0, keepdims: bool = False) -> Any:
    return np.sqrt(var(a, axis, ddof=ddof, keepdims=keepdims))


def vdot(a: Any, b: Any) -> Any:
    return np.dot(np.conj(np.ravel(a)), np.ravel(b))


def linalg_norm(x: Any, ord: Any = None, axis: Any = None, keepdims: bool = False) -> Any:
    return np.linalg.norm(abs(x), ord, axis, keepdims)


def linalg_matrix_power(a: Any, n: int) -> Any:
    return matrix_products.matrix_power(a, n)


def linalg_multi_dot(arrays: Any) -> Any:
    return matrix_products.multi_dot(arrays)


def cumprod(a: Any, axis: int | None = None) -> Any:
    products = a.flatten() if axis is None else a.copy()
    lines = np.moveaxis(products, 0 if axis is None else axis, 0)
    for i in range(1, lines.shape[0]):
        lines[i] = lines[i - 1] * lines[i]
    return products


def prod(a: Any, axis: int | None = None) -> Any:
    lines = a.flatten() if axis is None else np.moveaxis(a, axis, 0)
    product = np.ones(lines.shape[1:], a.dtype)
    for line in lines:
        product *= line
    return product


def nansum(a: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
    return np.sum(np.where(np.isnan(a), 0, a), axis, keepdims=keepdims)


def interp(x: Any, xp: Any, fp: Any) -> Any:
    return complex(np.interp(x, xp, fp.real), np.interp(x, xp, fp.imag))


def einsum(subscripts: str, a: Any, b: Any = None) -> Any:
    if b is None:
        return complex(np.einsum(subscripts, a.real), np.einsum(subscripts, a.imag))
    if not np.iscomplexobj(a):
        return complex(np.einsum(subscripts, a, b.real), np.einsum(subscripts, a, b.imag))
    if not np.iscomplexobj(b):
        return complex(np.einsum(subscripts, a.real, b), np.einsum(subscripts, a.imag, b))
    real = np.einsum(subscripts, a.real, b.real) - np.einsum(subscripts, a.imag, b.imag)
    return complex(real, np.einsum(subscripts, a.real, b.imag) + np.einsum(subscripts, a.imag, b.real))
