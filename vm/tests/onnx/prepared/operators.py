"""Single operators whose work is a loop: non-maximum suppression and Fourier transforms."""

import numpy as np
import onnx

from . import record


def save(folder, text, **constants):
    """`text` is a graph in ONNX's text syntax."""
    model = onnx.parser.parse_model(f'<ir_version: 8, opset_import: ["": 17]> {text}')
    model.graph.initializer.extend(onnx.numpy_helper.from_array(value, name) for name, value in constants.items())
    onnx.save(model, folder / "model.onnx")


def suppression(folder):
    """Boxes crowd around twenty objects. Four feeds have few boxes, four many, and two a detector's 80 classes."""
    signature = "(float[1, n, 4] boxes, float[1, c, n] scores) => (int64[k, 3] kept)"
    limits = {"most": np.int64([300]), "overlap": np.float32([0.5]), "least": np.float32([0.25])}
    save(folder, f"nms {signature} {{ kept = NonMaxSuppression(boxes, scores, most, overlap, least) }}", **limits)
    rng, feeds = np.random.default_rng(0), []
    sizes = [(n, 1) for n in (20, 45, 70, 100, 3000, 5000, 9000, 20_000)] + [(8400, 80), (5040, 80)]
    for count, classes in sizes:
        corners = rng.random((20, 2))[rng.integers(20, size=count)] + rng.normal(0, 0.02, (count, 2))
        boxes = np.concatenate([corners, corners + rng.uniform(0.1, 0.2, (count, 2))], 1)
        scores = rng.random((1, classes, count)) ** (1 if classes == 1 else 200)
        feeds.append({"boxes": boxes[None].astype(np.float32), "scores": scores.astype(np.float32)})
    record(folder, feeds)


def noise(*shape):
    return {"x": np.random.default_rng(0).standard_normal(shape, np.float32)}


def transform(folder):
    save(folder, "dft (float[b, n, 2] x) => (float[b, n, 2] y) { y = DFT(x) }")
    record(folder, [noise(1, 4096, 2), noise(64, 256, 2), noise(1, 400, 2)])


def short_time(folder):
    """Ten seconds of speech at 16 kHz."""
    frames = {"step": np.array(160), "window": np.hanning(512).astype(np.float32), "length": np.array(512)}
    save(folder, "stft (float[1, n, 1] x) => (float[1, k, 257, 2] y) { y = STFT(x, step, window, length) }", **frames)
    record(folder, [noise(1, 160_000, 1)])


MODELS = {"nms": suppression, "dft": transform, "stft": short_time}
