#!/usr/bin/env python3
"""Runs clang-tidy on everything that the given build folders compile, skipping what has passed before."""

import argparse
import hashlib
import json
import os
import shlex
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
PASSED = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache")) / "graphrun-tidy"
# Batched builds include our sources, so those count as headers. Warnings are the compiler's business.
TIDY = ["clang-tidy-19", "--quiet", "--header-filter=.*", f"--config-file={ROOT / '.clang-tidy'}"]


@dataclass(frozen=True)
class Unit:
    folder: str
    file: str
    flags: tuple[str, ...]

    def key(self) -> str:
        command = ["clang-19", "-E", "-P", "-C", *self.flags, self.file]
        text = subprocess.run(command, cwd=self.folder, capture_output=True, check=True).stdout
        return hashlib.sha256(
            (ROOT / ".clang-tidy").read_bytes() + text.replace(bytes(ROOT), b"")
        ).hexdigest()

    def passes(self) -> bool:
        marker = PASSED / self.key()
        if marker.exists():
            return True
        command = [*TIDY, self.file, "--", *self.flags, "-w"]
        done = subprocess.run(command, cwd=self.folder, capture_output=True, text=True, check=False)
        if done.returncode != 0:
            print(done.stdout + done.stderr, flush=True)
            return False
        marker.touch()
        return True


def units_of(build: Path) -> list[Unit]:
    units = []
    for entry in json.loads((build / "compile_commands.json").read_text()):
        flags: list[str] = []
        words = iter(shlex.split(entry["command"]))
        for word in words:
            if word == "-isystem":
                flags += [word, next(words)]
            elif word.startswith(("-I", "-D", "-std=")):
                flags.append(word)
        if "site-packages" not in entry["file"] and entry["file"].endswith(("pp", "xx")):
            units.append(Unit(entry["directory"], entry["file"], tuple(flags)))
    return units


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("builds", nargs="+", type=Path, help="folders with a compile_commands.json")
    units = [unit for build in parser.parse_args().builds for unit in units_of(build)]
    PASSED.mkdir(parents=True, exist_ok=True)
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        results = list(pool.map(Unit.passes, units))
    print(f"clang-tidy: {sum(results)} of {len(results)} translation units are clean")
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
