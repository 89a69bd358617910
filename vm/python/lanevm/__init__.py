"""LaneVM runs NumPy expressions, traced functions, kernels and ONNX models as vectorised, threaded native code.

>>> import numpy as np
>>> evaluate("2*a + abs(b)", a=np.arange(3), b=-1)
array([1, 3, 5])
"""

import importlib
from typing import TYPE_CHECKING

from . import _native
from ._errors import (
    ArgumentError,
    AssertError,
    CancelledError,
    DTypeError,
    Error,
    FileError,
    OutOfMemoryError,
    OutOfRangeError,
    ProgramError,
    ShapeError,
    TimedOutError,
    TraceError,
    UnsupportedError,
)
from ._kernel import Kernel, Model, assemble, evaluate, load
from ._settings import set_limits

if TYPE_CHECKING:
    from . import onnx_backend as onnx_backend
    from ._jit import grad, jacobian, jit, prange, value_and_grad
    from ._signature import Parameter

__version__ = _native.VERSION

__all__ = [
    "ArgumentError",
    "AssertError",
    "CancelledError",
    "DTypeError",
    "Error",
    "FileError",
    "Kernel",
    "Model",
    "OutOfMemoryError",
    "OutOfRangeError",
    "Parameter",
    "ProgramError",
    "ShapeError",
    "TimedOutError",
    "TraceError",
    "UnsupportedError",
    "assemble",
    "evaluate",
    "grad",
    "jacobian",
    "jit",
    "load",
    "prange",
    "set_limits",
    "value_and_grad",
]

# Pickles and tracebacks then name these where they will stay.
for _class in (Error, *Error.__subclasses__()):
    _class.__module__ = __name__

# The module of each name that is loaded on first use.
_DEFERRED = dict.fromkeys(["grad", "jacobian", "jit", "prange", "value_and_grad"], "._jit") | {
    "Parameter": "._signature"
}


def __getattr__(name: str) -> object:
    # It needs the onnx package, which nothing else does.
    if name == "onnx_backend":
        return importlib.import_module(".onnx_backend", __name__)
    if name not in _DEFERRED:
        raise AttributeError(f"module 'lanevm' has no attribute {name!r}")
    return globals().setdefault(name, getattr(importlib.import_module(_DEFERRED[name], __name__), name))


def __dir__() -> list[str]:
    return sorted({*globals(), *_DEFERRED})
