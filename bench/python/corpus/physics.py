"""Particles, fluids and dynamical systems."""

import numpy as np

from .case import Arguments, Array, Case, Random


def gravity(position: Array, mass: Array, softening: float) -> Array:
    offset = position[np.newaxis, :, :] - position[:, np.newaxis, :]
    pull = mass * (np.sum(offset**2, axis=2) + softening**2) ** -1.5
    return np.sum(offset * pull[:, :, np.newaxis], axis=1)


def nbody(position: Array, velocity: Array, mass: Array, dt: float, steps: int) -> Array:
    """Leapfrog integration. Gives the kinetic energy after each step."""
    energy = np.zeros(steps)
    acceleration = gravity(position, mass, 0.1)
    for step in range(steps):
        velocity += 0.5 * dt * acceleration
        position += dt * velocity
        acceleration = gravity(position, mass, 0.1)
        velocity += 0.5 * dt * acceleration
        energy[step] = 0.5 * np.sum(mass * np.sum(velocity**2, axis=1))
    return energy


def lennard_jones(position: Array, box: float, cutoff: float) -> tuple[Array, float]:
    """The forces and the potential energy in a periodic box."""
    force = np.zeros_like(position)
    potential = 0.0
    for i in range(len(position) - 1):
        for j in range(i + 1, len(position)):
            offset = position[i] - position[j]
            offset -= box * np.rint(offset / box)
            r2 = np.sum(offset * offset)
            if r2 < cutoff**2:
                inverse6 = 1 / r2**3
                potential += 4 * inverse6 * (inverse6 - 1)
                pair = 24 * inverse6 * (2 * inverse6 - 1) / r2 * offset
                force[i] += pair
                force[j] -= pair
    return force, potential


def d_dx(f: Array, h: float) -> Array:
    return (f[1:-1, 2:] - f[1:-1, :-2]) / (2 * h)


def d_dy(f: Array, h: float) -> Array:
    return (f[2:, 1:-1] - f[:-2, 1:-1]) / (2 * h)


def neighbour_sum(f: Array) -> Array:
    return f[1:-1, 2:] + f[1:-1, :-2] + f[2:, 1:-1] + f[:-2, 1:-1]


def transport(f: Array, u: Array, v: Array, viscosity: float, h: float) -> Array:
    diffusion = viscosity * (neighbour_sum(f) - 4 * f[1:-1, 1:-1]) / h**2
    return diffusion - u[1:-1, 1:-1] * d_dx(f, h) - v[1:-1, 1:-1] * d_dy(f, h)


def cavity_flow(u: Array, v: Array, p: Array, viscosity: float, dt: float, steps: int, sweeps: int) -> None:
    """The lid-driven cavity, by Chorin's projection with Jacobi sweeps for the pressure."""
    h = 1 / (len(u) - 1)
    u[-1, :] = 1.0
    for _ in range(steps):
        du, dv = transport(u, u, v, viscosity, h), transport(v, u, v, viscosity, h)
        u[1:-1, 1:-1] += dt * du
        v[1:-1, 1:-1] += dt * dv
        source = (d_dx(u, h) + d_dy(v, h)) / dt
        for _ in range(sweeps):
            p[1:-1, 1:-1] = 0.25 * (neighbour_sum(p) - h**2 * source)
            p[:, 0] = p[:, 1]
            p[:, -1] = p[:, -2]
            p[0, :] = p[1, :]
            p[-1, :] = 0.0
        u[1:-1, 1:-1] -= dt * d_dx(p, h)
        v[1:-1, 1:-1] -= dt * d_dy(p, h)


def schroedinger_rate(psi: Array, potential: Array, dx: float) -> Array:
    curvature = (np.roll(psi, 1) - 2 * psi + np.roll(psi, -1)) / dx**2
    return -1j * (-0.5 * curvature + (potential + np.abs(psi) ** 2) * psi)


def gross_pitaevskii(x: Array, momentum: float, dt: float, steps: int) -> tuple[Array, float]:
    """A wave packet in a periodic lattice, by the classical Runge-Kutta method. Gives it with its mean position."""
    dx = x[1] - x[0]
    potential = np.cos(x) ** 2
    psi = np.exp(-((4 * x / x[-1]) ** 2) + 1j * momentum * x)
    for _ in range(steps):
        k1 = schroedinger_rate(psi, potential, dx)
        k2 = schroedinger_rate(psi + 0.5 * dt * k1, potential, dx)
        k3 = schroedinger_rate(psi + 0.5 * dt * k2, potential, dx)
        k4 = schroedinger_rate(psi + dt * k3, potential, dx)
        psi = psi + dt / 6 * (k1 + 2 * k2 + 2 * k3 + k4)
    density = (psi * psi.conj()).real
    return psi, np.sum(x * density) / np.sum(density)


def ising(spins: Array, beta: float, noise: Array) -> Array:
    """Metropolis sweeps over the two colours of a chequerboard. Gives the magnetisation after each."""
    n = len(spins) - 2
    colour = (np.arange(n).reshape(n, 1) + np.arange(n)) % 2
    inner = spins[1:-1, 1:-1]
    magnetisation = np.empty(len(noise))
    for sweep, draws in enumerate(noise):
        for parity in (0, 1):
            cost = 2 * inner * neighbour_sum(spins)
            flip = (colour == parity) & (draws < np.exp(-beta * cost))
            inner[:] = np.where(flip, -inner, inner)
        magnetisation[sweep] = inner.mean()
    return magnetisation


def cluster(rng: Random, n: int) -> Arguments:
    return rng.normal(size=(n, 3)), 0.3 * rng.normal(size=(n, 3)), rng.uniform(0.5, 1.5, n) / n, 0.01, 10


def crystal(rng: Random, side: int) -> Arguments:
    sites = np.indices((side, side, side)).reshape(3, -1).T.copy()
    return 1.1 * sites + 0.05 * rng.normal(size=sites.shape), 1.1 * side, 2.5


CASES = [
    Case(nbody, cluster, 250, 9),
    Case(lennard_jones, crystal, 5, 3),
    Case(cavity_flow, lambda rng, n: (*(np.zeros((n, n)) for _ in range(3)), 0.01, 0.001, 25, 30), 101, 9),
    Case(gross_pitaevskii, lambda rng, n: (np.linspace(-n / 20, n / 20, n), 2.0, 0.002, 100), 4000, 40),
    Case(ising, lambda rng, n: (rng.choice([-1, 1], (n + 2, n + 2)), 0.44, rng.random((20, n, n))), 200, 8),
]
