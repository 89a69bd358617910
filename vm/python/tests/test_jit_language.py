"""Python as people write it gives under `jit` what it gives without."""

import abc
import collections
import contextlib
import copy
import dataclasses
import enum
import functools
import itertools
import math
import numbers
import operator
import types
import typing
import warnings

import lanevm
import numpy as np
import pytest
import scipy.special
from agreement import assert_agrees

X = np.random.default_rng(0).normal(size=(6, 5))
STEPS = (-1, 0, 1, 3)
Pair = collections.namedtuple("Pair", "low high")
CASES = []


def case(function):
    CASES.append(function)
    return function


@case
def loops_and_jumps(x):
    total, last = 0.0, -1
    for i, row in enumerate(x):
        for value in reversed(row):
            if value < -1:
                continue
            if value > 1.2:
                break
            total += value
        else:
            last = i
    while total > 0.1 and last >= 0:
        total /= 2
    return total, last


@case
def early_returns(x):
    for i, j in np.ndindex(x.shape):
        if 0.5 < x[i, j] * 2 < 1 or (i == 3 and not x[i, j] > 0):
            return i, x[i]
    return None


@case
def conditional_values(x):
    a, b = x[0, 0], x[1, 1]
    return (
        max(b, a),
        (a > 0 and b),
        (a > 0 or 3.0),
        not a,
        len(x) in (4, 6),
        x.shape == (6, 5),
        x.shape != x.T.shape,
    )


@case
def a_variable_that_is_set_later(x):
    for i in range(len(x)):
        x[i, 0] = previous if i > 0 and previous > 0 else 0  # noqa: F821
        previous = x[i, 1]  # noqa: F841


@case
def lists_that_grow(x):
    parts = []
    for k in range(3):
        parts.append(x[k] * k)
    return np.stack(parts), parts


@case
def a_list_in_each_iteration(x):
    for i in range(len(x)):
        terms = []
        for k in range(3):
            terms.append(x[i, k] ** k)
        x[i, 4] = sum(terms)


@case
def a_list_of_arrays_by_index(x):
    layers = [x[:5], x[1:], x[:5].T]
    for k in range(len(layers)):
        x = np.tanh(x @ layers[k])
    return x


@case
def a_tuple_indexed_by_data(x):
    return sum(STEPS[int(abs(x[0, k])) % 4] for k in range(5))


@case
def a_stack_of_work(x):
    pending, found = [(0, 4)], {}
    while pending:
        low, high = pending.pop()
        if high - low == 1:
            found[low] = x[low].sum()
            continue
        pending += [(low, (low + high) // 2), ((low + high) // 2, high)]
    return found


@case
def comprehensions_and_closures(x):
    scale = 2.0

    def weigh(row, *, power=1, **options):
        return scale * row**power if row[0] > options.get("floor", 0) else row

    out = np.empty_like(x)
    for i in range(len(x)):
        scale += 1
        out[i] = weigh(x[i], power=2, floor=-0.5) + max(x[i, k] for k in range(2))
    return out, {name: f(x) for name, f in [("low", np.min), ("high", lambda a: a.max())]}, all(v > 0 for v in x[0])


@case
def nonlocal_and_generators(x):
    count = 0

    def rows():
        nonlocal count
        for k in (0, 2):
            count += 1
            yield x[k]

    return sum(rows()), count


@case
def static_recursion(x, depth=3):
    return x if depth == 0 else static_recursion(x[:, ::-1] + depth, depth - 1)


@case
def assignment_expressions(x):
    k = 0
    while (value := x[k, 0]) > -0.6 and k < 3:
        k += 1
    if (mean := x.mean()) > 0:
        value += mean
    return value, (n := len(x)) * n


@case
def try_and_with(x):
    try:
        scale = {"a": 1}["b"]
    except KeyError:
        scale = 2
    try:
        if x[0, 0] > 0:
            scale = scale * 2
    except ValueError:
        return None
    with np.errstate(divide="ignore"), warnings.catch_warnings(), contextlib.nullcontext(3) as three:
        warnings.simplefilter("ignore")
        for i in range(len(x)):
            x[i, 0] = three / (x[i, 1] * 0)
    for k in (1, 2, 3):
        try:
            if k == 2:
                return x * scale
        finally:
            x += 1


@case
def matching(x, mode="mean"):
    match mode, x:
        case "sum", _:
            return x.sum()
        case "mean", np.ndarray():
            return x.mean()


@case
def checks_of_a_library(x, axis=-1, weights=None):
    x = np.asarray(x)
    if not isinstance(axis, numbers.Integral) or not np.issubdtype(x.dtype, np.floating) or not hasattr(x, "shape"):
        raise TypeError(f"bad {axis}")
    if x.shape[axis] == 0:
        raise ValueError(f"the shape {x.shape} is empty")
    if np.any(np.isnan(x)):
        warnings.warn("NaN", stacklevel=2)
    assert x.ndim == 2, "a matrix"
    return (
        np.average(x, axis, weights),
        type(x) is np.ndarray,
        callable(x),
        np.isscalar(x[0, 0]),
        isinstance(len(x), int),
    )


@case
def types_of_numbers(x):
    a = float(x[0, 0])
    return (
        (a, int(a * 10), bool(a), abs(a), round(a), round(a, 2), complex(a, 1), x[0, 0].item(), divmod(a, 0.3)),
        (np.float32(a), x.dtype.type(3), np.int8(a * 9), math.sqrt(abs(a)), np.sqrt(abs(a)), x.astype("f4") * a),
        (
            np.asarray(a),
            np.where(a > 0, a, 0),
            np.zeros(()),
            x[0, 0, ...],
            type(a),
            type(x[0, 0]),
            min(a, 1),
            len(x) / 2,
        ),
    )


@case
def keywords_of_ufuncs(x):
    out = np.ones_like(x)
    np.divide(1, x, out=out, where=x > 0)
    np.add(out[0], 1, out[1])
    return (
        (out, np.multiply(x, 2, dtype=np.float32), np.sum(x, axis=0, where=x > 0), x.max(1, initial=0, where=x < 1)),
        (np.mean(x, where=x > 0), np.prod(x, initial=2), np.add(x, 9, out=np.empty(x.shape, int), casting="unsafe")),
    )


@case
def makers_of_arrays(x):
    n, m = x.shape
    rows, columns = np.mgrid[0:n, 0:m]
    return (
        (rows * columns, np.fromfunction(lambda i, j: i + j * n, (3, 2)), np.r_[x[0], 1.0, x[1]], np.c_[x, x[:, 0]]),
        (np.array([x[0, 0], 1]), np.ndarray((2, n), np.int32).shape, np.zeros_like(x, shape=3), x[range(m), range(m)]),
        (
            np.polyfit(np.arange(5), np.arange(5.0) ** 2, 2) @ x[:3],
            np.array(x[0], ndmin=2),
            np.ogrid[:n, :2][0],
            x[np.s_[1:]],
        ),
    )


@case
def complex_numbers(x):
    z = x + 1j * x[::-1]
    for k in range(len(z)):
        z[k, 0] *= np.exp(2j * k)
    return z, z.real.sum(), abs(z[0, 0]), z.conj().T @ z, np.fft.fft(x[0]), z[1, 1].conjugate()


@case
def special_functions(x):
    return (
        scipy.special.expit(x),
        scipy.special.logsumexp(x, axis=1),
        scipy.special.gammaln(abs(x[0, 0])),
        scipy.special.erf(x),
    )


@case
def the_standard_library(x):
    from math import tau

    product = functools.reduce(operator.mul, x[:3])
    for i, j in itertools.product(range(len(x)), range(2)):
        x[i, j] += tau
    return (
        product,
        functools.partial(np.clip, min=0)(x),
        copy.deepcopy([x]),
        sorted([3, 1]),
        f"{len(x)} rows",
        x[0].tolist(),
    )


@functools.cache
def window(length):
    return np.hanning(length)


@case
def cached_and_vectorized(x):
    return x * window(x.shape[1]), np.vectorize(lambda v, k: v * k if v > 0 else 0.0)(x, 2)


class Mode(enum.Enum):
    LOW, HIGH = 1, 2


class Point(typing.NamedTuple):
    x: object
    y: object

    @property
    def norm(self):
        return np.hypot(self.x, self.y)


@dataclasses.dataclass(frozen=True)
class Result:
    mean: object
    extremes: Pair
    note: str = "done"


class Shape(abc.ABC):
    sides = 0

    def __init__(self, size):
        self.__size = size

    @property
    def size(self):
        return self.__size

    @abc.abstractmethod
    def area(self): ...

    @classmethod
    def unit(cls):
        return cls(1.0)

    def __mul__(self, factor):
        return type(self)(self.size * factor)


class Square(Shape):
    sides = 4

    def __init__(self, size):
        super().__init__(abs(size))

    def area(self):
        return self.size**2 if self.size > 0.5 else Square.sides


@case
def classes(x, mode=Mode.LOW):
    areas = np.empty(len(x))
    for i in range(len(x)):
        areas[i] = (Square(x[i, 0]) * 2).area() + Square.unit().area()
    result = Result(x.mean(), Pair(x.min(), x.max()))
    note = mode.name if mode is Mode.LOW and isinstance(Square(1), Shape) else ""
    return (
        areas,
        dataclasses.replace(result, note=note),
        Point(x[0], x[1]).norm,
        Point(1, x),
        types.SimpleNamespace(a=1),
    )


@case
def views_and_copies(x):
    y = x.copy()
    row, turned, old, flat = y[y[:, 0].argmax()], y.T, y.T.ravel(), y.ravel()
    y += 1
    row *= 0
    np.nan_to_num(x[1:], copy=False)
    x.flat[3] = 9
    return (
        y,
        row,
        turned,
        old,
        flat,
        y,
        x,
        x[1:, ::-2],
        x.reshape(-1, 2, 3)[1],
        np.asarray(x),
        np.array(x),
        x.conj(),
        +x,
    )


@case
def sliding_windows(x):
    return np.lib.stride_tricks.sliding_window_view(x, 3, axis=1).mean(-1), np.lib.stride_tricks.sliding_window_view(
        x, (2, 2)
    )


@case
def identity(x):
    y, z = np.asarray(x), x * 1
    return y is x, z is x, x.astype(x.dtype, copy=False) is x, x[0, 0] is None


@case
def an_axis_for_each_iteration(x):
    for axis in range(x.ndim):
        x = np.roll(x, 1, axis) + x.sum(axis, keepdims=True)
    return x


@case
def a_count_that_python_needs(x):
    n, levels = len(x), 0
    while n > 1:
        n, levels = n // 2, levels + 1
    return [x] * levels


@case
def a_number_whose_type_depends_on_data(x):
    scale, total = 1 if x[0, 0] > 0 else 0.5, 0
    for value in x[0]:
        total += value
    counts = np.arange(3) * scale
    return counts, scale, isinstance(scale, int), min(float(x[0, 0]), 0), np.full(2, max(scale, 1)), total, x * total


@case
def objects_that_data_chooses(x):
    mode = Mode.LOW if x[0, 0] > 0 else Mode.HIGH
    return mode, mode is Mode.LOW, mode == Mode.HIGH, [own.value for own in Mode], (x, -x)[int(x[0, 0] > 0)]


def summary(row):
    if row[0] > 0:
        return {"best": [row.max()], "result": Result(row.mean(), row * 2)}
    return {"best": [row[1]], "result": Result(row[0], -row)}


@case
def objects_that_are_returned_early(x):
    found = summary(x[0])
    found["best"].append(1)
    if x[1, 0] > 0:
        return [x.sum(), {"a": 1}]
    return Result(found["result"].extremes, found["best"][0], len(found["best"]))


@case
def floats_that_wrap_as_bytes(x):
    out = np.empty(x.shape, np.uint8)
    out[:] = np.floor(x * 6)
    return out, np.floor(x * 200).astype(np.uint8), np.int8(np.floor(x * 200))


@case
def a_sum_that_starts_with_one_element(x):
    a, b = np.zeros(1), np.ones(1)
    for k in range(len(x)):
        a, b = b, a + b * x[k]
    return b


@case
def strides_and_lines(x):
    frames = np.lib.stride_tricks.as_strided(x, (4, 3), x[0].strides * 2)
    return frames + 0, np.apply_along_axis(lambda line: line[:2] - line.max(), 0, x), x.ravel("F"), x.flags.writeable


@case
def ranges_that_end_at_one(x):
    out = np.zeros(len(x))
    for i in range(len(x)):
        for j in range(1):
            first = x[i, j]
        for j in range(-2, 1):
            out[i] += x[i, j] * first
        for j in range(2, 1, -1):
            out[i] -= x[i, j]
    return out


@case
def pairs_with_a_missing_side(x):
    a, b = np.where(x > 0.5, np.nan, x).ravel(), np.where(x < -0.5, np.nan, x).ravel()
    level, gaps = a[0] * 0, 0
    for i in range(len(a)):
        if np.isnan(a[i]) or np.isnan(b[i]):
            gaps += 1
            level = b[i]
        elif not np.isnan(level):
            level = level / 2 + a[i]
    return level, gaps


@case
def an_index_that_is_wild_only_where_it_is_skipped(x):
    values = x.ravel()
    labels, counts, level = np.where(values > 0, -1, 10**12), np.zeros(3), 0.0
    for i in range(len(values)):
        label, level = labels[i], level / 2 + 1
        if values[i] > 0:
            counts[label] += level
    return counts


@case
def unsigned_indices(x):
    values, total = x.ravel(), 0.0
    for i in range(1, len(values)):
        total = total / 2 + values[np.uint64(i)] - values[np.uint64(i) - np.uint64(1)]
    return total


def test_an_unsigned_index_never_counts_from_the_end():
    with pytest.raises(IndexError):
        lanevm.jit(lambda x, at: x[1:][at[0]])(np.arange(5.0), np.array([2**64 - 1], np.uint64))


@pytest.mark.parametrize("function", CASES, ids=lambda own: own.__name__)
def test_a_function_gives_python_s_result(function):
    traced = lanevm.jit(function)
    for x in (X, -X, X.astype(np.float32)):
        assert_agrees(function, x, traced=traced)
