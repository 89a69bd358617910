"""Functions that make and convert indices."""

import math
from typing import Any

import numpy as np


def _lengths(shape: Any) -> Any:
    lengths: Any = ()
    for length in tuple(shape) if np.ndim(shape) > 0 else (shape,):
        if range(length).stop < 0:
            raise ValueError("a length is negative")
        lengths = (*lengths, int(length))
    return lengths


def _along(vector: Any, axis: int, rank: int) -> Any:
    return vector.reshape((1,) * axis + (len(vector),) + (1,) * (rank - axis - 1))


def indices(dimensions: Any, dtype: Any = int, sparse: bool = False) -> Any:
    lengths = _lengths(tuple(dimensions))
    grids: Any = ()
    for axis in tuple(range(len(lengths))):
        line = _along(np.arange(lengths[axis]).astype(dtype), axis, len(lengths))
        grids = (*grids, line if sparse else np.broadcast_to(line, lengths))
    return grids if sparse else np.stack(grids)


def ix_(*args: Any) -> Any:
    lines: Any = ()
    for axis in tuple(range(len(args))):
        line = np.asarray(args[axis])
        if line.ndim != 1:
            raise ValueError("ix_: each index must be a vector")
        if isinstance(args[axis], (tuple, list)) and len(args[axis]) == 0:
            line = line.astype(np.int64)
        lines = (*lines, _along(np.flatnonzero(line) if line.dtype.kind == "b" else line, axis, len(args)))
    return lines


def _triangle(rows: int, columns: int, k: int, is_upper: bool) -> tuple[Any, Any]:
    rows, columns, k = max(range(rows).stop, 0), max(range(columns).stop, 0), range(k).stop
    edges = np.clip(np.arange(rows) + (k if is_upper else k + 1), 0, columns)
    count = int((columns - edges if is_upper else edges).sum())
    first, second, at = np.empty(count, np.int64), np.empty(count, np.int64), 0
    for row in range(rows):
        start, stop = (int(edges[row]), columns) if is_upper else (0, int(edges[row]))
        for column in range(start, stop):
            first[at + column - start], second[at + column - start] = row, column
        at += stop - start
    return first, second


def triu_indices(n: int, k: int = 0, m: Any = None) -> tuple[Any, Any]:
    return _triangle(n, n if m is None else m, k, True)


def tril_indices(n: int, k: int = 0, m: Any = None) -> tuple[Any, Any]:
    return _triangle(n, n if m is None else m, k, False)


def triu_indices_from(arr: Any, k: int = 0) -> tuple[Any, Any]:
    rows, columns = arr.shape
    return _triangle(rows, columns, k, True)


def tril_indices_from(arr: Any, k: int = 0) -> tuple[Any, Any]:
    rows, columns = arr.shape
    return _triangle(rows, columns, k, False)


def diag_indices(n: int, ndim: int = 2) -> Any:
    return (np.arange(n),) * ndim


def diag_indices_from(arr: Any) -> Any:
    if arr.ndim < 2 or arr.shape != arr.shape[:1] * arr.ndim:
        raise ValueError("diag_indices_from: the array must have 2 axes or more, which are equally long")
    return diag_indices(len(arr), arr.ndim)


def _positions(indices: Any) -> Any:
    if np.asarray(indices).dtype.kind == "f":
        raise TypeError("the indices must be integers")
    return np.asarray(indices, np.int64)


def _slowest_first(values: Any, order: str) -> Any:
    if order not in ("C", "F"):
        raise ValueError("`order` must be 'C' or 'F'")
    return values if order == "C" else values[::-1]


def unravel_index(indices: Any, shape: Any, order: str = "C") -> Any:
    rest, lengths = _positions(indices), _slowest_first(_lengths(shape), order)
    if np.any((rest < 0) | (rest >= math.prod(lengths))):
        raise ValueError("unravel_index: an index is out of bounds")
    coordinates: Any = ()
    for length in lengths[::-1]:
        rest, coordinates = rest // length, (rest % length, *coordinates)
    return _slowest_first(coordinates, order)


def ravel_multi_index(multi_index: Any, dims: Any, mode: Any = "raise", order: str = "C") -> Any:
    lengths = _lengths(dims)
    modes = (mode,) * len(lengths) if isinstance(mode, str) else mode
    if len(multi_index) != len(lengths) or len(modes) != len(lengths):
        raise ValueError("ravel_multi_index: there must be one index and one mode for each length")
    flat, size = np.int64(0), math.prod(lengths)
    for axis in _slowest_first(tuple(range(len(lengths))), order):
        index, length = _positions(multi_index[axis]), lengths[axis]
        if modes[axis] not in ("raise", "wrap", "clip"):
            raise ValueError("`mode` must be 'raise', 'wrap' or 'clip'")
        index = index % length if modes[axis] == "wrap" else index
        index = np.clip(index, 0, length - 1) if modes[axis] == "clip" else index
        if (size == 0 and index.size > 0) or (modes[axis] == "raise" and np.any((index < 0) | (index >= length))):
            raise ValueError("ravel_multi_index: an index is out of bounds")
        flat = flat * length + index
    return flat


def broadcast_shapes(*args: Any) -> Any:
    common: Any = ()
    for shape in args:
        lengths = _lengths(shape)
        longer, shorter = (common, lengths) if len(common) > len(lengths) else (lengths, common)
        common = longer[: len(longer) - len(shorter)]
        for axis in tuple(range(-len(shorter), 0)):
            if longer[axis] != shorter[axis] and longer[axis] != 1 and shorter[axis] != 1:
                raise ValueError("broadcast_shapes: the shapes do not broadcast")
            common = (*common, shorter[axis] if longer[axis] == 1 else longer[axis])
    return common
