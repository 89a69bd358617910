"""Every kind of array gives NumPy's result, and plain ones are used in place."""

import array
import gc
import tracemalloc

import lanevm
import ml_dtypes
import numpy as np
import pytest
from numpy.testing import assert_array_equal


class OnlyDLPack:
    def __init__(self, inner):
        self.__dlpack__, self.__dlpack_device__ = inner.__dlpack__, inner.__dlpack_device__


def misaligned(x):
    moved = np.zeros(x.nbytes + 1, np.uint8)[1:].view(x.dtype).reshape(x.shape)
    moved[...] = x
    return moved


LAYOUTS = {
    "plain": np.copy,
    "fortran": np.asfortranarray,
    "reversed": lambda x: x[::-1, ::-1].copy()[::-1, ::-1],
    "stepped": lambda x: np.repeat(x, 2, axis=1)[:, ::2],
    "swapped": lambda x: x.astype(x.dtype.newbyteorder()),
    "misaligned": misaligned,
    "subclass": lambda x: x.copy().view(np.recarray),
}
X = np.arange(12, dtype=np.float32).reshape(3, 4)


@pytest.mark.parametrize("target", LAYOUTS)
@pytest.mark.parametrize("source", LAYOUTS)
def test_any_layout_is_read_and_written(source, target):
    x, out = LAYOUTS[source](X), LAYOUTS[target](0 * X)
    x.flags.writeable = False
    assert np.shares_memory(lanevm.evaluate("cumsum(x, 1)", x=x, out=out), out)
    assert_array_equal(out, X.cumsum(1))


def test_a_broadcast_array_is_read_but_not_written():
    wide = np.broadcast_to(X[0], (3, 4))
    assert_array_equal(lanevm.evaluate("x + 1", x=wide), wide + 1)
    with pytest.raises(lanevm.ArgumentError, match="`out`, but the argument is read-only"):
        lanevm.evaluate("x + 1", x=X, out=wide)


@pytest.mark.parametrize("written", [np.s_[:-1], np.s_[1:], np.s_[:0:-1]])
@pytest.mark.parametrize("read", [np.s_[:-1], np.s_[1:], np.s_[:0:-1]])
def test_overlapping_arrays_are_read_as_they_were(saxpy, read, written):
    ours = np.arange(50_000, dtype=np.float32)
    theirs = ours.copy()
    saxpy(2, ours[read], ours[written])
    theirs[written] += 2 * theirs[read]
    lanevm.evaluate("x - y", x=ours[read], y=ours[written], out=ours[written])
    np.subtract(theirs[read], theirs[written], out=theirs[written])
    assert_array_equal(ours, theirs)


def test_written_arrays_may_interleave_but_not_overlap():
    kernel = lanevm.assemble(".program p\n.out a i64[2]\n.out b i64[2]\nSTG a[1], 1\nSTG b[1], 2")
    both = np.full(4, 9)
    kernel(a=both[::2], b=both[1::2])
    assert both.tolist() == [0, 0, 1, 2]
    with pytest.raises(lanevm.ArgumentError, match="`a` and `b` share memory"):
        kernel(a=both[:2], b=both[1:3])
    for a, b in [(both[::2], both[1:3]), (both[1:3], both[::2]), (both[::2], both[::3])]:
        with pytest.raises(lanevm.ArgumentError, match="share memory"):
            kernel(a=a, b=b)


@pytest.mark.parametrize("wrap", [np.asarray, OnlyDLPack, memoryview])
def test_contiguous_memory_is_not_copied(saxpy, wrap):
    x, y = np.ones(1 << 20, np.float32), np.ones(1 << 20, np.float32)
    tracemalloc.start()
    saxpy(a=2, x=wrap(x), y=wrap(y))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < x.nbytes / 10 and (y == 3).all()


@pytest.mark.parametrize("layout", ["fortran", "reversed", "stepped"])
@pytest.mark.parametrize("wrap", [np.asarray, OnlyDLPack, memoryview])
def test_strided_memory_is_used_where_it_lies(wrap, layout):
    kernel = lanevm.assemble(".program p\n.inout x f32[n, m] strides(s, t)\nCVT.f32 v, s\nSTG x[1, 2], v")
    x = LAYOUTS[layout](X)
    kernel(wrap(x))
    assert x[1, 2] == x.strides[0] // x.itemsize


def test_a_row_of_a_large_array_needs_no_copy_of_the_rest():
    huge = np.broadcast_to(X[1], (1 << 44, 4))
    assert_array_equal(lanevm.evaluate("x[0] + 1", x=huge), X[1] + 1)


def test_strides_need_not_be_whole_elements():
    records = np.zeros(3, [("z", np.complex128), ("gap", np.float64)])
    kernel = lanevm.assemble(".program p\n.inout z f64[n, 2] strides(s, 1) complex\nSTG z[1, 1], 5")
    kernel(records["z"])
    assert records.tolist() == [(0, 0), (5j, 0), (0, 0)]


def test_a_written_array_may_not_overlap_itself():
    folded = np.lib.stride_tricks.as_strided(np.zeros(6, np.float32), (3, 4), (4, 4))
    with pytest.raises(lanevm.ArgumentError, match="elements may overlap"):
        lanevm.evaluate("x + 1", x=X, out=folded)


def test_an_open_output_has_the_shape_that_the_call_finds():
    kernel = lanevm.assemble(
        ".program p\n.in k i64[]\n.out y i8[?, ?]\nLDG n, k[]\n.view v i8[n, 2] = y\nSTG v[0, 1], 7"
    )
    assert kernel.signature[1].shape == ("?", "?")
    assert kernel(2)["y"].tolist() == [[0, 7], [0, 0]]
    given = np.ones((2, 3), np.int8).T
    assert kernel(3, given)["y"] is given and given.tolist() == [[0, 7], [0, 0], [0, 0]]
    with pytest.raises(lanevm.ShapeError, match=r"has the shape \[4, 2\], but its argument has \[3, 2\]"):
        kernel(4, given)


@pytest.mark.parametrize(("part", "dtype"), [("f32", np.complex64), ("f64", np.complex128)])
def test_complex_arrays_numbers_and_lists(part, dtype):
    kernel = lanevm.assemble(
        f""".program p
        .in z {part}[n, 2] complex
        .in shift {part}[2] complex
        .out w {part}[n, 2] complex
        LOOP.PAR i, n
          LOOP k, 2
            LDG a, z[i, k]
            LDG b, shift[k]
            ADD a, a, b
            STG w[i, k], a
          END
        END"""
    )
    assert (kernel.signature[0].dtype, kernel.signature[0].shape) == (dtype, ("n",))
    z = np.array([1 + 2j, 3, -1j], dtype)
    for given in [z, z[::-1], z.astype(z.dtype.newbyteorder()), misaligned(z), z.tolist()]:
        for shift in [1 - 1j, 2, dtype(3j)]:
            assert_array_equal(kernel(given, shift)["w"], np.array(given, dtype) + shift, strict=True)
    with pytest.raises(lanevm.DTypeError, match=r"`z` must be c\d+, but the argument is f"):
        kernel(z.real, 0)


@pytest.mark.parametrize("dtype", [*"?bhilqBHILQefd", ml_dtypes.bfloat16])
@pytest.mark.parametrize("layout", [np.copy, misaligned])
def test_every_dtype_comes_back_as_itself(dtype, layout):
    x = layout(np.array([0, 1, 2]).astype(dtype))
    flipped = lanevm.evaluate("x[::-1]", x=x)
    assert flipped.dtype == x.dtype and flipped.tolist() == x[::-1].tolist()


def test_numbers_are_weak_and_numpys_scalars_are_not():
    for k in [2, 2.0, True, np.float64(2), np.int8(2), np.array(2.0), [2, 2, 2, 2], array.array("d", [2] * 4)]:
        assert_array_equal(lanevm.evaluate("x * k", x=X, k=k), X * k, strict=True)
    assert lanevm.evaluate("k", k=2**64 - 1) == 2**64 - 1


def test_empty_arrays_and_arrays_without_axes():
    assert lanevm.evaluate("x.sum(0)", x=np.empty((0, 3))).tolist() == [0, 0, 0]
    assert lanevm.evaluate("x + 1", x=np.empty((3, 0))).shape == (3, 0)
    assert lanevm.evaluate("x.sum()", x=X, out=np.empty((), np.float32)) == 66


def test_a_result_owns_writable_memory():
    tail = lanevm.evaluate("arange(100000)")[-2:]
    gc.collect()
    tail += 1
    assert tail.tolist() == [99_999, 100_000]


@pytest.mark.parametrize(
    ("value", "error", "words"),
    [
        (np.ones(2, np.clongdouble), lanevm.DTypeError, "not supported"),
        (np.ones(2, np.longdouble), lanevm.DTypeError, "not supported"),
        (np.ones(2, "M8[s]"), lanevm.DTypeError, "datetime64"),
        (np.ma.ones(2), lanevm.DTypeError, "mask would be lost"),
        ("text", lanevm.DTypeError, "<U4"),
        (None, lanevm.DTypeError, "object"),
        (2**64, lanevm.DTypeError, "too large"),
        ([[1], [2, 3]], lanevm.ArgumentError, "cannot be read as an array"),
    ],
)
def test_other_values_are_refused_unless_unused(value, error, words):
    with pytest.raises(error, match=f"`x`.*{words}"):
        lanevm.evaluate("x + 1", x=value)
    assert lanevm.evaluate("xx + 1", xx=1, x=value) == 2


class RefusingDLPack:
    """As Arrow's booleans and JAX's bfloat16 are."""

    def __init__(self, refusal):
        self.refusal = refusal

    def __dlpack__(self, **_):
        raise self.refusal("DLPack has no such type")


class AlsoArray(RefusingDLPack):
    def __array__(self, dtype=None, copy=None):
        if copy is False:
            raise ValueError("it has to be copied")
        return np.array([True, False, True], dtype)


@pytest.mark.parametrize("refusal", [TypeError, BufferError, RuntimeError])
def test_what_dlpack_cannot_hand_over_goes_through_the_array_protocol(refusal):
    assert lanevm.evaluate("x.sum()", x=AlsoArray(refusal)) == lanevm.jit(np.sum)(AlsoArray(refusal)) == 2
    with pytest.raises(lanevm.ArgumentError, match="cannot be written in place: it has to be copied"):
        lanevm.evaluate("~x", x=np.ones(3, bool), out=AlsoArray(refusal))
    with pytest.raises(lanevm.ArgumentError, match="DLPack has no such type"):
        lanevm.evaluate("x.sum()", x=RefusingDLPack(refusal))
    with_nulls = AlsoArray(refusal)
    with_nulls.null_count = 1
    with pytest.raises(lanevm.ArgumentError, match="DLPack has no such type"):
        lanevm.evaluate("x.sum()", x=with_nulls)


@pytest.mark.parametrize(("dtype", "bits"), [("f16", 10), ("bf16", 7)])
def test_a_float_is_rounded_once_to_a_half_precision_parameter(dtype, bits):
    kernel = lanevm.assemble(f".program p\n.param a {dtype}\n.out y f32[]\nCVT.f32 v, a\nSTG y[], v")
    assert kernel(1 + 2.0 ** -(bits + 1) + 2.0**-40)["y"] == 1 + 2.0**-bits
