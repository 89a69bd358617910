"""The benchmarks' kernels in scientific NumPy style return and change under `jit` what they do under NumPy."""

import sys
from pathlib import Path

import lanevm
import pytest

sys.path.append(str(Path(__file__).parents[3] / "bench/python"))

from corpus import SCIENTIFIC
from corpus.case import assert_agree, outcome


@pytest.mark.parametrize("case", SCIENTIFIC, ids=lambda case: case.name)
def test_a_kernel_agrees_with_numpy_when_first_called_and_when_warm(case):
    expected, compiled = outcome(case.function, case.arguments(small=True)), lanevm.jit(case.function)
    for _ in range(2):
        assert_agree(outcome(compiled, case.arguments(small=True)), expected)
