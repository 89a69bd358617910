"""Fits the polynomials of the math instructions and writes isa/src/math/coefficients.rs. Needs mpmath and numpy."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import mpmath as mp  # type: ignore[import-untyped]
import numpy as np

mp.mp.prec = 256

Real = Any
Function = Callable[[Real], Real]

OUTPUT = Path(__file__).resolve().parents[1] / "src" / "math" / "coefficients.rs"
SINGLE, DOUBLE = 24, 53
GRID_POINTS = 800
LN2 = mp.log(2)


@dataclass(frozen=True)
class Fit:
    """A polynomial `P` that minimises the greatest `|P - target| * weight` between `low` and `high`."""

    target: Function
    weight: Function
    low: Real
    high: Real
    terms: int
    exact: tuple[float, ...] = ()
    """Coefficients that go before those of `P`."""
    adjust: Callable[[list[Real], int], list[Real]] | None = None
    """A last change to the rounded coefficients."""


def rounded(value: Real, bits: int, mode: str = "n") -> Real:
    return mp.mpf(value, prec=bits, rounding=mode)


def alternating_peaks(errors: list[Real], count: int) -> list[int]:
    """The positions of `count` extremes of alternating sign, the greatest among them."""
    peaks = [0]
    for position, error in enumerate(errors):
        if (error > 0) != (errors[peaks[-1]] > 0):
            peaks.append(position)
        elif abs(error) > abs(errors[peaks[-1]]):
            peaks[-1] = position
    while len(peaks) > count:
        peaks.pop(0 if abs(errors[peaks[0]]) < abs(errors[peaks[-1]]) else -1)
    return peaks


def solve(name: str, fit: Fit, bits: int) -> list[Real]:
    """Remez's exchange on a fixed grid, then rounding to `bits` bits."""
    angles = [mp.pi * (i + 0.5) / GRID_POINTS for i in range(GRID_POINTS)]
    grid = [fit.low + (fit.high - fit.low) * (1 - mp.cos(angle)) / 2 for angle in angles]
    targets = [fit.target(x) for x in grid]
    weights = [abs(fit.weight(x)) for x in grid]

    def errors_of(coefficients: list[Real]) -> list[Real]:
        return [(mp.polyval(coefficients[::-1], x) - t) * w for x, t, w in zip(grid, targets, weights, strict=True)]

    peaks = [round(i * (GRID_POINTS - 1) / fit.terms) for i in range(fit.terms + 1)]
    previous: list[int] = []
    while peaks != previous:
        rows = [[grid[p] ** k for k in range(fit.terms)] + [(-1) ** i / weights[p]] for i, p in enumerate(peaks)]
        coefficients = list(mp.lu_solve(rows, [targets[p] for p in peaks]))[:-1]
        previous, peaks = peaks, alternating_peaks(errors_of(coefficients), fit.terms + 1)

    # Each coefficient's rounding error is handed on to the later ones, by least squares.
    columns = np.array([[float(w * x**k) for k in range(fit.terms)] for x, w in zip(grid, weights, strict=True)])
    norms = np.linalg.norm(columns, axis=0)
    for k in range(fit.terms):
        lost = coefficients[k] - rounded(coefficients[k], bits)
        coefficients[k] -= lost
        shares = np.linalg.lstsq((columns / norms)[:, k + 1 :], columns[:, k], rcond=1e-4)[0] / norms[k + 1 :]
        for later, share in enumerate(shares, k + 1):
            coefficients[later] += lost * float(share)

    if fit.adjust:
        coefficients = fit.adjust(coefficients, bits)
    worst = max(map(abs, errors_of(coefficients)))
    print(f"{name:12} {bits} bits, {fit.terms:2} terms: error {float(worst * 2**bits):.3g} * 2^-{bits}")
    return [*map(mp.mpf, fit.exact), *coefficients]


def exponential(rate: Real, reach: Real, terms: int, in_ulps: bool = True) -> Fit:
    """`exp(rate * r)`, exactly 1 at 0. Its error counts in last places of the result, or else relative to it."""

    def weight(r: Real) -> Real:
        return r * ((1 if r < 0 else 0.5) if in_ulps else mp.exp(-rate * r))

    return Fit(lambda r: mp.expm1(rate * r) / r, weight, -reach, reach, terms, (1,))


def exponential_tail(terms: int) -> Fit:
    reach = LN2 / 2 * 1.001
    return Fit(lambda r: (mp.expm1(r) - r) / r**2, lambda r: r**2 / mp.expm1(r), -reach, reach, terms)


def odd(function: Function, reach: Real, terms: int, damping: Function = lambda _: 1) -> Fit:
    """`P` in `function(x) = x + x z P(z)`, where `z = x^2`. The error is relative, times `damping(x)`."""

    def ratio(z: Real) -> Real:
        return function(mp.sqrt(z)) / mp.sqrt(z)

    return Fit(lambda z: (ratio(z) - 1) / z, lambda z: z / ratio(z) * damping(mp.sqrt(z)), 0, reach**2, terms)


def touch_one(coefficients: list[Real], bits: int) -> list[Real]:
    """Nudges the sine's last coefficient until, as the recipe rounds, the floats nearest `pi / 2` give 1.

    On f32 no float may give more. On f64 there are too many to try, so the recipe clamps.
    """

    def evaluate(candidate: list[Real], floats_away: int) -> Real:
        r = rounded(mp.pi / 2, bits) + mp.ldexp(floats_away, 1 - bits)
        square, total = rounded(r * r, bits), 0
        for coefficient in [*reversed(candidate), 1]:
            total = rounded(total * square + coefficient, bits)
        return rounded(r * total, bits)

    def fits(candidate: list[Real]) -> bool:
        if bits == DOUBLE:
            return all(evaluate(candidate, away) >= 1 for away in range(-2, 3))
        touches = all(evaluate(candidate, away) == 1 for away in (-1, 0))
        return touches and all(evaluate(candidate, away) <= 1 for away in range(-5000, 5000))

    step = mp.ldexp(1, -bits) / 16 / (mp.pi / 2) ** (2 * len(coefficients) + 1)
    for nudge in sorted(range(-32, 32), key=abs):
        candidate = [*coefficients[:-1], rounded(coefficients[-1] + nudge * step, bits)]
        if fits(candidate):
            return candidate
    raise ArithmeticError("no nudge makes the sine's peak 1")


def sine(overshoot: float, terms: int) -> Fit:
    return replace(odd(mp.sin, mp.pi / 2 + overshoot, terms), exact=(1,), adjust=touch_one)


def logarithm(greatest: Real, terms: int, skipped: int = 1) -> Fit:
    """`P` in `log((1 + s) / (1 - s)) = 2 s + ... + s z^skipped P(z)`, for logarithms of up to `greatest`."""

    def target(z: Real) -> Real:
        series = sum(z**k / (2 * k + 1) for k in range(skipped))
        return 2 * (mp.atanh(mp.sqrt(z)) / mp.sqrt(z) - series) / z**skipped

    return Fit(target, lambda z: z**skipped / 2, 0, ((greatest - 1) / (greatest + 1)) ** 2, terms)


def stretched_erf(terms: int, reach: float, bits: int) -> Fit:
    """`u` in `erf(x) = u / sqrt(pi / 4 + u^2)`, with `pi / 4` as the recipe rounds it."""
    quarter_pi = rounded(mp.pi / 4, bits)

    def stretched(x: Real) -> Real:
        return mp.erf(x) * mp.sqrt(quarter_pi / (1 - mp.erf(x) ** 2))

    # The damping is a first-order estimate, so its floor keeps the relative error of `u` well below 1.
    return odd(stretched, mp.mpf(reach), terms, lambda x: max(1 - mp.erf(x) ** 2, mp.ldexp(2, -bits)))


def scaled_erfc(pivot: float, reach: float, terms: int) -> Fit:
    def scaled(q: Real) -> Real:
        a = pivot * (0.5 + q) / (0.5 - q)
        return (1 + 2 * a) * mp.exp(a * a) * mp.erfc(a)

    high = mp.mpf(reach) / (reach + pivot) - 0.5
    return Fit(lambda q: (scaled(q) - 1) / (q + 0.5), lambda q: (q + 0.5) / scaled(q), mp.mpf(-0.5), high, terms)


def normal_tail(pivot: float, reach: float, terms: int) -> Fit:
    def scaled(t: Real) -> Real:
        a = 1 / t - pivot
        return mp.ncdf(-a) * mp.exp(a * a / 2) / t

    # Far out, the rounding of `a^2` costs more than this damping gives up.
    def weight(t: Real) -> Real:
        return 1 / scaled(t) / (1 + (1 / t - pivot) ** 2 / 4)

    return Fit(scaled, weight, 1 / mp.mpf(reach + pivot), 1 / mp.mpf(pivot), terms)


def parts(value: Real, widths: list[int], mode: str = "n") -> list[Real]:
    """Numbers of these many bits whose sum is close to `value`."""
    found: list[Real] = []
    for bits in widths:
        found.append(rounded(value - sum(found), bits, mode))
    return found


def both(make: Callable[[int], Fit], single: int, double: int) -> tuple[Fit, Fit]:
    return make(single), make(double)


def split(value: Real, count: int = 2, mode: str = "n") -> tuple[list[Real], list[Real]]:
    return parts(value, [SINGLE] * count, mode), parts(value, [DOUBLE] * count, mode)


Entry = Fit | list[Real]
ROOT2 = mp.sqrt(2)

# Name, meaning, and the entries for f32 and f64.
TABLES: list[tuple[str, str, tuple[Entry, Entry]]] = [
    ("LN_2", "`log(2)` in two parts. The first times any exponent is exact.",
     (parts(LN2, [15, SINGLE]), parts(LN2, [41, DOUBLE]))),
    ("LOG2_E", "`log2(e)` in two parts.", split(1 / LN2)),
    ("LOG10_E", "`log10(e)` in two parts.", split(1 / mp.log(10))),
    ("LOG10_2", "`log10(2)` in two parts.", split(mp.log10(2))),
    ("TWO_THIRDS", "`2 / 3` in two parts.", ([], split(mp.mpf(2) / 3)[1])),
    ("PI", "`pi` in three parts, all positive.", split(mp.pi, 3, "d")),
    ("EXP_WIDE", "`exp(r)` for `|r| <= log(2)`.", both(lambda n: exponential(1, LN2 * 1.0001, n), 7, 13)),
    ("EXP", "`exp(r)` for `|r| <= log(2) / 2`.", both(lambda n: exponential(1, LN2 * 0.5001, n, False), 5, 11)),
    ("EXP2", "`2^r` for `|r| <= 1 / 2`.", both(lambda n: exponential(LN2, mp.mpf(0.5), n), 5, 11)),
    ("EXP_TAIL", "`(exp(r) - 1 - r) / r^2` for `|r| <= log(2) / 2`.", both(exponential_tail, 5, 11)),
    ("TANH", "`(tanh(r) - r) / r^3` in `r^2`, for `|r| <= log(2) / 4`.",
     both(lambda n: odd(mp.tanh, LN2 * 0.2501, n), 2, 6)),
    ("LOG", "`(log(m) - 2 s) / s^3` in `s^2`, where `s = (m - 1) / (m + 1)`, for `1 / 2 <= m^2 <= 2`.",
     both(lambda n: logarithm(ROOT2, n), 3, 7)),
    ("LOG1P", "As `LOG`, for `3 / 4 <= m <= 3 / 2`.", both(lambda n: logarithm(mp.mpf(1.5), n), 3, 8)),
    ("POW_LOG", "As `LOG`, in `f64` but only as exact as `POW` on `f32` needs.", ([], logarithm(ROOT2, 4))),
    ("POW_EXP2", "As `EXP2`, in `f64` but only as exact as `POW` on `f32` needs.",
     ([], exponential(LN2, mp.mpf(0.5), 6))),
    ("POW_LOG_TAIL", "`(log(m) - 2 s - 2 s^3 / 3) / s^5`, otherwise as `LOG`.", ([], logarithm(ROOT2, 8, 2))),
    ("SIN", "`sin(r) / r` in `r^2`, for `|r|` up to a little over `pi / 2`.",
     (sine(0.045, 4), sine(0.005, 8))),
    ("TAN", "`(tan(r) - r) / r^3` in `r^2`, for `|r|` up to a little over `pi / 4`.",
     (odd(mp.tan, mp.pi / 4 + 0.045, 7), odd(mp.tan, mp.pi / 4 + 0.005, 14))),
    ("ASIN", "`(asin(r) - r) / r^3` in `r^2`, for `|r| <= 1 / 2`.",
     both(lambda n: odd(mp.asin, mp.mpf(0.5), n), 5, 12)),
    ("ATAN", "`(atan(r) - r) / r^3` in `r^2`, for `|r| <= 1`.", both(lambda n: odd(mp.atan, mp.mpf(1), n), 8, 19)),
    ("ERF_STRETCHED", "`(u - x) / x^3` in `x^2`, where `erf(x) = u / sqrt(pi / 4 + u^2)`.",
     (stretched_erf(8, 4, SINGLE), stretched_erf(27, 6, DOUBLE))),
    ("ERFC", "`((1 + 2 a) exp(a^2) erfc(a) - 1) / t` in `t - 1 / 2`, where `t = a / (a + 3)`.",
     (scaled_erfc(3, 10.1, 9), scaled_erfc(3, 27.3, 22))),
    ("NORMAL_TAIL", "`exp(a^2 / 2) erfc(a / sqrt(2)) / (2 t)` in `t = 1 / (a + 7 / 2)`.",
     (normal_tail(3.5, 13.3, 8), [])),
]  # fmt: skip


def render(name: str, entry: Entry, bits: int) -> str:
    values = solve(name, entry, bits) if isinstance(entry, Fit) else entry
    words = [f"{float(value)!r}," for value in values]
    lines = "".join(f"        {' '.join(words[i : i + 4])}\n" for i in range(0, len(words), 4))
    return f"&[\n{lines}    ]" if words else "&[]"


def main() -> None:
    text = "//! Constants, and polynomials from the constant term up. Generated by `isa/tools/fit_math.py`.\n\n"
    text += "#![allow(clippy::approx_constant)]\n\nuse super::formula::Table;\n"
    for name, meaning, (single, double) in TABLES:
        text += f"\n/// {meaning}\npub const {name}: Table = Table {{\n"
        text += f"    single: {render(name, single, SINGLE)},\n    double: {render(name, double, DOUBLE)},\n}};\n"
    OUTPUT.write_text(text)


if __name__ == "__main__":
    main()
