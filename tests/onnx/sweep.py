"""Runs every ONNX file under some folders on graphrun and on ONNX Runtime, with the same random inputs.

Fails on a crash or a hang of graphrun's, and on a difference or a refusal that unsupported.toml and
differences.toml do not explain. A file that ONNX Runtime refuses is run too, but need only end.
"""

import argparse
import os
import re
import sys
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime
import tomllib
from c_api import DEFAULT_LIBRARY, INTERNAL, Array, GraphrunError, Model
from workers import Crash, run_jobs

SECONDS_PER_FILE = 60
LARGEST_INPUT = 1 << 24
RANDOM_OPS = re.compile("Random.*|Bernoulli|Multinomial")

# The size of every free dimension, and the range of integers. Later ones serve where these are indices or
# sizes that ONNX Runtime refuses.
INPUT_RECIPES = [(3, 0, 4), (2, 1, 3), (2, 0, 2), (1, 1, 2), (1, 0, 1), (16, 1, 2)]


@dataclass(frozen=True)
class Expectation:
    path: Path
    inputs: dict[str, Array]
    outputs: list[Any] | None  # None if ONNX Runtime refuses
    is_random: bool = False


def nodes_within(nodes: Iterable[onnx.NodeProto]) -> Iterator[onnx.NodeProto]:
    for node in nodes:
        yield node
        for attribute in node.attribute:
            yield from nodes_within(attribute.g.node)


def draws_numbers(node: onnx.NodeProto) -> bool:
    return bool(RANDOM_OPS.fullmatch(node.op_type)) or (node.op_type == "Dropout" and len(node.input) > 2)


def random_inputs(graph: onnx.GraphProto, free_size: int, low: int, high: int) -> dict[str, Array]:
    random = np.random.default_rng(0)
    weights = {tensor.name for tensor in graph.initializer}
    inputs = {}
    for value in graph.input:
        declared = value.type.tensor_type
        if value.name in weights or not declared.elem_type:
            continue
        shape = [
            d.dim_value if d.HasField("dim_value") and d.dim_value >= 0 else free_size
            for d in declared.shape.dim
        ]
        if np.prod(shape, dtype=float) > LARGEST_INPUT:
            raise ValueError("an input is too large")
        dtype = onnx.helper.tensor_dtype_to_np_dtype(declared.elem_type)
        if dtype.kind in "iub":
            numbers: Any = (
                random.integers(0, 2, shape) if dtype.kind == "b" else random.integers(low, high, shape)
            )
        else:
            numbers = random.normal(size=shape) if low == 0 else random.uniform(1, 2, shape)
        inputs[value.name] = np.asarray(numbers).astype(dtype)
    return inputs


def run_peer(path: Path) -> Expectation:
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    options.log_severity_level = 4
    inputs: dict[str, Array] = {}
    try:
        model = onnx.load(path, load_external_data=False)
        inputs = random_inputs(model.graph, *INPUT_RECIPES[0])
        session = onnxruntime.InferenceSession(path, options, ["CPUExecutionProvider"])
    except Exception:  # neither package has a common class for its errors
        return Expectation(path, inputs, None)
    nodes = [*model.graph.node, *(node for function in model.functions for node in function.node)]
    for recipe in INPUT_RECIPES:
        try:
            tried = random_inputs(model.graph, *recipe)
            return Expectation(
                path, tried, session.run(None, tried), any(map(draws_numbers, nodes_within(nodes)))
            )
        except Exception:
            continue
    return Expectation(path, inputs, None)


def find_difference(actual: Array, expected: Any, only_types: bool) -> str | None:
    if isinstance(expected, list) and expected and isinstance(expected[0], dict):  # of a ZipMap
        expected = np.array([list(row.values()) for row in expected], actual.dtype)
    if not isinstance(expected, np.ndarray):
        return "a tensor instead of another type"
    if actual.shape != expected.shape or actual.dtype != expected.dtype:
        return f"{actual.dtype}{list(actual.shape)} instead of {expected.dtype}{list(expected.shape)}"
    if only_types:
        return None
    if expected.dtype.kind in "biu":
        close = np.asarray(actual == expected)
    else:
        wanted = expected.astype(float)
        share = 1e-2 if expected.dtype.itemsize == 2 else 1e-4
        largest = np.abs(wanted[np.isfinite(wanted)]).max(initial=1e-2)
        close = np.isclose(actual.astype(float), wanted, share, share * largest, equal_nan=True)
    if close.all():
        return None
    first = np.flatnonzero(~close)[0]
    example = f"{actual.flat[first]} for {expected.flat[first]}"
    return f"{(~close).sum()} of {close.size} elements differ, such as {example}"


def run_ours(library: Path, device: str, case: Expectation) -> tuple[str, str]:
    """A verdict and its detail."""
    try:
        with Model(library, case.path, device, threads=1) as model:
            results = model.run(case.inputs)
            for index, result in enumerate(results):
                if result.dtype.kind == "i" and (names := model.labels(index)):
                    results[index] = np.array(names, object)[result]
    except GraphrunError as error:
        if error.kind == INTERNAL:
            return "failed", str(error)
        return ("refused by both", "") if case.outputs is None else ("refused", str(error))
    if case.outputs is None:
        return "run by graphrun alone", ""
    for index, (actual, expected) in enumerate(zip(results, case.outputs, strict=True)):
        if actual.dtype == object:
            difference = None if np.array_equal(actual, expected) else "labels differ"
        else:
            difference = find_difference(actual, expected, case.is_random)
        if difference:
            return "differs", f"output {index}: {difference}"
    return "agrees", ""


class Explanations:
    def __init__(self) -> None:
        folder = Path(__file__).parent
        self._refusals = tomllib.loads((folder / "unsupported.toml").read_text())["refused"]
        self._files = tomllib.loads((folder / "differences.toml").read_text())["known"]

    def find(self, path: Path, verdict: str, detail: str) -> str | None:
        """A refusal may list several things, and each must be known."""
        if verdict == "refused":
            reasons = [
                next((entry["reason"] for entry in self._refusals if re.search(entry["message"], part)), None)
                for part in detail.split("; ")
            ]
            if all(reasons):
                return reasons[0]
        entries = (entry for entry in self._files if verdict == entry.get("verdict", "differs"))
        return next((entry["reason"] for entry in entries if re.fullmatch(entry["files"], path.stem)), None)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", nargs="+", type=Path, help="folders, or single files")
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--library", type=Path, default=DEFAULT_LIBRARY)
    parser.add_argument("--jobs", type=int, default=len(os.sched_getaffinity(0)))
    arguments = parser.parse_args()

    paths = [
        path
        for root in arguments.folders
        for path in ([root] if root.is_file() else sorted(root.rglob("*.onnx")))
    ]
    if not paths:
        parser.error("there are no .onnx files there")
    cases = [
        Expectation(path, {}, None) if isinstance(case, Crash) else case
        for path, case in run_jobs(run_peer, paths, arguments.jobs, SECONDS_PER_FILE)
    ]
    explanations = Explanations()
    counts: Counter[str] = Counter()
    unexplained = 0
    run = partial(run_ours, arguments.library, arguments.device)
    for case, outcome in run_jobs(run, cases, arguments.jobs, SECONDS_PER_FILE):
        verdict, detail = ("failed", outcome.reason) if isinstance(outcome, Crash) else outcome
        if verdict in ("failed", "refused", "differs"):
            reason = explanations.find(case.path, verdict, detail)
            if reason is None:
                unexplained += 1
                print(f"{case.path}: {verdict}: {detail}", flush=True)
            verdict += f": {reason or 'UNEXPLAINED'}"
        counts[verdict] += 1
    for verdict, count in sorted(counts.items()):
        print(f"{count:6} {verdict}")
    return 1 if unexplained else 0


if __name__ == "__main__":
    sys.exit(main())
