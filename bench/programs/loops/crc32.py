"""A cyclic redundancy check, a byte at a time."""

import numpy as np
from numpy import ndarray as Array


def crc32(table: Array, x: Array) -> Array:
    crc = 0xFFFFFFFF
    for byte in x:
        crc = table[(crc ^ int(byte)) & 255] ^ (crc >> 8)
    return np.array([crc ^ 0xFFFFFFFF], np.uint32)
