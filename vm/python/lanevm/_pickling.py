"""What lets a worker that unpickles a kernel for each of its tasks compile it only once."""

from collections.abc import Callable, Hashable
from typing import Any, TypeVar

from ._errors import ProgramError
from ._recent import Recent

T = TypeVar("T")

VERSION = 1

# More kernels than the tasks of one graph are likely to use in turn.
KEPT = 32

RESTORED: Recent[Any] = Recent(KEPT)


def restored(version: int, key: Hashable, make: Callable[[], T]) -> T:
    if version != VERSION:
        raise ProgramError(f"the pickle has version {version}, but this release of LaneVM reads only {VERSION}")
    return RESTORED.get(key, make)
