"""The library's `fft`."""

import numpy as np

# Eight units of rounding, beside the greatest term.
SLACK = 1 / 8


def fft(x):
    return np.fft.fft(x)


def ifft(x):
    return np.fft.ifft(x)


def rfft(x):
    return np.fft.rfft(x)


def irfft(x, n):
    return np.fft.irfft(x, n)


def resized(x, n):
    return np.fft.fft(x, n, axis=0, norm="ortho"), np.fft.rfft(x[::-1], n, 0, "forward")


def round_trip(x):
    return np.fft.irfft(np.fft.rfft(x, norm="ortho"), norm="ortho")


def wrong_norm(x):
    return np.fft.ifft(x, norm="unit")


def planes(x):
    return np.fft.fft2(x), np.fft.ifft2(x, (4, 9), (2, 0))


def volumes(x):
    return np.fft.fftn(x), np.fft.ifftn(x, (4, 9), (2, 0), "ortho")


def real_planes(x):
    return np.fft.rfft2(x), np.fft.irfft2(x)


def real_volumes(x):
    return np.fft.rfftn(x), np.fft.irfftn(x, (3, 5), (1, 0))


def frequencies(x, n):
    return np.fft.fftfreq(n), np.fft.rfftfreq(n, 0.1), np.fft.fftshift(x), np.fft.ifftshift(x, axes=-1)


def cases(rng):
    x = rng.normal(size=9000)
    z, cube = x + 1j * rng.normal(size=9000), x[:210].reshape(5, 6, 7)
    for n in [*range(20), 49, 60, 61, 67, 121, 134, 360, 1000, 1001, 1009, 4096, 61 * 59, 8999]:
        yield from [(fft, z[:n]), (ifft, z[:n]), (rfft, x[:n]), (irfft, z[:700], n)]
    yield from [(fft, own) for own in (x[:90].astype("f4"), x[:90] > 0, cube, z[:335].reshape(5, 67), cube[:0])]
    yield from [
        (ifft, z[:90].astype("c8")),
        (ifft, x[:90]),
        (rfft, z),
        (rfft, cube.astype("f4")),
        (fft, x[:9] * np.nan),
    ]
    yield from [(irfft, z[:90].astype("c8"), 50), (irfft, cube, 9), (rfft, np.arange(10))]
    yield from [(fft, z[: rows * n].reshape(rows, n)) for rows, n in [(8, 5), (37, 60), (9, 67), (300, 7)]]
    yield from [(rfft, rng.normal(size=(70, 2000))), (irfft, z.reshape(-1, 9), 15)]
    yield from [(resized, cube, n) for n in (1, 4, 5, 8, 9, 0, -1)]
    yield from [(round_trip, x[:120].reshape(5, 24)), (wrong_norm, x), (planes, cube)]
    yield from [(frequencies, cube, n) for n in (1, 8, 9, 0)]
    yield from [(function, cube) for function in (volumes, real_planes, real_volumes)]
