"""Convolution and correlation of vectors, by direct sums."""

from typing import Any

import numpy as np
from lanevm import prange

# Up to this length a kernel's terms are added in order, with lanes over the results. Longer sums would lose accuracy.
MAX_ORDERED_TERMS = 256


def convolve(a: Any, v: Any, mode: str = "full") -> Any:
    return _correlation(np.atleast_1d(a), np.atleast_1d(v)[::-1].copy(), mode, False)


def correlate(a: Any, v: Any, mode: str = "valid") -> Any:
    a, v = np.asarray(a), np.asarray(v)
    return _correlation(a, np.conj(v) if np.iscomplexobj(v) else v, mode, v.size > a.size)


def _correlation(a: Any, v: Any, mode: str, leans_right: bool) -> Any:
    """Where the mode "same" cannot centre the result, it drops one more at the start if it `leans_right`."""
    if mode not in ("full", "same", "valid"):
        raise ValueError("`mode` must be 'full', 'same' or 'valid'")
    if a.ndim != 1 or v.ndim != 1 or a.size == 0 or v.size == 0:
        raise ValueError("a convolution or a correlation takes two vectors that are not empty")
    common = np.result_type(a, v)
    wide = np.result_type(common, np.float32) if common.kind == "f" else common
    a, v, short = np.asarray(a, wide), np.asarray(v, wide), min(len(a), len(v))
    skipped = 0 if mode == "full" else short - 1 if mode == "valid" else (short - 1 + int(leans_right)) // 2
    out = np.empty(len(a) + len(v) - short + (short - 1) * (int(mode == "full") - int(mode == "valid")), common)
    # The results for which the shorter vector lies wholly on the longer one.
    start, count = short - 1 - skipped, abs(len(a) - len(v)) + 1
    if short > MAX_ORDERED_TERMS:
        count = 0
    elif len(v) <= len(a):
        _slide(a, v, out[start : start + count])
    else:
        _slide(v, a, out[start : start + count][::-1])
    for other in prange(len(out) - count):
        i = other + count * int(other >= start)
        shift = i + skipped - (len(v) - 1)
        x, y, total = a[max(shift, 0) :], v[max(-shift, 0) :], wide.type(0)
        for j in prange(min(len(x), len(y))):
            total += x[j] * y[j]
        out[i] = total
    return out


def _slide(signal: Any, kernel: Any, out: Any) -> None:
    for i in prange(len(out)):
        total = signal.dtype.type(0)
        for j in range(len(kernel)):
            total += signal[i + j] * kernel[j]
        out[i] = total
