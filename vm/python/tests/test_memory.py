"""Weights go with their last user."""

import pickle
import re
import sys
import weakref
from pathlib import Path

import lanevm
import numpy as np
import onnx
import pytest

MB = 1 << 20


def resident():
    return int(re.search(r"RssAnon:\s*(\d+)", Path("/proc/self/status").read_text())[1]) << 10


def save_model(path, seed, width, layers):
    make, random = onnx.helper, np.random.default_rng(seed)
    arrays = [random.random((width, width), np.float32) / width for _ in range(layers)]
    weights = [onnx.numpy_helper.from_array(array, f"w{k}") for k, array in enumerate(arrays)]
    nodes = [make.make_node("MatMul", [f"x{k}", f"w{k}"], [f"x{k + 1}"]) for k in range(layers)]
    x, y = (make.make_tensor_value_info(f"x{k}", onnx.TensorProto.FLOAT, [1, width]) for k in (0, layers))
    onnx.save(make.make_model(make.make_graph(nodes, "layers", [x], [y], weights)), path)
    return path


@pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")
@pytest.mark.parametrize("pickled", [False, True])
@pytest.mark.parametrize(("width", "layers"), [(2048, 1), (512, 16)])
def test_models_that_are_dropped_leave_no_weights_resident(tmp_path, width, layers, pickled):
    paths, x = [save_model(tmp_path / f"{k}.onnx", k, width, layers) for k in range(10)], np.ones((1, width), "f")
    before, compiled = resident(), lanevm._native.compilations()
    for path in paths:
        model = pickle.loads(pickle.dumps(lanevm.load(path))) if pickled else lanevm.load(path)
        assert model(x)[f"x{layers}"].tobytes() == model(x)[f"x{layers}"].tobytes()
    del model
    assert lanevm._native.compilations() - compiled == 10
    assert resident() - before < 64 * MB


def test_a_large_model_is_kept_for_tasks_only_once_it_has_been_unpickled_again(tmp_path):
    stored = pickle.dumps(lanevm.load(save_model(tmp_path / "large.onnx", 0, 1024, 1)))
    assert [weakref.ref(pickle.loads(stored))() is not None for _ in range(3)] == [False, True, True]


class Scaling:
    def __init__(self):
        self.weights = np.ones(MB)

    def __call__(self, x):
        return (x * self.weights).sum()


def test_pickling_keeps_no_function_that_has_weights():
    function = lanevm.jit(Scaling())
    stored, original = pickle.dumps(function), weakref.ref(function)
    del function
    assert original() is None
    function = pickle.loads(stored)
    assert function(2.0) == 2 * MB
    restored = weakref.ref(function)
    del function
    assert restored() is None
