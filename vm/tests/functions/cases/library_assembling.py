"""The library's functions that make indices, and that cut arrays up and put them together."""

import numpy as np


def grids(n, m):
    return np.indices((n, m)), np.indices([n], np.float32), np.indices((n, 2, m), sparse=True)


def crossed(a, rows, columns):
    a[np.ix_([0, 2], columns)] += 1
    return a[np.ix_(rows, columns)], np.ix_(rows, [True, False, True], [])


def triangles(n, k, m):
    return np.triu_indices(n), np.triu_indices(n, k), np.tril_indices(n, k, m), np.triu_indices(n, k=k, m=m)


def own_triangles(a):
    a[np.tril_indices_from(a, -1)] = 0
    a[np.diag_indices(2)] = 7
    return a[np.triu_indices_from(a, 1)], np.diag_indices(len(a), 3), np.diag_indices_from(a)


def unravel(i, a):
    return np.unravel_index(i, a.shape), np.unravel_index(i, a.shape, order="F"), np.unravel_index(i, a.size)


def peak(a):
    return a[np.unravel_index(np.argmax(a), a.shape)]


def ravel(i, j):
    return np.ravel_multi_index((i, j), (5, 7)), np.ravel_multi_index([i, j], (5, 7), order="F")


def ravel_modes(pairs, n):
    return np.ravel_multi_index(pairs, (n, 3), "wrap"), np.ravel_multi_index(pairs, (n, 3), mode=("clip", "wrap"))


def shapes(a, n):
    return np.broadcast_shapes(a.shape, (n, 1), 1, ()), np.zeros(np.broadcast_shapes((n,), (2, 1)))


def broadcast(a, b):
    x, y, z = np.broadcast_arrays(a, b, 2)
    return x, y, z


def three_axes(a):
    return np.atleast_3d(a)


def views(a):
    np.atleast_3d(a)[0, 1, 0] = 5
    left, right = np.hsplit(a, 2)
    left += right
    np.vsplit(a, [1])[1][0] = -1
    return (*np.hsplit(a[0], [1, 3]), *np.dsplit(a.reshape(1, 2, -1), 2))


def vsplit(a):
    top, bottom = np.vsplit(a, 2)
    return top, bottom


def kron(a, b):
    return np.kron(a, b)


def square_of(v):
    return np.diagflat(v), np.diagflat(v, -2)


def vander(x, n):
    return np.vander(x), np.vander(x, n, increasing=True)


def delete(a, where):
    return np.delete(a, where), np.delete(a, where, axis=-1)


def delete_constants(a):
    return np.delete(a, [0, 2], 0), np.delete(a, (1, -1), 1), np.delete(a, np.s_[::2], 1), np.delete(a, [])


def insert(a, where, values):
    return np.insert(a, where, values)


def insert_rows(a, where, values):
    return np.insert(a, where, values, axis=0)


def insert_columns(a, where, values):
    return np.insert(a, where, values, -1)


def insert_constants(a):
    return np.insert(a, 0, 1, axis=1), np.insert(a, [1, 1, 0], [7, 8, 9]), np.insert(a, len(a), a[0], 0)


def extract(condition, a):
    return np.extract(condition, a)


def choose(k, a, b):
    return np.choose(k, (a, b, 3)), np.choose(k, [a, b, a])


def choose_rows(k, rows):
    return np.choose(k, rows, mode="wrap"), np.choose(k, rows, mode="clip"), np.choose(k, [5, 6.5], mode="clip")


def put(a, where, values):
    np.put(a.T, where, values)


def put_modes(a, where):
    a.put(where, [1, 2], mode="wrap")
    np.put(a[1], where, -5, "clip")


def putmask(a, mask, values):
    np.putmask(a.T, mask, values)


def place(a, mask, values):
    np.place(a.T, mask, values)


def ediff1d(x, end):
    return np.ediff1d(x), np.ediff1d(x, end), np.ediff1d(x, to_begin=end, to_end=[1, 2])


def reality(z):
    return np.isreal(z), np.iscomplex(z)


def polyder(p, m):
    return np.polyder(p), np.polyder(p, m)


def products(a, x):
    return np.matvec(a, x), np.vecmat(x, a)


def matrix_power(a, n):
    return np.linalg.matrix_power(a, n)


def first_power(a):
    np.linalg.matrix_power(a, 1)[0, 0] = 9


def multi_dot(a, b, c):
    return np.linalg.multi_dot([a, b, c]), np.linalg.multi_dot((a, b)), np.linalg.multi_dot([a, b, b, b, c])


def cases(rng):
    x, k = rng.normal(size=240), rng.integers(0, 3, 240)
    z = x + 1j * x[::-1]
    a, square, cube, row = x[:24].reshape(4, 6), x[:25].reshape(5, 5), x[:60].reshape(3, 4, 5), x[:6]
    whole, wave = k[:24].reshape(4, 6), z[:24].reshape(4, 6)
    yield from [(grids, n, m) for n, m in [(3, 5), (1, 0), (-1, 2)]]
    yield from [(crossed, a, rows, np.array([5, 0])) for rows in (k[:3], row[:4] > 0, whole)]
    yield from [(triangles, *own) for own in [(5, 1, 3), (4, -2, 7), (0, 0, 0), (3, 9, 3), (3, -9, 1), (-1, 0, 2)]]
    yield from [(own_triangles, own) for own in (square, a)]
    yield from [(unravel, i, cube) for i in (0, 59, 60, -1, k * 20, whole.astype("u1"), k[:0], 1.0)]
    yield from [(peak, cube), (ravel, 4, 6), (ravel, 5, 0), (ravel, 0, -1), (ravel, k[:6], whole), (ravel, row, 1)]
    yield from [(ravel_modes, rng.integers(-9, 9, (2, 20)), n) for n in (4, 0)]
    yield from [(shapes, own, n) for own, n in [(a, 4), (a, 1), (a, 3), (row, 0), (cube, 4)]]
    yield from [(broadcast, a, own) for own in (row, k[:4, None], 1.5, x[:5], wave)]
    yield from [(three_axes, own) for own in (1.5, row, a, cube, wave)]
    yield from [(views, a), (views, wave), (vsplit, a), (vsplit, row), (vsplit, square)]
    yield from [(kron, *own) for own in [(a, square), (row, whole), (cube, row), (2, a), (wave, row), (row, x[:0])]]
    yield from [(kron, whole > 0, whole > 1), (kron, a.astype("f4"), 2.0)]
    yield from [(square_of, own) for own in (row, whole, z[:3])]
    yield from [
        (vander, own, n) for own, n in [(row, 3), (k[:5], 0), (row.astype("f4"), 9), (z[:4], 2), (a, 2), (row, -1)]
    ]
    yield from [(delete, a, own) for own in (0, -1, 5, 6, -25, np.int32(2), k[:5], -k[:2], k[:0], whole, 1.0, True)]
    yield from [(delete, row, row > 0), (delete, a, row > 0), (delete, wave, 1), (delete_constants, a)]
    yield from [(insert, row, own, 9) for own in (0, 6, 7, -1, -6, -7, k[:5], k[:0], np.array([9, 0]), 1.0, whole)]
    yield from [(insert, row, own, x[10:13]) for own in (2, k[:1], np.array([-1, 5, 0]), k[:2])]
    yield from [(insert, whole.astype("u1"), 3, own) for own in (2.7, 300, -1, np.nan, k[:3] * 200, k[:0])]
    yield from [(insert, wave, 1, 2), (insert, wave, k[:3], z[:3]), (insert, row, 1, 1j), (insert, x[:0], 0, 1)]
    yield from [(insert_rows, a, at, new) for at in (1, k[:1], k[:4]) for new in (0, row, a, x[:4], x[:4, None])]
    yield from [(insert_columns, a, at, new) for at in (1, k[:1], k[:4]) for new in (x[:4], x[:4, None], a.T.copy())]
    yield from [
        (insert_columns, cube, 2, x[:4]),
        (insert_columns, cube, 2, x[:12].reshape(3, 4)),
        (insert_constants, a),
    ]
    yield from [(extract, own, a) for own in (a > 0, whole, row > 0, x > 0)]
    yield from [(choose, own, row, a) for own in (whole, whole > 0, whole + 1, whole - 1, a)]
    yield from [(choose, k[:6], row.astype("f4"), k[:6].astype("i1")), (choose, k[:6], z[:6], 1.5)]
    yield from [(choose_rows, own, a) for own in (rng.integers(-9, 9, 6), whole * 3, 2)]
    yield from [(put, a, at, new) for at in (3, -1, 24, k[:9] * 7, k[:0]) for new in (1, x[50:52], x[:0])]
    yield from [
        (put, whole, 0, 2.5),
        (put, a, row, 1),
        (put, wave, k[:3], z[9]),
        (put_modes, a, np.array([-30, 7, 100])),
    ]
    for function in (putmask, place):
        yield from [(function, a, mask, new) for mask in (a > 0, k[:24], row > 0) for new in (2, x[50:55], x[:0])]
        yield from [(function, whole, a > 0, 2.5), (function, whole, a > 0, row), (function, wave, a > 0, z[:2])]
    yield from [(ediff1d, *own) for own in [(a, 0), (k, k[:2]), (k, 0.5), (x[:1], 1), (x[:0], 1), (z, 1)]]
    yield from [(ediff1d, x.astype("f4"), x[:2]), (ediff1d, k.astype("u1"), 1)]
    yield from [(reality, own) for own in (x, z * k, 1j, 2)]
    yield from [(polyder, own, m) for own in (row, k[:5], z[:4], x[:1]) for m in (0, 2, 9, -1)]
    yield polyder, row.astype("f4"), 2
    yield from [(products, square, own) for own in (x[:5], cube, z[:5], k[:5], row, 1.0)]
    yield from [(matrix_power, square + 3 * np.eye(5), n) for n in (0, 1, 2, 3, 6, -1, -3, 2.0)]
    yield from [(matrix_power, own, 5) for own in (k[:25].reshape(5, 5), z[:18].reshape(2, 3, 3), a, square > 1)]
    yield from [(matrix_power, square * 0, -1), (first_power, square)]
    yield from [(multi_dot, first, square, last) for first in (x[:5], cube[0]) for last in (x[:5], square)]
    yield from [(multi_dot, square, square, x[:10].reshape(5, 2)), (multi_dot, cube, square, square)]
    yield multi_dot, x[:5], square, z[:5]
