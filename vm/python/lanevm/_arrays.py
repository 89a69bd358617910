"""Makes plain what the extension cannot take as it is: other containers, byte orders and alignments.

Each adapter takes an argument's name, its value and the declared type. It gives the plain value, and the array that a
result is to be copied to.
"""

import sys
from typing import Any

import numpy as np

from ._errors import ArgumentError, DTypeError, Error, ShapeError, UnsupportedError

# What the protocols of other libraries raise when they refuse.
REFUSALS = (TypeError, ValueError, BufferError, RuntimeError, OverflowError)


def dtype_named(name: str) -> np.dtype:
    """The dtype that LaneVM's assembly calls `name`."""
    if name != "bf16":
        return np.dtype("?" if name == "bool" else f"{name[0]}{int(name[1:]) // 8}")
    try:
        import ml_dtypes
    except ImportError:
        raise UnsupportedError("NumPy has no bfloat16 without the package ml_dtypes") from None
    return np.dtype(ml_dtypes.bfloat16)


def view(name: str, value: Any, *, written: bool = False) -> np.ndarray:  # noqa: ANN401
    """`value` as an array, in its own memory if it has any."""
    if "numpy.ma" in sys.modules and isinstance(value, np.ma.MaskedArray):
        raise DTypeError(f"`{name}` is a masked array, whose mask would be lost; pass its .filled(...)")
    try:
        if hasattr(value, "__dlpack__") and not isinstance(value, np.ndarray):
            try:
                return np.from_dlpack(value)
            except REFUSALS:
                # DLPack has no packed booleans, and NumPy's side of it no bfloat16. But Arrow's nulls would
                # turn integers into floats, and so round them.
                if not hasattr(value, "__array__") or getattr(value, "null_count", 0) != 0:
                    raise
        return np.asarray(value, copy=False if written else None)
    except Error:
        raise
    except REFUSALS as cause:
        use = "written in place" if written else "read as an array"
        raise ArgumentError(f"`{name}`, a {type(value).__name__}, cannot be {use}: {cause}") from cause


def plain(array: np.ndarray) -> np.ndarray:
    native = array.dtype if array.dtype.isnative else array.dtype.newbyteorder("=")
    steps = (stride for stride, length in zip(array.strides, array.shape, strict=True) if length > 1)
    is_even = all(stride % max(array.itemsize, 1) == 0 for stride in steps)
    return np.require(array, native, ["A"] if is_even else ["C", "A"])


def as_number(name: str, value: object, _declared: str) -> tuple[object, None]:
    array = view(name, value)
    if array.ndim != 0:
        raise ShapeError(f"`{name}` is a scalar, but the argument has the shape {list(array.shape)}")
    if type(array.item()) not in (bool, int, float):
        raise DTypeError(f"`{name}` must be a real number, not {value!r}")
    return array.item(), None


def as_input(name: str, value: object, declared: str | None) -> tuple[np.ndarray, None]:
    array = view(name, value)
    if declared is not None and type(value) in (bool, int, float, complex, list, tuple, range):
        dtype = dtype_named(declared)
        kinds = {"b": "b", "i": "biu", "u": "biu", "c": "biufc"}.get(dtype.kind, "biuf")
        if array.size == 0 or array.dtype.kind in kinds:
            try:
                array = np.array(value, dtype)
            except OverflowError as cause:
                raise DTypeError(f"`{name}` must be {declared}: {cause}") from cause
    return plain(array), None


def as_output(name: str, value: object, _declared: str | None) -> tuple[np.ndarray, np.ndarray | None]:
    target = view(name, value, written=True)
    if not target.flags.writeable:
        raise ArgumentError(f"the program writes to `{name}`, but the argument is read-only")
    staged = plain(target)
    return staged, None if staged is target else target
