"""Sum and count by key."""

import numpy as np
from numpy import ndarray as Array


def groupby(groups: int, key: Array, x: Array) -> tuple[Array, Array]:
    total, count = np.zeros(groups), np.zeros(groups, np.int64)
    for i in range(len(x)):
        total[key[i]] += x[i]
        count[key[i]] += 1
    return total, count
