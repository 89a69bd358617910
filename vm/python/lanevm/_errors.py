"""The exceptions. Each is also the built-in one that NumPy would raise in its place."""


class Error(Exception):
    """The base of every exception that LaneVM raises."""

    line: int | None = None
    """The program's line that is at fault, from 1, if there is one."""


class ProgramError(Error, ValueError):
    """Assembly text, bytecode, an expression, a model or a pickle is not a valid program."""


class ArgumentError(Error, TypeError, ValueError):
    """An argument or a setting is missing, unknown, repeated, or read-only where it is written."""


class DTypeError(Error, TypeError):
    """A value has the wrong element type."""


class ShapeError(Error, ValueError):
    """Shapes do not agree, or a size cannot be computed."""


class OutOfRangeError(Error, IndexError):
    """A subscript, or the length of a `TRIM`, is out of range."""


class AssertError(Error, AssertionError):
    """An `ASSERT` failed."""


class OutOfMemoryError(Error, MemoryError):
    """A launch or a file needs more memory than its limit allows, or than the system gives."""


class TimedOutError(Error, TimeoutError):
    """A launch ran past its timeout."""


class CancelledError(Error):
    """Ctrl-C stopped a launch that had changed its arguments, and the signal's handler raised nothing."""


class UnsupportedError(Error, NotImplementedError):
    """LaneVM or this machine cannot do what was asked."""


class FileError(Error, OSError):
    """A file cannot be read, or is not in its format."""


class TraceError(Error, TypeError):
    """A function does something that `jit` cannot trace."""
