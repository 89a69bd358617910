"""Mix two PCM streams with saturation."""

import numpy as np
from numpy import ndarray as Array


def mix_i16(a: Array, b: Array) -> Array:
    y = np.empty_like(a)
    for i in range(len(a)):
        y[i] = max(-32768, min(32767, int(a[i]) + int(b[i])))
    return y
