"""Numba: each kernel as loops, compiled serial and, given several threads, with `parallel=True` too.

Only loops with a float reduction get `fastmath`, and of it only what lets LLVM reorder and vectorise them.
"""

import math
from collections.abc import Callable
from functools import cache, partial
from types import FunctionType

import numba
import numpy as np
from corpus import INSTALLED, SCIENTIFIC
from corpus.trial import in_numba
from jit_kernels import jit_kernels
from numba import njit, prange
from numpy import float32 as f32
from numpy import uint16 as u16
from numpy import uint32 as u32
from variants import EPSILON, GELU_CUBIC, GELU_SCALE, SOFTENING, SQRT_HALF, THREADS, Array, Kernel, Variant

VERSION = numba.__version__
KERNELS: dict[str, Kernel] = jit_kernels(INSTALLED + SCIENTIFIC, in_numba)
REORDER = frozenset({"reassoc", "contract", "nsz"})
TILE = 32

Loops = Callable[..., None]


@cache
def build(function: Loops, parallel: bool, fastmath: frozenset[str]) -> Loops:
    # Numba's disk cache goes by the function's name and not by its options, so each build gets a name of its own.
    copy = FunctionType(function.__code__, function.__globals__)
    copy.__qualname__ = f"{function.__name__}_{parallel}_{len(fastmath)}"
    loops: Loops = njit(copy, parallel=parallel, fastmath=set(fastmath), error_model="numpy", cache=True)
    return loops


def kernel(name: str, reorder: frozenset[str] = frozenset()) -> Callable[[Loops], Loops]:
    def register(function: Loops) -> Loops:
        def variants(*arrays: Array) -> list[Variant]:
            builds = [build(function, parallel, reorder) for parallel in (False, True)[:THREADS]]
            return [Variant(partial(loops, *arrays[:-1], np.atleast_1d(arrays[-1]))) for loops in builds]

        KERNELS[name] = variants
        return function

    return register


@kernel("add")
def add(a: Array, b: Array, out: Array) -> None:
    for i in prange(out.size):
        out[i] = a[i] + b[i]


@kernel("sub")
def sub(a: Array, b: Array, out: Array) -> None:
    for i in prange(out.size):
        out[i] = a[i] - b[i]


@kernel("mul")
def mul(a: Array, b: Array, out: Array) -> None:
    for i in prange(out.size):
        out[i] = a[i] * b[i]


@kernel("div")
def div(a: Array, b: Array, out: Array) -> None:
    for i in prange(out.size):
        out[i] = a[i] / b[i]


@kernel("min")
def minimum(a: Array, b: Array, out: Array) -> None:
    for i in prange(out.size):
        out[i] = min(a[i], b[i])


@kernel("max")
def maximum(a: Array, b: Array, out: Array) -> None:
    for i in prange(out.size):
        out[i] = max(a[i], b[i])


@kernel("relu")
def relu(x: Array, out: Array) -> None:
    for i in prange(out.size):
        out[i] = max(x[i], f32(0))


@kernel("exp")
def exp(x: Array, out: Array) -> None:
    for i in prange(out.size):
        out[i] = math.exp(x[i])


@kernel("tanh")
def tanh(x: Array, out: Array) -> None:
    for i in prange(out.size):
        out[i] = math.tanh(x[i])


@kernel("sigmoid")
def sigmoid(x: Array, out: Array) -> None:
    for i in prange(out.size):
        out[i] = f32(1) / (f32(1) + math.exp(-x[i]))


@kernel("silu")
def silu(x: Array, out: Array) -> None:
    for i in prange(out.size):
        out[i] = x[i] / (f32(1) + math.exp(-x[i]))


@njit(inline="always")
def normal_cdf(x: float) -> f32:
    return f32(0.5) + f32(0.5) * math.erf(x * f32(SQRT_HALF))


@kernel("gelu")
def gelu(x: Array, out: Array) -> None:
    for i in prange(out.size):
        out[i] = x[i] * normal_cdf(x[i])


@kernel("gelu_tanh")
def gelu_tanh(x: Array, out: Array) -> None:
    for i in prange(out.size):
        v = x[i]
        out[i] = v / (f32(1) + math.exp(f32(-2 * GELU_SCALE) * (v + f32(GELU_CUBIC) * v * v * v)))


@kernel("add_row")
def add_row(x: Array, bias: Array, out: Array) -> None:
    for r in prange(out.shape[0]):
        for c in range(out.shape[1]):
            out[r, c] = x[r, c] + bias[c]


@kernel("scale_rows")
def scale_rows(x: Array, scales: Array, out: Array) -> None:
    for r in prange(out.shape[0]):
        scale = scales[r, 0]
        for c in range(out.shape[1]):
            out[r, c] = x[r, c] * scale


@kernel("outer")
def outer(a: Array, b: Array, out: Array) -> None:
    for r in prange(out.shape[0]):
        factor = a[r, 0]
        for c in range(out.shape[1]):
            out[r, c] = factor * b[c]


@kernel("channels")
def channels(x: Array, scale: Array, shift: Array, out: Array) -> None:
    source, target = x.reshape(-1), out.reshape(-1)
    for i in prange(out.shape[0]):
        for c in range(3):
            target[3 * i + c] = source[3 * i + c] * scale[c] + shift[c]


@kernel("sum", reorder=REORDER)
def total(x: Array, out: Array) -> None:
    result = f32(0)
    for i in prange(x.size):
        result += x[i]
    out[0] = result


@kernel("dot", reorder=REORDER)
def dot(a: Array, b: Array, out: Array) -> None:
    result = f32(0)
    for i in prange(a.size):
        result += a[i] * b[i]
    out[0] = result


@kernel("amax", reorder=REORDER | {"nnan"})
def amax(x: Array, out: Array) -> None:
    result = x[0]
    for i in prange(x.size):
        result = max(result, x[i])
    out[0] = result


@kernel("row_sum", reorder=REORDER)
def row_sum(x: Array, out: Array) -> None:
    for r in prange(x.shape[0]):
        result = f32(0)
        for c in range(x.shape[1]):
            result += x[r, c]
        out[r] = result


@kernel("column_sum")
def column_sum(x: Array, out: Array) -> None:
    for half in prange(2):
        sums = out[half * out.size // 2 : (half + 1) * out.size // 2]
        for c in range(sums.size):
            sums[c] = 0
        for r in range(x.shape[0]):
            row = x[r, half * out.size // 2 :]
            for c in range(sums.size):
                sums[c] += row[c]


@kernel("chain")
def chain(a: Array, b: Array, c: Array, out: Array) -> None:
    for i in prange(out.size):
        out[i] = f32(2) * a[i] + f32(3) * b[i] * c[i] - math.sqrt(abs(a[i]))


KERNELS["compile_chain"] = lambda *arrays: [Variant(lambda: njit(chain)(*arrays))]


@kernel("polynomial")
def polynomial(x: Array, out: Array) -> None:
    for i in prange(out.size):
        v = x[i]
        out[i] = (((f32(0.5) * v - f32(1.5)) * v + f32(2)) * v - f32(0.25)) * v + f32(1)


@kernel("softmax", reorder=REORDER | {"nnan"})
def softmax(x: Array, out: Array) -> None:
    for r in prange(x.shape[0]):
        peak, result = x[r, 0], f32(0)
        for c in range(x.shape[1]):
            peak = max(peak, x[r, c])
        for c in range(x.shape[1]):
            out[r, c] = math.exp(x[r, c] - peak)
            result += out[r, c]
        scale = f32(1) / result
        for c in range(x.shape[1]):
            out[r, c] *= scale


@kernel("layer_norm", reorder=REORDER)
def layer_norm(x: Array, gain: Array, bias: Array, out: Array) -> None:
    width = x.shape[1]
    for r in prange(x.shape[0]):
        result, squares = f32(0), f32(0)
        for c in range(width):
            result += x[r, c]
        mean = result / f32(width)
        for c in range(width):
            squares += (x[r, c] - mean) * (x[r, c] - mean)
        scale = f32(1) / math.sqrt(squares / f32(width) + f32(EPSILON))
        for c in range(width):
            out[r, c] = (x[r, c] - mean) * scale * gain[c] + bias[c]


@kernel("saxpy")
def saxpy(a: float, x: Array, y: Array) -> None:
    for i in prange(y.size):
        y[i] += a * x[i]


@kernel("black_scholes")
def black_scholes(rate: float, vol: float, spot: Array, strike: Array, years: Array, out: Array) -> None:
    for i in prange(out.size):
        spread = vol * math.sqrt(years[i])
        d1 = (math.log(spot[i] / strike[i]) + (rate + f32(0.5) * vol * vol) * years[i]) / spread
        out[i] = spot[i] * normal_cdf(d1) - strike[i] * math.exp(-rate * years[i]) * normal_cdf(d1 - spread)


@kernel("blur")
def blur(image: Array, out: Array) -> None:
    for y in prange(out.shape[0]):
        for x in range(out.shape[1]):
            result = u16(4)
            for dy in range(3):
                for dx in range(3):
                    result = u16(result + image[y + dy, x + dx])
            out[y, x] = result // u16(9)


@kernel("histogram")
def histogram(bins: int, low: float, high: float, x: Array, out: Array) -> None:
    scale, shares = f32(bins) / (high - low), np.zeros((8, bins), np.int64)
    for share in prange(8):
        for v in x[share * x.size // 8 : (share + 1) * x.size // 8]:
            if low <= v < high:
                shares[share, min(int((v - low) * scale), bins - 1)] += 1
    for index in range(bins):
        out[index] = 0
        for done in range(8):
            out[index] += shares[done, index]


@kernel("mandelbrot")
def mandelbrot(size: int, limit: int, out: Array) -> None:
    pitch = f32(3) / f32(size)
    for y in prange(size):
        for x in range(size):
            cr, ci, zr, zi, steps = f32(x) * pitch - f32(2), f32(y) * pitch - f32(1.5), f32(0), f32(0), 0
            while steps < limit and zr * zr + zi * zi <= f32(4):
                zr, zi, steps = zr * zr - zi * zi + cr, (zr + zr) * zi + ci, steps + 1
            out[y, x] = steps


@kernel("matmul")
def matmul(a: Array, b: Array, out: Array) -> None:
    for i in prange(a.shape[0]):
        for j in range(b.shape[1]):
            out[i, j] = 0
        for p in range(a.shape[1]):
            factor = a[i, p]
            for j in range(b.shape[1]):
                out[i, j] += factor * b[p, j]


@kernel("transpose")
def transpose(x: Array, out: Array) -> None:
    for band in prange((out.shape[0] + TILE - 1) // TILE):
        for top in range(0, out.shape[1], TILE):
            for c in range(band * TILE, min(band * TILE + TILE, out.shape[0])):
                for r in range(top, min(top + TILE, out.shape[1])):
                    out[c, r] = x[r, c]


@kernel("stencil")
def stencil(u: Array, out: Array) -> None:
    for y in prange(out.shape[0]):
        for x in range(out.shape[1]):
            out[y, x] = f32(0.2) * (u[y + 1, x + 1] + u[y, x + 1] + u[y + 2, x + 1] + u[y + 1, x] + u[y + 1, x + 2])


@kernel("fir", reorder=REORDER)
def fir(signal: Array, taps: Array, out: Array) -> None:
    for i in prange(out.size):
        result = f32(0)
        for k in range(taps.size):
            # An unsigned subscript spares the test for a negative one, which would keep the loop scalar.
            result += taps[k] * signal[np.uint64(i + k)]
        out[i] = result


@kernel("grey")
def grey(image: Array, out: Array) -> None:
    # Flat views let LLVM see the stride of 3.
    source, target = image.reshape(-1), out.reshape(-1)
    for i in prange(target.size):
        r, g, b = source[np.uint64(3 * i)], source[np.uint64(3 * i + 1)], source[np.uint64(3 * i + 2)]
        target[i] = u16(u16(77) * r + u16(150) * g + u16(29) * b + u16(128)) >> u16(8)


@kernel("nbody", reorder=REORDER)
def nbody(position: Array, mass: Array, out: Array) -> None:
    flat = position.reshape(-1)
    for i in prange(mass.size):
        x, y, z, ax, ay, az = position[i, 0], position[i, 1], position[i, 2], f32(0), f32(0), f32(0)
        for j in range(mass.size):
            dx, dy, dz = flat[np.uint64(3 * j)] - x, flat[np.uint64(3 * j + 1)] - y, flat[np.uint64(3 * j + 2)] - z
            squared = dx * dx + dy * dy + dz * dz + f32(SOFTENING)
            strength = mass[j] / (squared * math.sqrt(squared))
            ax, ay, az = ax + strength * dx, ay + strength * dy, az + strength * dz
        out[i, 0], out[i, 1], out[i, 2] = ax, ay, az


@kernel("csr")
def csr(starts: Array, columns: Array, values: Array, x: Array, out: Array) -> None:
    for r in prange(out.size):
        result = f32(0)
        for k in range(u32(starts[r]), u32(starts[r + 1])):
            result += values[k] * x[u32(columns[k])]
        out[r] = result


@kernel("murmur")
def murmur(keys: Array, out: Array) -> None:
    words = keys.reshape(-1)
    for i in prange(out.size):
        h = u32(0)
        for w in range(4):
            k = u32(words[np.uint64(4 * i + w)] * u32(0xCC9E2D51))
            h = u32(h ^ u32(k << u32(15) | k >> u32(17)) * u32(0x1B873593))
            h = u32(u32(h << u32(13) | h >> u32(19)) * u32(5) + u32(0xE6546B64))
        h = u32(h ^ u32(16))
        h = u32(u32(h ^ h >> u32(16)) * u32(0x85EBCA6B))
        h = u32(u32(h ^ h >> u32(13)) * u32(0xC2B2AE35))
        out[i] = h ^ h >> u32(16)
