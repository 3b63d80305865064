"""Runs the node tests of the installed onnx package on graphrun, and on ONNX Runtime for comparison.

Fails on a wrong result, a crash, a refusal that unsupported.toml does not list, or a test that passes on the
first device only.
"""

import argparse
import os
import re
import sys
import warnings
from collections import Counter
from dataclasses import dataclass, replace
from enum import Enum
from functools import partial
from pathlib import Path
from typing import Any

import ml_dtypes
import numpy as np
import onnx
import tomllib
from c_api import DEFAULT_LIBRARY, DTYPES, RUN_FAILED, UNSUPPORTED, Array, GraphrunError, Model
from onnx.backend.test.loader import load_model_tests
from workers import Crash, run_jobs

SECONDS_PER_CASE = 120
ELEMENT_TYPES = {onnx.helper.np_dtype_to_tensor_dtype(dtype) for dtype in DTYPES}


class Verdict(Enum):
    PASSED = "passed"
    REFUSED = "refused"
    DISPUTED = "disputed"
    WRONG = "wrong"


Outcome = tuple[Verdict, str]


def is_our_tensor(value: onnx.ValueInfoProto) -> bool:
    return value.type.tensor_type.elem_type in ELEMENT_TYPES


@dataclass(frozen=True)
class Case:
    name: str
    model: onnx.ModelProto
    data_sets: list[tuple[dict[str, Any], list[Any]]]
    rtol: float
    atol: float | None  # None: only types are compared

    @property
    def has_our_dtypes(self) -> bool:
        return all(map(is_our_tensor, [*self.model.graph.input, *self.model.graph.output]))


def as_python(value: Any) -> Any:
    if isinstance(value, onnx.TensorProto):
        return onnx.numpy_helper.to_array(value)
    return np.asarray(value) if isinstance(value, np.generic | float | int) else value


def read_values(folder: Path, role: str, declared: list[onnx.ValueInfoProto]) -> list[Any]:
    values: list[Any] = []
    for index, value in enumerate(declared[: len(list(folder.glob(f"{role}_*.pb")))]):
        data = (folder / f"{role}_{index}.pb").read_bytes()
        if value.type.HasField("sequence_type"):
            values.append(onnx.numpy_helper.to_list(onnx.SequenceProto.FromString(data)))
        elif value.type.HasField("optional_type"):
            values.append(onnx.numpy_helper.to_optional(onnx.OptionalProto.FromString(data)))
        else:
            values.append(onnx.TensorProto.FromString(data))
    return values


def load_cases() -> list[Case]:
    """Older onnx packages ship the tests as files, and newer ones generate them."""
    with warnings.catch_warnings(action="ignore"):
        tests = load_model_tests(kind="node")
    cases = []
    for test in tests:
        folder = Path(test.model_dir or "")
        model = test.model or onnx.load(folder / "model.onnx")
        inputs, outputs = list(model.graph.input), list(model.graph.output)
        data_sets = test.data_sets or [
            (read_values(data, "input", inputs), read_values(data, "output", outputs))
            for data in sorted(folder.glob("test_data_set_*"))
        ]
        named = [
            (
                {value.name: as_python(x) for value, x in zip(inputs, given, strict=False)},
                list(map(as_python, expected)),
            )
            for given, expected in data_sets
        ]
        cases.append(Case(test.name, model, named, test.rtol, test.atol))
    return sorted(cases, key=lambda case: case.name)


def find_difference(actual: Any, expected: Any, case: Case) -> str | None:
    """With the tolerances of ONNX's own test runner."""
    if isinstance(expected, list):
        if not isinstance(actual, list) or len(actual) != len(expected):
            return "the number of values differs"
        pairs = zip(actual, expected, strict=True)
        return next(filter(None, (find_difference(a, as_python(e), case) for a, e in pairs)), None)
    if expected is None or actual is None:
        return None if actual is expected else "a value is missing"
    if actual.shape != expected.shape or actual.dtype != expected.dtype:
        return f"{actual.dtype}{list(actual.shape)} instead of {expected.dtype}{list(expected.shape)}"
    if expected.dtype.kind in "biuO":
        close = np.asarray(actual == expected)
    else:
        rtol = max(case.rtol, 2**-6) if expected.dtype == ml_dtypes.bfloat16 else case.rtol
        close = np.isclose(actual.astype(float), expected.astype(float), rtol, case.atol or 0, equal_nan=True)
    if close.all() or case.atol is None:
        return None
    first = np.flatnonzero(~close)[0]
    example = f"{actual.flat[first]} for {expected.flat[first]}"
    return f"{(~close).sum()} of {close.size} elements differ, such as {example}"


def judge(results: list[list[Any]], case: Case) -> Outcome:
    difference = find_difference(results, [expected for _, expected in case.data_sets], case)
    return (Verdict.WRONG, difference) if difference else (Verdict.PASSED, "")


@dataclass(frozen=True)
class Exceptions:
    """The contents of unsupported.toml."""

    refused: list[dict[str, str]]
    disputed: list[dict[str, Any]]

    def why_refused(self, message: str) -> str | None:
        """A message may list several things, and each must be known."""
        reasons = [
            next((entry["reason"] for entry in self.refused if re.search(entry["message"], part)), None)
            for part in message.split("; ")
        ]
        return reasons[0] if all(reasons) else None

    def dispute(self, case: Case) -> dict[str, Any] | None:
        release = [int(number) for number in onnx.__version__.split(".")[:2]]
        standing = (
            entry for entry in self.disputed if "corrected_in" not in entry or release < entry["corrected_in"]
        )
        return next((entry for entry in standing if re.fullmatch(entry["tests"], case.name)), None)


def run_on_graphrun(library: Path, device: str, exceptions: Exceptions, case: Case) -> Outcome:
    ours = {value.name for value in case.model.graph.input if is_our_tensor(value)}
    try:
        with Model(library, case.model.SerializeToString(), device, threads=1) as model:
            results: list[list[Array]] = [
                model.run({name: x for name, x in inputs.items() if name in ours})
                for inputs, _ in case.data_sets
            ]
    except GraphrunError as error:
        return (Verdict.REFUSED if error.kind in (UNSUPPORTED, RUN_FAILED) else Verdict.WRONG), str(error)
    outcome = judge(results, case)
    dispute = exceptions.dispute(case) if outcome[0] == Verdict.WRONG else None
    if dispute and judge(results, replace(case, atol=dispute.get("atol")))[0] == Verdict.PASSED:
        return Verdict.DISPUTED, dispute["reason"]
    return outcome


def run_on_onnxruntime(case: Case) -> Outcome:
    import onnxruntime  # not before the fork, since it may start threads

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.log_severity_level = 4
    try:
        session = onnxruntime.InferenceSession(
            case.model.SerializeToString(), options, ["CPUExecutionProvider"]
        )
        results = [session.run(None, inputs) for inputs, _ in case.data_sets]
    except Exception as error:  # its errors have no common class
        return Verdict.REFUSED, str(error)
    return judge(results, case)


def report(engine: str, passed: list[Case], cases: list[Case]) -> None:
    ours = sum(case.has_our_dtypes for case in cases)
    passed_ours = sum(case.has_our_dtypes for case in passed)
    print(
        f"{engine}: passed {len(passed)} of all {len(cases)} node tests, and {passed_ours} of the {ours} "
        f"that use only tensors of graphrun's dtypes ({passed_ours / max(ours, 1):.1%})"
    )


def check_graphrun(cases: list[Case], library: Path, device: str, processes: int) -> tuple[set[str], int]:
    """Gives the names of the tests that passed, and the number of failures."""
    exceptions = Exceptions(**tomllib.loads(Path(__file__).with_name("unsupported.toml").read_text()))
    passed = []
    excused: Counter[str] = Counter()
    run = partial(run_on_graphrun, library, device, exceptions)
    for case, outcome in run_jobs(run, cases, processes, SECONDS_PER_CASE):
        verdict, detail = (Verdict.WRONG, outcome.reason) if isinstance(outcome, Crash) else outcome
        if verdict == Verdict.REFUSED and (reason := exceptions.why_refused(detail)):
            excused[f"refused: {reason}"] += 1
        elif verdict == Verdict.DISPUTED:
            excused[f"disputed: {detail}"] += 1
        elif verdict == Verdict.PASSED:
            passed.append(case)
        else:
            print(f"FAILED {case.name}: {verdict.value}: {detail}", flush=True)
    for reason, count in excused.most_common():
        print(f"{count:5} {reason}")
    report(f"graphrun on {device}", passed, cases)
    return {case.name for case in passed}, len(cases) - len(passed) - excused.total()


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", nargs="+", default=["cpu"])
    parser.add_argument("--library", type=Path, default=DEFAULT_LIBRARY, help="the path of libgraphrun.so")
    parser.add_argument("--jobs", type=int, default=len(os.sched_getaffinity(0)), help="processes at once")
    parser.add_argument("--filter", default="", help="run only the tests whose names match this expression")
    parser.add_argument("--no-peer", action="store_true", help="leave ONNX Runtime out")
    arguments = parser.parse_args()

    cases = [case for case in load_cases() if re.search(arguments.filter, case.name)]
    if not cases:
        parser.error("there are no such tests")
    print(f"onnx {onnx.__version__}", flush=True)
    first, failures = check_graphrun(cases, arguments.library, arguments.device[0], arguments.jobs)
    for device in arguments.device[1:]:
        passed, failed = check_graphrun(cases, arguments.library, device, arguments.jobs)
        for name in sorted(first - passed):
            print(f"FAILED {name}: it passes on {arguments.device[0]} but not on {device}")
        failures += max(failed, len(first - passed))
    if not arguments.no_peer:
        outcomes = run_jobs(run_on_onnxruntime, cases, arguments.jobs, SECONDS_PER_CASE)
        report(
            "ONNX Runtime on cpu",
            [case for case, outcome in outcomes if outcome == (Verdict.PASSED, "")],
            cases,
        )
    print(f"{failures} failed")
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
