"""Loops and branches whose steps and shapes come from data, held to ONNX Runtime's results."""

import lanevm
import numpy as np
import onnx
import onnxruntime
import pytest
from lanevm import _native

NUMBERS = """<int64 zero = {0}, int64 one = {1}, int64 last = {-1}, int64[1] axis0 = {0}, int64[1] axis1 = {1},
    float limit = {20}, bool yes = {1}>"""

# Each takes `x`, a matrix with positive elements in every row.
MODELS = {
    "a cache grows along an inner axis until data stops it": """(float[?, ?] cache, float[?] totals) NUMBERS {
        cache, totals = Loop ("", yes, x) <body = step (int64 i, bool go, float[?, ?] past) =>
            (bool more, float[?, ?] present, float total) {
            weights = Softmax (past)
            weighted = Mul (weights, past)
            new = ReduceSum (weighted, axis1)
            present = Concat <axis = 1> (past, new)
            total = ReduceSum <keepdims = 0> (present)
            more = Less (total, limit)
        }>
    }""",
    "a loop with neither a count nor a condition shrinks a state": """(float[?] left, float[?] taken) NUMBERS {
        minus = Unsqueeze (last, axis0)
        flat = Reshape (x, minus)
        left, taken = Loop ("", "", flat) <body = step (int64 i, bool go, float[?] all) =>
            (bool more, float[?] rest, float top) {
            top = ReduceMax <keepdims = 0> (all)
            lower = Less (all, top)
            rest = Compress (all, lower)
            count = Size (rest)
            more = Greater (count, one)
        }>
    }""",
    "a loop builds a sequence of rows": """(float[?, ?] stacked, float[?] joined, float[?] final) NUMBERS {
        rows = SplitToSequence <keepdims = 0> (x)
        count = SequenceLength (rows)
        none = SequenceEmpty ()
        all = Loop (count, yes, none) <body = step (int64 i, bool go, seq(float[?]) earlier) =>
            (bool more, seq(float[?]) later) {
            more = Identity (go)
            row = SequenceAt (rows, i)
            later = SequenceInsert (earlier, row, zero)
        }>
        stacked = ConcatFromSequence <axis = 1, new_axis = 1> (all)
        joined = ConcatFromSequence <axis = 0> (all)
        final = SequenceAt (all, last)
    }""",
    "a branch in a loop adds items of any length": """(float[?, ?] joined, float[?, ?] final, int64 items) NUMBERS {
        shape = Shape (x)
        count = Gather (shape, zero)
        start = SequenceConstruct (x, x)
        all = Loop (count, yes, start) <body = step (int64 i, bool go, seq(float[?, ?]) earlier) =>
            (bool more, seq(float[?, ?]) later) {
            more = Identity (go)
            skips = Equal (i, one)
            later = If (skips) <
                then_branch = erase () => (seq(float[?, ?]) fewer) { fewer = SequenceErase (earlier, zero) },
                else_branch = add () => (seq(float[?, ?]) longer) {
                    row = Gather (x, i)
                    nothing = Cast <to = 1> (zero)
                    positive = Greater (row, nothing)
                    columns = Compress <axis = 1> (x, positive)
                    longer = SequenceInsert (earlier, columns)
                }>
        }>
        joined = ConcatFromSequence <axis = 1> (all)
        final = SequenceAt (all, last)
        items = SequenceLength (all)
    }""",
    "both branches compute their lengths": """(int64[?, ?] places, float[?, ?] signed) NUMBERS {
        size = Size (x)
        many = Cast <to = 1> (size)
        top = ReduceMax <keepdims = 0> (x)
        few = Less (many, top)
        places, signed = If (few) <
            then_branch = then () => (int64[?, ?] a, float[?, ?] b) { a = NonZero (x) b = Neg (x) },
            else_branch = otherwise () => (int64[?, ?] c, float[?, ?] d) { d = Relu (x) c = NonZero (d) }>
    }""",
    "a branch holds a loop that checks its indices": """(float[?, ?] result) NUMBERS {
        top = ReduceMax <keepdims = 0> (x)
        few = Mul (top, top)
        runs = Less (few, limit)
        result = If (runs) <
            then_branch = grow () => (float[?, ?] grown) {
                steps = Cast <to = 7> (top)
                grown = Loop (steps, yes, x) <body = step (int64 i, bool go, float[?, ?] old) =>
                    (bool more, float[?, ?] new) {
                    more = Identity (go)
                    place = Unsqueeze (i, axis0)
                    row = Gather (old, place)
                    new = Concat <axis = 0> (row, old)
                }>
            },
            else_branch = keep () => (float[?, ?] same) { same = Identity (x) }>
    }""",
    "a step fills an optional, if there is one": """(float[?, ?] result) NUMBERS {
        none = Optional <type = float[?, ?]> ()
        top = ReduceMax <keepdims = 0> (x)
        few = Mul (top, top)
        starts = Less (few, limit)
        past = Loop ("", starts, none) <body = step (int64 i, bool go, optional(float[?, ?]) old) =>
            (bool more, optional(float[?, ?]) new) {
            is_there = OptionalHasElement (old)
            all = If (is_there) <
                then_branch = join () => (float[?, ?] a) { got = OptionalGetElement (old) a = Concat <axis = 1> (got, x) },
                else_branch = begin () => (float[?, ?] b) { b = Neg (x) }>
            new = Optional (all)
            more = LessOrEqual (i, one)
        }>
        has_run = OptionalHasElement (past)
        result = If (has_run) <
            then_branch = get () => (float[?, ?] c) { c = OptionalGetElement (past) },
            else_branch = keep () => (float[?, ?] d) { d = Identity (x) }>
    }""",
    "the first step gives a state its rank": """(float[?, ?] large) NUMBERS {
        start = ReduceMax <keepdims = 0> (x)
        large = Loop ("", yes, start) <body = step (int64 i, bool go, float[] old) => (bool more, float[?, ?] new) {
            new = Add (old, x)
            top = ReduceMax <keepdims = 0> (new)
            more = Less (top, limit)
        }>
    }""",
}

MATRICES = [[[1, -2, 3], [0.5, 0, -1], [2, 1, 0.25]], [[1, 1.5], [9, -3]], [[0.25, 0.5, 0, -0.25]] * 5]


def saved(folder, text):
    path = folder / "model.onnx"
    text = f'<ir_version: 8, opset_import: ["": 18]> {text}'.replace("NUMBERS", NUMBERS)
    onnx.save(onnx.parser.parse_model(text), path)
    return path


@pytest.mark.parametrize("name", MODELS)
def test_one_kernel_gives_the_results_of_onnx_runtime(name, tmp_path):
    path = saved(tmp_path, f"g (float[rows, columns] x) => {MODELS[name]}")
    model, session, before = lanevm.load(path), onnxruntime.InferenceSession(path), _native.compilations()
    for matrix in MATRICES:
        x = np.array(matrix, np.float32)
        for found, expected in zip(model(x).values(), session.run(None, {"x": x}), strict=True):
            np.testing.assert_allclose(found, expected, rtol=1e-5, strict=True)
    assert _native.compilations() == before + 1


def test_a_million_steps_append_to_a_state_and_an_output(tmp_path):
    text = """g (int64 n) => (int64[1, ?] row, int64[?] numbers) NUMBERS {
        corner = Constant <value = int64[1, 1] {-1}> ()
        row, numbers = Loop ("", yes, corner) <body = step (int64 i, bool go, int64[1, ?] old) =>
            (bool more, int64[1, ?] new, int64 number) {
            number = Identity (i)
            item = Mul (corner, i)
            new = Concat <axis = 1> (old, item)
            more = Less (i, n)
        }>
    }"""
    found, expected = lanevm.load(saved(tmp_path, text))(np.array(10**6)), np.arange(10**6 + 1)
    assert np.array_equal(found["numbers"], expected)
    assert np.array_equal(found["row"], [np.append(-1, -expected)])


def test_outputs_that_differ_from_step_to_step_are_an_error(tmp_path):
    text = """g (int64 n) => (int64[?, ?] all) NUMBERS {
        all = Loop (n, yes) <body = step (int64 i, bool go) => (bool more, int64[?] range) {
            more = Identity (go)
            range = Range (zero, i, one)
        }>
    }"""
    model = lanevm.load(saved(tmp_path, text))
    assert model(np.array(1))["all"].shape == (1, 0)
    with pytest.raises(lanevm.Error, match="the tensors that it joins differ along axis 0"):
        model(np.array(3))
