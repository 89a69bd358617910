"""Calls of the functions of NumPy, SciPy and `math`. Each is known by its identity, and never by its name alone."""

import enum
import functools
import sys
import types
from collections.abc import Callable

import numpy as np

from .._native import Tracer
from . import objects
from .context import Object, apply, current, refuse
from .values import is_immutable, is_stand_in, is_supported, needs_value, rank_of, settled, table, zero_rank

MODULES = (
    "numpy",
    "numpy.linalg",
    "numpy.fft",
    "numpy.lib.stride_tricks",
    "numpy.lib.array_utils",
    "math",
    "cmath",
    "scipy.special",
)

SHARED_WITH_NUMPY = [
    "scipy.linalg.norm",
    *(f"scipy.fft.{name}" for name in ("fft", "ifft", "rfft", "irfft", "fft2", "ifft2")),
]

# NumPy's functions that reach outside, or that change the arrays which they get.
IMPURE = frozenset(
    """save savez savez_compressed savetxt load loadtxt genfromtxt fromfile fromregex frombuffer from_dlpack info show_config
    show_runtime geterr seterrcall geterrcall setbufsize set_printoptions get_printoptions printoptions test
    frompyfunc array2string array_repr array_str""".split()  # noqa: SIM905
)

# The classes among them that are called like functions.
CLASSES = ("errstate", "ndindex", "ndenumerate", "finfo", "iinfo", "vectorize")

# These go to the builder even without a stand-in, since their results may be large.
CREATORS = frozenset(f"numpy.{name}" for name in "zeros ones empty full arange linspace eye identity tri".split())  # noqa: SIM905

# What a function that is not traced may get as it is. A function is not among them, since it would then run unguarded.
FIXED = (types.ModuleType, type, enum.Enum)

MODELS: dict[str, Callable[..., Object]] = {}


def path_of(value: Object) -> str | None:
    name = getattr(value, "__name__", None) if callable(value) else None
    if type(name) is not str or name in IMPURE or (isinstance(value, type) and name not in CLASSES):
        return None
    home = value.__globals__.get("__name__") if type(value) is types.FunctionType else None
    for module in (home,) if home and home.startswith("numpy.polynomial.") else MODULES:
        if getattr(sys.modules.get(module), "__dict__", {}).get(name) is value and (home or module).startswith(
            module[:4]
        ):
            return f"{module}.{name}"
    paths = (path.rpartition(".") for path in SHARED_WITH_NUMPY if path.endswith("." + name))
    return next(
        (f"{module}.{name}" for module, _, _ in paths if getattr(sys.modules.get(module), name, None) is value), None
    )


def model(value: Object) -> "Library | None":
    kind = type(value)
    is_candidate = (
        kind in (np.ufunc, type(np.sum), types.FunctionType, types.BuiltinFunctionType)
        or issubclass(kind, type)
        or kind.__module__ == "uarray"
    )
    return library(value, path) if is_candidate and (path := path_of(value)) else None


@functools.cache
def library(real: Object, path: str) -> "Library":
    return Library(real, path)


def leaves(values: Object) -> list[Object]:
    is_nest = lambda own: issubclass(type(own), tuple) or type(own) is list
    return [leaf for own in values for leaf in (leaves(own) if is_nest(own) else [own])]


def real(value: Object) -> Object:
    """`value` for a function that is not traced. A number's stand-in is known in the next attempt."""
    kind = type(value)
    if kind in (tuple, list):
        return kind(map(real, value))
    if is_stand_in(value):
        needs_value(value, "this call", "spell it with other functions")
    outside = current().outside
    if id(value) in outside.nodes and isinstance(outside.guards.values[node := outside.nodes[id(value)]], FIXED):
        return outside.guards.same_object(node)
    if kind is objects.Opaque:
        objects.Opaque.refuse(value)
    if kind in (objects.Instance, objects.Module, objects.Numbers):
        refuse("this call takes only arrays and numbers here")
    return value


def adopted(value: Object) -> Object:
    """What a function that is not traced has given, with a stand-in for each array, which the traced code may change."""
    if type(value) is list or issubclass(type(value), tuple):
        return getattr(type(value), "_make", type(value))(map(adopted, value))
    if type(value) is np.ndarray:
        if value.dtype.kind in "mM":
            refuse("dates and times are not supported; pass them as numbers")
        current().has_constants = True
        return value if current().strategy.knows_constants or not is_supported(value.dtype) else zero_rank(table(value))
    if not (is_stand_in(value) or is_immutable(value) or type(value) is slice):
        refuse(f"this call gives a {type(value).__name__}, which is not supported; spell it with arrays")
    return value


def built(kind: str, name: str, /, *args: Object, **keywords: Object) -> Object:
    if type(keywords.get("dtype")) is str:
        keywords["dtype"] = np.dtype(keywords["dtype"])
    result, raising = apply(kind, name, *args, **keywords), current().raising
    result = settled(result) if current().tests_truths else result
    return raising.tested(name, args, result) if raising else result


def is_traced(args: Object, keywords: dict[str, Object]) -> bool:
    return any(is_stand_in(own) or type(own) is objects.Numbers for own in leaves((*args, *keywords.values())))


def create(path: str, function: Object, /, *args: Object, **keywords: Object) -> Object:
    if is_traced(args, keywords):
        return built("function", path, *args, **keywords)
    current().has_constants = True
    return (function if current().strategy.knows_constants else functools.partial(built, "function", path))(
        *args, **keywords
    )


class Library:
    __constant__ = True

    def __init__(self, real: Object, path: str) -> None:
        self.real, self.path = real, path

    def __call__(self, /, *args: Object, **keywords: Object) -> Object:
        keywords = {name: own for name, own in keywords.items() if own is not np._NoValue}  # type: ignore[attr-defined]
        if self.path in MODELS:
            return MODELS[self.path](self, *args, **keywords)
        if type(self.real) is np.ufunc:
            return MODELS["ufunc"](self, *args, **keywords)
        return self.plain(*args, **keywords)

    def plain(self, /, *args: Object, **keywords: Object) -> Object:
        """By the builder if that has the function. Otherwise by the function itself, on constants or else traced."""
        if self.path in CREATORS:
            return create(self.path, self.real, *args, **keywords)
        if not is_traced(args, keywords):
            return self.untraced(*args, **keywords)
        if current().gradients and Tracer.knows(twin := self.path.replace("math.", "numpy.", 1)):
            # No gradient passes a number of Python's.
            return built("function", twin, *args, **keywords)
        if Tracer.knows(self.path):
            return built("function", self.path, *args, **keywords)
        trace, written = current(), getattr(self.real, "__wrapped__", self.real)
        outer, trace.within = trace.within, trace.within or self.path.removeprefix("numpy.")
        try:
            numbers = [own for own in leaves((*args, *keywords.values())) if is_stand_in(own)]
            if type(written) is not types.FunctionType or all(
                rank_of(own) == 0 and Tracer.want(own)[0] for own in numbers
            ):
                return self.untraced(*args, **keywords)
            return trace.outside.function(written)(*args, **keywords)
        except (TypeError, AttributeError, NameError):
            refuse("")
        finally:
            trace.within = outer

    def untraced(self, /, *args: Object, **keywords: Object) -> Object:
        with np.errstate(all="raise" if current().raising else "ignore"):
            return adopted(self.real(*real(args), **{key: real(own) for key, own in keywords.items()}))

    def __getattr__(self, name: str) -> Object:
        member = getattr(self.real, name)
        if type(self.real) is np.ufunc and callable(member):
            return library(member, f"{self.path}.{name}")
        return member if is_immutable(member) else refuse(f"`{self.path}.{name}` is not supported")

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return type(self.real)
