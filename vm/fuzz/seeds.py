"""Fills a folder with first inputs for a fuzz target, from the tests' own data: seeds.py TARGET FOLDER."""

import importlib.util
import json
import re
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
LONGEST = 4096

# The bytes around the payload of an .lbc file.
HEADER, CHECKSUM = 20, 4


def files(*patterns: str) -> list[Path]:
    return [path for pattern in patterns for path in sorted(ROOT.glob(pattern))]


def programs() -> list[Path]:
    return files("vm/**/*.lasm", "isa/**/*.lasm", "bench/**/*.lasm")


def assembler() -> Iterator[bytes]:
    return (path.read_bytes() for path in programs())


def bytecode() -> Iterator[bytes]:
    subprocess.run(["cargo", "build", "--workspace", "--bins"], cwd=ROOT, check=True)
    with tempfile.TemporaryDirectory() as folder:
        output = Path(folder) / "seed.lbc"
        for path in programs():
            command: list[str | Path] = [ROOT / "target/debug/lanevm", "asm", path, "-o", output]
            if subprocess.run(command, capture_output=True, check=False).returncode == 0:
                yield output.read_bytes()[HEADER:-CHECKSUM]


def engines() -> Iterator[bytes]:
    return ((seed + 10**6).to_bytes(4, "little") for seed in range(32))


def expression() -> Iterator[bytes]:
    for path in files("vm/tests/tensor/cases/*.json"):
        yield from (
            text.encode() for text in re.findall(r'"expr\w*": "([^"]*)"', json.dumps(json.loads(path.read_text())))
        )
    manual = (ROOT / "docs/tensors.md").read_text()
    for name in sorted(set(re.findall(r"`([a-z][a-z0-9_.]*)[`(]", manual))):
        yield from (f"{name}({arguments})".encode() for arguments in ("x", "x, 1", "x, y", "u, (1, 2), axis=-1"))
    yield b"_w = x @ a; p, q = split(y, 2); x[m, 1:] += 2; g = grad(sum(softmax(_w) ** 2), x)[i, ::-1]"
    yield b"conv2d(float32(u), ones((4, 2, 3, 3)), stride=2, padding=1), einsum('ij,jk->ki', x, a)"


def function() -> Iterator[bytes]:
    """Each function of the tests and of the harness, below the imports and the helpers that may stand above it."""
    for path in files("vm/tests/functions/cases/*.py", "bench/programs/loops/*.py"):
        head, *functions = path.read_text().split("\n\n\ndef ")
        for position, own in enumerate(functions):
            called = [other for other in functions[:position] if other.split("(")[0] + "(" in own]
            yield "\n\ndef ".join([head, *called, own]).encode()


def onnx() -> Iterator[bytes]:
    """With the package `onnx`, also its own test models."""
    package = importlib.util.find_spec("onnx")
    published = Path(package.origin).parent.glob("backend/test/data/**/*.onnx") if package and package.origin else []
    return (path.read_bytes() for path in [*files("vm/examples/models/*.onnx"), *published])


def table() -> Iterator[bytes]:
    for case in (ROOT / "vm/tests/arrays/tables.txt").read_text().split("\n== ")[1:]:
        yield case.split("\n", 1)[1].split("-> ")[0].replace("\\t", "\t").replace("\\r", "\r").encode()


def arrays() -> Iterator[bytes]:
    return (path.read_bytes() for path in files("vm/tests/arrays/fixtures/*.*", "vm/tests/nn/fixtures/*.safetensors"))


def main(target: str, folder: Path) -> None:
    makers = {make.__name__: make for make in (assembler, bytecode, engines, expression, function, onnx, table, arrays)}
    if target not in makers:
        sys.exit(f"there is no target {target}; there are {', '.join(makers)}")
    folder.mkdir(parents=True, exist_ok=True)
    for number, seed in enumerate(makers[target]()):
        if len(seed) <= LONGEST:
            (folder / f"seed{number}").write_bytes(seed)


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]))
