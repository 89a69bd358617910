"""Binary search, and the functions that rest on it."""

from typing import Any

import numpy as np
from lanevm import prange

# So many keys are searched side by side, which lets their cache misses overlap.
BLOCK = 256

# Up to so many elements, comparing a key with each is faster than a search.
FEW = 32


def _is_before(element: Any, key: Any, is_right: bool) -> Any:
    """Whether `key` belongs after `element`. NaN is above all numbers."""
    if element.dtype.kind != "f":
        return element <= key if is_right else element < key
    return (element <= key) | np.isnan(key) if is_right else ~(element >= key) & ~np.isnan(element)


def _place(a: Any, key: Any, is_right: bool) -> int:
    low, length = 0, len(a)
    while length > 0:
        half = (length + 1) >> 1
        low += half * int(_is_before(a[low + half - 1].astype(key.dtype), key, is_right))
        length -= half
    return low


def _search(a: Any, keys: Any, is_right: bool, out: Any, result: Any) -> Any:
    """Fills `out` with the `result` of each key and its place in `a`."""
    for block in prange((len(keys) + BLOCK - 1) // BLOCK):
        own = keys[block * BLOCK : (block + 1) * BLOCK]
        # Keys that are close together, as sorted ones are, leave only a short stretch of `a` to search.
        least, greatest = own.min(), own.max()
        low = 0 if np.isnan(least) else _place(a, least, is_right)
        stretch = a[low : _place(a, greatest, is_right)]
        found, length = np.empty(len(own), np.int64), len(stretch)
        counted = length if length <= FEW else 0
        for i in prange(len(own)):
            place = np.int64(low)
            for element in stretch[:counted]:
                place += _is_before(element.astype(keys.dtype), own[i], is_right)
            found[i] = place
        length -= counted
        while length > 0:
            half = (length + 1) >> 1
            for i in prange(len(own)):
                element = a[found[i] + (half - 1)].astype(keys.dtype)
                found[i] += np.where(_is_before(element, own[i], is_right), half, 0)
            length -= half
        for i in prange(len(own)):
            out[block * BLOCK + i] = result(own[i], found[i])
    return out


def searchsorted(a: Any, v: Any, side: str = "left", sorter: Any = None) -> Any:
    a, v = np.asarray(a), np.asarray(v)
    if side not in ("left", "right"):
        raise ValueError("searchsorted: `side` must be 'left' or 'right'")
    if a.ndim != 1:
        raise ValueError("searchsorted: the sorted array must be a vector")
    if sorter is not None:
        sorter = np.asarray(sorter)
        if sorter.dtype.kind not in "iu" or sorter.shape != a.shape or (sorter < 0).any():
            raise ValueError("searchsorted: `sorter` must hold a position for each element")
        a = a[sorter]
    keys = np.asarray(v, np.result_type(a, v))
    if v.ndim == 0:
        return np.int64(_place(a, keys, side == "right"))
    places = np.empty(v.size, np.int64)
    return _search(a, keys.ravel(), side == "right", places, lambda _, place: place).reshape(v.shape)


def digitize(x: Any, bins: Any, right: bool = False) -> Any:
    bins = np.asarray(bins)
    if bins.ndim != 1:
        raise ValueError("digitize: `bins` must be a vector")
    # The first two edges that differ give the direction.
    start = 1
    while start < len(bins) and bins[start] == bins[0]:
        start += 1
    is_falling = start < len(bins) and not bins[0] < bins[start]
    if np.where(is_falling, bins[:-1] < bins[1:], bins[:-1] > bins[1:]).any():
        raise ValueError("digitize: `bins` must be monotonically increasing or decreasing")
    places = searchsorted(np.where(is_falling, bins[::-1], bins), x, "left" if right else "right")
    return np.where(is_falling, len(bins) - places, places)


def isin(
    element: Any, test_elements: Any, assume_unique: bool = False, invert: bool = False, *, kind: Any = None
) -> Any:
    element, candidates = np.asarray(element), np.asarray(test_elements).ravel()
    are_whole = element.dtype.kind != "f" and candidates.dtype.kind != "f"
    if kind not in (None, "sort", "table") or (kind == "table" and not are_whole):
        raise ValueError("isin: `kind` must be None or 'sort', or 'table' for integers")
    if element.ndim == 0:
        return (candidates == element).any() != invert
    values, common = element.ravel(), np.result_type(element, candidates)
    if are_whole and common.kind == "f":
        # A float would round these signed and unsigned integers. A negative one matches nothing.
        found = _are_among(values.astype(np.uint64), candidates[candidates >= 0].astype(np.uint64)) & (values >= 0)
    else:
        found = _are_among(np.asarray(values, common), np.asarray(candidates, common))
    return (~found if invert else found).reshape(element.shape)


def _are_among(values: Any, candidates: Any) -> Any:
    found = np.empty(len(values), np.bool_)
    if len(candidates) <= FEW or values.dtype.kind == "b":
        for i in prange(len(values)):
            is_found = np.bool_(False)
            for candidate in candidates:
                is_found |= candidate == values[i]
            found[i] = is_found
    elif values.dtype.kind == "f" or not _look_up(values, candidates, found):
        ordered = np.sort(candidates)
        _search(ordered, values, True, found, lambda value, place: ordered[place - 1] == value)
    return found


def _look_up(values: Any, candidates: Any, found: Any) -> bool:
    """Fills `found` from a table, if the integers `candidates` lie close enough together for one."""
    least, greatest = candidates.min().astype(np.uint64), candidates.max().astype(np.uint64)
    if greatest - least >= 8 * (len(values) + len(candidates)):
        return False
    end = greatest - least + 1
    table = np.zeros(int(end) + 1, np.bool_)
    for candidate in candidates:
        table[candidate.astype(np.uint64) - least] = True
    for i in prange(len(values)):
        found[i] = table[np.minimum(values[i].astype(np.uint64) - least, end)]
    return True


def interp(x: Any, xp: Any, fp: Any, left: Any = None, right: Any = None, period: Any = None) -> Any:
    x, xp, fp = np.asarray(x, np.float64), np.asarray(xp, np.float64), np.asarray(fp, np.float64)
    if xp.ndim != 1 or fp.ndim != 1 or len(xp) != len(fp) or len(xp) == 0:
        raise ValueError("interp: `xp` and `fp` must be vectors of one length, and not empty")
    if period is not None:
        if period == 0:
            raise ValueError("interp: `period` must not be 0")
        period, left, right = abs(period), None, None
        order = np.argsort(xp % period)
        x, xp, fp = x % period, xp[order] % period, fp[order]
        xp, fp = np.concatenate((xp[-1:] - period, xp, xp[:1] + period)), np.concatenate((fp[-1:], fp, fp[:1]))
    ends = np.float64(fp[0] if left is None else left), np.float64(fp[-1] if right is None else right)
    if x.ndim == 0:
        return _interpolated(x, _place(xp, x, True), xp, fp, ends)
    points, values = x.ravel(), np.empty(x.size)
    if len(xp) <= len(points) and (points[:-1] <= points[1:]).all():
        _interpolate_ascending(points, xp, fp, ends, values)
    else:
        _search(xp, points, True, values, lambda point, place: _interpolated(point, place, xp, fp, ends))
    return values.reshape(x.shape)


def _interpolate_ascending(x: Any, xp: Any, fp: Any, ends: tuple[Any, Any], values: Any) -> None:
    """Walks along the segments, and keeps the slope of each for the points that lie inside it."""
    place, x0, x1, y0, slope = 0, xp[0], xp[0], fp[0], fp[0]
    for i in range(len(x)):
        value = slope * (x[i] - x0) + y0
        if not x0 < x[i] < x1 or np.isnan(value):
            while place < len(xp) and xp[place] <= x[i]:
                place += 1
            before, after = max(place - 1, 0), min(place, len(xp) - 1)
            x0, x1, y0 = xp[before], xp[after], fp[before]
            slope = (fp[after] - y0) / (x1 - x0)
            value = slope * (x[i] - x0) + y0
            if not x0 < x[i] < x1 or np.isnan(value):
                value = _interpolated(x[i], place, xp, fp, ends)
        values[i] = value


def _interpolated(x: Any, place: Any, xp: Any, fp: Any, ends: tuple[Any, Any]) -> Any:
    before, after = np.clip(place - 1, 0, len(xp) - 1), np.clip(place, 0, len(xp) - 1)
    x0, x1, y0, y1 = xp[before], xp[after], fp[before], fp[after]
    slope = (y1 - y0) / (x1 - x0)
    y = slope * (x - x0) + y0
    # An infinity at one end of the segment may still leave a value from the other end.
    y = np.where(np.isnan(y), slope * (x - x1) + y1, y)
    y = np.where((x == x0) | (np.isnan(y) & (y0 == y1)), y0, y)
    y = np.where(x > xp[-1], ends[1], np.where(x < xp[0], ends[0], y))
    return np.where(np.isnan(x), np.where(len(xp) == 1, y0, x), y)
