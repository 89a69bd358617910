"""Complex numbers and arrays."""

import cmath

import numpy as np


def escape(c, limit):
    z = 0
    for step in range(limit):
        z = z * z + c
        if abs(z) > 2:
            return step
    return limit


def mandelbrot(width, height):
    image = np.zeros((height, width), np.int32)
    for y in range(height):
        for x in range(width):
            image[y, x] = escape(complex(3 * x / width - 2, 2 * y / height - 1), 30)
    return image


def transform(x):
    n = len(x)
    out = np.zeros(n, dtype=np.complex128)
    for k in range(n):
        for t in range(n):
            out[k] += x[t] * cmath.exp(-2j * cmath.pi * k * t / n)
    return out


def arithmetic(z, w):
    return z + w, z - 1, 2 - w, z * w, z / w, 1 / z, z**2, z**-3, z**0.5, -z, z.conjugate(), z == w, abs(z), z.real


def functions(z):
    return np.exp(z), np.log(z), np.sqrt(z), np.sin(z), np.cos(z), np.tanh(z), np.conj(z), np.abs(z), np.isfinite(z)


def reductions(z, a):
    return z.sum(), z.mean(), np.vdot(z, z), a @ z[:4], a.T @ a, np.linalg.norm(z), z.var(), z[:5].prod(), np.cumsum(z)


def updates(z, x):
    z[0] = 1j
    z[1:3] *= 2 - 1j
    z[3] += x[0]
    z.imag[4] = 7
    z[5:] = z[5:].conj()[::-1]
    z *= 1j
    z[z.real > 1] = 0
    return np.concatenate((z, x)), np.where(x > 0, z, 1), z.astype(np.complex64), z.reshape(2, -1)[1], x * 1j


def precisions(z, x):
    single = z[::-1].astype(np.complex64)
    products = np.einsum("i,j->ij", z, single), np.einsum("i,i", x, z), np.einsum("i->", z)
    return z / single, x / single, single**z, single**x, products, np.nansum(z), np.interp(x, np.arange(5.0), z)


def cases(rng):
    z, w = rng.normal(size=(2, 12)) + 1j * rng.normal(size=(2, 12))
    yield from [
        (escape, 0.4 + 0.4j, 50),
        (escape, -0.1j, 20),
        (mandelbrot, 9, 7),
        (transform, z),
        (transform, z.real + 0),
    ]
    yield from [
        (arithmetic, z, w),
        (arithmetic, z.astype("c8"), w.astype("c8")),
        (arithmetic, z, 2.5),
        (arithmetic, z, 1j),
    ]
    yield from [(arithmetic, 1 + 2j, 3 - 0.5j), (arithmetic, 1 + 2j, 0j), (arithmetic, z[0], 0j)]
    yield from [(functions, z), (functions, z.astype("c8")), (functions, -4 + 0j)]
    yield from [(reductions, z, w.reshape(3, 4)), (updates, z, w.real + 0)]
    yield precisions, rng.normal(size=5) + 1j * rng.normal(size=5), rng.normal(size=5)
