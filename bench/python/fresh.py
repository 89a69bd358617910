"""Prints the nanoseconds of something that a process does once. Starting Python and importing NumPy are never counted.

    fresh.py import                                         `import lanevm`
    fresh.py lanevm|onnxruntime MODEL FEED [OUTPUTS]        From the model's file to its first result

FEED is an .npz file of inputs. The result is saved in OUTPUTS, afterwards. OMP_NUM_THREADS gives the thread count.
"""

import importlib
import os
import sys
from collections.abc import Callable
from time import perf_counter_ns
from typing import Any

import numpy as np

Arrays = dict[str, Any]
FirstResult = Callable[[str, Arrays, int], tuple[object, Arrays]]
"""Gives the loaded model too, so that freeing it is not timed."""


def in_lanevm() -> FirstResult:
    import lanevm

    load = lanevm.load

    def first_result(path: str, feed: Arrays, threads: int) -> tuple[object, Arrays]:
        model = load(path, threads=threads)
        return model, model(**feed)

    return first_result


def in_onnxruntime() -> FirstResult:
    import onnxruntime

    def first_result(path: str, feed: Arrays, threads: int) -> tuple[object, Arrays]:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads, options.inter_op_num_threads, options.log_severity_level = threads, 1, 3
        session = onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])
        return session, dict(zip((own.name for own in session.get_outputs()), session.run(None, feed), strict=True))

    return first_result


def time_import() -> int:
    start = perf_counter_ns()
    importlib.import_module("lanevm")
    return perf_counter_ns() - start


def time_model(library: str, model: str, feed: str, outputs: str | None = None) -> int:
    first_result = {"lanevm": in_lanevm, "onnxruntime": in_onnxruntime}[library]()
    inputs, threads = dict(np.load(feed)), int(os.environ["OMP_NUM_THREADS"])
    start = perf_counter_ns()
    kept = first_result(model, inputs, threads)
    elapsed = perf_counter_ns() - start
    if outputs:
        np.savez(outputs, **kept[1])
    return elapsed


if __name__ == "__main__":
    print(time_import() if sys.argv[1:] == ["import"] else time_model(*sys.argv[1:]))
