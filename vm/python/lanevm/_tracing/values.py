"""The stand-ins for numbers and arrays. Every protocol of Python's either reaches the builder or ends the trace."""

import enum
import operator
import re
from collections.abc import Callable, Iterator
from types import ModuleType
from typing import NoReturn

import numpy as np

from .._native import Handle, Tracer
from .context import ACTIVE, Object, apply, current, here, numpy, refuse, restart

PYTHON_NUMBERS = {"b": bool, "i": int, "u": int, "f": float, "c": complex}
NUMBERS = frozenset([*PYTHON_NUMBERS.values(), *(np.dtype(code).type for code in "?bBhHiIlLqQefdFD")])
IMMUTABLE = (
    str,
    bytes,
    range,
    frozenset,
    int,
    float,
    complex,
    type,
    np.generic,
    np.dtype,
    np.finfo,
    np.iinfo,
    enum.Enum,
)

BINARY = {
    "add": "+", "sub": "-", "mul": "*", "truediv": "/", "floordiv": "//", "mod": "%", "pow": "**", "matmul": "@",
    "and": "&", "or": "|", "xor": "^", "lshift": "<<", "rshift": ">>",
}  # fmt: skip
COMPARISONS = {"eq": "==", "ne": "!=", "lt": "<", "le": "<=", "gt": ">", "ge": ">="}

ATTRIBUTES = frozenset(["T", "mT", "real", "imag", "shape", "size", "itemsize", "nbytes"])

NO_SOURCE = (
    "use np.where or np.sort. Python itself cannot branch on data, as it would in `sorted`, a generator, a comprehension's `if`, "
    "a `match`, a `try` that catches something, or a function that has `nonlocal` inside it or whose source is in no file"
)


def is_stand_in(value: object) -> bool:
    """`isinstance` would ask what the value stands for."""
    return issubclass(type(value), Handle)


def is_immutable(value: object) -> bool:
    kind = type(value)
    return (
        value is None
        or value is ...
        or issubclass(kind, (*IMMUTABLE, re.Pattern, ModuleType))
        or hasattr(kind, "__constant__")
        or value is np._NoValue  # type: ignore[attr-defined]
    )


def is_supported(dtype: np.dtype) -> bool:
    return dtype.type in NUMBERS or dtype.name == "bfloat16"


def rank_of(value: Object) -> int | None:
    """`None` if it is no number or array, or if that depends on data."""
    if is_stand_in(value):
        return (Tracer.describe(value) or (None,))[0]
    return value.ndim if type(value) is np.ndarray else 0 if type(value) in NUMBERS else None


def dtype_of(value: Object) -> np.dtype:
    if not is_stand_in(value):
        return np.asarray(value).dtype if type(value) in NUMBERS else dtype_of(numpy("asarray", value))
    dtype = (Tracer.describe(value) or (None, None))[1]
    return refuse("the type of this value depends on data; assign it to a variable first") if dtype is None else dtype


def classes_of(value: Handle) -> list[type]:
    """The classes that what `value` stands for may have."""
    description = Tracer.describe(value)
    if description is None and Tracer.range(value) is not None:
        return [range]
    if type(value) is ZeroRank or (description and description[0]):
        return [np.ndarray]
    dtype, is_python = dtype_of(value), description and description[2]
    return [PYTHON_NUMBERS.get(dtype.kind, float)] * (is_python is not False) + [dtype.type] * (is_python is not True)


def class_answer(value: Handle, question: Callable[[type], Object]) -> Object:
    first, *others = map(question, classes_of(value))
    if first != question(int) and not rank_of(value) or others and others[0] != first:
        Tracer.show_class(value)
    if others and others[0] != first:
        refuse("whether this number is Python's or NumPy's depends on data; convert it with float() or int()")
    return first


def table(value: np.ndarray | np.generic) -> Object:
    """The stand-in for a copy of `value`."""
    if not is_supported(value.dtype):
        refuse(f"the dtype {value.dtype} is not supported; use numbers")
    if value.dtype.kind == "c":
        return Tracer.pair(table(value.real), table(value.imag))
    return Tracer.table(dtype := value.dtype.newbyteorder("="), value.shape, np.asarray(value, dtype).tobytes())


def zero_rank(value: Object) -> Object:
    """`value` as an array, if it is a number."""
    if rank_of(value) != 0 or type(value) is ZeroRank:
        return value
    return element_view(None, value if is_stand_in(value) else table(np.asarray(value)))


def needs_value(value: Handle, use: str, advice: str) -> NoReturn:
    """Ends this attempt. If `value` follows from lengths, numbers and loop indices alone, it is known in the next."""
    can_be_known, loop = Tracer.want(value)
    current().has_wanted |= can_be_known
    restart(loop, f"{use} needs a value, which depends on data here; {advice}")


def wrapping(value: Object, dtype: np.dtype) -> Object:
    """`value` on its way to `dtype`. NumPy casts floats to small integers through larger ones, so those wrap."""
    if dtype.kind not in "iu" or dtype.itemsize + (dtype.kind == "i") > 4 or not is_stand_in(value):
        return value
    own = (Tracer.describe(value) or (0, None))[1]
    return numpy("astype", value, np.int32 if dtype.itemsize < 4 else np.int64) if own and own.kind == "f" else value


def settled(result: Object) -> Object:
    """For code without source that has `is True`, which no stand-in can answer."""
    if type(result) is Traced and (Tracer.describe(result) or (0, None))[1:] in ((np.bool_, True), (np.bool_, None)):
        needs_value(result, "`is True` or `is False`, in a function without source,", "leave out the `is`")
    return result


def as_numba(one: Object, other: Object) -> tuple[Object, Object]:
    """The operands as Numba has them: its integers compute in 64 bits, and Python's floats are not weak there."""
    if not all(
        type(own) in NUMBERS or (is_stand_in(own) and (Tracer.describe(own) or (0, None))[1]) for own in (one, other)
    ):
        return one, other
    types, are_numbers = (dtype_of(one), dtype_of(other)), not rank_of(one) and not rank_of(other)
    kinds = {own.kind for own in types}
    if are_numbers and kinds <= {"i", "u"} and min(own.itemsize for own in types) < 8:
        wide: type = np.uint64 if kinds == {"u"} else np.int64
    elif (are_numbers or kinds == {"f"}) and np.float32 in types and np.result_type(*types) == np.float64:
        wide = np.float64
    else:
        return one, other
    one, other = (own if rank_of(own) else numpy("astype", own, wide) for own in (one, other))
    return one, other


def operate(kind: str, symbol: str, one: Object, other: Object) -> Object:
    trace = current()
    if not (is_stand_in(one) and is_stand_in(other)):
        own, plain = (one, other) if is_stand_in(one) else (other, one)
        if type(plain) not in NUMBERS and type(plain) is not np.ndarray and type(own) is Traced and rank_of(own) == 0:
            # Python then repeats a list, finds the two unequal, or asks the other operand.
            return NotImplemented
    if trace.is_numba and symbol not in COMPARISONS.values():
        one, other = as_numba(one, other)
    if trace.tests_truths and symbol in COMPARISONS.values():
        return settled(apply(kind, symbol, one, other))
    if not trace.raising:
        return Tracer.apply(trace.places.here(), kind, symbol, (one, other))
    operands = numpy("copy", one) if kind == "update" else one, other
    return trace.raising.tested(symbol, operands, apply(kind, symbol, one, other))


def subscript(key: Object) -> Object:
    if type(key) is tuple:
        return tuple(map(subscript, key))
    is_range = type(key) is range or (type(key) is Traced and Tracer.range(key) is not None)
    return numpy("arange", key.start, key.stop, key.step) if is_range else key


class Traced(Handle):
    """A number, an array or a range, which only a launch computes."""

    __slots__ = ()

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return class_answer(self, lambda own: own)  # type: ignore[no-any-return]

    def __getattr__(self, name: str) -> Object:
        if Tracer.describe(self) is None:
            bounds = Tracer.range(self)
            if bounds and name in ("start", "stop", "step"):
                return bounds[("start", "stop", "step").index(name)]
        elif (
            not any(hasattr(own, name) for own in self.classes())
            or name.startswith("__array_i")
            or name == "__array_struct__"
        ):
            raise AttributeError(f"{self.classes()[0].__name__!r} object has no attribute {name!r}")
        if name in ATTRIBUTES:
            return apply("attribute", name, self)
        if name in ("dtype", "ndim"):
            return dtype_of(self) if name == "dtype" else rank_of(self)
        return current().array_attribute(self, name)

    def classes(self) -> list[type]:
        is_mixed = Tracer.describe(self)[1] is None  # type: ignore[index]
        return [np.ndarray] if is_mixed else classes_of(self)

    def __setattr__(self, name: str, value: Object) -> None:
        if not rank_of(self) or name not in ("flat", "real", "imag") or (name == "flat" and rank_of(value) != 0):
            refuse(f"the attribute `{name}` cannot be assigned here; use reshape for a shape, and `[...]` for elements")
        (self if name == "flat" else getattr(self, name))[...] = value

    def __getitem__(self, key: Object) -> Object:
        result = Tracer.apply(here(), "operator", "[]", (self, subscript(key)))
        has_dots = key is ... or (type(key) is tuple and any(own is ... for own in key))
        if not has_dots or rank_of(result) != 0:
            return result
        return (
            element_view(self[(*key, None) if type(key) is tuple else (key, None)])
            if rank_of(self)
            else zero_rank(self)
        )

    def __setitem__(self, key: Object, value: Object) -> None:
        if is_stand_in(value) and (description := Tracer.describe(self)) and description[1] and rank_of(value):
            value = wrapping(value, description[1])
        Tracer.apply(here(), "operator", "[]=", (self, subscript(key), value))

    def length(self) -> Object:
        if rank_of(self) == 0:
            raise TypeError("a number has no length")
        return apply("function", "builtins.len", self)

    def __len__(self) -> int:
        return operator.index(self.length())

    def __iter__(self) -> Iterator[Object]:
        if rank_of(self) == 0:
            raise TypeError("a number is not iterable")
        return current().members(self)

    def __contains__(self, value: Object) -> bool:
        return bool(apply("operator", "in", value, self))

    def __neg__(self) -> Object:
        return apply("operator", "-", self)

    def __pos__(self) -> Object:
        return apply("operator", "+", self)

    def __invert__(self) -> Object:
        return apply("operator", "~", self)

    def __abs__(self) -> Object:
        return apply("function", "builtins.abs", self)

    def __round__(self, digits: Object = None) -> Object:
        return apply("function", "builtins.round", self, digits)

    def __divmod__(self, other: Object) -> Object:
        return self // other, self % other  # type: ignore[operator]

    def __rdivmod__(self, other: Object) -> Object:
        return other // self, other % self

    def __copy__(self, *_: Object) -> Object:
        return numpy("copy", self) if rank_of(self) else self

    __deepcopy__ = __copy__

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Object, **keywords: Object) -> Object:
        function = current().outside.constant(ufunc, ufunc.__name__)
        return (function if method == "__call__" else getattr(function, method))(*inputs, **keywords)

    def __array_function__(self, function: Object, _: Object, args: Object, keywords: Object) -> Object:
        return current().outside.constant(function, function.__name__)(*args, **keywords)

    def __bool__(self) -> NoReturn:  # noqa: PLE0304
        needs_value(
            self,
            "this test",
            "a gradient passes no branch on data, so use np.where" if current().gradients else NO_SOURCE,
        )

    def __index__(self) -> int:
        if rank_of(self) or dtype_of(self).kind not in "biu":
            raise TypeError("only an integer can be an index or a count")
        return self.__int__()

    def __int__(self) -> NoReturn:
        needs_value(self, "Python, for a number of its own,", "use an array in place of a list, and NumPy's functions")

    __float__ = __complex__ = __trunc__ = __floor__ = __ceil__ = __int__

    def __hash__(self) -> NoReturn:  # noqa: PLE0309
        needs_value(self, "a key of a dict or a set", "use an array indexed by the key")

    def __array__(self, *_: Object, **__: Object) -> NoReturn:
        needs_value(self, "this call", "use .astype for a type's name, and make arrays with np.zeros and its like")

    def __format__(self, _: str = "") -> str:
        if current().is_quoting:
            return "..."
        if not Tracer.region():
            needs_value(self, "a string", "return the number, and format it outside")
        refuse("a string cannot hold a value that depends on data; return the number, and format it outside", late=True)

    def __repr__(self) -> str:
        return "<traced value>" if ACTIVE.trace is None else format(self)

    def __reduce_ex__(self, _: Object) -> NoReturn:
        refuse("a traced value cannot be pickled; return it")


class ZeroRank(Traced):
    """An array of rank 0. To the builder it is a number, unless it looks at the one element of the array `view_`."""

    __slots__ = ("view_",)

    def number(self) -> Object:
        return Traced(self) if self.view_ is None else self.view_[0]

    def __setitem__(self, key: Object, value: Object) -> None:
        if self.view_ is None:
            refuse("this array of rank 0 cannot be changed; write `a = a + b`, or give it the shape (1,)")
        self.view_[...] = value if key is ... or type(key) is tuple else numpy("where", key, value, self)


def element_view(view: Traced | None, number: Object = None) -> ZeroRank:
    made = ZeroRank(number if view is None else view[0])
    object.__setattr__(made, "view_", view)
    return made


def add_operators() -> None:
    def update(symbol: str) -> Callable[[Traced, Object], Object]:
        def updated(target: Traced, other: Object) -> Object:
            if type(target) is ZeroRank:
                if target.view_ is None:
                    target[...] = other
                operate("update", symbol, target.view_, other)
                return target
            if not rank_of(target) and Tracer.describe(target):
                return operate("operator", symbol, target, other)
            result = operate("update", symbol, target, other)
            return target if rank_of(target) else result

        return updated

    for name, symbol in (BINARY | COMPARISONS).items():
        setattr(Traced, f"__{name}__", lambda one, other, symbol=symbol: operate("operator", symbol, one, other))
    for name, symbol in BINARY.items():
        setattr(Traced, f"__r{name}__", lambda one, other, symbol=symbol: operate("operator", symbol, other, one))
        setattr(Traced, f"__i{name}__", update(symbol))


add_operators()
