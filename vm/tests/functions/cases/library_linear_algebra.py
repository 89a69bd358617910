"""The library's `linalg`."""

import numpy as np

# The matrices' condition numbers magnify the differences in rounding.
SLACK = 100


def solve(a, b):
    return np.linalg.solve(a, b)


def inv(a):
    return np.linalg.inv(a)


def det(a):
    return np.linalg.det(a)


def slogdet(a):
    result = np.linalg.slogdet(a)
    return result.sign, result.logabsdet


def cholesky(a):
    return np.linalg.cholesky(a)


def forms(a):
    return np.linalg.solve(a.T[::-1], a[0]), np.linalg.det([[1, 2], [3, 4]]), np.linalg.cholesky(a, upper=True)


def cases(rng):
    def general(*shape):
        return rng.normal(size=shape) + rng.permutation(np.eye(shape[-1])) * 2 * shape[-1] ** 0.5

    def definite(*shape):
        a = general(*shape)
        return a @ a.mT + np.triu(rng.normal(size=shape), 1)

    a, twice, holed = general(9, 9), general(40, 40), general(9, 9)
    twice[37], holed[3, 4] = 0, np.nan
    singular = [np.zeros((9, 9)), np.ones((9, 9)), twice]
    for n in (0, 1, 2, 3, 5, 31, 32, 33, 70):
        yield from [(solve, general(n, n), rng.normal(size=n)), (inv, general(n, n)), (det, general(n, n))]
        yield cholesky, definite(n, n)
    others = [a.astype("f4"), (a * 9).astype("i4"), a + 1j * general(9, 9), general(2, 3, 6, 6), a[:5], a[0]]
    for own in [*others, *singular, a.astype("f2"), holed, np.zeros((0, 6, 6))]:
        yield from [(inv, own), (det, own)]
    yield from [(solve, general(37, 37), rng.normal(size=(37, 21))), (solve, a, a[0, :5]), (solve, twice, twice[0])]
    yield from [(solve, general(5, 1, 6, 6), general(7, 6, 6)), (solve, general(5, 9, 9), a[0]), (solve, a, a[0] * 1j)]
    yield from [(solve, a.astype("f4"), a[0].astype("f4")), (solve, (a + 1j * a.T).astype("c8"), a.astype("f4"))]
    yield from [(det, np.diag(sizes)) for sizes in ([1e300, 1e300, 1e-290, -1e-290, 3], [1e300] * 5, [1e-300] * 5)]
    yield from [(slogdet, own) for own in (a, twice, general(5, 6, 6).astype("f4"), (a + 1j).astype("c8"))]
    yield from [(cholesky, own) for own in (definite(2, 40, 40), definite(9, 9).astype("f4"), a, a * 0, a[:5])]
    yield from [(cholesky, np.eye(6, dtype=int) * 4), (forms, definite(9, 9).T.copy())]
    z = general(40, 40) + 1j * rng.normal(size=(40, 40))
    yield from [(cholesky, z @ z.conj().T), (forms, z @ z.conj().T)]
