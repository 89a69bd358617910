"""Each file in `cases` has functions as people write them, and `cases(rng)`, which yields each with its arguments."""

import pathlib
import runpy

import host
import numpy as np
import pytest

VMS = host.engines()


def collect():
    for path in sorted(pathlib.Path(__file__).with_name("cases").glob("*.py")):
        names, by_function = runpy.run_path(str(path)), {}
        for function, *values in names["cases"](np.random.default_rng(0)):
            by_function.setdefault(function, []).append(values)
        for function, calls in by_function.items():
            yield pytest.param(path, function, calls, names.get("SLACK", 1.0), id=f"{path.stem}.{function.__name__}")


@pytest.mark.parametrize(("path", "function", "calls", "slack"), list(collect()))
def test_a_function_agrees_with_cpython(path, function, calls, slack):
    for values in calls:
        host.judge(VMS, path.read_text(), function, values, slack)
