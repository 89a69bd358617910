"""All that a traced function can reach outside itself.

The function never gets an object that could change. It gets a kernel's argument, a constant that a guard checks, or a
proxy that reads through further guards. Whatever is none of the kinds here is refused when it is used.
"""

import collections
import enum
import functools
import re
import types
from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np

from .._native import Tracer
from . import classes, foreign, library, memory, objects
from .context import Object, here, refuse
from .effects import Effects
from .floating import NUMPY_STATE, ErrorState, raising_modes
from .functions import Function
from .guards import KEYWORDS, MISSING, POSITIONAL, Guards
from .values import NUMBERS, element_view, is_stand_in, is_supported, zero_rank

if TYPE_CHECKING:
    from .trace import Strategy

# A list of more numbers than this is one array to the kernel, and a larger dict is read only where it is used.
MAX_SEPARATE = 64

# The most values that a function may read from outside.
MAX_NODES = 100_000

# The names that the builder keeps for itself.
RESERVED = re.compile(r"way|(n|result)\d+")

MAPPINGS = (collections.OrderedDict, collections.Counter, collections.defaultdict)

NUMPY_FLAGS = (np._CopyMode, type(np._NoValue))  # type: ignore[attr-defined]
CONSTANT_KINDS = (*NUMPY_FLAGS, np.finfo, np.iinfo, re.Pattern, types.GenericAlias, types.UnionType)


def is_plain(value: Object) -> bool:
    """Whether no part of `value` can change."""
    if type(value) in (tuple, frozenset):
        return all(map(is_plain, value))
    return value is None or type(value) in NUMBERS or type(value) in (str, bytes)


def fingerprint(array: np.ndarray) -> Object:
    return array.dtype, array.shape, array.tobytes()


def as_array(numbers: list[Object]) -> np.ndarray | None:
    kinds = set(map(type, numbers))
    return np.array(numbers, kinds.pop()) if kinds in ({int}, {float}) else None


class Outside:
    """It lasts for all the readings of one trace, so that each declares the same arguments."""

    def __init__(self, guards: Guards, strategy: "Strategy") -> None:
        self.guards, self.strategy = guards, strategy
        # The name, the node and the value of each of the kernel's arguments.
        self.arguments: list[tuple[str, int, Object]] = []
        self.names = {""}
        # The nodes that come from the call's own arguments.
        self.given = {POSITIONAL, KEYWORDS}
        # What has been made for the guards, so that each reading finds the same nodes.
        self.answers: dict[object, Object] = {}
        # Whether the function has asked which objects are one.
        self.tests_identity = False
        self.shared = memory.Shared(self)

    def begin(self) -> None:
        # What the function has been given for each node, and the node of each proxy or copy by its identity.
        self.values: dict[int, Object] = {}
        self.nodes: dict[int, int] = {}
        # The first node of each real object that has an identity.
        self.firsts: dict[int, int] = {}
        self.effects = Effects(self)
        self.declared = {node: self.declare(name, value) for name, node, value in self.arguments}

    def declare(self, name: str, value: Object) -> Object:
        stand_in = Tracer.argument(here(), name, value)
        if self.strategy.knows_lengths and is_stand_in(stand_in):
            for length in filter(is_stand_in, getattr(stand_in, "shape", ())):
                Tracer.want(length)
        return stand_in

    def argument(self, node: int, label: str) -> Object:
        """The stand-in for an argument of the kernel."""
        if node not in self.declared:
            name = label if label.isidentifier() and not RESERVED.fullmatch(label) else "argument"
            name = name if name not in self.names else f"{name}_{node}"
            self.names.add(name)
            self.arguments.append((name, node, self.guards.values[node]))
            self.declared[node] = self.declare(name, self.guards.values[node])
        return self.declared[node]

    def keep_apart(self) -> None:
        """If the function has asked which objects are one, has the guards check that those which differ now still do."""
        if self.tests_identity:
            nodes = [
                node
                for node in self.firsts.values()
                if type(self.values[node]) not in (Function, objects.Module, objects.Class)
            ]
            self.guards.check("distinct", *nodes)

    def require_writable(self) -> None:
        for name, node, value in self.arguments:
            if type(value) is np.ndarray and not self.guards.same_object(
                self.guards.attribute(self.guards.attribute(node, "flags"), "writeable")
            ):
                refuse(f"the flag `writeable` is not known beside `{name}`, which is read-only; test it outside")

    def error_state(self) -> ErrorState:
        """NumPy's, as the caller has set it."""
        node = self.guards.call(NUMPY_STATE)
        state = self.guards.values[node]
        self.guards.check("like", node, wanted=(state, raising_modes, raising_modes(state)))
        return ErrorState(**dict.fromkeys(raising_modes(state), "raise"))

    def call_arguments(self, names: tuple[str, ...]) -> tuple[list[Object], dict[str, Object]]:
        guards = self.guards
        guards.check("length", POSITIONAL, wanted=len(guards.values[POSITIONAL]))
        labels = zip(
            range(len(guards.values[POSITIONAL])),
            [*names, *["argument"] * len(guards.values[POSITIONAL])],
            strict=False,
        )
        args = [self.item(POSITIONAL, position, label) for position, label in labels]
        if guards.values[KEYWORDS] is None:
            return args, guards.same_object(KEYWORDS) or {}
        guards.same_value(guards.call(tuple, KEYWORDS))
        return args, {key: self.item(KEYWORDS, key, key) for key in guards.values[KEYWORDS]}

    def derived(self, parent: int, node: int, label: str) -> Object:
        if parent in self.given:
            self.given.add(node)
        return self.value(node, label)

    def item(self, node: int, key: Object, label: str) -> Object:
        return self.derived(node, self.guards.item(node, key), label)

    def attribute(self, node: int, name: str) -> Object:
        value = self.value(self.guards.attribute(node, name), name)
        if value is MISSING:
            raise AttributeError(f"{type(self.guards.values[node]).__name__!r} object has no attribute {name!r}")
        return value

    def constant(self, value: Object, label: str) -> Object:
        return self.value(self.guards.fixed(value), label)

    def function(self, real: types.FunctionType) -> Function:
        """`real` to be traced, although it may be a library's."""
        return Function(real, self.guards.fixed(real))

    def cell(self, node: int, name: str) -> types.CellType:
        value = self.value(node, name)
        cell = types.CellType() if value is MISSING else types.CellType(value)
        self.effects.forbid(
            cell, f"it assigns `{name}`, a variable of the function around it; return the value instead"
        )
        return cell

    def value(self, node: int, label: str) -> Object:
        """What the function gets for the value of `node`, which its code calls `label`."""
        if node not in self.values:
            if node > MAX_NODES:
                refuse(f"a function may read {MAX_NODES:,} values from outside at most; keep them in arrays")
            self.values[node] = (
                self.scalar(node, label) if type(self.guards.values[node]) in NUMBERS else self.other(node, label)
            )
        return self.values[node]

    def scalar(self, node: int, label: str) -> Object:
        """A number that is no argument of the call is a constant, until it has been seen to change."""
        value, strategy = self.guards.values[node], self.strategy
        kind = np.dtype(type(value)).kind
        is_known = kind == "b" or (strategy.knows_integers if kind in "iu" else strategy.knows_floats)
        is_variable = node in self.given or strategy.has_changed(self.guards.routes[node], value)
        if is_variable and not is_known and not (type(value) is int and abs(value) >> 63):
            self.guards.same_type(node)
            return self.argument(node, label)
        self.guards.same_value(node, None if kind in "biu" or type(value) is float else repr)
        return value

    def other(self, node: int, label: str) -> Object:
        guards, value = self.guards, self.guards.values[node]
        kind = type(value)
        if kind in (str, bytes, range) or issubclass(kind, np.dtype) or (kind is frozenset and is_plain(value)):
            guards.same_value(node, repr if kind in (range, frozenset) else None)
            return value
        if (
            value is None
            or value is ...
            or value is MISSING
            or value is NotImplemented
            or issubclass(kind, CONSTANT_KINDS)
        ):
            return guards.same_object(node)
        if issubclass(kind, enum.Enum) and issubclass(kind, str | int | float):
            return guards.same_object(node)
        if kind is types.BuiltinMethodType and type(value.__self__) in (np.ndarray, dict, list, tuple, str):
            guards.same_value(guards.attribute(node, "__name__"))
            return getattr(self.attribute(node, "__self__"), value.__name__)
        if kind is tuple and label == "default" and is_plain(value):
            return guards.same_object(node)
        if kind is slice:
            guards.same_type(node)
            return slice(
                *(self.derived(node, guards.attribute(node, name), label) for name in ("start", "stop", "step"))
            )
        if kind is types.MethodType:
            guards.same_type(node)
            return types.MethodType(self.attribute(node, "__func__"), self.attribute(node, "__self__"))
        if kind is tuple or (issubclass(kind, tuple) and classes.is_record(kind)):
            guards.same_length(node)
            members = [self.item(node, position, label) for position in range(len(value))]
            return tuple(members) if kind is tuple else tuple.__new__(classes.record(value.__class__), members)
        if (model := library.model(value) or classes.builtin(value)) is not None:
            guards.same_object(node)
            self.nodes.setdefault(id(model), node)
            return model
        first = self.firsts.setdefault(id(value), node)
        if first != node:
            guards.check("same", first, node)
            if first not in self.values:
                refuse(f"`{label}` holds itself, which is not supported")
            return self.values[first]
        made = self.changeable(node, label)
        if not is_stand_in(made):
            self.nodes[id(made)] = node
        return made

    def changeable(self, node: int, label: str) -> Object:
        guards, value = self.guards, self.guards.values[node]
        kind = type(value)
        if kind is types.FunctionType:
            return Function(value, node)
        guards.same_type(node)
        if kind in (np.ndarray, np.memmap):
            return self.array(node if kind is np.ndarray else guards.call(np.asarray, node), label, node in self.given)
        if objects.is_carrier(kind):
            return self.derived(node, guards.call(objects.carried, node), label)
        if (
            kind is list
            and len(value) > MAX_SEPARATE
            and guards.values[array := guards.call(as_array, node)] is not None
        ):
            guards.same_type(array)
            return objects.Numbers(self.argument(array, label))
        if kind is dict and len(value) > MAX_SEPARATE and node not in self.given and all(map(is_plain, value)):
            return objects.Registry(node, label)
        if kind in (list, set, dict, types.MappingProxyType, *MAPPINGS):
            return self.container(node, label)
        if kind is functools.partial:
            function, args, keywords = (
                self.derived(node, guards.attribute(node, name), label) for name in ("func", "args", "keywords")
            )
            return functools.partial(function, *args, **keywords)
        if issubclass(kind, types.ModuleType):
            return objects.Module(guards.fixed(guards.same_object(node)))
        if issubclass(kind, type):
            return objects.Class(guards.same_object(node))
        if (wrapper := foreign.wrapper(node)) is not None:
            return wrapper
        return self.effects.instance(node) if objects.is_plain_class(kind) else objects.Opaque(node, label)

    def array(self, node: int, label: str, is_given: bool) -> Object:
        value = self.guards.values[node]
        if not is_supported(value.dtype):
            self.guards.same_value(self.guards.attribute(node, "dtype"))
            return objects.Opaque(node, label)
        if self.strategy.knows_constants and not is_given:
            self.guards.same_value(node, fingerprint)
            return np.broadcast_to(value.copy(), value.shape)
        if value.ndim == 0 and not self.strategy.knows_integers:
            # As a vector of one element, it can be written.
            self.guards.same_value(self.guards.attribute(node, "ndim"))
            return element_view(self.array(self.guards.item(node, None), label, is_given))
        view = self.shared.view(node, label)
        return zero_rank(self.argument(node, label)) if view is None else view

    def container(self, node: int, label: str) -> Object:
        """A copy."""
        guards, value = self.guards, self.guards.values[node]
        made: Object
        if type(value) is list:
            guards.same_length(node)
            made = [self.item(node, position, label) for position in range(len(value))]
        else:
            guards.same_value(keys := guards.call(tuple, node))
            own: Callable[[Object], Object] = lambda key: key if is_plain(key) else self.constant(key, label)
            if type(value) is set:
                made = set(map(own, guards.values[keys]))
            else:
                pairs = ((own(key), self.item(node, key, key if type(key) is str else label)) for key in value)
                made = type(value)() if type(value) in MAPPINGS else {}
                made.update(dict(pairs))
                if type(value) is collections.defaultdict:
                    made.default_factory = self.attribute(node, "default_factory")
        if type(value) is dict and label != "__dict__":
            return self.effects.dictionary(made, node)
        self.effects.forbid(
            made, f"it changes `{label}`, a {type(value).__name__} from outside; return the new values instead"
        )
        return made
