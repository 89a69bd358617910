"""Gradients of a function that is being traced."""

from collections.abc import Callable

from .._errors import ArgumentError, DTypeError, ShapeError
from . import objects, written
from .context import Object, apply, current, numpy
from .values import dtype_of, rank_of


def map_leaves(function: Callable[[Object], object], tree: Object) -> Object:
    """The same nest of tuples, lists and dicts, with `function` of all else."""
    kind = type(tree)
    if issubclass(kind, dict):
        return {key: map_leaves(function, value) for key, value in tree.items()}
    if issubclass(kind, tuple | list | objects.Numbers):
        members = [map_leaves(function, member) for member in tree]
        return (
            getattr(kind, "_make", tuple if issubclass(kind, tuple) else list)(members)
            if kind is not objects.Numbers
            else members
        )
    return function(tree)


def leaves_of(tree: Object) -> list[Object]:
    leaves: list[Object] = []
    map_leaves(leaves.append, tree)
    return leaves


def shaped_like(tree: Object, leaves: Object) -> Object:
    rest = iter(leaves)
    return map_leaves(lambda _: next(rest), tree)


class Differentiated:
    """A call, and the positional arguments by which it is differentiated."""

    def __init__(
        self, function: Object, positions: tuple[int, ...], args: tuple[Object, ...], keywords: Object
    ) -> None:
        if not all(-len(args) <= position < len(args) for position in positions):
            raise ArgumentError(f"`argnums` is {list(positions)}, but the call has {len(args)} positional argument(s)")
        self.function, self.args, self.keywords = function, args, keywords
        self.positions = [position % len(args) for position in positions]
        self.variables = {position: args[position] for position in self.positions}
        for leaf in leaves_of(self.variables):
            if rank_of(leaf) is None or dtype_of(leaf).kind in "biuc":
                kind = objects.class_of(leaf).__name__ if rank_of(leaf) is None else dtype_of(leaf)
                raise DTypeError(f"a gradient is taken by floats, not by {kind}")

    def __contents__(self) -> list[Object]:
        return [self.function, self.args, self.keywords]

    def gradients(self, loss_of: Callable[[Object], Object]) -> tuple[Object, tuple[Object, ...]]:
        """What the function returns, and the gradient of `loss_of` that by each leaf of the variables."""
        trace = current()
        variables = map_leaves(lambda leaf: apply("variable", "", leaf), self.variables)
        trace.gradients += 1
        result = self.function(
            *(variables.get(position, own) for position, own in enumerate(self.args)), **self.keywords
        )
        loss = loss_of(result)
        if rank_of(loss) != 0:
            what = f"an array of rank {rank_of(loss)}" if rank_of(loss) else f"a {objects.class_of(loss).__name__}"
            raise ShapeError(f"a gradient needs a function that returns one float, not {what}")
        trace.gradients -= 1
        return result, apply("gradients", "", loss, *leaves_of(variables))

    def arranged(self, leaves: Object, several: bool) -> Object:
        by_position = shaped_like(self.variables, leaves)
        return tuple(by_position[own] for own in self.positions) if several else by_position[self.positions[0]]


def value_and_gradient(call: Differentiated, several: bool, has_aux: bool) -> tuple[Object, Object]:
    def loss_of(result: Object) -> Object:
        if has_aux and (type(result) not in (tuple, list) or len(result) != 2):
            raise ShapeError("with `has_aux`, the function must return a pair of the float and anything else")
        return result[0] if has_aux else result

    result, gradients = call.gradients(loss_of)
    return result, call.arranged(gradients, several)


def jacobian(call: Differentiated, several: bool) -> Object:
    """One gradient for each element of each result, in a loop."""
    results, variables = call.function(*call.args, **call.keywords), leaves_of(call.variables)
    rows = current().outside.constant(written.rows, "rows")

    def of_result(position: int, result: Object) -> Object:
        if rank_of(result) is None:
            raise ShapeError(
                f"a Jacobian needs a function that returns floats, not a {objects.class_of(result).__name__}"
            )

        def gradients(row: Object) -> Object:
            return call.gradients(lambda own: numpy("ravel", leaves_of(own)[position])[row])[1]

        shape = numpy("asarray", result).shape
        tables = rows(gradients, numpy("size", result), variables)
        return call.arranged([table.reshape((*shape, *table.shape[1:])) for table in tables], several)

    return shaped_like(results, [of_result(*own) for own in enumerate(leaves_of(results))])
