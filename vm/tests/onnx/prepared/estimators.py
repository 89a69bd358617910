"""Estimators of scikit-learn, fitted to generated data and exported by `skl2onnx`. The feeds have 1 row and 10,000.

Classifiers give their probabilities as an array, since ONNX Runtime would else spend its time on Python's dictionaries.
"""

from functools import partial
from unittest import mock

import numpy as np
import onnx

from . import record

FITTED, FED = 5000, 10_000


def estimator(name):
    """With its number of classes, which is 0 for a regressor, and whether its data has gaps."""
    from sklearn import compose, ensemble, impute, linear_model, pipeline, preprocessing, svm

    columns = compose.make_column_transformer(
        (preprocessing.OneHotEncoder(handle_unknown="ignore", sparse_output=False), [0, 1]),
        (pipeline.make_pipeline(impute.SimpleImputer(), preprocessing.StandardScaler()), list(range(2, 20))),
    )
    return {
        "forest": (ensemble.RandomForestClassifier(random_state=0), 3, False),
        "forest_regressor": (ensemble.RandomForestRegressor(max_features=4, random_state=0), 0, False),
        "extra_trees": (ensemble.ExtraTreesClassifier(10, random_state=0), 26, False),
        "boosting": (ensemble.GradientBoostingClassifier(random_state=0), 2, False),
        "hist_boosting": (ensemble.HistGradientBoostingClassifier(random_state=0), 3, True),
        "logistic": (linear_model.LogisticRegression(), 3, False),
        "linear": (linear_model.LinearRegression(), 0, False),
        "pipeline": (pipeline.make_pipeline(columns, linear_model.LogisticRegression()), 2, True),
        "svc": (svm.SVC(probability=True, random_state=0), 2, False),
    }[name]


def with_integer_flags(make_attribute, name, value, *others, **keywords):
    """`skl2onnx` lists `bool`s for a histogram's trees, which `protobuf` refuses as integers."""
    return make_attribute(name, list(map(int, value)) if name.endswith("tracks_true") else value, *others, **keywords)


def fitted(folder):
    from skl2onnx import to_onnx
    from sklearn.datasets import make_classification

    model, classes, has_gaps = estimator(folder.name.removeprefix("sklearn_"))
    shape = {"n_informative": 12, "n_classes": classes or 3, "n_clusters_per_class": 1, "flip_y": 0.1}
    x, y = make_classification(FITTED + FED, 20, **shape, random_state=0)
    x[:, :2] = np.round(np.abs(x[:, :2]))
    x, y = x.astype(np.float32), y if classes else y + x[:, 2] * x[:, 3]
    if has_gaps:
        x[:, 2:][np.random.default_rng(0).random(x[:, 2:].shape) < 0.1] = np.nan
    model.fit(x[:FITTED], y[:FITTED])
    with mock.patch("onnx.helper.make_attribute", partial(with_integer_flags, onnx.helper.make_attribute)):
        onnx.save(to_onnx(model, x[:1], options={"zipmap": False} if classes else None), folder / "model.onnx")
    record(folder, [{"X": x[-1:]}, {"X": x[FITTED:]}], compiles=2)


NAMES = "forest forest_regressor extra_trees boosting hist_boosting logistic linear pipeline svc"
MODELS = {f"sklearn_{name}": fitted for name in NAMES.split()}
