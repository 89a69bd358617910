"""Non-maximum suppression and Fourier transforms, at sizes beyond those of ONNX's own cases."""

import lanevm
import numpy as np
import pytest
from single_node import assert_agree, assert_node_agrees, load, model

STANDARD = {"domain": "", "version": 17}


def detections(rng, images, classes, count):
    """Scores have few values, so that many are equal. Some boxes are flipped or empty."""
    corners = rng.integers(0, 12, (images, count, 2))
    boxes = np.concatenate([corners, corners + rng.integers(-2, 6, corners.shape)], 2)
    return [boxes.astype(np.float32), rng.integers(-5, 20, (images, classes, count)).astype(np.float32)]


@pytest.mark.parametrize(("most", "least", "is_centred"), [(1 << 62, None, 0), (7, np.float32([12]), 1)])
def test_suppression_agrees_as_the_count_changes(tmp_path, most, least, is_centred, seed=0):
    rng = np.random.default_rng(seed)
    feeds = [detections(rng, *sizes) for sizes in [(2, 3, 400), (3, 2, 5), (2, 2, 0)]]
    settings = {"constants": [[most], np.float32([0.3]), least], "center_point_box": is_centred}
    assert_agree(model("NonMaxSuppression", feeds[0], **STANDARD, **settings), tmp_path, *feeds)


@pytest.mark.parametrize(("parts", "inverse"), [(1, 0), (2, 1)])
def test_a_transform_of_any_length_is_numpy_s(tmp_path, parts, inverse):
    rng = np.random.default_rng(0)
    signals = [rng.standard_normal((2, length, parts), np.float32) for length in (4096, 134, 3)]
    transform = load(model("DFT", signals[:1], inverse=inverse, **STANDARD), tmp_path)
    for x in signals:
        expected = (np.fft.ifft if inverse else np.fft.fft)(x.astype(float) @ np.array([1, 1j][:parts]))
        np.testing.assert_allclose(transform(x)["y0"] @ np.array([1, 1j]), expected, 1e-6, 1e-6)


def test_a_short_time_transform_agrees(tmp_path):
    signal = np.random.default_rng(0).standard_normal((2, 900, 1), np.float32)
    constants = [np.int64(50), np.hanning(128).astype(np.float32), np.int64(128)]
    assert_node_agrees(tmp_path, "STFT", [signal], constants=constants, **STANDARD)


@pytest.mark.parametrize(
    ("operator", "shapes", "constants", "message"),
    [
        ("NonMaxSuppression", [(1, 4, 5), (1, 2, 5)], [[3]], "the boxes must have the shape"),
        ("NonMaxSuppression", [(1, 5, 4), (1, 2, 5)], [[3], np.float32([2])], "must be from 0 to 1"),
        ("DFT", [(1, 5, 1)], [-1], "at least one point, not -1"),
    ],
)
def test_a_malformed_node_is_an_error_that_names_the_cause(tmp_path, operator, shapes, constants, message):
    inputs = [np.zeros(shape, np.float32) for shape in shapes]
    with pytest.raises(lanevm.Error, match=message):
        load(model(operator, inputs, constants=constants, **STANDARD), tmp_path)(*inputs)
