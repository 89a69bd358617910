"""Gradients of traced functions, against their formulas."""

import math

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


def finite_differences(function, x):
    steps = 1e-6 * np.eye(x.size).reshape(-1, *x.shape)
    columns = np.array([(function(x + step) - function(x - step)) / 2e-6 for step in steps])
    return np.moveaxis(columns, 0, -1).reshape(columns.shape[1:] + x.shape)


def diffuses(x, steps=3):
    u = x.copy()
    for _ in range(steps):
        u[1:-1] += 0.1 * np.tanh(u[2:] - u[:-2])
        u.ravel()[::5] *= x[0, 1]
    for row in range(len(u)):
        u[row, 0] = u[row, 1] ** 2
    u[u < 0] = 0.5
    return u[u[:, 1].argmax()] * x[[0, 2]].sum() + x[x > 0].mean() if steps > 1 else x


def test_gradients_pass_through_updates_and_loops():
    x = X.astype(float) + 0.01
    value, gradient = lanevm.value_and_grad(lambda x, steps: diffuses(x, steps).sum())(x, 2)
    assert value == pytest.approx(diffuses(x, 2).sum())
    assert_allclose(gradient, finite_differences(lambda x: diffuses(x, 2).sum(), x), atol=1e-6)
    assert_allclose(lanevm.jacobian(diffuses)(x), finite_differences(diffuses, x), atol=1e-6)


def test_python_s_own_functions_have_gradients():
    assert lanevm.grad(lambda a: math.sin(float(a)))(0.5) == pytest.approx(math.cos(0.5))
    assert lanevm.grad(lambda x: sum(x) + x[0].item())(X[0]).tolist() == [2, 1, 1]


def test_other_results_go_along():
    (value, extra), gradient = lanevm.value_and_grad(lambda x: (x @ x, {"half": x / 2}), has_aux=True)(X[0])
    assert_allclose([value, *extra["half"], *gradient], [X[0] @ X[0], *X[0] / 2, *X[0] * 2], rtol=1e-6)


def test_jacobians_of_nests_and_hessians():
    x = np.array([1.0, 2.0])
    by_x, by_k = lanevm.jacobian(lambda x, k: {"scaled": k * x}, (0, 1))(x, 3.0)["scaled"]
    assert (by_x.tolist(), by_k.tolist()) == ([[3, 0], [0, 3]], [1, 2])
    hessian = lanevm.jacobian(lanevm.grad(lambda x: x[0] ** 2 * x[1]))
    assert (
        hessian(x).tolist()
        == lanevm.jacobian(lanevm.jacobian(lambda x: x[0] ** 2 * x[1]))(x).tolist()
        == [[4, 2], [2, 0]]
    )


def test_a_descent_loops_over_a_gradient():
    @lanevm.jit
    def descend(w, target):
        while abs(slope := lanevm.grad(lambda w: ((w - target) ** 2).sum())(w)).max() > 1e-9:
            w = w - 0.25 * slope
        return w

    assert_allclose(descend(np.zeros(3), X[0].astype(float)), X[0], atol=1e-8)


def test_a_branch_on_data_has_no_gradient():
    with pytest.raises(lanevm.TraceError, match=r"np\.where"):
        lanevm.grad(lambda x: x.sum() if x[0, 0] > 0 else x.max())(X)
