"""Trains scikit-learn, XGBoost and LightGBM models, and compares graphrun on their ONNX files with them.

Needs scikit-learn, skl2onnx, onnxmltools, xgboost and lightgbm. bench/forests.py times the forests.
"""

import argparse
import sys
import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import lightgbm
import numpy as np
import onnxmltools
import skl2onnx
import xgboost
from c_api import DEFAULT_LIBRARY, Array, Model
from onnxmltools.convert.common.data_types import FloatTensorType
from sklearn import (
    compose,
    datasets,
    decomposition,
    ensemble,
    feature_selection,
    impute,
    linear_model,
    naive_bayes,
    neighbors,
    neural_network,
    preprocessing,
    svm,
    tree,
)
from sklearn.base import is_classifier
from sklearn.pipeline import make_pipeline

TOLERANCE = 1e-4  # of the largest magnitude; the files hold f32 where the libraries have f64
SPECIES = np.array(["setosa", "versicolor", "virginica", "other"])


@dataclass(frozen=True)
class Recipe:
    name: str
    estimator: Any
    target: str  # "two", "four" or "text" classes, or one or several "numbers"
    features: str = "plain"  # or "missing", "categorical", "f64"


def recipes() -> Iterator[Recipe]:
    scaled = preprocessing.StandardScaler
    columns = compose.make_column_transformer(
        (preprocessing.OneHotEncoder(handle_unknown="ignore", sparse_output=False), [0]),
        (preprocessing.RobustScaler(), [1, 2, 3, 4]),
    )
    ordinal = compose.make_column_transformer((preprocessing.OrdinalEncoder(), [0]), remainder="passthrough")
    yield Recipe(
        "scaler, logistic regression", make_pipeline(scaled(), linear_model.LogisticRegression()), "text"
    )
    yield Recipe(
        "imputer, ridge", make_pipeline(impute.SimpleImputer(), linear_model.Ridge()), "numbers", "missing"
    )
    yield Recipe(
        "one-hot columns, SGD",
        make_pipeline(columns, linear_model.SGDClassifier(loss="log_loss")),
        "two",
        "categorical",
    )
    yield Recipe(
        "ordinal columns, tree", make_pipeline(ordinal, tree.DecisionTreeClassifier()), "four", "categorical"
    )
    yield Recipe(
        "normaliser, logistic regression",
        make_pipeline(preprocessing.Normalizer(), linear_model.LogisticRegression()),
        "two",
    )
    yield Recipe("linear SVC", svm.LinearSVC(), "four")
    yield Recipe(
        "k best, SVC", make_pipeline(feature_selection.SelectKBest(k=6), svm.SVC(probability=True)), "text"
    )
    yield Recipe("polynomial SVC", svm.SVC(kernel="poly", probability=True), "two")
    yield Recipe("SVC without chances", svm.SVC(kernel="sigmoid"), "four")
    yield Recipe("min-max, SVR", make_pipeline(preprocessing.MinMaxScaler(), svm.SVR()), "number")
    yield Recipe("one-class SVM", svm.OneClassSVM(), "number")
    yield Recipe(
        "PCA, perceptrons",
        make_pipeline(decomposition.PCA(5), neural_network.MLPClassifier(max_iter=20)),
        "text",
    )
    yield Recipe(
        "binariser, naive Bayes", make_pipeline(preprocessing.Binarizer(), naive_bayes.BernoulliNB()), "text"
    )
    yield Recipe("nearest neighbours", neighbors.KNeighborsClassifier(), "four")
    yield Recipe("random forest", ensemble.RandomForestClassifier(30), "text")
    yield Recipe("random forest of two classes", ensemble.RandomForestClassifier(31), "two")
    yield Recipe("extra trees", ensemble.ExtraTreesRegressor(20), "numbers")
    yield Recipe("gradient boosting", ensemble.GradientBoostingClassifier(n_estimators=20), "four")
    yield Recipe(
        "gradient boosting of two classes", ensemble.GradientBoostingClassifier(n_estimators=20), "two"
    )
    yield Recipe("AdaBoost", ensemble.AdaBoostClassifier(n_estimators=5), "four")
    yield Recipe("isolation forest", ensemble.IsolationForest(n_estimators=3), "number")
    yield Recipe("linear regression in f64", linear_model.LinearRegression(), "number", "f64")
    for target in ("two", "four"):
        yield Recipe(
            f"XGBoost, {target} classes", xgboost.XGBClassifier(n_estimators=30, n_jobs=1), target, "missing"
        )
        yield Recipe(
            f"LightGBM, {target} classes",
            lightgbm.LGBMClassifier(n_estimators=30, n_jobs=1, verbose=-1),
            target,
            "missing",
        )
    yield Recipe("XGBoost regressor", xgboost.XGBRegressor(n_estimators=30, n_jobs=1), "number", "missing")
    yield Recipe(
        "LightGBM regressor",
        lightgbm.LGBMRegressor(n_estimators=30, n_jobs=1, verbose=-1),
        "number",
        "categorical",
    )


def make_data(recipe: Recipe) -> tuple[Array, Array]:
    classes = 2 if recipe.target == "two" else 4
    x, y = datasets.make_classification(1000, 10, n_informative=6, n_classes=classes, random_state=0)
    random = np.random.default_rng(0)
    if recipe.features == "categorical":
        x[:, 0] = (y * 3 + random.integers(0, 4, len(y))) % 7
    targets = {"text": SPECIES[y], "number": y + x[:, 1], "numbers": np.stack([y + x[:, 1], x[:, 2] ** 2], 1)}
    if recipe.features == "missing":
        x[random.random(x.shape) < 0.1] = np.nan
    return x.astype(np.float64 if recipe.features == "f64" else np.float32), targets.get(recipe.target, y)


def to_onnx(estimator: Any, x: Array) -> bytes:
    types = [("X", FloatTensorType([None, x.shape[1]]))]
    if isinstance(estimator, xgboost.XGBModel):
        model = onnxmltools.convert_xgboost(estimator, initial_types=types)
    elif isinstance(estimator, lightgbm.LGBMModel):
        model = onnxmltools.convert_lightgbm(estimator, initial_types=types)
    else:
        model = skl2onnx.to_onnx(estimator, x[:1], target_opset={"": 18, "ai.onnx.ml": 3})
    return bytes(model.SerializeToString())


def compare(recipe: Recipe, library: Path, device: str) -> tuple[int, float]:
    """On rows that training did not see: the labels that differ, and the largest difference of numbers."""
    x, y = make_data(recipe)
    estimator = recipe.estimator
    has_categories = isinstance(estimator, lightgbm.LGBMModel) and recipe.features == "categorical"
    estimator.fit(x[:600], y[:600], **({"categorical_feature": [0]} if has_categories else {}))
    rows = x[600:]
    with Model(library, to_onnx(estimator, x), device) as model:
        results = model.run({"X": rows})
        names = model.labels(0)
    predicted = estimator.predict(rows)
    if not is_classifier(estimator) and len(results) == 1:
        return 0, float(
            np.abs(results[0].reshape(predicted.shape) - predicted).max() / np.abs(predicted).max()
        )
    labels = np.array(names)[results[0]] if names else results[0]
    wrong = int((labels.ravel() != predicted).sum())
    scores = getattr(estimator, "predict_proba", None) or estimator.decision_function
    expected = scores(rows)
    return wrong, float(np.abs(results[1].reshape(expected.shape) - expected).max() / np.abs(expected).max())


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--library", type=Path, default=DEFAULT_LIBRARY)
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    np.random.seed(0)  # which the estimators draw from
    failures = 0
    for recipe in recipes():
        wrong, difference = compare(recipe, arguments.library, arguments.device)
        passed = wrong == 0 and difference <= TOLERANCE
        failures += not passed
        verdict = "ok  " if passed else "FAIL"
        print(f"{verdict} {recipe.name}: {wrong} labels differ, numbers by {difference:.0e}", flush=True)
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
