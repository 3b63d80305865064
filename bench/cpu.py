#!/usr/bin/env python3
"""Runs graphrun, ONNX Runtime and OpenVINO in turn, compares their outputs, and writes tables and a chart.

All three are called from Python, on the same files, inputs and threads. A workload that --models lacks is
exported first, which needs PyTorch.
"""

import argparse
import importlib.util
import json
import math
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import geometric_mean, median

import graphrun
import numpy as np
from cpu_engines import ENGINES, Call, Inputs
from reporting import markdown_table, ratio_chart, relative_difference

HERE = Path(__file__).resolve().parent
MODELS = ["bert", "minilm", "resnet50", "mobilenetv2"]
# With the large models, these make the yardstick. Most leave no size open, so a batch has a file of its own.
ARCHITECTURES = """
    googlenet_b1 regnet_b1 convnext_b1 mobilenetv3_b1 efficientnet_b1 vit_b1 swin_b1 retinanet_b1 deeplab_b1
    upscaler_b1 unet_b1 gpt2_b1 t5_b1 whisper_b1 wav2vec2_b1 lstm_b1 gru_b1 graphsage_b1 dlrm_b256
"""
FAMILIES = {
    "fusion": ["gelu_chain", "layernorm", "softmax"],
    "small": ["mlp_b1", "lenet_b1"],
    "large": [f"{model}_b{batch}" for model in MODELS for batch in (1, 8)],
    "architectures": ARCHITECTURES.split(),
}
SECTIONS = ["speed", "start"]

ALLOWED_DIFFERENCE = 1e-4  # of the largest output
TURN_SECONDS = 0.05
SETTLING_SECONDS = 0.05  # every engine's idle threads spin for a while, and would slow the next one


@dataclass
class Workload:
    name: str
    model: Path
    inputs: Inputs

    @staticmethod
    def find(name: str, folder: Path) -> "Workload":
        """The large models leave their batch open, so one file serves every batch."""
        family, _, batch = name.rpartition("_b")
        stem = f"{family}_b1" if family in MODELS else name
        if not (folder / f"{stem}.onnx").exists():
            subprocess.run([sys.executable, HERE / "workloads.py", folder, stem, "--shrink=16"], check=True)
        inputs = dict(np.load(folder / f"{stem}.npz"))
        if family in MODELS:
            shifts = range(int(batch))
            inputs = {key: np.concatenate([np.roll(x, i, -1) for i in shifts]) for key, x in inputs.items()}
        return Workload(name, folder / f"{stem}.onnx", inputs)


def time_in_turn(calls: dict[str, Call], rounds: int, threads: int) -> dict[str, float]:
    """Median milliseconds. A turn is one call or more, and counts for its median.

    One thread is timed by the CPU's clock, which other load disturbs less.
    """
    clock = time.process_time if threads == 1 else time.perf_counter

    def seconds_of(call: Call) -> float:
        start = clock()
        call()
        return clock() - start

    turns: dict[str, list[float]] = {engine: [] for engine in calls}
    for _ in range(rounds):
        for engine, call in calls.items():
            time.sleep(SETTLING_SECONDS)
            end = time.perf_counter() + TURN_SECONDS
            times = [seconds_of(call)]
            while time.perf_counter() < end:
                times.append(seconds_of(call))
            turns[engine].append(median(times))
    return {engine: 1000 * median(times) for engine, times in turns.items()}


@dataclass
class Speed:
    name: str
    threads: int
    milliseconds: dict[str, float]  # infinite for a peer that refuses the file
    difference: float

    @staticmethod
    def measure(workload: Workload, engines: Sequence[str], threads: int, rounds: int) -> "Speed":
        calls = {}
        for engine in engines:
            try:
                calls[engine] = ENGINES[engine](workload.model, workload.inputs, threads)
            except RuntimeError as error:
                if engine == "graphrun":
                    raise
                print(f"{engine} refuses {workload.name}: {str(error).strip()}", file=sys.stderr)
        ours, *theirs = (call() for call in calls.values())
        difference = float(np.max([relative_difference(ours, output) for output in theirs]))
        times = dict.fromkeys(engines, math.inf) | time_in_turn(calls, rounds, threads)
        speed = Speed(workload.name, threads, times, difference)
        print(*speed.cells(), file=sys.stderr, flush=True)
        return speed

    @property
    def ratio(self) -> float:
        ours, *theirs = self.milliseconds.values()
        return min(theirs) / ours

    @property
    def matches(self) -> bool:
        return self.difference <= ALLOWED_DIFFERENCE

    def cells(self) -> list[str]:
        times = [
            "refuses" if math.isinf(ms) else f"{ms:.0f}" if ms >= 100 else f"{ms:#.3g}"
            for ms in self.milliseconds.values()
        ]
        difference = f"{self.difference:.0e}" + ("" if self.matches else " (too large)")
        return [self.name, str(self.threads), *times, f"{self.ratio:.2f}", difference]


def speed_tables(speeds: Sequence[Speed]) -> list[str]:
    times = [f"{engine}, ms" for engine in speeds[0].milliseconds]
    means = []
    for family, names in FAMILIES.items():
        for threads in sorted({speed.threads for speed in speeds}):
            if ratios := [
                speed.ratio for speed in speeds if speed.name in names and speed.threads == threads
            ]:
                means.append([family, str(threads), f"{geometric_mean(ratios):.2f}", f"{min(ratios):.2f}"])
    return [
        markdown_table(["Workload", "Threads", *times, "Ratio", "Difference"], map(Speed.cells, speeds)),
        markdown_table(["Family", "Threads", "Geometric mean of the ratios", "Least"], means),
    ]


def fresh_process(engine: str, workload: Workload, threads: int, cache: str) -> dict[str, float]:
    inputs = Path(cache) / "inputs.npz"
    np.savez(inputs, **workload.inputs)
    command = [sys.executable, HERE / "cpu_engines.py", engine, workload.model, inputs, threads]
    start = time.time()
    output = subprocess.check_output(list(map(str, command)), env={**os.environ, "GRAPHRUN_CACHE_DIR": cache})
    figures: dict[str, float] = json.loads(output)
    return {**figures, "process_s": figures["ready_at"] - start}


def start_table(workloads: Sequence[Workload], engines: Sequence[str], threads: int) -> str:
    """Each figure is the median of three processes."""
    rows = []
    for workload in workloads:
        runs: dict[str, list[dict[str, float]]] = {kind: [] for kind in ("cold", *engines)}
        for _ in range(3):
            with tempfile.TemporaryDirectory() as cache:
                for kind, figures in runs.items():
                    figures.append(
                        fresh_process("graphrun" if kind == "cold" else kind, workload, threads, cache)
                    )
        cells = [workload.name]
        for kinds, figure, digits in (
            (["cold", "graphrun"], "process_s", 2),
            (engines, "load_and_run_s", 3),
            (engines, "peak_mb", 0),
        ):
            cells.append(
                " / ".join(f"{median(run[figure] for run in runs[kind]):.{digits}f}" for kind in kinds)
            )
        rows.append(cells)
    order = " / ".join(engines)
    headings = ["Process start to first result, s: empty cache / warm", f"Load and first run, s: {order}"]
    return markdown_table(["Workload", *headings, f"Peak memory, MB: {order}"], rows)


def main() -> int:
    cores = len(os.sched_getaffinity(0))
    _, *peers = ENGINES
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=[name for names in FAMILIES.values() for name in names])
    parser.add_argument(
        "--models", type=Path, default=HERE.parent / "build/cpu_workloads", help="for the exports"
    )
    parser.add_argument("--results", type=Path, default=HERE.parent / "build", help="for cpu.md and cpu.png")
    parser.add_argument("--threads", type=int, nargs="+", default=sorted({1, cores}))
    parser.add_argument("--peers", nargs="+", choices=peers, default=peers)
    parser.add_argument("--sections", nargs="+", choices=SECTIONS, default=SECTIONS)
    parser.add_argument("--rounds", type=int, default=9, help="turns of each engine")
    given = parser.parse_args()
    given.results.mkdir(parents=True, exist_ok=True)

    engines = ["graphrun", *given.peers]
    workloads = [Workload.find(name, given.models) for name in given.names]
    single = [w for w in workloads if w.name in FAMILIES["large"] and w.name.endswith("_b1")]
    machine = graphrun.load(workloads[0].model, "cpu").device_description
    versions = [f"{engine} {importlib.import_module(engine).__version__}" for engine in engines]
    parts = [f"{machine}; {', '.join(versions)}\n"]
    speeds = []
    with tempfile.TemporaryDirectory() as cache:
        os.environ["GRAPHRUN_CACHE_DIR"] = cache
        if "start" in given.sections:
            parts.append(start_table(single, engines, max(given.threads)))
        if "speed" in given.sections:
            speeds = [Speed.measure(w, engines, n, given.rounds) for w in workloads for n in given.threads]
            parts += speed_tables(speeds)

    print("\n".join(parts), flush=True)
    (given.results / "cpu.md").write_text("\n".join(parts))
    if speeds and importlib.util.find_spec("matplotlib"):
        series = {
            f"{n} thread{'s' * (n > 1)}": {speed.name: speed.ratio for speed in speeds if speed.threads == n}
            for n in given.threads
        }
        ratio_chart(series, "The faster peer's time over graphrun's", given.results / "cpu.png")
    return 0 if all(speed.matches for speed in speeds) else 1


if __name__ == "__main__":
    sys.exit(main())
