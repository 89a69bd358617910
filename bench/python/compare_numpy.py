"""Prints the times of `lanevm.evaluate` beside NumPy's, for the rows of the `numpy` suite or of another such file.

It uses the Python that runs it, which needs LaneVM and SciPy. The exit status is 1 after a wrong result or an error.
"""

import argparse
import math
import os
import re
import sys
from collections.abc import Callable, Iterator
from functools import lru_cache, partial
from pathlib import Path
from statistics import geometric_mean
from timeit import Timer
from typing import Any

# The BLAS reads these when NumPy is imported, and LaneVM follows the first.
THREADS = os.environ.setdefault("OMP_NUM_THREADS", "1")
os.environ.update(OPENBLAS_NUM_THREADS=THREADS, MKL_NUM_THREADS=THREADS)

import lanevm
import numpy as np
from expressions import evaluator
from variants import Array

FOLDER = Path(__file__).parent.parent / "programs" / "numpy"
ROUNDS = 5
TURN_SECONDS = 1e-3


def lines(path: Path) -> list[str]:
    return [line for line in path.read_text().splitlines() if line and not line.startswith("#")]


RECIPES = {
    head.split()[0]: (head.split()[1:], text)
    for head, text in (line.split(" = ", 1) for line in lines(FOLDER / "arrays.txt"))
}


def rows(path: Path) -> Iterator[tuple[str, int, str, str]]:
    """The name, the size, the expression and NumPy's spelling of each."""
    powers: list[str] = []
    for line in lines(path):
        if line.startswith("["):
            powers = line.strip("[]").split()
            continue
        named = re.match(r"([\w.]+): (.*)", line)
        name, texts = named.groups() if named else (line.split("(")[0], line)
        ours, _, theirs = texts.partition(" => ")
        yield from ((f"{name}/1e{power}", 10 ** int(power), ours, theirs or ours) for power in powers)


@lru_cache(maxsize=24)
def array(name: str, n: int) -> Array:
    layout, text = RECIPES[name]
    made = np.array(lanevm.evaluate(text, n=n, s=math.isqrt(n)), order="F" if layout == ["fortran"] else "C")
    return made[..., ::2] if layout == ["sliced"] else made


def check(actual: Array, expected: Array) -> None:
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape), f"{actual.dtype}{list(actual.shape)}"
    if actual.dtype.kind in "fc":
        tolerance = 1e-8 if np.finfo(actual.dtype).bits == 64 else 1e-3
        typical = np.nanmean(np.abs(expected), dtype=float) if expected.size else 0
        assert np.allclose(actual, expected, tolerance, tolerance * typical, equal_nan=True), "the values differ"
    else:
        assert np.array_equal(actual, expected), "the values differ"


def least_times(*calls: Callable[[], Any]) -> list[float]:
    """The seconds of each call in its best round. The calls take turns."""
    timers = [Timer(call) for call in calls]
    counts = [max(1, int(TURN_SECONDS / timer.timeit(1))) for timer in timers]
    rounds = [[min(t.repeat(2, count)) / count for t, count in zip(timers, counts, strict=True)] for _ in range(ROUNDS)]
    return [min(times) for times in zip(*rounds, strict=True)]


def measure(n: int, ours: str, theirs: str) -> list[float]:
    inputs = {name: array(name, n) for name in re.findall(r"(?<![\w.])\w+", ours) if name in RECIPES}
    evaluate: Callable[..., Any] = lanevm.evaluate
    calls = partial(evaluate, ours, **inputs), evaluator(theirs, inputs)
    check(calls[0](), np.asarray(calls[1]()))
    return least_times(*calls)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("patterns", nargs="*", type=re.compile, help="regular expressions to find in NAME/SIZE")
    parser.add_argument("--rows", type=Path, default=FOLDER / "rows.txt", help="a file of other rows")
    options = parser.parse_args()
    ratios, losses, well = [], 0, True
    for name, n, text, spelling in sorted(rows(options.rows), key=lambda row: row[1]):
        if options.patterns and not any(pattern.search(name) for pattern in options.patterns):
            continue
        try:
            ours, theirs = (1e6 * time for time in measure(n, text, spelling))
        except Exception as error:  # noqa: BLE001 (one row's failure must not hide the others)
            well = False
            print(f"{name:36} FAILED: {type(error).__name__}: {' '.join(str(error).split())}")
            continue
        ratios.append(ours / theirs)
        losses += (loses := ours > 1.15 * theirs + 1)
        print(f"{name:36}{ours:11.2f} us{theirs:11.2f} us{ratios[-1]:8.2f} {'LOSES' * loses:5} {text}", flush=True)
    if ratios:
        print(f"geometric mean {geometric_mean(ratios):.3f}; {losses} of {len(ratios)} above 1.15 x NumPy + 1 us")
    sys.exit(not well)


if __name__ == "__main__":
    main()
