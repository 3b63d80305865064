"""Runs magika, rapidocr and piper-tts, unmodified, on ONNX Runtime and on graphrun's stand-in for it.

Fails unless their results agree, and prints the times as a Markdown table. Needs those packages, graphrun's
and huggingface_hub. Each engine gets one thread, a process of its own and an empty kernel cache.
"""

import argparse
import multiprocessing
import os
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

CHECKOUT = Path(__file__).resolve().parents[2]
WORDS = "the quick brown fox jumps over a lazy dog while seven ships sail past old stone towers at dawn"
VOICE = "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"

# What must be equal, and numbers that must be within the workload's tolerance.
Result = tuple[object, Any]


@dataclass(frozen=True)
class Workload:
    description: str
    make_inputs: Callable[[], Sequence[Any]]
    start: Callable[[], Callable[[Any], Result]]
    tolerance: float


def sentences(count: int, most_words: int, seed: int = 0) -> list[str]:
    random = np.random.default_rng(seed)
    return [" ".join(random.choice(WORDS.split(), random.integers(3, most_words))) for _ in range(count)]


def source_files() -> list[Path]:
    folders = ("bindings", "cmake", "docs", "graph", "tools")
    files = (path for folder in folders for path in sorted((CHECKOUT / folder).rglob("*")))
    return [path for path in files if path.is_file() and "__pycache__" not in path.parts][:100]


def pages() -> list[Any]:
    from PIL import Image, ImageDraw, ImageFont

    images = []
    for index in range(8):
        image = Image.new("RGB", (760 + 48 * index, 900 - 36 * index), "white")
        text = "\n".join(sentences(8, 9, index))
        ImageDraw.Draw(image).text((30, 30), text, "black", ImageFont.load_default(26), spacing=40)
        images.append(np.asarray(image))
    return images


def start_magika() -> Callable[[Path], Result]:
    import magika

    identifier = magika.Magika()

    def identify(path: Path) -> Result:
        result = identifier.identify_path(path)
        return str(result.output.label), result.score

    return identify


def start_rapidocr() -> Callable[[Any], Result]:
    import rapidocr

    reader = rapidocr.RapidOCR(params={"Global.log_level": "error"})

    def read(image: Any) -> Result:
        result = reader(image)
        return (result.txts, result.boxes.tolist()), result.scores

    return read


def start_piper() -> Callable[[str], Result]:
    import piper
    from huggingface_hub import hf_hub_download

    voice = piper.PiperVoice.load(
        *(hf_hub_download("rhasspy/piper-voices", VOICE + end) for end in ("", ".json"))
    )
    without_noise = piper.SynthesisConfig(noise_scale=0.0, noise_w_scale=0.0)

    def speak(sentence: str) -> Result:
        samples = np.concatenate(
            [part.audio_float_array for part in voice.synthesize(sentence, without_noise)]
        )
        return len(samples), samples

    return speak


WORKLOADS = {
    "magika": Workload("100 files", source_files, start_magika, 1e-4),
    "rapidocr": Workload("8 pages of different sizes", pages, start_rapidocr, 1e-3),
    # ONNX Runtime's own samples move by 9e-4 when its optimiser is turned off.
    "piper-tts": Workload("20 sentences, without noise", lambda: sentences(20, 16), start_piper, 2e-3),
}


@dataclass(frozen=True)
class Outcome:
    results: list[Result]
    first_seconds: float
    later_seconds: float  # the mean


def use_one_thread(onnxruntime: Any) -> None:
    """Not all the libraries have a setting for it."""
    create = onnxruntime.InferenceSession.__init__

    def create_with_one_thread(session: Any, model: Any, sess_options: Any = None, **more: Any) -> None:
        sess_options = sess_options or onnxruntime.SessionOptions()
        sess_options.intra_op_num_threads = 1
        create(session, model, sess_options, **more)

    onnxruntime.InferenceSession.__init__ = create_with_one_thread


def run_workload(name: str, stands_in: bool) -> Outcome:
    if stands_in:
        import graphrun.onnxruntime

        graphrun.onnxruntime.stand_in()
    import onnxruntime

    use_one_thread(onnxruntime)
    inputs = WORKLOADS[name].make_inputs()
    with tempfile.TemporaryDirectory() as cache:
        os.environ["GRAPHRUN_CACHE_DIR"] = cache
        times = [time.process_time()]
        process = WORKLOADS[name].start()
        results = []
        for item in inputs:
            results.append(process(item))
            times.append(time.process_time())
    return Outcome(results, times[1] - times[0], (times[-1] - times[1]) / (len(inputs) - 1))


def in_a_new_process(name: str, stands_in: bool) -> Outcome:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(run_workload, name, stands_in).result()


def largest_difference(ours: list[Result], theirs: list[Result]) -> float:
    largest = 0.0
    for (exact, numbers), (expected_exact, expected_numbers) in zip(ours, theirs, strict=True):
        if exact != expected_exact:
            print(f"{exact} instead of {expected_exact}", file=sys.stderr)
            return float("inf")
        largest = float(np.max(np.abs(np.subtract(numbers, expected_numbers)), initial=largest))
    return largest


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=WORKLOADS, default=list(WORKLOADS))
    print(
        "| Library | Inputs | Largest difference | First result, s | Each later one, ms |\n"
        + "|---" * 5
        + "|"
    )
    passed = True
    for name in parser.parse_args().only:
        ours, theirs = in_a_new_process(name, True), in_a_new_process(name, False)
        difference = largest_difference(ours.results, theirs.results)
        passed &= difference <= WORKLOADS[name].tolerance
        first = f"{ours.first_seconds:.1f} ({theirs.first_seconds:.1f})"
        later = f"{1e3 * ours.later_seconds:.1f} ({1e3 * theirs.later_seconds:.1f})"
        print(
            f"| {name} | {WORKLOADS[name].description} | {difference:.0e} | {first} | {later} |", flush=True
        )
    return 0 if passed else 1


if __name__ == "__main__":
    sys.exit(main())
