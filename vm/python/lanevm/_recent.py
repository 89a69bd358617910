"""A small cache that threads share, and that survives a fork."""

import contextlib
import os
import threading
from collections import OrderedDict
from collections.abc import Callable, Hashable
from typing import Generic, TypeVar

T = TypeVar("T")


class Guard:
    """A lock that a forked child finds open, whichever thread held it."""

    def __init__(self) -> None:
        self.renew()
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(after_in_child=self.renew)

    def renew(self) -> None:
        self.lock = threading.RLock()


GUARD = Guard()


class Recent(Generic[T]):
    """The values that were last asked for. Threads that ask for a new one together make it once."""

    def __init__(self, capacity: int) -> None:
        self.capacity = capacity
        self.values: OrderedDict[Hashable, T] = OrderedDict()

    def find(self, key: Hashable) -> T | None:
        found = self.values.get(key)
        if found is not None:
            # Another thread may just have dropped it.
            with contextlib.suppress(KeyError):
                self.values.move_to_end(key)
        return found

    def keep(self, key: Hashable, value: T) -> T:
        self.values[key] = value
        if len(self.values) > self.capacity:
            self.values.popitem(last=False)
        return value

    def get(self, key: Hashable, make: Callable[[], T]) -> T:
        with GUARD.lock:
            found = self.find(key)
            return self.keep(key, make()) if found is None else found
