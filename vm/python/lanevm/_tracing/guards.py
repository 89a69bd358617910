"""The steps by which each call reads again all that the trace has read from outside, and checks it.

A *node* is the position of a value among those that the steps read.
"""

from collections.abc import Callable, Hashable

from .context import Object

POSITIONAL, KEYWORDS = 0, 1

# What a step reads where there is nothing.
MISSING = object()


class Guards:
    missing = MISSING

    def __init__(self, args: tuple[Object, ...], keywords: dict[str, Object] | None) -> None:
        self.values: list[Object] = [args, keywords or None]
        # For each node, a number that other traces of the function give to the value which they reach in the same way.
        self.routes = [POSITIONAL, KEYWORDS]
        self.steps: list[tuple[str, tuple[int, ...], Object]] = []
        self.known: dict[Hashable, int] = {}

    def read(self, action: str, sources: tuple[int, ...], detail: Object, get: Callable[[], Object]) -> int:
        key = (action, sources, detail if type(detail) in (str, int) else (id(detail),))
        if key not in self.known:
            try:
                value = get()
            except Exception:  # noqa: BLE001
                value = MISSING
            self.known[key] = len(self.values)
            self.values.append(value)
            self.routes.append(hash((action, key[2], *(self.routes[source] for source in sources))))
            self.steps.append((action, sources, detail))
        return self.known[key]

    def fixed(self, value: Object) -> int:
        """The node of this very object."""
        return self.read("object", (), value, lambda: value)

    def is_fixed(self, node: int) -> bool:
        return self.known.get(("object", (), (id(self.values[node]),))) == node

    def attribute(self, node: int, name: str) -> int:
        return self.read("attribute", (node,), name, lambda: getattr(self.values[node], name))

    def item(self, node: int, key: Hashable) -> int:
        return self.read("item", (node,), key, lambda: self.values[node][key])

    def call(self, function: Callable[..., Object], *nodes: int) -> int:
        return self.read("call", nodes, function, lambda: function(*(self.values[node] for node in nodes)))

    def check(self, action: str, *nodes: int, wanted: Object = None) -> None:
        if (action, nodes) not in self.known:
            self.known[action, nodes] = -1
            self.steps.append((action, nodes, wanted))

    def same_object(self, node: int) -> Object:
        """The value, which must be this very object at each call."""
        if not self.is_fixed(node):
            self.check("is", node, wanted=self.values[node])
        return self.values[node]

    def same_type(self, node: int) -> None:
        self.check("type", node, wanted=type(self.values[node]))

    def same_value(self, node: int, key: Callable[[Object], Object] | None = None) -> None:
        """Requires an equal value of the same type, or else one whose `key` is equal."""
        if key is not None:
            self.same_type(node)
            node = self.call(key, node)
        self.check("equals", node, wanted=self.values[node])

    def same_length(self, node: int) -> None:
        self.same_type(node)
        self.check("length", node, wanted=len(self.values[node]))
