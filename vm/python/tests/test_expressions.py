"""Expressions that move elements about, against NumPy: by rows, by whole borders, and into memory that is not cleared."""

from typing import Any

import lanevm
import numpy as np
import pytest

IMAGES = [
    "a[1:-1, 1:-1]",
    "a[1:, 1:] + a[:-1, :-1]",
    "a[::2, 2:]",
    "a[1:] * a[0]",
    "a[1:, :, :1] + a[1:]",
    "diff(a, axis=0)",
    "roll(a, 2, 1)",
    "roll(a, (1, -2), (0, 1))",
    "concatenate((a, a[:1], a[::-1]))",
    "concatenate((a[:, :1], a, a[:, ::-1]), 1)",
    "concatenate((a, a), 1) + concatenate((a, a)).reshape(len(a), 2 * a.shape[1], a.shape[2])",
    "stack((a, a + 1), 1)",
    "a.reshape(-1, 1, a.shape[2]) * 2",
    "a.ravel().reshape(a.shape[::-1]) + 1",
    "a[a.sum((1, 2)) % 2 == 0]",
    "a[a[:, :, 0] > 100]",
    "a[arange(len(a))[::-1] // 2, 1:]",
    "a[:, arange(a.shape[1])[::-1] // 2]",
    "a[1:] - a[1:].max((1, 2), keepdims=True)",
    "cumsum(a[1:], 1)",
    "tile(a[0], (9, 5))",
    "a.repeat(3, 2).repeat(len(a), 1) + 1",
    "a[..., [1, -1, 0]]",
    "a[::-1, None, 1:, [0, 0]]",
    "a[0, :, [1, 0]]",
    "(a + 1j)[a > 100]",
    "(a - 1j * a)[a[:, 0, 0] > 100]",
    "diag(a[0, :, 0], -2) + diag(a[0, :, 1], 2)",
    *[f"pad(a, ((1, 2), (2, 3), (0, 0)), '{mode}')" for mode in ("constant", "edge", "reflect", "wrap")],
    *[f"pad(a, ((9, 0), (11, 30), (0, 0)), '{mode}')" for mode in ("edge", "reflect", "symmetric", "wrap")],
]


def agree(text: str, **values: Any) -> None:
    expected = eval(text, vars(np) | values)
    for engine in ("interpreter", "auto"):
        np.testing.assert_array_equal(lanevm.evaluate(text, engine=engine, **values), expected, strict=True)


@pytest.mark.parametrize("text", IMAGES)
def test_whole_rows_move_as_their_pixels_do(text: str) -> None:
    random = np.random.default_rng(0)
    for shape, dtype in [
        ((6, 41, 3), "u1"),
        ((2, 2, 2), "u1"),
        ((1, 5, 3), "u1"),
        ((5, 1, 6), "u1"),
        ((19, 21, 5), "i4"),
    ]:
        a = random.integers(0, 256, shape).astype(dtype)
        agree(text, a=a)
    agree(text, a=np.asfortranarray(a))


@pytest.mark.parametrize("mode", ["edge", "reflect", "symmetric", "wrap"])
def test_a_border_may_be_narrower_or_wider_than_its_array(mode: str) -> None:
    for length in (1, 2, 9, 10, 11, 50):
        for before, after in [(0, 9), (10, 0), (9, 11), (49, 50), (51, 123)]:
            agree(f"pad(x, (i, j), '{mode}')", x=np.arange(length), i=before, j=after)


@pytest.mark.parametrize(
    "statement",
    [
        "y[p] = x[p]",
        "y[p] *= -2",
        "y[p] += x[p] / 4 - y.max()",
        "y[p] = x.T[p] * x[p]",
        "y[p] = x[p.T]",
        "y[p] = x[p][::-1]",
        "y[p] = x.ravel()[p.ravel()]",
        "y[p] = int8(x[p]) << 1",
    ],
)
def test_masked_elements_are_assigned_from_masked_ones(statement: str) -> None:
    x, y = np.random.default_rng(0).integers(-50, 50, (2, 9, 9)).astype("f4")
    found = lanevm.evaluate(statement, x=x, y=y, p=x > 0)["y"]
    exec(statement, vars(np) | {"x": x, "y": y, "p": x > 0})  # noqa: S102 (the text is the test's own)
    np.testing.assert_array_equal(found, y, strict=True)


@pytest.mark.parametrize(
    "text",
    [
        "x[p] * 2 + y[p]",
        "x[p] * x[p] - y.max()",
        "x[p] - x[p].min()",
        "x[p] + y[p.T]",
        "where(x[p] > y[p], x[p], 0)",
        "abs(x[p] - y[p]).max()",
        "y[p].min()",
        "(y[p] < 2).sum()",
        "(x[p] > 0).all()",
        "int8(y[p]).prod()",
        "x[p][y[p] > 0] + 1",
    ],
)
def test_work_on_masked_elements_sees_no_others(text: str) -> None:
    x, y = np.random.default_rng(0).integers(-50, 50, (2, 40, 40)).astype("f4")
    agree(text, x=x, y=np.where(x > 0, y, np.nan) if "p.T" not in text else y, p=x > 0)


def test_elements_outside_a_mask_add_nothing_to_a_gradient() -> None:
    x = np.array([1.0, np.inf, 3.0, np.nan])
    for value, expected in [("2 * x[_p]", [2, 0, 2, 0]), ("x[_p] * x[_p]", [2, 0, 6, 0])]:
        text = f"_p = isfinite(x); _y = zeros(4); _y[_p] = {value}; grad(sum(_y), x)"
        assert lanevm.evaluate(text, x=x).tolist() == expected


def test_a_call_like_a_recent_one_gets_its_own_kernel() -> None:
    x = np.arange(24).reshape(4, 6)
    for _ in range(2):
        for values in [x, x.T, x.astype("f4"), x[:1], x[:, ::2]]:
            for axis in (0, 1, np.array(0), np.array(1)):
                agree("x.sum(axis)", x=values, axis=axis)
        agree("first - second", first=x, second=1)
        agree("first - second", second=x, first=1)


def test_a_large_result_has_nothing_of_the_one_before() -> None:
    n = 5_000_000
    kept = lanevm.evaluate("full(n, 1)", n=n)
    for text, total in [
        ("full(n, 2)", 2 * n),
        ("full(n, 3)", 3 * n),
        ("arange(n)[arange(n) < 3]", 3),
        ("zeros(n, int)", 0),
    ]:
        assert lanevm.evaluate(text, n=n).sum() == total
    assert kept.sum() == n


@pytest.mark.parametrize(
    "text",
    ["F * 2", "M.T + 1", "F + M.T", "F + M.T.copy()[:, :1]", "F - F.mean(0)", "F[::2] > 3", "T.transpose(2, 0, 1) + 1"],
)
def test_element_wise_work_keeps_the_order_of_its_operands(text):
    M = np.arange(42.0).reshape(6, 7)
    values = {"M": M, "F": np.asfortranarray(M.T[::-1]), "T": np.arange(210).reshape(5, 6, 7)}
    wanted = eval(text, values.copy())
    found = lanevm.evaluate(text, **values)
    assert np.array_equal(found, wanted)
    assert found.strides == wanted.strides
    assert np.array_equal(lanevm.evaluate(text, out=np.empty(wanted.shape, wanted.dtype), **values), wanted)


@pytest.mark.parametrize("text", ["F + M", "M.T.copy()", "F.cumsum(0)"])
def test_other_results_are_row_major(text):
    values = {"M": np.arange(36.0).reshape(6, 6), "F": np.arange(36.0).reshape(6, 6).T}
    found = lanevm.evaluate(text, **values)
    assert found.flags.c_contiguous
    assert np.array_equal(found, eval(text, values))
