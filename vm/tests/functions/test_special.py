"""`scipy.special`: types and special values are judged by SciPy, and accuracy by mpmath."""

import itertools

import host
import mpmath as mp
import numpy as np
import pytest
from scipy import special

VMS = host.engines()
RNG = np.random.default_rng(0)
EPSILON = np.finfo(float).eps

ONE = """erf erfc erfcx erfinv erfcinv ndtr ndtri log_ndtr expit logit log_expit gamma gammaln loggamma rgamma digamma
    psi entr exprel expm1 log1p cbrt exp2 exp10 sinc factorial i0 i0e i1 i1e j0 j1""".split()  # noqa: SIM905
TWO = """beta betaln xlogy xlog1py rel_entr kl_div huber pseudo_huber boxcox boxcox1p comb binom gammainc
    gammaincc""".split()  # noqa: SIM905

SIZES = np.array([0, 1e-20, 0.25, 0.5, 1, 1.5, 2, 3, 8, 10, 23, 24, 60.25, 200, 800, np.inf])
EDGES = np.concatenate((SIZES, -SIZES, [np.nan]))


def results(name, *values):
    """What each engine gives, which must be the same."""
    arguments = dict(zip("ab", values, strict=False))
    source = "from scipy import special\ndef f({1}):\n    return special.{0}({1})\n".format(name, ", ".join(arguments))
    first, *others = (vm.call(source, "f", host.fresh(arguments))[0] for vm in VMS.values())
    for other in others:
        np.testing.assert_array_equal(other, first)
    return first


def assert_agrees(name, *values):
    with np.errstate(all="ignore"):
        wanted = np.asarray(getattr(special, name)(*values))
    found = results(name, *values)
    assert (found.dtype, found.shape) == (wanted.dtype, wanted.shape), values
    limits = np.finfo(wanted.dtype)
    np.testing.assert_allclose(found, wanted, max(8 * limits.eps, 1e-11), limits.tiny, err_msg=str(values))
    return found, wanted


@pytest.mark.parametrize("name", ONE)
def test_special_values_of_one_operand(name):
    # At whole numbers, `sinc` is all rounding error.
    found, wanted = assert_agrees(name, EDGES[~(np.abs(EDGES) >= 1) | np.isinf(EDGES)] if name == "sinc" else EDGES)
    np.testing.assert_array_equal(np.signbit(found[wanted == 0]), np.signbit(wanted[wanted == 0]))


@pytest.mark.parametrize("name", TWO)
def test_special_values_of_two_operands(name):
    # SciPy loses a tiny operand of these beside a whole one.
    edges = EDGES[np.abs(EDGES) != 1e-20] if name in ("beta", "betaln", "binom", "comb") else EDGES
    edges = edges[~(edges <= -60) | np.isinf(edges)]
    assert_agrees(name, edges[:, None], edges)


@pytest.mark.parametrize("name", ONE)
def test_types_of_one_operand(name):
    x = np.array([[0.25, 0.625], [1.5, 2.75]])
    for value in (x.astype("f4"), x.astype("f2"), x[0].astype("i2"), x[0].astype("i4"), x[:0], 0.75, 0):
        assert_agrees(name, value)


@pytest.mark.parametrize("name", TWO)
def test_types_of_two_operands(name):
    x = np.array([1.25, 7.5, 9], "f4")
    small = x.astype("i2")
    for a, b in [(x, x[::-1].copy()), (x, 2), (2.5, x), (small, x), (small, 2), (small, 2.5), (5, 2), (x[:0], 1)]:
        assert_agrees(name, a, b)


def uniform(low, high):
    return RNG.uniform(low, high, 150)


def spread(low, high):
    return 10 ** uniform(low, high)


def inverse_erfc(y):
    return mp.findroot(lambda x: mp.log(mp.erfc(x) / y), float(special.erfcinv(float(y))))


def lower_gamma(a, x):
    return mp.exp(a * mp.log(x) - x - mp.loggamma(a + 1)) * mp.hyp1f1(1, a + 1, x, maxterms=10**6)


def upper_gamma(a, x):
    with mp.workdps(120):
        return 1 - lower_gamma(a, x)


NEAR_ONE = 1 - spread(-16, 0)
SHAPES = np.concatenate((spread(-5, 1), spread(1, 7)))
POINTS = np.abs(SHAPES + np.sqrt(SHAPES + 1) * RNG.uniform(-5, 5, 300))

# A function, its true values, its operands, and the bound of docs/math.md in epsilons. The error is relative to the
# true value, or to the last entry if that is larger.
ACCURACY = [
    ("erfcx", lambda x: mp.exp(x * x) * mp.erfc(x), [[*uniform(-1, 9), *spread(-9, 9)]], 4, 0),
    ("erfinv", mp.erfinv, [[*uniform(-1, 1), *NEAR_ONE, *spread(-300, 0)]], 4, 0),
    ("erfcinv", inverse_erfc, [[*uniform(0, 2), *spread(-320, 0), *spread(-20, 0)]], 4, 0),
    ("ndtri", lambda p: -mp.sqrt(2) * inverse_erfc(2 * p), [[*uniform(0, 1), *spread(-320, 0), *NEAR_ONE]], 4, 0),
    ("ndtr", mp.ncdf, [uniform(-1, 9)], 4, 0),
    ("log_ndtr", lambda x: mp.log(mp.ncdf(x)), [[*uniform(-9, 1), *-spread(0, 9)]], 4, 0),
    ("expit", mp.sigmoid, [uniform(-700, 40)], 4, 0),
    ("logit", lambda p: mp.log(p / (1 - p)), [[*uniform(0, 1), *NEAR_ONE, *(0.5 + spread(-15, -1))]], 4, 0),
    ("log_expit", lambda x: -mp.log1p(mp.exp(-x)), [uniform(-50, 50)], 4, 0),
    ("exprel", lambda x: mp.expm1(x) / x, [[*uniform(-50, 50), *spread(-20, 0)]], 4, 0),
    ("gamma", mp.gamma, [[*uniform(-170, 171), *uniform(-25, 25), *spread(-300, 0)]], 8, 0),
    ("rgamma", mp.rgamma, [[*uniform(-170, 171), *uniform(-25, 25), *spread(-300, 0)]], 8, 0),
    ("gammaln", mp.loggamma, [[*uniform(0, 12), *spread(-300, 300), *NEAR_ONE, *(1 + NEAR_ONE)]], 8, 0),
    ("gammaln", lambda x: mp.loggamma(x).real, [[*uniform(-12, 0), *-spread(-300, 9)]], 8, 1),
    ("digamma", mp.digamma, [[*uniform(0, 12), *spread(-300, 300), *(1.4616321449683622 + spread(-15, 0))]], 8, 0),
    ("digamma", mp.digamma, [uniform(-50, 0)], 8, 1),
    ("i0", lambda x: mp.besseli(0, x), [[*uniform(-12, 12), *uniform(0, 700)]], 8, 0),
    ("i1", lambda x: mp.besseli(1, x), [[*uniform(-12, 12), *uniform(0, 700)]], 8, 0),
    ("i0e", lambda x: mp.besseli(0, x) * mp.exp(-abs(x)), [[*uniform(-12, 12), *spread(-9, 9)]], 8, 0),
    ("i1e", lambda x: mp.besseli(1, x) * mp.exp(-abs(x)), [[*uniform(-12, 12), *spread(-9, 9)]], 8, 0),
    ("j0", mp.j0, [[*uniform(-12, 12), *spread(-9, 17)]], 8, 1),
    ("j1", mp.j1, [[*uniform(-12, 12), *spread(-9, 17)]], 8, 1),
    ("beta", mp.beta, [uniform(0, 30), spread(-5, 1.5)], 150, 0),
    ("beta", mp.beta, [spread(1, 9), uniform(0, 20)], 1500, 0),
    ("betaln", lambda a, b: mp.log(mp.beta(a, b)), [spread(-3, 9), spread(-3, 9)], 30, 1),
    ("binom", mp.binomial, [uniform(-20, 300), uniform(0, 300)], 1500, 0),
    ("gammainc", lower_gamma, [SHAPES, POINTS], 100, 0),
    ("gammaincc", upper_gamma, [SHAPES, POINTS], 100, 0),
    ("gammaincc", upper_gamma, [spread(-20, 0), spread(-3, 0.5)], 100, 0),
]


@pytest.mark.parametrize(("name", "truth", "operands", "bound", "floor"), ACCURACY, ids=[row[0] for row in ACCURACY])
def test_accuracy(name, truth, operands, bound, floor):
    operands = [np.array(operand) for operand in operands]
    with mp.workdps(50):
        wanted = [truth(*map(mp.mpf, own)) for own in zip(*operands, strict=True)]
        errors = [
            abs(a - b) / max(abs(b), floor, 1e-300) for a, b in zip(results(name, *operands), wanted, strict=True)
        ]
    assert float(max(errors)) / EPSILON <= bound, [operand[np.argmax(errors)] for operand in operands]


@pytest.mark.parametrize(
    "call",
    [f"{name}(x)" for name in ONE if name not in ("cbrt", "log1p")]
    + ["logsumexp(x)", "logsumexp(x, b=2.0)", "boxcox(2.0, x)", "huber(2.0, x)", "rel_entr(x, 2.0)"],
)
def test_gradients_hold_where_formulas_meet(call):
    x, step = np.array([0, 0.25, 0.5, 1, 2, 8, 10, 23, 30, -0.5, -2.5, -8.25]), 1e-6
    source = f"import lanevm\nfrom scipy import special\ndef f(x):\n    return lanevm.grad(special.{call}.sum(), x)\n"
    with np.errstate(all="ignore"):
        below, at, above = (
            np.array([eval(f"special.{call}", {"special": special, "x": x + shift * own}) for own in np.eye(len(x))])
            for shift in (-step, 0, step)
        )
        wanted = (above - below) / (2 * step)
    wanted, at = (wanted, at) if wanted.ndim == 1 else (wanted.diagonal(), at.diagonal())
    is_smooth = np.isfinite(wanted) & np.isfinite(at) & ((x > 0) | (call != "factorial(x)"))
    for vm in VMS.values():
        np.testing.assert_allclose(vm.call(source, "f", {"x": x})[0][is_smooth], wanted[is_smooth], 1e-5, 1e-7)


def test_whole_results_are_exact():
    factorials = list(itertools.accumulate(range(1, 23), lambda product, n: product * n, initial=1))
    assert results("factorial", np.arange(23)).tolist() == factorials
    n, k = np.arange(51)[:, None], np.arange(51)
    np.testing.assert_array_equal(results("comb", n, k), np.vectorize(special.comb)(n, k, exact=True))
    assert results("gammaln", np.array([1, 2])).tolist() == [0, 0]
    for name in ("erfcx", "i0", "i0e", "j0", "exprel"):
        assert results(name, 0.0) == 1


@pytest.mark.parametrize(
    ("call", "message"),
    [
        ("erf(x * 1j)", "real values only"),
        ("xlogy(1j, x)", "real values only"),
        ("logsumexp(x, b=1j)", "real values only"),
        ("factorial(5, exact=True)", "write math.factorial"),
        ("comb(5, 2, exact=True)", "write math.comb"),
        ("comb(np.float32(5), np.float32(2))", "depends on their values"),
        ("expit(x, out=x)", "`out`"),
        ("zeta(x)", "`scipy.special.zeta` is not supported"),
    ],
)
def test_what_is_not_modelled_is_an_error(call, message):
    for vm in VMS.values():
        with pytest.raises(host.Failure, match=message):
            vm.call(f"from scipy import special\ndef f(x):\n    return special.{call}\n", "f", {"x": np.ones(3)})
