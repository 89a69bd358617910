"""tinygrad's PatternMatcher on each node of an expression: with one rule, and with that rule after those of its own simplifier."""

from collections.abc import Callable
from functools import partial
from importlib.metadata import version
from inspect import signature

from tinygrad import dtypes
from tinygrad.dtype import DType
from tinygrad.uop.ops import PatternMatcher, UOp, UPat
from tinygrad.uop.symbolic import sym
from variants import Array, Kernel, Variant

VERSION = version("tinygrad")

Side = Callable[..., UOp]

# The right side's arguments are named as the left side's: a and b are constants.
RULES: dict[str, tuple[DType, Side, Side]] = {
    "constant": (dtypes.int32, lambda a: a, lambda a: a),
    "add_zero": (dtypes.int32, lambda x: x + 0, lambda x: x),
    "times_one": (dtypes.float32, lambda x: x * 1, lambda x: x),
    "cancel": (dtypes.float32, lambda x, y: (x * y) / y, lambda x, y: x),
    "double": (dtypes.float32, lambda x: x + x, lambda x: x * 2),
    "times_zero": (dtypes.int32, lambda x: x * 0, lambda x: x.const_like(0)),
    "cancel_two": (dtypes.float32, lambda x, y, z: ((x * y) * z) / (y * z), lambda x, y, z: x),
    "factor": (dtypes.int32, lambda x, y, z: (x & y) | (x & z), lambda x, y, z: x & (y | z)),
    "gather": (dtypes.int32, lambda x, a, b: (x + a) + b, lambda x, a, b: x + (a + b)),
}
CONSTANTS = {"a": 3, "b": 4}


def rewriting(rule: str, others: PatternMatcher, out: Array) -> list[Variant]:
    """Each variant's result is 1 if it gives what the rule should."""
    dtype, left, right = RULES[rule]
    names = signature(left).parameters
    pattern = left(*(UPat.cvar(name) if name in CONSTANTS else UPat.var(name) for name in names))
    leaves = [UOp.const(CONSTANTS[n]) if n in CONSTANTS else UOp.variable(n, -99, 99, dtype) for n in names]
    before, after = left(*leaves), right(*leaves)

    # A variable has a source for its shape, which LaneVM's lacks.
    nodes = [node for node in before.toposort() if node.dtype != dtypes.void]

    def variant(compiled: bool) -> Variant:
        rewrite = PatternMatcher([*others.patterns, (pattern, right)], compiled).rewrite

        def call() -> UOp | None:
            for node in nodes:
                result = rewrite(node)
            return result

        # While this is held, a call finds the result's nodes and need not make them, as in LaneVM's benchmark.
        result = call()
        # A node that is replaced by itself counts as no match.
        return Variant(call, lambda: [after is before if result is None else result.render() == after.render()])

    return [variant(True), variant(False)]


KERNELS: dict[str, Kernel] = {
    f"{suite}/{rule}": partial(rewriting, rule, others)
    for suite, others in {"single": PatternMatcher([]), "rule_set": sym}.items()
    for rule in RULES
}
