"""Order statistics without a whole sort: partitions and quantiles."""

import math
from typing import Any

import numpy as np
from lanevm import prange

# A pivot is chosen among at most so many elements.
MAX_SAMPLE = 512

# Up to so many elements are sorted outright.
FEW = 12

# So many lines of that length are taken at a time.
GROUP = 256

# Lines up to this length are sorted side by side in less time than their quantiles are selected one by one.
SHORT = 512


def _pivot(x: Any, low: int, high: int, rank: int) -> Any:
    """A value of `x[low:high]` whose rank is near `rank`, and likely on the side that leaves less to search."""
    size = min(int(0.5 * math.sqrt(high - low)) + 1, MAX_SAMPLE)
    sample, stride, phase = np.empty(size, x.dtype), (high - low) / size, np.float64(high)
    for i in range(size):
        # The golden ratio spreads the offsets, so that no period in the data matches them.
        phase = phase - np.floor(phase) + 0.6180339887498949
        value = x[min(low + int((i + phase - np.floor(phase)) * stride), high - 1)]
        sample[i] = np.fmin(value, np.inf) if x.dtype.kind == "f" else value
    share = (rank - low + 0.5) / (high - low)
    wanted, pivot, best = share * size + (0.5 - share) * np.sqrt(size), sample[0], -1
    for value in sample:
        below = int((sample < value).sum())
        if best < below <= wanted:
            pivot, best = value, below
    return pivot


def _move_left(x: Any, origins: Any, low: int, high: int, belongs: Any) -> int:
    """Moves the elements of `x[low:high]` that `belongs` accepts to its start, with no branch. Gives their end."""
    end = low
    for i in range(low, high):
        value = x[i]
        x[i], x[end] = x[end], value
        if origins is not None:
            origins[i], origins[end] = origins[end], origins[i]
        end += int(belongs(value))
    return end


def _sort_few(x: Any, origins: Any, low: int, high: int) -> None:
    """An insertion sort whose branches do not depend on the data."""
    for i in range(low + 1, high):
        value, origin = x[i], None if origins is None else origins[i]
        for j in range(low, i):
            other = x[j]
            swaps = (value < other) | np.isnan(other)
            x[j], value = np.where(swaps, value, other), np.where(swaps, other, value)
            if origins is not None:
                origins[j], origin = np.where(swaps, origin, origins[j]), np.where(swaps, origins[j], origin)
        x[i] = value
        if origins is not None:
            origins[i] = origin


def _sort_columns(x: Any, origins: Any) -> None:
    """`_sort_few` for each of the short columns of a matrix, side by side."""
    for column in prange(x.shape[1]):
        _sort_few(x[:, column], None if origins is None else origins[:, column], 0, len(x))


def _select(x: Any, origins: Any, low: int, high: int, rank: int) -> None:
    """Quickselect. A NaN is below no pivot, so it ends up last."""
    while low <= rank < high:
        if high - low <= FEW:
            _sort_few(x, origins, max(low, 0), high)
            break
        pivot = _pivot(x, low, high, rank)
        middle = _move_left(x, origins, max(low, 0), high, lambda value: value < pivot)  # noqa: B023
        if middle == low:
            middle = _move_left(x, origins, max(low, 0), high, lambda value: value <= pivot)  # noqa: B023
            if rank < middle or middle == low:
                break
        low, high = (low, middle) if rank < middle else (middle, high)


def _select_all(x: Any, origins: Any, ranks: Any) -> None:
    """Puts the element of each of the ascending `ranks` in its place. They are taken by bisection."""
    step = 1
    while 2 * step <= len(ranks):
        step *= 2
    while step > 0:
        for i in range(step - 1, len(ranks), 2 * step):
            low = int(ranks[i - step]) + 1 if i >= step else 0
            high = int(ranks[i + step]) if i + step < len(ranks) else len(x)
            _select(x, origins, low, high, int(ranks[i]))
        step >>= 1


def _partitioned(a: Any, kth: Any, axis: Any, kind: str, order: Any, gives_origins: bool) -> Any:
    a, kth = np.asarray(a), np.asarray(kth)
    if kind != "introselect" or order is not None:
        raise ValueError("partition: `kind` must be 'introselect', and `order` must be None")
    if kth.dtype.kind not in "iu" or kth.ndim > 1:
        raise TypeError("partition: `kth` must be an integer or a vector of integers")
    if axis is None or (gives_origins and a.ndim == 0):
        a, axis = a.ravel(), -1
    lines = np.moveaxis(a, axis, -1).copy()
    length, ranks = lines.shape[-1], kth.astype(np.int64).ravel()
    if a.size > 0 and ((ranks < -length) | (ranks >= length)).any():
        raise ValueError("partition: `kth` is out of bounds")
    ranks = np.where(ranks < 0, ranks + length, ranks)
    ranks = np.sort(ranks) if kth.ndim > 0 else ranks
    origins: Any = np.broadcast_to(np.arange(length), lines.shape).copy() if gives_origins else None
    if a.ndim > 1 and kth.ndim == 0 and 0 < length <= FEW:
        rows = lines.reshape(-1, length)
        places: Any = origins.reshape(-1, length) if gives_origins else None
        for group in prange((len(rows) + GROUP - 1) // GROUP):
            first, end = group * GROUP, (group + 1) * GROUP
            columns = rows[first:end].T.copy()
            own: Any = places[first:end].T.copy() if gives_origins else None
            _sort_columns(columns, own)
            if gives_origins:
                places[first:end] = own.T
            else:
                rows[first:end] = columns.T
    elif length > 0:
        for line in np.ndindex(lines.shape[:-1]):
            _select_all(lines[line], origins[line] if gives_origins else None, ranks)
    result = origins if gives_origins else lines
    return result if a.ndim == 1 else np.moveaxis(result, -1, axis)


def partition(a: Any, kth: Any, axis: Any = -1, kind: str = "introselect", order: Any = None) -> Any:
    return _partitioned(a, kth, axis, kind, order, False)


def argpartition(a: Any, kth: Any, axis: Any = -1, kind: str = "introselect", order: Any = None) -> Any:
    return _partitioned(a, kth, axis, kind, order, True)


def percentile(
    a: Any, q: Any, axis: Any = None, *, overwrite_input: bool = False, method: str = "linear", keepdims: bool = False
) -> Any:
    return _quantiles(np.asarray(a), np.asarray(q) / 100, _is_weak(q), axis, method, keepdims)


def quantile(
    a: Any, q: Any, axis: Any = None, *, overwrite_input: bool = False, method: str = "linear", keepdims: bool = False
) -> Any:
    return _quantiles(np.asarray(a), np.asarray(q), _is_weak(q), axis, method, keepdims)


def _is_weak(q: Any) -> bool:
    return np.ndim(q) == 0 and not isinstance(q, np.generic)


def _has_negative_zero(x: Any) -> Any:
    """If not, equal elements are alike in their bits, and every method finds the same quantiles."""
    return (np.signbit(x) & (x == 0)).any() if x.dtype.kind == "f" else False


def _quantiles(a: Any, q: Any, is_weak: bool, axis: Any, method: str, keepdims: bool) -> Any:
    if method not in ("linear", "lower", "higher", "nearest", "midpoint"):
        raise ValueError("`method` must be 'linear', 'lower', 'higher', 'nearest' or 'midpoint'")
    if q.ndim > 2 or not np.all((q >= 0) & (q <= 1)):
        raise ValueError("quantiles must be in the range [0, 1], and percentiles in [0, 100]")
    axes = tuple(range(a.ndim)) if axis is None else tuple(axis) if isinstance(axis, (tuple, list)) else (axis,)
    kept = a.ndim - len(axes)
    moved = np.moveaxis(a, axes, tuple(range(kept, a.ndim)))
    length = math.prod(moved.shape[kept:])
    if length == 0:
        raise IndexError("there is no quantile of nothing")
    lines = moved.copy().reshape(math.prod(moved.shape[:kept]), length)
    place = (length - 1) * (q.ravel() if q.dtype.kind == "f" else q.ravel().astype(np.int64))
    is_blend = method == "midpoint" or (method == "linear" and q.dtype.kind == "f")
    rounded = np.ceil(place) if method == "higher" else np.rint(place) if method == "nearest" else np.floor(place)
    below = np.minimum(rounded.astype(np.int64), length - 1)
    above = np.minimum(below + 1, length - 1)
    ranks = np.concatenate((below, above)) if is_blend else below
    ranks = np.sort(ranks) if q.ndim > 0 else ranks
    if kept > 0 and length <= SHORT and not _has_negative_zero(lines):
        lines[:] = np.sort(lines)
        if a.dtype.kind == "f":
            for line in lines:
                if np.isnan(line[-1]):
                    line[:] = np.nan
    else:
        for line in lines:
            if a.dtype.kind == "f" and np.isnan(line).any():
                line[:] = np.nan
            elif not (line[:-1] <= line[1:]).all() or _has_negative_zero(line):
                _select_all(line, None, ranks)
    result = lines.T[below]
    if is_blend:
        weight = place - rounded if method == "linear" else np.where(place == rounded, 0.0, 0.5)
        weight = float(weight[0]) if is_weak else weight.astype(np.result_type(place, 0.5))[:, None]
        upper = lines.T[above]
        gap = upper - result
        result = np.where(weight < 0.5, result + gap * weight, upper - gap * (1 - weight))
    if keepdims:
        return result.reshape(q.shape + np.expand_dims(moved[(..., *[0] * len(axes))], axes).shape)
    return result.reshape(q.shape + moved.shape[:kept])
