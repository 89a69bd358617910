"""NumPy, with SciPy for the error function and sparse matrices. Results and temporaries are preallocated."""

import json
from collections.abc import Callable
from functools import partial

import numpy as np
from corpus import SCIENTIFIC
from corpus.trial import in_numpy
from expressions import evaluator
from jit_kernels import jit_kernels
from numpy.lib.stride_tricks import sliding_window_view
from scipy.sparse import csr_array
from scipy.special import expit, logsumexp, ndtr
from variants import (
    EPSILON,
    GELU_CUBIC,
    GELU_SCALE,
    SOFTENING,
    Array,
    ByName,
    Kernel,
    Scalar,
    Variant,
    either,
    returning,
    writing,
)

VERSION = np.__version__


def with_scratch(function: Callable[..., object]) -> Kernel:
    """A kernel whose function takes one more array like the output."""
    return lambda *arrays: [Variant(partial(function, *arrays, np.empty_like(arrays[-1])))]


def by_keyword(function: Callable[..., object]) -> Kernel:
    return lambda *arrays: [Variant(partial(function, *arrays[:-1], out=arrays[-1]))]


def one_plus_exp_minus(x: Array, out: Array) -> Array:
    return np.add(np.exp(np.negative(x, out), out), 1, out)


def gelu_tanh(x: Array, out: Array) -> None:
    np.multiply(x, x, out)
    out *= GELU_SCALE * GELU_CUBIC
    out += GELU_SCALE
    out *= x
    np.tanh(out, out)
    out += 1
    out *= x
    out *= 0.5


def chain(a: Array, b: Array, c: Array, out: Array, t: Array) -> None:
    np.multiply(b, 3, out)
    out *= c
    out += np.multiply(a, 2, t)
    out -= np.sqrt(np.abs(a, t), t)


def polynomial(x: Array, out: Array) -> None:
    np.multiply(x, 0.5, out)
    for coefficient in (-1.5, 2, -0.25):
        out += coefficient
        out *= x
    out += 1


def softmax(x: Array, out: Array) -> None:
    np.exp(np.subtract(x, x.max(1, keepdims=True), out), out)
    out *= 1 / out.sum(1, keepdims=True)


def layer_norm(x: Array, gain: Array, bias: Array, out: Array) -> None:
    np.subtract(x, x.mean(1, keepdims=True), out)
    out *= 1 / np.sqrt(np.vecdot(out, out) / x.shape[1] + EPSILON)[:, None]
    out *= gain
    out += bias


def black_scholes(rate: Scalar, vol: Scalar, spot: Array, strike: Array, years: Array, out: Array) -> None:
    spread = np.sqrt(years) * vol
    d1 = (np.log(spot / strike) + years * (rate + 0.5 * vol * vol)) / spread
    np.subtract(spot * ndtr(d1), strike * np.exp(years * -rate) * ndtr(d1 - spread), out)


def blur(image: Array, out: Array) -> None:
    wide = image.astype(np.uint16)
    rows = wide[:-2] + wide[1:-1] + wide[2:]
    out[...] = (rows[:, :-2] + rows[:, 1:-1] + rows[:, 2:] + 4) // 9


def histogram(bins: Scalar, low: Scalar, high: Scalar, x: Array) -> Array:
    return np.histogram(x, int(bins), (float(low), float(high)))[0]


def count_bins(bins: Scalar, low: Scalar, high: Scalar, x: Array) -> Array:
    index = ((x[(x >= low) & (x < high)] - low) * (int(bins) / (high - low))).astype(np.intp)
    return np.bincount(np.minimum(index, int(bins) - 1), minlength=int(bins))


def mandelbrot(size: Scalar, limit: Scalar, out: Array) -> None:
    axis = np.arange(int(size), dtype=np.float32) * np.float32(3 / size)
    cr, ci = (part.ravel() for part in np.meshgrid(axis - 2, axis - 1.5))
    zr, zi, live, counts = np.zeros_like(cr), np.zeros_like(ci), np.arange(cr.size), out.reshape(-1)
    for step in range(int(limit)):
        rr, ii = zr * zr, zi * zi
        stays = rr + ii <= 4
        counts[live[~stays]] = step
        zr, zi = (rr - ii + cr)[stays], (2 * zr * zi + ci)[stays]
        cr, ci, live = cr[stays], ci[stays], live[stays]
    counts[live] = limit


def stencil(u: Array, out: Array) -> None:
    np.add(u[1:-1, 1:-1], u[:-2, 1:-1], out)
    out += u[2:, 1:-1]
    out += u[1:-1, :-2]
    out += u[1:-1, 2:]
    out *= 0.2


def grey(image: Array, out: Array) -> None:
    total = np.multiply(image[..., 0], 77, dtype=np.uint16)
    total += np.multiply(image[..., 1], 150, dtype=np.uint16)
    total += np.multiply(image[..., 2], 29, dtype=np.uint16)
    total += 128
    np.right_shift(total, 8, out, casting="unsafe")


def nbody(position: Array, mass: Array, out: Array) -> None:
    offsets = [axis - axis[:, None] for axis in position.T.copy()]
    squared = offsets[0] ** 2 + offsets[1] ** 2 + offsets[2] ** 2 + SOFTENING
    strength = mass / (squared * np.sqrt(squared))
    for axis, offset in enumerate(offsets):
        out[:, axis] = np.vecdot(strength, offset)


def csr(starts: Array, columns: Array, values: Array, x: Array, out: Array) -> list[Variant]:
    call = partial(csr_array((values, columns, starts), shape=(out.size, x.size)).dot, x)
    return [Variant(call, call)]


def murmur(keys: Array, h: Array) -> None:
    h[...] = 0
    for word in keys.T:
        k = word * 0xCC9E2D51
        h ^= (k << 15 | k >> 17) * 0x1B873593
        np.add((h << 13 | h >> 19) * 5, 0xE6546B64, h)
    h ^= 16
    h ^= h >> 16
    h *= 0x85EBCA6B
    h ^= h >> 13
    h *= 0xC2B2AE35
    h ^= h >> 16


def eye(_: Scalar, out: Array) -> None:
    out.fill(0)
    np.fill_diagonal(out, 1)


def uniform(_: Scalar, seed: Scalar, out: Array) -> list[Variant]:
    generators = (np.random.Generator(kind(int(seed))) for kind in (np.random.PCG64, np.random.SFC64))
    return [Variant(partial(generator.random, dtype=np.float32, out=out)) for generator in generators]


def pad(x: Array, out: Array) -> None:
    out[1:-1, 1:-1] = x
    out[0] = out[-1] = out[:, 0] = out[:, -1] = 0


def shifted_logsumexp(x: Array) -> Array:
    peak = x.max(1)
    shifted = x - peak[:, None]
    return peak + np.log(np.exp(shifted, shifted).sum(1))


def column_cumsum(x: Array, out: Array) -> None:
    out[0] = x[0]
    for above, row, result in zip(out, x[1:], out[1:], strict=False):
        np.add(above, row, result)


def sort(x: Array, out: Array) -> None:
    out[...] = x
    out.sort()


def row_top(x: Array, out: Array) -> None:
    count = out.shape[1]
    out[:, ::-1] = np.sort(np.partition(x, -count)[:, -count:])


def expression(inputs: dict[str, Array], out: Array) -> list[Variant]:
    """Runs a text on views of the inputs' bytes, as src/suites/judged.rs describes them."""
    given = json.loads(inputs.pop("description").tobytes())
    views = zip(inputs.items(), given["views"], strict=True)
    call = evaluator(given["text"], {name: np.ndarray(buffer=memory, **view) for (name, memory), view in views})
    dtype, shape = given["result"]
    if ((result := np.asarray(call())).dtype, list(result.shape)) != (dtype, shape):
        raise ValueError(f"wrong result: NumPy gives {result.dtype}{list(result.shape)}, not {dtype}{shape}")
    return [Variant(call, lambda: np.ravel(call()).view(out.dtype))]


KERNELS: dict[str, Kernel | ByName] = {
    "add": writing(np.add),
    "call_add": by_keyword(np.add),
    "sub": writing(np.subtract),
    "mul": writing(np.multiply),
    "div": writing(np.divide),
    "min": by_keyword(np.minimum),
    "max": by_keyword(np.maximum),
    "relu": writing(lambda x, out: np.maximum(x, 0, out=out), lambda x, out: x.clip(0, np.inf, out)),
    "exp": writing(np.exp),
    "tanh": writing(np.tanh),
    "sigmoid": writing(expit, lambda x, out: np.divide(1, one_plus_exp_minus(x, out), out)),
    "silu": writing(lambda x, out: np.divide(x, one_plus_exp_minus(x, out), out)),
    "gelu": writing(lambda x, out: np.multiply(x, ndtr(x, out), out)),
    "gelu_tanh": writing(gelu_tanh),
    "add_row": writing(np.add),
    "scale_rows": writing(np.multiply),
    "outer": writing(np.multiply),
    "channels": writing(lambda x, scale, shift, out: np.add(np.multiply(x, scale, out), shift, out)),
    "sum": returning(np.add.reduce, partial(np.einsum, "i->")),
    "amax": returning(np.maximum.reduce),
    "dot": returning(np.dot),
    "row_sum": either(by_keyword(partial(np.add.reduce, axis=1)), by_keyword(partial(np.einsum, "ij->i"))),
    "column_sum": by_keyword(partial(np.add.reduce, axis=0)),
    "chain": with_scratch(chain),
    "polynomial": writing(polynomial),
    "softmax": writing(softmax),
    "layer_norm": writing(layer_norm),
    "saxpy": with_scratch(lambda a, x, y, t: np.add(y, np.multiply(x, a, t), y)),
    "black_scholes": writing(black_scholes),
    "blur": writing(blur),
    "histogram": returning(histogram, count_bins),
    "mandelbrot": writing(mandelbrot),
    "matmul": writing(np.matmul),
    "transpose": writing(lambda x, out: np.copyto(out, x.T)),
    "stencil": writing(stencil),
    "fir": returning(np.correlate, lambda x, taps: np.einsum("ij,j->i", sliding_window_view(x, taps.size), taps)),
    "grey": writing(grey),
    "nbody": writing(nbody),
    "csr": csr,
    "murmur": writing(murmur),
    "linspace": returning(lambda n: np.linspace(-1, 1, n, dtype=np.float32)),
    "eye": writing(eye),
    "uniform": uniform,
    "add_transposed": writing(lambda x, out: np.add(x, x.T, out)),
    "subsample": writing(lambda x, out: np.copyto(out, x[::-2, ::2])),
    "pad": writing(pad),
    "concatenate": writing(lambda a, b, out: np.concatenate((a, b), 1, out)),
    "take_rows": either(returning(lambda x, rows: x[rows]), writing(lambda x, rows, out: x.take(rows, 0, out, "wrap"))),
    "batch_product": writing(np.matmul),
    "product_chain": writing(lambda a, b, x, out: np.matmul(a, b @ x, out)),
    "row_norm": writing(lambda x, out: np.sqrt(np.vecdot(x, x), out)),
    "logsumexp": returning(shifted_logsumexp, partial(logsumexp, axis=1)),
    "cumsum": by_keyword(np.cumsum),
    "column_cumsum": either(by_keyword(partial(np.cumsum, axis=0)), writing(column_cumsum)),
    "sort": writing(sort),
    "row_argsort": returning(np.argsort),
    "row_top": writing(row_top),
    "expression": ByName(expression),
    "jit_add": returning(np.add),
    **jit_kernels(SCIENTIFIC, in_numpy),
}
