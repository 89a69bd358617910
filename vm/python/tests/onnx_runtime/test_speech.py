"""A small text-to-speech model, whose convolutions have a length that the model itself predicts."""

import lanevm
import numpy as np
import onnx
import onnxruntime
from lanevm import _native

WEIGHTS = {"table": (20, 32), "first": (32, 32, 3), "up": (32, 16, 4), "dilated": (16, 16, 5), "last": (1, 16, 7)}

SPEAKER = """<ir_version: 8, opset_import: ["": 18]>
speaker (int64[batch, n] ids) => (float[batch, 1, ?] sound)
    <int64 zero = {0}, int64 one = {1}, int64[1] axis0 = {0}, int64[1] axis1 = {1}, float[3] scales = {1, 1, 0.7}> {
    text = Gather (table, ids)
    durations = ReduceMax <keepdims = 0> (ids, axis0)
    ends = CumSum (durations, zero)
    starts = Sub (ends, durations)
    total = ReduceMax <keepdims = 0> (ends)
    times = Range (zero, total, one)
    column = Unsqueeze (times, axis1)
    begun = GreaterOrEqual (column, starts)
    going = Less (column, ends)
    inside = And (begun, going)
    path = Cast <to = 1> (inside)
    frames = MatMul (path, text)
    channels = Transpose <perm = [0, 2, 1]> (frames)
    a = Conv <pads = [1, 1]> (channels, first)
    b = ConvTranspose <strides = [2], pads = [1, 1]> (a, up)
    c = LeakyRelu (b)
    d = Conv <dilations = [3], pads = [6, 6]> (c, dilated)
    e = Add (b, d)
    f = Conv <pads = [3, 3]> (e, last)
    sound = Resize <mode = "linear"> (f, "", scales)
}"""


def test_one_threaded_kernel_speaks_sentences_of_any_length(tmp_path):
    model, random, path = onnx.parser.parse_model(SPEAKER), np.random.default_rng(0), tmp_path / "model.onnx"
    for name, shape in WEIGHTS.items():
        model.graph.initializer.append(onnx.numpy_helper.from_array(random.normal(0, 0.1, shape).astype("f"), name))
    onnx.save(model, path)
    speaker, session, before = lanevm.load(path), onnxruntime.InferenceSession(path), _native.compilations()
    for length in (30, 3, 9, 17, 60):
        ids = random.integers(1, 20, (1, length))
        np.testing.assert_allclose(speaker(ids)["sound"], session.run(None, {"ids": ids})[0], atol=1e-3, strict=True)
    assert _native.compilations() == before + 1
    assert "two iterations may write one element" not in speaker.check()
