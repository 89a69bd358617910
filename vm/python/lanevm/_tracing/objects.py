"""Proxies for modules, classes and their instances. Each finds a member as Python would, but through the guards."""

import enum
import functools
import operator
import threading
import types
from collections.abc import Callable, Iterator, Mapping
from typing import NoReturn

import numpy as np

from .._arrays import view
from .._native import Tracer
from .context import Object, apply, current, refuse, restart
from .guards import MISSING
from .mutation import contents, note_birth
from .values import BINARY, COMPARISONS, Traced, is_stand_in

HEAP_TYPE, IMMUTABLE_TYPE = 1 << 9, 1 << 8

# An object with one of these means something of its own to NumPy.
ARRAY_PROTOCOLS = ("__array__", "__array_ufunc__", "__array_function__", "__array_interface__", "__dlpack__")

OPERATORS = [f"__{side}{name}__" for name in (*BINARY, "divmod") for side in ("", "r", "i")] + [
    f"__{own}__" for own in COMPARISONS
]
PROTOCOLS = [
    f"__{name}__"
    for name in "call getitem setitem delitem len iter next reversed contains enter exit neg pos abs invert round index int float complex".split()  # noqa: SIM905
]

# The attributes of a class that run no code of the user's when they are read.
PASSIVE = (types.FunctionType, staticmethod, classmethod, types.MemberDescriptorType, functools.cached_property)

get = object.__getattribute__


def is_plain_class(kind: type) -> bool:
    """Whether its instances are only their attributes, and Python code."""
    bases = (own for own in kind.__mro__ if own not in (object, types.SimpleNamespace, threading.local))
    is_written = all(
        own.__flags__ & (HEAP_TYPE | IMMUTABLE_TYPE) == HEAP_TYPE or own.__module__ == "typing" for own in bases
    )
    has_meaning = any(hasattr(kind, name) for name in ARRAY_PROTOCOLS)
    return is_written and not has_meaning and not isinstance(declared(kind, "__getattribute__"), types.FunctionType)


def is_carrier(kind: type) -> bool:
    """Whether its instances only hand NumPy an array, and have no arithmetic and no elements of their own."""
    has_own = any(
        hasattr(kind, name) for name in ("__add__", "__mul__", "__getitem__", "__array_ufunc__", "__array_function__")
    )
    return not has_own and not issubclass(kind, type) and any(hasattr(kind, name) for name in ARRAY_PROTOCOLS)


def carried(value: object) -> np.ndarray:
    return view("an argument", value)


def declared(kind: type, name: str, after: type | None = None) -> Object:
    """What the class or one of its bases has under `name`, before it is bound."""
    bases = kind.__mro__[kind.__mro__.index(after) + 1 :] if after else kind.__mro__
    return next((vars(own)[name] for own in bases if name in vars(own)), MISSING)


def bound(proxy: Object, kind: type, name: str) -> Object:
    """The attribute `name` of the class `kind`, as its instance `proxy` has it."""
    member, outside = declared(kind, name), current().outside
    if isinstance(member, types.WrapperDescriptorType | types.MethodDescriptorType):
        return MISSING
    node = outside.guards.attribute(outside.guards.fixed(kind), name)
    if isinstance(member, property | functools.cached_property):
        getter = member.fget if isinstance(member, property) else member.func
        outside.guards.same_object(node)
        return outside.constant(getter, name)(proxy)
    value = outside.value(node, name)
    return types.MethodType(value, proxy) if binds(member) else value


def binds(member: Object) -> bool:
    return callable(member) and hasattr(type(member), "__get__") and not isinstance(member, staticmethod)


def special(proxy: Object, name: str) -> Object:
    """A method that Python looks up in the class, if that is written in Python."""
    kind = get(proxy, "kind")
    return bound(proxy, kind, name) if declared(kind, name) not in (MISSING, None) else MISSING


class Instance:
    """An instance of a plain class, from outside at `node` or else made by the traced code.

    Its own `__dict__` has the attributes that the traced code has assigned.
    """

    __slots__ = ("__dict__", "kind", "node")

    def __init__(self, kind: type, node: int | None) -> None:
        object.__setattr__(self, "kind", kind)
        object.__setattr__(self, "node", node)

    def __getattribute__(self, name: str) -> Object:
        kind, node, outside = get(self, "kind"), get(self, "node"), current().outside
        if name == "__class__":
            return outside.constant(kind, kind.__name__)
        member = declared(kind, name)
        if isinstance(member, property):
            return bound(self, kind, name)
        is_active = hasattr(type(member), "__get__") and not isinstance(member, PASSIVE) and not callable(member)
        if is_active and name != "__dict__" and not issubclass(kind, enum.Enum):
            refuse(f"`{name}` is a {type(member).__name__}, which is not supported; use a property")
        own = get(self, "__dict__")
        if name in own:
            return own[name]
        if node is None:
            value = own if name == "__dict__" else MISSING
            if value is MISSING and member is not MISSING and not isinstance(member, types.MemberDescriptorType):
                value = bound(self, kind, name)
        elif name == "__dict__":
            return outside.effects.attributes(self)
        elif declared(kind, "__getattr__") is MISSING:
            value = outside.value(outside.guards.attribute(node, name), name)
        else:
            value = outside.value(outside.guards.call(own_attribute(name), node), name)
        if value is not MISSING:
            return value
        if (fallback := special(self, "__getattr__")) is not MISSING:
            return fallback(name)
        raise AttributeError(f"{kind.__name__!r} object has no attribute {name!r}")

    def __setattr__(self, name: str, value: Object) -> None:
        if (setter := special(self, "__setattr__")) is not MISSING:
            setter(name, value)
        else:
            store(self, name, value)

    def __delattr__(self, name: str) -> None:
        if get(self, "node") is not None or name not in get(self, "__dict__"):
            refuse(f"it deletes the attribute `{name}`; assign None")
        del get(self, "__dict__")[name]

    def __contents__(self) -> list[Object]:
        return contents(get(self, "__dict__"))

    def __bool__(self) -> bool:
        method = special(self, "__bool__")
        return bool(method()) if method is not MISSING else special(self, "__len__") is MISSING or len(self) > 0  # type: ignore[arg-type]

    def __hash__(self) -> int:
        method = special(self, "__hash__")
        current().outside.tests_identity |= method is MISSING
        return object.__hash__(self) if method is MISSING else operator.index(method())

    def __repr__(self) -> str:
        if current().is_quoting:
            return "..."
        refuse("a string cannot hold an object here; format its attributes", late=True)


@functools.cache
def own_attribute(name: str) -> Callable[[Object], Object]:
    return lambda value: get(value, name)


def store(proxy: Instance, name: str, value: Object) -> None:
    member = declared(get(proxy, "kind"), name)
    if isinstance(member, property):
        current().outside.constant(member.fset, name)(proxy, value)
    elif hasattr(type(member), "__set__") and not isinstance(member, types.MemberDescriptorType):
        refuse(f"`{name}` is a {type(member).__name__}, which is not supported; use a property")
    # `self.x += 1` assigns the array that it has changed.
    elif get(proxy, "node") is None or not (is_stand_in(value) and getattr(proxy, name, MISSING) is value):
        if get(proxy, "node") is not None and Tracer.region():
            restart(
                Tracer.innermost_loop(),
                f"the attribute `{name}` is assigned inside a branch or a loop that depends on data; use a variable there",
            )
        get(proxy, "__dict__")[name] = value


def add_protocols() -> None:
    def forwarded(name: str) -> Callable[..., Object]:
        def method(proxy: Instance, /, *args: Object, **keywords: Object) -> Object:
            if (own := special(proxy, name)) is not MISSING:
                return own(*args, **keywords)
            if name in ("__eq__", "__ne__"):
                current().outside.tests_identity = True
                return object.__ne__(proxy, *args) if name == "__ne__" else NotImplemented
            if name in OPERATORS:
                return NotImplemented
            refuse(f"the class {get(proxy, 'kind').__name__} has no `{name}`")

        return method

    for name in OPERATORS + PROTOCOLS:
        setattr(Instance, name, forwarded(name))
    for name in [*OPERATORS, *PROTOCOLS, "__bool__", "__array__", "__setattr__"]:
        setattr(Opaque, name, vars(Opaque).get(name, Opaque.refuse))
        if name not in vars(Numbers) and name not in ("__setattr__", "__bool__", "__call__"):
            setattr(Numbers, name, Numbers.refuse)


def rebuilt(kind: type, names: tuple[str, ...], values: tuple[Object, ...]) -> Object:
    """The real instance, for one that the function has made and returned."""
    made: Object = kind.__new__(kind)  # type: ignore[call-overload]
    for name, value in zip(names, values, strict=True):
        object.__setattr__(made, name, value)
    return made


class Class:
    """A class that is written in Python."""

    __slots__ = ("real",)

    def __init__(self, real: type) -> None:
        object.__setattr__(self, "real", real)

    def __setattr__(self, name: str, _: Object) -> None:
        refuse(f"it assigns `{name}` of a class; keep that in an instance, or return the value")

    def __iter__(self) -> Iterator[Object]:
        return (getattr(self, own.name) for own in get(self, "real"))

    def __len__(self) -> int:
        return len(get(self, "real"))

    def __bool__(self) -> bool:
        return True

    def __getitem__(self, key: Object) -> Object:
        """An enum's member, or a generic class."""
        return getattr(self, get(self, "real")[key].name) if issubclass(get(self, "real"), enum.Enum) else self

    def __repr__(self) -> str:
        return repr(get(self, "real"))

    def __call__(self, /, *args: Object, **keywords: Object) -> Object:
        kind = get(self, "real")
        if issubclass(kind, enum.Enum) and not keywords and all(type(own) in (int, str) for own in args):
            return current().outside.constant(kind(*args), kind.__name__)
        is_ordinary = type(kind).__call__ is type.__call__ and declared(kind, "__new__") is object.__new__
        if not is_ordinary or not is_plain_class(kind) or getattr(kind, "__abstractmethods__", None):
            refuse(
                f"an instance of {kind.__name__} cannot be made while a function is traced; make it outside, or use arrays"
            )
        proxy = note_birth(Instance(kind, None))
        (object if (initialise := special(proxy, "__init__")) is MISSING else initialise)(*args, **keywords)
        return proxy

    def __getattribute__(self, name: str) -> Object:
        outside = current().outside
        return type if name == "__class__" else outside.attribute(outside.guards.fixed(get(self, "real")), name)

    def __instancecheck__(self, value: Object) -> bool:
        return issubclass(class_of(value), get(self, "real"))

    def __subclasscheck__(self, kind: Object) -> bool:
        return issubclass(real_class(kind), get(self, "real"))

    def __or__(self, other: Object) -> Object:
        return get(self, "real") | real_class(other)

    __ror__ = __or__


def real_class(kind: Object) -> Object:
    if type(kind) is tuple:
        return tuple(map(real_class, kind))
    return get(kind, "real") if type(kind) is Class else kind


def class_of(value: Object) -> type:
    """The class of what `value` stands for."""
    if type(value) in (Instance, Opaque):
        return get(value, "kind")  # type: ignore[no-any-return]
    return type(get(value, "real")) if type(value) is Class else value.__class__  # type: ignore[no-any-return]


class Super:
    """`super()` in a method of an `Instance`."""

    __constant__ = True

    def __init__(self, after: Object, proxy: Object) -> None:
        if type(proxy) is not Instance:
            refuse("`super` is supported only for instances of plain classes; name the base class")
        self.after, self.proxy = real_class(after), proxy

    def __getattribute__(self, name: str) -> Object:
        proxy = get(self, "proxy")
        bases = get(proxy, "kind").__mro__
        for base in bases[bases.index(get(self, "after")) + 1 :]:
            if name in vars(base) and base is not object:
                return bound(proxy, base, name)
        if name not in ("__init__", "__setattr__"):
            refuse(f"`super().{name}` is not supported here")
        return object if name == "__init__" else functools.partial(store, proxy)


class Module:
    __slots__ = ("node",)

    def __init__(self, node: int) -> None:
        object.__setattr__(self, "node", node)

    def __getattribute__(self, name: str) -> Object:
        outside, node = current().outside, get(self, "node")
        guards = outside.guards
        if name == "__class__":
            return types.ModuleType
        if name in vars(guards.values[node]):
            return outside.value(guards.item(guards.fixed(vars(guards.values[node])), name), name)
        return outside.attribute(node, name)

    def __setattr__(self, name: str, _: Object) -> None:
        refuse(f"it assigns `{name}` of a module; return the value instead")


class Opaque:
    """An object whose meaning LaneVM does not know. It may be passed around, asked for its class, or made an array."""

    __slots__ = ("kind", "label", "node")

    def __init__(self, node: int, label: str) -> None:
        for name, value in (("kind", type(current().outside.guards.values[node])), ("label", label), ("node", node)):
            object.__setattr__(self, name, value)

    def refuse(self, *_: Object, **__: Object) -> NoReturn:
        kind, label, value = get(self, "kind"), get(self, "label"), current().outside.guards.values[get(self, "node")]
        label = getattr(value, "__name__", label) if label.startswith("__") else label
        owner = type(getattr(value, "__self__", None)) if callable(value) else kind
        if "random" in f"{owner.__module__} {getattr(value, '__module__', '')}":
            refuse(f"`{label}` has a hidden state; draw the random numbers outside, and pass them as an argument")
        if kind is np.ndarray:
            refuse(f"`{label}` has the dtype {value.dtype}, which is not supported; pass arrays of numbers")
        if any(hasattr(kind, name) for name in ARRAY_PROTOCOLS):
            refuse(
                f"`{label}` is of the class {kind.__name__}, whose operations are not NumPy's; take np.asarray of it"
            )
        if callable(value):
            refuse(f"`{label}` is not written in Python, and is not supported; call it outside, and pass its result")
        refuse(
            f"`{label}` is of the class {kind.__name__}, which is not supported; pass what is needed of it as arrays and numbers"
        )

    def __getattribute__(self, name: str) -> Object:
        kind, node, outside = get(self, "kind"), get(self, "node"), current().outside
        if name == "__class__":
            return kind
        if is_table(kind) and name == "to_numpy":
            return lambda: array_of(self)
        if is_table(kind) and (name in ("values", "shape", "ndim", "size", "dtype") or not hasattr(kind, name)):
            return outside.attribute(node, name)
        return Opaque.refuse(self)

    def __getitem__(self, key: Object) -> Object:
        """A table's column, or a field of an array of records."""
        kind, outside = get(self, "kind"), current().outside
        if type(key) is not str or not (is_table(kind) or kind is np.ndarray):
            Opaque.refuse(self)
        if (column := outside.item(get(self, "node"), key, key)) is MISSING:
            raise KeyError(key)
        return column

    def __repr__(self) -> str:
        return "..." if current().is_quoting else Opaque.refuse(self)

    __hash__ = object.__hash__


def is_table(kind: type) -> bool:
    """Whether its columns and its array can be read with no effect."""
    return kind.__module__.partition(".")[0] in ("pandas", "xarray")


def array_of(value: Opaque) -> Object:
    """`np.asarray(value)`."""
    outside, node = current().outside, get(value, "node")
    if not any(hasattr(get(value, "kind"), name) for name in ARRAY_PROTOCOLS):
        Opaque.refuse(value)
    return outside.derived(node, outside.guards.call(np.asarray, node), get(value, "label"))


class Registry(Mapping[Object, Object]):
    """A large dict from outside."""

    def __init__(self, node: int, label: str) -> None:
        self.node, self.label = node, label

    def __getitem__(self, key: Object) -> Object:
        hash(key)
        if (value := current().outside.item(self.node, key, self.label)) is MISSING:
            raise KeyError(key)
        return value

    def __iter__(self) -> Iterator[Object]:
        guards = current().outside.guards
        guards.same_value(keys := guards.call(tuple, self.node))
        return iter(guards.values[keys])

    def __len__(self) -> int:
        return sum(1 for _ in self)

    def __setitem__(self, *_: Object) -> NoReturn:
        refuse(f"`{self.label}` is a large dict from outside, which can only be read; take dict() of it")

    __getattr__ = __delitem__ = __or__ = __ror__ = __setitem__

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return dict


class Numbers:
    """A long list of Python's numbers, from outside."""

    def __init__(self, array: Traced) -> None:
        self.array = array

    def refuse(self, *_: Object, **__: Object) -> NoReturn:
        refuse("a long list of numbers can only be read, or made an array; pass an array")

    def __len__(self) -> int:
        return len(self.array)

    def __iter__(self) -> Iterator[Object]:
        return (own.item() for own in self.array)

    def __getitem__(self, key: Object) -> Object:
        return Numbers(self.array[key]) if type(key) is slice else apply("method", "item", self.array[key])

    def __contents__(self) -> list[Object]:
        return []

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return list

    __getattr__ = refuse


add_protocols()
