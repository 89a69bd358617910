"""The steps of `training` in JAX: each is one function under `jit`, which is given the weights' and states' memory."""

from collections.abc import Callable
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import training
from jax import Array, lax
from variants import EPSILON, Variant

Arrays = dict[str, Array]
# For each weight, the arrays that an optimizer keeps.
States = dict[str, tuple[Array, ...]]
Update = Callable[[Array, Array, tuple[Array, ...], Array], tuple[Array, tuple[Array, ...]]]

CHANNELS_LAST = ("NHWC", "HWIO", "NHWC")


def sgd(weight: Array, gradient: Array, state: tuple[Array, ...], _: Array) -> tuple[Array, tuple[Array, ...]]:
    buffer = training.MOMENTUM * state[0] + gradient
    return weight - 1e-3 * buffer, (buffer,)


def adam(weight: Array, gradient: Array, state: tuple[Array, ...], number: Array) -> tuple[Array, tuple[Array, ...]]:
    mean, square = 0.9 * state[0] + 0.1 * gradient, 0.999 * state[1] + 0.001 * gradient * gradient
    size, scale = 1e-3 / (1 - 0.9**number), lax.rsqrt(1 - 0.999**number)
    return weight - size * mean / (jnp.sqrt(square) * scale + 1e-8), (mean, square)


def rmsprop(weight: Array, gradient: Array, state: tuple[Array, ...], _: Array) -> tuple[Array, tuple[Array, ...]]:
    square = 0.99 * state[0] + 0.01 * gradient * gradient
    return weight - 1e-2 * gradient / (jnp.sqrt(square) + 1e-8), (square,)


# Each with the number of arrays that it keeps for a weight.
OPTIMIZERS: dict[str, tuple[Update, int]] = {
    "sgd": (sgd, 1),
    "adam": (adam, 2),
    "adamw": (lambda weight, *rest: adam(weight * (1 - 1e-5), *rest), 2),
    "rmsprop": (rmsprop, 1),
}


@jax.custom_jvp
def surprise(p: Array, target: Array) -> Array:
    """Binary cross-entropy with PyTorch's bounds on the value and on the slope."""
    return -(target * jnp.maximum(jnp.log(p), -100) + (1 - target) * jnp.maximum(jnp.log1p(-p), -100))


surprise.defjvps(lambda move, _, p, target: move * (p - target) / jnp.maximum(p * (1 - p), 1e-12), None)


class Layers:
    """Images are turned to have their channels last for each operation. XLA cancels those turns."""

    relu, leaky_relu = staticmethod(jax.nn.relu), staticmethod(jax.nn.leaky_relu)
    sigmoid, tanh, exp = staticmethod(jax.nn.sigmoid), staticmethod(jnp.tanh), staticmethod(jnp.exp)
    add, reshape, full_like = staticmethod(jnp.add), staticmethod(jnp.reshape), staticmethod(jnp.full_like)

    def __init__(self, arrays: Arrays, by_reshape: bool, prefix: str = "") -> None:
        self.arrays, self.by_reshape, self.prefix = arrays, by_reshape, prefix

    def within(self, prefix: str) -> "Layers":
        return Layers(self.arrays, self.by_reshape, prefix)

    def own(self, scope: str, name: str = "weight") -> Array:
        return self.arrays.get(f"{self.prefix}{scope}.{name}", jnp.float32(0))

    def input(self, name: str) -> Array:
        return self.arrays[name]

    def constant(self, compute: Callable[[], Array]) -> Array:
        return lax.stop_gradient(compute())

    def linear(self, x: Array, scope: str) -> Array:
        return x @ self.own(scope).T + self.own(scope, "bias")

    def embedding(self, x: Array, scope: str) -> Array:
        return self.own(scope)[x]

    def rows(self, scope: str, first: int, count: int) -> Array:
        return self.own(scope)[first : first + count]

    def standardised(self, x: Array, scope: str, axes: tuple[int, ...]) -> Array:
        scale = lax.rsqrt(x.var(axes, keepdims=True) + EPSILON)
        return (x - x.mean(axes, keepdims=True)) * scale * self.own(scope) + self.own(scope, "bias")

    def finished(self, x: Array, scope: str, norm: str | None) -> Array:
        x = x + self.own(scope, "bias")
        if norm:
            for name, sample in [("running_mean", x.mean((0, 1, 2))), ("running_var", x.var((0, 1, 2), ddof=1))]:
                self.arrays[f"{self.prefix}{norm}.{name}"] = 0.9 * self.own(norm, name) + 0.1 * sample
            x = self.standardised(x, norm, (0, 1, 2))
        return x.transpose(0, 3, 1, 2)

    def conv(self, x: Array, scope: str, norm: str | None = None, stride: int = 1, padding: int = 0) -> Array:
        x, weight = x.transpose(0, 2, 3, 1), self.own(scope).transpose(2, 3, 1, 0)
        y = lax.conv_general_dilated(x, weight, (stride,) * 2, [(padding,) * 2] * 2, dimension_numbers=CHANNELS_LAST)
        return self.finished(y, scope, norm)

    def conv_transpose(self, x: Array, scope: str, norm: str | None = None, *, stride: int, padding: int) -> Array:
        x, weight = x.transpose(0, 2, 3, 1), self.own(scope).transpose(2, 3, 0, 1)[::-1, ::-1]
        widths = [(len(weight) - 1 - padding,) * 2] * 2
        y = lax.conv_general_dilated(x, weight, (1, 1), widths, (stride,) * 2, dimension_numbers=CHANNELS_LAST)
        return self.finished(y, scope, norm)

    def halve(self, x: Array) -> Array:
        x = x.transpose(0, 2, 3, 1)
        if self.by_reshape:
            batch, height, width, channels = x.shape
            x = x.reshape(batch, height // 2, 2, width // 2, 2, channels).max((2, 4))
        else:
            x = lax.reduce_window(x, -jnp.inf, lax.max, (1, 2, 2, 1), (1, 2, 2, 1), "VALID")
        return x.transpose(0, 3, 1, 2)

    def transformer_block(self, x: Array, scope: str, heads: int) -> Array:
        projected = x @ self.own(scope, "self_attn.in_proj_weight").T + self.own(scope, "self_attn.in_proj_bias")
        q, k, v = (part.reshape(*x.shape[:2], heads, -1) for part in jnp.split(projected, 3, -1))
        mixed = jax.nn.dot_product_attention(q, k, v).reshape(x.shape)
        x = self.standardised(x + self.linear(mixed, f"{scope}.self_attn.out_proj"), f"{scope}.norm1", (2,))
        wide = jax.nn.gelu(self.linear(x, f"{scope}.linear1"), approximate=False)
        return self.standardised(x + self.linear(wide, f"{scope}.linear2"), f"{scope}.norm2", (2,))

    def cross_entropy(self, logits: Array, labels: Array) -> Array:
        return -jnp.take_along_axis(jax.nn.log_softmax(logits), labels[:, None], 1).mean()

    def binary_cross_entropy(self, p: Array, target: Array) -> Array:
        return surprise(p, target).sum()


def stepping(
    first: dict[str, np.ndarray], optimizer: str, parts: list[Callable[[Arrays], tuple[Arrays, Arrays]]]
) -> Variant:
    """Each of `parts` gives the gradients of some weights, and the new values of the running averages."""
    update, count = OPTIMIZERS[optimizer]
    inputs = {name: jnp.array(x) for name, x in first.items() if name in training.INPUTS}
    weights = {name: jnp.array(x) for name, x in first.items() if name not in training.INPUTS}
    states = {name: tuple(jnp.zeros_like(x) for _ in range(count)) for name, x in weights.items()}
    carried = weights, states, jnp.float32(1)

    @partial(jax.jit, donate_argnums=(0, 1, 2))
    def compiled(weights: Arrays, states: States, number: Array, inputs: Arrays) -> tuple[Arrays, States, Array]:
        for part in parts:
            gradients, averages = part(weights | inputs)
            weights |= averages
            for name, gradient in gradients.items():
                weights[name], states[name] = update(weights[name], gradient, states[name], number)
        return weights, states, number + 1

    def step() -> None:
        nonlocal carried
        carried = compiled(*carried, inputs)

    return training.variant(first, step, lambda: carried[0], lambda: jax.block_until_ready(carried))


def steps(losses: training.Step, arrays: dict[str, np.ndarray], _: np.ndarray) -> list[Variant]:
    """Pooling runs both as a reduction over windows and over a reshaped array."""

    def part(prefix: str, loss: training.Loss, by_reshape: bool, given: Arrays) -> tuple[Arrays, Arrays]:
        def of(trained: Arrays) -> tuple[Array, Arrays]:
            layers = Layers(given | trained, by_reshape)
            return loss(layers), {name: x for name, x in layers.arrays.items() if ".running_" in name}

        own = {name: x for name, x in given.items() if name.startswith(prefix) and training.is_trained(name)}
        return jax.grad(of, has_aux=True)(own)

    ways = [False, True][: 2 if "conv1.weight" in arrays else 1]
    return [stepping(arrays, "adam", [partial(part, *own, by_reshape) for own in losses]) for by_reshape in ways]


def updates(name: str, arrays: dict[str, np.ndarray], _: np.ndarray) -> list[Variant]:
    return [stepping(arrays, name, [lambda given: ({"fed": given["x"]}, {})])]
