"""Prints the README's chart, from the one-thread table of docs/benchmarks.md: chart.py > docs/results.svg."""

import math
import re
import sys
from collections.abc import Iterator
from html import escape
from pathlib import Path

PAGE = Path(__file__).resolve().parents[2] / "docs/benchmarks.md"

# One benchmark of each kind of work, with one of the larger losses.
ROWS = {
    "core/elementwise/add/16M": "Add, 16M elements",
    "core/fused/chain/64K": "2a + 3bc - sqrt(abs(a)), 64K",
    "core/activations/gelu_tanh/64K": "tanh GELU, 64K",
    "core/fused/softmax/1024x1024": "Softmax, 1024x1024",
    "core/samples/black_scholes/1M": "Black-Scholes, 1M",
    "core/samples/mandelbrot/1024x1024": "Mandelbrot, 1024x1024",
    "core/sort/sort/64K": "Sort, 64K",
    "nn/matmul/1024x1024x1024": "a @ b, 1024x1024",
    "nn/layers/depthwise3x3/1x144x56x56": "Depthwise convolution",
    "models/vision/resnet18/1x3x224x224": "ResNet-18, one image",
    "models/onnx/minilm/1x128": "MiniLM, 128 tokens",
    "models/text/distilgpt2_decode/after64": "distilgpt2, one token",
}

# Each peer's column, name, colour and mark. The marks tell them apart where the colours do not.
PEERS = [
    ("onnxruntime", "ONNX Runtime", "#0072b2", "M-5 0a5 5 0 1 0 10 0a5 5 0 1 0-10 0"),
    ("jax", "JAX (XLA)", "#d55e00", "M-4.5-4.5h9v9h-9z"),
    ("numba", "Numba", "#009e73", "M0-6L6 5H-6z"),
    ("numpy", "NumPy", "#cc79a7", "M0-6L6 0 0 6-6 0z"),
    ("torch", "PyTorch", "#e69f00", "M0 6L6-5H-6z"),
    ("rust", "Rust loop", "#777777", "M-2-6h4v4h4v4h-4v4h-4v-4h-4v-4h4z"),
]

NANOSECONDS = {"ns": 1, "µs": 1e3, "ms": 1e6, "s": 1e9}
TICKS = [0.25, 0.5, 1, 2, 4, 8, 16, 32, 64]
WIDTH, LEFT, RIGHT, TOP, ROW = 820, 300, 790, 84, 26


def read_table(section: str) -> dict[str, dict[str, str]]:
    """The cells of each benchmark, by their columns."""
    lines = [[cell.strip(" *") for cell in line.split("|")[1:-1]] for line in section.splitlines() if line[:1] == "|"]
    table, suite = {}, ""
    for name, *cells in lines[2:]:
        if any(cells):
            table[f"{suite}/{name}"] = dict(zip(lines[0][1:], cells, strict=True))
        else:
            suite = name
    return table


def nanoseconds(cell: str) -> float:
    number, unit = cell.split()
    return float(number) * NANOSECONDS[unit]


def position(ratio: float) -> str:
    share = math.log(min(max(ratio, TICKS[0]), TICKS[-1]) / TICKS[0]) / math.log(TICKS[-1] / TICKS[0])
    return f"{LEFT + share * (RIGHT - LEFT):.1f}"


def draw(table: dict[str, dict[str, str]], cpu: str) -> Iterator[str]:
    bottom = TOP + ROW * len(ROWS)
    yield f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{bottom + 50}" font-family="sans-serif" font-size="13">'
    yield '<rect width="100%" height="100%" rx="6" fill="#fff"/>'
    yield f'<text x="16" y="26" font-weight="bold">Each peer\'s time over LaneVM\'s, on one core of an {escape(cpu)}</text>'
    for place, (_, name, colour, mark) in enumerate(PEERS):
        yield f'<g transform="translate({22 + 128 * place} 50)"><path d="{mark}" fill="{colour}"/><text x="12" y="4">{name}</text></g>'
    yield f'<text x="{LEFT - 20}" y="{TOP - 4}" text-anchor="end" fill="#555">LaneVM</text>'
    for tick in TICKS:
        yield f'<path d="M{position(tick)} {TOP}V{bottom}" stroke="{"#000" if tick == 1 else "#ddd"}"/>'
        yield f'<text x="{position(tick)}" y="{bottom + 16}" text-anchor="middle">{tick:g}×</text>'
    for ratio, anchor, words in (0.93, "end", "the peer is faster"), (1.07, "start", "LaneVM is faster"):
        yield f'<text x="{position(ratio)}" y="{bottom + 36}" text-anchor="{anchor}" fill="#555">{words}</text>'
    for row, (name, label) in enumerate(ROWS.items()):
        cells, y = table[name], TOP + ROW * row + ROW // 2
        yield f'<path d="M{LEFT} {y}H{RIGHT}" stroke="#eee"/><text x="16" y="{y + 4}">{escape(label)}</text>'
        yield f'<text x="{LEFT - 20}" y="{y + 4}" text-anchor="end" fill="#555">{cells["LaneVM"]}</text>'
        for column, _, colour, mark in (peer for peer in reversed(PEERS) if cells[peer[0]]):
            x = position(nanoseconds(cells[column]) / nanoseconds(cells["LaneVM"]))
            yield f'<path transform="translate({x} {y})" d="{mark}" fill="{colour}" stroke="#fff" stroke-width="0.7"/>'
    yield "</svg>"


def main() -> None:
    section = PAGE.read_text(encoding="utf-8").split("<!-- results on 1 thread -->")[1].split("<!--")[0]
    cpu = re.findall(r"1 thread on (.*), \d+ cores", section)[0]
    sys.stdout.buffer.write("".join(line + "\n" for line in draw(read_table(section), cpu)).encode())


if __name__ == "__main__":
    main()
