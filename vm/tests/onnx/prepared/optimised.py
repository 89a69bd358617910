"""Models as ONNX Runtime's two optimisers write them, with operators of com.microsoft."""

from functools import partial

import onnxruntime

from . import beside, feeds_of, record


def fused(folder):
    """By the optimiser of transformers."""
    from onnxruntime.transformers.optimizer import optimize_model

    original = beside(folder, "minilm")
    optimize_model(str(original / "model.onnx"), "bert", 12, 384).save_model_to_file(str(folder / "model.onnx"))
    record(folder, feeds_of(original))


def saved(name, folder):
    """By a session, at the highest level whose result suits every CPU."""
    original, options = beside(folder, name), onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_EXTENDED
    options.optimized_model_filepath = str(folder / "model.onnx")
    onnxruntime.InferenceSession(original / "model.onnx", options)
    record(folder, feeds_of(original))


MODELS = {"minilm_fused": fused} | {f"{name}_saved": partial(saved, name) for name in ("minilm", "resnet18")}
