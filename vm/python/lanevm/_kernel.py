"""Expressions, kernels and models. What only some uses need is imported there, to keep `import lanevm` quick."""

import codecs
import itertools
import os
import sys
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from . import _native
from ._errors import ArgumentError, FileError, ProgramError
from ._settings import Engine, Folder, Settings, cache_folder, default_machine, machine

if TYPE_CHECKING:
    from ._signature import Parameter

# The commonest types of value that have no index.
UNLABELLED = frozenset({np.ndarray, int, float})

# No UTF-8 text starts so.
BYTECODE_MARK = b"\x89"


class Kernel(_native.Runner):
    """A verified program, from `assemble` or `load`. Any number of threads may call it at once.

    It takes its arguments by name, or in the order of its signature. It updates `.inout` arrays in place, writes into
    an array that is given for an output, and allocates the other outputs. It returns all of these in a dict.
    """

    _settings: Settings
    # The size of what it was read from.
    _bytes: int

    @cached_property
    def signature(self) -> tuple["Parameter", ...]:
        """The parameters and buffers, in order."""
        from ._signature import of_kernel

        return of_kernel(self)

    @property
    def asm(self) -> str:
        """Text that assembles to the same program."""
        return self._assembly()

    def check(self) -> str:
        """Tells how each loop and access will run, and why, as `lanevm check` does."""
        return self._report()

    def _stored(self) -> tuple[str, bytes]:
        return "bytecode", self._encoded()

    def __reduce__(self) -> tuple[Any, ...]:
        from ._pickling import VERSION

        return restore, (VERSION, *self._stored(), *self._settings)

    def __repr__(self) -> str:
        return f"<lanevm.Kernel({', '.join(own.name for own in self.signature)})>"


class Model(Kernel):
    """An ONNX model, from `load`. It is compiled for the inputs of a call, unless an earlier call's code serves them.

    An input that the file has a default for may be given too: by name, or after the inputs that have none.

    `signature`, `asm` and `check` show it as compiled for all the sizes that it declares, and with its defaults.
    """

    @cached_property
    def metadata(self) -> dict[str, str]:
        """The file's `metadata_props`."""
        return self._metadata()

    @cached_property
    def signature(self) -> tuple["Parameter", ...]:
        """The inputs as they are declared, then the outputs, and then the seed if it has random operators."""
        from ._signature import of_model

        return of_model(self)

    @cached_property
    def _content(self) -> bytes:
        """It is kept once it is made, since a model that is pickled once is often pickled for each task."""
        return self._encoded()

    def _stored(self) -> tuple[str, bytes]:
        return "onnx", self._content

    def __repr__(self) -> str:
        inputs, names = self._declared()
        return f"<lanevm.Model({', '.join(row[0] for row in inputs)}) -> {', '.join(names)}>"


def make(form: str, content: bytes, settings: Settings, path: str | None = None) -> Kernel:
    kernel = (Model if form == "onnx" else Kernel)(machine(*settings), form, content, path)
    kernel._settings, kernel._bytes = settings, len(content)
    return kernel


def restore(version: int, *stored: Any) -> Kernel:  # noqa: ANN401
    """Pickles name this function, so it stays where it is."""
    import hashlib

    from ._pickling import restored

    key = [hashlib.sha256(part).digest() if isinstance(part, bytes) else part for part in stored]
    return restored(version, tuple(key), lambda: make(stored[0], stored[1], Settings(*stored[2:])))


def require_text(name: str, value: object) -> None:
    if not isinstance(value, str):
        raise ArgumentError(f"`{name}` must be a str, not a {type(value).__name__}")
    if not value.isascii() and any("\ud800" <= character <= "\udfff" for character in value):
        raise ProgramError(f"`{name}` has a lone surrogate, which is no character")


def require_one_index(expression: str, values: dict[str, Any]) -> None:
    """pandas pairs elements by their labels, and an expression by their positions."""
    labelled = [
        name
        for name, value in values.items()
        if type(value) is not np.ndarray and hasattr(value, "axes") and hasattr(value, "iloc")
    ]
    if len(labelled) < 2:
        return
    used = [name for name in _native.input_names(expression) if name in labelled]
    for one, other in itertools.combinations(used, 2):
        for labels, others in zip(reversed(values[one].axes), reversed(values[other].axes), strict=False):
            if not labels.equals(others):
                raise ArgumentError(
                    f"the indexes of `{one}` and `{other}` differ; align them, or pass their .to_numpy()"
                )


def evaluate(
    expression: str,
    /,
    *,
    out: object = None,
    threads: int | None = None,
    engine: Engine = "auto",
    timeout: float | None = None,
    **values: object,
) -> Any:  # noqa: ANN401
    """Computes a NumPy expression over `values` in one fused kernel, which is cached.

    A lone expression, whose name is "out", gives an array: `out`, if that is given. Assignments to other names, as in
    "a = ...; b = ...", give a dict of the names that do not start with "_".
    """
    if type(expression) is not str or not expression.isascii():
        require_text("expression", expression)
    if "pandas" in sys.modules and not UNLABELLED.issuperset(map(type, values.values())):
        require_one_index(expression, values)
    if threads is None and timeout is None and type(engine) is str and engine == "auto":
        return default_machine().evaluate(expression, values, out)
    return machine(threads, engine, timeout).evaluate(expression, values, out)


def assemble(text: str, *, threads: int | None = None, engine: Engine = "auto", timeout: float | None = None) -> Kernel:
    """Assembles and verifies a program."""
    require_text("text", text)
    return make("text", text.encode(), Settings(threads, engine, timeout))


def decode(content: bytes) -> str:
    """Text as editors save it."""
    if content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return content.decode("utf-16")
    try:
        return content.decode("utf-8-sig")
    except UnicodeDecodeError:
        if b"\0" in content:
            raise
        return content.decode("cp1252")


def load(
    path: str | os.PathLike[str] | bytes | bytearray | memoryview,
    *,
    threads: int | None = None,
    engine: Engine = "auto",
    timeout: float | None = None,
    cache: Folder | None = None,
) -> Kernel:
    """Reads assembly text, bytecode or, if the file's name ends in .onnx, a `Model`.

    In place of a path it takes the bytes of bytecode, or of a model that has no external data.
    `cache` is a private folder that keeps the compiled code for later processes, in place of `LANEVM_CACHE_DIR`.
    """
    settings = Settings(threads, engine, timeout, cache_folder(cache))
    if isinstance(path, bytes | bytearray | memoryview):
        content = bytes(path)
        return make("bytecode" if content.startswith(BYTECODE_MARK) else "onnx", content, settings)
    try:
        file, content = os.fsdecode(path), b""
        is_model, size = file.lower().endswith(".onnx"), os.stat(file).st_size
        # A model's weights go from the file straight to where they stay.
        if not is_model:
            with open(file, "rb") as stream:
                content = stream.read()
        is_bytecode = content.startswith(BYTECODE_MARK)
        text = b"" if is_bytecode else decode(content).encode()
    except TypeError as cause:
        raise ArgumentError(f"`path` must be a path or bytes, not a {type(path).__name__}") from cause
    except UnicodeDecodeError as cause:
        raise FileError(f"cannot read {file}: it is not bytecode, text or named .onnx") from cause
    except (OSError, ValueError) as cause:
        raise FileError(f"cannot read {file}: {getattr(cause, 'strerror', cause)}") from cause
    if not is_model:
        return make("bytecode", content, settings) if is_bytecode else make("text", text, settings, file)
    model = make("onnx", b"", settings, file)
    model._bytes = size
    return model
