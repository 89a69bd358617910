"""The nearest centre to each point, as in k-means."""

import numpy as np
from numpy import ndarray as Array


def nearest(point: Array, centre: Array) -> Array:
    label = np.empty(len(point), np.int32)
    for i in range(len(point)):
        best, winner = np.inf, 0
        for c in range(len(centre)):
            distance = 0.0
            for f in range(point.shape[1]):
                distance += (point[i, f] - centre[c, f]) ** 2
            if distance < best:
                best, winner = distance, c
        label[i] = winner
    return label
