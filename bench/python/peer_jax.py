"""JAX on the CPU: each kernel under `jit`, on arrays that it already holds, with the output's memory donated or not."""

from collections.abc import Callable
from functools import partial

import jax
import jax.numpy as jnp
import jax_training
import numpy as np
import training
from jax import Array, lax
from jax.scipy.special import erf
from variants import EPSILON, SOFTENING, SQRT_HALF, ByName, Kernel, Variant, either

VERSION = jax.__version__

# Handing each call to another thread only adds latency when the next call waits for it.
jax.config.update("jax_cpu_enable_async_dispatch", False)

Function = Callable[..., Array]


def donating(function: Function, inputs: list[Array], initial: np.ndarray) -> Variant:
    """`function` takes the output before the inputs, and each call reuses the memory of the last one's result."""
    step, out = jax.jit(function, donate_argnums=0, keep_unused=True), jnp.array(initial)

    def call() -> None:
        nonlocal out
        out = step(out, *inputs)

    return Variant(call, fetch=lambda: np.array(out), wait=lambda: out.block_until_ready())


def jitted(function: Function) -> Kernel:
    def variants(*arrays: np.ndarray) -> list[Variant]:
        inputs = [jax.device_put(array) for array in arrays[:-1]]
        step = jax.jit(function)
        return [
            donating(lambda _, *inputs: function(*inputs), inputs, arrays[-1]),
            Variant(call := lambda: step(*inputs).block_until_ready(), call),
        ]

    return variants


def chain(a: Array, b: Array, c: Array) -> Array:
    return 2 * a + 3 * b * c - jnp.sqrt(jnp.abs(a))


def compile_chain(*arrays: np.ndarray) -> list[Variant]:
    inputs = [jax.device_put(array) for array in arrays[:-1]]

    def call() -> Array:
        # A new function object is traced and compiled anew.
        return jax.jit(lambda a, b, c: chain(a, b, c))(*inputs).block_until_ready()

    return [Variant(call, call)]


def layer_norm(x: Array, gain: Array, bias: Array) -> Array:
    return (x - x.mean(1, keepdims=True)) * lax.rsqrt(x.var(1, keepdims=True) + EPSILON) * gain + bias


def saxpy(a: np.ndarray, x: np.ndarray, y: np.ndarray) -> list[Variant]:
    return [donating(lambda y, a, x: a * x + y, [jax.device_put(a), jax.device_put(x)], y)]


def black_scholes(rate: Array, vol: Array, spot: Array, strike: Array, years: Array) -> Array:
    spread = vol * jnp.sqrt(years)
    d1 = (jnp.log(spot / strike) + (rate + 0.5 * vol * vol) * years) / spread
    p1, p2 = (0.5 + 0.5 * erf(d * SQRT_HALF) for d in (d1, d1 - spread))
    return spot * p1 - strike * jnp.exp(-rate * years) * p2


def blur(image: Array) -> Array:
    h, w = image.shape
    parts = [image[dy : h - 2 + dy, dx : w - 2 + dx].astype(jnp.uint16) for dy in range(3) for dx in range(3)]
    return (sum(parts, jnp.uint16(4)) // 9).astype(jnp.uint8)


def histogram(bins: int, low: Array, high: Array, x: Array) -> Array:
    index = jnp.minimum(((x - low) * (bins / (high - low))).astype(jnp.int32), bins - 1)
    return jnp.zeros(bins, jnp.int32).at[jnp.where((x >= low) & (x < high), index, bins)].add(1, mode="drop")


def mandelbrot(size: int, limit: int, pitch: Array) -> Array:
    axis = jnp.arange(size, dtype=jnp.float32) * pitch

    def point(cr: Array, ci: Array) -> Array:
        return lax.while_loop(
            lambda z: (z[2] < limit) & (z[0] * z[0] + z[1] * z[1] <= 4),
            lambda z: (z[0] * z[0] - z[1] * z[1] + cr, 2 * z[0] * z[1] + ci, z[2] + 1),
            (jnp.float32(0), jnp.float32(0), jnp.int32(0)),
        )[2]

    # A row at a time stays in the cache, and stops when its last point has escaped.
    return lax.map(lambda ci: jax.vmap(point, (0, None))(axis - 2, ci), axis - 1.5)


def stencil(u: Array) -> Array:
    return 0.2 * (u[1:-1, 1:-1] + u[:-2, 1:-1] + u[2:, 1:-1] + u[1:-1, :-2] + u[1:-1, 2:])


def fir(signal: Array, taps: Array) -> Array:
    length = signal.size - taps.size + 1
    return sum((taps[k] * signal[k : k + length] for k in range(taps.size)), jnp.float32(0))


def grey(image: Array) -> Array:
    r, g, b = (image[..., channel].astype(jnp.uint16) for channel in range(3))
    return ((77 * r + 150 * g + 29 * b + 128) >> 8).astype(jnp.uint8)


def nbody(position: Array, mass: Array) -> Array:
    offsets = [axis - axis[:, None] for axis in position.T]
    squared = offsets[0] ** 2 + offsets[1] ** 2 + offsets[2] ** 2 + SOFTENING
    strength = mass / (squared * jnp.sqrt(squared))
    return jnp.stack([(strength * offset).sum(1) for offset in offsets], 1)


def csr(starts: np.ndarray, columns: np.ndarray, values: np.ndarray, x: np.ndarray, out: np.ndarray) -> list[Variant]:
    rows, used = np.repeat(np.arange(out.size, dtype=np.int32), np.diff(starts)), slice(starts[-1])

    def product(rows: Array, columns: Array, values: Array, x: Array) -> Array:
        return jax.ops.segment_sum(values * x[columns], rows, out.size, indices_are_sorted=True)

    return jitted(product)(rows, columns[used], values[used], x, out)


def murmur(keys: Array) -> Array:
    h = jnp.zeros(len(keys), jnp.uint32)
    for word in range(4):
        k = keys[:, word] * jnp.uint32(0xCC9E2D51)
        h ^= (k << 15 | k >> 17) * 0x1B873593
        h = (h << 13 | h >> 19) * 5 + jnp.uint32(0xE6546B64)
    h ^= 16
    h = (h ^ h >> 16) * jnp.uint32(0x85EBCA6B)
    h = (h ^ h >> 13) * jnp.uint32(0xC2B2AE35)
    return h ^ h >> 16


KERNELS: dict[str, Kernel | ByName] = {
    **training.kernels(jax_training.steps, jax_training.updates),
    "add": jitted(jnp.add),
    "sub": jitted(jnp.subtract),
    "mul": jitted(jnp.multiply),
    "div": jitted(jnp.divide),
    "min": jitted(jnp.minimum),
    "max": jitted(jnp.maximum),
    "relu": jitted(jax.nn.relu),
    "exp": jitted(jnp.exp),
    "tanh": jitted(jnp.tanh),
    "sigmoid": jitted(jax.nn.sigmoid),
    "silu": jitted(jax.nn.silu),
    "gelu": jitted(lambda x: x * (0.5 + 0.5 * erf(x * SQRT_HALF))),
    "gelu_tanh": jitted(jax.nn.gelu),
    "add_row": jitted(jnp.add),
    "scale_rows": jitted(jnp.multiply),
    "outer": jitted(jnp.multiply),
    "channels": jitted(lambda x, scale, shift: x * scale + shift),
    "sum": jitted(jnp.sum),
    "amax": jitted(jnp.max),
    "dot": jitted(jnp.dot),
    "row_sum": jitted(lambda x: x.sum(1)),
    "column_sum": jitted(lambda x: x.sum(0)),
    "chain": jitted(chain),
    "compile_chain": compile_chain,
    "polynomial": jitted(lambda x: (((0.5 * x - 1.5) * x + 2) * x - 0.25) * x + 1),
    "softmax": jitted(jax.nn.softmax),
    "layer_norm": jitted(layer_norm),
    "saxpy": saxpy,
    "black_scholes": jitted(black_scholes),
    "blur": jitted(blur),
    "histogram": lambda bins, *rest: jitted(partial(histogram, int(bins)))(*rest),
    "mandelbrot": lambda size, limit, out: jitted(partial(mandelbrot, int(size), int(limit)))(
        np.float32(3 / size), out
    ),
    "matmul": jitted(jnp.matmul),
    "transpose": jitted(jnp.transpose),
    "stencil": jitted(stencil),
    "fir": either(jitted(fir), jitted(jnp.correlate)),
    "grey": jitted(grey),
    "nbody": jitted(nbody),
    "csr": csr,
    "murmur": jitted(murmur),
    "linspace": lambda n, out: jitted(lambda stop: jnp.linspace(-1, stop, int(n)))(np.float32(1), out),
    "eye": lambda n, out: jitted(lambda one: one * jnp.eye(int(n)))(np.float32(1), out),
    "uniform": lambda n, *rest: jitted(lambda seed: jax.random.uniform(jax.random.key(seed), (int(n),)))(*rest),
    "add_transposed": jitted(lambda x: x + x.T),
    "subsample": jitted(lambda x: x[::-2, ::2]),
    "pad": jitted(lambda x: jnp.pad(x, 1)),
    "concatenate": jitted(lambda a, b: jnp.concatenate((a, b), 1)),
    "take_rows": jitted(lambda x, rows: x[rows]),
    "batch_product": jitted(partial(jnp.einsum, "bij,bjk->bik")),
    "product_chain": jitted(partial(jnp.einsum, "ij,jk,k->i")),
    "row_norm": jitted(partial(jnp.linalg.norm, axis=1)),
    "logsumexp": jitted(partial(jax.nn.logsumexp, axis=1)),
    "cumsum": jitted(jnp.cumsum),
    "column_cumsum": jitted(partial(jnp.cumsum, axis=0)),
    "sort": jitted(jnp.sort),
    "row_argsort": jitted(jnp.argsort),
    "row_top": lambda x, out: jitted(lambda x: lax.top_k(x, out.shape[1])[0])(x, out),
}
