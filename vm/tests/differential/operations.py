"""The steps by which an expression grows: a function for each family of operations."""

from collections.abc import Callable
from typing import Any

import numpy as np
from case import FLOATS, TYPES, Case, Step

Family = Callable[[Case, Step], Step | None]
FAMILIES: list[Family] = []


def family(weight: int = 1) -> Callable[[Family], Family]:
    def register(function: Family) -> Family:
        FAMILIES.extend([function] * weight)
        return function

    return register


def moderate(*operands: Any) -> bool:
    """Whether no order of a sum or a short product can overflow or underflow."""
    sizes = [np.abs(np.asarray(operand, np.float64)) for operand in operands]
    return all((~np.isfinite(size) | (size == 0) | (size > 1e-9) & (size < 1e9)).all() for size in sizes)


def finite(*operands: Any) -> bool:
    return moderate(*operands) and all(np.isfinite(operand).all() for operand in operands)


def product_in_range(x: np.ndarray) -> bool:
    sizes = np.abs(x[np.isfinite(x) & (x != 0)].astype(np.float64))
    return x.dtype.kind != "f" or bool(np.abs(np.log2(sizes)).sum() < (1000 if x.itemsize == 8 else 120))


def castable(x: Any, dtype: Any) -> bool:
    """C leaves open what becomes of a float that does not fit an integer type."""
    if np.asarray(x).dtype.kind != "f" or np.dtype(dtype).kind not in "iu":
        return True
    limits, whole = np.iinfo(dtype), np.trunc(np.asarray(x, np.float64))
    return bool(((whole >= limits.min) & (whole < limits.max)).all())


def summed(template: str, *operands: Step, **options: Any) -> Step:
    """A step that adds floats in an order of its own."""
    return Step(template, operands, **{"ulps": 16, "scale": template, "defined": moderate, **options})


def keep(c: Case) -> str:
    return c.pick("", "", ", keepdims=True")


@family(4)
def operators(c: Case, x: Step) -> Step:
    symbol = c.word("+ + - - * * / / // % & | ^ << >> == != < <= > >=")
    return Step(f"({{0}} {symbol} {{1}})", c.random.sample([x, c.beside(x)], 2))


@family(2)
def exact_functions(c: Case, x: Step) -> Step:
    name = c.word("""- + ~ abs fabs sign sqrt square floor ceil trunc rint round isnan isinf isfinite logical_not relu
        nan_to_num reciprocal signbit isposinf isneginf""")
    conditions = {"reciprocal": lambda x: x.dtype.kind == "f" or x.all(), "signbit": lambda x: not np.isnan(x).any()}
    return Step(f"({name}({{0}}))", [x], signed_zeros=name != "relu", defined=conditions.get(name, lambda x: True))


@family(2)
def exact_pairs(c: Case, x: Step) -> Step:
    operands = c.random.sample([x, c.beside(x)], 2)
    if c.chance(0.4):
        return Step(c.word("minimum maximum fmin fmax") + "({0}, {1})", operands, signed_zeros=False)
    if c.chance(0.2):
        return Step("copysign({0}, {1})", operands, defined=lambda x, sign: not np.isnan(sign).any())
    name = c.word("fmod nextafter nextafter logical_and logical_or logical_xor heaviside")
    return Step(name + "({0}, {1})", operands, signed_zeros=name != "nextafter")


@family(2)
def math(c: Case, x: Step) -> Step:
    if c.chance(0.3):
        template = c.pick("hypot({0}, {1})", "arctan2({0}, {1})", "power({0}, {1})", "({0} ** {1})")
        # NumPy takes a square root for a lone exponent of 0.5 on some of its paths only, which shows at -inf and -0.
        return Step(
            template,
            [x, c.beside(x)],
            ulps=6,
            defined=lambda x, y: not np.any(y == 0.5) or not (np.signbit(x) & ((x == 0) | np.isinf(x))).any(),
        )
    name = c.word("""exp exp2 expm1 log log2 log10 log1p sin cos tan arcsin arccos arctan sinh cosh tanh arcsinh arccosh
        arctanh degrees radians cbrt erf rsqrt""")
    return Step(name + "({0})", [x], ulps=8)


@family()
def activations(c: Case, x: Step) -> Step:
    axis = c.axes(x.value.ndim)
    template = c.pick(
        *[name + "({0})" for name in ["sigmoid", "silu", "gelu", "softplus", "elu", "leaky_relu", "erfc"]],
        *["gelu({0}, approximate='tanh')", "elu({0}, alpha=0.5)", "leaky_relu({0}, 0.25)", "logaddexp({0}, 1)"],
        *[f"{name}({{0}}, axis={axis})" for name in ["softmax", "log_softmax"]],
        f"logsumexp({{0}}, axis={axis}{keep(c)})",
    )
    # The last place of an exponent is a relative error of the result, so these are held to an absolute bound.
    scale = f"1 + max({{0}}, axis={axis}, initial=0, keepdims={'softmax' in template or 'keepdims' in template})"
    return summed(template, x, ulps=8, scale=scale if "axis" in template else "1 + {0}", signed_zeros=False)


@family()
def choices(c: Case, x: Step) -> Step:
    if c.chance(0.5):
        return Step("where({0}, {1}, {2})", c.random.sample([x, c.like(x.value.shape), c.beside(x)], 3), defined=fits)
    if c.chance(0.3):
        return Step("select([{0} > 1, {0} < 0], [{0}, {1}], 3)", [x, c.like(x.value.shape)])
    template = c.pick("clip({0}, {1}, {2})", "{0}.clip({1}, None)", "clip({0}, max={2})")
    return Step(template, [x, c.beside(x), c.beside(x)], signed_zeros=False)


def fits(*operands: Any) -> bool:
    """NumPy's `where` wraps a Python integer that does not fit, which is an error in LaneVM."""
    unsigned = any(isinstance(operand, np.ndarray) and operand.dtype.kind == "u" for operand in operands)
    return not unsigned or not any(isinstance(operand, int) and operand < 0 for operand in operands)


@family()
def casts(c: Case, x: Step) -> Step:
    dtype = c.pick(*TYPES)
    if x.value.dtype == np.float32 and c.chance(0.5):
        moved = c.pick("@", "flip(@)", "@.T", "sort(@, None, stable=True)", "tile(@, 2)", "pad(@, 1)", "@[@ > 0]", "-@")
        return Step(f"({moved}).astype(float32)".replace("@", "bfloat16({0})"), [x], signed_zeros="sort" not in moved)
    template = c.pick("{0}.astype(T)", "T({0})", "asarray({0}, dtype=T)").replace("T", dtype)
    return Step(template, [x], defined=lambda x: castable(x, dtype))


@family(4)
def reductions(c: Case, x: Step) -> Step:
    name = c.word("sum sum sum mean prod var std min max any all count_nonzero ptp nansum nanmean nanmax nanmin")
    rest = f"axis={c.axes(x.value.ndim)}{keep(c)}"
    template = f"{{0}}.{name}({rest})" if hasattr(x.value, name) and c.chance(0.3) else f"{name}({{0}}, {rest})"
    if name in ("var", "std"):
        scale = f"{'sqrt' * (name == 'std')}(mean(square({{0}}), {rest}))"
        return summed(f"{template[:-1]}, ddof={c.pick(0, 0, 1)})", x, scale=scale)
    if name == "prod":
        return Step(template, [x], ulps=x.value.size, scale="0", defined=product_in_range)
    if name.endswith(("sum", "mean")):
        return summed(template, x)
    return Step(template, [x], signed_zeros=False)


@family()
def methods(c: Case, x: Step) -> Step:
    axis = c.axis(x.value.ndim)
    if c.chance(0.3):
        name = c.word("add subtract multiply minimum maximum")
        return Step(f"np.{name}.outer({{0}}, {{1}})", [x, c.array(c.shape(c.between(0, 1)))], signed_zeros=False)
    if c.chance(0.3):
        return summed(f"add.{c.word('reduce accumulate')}({{0}}, {axis})", x, ulps=64)
    return Step(f"{c.word('minimum maximum')}.{c.word('reduce accumulate')}({{0}}, {axis})", [x], signed_zeros=False)


@family()
def counts(c: Case, x: Step) -> Step | None:
    if c.chance(0.5):
        bins = c.bind(c.numbers.integers(-c.chance(0.05), 9, x.value.size, "int16"))
        template = c.pick("bincount({1})", "bincount({1}, minlength=6)", "bincount({1}, ravel({0}))")
        return Step(template, [x, bins], defined=lambda x, _: x.size)
    if not x.value.size or not x.value.ndim or x.value.dtype == np.float16:
        return None
    axis = c.between(-x.value.ndim, x.value.ndim - 1)
    weights = c.numbers.integers(1, 9, c.pick(x.value.shape, x.value.shape[axis]), "uint8")
    weights = c.bind(weights.astype(c.pick("uint8", "float32", "float64")))
    # Where NumPy refuses weights that broadcast, LaneVM goes on.
    return summed(
        f"average({{0}}, {axis}, {{1}}{keep(c)})",
        x,
        weights,
        defined=lambda x, w: moderate(x) and x.size and w.shape in [x.shape, x.shape[axis:][:1]],
    )


@family()
def searches(c: Case, x: Step) -> Step:
    return Step(f"{c.word('argmin argmax')}({{0}}, axis={c.pick(None, c.axis(x.value.ndim))}{keep(c)})", [x])


@family()
def norms(c: Case, x: Step) -> Step:
    order = c.word("None 1 2 inf -inf 0 3 0.5 -1")
    if x.value.ndim > 1 and c.chance(0.3):
        axes = tuple(c.random.sample(range(x.value.ndim), 2))
        order = c.pick("None", "'fro'", "1", "-1", "inf", "-inf")
        return summed(f"np.linalg.norm({{0}}, {order}, {axes}{keep(c)})", x)
    if c.chance(0.3):
        order = order.replace("None", "2")
        return summed(f"linalg.vector_norm({{0}}, ord={order}, axis={c.axes(x.value.ndim)}{keep(c)})", x, ulps=64)
    axis = None if order == "None" and c.chance(0.5) else c.axis(x.value.ndim)
    return summed(f"linalg.norm({{0}}, ord={order}, axis={axis}{keep(c)})", x, ulps=64)


@family(2)
def reshapes(c: Case, x: Step) -> Step:
    lengths, rest = [], x.value.size
    for _ in range(c.between(0, 3)):
        lengths.append(c.pick(*[d for d in range(1, (rest or 3) + 1) if rest % d == 0]))
        rest //= lengths[-1]
    lengths.append(rest + c.chance(0.02))
    c.random.shuffle(lengths)
    if c.chance(0.6):
        lengths[c.between(0, len(lengths) - 1)] = -1
    templates = [f"reshape({{0}}, {tuple(lengths)})", f"{{0}}.reshape({str(lengths)[1:-1]})"] * 3
    templates += ["ravel({0})", "{0}.flatten()", "{0}.reshape(len({0}), -1)", "{0}.reshape({0}.shape[::-1])"]
    templates += ["{0}.reshape(-1, {0}.shape[-1])", "{0}.reshape(*{0}.shape[:-1], -1, 2)", "{0}.reshape(-1, order='F')"]
    return Step(c.pick(*templates), [x])


@family(2)
def axes(c: Case, x: Step) -> Step:
    rank, shape = x.value.ndim, x.value.shape
    a, b, order = c.axis(rank), c.axis(rank), tuple(c.random.sample(range(rank), rank))
    larger = (*c.shape(c.between(0, 1)), *[c.pick(1, 3) if length == 1 else length for length in shape])
    template = c.pick(
        *["{0}.T", "{0}.mT", f"transpose({{0}}, {order})", f"{{0}}.transpose({str(order)[1:-1]})"],
        *[f"swapaxes({{0}}, {a}, {b})", f"moveaxis({{0}}, {a}, {b})", "squeeze({0})", "atleast_2d({0})"],
        f"moveaxis({{0}}, {order[:2]}, {order[-2:]})",
        f"squeeze({{0}}, {shape.index(1) if 1 in shape else a})",
        f"expand_dims({{0}}, {c.pick(c.axis(rank + 1), (0, -1))})",
        f"broadcast_to({{0}}, {larger})",
        f"flip({{0}}, {c.axes(rank)})",
        f"diagonal({{0}}, {c.between(-3, 3)}, {a}, {b})",
        *[f"{name}({{0}}, {c.between(-3, 3)})" for name in ["tril", "triu", "diag", "rot90"]],
    )
    return Step(template, [x])


def subscripts(c: Case, x: Step, operands: list[Step], advanced: bool) -> str:
    """The text between brackets. What it refers to is added to `operands`."""

    def refer(step: Step) -> str:
        operands.append(step)
        return f"{{{len(operands) - 1}}}"

    def bound(length: int) -> str:
        return "" if c.chance(0.4) else refer(c.number(c.between(-length - 2, length + 2)))

    shape, common, parts = list(x.value.shape), c.shape(c.pick(0, 1, 1, 1, 2)), []
    while shape and not (parts and "..." not in parts and c.chance(0.15)):
        if c.chance(0.1):
            parts.append("None")
        if "..." not in parts and c.chance(0.15):
            parts.append("...")
            shape = shape[c.between(0, len(shape)) :]
            if not shape:
                break
        length = shape.pop(0)
        if advanced and c.chance(0.15):
            masked = [length, shape.pop(0)] if shape and c.chance(0.3) else [length]
            parts.append(refer(c.array(masked, "bool")))
        elif advanced and c.chance(0.5):
            parts.append(refer(c.indices(c.within(common), length)))
        elif c.chance(0.25):
            parts.append(refer(c.number(c.between(-length, length - 1 + c.chance(0.1)))))
        else:
            parts.append(f"{bound(length)}:{bound(length)}{c.pick('', '', '', ':2', ':-1', ':3', ':-2', ':-5')}")
    return ", ".join(parts) or c.pick("...", "None", "()")


@family(5)
def indexing(c: Case, x: Step) -> Step:
    operands = [x]
    if c.chance(0.1):
        return Step(c.pick("{0}[{0} > 0]", "{0}[~isnan({0})]", "flatnonzero({0})", "nonzero({0})[-1]"), operands)
    return Step(f"{{0}}[{subscripts(c, x, operands, c.chance(0.5))}]", operands)


def along(c: Case, x: Step, axis: int) -> Step:
    """Indices for `take_along_axis`."""
    shape = [1 if c.chance(0.1) else length for length in x.value.shape]
    shape[axis] = c.pick(0, 1, 2, 5)
    return c.bind(np.asarray(c.indices(shape, x.value.shape[axis]).value))


@family()
def takes(c: Case, x: Step) -> Step | None:
    if not x.value.ndim:
        return None
    axis = c.between(-x.value.ndim, x.value.ndim - 1)
    if c.chance(0.5):
        return Step(f"take_along_axis({{0}}, {{1}}, {axis})", [x, along(c, x, axis)])
    axis, length = c.pick((None, x.value.size), (axis, x.value.shape[axis]))
    template = f"take({{0}}, {{1}}, {axis}, mode='{c.word('raise raise wrap clip')}')"
    # NumPy never ends wrapping an index around an empty axis, and checks none if the other axes are empty.
    indices = c.indices(c.shape(c.between(0, 2)), length)
    return Step(template, [x, indices], defined=lambda x, _: x.size or "clip" in template)


@family(2)
def scatters(c: Case, x: Step) -> Step | None:
    operands = [x]
    if x.value.ndim and c.chance(0.15):
        indices = along(c, x, -1)
        operands += [indices, c.array(indices.value.shape, x.value.dtype)]
        return Step("{t} = array({0}); put_along_axis({t}, {1}, {2}, -1); {t}", operands)
    where = subscripts(c, x, operands, c.chance(0.7))
    try:
        shape = np.shape(eval(f"{{0}}[{where}]".format(*[f"v[{k}].value" for k in range(99)]), {"v": operands}))
    except IndexError:
        shape = ()
    operands.append(c.number(c.pick(0, 3)) if c.chance(0.3) else c.array(c.within(shape), x.value.dtype))
    values = f"{{{len(operands) - 1}}}"
    key = f"np.s_[{where}]"
    statement = c.pick(*[f"{{t}}[{where}] {symbol} {values}" for symbol in ["=", "=", "+=", "*="]])
    if c.chance(0.4) and x.value.dtype != np.float16:
        statement = f"np.{c.word('add add add maximum multiply')}.at({{t}}, {key}, {values})"
    return Step(f"{{t}} = array({{0}}); {statement}; {{t}}", operands, signed_zeros="maximum" not in statement)


@family(2)
def joins(c: Case, x: Step) -> Step:
    rank, count = x.value.ndim, c.between(0, 3)
    name, axis = c.word("concatenate concatenate stack hstack vstack dstack column_stack array"), c.axis(rank)
    shapes = [list(x.value.shape) for _ in range(count)]
    if name == "concatenate" and -rank <= axis < rank:
        for shape in shapes:
            shape[axis] = c.pick(0, 1, 2, 5, shape[axis])
    operands = c.random.sample([x, *map(c.like, shapes)], count + 1)
    rest = {"concatenate": f", axis={c.pick(axis, axis, axis, None)}", "stack": f", {c.axis(rank + 1)}"}.get(name, "")
    return Step(f"{name}([{', '.join(f'{{{k}}}' for k in range(count + 1))}]{rest})", operands)


@family()
def splits(c: Case, x: Step) -> Step:
    axis, cuts = c.axis(x.value.ndim), [c.between(-4, 6), c.between(-4, 9)]
    template = c.pick(
        f"split({{0}}, {c.between(1, 3)}, {axis})[-1]",
        f"array_split({{0}}, {c.between(2, 4)}, axis={axis})[{c.between(0, 1)}]",
        f"_, {{t}}, _ = split({{0}}, {cuts}, axis={axis}); {{t}}",
        f"concatenate(array_split({{0}}, 3, {axis})[::-1], {axis})",
        f"unstack({{0}}, axis={axis})[-1]",
    )
    return Step(template, [x])


@family(2)
def repeats(c: Case, x: Step) -> Step:
    rank = x.value.ndim
    axis = c.pick(None, c.axis(rank), c.axis(rank))
    widths = c.pick(c.between(0, 3), (1, 2), [(c.between(0, 7), c.between(0, 3)) for _ in range(rank)] or 1)
    counts = [c.between(0, 2) for _ in range(x.value.shape[-1] if rank else 1)]
    template = c.pick(
        f"pad({{0}}, {widths})",
        f"pad({{0}}, {widths}, constant_values={c.pick(7, (1, 2))})",
        *[f"pad({{0}}, {widths}, mode='{c.word('edge reflect symmetric wrap')}')"] * 2,
        f"tile({{0}}, {tuple(c.between(0, 3) for _ in range(c.between(1, 3)))})",
        "tile({0}, {1})",
        f"repeat({{0}}, {{1}}, {axis})",
        f"repeat({{0}}, {counts}, -1)",
        f"roll({{0}}, {{1}} * 3 - 4, {axis})",
        f"roll({{0}}, (1, -2), ({c.axis(rank)}, {c.axis(rank)}))",
    )
    return Step(template, [x, c.number(c.between(0, 3))])


@family(2)
def scans(c: Case, x: Step) -> Step:
    axis = c.axis(x.value.ndim)
    if c.chance(0.3):
        return Step(f"diff({{0}}, {c.pick(0, 1, 1, 2)}, {axis})", [x])
    if c.chance(0.3):
        return Step(f"cumprod({{0}}, {axis})", [x], ulps=x.value.size, scale="0", defined=product_in_range)
    return summed(f"cumsum({{0}}, {c.pick(axis, axis, None)})", x, ulps=64)


@family(2)
def sorts(c: Case, x: Step) -> Step:
    axis = c.axis(x.value.ndim)
    template = c.pick(
        f"sort({{0}}, {c.pick(axis, axis, None)}, kind='stable')",
        f"argsort({{0}}, {c.pick(axis, axis, None)}, stable=True)",
        f"topk({{0}}, {{1}}, {axis}, largest={c.chance(0.7)})[{c.between(0, 1)}]",
        f"median({{0}}, {c.pick(axis, None)}{keep(c)})",
    )
    return Step(template, [x, c.number(c.between(0, 3))], signed_zeros=not template.startswith(("sort", "median")))


@family(3)
def products(c: Case, x: Step) -> Step:
    shape = x.value.shape
    inner, columns = (shape[-1] if shape else 1) + c.chance(0.02), c.shape(1)[0]
    right = c.pick([inner], [inner, columns], [*c.within(shape[:-2]), inner, columns], [2, inner, 3])
    template, other = c.pick(
        *[("({0} @ {1})", right), ("matmul({0}, {1})", right), ("dot({0}, {1})", right)] * 2,
        ("({1} @ {0})", [*c.pick([], [columns]), shape[max(len(shape) - 2, 0)] if shape else 1]),
        ("({0} @ {0}.mT)", []),
        ("outer({0}, {1})", c.shape(1)),
        ("inner({0}, {1})", [columns, inner]),
        ("vecdot({0}, {1})", [inner]),
        ("tensordot({0}, {1}, axes=1)", [inner, 2, 3]),
        ("tensordot({0}, {1}, ([0, -1], [1, 0]))", [inner, *shape[:1]]),
        ("trace({0})", []),
    )
    other = c.like(other, x.value.dtype if c.chance(0.5) else None)
    return summed(template, x, other, signed_zeros=False)


@family(2)
def einsums(c: Case, x: Step) -> Step:
    lengths = dict(zip("abcdefgh", x.value.shape, strict=False))
    terms = ["".join(c.pick(*[k for k in lengths if lengths[k] == n], own, own, own) for own, n in lengths.items())]
    lengths = {letter: lengths[letter] for letter in terms[0]} | {"X": c.pick(1, 2, 5), "y": c.pick(0, 3, 4, 4)}
    terms += ["".join(c.random.sample(list(lengths), c.between(0, 2))) for _ in range(c.between(0, 3))]
    operands = [x, *[c.like([1 if c.chance(0.05) else lengths[k] for k in term]) for term in terms[1:]]]
    if c.chance(0.25):
        terms[0] = "..." + terms[0][c.between(0, 2) :]
    used = sorted(set("".join(terms)) - {"."})
    result = "->" + "..." * ("..." in terms[0]) + "".join(c.random.sample(used, c.between(0, len(used))))
    template = (
        f"einsum('{','.join(terms)}{result * c.chance(0.8)}', {', '.join(f'{{{k}}}' for k in range(len(terms)))})"
    )
    # The order of contraction decides whether an infinity meets a zero.
    return summed(template, *operands, signed_zeros=False, defined=finite)


@family(2)
def creation(c: Case, x: Step) -> Step:
    dtype, count = c.pick("None", c.pick(*TYPES)), c.number(c.pick(0, 1, 2, 5, 19))
    if c.chance(0.2):
        ends = f"{c.pick(0, -1.5, 7)}, {c.pick(1, 0.3, 7, -20)}"
        return Step(f"linspace({ends}, {{1}}, endpoint={c.chance(0.7)}, dtype={c.pick(None, *FLOATS)})", [x, count])
    template = c.pick(
        *[f"{c.word('zeros ones')}({shape}, dtype={dtype})" for shape in [c.shape(), "{0}.shape", "({1}, 2)"]],
        f"{c.word('zeros_like ones_like')}({{0}}, dtype={dtype})",
        f"full({c.shape()}, {c.pick(3, 2.5, True)}, {dtype})",
        "full_like({0}, {1})",
        "full((2, *{0}.shape), {0})",
        f"eye({{1}}, {c.pick(None, 3)}, {c.between(-2, 2)}, dtype={dtype})",
        f"tri({{1}}, k={c.between(-2, 2)})",
        "({0} * arange({0}.shape[-1]))",
        "({0} / {0}.size + {0}.ndim)",
        f"arange({c.between(-5, 5)}, {{1}}, {c.pick(1, 2, -1, -3)})",
        f"arange({c.pick(0, 0.1, -2.5)}, {{1}}, {c.pick(0.3, 1.0, -0.7)}, dtype={c.pick(None, *FLOATS)})",
        "arange(count_nonzero({0}) % 7)",
        "array([[1, 2.5, {1}], [-0.0, True, 7]])",
        f"meshgrid(ravel({{0}}), arange({{1}}), indexing='{c.word('xy ij')}')[{c.between(0, 1)}]",
    )
    return Step(template, [x, count])
