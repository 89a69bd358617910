"""Discrete Fourier transforms of any length, in n log n steps and in double precision.

A length with small prime factors is split in two, as the sides of a matrix. The columns are transformed, multiplied by
twiddle factors and transposed, and then the new columns are transformed. So vector lanes always run over neighbouring
columns, which share their twiddle factors. Any other length becomes a convolution of such a length, by Bluestein's method.
"""

import math
from typing import Any

import numpy as np
from lanevm import prange

# So many columns are copied to a strip, and transformed together while they are in the cache.
LANES = 16

# Rows up to this length fit in a strip whole. A group of them has up to `GROUP` elements, which stay in the cache.
MAX_BATCHED = 2048
GROUP = 32768

# A larger prime factor makes Bluestein's method the faster one.
MAX_RADIX = 61

# The Taylor series of sin(x) / x and of cos(x) in x * x, which are exact to rounding up to an eighth of a turn.
SINE = (-1 / 1307674368000, 1 / 6227020800, -1 / 39916800, 1 / 362880, -1 / 5040, 1 / 120, -1 / 6)
COSINE = (1 / 20922789888000, -1 / 87178291200, 1 / 479001600, -1 / 3628800, 1 / 40320, -1 / 720, 1 / 24, -1 / 2)


def _series(coefficients: Any, z: Any) -> Any:
    total = coefficients[0]
    for coefficient in coefficients[1:]:
        total = math.fma(total, z, coefficient)
    return total * z


def _root(k: Any, n: int) -> Any:
    """`exp(-2j * pi * k / n)` for a whole `k` from 0 to `n`. Quarter turns are taken off exactly."""
    quarters = np.rint(np.float64(k) * (4 / np.float64(n)))
    x = (4 * np.float64(k) - quarters * n) * (np.pi / 2 / np.float64(n))
    sine, cosine = x + x * _series(SINE, x * x), 1 + _series(COSINE, x * x)
    is_odd = (quarters == 1) | (quarters == 3)
    sine, cosine = np.where(is_odd, cosine, sine), np.where(is_odd, -sine, cosine)
    sign = np.where((quarters == 2) | (quarters == 3), -1.0, 1.0)
    return complex(sign * cosine, -sign * sine)


def _times(z: Any, w: Any) -> Any:
    return complex(math.fma(z.real, w.real, -z.imag * w.imag), math.fma(z.real, w.imag, z.imag * w.real))


def _turned(a: Any, b: Any) -> tuple[Any, Any]:
    """`a - 1j * b` and `a + 1j * b`."""
    return complex(a.real + b.imag, a.imag - b.real), complex(a.real - b.imag, a.imag + b.real)


def _scaled(z: Any, factor: Any) -> Any:
    return complex(z.real * factor, z.imag * factor)


def _two(a: Any, b: Any) -> Any:
    return a + b, a - b


def _three(a: Any, b: Any, c: Any) -> Any:
    return (a + (b + c), *_turned(a - _scaled(b + c, 0.5), _scaled(b - c, 0.8660254037844386)))


def _four(a: Any, b: Any, c: Any, d: Any) -> Any:
    second, fourth = _turned(a - c, b - d)
    return (a + c) + (b + d), second, (a + c) - (b + d), fourth


def _five(a: Any, b: Any, c: Any, d: Any, e: Any) -> Any:
    outer, inner, sine, other = b + e, c + d, 0.9510565162951535, 0.5877852522924731
    middle, spread = a - _scaled(outer + inner, 0.25), _scaled(outer - inner, 0.5590169943749475)
    second, fifth = _turned(middle + spread, _scaled(b - e, sine) + _scaled(c - d, other))
    third, fourth = _turned(middle - spread, _scaled(b - e, other) - _scaled(c - d, sine))
    return a + (outer + inner), second, third, fourth, fifth


def _merge(strip: Any, roots: Any, span: int, groups: int, radix: int, butterfly: Any) -> None:
    """Joins each `radix` transforms of the length `span` down the columns of `strip`, in place."""
    blocks = strip.reshape(groups, radix, span, LANES)
    for p in range(span):
        twiddles: Any = (1,)
        for j in tuple(range(1, radix)):
            twiddles = (*twiddles, roots[j * (p * groups)])
        for g in range(groups):
            for c in prange(LANES):
                values: Any = (blocks[g, 0, p, c],)
                for j in tuple(range(1, radix)):
                    values = (*values, _times(blocks[g, j, p, c], twiddles[j]))
                for j, value in enumerate(butterfly(*values)):
                    blocks[g, j, p, c] = value


def _merge_odd(strip: Any, roots: Any, span: int, groups: int, radix: int) -> None:
    """The same for any odd radix. Opposite terms, and opposite results, share their products."""
    blocks, half = strip.reshape(groups, radix, span, LANES), radix // 2
    terms, turns = np.empty((radix, LANES), complex), np.empty(radix, complex)
    for p, g in np.ndindex(span, groups):
        for j in range(radix):
            twiddle = roots[j * p * groups]
            for c in prange(LANES):
                terms[j, c] = _times(blocks[g, j, p, c], twiddle)
        for k in range(half + 1):
            power = 0
            for j in range(radix):
                turns[j], power = roots[power * span * groups], power + k - radix * int(power + k >= radix)
            for c in prange(LANES):
                even, odd = terms[0, c], np.complex128(0)
                for j in range(1, half + 1):
                    a, b = terms[j, c], terms[radix - j, c]
                    even, odd = even + _scaled(a + b, turns[j].real), odd - _scaled(a - b, turns[j].imag)
                blocks[g, k, p, c], blocks[g, (radix - k) % radix, p, c] = _turned(even, odd)


def _radix(n: int) -> int:
    """The factor that is taken next from `n`, which is above 1. It is above `MAX_RADIX` if there is no small one."""
    radix = 4 if n & 3 == 0 else 2 if n & 1 == 0 else 3
    while radix <= MAX_RADIX and n % radix != 0:
        radix += 2
    return radix


def _workspace(count: int, n: int) -> Any:
    """Zeros for `_transform` of `count` rows of length `n`. Bluestein's method needs longer rows, and two more."""
    rest, size = n, n
    while rest > 1 and size == n:
        radix = _radix(rest)
        rest //= radix
        if radix > MAX_RADIX:
            size = 1
            while size < 2 * n - 1:
                size *= 2
            # The least of 5/8, 6/8 and all of that power of 2 that is long enough.
            size = size // 8 * (5 + int(size // 8 * 5 < 2 * n - 1) + 2 * int(size // 8 * 6 < 2 * n - 1))
    return np.zeros((count + 2 * int(size != n), size), complex)


def _plan(length: int) -> tuple[Any, Any]:
    """The radices of `length`, and the place in a strip that each row must take so that they end in natural order."""
    radices, order, places = np.zeros(64, np.int64), np.zeros(length, np.int64), np.zeros(length, np.int64)
    rest, done, at = length, 1, 0
    while rest > 1:
        radix = _radix(rest)
        radices[at], rest, at = radix, rest // radix, at + 1
        for i in range(done, done * radix):
            order[i] = order[i - done] + rest
        done *= radix
    for i in range(length):
        places[order[i]] = i
    return radices, places


def _transform_strip(strip: Any, radices: Any, roots: Any) -> None:
    span, groups, at = 1, len(strip), 0
    while groups > 1:
        radix = max(int(radices[at]), 1)
        groups //= radix
        if radix == 4:
            _merge(strip, roots, span, groups, 4, _four)
        elif radix == 5:
            _merge(strip, roots, span, groups, 5, _five)
        elif radix == 2:
            _merge(strip, roots, span, groups, 2, _two)
        elif radix == 3:
            _merge(strip, roots, span, groups, 3, _three)
        else:
            _merge_odd(strip, roots, span, groups, radix)
        span, at = max(span * radix, 1), at + 1


def _transform_rows(work: Any, count: int) -> None:
    """Transforms the first `count` rows in place. Their length has only small factors."""
    n, flat = work.shape[1], work.reshape(-1)
    # Enough short rows are the lanes themselves, so one step transforms a group of them.
    is_batch = n <= MAX_BATCHED and count >= LANES // 2
    short = n if is_batch else max(int(math.sqrt(n)), 1)
    while n % short != 0:
        short -= 1
    group = min(LANES * (GROUP // LANES // n), count) if is_batch else 1
    room = np.empty(group * n + LANES * max(short, n // short), complex)
    for step in range(1 if is_batch else 2):
        length, has_twiddles = max(n // short if step else short, 1), step == 0 and not is_batch
        radices, places = _plan(length)
        # The roots of unity for a column, and then the twiddle factors of each lane and of each strip.
        table = np.empty((2 + LANES + n // length // LANES if has_twiddles else 1, length), complex)
        for r in range(len(table)):
            column = n // length if r == 0 else min(r - 1, n // length) if r <= LANES else (r - 1 - LANES) * LANES
            for i in prange(length):
                table[r, i] = _root(np.float64(i) * column, n)
        for row in range(0, count, group):
            part = flat[row * n : min(row + group, count) * n]
            columns = len(part) // length
            grid, transposed = part.reshape(length, columns), part.reshape(columns, length)
            count_of_strips = (columns + LANES - 1) // LANES
            strips = room[: count_of_strips * length * LANES].reshape(count_of_strips, length, LANES)
            for s in prange(count_of_strips):
                strip, first = np.empty((length, LANES), complex), s * LANES
                if is_batch:
                    for c in prange(min(LANES, columns - first)):
                        for i in range(length):
                            strip[min(max(int(places[i]), 0), length - 1), c] = transposed[first + c, i]
                else:
                    for i in range(length):
                        for c in prange(min(LANES, columns - first)):
                            strip[min(max(int(places[i]), 0), length - 1), c] = grid[i, first + c]
                _transform_strip(strip, radices, table[0])
                for i in range(length):
                    for c in prange(LANES):
                        strips[s, i, c] = strip[i, c]
            for s in range(count_of_strips):
                width = min(LANES, columns - s * LANES)
                if step:
                    for i in range(length):
                        for c in prange(width):
                            grid[i, s * LANES + c] = strips[s, i, c]
                elif has_twiddles:
                    for i in prange(length):
                        for c in range(width):
                            twiddle = _times(table[1 + c, i], table[1 + LANES + s, i])
                            transposed[s * LANES + c, i] = _times(strips[s, i, c], twiddle)
                else:
                    for i in prange(length):
                        for c in range(width):
                            transposed[s * LANES + c, i] = strips[s, i, c]


def _transform(work: Any, count: int, n: int) -> None:
    """Transforms `work[:count, :n]` in place, where `work` comes from `_workspace`."""
    size = work.shape[1]
    is_padded = size != n
    if is_padded:
        # The kernel of the convolution, and the chirp that multiplies its input and its result.
        extra = work[count:].reshape(2, size)
        for i in prange(size):
            m = float(min(i, size - i))
            rest = math.fma(-np.floor(m * m / (2.0 * np.float64(n))), 2.0 * n, m * m) + math.fma(m, m, -m * m)
            chirp = _root(rest, 2 * n)
            extra[0, i] = _scaled(chirp.conjugate(), np.float64(m < n) / size)
            extra[1, i] = _scaled(chirp, np.float64(i < n))
    # The convolution's inverse transform is a forward one between conjugates.
    for stage in range(3 if is_padded else 1):
        for row in range(count if is_padded else 0):
            factors = count + int(stage != 1)
            for i in prange(size):
                z, w = work[row, i], work[factors, i]
                z = complex(z.real, np.where(stage == 0, z.imag, -z.imag))
                work[row, i] = _times(z, complex(w.real, np.where(stage == 1, -w.imag, w.imag)))
        if stage < 2:
            _transform_rows(work, count + int(is_padded and stage == 0))


def _lines(a: Any, axis: int) -> Any:
    lines = np.moveaxis(a, axis, -1)
    return lines.reshape(math.prod(lines.shape[:-1]), lines.shape[-1])


def _restored(lines: Any, a: Any, axis: int) -> Any:
    shaped = lines.reshape((*np.moveaxis(a, axis, -1).shape[:-1], lines.shape[1]))
    return shaped if a.ndim == 1 else np.moveaxis(shaped, -1, axis)


def _scale(n: Any, norm: Any, is_inverse: bool) -> float:
    if np.result_type(n).kind not in "iu" or n < 1:
        raise ValueError("the length of a Fourier transform must be a positive integer")
    if norm not in (None, "backward", "ortho", "forward"):
        raise ValueError("`norm` must be 'backward', 'ortho' or 'forward'")
    return 1 / math.sqrt(n) if norm == "ortho" else 1 / int(n) if (norm == "forward") != is_inverse else 1.0


def _complex_type(a: Any) -> Any:
    return np.result_type(a, np.complex64) if a.dtype.kind in "fc" else np.complex128


def _complex_transform(a: Any, n: Any, axis: int, norm: Any, is_inverse: bool) -> Any:
    lines = _lines(a, axis)
    n = lines.shape[1] if n is None else n
    scale, n, count = _scale(n, norm, is_inverse), int(n), len(lines)
    work = _workspace(count, n)
    for row in range(count):
        for i in prange(min(n, lines.shape[1])):
            work[row, i] = np.conj(lines[row, i]) if is_inverse and np.iscomplexobj(a) else lines[row, i]
    _transform(work, count, n)
    result = complex(work.real[:count, :n] * scale, work.imag[:count, :n] * (-scale if is_inverse else scale))
    return _restored(result.astype(_complex_type(a)), a, axis)


def fft(a: Any, n: Any = None, axis: int = -1, norm: Any = None) -> Any:
    return _complex_transform(np.asarray(a), n, axis, norm, False)


def ifft(a: Any, n: Any = None, axis: int = -1, norm: Any = None) -> Any:
    return _complex_transform(np.asarray(a), n, axis, norm, True)


def _untangled(z: Any, mirror: Any, root: Any) -> Any:
    """Twice a term of a real transform, from two of the transform whose parts are its even and its odd samples."""
    return _turned(z + mirror.conjugate(), _times(z - mirror.conjugate(), root))[0]


def _untangling_roots(n: int) -> Any:
    roots = np.empty(0 if n & 1 else n // 2, complex)
    for k in prange(len(roots)):
        roots[k] = _root(k, n)
    return roots


def rfft(a: Any, n: Any = None, axis: int = -1, norm: Any = None) -> Any:
    a = np.asarray(a)
    if np.iscomplexobj(a):
        raise TypeError("rfft takes real values")
    lines = _lines(a, axis)
    n = lines.shape[1] if n is None else n
    scale, n, count = _scale(n, norm, False), int(n), len(lines)
    # An even length is packed into half as many complex numbers.
    half, given = n // 2, min(n, lines.shape[1])
    work, result = _workspace(count, n if n & 1 else half), np.empty((count, half + 1), complex)
    for row in range(count):
        for i in prange(given if n & 1 else 0):
            work.real[row, i] = lines[row, i]
        for i in prange(0 if n & 1 else given // 2):
            work.real[row, i], work.imag[row, i] = lines[row, 2 * i], lines[row, 2 * i + 1]
        if given & 1 and not n & 1:
            work.real[row, given // 2] = lines[row, given - 1]
    _transform(work, count, n if n & 1 else half)
    roots = _untangling_roots(n)
    for row in range(count):
        first = work[row, 0]
        if n & 1:
            for k in prange(half + 1):
                result[row, k] = _scaled(work[row, k], scale)
        else:
            for k in prange(1, half):
                result[row, k] = _scaled(_untangled(work[row, k], work[row, half - k], roots[k]), scale / 2)
            result[row, half] = (first.real - first.imag) * scale
        result[row, 0] = (first.real if n & 1 else first.real + first.imag) * scale
    return _restored(np.asarray(result, _complex_type(a)), a, axis)


def irfft(a: Any, n: Any = None, axis: int = -1, norm: Any = None) -> Any:
    a = np.asarray(a)
    lines = _lines(a, axis)
    n = 2 * (lines.shape[1] - 1) if n is None else n
    scale, n, count = _scale(n, norm, True), int(n), len(lines)
    half, real = n // 2, a.real.dtype if a.dtype.kind in "fc" else np.float64
    work, terms = _workspace(count, n if n & 1 else half), np.zeros(half + 1, complex)
    roots = _untangling_roots(n)
    for row in range(count):
        for k in prange(min(half + 1, lines.shape[1])):
            terms[k] = np.complex128(lines[row, k]).conjugate()
        if n & 1:
            work[row, 0] = terms[0].real
            for k in range(1, half + 1):
                work[row, k], work[row, n - k] = terms[k], terms[k].conjugate()
        else:
            work[row, 0] = complex(terms[0].real + terms[half].real, terms[half].real - terms[0].real)
            for k in prange(1, half):
                work[row, k] = _untangled(terms[k], terms[half - k], roots[k])
    _transform(work, count, n if n & 1 else half)
    result = np.empty((count, n), real)
    for row in range(count):
        for i in prange(n if n & 1 else 0):
            result[row, i] = work.real[row, i] * scale
        for i in prange(0 if n & 1 else half):
            result[row, 2 * i], result[row, 2 * i + 1] = work.real[row, i] * scale, work.imag[row, i] * -scale
    return _restored(result, a, axis)


def _along_two(transform: Any, a: Any, s: Any, axes: Any, norm: Any) -> Any:
    if len(axes) != 2 or (s is not None and len(s) != 2):
        raise ValueError("`axes` and `s` must be pairs")
    first, second = (None, None) if s is None else s
    return transform(transform(a, second, axes[1], norm), first, axes[0], norm)


def fft2(a: Any, s: Any = None, axes: Any = (-2, -1), norm: Any = None) -> Any:
    return _along_two(fft, a, s, axes, norm)


def ifft2(a: Any, s: Any = None, axes: Any = (-2, -1), norm: Any = None) -> Any:
    return _along_two(ifft, a, s, axes, norm)


def _steps(a: Any, s: Any, axes: Any) -> Any:
    """The length and the axis of each transform, in the order of `axes`."""
    axes = tuple(range(-(np.ndim(a) if s is None else len(s)), 0)) if axes is None else tuple(axes)
    if len(axes) == 0 or (s is not None and len(s) != len(axes)):
        raise ValueError("there must be an axis, and `s` must have a length for each of `axes`")
    steps: Any = ()
    for at in tuple(range(len(axes))):
        steps = (*steps, (len(np.moveaxis(a, axes[at], 0)) if s is None else s[at], axes[at]))
    return steps


def _along_each(transform: Any, a: Any, steps: Any, norm: Any) -> Any:
    for n, axis in steps:
        a = transform(a, n, axis, norm)
    return a


def fftn(a: Any, s: Any = None, axes: Any = None, norm: Any = None) -> Any:
    return _along_each(fft, a, _steps(a, s, axes)[::-1], norm)


def ifftn(a: Any, s: Any = None, axes: Any = None, norm: Any = None) -> Any:
    return _along_each(ifft, a, _steps(a, s, axes)[::-1], norm)


def rfftn(a: Any, s: Any = None, axes: Any = None, norm: Any = None) -> Any:
    steps = _steps(a, s, axes)
    n, axis = steps[-1]
    return _along_each(fft, rfft(a, n, axis, norm), steps[:-1][::-1], norm)


def irfftn(a: Any, s: Any = None, axes: Any = None, norm: Any = None) -> Any:
    steps = _steps(a, s, axes)
    n, axis = steps[-1]
    return irfft(_along_each(ifft, a, steps[:-1], norm), 2 * (n - 1) if s is None else n, axis, norm)


def rfft2(a: Any, s: Any = None, axes: Any = (-2, -1), norm: Any = None) -> Any:
    return rfftn(a, s, axes, norm)


def irfft2(a: Any, s: Any = None, axes: Any = (-2, -1), norm: Any = None) -> Any:
    return irfftn(a, s, axes, norm)


def fftfreq(n: int, d: Any = 1.0) -> Any:
    k = np.arange(range(n).stop)
    return np.where(k < (n + 1) // 2, k, k - n) * (_scale(n, None, True) / d)


def rfftfreq(n: int, d: Any = 1.0) -> Any:
    return np.arange(range(n).stop // 2 + 1) * (_scale(n, None, True) / d)


def _shifted(x: Any, axes: Any, direction: int) -> Any:
    for axis in tuple(range(x.ndim)) if axes is None else axes if isinstance(axes, (tuple, list)) else (axes,):
        x = np.roll(x, direction * (len(np.moveaxis(x, axis, 0)) // 2), axis)
    return x


def fftshift(x: Any, axes: Any = None) -> Any:
    return _shifted(np.array(x), axes, 1)


def ifftshift(x: Any, axes: Any = None) -> Any:
    return _shifted(np.array(x), axes, -1)
