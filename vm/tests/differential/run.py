"""Checks random nested expressions against NumPy, on every engine of a build.

Usage: python run.py PATH_TO_EVALUATOR [--seed N] [--cases N] [--only CASE]

An expression grows one operation at a time. Where an operation may round otherwise than NumPy's, the expression so far
is checked within that operation's own bound, and NumPy goes on from LaneVM's value. So errors never add up, and all
other operations are held to NumPy's bits, however they nest. Each expression is then run on other sizes, where the
kernels that are cached for it must either serve or make way. In every fourth case, the inputs' lengths seem to come from data.
"""

import argparse
import json
import re
import subprocess
import sys
import warnings
from collections import Counter
from typing import Any

import numpy as np
from case import Case, Step
from operations import FAMILIES
from reference import NAMES

# Limits on a step's result, which keep a case quick and readable.
MOST_ELEMENTS, MOST_AXES, MOST_CHARACTERS = 20_000, 5, 1200


class Mismatch(Exception):
    pass


def short(dtype: np.dtype) -> str:
    return "bool" if dtype.kind == "b" else f"{dtype.kind}{dtype.itemsize * 8}"


def encode(value: Any) -> Any:
    if not isinstance(value, np.ndarray):
        return value
    return {"dtype": short(value.dtype), "shape": value.shape, "hex": value.tobytes().hex()}


def decode(answer: dict[str, Any]) -> np.ndarray | str:
    if "error" in answer:
        return str(answer["error"])
    name = answer["dtype"]
    dtype = name if name == "bool" else f"{name[0]}{int(name[1:]) // 8}"
    return np.frombuffer(bytes.fromhex(answer["hex"]), dtype).reshape(answer["shape"])


def same_bits(a: np.ndarray, b: np.ndarray, signed_zeros: bool = True) -> np.ndarray:
    if a.dtype.kind != "f":
        return np.asarray(a == b)
    return np.asarray((a == b) & ((np.signbit(a) == np.signbit(b)) | (not signed_zeros)) | np.isnan(a) & np.isnan(b))


def compute(template: str, values: list[Any]) -> np.ndarray:
    """NumPy's result."""
    operands = {f"_{position}": value for position, value in enumerate(values)}
    *statements, last = template.format(*operands, t="_t").split("; ")
    exec("\n".join(statements), NAMES, operands)
    return np.asarray(eval(last, NAMES, operands))


def agrees(step: Step, found: np.ndarray) -> np.ndarray:
    """Which elements are within the step's bound."""
    expected, values = step.value, [operand.value for operand in step.operands]
    if expected.dtype.kind != "f" or not step.ulps:
        return same_bits(found, expected, step.signed_zeros)
    limits, scale = np.finfo(expected.dtype), np.zeros(())
    if step.scale:
        # NumPy's own sums are less accurate along some axes, and in float16. So it is asked again in float64.
        values = [np.asarray(value, np.float64) for value in values]
        expected = compute(step.template, values).astype(expected.dtype)
        scale = compute(step.scale, [np.abs(np.nan_to_num(value, posinf=0, neginf=0)) for value in values])
    size = np.fmax(np.abs(expected.astype(np.float64)), scale)
    # float16 computes in float32, and rounds once.
    ulps = 1 if expected.dtype == np.float16 else step.ulps
    bound = ulps * (size * float(limits.eps) + float(limits.smallest_subnormal))
    near = (np.abs(found.astype(np.float64) - expected) <= bound) & np.isfinite(expected)
    return same_bits(found, expected, step.signed_zeros) | near & ((found != 0) | (expected != 0))


def with_counts(source: str, inputs: dict[str, Any]) -> tuple[str, dict[str, Any]]:
    """The same expression, in which only data tells the length of one axis of each input."""
    statements = []
    for name, value in inputs.items():
        number, text = int(name[1:]), name
        if np.ndim(value):
            axis = number % value.ndim
            length = f"{name}.shape[{axis}]"
            keys = [f"arange({length}) >= zero", f":zero + {length}", f"arange(zero + {length})"]
            text = f"{name}[{':, ' * axis}{keys[(number + value.size) % 3]}]"
        statements.append(f"_{name} = {text}")
    return "; ".join([*statements, re.sub(r"\bv\d+\b", r"_\g<0>", source)]), {**inputs, "zero": np.array(0)}


class Checker:
    def __init__(self, evaluator: str) -> None:
        self.command = evaluator
        self.start()
        self.counts: Counter[str] = Counter()
        self.engines: list[str] = []
        self.hides_lengths = False

    def start(self) -> None:
        self.process = subprocess.Popen([self.command], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)

    def ask(self, source: str, inputs: dict[str, Any]) -> np.ndarray | str:
        """LaneVM's result or error, on which all engines must agree."""
        assert self.process.stdin and self.process.stdout
        request = {"source": source, "inputs": {name: encode(value) for name, value in inputs.items()}}
        print(json.dumps(request), file=self.process.stdin, flush=True)
        line = self.process.stdout.readline()
        if not line:
            self.start()
            raise Mismatch("the evaluator died")
        answers = {engine: decode(answer) for engine, answer in json.loads(line).items()}
        self.engines, first = list(answers), answers["interpreter"]
        for engine, answer in answers.items():
            if isinstance(answer, str) or isinstance(first, str):
                alike = type(answer) is type(first) and answer == first
            else:
                alike = answer.shape == first.shape and bool(same_bits(answer, first).all())
            if not alike:
                raise Mismatch(f"{engine} gives {answer!r}\nbut the interpreter {first!r}")
        return first

    def check(self, case: Case, step: Step) -> None:
        """Compares the expression that ends in `step`, whose value becomes LaneVM's."""
        source = "; ".join([*step.statements, step.text])
        inputs = {name: case.inputs[name].value for name in re.findall(r"\bv\d+\b", source)}
        expected = step.value
        try:
            # A length from data cancels in `x.reshape(len(x), -1)`, even if it is 0.
            cancels = isinstance(expected, ValueError) and "size 0" in str(expected)
            found = self.ask(*with_counts(source, inputs)) if self.hides_lengths and not cancels else None
            # Only what would decide a rank or a number of results is refused.
            if found is None or (isinstance(found, str) and re.search("name the axes|pass it as an argument", found)):
                found = self.ask(source, inputs)
            if isinstance(found, str) or isinstance(expected, Exception):
                if not (isinstance(found, str) and isinstance(expected, Exception)):
                    raise Mismatch(f"NumPy gives {expected!r}\nbut LaneVM {found!r}")
            elif (found.dtype, found.shape) != (expected.dtype, expected.shape):
                raise Mismatch(f"NumPy gives {expected.dtype}{expected.shape}, but LaneVM {found.dtype}{found.shape}")
            elif (wrong := ~agrees(step, found)).any():
                raise Mismatch(
                    f"at {np.argwhere(wrong)[0]} NumPy gives {expected[wrong]!r}\nbut LaneVM {found[wrong]!r}"
                )
            else:
                step.value = found
        except Mismatch as mismatch:
            types = [
                f"{k}={f'{short(v.dtype)}{list(v.shape)}' if hasattr(v, 'shape') else v}" for k, v in inputs.items()
            ]
            raise Mismatch(f"{source}\n{' '.join(types)}\n{mismatch}") from None

    def advance(self, case: Case, step: Step) -> bool:
        """Gives `step` its value, which may be NumPy's exception. Says whether the step can be judged."""
        values = [operand.value for operand in step.operands]
        if not step.defined(*values):
            return False
        try:
            step.value = compute(step.template, values)
        except (ArithmeticError, LookupError, TypeError, ValueError) as error:
            step.value = error
            return True
        if step.value.size > MOST_ELEMENTS or step.value.ndim > MOST_AXES or len(step.text) > MOST_CHARACTERS:
            return False
        if step.value.dtype.kind == "f" and (step.ulps or not step.signed_zeros and not step.value.all()):
            self.check(case, step)
        return True

    def grow(self, case: Case) -> None:
        last, depth = case.array(), case.between(2, 6)
        while len(case.steps) < depth and not isinstance(last.value, Exception):
            family = case.pick(*FAMILIES)
            step = family(case, last)
            if step is None:
                continue
            text = step.template.format(*[operand.text for operand in step.operands], t=f"_t{len(case.steps)}")
            *statements, step.text = text.split("; ")
            step.statements = {line: None for operand in step.operands for line in operand.statements}
            step.statements |= dict.fromkeys(["; ".join(statements)] if statements else [])
            # Most errors are passed over, or few expressions would get far.
            if self.advance(case, step) and (not isinstance(step.value, Exception) or case.chance(0.2)):
                case.steps.append(last := step)
                self.counts[family.__name__] += 1
        self.counts["errors"] += isinstance(last.value, Exception)
        self.check(case, last)

    def resize(self, case: Case) -> None:
        """Runs the case again with some lengths changed, equal ones alike."""
        arrays = [step for step in case.inputs.values() if isinstance(step.value, np.ndarray)]
        lengths = sorted({length for step in arrays for length in step.value.shape})
        changed = {n: max(n + case.pick(-2, -1, 1, 2), 0) if n > 1 and case.chance(0.6) else n for n in lengths}
        for step in case.inputs.values():
            if step in arrays:
                step.value = np.resize(step.value, [changed[length] for length in step.value.shape])
            elif case.chance(0.3):
                step.value += 1
        for step in case.steps:
            if not self.advance(case, step):
                return
            if step is case.steps[-1] or isinstance(step.value, Exception):
                return self.check(case, step)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("evaluator", help="the example of that name, built from evaluator.rs")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--cases", type=int, default=2000)
    parser.add_argument("--only", type=int, help="run this case alone, and print its inputs")
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    np.set_printoptions(threshold=24 if options.only is None else 1000, linewidth=200, floatmode="unique")
    checker, failed = Checker(options.evaluator), 0
    numbers = range(options.cases) if options.only is None else [options.only]
    for number in numbers:
        case = Case(f"{options.seed}/{number}")
        checker.hides_lengths = number % 4 == 3
        try:
            checker.grow(case)
            checker.resize(case)
        except Mismatch as mismatch:
            failed += 1
            print(f"--seed {options.seed} --only {number}: {mismatch}\n", flush=True)
        if options.only is not None:
            print(*[f"{name} = {step.value!r}" for name, step in case.inputs.items()], sep="\n")
    print(", ".join(f"{name} {count}" for name, count in sorted(checker.counts.items())))
    print(f"against NumPy, on {', '.join(checker.engines)}: {len(numbers) - failed} passed, {failed} failed")
    sys.exit(failed > 0)


if __name__ == "__main__":
    main()
