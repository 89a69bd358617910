"""What a traced function does to objects outside it.

Attributes and the items of dicts that it assigns are assigned after each launch. Any other change is refused.
"""

import threading
from typing import TYPE_CHECKING

from .._native import Read
from . import mutation, objects
from .context import Object, refuse

if TYPE_CHECKING:
    from .outside import Outside


class Changes:
    """What a function returns, with the objects that it changes: each with pairs of a key and its new value."""

    def __init__(self, result: Object, changes: tuple[tuple[Read, Object], ...]) -> None:
        self.result, self.changes = result, changes


def apply_changes(result: Object, changes: Object) -> Object:
    for target, pairs in changes:
        for key, value in pairs:
            kind: Object = threading.local if isinstance(target, threading.local) else object
            (dict.__setitem__ if type(target) is dict else kind.__setattr__)(target, key, value)
    return result


class Effects:
    def __init__(self, outside: "Outside") -> None:
        self.outside = outside
        # What must not change: each with its contents, and words for a change.
        self.forbidden: list[tuple[Object, list[Object], str]] = []
        # Each copy of a dict, with its node and its first items.
        self.dictionaries: list[tuple[dict[Object, Object], int, dict[Object, Object]]] = []
        self.instances: list[objects.Instance] = []

    def forbid(self, value: Object, change: str) -> None:
        self.forbidden.append((value, mutation.contents(value), change))

    def dictionary(self, copy: dict[Object, Object], node: int) -> Object:
        self.dictionaries.append((copy, node, dict(copy)))
        return copy

    def instance(self, node: int) -> objects.Instance:
        self.instances.append(proxy := objects.Instance(type(self.outside.guards.values[node]), node))
        return proxy

    def attributes(self, proxy: objects.Instance) -> Object:
        """`vars(proxy)`."""
        if objects.get(proxy, "__dict__"):
            refuse("`vars` or `__dict__` of an object cannot follow an assignment to its attributes; name them")
        self.forbid(proxy, "an object's attributes cannot be assigned beside its `vars` or `__dict__`; name them")
        return self.outside.attribute(objects.get(proxy, "node"), "__dict__")

    def after(self, result: Object) -> Object:
        """What each call is to return and do, for a function that has returned `result`."""
        for value, before, change in self.forbidden:
            if mutation.has_changed(value, before):
                refuse(change)
        changes = {objects.get(own, "node"): objects.get(own, "__dict__") for own in self.instances}
        for copy, node, first in self.dictionaries:
            if [*copy][: len(first)] != [*first]:
                refuse("it removes a key of a dict from outside; return a new dict instead")
            changes[node] = {key: own for key, own in copy.items() if key not in first or first[key] is not own}
        guards, changed = self.outside.guards, [node for node, pairs in changes.items() if pairs]
        for node in changed:
            if any(
                guards.values[node] is own
                for action, _, own in guards.steps
                if action == "object" and type(own) is dict
            ):
                refuse("it assigns a global variable; return the value instead")
            for other in changes:
                if other != node and type(guards.values[other]) is type(guards.values[node]):
                    guards.check("distinct", node, other)
        return (
            Changes(result, tuple((Read(node), tuple(changes[node].items())) for node in changed))
            if changed
            else result
        )
