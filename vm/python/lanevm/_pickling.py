"""What spares a worker that unpickles a kernel for each of its tasks from compiling it each time."""

from collections.abc import Callable, Hashable
from typing import Any, TypeVar
from weakref import WeakValueDictionary

from ._errors import ProgramError
from ._recent import TURNS, Recent

T = TypeVar("T")

VERSION = 1

# More kernels than the tasks of one graph are likely to use in turn.
KEPT = 32

# A kernel, model or function with more bytes than this has weights, and goes with its last user.
SMALL_BYTES = 1 << 20

# Of those, this many are kept after all, once they have had to be made a second time.
KEPT_LARGE = 2

LIVE: WeakValueDictionary[Hashable, Any] = WeakValueDictionary()
RECENT: Recent[Any] = Recent(KEPT)
TIMES_MADE: Recent[int] = Recent(KEPT)


def restored(version: int, key: Hashable, make: Callable[[], T]) -> T:
    """What `key` stands for in this process. It has the attribute `_bytes`."""
    if version != VERSION:
        raise ProgramError(f"the pickle has version {version}, but this release of LaneVM reads only {VERSION}")
    with TURNS.of(key):
        found: T | None = LIVE.get(key)
        if found is None:
            found = LIVE[key] = make()
            TIMES_MADE.keep(key, (TIMES_MADE.find(key) or 0) + 1)
    if RECENT.find(key) is None:
        RECENT.keep(key, found)
        release_large()
    return found


def release_large() -> None:
    large = [key for key, kept in list(RECENT.values.items()) if kept._bytes > SMALL_BYTES]
    repeated = [key for key in large if (TIMES_MADE.find(key) or 0) > 1]
    for key in set(large).difference(repeated[-KEPT_LARGE:]):
        RECENT.values.pop(key, None)
