"""Fills a folder with real models, their inputs and ONNX Runtime's outputs, for `published.rs` and the harness.

python prepare.py FOLDER             MiniLM and the light models; needs onnx, onnxruntime and transformers
python prepare.py FOLDER NAME...     those models; each module of `prepared` says what else it needs
"""

import sys
from pathlib import Path

from prepared import light, make, makers, minilm

if __name__ == "__main__":
    names = sys.argv[2:] or [*minilm.MODELS, *light.MODELS]
    if len(sys.argv) < 2 or not set(names) <= set(makers()):
        sys.exit(f"{__doc__}\nThe names are {', '.join(sorted(makers()))}.")
    for name in names:
        make(Path(sys.argv[1], name))
