"""Traced functions give what they give on NumPy's arrays, or say what cannot be traced."""

import math
import pickle
from collections import namedtuple

import lanevm
import numpy as np
import pytest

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


def assert_alike(ours, theirs):
    assert type(ours) is type(theirs)
    if isinstance(theirs, dict):
        assert_alike(list(ours.items()), list(theirs.items()))
    elif isinstance(theirs, tuple | list):
        for pair in zip(ours, theirs, strict=True):
            assert_alike(*pair)
    elif isinstance(theirs, np.ndarray | np.generic):
        np.testing.assert_allclose(ours, theirs, rtol=1e-5, atol=1e-5, strict=True)
    else:
        assert ours == theirs


@pytest.mark.parametrize("function", FUNCTIONS)
def test_a_traced_function_gives_numpys_result(function):
    traced = lanevm.jit(function)
    for x in (X, X[2:] + 1, X.astype(float)):
        assert_alike(traced(x), function(x))


def test_every_real_ufunc_is_traced_or_refused():
    x, refused = np.array([0.25, 0.5, 0.75]), set()
    for ufunc in {own for own in vars(np).values() if isinstance(own, np.ufunc)}:
        operands = [x if any(types[0] == "d" for types in ufunc.types) else np.arange(1, 4)] * ufunc.nin
        try:
            ours = lanevm.jit(ufunc)(*operands)
        except lanevm.TraceError:
            refused.add(ufunc.__name__)
        else:
            with np.errstate(invalid="ignore"):
                assert_alike(ours, ufunc(*operands))
    rare = "bitwise_count float_power frexp gcd isnat lcm ldexp logaddexp2 matvec modf spacing vecmat"
    assert refused <= set(rare.split())


def test_it_is_traced_again_only_for_what_it_has_read():
    traces = []

    @lanevm.jit(engine="interpreter")
    def power(x, scale, *, times=1):
        traces.append(times)
        return scale * x**times

    calls = [(X, 1.0, 1), (X[1:], 2.5, 1), (X, 2.5, 2), (X[0], 1.0, 1), (X, 3.0, 2)]
    for x, scale, times in calls:
        assert_alike(power(x, scale, times=times), scale * x**times)
    assert traces == [1, 2, 1]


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


def changes_its_argument(x):
    x[0] += 1


def fills_a_plain_array(x):
    y = np.zeros(5)
    y[0] = x.sum()


def adds_to_a_plain_array(x):
    y = np.zeros(5)
    y += x[0]


def changes_a_transposed_view(x):
    y = x + 1
    y.T[0] = 0
    return y


@pytest.mark.parametrize(
    ("function", "words"),
    [
        (lambda x: x if x.sum() > 0 else -x, "use np.where"),
        (lambda x: math.exp(x[0, 0]), "those of `math`"),
        (lambda x: np.array([x, x]), "np.stack"),
        (lambda x: WEIGHTS[x.argmax(1)], "must be an argument"),
        (lambda x: x.sum().item(), r"`\.item\(\)`"),
        (lambda x: x / len(x[x > 0]), "depends on data"),
        (lambda x: np.kron(x, x), "`kron` is not supported"),
        (lambda x: np.linalg.svd(x)[1], "`linalg.svd` is not supported"),
        (lambda x: np.sum(x, where=x > 0), "where"),
        (lambda x: x * 1j, "complex"),
        (lambda x: x.strides, "`strides`"),
        (changes_its_argument, "changes an argument"),
        (fills_a_plain_array, "zeros_like"),
        (adds_to_a_plain_array, "into a plain array"),
        (changes_a_transposed_view, "transposed view"),
    ],
)
def test_what_cannot_be_traced_is_named_with_its_place(function, words):
    with pytest.raises(lanevm.TraceError, match=rf"test_jit\.py:\d+: .*{words}"):
        lanevm.jit(function)(X)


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


def test_other_mistakes():
    with pytest.raises(lanevm.ShapeError, match=r"\[6, 5\] and \[6, 5\].*test_jit\.py:\d+$"):
        lanevm.jit(lambda x: x @ x)(X)
    with pytest.raises(lanevm.TraceError, match="hashable"):
        lanevm.jit(lambda x, names: x)(X, {"a"})
    kept = []
    lanevm.jit(kept.append)(X)
    with pytest.raises(lanevm.TraceError, match="outside the call"):
        kept[0] + 1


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
