"""The stand-in for an array during a trace. It answers NumPy's dispatch by writing each call down."""

import math
from collections.abc import Callable, Iterator
from typing import Any, NoReturn

import numpy as np

from ._arrays import view
from ._trace import ACTIVE, Trace, literal, refusal

# Where the expression language has another name than NumPy or SciPy.
RENAMED = {"expit": "sigmoid", "around": "round", "deg2rad": "radians", "rad2deg": "degrees", "conjugate": "conj"}

# Arguments that change only how NumPy works, and not its result.
IGNORED = {"copy", "optimize", "subok"}

# Functions whose results NumPy may give as views of their first argument.
VIEWS = frozenset(
    [
        "reshape",
        "ravel",
        "transpose",
        "matrix_transpose",
        "swapaxes",
        "moveaxis",
        "squeeze",
        "expand_dims",
        "atleast_1d",
        "atleast_2d",
        "broadcast_to",
        "flip",
        "flipud",
        "fliplr",
        "rot90",
        "diag",
        "diagonal",
        "real",
        "split",
        "array_split",
        "unstack",
    ]
)

# Functions that give several arrays.
SEVERAL = frozenset(["split", "array_split", "unstack", "meshgrid", "nonzero", "histogram", "linalg.slogdet"])

BINARY = {
    "add": "+", "sub": "-", "mul": "*", "truediv": "/", "floordiv": "//", "mod": "%", "pow": "**", "matmul": "@",
    "and": "&", "or": "|", "xor": "^", "lshift": "<<", "rshift": ">>",
}  # fmt: skip
COMPARISONS = {"eq": "==", "ne": "!=", "lt": "<", "le": "<=", "gt": ">", "ge": ">="}
UNARY = {"neg": "-{}", "pos": "+{}", "invert": "~{}", "abs": "abs({})"}

ESCAPED = "a traced array is used outside the call, or the thread, that traces it"


class Tracer:
    """An array, or a Python float, of which only the type and the shape are known."""

    __hash__ = None  # type: ignore[assignment]

    def __init__(self, trace: Trace, name: str, given: np.ndarray | np.generic | float | None = None) -> None:
        self._trace, self._name = trace, name
        # The argument that it is, if any.
        self._given = given
        # For a view: the array that it looks at, its text with `{}` for that, and that array's name when it was made.
        self._base: Tracer | None = None
        self._recipe = self._base_name = ""
        # Its subscript, if changing it can be passed on to the base.
        self._key: str | None = None
        # Whether it has been changed through a view that cannot pass that on.
        self._is_lost = False
        self._like: np.ndarray | None = None

    def _use(self) -> str:
        """The name of its present value."""
        if ACTIVE.get() is not self._trace:
            raise refusal(ESCAPED)
        if self._is_lost:
            raise refusal("this array was changed through a reshaped or transposed view; change the array itself")
        base = self._base
        if base is not None and (base._is_lost or base._use() != self._base_name) and not self._is_scalar():
            self._base_name = base._use()
            self._name = self._trace.emit(self._recipe.replace("{}", self._base_name))
        return self._name

    def _view(self, recipe: str, key: str | None = None) -> "Tracer":
        base_name = self._use()
        made = derive(recipe.replace("{}", base_name))
        made._base, made._recipe, made._base_name, made._key = self, recipe, base_name, key
        return made

    def _prototype(self) -> np.ndarray:
        """An array with its dtype, and as many elements as it has axes."""
        if self._like is None and self._given is not None:
            self._like = np.empty(np.ndim(self._given), np.asarray(self._given).dtype)
        elif self._like is None:
            self._like = self._trace.ask(f"zeros({self._name}.ndim, {self._name}.dtype)")
        return self._like

    def _is_scalar(self) -> bool:
        """NumPy gives a result without axes as a number, which is no view and never changes."""
        return not isinstance(self._given, np.ndarray) and len(self._prototype()) == 0

    def _change(self, statement: str) -> None:
        """Carries out `statement`, in which `{}` stands for this array, and which leaves its type and shape."""
        changed, root = self._trace.emit_changed(self._use(), statement), self
        while root._base is not None:
            root = root._base
        if root._given is not None:
            raise refusal("it changes an argument in place; change a `.copy()`, and return that")
        self._name = changed
        if self._base is not None and self._key is not None:
            self._base._change(f"{{}}{self._key} = {changed}")
            self._base_name = self._base._name
        elif self._base is not None:
            root._is_lost, self._base = True, None

    @property
    def dtype(self) -> np.dtype:
        return self._prototype().dtype

    @property
    def ndim(self) -> int:
        return len(self._prototype())

    @property
    def shape(self) -> tuple[int, ...]:
        self._trace.read_shapes = True
        if self._given is not None:
            return np.shape(self._given)
        return tuple(self._length(f"shape[{axis}]") for axis in range(self.ndim))

    def _length(self, attribute: str) -> int:
        return int(self._trace.ask(f"{self._use()}.{attribute}", of_sizes=True))

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def itemsize(self) -> int:
        return self.dtype.itemsize

    def __len__(self) -> int:
        if self.ndim == 0:
            raise refusal("an array without axes has no length")
        return self.shape[0] if self._given is not None else self._length("shape[0]")

    def __iter__(self) -> Iterator["Tracer"]:
        return iter([self[row] for row in range(len(self))])

    def __repr__(self) -> str:
        return "<traced array>"

    def __getitem__(self, key: object) -> "Tracer":
        parts, text = key if isinstance(key, tuple) else (key,), subscript(key)
        is_basic = all(isinstance(part, int | np.integer | slice) or part is None or part is ... for part in parts)
        return self._view("{}" + text, text) if is_basic else derive(self._use() + text)

    def __setitem__(self, key: object, value: object) -> None:
        self._change(f"{{}}{subscript(key)} = {spell(value)}")

    def __divmod__(self, other: object) -> object:
        return np.divmod(self, other)  # type: ignore[call-overload]

    def __rdivmod__(self, other: object) -> object:
        return np.divmod(other, self)  # type: ignore[call-overload]

    def fill(self, value: object) -> None:
        self[...] = value

    def sort(self, axis: int = -1, **options: object) -> None:
        self[...] = call("sort", (self, axis), options)

    def __getattr__(self, name: str) -> Any:  # noqa: ANN401
        if name.startswith("_") or not hasattr(np.ndarray, name):
            raise AttributeError(f"an array has no attribute {name!r}")
        if name in ("T", "mT", "real"):
            return self._view("{}." + name)
        if name in ("item", "tolist", "tobytes"):
            self._concrete(f"`.{name}()` needs an array's values")
        if name == "imag":
            return call(name, (self,), {})
        if not callable(getattr(np.ndarray, name)):
            raise refusal(f"the attribute `{name}` is not supported")
        return lambda *args, **keywords: call(name, (self, *args), keywords)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: object, **keywords: Any) -> object:  # noqa: ANN401
        name = ufunc.__name__ if method == "__call__" else f"{ufunc.__name__}.{method}"
        if method == "at":
            target, key, *values = inputs
            writable(target)._change(f"{name}({{}}, s_{subscript(key)}, {', '.join(map(spell, values))})")
            return None
        if name == "divmod" and not keywords:
            return call("floor_divide", inputs, {}), call("remainder", inputs, {})
        (out,) = keywords.pop("out", (None,))[:1]
        return call(name, inputs, keywords | {"out": out})

    def __array_function__(
        self, function: Callable[..., object], _: object, args: tuple[Any, ...], keywords: dict[str, object]
    ) -> object:
        name = f"{function.__module__}.{function.__name__}".removeprefix("numpy.")
        if name in ("shape", "ndim", "size") and len(args) == 1 and not keywords:
            return getattr(args[0], name)
        if name in ("result_type", "iscomplexobj", "isrealobj"):
            return function(*(np.empty(0, own.dtype) if isinstance(own, Tracer) else own for own in args))
        if name in ("put_along_axis", "fill_diagonal"):
            writable(args[0])._change(f"{name}({', '.join(['{}', *arguments(args[1:], keywords)])})")
            return None
        return call("nonzero" if name == "where" and len(args) == 1 else name, args, keywords)

    def _concrete(self, cause: str) -> NoReturn:
        self._trace.read_values = True
        raise refusal(cause)

    def __bool__(self) -> bool:
        return self._concrete("`if`, `while`, `and`, `or` and `not` need a value, which is not known yet; use np.where")

    def __float__(self) -> NoReturn:
        self._concrete(
            "a Python number needs a value, which is not known yet. Use NumPy's functions instead of those of `math`, "
            "and make an array that is to be filled with np.zeros_like(x, shape=...)"
        )

    __int__ = __index__ = __complex__ = __round__ = __trunc__ = __float__

    def __array__(self, *_: object, **__: object) -> NoReturn:
        self._concrete(
            "a NumPy array needs values, which are not known yet. Use np.stack for np.array, and .astype for np.asarray "
            "or np.float32. An array that is indexed by a traced one must be an argument, or be read with np.take_along_axis"
        )


def current() -> Trace:
    trace = ACTIVE.get()
    if trace is None:
        raise refusal(ESCAPED)
    return trace


def derive(text: str) -> Tracer:
    return Tracer(current(), current().emit(text))


def writable(target: object) -> Tracer:
    if not isinstance(target, Tracer):
        raise refusal("it writes a traced value into a plain array; write `a = a + x`, or start from np.zeros_like(x)")
    return target


def spell(value: object) -> str:
    """`value` in the expression language."""
    match value:
        case Tracer():
            return value._use()
        case np.generic() if value.dtype.kind in "biuf" and value.dtype.itemsize <= 8:
            return f"{value.dtype.name}({literal(value.item())})"
        case bool() | None | str():
            return repr(value)
        case int() | float():
            return literal(int(value) if isinstance(value, int) else float(value))
        case tuple():
            return f"({''.join(spell(member) + ', ' for member in value)})"
        case list() | range():
            return f"[{', '.join(map(spell, value))}]"
        case np.dtype() | type():
            return np.dtype(value).name
    if not any(hasattr(value, protocol) for protocol in ("__array__", "__dlpack__")):
        raise refusal(f"a {type(value).__name__} is not supported as an operand")
    array = view("a constant", value)
    if array.dtype.kind not in "biuf" and array.dtype.name != "bfloat16":
        raise refusal(f"the dtype {array.dtype} is not supported")
    return current().constant(array)


def subscript(key: object) -> str:
    def part(own: object) -> str:
        if isinstance(own, slice):
            return ":".join("" if bound is None else whole(bound) for bound in (own.start, own.stop, own.step))
        return "..." if own is ... else whole(own)

    def whole(own: object) -> str:
        return spell(int(own) if isinstance(own, np.integer) else own)

    return f"[{', '.join(map(part, key)) or '...'},]" if isinstance(key, tuple) else f"[{part(key)}]"


def arguments(args: tuple[object, ...], keywords: dict[str, Any]) -> list[str]:
    if isinstance(keywords.get("dtype"), str):
        keywords = keywords | {"dtype": np.dtype(keywords["dtype"])}
    return [*map(spell, args), *(f"{key}={spell(own)}" for key, own in keywords.items() if key not in IGNORED)]


def gives_several(name: str, args: tuple[Any, ...], keywords: dict[str, Any]) -> bool:
    if name == "unique":
        return any(args[1:4]) or any(own for key, own in keywords.items() if key.startswith("return_"))
    if name == "gradient":
        axis = keywords.get("axis")
        return bool((np.ndim(args[0]) if axis is None else np.size(axis)) > 1)
    return name in SEVERAL


def call(name: str, args: tuple[Any, ...], keywords: dict[str, Any]) -> Any:  # noqa: ANN401
    """Traces a call of NumPy's function `name`."""
    name, keywords = RENAMED.get(name, name), dict(keywords)
    if (out := keywords.pop("out", None)) is not None:
        # Unlike an assignment, `out=` refuses a result of another kind.
        result = call(name, args, keywords)
        if not np.can_cast(result.dtype, writable(out).dtype, "same_kind"):
            raise refusal(f"the result is {result.dtype}, which does not suit an `out` of {out.dtype}")
        out[...] = result
        return out
    if name == "astype" and len(args) > 1:
        args = (args[0], np.dtype(args[1]), *args[2:])
    if name.endswith("_like") and (shape := keywords.pop("shape", None)) is not None:
        args = (derive(f"zeros({spell(shape)}, {spell(args[0])}.dtype)"), *args[1:])

    is_view = name in VIEWS and len(args) > 0 and isinstance(args[0], Tracer)
    recipe = f"{name}({', '.join(['{}', *arguments(args[1:], keywords)] if is_view else arguments(args, keywords))})"
    make = args[0]._view if is_view else derive
    if not gives_several(name, args, keywords):
        return make(recipe)
    count = int(current().ask(f"len({make(recipe)._name})"))
    members = [make(f"{recipe}[{position}]") for position in range(count)]
    return members if name.endswith("split") else tuple(members)


def add_operators() -> None:
    def written(pattern: str) -> Callable[..., Tracer]:
        return lambda *operands: derive(pattern.format(*map(spell, operands)))

    def in_place(symbol: str) -> Callable[[Tracer, object], Tracer]:
        def update(target: Tracer, other: object) -> Tracer:
            if target._is_scalar():
                return written(f"{{}} {symbol} {{}}")(target, other)
            target._change(f"{{}} {symbol}= {spell(other)}")
            return target

        return update

    for name, symbol in (BINARY | COMPARISONS).items():
        setattr(Tracer, f"__{name}__", written(f"{{0}} {symbol} {{1}}"))
    for name, symbol in BINARY.items():
        setattr(Tracer, f"__r{name}__", written(f"{{1}} {symbol} {{0}}"))
        setattr(Tracer, f"__i{name}__", in_place(symbol))
    for name, pattern in UNARY.items():
        setattr(Tracer, f"__{name}__", written(pattern))


add_operators()
