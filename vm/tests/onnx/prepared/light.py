"""The light models of the `onnx` package. Their weights are all alike, so they tell little about values."""

import shutil
from pathlib import Path

import numpy as np
import onnx
import onnxruntime

from . import record

SOURCE = Path(onnx.__path__[0], "backend/test/data/light")


def light(folder):
    path = shutil.copyfile(SOURCE / f"{folder.name}.onnx", folder / "model.onnx")
    name = onnxruntime.InferenceSession(path).get_inputs()[0].name
    record(folder, [{name: np.random.default_rng(0).random((1, 3, 224, 224), np.float32)}])


MODELS = {path.stem: light for path in SOURCE.glob("*.onnx")}
