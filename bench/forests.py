"""Times tree ensembles on graphrun and on ONNX Runtime, on one thread, and prints a Markdown table.

Needs scikit-learn, skl2onnx, onnxmltools, xgboost and lightgbm. The times are the least processor time of a
call, with the two engines taking turns.
"""

import argparse
import time
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import graphrun
import lightgbm
import numpy as np
import onnxmltools
import onnxruntime
import skl2onnx
import xgboost
from onnxmltools.convert.common.data_types import FloatTensorType
from sklearn import datasets, ensemble

FEATURES = 30
TRAINING_ROWS = 5000


def forests() -> Iterator[tuple[str, int, Any]]:
    """Each with its number of classes, or 0 for a regressor."""
    yield "Random forest, 100 full trees", 2, ensemble.RandomForestClassifier(100, random_state=0)
    yield (
        "Random forest, 100 trees of depth 8",
        5,
        ensemble.RandomForestClassifier(100, max_depth=8, random_state=0),
    )
    yield "Extra trees, 50 full trees", 0, ensemble.ExtraTreesRegressor(50, random_state=0)
    yield "XGBoost, 300 rounds", 2, xgboost.XGBClassifier(n_estimators=300, n_jobs=1)
    yield "LightGBM, 100 rounds", 5, lightgbm.LGBMClassifier(n_jobs=1, verbose=-1)
    yield "LightGBM, 300 rounds", 0, lightgbm.LGBMRegressor(n_estimators=300, n_jobs=1, verbose=-1)


def to_onnx(estimator: Any, classes: int, rows: Any) -> bytes:
    """Without ZipMap, whose dictionaries would cost ONNX Runtime more than the trees."""
    types = [("X", FloatTensorType([None, FEATURES]))]
    if isinstance(estimator, xgboost.XGBModel):
        model = onnxmltools.convert_xgboost(estimator, initial_types=types)
    elif isinstance(estimator, lightgbm.LGBMModel):
        model = onnxmltools.convert_lightgbm(estimator, initial_types=types, zipmap=False)
    else:
        model = skl2onnx.to_onnx(estimator, rows[:1], options={"zipmap": False} if classes else None)
    return bytes(model.SerializeToString())


def least_milliseconds(calls: list[Callable[[], Any]]) -> list[float]:
    least = [float("inf")] * len(calls)
    for _ in range(10):
        for index, call in enumerate(calls):
            for _ in range(3):
                start = time.process_time()
                call()
                least[index] = min(least[index], 1e3 * (time.process_time() - start))
    return least


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--batch", type=int, nargs="+", default=[1000])
    batches = parser.parse_args().batch
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.log_severity_level = 3
    print("| Model | Classes | Batch | graphrun, ms | ONNX Runtime, ms |\n|---|---|---|---|---|")
    for name, classes, estimator in forests():
        x, y = datasets.make_classification(
            TRAINING_ROWS + max(batches), FEATURES, n_informative=15, n_classes=classes or 8, random_state=0
        )
        x = x.astype(np.float32)
        file = to_onnx(estimator.fit(x[:TRAINING_ROWS], y[:TRAINING_ROWS]), classes, x)
        ours = graphrun.load(file, "cpu", threads=1)
        theirs = onnxruntime.InferenceSession(file, options, ["CPUExecutionProvider"])
        for batch in batches:
            inputs = {"X": x[-batch:]}
            np.testing.assert_allclose(
                ours.run(inputs)[ours.outputs[-1]], theirs.run(None, inputs)[-1], atol=1e-4
            )
            times = least_milliseconds([partial(ours.run, inputs), partial(theirs.run, None, inputs)])
            print(f"| {name} | {classes or ''} | {batch} | {times[0]:.2f} | {times[1]:.2f} |", flush=True)


if __name__ == "__main__":
    main()
