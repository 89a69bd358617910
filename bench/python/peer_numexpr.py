"""numexpr, with each expression compiled once and its constants in f32, so that nothing is widened to f64."""

from functools import partial

import numexpr
import numpy as np
from numexpr.necompiler import getType
from variants import CHAIN_TEXT, EPSILON, GELU_CUBIC, GELU_SCALE, THREADS, Array, Kernel, Variant, returning, writing

VERSION = numexpr.__version__
numexpr.set_num_threads(THREADS)


def compiled(text: str, arrays: dict[str, Array], out: Array) -> list[Variant]:
    program = numexpr.NumExpr(text, [(name, getType(np.asarray(array))) for name, array in arrays.items()])
    return [Variant(partial(program, *arrays.values(), out=out, casting="same_kind", ex_uses_vml=False))]


def expression(text: str, names: str, **constants: float) -> Kernel:
    """`names` are those of the inputs, and may go on to name the output."""
    scalars = {name: np.array(value, np.float32) for name, value in constants.items()}
    return lambda *arrays: compiled(text, dict(zip(names.split(), arrays, strict=False)) | scalars, arrays[-1])


def stencil(u: Array, out: Array) -> list[Variant]:
    parts = {"c": u[1:-1, 1:-1], "n": u[:-2, 1:-1], "s": u[2:, 1:-1], "w": u[1:-1, :-2], "e": u[1:-1, 2:]}
    return compiled("k * (c + n + s + w + e)", parts | {"k": np.array(0.2, np.float32)}, out)


def softmax(x: Array, out: Array) -> None:
    numexpr.evaluate("exp(x - peak)", {"x": x, "peak": numexpr.evaluate("max(x, axis=1)")[:, None]}, out=out)
    numexpr.evaluate("out * scale", {"out": out, "scale": 1 / numexpr.evaluate("sum(out, axis=1)")[:, None]}, out=out)


def layer_norm(x: Array, g: Array, b: Array, out: Array) -> None:
    names = {"x": x, "g": g, "b": b, "mean": numexpr.evaluate("sum(x, axis=1)")[:, None] / x.shape[1]}
    variance = numexpr.evaluate("sum((x - mean)**2, axis=1)", names)[:, None] / x.shape[1]
    numexpr.evaluate("(x - mean) * scale * g + b", names | {"scale": (variance + EPSILON) ** -0.5}, out=out)


def evaluating(text: str) -> Kernel:
    """The text is given at each call, and the result is allocated."""
    return lambda *arrays: returning(partial(numexpr.evaluate, text, dict(zip("abc", arrays[:-1], strict=False))))(None)


CHAIN = expression(CHAIN_TEXT, "a b c")

KERNELS: dict[str, Kernel] = {
    "add": expression("a + b", "a b"),
    "sub": expression("a - b", "a b"),
    "mul": expression("a * b", "a b"),
    "div": expression("a / b", "a b"),
    "min": expression("where(a < b, a, b)", "a b"),
    "max": expression("where(a > b, a, b)", "a b"),
    "relu": expression("where(x > 0, x, 0)", "x"),
    "exp": expression("exp(x)", "x"),
    "tanh": expression("tanh(x)", "x"),
    "sigmoid": expression("1 / (1 + exp(-x))", "x"),
    "silu": expression("x / (1 + exp(-x))", "x"),
    "gelu_tanh": expression("x / (1 + exp(x * (p + q*x*x)))", "x", p=-2 * GELU_SCALE, q=-2 * GELU_SCALE * GELU_CUBIC),
    "add_row": expression("x + b", "x b"),
    "scale_rows": expression("x * s", "x s"),
    "outer": expression("a * b", "a b"),
    "channels": expression("x * s + b", "x s b"),
    "sum": expression("sum(x)", "x"),
    "dot": expression("sum(a * b)", "a b"),
    "amax": expression("max(x)", "x"),
    "row_sum": expression("sum(x, axis=1)", "x"),
    "column_sum": expression("sum(x, axis=0)", "x"),
    "chain": CHAIN,
    "evaluate_add": evaluating("a + b"),
    "evaluate_chain": evaluating(CHAIN_TEXT),
    "interpreted_chain": CHAIN,
    "polynomial": expression("(((p*x - q)*x + 2)*x - r)*x + 1", "x", p=0.5, q=1.5, r=0.25),
    "softmax": writing(softmax),
    "layer_norm": writing(layer_norm),
    "transpose": lambda x, out: compiled("x", {"x": x.T}, out),
    "saxpy": expression("a*x + y", "a x y"),
    "stencil": stencil,
}
