"""A small cache that threads share, and locks that survive a fork."""

import contextlib
import os
import threading
from collections import OrderedDict
from collections.abc import Hashable
from typing import Generic, TypeVar
from weakref import WeakValueDictionary

T = TypeVar("T")


class Turns:
    """A lock for each key, so that threads which need one thing make it once, and hold up no other thread.

    A forked child finds them all open, whichever thread held them.
    """

    def __init__(self) -> None:
        self.renew()
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(after_in_child=self.renew)

    def renew(self) -> None:
        self.guard = threading.RLock()
        self.locks: WeakValueDictionary[Hashable, threading.RLock] = WeakValueDictionary()

    def of(self, key: Hashable) -> contextlib.AbstractContextManager[object]:
        with self.guard:
            return self.locks.setdefault(key, threading.RLock())


TURNS = Turns()


class Recent(Generic[T]):
    """The values that were last asked for."""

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
