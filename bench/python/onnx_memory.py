"""Prints the peak resident memory of loading and running each model once, in LaneVM and in ONNX Runtime, on Linux.

    python onnx_memory.py LANEVM FOLDER...      each a model's folder, as vm/tests/onnx/prepare.py makes them

What Python takes once it has imported ONNX Runtime is not counted against that.
"""

import os
import subprocess
import sys
from pathlib import Path

IMPORTS = "import sys, numpy, onnxruntime as runtime; runtime.set_default_logger_severity(3)"
RUN = "runtime.InferenceSession(sys.argv[1]).run(None, dict(numpy.load(sys.argv[2])))"


def peak_megabytes(*command: str | Path) -> float:
    _, status, usage = os.wait4(subprocess.Popen(command, stdout=subprocess.DEVNULL).pid, 0)
    if status:
        sys.exit(f"{command[0]} failed")
    return usage.ru_maxrss * 1024 / 1e6


def main() -> None:
    if len(sys.argv) < 3:
        sys.exit(__doc__)
    python = peak_megabytes(sys.executable, "-c", IMPORTS)
    print(f"{'MB':24} {'LaneVM':>8} {'ONNX Runtime':>13}")
    for folder in map(Path, sys.argv[2:]):
        files = folder / "model.onnx", folder / "test_data_set_0" / "feed.npz"
        ours = peak_megabytes(sys.argv[1], "run", *files)
        theirs = peak_megabytes(sys.executable, "-c", f"{IMPORTS}; {RUN}", *files) - python
        print(f"{folder.name:24} {ours:8.0f} {theirs:13.0f}")


if __name__ == "__main__":
    main()
