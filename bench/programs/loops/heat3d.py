"""7-point stencil over time steps, the two time levels in one array."""

from numpy import ndarray as Array


def heat3d(steps: int, u: Array) -> None:
    _, nz, ny, nx = u.shape
    for t in range(steps):
        old, new = u[t % 2], u[1 - t % 2]
        for z in range(1, nz - 1):
            for y in range(1, ny - 1):
                for x in range(1, nx - 1):
                    s = old[z - 1, y, x] + old[z + 1, y, x] + old[z, y - 1, x] + old[z, y + 1, x]
                    new[z, y, x] = (s + old[z, y, x - 1] + old[z, y, x + 1]) * 0.125 + old[z, y, x] * 0.25
