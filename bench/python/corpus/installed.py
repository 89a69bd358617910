"""Functions that six packages compile with Numba, and arguments like those that their public functions pass them."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from .case import Arguments, Array, Case, Random

SUBSEQUENCE = 32


def gappy(rng: Random, *shape: int) -> Array:
    """Measurements of which a tenth are missing, though never the first."""
    values = rng.normal(size=shape)
    values[..., 1:][rng.random(shape)[..., 1:] < 0.1] = np.nan
    return values


def tones(rng: Random, n: int) -> Array:
    time = np.arange(n) / 22050
    return np.sin(2 * np.pi * 440 * time) + 0.5 * np.sin(2 * np.pi * 1250 * time) + 0.1 * rng.normal(size=n)


def resampling(rng: Random, n: int) -> Arguments:
    from resampy.filters import get_filter

    ratio = 16000 / 22050
    window, precision, _ = get_filter("kaiser_best")
    window, times = ratio * window, np.arange(int(n * ratio)) / ratio
    return tones(rng, n), times, window, np.diff(window, append=window[-1]), precision, ratio, np.zeros(len(times))


def distances(rng: Random, n: int) -> Arguments:
    row = np.where(rng.random(n) < 0.3, np.inf, rng.integers(0, 30, n))
    return row, np.zeros(n, np.int32), np.zeros(n + 1), np.zeros(n)


def grid_laplacian(rng: Random, side: int) -> Arguments:
    from scipy import sparse

    n, line = side * side, sparse.diags([-1.0, 2.0, -1.0], [-1, 0, 1], (side, side))
    a, room = sparse.csc_matrix(sparse.kronsum(line, line) + sparse.diags(rng.random(n))), 40 * n
    factor = np.zeros(room), np.zeros(room, np.int64), np.zeros(n + 1, np.int64)
    return n, a.data, a.indices.astype(np.int64), a.indptr.astype(np.int64), *factor, 1e-4, 0.0, room, 0.0, True


def neighbours(rng: Random, queries: int) -> Arguments:
    from pymatting import KDTree

    tree, k = KDTree(rng.random((8 * queries, 3), np.float32)), 10
    parts = tree.i0_inds, tree.i1_inds, tree.less_inds, tree.more_inds, tree.split_dims, tree.bounds, tree.split_values
    # The tree leaves unset whatever a search does not read, which would differ from one copy to the next.
    leaves = tree.split_dims == -1
    for part in tree.less_inds, tree.more_inds, tree.split_values:
        part[leaves] = 0
    tree.i0_inds[~leaves] = tree.i1_inds[~leaves] = 0
    found = np.zeros((queries, k), np.int64), np.zeros((queries, k), np.float32)
    nodes = [part[: tree.n_nodes] for part in parts]
    return *nodes, tree.shuffled_data_points, rng.random((queries, 3), np.float32), *found, k


def matting(rng: Random, side: int) -> Arguments:
    n, known = side * side, np.zeros((side, side), bool)
    known[:, : side // 4] = known[:, -side // 4 :] = True
    matrix = np.zeros((n, 5, 5)), np.zeros(25 * n, np.int64), np.zeros(n + 1, np.int64)
    return rng.random((side, side, 3)), 1e-7, 1, *matrix, known


def warping(rng: Random, n: int) -> Arguments:
    cost = np.abs(rng.normal(size=n).cumsum()[:, None] - rng.normal(size=n).cumsum())
    total, steps = np.full((n + 1, n + 1), np.inf), np.zeros((n + 1, n + 1), np.int32)
    total[1, 1], steps[0, :], steps[:, 0] = cost[0, 0], 1, 2
    return cost, total, steps, np.array([[1, 1], [0, 1], [1, 0]], np.uint32), np.ones(3), np.zeros(3), 1, 1


def hidden_states(rng: Random, steps: int) -> Arguments:
    uniform = np.ones(24)
    return np.log(rng.dirichlet(uniform, steps)), np.log(rng.dirichlet(uniform, 24)), np.log(uniform / 24)


def prediction(rng: Random, n: int) -> Arguments:
    order = 16
    first = np.eye(1, order + 1)[0]
    return tones(rng, n), order, first.copy(), first.copy(), np.zeros(1), np.zeros(1), np.finfo(float).tiny


def kepler(anomaly: float, eccentricity: float, mean_anomaly: float) -> float:
    return anomaly - eccentricity * np.sin(anomaly) - mean_anomaly


def distance_profile(rng: Random, n: int) -> Arguments:
    series = rng.normal(size=n).cumsum()
    query, windows = rng.normal(size=SUBSEQUENCE).cumsum(), sliding_window_view(series, SUBSEQUENCE)
    products, constant = np.correlate(series, query), np.zeros(len(windows), bool)
    return SUBSEQUENCE, products, query.mean(), query.std(), windows.mean(1), windows.std(1), False, constant


def self_join(rng: Random, n: int) -> Arguments:
    m, series = SUBSEQUENCE, rng.normal(size=n).cumsum()
    windows, shorter = sliding_window_view(series, m), sliding_window_view(series, m - 1).mean(1)
    count, diagonals = len(windows), np.arange(m // 4 + 1, len(windows))
    entering, leaving = series[m - 1 :] - shorter[:-1], np.roll(series, 1)[: len(shorter)] - shorter
    moments = windows.mean(1), 1 / windows.std(1), entering, leaving, np.ones(count, bool), np.zeros(count, bool)
    # Each statistic is passed once for either side of the join.
    pairs = [x.copy() for x in moments for _ in range(2)]
    best = [np.full(shape, worst) for worst in (-np.inf, -1) for shape in ((1, count, 1), (1, count), (1, count))]
    return series, series.copy(), m, *pairs, diagonals, 0, len(diagonals), 0, *best, True


CASES = [
    Case("numbagg.moving.move_mean", lambda rng, n: (gappy(rng, n), 20, 5, np.zeros(n)), 200_000, 100),
    Case("numbagg.moving.move_corr", lambda rng, n: (gappy(rng, n), gappy(rng, n), 20, 5, np.zeros(n)), 100_000, 100),
    Case(
        "numbagg.moving_exp.move_exp_nanvar",
        lambda rng, n: (gappy(rng, n), np.full(n, 0.1), 0.2, np.zeros(n)),
        100_000,
        100,
    ),
    Case("numbagg.funcs.ffill", lambda rng, n: (gappy(rng, n), 2, np.zeros(n)), 300_000, 100),
    Case(
        "numbagg.grouped.group_nanmean",
        lambda rng, n: (gappy(rng, n), rng.integers(-1, 100, n), np.zeros(100)),
        200_000,
        300,
    ),
    Case("numbagg.funcs.nancorrmatrix", lambda rng, n: (gappy(rng, n, 40 * n), np.zeros((n, n))), 25, 4),
    Case("resampy.interpn._resample_loop", resampling, 4000, 100),
    Case("pymatting.util.boxfilter.boxfilter_rows_same", lambda rng, n: (rng.random((n, n)), 4), 500, 12),
    Case("pymatting.util.distance._propagate_1d", distances, 40_000, 60),
    Case("pymatting.preconditioner.ichol._ichol", grid_laplacian, 36, 5),
    Case("pymatting.util.kdtree._find_knn", neighbours, 400, 10),
    Case("pymatting.laplacian.cf_laplacian._cf_laplacian", matting, 64, 8),
    Case("librosa.sequence.__dtw_calc_accu_cost", warping, 300, 12),
    Case("librosa.sequence._viterbi", hidden_states, 800, 10),
    Case("librosa.core.audio.__lpc", prediction, 22_050, 200),
    Case(
        "librosa.util.utils.__peak_pick",
        lambda rng, n: (rng.exponential(size=n), 3, 3, 3, 5, 0.5, 10, np.zeros(n, bool)),
        50_000,
        200,
    ),
    Case("quantecon.optimize.pivoting._pivoting", lambda rng, n: (rng.random((n, 2 * n)) + 0.5, 3, 2), 600, 6),
    Case(
        "quantecon.markov.gth_solve._gth_solve_jit",
        lambda rng, n: (rng.dirichlet(np.ones(n), n), np.zeros(n)),
        150,
        7,
    ),
    Case("quantecon.quad._qnwnorm1", lambda rng, n: (n,), 150, 7),
    Case("quantecon.optimize.root_finding.brentq", lambda rng, n: (kepler, 0.0, np.pi, (0.6, 1.0)), 1, 1),
    Case("stumpy.core._calculate_squared_distance_profile", distance_profile, 200_000, 100),
    Case("stumpy.stump._compute_diagonal", self_join, 600, 70),
]
