"""Turns the limits and a call's settings into a machine, and keeps LaneVM from oversubscribing a scheduler's cores."""

import functools
import numbers
import os
import sys
import threading
import types
from typing import Literal, NamedTuple

from . import _native
from ._errors import ArgumentError
from ._native import Machine

Engine = Literal["auto", "interpreter", "cranelift", "wide"]
Folder = str | os.PathLike[str]

MAX_THREADS = 1024

# How many choices of settings are remembered. One that is forgotten costs a few microseconds, and no compilation.
MACHINES = 64

LIMITS = {name.replace("-", "_"): default for name, default, _ in _native.limits()}
WIDEST = {name.replace("-", "_"): most for name, _, most in _native.limits()}

# The functions from which Dask calls a task. Those of `dask.local` also serve its scheduler that has one thread.
WORKERS = {"distributed.worker", "distributed.threadpoolexecutor"}
LOCAL = "dask.local"


class Settings(NamedTuple):
    """Pickles hold these by position, so a new one goes last and has a default."""

    threads: int | None
    engine: str
    timeout: float | None
    cache: str | None = None


def cache_folder(cache: Folder | None) -> str | None:
    """An absolute path, since settings are remembered by it and the working directory may change. "" stands for none."""
    if cache is None:
        return None
    try:
        path = os.fsdecode(cache)
    except TypeError:
        raise ArgumentError(f"`cache` must be None or the path of a folder, not {cache!r}") from None
    if "\0" in path:
        raise ArgumentError("`cache` has a null character, which no path can have")
    try:
        return path and os.path.join(os.getcwd(), os.path.expanduser(path))
    except OSError:
        return path


def machine(threads: int | None, engine: str, timeout: float | None, cache: str | None = None) -> Machine:
    try:
        return cached_machine(threads, engine, timeout, cache)
    except TypeError:
        # A setting that cannot be hashed gets its proper message too.
        return new_machine(threads, engine, timeout, cache)


def new_machine(threads: int | None, engine: str, timeout: float | None, cache: str | None) -> Machine:
    if threads is not None and not (isinstance(threads, numbers.Integral) and 1 <= int(threads) <= MAX_THREADS):
        raise ArgumentError(f"`threads` must be None or an integer from 1 to {MAX_THREADS}, not {threads!r}")
    if timeout is not None and not (isinstance(timeout, numbers.Real) and float(timeout) > 0):
        raise ArgumentError(f"`timeout` must be None or a positive number of seconds, not {timeout!r}")
    chosen = threads or thread_count_in("LANEVM_NUM_THREADS")
    return Machine(
        chosen or thread_count_in("OMP_NUM_THREADS"), chosen or 1, str(engine), timeout, list(LIMITS.values()), cache
    )


cached_machine = functools.lru_cache(maxsize=MACHINES, typed=True)(new_machine)


@functools.cache
def default_machine() -> Machine:
    """That for the default settings, which is found without hashing any."""
    return machine(None, "auto", None)


def set_limits(**limits: int) -> dict[str, int]:
    """Sets limits for all that is evaluated, assembled, loaded or given to `jit` from now on, and returns them as they were.

    They are `nesting`, `statements`, `expression_depth`, `rank`, `memory` and `file_size`.
    """
    for name, value in limits.items():
        if name not in LIMITS:
            raise ArgumentError(f"there is no limit named `{name}`; there are {', '.join(LIMITS)}")
        if not (isinstance(value, numbers.Integral) and 0 <= int(value) <= WIDEST[name]):
            raise ArgumentError(f"`{name}` must be an integer from 0 to {WIDEST[name]}, not {value!r}")
    before = dict(LIMITS)
    LIMITS.update(limits)
    cached_machine.cache_clear()
    default_machine.cache_clear()
    return before


def thread_count_in(variable: str) -> int | None:
    # OpenMP's may list a count for each level of nesting.
    text = os.environ.get(variable, "").split(",")[0].strip()
    return min(int(text), MAX_THREADS) or None if text.isdecimal() else None


def describe_thread() -> tuple[bool, bool]:
    """Whether this is the main thread, and whether Dask runs tasks on it beside others. Each thread is asked once."""
    is_main = threading.current_thread() is threading.main_thread()
    callers = set()
    frame: types.FrameType | None = sys._getframe()
    while frame is not None:
        callers.add(frame.f_globals.get("__name__"))
        frame = frame.f_back
    is_child = "multiprocessing" in sys.modules and sys.modules["multiprocessing"].parent_process() is not None
    return is_main, bool(callers & WORKERS) or (LOCAL in callers and (is_child or not is_main))
