import json
import struct
import zipfile

import graphrun
import numpy as np
import pytest


def nd4j_buffer(java_type, code, values):
    head = struct.pack(">H16sqH", 16, b"MIXED_DATA_TYPES", len(values), len(java_type))
    return head + java_type + struct.pack(f">{len(values)}{code}", *values)


@pytest.fixture
def line(tmp_path):
    """y = w x + b from w = 1 and b = 0, under the squared error, at a rate of 1/4."""
    layer = {
        "@class": "org.deeplearning4j.nn.conf.layers.OutputLayer",
        "nin": 1,
        "nout": 1,
        "lossFn": {"@class": "org.nd4j.linalg.lossfunctions.impl.LossL2"},
        "iupdater": {"@class": "org.nd4j.linalg.learning.config.Sgd", "learningRate": 0.25},
    }
    coefficients = nd4j_buffer(b"LONG", "q", [1, 2, 1, 8192, 1, 99]) + nd4j_buffer(b"FLOAT", "f", [1, 0])
    with zipfile.ZipFile(tmp_path / "line.zip", "w") as archive:
        archive.writestr("configuration.json", json.dumps({"confs": [{"layer": layer}]}))
        archive.writestr("coefficients.bin", coefficients)
    return tmp_path / "line.zip"


def test_a_step_is_taken_counted_and_saved(line, device, tmp_path):
    trainer = graphrun.Trainer(line, device)
    batch = {"input": np.array([[2.0]]), "output.labels": [[3]]}
    assert list(trainer.inputs) == ["input", "output.labels", "output.labels_mask"]
    assert trainer.fit(batch) == 1
    trainer.end_epoch()
    assert trainer.score(batch) == 1.5**2
    trainer.save(tmp_path / "trained.zip")

    assert graphrun.load(tmp_path / "trained.zip", device).run({"input": [[10]]})["output"] == 20.5
    resumed = graphrun.Trainer((tmp_path / "trained.zip").read_bytes(), device)
    assert (resumed.iterations, resumed.epochs) == (1, 1)


@pytest.mark.parametrize(
    ("batch", "message"),
    [
        ({"input": [[1]]}, "'output.labels'.* is missing"),
        ({"input": [[1]], "labels": [[1]]}, "no input 'labels'; training takes"),
        ({"input": [["one"]], "output.labels": [[1]]}, "input 'input': expected an array or numbers"),
        ({"input": [[np.nan]], "output.labels": [[1]]}, "input 'input' is not finite"),
    ],
)
def test_a_bad_batch_changes_nothing(line, batch, message):
    trainer = graphrun.Trainer(line, "cpu")
    with pytest.raises(graphrun.Error, match=message):
        trainer.fit(batch)
    assert trainer.iterations == 0
    assert trainer.fit({"input": [[2]], "output.labels": [[3]]}) == 1
