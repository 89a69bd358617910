"""What the tests share."""

from pathlib import Path

import lanevm
import pytest

EXAMPLES = Path(__file__).parents[2] / "examples"


@pytest.fixture
def examples():
    return EXAMPLES


@pytest.fixture
def saxpy():
    return lanevm.load(EXAMPLES / "programs/saxpy.lasm")


@pytest.fixture
def classifier():
    return lanevm.load(EXAMPLES / "models/classifier.onnx")


@pytest.fixture
def counting():
    """The text of a kernel that runs for centuries, unless it is given a small `n`."""
    return ".program counting\n.param n i64 = 0x4000000000000000\n.out h i64[]\nLOOP i, n\nRED.XOR h[], i\nEND"
