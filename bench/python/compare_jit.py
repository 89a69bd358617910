"""Prints the times of `lanevm.jit` beside Numba's and NumPy's, on one thread, for the functions of `corpus`.

It uses the Python that runs it, which needs LaneVM and the packages of requirements.txt that the chosen cases name.
The exit status is 1 after a wrong result or any other error, but not after a refusal.
"""

import argparse
import gc
import os
import re
import sys
import warnings
from statistics import geometric_mean, median

# The BLAS reads these when NumPy is imported.
os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1", MKL_NUM_THREADS="1")

import lanevm
import numpy as np
from corpus import INSTALLED, SCIENTIFIC
from corpus.case import Arguments, Case, Function, outcome
from corpus.trial import ADDITION, Contender, Trial, in_lanevm, in_numba, in_numpy

ROUNDS = 7
TURN_NS = 10e6
COLUMNS = ["lanevm", "numba", "/numba", "numpy", "/numpy", "first", "numba first", "/numba first"]


def in_ufunc(_case: Case, arguments: Arguments) -> tuple[Function, Arguments]:
    return np.add, arguments


SUITES: dict[str, tuple[list[Case], dict[str, Contender]]] = {
    "installed": (INSTALLED, {"numba": in_numba}),
    "scientific": (SCIENTIFIC, {"numba": in_numba, "numpy": in_numpy}),
    "calls": ([ADDITION], {"numba": in_numba, "numpy": in_ufunc}),
}


def measure(case: Case, peers: dict[str, Contender], small: bool) -> dict[str, float]:
    """Nanoseconds and ratios, by column."""
    trials = {name: Trial(case, contender, small) for name, contender in {"lanevm": in_lanevm, **peers}.items()}
    expected = outcome(case.function, case.arguments(small))
    for name, trial in trials.items():
        try:
            trial.check(expected)
        except AssertionError as error:
            raise AssertionError(f"in {name}, {error}") from None

    calls = {name: max(1, int(TURN_NS / trial.time(1))) for name, trial in trials.items()}
    gc.disable()
    rounds = [{name: trial.time(calls[name]) / calls[name] for name, trial in trials.items()} for _ in range(ROUNDS)]
    gc.enable()
    row = {name: median(times[name] for times in rounds) for name in trials} | {"first": trials["lanevm"].first_ns}
    row |= {f"/{name}": row["lanevm"] / row[name] for name in peers}
    if "numba" in peers:
        row |= {"numba first": trials["numba"].first_ns, "/numba first": row["first"] / trials["numba"].first_ns}
    return row


def cell(column: str, value: float) -> str:
    if column.startswith("/"):
        return f"{value:.3f}"
    unit, scale = ("s", 1e9) if value >= 1e9 else ("ms", 1e6) if value >= 1e6 else ("us", 1e3)
    return f"{value / scale:.2f} {unit}"


def show(title: str, cells: dict[str, str]) -> None:
    line = f"{title:44}" + "".join(f"{cells.get(column, ''):>{max(11, len(column) + 2)}}" for column in COLUMNS)
    print(line.rstrip(), flush=True)


def run_suite(title: str, cases: list[Case], peers: dict[str, Contender], small: bool) -> bool:
    """Whether nothing failed."""
    show(title, {column: column for column in COLUMNS})
    rows, well = [], True
    for case in cases:
        try:
            rows.append(measure(case, peers, small))
        except Exception as error:  # noqa: BLE001 (one case's failure must not hide the others)
            refused = isinstance(error, lanevm.Error)
            well &= refused
            message = " ".join(str(error).split())
            print(f"  {case.name:42} {'refused' if refused else 'FAILED'}: {type(error).__name__}: {message}")
        else:
            show(f"  {case.name}", {column: cell(column, value) for column, value in rows[-1].items()})
    ratios = [column for column in COLUMNS if column.startswith("/") and rows and column in rows[0]]
    means = {column: cell(column, geometric_mean(row[column] for row in rows)) for column in ratios}
    show(f"  geometric mean of {len(rows)} of {len(cases)}", means)
    return well


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("patterns", nargs="*", type=re.compile, help="regular expressions to find in SUITE/NAME")
    parser.add_argument("--no-numba", action="store_true", help="leave out Numba, whose compiling takes most time")
    parser.add_argument("--small", action="store_true", help="use the small arguments")
    options = parser.parse_args()
    warnings.filterwarnings("ignore", message=".*is faster on contiguous arrays")
    patterns, verdicts = options.patterns or [re.compile("")], []
    for title, (cases, peers) in SUITES.items():
        if chosen := [case for case in cases if any(pattern.search(f"{title}/{case.name}") for pattern in patterns)]:
            wanted = {name: peer for name, peer in peers.items() if not (options.no_numba and name == "numba")}
            verdicts.append(run_suite(title, chosen, wanted, options.small))
    sys.exit(not all(verdicts) if verdicts else "no case matches")


if __name__ == "__main__":
    main()
