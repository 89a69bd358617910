"""A case's function as Numba compiles it: with its package's options, but for one thread and with no cache on disk."""

from types import FunctionType, ModuleType
from typing import Any

import numba
from numba.extending import is_jitted

from .case import Arguments, Case, Function


def twin(case: Case) -> Function:
    """A new dispatcher, whose first call compiles the function and its helpers."""
    if is_jitted(case.published) or case.published is case.function:
        return compiled(case.published)
    # The others are generalised ufuncs, in which a division by zero raises nothing.
    return numba.njit(with_new_helpers(case.function), error_model="numpy")


def twin_arguments(arguments: Arguments) -> Arguments:
    """Numba takes a function as an argument only if that is compiled too."""
    return tuple(compiled(x) if isinstance(x, FunctionType) else x for x in arguments)


def compiled(function: Any) -> Function:  # noqa: ANN401 (a function or a dispatcher)
    options = getattr(function, "targetoptions", {})
    kept = {name: value for name, value in options.items() if name not in ("nopython", "parallel")}
    return numba.njit(with_new_helpers(getattr(function, "py_func", function)), **kept)


def with_new_helpers(function: Function) -> Function:
    """A copy of the function, in whose globals each helper from its own package is a new dispatcher."""
    package, names = function.__module__.split(".")[0], function.__code__.co_names

    def renewed(scope: dict[str, Any], enter_modules: bool) -> dict[str, Any]:
        scope = dict(scope)
        for name in scope.keys() & names:
            value = scope[name]
            if is_jitted(value) or (isinstance(value, FunctionType) and value.__module__ == function.__module__):
                scope[name] = compiled(value)
            elif enter_modules and isinstance(value, ModuleType) and value.__name__.startswith(f"{package}."):
                scope[name] = ModuleType(value.__name__)
                vars(scope[name]).update(renewed(vars(value), False))
        return scope

    scope = renewed(function.__globals__, True)
    return FunctionType(function.__code__, scope, function.__name__, function.__defaults__, function.__closure__)
