"""Writes numpy.json: NumPy's answers to expressions on awkward values. Needs NumPy 2 and SciPy."""

import json
import math
import re
import warnings
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import special  # type: ignore[import-untyped]

FLOATS = [-math.inf, -89.2, -2.5, -1.0, -0.0, 1e-20, 0.1, 0.75, 1.0, 1.5, 3.0, 1e25, math.inf, math.nan]
PAIRS = [2.0, math.inf, 0.1, 0.0, -3.0, -1e-20, math.nan, -0.5, 0.1, -1.5, -math.inf, 1e25, math.nan, math.inf]
ARRAYS = {
    "x": np.array(FLOATS, np.float32),
    "y": np.array(PAIRS, np.float32),
    "d": np.array([-710.2, -1e300, -41.0, -0.3, -0.0, 1e-300, 0.999, 1.001, 2e9, 1e200]),
    "h": np.array([-2.5, 0.1, 1.001, 300.0, 6e-8], np.float16),
    "i": np.array([-128, -7, -1, 0, 3, 127], np.int8),
    "u": np.array([255, 2, 7, 0, 200, 9], np.uint8),
    "k": np.array([-(2**63), -1, 0, 3, 2**53 + 1, 2**63 - 1], np.int64),
    "w": np.array([2**63, 2**64 - 1, 0, 40, 2**53, 2**63 - 1], np.uint64),
    "p": np.array([True, True, False, False, True, False]),
    "m": np.array([[200, 3], [100, 0], [255, 7]], np.uint8),
    "g": np.array([[-0.0, 1.5], [-0.0, -800.0], [-0.0, 900.0]]),
}
UNARY = """abs sign sqrt square reciprocal floor ceil rint trunc isnan isinf isfinite signbit logical_not exp exp2 expm1
log log2 log10 log1p sin cos tan arcsin arccos arctan degrees radians sinh cosh tanh arcsinh arccosh arctanh erf erfc"""
EXPRESSIONS = [
    *(f"{name}(x)" for name in UNARY.split()),
    *(f"{name}(d)" for name in ["sinh", "cosh", "arcsinh", "arccosh", "arctanh"]),
    *(f"{name}(x, y)" for name in ["fmin", "fmax", "fmod", "copysign", "hypot", "arctan2", "logaddexp", "logical_xor"]),
    *(f"x ** {exponent}" for exponent in [0, 0.5, 1, 2, 4, 7, -1, -2, -3, 1.5]),
    *"""x // y; x % y; hypot(d, d); round(x, 1); clip(x, -1, y); where(x, y, 7); float16(x); bool(x); x == 0.1
    h * h + h; h / 3; exp(h); h + float32(1); sqrt(u); i / u; i + u; i // u; i % u; fmod(i, -2); i ** u; u ** 5; 3 ** u
    i << u; i >> 1; ~u; -u; abs(i); sign(i); round(i, -1); floor(i); clip(u, -5, 100); clip(i, None, 1000); u * 0.5
    u < 300; u == -1; -200 >= i; k < w; w <= k; k == w; k != w; w > -1; k < 2 ** 63; k + w; k ** 3; uint8(k)
    p + p; p * (u > 5); p ^ True; ~p; p + 1; p // p; p ** 2; p / 2; logical_and(u, i); maximum(p, i > 0)
    sum(m, 0); prod(m, 0); mean(m, 0); var(m, 0); std(m, 0, ddof=1); var(m, 0, ddof=5); min(m, 0); any(m, 0); all(m, 0)
    sum(m > 5, 0); max(m > 99, 0); sum(m, 0, uint8); sum(g, 0); sum(g, ()); softmax(g, 0); log_softmax(g, 0)
    sigmoid(g)""".replace("\n", ";").split(";"),
]
NAMES = vars(np) | {name: getattr(special, name) for name in ["erf", "erfc", "softmax", "log_softmax"]}
NAMES["sigmoid"] = special.expit


def describe(array: NDArray[Any]) -> dict[str, Any]:
    data = [str(value) if not math.isfinite(value) else value for value in array.ravel().tolist()]
    return {"dtype": array.dtype.name, "shape": array.shape, "data": data}


def case(expression: str) -> str:
    inputs = {name: describe(ARRAYS[name]) for name in re.findall(r"\b[a-z]\b", expression)}
    with warnings.catch_warnings(action="ignore"):
        expected = describe(eval(expression, NAMES, ARRAYS))
    return json.dumps({"expr": expression, "inputs": inputs, "expected": expected}, separators=(",", ":"))


if __name__ == "__main__":
    cases = ",\n".join(case(expression.strip()) for expression in EXPRESSIONS)
    Path(__file__).with_name("numpy.json").write_text(f"[\n{cases}\n]\n")
