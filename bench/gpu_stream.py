#!/usr/bin/env python3
"""Times a model on the GPU over requests of random shapes, twice, starting with an empty disk cache.

The first pass, but for its first ten requests, is what new shapes cost. The model is an encoder of
workloads.py, or takes images of any size.
"""

import argparse
import os
import tempfile
import time
from pathlib import Path

import graphrun
import numpy as np
from reporting import markdown_table

UNTIMED_REQUESTS = 10
REQUESTS = UNTIMED_REQUESTS + 200

# The least and the most of each axis.
TOKENS = [(1, 16), (5, 300)]
IMAGES = [(1, 4), (3, 3), (160, 480), (160, 480)]

FLOATS = {"f16": np.float16, "f32": np.float32}


def time_passes(path: Path, seed: int, warms_up: bool) -> list[str]:
    model = graphrun.load(path, "cuda")
    first_input = next(iter(model.inputs.values()))
    ranges = IMAGES if len(first_input.shape or ()) == len(IMAGES) else TOKENS
    random = np.random.default_rng(seed)
    requests = []
    for _ in range(REQUESTS):
        shape = [random.integers(least, most + 1) for least, most in ranges]
        x = (
            random.integers(1000, 8000, shape)
            if ranges is TOKENS
            else random.random(shape).astype(FLOATS[first_input.dtype])
        )
        requests.append({name: np.ones_like(x) if "mask" in name else x for name in model.inputs})
    if warms_up:
        model.warm_up(dict.fromkeys(model.inputs, ranges))
    passes = []
    for _ in range(2):
        seconds = []
        for inputs in requests:
            start = time.perf_counter()
            model.run(inputs)
            seconds.append(time.perf_counter() - start)
        passes.append(np.array(seconds[UNTIMED_REQUESTS:]) * 1e3)
    first, second = passes
    figures = (
        first.mean(),
        second.mean(),
        first.mean() / second.mean(),
        np.median(first - second),
        first.max(),
    )
    return [path.stem, str(seed), *(f"{figure:.2f}" for figure in figures)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--warm-up", action="store_true", help="over the whole range, first")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as cache:
        os.environ["GRAPHRUN_CACHE_DIR"] = cache
        row = time_passes(options.model, options.seed, options.warm_up)
    headings = ["Model", "Seed", "First pass, ms", "Second, ms", "Ratio", "Median extra, ms", "Slowest, ms"]
    print(markdown_table(headings, [row]))


if __name__ == "__main__":
    main()
