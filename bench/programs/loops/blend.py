"""Lays RGBA pixels over RGB ones, in place."""

from numpy import ndarray as Array


def blend(top: Array, bottom: Array) -> None:
    for i in range(len(top)):
        alpha = int(top[i, 3])
        for c in range(3):
            bottom[i, c] = (int(top[i, c]) * alpha + int(bottom[i, c]) * (255 - alpha) + 127) // 255
