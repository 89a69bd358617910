"""The passes of a radix-2 FFT, in place, with each pass's twiddle factors in a row of the table."""

from numpy import ndarray as Array


def butterflies(passes: int, wr: Array, wi: Array, re: Array, im: Array) -> None:
    for s in range(passes):
        half = 1 << s
        for g in range(len(re) >> (s + 1)):
            for j in range(half):
                a = 2 * g * half + j
                b = a + half
                c, d = wr[half + j], wi[half + j]
                tr, ti = re[b] * c - im[b] * d, re[b] * d + im[b] * c
                ur, ui = re[a], im[a]
                re[b], im[b] = ur - tr, ui - ti
                re[a], im[a] = ur + tr, ui + ti
