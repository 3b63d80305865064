"""Compares graphrun with ONNX Runtime on real models, at three input shapes each.

Trained weights come from Hugging Face by name. Random ones need no network. Exporting needs torch,
transformers and onnxscript; the files are kept in --folder for later runs.
"""

import argparse
import os
import re
import sys
import time
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from c_api import DEFAULT_LIBRARY, Array, GraphrunError, Model
from workers import Crash, run_jobs

TOLERANCE = 1e-4  # of each output's largest magnitude
SECONDS_PER_MODEL = 1800

Inputs = dict[str, Array]
Declared = dict[str, list[Any]]  # the shape of each input

random = np.random.default_rng()


def floats(*shape: int) -> Array:
    return random.standard_normal(shape, dtype=np.float32)


def token_ids(batch: int, length: int) -> Array:
    return random.integers(1000, 20000, (batch, length))


def encoder_inputs(_: Declared, batch: int, length: int) -> Inputs:
    lengths = np.linspace(length, length // 2, batch, dtype=np.int64)
    return {
        "input_ids": token_ids(batch, length),
        "attention_mask": (np.arange(length) < lengths[:, None]).astype(np.int64),
        "token_type_ids": random.integers(0, 2, (batch, length)),
    }


def decoder_inputs(declared: Declared, batch: int, new: int, earlier: int) -> Inputs:
    past = {
        name: floats(batch, dims[1], earlier, dims[3])
        for name, dims in declared.items()
        if name != "input_ids"
    }
    return {"input_ids": token_ids(batch, new), **past}


def image_inputs(_: Declared, batch: int, height: int, width: int) -> Inputs:
    return {"pixel_values": floats(batch, 3, height, width)}


def audio_inputs(_: Declared, batch: int) -> Inputs:
    return {"input_features": floats(batch, 80, 3000) / 2}


def transcript_inputs(_: Declared, batch: int, length: int) -> Inputs:
    return {"input_ids": token_ids(batch, length), "encoder_hidden_states": floats(batch, 1500, 384)}


def phoneme_inputs(declared: Declared, length: int) -> Inputs:
    phonemes = random.integers(1, 38, (1, length))
    if "scales" not in declared:
        return {"input_ids": phonemes}
    noise, pace, duration_noise = 0, 1, 0
    scales = np.array([noise, pace, duration_noise], np.float32)
    return {"input": phonemes, "input_lengths": np.array([length]), "scales": scales}


@dataclass(frozen=True)
class Subject:
    name: str  # in exports.py
    repository: str | None  # of the trained weights
    make_inputs: Callable[..., Inputs]
    sizes: list[tuple[int, ...]]
    published_file: str | None = None


TEXTS: list[tuple[int, ...]] = [(1, 7), (3, 33), (2, 128)]
STEPS: list[tuple[int, ...]] = [(1, 9, 0), (1, 1, 9), (2, 3, 21)]
IMAGES: list[tuple[int, ...]] = [(1, 224, 224), (3, 128, 160), (2, 97, 65)]

SUBJECTS = [
    Subject("bert", "google-bert/bert-base-uncased", encoder_inputs, TEXTS),
    Subject(
        "vits",
        "rhasspy/piper-voices",
        phoneme_inputs,
        [(5,), (18,), (41,)],
        "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx",
    ),
    Subject("gpt2", "distilbert/distilgpt2", decoder_inputs, STEPS),
    Subject("llama", None, decoder_inputs, STEPS),
    Subject("minilm", "Xenova/all-MiniLM-L6-v2", encoder_inputs, TEXTS, "onnx/model.onnx"),
    Subject("resnet50", "microsoft/resnet-50", image_inputs, IMAGES),
    Subject("mobilenet", None, image_inputs, IMAGES),
    Subject(
        "vit", "google/vit-base-patch16-224", image_inputs, [(1, 224, 224), (2, 224, 224), (3, 224, 224)]
    ),
    Subject("whisper_encoder", "openai/whisper-tiny", audio_inputs, [(1,), (2,), (3,)]),
    Subject("whisper_decoder", "openai/whisper-tiny", transcript_inputs, [(1, 1), (1, 17), (2, 5)]),
]


def model_file(subject: Subject, trained: bool, folder: Path) -> Path:
    if trained and subject.repository and subject.published_file:
        from huggingface_hub import hf_hub_download

        return Path(hf_hub_download(subject.repository, subject.published_file))
    home = folder / f"{subject.name}-{'trained' if trained else 'random'}"
    if not home.exists():
        from exports import EXPORTS  # torch is needed only here

        unfinished = home.with_suffix(".partial")
        unfinished.mkdir(parents=True, exist_ok=True)
        with warnings.catch_warnings(action="ignore"):
            EXPORTS[subject.name](subject.repository if trained else None, unfinished / "model.onnx")
        unfinished.rename(home)
    return home / "model.onnx"


def relative_error(actual: Array, expected: Array) -> float:
    """NaN where the two cannot be compared."""
    if actual.shape != expected.shape or actual.dtype != expected.dtype or not np.any(expected):
        return float("nan")
    return float(np.abs(actual - expected).max() / np.abs(expected).max())


def compare(arguments: argparse.Namespace, subject: Subject) -> tuple[bool, str]:
    import onnxruntime  # not before the fork, since it may start threads

    start = time.monotonic()
    path = model_file(subject, arguments.weights == "trained", arguments.folder)
    exported = time.monotonic()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = arguments.threads
    options.log_severity_level = 3
    peer = onnxruntime.InferenceSession(path, options, ["CPUExecutionProvider"])
    declared = {value.name: value.shape for value in peer.get_inputs()}
    random.bit_generator.state = np.random.PCG64(0).state
    errors = []
    try:
        with Model(arguments.library, path, arguments.device, arguments.threads) as model:
            for sizes in subject.sizes:
                inputs = subject.make_inputs(declared, *sizes)
                errors.append(
                    np.max(
                        [
                            relative_error(*pair)
                            for pair in zip(model.run(inputs), peer.run(None, inputs), strict=True)
                        ]
                    )
                )
    except GraphrunError as error:
        return False, str(error)
    times = f"(file {exported - start:.0f} s, runs {time.monotonic() - exported:.0f} s)"
    return all(error <= TOLERANCE for error in errors), " ".join(
        [*(f"{error:.1e}" for error in errors), times]
    )


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--weights", choices=["trained", "random"], default="trained")
    parser.add_argument("--library", type=Path, default=DEFAULT_LIBRARY, help="the path of libgraphrun.so")
    parser.add_argument("--folder", type=Path, default=DEFAULT_LIBRARY.parents[2] / "onnx-models")
    parser.add_argument("--jobs", type=int, default=len(os.sched_getaffinity(0)), help="models at once")
    parser.add_argument("--threads", type=int, default=2, help="of each model")
    parser.add_argument("--filter", default="", help="run only the models whose names match this expression")
    arguments = parser.parse_args()
    os.environ["OMP_NUM_THREADS"] = str(arguments.threads)

    subjects = [
        subject
        for subject in SUBJECTS
        if re.search(arguments.filter, subject.name) and (subject.repository or arguments.weights == "random")
    ]
    if not subjects:
        parser.error("there are no such models")
    print(
        f"Largest error on {arguments.device} at each shape, over the output's largest magnitude:", flush=True
    )
    failures = 0
    for subject, outcome in run_jobs(
        partial(compare, arguments), subjects, arguments.jobs, SECONDS_PER_MODEL
    ):
        passed, detail = (False, outcome.reason) if isinstance(outcome, Crash) else outcome
        failures += not passed
        print(f"{'ok' if passed else 'FAILED':6} {subject.name:15} {detail}", flush=True)
    print(f"{len(subjects) - failures} of {len(subjects)} models match ONNX Runtime within {TOLERANCE}")
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
