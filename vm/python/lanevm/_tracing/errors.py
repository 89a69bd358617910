"""The exceptions of a traced function. Each is a `lanevm.Error`, and also what Python would have raised."""

import builtins
import functools

from .. import _errors
from .._errors import Error, TraceError
from .places import Places


def blend(kinds: tuple[type[BaseException], ...], message: str, line: int | None) -> Error:
    """Pickles name this function, so it stays where it is."""
    error = blended(kinds)(message)
    error.line = line
    return error


@functools.lru_cache(maxsize=256)
def blended(kinds: tuple[type[BaseException], ...]) -> type[Error]:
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

    def error(self, kind: type[BaseException], message: str, place: int) -> Error:
        found = self.places.line(place)
        where, line = (f", at {found[0]}:{found[1]}", found[1]) if found else ("", None)
        if TraceError in (kind, self.raised.get(message)):
            return blend((TraceError,), f"cannot trace this{where}: {message}", line)
        # The builder starts a message with the names of the exceptions that Python may raise there.
        named = [getattr(builtins, name, None) for name in message.partition(": ")[0].split(" or ")]
        kinds = tuple(own for own in named if isinstance(own, type) and issubclass(own, Exception))
        if message in self.raised:
            kinds = (self.raised[message],)
        elif kind is not _errors.AssertError and all(issubclass(kind, own) for own in kinds):
            kinds = ()
        if len(kinds) == 1:
            message = message.removeprefix(kinds[0].__name__).removeprefix(": ") or message
        return blend((kind,) if kinds in ((), (AssertionError,)) else kinds, message + where, line)

    def __call__(self, error: BaseException) -> BaseException:
        """The exception for one of lowering or of a launch."""
        if not isinstance(error, Error) or error.line is None:
            return error
        kind = TraceError if type(error) is _errors.ProgramError else type(error)
        return self.error(kind, str(error).removeprefix(f"line {error.line}: "), error.line)
