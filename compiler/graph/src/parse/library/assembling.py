"""Functions that cut arrays up and put them together. All take complex values too."""

from typing import Any

import numpy as np


def atleast_3d(ary: Any, /) -> Any:
    a = np.asarray(ary)
    return a if a.ndim >= 3 else np.expand_dims(np.atleast_2d(a), 2)


def hsplit(ary: Any, indices_or_sections: Any) -> Any:
    return np.split(ary, indices_or_sections, int(np.ndim(ary) > 1))


def vsplit(ary: Any, indices_or_sections: Any) -> Any:
    if np.ndim(ary) < 2:
        raise ValueError("vsplit: the array must have 2 axes or more")
    return np.split(ary, indices_or_sections, 0)


def dsplit(ary: Any, indices_or_sections: Any) -> Any:
    return np.split(ary, indices_or_sections, 2)


def broadcast_arrays(*args: Any) -> Any:
    common: Any = np.bool_(False)
    for array in args:
        common = common | np.zeros(np.shape(array), np.bool_)
    views: Any = ()
    for array in args:
        views = (*views, np.broadcast_to(np.asarray(array), common.shape))
    return views


def diagflat(v: Any, k: int = 0) -> Any:
    return np.diag(np.ravel(v), k)


def kron(a: Any, b: Any) -> Any:
    a, b = np.asarray(a), np.asarray(b)
    if a.ndim == 0 or b.ndim == 0:
        return a * b
    rank = max(a.ndim, b.ndim)
    first, second = (1,) * (rank - a.ndim) + a.shape, (1,) * (rank - b.ndim) + b.shape
    outer: Any = ()
    inner: Any = ()
    shape: Any = ()
    for axis in tuple(range(rank)):
        outer, inner, shape = (*outer, first[axis], 1), (*inner, 1, second[axis]), (*shape, first[axis] * second[axis])
    return (a.reshape(outer) * b.reshape(inner)).reshape(shape)


def vander(x: Any, N: Any = None, increasing: bool = False) -> Any:
    x = np.asarray(x)
    if x.ndim != 1:
        raise ValueError("vander: `x` must be a vector")
    count = len(x) if N is None else N
    powers = np.empty((len(x), count), np.result_type(x, np.int64))
    for row in range(len(x)):
        power = powers.dtype.type(1)
        for column in range(count):
            powers[row, column if increasing else count - 1 - column] = power
            power = power * x[row] if column > 0 else powers.dtype.type(x[row])
    return powers


def _with_axis(arr: Any, axis: Any) -> tuple[Any, int, int]:
    """The array, which is flat if there is no `axis`, the axis to work along, and its length."""
    a, along = (np.ravel(arr), 0) if axis is None else (np.asarray(arr), axis)
    return a, along, len(np.moveaxis(a, along, 0))


def _between(a: Any, axis: int, start: int, stop: int) -> Any:
    return np.moveaxis(np.moveaxis(a, axis, 0)[start:stop], 0, axis)


def _joined(parts: Any, axis: int, length: int) -> Any:
    """A vector is told its `length`, so that a launch can allocate it without clearing it."""
    whole = np.concatenate(parts, axis)
    return whole.reshape(length) if whole.ndim == 1 else whole


def _subscript(obj: Any) -> Any:
    """`obj` as the subscript of one axis."""
    if isinstance(obj, (bool, np.bool_)):
        raise TypeError("a position must be an integer, and a mask must be a vector")
    if isinstance(obj, (tuple, list)):
        return np.asarray(obj) if len(obj) > 0 else np.zeros(0, np.int64)
    return obj


def delete(arr: Any, obj: Any, axis: Any = None) -> Any:
    a, axis, length = _with_axis(arr, axis)
    if isinstance(_subscript(obj), (int, np.integer)):
        if not -length <= obj < length:
            raise IndexError("delete: the index is out of bounds")
        at = int(obj) % length
        return _joined((_between(a, axis, 0, at), _between(a, axis, at + 1, length)), axis, length - 1)
    is_kept = np.ones(length, np.bool_)
    is_kept[_subscript(obj)] = False
    return np.take(a, np.flatnonzero(is_kept), axis)


def _converted(values: Any, dtype: Any) -> Any:
    """`values` as elements of an array of `dtype`. Python's numbers must fit, as in an assignment."""
    if np.iscomplexobj(values) and dtype.kind != "c":
        raise TypeError("complex values do not suit a real array")
    source = np.asarray(values)
    if dtype.kind in "iu" and source.dtype.kind != "b" and not isinstance(values, np.ndarray):
        whole = np.trunc(source) if source.dtype.kind == "f" else source
        if np.any(source.astype(dtype) != whole):
            raise OverflowError("a value does not fit the array's type")
    return source.astype(dtype)


def insert(arr: Any, obj: Any, values: Any, axis: Any = None) -> Any:
    a, axis, length = _with_axis(arr, axis)
    given, new = np.asarray(_subscript(obj)), _converted(values, a.dtype)
    if given.dtype.kind not in "iu" or given.ndim > 1 or new.ndim > a.ndim:
        raise TypeError("insert: `obj` must be an integer or a vector of them, and `values` must fit the array")
    places = given.astype(np.int64).ravel()
    if np.any((places < -length) | (places > length)):
        raise IndexError("insert: an index is out of bounds")
    places = np.where(places < 0, places + length, places)
    # With one integer, the values' first axis runs along `axis`. One place takes any number of values.
    new = new.reshape((1,) * (a.ndim - new.ndim) + new.shape)
    rows, new = np.moveaxis(a, axis, 0), new if given.ndim == 0 else np.moveaxis(new, axis, 0)
    count = len(new) if len(places) == 1 else len(places)
    if len(new) != 1 and len(new) != count:
        raise ValueError("insert: there must be one value, or one for each index")
    if given.ndim == 0:
        at, middle = int(places[0]), np.moveaxis(np.broadcast_to(new, (count, *rows.shape[1:])), 0, axis)
        return _joined((_between(a, axis, 0, at), middle, _between(a, axis, at, length)), axis, length + count)
    lengths = a.shape[: axis % a.ndim] + (length + count,) + a.shape[axis % a.ndim + 1 :]
    result = np.empty(lengths, a.dtype)
    target, order = np.moveaxis(result, axis, 0), np.argsort(places)
    done = 0
    for i in range(count + 1):
        place = int(places[order[min(i, len(order) - 1)]]) if i < count else length
        for row in range(done, place):
            target[row + i] = rows[row]
        if i < count:
            target[place + i] = new[0 if len(new) == 1 else i if len(places) == 1 else int(order[i])]
        done = place
    return result


def extract(condition: Any, arr: Any) -> Any:
    values, mask = np.ravel(arr), np.ravel(condition) != 0
    common = min(len(values), len(mask))
    if np.any(mask[common:]):
        raise IndexError("extract: the condition holds beyond the array's end")
    return values[:common][mask[:common]]


def _chosen(indices: Any, count: int, mode: str, least: int) -> Any:
    """Positions among `count`. In the mode 'raise', an index must be at least `least`."""
    if np.asarray(indices).dtype.kind not in "biu" or np.asarray(indices).dtype == np.uint64:
        raise TypeError("the indices must be integers that `int64` can hold")
    if mode not in ("raise", "wrap", "clip"):
        raise ValueError("`mode` must be 'raise', 'wrap' or 'clip'")
    index = np.asarray(indices, np.int64)
    if (count == 0 and index.size > 0) or (mode == "raise" and np.any((index < least) | (index >= count))):
        raise IndexError("an index is out of bounds")
    if mode == "raise":
        return np.where(index < 0, index + count, index)
    return np.clip(index, 0, count - 1) if mode == "clip" else index % count


def choose(a: Any, choices: Any, *, mode: str = "raise") -> Any:
    index = _chosen(a, len(choices), mode, 0)
    if isinstance(choices, np.ndarray):
        spread, cells = np.broadcast_arrays(index, np.arange(choices[0].size).reshape(choices.shape[1:]))
        return np.take(np.ravel(choices), spread * choices[0].size + cells)
    operands: Any = ()
    for choice in choices:
        operands = (*operands, choice if np.ndim(choice) == 0 else np.asarray(choice))
    dtype = np.result_type(*operands)
    result = np.zeros(index.shape, dtype)
    for at in tuple(range(len(choices))):
        result = np.where(index == at, _converted(operands[at], dtype), result)
    return result


def _set_flat(a: Any, position: Any, value: Any) -> None:
    """Sets the element at a row-major `position`, whatever the strides of `a`."""
    at: Any = ()
    for length in a.shape[:0:-1]:
        position, at = position // np.int64(length), (position % np.int64(length), *at)
    a[(position, *at)] = value


def put(a: Any, ind: Any, v: Any, mode: str = "raise") -> None:
    values = _converted(v, a.dtype).flatten()
    if len(values) > 0 or a.size == 0:
        positions = _chosen(_subscript(ind), a.size, mode, -a.size).flatten()
        for i in range(len(positions)):
            _set_flat(a, positions[i], values[i % len(values)])


def _masked(a: Any, mask: Any, values: Any) -> tuple[Any, Any]:
    """The flat mask and values of `putmask` and `place`, which convert an array only where nothing can be lost."""
    if np.size(mask) != a.size:
        raise ValueError("the mask and the array must have the same size")
    if isinstance(values, np.ndarray) and np.result_type(values, a) != a.dtype:
        raise TypeError("the values cannot be converted safely to the array's type")
    return np.ravel(mask) != 0, _converted(values, a.dtype).flatten()


def putmask(a: Any, /, mask: Any, values: Any) -> None:
    is_set, new = _masked(a, mask, values)
    if np.ndim(values) == 0:
        a[...] = np.where(is_set.reshape(a.shape), new[0], a)
    elif len(new) > 0:
        a[...] = np.where(is_set.reshape(a.shape), new[np.arange(a.size) % len(new)].reshape(a.shape), a)


def place(arr: Any, mask: Any, vals: Any) -> None:
    is_set, new = _masked(arr, mask, vals)
    at = 0
    for position in np.flatnonzero(is_set):
        if len(new) == 0:
            raise ValueError("place: there are no values")
        _set_flat(arr, position, new[at])
        at = at + 1 if at + 1 < len(new) else 0


def ediff1d(ary: Any, to_end: Any = None, to_begin: Any = None) -> Any:
    x = np.ravel(ary)
    return np.concatenate((*_end(to_begin, x.dtype), x[1:] - x[:-1], *_end(to_end, x.dtype)))


def _end(values: Any, dtype: Any) -> Any:
    if values is None:
        return ()
    own = np.ravel(values)
    if _kind_rank(own.dtype) > _kind_rank(dtype):
        raise TypeError("ediff1d: `to_begin` and `to_end` must be of the array's kind")
    return (own.astype(dtype),)


def _kind_rank(dtype: Any) -> int:
    kind = dtype.kind
    return 0 if kind == "b" else 1 if kind == "u" else 2 if kind == "i" else 3 if kind == "f" else 4


def isreal(x: Any) -> Any:
    return np.asarray(x).imag == 0


def iscomplex(x: Any) -> Any:
    return np.asarray(x).imag != 0


def polyder(p: Any, m: int = 1) -> Any:
    p = np.asarray(p)
    if p.ndim != 1 or m < 0:
        raise ValueError("polyder: the coefficients must be a vector, and the order must not be negative")
    dtype = np.result_type(p, np.int64)
    if m == 0 and dtype == p.dtype:
        return p
    if m == 0:
        raise NotImplementedError("polyder: the order 0 is supported only for coefficients of 64 bits")
    derivative = p.astype(dtype)
    for order in range(1, min(int(m), len(p)) + 1):
        for i in range(len(p) - order):
            derivative[i] *= len(p) - order - i
    return derivative[: max(len(p) - int(m), 0)]


def _check_product(vector: Any, matrix: Any) -> None:
    if vector.ndim < 1 or matrix.ndim < 2:
        raise ValueError("the vectors need 1 axis or more, and the matrices 2 or more")


def matvec(x1: Any, x2: Any, /) -> Any:
    matrix, vector = np.asarray(x1), np.asarray(x2)
    _check_product(vector, matrix)
    return (matrix @ vector[..., None])[..., 0]


def vecmat(x1: Any, x2: Any, /) -> Any:
    vector, matrix = np.asarray(x1), np.asarray(x2)
    _check_product(vector, matrix)
    return (np.conj(vector)[..., None, :] @ matrix)[..., 0, :]
