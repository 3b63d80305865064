"""Runs the fuzzer of the preset `asan` on each reader. Fails on a fault, or if a reader has no seeds."""

import argparse
import os
import subprocess
import sys
from pathlib import Path

from seeds import LARGEST_SEED, write_seeds

READERS = ["tensor", "csv", "native", "onnx", "samediff", "dl4j", "training", "dataset", "request"]


def fuzz(build: Path, reader: str, seconds: int) -> bool:
    corpus = build / "corpus" / reader
    if not any(corpus.iterdir()):
        print(f"{reader}: there are no seeds; name a folder of saved models with --saved")
        return False
    log = build / f"fuzz-{reader}.log"
    limits = [f"-max_total_time={seconds}", f"-max_len={LARGEST_SEED}", "-timeout=120"]
    words = [f"--reader={reader}", f"-artifact_prefix={build}/{reader}-", *limits, str(corpus)]
    with log.open("w") as file:
        clean = subprocess.run([build / "bin/fuzz_readers", *words], stderr=file).returncode == 0
    lines = log.read_text(errors="replace").splitlines()
    print(f"{reader}: {lines[-1]}" if clean else "\n".join([f"{reader}: a fault", *lines[-60:]]), flush=True)
    return clean


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("readers", nargs="*", default=READERS, help=f"some of {', '.join(READERS)}")
    parser.add_argument("--build", type=Path, default=Path("build/asan"))
    parser.add_argument(
        "--command", type=Path, default=Path("build/release/bin/graphrun"), help="converts seeds"
    )
    parser.add_argument("--seconds", type=int, default=600, help="for each reader")
    parser.add_argument(
        "--saved",
        type=Path,
        default=os.environ.get("GRAPHRUN_TEST_DATA", "build/saved"),
        help="holds samediff/, dl4j/ and training/, as WriteCases, WriteNetworks and CompareTraining write",
    )
    arguments = parser.parse_args()
    if unknown := set(arguments.readers) - set(READERS):
        parser.error(f"there is no reader {unknown.pop()}")
    if not (arguments.build / "corpus").exists():
        write_seeds(arguments.build / "corpus", arguments.command, arguments.saved)
    results = [fuzz(arguments.build, reader, arguments.seconds) for reader in arguments.readers]
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
