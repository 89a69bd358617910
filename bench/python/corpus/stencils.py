"""Stencils that are stepped in time."""

import numpy as np

from .case import Arguments, Array, Case, Random

GRAVITY = 9.81


def jacobi_2d(u: Array, steps: int) -> Array:
    new = u.copy()
    for _ in range(steps):
        new[1:-1, 1:-1] = 0.25 * (u[:-2, 1:-1] + u[2:, 1:-1] + u[1:-1, :-2] + u[1:-1, 2:])
        u, new = new, u
    return u


def heat_3d(t: Array, diffusivity: float, dx: float, dt: float, steps: int) -> None:
    rate = diffusivity * dt / dx**2
    for _ in range(steps):
        centre = t[1:-1, 1:-1, 1:-1]
        along_x = t[2:, 1:-1, 1:-1] - 2 * centre + t[:-2, 1:-1, 1:-1]
        along_y = t[1:-1, 2:, 1:-1] - 2 * centre + t[1:-1, :-2, 1:-1]
        along_z = t[1:-1, 1:-1, 2:] - 2 * centre + t[1:-1, 1:-1, :-2]
        centre += rate * (along_x + along_y + along_z)


def fdtd_2d(ez: Array, hx: Array, hy: Array, steps: int) -> Array:
    """Yee's scheme with a pulse at the centre. Gives the field at a probe, for each step."""
    nx, ny = ez.shape
    courant = 1 / np.sqrt(2.0)
    probe = np.empty(steps)
    for n in range(steps):
        hx -= courant * (ez[:, 1:] - ez[:, :-1])
        hy += courant * (ez[1:, :] - ez[:-1, :])
        ez[1:-1, 1:-1] += courant * (hy[1:, 1:-1] - hy[:-1, 1:-1] - hx[1:-1, 1:] + hx[1:-1, :-1])
        ez[nx // 2, ny // 2] += np.exp(-(((n - 10) / 4) ** 2))
        probe[n] = ez[nx // 2 + 2, ny // 2]
    return probe


def implicit_half_step(u: Array, r: float) -> None:
    """Explicit along the rows and implicit down the columns, by Thomas's algorithm. The border is held fixed."""
    n = u.shape[0]
    rhs = u[:, 1:-1] + r * (u[:, 2:] - 2 * u[:, 1:-1] + u[:, :-2])
    rhs[0] = u[0, 1:-1]
    upper = np.zeros(n)
    for i in range(1, n - 1):
        pivot = 1 + 2 * r + r * upper[i - 1]
        upper[i] = -r / pivot
        rhs[i] = (rhs[i] + r * rhs[i - 1]) / pivot
    for i in range(n - 2, 0, -1):
        u[i, 1:-1] = rhs[i] - upper[i] * u[i + 1, 1:-1]


def adi(u: Array, r: float, steps: int) -> None:
    for _ in range(steps):
        implicit_half_step(u, r)
        implicit_half_step(u.T, r)


def laplacian(z: Array) -> Array:
    return z[:-2, 1:-1] + z[2:, 1:-1] + z[1:-1, :-2] + z[1:-1, 2:] - 4 * z[1:-1, 1:-1]


def wrap_edges(z: Array) -> None:
    z[0, :], z[-1, :] = z[-2, :], z[1, :]
    z[:, 0], z[:, -1] = z[:, -2], z[:, 1]


def gray_scott(u: Array, v: Array, steps: int, feed: float = 0.035, kill: float = 0.065) -> tuple[Array, Array]:
    inner_u, inner_v = u[1:-1, 1:-1], v[1:-1, 1:-1]
    for _ in range(steps):
        wrap_edges(u)
        wrap_edges(v)
        reaction = inner_u * inner_v**2
        inner_u += 0.16 * laplacian(u) - reaction + feed * (1 - inner_u)
        inner_v += 0.08 * laplacian(v) + reaction - (feed + kill) * inner_v
    return u, v


def rusanov(state: Array, flux: Array, speed: Array) -> Array:
    return 0.5 * (flux[1:] + flux[:-1]) - 0.5 * np.maximum(speed[1:], speed[:-1]) * np.diff(state)


def shallow_water(h: Array, hu: Array, dx: float, end: float) -> int:
    """Finite volumes between two walls, with the longest stable time step. Gives the number of steps."""
    time, steps = 0.0, 0
    while time < end:
        u = hu / h
        speed = np.abs(u) + np.sqrt(GRAVITY * h)
        dt = min(0.45 * dx / speed.max(), end - time)
        mass = rusanov(h, hu, speed)
        momentum = rusanov(hu, hu * u + 0.5 * GRAVITY * h**2, speed)
        h[1:-1] -= dt / dx * np.diff(mass)
        hu[1:-1] -= dt / dx * np.diff(momentum)
        h[0], h[-1] = h[1], h[-2]
        hu[0], hu[-1] = -hu[1], -hu[-2]
        time += dt
        steps += 1
    return steps


def yee_grid(rng: Random, n: int) -> Arguments:
    return 0.01 * rng.normal(size=(n, n)), np.zeros((n, n - 1)), np.zeros((n - 1, n)), 50


def dam_break(rng: Random, n: int) -> Arguments:
    return np.where(np.arange(n) < n // 2, 2.0, 1.0) + 0.01 * rng.random(n), np.zeros(n), 0.1, 2.0


CASES = [
    Case(jacobi_2d, lambda rng, n: (rng.random((n, n)), 75), 300, 10),
    Case(heat_3d, lambda rng, n: (rng.random((n, n, n)), 0.1, 0.1, 0.01, 20), 50, 7),
    Case(fdtd_2d, yee_grid, 250, 11),
    Case(adi, lambda rng, n: (rng.random((n, n)), 0.8, 10), 200, 9),
    Case(gray_scott, lambda rng, n: (1 - 0.5 * rng.random((n, n)), 0.25 * rng.random((n, n)), 60), 200, 10),
    Case(shallow_water, dam_break, 8000, 40),
]
