"""Wrappers that other libraries put around a Python function: Numba's, NumPy's, `functools`' and LaneVM's own."""

import functools
import types

import numpy as np

from .._native import Dispatcher
from . import written
from .context import Object, current, numpy, refuse
from .functions import Function, boxed
from .library import MODELS, real
from .values import dtype_of, rank_of


def python_function(node: int, *path: str, is_numba: bool = False) -> Function | None:
    guards = current().outside.guards
    for name in path:
        node = guards.attribute(node, name)
    return (
        Function(guards.values[node], node, is_numba=is_numba)
        if type(guards.values[node]) is types.FunctionType
        else None
    )


def elementwise(function: Object, args: tuple[Object, ...], dtype: Object) -> Object:
    arrays = [
        own if rank_of(own) is not None else current().outside.constant(np.asarray, "asarray")(own) for own in args
    ]
    return current().outside.constant(written.elementwise, "elementwise")(function, arrays, dtype)


def numba_function(node: int) -> Object:
    """What `numba.njit` has made. If that was given signatures, it casts its numbers to theirs."""
    outside = current().outside
    function, dispatcher = python_function(node, "py_func", is_numba=True), outside.guards.same_object(node)
    outside.strategy.has_numba = True
    if function is None or getattr(dispatcher, "locals", None):
        return None
    if getattr(dispatcher, "_can_compile", True):
        return function

    def suits(value: Object, kind: Object) -> bool:
        return not hasattr(kind, "ndim") or (rank_of(value), dtype_of(value).name) == (kind.ndim, str(kind.dtype))

    def cast(value: Object, kind: Object) -> Object:
        dtype = getattr(np, str(kind), None) if rank_of(value) == 0 else None
        number = value if dtype is None else numpy("astype", value, dtype)
        return boxed(number) if dtype in (np.int64, np.float64) else number

    def call(*args: Object) -> Object:
        signatures = [
            own
            for own in dispatcher.nopython_signatures
            if len(own.args) == len(args) and all(map(suits, args, own.args))
        ]
        exact = [
            own
            for own in signatures
            if all(rank_of(each) or dtype_of(each).name == str(kind) for each, kind in zip(args, own.args, strict=True))
        ]
        if len(exact or signatures) != 1:
            refuse(f"no one signature of `{dispatcher.__name__}` suits these arguments; cast them")
        (signature,) = exact or signatures
        return boxed(cast(function(*map(cast, args, signature.args)), signature.return_type))

    return call


def numba_ufunc(node: int) -> Object:
    """What `numba.vectorize` has made. It casts its operands as its loop for their types has them."""
    outside = current().outside
    ufunc, function = outside.guards.same_object(node), python_function(node, "_dispatcher", "py_func", is_numba=True)

    def call(*args: Object, **keywords: Object) -> Object:
        if keywords or len(args) != ufunc.nin:
            refuse(f"`{ufunc.__name__}` takes only its operands here; assign its result")
        if not ufunc._frozen:
            return elementwise(function, args, None)
        kinds = [
            own.__class__
            if isinstance(own, int | float | complex) and not isinstance(own, np.generic)
            else dtype_of(own)
            for own in args
        ]
        *types, result = ufunc.ufunc.resolve_dtypes((*(np.dtype(bool) if own is bool else own for own in kinds), None))
        asarray = outside.constant(np.asarray, "asarray")
        return elementwise(function, tuple(map(asarray, args, types)), result)

    return function and call


def vectorized(function: Object, otypes: Object = None, **options: Object) -> Object:
    """`np.vectorize`."""

    def call(*args: Object, **keywords: Object) -> Object:
        if keywords or options.get("signature") or options.get("excluded") or len(otypes or "d") > 1:
            refuse("np.vectorize is supported only for plain operands and one result; write the loop")
        return current().outside.constant(written.vectorized, "vectorize")(
            function, args, otypes and np.dtype(otypes[0])
        )

    return call


MODELS["numpy.vectorize"] = lambda _, *args, **keywords: vectorized(*args, **keywords)


def cached(node: int) -> Object:
    """A function of `functools.cache`. Its cache is outside state, so each call asks the real one."""
    outside = current().outside
    function = outside.guards.same_object(node)

    def call(*args: Object, **keywords: Object) -> Object:
        question: Object = functools.partial(function, *real(args), **{key: real(own) for key, own in keywords.items()})
        question = outside.answers.setdefault((node, repr((question.args, question.keywords))), question)
        return outside.value(outside.guards.call(question), function.__name__)

    return call


def logger(node: int) -> Object:
    """Its methods do nothing, for as long as their levels are off."""
    guards = current().outside.guards

    def method(name: str, level: int) -> Object:
        def log(*_: Object, **__: Object) -> None:
            is_on = guards.call(guards.values[node].__class__.isEnabledFor, node, guards.fixed(level))
            if guards.same_object(is_on):
                refuse(f"`{name}` of a logger has an effect that a kernel cannot have; log outside", late=True)

        return log

    return types.SimpleNamespace(
        **{name: method(name, 10 * level) for level, name in enumerate(("debug", "info", "warning", "error"), 1)}
    )


class Wrapped:
    """Calls `model`, and has the attributes of the value of `node`."""

    __constant__ = True

    def __init__(self, model: Object, node: int) -> None:
        self.model_, self.node_ = model, node

    def __call__(self, /, *args: Object, **keywords: Object) -> Object:
        return self.model_(*args, **keywords)

    def __getattr__(self, name: str) -> Object:
        return current().outside.attribute(self.node_, name)


def wrapper(node: int) -> Object:
    """What the function gets for the value of `node`, if that is such a wrapper."""
    found = model(node)
    return Wrapped(found, node) if type(found) is types.FunctionType else found


def model(node: int) -> Object:
    kind = type(current().outside.guards.values[node])
    if issubclass(kind, Dispatcher):
        return current().outside.attribute(node, "__wrapped__")
    if kind.__module__.startswith("numba."):
        if kind.__name__ == "DUFunc":
            return numba_ufunc(node)
        if kind.__module__.startswith("numba.core.types") and hasattr(
            np, name := str(current().outside.guards.same_object(node))
        ):
            return getattr(np, name)
        return numba_function(node)
    if kind.__module__ == "logging" and hasattr(kind, "isEnabledFor"):
        return logger(node)
    if kind is np.vectorize:
        function, otypes, *others = (
            current().outside.attribute(node, name) for name in ("pyfunc", "otypes", "signature", "excluded")
        )
        return vectorized(function, otypes, signature=any(others))
    return cached(node) if kind is functools._lru_cache_wrapper else None
