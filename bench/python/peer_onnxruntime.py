"""ONNX Runtime: each kernel as a graph with static shapes and constant weights, bound once to the arrays' memory."""

import subprocess
import sys
from functools import partial
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
from networks import NETWORKS, Network
from onnx import helper, numpy_helper
from onnx_layers import Layers
from variants import EPSILON, SQRT_HALF, THREADS, Array, ByName, Kernel, Variant

VERSION = onnxruntime.__version__
OPSET = 20
IR_VERSION = 9


def session(body: str, fed: dict[str, Array], constants: dict[str, Array], out: Array) -> list[Variant]:
    """`body` is in ONNX's text syntax, with the result named `out`."""
    return bound(list(onnx.parser.parse_graph(f"kernel () => () {{ {body} }}").node), fed, constants, out)


def bound(nodes: list[onnx.NodeProto], fed: dict[str, Array], constants: dict[str, Array], out: Array) -> list[Variant]:
    def declare(name: str, array: Array) -> onnx.ValueInfoProto:
        return helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(array.dtype), array.shape)

    graph = helper.make_graph(
        nodes,
        "kernel",
        [declare(name, array) for name, array in fed.items()],
        [declare("out", out)],
        [numpy_helper.from_array(np.asarray(array), name) for name, array in constants.items()],
    )
    opsets = [helper.make_opsetid("", OPSET), helper.make_opsetid("com.microsoft", 1)]
    model = helper.make_model(graph, opset_imports=opsets, ir_version=IR_VERSION)
    return [running(start(model.SerializeToString()), fed, out)]


def start(model: bytes | str) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.inter_op_num_threads, options.log_severity_level = THREADS, 1, 3
    return onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])


def running(runtime: onnxruntime.InferenceSession, fed: dict[str, Array], out: Array) -> Variant:
    binding = runtime.io_binding()
    for name, array in fed.items():
        binding.bind_input(name, "cpu", 0, array.dtype, array.shape, array.ctypes.data)
    binding.bind_output(runtime.get_outputs()[0].name, "cpu", 0, out.dtype, out.shape, out.ctypes.data)
    # The binding holds only addresses, so the variant keeps the arrays alive.
    return Variant(partial(runtime.run_with_iobinding, binding), wait=lambda: fed)


def run_file(arrays: dict[str, Array], out: Array) -> list[Variant]:
    return [running(start(arrays.pop("path").tobytes().decode()), arrays, out)]


def recorded(paths: Array) -> tuple[str, list[dict[str, Array]], bool]:
    """The model's path, its feeds, and whether its outputs are recorded, as those of a random model are not."""
    model, *feeds = paths.tobytes().decode().split("\n")
    return model, [dict(np.load(feed)) for feed in feeds], Path(feeds[0]).with_name("outputs.npz").exists()


def run_recorded(paths: Array, _: Array) -> list[Variant]:
    """Plain calls; and if the outputs are arrays whose shapes repeat, calls that are bound to their memory."""
    model, feeds, repeats = recorded(paths)
    runtime = start(model)
    variants = [Variant(lambda: [runtime.run(None, feed) for feed in feeds], lambda: [1])]
    if repeats and all(
        output.type.startswith("tensor") and "string" not in output.type for output in runtime.get_outputs()
    ):
        bindings = [runtime.io_binding() for _ in feeds]
        for binding, feed in zip(bindings, feeds, strict=True):
            for name, array in feed.items():
                binding.bind_cpu_input(name, array)
            for output in runtime.get_outputs():
                binding.bind_output(output.name)
        variants.append(Variant(lambda: list(map(runtime.run_with_iobinding, bindings)), lambda: [1]))
    return variants


def first_result(paths: Array, _: Array) -> list[Variant]:
    """Each operation is a fresh process, which times itself."""
    command = [sys.executable, str(Path(__file__).with_name("fresh.py")), "onnxruntime"]
    once = partial(subprocess.check_output, [*command, *paths.tobytes().decode().split("\n")])
    return [Variant(once, lambda: [1], timer=lambda operations: sum(int(once()) for _ in range(operations)))]


def graph(body: str, names: str, weights: str = "", **literals: float | list[int]) -> Kernel:
    """`names` are those of the inputs. Scalars, and inputs named in `weights`, become constants of the model."""
    fixed = {name: np.array(x, np.int64 if isinstance(x, list) else np.float32) for name, x in literals.items()}

    def variants(*arrays: Array) -> list[Variant]:
        given = dict(zip(names.split(), arrays, strict=False))
        constants = {name: array for name, array in given.items() if array.ndim == 0 or name in weights.split()}
        fed = {name: array for name, array in given.items() if name not in constants}
        return session(body, fed, constants | fixed, arrays[-1])

    return variants


def layered(network: Network, arrays: dict[str, Array], out: Array) -> list[Variant]:
    """A network with attention runs both spelt out and fused."""
    variants = []
    for fuse in (False, True):
        layers = Layers(arrays, fuse)
        network(layers, layers.input("x"))
        layers.nodes[-1].output[0] = "out"
        variants += bound(layers.nodes, layers.fed, layers.constants, out)
        if not layers.attends:
            break
    return variants


def convolution(x: Array, weights: Array, out: Array) -> list[Variant]:
    return session("out = Conv(x, w)", {"x": x[None, None]}, {"w": weights[None, None]}, out[None, None])


def mandelbrot(size: Array, limit: Array, out: Array) -> list[Variant]:
    axis = np.arange(int(size), dtype=np.float32) * np.float32(3 / size)
    constants = {"limit": limit, "four": np.array(4, np.float32), "zeros": np.zeros(out.shape, np.float32)}
    return session(MANDELBROT, {"cr": axis - 2, "ci": axis[:, None] - 1.5}, constants, out)


CHAIN = """p = Mul(a, two)  q = Mul(b, three)  r = Mul(q, c)  s = Add(p, r)  t = Abs(a)  u = Sqrt(t)  out = Sub(s, u)"""
POLYNOMIAL = """
    a = Mul(x, c4)  b = Add(a, c3)  c = Mul(b, x)  d = Add(c, c2)  e = Mul(d, x)  f = Add(e, c1)  g = Mul(f, x)
    out = Add(g, c0)
"""
BLACK_SCHOLES = """
    variance = Mul(vol, vol)  lift = Mul(variance, half)  drift = Add(rate, lift)  decay = Neg(rate)
    root = Sqrt(years)  spread = Mul(root, vol)  ratio = Div(spot, strike)  log = Log(ratio)  growth = Mul(years, drift)
    top = Add(log, growth)  d1 = Div(top, spread)  d2 = Sub(d1, spread)
    a1 = Mul(d1, k)  e1 = Erf(a1)  p1 = Add(e1, one)  a2 = Mul(d2, k)  e2 = Erf(a2)  p2 = Add(e2, one)
    power = Mul(years, decay)  discount = Exp(power)  present = Mul(strike, discount)
    gain = Mul(spot, p1)  cost = Mul(present, p2)  twice = Sub(gain, cost)  out = Mul(twice, half)
"""
# A point that has escaped only moves further out, to infinity or NaN, and so is never counted again.
MANDELBROT = """
    last_r, last_i, counts = Loop(limit, , zeros, zeros, zeros) <body = step (
        int64 k, bool on, float[h, w] zr, float[h, w] zi, float[h, w] n
    ) => (bool still, float[h, w] next_r, float[h, w] next_i, float[h, w] next_n) {
        still = Identity(on)  rr = Mul(zr, zr)  ii = Mul(zi, zi)  norm = Add(rr, ii)
        stays = LessOrEqual(norm, four)  one = Cast<to = 1>(stays)  next_n = Add(n, one)
        twice = Add(zr, zr)  cross = Mul(twice, zi)  next_i = Add(cross, ci)  real = Sub(rr, ii)  next_r = Add(real, cr)
    }>
    out = Cast<to = 6>(counts)
"""
CROSS = np.array([[0, 0.2, 0], [0.2, 0.2, 0.2], [0, 0.2, 0]], np.float32)

KERNELS: dict[str, Kernel | ByName] = {
    **{name: ByName(partial(layered, network)) for name, network in NETWORKS.items()},
    "run_file": ByName(run_file),
    "run_recorded": run_recorded,
    "first_result": first_result,
    "add": graph("out = Add(a, b)", "a b"),
    "sub": graph("out = Sub(a, b)", "a b"),
    "mul": graph("out = Mul(a, b)", "a b"),
    "div": graph("out = Div(a, b)", "a b"),
    "min": graph("out = Min(a, b)", "a b"),
    "max": graph("out = Max(a, b)", "a b"),
    "relu": graph("out = Relu(x)", "x"),
    "exp": graph("out = Exp(x)", "x"),
    "tanh": graph("out = Tanh(x)", "x"),
    "sigmoid": graph("out = Sigmoid(x)", "x"),
    "silu": graph("s = Sigmoid(x)  out = Mul(x, s)", "x"),
    "gelu": graph("out = Gelu(x)", "x"),
    "gelu_tanh": graph('out = Gelu<approximate = "tanh">(x)', "x"),
    "add_row": graph("out = Add(x, b)", "x b", "b"),
    "scale_rows": graph("out = Mul(x, s)", "x s", "s"),
    "outer": graph("out = Mul(a, b)", "a b"),
    "channels": graph("t = Mul(x, s)  out = Add(t, b)", "x s b", "s b"),
    "sum": graph("out = ReduceSum<keepdims = 0>(x)", "x"),
    "amax": graph("out = ReduceMax<keepdims = 0>(x)", "x"),
    "dot": graph("out = MatMul(a, b)", "a b"),
    "row_sum": graph("out = ReduceSum<keepdims = 0>(x, axes)", "x", axes=[1]),
    "column_sum": graph("out = ReduceSum<keepdims = 0>(x, axes)", "x", axes=[0]),
    "chain": graph(CHAIN, "a b c", two=2, three=3),
    "polynomial": graph(POLYNOMIAL, "x", c4=0.5, c3=-1.5, c2=2, c1=-0.25, c0=1),
    "softmax": graph("out = Softmax(x)", "x"),
    "layer_norm": graph(f"out = LayerNormalization<epsilon = {EPSILON:f}>(x, g, b)", "x g b", "g b"),
    "saxpy": graph("t = Mul(x, a)  out = Add(t, y)", "a x y"),
    "black_scholes": graph(BLACK_SCHOLES, "rate vol spot strike years", half=0.5, one=1, k=SQRT_HALF),
    "mandelbrot": mandelbrot,
    "matmul": graph("out = MatMul(a, b)", "a b"),
    "transpose": graph("out = Transpose(x)", "x"),
    "stencil": lambda u, out: convolution(u, CROSS, out),
    "fir": convolution,
}
