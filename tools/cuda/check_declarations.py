#!/usr/bin/env python3
"""Holds graphrun's own declarations of NVIDIA's calls, constants and types against NVIDIA's headers.

Run it with a Python that has the wheels nvidia-cuda-runtime, nvidia-cuda-crt, nvidia-cuda-cccl,
nvidia-cuda-nvrtc, nvidia-cublas and nvidia-cudnn-cu13, or name the headers' folders.
"""

import argparse
import os
import re
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
OUR_HEADERS = [
    ROOT / "runtime/cuda/platform" / name for name in ("driver.h", "nvrtc.h", "cublas.h", "cudnn.h")
]
NVIDIA_HEADERS = ["cuda.h", "nvrtc.h", "cublasLt.h", "cudnn.h"]
NVIDIA_TYPE = r"(?:CU[a-z]|CUDA_|cu[a-z]|nvrtc|library)\w+"

# Our lists use NVIDIA's type names, so outside our namespace they mean NVIDIA's own types.
MACROS = """
#define SAME_SIZE(a, b) (sizeof(a) == sizeof(b))
#define CALL(result, name, ...) \\
  static_assert(std::is_same_v<decltype(&::name), result (*)(__VA_ARGS__)>, #name);
#define DRIVER_CALL(name, suffix, ...) CALL(CUresult, name##suffix, __VA_ARGS__)
"""


def signature_checks(header: str) -> Iterator[str]:
    for name in re.findall(r"#define (GRAPHRUN_\w+_CALLS)\(X\)", header):
        yield f"{name}({'DRIVER_CALL' if 'DRIVER' in name else 'CALL'})"


def constant_checks(header: str) -> Iterator[str]:
    for name, value in re.findall(r"\b([A-Z][A-Z0-9_]+) = ([^,;}]+)", header):
        yield f'static_assert({name} == {value}, "{name}");'


def type_checks(header: str) -> Iterator[str]:
    for name in re.findall(rf"^(?:using|enum|struct) ({NVIDIA_TYPE})", header, re.MULTILINE):
        ours, theirs = f"graphrun::cuda::{name}", f"::{name}"
        yield f"static_assert(SAME_SIZE({ours}, {theirs}) && alignof({ours}) == alignof({theirs}));"


def field_checks(header: str) -> Iterator[str]:
    for name, body in re.findall(rf"^struct ({NVIDIA_TYPE}) {{(.*?)}};", header, re.MULTILINE | re.DOTALL):
        for field in re.findall(r"(\w+)(?:\[\d+\])?[,;]", body):
            ours, theirs = f"graphrun::cuda::{name}", f"::{name}"
            same_place = f"offsetof({ours}, {field}) == offsetof({theirs}, {field})"
            yield f"static_assert({same_place} && SAME_SIZE({ours}::{field}, {theirs}::{field}));"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", nargs="*", type=Path, help="where NVIDIA's headers are")
    folders = parser.parse_args().folders or [
        f for site in sys.path for f in Path(site).glob("nvidia/*/include")
    ]
    missing = [name for name in NVIDIA_HEADERS if not any((folder / name).exists() for folder in folders)]
    if missing:
        parser.error(f"not found: {', '.join(missing)}")

    ours = re.sub(r"//.*", "", "".join(path.read_text() for path in OUR_HEADERS))
    constants, types, fields = list(constant_checks(ours)), list(type_checks(ours)), list(field_checks(ours))
    source = [f'#include "{path}"' for path in OUR_HEADERS]
    # With this, cuda.h also declares the older symbols that its macros otherwise hide.
    source.append("#define __CUDA_API_VERSION_INTERNAL")
    source += [f"#include <{name}>" for name in [*NVIDIA_HEADERS, "type_traits"]]
    source += [MACROS, *signature_checks(ours), *constants, *types, *fields]

    command = [os.environ.get("CXX", "c++"), "-std=c++20", "-fsyntax-only", "-w", f"-I{ROOT}", "-xc++", "-"]
    command += [f"-isystem{folder}" for folder in folders]
    status = subprocess.run(command, input="\n".join(source), text=True, check=False).returncode
    if status == 0:
        calls = len(re.findall(r"\bX\(", ours))
        print(f"{calls} calls, {len(constants)} constants, {len(types)} types and {len(fields)} fields agree")
    return status


if __name__ == "__main__":
    sys.exit(main())
