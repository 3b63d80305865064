#!/usr/bin/env python3
"""Times graphrun and torch.compile on one GPU, compares their outputs, and writes a table and a chart.

Exports and the peer's compilations run at the same time; then each workload is timed alone on the card.
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from statistics import geometric_mean
from typing import Any

import numpy as np
import reporting
import torch

HERE = Path(__file__).resolve().parent
FUSION_WORKLOADS = ["gelu_chain", "layernorm", "softmax"]

# One or more of each kind of model. The headline is over these.
YARDSTICK = [
    *(f"{model}_b32_f16" for model in ("resnet50", "regnet", "convnext", "efficientnet", "mobilenetv3")),
    *(f"{model}_b32_f16" for model in ("vit", "swin", "bert")),
    *(f"{model}_b8_f16" for model in ("googlenet", "gpt2", "t5", "whisper", "wav2vec2")),
    *(f"{model}_b2_f16" for model in ("retinanet", "deeplab", "unet")),
    *(f"{model}_b1_f16" for model in ("mobilenetv2", "upscaler", "llama")),
    *("lstm_b1_f32", "gru_b64_f16", "graphsage_b1_f32", "dlrm_b2048_f16"),
]
SINGLE_REQUESTS = [
    "mlp_b1",
    "lenet_b1",
    *(f"{m}_b1_{dtype}" for m in ("resnet50", "bert") for dtype in ("f32", "f16")),
]

# Of the largest output. Both sides round after every layer in f16.
ALLOWED_DIFFERENCE = {"float32": 1e-4, "float16": 1e-2}


def free_megabytes() -> float:
    return float(torch.cuda.mem_get_info()[0]) / 1e6


def copy_bandwidth() -> float:
    """Bytes read plus written in a microsecond, by the GPU's own clock."""
    source = torch.randn(1 << 27, device="cuda")
    target = torch.empty_like(source)
    start, stop = (torch.cuda.Event(enable_timing=True) for _ in range(2))
    for _ in range(2):  # the first round warms up
        start.record()
        for _ in range(20):
            target.copy_(source)
        stop.record()
    stop.synchronize()
    return float(20 * 2 * source.nbytes / (1000 * start.elapsed_time(stop)))


class Peer:
    def __init__(self, name: str, folder: Path) -> None:
        self.output = folder / f"{name}.peer.npy"
        caches = {
            key: tempfile.mkdtemp(dir=folder) for key in ("TORCHINDUCTOR_CACHE_DIR", "TRITON_CACHE_DIR")
        }
        self.started = time.time()
        self.process = subprocess.Popen(
            [sys.executable, HERE / "torch_peer.py", name, self.output],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env={**os.environ, **caches, "OMP_NUM_THREADS": "1", "TORCHINDUCTOR_COMPILE_THREADS": "4"},
            text=True,
        )

    def read(self, figure: str) -> float:
        assert self.process.stdout
        if not (line := self.process.stdout.readline()):
            raise RuntimeError("the peer failed")
        return float(json.loads(line)[figure])

    def microseconds(self) -> float:
        print(file=self.process.stdin, flush=True)
        return self.read("microseconds")

    def finish(self) -> float:
        """The megabytes of the card that it gives back on exit."""
        before = free_megabytes()
        self.process.communicate("\n")
        return free_megabytes() - before


@dataclass
class Graphrun:
    command: Path
    folder: Path

    def call(self, verb: str, name: str, cache: str, *options: str) -> str:
        model = self.folder / name
        words = [verb, f"{model}.onnx", f"--inputs={model}.npz", "--device=cuda", *options]
        environment = {**os.environ, "GRAPHRUN_CACHE_DIR": str(self.folder / cache)}
        done = subprocess.run(
            [self.command, *words], env=environment, capture_output=True, text=True, check=False
        )
        if done.returncode != 0:
            raise RuntimeError(f"graphrun {' '.join(words)}: {done.stderr}")
        return done.stdout

    def libraries(self) -> str:
        gpu = json.loads(subprocess.check_output([self.command, "doctor", "--json"]))["gpus"][0]
        chosen = [
            f"{library['name']} {library['version']}" for library in gpu["libraries"] if library["chosen"]
        ]
        return ", ".join([gpu["name"], *chosen])

    def seconds_to_first_result(self, name: str, cache: str) -> float:
        start = time.perf_counter()
        self.call("run", name, cache)
        return time.perf_counter() - start

    def output(self, name: str, cache: str) -> Any:
        saved = self.folder / f"{name}.ours.npz"
        self.call("run", name, cache, f"--save={saved}")
        return np.load(saved)["y"]

    def peak_megabytes(self, name: str, cache: str) -> float:
        idle = least = free_megabytes()
        running = threading.Thread(target=self.call, args=("bench", name, cache, "--runs=100"))
        running.start()
        while running.is_alive():
            least = min(least, free_megabytes())
            time.sleep(0.005)
        return idle - least


def prepare(name: str, ours: Graphrun) -> tuple[Peer, dict[str, Any]]:
    """Exports it and has both sides compile it."""
    peer = Peer(name, ours.folder)
    export = [sys.executable, str(HERE / "workloads.py"), str(ours.folder), name]
    subprocess.run(export, env={**os.environ, "OMP_NUM_THREADS": "1"}, check=True)
    output = ours.output(name, "cache")
    row: dict[str, Any] = {"name": name, "peer_start_s": peer.read("first_result") - peer.started}
    row["difference"] = reporting.relative_difference(output, np.load(peer.output))
    in_f32 = np.load(peer.output.with_suffix(".f32.npy"))
    row["error"], row["peer_error"] = (
        reporting.relative_difference(y, in_f32) for y in (output, np.load(peer.output))
    )
    return peer, row


def measure_speed(row: dict[str, Any], ours: Graphrun, peer: Peer, tune: bool) -> None:
    name, expected = row["name"], np.load(peer.output)
    row["peer_us"] = peer.microseconds()
    untuned = json.loads(ours.call("bench", name, "cache", "--json", "--runs=100"))
    row["us"], row["kernels"] = untuned["p50_us"], untuned["kernels"]
    if name in FUSION_WORKLOADS:
        row["bytes"] = expected.nbytes + sum(x.nbytes for x in np.load(ours.folder / f"{name}.npz").values())
    elif tune:
        cache = f"{name}.tuned"
        row["tuned_us"] = json.loads(ours.call("bench", name, cache, "--json", "--tune"))["p50_us"]
        tuned_difference = reporting.relative_difference(ours.output(name, cache), expected)
        row["difference"] = max(row["difference"], tuned_difference)
    row["matches"] = row["difference"] <= ALLOWED_DIFFERENCE[expected.dtype.name]


def measure_start(row: dict[str, Any], ours: Graphrun, peer: Peer) -> None:
    name, cache = row["name"], f"{row['name']}.cache"
    shutil.rmtree(ours.folder / cache, ignore_errors=True)
    row["peer_mb"] = peer.finish()
    row["cold_start_s"] = ours.seconds_to_first_result(name, cache)
    row["warm_start_s"] = ours.seconds_to_first_result(name, cache)
    row["mb"] = ours.peak_megabytes(name, cache)


def speed_table(rows: list[dict[str, Any]], bandwidth: float) -> str:
    def cells(row: dict[str, Any]) -> Iterator[str]:
        yield from (row["name"], f"{row['peer_us']:.1f}")
        for key in ("us", "tuned_us"):
            yield from (f"{row[key]:.1f}", f"{row['peer_us'] / row[key]:.2f}") if key in row else ("", "")
        yield f"{row['bytes'] / row['us'] / bandwidth:.1%}" if "bytes" in row else ""
        yield f"{row['difference']:.0e}" + ("" if row["matches"] else " (too large)")
        yield f"{row['error']:.0e} / {row['peer_error']:.0e}"

    headings = "Workload|Peer, µs|graphrun, µs|Ratio|Tuned, µs|Ratio|Of copy bandwidth|Difference|From f32"
    return reporting.markdown_table(headings.split("|"), [list(cells(row)) for row in rows])


def start_and_memory_table(rows: list[dict[str, Any]]) -> str:
    columns = {
        "Peer's first result, s": ("peer_start_s", ".0f"),
        "Empty cache, s": ("cold_start_s", ".2f"),
        "Warm cache, s": ("warm_start_s", ".2f"),
        "Peer's memory, MB": ("peer_mb", ".0f"),
        "graphrun's, MB": ("mb", ".0f"),
    }
    cells = [
        [row["name"], *(format(row[key], style) if key in row else "" for key, style in columns.values())]
        for row in rows
        if "mb" in row
    ]
    return reporting.markdown_table(["Workload", *columns], cells)


def write_report(rows: list[dict[str, Any]], bandwidth: float, description: str, folder: Path) -> None:
    heading = f"{description}; PyTorch {torch.__version__}; copy bandwidth {bandwidth / 1e6:.2f} TB/s\n"
    if ratios := [row["peer_us"] / row["us"] for row in rows if row["name"] in YARDSTICK]:
        heading += f"\n{len(ratios)} models: mean {geometric_mean(ratios):.2f}, least {min(ratios):.2f}\n"
    text = "\n".join([heading, speed_table(rows, bandwidth), start_and_memory_table(rows)])
    print(text)
    (folder / "gpu.md").write_text(text)
    series = {
        label: {row["name"]: row["peer_us"] / row[key] for row in rows if key in row}
        for label, key in (("untuned", "us"), ("with --tune", "tuned_us"))
    }
    series = {label: ratios for label, ratios in series.items() if ratios}
    caption = f"torch.compile's time over graphrun's, {torch.cuda.get_device_name()}"
    reporting.ratio_chart(series, caption, folder / "gpu.png")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=[*YARDSTICK, *SINGLE_REQUESTS, *FUSION_WORKLOADS])
    parser.add_argument("--graphrun", type=Path, default=HERE.parent / "build/release/bin/graphrun")
    parser.add_argument(
        "--models", type=Path, default=HERE.parent / "build/workloads", help="for the exports"
    )
    parser.add_argument("--results", type=Path, default=HERE.parent / "build", help="for gpu.md and gpu.png")
    parser.add_argument("--tune", action="store_true", help="also time graphrun with --tune")
    parser.add_argument(
        "--start", nargs="*", default=SINGLE_REQUESTS[2:], help="time these workloads' starts too"
    )
    given = parser.parse_args()
    given.models.mkdir(parents=True, exist_ok=True)

    ours = Graphrun(given.graphrun, given.models)
    with ThreadPoolExecutor(len(given.names)) as pool:
        prepared = {name: pool.submit(prepare, name, ours) for name in given.names}
    bandwidth = copy_bandwidth()
    rows = []
    for name, preparation in prepared.items():
        if error := preparation.exception():
            print(f"{name}: {error}", file=sys.stderr)
            continue
        peer, row = preparation.result()
        measure_speed(row, ours, peer, given.tune)
        if name in given.start:
            measure_start(row, ours, peer)
        print(json.dumps(row), file=sys.stderr, flush=True)
        rows.append(row)

    write_report(rows, bandwidth, ours.libraries(), given.results)
    return 0 if sum(row["matches"] for row in rows) == len(given.names) else 1


if __name__ == "__main__":
    sys.exit(main())
