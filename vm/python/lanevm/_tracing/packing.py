"""Lets a function return a new list, dict or instance on ways that data chooses.

The builder can join tuples, so each is returned as a tuple of its members, and is made again after the call. That is exact,
since nothing else can hold an object that was made inside a branch.
"""

import functools
from collections.abc import Callable
from typing import NoReturn

from . import mutation, objects
from .context import Object, current, refuse


class Packed:
    """The class and the keys of such an object, and its members."""

    def __init__(self, form: tuple[type, tuple[Object, ...]], *members: Object) -> None:
        self.form, self.members = form, members

    def refuse(self, *_: Object, **__: Object) -> NoReturn:
        refuse(
            "the form of this list, dict or object depends on data; "
            "give it the same members on each way, of the same ranks, and put copies in it in place of views"
        )

    __getattr__ = __getitem__ = __setitem__ = __iter__ = __len__ = __bool__ = __call__ = __eq__ = __repr__ = refuse
    __class__ = property(refuse)  # type: ignore[assignment]


@functools.lru_cache(maxsize=1024)
def packer(form: tuple[type, tuple[Object, ...]]) -> Callable[..., Packed]:
    return functools.partial(Packed, form)


def packed(value: Object, fresh: dict[int, Object]) -> Object:
    """`value`, with each of the `fresh` objects in it packed. One that it holds twice is not."""
    kind = type(value)
    if kind is tuple:
        return tuple(packed(own, fresh) for own in value)
    if kind not in (list, dict, objects.Instance) or fresh.pop(id(value), None) is None:
        return value
    members = objects.get(value, "__dict__") if kind is objects.Instance else value
    if kind is not list and not all(type(key) in (str, int) for key in members):
        return value
    form = objects.class_of(value), () if kind is list else tuple(members)
    return Packed(form, *(packed(own, fresh) for own in (members if kind is list else members.values())))


def born_since(count: int) -> dict[int, Object]:
    """The objects that were made in a branch or a loop, after the first `count` that the trace has seen."""
    return {key: value for key, (value, region) in [*current().births.items()][count:] if region}


def unpacked(value: Object, note: Callable[[Object], Object] = mutation.note_birth) -> Object:
    if type(value) is tuple:
        return tuple(unpacked(own, note) for own in value)
    if type(value) is not Packed:
        return value
    (kind, keys), members = value.form, unpacked(value.members, note)
    if kind in (list, dict):
        return note([*members] if kind is list else dict(zip(keys, members, strict=True)))
    made = objects.Instance(kind, None)
    objects.get(made, "__dict__").update(zip(keys, members, strict=True))
    return note(made)
