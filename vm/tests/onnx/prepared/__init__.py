"""The real models. Each module has `MODELS`, which maps a name to the function that fills a folder of that name."""

import importlib
import json
import pkgutil
import shutil

import numpy as np
import onnxruntime

onnxruntime.set_default_logger_severity(3)


def makers():
    modules = [importlib.import_module(f"{__name__}.{module.name}") for module in pkgutil.iter_modules(__path__)]
    return {name: make for module in modules for name, make in module.MODELS.items()}


def make(folder):
    folder.mkdir(parents=True, exist_ok=True)
    makers()[folder.name](folder)


def beside(folder, name):
    """The folder of another model, which is made first if it is missing."""
    other = folder.with_name(name)
    if not (other / "limits.json").exists():
        make(other)
    return other


def feeds_of(folder):
    count = len(list(folder.glob("test_data_set_*")))
    return [dict(np.load(folder / f"test_data_set_{number}" / "feed.npz")) for number in range(count)]


def outputs(session, feed):
    """The numeric outputs by name. The dictionaries that `ZipMap` gives become the rows of an array."""
    found = {}
    for output, value in zip(session.get_outputs(), session.run(None, feed), strict=True):
        array = np.array([list(row.values()) for row in value], np.float32) if isinstance(value, list) else value
        if array.dtype.kind in "biuf":
            found[output.name] = array
    return found


def record(folder, feeds, *, error=1e-4, cosine=0.9999, compiles=1, original=None, random=False):
    """Writes each feed as `test_data_set_N/feed.npz`, and what ONNX Runtime makes of it as `outputs.npz`.

    For a quantised model, `original` is the folder of the model that it was made from, whose outputs become
    `original.npz`. The outputs of a `random` model cannot be compared, so they are not written.
    """
    # With more threads it adds a forest's votes in another order, which breaks ties another way.
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(folder / "model.onnx", options)
    judges = {} if random else {"outputs": session}
    if original:
        judges["original"] = onnxruntime.InferenceSession(original / "model.onnx")
    for stale in folder.glob("test_data_set_*"):
        shutil.rmtree(stale)
    for number, feed in enumerate(feeds):
        feed = {given.name: feed[given.name] for given in session.get_inputs()}
        data = folder / f"test_data_set_{number}"
        data.mkdir()
        np.savez(data / "feed.npz", **feed)
        for name, judge in judges.items():
            np.savez(data / f"{name}.npz", **outputs(judge, feed))
    (folder / "limits.json").write_text(json.dumps({"error": error, "cosine": cosine, "compiles": compiles}))


def record_quantised(folder, original, *, compiles=1):
    """Records a quantised model on the feeds of the folder `original`."""
    record(folder, feeds_of(original), compiles=compiles, original=original)
