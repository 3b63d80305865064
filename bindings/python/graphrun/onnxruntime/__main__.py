"""Runs a Python program with graphrun standing in for onnxruntime."""

import argparse
import runpy
import sys
from pathlib import Path

from graphrun.onnxruntime import stand_in


def main() -> None:
    parser = argparse.ArgumentParser("python -m graphrun.onnxruntime", description=__doc__)
    parser.add_argument("-m", dest="is_module", action="store_true", help="the program is a module's name")
    parser.add_argument("program")
    parser.add_argument("arguments", nargs=argparse.REMAINDER)
    given = parser.parse_args()
    sys.argv = [given.program, *given.arguments]
    stand_in()
    if given.is_module:
        runpy.run_module(given.program, run_name="__main__", alter_sys=True)
    else:
        sys.path.insert(0, str(Path(given.program).resolve().parent))
        runpy.run_path(given.program, run_name="__main__")


if __name__ == "__main__":
    main()
