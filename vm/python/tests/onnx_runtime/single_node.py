"""Models of one node, run by LaneVM and by ONNX Runtime."""

import lanevm
import numpy as np
import onnxruntime
from onnx import helper, numpy_helper

ML = "ai.onnx.ml"


def model(operator, inputs, *, outputs=1, constants=(), domain=ML, version=3, is_open=True, **attributes):
    """The content of a file whose node takes `inputs` and then `constants`, of which `None` is left out."""
    names = [f"x{at}" for at in range(len(inputs))]
    fixed = {f"c{at}": value for at, value in enumerate(constants)}
    taken = names + ["" if value is None else name for name, value in fixed.items()]
    results = [f"y{at}" for at in range(outputs)]
    declared = [
        helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(x.dtype), None if is_open else x.shape)
        for name, x in zip(names, inputs, strict=True)
    ]
    graph = helper.make_graph(
        [helper.make_node(operator, taken, results, domain=domain, **attributes)],
        "case",
        declared,
        [helper.make_empty_tensor_value_info(name) for name in results],
        [numpy_helper.from_array(np.asarray(value), name) for name, value in fixed.items() if value is not None],
    )
    opsets = [helper.make_opsetid(name, number) for name, number in {"": 17, domain: version}.items()]
    return helper.make_model(graph, opset_imports=opsets, ir_version=8).SerializeToString()


def load(content, folder, **settings):
    path = folder / "model.onnx"
    path.write_bytes(content)
    return lanevm.load(path, **settings)


def session(content):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    return onnxruntime.InferenceSession(content, options)


def assert_agree(content, folder, *feeds, tolerance=1e-5):
    """Each feed is a list of inputs. The dictionaries that `ZipMap` gives count as the rows of an array."""
    ours, theirs = load(content, folder), session(content)
    for feed in feeds:
        named = {given.name: x for given, x in zip(theirs.get_inputs(), feed, strict=True)}
        results = ours(**named)
        for output, value in zip(theirs.get_outputs(), theirs.run(None, named), strict=True):
            expected = np.float32([list(row.values()) for row in value]) if isinstance(value, list) else value
            np.testing.assert_allclose(results[output.name], expected, tolerance, tolerance, strict=True)


def assert_node_agrees(folder, operator, inputs, *, tolerance=1e-5, **settings):
    assert_agree(model(operator, inputs, **settings), folder, inputs, tolerance=tolerance)
