"""What a kernel or a model takes and gives."""

import dataclasses
from typing import Literal

import numpy as np

from . import _native
from ._arrays import dtype_named
from ._errors import ArgumentError, ShapeError


@dataclasses.dataclass(frozen=True)
class Parameter:
    """One entry of a kernel's signature."""

    name: str
    role: Literal["param", "in", "inout", "out"]
    dtype: np.dtype | None
    """None for an output of a model that compiles only for given inputs."""
    shape: tuple[int | str, ...] | None
    """Each length: a number, a formula such as "n" or "h-2", or "?" if only a call finds it. None if the rank is open."""
    default: np.generic | None


# Pickles then name it where it will stay.
Parameter.__module__ = "lanevm"


def parameter(row: "_native._Row") -> Parameter:
    name, role, dtype, sizes, default = row
    shape = None if sizes is None else tuple(int(size) if size.isdecimal() else size for size in sizes)
    return Parameter(name, role, dtype_named(dtype), shape, None if default is None else default.flat[0])


def of_kernel(kernel: _native.Runner) -> tuple[Parameter, ...]:
    return tuple(map(parameter, kernel._signature()))


def of_model(model: _native.Runner) -> tuple[Parameter, ...]:
    inputs, names = model._declared()
    try:
        rows = [row for row in model._signature() if row[1] == "out"]
        named = zip(rows, dict.fromkeys(names), strict=True)
        outputs = [dataclasses.replace(parameter(row), name=name) for row, name in named]
    except (ArgumentError, ShapeError):
        outputs = [Parameter(name, "out", None, None, None) for name in names]
    seed = [Parameter(name, "param", np.dtype(np.uint64), (), None) for name in [model._seed()] if name]
    return (*map(parameter, inputs), *outputs, *seed)
