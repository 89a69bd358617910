"""The cases of `corpus` as a peer's kernels. They make their own arguments, so the only array says that they agree."""

from corpus.case import Case, outcome
from corpus.trial import Contender, Trial, in_numpy
from variants import Array, Kernel, Variant, nothing


def jit_kernels(cases: list[Case], contender: Contender) -> dict[str, Kernel]:
    return {f"jit/{case.name}": checked(case, contender) for case in cases}


def checked(case: Case, contender: Contender) -> Kernel:
    def bind(_agrees: Array) -> list[Variant]:
        from threadpoolctl import ThreadpoolController

        trial = Trial(case, contender)
        trial.check(outcome(case.function, case.arguments()))
        # It finds the libraries that are loaded by now. The BLAS would otherwise use all the threads of the run.
        pools = ThreadpoolController()

        def time(calls: int) -> int:
            with pools.limit(limits=1):
                return trial.time(calls)

        compile_ns = None if contender is in_numpy else trial.first_ns
        return [Variant(nothing, lambda: True, timer=time, compile_ns=compile_ns)]

    return bind
