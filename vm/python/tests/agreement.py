"""What it means for `jit(f)` to agree with `f`."""

import copy
import dataclasses
import itertools

import lanevm
import numpy as np


def assert_alike(ours, theirs, tolerance=1e-5):
    assert type(ours) is type(theirs), (ours, theirs)
    if isinstance(theirs, dict):
        assert_alike(list(ours.items()), list(theirs.items()), tolerance)
    elif isinstance(theirs, tuple | list):
        for pair in zip(ours, theirs, strict=True):
            assert_alike(*pair, tolerance)
    elif dataclasses.is_dataclass(theirs):
        assert_alike(vars(ours), vars(theirs), tolerance)
    elif isinstance(theirs, np.ndarray | np.generic | float | complex):
        np.testing.assert_allclose(ours, theirs, rtol=tolerance, atol=tolerance, strict=True)
    else:
        assert ours == theirs


def arrays_in(value):
    if isinstance(value, dict):
        value = list(value.values())
    if isinstance(value, tuple | list):
        return [array for own in value for array in arrays_in(own)]
    return [value] if isinstance(value, np.ndarray) else []


def sharing(value):
    """Which of the arrays in `value` share their memory."""
    return [np.shares_memory(*pair) for pair in itertools.combinations(arrays_in(value), 2)]


def assert_agrees(function, *args, traced=None, prepare=lambda *own: own, **keywords):
    """Compares results, changes and shared memory. `prepare` makes the arguments from copies of `args`."""
    outcomes = []
    for own in (traced or lanevm.jit(function), function):
        given = prepare(*copy.deepcopy(args))
        with np.errstate(all="ignore"):
            outcomes.append((own(*given, **keywords), [each for each in given if arrays_in(each)]))
    is_single = any(own.dtype == np.float32 for own in arrays_in([args, outcomes[1]]))
    assert_alike(*outcomes, 1e-5 if is_single else 1e-11)
    assert sharing(outcomes[0]) == sharing(outcomes[1])
