"""The float operators of com.microsoft, and 4-bit tensors, against ONNX Runtime."""

import lanevm
import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import TensorProto, helper, numpy_helper

RANDOM = np.random.default_rng(0)


def normal(*shape):
    return RANDOM.standard_normal(shape, np.float32)


def ints(*values):
    return np.array(values, np.int32)


def narrow(element, *shape):
    dtype = helper.tensor_dtype_to_np_dtype(element)
    return RANDOM.integers(0, 16, shape).astype(dtype)


def model_of(nodes, feed, stored, results):
    """Every axis of an input is open."""
    inputs = [
        helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(x.dtype), [None] * x.ndim)
        for name, x in feed.items()
    ]
    weights = [numpy_helper.from_array(x, name) for name, x in stored.items()]
    graph = helper.make_graph(nodes, "g", inputs, [onnx.ValueInfoProto(name=name) for name in results], weights)
    opsets = [helper.make_opsetid("", 21), helper.make_opsetid("com.microsoft", 1)]
    return helper.make_model(graph, opset_imports=opsets, ir_version=10).SerializeToString()


def single(operator, inputs, stored=(), outputs=(0,), domain="com.microsoft", **attributes):
    """A model of one node, and its feed. The inputs at the positions `stored` are weights, and None is left out."""
    names = ["" if x is None else f"x{at}" for at, x in enumerate(inputs)]
    results = [f"y{at}" if at in outputs else "" for at in range(max(outputs) + 1)]
    weights = {names[at]: inputs[at] for at in stored}
    feed = {name: x for name, x in zip(names, inputs, strict=True) if name and name not in weights}
    node = helper.make_node(operator, names, results, domain=domain, **attributes)
    return model_of([node], feed, weights, filter(None, results)), feed


def agree(model, *feeds):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.graph_optimization_level = 1, onnxruntime.GraphOptimizationLevel(0)
    ours, theirs = lanevm.load(model), onnxruntime.InferenceSession(model, options)
    for feed in feeds:
        for actual, expected in zip(ours(**feed).values(), theirs.run(None, feed), strict=True):
            np.testing.assert_allclose(actual, expected, rtol=2e-4, atol=2e-5, strict=True)


X, ROW = normal(2, 5, 16), normal(16)
TOKENS = ints([1, 4, 2], [0, 3, 3])
TABLES = [normal(20, 8), normal(20, 8)]
LAYERS = {
    "Gelu": single("Gelu", [X]),
    "BiasGelu": single("BiasGelu", [X, ROW]),
    "FastGelu": single("FastGelu", [X, ROW]),
    "QuickGelu": single("QuickGelu", [X], alpha=1.3),
    "FusedMatMul": single(
        "FusedMatMul", [normal(4, 2, 3), normal(2, 5, 4)], alpha=0.5, transA=1, transB=1, transBatchA=1
    ),
    "FusedGemm": single("FusedGemm", [X[0], X[1], ROW[:5]], transB=1, activation="LeakyRelu", activation_alpha=0.2),
    "FusedConv": single(
        "FusedConv",
        [normal(1, 2, 5, 5), normal(3, 2, 3, 3), normal(3), normal(1, 3, 3, 3)],
        stored=[1, 2],
        activation="Clip",
        activation_params=[0.0, 2.0],
    ),
    "SkipLayerNormalization": single("SkipLayerNormalization", [X, X[:1], ROW, -ROW, ROW], outputs=[0, 3]),
    "SkipSimplified": single("SkipSimplifiedLayerNormalization", [X, X * X, ROW], outputs=[0, 3], epsilon=0.1),
    "Simplified": single("SimplifiedLayerNormalization", [X, ROW], domain=""),
    "Embed": single(
        "EmbedLayerNormalization",
        [TOKENS, TOKENS % 2, X[0], X[1], normal(2, 16), ROW, -ROW, ints([1, 1, 1], [1, 0, 0])],
        stored=[2, 3, 4, 5, 6],
        outputs=[0, 1, 2],
    ),
    "Rotary from one position": single("RotaryEmbedding", [normal(2, 3, 32), np.array([4]), *TABLES], stored=[2, 3]),
    "Rotary in part": single(
        "RotaryEmbedding",
        [normal(2, 2, 3, 24), TOKENS.astype(np.int64), *TABLES],
        interleaved=1,
        num_heads=2,
        rotary_embedding_dim=16,
    ),
    "Attention with lengths": single(
        "Attention", [X, normal(16, 24) / 4, normal(24), ints(5, 3)], [1, 2], num_heads=2, qkv_hidden_sizes=[6, 6, 12]
    ),
    "Attention with a past": single(
        "Attention",
        [X, normal(16, 48) / 4, normal(48), ints([1] * 7, [0, 0] + [1] * 5), normal(2, 2, 2, 2, 8)],
        stored=[1, 2],
        outputs=[0, 1],
        num_heads=2,
        unidirectional=1,
    ),
    "MultiHeadAttention": single(
        "MultiHeadAttention",
        [X, X[::-1], -X, normal(48), ints(7, 6), normal(1, 2, 5, 7), normal(2, 2, 2, 8), normal(2, 2, 2, 8)],
        outputs=[0, 1, 2],
        num_heads=2,
    ),
    "Gather of int4": single(
        "GatherBlockQuantized",
        [narrow(TensorProto.INT4, 5, 40), TOKENS - 2, normal(5, 3), narrow(TensorProto.INT4, 5, 3)],
        stored=[0, 2, 3],
        block_size=16,
    ),
    "Gather of bytes": single(
        "GatherBlockQuantized",
        [RANDOM.integers(0, 256, (5, 16), np.uint8), TOKENS, normal(5, 2)],
        stored=[0, 2],
        block_size=16,
    ),
}


@pytest.mark.parametrize("name", LAYERS)
def test_a_layer_agrees(name):
    agree(*LAYERS[name])


def grouped(new, stored, ends, *, packed=True, more=(), **attributes):
    """Two sequences that have `ends` tokens after this step, with four heads of queries and two of keys."""
    operands = [normal(2, new, 128), None, None] if packed else [normal(2, new, width) for width in (64, 32, 32)]
    past = [normal(2, 2, stored, 16), normal(2, 2, stored, 16)]
    inputs = [*operands, *past, ints(*ends) - 1, np.array(max(ends), np.int32), *TABLES, *more]
    return single(
        "GroupQueryAttention", inputs, [7, 8], [0, 1, 2], num_heads=4, kv_num_heads=2, do_rotary=1, **attributes
    )


def test_grouped_attention_decodes_after_a_prompt():
    model, prompt = grouped(4, 0, [4, 4])
    agree(model, prompt, grouped(1, 4, [5, 3])[1], grouped(1, 9, [7, 2])[1])


def test_grouped_attention_has_a_window_a_cap_and_sinks():
    options = {"local_window_size": 3, "softcap": 2.0, "rotary_interleaved": 1}
    agree(*grouped(1, 6, [7, 2], packed=False, more=[None, None, normal(4)], **options))


def test_a_sliding_cache_drops_its_oldest_rows():
    """The cache is full after each of these steps, since the rows beyond its end are unspecified."""
    steps = [grouped(1, 5, ends, local_window_size=4, sliding_window_cache=1) for ends in ([5, 9], [7, 11])]
    agree(steps[0][0], *(feed for _, feed in steps))


@pytest.mark.parametrize("ends", [[9, 3], [5, 0]])
def test_lengths_that_do_not_suit_the_cache_are_an_error(ends):
    model, feed = grouped(1, 4, ends)
    with pytest.raises(lanevm.Error, match="seqlens_k"):
        lanevm.load(model)(**feed)


def test_stored_4_bit_tensors_keep_their_type_through_moves():
    nodes = [
        helper.make_node("DequantizeLinear", ["w", "s"], ["real"]),
        helper.make_node("Transpose", ["zero"], ["moved"]),
        helper.make_node("QuantizeLinear", ["x", "s", "moved"], ["q"]),
        helper.make_node("DequantizeLinear", ["q", "s", "moved"], ["rounded"]),
    ]
    stored = {
        "w": narrow(TensorProto.INT4, 3, 5),
        "s": np.array([0.1], np.float32),
        "zero": narrow(TensorProto.UINT4, 1),
    }
    agree(model_of(nodes, {"x": X}, stored, ["real", "rounded"]), {"x": X})


@pytest.mark.parametrize("element", [TensorProto.INT4, TensorProto.UINT4])
def test_a_product_reads_4_bit_weights_in_blocks(element):
    nodes = [
        helper.make_node("DequantizeLinear", ["w", "s", "z"], ["real"], axis=0, block_size=16),
        helper.make_node("MatMul", ["x", "real"], ["y"]),
    ]
    stored, feed = (
        {"w": narrow(element, 40, 7), "s": normal(3, 7) / 8, "z": narrow(element, 3, 7)},
        {"x": normal(3, 40)},
    )
    agree(model_of(nodes, feed, stored, ["y"]), feed)


def test_keys_that_an_exporter_repeats_serve_a_prompt_and_a_step():
    model = onnx.parser.parse_model("""
        <ir_version: 10, opset_import: ["": 21]>
        g (float[1, 4, n, 8] q, float[1, 2, t, 8] k, float[1, 2, t, 8] v, float[1, 4, n, t] mask) => (float[1, 4, n, 8] y)
        <int64[1] two = {2}, int64[5] twice = {1, 1, 2, 1, 1}, int64[4] heads = {1, 4, -1, 8}, float scale = {0.5}> {
            k1 = Unsqueeze(k, two)  k2 = Expand(k1, twice)  k3 = Reshape(k2, heads)
            v1 = Unsqueeze(v, two)  v2 = Expand(v1, twice)  v3 = Reshape(v2, heads)
            turned = Transpose<perm = [0, 1, 3, 2]>(k3)  scaled = Mul(turned, scale)
            products = MatMul(q, scaled)  scores = Add(products, mask)  weights = Softmax(scores)  y = MatMul(weights, v3)
        }""")
    shapes = [{"q": (4, n, 8), "k": (2, 6, 8), "v": (2, 6, 8), "mask": (4, n, 6)} for n in (3, 1)]
    agree(model.SerializeToString(), *({name: normal(1, *shape) for name, shape in own.items()} for own in shapes))


def test_layers_in_a_blocked_layout_are_refused_with_the_level_to_save_at():
    with pytest.raises(lanevm.Error, match="ORT_ENABLE_EXTENDED"):
        lanevm.load(single("ReorderInput", [X], domain="com.microsoft.nchwc")[0])
