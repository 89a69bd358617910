"""`jit` follows all that a function reads and changes outside itself, or refuses it."""

import dataclasses
import functools
import importlib
import logging
import pickle
import random
import time
import types

import lanevm
import numpy as np
import pandas as pd
import pytest
from agreement import assert_agrees, assert_alike

X = np.array([1.0, 2.0, 4.0])
M = np.arange(12.0).reshape(3, 4)
RATE, TABLE, OPTIONS, LOG = 1.0, np.ones(3), {"power": 1, "steps": [1, 2]}, []
LOGGER = logging.getLogger("traced")


def helper(x, shift=0):
    return x * RATE + shift


class Model:
    bias = 0

    def __init__(self):
        self.weights, self.calls, self.inner = np.ones(3), 0, types.SimpleNamespace(on=True)

    @property
    def scale(self):
        return 2 if self.inner.on else 3

    def __call__(self, x):
        return self.weights * x * self.scale + self.bias + getattr(self, "extra", 0)

    def step(self, x):
        self.calls += 1
        self.weights += x
        self.last = self.weights * self.calls
        return self.last[0]


def without_source(text):
    return eval(text)


READERS = "lambda x, model: helper(x) * TABLE ** OPTIONS['power'] + sum(OPTIONS['steps']) + model(x) + np.exp(x)"


def reader(x, model):
    return helper(x) * TABLE ** OPTIONS["power"] + sum(OPTIONS["steps"]) + model(x) + np.exp(x)


@pytest.mark.parametrize("function", [reader, without_source(READERS)])
def test_each_call_sees_what_has_changed(function, monkeypatch):
    traced, model, module = lanevm.jit(function), Model(), importlib.import_module(__name__)
    monkeypatch.setattr(module, "TABLE", np.ones(3))
    monkeypatch.setattr(module, "OPTIONS", {"power": 1, "steps": [1, 2]})
    changes = [
        *(functools.partial(monkeypatch.setattr, module, "RATE", rate) for rate in (2.0, 3.0, -0.0, 4, np.float32(5))),
        lambda: TABLE.fill(2),
        lambda: monkeypatch.setattr(module, "TABLE", np.arange(3)),
        lambda: OPTIONS.update(power=2),
        lambda: OPTIONS["steps"].append(7),
        lambda: monkeypatch.setattr(helper, "__defaults__", (5,)),
        lambda: monkeypatch.setattr(helper, "__code__", (lambda x, shift: x - shift).__code__),
        lambda: monkeypatch.setattr(module, "helper", np.sqrt),
        lambda: monkeypatch.setattr(module, "sum", max, raising=False),
        lambda: monkeypatch.setattr(np, "exp", lambda x: x),
        lambda: model.weights.fill(3),
        lambda: setattr(model.inner, "on", False),
        lambda: setattr(model, "extra", 1),
        lambda: monkeypatch.setattr(Model, "bias", 9),
        lambda: monkeypatch.setattr(Model, "scale", property(lambda _: 0.5)),
        lambda: monkeypatch.setattr(Model, "__call__", lambda _, x: -x),
    ]
    for change in [lambda: None, *changes]:
        change()
        assert_alike(traced(X, model), function(X, model))


def test_a_number_that_keeps_changing_becomes_an_argument():
    rate = 0.0
    traced = lanevm.jit(lambda x: x * rate)
    for rate in (1.0, 2.0):
        assert traced(X)[0] == rate
    before = lanevm._native.compilations()
    for rate in (3.0, 4.0):
        assert traced(X)[0] == rate
    assert lanevm._native.compilations() == before


def test_equal_values_of_other_types_are_told_apart():
    Options = dataclasses.make_dataclass("Options", ["k"], frozen=True)

    def function(x, options, k):
        return x * options.k, 1 / (X * k)

    traced = lanevm.jit(function)
    for k in (1, 1.0, True, np.uint8(1), np.float32(1), 0.0, -0.0, 2**40, 1j):
        assert_agrees(function, np.array([200], np.int64), Options(k), k, traced=traced)


def test_attributes_and_items_are_assigned():
    ours, theirs, step = Model(), Model(), lanevm.jit(Model.step)
    for _ in range(4):
        assert_alike(step(ours, X), theirs.step(X))
        assert_alike({**vars(ours), "inner": None}, {**vars(theirs), "inner": None})

    def double(state, other):
        state["u"] = state["u"] * 2
        state["total"] = other["u"].sum()

    traced = lanevm.jit(double)
    assert_agrees(double, {"u": X}, {"u": X + 1}, traced=traced)
    assert_agrees(double, {"u": X}, traced=traced, prepare=lambda state: (state, state))


def accumulate(source, target):
    for i in range(len(source)):
        target[i] += source[i]
    return source is target


@pytest.mark.parametrize(
    "prepare",
    [
        lambda m: (m[0], m[1]),
        lambda m: (m, m),
        lambda m: (m[:-1], m[1:]),
        lambda m: (m.T[::-1], m.T),
        lambda m: (m[:, 0], m[:, 1]),
    ],
)
def test_arguments_may_share_their_memory(prepare):
    traced = lanevm.jit(accumulate)
    for make in (lambda m: tuple(own.copy() for own in prepare(m)), prepare):
        assert_agrees(accumulate, M, traced=traced, prepare=make)


@pytest.mark.parametrize(
    "function",
    [
        lambda m: (
            m.T.reshape(-1),
            m[:, ::2].reshape(3, 2, 1),
            m[:, :2].ravel(),
            m[1:].ravel(),
            m.diagonal(),
            m[1, ..., 2],
        ),
        lambda m: (TABLE, TABLE[1:], OPTIONS["steps"] is OPTIONS["steps"]),
    ],
)
def test_returned_views_share_memory_as_numpy_s_do(function):
    for m in (M, np.asfortranarray(M)):
        assert_agrees(function, m)


def test_an_array_of_rank_0_is_changed_in_place():
    def count(total, x):
        first = x[..., 0]
        x += 1
        total += first
        return total

    assert_agrees(count, np.array(1.0), X)


def test_a_long_list_of_numbers_is_one_argument():
    def function(values):
        return np.asarray(values).sum() + values[3], len(values), isinstance(values, list), values[-1]

    assert_agrees(function, [0.5 * k for k in range(100_000)])


def test_a_file_that_has_changed_since_its_import_is_not_believed(tmp_path, monkeypatch):
    file = tmp_path / "edited.py"
    file.write_text("def f(x):\n    y = x + 1\n    return y\n")
    monkeypatch.syspath_prepend(tmp_path)
    function = importlib.import_module("edited").f
    file.write_text("def f(x):\n    y = x - 1\n    return y\n")
    assert_agrees(function, X)


def test_a_function_without_source_needs_none_without_branches_on_data():
    assert_agrees(without_source("lambda x, n: [x / float(x.max()) ** k for k in range(n)] if n > 1 else x"), X, 2)
    with pytest.raises(lanevm.TraceError, match="source"):
        lanevm.jit(without_source("lambda x: x if x.sum() > 0 else -x"))(X)


def test_identity_holds_without_source():
    marker = Model()
    function = without_source("lambda marker: lambda own, v: (own is marker, (v > 0) is False)")(marker)
    traced = lanevm.jit(function)
    for own, v in [(marker, 1.0), (Model(), 1.0), (marker, 1.0), (marker, -1.0)]:
        assert traced(own, v) == function(own, v)


def test_an_object_from_outside_that_data_chooses_is_returned_as_it_is():
    traced, one, other = lanevm.jit(lambda t, p, q: p if t > 0 else q), [1.0], Model()
    assert traced(1.0, one, other) is one and traced(-1.0, one, other) is other


def swallows(x):
    try:
        return np.linalg.svd(x[None])[1]
    except BaseException:  # noqa: BLE001
        return x


def assigns_a_global(x):
    global RATE
    RATE = x.sum()


def appends_in_a_branch(x):
    found = []
    for value in x:
        if value > 1:
            found.append(value)
    return found


def counts_in_a_branch(x, state={"n": 0}):  # noqa: B006
    if x[0] > 0:
        state["n"] += 1


def takes_from_an_iterator(x):
    values = iter([1, 2])
    return next(values) if x[0] > 5 else 0, next(values)


def recurses(x):
    return x if x[0] > 100 else recurses(2 * x)


def changes_a_layout_that_is_numpy_s_choice(x):
    y = np.outer(x, x).T * 2
    y.ravel()[0] = 1


@pytest.mark.parametrize(
    ("function", "argument", "words"),
    [
        (swallows, X, "`linalg.svd` is not supported"),
        (lambda x: x + np.random.normal(), X, "hidden state"),
        (lambda x: x + np.random.default_rng(0).normal(), X, "hidden state"),
        (lambda x: x + random.random(), X, "hidden state"),
        (lambda x: x + time.time(), X, "not written in Python"),
        (lambda x: print(x), X, "`print` has an effect"),
        (lambda x: LOGGER.error("x"), X, "logger"),
        (lambda x: x.std(), pd.Series(X), "Series"),
        (lambda x: x * x, np.ma.array(X), "MaskedArray"),
        (lambda x: x + x, np.array(["a"]), "dtype <U1"),
        (lambda x: x.base, X, "`base`"),
        (lambda x: LOG.append(x), X, "a list from outside"),
        (assigns_a_global, X, "global variable"),
        (appends_in_a_branch, X, "changes inside a branch"),
        (counts_in_a_branch, X, "changes inside a branch"),
        (takes_from_an_iterator, X, "changes inside a branch"),
        (recurses, X, "deep"),
        (changes_a_layout_that_is_numpy_s_choice, X, "a view or a copy"),
    ],
)
def test_what_cannot_be_traced_is_named_with_its_place(function, argument, words):
    with pytest.raises(lanevm.TraceError, match=rf"test_jit_outside\.py:\d+: .*{words}") as caught:
        lanevm.jit(function)(argument)
    assert caught.value.line and (RATE, LOG) == (1.0, [])


def test_objects_with_a_meaning_of_their_own_may_become_arrays():
    assert_agrees(lambda x: (np.asarray(x).std(), isinstance(x, pd.Series), LOGGER.debug("%s", x)), pd.Series(X))


def test_evaluate_takes_columns_but_no_indexes_that_differ():
    table = pd.DataFrame({"a": X, "b": -X}, list("xyz"))
    assert_alike(lanevm.evaluate("a - b", **table, unused=table.a[::-1]), 2 * X)
    with pytest.raises(lanevm.ArgumentError, match="indexes of `a` and `b`"):
        lanevm.evaluate("a - b", a=table.a, b=table.b[::-1])


class Diverged(ArithmeticError):
    def __init__(self, step):
        super().__init__(f"at step {step}")


def fails(x, case):
    if case == 0 and x.sum() > 0:
        raise Diverged(3)
    if case == 1:
        return x[3]
    if case == 2:
        return 1 / float(x[0] - 1)
    if case == 3:
        with np.errstate(divide="raise"):
            return 1 / (x - 1)
    if case == 4:
        return {}["key"]
    assert x[0] < 0, "positive"


@pytest.mark.parametrize(
    ("case", "kind"),
    [*enumerate([Diverged, IndexError, ZeroDivisionError, FloatingPointError, KeyError, AssertionError])],
)
def test_an_exception_has_python_s_class_and_line(case, kind):
    with pytest.raises(kind) as theirs:
        fails(X, case)
    with pytest.raises(kind, match="test_jit_outside") as ours:
        lanevm.jit(fails)(X, case)
    for error in (ours.value, pickle.loads(pickle.dumps(ours.value))):
        assert isinstance(error, lanevm.Error) and isinstance(error, kind)
        assert error.line == theirs.traceback[-1].lineno + 1


def test_the_caller_s_error_state_counts():
    traced = lanevm.jit(lambda x: 1 / x)
    assert traced(0 * X)[0] == np.inf
    with np.errstate(divide="raise"), pytest.raises(FloatingPointError):
        traced(0 * X)


def test_a_mistake_in_shapes_names_both():
    with pytest.raises(lanevm.ShapeError, match=r"\[3, 4\] and \[3, 4\].*test_jit_outside\.py:\d+$"):
        lanevm.jit(lambda x: x @ x)(M)


def test_two_views_of_a_constant_array_are_not_returned_as_copies():
    def views(x, *, copies):
        grid = np.ones((3, 3))
        row = grid[{1.0: 2}[grid[0, 0]]]
        return x + 1, grid, row.copy() if copies else row

    assert_agrees(views, X, copies=True)
    with pytest.raises(lanevm.TraceError):
        lanevm.jit(views)(X, copies=False)
