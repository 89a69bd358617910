"""Random ensembles of trees, with every kind of split, and malformed ones."""

import lanevm
import numpy as np
import pytest
from onnx import numpy_helper
from single_node import assert_agree, load, model

MODES = ["BRANCH_LEQ", "BRANCH_LT", "BRANCH_GTE", "BRANCH_GT", "BRANCH_EQ", "BRANCH_NEQ"]
MEMBER = 6
FEATURES = 5

# Samples and thresholds share these few values, so that they are often equal.
VALUES = [-np.inf, -2, -1, -0.0, 0.0, 1, 2, 3, 4, np.inf]


def samples(rng, count, dtype=np.float32):
    if np.issubdtype(dtype, np.integer):
        return rng.integers(-3, 4, (count, FEATURES)).astype(dtype)
    return rng.choice([*VALUES, np.nan], (count, FEATURES)).astype(dtype)


def grow(rng, splits):
    """The branches of each split of a lopsided tree. Splits are numbered from 0, and leaves after them."""
    branches, ends = np.zeros((splits, 2), int), [(0, 0), (0, 1)]
    for split in range(1, splits):
        branches[ends.pop(-1 if rng.random() < 0.6 else rng.integers(len(ends)))] = split
        ends += [(split, 0), (split, 1)]
    for leaf, end in enumerate(ends[: 2 * splits]):
        branches[end] = splits + leaf
    return branches


def forest(rng, prefix, trees, most_splits, targets_of, weights=(-1, 1)):
    """The attributes of the older operators. `targets_of(tree)` gives those of one of that tree's leaves."""
    nodes, leaves = [], []
    for tree in range(trees):
        branches = grow(rng, rng.integers(most_splits + 1))
        for node in [0, *rng.permutation(np.arange(1, 2 * len(branches) + 1))]:
            if node < len(branches):
                nodes.append((tree, node, rng.integers(FEATURES), *branches[node], rng.integers(2), rng.choice(MODES)))
            else:
                nodes.append((tree, node, 0, 0, 0, 0, "LEAF"))
                leaves += [(tree, node, target) for target in targets_of(tree)]
    *numbers, modes = zip(*nodes, strict=True)
    names = ["treeids", "nodeids", "featureids", "truenodeids", "falsenodeids", "missing_value_tracks_true"]
    names = [f"nodes_{name}" for name in names] + [f"{prefix}_{name}" for name in ["treeids", "nodeids", "ids"]]
    lists = [*numbers, *zip(*leaves, strict=True)]
    return {name: list(map(int, own)) for name, own in zip(names, lists, strict=True)} | {
        "nodes_modes": list(map(str, modes)),
        "nodes_values": rng.choice(VALUES, len(nodes)).tolist(),
        f"{prefix}_weights": rng.uniform(*weights, len(leaves)).tolist(),
    }


def assert_forest_agrees(folder, rng, operator, dtype=np.float32, **attributes):
    feeds = [[samples(rng, count, dtype)] for count in (3, 300)]
    assert_agree(model(operator, feeds[0], **attributes), folder, *feeds, tolerance=1e-4)


@pytest.mark.parametrize(
    ("aggregate", "targets", "transform", "dtype", "trees"),
    [
        ("SUM", 1, "NONE", np.float32, 40),
        ("AVERAGE", 3, "SOFTMAX_ZERO", np.float32, 3),
        ("MIN", 20, "LOGISTIC", np.float64, 9),
        ("MAX", 2, "SOFTMAX", np.float32, 9),
    ],
)
def test_a_regressor_agrees(tmp_path, aggregate, targets, transform, dtype, trees, seed=0):
    rng = np.random.default_rng(seed)
    attributes = forest(rng, "target", trees, 40, lambda _: rng.permutation(targets)[: rng.integers(1, 3)])
    attributes["base_values"] = [0.25] if targets == 1 else None
    if dtype == np.float64:
        attributes["nodes_values_as_tensor"] = numpy_helper.from_array(np.array(attributes.pop("nodes_values")))
    settings = {"aggregate_function": aggregate, "n_targets": targets, "post_transform": transform}
    assert_forest_agrees(tmp_path, rng, "TreeEnsembleRegressor", dtype, **settings, **attributes)


@pytest.mark.parametrize(
    ("classes", "scored", "weights", "base", "transform"),
    [
        (2, [0], (0, 0.15), None, "NONE"),
        (2, [0], (-1, 1), [0.2], "LOGISTIC"),
        (2, [0], (-1, 1), [0.2, 0.3], "SOFTMAX"),
        (2, [1], (0, 0.15), None, "PROBIT"),
        (2, [0, 1], (-1, 1), [0.2, 0.3], "NONE"),
        (4, [0, 1, 3], (-1, 0), None, "SOFTMAX"),
    ],
)
def test_a_classifier_agrees(tmp_path, classes, scored, weights, base, transform, seed=0):
    rng = np.random.default_rng(seed)
    attributes = forest(rng, "class", 7, 6, lambda tree: [scored[tree % len(scored)]], weights)
    settings = {"classlabels_int64s": [5, 7, 2, 9][:classes], "base_values": base, "post_transform": transform}
    assert_forest_agrees(
        tmp_path,
        rng,
        "TreeEnsembleClassifier",
        np.int64 if classes > 2 else np.float32,
        outputs=2,
        **settings,
        **attributes,
    )


@pytest.mark.parametrize(("dtype", "aggregate"), [(np.float32, 1), (np.float64, 3)])
def test_an_ensemble_with_sets_agrees(tmp_path, dtype, aggregate, seed=0):
    rng, size, trees = np.random.default_rng(seed), 12, 8
    branches = np.stack([grow(rng, size) for _ in range(trees)])
    is_leaf, tree = branches >= size, np.arange(trees)[:, None, None]
    positions = np.where(is_leaf, branches - size + tree * (size + 1), branches + tree * size).reshape(-1, 2)
    modes = rng.choice([0, 1, 2, 3, 4, 5, MEMBER, MEMBER], size * trees).astype(np.uint8)
    sets = [[*rng.permutation([-2, -1, 0, 1, 2, 3])[: rng.integers(1, 6)], np.nan] for _ in modes[modes == MEMBER]]
    attributes = {
        "tree_roots": list(range(0, size * trees, size)),
        "nodes_modes": numpy_helper.from_array(modes),
        "nodes_splits": numpy_helper.from_array(rng.choice(VALUES, len(modes)).astype(dtype)),
        "nodes_featureids": rng.integers(FEATURES, size=len(modes)).tolist(),
        "nodes_missing_value_tracks_true": rng.integers(2, size=len(modes)).tolist(),
        "membership_values": numpy_helper.from_array(np.concatenate(sets).astype(dtype)),
        "leaf_targetids": rng.integers(2, size=(size + 1) * trees).tolist(),
        "leaf_weights": numpy_helper.from_array(rng.random((size + 1) * trees).astype(dtype)),
    }
    for side, name in enumerate(["true", "false"]):
        attributes[f"nodes_{name}nodeids"] = positions[:, side].tolist()
        attributes[f"nodes_{name}leafs"] = is_leaf[..., side].ravel().astype(int).tolist()
    settings = {"version": 5, "n_targets": 2, "aggregate_function": aggregate}
    assert_forest_agrees(tmp_path, rng, "TreeEnsemble", dtype, **settings, **attributes)


def test_a_sample_gets_the_same_bits_in_any_batch_and_layout_on_any_engine(tmp_path):
    rng = np.random.default_rng(1)
    x = samples(rng, 600)
    content = model("TreeEnsembleRegressor", [x], n_targets=1, **forest(rng, "target", 50, 30, lambda _: [0]))
    first = load(content, tmp_path, threads=2)
    expected = first(x)["y0"]
    assert np.array_equal(first(x[7:8])["y0"], expected[7:8])
    assert np.array_equal(first(np.asfortranarray(x))["y0"], expected)
    assert first(x[:0])["y0"].shape == (0, 1)
    for engine in ["interpreter", "cranelift"]:
        assert np.array_equal(load(content, tmp_path, engine=engine, threads=1)(x)["y0"], expected)


STUMP = {
    "n_targets": 1,
    "nodes_treeids": [0, 0, 0],
    "nodes_nodeids": [0, 1, 2],
    "nodes_modes": ["BRANCH_LEQ", "LEAF", "LEAF"],
    "nodes_featureids": [0, 0, 0],
    "nodes_values": [0.1, 0.0, 0.0],
    "nodes_truenodeids": [1, 0, 0],
    "nodes_falsenodeids": [2, 0, 0],
    "target_treeids": [0, 0],
    "target_nodeids": [1, 2],
    "target_ids": [0, 0],
    "target_weights": [10.0, 20.0],
}


def test_a_threshold_in_double_precision_is_not_rounded_past_a_sample(tmp_path):
    x = np.array([[0.1], [np.nextafter(np.float32(0.1), np.float32(0))]], np.float32)
    exact = {"nodes_values": None, "nodes_values_as_tensor": numpy_helper.from_array(np.array([0.1, 0, 0]))}
    assert load(model("TreeEnsembleRegressor", [x], **STUMP | exact), tmp_path)(x)["y0"].tolist() == [[20], [10]]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"nodes_truenodeids": [0, 0, 0]}, "form a cycle"),
        ({"nodes_falsenodeids": [9, 0, 0]}, "tree 0 has no node 9"),
        ({"nodes_featureids": [4, 0, 0]}, "tests feature 4, but the input has 2"),
        ({"nodes_featureids": [-1, 0, 0]}, "no feature -1"),
        ({"nodes_values": [1.0]}, "`nodes_values` has 1 elements"),
        ({"nodes_modes": ["BRANCH", "LEAF", "LEAF"]}, "no mode `BRANCH`"),
        ({"target_ids": [0, 1]}, "target 1, but there are 1"),
        ({"n_targets": 1 << 30}, "the limit on file-size"),
        ({"base_values": [1.0, 2.0]}, "2 base values for 1 scores"),
    ],
)
def test_a_malformed_forest_is_an_error_that_names_the_cause(tmp_path, change, message):
    x = np.zeros((1, 2), np.float32)
    with pytest.raises(lanevm.Error, match=message):
        load(model("TreeEnsembleRegressor", [x], **STUMP | change), tmp_path)(x)
