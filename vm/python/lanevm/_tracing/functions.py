"""Calls of Python functions in a trace. Each sees its globals, its closure and its defaults only through guards."""

import builtins
import dis
import functools
import inspect
import itertools
from types import CellType, CodeType, FunctionType, MethodType

import numpy as np

from .._native import Tracer
from . import classes, mutation, packing
from .context import Object, apply, current, here, refuse, restart
from .errors import titled
from .guards import MISSING
from .outline import Outlined, outlined
from .rewrite import CONTROL
from .source import codes_in
from .values import is_immutable, is_stand_in, rank_of

UNBOUND = object()


class Namespace(dict[str, Object]):
    """The globals of traced code. It stays empty, so that Python asks it for each name, and an assignment shows."""

    def __init__(self, real: dict[str, Object], called: frozenset[str]) -> None:
        super().__init__(__builtins__={"__import__": self.imported, "__build_class__": self.no_class})
        self.real, self.called = real, called
        self.known: dict[str, Object] = {CONTROL: current().control}
        current().outside.effects.forbid(self, "it assigns a global variable; return the value instead")

    def __missing__(self, name: str) -> Object:
        if name not in self.known:
            outside = current().outside
            for scope in (self.real, vars(builtins)):
                value = outside.value(outside.guards.item(outside.guards.fixed(scope), name), name)
                if value is not MISSING:
                    break
            else:
                raise KeyError(name)
            self.known[name] = classes.model(value) if name in self.called and type(value) is type else value
        return self.known[name]

    def imported(self, name: str, _globals: Object, _locals: Object, members: Object, level: int) -> Object:
        return current().outside.constant(__import__(name, self.real, None, members, level), name)

    def no_class(self, *_: Object, **__: Object) -> None:
        refuse("a class cannot be defined while a function is traced; define it outside")


def only_called(code: CodeType) -> frozenset[str]:
    """The classes such as `float` that `code` uses only to call them. Without source, no other call of one is modelled."""
    uses: dict[str, bool] = {}
    pending = [code]
    while pending:
        pending += codes_in(own := pending.pop())
        if not classes.NAMES.isdisjoint(own.co_names):
            for load in (each for each in dis.get_instructions(own) if each.opname == "LOAD_GLOBAL"):
                uses[load.argval] = uses.get(load.argval, True) and "NULL" in load.argrepr
    return frozenset(name for name, is_called in uses.items() if is_called)


@functools.lru_cache(maxsize=256)
def identity_tests(code: CodeType) -> tuple[object, ...]:
    """For each `is` that is not with `None`: the constant on its right, or else `...`."""
    pairs = itertools.pairwise(dis.get_instructions(code) if dis.opmap["IS_OP"] in code.co_code[::2] else ())
    right = [before.argval if before.opname == "LOAD_CONST" else ... for before, own in pairs if own.opname == "IS_OP"]
    return *(own for own in right if own is not None), *(
        own for inner in codes_in(code) for own in identity_tests(inner)
    )


class Unknown:
    """Takes the place of a stand-in in the message of an exception."""

    def same(self, *_: Object, **__: Object) -> "Unknown":
        return self

    __getattr__ = __getitem__ = __call__ = __add__ = __radd__ = __sub__ = __rsub__ = __mul__ = __rmul__ = same

    def __format__(self, _: str = "") -> str:
        return "..."

    __repr__ = __format__


class Activation:
    """One call of an outlined function. The builder keeps its variables, and lends them to each piece through cells."""

    def __init__(self, function: FunctionType, parts: Outlined) -> None:
        self.namespace, self.parts = function.__globals__, parts
        self.outer = dict(zip(function.__code__.co_freevars, function.__closure__ or (), strict=True))
        self.region, self.births = Tracer.region(), len(current().births)
        self.cells = {name: CellType() for name in parts.captured}
        current().variable_cells.update((id(cell), cell) for cell in self.cells.values())

    def prepared(self, number: int, values: list[Object]) -> tuple[FunctionType, dict[str, CellType]]:
        piece = self.parts.pieces[number]
        cells = {name: self.cells.get(name) or self.outer.get(name) or CellType() for name in piece.code.co_freevars}
        for name, value in zip(piece.given, values, strict=True):
            cell = self.cells.get(name) or cells.get(name) or CellType()
            cell.cell_contents = value
            if value is UNBOUND:
                del cell.cell_contents
        return FunctionType(piece.code, self.namespace, None, None, tuple(cells.values())), cells

    def run(self, number: int, values: list[Object]) -> list[Object]:
        piece, (function, cells) = self.parts.pieces[number], self.prepared(number, values)

        def results() -> list[Object]:
            value = function()
            if piece.written is None:
                return [value]
            return [(*mutation.contents(cells[name]), UNBOUND)[0] for name in piece.written]

        try:
            found = mutation.watched(
                results, [*values, *(self.outer[name] for name in cells if name in self.outer)], piece.code
            )
        except Exception as error:
            if piece.attempt is not None:
                restart(piece.attempt, titled(error))
            raise
        if number in self.parts.returns and Tracer.region() != self.region:
            return [packing.packed(found[0], packing.born_since(self.births))]
        return found  # type: ignore[no-any-return]

    def message(self, number: int, values: list[Object]) -> str:
        def hidden(value: Object) -> Object:
            return value if value is UNBOUND or is_immutable(value) else Unknown()

        function, _ = self.prepared(number, [*map(hidden, values)])
        trace = current()
        trace.is_quoting = True
        try:
            function()
        except Exception as error:  # noqa: BLE001
            if error.__traceback__ and (last := error.__traceback__.tb_next) and not last.tb_next:
                frame = last.tb_frame
                if dis.opname[frame.f_code.co_code[last.tb_lasti]] == "RAISE_VARARGS":
                    return trace.blame(error)[0]
        finally:
            trace.is_quoting = False
            self.prepared(number, values)
        return "the function raises an exception"


class Function:
    """A Python function, from outside at `node` or else defined by the traced code."""

    __slots__ = ("function", "is_numba", "node", "real")

    def __init__(self, function: FunctionType, node: int | None, *, is_numba: bool = False) -> None:
        own = function if node is None else None
        for name, value in (("real", function), ("node", node), ("is_numba", is_numba), ("function", own)):
            object.__setattr__(self, name, value)

    def guarded(self, *, has_source: bool) -> FunctionType:
        """The same code, with stand-ins for all that it can reach."""
        outside, real = current().outside, self.real
        guards, code = outside.guards, real.__code__
        if not guards.is_fixed(self.node):
            guards.same_type(self.node)
            guards.same_object(guards.attribute(self.node, "__globals__"))
        guards.same_object(guards.attribute(self.node, "__code__"))
        cells = []
        for position, name in enumerate(code.co_freevars):
            cell = guards.item(guards.attribute(self.node, "__closure__"), position)
            cells.append(outside.cell(guards.attribute(cell, "cell_contents"), name))
        namespace = Namespace(real.__globals__, frozenset() if has_source else only_called(code))
        function = FunctionType(code, namespace, real.__name__, None, tuple(cells))
        for name in ("__defaults__", "__kwdefaults__"):
            if getattr(real, name):
                setattr(function, name, outside.value(guards.attribute(self.node, name), "default"))
        object.__setattr__(self, "function", function)
        return function

    def __call__(self, /, *args: Object, **keywords: Object) -> Object:
        trace, code = current(), self.real.__code__
        namespace = getattr(self.real.__globals__, "real", self.real.__globals__)
        unrolls = trace.strategy.unrolls_while or trace.gradients > 0
        parts = outlined(code, namespace, trace.strategy.left_to_python, unrolls=unrolls)
        function = self.function or self.guarded(has_source=parts is not None)
        was_numba, trace.is_numba = trace.is_numba, trace.is_numba or self.is_numba
        try:
            if parts is None:
                compared = identity_tests(code)
                trace.outside.tests_identity |= bool(compared)
                trace.tests_truths |= any(type(own) is bool for own in compared)
                if ... in compared and any(
                    rank_of(own) == 0 and Tracer.want(own)[0] for own in filter(is_stand_in, args)
                ):
                    refuse("`is` of a number needs its value, in a function without source; compare with `==`")
                result = function(*args, **keywords)
            else:
                binder = FunctionType(parts.binder, {}, None, function.__defaults__)
                binder.__kwdefaults__, binder.__qualname__ = function.__kwdefaults__, self.real.__qualname__
                values = binder(*args, **keywords)
                if values and type(values[-1]) is dict and code.co_flags & inspect.CO_VARKEYWORDS:
                    mutation.note_birth(values[-1])
                result = Tracer.call(here(), parts.outline, Activation(function, parts), values)
                result = packing.unpacked(result)
        finally:
            trace.is_numba = was_numba
        return boxed(result) if self.is_numba and not was_numba else result

    def __get__(self, instance: Object, _: Object = None) -> Object:
        return self if instance is None else MethodType(self, instance)

    def __getattr__(self, name: str) -> Object:
        if name == "py_func" and self.is_numba:
            return Function(self.real, self.node)
        return getattr(self.real, name) if self.node is None else current().outside.attribute(self.node, name)

    def __setattr__(self, name: str, value: Object) -> None:
        if self.node is not None:
            refuse(f"it sets the attribute `{name}` of a function; return the value instead")
        setattr(self.real, name, value)

    def __contents__(self) -> list[Object]:
        return [self.real, *vars(self.real).values()] if self.node is None else []

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return FunctionType


def boxed(result: Object) -> Object:
    """Numba gives its numbers to Python as Python's own."""
    if type(result) is tuple:
        return tuple(map(boxed, result))
    if is_stand_in(result):
        return apply("method", "item", result) if rank_of(result) == 0 else result
    return result.item() if issubclass(type(result), np.generic) else result
