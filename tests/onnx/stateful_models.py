"""Checks state in a context against the same model fed its past by hand, token by token.

Also runs Silero's voice detector over a clip, against ONNX Runtime. Needs graphrun's Python package and
onnxruntime. Files that --folder lacks are made, with optimum-onnx and silero-vad; random weights need no
network. They are kept for later runs.
"""

import argparse
import importlib.metadata
import json
import shutil
import sys
import wave
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import graphrun
import numpy as np
import onnxruntime
from numpy.typing import NDArray

DECODERS = ["gpt2", "smollm2", "t5", "whisper"]
TOLERANCE = 1e-4  # of the largest magnitude in a step's results
PROMPT = 7  # tokens in the first run
SOURCE_LENGTH = 40  # of the encoder's output, where the model leaves it open

SAMPLE_RATE = 16000
CHUNK = 512  # new samples in each of Silero's runs
OVERLAP = 64  # and earlier ones

Arrays = dict[str, NDArray[Any]]
Run = Callable[[Arrays], Arrays]

random = np.random.default_rng(0)


def difference(expected: NDArray[Any], actual: NDArray[Any]) -> float:
    if expected.shape != actual.shape or not np.isfinite(actual).all():
        return np.inf
    return float(np.abs(expected - actual).max() / np.abs(expected).max())


def run_in_onnxruntime(path: Path) -> Run:
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 3
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(path, options)
    names = [output.name for output in session.get_outputs()]
    return lambda inputs: dict(zip(names, session.run(names, inputs), strict=True))


class Decoder:
    def __init__(self, folder: Path, arguments: argparse.Namespace) -> None:
        merged = folder / "decoder_model_merged.onnx"
        path = merged if merged.exists() else folder / "model.onnx"
        self.config = json.loads((folder / "config.json").read_text())
        self.model = graphrun.load(path, arguments.device, threads=arguments.threads)
        self.by_hand = self.model.run if arguments.by_hand == "graphrun" else run_in_onnxruntime(path)
        self.context = graphrun.Context(self.model, state="auto")

    def longest(self) -> int:
        if "relative_attention_num_buckets" in self.config:
            return sys.maxsize
        return int(self.config.get("max_target_positions") or self.config.get("n_positions") or sys.maxsize)

    def steps(self, batch: int, length: int) -> Iterator[tuple[int, Arrays]]:
        """The position and the inputs of each run. Tokens are random, so no two positions look alike."""
        tokens = random.integers(self.config["vocab_size"], size=(batch, length))
        source = (batch, self.config.get("max_source_positions", SOURCE_LENGTH))
        encoded = random.standard_normal((*source, self.config.get("d_model", 1)), np.float32)
        for start, end in zip([0, *range(PROMPT, length)], range(PROMPT, length + 1), strict=True):
            known = {
                "input_ids": tokens[:, start:end],
                "attention_mask": np.ones((batch, end), np.int64),
                "position_ids": np.tile(np.arange(start, end), (batch, 1)),
                "cache_position": np.arange(start, end),
                "encoder_hidden_states": encoded,
                "encoder_attention_mask": np.ones(source, np.int64),
                "use_cache_branch": np.array([start > 0]),
            }
            yield start, {name: value for name, value in known.items() if name in self.model.inputs}

    def empty_past(self, batch: int) -> Arrays:
        shapes = {name: self.model.inputs[name].shape or () for name in self.context.state}
        return {
            name: np.zeros((batch, *(size or 0 for size in shape[1:])), np.float32)
            for name, shape in shapes.items()
        }

    def compare(self, batch: int, length: int) -> float:
        """The worst difference in the logits, in the last state, and after going back halfway."""
        self.context.reset()
        past = self.empty_past(batch)
        differences = []
        for position, inputs in self.steps(batch, length):
            results = self.by_hand(inputs | past)
            for name in past:
                present = results[name.replace("past_key_values", "present")]
                past[name] = present if present.size else past[name]  # cross-attention's keys come once
            differences.append(difference(results["logits"], self.context.run(inputs)["logits"]))
            if position <= length // 2:
                halfway, its_inputs, its_logits = position, inputs, results["logits"]
        differences += [difference(value, self.context.read_state(name)) for name, value in past.items()]
        self.context.truncate(halfway)
        return max(*differences, difference(its_logits, self.context.run(its_inputs)["logits"]))


def check_decoder(name: str, arguments: argparse.Namespace) -> Iterator[tuple[str, float]]:
    folder = arguments.folder / f"{name}-{arguments.weights}"
    if not folder.exists():
        from stateful_exports import export

        export(name, arguments.weights, folder.with_suffix(".partial"))
        folder.with_suffix(".partial").rename(folder)
    decoder = Decoder(folder, arguments)
    series = -(-arguments.tokens // decoder.longest())  # several, where the model has too few positions
    length = -(-arguments.tokens // series)
    for batch in arguments.batches:
        worst = max(decoder.compare(batch, length) for _ in range(series))
        yield f"batch {batch}, {series} x {length} tokens", worst


def read_clip(path: Path | None) -> NDArray[np.float32]:
    """Without a file, ten seconds of something like vowels and pauses."""
    if path:
        with wave.open(str(path)) as clip:
            if (clip.getnchannels(), clip.getsampwidth(), clip.getframerate()) != (1, 2, SAMPLE_RATE):
                sys.exit(f"{path} must have one channel of 16 bits, at {SAMPLE_RATE} Hz")
            return np.asarray(np.frombuffer(clip.readframes(clip.getnframes()), "<i2") / 2**15, np.float32)
    seconds = np.arange(10 * SAMPLE_RATE) / SAMPLE_RATE
    phase = 2 * np.pi * (120 * seconds + 3 * np.sin(5 * seconds))
    voice = sum(np.sin(k * phase) / (1 + (k - 5 - 2 * np.sin(9 * seconds)) ** 2) for k in range(1, 25))
    noise = random.normal(0, 0.002, len(seconds))
    return np.asarray(0.2 * voice * np.maximum(np.sin(6 * seconds), 0) + noise, np.float32)


def check_silero(arguments: argparse.Namespace) -> Iterator[tuple[str, float]]:
    path = arguments.folder / "silero_vad.onnx"
    if not path.exists():
        package = importlib.metadata.distribution("silero-vad")
        shutil.copy(str(package.locate_file("silero_vad/data/silero_vad.onnx")), path)
    peer = run_in_onnxruntime(path)
    model = graphrun.load(path, arguments.device, threads=arguments.threads)
    context = graphrun.Context(model, state={"state": "stateN"})
    samples = np.pad(read_clip(arguments.clip), (OVERLAP, 0))
    state = np.zeros((2, 1, 128), np.float32)
    expected, actual = [], []
    for start in range(0, len(samples) - OVERLAP - CHUNK + 1, CHUNK):
        inputs = {"input": samples[None, start : start + OVERLAP + CHUNK], "sr": np.array(SAMPLE_RATE)}
        results = peer(inputs | {"state": state})
        state = results["stateN"]
        expected.append(results["output"])
        actual.append(context.run(inputs)["output"])
    worst = max(
        difference(np.array(expected), np.array(actual)), difference(state, context.read_state("state"))
    )
    yield f"{len(actual)} chunks, {np.mean(np.array(expected) > 0.5):.0%} speech", worst


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=[*DECODERS, "silero"])
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--threads", type=int, default=0)
    parser.add_argument("--weights", choices=["trained", "random"], default="trained")
    parser.add_argument("--by-hand", choices=["graphrun", "onnxruntime"], default="graphrun")
    parser.add_argument("--tokens", type=int, default=1000)
    parser.add_argument("--batches", type=int, nargs="+", default=[1, 4])
    parser.add_argument("--clip", type=Path, help="a WAV file for Silero")
    parser.add_argument("--folder", type=Path, default=Path("build/stateful_models"))
    arguments = parser.parse_args()
    if unknown := set(arguments.names) - {*DECODERS, "silero"}:
        parser.error(f"there is no model {unknown.pop()}")
    if arguments.tokens < 2 * PROMPT:
        parser.error(f"--tokens must be {2 * PROMPT} at least")
    arguments.folder.mkdir(parents=True, exist_ok=True)

    failures = 0
    for name in arguments.names:
        for case, worst in check_silero(arguments) if name == "silero" else check_decoder(name, arguments):
            failures += worst > TOLERANCE
            print(f"{name}, {case}: {worst:.1e} {'DIFFERS' if worst > TOLERANCE else 'ok'}", flush=True)
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
