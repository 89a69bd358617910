"""Quantised operators and small quantised models give ONNX Runtime's results."""

import logging
import re

import lanevm
import numpy as np
import onnx
import onnxruntime
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from onnx import helper, numpy_helper
from onnxruntime import quantization

onnxruntime.set_default_logger_severity(3)
logging.disable(logging.WARNING)
RANDOM = np.random.default_rng(0)
f32, u8, i8 = np.float32, np.uint8, np.int8


def codes(dtype, *shape):
    """Signed bytes have 7 bits, so that ONNX Runtime's sums do not saturate on a CPU without VNNI."""
    limits = (-64, 64) if dtype == i8 else (np.iinfo(dtype).min, np.iinfo(dtype).max + 1)
    return RANDOM.integers(*limits, shape).astype(dtype)


def floats(*shape):
    return RANDOM.standard_normal(shape).astype(f32)


def scales(*shape):
    return RANDOM.uniform(0.01, 0.02, shape).astype(f32)


def model_of(nodes, feed, constants, outputs=("y",), open_axes=True):
    def declared(name, x):
        shape = [None, *x.shape[1:]] if x.ndim > 1 and open_axes else x.shape
        return helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(x.dtype), shape)

    tensors = [
        x if isinstance(x, onnx.TensorProto) else numpy_helper.from_array(np.asarray(x)) for x in constants.values()
    ]
    for name, tensor in zip(constants, tensors, strict=True):
        tensor.name = name
    results = [helper.make_empty_tensor_value_info(name) for name in outputs]
    graph = helper.make_graph(nodes, "test", [declared(*given) for given in feed.items()], results, tensors)
    versions = [helper.make_opsetid("", 21), helper.make_opsetid("com.microsoft", 1)]
    return helper.make_model(graph, opset_imports=versions, ir_version=10)


def both(tmp_path, model, feed, *, optimised=True):
    """The first result in LaneVM, on which all its engines agree, and in ONNX Runtime."""
    onnx.save(model, tmp_path / "model.onnx")
    options = onnxruntime.SessionOptions()
    # On several threads, its LSTM gives each share of the batch a scale of its own.
    options.intra_op_num_threads = 1
    if not optimised:
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    expected = onnxruntime.InferenceSession(tmp_path / "model.onnx", options).run(None, feed)[0]
    found, *others = [lanevm.load(tmp_path / "model.onnx", engine=engine)(**feed)["y"] for engine in ENGINES]
    for other in others:
        assert_array_equal(other, found, strict=True)
    assert (found.dtype, found.shape) == (expected.dtype, expected.shape)
    return found, expected


ENGINES = ["auto", "cranelift", "interpreter"]


def one_node(tmp_path, operator, inputs, fed=(0,), domain="com.microsoft", **attributes):
    """The inputs at the positions `fed` are the model's, and the others are constants. `None` is left out."""
    names = ["" if x is None else f"x{at}" for at, x in enumerate(inputs)]
    feed = {names[at]: np.asarray(inputs[at]) for at in fed}
    constants = {name: x for name, x in zip(names, inputs, strict=True) if name and name not in feed}
    node = helper.make_node(operator, names, ["y"], domain=domain, **attributes)
    return both(tmp_path, model_of([node], feed, constants), feed)


def assert_within_a_step(found, expected, share=0.01):
    """A value that lies between two codes may round either way."""
    steps = np.abs(found.astype(int) - expected)
    assert steps.max() <= 1
    assert steps.mean() <= share


@pytest.mark.parametrize(
    ("left", "right", "rows", "by_column", "fed"),
    [
        (u8, i8, 1, False, (0,)),
        (u8, u8, 13, True, (0, 2)),
        (i8, i8, 7, False, (0, 1, 2, 3)),
        (u8, u8, 2, False, (0, 1)),
    ],
)
def test_an_integer_product_is_exact(tmp_path, left, right, rows, by_column, fed):
    inputs = [codes(left, 2, rows, 37), codes(right, 37, 45), codes(left), codes(right, *[45] * by_column)]
    assert_array_equal(*one_node(tmp_path, "MatMulInteger", inputs, fed, domain=""))


@pytest.mark.parametrize(
    ("image", "weights", "attributes"),
    [
        (u8, (i8, 20, 3, 7, 7), {"strides": [2, 2], "pads": [3] * 4}),
        (i8, (i8, 36, 6, 3, 3), {"dilations": [2, 2], "pads": [2, 1, 0, 2], "group": 2}),
        (u8, (u8, 19, 1, 3, 3), {"pads": [1] * 4, "group": 19}),
        (u8, (u8, 33, 10, 1, 1), {}),
    ],
)
def test_a_convolution_pads_with_its_zero_point(tmp_path, image, weights, attributes):
    x, w = codes(image, 2, weights[2] * attributes.get("group", 1), 9, 11), codes(*weights)
    bias, zero_point = RANDOM.integers(-3000, 3000, len(w), np.int32), w.dtype.type(120 * (w.dtype == u8))
    inputs = [x, scales(), codes(image), w, scales(len(w)), zero_point, f32(0.2), codes(image), bias]
    assert_array_equal(*one_node(tmp_path, "QLinearConv", inputs, domain="", **attributes))


def test_each_filter_may_have_a_zero_point(tmp_path):
    x, w, zero_points = codes(u8, 1, 4, 6, 6), codes(u8, 9, 4, 3, 3), codes(u8, 9)
    node = helper.make_node("ConvInteger", ["x", "w", "zero", "zeros"], ["y"], pads=[1] * 4)
    onnx.save(model_of([node], {"x": x}, {"w": w, "zero": u8(77), "zeros": zero_points}), tmp_path / "model.onnx")
    padded = np.pad(x.astype(int) - 77, [(0, 0), (0, 0), (1, 1), (1, 1)])
    windows = np.lib.stride_tricks.sliding_window_view(padded, (3, 3), (2, 3))
    expected = np.einsum("nchwij,ocij->nohw", windows, w.astype(int) - zero_points[:, None, None, None])
    assert_array_equal(lanevm.load(tmp_path / "model.onnx")(x)["y"], expected)


def quantised(*shape, dtype=u8):
    return [codes(dtype, *shape), scales(), codes(dtype)]


IMAGE, RESULT = quantised(2, 5, 6, 7), [f32(0.03), u8(100)]


@pytest.mark.parametrize(
    ("operator", "inputs", "attributes"),
    [
        ("QLinearAdd", [*IMAGE, *quantised(5, 1, 7), *RESULT], {}),
        ("QLinearMul", [*quantised(3, 40, dtype=i8), *quantised(40, dtype=i8), f32(0.01), i8(0)], {}),
        ("QLinearSigmoid", [*IMAGE, f32(1 / 256), u8(0)], {}),
        ("QLinearLeakyRelu", [*IMAGE, *RESULT], {"alpha": 0.3}),
        ("QLinearSoftmax", [*IMAGE, f32(1 / 256), u8(0)], {"axis": 2, "opset": 13}),
        ("QLinearSoftmax", [*IMAGE, f32(1 / 256), u8(0)], {"axis": 2, "opset": 11}),
        ("QLinearGlobalAveragePool", [*IMAGE, *RESULT], {"channels_last": 1}),
        ("QLinearAveragePool", [*IMAGE, *RESULT], {"kernel_shape": [3, 3], "pads": [1] * 4, "strides": [2, 2]}),
        ("NhwcMaxPool", IMAGE[:1], {"kernel_shape": [2, 3], "pads": [1] * 4}),
        ("QLinearWhere", [codes(u8, 2, 1, 6, 7) > 99, *IMAGE, *quantised(7), *IMAGE[1:]], {}),
        (
            "QGemm",
            [
                *quantised(5, 30),
                codes(i8, 20, 30),
                scales(20),
                np.zeros(20, i8),
                np.arange(20, dtype=np.int32),
                *RESULT,
            ],
            {"transB": 1, "alpha": 0.5},
        ),
    ],
)
def test_the_runtime_s_own_operators_on_codes(tmp_path, operator, inputs, attributes):
    assert_within_a_step(*one_node(tmp_path, operator, inputs, **attributes))


def test_parts_with_different_scales_are_joined(tmp_path):
    inputs = [*IMAGE[1:], *IMAGE, *quantised(2, 3, 6, 7)]
    assert_array_equal(*one_node(tmp_path, "QLinearConcat", inputs, fed=(2,), axis=1))


def recurrent(size):
    return [codes(i8, 2, size, 4 * 12), scales(2, 4 * 12), np.zeros((2, 4 * 12), i8)]


W, R = recurrent(10), recurrent(12)


@pytest.mark.parametrize(
    ("operator", "inputs", "attributes"),
    [
        ("DynamicQuantizeMatMul", [floats(2, 5, 33), codes(u8, 33, 20), scales(20), codes(u8, 20), floats(20)], {}),
        (
            "MatMulIntegerToFloat",
            [codes(u8, 9, 33), codes(i8, 33, 20), scales(), scales(20), u8(9), None, floats(20)],
            {},
        ),
        (
            "QAttention",
            [
                codes(u8, 2, 5, 16),
                codes(i8, 16, 48),
                floats(48),
                scales(),
                scales(48) / 4,
                np.array([5, 3], np.int32),
                u8(120),
                np.zeros(48, i8),
            ],
            {"num_heads": 2},
        ),
        ("QGemm", [*quantised(30, 5), codes(u8, 30, 20), scales(), u8(130)], {"transA": 1}),
        (
            "DynamicQuantizeLSTM",
            [floats(4, 3, 10), W[0], R[0], floats(2, 8 * 12), *[None] * 4, *W[1:], *R[1:]],
            {"hidden_size": 12, "direction": "bidirectional"},
        ),
    ],
)
def test_the_runtime_s_own_operators_that_give_floats(tmp_path, operator, inputs, attributes):
    assert_allclose(*one_node(tmp_path, operator, inputs, **attributes), rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize(
    ("rows", "terms", "bits", "block", "zero_points", "level", "fed"),
    [
        (1, 640, 4, 32, None, 0, (0,)),
        (9, 1200, 4, 128, u8, 0, (0,)),
        (3, 64, 4, 16, f32, 0, (0,)),
        (1, 96, 4, 32, u8, 4, (0,)),
        (11, 100, 4, 32, None, 4, (0,)),
        (7, 64, 8, 32, u8, 4, (0,)),
        (2, 64, 2, 32, None, 0, (0,)),
        (2, 40, 4, 16, u8, 0, (0, 1)),
    ],
)
def test_weights_of_a_few_bits(tmp_path, rows, terms, bits, block, zero_points, level, fed):
    columns, blocks = 70, -(-terms // block)
    zero_points = {None: None, u8: codes(u8, columns, -(-blocks * bits // 8)), f32: 8 + floats(columns, blocks)}[
        zero_points
    ]
    weights = [codes(u8, columns, blocks, block * bits // 8), scales(columns, blocks), zero_points]
    attributes = {"K": terms, "N": columns, "bits": bits, "block_size": block, "accuracy_level": level}
    inputs = [floats(1, rows, terms), *weights, None, floats(columns)]
    found, expected = one_node(tmp_path, "MatMulNBits", inputs, fed, **attributes)
    assert_allclose(found, expected, atol=np.abs(expected).max() * (1e-2 if level else 1e-5))


@pytest.mark.parametrize(
    ("dtype", "shape", "parameters", "attributes", "turned"),
    [
        (i8, (50, 40), (40,), {}, False),
        (u8, (40, 50), (40,), {"axis": 0}, True),
        (i8, (50, 40), (4, 40), {"axis": 0, "block_size": 16}, False),
        (u8, (50, 40), (50,), {"axis": 0}, False),
    ],
)
def test_dequantised_weights_multiply_floats(tmp_path, dtype, shape, parameters, attributes, turned):
    nodes = [
        helper.make_node("DequantizeLinear", ["w", "scale", "zero"], ["real"], **attributes),
        helper.make_node("Gemm", ["x", "real", "bias"], ["y"], transB=turned),
    ]
    constants = {"w": codes(dtype, *shape), "scale": scales(*parameters), "zero": codes(dtype, *parameters)}
    feed = {"x": floats(3, 50)}
    model = model_of(nodes, feed, constants | {"bias": floats(40)})
    assert_allclose(*both(tmp_path, model, feed, optimised=False), atol=1e-4)


def test_embeddings_are_dequantised_row_by_row(tmp_path):
    feed, nodes = (
        {"ids": RANDOM.integers(0, 30, (2, 5), np.int32)},
        [
            helper.make_node("DequantizeLinear", ["table", "scale", "zero"], ["real"], axis=0),
            helper.make_node("Gather", ["real", "ids"], ["y"]),
        ],
    )
    model = model_of(nodes, feed, {"table": codes(u8, 30, 8), "scale": scales(30), "zero": codes(u8, 30)})
    assert_array_equal(*both(tmp_path, model, feed))
    assert ".local" not in lanevm.load(tmp_path / "model.onnx").asm

    tables = {"words": codes(u8, 30, 8), "places": codes(u8, 6, 8), "weight": codes(u8, 8), "bias": codes(u8, 8)}
    names = ["words", "places", "", "weight", "bias"]
    inputs = ["ids", "", *names, "", *[name and f"{name}_{kind}" for kind in ("scale", "zero") for name in names]]
    constants = tables | {f"{name}_scale": scales() for name in tables} | {f"{name}_zero": codes(u8) for name in tables}
    node = helper.make_node("QEmbedLayerNormalization", inputs, ["y", "counts"], domain="com.microsoft")
    assert_allclose(*both(tmp_path, model_of([node], feed, constants), feed), atol=1e-5)


NETWORK = """
    a = Conv<pads = [1, 1, 1, 1]>(x, w1, b1)  b = Relu(a)  c = MaxPool<kernel_shape = [2, 2], strides = [2, 2]>(b)
    d = Conv<pads = [1, 1, 1, 1], group = 16>(c, w2)  e = Conv(d, w3, b1)  f = Add(e, c)  g = Relu(f)
    h = Concat<axis = 1>(g, c)  i = GlobalAveragePool(h)  j = Flatten(i)  y = Gemm<transB = 1>(j, w4, b4)
"""


@pytest.mark.parametrize(("form", "activations"), [("QDQ", "QInt8"), ("QDQ", "QUInt8"), ("QOperator", "QUInt8")])
def test_a_statically_quantised_network(tmp_path, form, activations):
    class Samples(quantization.CalibrationDataReader):
        def get_next(self):
            return next(samples, None)

    shapes = {"w1": (16, 3, 3, 3), "b1": (16,), "w2": (16, 1, 3, 3), "w3": (16, 16, 1, 1), "w4": (10, 32), "b4": (10,)}
    feed, nodes = {"x": floats(4, 3, 12, 12)}, onnx.parser.parse_graph(f"g () => () {{ {NETWORK} }}").node
    model, samples = model_of(nodes, feed, {name: floats(*shape) / 4 for name, shape in shapes.items()}), iter([feed])
    options = {"quant_format": quantization.QuantFormat[form], "activation_type": quantization.QuantType[activations]}
    model = onnx.shape_inference.infer_shapes(model)
    quantization.quantize_static(
        model, tmp_path / "bytes.onnx", Samples(), per_channel=True, reduce_range=True, **options
    )
    found, expected = both(tmp_path, onnx.load(tmp_path / "bytes.onnx"), feed)
    assert_allclose(found, expected, atol=np.ptp(expected) / 120)
    program = lanevm.load(tmp_path / "bytes.onnx").asm
    assert set(re.findall(r"\.const packed\w* (\w+)", program)) <= {"i8", "i32"}


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"K": 96}, "the weights must have 48 elements for each of 5 columns"),
        ({"bits": 3}, "may be 2, 4 or 8"),
        ({"block_size": 24}, "power of two"),
    ],
)
def test_weights_that_do_not_fit_their_attributes_are_refused(tmp_path, change, message):
    node = helper.make_node(
        "MatMulNBits", ["x", "w", "s"], ["y"], domain="com.microsoft", **{"K": 64, "N": 5, "block_size": 32} | change
    )
    feed = {"x": floats(2, 64)}
    onnx.save(model_of([node], feed, {"w": codes(u8, 5, 2, 16), "s": scales(5, 2)}), tmp_path / "model.onnx")
    with pytest.raises(lanevm.Error, match=message):
        lanevm.load(tmp_path / "model.onnx")(**feed)


@pytest.mark.parametrize(
    ("inputs", "attributes", "message"),
    [
        ([scales(2, 6)], {}, r"the scale, input 2, must have one element or the shape \[6\], not the shape \[2, 6\]"),
        ([scales(8, 3)], {"block_size": 4}, r"or the shape \[8, 2\]"),
        ([scales(6), np.zeros(5, i8)], {}, "the zero point, input 3, must have one element"),
        ([scales(), u8(200)], {}, "must be i8 like its codes, not u8"),
    ],
)
def test_parameters_that_do_not_fit_their_codes_are_refused(tmp_path, inputs, attributes, message):
    feed, constants = {"x": codes(i8, 8, 6)}, dict(zip(["scale", "zero"], inputs, strict=False))
    node = helper.make_node("DequantizeLinear", ["x", *constants], ["y"], **attributes)
    onnx.save(model_of([node], feed, constants, open_axes=False), tmp_path / "model.onnx")
    with pytest.raises(lanevm.Error, match=message):
        lanevm.load(tmp_path / "model.onnx")(**feed)
