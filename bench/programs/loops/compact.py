"""Keep the values above a limit."""

import numpy as np
from numpy import ndarray as Array


def compact(limit: float, x: Array) -> Array:
    kept = np.empty_like(x)
    count = 0
    for v in x:
        if v > limit:
            kept[count] = v
            count += 1
    return kept[:count]
