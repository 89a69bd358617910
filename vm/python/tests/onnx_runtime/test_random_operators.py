"""Random operators: their distributions, beside ONNX Runtime's, and their seeds."""

import pickle

import lanevm
import numpy as np
import onnx
import onnxruntime
import pytest
from lanevm import _native

COUNT = 20_000

EACH = """g (float[n] p, float[1, 4] logits, bool training) =>
    (float[n] normal, double[20000] wide, float16[n] half, float[100, 200] uniform, int64[1, 20000] classes, float[n] kept) {
    normal = RandomNormalLike <mean = 3.0, scale = 2.0> (p)
    wide = RandomNormal <dtype = 11, shape = [20000]> ()
    narrow = RandomUniformLike <low = 1.0, high = 2.0> (p)
    half = Cast <to = 10> (narrow)
    uniform = RandomUniform <low = -1.0, high = 5.0, shape = [100, 200]> ()
    classes = Multinomial <dtype = 7, sample_size = 20000> (logits)
    ratio = Constant <value_float = 0.25> ()
    kept = Dropout (p, ratio, training)
}"""

STEPS = """g (int64 n) => (float[n, 2] drawn, float[2] other, float[2] fixed, float[n, 2] fixed_steps) {
    drawn, fixed_steps = Loop (n, "") <body = step (int64 i, bool go) => (bool more, float[2] x, float[2] y) {
        more = Identity (go)
        x = RandomUniform <shape = [2]> ()
        y = RandomUniform <shape = [2], seed = 5.0> ()
    }>
    other = RandomUniform <shape = [2]> ()
    fixed = RandomUniform <shape = [2], seed = 5.0> ()
}"""


def saved(folder, text):
    path = folder / "model.onnx"
    onnx.save(onnx.parser.parse_model(f'<ir_version: 8, opset_import: ["": 18]> {text}'), path)
    return path


def test_the_distributions_are_those_of_onnx_runtime(tmp_path):
    path = saved(tmp_path, EACH)
    logits = np.array([[1, -np.inf, 2, 0]], np.float32)
    feed = {"p": np.ones(COUNT, np.float32), "logits": logits, "training": np.array(True)}
    onnxruntime.set_seed(1)
    expected, found = onnxruntime.InferenceSession(path).run(None, feed), lanevm.load(path)(**feed, seed=1)
    for theirs, (name, ours) in zip(expected, found.items(), strict=True):
        assert (ours.dtype, ours.shape) == (theirs.dtype, theirs.shape), name
        ours, theirs = np.sort(ours, None), np.sort(theirs, None)
        # The statistic of Kolmogorov and Smirnov, which passes this limit in under one of a million trials.
        distance = np.abs(ours.searchsorted(theirs, "right") - theirs.searchsorted(theirs, "right")).max() / COUNT
        assert distance < 0.028, name
    assert set(found["classes"][0]) == {0, 2, 3}


def test_bernoulli_hits_with_its_chance_and_a_range_excludes_its_end(tmp_path):
    text = """g (float16[3, n] p) => (bool[3, n] hits, float16[3, n] drawn) {
        hits = Bernoulli <dtype = 9> (p)
        drawn = RandomUniformLike <low = 100.0, high = 101.0> (p)
    }"""
    found = lanevm.load(saved(tmp_path, text))(np.array([[0], [0.2], [1]], np.float16).repeat(COUNT, 1), seed=2)
    assert found["hits"].mean(1) == pytest.approx([0, 0.2, 1], abs=0.01)
    assert [found["hits"][0].any(), found["hits"][2].all()] == [False, True]
    assert [found["drawn"].min(), found["drawn"].max()] == [100, 100.9375]


def test_each_run_node_and_step_draws_afresh_unless_it_has_a_seed(tmp_path):
    model, steps = lanevm.load(saved(tmp_path, STEPS)), np.array(4)
    first = model(steps)
    before = _native.compilations()
    runs = [first, model(steps), model(steps, seed=0), model(steps, seed=2**64 - 1)]
    drawn = np.concatenate([run[name].ravel() for run in runs for name in ("drawn", "other")])
    assert len(set(drawn)) >= drawn.size - 1
    assert len({(run["fixed"].tobytes(), run["fixed_steps"].tobytes()) for run in runs}) == 1
    assert len(set(first["fixed_steps"].ravel())) == 8
    assert np.array_equal(model(steps, seed=0)["drawn"], runs[2]["drawn"])
    assert _native.compilations() == before


def test_a_seed_gives_the_same_bits_in_every_engine_and_stored_form(tmp_path):
    path, steps = saved(tmp_path, STEPS), np.array(3)
    model = lanevm.load(path)
    assembled = lanevm.assemble(model.asm)
    stored = pickle.loads(pickle.dumps(assembled))
    forms = [model, stored, lanevm.load(path, engine="interpreter", threads=1)]
    assert len({form(steps, seed=7)["drawn"].tobytes() for form in forms}) == 1
    assert not np.array_equal(stored(steps)["drawn"], stored(steps)["drawn"])
    assert [own.signature[-1].name for own in (model, stored)] == ["seed", "seed"]


def test_an_input_keeps_the_name_seed_and_a_bad_ratio_is_an_error(tmp_path):
    text = """g (float[n] seed, float ratio, bool training) => (float[n] y) { y = Dropout (seed, ratio, training) }"""
    model, x = lanevm.load(saved(tmp_path, text)), np.ones(64, np.float32)
    run = lambda ratio, training: model(x, np.float32(ratio), np.array(training), seed_=3)["y"]
    assert [set(run(0.5, True)), set(run(0.5, False))] == [{0, 2}, {1}]
    with pytest.raises(lanevm.Error, match="the ratio must be from 0 to below 1"):
        run(1, True)
