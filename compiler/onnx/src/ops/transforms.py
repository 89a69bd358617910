"""Fourier transforms of the rows of `x`, whose last axis has a real part, or two parts."""

from typing import Any

import numpy as np


def _numbers(x: Any) -> Any:
    return x[..., 0] if x.shape[2] == 1 else complex(x[..., 0], x[..., 1])


def _store(terms: Any, y: Any) -> None:
    y[..., 0], y[..., 1] = terms.real[:, : y.shape[1]], terms.imag[:, : y.shape[1]]


def forward(x: Any, y: Any) -> None:
    _store(np.fft.fft(_numbers(x)), y)


def inverse(x: Any, y: Any) -> None:
    _store(np.fft.ifft(_numbers(x)), y)


def from_real(x: Any, y: Any) -> None:
    """`y` has the first half of the terms, or all of them."""
    terms = np.fft.rfft(x[..., 0])
    half, length = terms.shape[1], y.shape[1]
    y[:, :half, 0], y[:, :half, 1] = terms.real, terms.imag
    for row in range(len(y)):
        for k in range(half, length):
            y[row, k, 0], y[row, k, 1] = terms.real[row, length - k], -terms.imag[row, length - k]


def to_real(x: Any, y: Any) -> None:
    y[..., 0] = np.fft.irfft(_numbers(x), y.shape[1])
