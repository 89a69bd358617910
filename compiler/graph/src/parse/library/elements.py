"""Functions that compare, repeat, set and combine elements."""

from typing import Any

import numpy as np

# Up to this mean count, a loop for each run of `repeat` would spend its time on mispredicted branches.
SHORT_RUN = 6


def angle(z: Any, deg: bool = False) -> Any:
    z = np.asarray(z)
    radians = np.arctan2(z.imag, z.real) if np.iscomplexobj(z) else np.arctan2(0, z)
    return radians * (180 / np.pi) if deg else radians


def array_equal(a1: Any, a2: Any, equal_nan: bool = False) -> bool:
    a1, a2 = np.asarray(a1), np.asarray(a2)
    if a1.shape != a2.shape:
        return False
    x, y = a1.ravel(), a2.ravel()
    return bool(np.all((x == y) | (np.isnan(x) & np.isnan(y)) if equal_nan else x == y))


def cross(a: Any, b: Any, axisa: int = -1, axisb: int = -1, axisc: int = -1, axis: Any = None) -> Any:
    if axis is not None:
        axisa = axisb = axisc = axis
    a, b = np.moveaxis(np.asarray(a), axisa, 0), np.moveaxis(np.asarray(b), axisb, 0)
    if len(a) != 3 or len(b) != 3:
        raise ValueError("cross: the vectors must have 3 components; for 2, write a[0] * b[1] - a[1] * b[0]")
    parts = a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]
    return np.stack(parts, axisc)


def fill_diagonal(a: Any, val: Any, wrap: bool = False) -> None:
    if a.ndim < 2 or (a.ndim > 2 and a.shape != a.shape[:1] * a.ndim):
        raise ValueError("fill_diagonal: the array must be a matrix, or have more axes that are equally long")
    rows, columns = a.shape[:2]
    values = np.asarray(val).flatten() if np.ndim(val) != 1 else np.asarray(val)
    # A diagonal that wraps starts again after one row that it skips.
    at = 0
    for start in range(0, (rows if wrap else 1) if len(values) > 0 else 0, columns + 1):
        for i in range(min(rows - start, columns)):
            a[(start + i,) + (i,) * (a.ndim - 1)] = val if np.ndim(val) == 0 else np.asarray(values[at], a.dtype)
            at = at + 1 if at + 1 < len(values) else 0


def repeat(a: Any, repeats: Any, axis: Any = None) -> Any:
    a, counts = np.asarray(a), np.asarray(repeats)
    if counts.dtype.kind == "f" or counts.ndim > 1:
        raise TypeError("repeat: the counts must be a vector of integers")
    if axis is None or a.ndim == 0:
        a, axis = a.ravel(), 0 if axis is None else axis
    length = len(np.moveaxis(a, axis, 0))
    counts = np.broadcast_to(np.asarray(counts, np.int64), (length,))
    if counts.min(initial=0) < 0:
        raise ValueError("repeat: a count is negative")
    if float(counts.max(initial=0)) * length >= 2.0**63:
        raise ValueError("repeat: the result is too large")
    return _runs(a, counts) if a.ndim == 1 else np.take(a, _runs(np.arange(length), counts), axis)


def _runs(values: Any, counts: Any) -> Any:
    out, at = np.empty(int(counts.sum()), values.dtype), np.int64(0)
    if len(out) > SHORT_RUN * len(values):
        for i in range(len(values)):
            out[at : at + counts[i]] = values[i]
            at += counts[i]
    else:
        # Each run marks its start, where it overwrites the marks of empty runs.
        marks, source = np.zeros(len(out) + 1, np.int64), np.int64(0)
        for i in range(len(values)):
            marks[at] = i
            at += counts[i]
        for j in range(len(out)):
            source = np.maximum(source, marks[j])
            out[j] = values[source]
    return out
