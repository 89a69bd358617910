"""Distinct values and histograms."""

from typing import Any

import numpy as np
from lanevm import prange

# A histogram finds the bins of so many values with vector lanes, and then counts them one by one.
STRETCH = 1024


def unique(
    ar: Any,
    return_index: bool = False,
    return_inverse: bool = False,
    return_counts: bool = False,
    axis: Any = None,
    *,
    equal_nan: bool = True,
    sorted: bool = True,
) -> Any:
    ar = np.asarray(ar)
    if axis is not None and (ar.ndim != 1 or axis not in (0, -1)):
        raise NotImplementedError("unique: `axis` is supported only for a vector")
    x = ar.ravel()
    # Only what is asked for gets room.
    values, firsts = np.empty(len(x), x.dtype), np.empty(len(x) if return_index else 0, np.int64)
    inverse = np.empty(len(x) if return_inverse else 0, np.int64)
    counts = np.empty(len(x) if return_counts else 0, np.int64)
    results, wanted = (values, firsts, inverse, counts), (return_index, return_inverse, return_counts)
    if x.dtype.kind != "f" and len(x) > 0 and x.max().astype(np.uint64) - x.min().astype(np.uint64) < 2 * len(x):
        count = _unique_by_table(x, results, wanted)
    else:
        count = _unique_by_sorting(x, results, wanted, equal_nan)
    if not (return_index or return_inverse or return_counts):
        return values[:count]
    return (
        (values[:count],)
        + ((firsts[:count],) if return_index else ())
        + ((inverse.reshape(ar.shape),) if return_inverse else ())
        + ((counts[:count],) if return_counts else ())
    )


def _unique_by_table(x: Any, results: Any, wanted: Any) -> int:
    (values, firsts, inverse, counts), (wants_firsts, wants_inverse, wants_counts) = results, wanted
    least = x.min().astype(np.uint64)
    table = np.zeros(int(x.max().astype(np.uint64) - least) + 1, np.int64)
    for value in x:
        table[value.astype(np.uint64) - least] += 1
    # Each entry changes from a count to a position in `values`. The last entry is in use, so no store is out of range.
    count = 0
    for offset in range(len(table)):
        times, table[offset] = table[offset], count
        values[count] = (least + np.uint64(offset)).astype(x.dtype)
        if wants_counts:
            counts[count] = times
        count += int(times > 0)
    if wants_firsts or wants_inverse:
        for i in range(len(x) - 1, -1, -1):
            place = table[x[i].astype(np.uint64) - least]
            if wants_firsts:
                firsts[place] = i
            if wants_inverse:
                inverse[i] = place
    return count


def _unique_by_sorting(x: Any, results: Any, wanted: Any, equal_nan: bool) -> int:
    (values, firsts, inverse, counts), (wants_firsts, wants_inverse, wants_counts) = results, wanted
    if wants_firsts or wants_inverse:
        order = np.argsort(x)
        ordered = x[order]
    else:
        ordered = np.sort(x)
    # Every element stores the record of its run, so that no branch depends on the data.
    count = 0
    start: Any = np.int64(0)
    for i in range(len(x)):
        value, previous = ordered[i], ordered[max(i - 1, 0)]
        is_new = (i == 0) | ((value != previous) & (~np.isnan(previous) | (not equal_nan)))
        count, start = count + int(is_new), np.where(is_new, i, start)
        values[count - 1] = ordered[start]
        if wants_firsts:
            firsts[count - 1] = order[start]
        if wants_inverse:
            inverse[order[i]] = count - 1
        if wants_counts:
            counts[count - 1] = i + 1 - start
    return count


def histogram(a: Any, bins: Any = 10, range: Any = None, density: Any = None, weights: Any = None) -> Any:
    a = np.asarray(a)
    if isinstance(bins, str):
        raise NotImplementedError("histogram: `bins` must be a count or edges; the estimators are not supported")
    if weights is not None:
        if np.shape(weights) != a.shape:
            raise ValueError("histogram: `weights` must have the shape of `a`")
        weights = np.ravel(weights)
    x = a.ravel().astype(np.uint8) if a.dtype.kind == "b" else a.ravel()
    if np.ndim(bins) == 0:
        first, last = _extent(x) if range is None else range
        edges, totals = _count_equal_bins(x, weights, bins, first, last)
    else:
        edges = np.asarray(bins)
        if edges.ndim != 1 or (edges[:-1] > edges[1:]).any():
            raise ValueError("histogram: `bins` must be a vector that increases monotonically")
        totals = _count_between(x, weights, edges)
    counts = totals if weights is None else totals.astype(weights.dtype)
    return counts / np.diff(edges).astype(np.float64) / counts.sum() if density else counts, edges


def _extent(x: Any) -> tuple[Any, Any]:
    real = x.dtype.type if x.dtype.kind == "f" else np.float64
    return (real(x.min()), real(x.max())) if len(x) > 0 else (real(0), real(1))


def _totals(count: int, weights: Any) -> Any:
    return np.zeros(count, np.int64 if weights is None or weights.dtype.kind != "f" else np.float64)


def _count_equal_bins(x: Any, weights: Any, bins: Any, first: Any, last: Any) -> tuple[Any, Any]:
    if np.result_type(bins).kind == "f":
        raise TypeError("histogram: `bins` must be an integer or an array")
    if bins < 1:
        raise ValueError("histogram: `bins` must be positive")
    if not (np.isfinite(first) and np.isfinite(last) and first <= last):
        raise ValueError("histogram: the range must be finite, and must not decrease")
    common = np.result_type(first, last, x)
    bins, real = int(bins), common if common.kind == "f" else np.float64
    margin = 0.5 * float(first == last)
    first, last = first - margin, last + margin
    edges = np.linspace(first, last, bins + 1).astype(real)
    if (edges[:-1] >= edges[1:]).any():
        raise ValueError("histogram: the range is too narrow for so many bins")
    # The entry after the last bin takes what is out of range.
    totals = _totals(bins + 1, weights)
    places, width = np.empty(STRETCH, np.int64), np.float64(edges[-1]) - np.float64(edges[0])
    for start in range(0, len(x), STRETCH):
        part = x[start : start + STRETCH]
        for i in prange(len(part)):
            value = part[i].astype(real)
            estimate = (np.float64(value) - np.float64(edges[0])) / width * bins
            place = np.maximum(np.minimum(estimate.astype(np.int64), bins - 1), 0)
            # Rounding may leave the estimate one bin off. The edges decide.
            place += np.int64((value >= edges[place + 1]) & (place < bins - 1)) - np.int64(value < edges[place])
            places[i] = np.where((value >= edges[0]) & (value <= edges[-1]), place, bins)
        for i in range(len(part)):
            totals[places[i]] += 1 if weights is None else weights[start + i].astype(totals.dtype)
    return edges, totals[:-1]


def _count_between(x: Any, weights: Any, edges: Any) -> Any:
    # The first and the last entry take what is out of range. The last bin includes its upper edge.
    totals = _totals(len(edges) + 1, weights)
    if len(edges) > 0:
        places = np.searchsorted(edges, x, "right")
        for i in range(len(x)):
            totals[places[i] - np.int64(x[i] == edges[-1])] += 1 if weights is None else weights[i].astype(totals.dtype)
    return totals[1:-1]


def histogram2d(x: Any, y: Any, bins: Any = 10, range: Any = None, density: Any = None, weights: Any = None) -> Any:
    x, y = np.asarray(x), np.asarray(y)
    if x.ndim != 1 or x.shape != y.shape or (weights is not None and np.shape(weights) != x.shape):
        raise ValueError("histogram2d: `x`, `y` and `weights` must be vectors of one length")
    if isinstance(bins, np.ndarray) and len(bins) < 3:
        raise NotImplementedError("histogram2d: give the bins of the two axes as a tuple")
    across, down = bins if isinstance(bins, (tuple, list)) and len(bins) == 2 else (bins, bins)
    first, second = (None, None) if range is None else range
    x, y = x.astype(np.result_type(x, y)), y.astype(np.result_type(x, y))
    rows, columns = _edges(x, across, first), _edges(y, down, second)
    # As in `_count_between`, the borders take what is out of range.
    totals = np.zeros((len(rows) + 1, len(columns) + 1))
    places = (
        np.searchsorted(rows, x, "right") - (x == rows[-1]),
        np.searchsorted(columns, y, "right") - (y == columns[-1]),
    )
    np.add.at(totals, places, 1.0 if weights is None else np.asarray(weights, np.float64))
    counts = totals[1:-1, 1:-1].copy()
    return counts / np.diff(rows)[:, None] / np.diff(columns) / counts.sum() if density else counts, rows, columns


def _edges(x: Any, bins: Any, extent: Any) -> Any:
    if np.ndim(bins) > 0:
        edges = np.asarray(bins)
        if edges.ndim != 1 or len(edges) < 2 or (edges[:-1] > edges[1:]).any():
            raise ValueError("histogram2d: edges must be a vector that increases monotonically")
        return edges
    if range(bins).stop < 1:
        raise ValueError("histogram2d: `bins` must be positive")
    first, last = _extent(x) if extent is None else extent
    if not (np.isfinite(first) and np.isfinite(last) and first <= last):
        raise ValueError("histogram2d: the range must be finite, and must not decrease")
    margin = 0.5 * float(first == last)
    return np.linspace(first - margin, last + margin, int(bins) + 1)
