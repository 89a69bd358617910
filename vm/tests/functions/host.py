"""Runs a Python function through the C library, and judges it by CPython."""

import ctypes as c
import inspect
import os
import pathlib
import traceback

import numpy as np

BUILT = pathlib.Path(__file__).parents[3] / "target/debug/liblanevm_c.so"
LIBRARY = c.CDLL(os.environ.get("LANEVM_LIBRARY", str(BUILT)))
LIBRARY.lanevm_last_error.restype = c.c_char_p

# By their codes in `lanevm.h`.
DTYPES = [None, "?", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "f2", None, "f4", "f8", "c8", "c16"]
CODES = {np.dtype(name): code for code, name in enumerate(DTYPES) if name}
ENGINES = {"interpreter": 1, "cranelift": 2, "wide": 3}
SET_THREADS, SET_ENGINE, SET_TIMEOUT = 1, 2, 4
WRITE, NUMBER = 1, 2
REFUSED, UNSUPPORTED = 1, 10


class Arg(c.Structure):
    _fields_ = (
        ("name", c.c_char_p),
        ("data", c.c_void_p),
        ("dtype", c.c_uint32),
        ("access", c.c_uint32),
        ("rank", c.c_size_t),
        ("shape", c.POINTER(c.c_size_t)),
    )


class Failure(Exception):
    def __init__(self, status):
        super().__init__(LIBRARY.lanevm_last_error().decode())
        self.status, self.line = status, LIBRARY.lanevm_last_error_line()


def check(status):
    if status:
        raise Failure(status)


class Vm:
    def __init__(self, engine=0, threads=2):
        settings = (c.c_uint64 * 6)(SET_ENGINE, engine, SET_THREADS, threads, SET_TIMEOUT, 60_000_000)
        self.handle = c.c_void_p()
        check(LIBRARY.lanevm_vm_new(settings, c.c_size_t(3), c.byref(self.handle)))

    def call(self, source, name, arguments):
        """The results of a function, in order. The arrays among `arguments` change in place."""
        return self._run(LIBRARY.lanevm_call, [source.encode(), name.encode()], arguments)

    def eval(self, expression, arguments):
        return self._run(LIBRARY.lanevm_eval, [expression.encode()], arguments)

    def _run(self, entry, texts, arguments):
        arrays, args = [np.asarray(value) for value in arguments.values()], (Arg * len(arguments))()
        for at, ((name, value), array) in enumerate(zip(arguments.items(), arrays, strict=True)):
            assert array.flags.c_contiguous
            access = WRITE if isinstance(value, np.ndarray | np.generic) else NUMBER
            shape = (c.c_size_t * array.ndim)(*array.shape)
            args[at] = Arg(name.encode(), array.ctypes.data, CODES[array.dtype], access, array.ndim, shape)
        outputs, listed, count = c.c_void_p(), c.POINTER(Arg)(), c.c_size_t()
        check(entry(self.handle, *texts, args, c.c_size_t(len(args)), c.byref(outputs)))
        check(LIBRARY.lanevm_outputs_list(outputs, c.byref(listed), c.byref(count)))
        results = [copied(listed[at]) for at in range(count.value)]
        LIBRARY.lanevm_outputs_free(outputs)
        return results


def copied(arg):
    array = np.empty([arg.shape[axis] for axis in range(arg.rank)], DTYPES[arg.dtype])
    c.memmove(array.ctypes.data, arg.data, array.nbytes)
    return array


def engines():
    """A VM for each engine that this machine has, or for the one that `LANEVM_ENGINE` names."""
    found = {}
    for name, code in ENGINES.items():
        try:
            if os.environ.get("LANEVM_ENGINE", name) == name:
                found[name] = Vm(code)
        except Failure as failure:
            assert failure.status == UNSUPPORTED
    return found


def flattened(value):
    if isinstance(value, tuple):
        return [member for inner in value for member in flattened(inner)]
    return [] if value is None else [value]


def assert_close(found, wanted, what, slack=1.0):
    """Floats may differ in their last bits. A variable that is a Python number on some ways has NumPy's type on all."""
    assert found.shape == np.shape(wanted), f"{what}: the shape is {found.shape}, not {np.shape(wanted)}"
    if isinstance(wanted, np.ndarray):
        assert found.dtype == wanted.dtype, f"{what}: the type is {found.dtype}, not {wanted.dtype}"
    wanted = np.asarray(wanted)
    if found.dtype.kind not in "fc" and wanted.dtype.kind not in "fc":
        np.testing.assert_array_equal(found, wanted, what)
        return
    epsilon = max(np.finfo(own.dtype).eps for own in (found, wanted) if own.dtype.kind in "fc")
    scale = np.abs(wanted[np.isfinite(wanted)]).max(initial=0)
    np.testing.assert_allclose(found, wanted, 64 * slack * epsilon, 64 * slack * epsilon * scale, err_msg=what)


def fresh(arguments):
    return {name: value.copy() if isinstance(value, np.ndarray) else value for name, value in arguments.items()}


def judge(vms, source, function, values, slack=1.0):
    """Asserts that each VM returns, changes and raises what `function`, which is compiled from `source`, does."""
    arguments = dict(inspect.signature(function).bind(*values).arguments)
    changed, line, wanted = fresh(arguments), None, []
    try:
        with np.errstate(all="ignore"):
            wanted = flattened(function(**changed))
    except Exception as error:  # noqa: BLE001
        own = function.__code__.co_filename
        line = [frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == own][-1]
        wanted = error
    first = None
    for engine, vm in vms.items():
        given = fresh(arguments)
        try:
            found = vm.call(source, function.__name__, given)
        except Failure as failure:
            if "too large for native code" in str(failure):
                continue
            assert line is not None, f"{engine}: {failure}"
            assert (failure.line, failure.status != REFUSED) == (line, True), f"{engine}: {failure}, for {wanted!r}"
            continue
        assert line is None, f"{engine} has not raised {wanted!r} on line {line}"
        if "out" in given and len(found) < len(wanted):
            found = [given["out"]]
        assert len(found) == len(wanted), f"{engine} has {len(found)} results, not {len(wanted)}"
        arrays = [name for name, value in given.items() if isinstance(value, np.ndarray)]
        found += [given[name] for name in arrays]
        names = [*(f"result {at}" for at in range(len(wanted))), *arrays]
        for own, other, name in zip(found, wanted + [changed[name] for name in arrays], names, strict=True):
            assert_close(own, other, f"{engine}, {name}", slack)
        first = first or found
        for own, other in zip(found, first, strict=True):
            np.testing.assert_array_equal(own, other, f"{engine} differs from the first engine")
