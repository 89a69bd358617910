"""The exceptions of a traced function. Each is a `lanevm.Error`, and also what Python would have raised."""

import builtins
import functools
from typing import Any

import numpy as np

from .. import _errors
from .._errors import Error, TraceError
from .places import Places

Kinds = tuple[Any, ...]

OVERFLOWS = ("integer overflow", "does not fit", "is out of range for i", "is out of range for u")

KINDS = vars(builtins) | {"LinAlgError": np.linalg.LinAlgError, "np.linalg.LinAlgError": np.linalg.LinAlgError}


def blend(kinds: Kinds, message: str, line: int | None) -> Error:
    """Pickles name this function, so it stays where it is."""
    error = blended(kinds)(message)
    error.line = line
    return error


@functools.lru_cache(maxsize=256)
def blended(kinds: Kinds) -> type[Error]:
    if issubclass(kinds[0], Error):
        return kinds[0]
    members = {
        "__module__": "lanevm",
        "__init__": Exception.__init__,
        "__str__": Exception.__str__,
        "__reduce__": lambda error: (blend, (kinds, str(error), error.line)),
    }
    try:
        return type(type(kinds[0].__name__, (*kinds, Error), members)(""))  # type: ignore[no-any-return]
    except TypeError:
        return Error


def titled(error: BaseException) -> str:
    """As the last line of a traceback has it."""
    return f"{type(error).__name__}: {error}".removesuffix(": ")


class Explainer:
    """Gives errors the user's file and line, and Python's class."""

    def __init__(self, places: Places) -> None:
        self.places = places
        # The class of each exception that the code may raise, by its message.
        self.raised: dict[str, type[BaseException]] = {}
        self.attributes: dict[str, dict[str, object]] = {}

    def note(self, message: str, error: BaseException) -> None:
        self.raised[message] = type(error)
        self.attributes[message] = {
            name: own for name, own in vars(error).items() if type(own) in (bool, int, float, str)
        }

    def error(self, kind: type[BaseException], message: str, place: int) -> Error:
        found = self.places.line(place)
        where, line = (f", at {found[0]}:{found[1]}", found[1]) if found else ("", None)
        if TraceError in (kind, self.raised.get(message)):
            return blend((TraceError,), f"cannot trace this{where}: {message}", line)
        # The builder starts a message with the names of the exceptions that Python may raise there.
        named = [KINDS.get(name) for name in message.partition(": ")[0].split(" or ")]
        kinds: Kinds = tuple(own for own in named if isinstance(own, type) and issubclass(own, Exception))
        cause = message.partition(": ")[2] if len(kinds) == 1 or message in self.raised else ""
        if message in self.raised:
            kinds = (self.raised[message],)
        elif not kinds and any(words in message for words in OVERFLOWS):
            kinds = (OverflowError,)
        elif kind is _errors.AssertError and not kinds:
            # The builder's other tests are of shapes and of values.
            kinds = (_errors.ShapeError,)
        elif kind is not _errors.AssertError and all(issubclass(kind, own) for own in kinds):
            kinds = (kind,)
        error = blend((_errors.AssertError,) if kinds == (AssertionError,) else kinds, (cause or message) + where, line)
        vars(error).update(self.attributes.get(message, {}), line=line)
        return error

    def __call__(self, error: BaseException) -> BaseException:
        """The exception for one of lowering or of a launch."""
        if not isinstance(error, Error) or error.line is None:
            return error
        kind = TraceError if type(error) is _errors.ProgramError else type(error)
        return self.error(kind, str(error).removeprefix(f"line {error.line}: "), error.line)
