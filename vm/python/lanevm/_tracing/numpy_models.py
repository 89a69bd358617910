"""Where NumPy's functions and methods have more to them than the builder's: types, keywords, views and rank 0."""

import enum
import functools
import math
import operator
from collections.abc import Callable

import numpy as np

from .._native import Tracer
from . import objects, written
from .context import Object, apply, current, numpy, refuse
from .floating import ErrorState
from .iterators import Deferred, Flat
from .library import MODELS, SHARED_WITH_NUMPY, Library, built, is_traced
from .values import NUMBERS, Traced, ZeroRank, class_answer, dtype_of, is_stand_in, rank_of, wrapping, zero_rank

# The methods that are NumPy's functions of the array, and those that the builder has as methods.
FUNCTION_METHODS = frozenset(
    """all any argmax argmin argpartition argsort clip cumprod cumsum diagonal dot max mean min nonzero prod ravel repeat
    round searchsorted squeeze std sum swapaxes take trace var""".split()  # noqa: SIM905
)
OWN_METHODS = frozenset("bit_count bit_length fill flatten is_integer item partition reshape sort transpose".split())  # noqa: SIM905

# The value with which each fold starts, and the operation that joins it to an `initial` one.
FOLDS: dict[str, tuple[Object, Object]] = {
    "sum": (False, np.add),
    "prod": (True, np.multiply),
    "any": (False, None),
    "all": (True, None),
    "max": (None, np.maximum),
    "min": (None, np.minimum),
    "amax": (None, np.maximum),
    "amin": (None, np.minimum),
}


def models(names: str) -> Callable[[Callable[..., Object]], Callable[..., Object]]:
    def register(function: Callable[..., Object]) -> Callable[..., Object]:
        MODELS.update({f"numpy.{name}": function for name in names.split()})
        return function

    return register


def function(real: Object) -> Object:
    return current().outside.constant(real, real.__name__)


def prototype(value: Object) -> Object:
    """Something real with the class, the type and the rank of `value`."""
    if type(value) in (list, tuple):
        return type(value)(map(prototype, value))
    if type(value) is objects.Numbers:
        return [prototype(value[0])]
    if not is_stand_in(value):
        return objects.Opaque.refuse(value) if type(value) is objects.Opaque else value
    if rank_of(value) or type(value) is ZeroRank:
        return np.zeros((1,) * (rank_of(value) or 0), dtype_of(value))
    return value.classes()[-1](0)


@models("result_type can_cast iscomplexobj isrealobj isscalar iterable ndim finfo iinfo common_type issubdtype")
def about_types(own: Library, *args: Object, **keywords: Object) -> Object:
    if own.path == "numpy.result_type":
        [class_answer(each, lambda kind: kind in NUMBERS and kind.__module__) for each in args if type(each) is Traced]
    return own.real(*prototype(args), **keywords)


@models("shape size")
def about_shape(own: Library, a: Object, axis: Object = None) -> Object:
    array = function(np.asarray)(a)
    return getattr(array, own.real.__name__) if axis is None else array.shape[axis]


@models("errstate")
def error_state(_: Library, **modes: Object) -> ErrorState:
    return ErrorState(**modes)


@models("ndindex ndenumerate")
def indices(own: Library, *args: Object) -> Deferred:
    return Deferred(own.path, *args)


def as_dtype(dtype: Object) -> Object:
    return dtype if dtype is None else np.dtype(dtype)


def ordered(array: Object, order: Object, *, copies: bool = False) -> Object:
    """`array` if it is laid out in this order, and otherwise a copy that is."""
    if not rank_of(array):
        return array
    if order == "F":
        turned = array.T
        return array if (made := ordered(turned, "C", copies=copies)) is turned else made.T
    if order == "C":
        return apply("method", "copy", array) if copies else numpy("ascontiguousarray", array)
    return numpy("copy", array) if copies else array


@models("array asarray asanyarray ascontiguousarray asfortranarray copy")
def converted(own: Library, a: Object, dtype: Object = None, order: Object = None, **options: Object) -> Object:
    name = own.real.__name__
    if name == "copy":
        dtype, order = None, order or dtype
    if type(a) is objects.Opaque and name != "asanyarray" and not options.get("subok"):
        a = objects.array_of(a)
    if not is_traced([a], {}):
        return own.untraced(
            a, **{key: each for key, each in (("dtype", dtype), ("order", order)) if each is not None}, **options
        )
    copies, least_rank = (
        options.pop("copy", name in ("array", "copy") or None),
        options.pop("ndmin", int(name.endswith(("contiguousarray", "fortranarray")))),
    )
    copies = {"ALWAYS": True, "NEVER": False}.get(copies.name) if isinstance(copies, enum.Enum) else copies
    if set(options) - {"subok"}:
        refuse(f"`{name}` has no argument `{min(set(options) - {'subok'})}` here")
    if type(a) is Traced and Tracer.range(a):
        a = numpy("arange", a.start, a.stop, a.step)
    result = numpy("asarray", a) if dtype is None else numpy("asarray", wrapping(a, np.dtype(dtype)), np.dtype(dtype))
    order = {"ascontiguousarray": "C", "asfortranarray": "F"}.get(name, order)
    result = ordered(result, order, copies=bool(copies))
    if type(a) is ZeroRank and not copies and dtype_of(result) == a.dtype:
        result = a
    if copies is False and result is not a:
        raise ValueError("Unable to avoid copy while creating an array as requested.")
    return zero_rank(result[(None,) * extra] if (extra := least_rank - (rank_of(result) or 0)) > 0 else result)


@models("astype")
def cast(
    _: Object,
    x: Object,
    dtype: Object,
    order: Object = "K",
    casting: Object = "unsafe",
    subok: bool = True,
    copy: bool = True,
) -> Object:
    if not np.can_cast(dtype_of(x), dtype, casting):
        raise TypeError(
            f"Cannot cast array data from {dtype_of(x)!r} to {np.dtype(dtype)!r} according to the rule {casting!r}"
        )
    if rank_of(x) or type(x) is ZeroRank:
        return function(np.array)(x, dtype, order=order, copy=copy or None)
    return numpy("astype", wrapping(x, np.dtype(dtype)), np.dtype(dtype))


@models("zeros ones empty")
def filled(own: Library, shape: Object, dtype: Object = None, order: str = "C") -> Object:
    if rank_of(shape) == 1:
        shape = tuple(shape)
    return zero_rank(own.plain(shape, as_dtype(dtype), **({} if order == "C" else {"order": order})))


@models("zeros_like ones_like empty_like full_like")
def filled_like(own: Library, a: Object, *args: Object, shape: Object = None, **options: Object) -> Object:
    options.pop("subok", None)
    order = options.pop("order", "K")
    if not is_traced((a, *args, shape), options):
        return own.untraced(a, *args, shape=shape, order=order, **options)
    model = a if shape is None else numpy("zeros", shape, dtype_of(a))
    return zero_rank(ordered(built("function", own.path, model, *args, **options), order, copies=order in "CF"))


@models("full where reshape squeeze broadcast_to transpose select")
def always_array(own: Library, *args: Object, **keywords: Object) -> Object:
    if own.path == "numpy.where" and len(args) == 1:
        return function(np.nonzero)(*args)
    result = own.plain(*args, **keywords)
    keeps_number = own.path in ("numpy.reshape", "numpy.squeeze", "numpy.transpose") and isinstance(args[0], np.generic)
    if (
        own.path in ("numpy.reshape", "numpy.squeeze")
        and is_stand_in(args[0])
        and rank_of(args[0])
        and not rank_of(result)
    ):
        return args[0][(0,) * args[0].ndim + (...,)]
    return result if keeps_number else zero_rank(result)


@models("split array_split hsplit vsplit")
def listed(own: Library, *args: Object, **keywords: Object) -> Object:
    return [*own.plain(*args, **keywords)]


@models("atleast_1d atleast_2d atleast_3d")
def of_least_rank(own: Library, *args: Object) -> Object:
    return own.plain(*args) if len(args) == 1 else tuple(map(own.plain, args))


@models("linalg.slogdet")
def determinant(own: Library, a: Object) -> Object:
    return type(np.linalg.slogdet([[1]]))(*own.plain(a))


@models("nan_to_num")
def without_nan(own: Library, x: Object, copy: bool = True, *args: Object, **keywords: Object) -> Object:
    result = own.plain(x, **dict(zip(("nan", "posinf", "neginf"), args, strict=False)), **keywords)
    if copy or not rank_of(x):
        return result
    x[...] = result
    return x


@models("einsum")
def contraction(own: Library, *args: Object, optimize: Object = False, **keywords: Object) -> Object:
    result = own.plain(*args, **keywords)
    given, _, kept = args[0].partition("->") if type(args[0]) is str else ("", "", "")
    # NumPy gives a view of a lone operand if nothing is summed.
    is_view = len(args) == 2 and is_stand_in(args[1]) and set(given.replace(" ", "")) <= set(kept or given)
    return (
        apply("copy for view", "", result, args[1]) if is_view and rank_of(result) and "out" not in keywords else result
    )


@models("diff")
def difference(own: Library, a: Object, n: Object = 1, *args: Object, **keywords: Object) -> Object:
    return a if operator.index(n) == 0 else own.plain(a, n, *args, **keywords)


@models("meshgrid")
def grid(own: Library, *args: Object, copy: bool = True, **keywords: Object) -> Object:
    grids = own.plain(*args, **keywords)
    return grids if copy else tuple(apply("copy for view", "", *pair) for pair in zip(grids, args, strict=True))


@models("copyto")
def copy_to(_: Library, dst: Object, src: Object, casting: Object = "same_kind", where: Object = True) -> None:
    np.copyto(prototype(dst), prototype(src) if not rank_of(src) else np.zeros(1, dtype_of(src)), casting)
    dst[...] = src if where is True else numpy("where", where, numpy("astype", src, dst.dtype), dst)


@models(" ".join([*FOLDS, "mean"]))
def fold(
    own: Library, a: Object, *args: Object, where: Object = True, initial: Object = None, **keywords: Object
) -> Object:
    if where is True and initial is None:
        return own.plain(a, *args, **keywords)
    name, a, out = own.real.__name__, function(np.asarray)(a), keywords.pop("out", None)
    if name == "mean":
        counts = function(np.sum)(
            function(np.broadcast_to)(where, a.shape),
            *args[:1],
            **{key: each for key, each in keywords.items() if key != "dtype"},
        )
        total = function(np.sum)(a if a.dtype.kind in "fc" else a.astype(float), *args, where=where, **keywords)
        return stored((total / counts).astype(total.dtype), out)
    start, join = FOLDS[name]
    if start is None and initial is None:
        raise ValueError(
            f"reduction operation {name!r} does not have an identity, so to use a where mask one has to specify 'initial'"
        )
    if start is None:
        # An axis may be empty, so each that is folded gets one more element.
        axis = args[0] if args else keywords.get("axis")
        axes = range(a.ndim) if axis is None else np.lib.array_utils.normalize_axis_tuple(axis, a.ndim)
        start = numpy("astype", initial, a.dtype)
        widths = [(0, int(each in axes)) for each in range(a.ndim)]
        return stored(
            own.plain(numpy("pad", numpy("where", where, a, start), widths, constant_values=start), *args, **keywords),
            out,
        )
    result = own.plain(numpy("where", where, a, start), *args, **keywords)
    return stored(result if initial is None else function(join)(result, numpy("astype", initial, result.dtype)), out)


def stored(result: Object, out: Object, casting: str = "same_kind", where: Object = True) -> Object:
    if out is None:
        return result
    if not is_stand_in(out) or not rank_of(out):
        refuse("`out` must be an array with axes that the function has made or been given")
    if not np.can_cast(dtype_of(result), out.dtype, casting):  # type: ignore[arg-type]
        raise TypeError(
            f"Cannot cast ufunc output from {dtype_of(result)!r} to {out.dtype!r} with casting rule {casting!r}"
        )
    out[...] = result if where is True else numpy("where", where, numpy("astype", result, out.dtype), out)
    return out


def ufunc(
    own: Library,
    *args: Object,
    out: Object = None,
    where: Object = True,
    dtype: Object = None,
    casting: str = "same_kind",
    **options: Object,
) -> Object:
    operands, outs = args[: own.real.nin], args[own.real.nin :] or (out if type(out) is tuple else (out,))
    if not is_traced(args, {"out": out, "where": where}) and (
        outs[0] is not None or where is not True or dtype is not None
    ):
        return own.untraced(*operands, out=outs, where=where, dtype=dtype, casting=casting, **options)
    if dtype is not None:
        kinds = [
            each.__class__
            if isinstance(each, int | float | complex) and not isinstance(each, bool | np.generic)
            else dtype_of(each)
            for each in operands
        ]
        signature = (None,) * own.real.nin + (np.dtype(dtype),) * own.real.nout
        types = own.real.resolve_dtypes((*kinds, *[None] * own.real.nout), signature=signature, casting=casting)
        operands = tuple(numpy("astype", each, kind) for each, kind in zip(operands, types, strict=False))
    if where is not True and outs[0] is None:
        operands = function(np.broadcast_arrays)(where, *operands)[1:]
    result = own.plain(*operands, **options)
    if own.real.nout == 1:
        return stored(result, outs[0], casting, where)
    return tuple(stored(each, target, casting, where) for each, target in zip(result, [*outs, None], strict=False))


MODELS["ufunc"] = ufunc


def is_row_major(array: Traced) -> bool:
    """Whether it is sure to be."""
    return bool(rank_of(array)) and numpy("ascontiguousarray", array) is array


def strides(array: Traced) -> tuple[Object, ...]:
    if not is_row_major(array) or any(type(own) is int and own == 1 for own in array.shape[:-1]):
        refuse("`strides` are known only for a row-major array; take a .copy(), or use sliding_window_view")
    return tuple(math.prod(array.shape[axis + 1 :], start=array.itemsize) for axis in range(array.ndim))


@models("lib.stride_tricks.as_strided")
def strided(own: Library, x: Object, shape: Object = None, strides: Object = None, **options: Object) -> Object:
    if not is_stand_in(x):
        return own.untraced(x, shape, strides, **options)
    if strides is None or not is_row_major(x):
        refuse("`as_strided` needs strides, and a row-major array; take a .copy(), or use sliding_window_view")
    shape = tuple(x.shape if shape is None else shape)
    steps = function(written.steps_within)(x, shape, tuple(strides))
    view = apply(
        "strided", "", x.reshape(-1), 0, *(number for pair in zip(shape, steps, strict=True) for number in pair)
    )
    # Its elements may overlap, so it cannot be written.
    return numpy("broadcast_to", view, view.shape)


@models("ravel")
def in_a_row(own: Library, a: Object, order: str = "C") -> Object:
    if order == "F" or (order != "C" and not is_row_major(function(np.asarray)(a))):
        return own.plain(function(np.transpose)(a)) if order == "F" else own.plain(a, order=order)
    return own.plain(a)


@models("apply_along_axis")
def along_axis(_: Library, func1d: Object, axis: Object, arr: Object, *args: Object, **keywords: Object) -> Object:
    return function(written.along_axis)(lambda row: func1d(row, *args, **keywords), axis, arr)


@models("seterr")
def set_error_state(_: Library, **modes: Object) -> dict[str, str]:
    """It may only change which warnings are given, and a kernel gives none."""
    if current().raising or ErrorState(**modes).is_raising:
        refuse('np.seterr cannot set or lift "raise" here; write `with np.errstate(...)`')
    return np.geterr()  # type: ignore[return-value]


def as_numpy(own: Library, *args: Object, check_finite: bool = True, **keywords: Object) -> Object:
    """A function of SciPy's that NumPy has too."""
    if not is_traced(args, keywords):
        return own.untraced(*args, **keywords)
    _, module, name = own.path.split(".")
    if module == "linalg" and check_finite:
        function(written.require_finite)(args[0])
    result = function(getattr(getattr(np, module), name))(*args, **keywords)
    # SciPy has the BLAS measure a vector of floats, which gives a number of Python's.
    is_blas = name == "norm" and rank_of(result) == 0 and np.ndim(args[0]) == 1 and dtype_of(args[0]).char in "fdFD"
    return (
        result.item()
        if is_blas and (*args[1:], keywords.get("ord"))[0] in (None, 2) and keywords.get("axis") is None
        else result
    )


MODELS.update(dict.fromkeys(SHARED_WITH_NUMPY, as_numpy))


@models("lib.stride_tricks.sliding_window_view")
def windows(own: Library, x: Object, window_shape: Object, axis: Object = None) -> Object:
    if not is_stand_in(x):
        return own.untraced(x, window_shape, axis)
    lengths = window_shape if type(window_shape) in (tuple, list) else (window_shape,)
    axes = (
        range(x.ndim) if axis is None else np.lib.array_utils.normalize_axis_tuple(axis, x.ndim, allow_duplicate=True)
    )
    for each, length in zip(axes, lengths, strict=True):
        x = apply("windows", "", x, each, length)
    return x


class Flags:
    """`array.flags`."""

    def __init__(self, array: Traced) -> None:
        self.array = array

    def __contents__(self) -> list[Object]:
        return []

    def __getattr__(self, name: str) -> bool:
        if name.lower() == "writeable" and type(self.array) is Traced and Tracer.is_writable(self.array):
            current().outside.require_writable()
            return bool(rank_of(self.array))
        if name.lower() not in ("c_contiguous", "contiguous", "c", "forc") or not is_row_major(self.array):
            refuse(f"the flag `{name}` is not known while a function is traced; test it outside")
        return True

    __getitem__ = __getattr__


def array_attribute(value: Traced, name: str) -> Object:
    """The attributes and methods that a stand-in does not have itself."""
    if name in FUNCTION_METHODS:
        return functools.partial(function(getattr(np, name)), value)
    if name == "item" and current().gradients and not rank_of(value) and dtype_of(value).kind == "f":
        return lambda: numpy("astype", value, float)
    if name == "strides":
        return strides(value)
    if name == "flags":
        return Flags(value)
    if name == "view":
        return lambda dtype=None: (
            value[...] if dtype is None or value.dtype == dtype else refuse("`view` cannot change a type; use astype")
        )
    if name in OWN_METHODS:
        keeps_array = name in ("reshape", "transpose") and (rank_of(value) or type(value) is ZeroRank)
        return lambda *args, **keywords: (zero_rank if keeps_array else lambda own: own)(
            built("method", name, value, *args, **keywords)
        )
    if name == "astype":
        return functools.partial(cast, None, value)
    if name == "copy":
        return lambda order="C": (
            function(np.array)(value, order=order) if rank_of(value) or type(value) is ZeroRank else value
        )
    if name in ("conj", "conjugate"):
        return lambda: apply("method", "conjugate", value) if dtype_of(value).kind == "c" else value
    if name == "tolist":
        return lambda: [own.tolist() for own in value] if rank_of(value) else value.item()
    if name == "__array_namespace__":
        return lambda **_: current().outside.constant(np, "numpy")
    if name in ("flat", "device"):
        return Flat(value) if name == "flat" else "cpu"
    refuse(f"the attribute `{name}` is not supported; spell it with NumPy's functions")
