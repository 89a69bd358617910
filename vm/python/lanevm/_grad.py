"""`grad`: the gradient of a function, traced as by `jit`."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ._errors import ArgumentError, DTypeError, ShapeError
from ._jit import jit, map_leaves, operand
from ._settings import Engine
from ._tracer import Tracer, derive, spell


def grad(
    function: Callable[..., Any],
    /,
    argnums: int | Sequence[int] = 0,
    *,
    threads: int | None = None,
    engine: Engine = "auto",
    timeout: float | None = None,
) -> Callable[..., Any]:
    """The gradient of a function that returns one float, traced as by `jit`.

    It is taken by the positional argument `argnums`, which may be a tuple, list or dict of arrays, and has that form.
    A sequence of positions gives a tuple of gradients.
    """
    if not callable(function):
        raise ArgumentError(f"only a function has a gradient, not a {type(function).__name__}")
    positions = list(argnums) if isinstance(argnums, Sequence) else [argnums]
    if not all(isinstance(position, int) for position in positions):
        raise ArgumentError(f"`argnums` must be an integer or a sequence of them, not {argnums!r}")
    gradient = functools.partial(trace_gradient, function, tuple(positions), isinstance(argnums, Sequence))
    return jit(gradient, threads=threads, engine=engine, timeout=timeout)


def trace_gradient(
    function: Callable[..., Any], positions: tuple[int, ...], several: bool, /, *args: object, **keywords: object
) -> object:
    """Pickles name this function, so it stays where it is."""

    def variable(leaf: object) -> Tracer:
        if not isinstance(leaf, Tracer) and operand(leaf) is None:
            raise DTypeError(f"a gradient is taken by floats, not by {leaf!r}")
        # A name of its own tells it from other uses of the same value.
        return derive(spell(leaf))

    if not all(-len(args) <= position < len(args) for position in positions):
        raise ArgumentError(f"`argnums` is {list(positions)}, but there are {len(args)} positional arguments")
    variables = {position % len(args): map_leaves(variable, args[position]) for position in positions}
    names = [map_leaves(spell, variables[position % len(args)]) for position in positions]
    value = function(*(variables.get(position, own) for position, own in enumerate(args)), **keywords)
    if not isinstance(value, Tracer | float | np.floating):
        raise ShapeError(f"a gradient needs a function that returns one float, not a {type(value).__name__}")
    listed: list[str] = []
    map_leaves(listed.append, names)
    together = derive(f"grad({spell(value)}, [{', '.join(listed)}])")
    gradients = map_leaves(lambda name: derive(f"{spell(together)}[{listed.index(name)}]"), names)
    return tuple(gradients) if several else gradients[0]
