"""Views, updates in place, allocation, masks, and arrays that meet after a branch."""

import numpy as np


def views(a):
    row, column, flat = a[1], a[:, 2], a.reshape(-1)
    row[::2] = 7
    column += 1
    flat[-1] = flat[0]
    a.T[0, 1:] *= 2
    same = a
    same -= 1
    return row.sum(), column


def shifts(x):
    x[1:] = x[:-1]
    x[:-2] += x[2:]
    x[::-1] = x * 2
    x[:] = x[::-1] - x.mean()


def earlier_values(x):
    doubled = x * 2
    copy = x.copy()
    x[0] = 100
    x *= 3
    return doubled, copy, x + 0


def swap_rows(a, i, j):
    a[i], a[j] = a[j].copy(), a[i].copy()
    a[0, 0], a[1, 1] = a[1, 1], a[0, 0]
    a[2], a[3] = a[3], a[2]
    a[[0, 1]] = a[[1, 0]]


def diffuse(u, steps):
    new = np.zeros_like(u)
    for _ in range(steps):
        for i in range(1, len(u) - 1):
            new[i] = 0.25 * (u[i - 1] + u[i + 1]) + 0.5 * u[i]
        u, new = new, u
    return u


def conjugate_gradients(a, b):
    x = np.zeros_like(b)
    r = b - a @ x
    p, size = r.copy(), r @ r
    for _ in range(len(b)):
        ap = a @ p
        alpha = size / (p @ ap)
        x = x + alpha * p
        r = r - alpha * ap
        new_size = r @ r
        if np.sqrt(new_size) < 1e-6:
            break
        p = r + new_size / size * p
        size = new_size
    return x


def clip_outliers(x):
    while True:
        keep = np.abs(x - x.mean()) < 1.8 * x.std()
        if keep.all():
            return x
        x = x[keep]


def growing(n):
    y = np.zeros(0, np.int64)
    for i in range(n):
        if i % 3:
            y = np.append(y, i * i)
    return y


def shrinking(x):
    total = 0.0
    while len(x) > 1:
        x[0] += 1
        total += x.sum()
        x = x[1:-1]
    return total, x


def chosen(a, b, flag):
    c = a if flag else b
    c[0] = -1
    if a[1] > b[1]:
        c = c * 2
    c[1] = -2
    return c


def windows(x, width):
    out = np.empty(len(x))
    for i in range(len(x)):
        window = x[max(0, i - width) : i + 1]
        centred = window - window.mean()
        out[i] = np.sqrt((centred**2).sum()) + np.sort(window)[len(window) // 2]
    return out


def compact(x, limit):
    kept = np.empty_like(x)
    count = 0
    for value in x:
        if value > limit:
            kept[count] = value
            count += 1
    return kept[:count]


def counted(x):
    count = 0
    for value in x:
        count += value > 0
    out = np.full((count, 2), 1.5)
    out[:, 1] = x[x > 0]
    return out


def masks(a):
    a[a < 0] = 0
    a[a > 1] *= 2
    rows = a.sum(axis=1) > 2
    a[rows, 0] = -1
    np.add.at(a, (np.array([0, 0, 1]), 1), 1.0)
    return a[rows], a[:, a[0] > 0], len(a[a == 0])


def slices(x, start, stop):
    total = 0.0
    for shift in range(-2, 3):
        total += x[start + shift : stop].sum() + 2 * x[stop : start + shift : -2].sum() + len(x[: stop * shift])
    return total, x[start:stop]


def eliminate(a):
    n = len(a)
    for k in range(n - 1):
        pivot = k + np.argmax(np.abs(a[k:, k]))
        if pivot != k:
            a[[k, pivot]] = a[[pivot, k]]
        a[k + 1 :, k] /= a[k, k]
        a[k + 1 :, k + 1 :] -= np.outer(a[k + 1 :, k], a[k, k + 1 :])
    for i in range(1, n):
        a[i] -= 0.5 * a[i - 1]


def kmeans(points, centres, rounds):
    labels = np.zeros(len(points), dtype=np.intp)
    for _ in range(rounds):
        for i, point in enumerate(points):
            labels[i] = np.argmin(((centres - point) ** 2).sum(axis=1))
        for k in range(len(centres)):
            if np.any(labels == k):
                centres[k] = points[labels == k].mean(axis=0)
    return labels


def in_place(x, out):
    np.multiply(x, 2, out=out)
    out.sort()
    x.fill(3)
    np.asarray(x)[0] = 1
    np.array(x)[1] = 1
    left, right = np.split(x, 2)
    right[0] = left[0] + 5
    return out


def mismatch(a, b, flag):
    if flag:
        return a + b
    return a * 2


def gather(x, indices):
    picked = x[indices]
    return picked * 2


def kept_axis(a, i):
    j = int(a[0, 0] > 100) + i
    return a - a[j : j + 1], a[:, j : j + 1] * a


def float_ranges(x, dt):
    count = int(x[0] > 99) + 4
    return np.arange(x[0], x[0] + 1.9, 0.5), np.arange(0, 1, 1 / count), np.arange(0, 1, dt), np.zeros(count, np.int_)


def squeezed(x):
    found, first = np.argwhere(x >= 0).squeeze(), x[None, : int(x[0] > 99) + 2].squeeze()
    first[0] = 7
    return found


def cases(rng):
    x, a = rng.normal(size=30), rng.normal(size=(6, 6))
    yield from [(views, a), (views, np.arange(15).reshape(5, 3)), (shifts, x), (earlier_values, x)]
    yield from [(swap_rows, a, 1, 4), (swap_rows, a, -1, 6)]
    yield from [(diffuse, x, steps) for steps in (0, 1, 4, 5)]
    yield conjugate_gradients, a @ a.T + 20 * np.eye(6), x[:6]
    yield from [(clip_outliers, x), (growing, 11), (growing, 0), (shrinking, x), (shrinking, x[:7])]
    yield from [(chosen, x[:9], x[k : k + 9], flag) for flag in (False, True) for k in (9, 10, 11)]
    yield from [(windows, x, 4), (compact, x, 0.2), (compact, x, 9.0), (counted, x), (masks, a)]
    yield from [(slices, x, *bounds) for bounds in [(1, 7), (-9, -2), (25, 99), (8, 3), (-99, 0)]]
    yield from [(eliminate, a), (kmeans, rng.normal(size=(40, 2)), rng.normal(size=(5, 2)), 3)]
    yield from [(in_place, x, x * 0), (mismatch, x, x[:7], False), (mismatch, x, x[:7], True)]
    yield from [(gather, x, np.array([3, -1, 0])), (gather, x, np.array([3, 30]))]
    yield from [(kept_axis, a, 2), (kept_axis, a, 6)]
    yield from [(float_ranges, rng.random(5), dt) for dt in (0.3, -0.1)]
    yield squeezed, rng.random(5)
