"""Variances and covariances."""

from typing import Any

import numpy as np


def nanvar(a: Any, axis: Any = None, dtype: Any = None, *, ddof: float = 0, keepdims: bool = False) -> Any:
    a = np.asarray(a)
    if a.dtype.kind != "f":
        return np.var(a, axis, dtype, ddof=ddof, keepdims=keepdims)
    real = a.dtype if dtype is None else np.dtype(dtype)
    if real.kind != "f":
        raise TypeError("`dtype` must be a float type for an array of floats")
    count = np.sum(~np.isnan(a), axis, keepdims=True)
    mean = (np.sum(np.where(np.isnan(a), 0, a), axis, real, keepdims=True) / count).astype(real)
    deviation = np.where(np.isnan(a), 0, a - mean).astype(a.dtype)
    squares = np.sum(deviation * deviation, axis, real, keepdims=keepdims)
    freedom = count.reshape(np.shape(squares)) - ddof
    return np.where(freedom > 0, squares / freedom, np.nan).astype(real)


def nanstd(a: Any, axis: Any = None, dtype: Any = None, *, ddof: float = 0, keepdims: bool = False) -> Any:
    variance = nanvar(a, axis, dtype, ddof=ddof, keepdims=keepdims)
    return np.sqrt(variance).astype(variance.dtype)


def _variables(m: Any, y: Any, rowvar: bool, dtype: Any) -> Any:
    """A matrix with a row for each variable."""
    if np.ndim(m) > 2 or (y is not None and np.ndim(y) > 2):
        raise ValueError("the observations may have 2 axes at most")
    real = np.float64 if dtype is None else dtype
    x = np.atleast_2d(np.asarray(m, real))
    x = x if rowvar or np.ndim(m) == 1 else x.T
    if y is None:
        return x
    y = np.atleast_2d(np.asarray(y, real))
    return np.concatenate((x, y if rowvar or len(y) == 1 else y.T))


def _weights(weights: Any, count: int, are_whole: bool) -> Any:
    if weights is None:
        return 1.0
    weights = np.asarray(weights, np.float64)
    if weights.shape != (count,) or (weights < 0).any():
        raise ValueError("cov: there must be one weight for each observation, and none may be negative")
    if are_whole and (weights != np.rint(weights)).any():
        raise TypeError("cov: `fweights` must be whole numbers")
    return weights


def _scatter(x: Any, freedom: Any) -> Any:
    return ((x @ x.T) * (1 / np.maximum(np.float64(freedom), 0))).astype(x.dtype)


def cov(
    m: Any,
    y: Any = None,
    rowvar: bool = True,
    bias: bool = False,
    ddof: Any = None,
    fweights: Any = None,
    aweights: Any = None,
    *,
    dtype: Any = None,
) -> Any:
    if ddof is not None and ddof != int(ddof):
        raise ValueError("cov: `ddof` must be a whole number")
    x, lost = _variables(m, y, rowvar, dtype), int(not bias) if ddof is None else ddof
    count = x.shape[1]
    if fweights is None and aweights is None:
        return np.squeeze(_scatter(x - x.mean(1, keepdims=True), count - lost))
    reliability = _weights(aweights, count, False)
    weights = _weights(fweights, count, True) * reliability
    total = weights.sum()
    if total == 0:
        raise ZeroDivisionError("cov: the weights sum to zero")
    centred = x - (x * weights).sum(1, keepdims=True) / total
    freedom = total - lost * (weights * reliability).sum() / total
    return np.squeeze(_scatter(centred * np.sqrt(weights), freedom))


def corrcoef(x: Any, y: Any = None, rowvar: bool = True, *, dtype: Any = None) -> Any:
    c = cov(x, y, rowvar, dtype=dtype)
    if c.ndim == 0:
        return c / c
    deviation = np.sqrt(np.diagonal(c))
    return np.clip(c / deviation[:, None] / deviation, -1, 1)
