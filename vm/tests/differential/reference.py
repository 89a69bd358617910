"""The names that an expression may use, as NumPy and SciPy compute them."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import special


def in_floats(function: Callable[..., Any]) -> Callable[..., np.ndarray]:
    """`function`, computed in float64 and given the type that `exp` has."""

    def typed(x: np.ndarray, *arguments: Any, **keywords: Any) -> np.ndarray:
        dtype = np.exp(np.zeros(0, x.dtype)).dtype
        return np.asarray(function(x.astype(np.float64), *arguments, **keywords)).astype(dtype)

    return typed


def gelu(x: np.ndarray, approximate: str = "none") -> np.ndarray:
    if approximate == "tanh":
        return x * special.expit(2 * np.sqrt(2 / np.pi) * (x + 0.044715 * x**3))
    return x * 0.5 * special.erfc(-x / np.sqrt(2))


def logsumexp(x: np.ndarray, axis: Any = None, keepdims: bool = False) -> np.ndarray:
    return np.logaddexp.reduce(x, axis=axis, keepdims=keepdims)


def log_softmax(x: np.ndarray, axis: Any = -1) -> np.ndarray:
    shifted = x - x.max(axis, keepdims=True, initial=-np.inf)
    return shifted - np.log(np.exp(shifted).sum(axis, keepdims=True))


def topk(x: np.ndarray, k: int, axis: int = -1, largest: bool = True) -> tuple[np.ndarray, np.ndarray]:
    length = x.shape[axis]
    if not 0 <= k <= length:
        raise ValueError(k)
    falling = length - 1 - np.flip(np.argsort(np.flip(x, axis), axis, stable=True), axis)
    indices = np.take(falling if largest else np.argsort(x, axis, stable=True), np.arange(k), axis)
    return np.take_along_axis(x, indices, axis), indices


def bfloat16(x: np.ndarray) -> np.ndarray:
    """A float32 array rounded to bfloat16, and kept as float32."""
    bits = x.view(np.uint32).astype(np.uint64)
    rounded = np.asarray((bits + 0x7FFF + (bits >> 16 & 1)) >> 16 << 16).astype(np.uint32).view(np.float32)
    return np.where(np.isnan(x), x, rounded)


FLOAT_FUNCTIONS: dict[str, Callable[..., Any]] = {
    "erf": special.erf,
    "erfc": special.erfc,
    "rsqrt": lambda x: 1 / np.sqrt(x),
    "sigmoid": lambda x: np.exp(-np.logaddexp(0, -x)),
    "silu": lambda x: x * special.expit(x),
    "gelu": gelu,
    "softplus": lambda x: np.logaddexp(x, 0),
    "softmax": lambda x, axis=-1: np.exp(log_softmax(x, axis)),
    "log_softmax": log_softmax,
    "logsumexp": logsumexp,
}
NAMES: dict[str, Any] = {
    **{name: getattr(np, name) for name in np.__all__},
    **{name: in_floats(function) for name, function in FLOAT_FUNCTIONS.items()},
    "np": np,
    "relu": lambda x: np.maximum(x, x.dtype.type(0)),
    "leaky_relu": lambda x, negative_slope=0.01: np.where(x < 0, x * negative_slope, x),
    "elu": lambda x, alpha=1.0: np.where(x > 0, x, alpha * np.expm1(x * 1.0)),
    "topk": topk,
    "bfloat16": bfloat16,
}
