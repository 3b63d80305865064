#!/usr/bin/env python3
"""Times one training step in graphrun, PyTorch and, on the CPU, Deeplearning4j 1.0.0-M2.1.

All start from the same weights and batch, in f32, and give the loss to the host at each step. Each runs in a
process of its own; their first two losses are compared. One CPU thread is timed by its own clock, which other
work on the machine disturbs less. Needs PyTorch, a JDK 17 and Maven.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import torch
from reporting import markdown_table
from training_networks import Twin

ROOT = Path(__file__).resolve().parent.parent
JAVA_PEER: list[str | Path] = [
    ROOT / "tests/nd4j/run_java.sh",
    "linux-x86_64",
    ROOT / "tests/deeplearning4j/TrainingPeer.java",
]

# The shapes of the features and of the labels.
NETWORKS = {
    "lenet": ((64, 1, 28, 28), (64, 10)),
    "lenet_unpadded": ((100, 1, 28, 28), (100, 10)),
    "char_lstm": ((32, 77, 50), (32, 77, 50)),
    "resnet50": ((32, 3, 224, 224), (32, 1000)),
}
ALLOWED_DIFFERENCE = 2e-3  # the libraries' Adams differ in where they add epsilon


def write_case(name: str, configuration: str, folder: Path) -> None:
    torch.manual_seed(0)
    Twin(configuration).write_zip(folder / "model.zip")
    (folder / "configuration.json").write_text(configuration)
    features, labels = NETWORKS[name]
    random = np.random.default_rng(0)
    scores = random.random(labels)
    np.save(folder / "input.npy", random.random(features, np.float32))
    np.save(folder / "labels.npy", (scores == scores.max(1, keepdims=True)).astype(np.float32))


def gpu_megabytes() -> int:
    query = ["nvidia-smi", "--id=0", "--query-gpu=memory.used", "--format=csv,noheader,nounits"]
    return int(subprocess.run(query, capture_output=True, check=True).stdout)


def measure(engine: str, folder: Path, given: argparse.Namespace) -> dict[str, Any]:
    """Memory is the peak resident size on the CPU, and what the process adds to the card's on the GPU."""
    script = Path(__file__).with_name("training_engines.py")
    words: list[str | Path] = [sys.executable, script, engine, given.device, folder, str(given.seconds)]
    words.append(given.library)
    if engine == "deeplearning4j":
        words = [*JAVA_PEER, "time", folder, str(given.seconds)]
    threads = {name: str(given.threads) for name in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS")}
    before = gpu_megabytes() if given.device == "cuda" else 0
    process = subprocess.Popen(words, stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=os.environ | threads)
    assert process.stdin and process.stdout
    figures: dict[str, Any] = json.loads(process.stdout.readline() or "{}")
    on_card = {"megabytes": gpu_megabytes() - before} if given.device == "cuda" else {}
    process.stdin.close()
    figures |= json.loads(process.stdout.read() or "{}") | on_card
    if process.wait() != 0:
        raise RuntimeError(f"{engine} did not finish")
    return figures


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=list(NETWORKS))
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    parser.add_argument("--peers", nargs="*", choices=["pytorch", "deeplearning4j"])
    parser.add_argument("--library", type=Path, default=ROOT / "build/release/lib/libgraphrun.so")
    parser.add_argument("--configurations", type=Path, default=ROOT / "build/training", help="made if absent")
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--seconds", type=float, default=4)
    given = parser.parse_args()
    if given.peers is None:
        given.peers = ["pytorch", "deeplearning4j"] if given.device == "cpu" else ["pytorch"]
    if not given.configurations.exists():
        given.configurations.mkdir(parents=True)
        subprocess.run([*JAVA_PEER, "configure", given.configurations], check=True)

    rows = []
    all_match = True
    for name in given.names:
        with tempfile.TemporaryDirectory() as folder:
            write_case(name, (given.configurations / f"{name}.json").read_text(), Path(folder))
            results = {engine: measure(engine, Path(folder), given) for engine in ["graphrun", *given.peers]}
        ours = results["graphrun"]
        for engine, result in results.items():
            difference = float(np.abs(np.divide(result["losses"], ours["losses"]) - 1).max())
            all_match &= difference <= ALLOWED_DIFFERENCE
            times = [f"{1000 * result['seconds']:.4g}", f"{result['seconds'] / ours['seconds']:.2f}"]
            rows.append([name, engine, *times, str(result["megabytes"]), f"{difference:.0e}"])
    print(markdown_table(["Network", "Engine", "ms", "Ratio", "MB", "Difference"], rows))
    return 0 if all_match else 1


if __name__ == "__main__":
    sys.exit(main())
