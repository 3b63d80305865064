#!/usr/bin/env python3
"""Runs graphrun and SameDiff 1.0.0-M2.1 (its oneDNN AVX2 build) on the same SameDiff files, on the CPU.

Both time one call at a time with the same number of threads, and their outputs are compared. Needs a JDK 17,
Maven and NumPy. encoder_b1 has 2 layers of width 128 with 4 heads, over 32 tokens.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

ROOT = Path(__file__).resolve().parent.parent
WORKLOADS = ["mlp_b1", "lenet_b1", "encoder_b1"]
ND4J_BUILD = "linux-x86_64-onednn-avx2"
ALLOWED_DIFFERENCE = 1e-4  # of the largest output


def output_of(command: list[str | Path], **environment: str) -> str:
    done = subprocess.run(
        command, env={**os.environ, **environment}, capture_output=True, text=True, check=False
    )
    if done.returncode != 0:
        raise SystemExit(f"{' '.join(map(str, command))} failed:\n{done.stderr}")
    return done.stdout


def time_samediff(name: str, folder: Path, threads: int) -> float:
    """Also leaves the model, its input and SameDiff's output in the folder."""
    printed = output_of(
        [ROOT / "tests/nd4j/run_java.sh", ND4J_BUILD, ROOT / "bench/SameDiffPeer.java", folder, name],
        OMP_NUM_THREADS=str(threads),
        OPENBLAS_NUM_THREADS=str(threads),
    )
    return float(printed.split()[-1])


def time_graphrun(graphrun: Path, folder: Path, threads: int) -> tuple[float, float]:
    """Its median time on the case in the folder, and how far its output is from the recorded one."""
    case = json.loads((folder / "case.json").read_text())
    options = [
        str(folder / case["model"]),
        *(f"--input={name}={folder / file}" for name, file in case["inputs"].items()),
        "--device=cpu",
        f"--threads={threads}",
    ]
    microseconds = float(json.loads(output_of([graphrun, "bench", *options, "--json"]))["p50_us"])
    output_of([graphrun, "run", *options, f"--save={folder}/ours.npz"])
    (ours,) = np.load(folder / "ours.npz").values()
    theirs = np.load(folder / "out0.npy")
    return microseconds, float(np.abs(ours - theirs).max() / np.abs(theirs).max())


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=WORKLOADS)
    parser.add_argument("--graphrun", type=Path, default=ROOT / "build/release/bin/graphrun")
    parser.add_argument("--threads", type=int, nargs="+", default=[1, 2])
    given = parser.parse_args()

    print("| Workload | Threads | SameDiff, µs | graphrun, µs | Ratio | Difference |\n" + "|---" * 6 + "|")
    all_match = True
    for name in given.names:
        for threads in given.threads:
            with tempfile.TemporaryDirectory() as folder:
                theirs = time_samediff(name, Path(folder), threads)
                ours, difference = time_graphrun(given.graphrun, Path(folder), threads)
            all_match &= difference <= ALLOWED_DIFFERENCE
            cells = [
                name,
                threads,
                f"{theirs:.0f}",
                f"{ours:.1f}",
                f"{theirs / ours:.1f}",
                f"{difference:.0e}",
            ]
            print("| " + " | ".join(map(str, cells)) + " |", flush=True)
    return 0 if all_match else 1


if __name__ == "__main__":
    sys.exit(main())
