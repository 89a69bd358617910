"""Seeded random functions agree with CPython on every engine. `LANEVM_SEEDS=0..5000` runs more of them."""

import os

import generator
import host
import integers
import pytest

VMS = host.engines()
FIRST, END = map(int, os.environ.get("LANEVM_SEEDS", "0..150").split(".."))


@pytest.mark.parametrize("seed", range(FIRST, END))
@pytest.mark.parametrize("writer", [generator, integers], ids=["language", "integers"])
def test_values_changes_and_errors_are_cpythons(writer, seed):
    source, names = writer.source(seed), {}
    exec(compile(source, f"seed {seed}", "exec"), names)  # noqa: S102
    print(source)
    for variant in range(2):
        host.judge(VMS, source, names["kernel"], writer.arguments(2 * seed + variant))
