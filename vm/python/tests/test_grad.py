"""Gradients of traced functions, against their formulas."""

import lanevm
import numpy as np
import pytest
from numpy.testing import assert_allclose

X = np.linspace(-1, 2, 12, dtype=np.float32).reshape(4, 3)


def test_an_array_a_number_and_second_derivatives():
    assert_allclose(lanevm.grad(lambda x: np.tanh(x).sum())(X), 1 - np.tanh(X) ** 2, rtol=1e-5, strict=True)
    assert lanevm.grad(lambda x: x**3)(2.0) == 12
    assert lanevm.grad(lanevm.grad(lanevm.jit(lambda x: x**3)))(3.0) == 18
    assert lanevm.grad(lambda k, x: (k * x).sum())(2.0, X) == pytest.approx(X.sum())
    assert lanevm.grad(lambda x: 1.0)(X).tolist() == (0 * X).tolist()


def test_several_arguments_and_nests_of_them():
    def loss(parameters, x):
        return ((x @ parameters["w"] + parameters["b"][0]) ** 2).sum() / 2

    parameters = {"w": np.array([1.0, -2, 3]), "b": [np.array(0.5)]}
    by_parameters, by_x = lanevm.grad(loss, (0, -1))(parameters, X)
    error = X @ parameters["w"] + 0.5
    assert_allclose(by_parameters["w"], error @ X)
    assert_allclose(by_parameters["b"], [error.sum()])
    assert_allclose(by_x, np.outer(error, parameters["w"]).astype(np.float32), rtol=1e-6, strict=True)


def test_inside_a_trace_only_the_argument_varies():
    step = lanevm.jit(lambda x: x - lanevm.grad(lambda y: (x * y * y).sum())(x))
    assert_allclose(step(X), X - 2 * X * X, rtol=1e-6)
    assert lanevm.grad(lambda x: x * lanevm.grad(lambda y: x + y)(x))(5.0) == 1


@pytest.mark.parametrize(
    ("function", "argnums", "argument", "error"),
    [
        (lambda x: x, 0, X, lanevm.ShapeError),
        (lambda x: (x.sum(), x), 0, X, lanevm.ShapeError),
        (lambda x: x * 1.0, 0, 3, lanevm.DTypeError),
        (lambda x: (x * 1.0).sum(), 0, np.arange(3), lanevm.DTypeError),
        (np.sum, 1, X, lanevm.ArgumentError),
    ],
)
def test_what_has_no_gradient_is_refused(function, argnums, argument, error):
    with pytest.raises(error):
        lanevm.grad(function, argnums)(argument)
