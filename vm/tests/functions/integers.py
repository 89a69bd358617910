"""Writes seeded random loops over small integers, whose checks the compiler removes by what it knows of their ranges.

No value reaches 64 bits. Many reach the ends of 8, 16 and 32, and some of those are stored where they do not fit.
"""

import random

import numpy as np

LEAVES = [
    "int(u[i])",
    "int(u[i - 1])",
    "int(s[i])",
    "int(s[k[i]])",
    "i",
    "p",
    "p",
    "q",
    "1",
    "7",
    "255",
    "-128",
    "32767",
]
OPERATIONS = """(A + B) | (A - B) | (A * B) | (A * B + C * (255 - B)) | (A // 2) | (A // 255) | (A % 7) | (A >> 1) | (A << 3)
    | (A >> (B & 35)) | (A & B) | (A ^ B) | (A & 255) | abs(A) | (-A) | min(A, B) | max(A, B) | (A if B < C else B)
    | max(0, min(A, 255)) | int(A <= B)"""
BOUNDED = ["max(-300, min(A, 300))", "A % 256", "A & 32767", "min(abs(A), 255)", "(i if A > 100 else p)"]
STORES = [
    "y[i] = A",
    "y[i] = max(0, min(A, 255))",
    "z[i] = A",
    "z[i] = A % 30000",
    "w[i] = A",
    "w[k[i]] += A % 9",
    "w[i] = t",
]
HEADERS = ["if A < B:", "if A >= 0 and B != 7:", "if not 0 <= p < 100:", "for j in range(3):", "for j in range(A % 4):"]


def source(seed):
    rng = random.Random(seed)

    def fill(template, depth):
        for letter in "ABC":
            operation = rng.choice(" ".join(OPERATIONS.split()).split(" | "))
            deeper = depth > 0 and letter in template and rng.random() < 0.7
            template = template.replace(letter, fill(operation, depth - 1) if deeper else f"({rng.choice(LEAVES)})")
        return template

    def block(depth):
        for _ in range(rng.randint(1, 3)):
            roll = rng.random()
            if depth > 0 and roll < 0.3:
                yield fill(rng.choice(HEADERS), 1)
                yield from ("    " + line for line in block(depth - 1))
            elif roll < 0.5:
                yield fill(f"{rng.choice('pq')} = {rng.choice(BOUNDED)}", 1)
            elif roll < 0.7:
                yield fill(rng.choice(["t += A", "t -= A", "t = A", "t = max(t, A)"]), 1)
            elif roll < 0.75:
                yield from [fill("if A == 255:", 1), "    " + rng.choice(["break", "continue"])]
            else:
                yield fill(rng.choice(STORES), 2 if rng.random() < 0.3 else 1)

    # Where the variables start afresh in each iteration, the loop can have the lanes.
    start = "p, q, t = 3, -1, 0"
    body = [*([start] if seed % 2 else []), *block(2), *(["w[i] += t % 1000 + p"] if seed % 2 else [])]
    lines = [
        start,
        "for i in range(len(u)):",
        *("    " + line for line in body),
        *([] if seed % 2 else ["return p, q, t"]),
    ]
    return "def kernel(u, s, k, y, z, w):\n" + "".join(f"    {line}\n" for line in lines)


def arguments(seed):
    rng = np.random.default_rng(seed)
    length, most = int(rng.choice([5, 70])), int(rng.choice([4, 256]))
    u, s = rng.choice([0, 1, most // 2, most - 1], length), rng.choice([-most * 128, -1, 0, most * 128 - 1], length)
    inputs = u.astype("u1"), s.astype("i2"), rng.integers(-length, length, length, "i4")
    return *inputs, *(np.zeros(length, dtype) for dtype in ["u1", "i2", "i4"])
