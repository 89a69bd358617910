"""Python's own functions that are loops or compositions."""

import math
from typing import Any

import numpy as np


def sum(values: Any, start: Any = 0) -> Any:
    total = start
    for value in values:
        total = total + value
    return total


def any(values: Any) -> bool:
    for value in values:
        if value:
            return True
    return False


def all(values: Any) -> bool:
    for value in values:
        if not value:
            return False
    return True


def min(values: Any) -> Any:
    if len(values) == 0:
        raise ValueError("min() of nothing")
    least = values[0]
    for value in values:
        if value < least:  # noqa: PLR1730 (this defines `min`)
            least = value
    return least


def max(values: Any) -> Any:
    if len(values) == 0:
        raise ValueError("max() of nothing")
    greatest = values[0]
    for value in values:
        if value > greatest:  # noqa: PLR1730 (this defines `max`)
            greatest = value
    return greatest


def divmod(a: Any, b: Any) -> tuple[Any, Any]:
    return a // b, a % b


def pow(base: Any, exp: Any, mod: Any = None) -> Any:
    if mod is None:
        return base**exp
    base, exp, mod = int(base), int(exp), int(mod)
    if mod == 0 or exp < 0:
        raise ValueError("pow() needs a modulus that is not 0, and an exponent that is not negative")
    power, base = 1 % mod, base % mod
    while exp > 0:
        if exp & 1:
            power = _product_modulo(power, base, mod)
        base = _product_modulo(base, base, mod)
        exp >>= 1
    return power


def _product_modulo(a: int, b: int, mod: int) -> int:
    if abs(mod) < 1 << 31:
        return a * b % mod
    product, b = 0, b % abs(mod)
    while b > 0:
        if b & 1:
            product = (product - (mod - a)) % mod
        a = (a - (mod - a)) % mod
        b >>= 1
    return product


def round(number: Any, ndigits: Any = None) -> Any:
    is_float = np.issubdtype(np.result_type(number), np.floating)
    if ndigits is None:
        return int(np.rint(number)) if is_float else int(number)
    if not is_float:
        return number if ndigits >= 0 else _round_integer(number, 10 ** abs(ndigits))
    scale = 10.0 ** abs(ndigits)
    if isinstance(number, np.floating):
        return np.rint(number * scale) / scale if ndigits >= 0 else np.rint(number / scale) * scale
    # Python rounds the exact value, so the error of the scaling decides what looks like a tie.
    scaled = number * scale if ndigits >= 0 else number / scale
    error = math.fma(number, scale, -scaled) if ndigits >= 0 else math.fma(-scaled, scale, number)
    whole = float(np.rint(scaled))
    if abs(scaled - whole) == 0.5 and error != 0:
        whole = math.copysign(scaled + math.copysign(0.5, error), scaled)
    if not abs(scaled) < 2.0**53:
        return number
    return whole / scale if ndigits >= 0 else whole * scale


def _round_integer(number: Any, unit: int) -> Any:
    units, rest = number // unit, number % unit
    return (units + int(2 * rest > unit or (2 * rest == unit and units % 2 == 1))) * unit


def _is_in_range(value: Any, start: int, stop: int, step: int) -> bool:
    is_between = start <= value < stop if step > 0 else stop < value <= start
    return is_between and (value - start) % step == 0


def _is_in_array(value: Any, array: Any) -> Any:
    return (array == value).any()


def _bit_length(number: int) -> int:
    length = 0
    while abs(number) >> length != 0:
        length += 1
    return length


def _bit_count(number: int) -> int:
    count, rest = 0, abs(number)
    while rest != 0:
        count, rest = count + 1, rest & (rest - 1)
    return count


def _is_integer(number: Any) -> bool:
    return math.isfinite(number) and float(np.floor(number)) == float(number)


def _changed_copy(change: Any, array: Any, *others: Any) -> Any:
    """In an expression, a function that works in place gives a changed copy."""
    copy = array.copy()
    change(copy, *others)
    return copy


def _require_sound(is_sound: bool) -> None:
    """For `np.errstate` under `jit`."""
    if not is_sound:
        raise FloatingPointError("a result is infinite, NaN or too small, where NumPy is told to raise")
