"""Linear systems, by blocked LU and Cholesky factorisations. As in NumPy, they are computed in double precision."""

import math
from typing import Any, NamedTuple

import numpy as np
from lanevm import prange

# So many columns are finished one by one, before a matrix product applies them to the rest.
PANEL = 32

# A product sums so many rows side by side in registers. It divides `PANEL`.
TILE = 4


class SlogdetResult(NamedTuple):
    sign: Any
    logabsdet: Any


def _squares(a: Any) -> Any:
    a = np.asarray(a)
    if a.ndim < 2 or a.shape[-1] != a.shape[-2]:
        raise np.linalg.LinAlgError("the last 2 axes of the array must be square")
    return a


def _inexact(a: Any) -> Any:
    if a.dtype.kind == "f" and a.dtype.itemsize < 4:
        raise TypeError("linalg does not support half floats")
    return a.dtype if a.dtype.kind in "fc" else np.dtype(np.float64)


def _room(rows: int, columns: int, dtype: Any) -> Any:
    """A matrix with room for whole tiles. An odd number of cache lines in a row keeps a column in many cache sets."""
    return np.zeros((rows + TILE, (columns + TILE + 7) // 16 * 16 + 8), np.result_type(dtype, np.float64))


def _minus_product(c: Any, a: Any, b: Any) -> Any:
    return c - a * b if np.iscomplexobj(c) else np.float64(math.fma(-a, b, c))


def _minus_dot(c: Any, a: Any, b: Any, terms: int) -> Any:
    for t in range(terms):
        c = _minus_product(c, a[t], b[t])
    return c


def _update_tile(c: Any, i: int, start: int, stop: int, left: Any, right: Any, terms: int) -> None:
    """Subtracts `left[:terms].T @ right[:terms]` from `c`, in `TILE` rows from `i` and the columns `start:stop`."""
    for j in prange(start, stop):
        c0, c1, c2, c3 = c[i, j], c[i + 1, j], c[i + 2, j], c[i + 3, j]
        for t in range(terms):
            b = right[t, j]
            c0, c1 = _minus_product(c0, left[t, i], b), _minus_product(c1, left[t, i + 1], b)
            c2, c3 = _minus_product(c2, left[t, i + 2], b), _minus_product(c3, left[t, i + 3], b)
        c[i, j], c[i + 1, j], c[i + 2, j], c[i + 3, j] = c0, c1, c2, c3


def _eliminate(w: Any, n: int, columns: int) -> int:
    """Makes `w[:n, :columns]` upper triangular, by partial pivoting. Gives the number of exchanges of rows.

    What it leaves below the diagonal has no meaning. A singular matrix gets a zero on the diagonal.
    """
    lower, upper = _room(min(n, PANEL), n, w.dtype), _room(min(n, PANEL), columns, w.dtype)
    column, sizes, exchanges = np.empty(n, w.dtype), np.empty(n), 0
    for k in range(0, n, PANEL):
        for j in range(min(PANEL, n - k)):
            d, greatest, p = k + j, np.float64(0), n - 1
            for i in prange(d, n):
                value = _minus_dot(w[i, d], lower[:, i], upper[:, d], j)
                column[i], sizes[i] = value, abs(value.real) + abs(value.imag)
            for i in prange(d, n):
                greatest = np.maximum(greatest, sizes[i])
            for i in prange(d, n):
                p = min(p, n if sizes[i] < greatest else i)
            p = max(p, d)
            pivot, column[p] = column[p], column[d]
            exchanges += int(p != d)
            for t in range(j):
                lower[t, d], lower[t, p] = lower[t, p], lower[t, d]
            for i in prange(d + 1, n):
                lower[j, i] = column[i] / np.where(pivot == 0, 1, pivot)
            for c in prange(d + 1, columns):
                upper[j, c], w[p, c] = _minus_dot(w[p, c], lower[:, d], upper[:, c], j), w[d, c]
            for c in prange(d + 1, columns):
                w[d, c] = upper[j, c]
            w[d, d] = pivot
        for tile in prange((n - k - PANEL + TILE - 1) // TILE):
            _update_tile(w, k + PANEL + TILE * tile, k + PANEL, columns, lower, upper, PANEL)
    return exchanges


def _solve_into(x: Any, a: Any, b: Any) -> None:
    n, columns = len(a), len(a) + b.shape[1]
    w = _room(n, columns, x.dtype)
    w[:n, :n] = a
    w[:n, n:columns] = b
    _eliminate(w, n, columns)
    solved = _room(min(n, PANEL), columns, x.dtype)
    for block in range((n + PANEL - 1) // PANEL - 1, -1, -1):
        k = max(block, 0) * PANEL
        width = min(PANEL, n - k)
        for j in range(width - 1, -1, -1):
            pivot = w[k + j, k + j]
            if pivot == 0:
                raise np.linalg.LinAlgError("Singular matrix")
            for c in prange(b.shape[1]):
                value = w[k + j, n + c]
                for t in range(width - 1, j, -1):
                    value = _minus_product(value, w[k + j, k + t], solved[t, n + c])
                x[k + j, c] = solved[j, n + c] = value / pivot
        for tile in prange(k // TILE):
            _update_tile(w, TILE * tile, n, columns, w.T[k:], solved, width)


def solve(a: Any, b: Any) -> Any:
    a, b = _squares(a), np.asarray(b)
    sides = b[:, None] if b.ndim == 1 else b
    if b.ndim == 0 or sides.shape[-2] != a.shape[-1]:
        raise ValueError("solve: `b` must have a row for each row of `a`")
    stack = np.shape(np.zeros(a.shape[:-2], np.bool_) | np.zeros(sides.shape[:-2], np.bool_))
    a, sides = np.broadcast_to(a, stack + a.shape[-2:]), np.broadcast_to(sides, stack + sides.shape[-2:])
    x = np.empty(sides.shape, np.result_type(_inexact(a), _inexact(b)))
    for at in np.ndindex(stack):
        _solve_into(x[at], a[at], sides[at])
    return x[..., 0] if b.ndim == 1 else x


def inv(a: Any) -> Any:
    a = _squares(a)
    x = np.empty(a.shape, _inexact(a))
    for at in np.ndindex(a.shape[:-2]):
        _solve_into(x[at], a[at], np.eye(a.shape[-1]))
    return x


def _pivots(a: Any) -> Any:
    """For each matrix, numbers whose product is its determinant."""
    n = a.shape[-1]
    w, pivots = _room(n, n, _inexact(a)), np.empty(a.shape[:-1], np.result_type(a, np.float64))
    for at in np.ndindex(a.shape[:-2]):
        w[:n, :n] = a[at]
        sign = 1 - 2 * (_eliminate(w, n, n) & 1)
        for i in range(n):
            pivots[(*at, i)], sign = w[i, i] * sign, 1
    return pivots


def _product(factors: Any) -> Any:
    """The product, whose running value is scaled by powers of 2 so that only the last can overflow or underflow."""
    product, exponent = factors.dtype.type(1), np.float64(0)
    for factor in factors:
        size = abs(factor.real) + abs(factor.imag)
        if size == 0:
            return factors.dtype.type(0)
        if not 1e-200 < size * (abs(product.real) + abs(product.imag)) < 1e200:
            shift = np.clip(np.rint(np.log2(size * 0.5) + np.log2(abs(product.real) + abs(product.imag))), -2e3, 2e3)
            half = np.floor(shift / 2)
            product, factor, exponent = product * np.exp2(-half), factor * np.exp2(half - shift), exponent + shift
        product = product * factor
    half = np.floor(exponent / 2)
    return product * np.exp2(half) * np.exp2(exponent - half)


def det(a: Any) -> Any:
    a = _squares(a)
    pivots = _pivots(a)
    if a.ndim == 2:
        return _product(pivots).astype(_inexact(a))
    products = np.empty(a.shape[:-2], _inexact(a))
    for at in np.ndindex(a.shape[:-2]):
        products[at] = _product(pivots[at])
    return products


def slogdet(a: Any) -> SlogdetResult:
    a = _squares(a)
    pivots = _pivots(a)
    sign, size = np.sign(pivots).prod(-1) + 0.0, np.log(np.abs(pivots)).sum(-1)
    return SlogdetResult(sign.astype(_inexact(a)), size.astype(np.zeros(0, _inexact(a)).real.dtype))


def cholesky(a: Any, *, upper: bool = False) -> Any:
    a = _squares(a)
    n, factors = a.shape[-1], np.zeros(a.shape, _inexact(a))
    w, panel = _room(n, n, a.dtype), _room(min(n, PANEL), n, a.dtype)
    column, conjugate = np.empty(n, w.dtype), np.zeros_like(panel) if np.iscomplexobj(a) else panel
    for at in np.ndindex(a.shape[:-2]):
        w[:n, :n] = a[at].T if upper else a[at]
        factor = factors[at].T if upper else factors[at]
        for k in range(0, n, PANEL):
            width = min(PANEL, n - k)
            for j in range(width):
                d = k + j
                for i in prange(d, n):
                    column[i] = _minus_dot(w[i, d], panel[:, i], conjugate[:, d], j)
                if column[d].real <= 0:
                    raise np.linalg.LinAlgError("Matrix is not positive definite")
                root = np.sqrt(column[d].real)
                for i in prange(d, n):
                    panel[j, i] = column[i] / root
                panel[j, d] = root
                if np.iscomplexobj(a):
                    conjugate[j] = np.conj(panel[j])
            for i in range(k, n):
                for j in prange(min(width, i - k + 1)):
                    factor[i, k + j] = panel[j, i]
            for tile in prange((n - k - PANEL + TILE - 1) // TILE):
                i = k + PANEL + TILE * tile
                _update_tile(w, i, k + PANEL, i + TILE, panel, conjugate, PANEL)
    return factors
