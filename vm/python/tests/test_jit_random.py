"""Under `jit`, seeded random functions do what Python does, or raise a `lanevm.Error`. `LANEVM_SEEDS=0..5000` runs more."""

import copy
import linecache
import os
import sys
from pathlib import Path

import contract
import lanevm
import numpy as np
import pytest
from agreement import assert_alike, sharing

sys.path.append(str(Path(__file__).parents[2] / "tests/functions"))
import generator

SEEDS = range(*map(int, os.environ.get("LANEVM_SEEDS", "0..120").split("..")))


def loaded(source, name, *, has_source=True):
    names = {"__name__": name}
    if has_source:
        linecache.cache[name] = (len(source), None, source.splitlines(keepends=True), name)
    exec(compile(source, name, "exec"), names)  # noqa: S102
    return names


def agrees_until_refused(seed):
    """Whether no call was refused."""
    source, changes = contract.module(seed)
    ours, theirs = (loaded(source, f"seed {seed}", has_source=seed % 8 > 0) for _ in range(2))
    ours["f"] = lanevm.jit(ours["f"], engine=["auto", "interpreter"][seed % 2])
    x, y = np.random.default_rng(seed).normal(size=(2, 4, 4))
    for names in (ours, theirs):
        names.update(x=x.copy(), y=y.copy(), t=0.75, n=2)
    for change in ["", *changes]:
        outcomes = []
        for names in (theirs, ours):
            exec(change, names)  # noqa: S102
            try:
                result = names["f"](*(names[name] for name in "xytn"))
            except lanevm.Error:
                return False
            outcomes.append([result, names["x"], names["y"], names["TABLE"], names["CONFIG"], vars(names["STATE"])])
        try:
            assert_alike(*reversed(outcomes))
            assert sharing(outcomes[0]) == sharing(outcomes[1])
        except AssertionError as error:
            raise AssertionError(
                f"seed {seed}, after {change!r} of {changes}:\n{source[len(contract.PRELUDE) :]}"
            ) from error
    return True


def test_views_objects_and_outside_state():
    assert sum(map(agrees_until_refused, SEEDS)) > 0.5 * len(SEEDS)


@pytest.mark.parametrize("seed", SEEDS[: len(SEEDS) // 3])
def test_loops_and_errors(seed):
    function = loaded(generator.source(seed), f"loops {seed}")["kernel"]
    ours, theirs = (copy.deepcopy(generator.arguments(seed)) for _ in range(2))
    try:
        with np.errstate(all="ignore"):
            wanted = function(*theirs)
    except (ArithmeticError, AssertionError, IndexError, ValueError):
        with pytest.raises(lanevm.Error):
            lanevm.jit(function)(*ours)
    else:
        found = lanevm.jit(function)(*ours)
        for own, other in zip([*found, *ours], [*wanted, *theirs], strict=True):
            np.testing.assert_allclose(own, other, rtol=1e-5, atol=1e-5)
