"""The operators of `ai.onnx.ml` other than trees, in the cases that scikit-learn's exports do not reach."""

import lanevm
import numpy as np
import pytest
from single_node import assert_node_agrees, load, model

X = np.array([[1, -3, 2], [0, 0, 0], [-1, -2, -4], [0.5, 7, 2]], np.float32)
GAPS = np.where(X == 2, np.float32(np.nan), X)
WHOLE = np.arange(-40, 200).reshape(-1, 3)
SVM = {"support_vectors": [0.1, 0.2, 0.3, -0.3, 0.1, 0.0], "coefficients": [0.7, -0.4], "rho": [-0.1]}
SVM |= {"kernel_params": [0.3, 0.5, 2.0]}
TWO = {"outputs": 2, "classlabels_ints": [5, 7]}
TEXT = {"domain": "", "version": 17, "min_gram_length": 1, "max_gram_length": 3, "max_skip_count": 2}
TEXT |= {"pool_int64s": [1, 2, 1, 2, 2, 2, 0, 1, 2], "ngram_counts": [0, 2, 6], "ngram_indexes": [4, 0, 1, 3, 2]}


def dictionary(keys, kind):
    return {f"keys_{kind}s": keys, "values_floats": np.linspace(1, 2, len(keys)).tolist(), "version": 4}


CASES = [
    ("ArrayFeatureExtractor", [X[0], np.array([[2, 0]])], {}),
    ("Binarizer", [X], {"threshold": 0.5}),
    ("FeatureVectorizer", [X, -X], {"inputdimensions": [2, 4]}),
    ("Imputer", [GAPS], {"imputed_value_floats": [7.0, 8.0, 9.0], "replaced_value_float": np.nan}),
    ("Imputer", [WHOLE], {"imputed_value_int64s": [9], "replaced_value_int64": -3}),
    ("LabelEncoder", [GAPS], dictionary([1.0, 1.0, np.nan, -0.0], "float") | {"default_float": 4.0}),
    ("LabelEncoder", [WHOLE], dictionary(list(range(-6, 60, 3)), "int64")),
    ("LabelEncoder", [WHOLE], dictionary([(-3) ** power for power in range(21)], "int64")),
    ("LabelEncoder", [np.float32([*X.flat, np.nan, 1e30])], dictionary(np.arange(-3.0, 9).tolist(), "float")),
    ("LabelEncoder", [GAPS], dictionary(np.arange(-3, 4, 0.5).tolist(), "float")),
    ("Normalizer", [GAPS], {"norm": "MAX"}),
    ("Normalizer", [WHOLE], {"norm": "L2"}),
    ("OneHotEncoder", [GAPS], {"cats_int64s": [7, 0, -3]}),
    ("Scaler", [X.astype(np.float64)], {"offset": [1.0], "scale": [0.3]}),
    ("LinearClassifier", [X], TWO | {"coefficients": [0.1, 0.2, 0.3], "intercepts": [-0.1]}),
    ("LinearRegressor", [X[0]], {"coefficients": X[2:].ravel().tolist(), "targets": 2, "post_transform": "SOFTMAX"}),
    ("SVMClassifier", [X], SVM | TWO | {"vectors_per_class": [1, 1], "kernel_type": "POLY"}),
    ("SVMClassifier", [X], TWO | {"coefficients": SVM["support_vectors"], "rho": [-9.0], "kernel_params": [0.0] * 3}),
    ("SVMRegressor", [X], SVM | {"n_supports": 2, "kernel_type": "SIGMOID", "one_class": 1}),
    (
        "TfIdfVectorizer",
        [WHOLE.reshape(20, -1) ** 3 % 7 % 3],
        TEXT | {"mode": "TFIDF", "weights": [0.5, 2.0, 3.0, 4.0, 5.0]},
    ),
]


@pytest.mark.parametrize(("operator", "inputs", "attributes"), CASES, ids=[case[0] for case in CASES])
def test_an_operator_agrees(tmp_path, operator, inputs, attributes):
    assert_node_agrees(tmp_path, operator, inputs, **attributes)


@pytest.mark.parametrize(
    ("operator", "attributes", "message"),
    [
        ("OneHotEncoder", {"cats_int64s": [1], "zeros": 0}, "none of its categories"),
        ("Scaler", {"offset": [1.0, 2.0], "scale": [1.0]}, "`offset` has 2 elements for 3 features"),
        ("LinearRegressor", {"coefficients": [1.0, 2.0]}, "not 1 times the input's 3 features"),
        ("SVMClassifier", SVM | TWO | {"vectors_per_class": [3, -1]}, "a count for each"),
        ("LabelEncoder", {"keys_floats": [1.0], "values_int64s": [1, 2]}, "1 keys, but 2 values"),
    ],
)
def test_a_malformed_node_is_an_error_that_names_the_cause(tmp_path, operator, attributes, message):
    with pytest.raises(lanevm.Error, match=message):
        load(model(operator, [X], **attributes), tmp_path)(X)
