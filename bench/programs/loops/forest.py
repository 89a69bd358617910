"""The sum of the leaves that each row reaches, in trees whose node k has the children 2k+1 and 2k+2."""

import numpy as np
from numpy import ndarray as Array


def forest(feature: Array, threshold: Array, x: Array) -> Array:
    y = np.empty(len(x), x.dtype)
    for i in range(len(x)):
        total = 0.0
        for t in range(len(feature)):
            node = 0
            while node < 127:
                node = 2 * node + 1 if x[i, feature[t, node]] < threshold[t, node] else 2 * node + 2
            total += threshold[t, node]
        y[i] = total
    return y
