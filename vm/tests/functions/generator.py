"""Writes seeded random functions that use every construct of the language.

Their float arithmetic is only what rounds alike everywhere, so that CPython and LaneVM take the same branches.
"""

import random

import numpy as np

PRELUDE = """import math
import numpy as np
from collections import namedtuple

Pair = namedtuple("Pair", "whole real")
LIMIT = 7
STEPS = (3, -1, 0, 2)
TABLE = np.array([0.5, -2.0, 4.0])
"""
ARGUMENTS = "a, b, m, k, small, single, n, x"

# Variables by what they hold. `g` meets `f32` values, and `h` bytes.
VARIABLES = {
    "int": ["i", "j", "n"],
    "float": ["x", "y", "z"],
    "bool": ["p"],
    "single": ["g"],
    "byte": ["h"],
    "vector": ["a", "b", "u", "v"],
    "part": ["w"],
}
START = "i, j, y, z, p, g, h = 0, 2, 0, 1.5, False, 0.0, 0; u = a * 2; v = b; w = a[1:]"

# Each `{kind}` is replaced by an expression of that kind.
EXPRESSIONS = {
    "int": """({int} + {int}) | ({int} - {int}) | ({int} * {int} % 97) | ({int} // 3) | ({int} % ({int} + 9)) | abs({int})
        | (-{int}) | min({int}, {int}) | max({int}, 1, {int}) | ({int} & 6) | ({int} ^ {int}) | ({int} >> 1) | len({part})
        | int({bool}) | ({int} if {bool} else {int}) | k[{index}] | int(small[{index}]) | STEPS[{int} % 4] | ({int} or {int})
        | divmod({int}, 4)[1] | int(np.argmax({vector})) | np.count_nonzero({mask}) | k[{slice}].sum() | int({byte})
        | round(max(-9.5, min(9.5, {float}))) | helper({int}, {float}, {vector}).whole | m.shape[1] | LIMIT""",
    "float": """({float} + {float}) | ({float} - {int}) | ({float} * {float}) | ({float} / ({float} + 0.25)) | ({int} / 4)
        | abs({float}) | math.sqrt(abs({float})) | min({float}, {float}) | max({float}, 0.5) | float({single})
        | {vector}[{index}] | a[{index}] | m[{index}, {index}] | m[{index}][{index}] | {vector}.max() | TABLE[{int} % 3]
        | ({float} if {bool} else {float}) | np.floor({float} * 1.0) | helper({int}, real={float}, array={vector})[1]
        | apply(lambda t: t * {float}, {float}) | np.append({part}, 0.5).min()""",
    "bool": """({int} < {int}) | ({float} >= {float}) | ({int} == {int}) | (not {bool}) | ({bool} and {bool})
        | ({bool} or {bool}) | (0 <= {int} < {int}) | {mask}.any() | ({int} in (1, 2, {int})) | ({single} > 0.5)
        | ({int} % 2 == 0) | ({byte} > 100)""",
    "single": "single[{index}] | ({single} + single[{index}]) | ({single} * 0.5) | max({single}, single[{index}])",
    "byte": "small[{index}] | ({byte} ^ small[{index}]) | ({byte} >> 1) | min({byte}, {byte}) | ({byte} + small[{index}])",
    "vector": """({vector} + {vector}) | ({vector} * {float}) | np.abs({vector}) | {vector}[::-1] | {vector}.copy() | m[{index}]
        | m[:, {index}] | m.T[{index}] | np.where({mask}, {vector}, 0.25) | np.zeros(len(a)) | np.sort({vector})
        | {vector}[k] | np.roll({vector}, 2) | ({vector} if {bool} else {vector}) | (m * {vector}).max(axis=1)
        | ({vector} - {vector}.min()) | (np.arange(len(a)) * 0.5)""",
    "part": """{vector}[{slice}] | {vector}[{mask}] | {part}[{slice}] | ({part} * 2) | np.full({int} % 5, 1.0 * {float})
        | np.append({part}[:6], {float}) | m[{index}, {slice}]""",
    "mask": "({vector} > {float}) | (k % 2 == 0) | ({vector} < {vector})",
    "index": "{int} % len(a) | {int} % len(a) | {int} % len(a) | -1 - {int} % len(a) | 2 | -1 | {rare}",
    "rare": "{int} % len(a) | 0 | 1 | {int}",
    "slice": "{int}: | :{int} | {int}:{int} | 1:-1 | ::2 | {int}::-1 | :{int}:-2 | {int}::1 + {int} % 3",
}
LEAVES = {
    "int": "0 | 1 | 3 | -2",
    "float": "0.5 | -1.25 | 2.0",
    "bool": "True | i < j",
    "single": "1.5",
    "byte": "small[0]",
    "mask": "(a > 0)",
    "index": "0 | -1 | i % len(a)",
    "rare": "1",
    "slice": "1: | :3",
}
STATEMENTS = """i = {int} | j += {int} % 5 | n = {int} | x = {float} | y += {float} | z = {float} | y -= {float} | p = {bool}
    | i, j = j, {int} | y, z = z, y | g = {single} | h = {byte} | u = {vector} | v = {vector} | u, v = v, u | a, u = u, a
    | w = {part} | w = {part} | u[{index}] = {float} | a[{index}] += {float} | v[{index}] -= 1 | m[{index}, {index}] = {float}
    | u += {vector} | v *= 0.5 | w += 1 | w[{slice}] = {float} | u[1:] = {vector}[:-1] | v[:] = {vector} | b[{mask}] = {float}
    | m[{index}] = {vector} | m[:, {index}] -= {vector} | m[{slice}] *= 0.5 | u[k] = {vector} | k[{index}] = {int} % len(a)
    | a[{index}], b[{index}] = b[0], {float} | small[{index}] = {int} % 256 | single[{index}] = {float} | v.sort()
    | i, y = helper({int}, {float}, {vector}) | m.reshape(-1)[{index}] = {float} | assert {bool} or {bool} or {bool}, 'no'"""
HEADERS = """for i in range({int} % 6): | for j in range({int} % 7, -1, -2): | for i in range(1, 7, 1 + {int} % 3): | for y in {vector}:
    | for i, z in enumerate({part}): | for y, j in zip({vector}, k): | for i, j in np.ndindex(2, {int} % 3):
    | for j in STEPS: | for z in (0.5, {float}): | for i in reversed(range({int} % 4)):"""


def options(text):
    return [option.strip() for option in " ".join(text.split()).split(" | ")]


class Writer:
    def __init__(self, seed):
        self.random, self.calls, self.loops = random.Random(seed), False, 0

    def fill(self, templates, depth):
        template = self.random.choice([own for own in options(templates) if self.calls or "helper" not in own])
        first, *rest = template.split("{")
        return first + "".join(self.expression(kind, depth) + text for kind, text in (own.split("}") for own in rest))

    def expression(self, kind, depth):
        if depth > 0 and (kind not in VARIABLES or self.random.random() < 0.55):
            return self.fill(EXPRESSIONS[kind], depth - (kind not in ("index", "rare", "slice")))
        return self.random.choice(VARIABLES.get(kind, []) * 2 + (options(LEAVES[kind]) if kind in LEAVES else []))

    def block(self, depth, in_loop, ending):
        lines = []
        for _ in range(self.random.randint(1, 4)):
            roll = self.random.random() if depth > 0 else 1
            if roll < 0.2:
                lines += [self.fill("if {bool}:", 2), *self.inner(depth, in_loop, ending)]
                for clause in self.random.choice([[], [], ["else:"], ["elif {bool}:", "else:"]]):
                    lines += [self.fill(clause, 1), *self.inner(depth, in_loop, ending)]
            elif roll < 0.4:
                lines += self.loop(depth, ending)
                if self.random.random() < 0.15:
                    lines += ["else:", *self.inner(1, in_loop, ending)]
            elif self.random.random() < 0.15:
                jumps = [ending, *["break", "continue"] * 3 * in_loop, "raise ValueError('stop')" if roll < 0.5 else "pass"]
                lines += [self.fill("if {bool}:", 1), "    " + self.random.choice(jumps)]
            else:
                lines.append(self.fill(STATEMENTS, 2))
        return lines

    def inner(self, depth, in_loop, ending):
        return ["    " + line for line in self.block(depth - 1, in_loop, ending)]

    def loop(self, depth, ending):
        if self.random.random() < 0.75:
            return [self.fill(HEADERS, 1), *self.inner(depth, True, ending)]
        self.loops += 1
        fuel = f"fuel{self.loops}"
        header = self.fill(f"while {fuel} > 0 and {{bool}}: | while {fuel}:", 1)
        return [f"{fuel} = 4", header, f"    {fuel} -= 1", *self.inner(depth, True, ending)]

    def source(self):
        ending = "return Pair(i + j, y)"
        inner = ["n, x, a = whole, real, array", START, *self.block(1, False, ending), ending]
        self.calls, ending = True, "return i, j, y, z, p, g, h, u, v, w"
        helper = ["def helper(whole, real=0.5, array=None):", *("    " + line for line in inner)]
        body = [*helper, START, *self.block(3, False, ending), ending]
        lines = [PRELUDE, "def apply(f, t):", "    return f(t) + 1", "", f"def kernel({ARGUMENTS}):"]
        return "\n".join(lines + ["    " + line for line in body]) + "\n"


def source(seed):
    return Writer(seed).source()


def arguments(seed):
    rng = np.random.default_rng(seed)
    length = int(rng.choice([3, 6, 11, 37]))
    a, b, m, single = (rng.integers(-12, 12, shape) / 4 for shape in [length, length, (length, length), length])
    k, small = rng.integers(0, length, length), rng.integers(0, 256, length, "u1")
    return a, b, m, k, small, single.astype("f4"), int(rng.integers(-3, 9)), float(rng.integers(-8, 8) / 2)
