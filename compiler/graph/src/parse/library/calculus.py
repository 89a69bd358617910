"""Derivatives and integrals of samples, and values of polynomials."""

from typing import Any

import numpy as np
from lanevm import prange


def gradient(f: Any, *varargs: Any, axis: Any = None, edge_order: int = 1) -> Any:
    f = np.asarray(f)
    f = f.astype(np.float64) if f.dtype.kind in "iu" else f
    axes = tuple(range(f.ndim)) if axis is None else tuple(axis) if isinstance(axis, (tuple, list)) else (axis,)
    # This fails for an axis that is out of range or repeated.
    np.moveaxis(f.real, axes, axes)
    is_shared = len(varargs) == 1 and np.ndim(varargs[0]) == 0
    spacings = (1.0,) * len(axes) if len(varargs) == 0 else varargs * len(axes) if is_shared else varargs
    if len(spacings) != len(axes):
        raise TypeError("gradient: give one spacing for all axes, or one for each")
    if edge_order not in (1, 2):
        raise ValueError("gradient: `edge_order` must be 1 or 2")
    slopes: Any = ()
    for at in tuple(range(len(axes))):
        slopes = (*slopes, _derivative(f, spacings[at], axes[at], edge_order))
    return slopes[0] if len(axes) == 1 else slopes


def _derivative(f: Any, spacing: Any, axis: int, edge_order: int) -> Any:
    y = np.moveaxis(f, axis, -1)
    if y.shape[-1] <= edge_order:
        raise ValueError("gradient: an axis needs more than `edge_order` elements")
    result = np.empty(f.shape, f.dtype)
    slope = np.moveaxis(result, axis, -1)
    if np.ndim(spacing) == 0:
        slope[..., 1:-1] = (y[..., 2:] - y[..., :-2]) / (2.0 * spacing)
        first = second = last = before_last = spacing
    else:
        x = np.asarray(spacing)
        if x.shape != y.shape[-1:]:
            raise ValueError("gradient: coordinates must be a vector as long as their axis")
        steps = np.diff(x.astype(np.float64) if x.dtype.kind in "iu" else x)
        if (steps == steps[0]).all():
            slope[..., 1:-1] = (y[..., 2:] - y[..., :-2]) / (2.0 * steps[0])
        else:
            a, b = steps[:-1], steps[1:]
            slope[..., 1:-1] = (
                -b / (a * (a + b)) * y[..., :-2] + (b - a) / (a * b) * y[..., 1:-1] + a / (b * (a + b)) * y[..., 2:]
            )
        first, second, last, before_last = steps[0], steps[1 % len(steps)], steps[-1], steps[len(steps) - 2]
    if edge_order == 1:
        slope[..., 0], slope[..., -1] = (y[..., 1] - y[..., 0]) / first, (y[..., -1] - y[..., -2]) / last
    else:
        slope[..., 0] = _slope_at_end(y[..., 0], y[..., 1], y[..., 2], first, second)
        slope[..., -1] = -_slope_at_end(y[..., -1], y[..., -2], y[..., -3], last, before_last)
    return result


def _slope_at_end(y0: Any, y1: Any, y2: Any, near: Any, far: Any) -> Any:
    """The slope at `y0` of the parabola through three samples, which are `near` and then `far` apart."""
    share = near / (1.0 * near + far)
    return -(1 + share) / near * y0 + 1 / (near * (1 - share)) * y1 - share / far * y2


def trapezoid(y: Any, x: Any = None, dx: Any = 1.0, axis: int = -1) -> Any:
    y = np.asarray(y)
    if x is not None and np.ndim(x) != 1:
        dx = np.diff(np.asarray(x), axis=axis)
    elif x is not None:
        dx = np.moveaxis(np.diff(np.asarray(x)).reshape((1,) * (y.ndim - 1) + (-1,)), -1, axis)
    lines = np.moveaxis(y, axis, -1)
    return (dx * np.moveaxis(lines[..., 1:] + lines[..., :-1], -1, axis) / 2.0).sum(axis)


def polyval(p: Any, x: Any) -> Any:
    p, x = np.asarray(p), np.asarray(x)
    if p.ndim == 0:
        raise TypeError("polyval: the coefficients must be a sequence")
    common = np.result_type(p, x)
    if p.ndim > 1 or x.ndim == 0:
        return _horner(p, x, np.zeros(p.shape[1:], common) * np.zeros_like(x))
    points = x.ravel()
    values = np.empty(len(points), common)
    for i in prange(len(points)):
        values[i] = _horner(p, points[i], common.type(0))
    return values.reshape(x.shape)


def _horner(p: Any, x: Any, value: Any) -> Any:
    for coefficient in p:
        value = value * x + coefficient
    return value
