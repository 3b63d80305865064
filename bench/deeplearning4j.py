#!/usr/bin/env python3
"""Runs graphrun and Deeplearning4j 1.0.0-M2.1 (its default CPU build) on the same zoo models, at batch 1.

Deeplearning4j saves each model with random weights. Both then time one call at a time with the same number of
threads, and their outputs are compared. Needs a JDK 17, Maven and NumPy.
"""

import argparse
import sys
import tempfile
from pathlib import Path

from samediff import ALLOWED_DIFFERENCE, ROOT, output_of, time_graphrun

MODELS = ["ResNet50", "TinyYOLO", "TextGenerationLSTM"]
ND4J_BUILD = "linux-x86_64"


def time_deeplearning4j(name: str, folder: Path, threads: int) -> float:
    """Also leaves the model, its input and Deeplearning4j's output in the folder."""
    program = ROOT / "tests/deeplearning4j/ZooPeer.java"
    printed = output_of(
        [ROOT / "tests/nd4j/run_java.sh", ND4J_BUILD, program, folder, name],
        OMP_NUM_THREADS=str(threads),
        OPENBLAS_NUM_THREADS=str(threads),
    )
    return float(printed.split()[-1])


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=MODELS)
    parser.add_argument("--graphrun", type=Path, default=ROOT / "build/release/bin/graphrun")
    parser.add_argument("--threads", type=int, default=2)
    given = parser.parse_args()

    print("| Model | Deeplearning4j, ms | graphrun, ms | Ratio | Difference |\n" + "|---" * 5 + "|")
    all_match = True
    for name in given.names:
        with tempfile.TemporaryDirectory() as folder:
            theirs = time_deeplearning4j(name, Path(folder), given.threads)
            ours, difference = time_graphrun(given.graphrun, Path(folder), given.threads)
        all_match &= difference <= ALLOWED_DIFFERENCE
        print(
            f"| {name} | {theirs / 1000:.1f} | {ours / 1000:.1f} | {theirs / ours:.1f} | {difference:.0e} |",
            flush=True,
        )
    return 0 if all_match else 1


if __name__ == "__main__":
    sys.exit(main())
