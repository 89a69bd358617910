"""Writes random modules that mix views, copies, updates, Python's objects and state from outside."""

import random

PRELUDE = """
import types
import numpy as np

RATE, COUNT, FLAG, MODE = 0.5, 2, True, "a"
TABLE = np.arange(16.0).reshape(4, 4) / 8
CONFIG = {"scale": 2, "terms": [1.0, 0.25]}

class Holder:
    shift = 1
    def __init__(self, u):
        self.u, self.total = u, 0.0
    def pushed(self, v):
        return self.u * self.shift + v
    @property
    def corner(self):
        return self.u[0, 0]

STATE = Holder(np.ones((4, 4)))

def blend(p, q, weight=0.25, *, flip=False):
    if p[0, 0] > q[1, 1]:
        return p * weight - q
    return q.T if flip else q

def bump(p, k=1):
    p[k] += 1
    return p
"""

# What the caller does between two calls.
CHANGES = [
    "RATE += 0.25",
    "RATE = np.float32(RATE)",
    "COUNT = 3 - COUNT",
    "FLAG = not FLAG",
    "MODE = 'b'",
    "TABLE[1] -= 1",
    "TABLE = np.asfortranarray(TABLE + 1)",
    "CONFIG['scale'] = 1.5",
    "CONFIG['terms'].append(0.5)",
    "STATE.u = STATE.u.T",
    "STATE.u = TABLE",
    "STATE.shift = 2",
    "Holder.shift = -1",
    "blend.__defaults__ = (0.75,)",
    "x = x.T",
    "y = x",
    "y = x[::-1]",
    "n = 3 - n",
    "t = -t",
]

# `{m}` is a matrix of 4 by 4, `{v}` a variable that holds one, `{s}` a number, `{i}` an index and `{c}` a condition.
PARTS = {
    "v": ["a", "b", "c"],
    "m": [
        *["{v}"] * 8,
        *[
            "x",
            "y",
            "TABLE",
            "STATE.u",
            "{v}.T",
            "{v}[::-1]",
            "{v}[:, ::-1]",
            "{v}[...]",
            "{v}.copy()",
            "np.asarray({m})",
            "np.array({m})",
            "+{v}",
        ],
        *[
            "{v}.ravel().reshape(4, 4)",
            "{v}.flatten().reshape(4, -1)",
            "np.flip({m}, 0)",
            "np.swapaxes({m}, 0, 1)",
            "{v}.real",
        ],
        *["{v}.astype(float, copy=False)", "np.ascontiguousarray({m})", "np.asfortranarray({m})", "{v}[[1, 0, 3, 3]]"],
        *[
            "({m} + {m})",
            "({m} * {s})",
            "np.tanh({m})",
            "np.where({m} > 0, {m}, {s})",
            "np.roll({m}, n, 1)",
            "np.zeros_like({m})",
        ],
        *[
            "blend({m}, {m})",
            "blend({m}, q={m}, flip=FLAG)",
            "bump({m}, {i})",
            "STATE.pushed({m})",
            "Holder({m}).pushed({s})",
        ],
        *[
            "({m} if {c} else {m})",
            "box['m']",
            "items[-1]",
            "np.clip({m}, -1, 1)",
            "np.full((4, 4), float({s}))",
            "{v}[None][0]",
        ],
    ],
    "s": [
        *[
            "t",
            "s",
            "s",
            "RATE",
            "CONFIG['scale']",
            "sum(CONFIG['terms'])",
            "STATE.corner",
            "1.5",
            "2",
            "n",
            "abs(t)",
            "len(items)",
        ],
        *[
            "{v}[{i}, {i}]",
            "{v}[{i}].max()",
            "float({v}[{i}][1])",
            "min({s}, 1.0)",
            "({s} + {s})",
            "({s} if {c} else 0.5)",
        ],
    ],
    "i": ["0", "-1", "n", "COUNT", "k", "k", "int({v}[0].argmax())", "len({v}) - 2"],
    "c": [
        *[
            "FLAG",
            "MODE == 'a'",
            "n > 1",
            "t > 0",
            "{s} > 0.7",
            "{s} < {s}",
            "not {c}",
            "({c} and {c})",
            "({c} or {c})",
            "k in (0, 2)",
        ],
        *[
            "isinstance(t, float)",
            "np.isscalar({s})",
            "{v}.shape == y.shape",
            "({v} > 2).any()",
            "0 < {s} < 2",
            "{v} is x",
        ],
    ],
}

SIMPLE = [
    *["{v} = {m}"] * 6,
    *[
        "{v} += {m}",
        "{v} *= 0.5",
        "{v}[{i}] = -{m}[{i}]",
        "{v}[1:] = {m}[:-1]",
        "{v}[{i}, {i}] = {s}",
        "{v}[:, {i}] -= {s}",
    ],
    *[
        "{v}[{m} > 1] = 0",
        "np.multiply({m}, 0.5, out={v})",
        "{v}.fill({s})",
        "np.copyto({v}, {m})",
        "a, b = b, a",
        "{v}.flat[5] = {s}",
    ],
    *[
        "s = float({s})",
        "s += float({s})",
        "bump({v})",
        "box['m'] = {m}",
        "items.append({m})",
        "STATE.total += float({s})",
        "STATE.u += 1",
    ],
    *["{v}.ravel()[::3] = 1", "np.fill_diagonal({v}, {s})", "{v}[{i}].sort()", "STATE.u = {m}", "CONFIG['scale'] = 3"],
]
BLOCKS = [
    "if {c}:",
    "if {c}:",
    "for k in range(n):",
    "for k in range(3):",
    "for k, row in enumerate({v}):",
    "for k in (0, 2):",
]


class Writer:
    def __init__(self, seed):
        self.random, self.depth = random.Random(seed), 0

    def __getitem__(self, kind):
        options = PARTS[kind]
        if self.depth > 2:
            options = [own for own in options if "{" not in own.replace("{v}", "")]
        self.depth += 1
        text = self.random.choice(options).format_map(self)
        self.depth -= 1
        return text

    def block(self, indent, *, in_loop=False):
        lines = []
        for _ in range(self.random.randint(1, 3) if indent > 1 else self.random.randint(2, 6)):
            if indent < 3 and self.random.random() < 0.25:
                lines.append("    " * indent + (head := self.random.choice(BLOCKS)).format_map(self))
                lines += self.block(indent + 1, in_loop=in_loop or head.startswith("for"))
            elif indent > 1 and self.random.random() < 0.1:
                jump = self.random.choice(["break", "continue", "return {m}, s"] if in_loop else ["return {m}, s"])
                lines.append("    " * indent + ("if {c}: " + jump).format_map(self))
            else:
                lines.append("    " * indent + self.random.choice(SIMPLE).format_map(self))
        return lines


def module(seed):
    """The text of a module with the function `f(x, y, t, n)`, and the statements that come between its calls."""
    writer = Writer(seed)
    start = ["def f(x, y, t, n):", "    a, b, c, s, k = x, y.copy(), x + 1, 0.0, 1", "    box, items = {'m': b}, [c]"]
    end = "    return {m}, {v}, {v}[{i}], s".format_map(writer)
    return "\n".join([PRELUDE, *start, *writer.block(1), end, ""]), writer.random.choices(CHANGES, k=3)
