"""Traced functions give what they give on NumPy's arrays, or say what cannot be traced."""

import math
import pickle
from collections import namedtuple

import lanevm
import numpy as np
import pytest
from agreement import assert_agrees, assert_alike

X = np.random.default_rng(0).normal(size=(6, 5)).astype(np.float32)
WEIGHTS = np.linspace(0, 1, 5)
Pair = namedtuple("Pair", "low high")


def stencil(x):
    y = np.zeros_like(x)
    y[1:-1] = x[2:] - x[:-2]
    y[:, 0] += 1
    y[y < 0] *= 2
    return y


def views_follow_their_base(x):
    y = x.copy()
    row, element, turned = y[0], y[0, 0], y.T
    y *= 2
    row[1:] -= 1
    return row, element, turned, y


def scalars_are_not_changed(x):
    total = before = x.sum()
    total += 1
    return total, before


def in_place_calls(x):
    y, counts = x + 0, np.zeros_like(x, shape=3, dtype=int)
    np.exp(y, out=y)
    y.sort(axis=0)
    np.add.at(counts, (x[0] > 0).astype(int), 1)
    flat = (2 * x).ravel()
    flat += 1
    return y, counts, flat


def a_constant_that_changes(x):
    scale = np.ones(5, np.float32)
    first = x * scale
    scale[:] = 3
    return first + x * scale


FUNCTIONS = [
    lambda x: np.tanh(x).sum(axis=0),
    lambda x: (2 - x) ** 2 / (1 + abs(x)) // 0.25 % 3 + -x * -1.5,
    lambda x: (-2) ** (x > 0).astype("int8") + (~(x > 1) & (x != 0) | False),
    lambda x: x @ WEIGHTS + WEIGHTS @ x.T + np.float32(2) * x[:, np.int64(1)],
    lambda x: np.where(x > 0, x, -np.inf).max(-1, keepdims=True),
    lambda x: (x - x.mean(axis=(0, 1))) / x.std(ddof=1) / np.sqrt(x.shape[1]),
    lambda x: x.reshape(len(x), -1, 1)[::-2, None, ..., 0][()].transpose(2, 0, 1),
    lambda x: (x[x > 0], x[[0, 2], [1, 1]], x[x.argmax(0)], x[:, WEIGHTS > 0.3], x[x > 0].sum()),
    lambda x: [*np.split(x, 2), *np.where(x > 1), *np.meshgrid(x[0], x[1]), *divmod(x, 2), *np.divmod(x, 2)],
    lambda x: np.concatenate([x, np.ones((1, 5))]).cumsum(0) + np.stack([*x, x[0]]),
    lambda x: np.einsum("ij,kj->ik", x, x, optimize=True) + np.linalg.norm(x, axis=1) + np.dot(x, x.T),
    lambda x: np.pad(x, 1, mode="edge").clip(-1, 1).round(1).astype(np.result_type(x, 1.0), copy=False),
    lambda x: (np.add.reduce(x), np.maximum.accumulate(x, axis=1), np.multiply.outer(x[0], x[1]), x.sum(dtype="f8")),
    lambda x: {"pair": Pair(x.min(), x.max()), "size": np.size(x) + x.ndim + x[1:].size, "same": x, "fixed": WEIGHTS},
    lambda x: sum(x[i] * i for i in range(3)) + x.dtype.type(1) + (x + 1).itemsize,
    lambda x: lanevm.jit(lambda y: x * y)(WEIGHTS),
    stencil,
    views_follow_their_base,
    scalars_are_not_changed,
    in_place_calls,
    a_constant_that_changes,
]


@pytest.mark.parametrize("function", FUNCTIONS)
def test_a_traced_function_gives_numpys_result(function):
    traced = lanevm.jit(function)
    for x in (X, X[2:] + 1, X.astype(float)):
        assert_agrees(function, x, traced=traced)


def test_every_real_ufunc_is_traced_or_refused():
    x, refused = np.array([0.25, 0.5, 0.75]), set()
    for ufunc in {own for own in vars(np).values() if isinstance(own, np.ufunc)}:
        types = next((own for own in ufunc.types if own[0] == "d"), "l" * ufunc.nin)
        operands = [x if code == "d" else np.arange(1, 4) for code in types[: ufunc.nin]]
        operands[0] = np.outer(x, x) if ufunc is np.matvec else operands[0]
        operands[-1] = np.outer(x, x) if ufunc is np.vecmat else operands[-1]
        try:
            ours = lanevm.jit(ufunc)(*operands)
        except lanevm.TraceError:
            refused.add(ufunc.__name__)
        else:
            with np.errstate(invalid="ignore"):
                assert_alike(ours, ufunc(*operands))
    assert refused <= {"bitwise_count", "isnat", "spacing"}


def test_new_lengths_and_numbers_compile_nothing():
    @lanevm.jit
    def power(x, scale, *, times=1):
        for i in range(len(x) - times):
            x[i, times] *= scale
        return x[:times].sum() / x.shape[0]

    power(X.copy(), 1.0, times=1)
    before = lanevm._native.compilations()
    for rows, scale, times in [(5, 2.5, 2), (6, -1.0, 3), (4, 0.0, 2)]:
        assert_agrees(power.__wrapped__, X[:rows], scale, times=times, traced=power)
    assert lanevm._native.compilations() == before


def test_a_thousand_functions_keep_their_kernels():
    functions = [lanevm.jit(lambda x, k=k: x * k) for k in range(1000)]
    assert [function(2) for function in functions] == [*range(0, 2000, 2)]
    before = lanevm._native.compilations()
    assert [function(3) for function in functions] == [*range(0, 3000, 3)]
    assert lanevm._native.compilations() == before


def test_a_number_whose_value_is_needed_becomes_a_constant():
    def function(x, rate, count):
        return x[: len(range(count))] * math.sqrt(rate) if rate > 0 else x

    traced = lanevm.jit(function)
    for rate, count in [(4.0, 1), (9.0, 1), (9.0, 2), (-1.0, 2)]:
        assert_alike(traced(X, rate, np.int64(count)), function(X, rate, count))


def test_tracing_computes_nothing():
    """NumPy would need a matrix of 3.2 GB."""
    points = np.arange(20_000.0)
    assert lanevm.jit(lambda p: (d := abs(p[:, None] - p)).sum() / d.shape[0] / len(p))(points) == pytest.approx(
        6666.67
    )


def without_diagonal(x):
    y = x.copy()
    np.fill_diagonal(y, 0)
    return (y,)


@pytest.mark.parametrize(
    "function",
    [
        lambda x: (np.unique(x), np.fft.rfft(x), np.percentile(x, 30, axis=0), np.gradient(x, axis=1)),
        lambda x: np.unique(x.round(), return_counts=True),
        lambda x: np.histogram(x, 4),
        lambda x: np.gradient(x),
        lambda x: np.linalg.slogdet(x[:5]),
        without_diagonal,
    ],
)
def test_library_functions_are_traced(function):
    for found, wanted in zip(lanevm.jit(function)(X), function(X), strict=True):
        assert found.dtype == wanted.dtype
        np.testing.assert_allclose(found, wanted, rtol=1e-4, atol=1e-5)


@lanevm.jit
def doubled(x):
    return 2 * x


class Layer:
    @lanevm.jit
    def forward(self, x):
        return x + 1


def test_decorated_functions_pickle_and_methods_bind():
    restore, (version, function, _, *settings) = doubled.__reduce__()
    assert_alike(restore(version, pickle.loads(pickle.dumps(function)), "another process's", *settings)(X), 2 * X)
    assert_alike(pickle.loads(pickle.dumps(doubled))(X), 2 * X)
    assert_alike(Layer().forward(X), X + 1)


def test_arithmetic_on_lengths_and_integers_is_python_s():
    def spearman(d):
        return 1 - 6 * np.sum(d**2) / (len(d) * (len(d) ** 2 - 1))

    d = np.full(3_000_000, 1e6)
    assert lanevm.jit(spearman)(d) == spearman(d)
    assert lanevm.evaluate("1 - 6 * sum(d**2) / (len(d) * (len(d)**2 - 1))", d=d) == spearman(d)
    for n in [3, 64, 200, -2]:
        assert lanevm.jit(lambda x, n: x / 2**n)(d[:1], n) == d[0] / 2**n
        assert lanevm.evaluate("x / 2**n", x=d[:1], n=n) == d[0] / 2**n
    with pytest.raises(lanevm.Error, match="integer overflow"):
        lanevm.evaluate("k + 2**n", k=np.arange(2), n=64)
