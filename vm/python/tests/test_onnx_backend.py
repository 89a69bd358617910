"""ONNX's own runner on `lanevm.onnx_backend`. Its cases that download a model are left out."""

import unittest
import warnings

import lanevm
import numpy as np
import onnx.backend.test
import pytest

# Its expected zeros carry the rounding errors of an FFT.
TOLERANCES = {
    f"test_dft{kind}{opset}": {"atol": 1e-6} for kind in ("", "_axis", "_inverse") for opset in ("", "_opset19")
}


def test_every_node_case_passes_or_is_refused(examples):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        runner = onnx.backend.test.BackendTest(lanevm.onnx_backend, __name__, TOLERANCES)
    cases, passed, refused = runner.test_cases["OnnxBackendNodeModelTest"], set(), set()
    for name in filter(lambda name: name.endswith("_cpu"), dir(cases)):
        try:
            getattr(cases(name), name)()
            passed.add(name.removesuffix("_cpu"))
        except (lanevm.Error, unittest.SkipTest):
            refused.add(name.removesuffix("_cpu"))
        except AssertionError as error:
            # These expect the numbers of NumPy's generator.
            if "zero_ratio" in name or not name.startswith(("test_bernoulli", "test_training_dropout")):
                pytest.fail(f"{name} is wrong: {error}")
    print(f"{len(passed)} pass, and {len(refused)} are refused")
    assert len(passed) >= 1571
    assert not passed & set((examples.parent / "tests/onnx/refusals.txt").read_text().split())


def test_the_other_ways_in(examples):
    backend, model = lanevm.onnx_backend, onnx.load(examples / "models/classifier.onnx")
    x = np.array([[3, 1], [0, 2]], np.float32)
    for inputs in (x, [x], {"x": x}):
        assert backend.run_model(model, inputs, engine="interpreter")["label"].tolist() == [0, 1]
    assert backend.run_node(onnx.helper.make_node("Clip", ["x", "", "top"], ["y"]), [x, np.float32(1)])[0].sum() == 3
    assert backend.is_compatible(model) and not backend.is_compatible(model, "CUDA")
    model.graph.node[0].op_type = "StringNormalizer"
    assert not backend.is_compatible(model)


def test_an_input_with_a_default_is_read_and_never_written(tmp_path):
    make, x, given = onnx.helper, np.float32([1, 2]), np.float32([10, 20])
    w_port, x_port, y_port = (make.make_tensor_value_info(name, onnx.TensorProto.FLOAT, [2]) for name in "wxy")
    default = onnx.numpy_helper.from_array(np.float32([3, 3]), "w")
    graph = make.make_graph([make.make_node("Sub", ["x", "w"], ["y"])], "g", [w_port, x_port], [y_port], [default])
    onnx.save(make.make_model(graph), tmp_path / "m.onnx")
    model, prepared = lanevm.load(tmp_path / "m.onnx"), lanevm.onnx_backend.prepare(make.make_model(graph))

    assert model(x)["y"].tolist() == prepared.run([x])["y"].tolist() == [-2, -1]
    for outputs in model(x, given), model(x=x, w=given), prepared.run([given, x]), prepared.run({"x": x, "w": given}):
        assert outputs["y"].tolist() == [-9, -18]
    for inputs in [given, x, given], {"x": x, "y": given}:
        with pytest.raises(lanevm.ArgumentError):
            prepared.run(inputs)
    assert given.tolist() == [10, 20]
