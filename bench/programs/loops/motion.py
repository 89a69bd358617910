"""The sum of absolute differences between a 16x16 block and each place in a window."""

import numpy as np
from numpy import ndarray as Array


def motion(block: Array, window: Array) -> Array:
    h, w = window.shape
    cost = np.empty((h - 15, w - 15), np.int32)
    for y in range(h - 15):
        for x in range(w - 15):
            total = 0
            for i in range(16):
                for j in range(16):
                    total += abs(int(block[i, j]) - int(window[y + i, x + j]))
            cost[y, x] = total
    return cost
