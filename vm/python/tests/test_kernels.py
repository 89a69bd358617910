"""Expressions, kernels and models: calling them, their errors, and their pickles."""

import copy
import doctest
import pickle
import re
import subprocess
import sys

import lanevm
import numpy as np
import onnx
import pytest
from lanevm import Parameter

POINTS = np.array([[3, 1], [0, 2]], np.float32)


def test_assignments_give_a_dict():
    results = lanevm.evaluate("_twice = 2 * x; x = _twice + 1; total = x.sum()", x=[1, 2])
    assert {name: value.tolist() for name, value in results.items()} == {"x": [3, 5], "total": 8}
    with pytest.raises(lanevm.ArgumentError, match="`out` takes one result"):
        lanevm.evaluate("a = x; b = x", x=[1], out=np.zeros(1, int))


def test_a_new_length_or_number_compiles_nothing():
    lanevm.evaluate("k * x + 17", k=1.0, x=np.ones(5))
    before = lanevm._native.compilations()
    assert lanevm.evaluate("k * x + 17", k=2.0, x=np.ones(9)).tolist() == [19] * 9
    assert lanevm._native.compilations() == before


def test_a_kernel_updates_in_place(saxpy):
    y = np.ones(2, np.float32)
    assert saxpy(x=[1, 2], y=y, a=np.float64(2))["y"] is y
    saxpy(1, (1.5, 0), **{np.str_("y"): y})
    assert y.tolist() == [4.5, 5]


def test_outputs_are_allocated_or_supplied(examples):
    histogram, counts = lanevm.load(examples / "programs/histogram.lasm"), np.full(2, 7)
    assert histogram(x=[0.1, 0.9, 0.8])["counts"].shape == (16,)
    assert histogram(x=[0.1, 0.9, 0.8], bins=2, counts=counts)["counts"] is counts
    assert counts.tolist() == [1, 2]
    assert histogram.signature[0] == Parameter("bins", "param", np.dtype(np.int64), (), 16)
    assert histogram.signature[-1] == Parameter("counts", "out", np.dtype(np.int64), ("bins",), None)
    assert "LOOP.PAR i, n" in histogram.check()
    assert lanevm.assemble(histogram.asm).asm == histogram.asm


def test_a_trimmed_output_comes_back_shorter():
    kernel, y = lanevm.assemble(".program p\n.out y i64[3]\nSTG y[0], 5\nTRIM y, 1"), np.ones(6, int)
    assert kernel()["y"].tolist() == kernel(y=y[:3])["y"].tolist() == kernel(y=y[::2])["y"].tolist() == [5]


def test_a_model_is_called_as_a_kernel(classifier):
    label = np.empty(2, np.int64)
    assert list(classifier(POINTS)) == ["scores", "label"]
    assert classifier(x=POINTS, label=label)["label"] is label and label.tolist() == [0, 1]
    assert classifier(x=[[5, 5]])["label"].tolist() == [2]
    assert [own.shape for own in classifier.signature] == [("batch", 2), ("batch", 3), ("batch",)]
    assert lanevm.assemble(classifier.asm)(POINTS)["label"].tolist() == [0, 1]


def test_a_model_with_external_data_pickles_without_its_files(examples, tmp_path):
    model = onnx.load(examples / "models/classifier.onnx")
    for weight in model.graph.initializer:
        weight.CopyFrom(onnx.numpy_helper.from_array(onnx.numpy_helper.to_array(weight), weight.name))
    onnx.save(model, tmp_path / "m.onnx", save_as_external_data=True, size_threshold=0, location="weights")
    loaded = lanevm.load(tmp_path / "m.onnx")
    (tmp_path / "weights").unlink()
    assert pickle.loads(pickle.dumps(loaded))(x=POINTS)["label"].tolist() == [0, 1]
    with pytest.raises(lanevm.FileError, match=r"m\.onnx.*weights"):
        lanevm.load(tmp_path / "m.onnx")


def test_a_model_comes_from_bytes_and_keeps_its_metadata(examples):
    model = onnx.load(examples / "models/classifier.onnx")
    onnx.helper.set_model_props(model, {"classes": "a, b, é"})
    loaded = lanevm.load(model.SerializeToString())
    loaded(x=POINTS)
    for own in (loaded, pickle.loads(pickle.dumps(loaded)), lanevm.load(memoryview(model.SerializeToString()))):
        assert own.metadata == {"classes": "a, b, é"} and own(x=POINTS)["label"].tolist() == [0, 1]
    with pytest.raises(lanevm.FileError, match="not an ONNX model"):
        lanevm.load(b"model.onnx")


F32 = np.ones(2, np.float32)


@pytest.mark.parametrize(
    ("args", "keywords", "error", "words"),
    [
        ((1, F32), {}, lanevm.ArgumentError, "missing argument `y`"),
        ((1, F32, F32, F32), {}, lanevm.ArgumentError, "at most 3 arguments"),
        ((1,), {"a": 1}, lanevm.ArgumentError, "`a` is given twice"),
        ((), {"z": 1}, lanevm.ArgumentError, "no argument named `z`; there are `a`, `x`, `y`"),
        ((1, F32, [1, 2]), {}, lanevm.ArgumentError, "`y`, a list, cannot be written in place"),
        ((1, np.ones(2), F32), {}, lanevm.DTypeError, "`x` must be f32, but the argument is f64"),
        (("1", F32, F32), {}, lanevm.DTypeError, "`a` must be a real number"),
        ((F32, F32, F32), {}, lanevm.ShapeError, "`a` is a scalar"),
        ((1, [1, 2, 3], F32), {}, lanevm.ShapeError, "`y` has the shape [2]"),
    ],
)
def test_bad_arguments_change_nothing(saxpy, args, keywords, error, words):
    with pytest.raises(error, match=re.escape(words)):
        saxpy(*args, **keywords)
    assert F32.tolist() == [1, 1]


def test_a_list_must_fit_the_declared_type():
    kernel = lanevm.assemble(".program p\n.in x u8[n]")
    assert kernel([]) == kernel([255]) == {}
    for wrong in [[256], [-1], [1.5]]:
        with pytest.raises(lanevm.DTypeError, match="`x` must be u8"):
            kernel(wrong)


@pytest.mark.parametrize(
    ("action", "error", "words"),
    [
        (lambda: lanevm.evaluate("aple", apple=1), lanevm.ProgramError, "apple"),
        (lambda: lanevm.evaluate("'\ud800'"), lanevm.ProgramError, "surrogate"),
        (lambda: lanevm.evaluate(7), lanevm.ArgumentError, "must be a str"),
        (lambda: lanevm.assemble(".program p\n.out y i8[1]\nTRIM y, 3")(), lanevm.OutOfRangeError, "to 3"),
        (lambda: lanevm.evaluate("ones(2**44)"), lanevm.OutOfMemoryError, "memory limit"),
        (lambda: lanevm.evaluate("1", engine="gpu"), lanevm.ArgumentError, "no engine 'gpu'"),
        (lambda: lanevm.evaluate("1", threads=0), lanevm.ArgumentError, "`threads`"),
        (lambda: lanevm.evaluate("1", threads=[1]), lanevm.ArgumentError, "`threads`"),
        (lambda: lanevm.evaluate("1", timeout=float("nan")), lanevm.ArgumentError, "`timeout`"),
        (lambda: lanevm.assemble('.program p\nASSERT false, "no"')(), lanevm.AssertError, "no"),
        (lambda: lanevm.load("absent.lasm"), lanevm.FileError, "absent.lasm: No such file"),
        (lambda: lanevm.load(np._core._multiarray_umath.__file__), lanevm.FileError, "not bytecode"),
        (lambda: lanevm.load(None), lanevm.ArgumentError, "must be a path"),
    ],
)
def test_errors_have_their_classes(action, error, words):
    with pytest.raises(error, match=words) as caught:
        action()
    assert isinstance(caught.value, lanevm.Error)


def test_an_error_has_its_line_and_survives_a_pickle():
    with pytest.raises(lanevm.ProgramError) as caught:
        lanevm.assemble(".program p\nFROB")
    again = pickle.loads(pickle.dumps(caught.value))
    assert (type(again), str(again), again.line) == (lanevm.ProgramError, str(caught.value), 2)


@pytest.mark.parametrize("engine", ["interpreter", "cranelift"])
def test_settings_hold_and_are_pickled(counting, engine):
    kernel = pickle.loads(pickle.dumps(lanevm.assemble(counting, engine=engine, threads=2, timeout=0.01)))
    assert engine in kernel.check()
    with pytest.raises(lanevm.TimedOutError):
        kernel()
    assert copy.deepcopy(kernel)(n=3)["h"] == 3


def test_a_pickle_is_bytecode_that_is_verified_again(saxpy, tmp_path):
    restore, (version, form, bytecode, *settings) = saxpy.__reduce__()
    (tmp_path / "saxpy.lbc").write_bytes(bytecode)
    assert lanevm.load(tmp_path / "saxpy.lbc").asm == saxpy.asm
    with pytest.raises(lanevm.ProgramError):
        pickle.loads(pickle.dumps(saxpy).replace(b"saxpy", b"daxpy"))
    with pytest.raises(lanevm.ProgramError, match="version 2"):
        restore(version + 1, form, bytecode, *settings)


def test_a_pickle_of_version_1_still_loads(examples):
    frozen = pickle.loads((examples.parent / "python/tests/frozen/version1.pickle").read_bytes())
    assert frozen["kernel"](2, [1], np.ones(1, np.float32))["y"].tolist() == [3]
    assert frozen["model"](POINTS)["label"].tolist() == [0, 1]
    assert frozen["jit"](POINTS) == 6 and frozen["grad"](POINTS).tolist() == [[1, 1], [1, 1]]


@pytest.mark.parametrize("page", ["python.md", "jit.md", "../README.md"])
def test_the_manual_shows_what_its_examples_give(examples, page, monkeypatch):
    monkeypatch.chdir(examples.parents[1])
    text = re.sub(r"^```.*", "", (examples.parents[1] / "docs" / page).read_text(), flags=re.MULTILINE)
    results = doctest.DocTestRunner(optionflags=doctest.ELLIPSIS).run(
        doctest.DocTestParser().get_doctest(text, {}, page, page, 0)
    )
    assert results.attempted > 0 and results.failed == 0


def test_a_result_named_as_an_input_is_trimmed_in_out_too():
    assert lanevm.evaluate("x = x[x > 0]", x=np.arange(3.0), out=np.empty(3)).tolist() == [1, 2]


def test_limits_hold_from_when_they_are_set():
    before = lanevm.set_limits(memory=1000, statements=50, expression_depth=3)
    try:
        with pytest.raises(lanevm.OutOfMemoryError, match="limit of 1000"):
            lanevm.evaluate("arange(1000)")
        with pytest.raises(lanevm.ProgramError, match="limit on expression-depth"):
            lanevm.evaluate("(((((1)))))")
        with pytest.raises(lanevm.ProgramError, match="limit on statements"):
            lanevm.assemble(".program p\n" + "MOV.i8 x, 1\n" * 51)
        with pytest.raises(lanevm.ArgumentError, match="from 0 to 8"):
            lanevm.set_limits(rank=9)
    finally:
        assert lanevm.set_limits(**before)["memory"] == 1000
    assert len(lanevm.evaluate("arange(1000)")) == 1000


def test_backticks_name_any_value():
    values = {"unit price": np.array([1.5, 2.5]), "a`b": 2, "not used": object()}
    assert lanevm.evaluate("`unit price` * `a``b`", **values).tolist() == [3, 5]
    assert list(lanevm.evaluate("`net sum` = `unit price`.sum()", **values)) == ["net sum"]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_assembly_loads_as_editors_save_it(tmp_path, encoding):
    (tmp_path / "p.lasm").write_bytes(".program p ; café\r\n.out größe i8[]\r\n\tSTG größe[], 7".encode(encoding))
    assert lanevm.load(tmp_path / "p.lasm")() == {"größe": 7}


def test_errors_and_parameters_pickle_under_their_public_names():
    for own in lanevm.ShapeError("x"), Parameter("x", "in", None, None, None):
        assert b"lanevm._" not in pickle.dumps(own)


def test_importing_the_package_loads_little_and_lists_every_name():
    code = """
import codecs, functools, importlib, itertools, numbers, os, sys, threading, types, typing, numpy
before = set(sys.modules)
import lanevm
print(*sorted(set(sys.modules) - before), set(lanevm.__all__) <= set(dir(lanevm)))
from lanevm import *
"""
    printed = subprocess.check_output([sys.executable, "-c", code], text=True)
    assert printed == "lanevm lanevm._errors lanevm._kernel lanevm._native lanevm._settings True\n"


@pytest.mark.skipif(sys.platform == "win32", reason="nothing is kept there")
def test_a_later_process_finds_its_code_in_the_cache_folder(examples, tmp_path, monkeypatch):
    code = f"""if True:
        import os, lanevm, numpy as np
        model = lanevm.load({str(examples / "models/classifier.onnx")!r}, cache="models")
        square = lanevm.jit(cache="functions")(np.square)
        os.chdir("elsewhere")
        print(model(np.eye(2, dtype="f")), square(np.arange(3)), lanevm.evaluate("x + 1", x=np.arange(3)))"""
    (tmp_path / "elsewhere").mkdir()
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("LANEVM_CACHE_DIR", str(tmp_path / "others"))
    monkeypatch.setenv("PYTHONPATH", lanevm.__path__[0] + "/..")

    def run():
        printed = subprocess.check_output([sys.executable, "-c", code])
        return printed, {path: path.stat().st_ino for path in tmp_path.rglob("*.lanevm-code")}

    first = run()
    assert run() == first
    assert sorted(path.parent.relative_to(tmp_path).as_posix() for path in first[1]) == [
        "functions",
        "models",
        "others",
    ]

    (tmp_path / "models").chmod(0o777)
    with pytest.raises(lanevm.FileError, match="models is refused: others can write"):
        lanevm.load(examples / "programs/saxpy.lasm", cache=tmp_path / "models")
    with pytest.raises(lanevm.ArgumentError, match="`cache` must be None or the path of a folder, not True"):
        lanevm.jit(np.square, cache=True)
