"""Runs the text of a row of the `numpy` or the `library` suite in NumPy."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray
from scipy import special

NAMES: dict[str, Any] = {name: getattr(np, name) for name in np.__all__ if not name.startswith("_")} | {
    "np": np,
    "special": special,
    "windows": sliding_window_view,
    "generator": np.random.default_rng(1),
}


def evaluator(text: str, inputs: dict[str, NDArray[Any]]) -> Callable[[], Any]:
    """A call that gives the value of the last of the statements in `text`, which `;` separates."""
    *statements, value = text.split("; ")
    names = dict(NAMES)
    source = f"def function({', '.join(inputs)}): {'; '.join([*statements, f'return {value}'])}"
    exec(source, names)  # noqa: S102 (the text is the harness's own)
    return partial(names["function"], *inputs.values())
