"""Geometric sequences, windows, and phases without jumps."""

from typing import Any

import numpy as np


def logspace(start: Any, stop: Any, num: int = 50, endpoint: bool = True, base: Any = 10.0, dtype: Any = None) -> Any:
    if np.ndim(base) > 0:
        raise NotImplementedError("logspace: `base` must be a number")
    powers = np.power(base, np.linspace(start, stop, num, endpoint))
    return powers if dtype is None else powers.astype(_float_type(dtype))


def _float_type(dtype: Any) -> Any:
    if np.dtype(dtype).kind != "f":
        raise NotImplementedError("`dtype` must be a float type, since a power's last bit would decide an integer")
    return dtype


def geomspace(start: Any, stop: Any, num: int = 50, endpoint: bool = True, dtype: Any = None) -> Any:
    wide = np.float64 if dtype is None else np.result_type(np.asarray(start), np.asarray(stop), 1.0, _float_type(dtype))
    first, last = np.asarray(start, wide), np.asarray(stop, wide)
    if np.any(first == 0) or np.any(last == 0):
        raise ValueError("geomspace: a geometric sequence cannot include 0")
    sign = np.sign(first)
    points = sign * np.power(10.0, np.linspace(np.log10(first * sign), np.log10(last * sign), num, endpoint))
    if num > 0:
        points[0] = first
    if num > 1 and endpoint:
        points[-1] = last
    return points if dtype is None else points.astype(dtype)


def _offsets(M: int) -> Any:
    """`M` points, equally spaced from -1 to 1. A single one is 0."""
    count = range(M).stop
    return (2 * np.arange(count) + (1 - count)) / max(count - 1, 1)


def hanning(M: int) -> Any:
    return 0.5 + 0.5 * np.cos(np.pi * _offsets(M))


def hamming(M: int) -> Any:
    return 0.54 + 0.46 * np.cos(np.pi * _offsets(M))


def blackman(M: int) -> Any:
    angles = np.pi * _offsets(M)
    return np.where(M == 1, 1, 0.42 + 0.5 * np.cos(angles) + 0.08 * np.cos(2 * angles))


def bartlett(M: int) -> Any:
    return 1 - np.abs(_offsets(M))


def unwrap(p: Any, discont: Any = None, axis: int = -1, *, period: Any = 2 * np.pi) -> Any:
    p = np.asarray(p)
    steps = np.diff(p, axis=axis)
    dtype = np.result_type(steps, period)
    if dtype.kind not in "fi":
        raise NotImplementedError("unwrap: the phases or the period must be floats or signed integers")
    half = period / 2 if dtype.kind == "f" else period // 2
    wrapped = (steps + half) % period - half
    # A step of exactly half a period keeps its direction.
    is_tie = (wrapped == -half) & (steps > 0) & (dtype.kind == "f" or period % 2 == 0)
    is_small = np.abs(steps) < (period / 2 if discont is None else discont)
    corrections = np.where(is_small, 0, np.where(is_tie, half, wrapped) - steps)
    result = p.astype(dtype)
    np.moveaxis(result, axis, 0)[1:] = np.moveaxis(p, axis, 0)[1:] + np.moveaxis(corrections.cumsum(axis), axis, 0)
    return result
