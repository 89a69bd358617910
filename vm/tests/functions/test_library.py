"""The library's functions in expressions, and on the arguments that they do not support."""

import host
import numpy as np
import pytest

VMS = host.engines()
RNG = np.random.default_rng(0)
ARGUMENTS = {
    "x": RNG.normal(size=60),
    "k": RNG.integers(0, 9, 60),
    "a": RNG.normal(size=(6, 6)) + 6 * np.eye(6),
    "z": RNG.normal(size=30) + 1j * RNG.normal(size=30),
    "n": 7,
}

EXPRESSIONS = [
    "np.unique(k * 2) + 1",
    "np.unique(x[x > 0].round(1), return_inverse=True, return_counts=True)",
    "np.searchsorted(np.sort(x), x[::2] * 0.5, side='right')",
    "np.digitize(x, [1, 0, -1])",
    "np.histogram(x[k > 2], n, density=True)",
    "x - np.percentile(x, 25)",
    "np.quantile(a, [0.1, 0.9], axis=n - 7, keepdims=True)",
    "np.partition(x, n)[n]",
    "x[np.isin(k, [1, 3])]",
    "np.interp(x, [-1, 0, 1], [5, 2, 3])",
    "np.gradient(a)",
    "np.gradient(z, 0.5)",
    "np.convolve(x, np.ones(n) / n, 'same')",
    "np.convolve(z, z[:4])",
    "np.correlate(z, z[:4], 'full')",
    "np.cov(a.T) + np.corrcoef(a)",
    "np.cross(z.reshape(-1, 3), x[:3])",
    "np.polyval([1, 2j, 3], z)",
    "np.array_equal(z, z.conj())",
    "np.nanstd(np.where(k > 2, x, np.nan)) + np.nanvar(a, axis=0)",
    "np.repeat(x, k)",
    "np.linalg.solve(a + 1j, z[:6])",
    "np.linalg.inv(a) @ x[:6] * np.linalg.det(a)",
    "np.linalg.cholesky(a @ a.T)",
    "np.angle(np.fft.fft(z))",
    "np.fft.ifft(z, n)",
    "np.fft.irfft(np.fft.rfft(x) * 2)",
    "np.fft.irfft2(np.fft.rfft2(a))",
    "np.kron(a, z[:2]) * 2",
    "np.delete(x, [1, n]) + np.insert(x[:57], n, 0)",
    "a[np.triu_indices(6, 1)]",
    "a[np.ix_(k[:3] % 6, [0, 2])]",
    "np.unravel_index(a.argmax(), a.shape)",
    "(k % 2).choose([x, 0])",
    "np.nanmedian(np.where(a > 0, a, np.nan), axis=0)",
    "np.sinc(x) * np.hanning(len(x))",
    "np.gcd(k, 6)",
    "np.linalg.matrix_power(a + 1j, 3)",
    "np.logical_and.reduce([x > 0, k > 2])",
    "np.less.outer(k, k)",
]

ERRORS = [
    ("linalg.inv(a * 0)", "LinAlgError: Singular matrix"),
    ("linalg.cholesky(-a)", "LinAlgError: Matrix is not positive definite"),
    ("linalg.det(a[:5])", "LinAlgError: the last 2 axes"),
    ("unique(a, axis=0)", "`axis` is supported only for a vector"),
    ("histogram(x, 'auto')", "the estimators are not supported"),
    ("quantile(x, 0.5, method='hazen')", "`method` must be"),
    ("quantile(x, 0.5, weights=k)", "no argument `weights`"),
    ("cross(x[:2], x[:2])", "must have 3 components"),
    ("compress(k > 2, x)", "`compress` is not supported"),
    ("linalg.matrix_power(k[:4].reshape(2, 2), -1)", "needs a matrix of floats"),
    ("unique(z)", "does not take complex values"),
]


@pytest.mark.parametrize("text", EXPRESSIONS)
def test_an_expression_agrees_with_numpy(text):
    wanted = host.flattened(eval(text, {"np": np}, ARGUMENTS))
    for engine, vm in VMS.items():
        given = host.fresh(ARGUMENTS)
        for found, own in zip(vm.eval(text, given), wanted, strict=True):
            host.assert_close(found, np.asarray(own), engine)
        np.testing.assert_equal(given, ARGUMENTS)


@pytest.mark.parametrize(("matrix", "value"), [(ARGUMENTS["a"], 2.5), (ARGUMENTS["z"].reshape(5, 6), 1j)])
def test_fill_diagonal_gives_its_name_a_changed_copy(matrix, value):
    changed = matrix.copy()
    np.fill_diagonal(changed, value)
    for vm in VMS.values():
        given = {"m": matrix.copy(), "value": value}
        found = vm.eval("old = m; new = m; fill_diagonal(new, value)", given)
        np.testing.assert_equal([*found, given["m"]], [matrix, changed, matrix])


@pytest.mark.parametrize("call", ["put(new, [1, 4], 9)", "putmask(new, k > 2, -x)", "place(new, k > 2, [1, 2])"])
def test_setting_elements_gives_the_name_a_changed_copy(call):
    changed = ARGUMENTS["x"].copy()
    eval(f"np.{call}", {"np": np, "new": changed}, ARGUMENTS)
    for vm in VMS.values():
        given = host.fresh(ARGUMENTS)
        np.testing.assert_equal([*vm.eval(f"new = x; {call}", given), given["x"]], [changed, ARGUMENTS["x"]])


@pytest.mark.parametrize(("text", "message"), ERRORS)
def test_an_error_says_what_is_wrong(text, message):
    for vm in VMS.values():
        with pytest.raises(host.Failure, match=message):
            vm.eval(text, host.fresh(ARGUMENTS))
