"""Estimators as `skl2onnx` exports them by default."""

import lanevm
import numpy as np
import pytest
from single_node import assert_agree, load
from skl2onnx import to_onnx
from sklearn import calibration, cluster, ensemble, linear_model, naive_bayes, neighbors, svm
from sklearn.compose import make_column_transformer
from sklearn.decomposition import PCA
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

pytestmark = pytest.mark.filterwarnings("ignore")

X = np.random.default_rng(0).normal(size=(200, 5)).astype(np.float32)
X[:, 0] = np.round(X[:, 0]) % 3
LEVEL = X[:, 0] + X[:, 1] * X[:, 2] + X[:, 3]
TWO, THREE = 3 * (LEVEL > 1), np.digitize(LEVEL, [0.3, 1.5]) * 2 + 1
GAPS = np.where(X < -1.2, np.float32(np.nan), X)
COLUMNS = make_column_transformer(
    (OneHotEncoder(handle_unknown="ignore"), [0]), (make_pipeline(SimpleImputer(), StandardScaler()), [1, 2, 3, 4])
)
SEED = {"random_state": 0}

CASES = {
    "forest": (ensemble.RandomForestClassifier(8, **SEED), GAPS, THREE),
    "boosting": (ensemble.GradientBoostingClassifier(n_estimators=8, **SEED), X, TWO),
    "adaboost": (ensemble.AdaBoostRegressor(n_estimators=3, **SEED), X, LEVEL),
    "isolation": (ensemble.IsolationForest(n_estimators=2, **SEED), X, None),
    "pipeline": (make_pipeline(COLUMNS, linear_model.LogisticRegression()), GAPS, THREE),
    "components": (make_pipeline(PCA(3), linear_model.Ridge()), X, LEVEL),
    "svc": (svm.SVC(probability=True, **SEED), X, THREE),
    "calibrated": (calibration.CalibratedClassifierCV(naive_bayes.GaussianNB(), cv=2), X, TWO),
    "neighbours": (neighbors.KNeighborsClassifier(3), X, THREE),
    "clusters": (cluster.KMeans(3, **SEED), X, None),
}


@pytest.mark.parametrize("name", CASES)
def test_an_export_agrees(tmp_path, name):
    estimator, x, y = CASES[name]
    exported = to_onnx(
        estimator.fit(x[:100], None if y is None else y[:100]), x[:1], target_opset={"ai.onnx.ml": 3, "": 18}
    )
    assert_agree(exported.SerializeToString(), tmp_path, [x[100:]], tolerance=1e-4)


def test_labels_that_are_strings_are_refused_with_the_option_that_numbers_them(tmp_path):
    estimator = linear_model.LogisticRegression().fit(X, np.where(TWO, "yes", "no"))
    with pytest.raises(lanevm.Error, match='options={"nocl": True}'):
        load(to_onnx(estimator, X[:1]).SerializeToString(), tmp_path)
    numbered = load(to_onnx(estimator, X[:1], options={"nocl": True}).SerializeToString(), tmp_path)
    assert np.array_equal(estimator.classes_[numbered(X)["output_label"]], estimator.predict(X))
