"""Euler step with gravity and a bounce, on [n, 3] arrays."""

from numpy import ndarray as Array


def particles(dt: float, g: Array, pos: Array, vel: Array) -> None:
    for i in range(len(pos)):
        for c in range(3):
            v = vel[i, c] + g[c] * dt
            p = pos[i, c] + v * dt
            if p < 0:
                p, v = -p, -v
            pos[i, c], vel[i, c] = p, v
