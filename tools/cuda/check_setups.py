#!/usr/bin/env python3
"""Runs one test case on a real GPU with each way of getting NVIDIA's libraries, and of doing without them.

Run it with the Python that has NVIDIA's wheels. It asks the doctor which libraries each set-up really used.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import zipfile
from dataclasses import dataclass
from pathlib import Path

EVERY_LIBRARY = ("NVRTC", "cuBLASLt", "cuDNN")


@dataclass(frozen=True)
class Setup:
    name: str
    options: str
    folders: tuple[str, ...] = ()
    libraries: tuple[str, ...] = EVERY_LIBRARY
    target: str = "sm_"

    def environment(self, cache: Path) -> dict[str, str]:
        variables = dict(os.environ, GRAPHRUN_CUDA_OPTIONS=self.options, GRAPHRUN_CACHE_DIR=str(cache))
        if self.folders:
            variables["GRAPHRUN_CUDA_PATH"] = ":".join(self.folders)
            variables.pop("LD_LIBRARY_PATH", None)
        return variables


def case_arguments(folder: Path, scratch: Path) -> list[str]:
    case = json.loads((folder / "case.json").read_text())
    expected = scratch / "expected.npz"
    with zipfile.ZipFile(expected, "w") as archive:
        for name, path in case["expected"].items():
            archive.write(folder / path, f"{name}.npy")
    inputs = [f"--input={name}={folder / path}" for name, path in case["inputs"].items()]
    outputs = [f"--output={name}" for name in case["expected"]]
    return [str(folder / case["model"]), *inputs, *outputs, f"--expect={expected}"]


def check(setup: Setup, command: Path, arguments: list[str], cache: Path) -> bool:
    def graphrun(*words: str) -> subprocess.CompletedProcess[str]:
        environment = setup.environment(cache)
        return subprocess.run([command, *words], env=environment, capture_output=True, text=True, check=False)

    doctor = graphrun("doctor", "--json")
    if doctor.returncode != 0:
        print(f"FAILED {setup.name}\n{doctor.stdout}{doctor.stderr}")
        return False
    report = json.loads(doctor.stdout)
    gpu = report["gpus"][0]
    chosen = [library for library in gpu["libraries"] if library["chosen"]]
    as_meant = tuple(library["name"] for library in chosen) == setup.libraries and gpu["target"].startswith(
        setup.target
    )
    run = graphrun("run", "--device=cuda", *arguments)
    passed = as_meant and run.returncode == 0

    verdict = "passed" if passed else "FAILED"
    print(f"{verdict} {setup.name}: {gpu['name']}, {gpu['target']}, exit status {run.returncode}")
    for library in chosen:
        print(f"  {library['name']} {library['version']} {library['path']}")
    if not as_meant:
        print(f"  meant to use {', '.join(setup.libraries)}: {report['problems']}")
    for line in run.stderr.splitlines():
        print(f"  > {line}")
    return passed


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("package", type=Path, help="the unpacked tarball: the folder that holds bin/graphrun")
    parser.add_argument("case", type=Path, help="a folder with a case.json")
    parser.add_argument(
        "--toolkit", default="/usr/local/cuda:/usr/lib/x86_64-linux-gnu", help="the system's libraries"
    )
    given = parser.parse_args()

    wheels = tuple(site for site in sys.path if Path(site, "nvidia").is_dir())
    setups = [
        Setup("the system's toolkit", "only-path", folders=tuple(given.toolkit.split(":"))),
        Setup("only the pip wheels", "only-path", folders=wheels),
        Setup("without cuDNN", "no-cudnn", libraries=EVERY_LIBRARY[:2]),
        Setup("without cuBLASLt and cuDNN", "no-cublas,no-cudnn", libraries=EVERY_LIBRARY[:1]),
        Setup("through PTX", "ptx", target="compute_"),
    ]
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        arguments = case_arguments(given.case, scratch)
        command = given.package.resolve() / "bin/graphrun"
        results = [check(setup, command, arguments, scratch / f"cache{k}") for k, setup in enumerate(setups)]
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
