"""LaneVM's own Python package, whose cost of a call the harness measures as it does a peer's."""

from functools import partial

import lanevm
from corpus import INSTALLED, SCIENTIFIC
from corpus.trial import add, in_lanevm
from jit_kernels import jit_kernels
from variants import CHAIN_TEXT, Array, Kernel, RefusalError, Variant, returning

VERSION = lanevm.__version__

ADD = """.program add
.in  a f32[n]
.in  b f32[n]
.out c f32[n]
LOOP.PAR i, n
  LDG u, a[i]
  LDG v, b[i]
  ADD u, u, v
  STG c[i], u
END"""


def call_add(a: Array, b: Array, out: Array) -> list[Variant]:
    return [Variant(partial(lanevm.assemble(ADD), a=a, b=b, c=out))]


def evaluating(text: str) -> Kernel:
    def bind(*arrays: Array) -> list[Variant]:
        call = partial(lanevm.evaluate, text, **dict(zip("abc", arrays[:-1], strict=False)))  # type: ignore[arg-type]
        return [Variant(call, call)]

    return bind


def refusable(kernel: Kernel) -> Kernel:
    def bind(*arrays: Array) -> list[Variant]:
        try:
            return kernel(*arrays)
        except lanevm.Error as error:
            raise RefusalError(f"{type(error).__name__}: {error}") from error

    return bind


KERNELS: dict[str, Kernel] = {
    "call_add": call_add,
    "evaluate_add": evaluating("a + b"),
    "evaluate_chain": evaluating(CHAIN_TEXT),
    "jit_add": returning(lanevm.jit(add, threads=1)),
    **{name: refusable(kernel) for name, kernel in jit_kernels(INSTALLED + SCIENTIFIC, in_lanevm).items()},
}
