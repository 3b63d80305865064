#!/usr/bin/env python3
"""Times streams of requests whose shapes differ, in graphrun and in ONNX Runtime.

Each engine runs a stream in a new process with an empty disk cache, and the two take turns. The time is the
sum over all requests but the first ten, compiling included.
"""

import argparse
import importlib
import json
import os
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from statistics import geometric_mean, median
from typing import Any

import numpy as np
from reporting import markdown_table
from stream_workloads import STREAMS, Inputs, Outputs

ENGINES = ["graphrun", "onnxruntime"]
UNTIMED_REQUESTS = 10
COMPARED_EVERY = 20
COMPARED_ELEMENTS = 4096


def open_model(engine: str, model: Path, threads: int, state: bool = False) -> Callable[[Inputs], Outputs]:
    package = importlib.import_module(engine)
    if engine == "graphrun":
        loaded = package.load(model, "cpu", threads=threads)
        context = package.Context(loaded, state="auto" if state else None)
        kept = set(context.state)
        return lambda inputs: list(context.run({k: x for k, x in inputs.items() if k not in kept}).values())
    options = package.SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = 3
    session = package.InferenceSession(model, options, providers=["CPUExecutionProvider"])
    return lambda inputs: list(session.run(None, inputs))


def run_stream(engine: str, name: str, options: argparse.Namespace) -> dict[str, Any]:
    stream = STREAMS[name]
    clock = time.process_time if options.cpu_time else time.perf_counter
    run = open_model(engine, options.models / f"{name}.onnx", options.threads, options.state)
    next_request = stream.requests(np.random.default_rng(options.seed))
    outputs: Outputs = []
    seconds = []
    samples = []
    for number in range(min(stream.count, options.most_requests)):
        inputs = next_request(outputs)
        start = clock()
        outputs = run(inputs)
        seconds.append(clock() - start)
        if number % COMPARED_EVERY == 0:
            samples.append(outputs[stream.compared_output].ravel()[:COMPARED_ELEMENTS].tolist())
    peak = re.findall(r"VmHWM:\s*(\d+) kB", Path("/proc/self/status").read_text())[0]
    return {"seconds": seconds, "peak_mb": int(peak) * 1024 / 1e6, "samples": samples}


def run_in_new_process(engine: str, name: str) -> dict[str, Any]:
    with tempfile.TemporaryDirectory() as cache:
        command = [sys.executable, *sys.argv, "--child", engine, name]
        printed = subprocess.check_output(command, env={**os.environ, "GRAPHRUN_CACHE_DIR": cache})
    result: dict[str, Any] = json.loads(printed)
    return result


def largest_difference(ours: list[list[float]], theirs: list[list[float]]) -> float:
    """Over the largest of the peer's numbers, or over 1 if that is more."""
    pairs = [(np.array(a), np.array(b)) for a, b in zip(ours, theirs, strict=True) if a or b]
    if any(a.shape != b.shape for a, b in pairs):
        return np.inf
    return max(float(np.abs(a - b).max() / max(np.abs(b).max(), 1)) for a, b in pairs)


def compare(name: str, options: argparse.Namespace) -> tuple[float, list[str]]:
    model = options.models / f"{name}.onnx"
    if not model.exists():
        STREAMS[name].fetch(model)
    rounds = [[run_in_new_process(engine, name) for engine in ENGINES] for _ in range(options.rounds)]

    def medians(figure: Callable[[dict[str, Any]], float]) -> list[float]:
        return [median(map(figure, results)) for results in zip(*rounds, strict=True)]

    ours, theirs = medians(lambda result: float(np.mean(result["seconds"][UNTIMED_REQUESTS:])))
    starts = medians(lambda result: sum(result["seconds"][:UNTIMED_REQUESTS]))
    peaks = medians(lambda result: result["peak_mb"])
    difference = largest_difference(*(result["samples"] for result in rounds[0]))
    cells = [name, f"{ours * 1e3:.2f}", f"{theirs * 1e3:.2f}", f"{theirs / ours:.2f}"]
    cells += ["{:.2f} / {:.2f}".format(*starts), "{:.0f} / {:.0f}".format(*peaks), f"{difference:.0e}"]
    print(*cells, sep="  ", file=sys.stderr)
    return theirs / ours, cells


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", type=Path, help="the folder that holds the models, or is to")
    parser.add_argument("--only", nargs="+", choices=list(STREAMS), default=list(STREAMS))
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--most-requests", type=int, default=sys.maxsize)
    parser.add_argument(
        "--cpu-time", action="store_true", help="in place of the wall clock, on a busy machine"
    )
    parser.add_argument("--state", action="store_true", help="graphrun keeps a decoder's past itself")
    parser.add_argument("--child", nargs=2, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.child:
        print(json.dumps(run_stream(options.child[0], options.child[1], options)))
        return
    options.models.mkdir(parents=True, exist_ok=True)
    ratios, rows = zip(*(compare(name, options) for name in options.only), strict=True)
    headings = [
        "Stream",
        "graphrun, ms",
        "ONNX Runtime, ms",
        "Ratio",
        "First ten, s",
        "Peak, MB",
        "Difference",
    ]
    print(markdown_table(headings, rows))
    print(f"Geometric mean: {geometric_mean(ratios):.2f}")


if __name__ == "__main__":
    main()
