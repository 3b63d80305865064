"""Runs the files of quantized_models.py on graphrun and on ONNX Runtime's CPU provider, taking turns.

It prints the best time, the peak memory of a process of its own, and how far the first output is from that of
the f32 original, over its norm. With one thread, times are of the CPU, so other load matters less.
"""

import argparse
import json
import re
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from typing import Any

import numpy as np
from quantized_models import Feed, image_feed, text_feed
from reporting import markdown_table

Call = Callable[[], Any]

STORY = (
    "The harbour was quiet before dawn. Two boats came in with the tide, and their crews carried the night's "
    "catch up the steps to the market, where the first buyers were already waiting with lamps."
)
TOKENS = 32  # that a language model decodes in one call, after as many of the prompt


def feed_for(name: str, arguments: argparse.Namespace) -> Feed:
    if name.startswith("minilm"):
        return text_feed(arguments.batch, arguments.length)
    if name.startswith("resnet"):
        return image_feed(arguments.batch)
    random = np.random.default_rng(0)
    style = random.normal(0, 0.1, (1, 256)).astype(np.float32)
    return {"input_ids": random.integers(43, 69, (1, 20)), "style": style, "speed": np.ones(1, np.float32)}


def story_feed(ids: list[int], begin: int, end: int) -> Feed:
    return {"input_ids": np.array([ids[begin:end]]), "attention_mask": np.ones((1, end), np.int64)}


def load_graphrun(path: Path, feed: Feed | list[int], threads: int) -> Call:
    import graphrun

    model = graphrun.load(path, "cpu", threads=threads)
    if isinstance(feed, dict):
        return lambda: next(iter(model.run(feed).values()))
    context = graphrun.Context(model, "auto")
    context.run(story_feed(feed, 0, TOKENS))

    def decode() -> Any:
        context.truncate(TOKENS)
        return np.array(
            [context.run(story_feed(feed, i, i + 1))["logits"] for i in range(TOKENS, 2 * TOKENS)]
        )

    return decode


def load_onnxruntime(path: Path, feed: Feed | list[int], threads: int) -> Call:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = 3
    session = onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])
    if isinstance(feed, dict):
        return lambda: session.run(None, feed)[0]
    caches = {x.name: x.shape for x in session.get_inputs() if x.name.startswith("past")}
    empty = {name: np.zeros((1, shape[1], 0, 64), np.float32) for name, shape in caches.items()}
    wanted = ["logits", *(name.replace("past_key_values", "present") for name in caches)]
    prompted = session.run(wanted, story_feed(feed, 0, TOKENS) | empty)

    def decode() -> Any:
        results, logits = prompted, []
        for i in range(TOKENS, 2 * TOKENS):
            results = session.run(
                wanted, story_feed(feed, i, i + 1) | dict(zip(caches, results[1:], strict=True))
            )
            logits.append(results[0])
        return np.array(logits)

    return decode


LOADERS = [load_graphrun, load_onnxruntime]


def peak_megabytes(engine: int, path: Path, feed: Feed | list[int], threads: int) -> float:
    call = LOADERS[engine](path, feed, threads)
    call()
    call()  # ONNX Runtime lays out its memory anew for the second run
    return int(re.findall(r"VmHWM:\s*(\d+) kB", Path("/proc/self/status").read_text())[0]) * 1024 / 1e6


def distance(actual: Any, original: Any) -> str:
    if actual.shape != original.shape:
        return f"{actual.size / original.size - 1:+.1%} in length"
    return f"{np.linalg.norm(actual - original) / np.linalg.norm(original):.2g}"


def measure(name: str, arguments: argparse.Namespace) -> list[str]:
    path = arguments.folder / name / "model.onnx"
    feed: Feed | list[int]
    if name.startswith("smollm2"):
        vocabulary = json.loads((path.parent / "tokenizer.json").read_bytes())["model"]["vocab"]
        words = re.findall(r" ?\w+|[.,]", f"{STORY} {STORY}")
        feed = [vocabulary[token] for word in words if (token := word.replace(" ", "Ġ")) in vocabulary]
    else:
        feed = feed_for(name, arguments)
    original = load_onnxruntime(
        arguments.folder / name.split("-")[0] / "model.onnx", feed, arguments.threads
    )()
    calls = [load(path, feed, arguments.threads) for load in LOADERS]
    distances = [distance(call(), original) for call in calls]

    clock = time.thread_time if arguments.threads == 1 else time.perf_counter
    times = np.empty((arguments.rounds, len(calls)))
    for turn, engine in np.ndindex(times.shape):
        start = clock()
        calls[engine]()
        times[turn, engine] = (clock() - start) * 1000 / (1 if isinstance(feed, dict) else TOKENS)
    with ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as pool:
        peaks = [
            pool.submit(peak_megabytes, engine, path, feed, arguments.threads).result() for engine in range(2)
        ]
    return [name, *(f"{best:.1f}" for best in times.min(0)), *(f"{peak:.0f}" for peak in peaks), *distances]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--filter", default="", help="run only the models whose names match this expression")
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--rounds", type=int, default=10)
    parser.add_argument("--batch", type=int, default=1)
    parser.add_argument("--length", type=int, default=128, help="of MiniLM's texts")
    arguments = parser.parse_args()
    names = sorted(path.parent.name for path in arguments.folder.glob("*/model.onnx"))
    print(markdown_table(["File", "ms", "ORT's", "MB", "ORT's", "Distance", "ORT's"], []), end="")
    for name in filter(re.compile(arguments.filter).search, names):
        print(f"| {' | '.join(measure(name, arguments))} |", flush=True)


if __name__ == "__main__":
    main()
