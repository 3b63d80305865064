#!/usr/bin/env python3
"""graphrun and its two peers on the CPU, each behind the same call.

`cpu_engines.py ENGINE MODEL INPUTS THREADS` measures a fresh process: it prints when its first result was
ready, how long loading and that run took, and its peak memory.
"""

import importlib
import json
import re
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

Inputs = dict[str, Any]
Call = Callable[[], Any]


def load_graphrun(model: Path, inputs: Inputs, threads: int) -> Call:
    import graphrun

    loaded = graphrun.load(model, "cpu", threads=threads)
    return lambda: loaded.run(inputs)["y"]


def load_onnxruntime(model: Path, inputs: Inputs, threads: int) -> Call:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_ALL
    options.intra_op_num_threads = threads
    session = onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
    return lambda: session.run(None, inputs)[0]


def load_openvino(model: Path, inputs: Inputs, threads: int) -> Call:
    """At its best: compiled for the inputs' shapes, and copying neither inputs nor outputs."""
    import openvino

    core = openvino.Core()
    network = core.read_model(model)
    network.reshape({name: list(x.shape) for name, x in inputs.items()})
    settings = {
        "PERFORMANCE_HINT": "LATENCY",
        "INFERENCE_PRECISION_HINT": "f32",  # or it picks bf16 where it can
        "INFERENCE_NUM_THREADS": threads,
        "ENABLE_CPU_PINNING": False,  # or the calling thread stays pinned while the others are timed
    }
    request = core.compile_model(network, "CPU", settings).create_infer_request()
    return lambda: request.infer(inputs, share_inputs=True, share_outputs=True)[0]


# By the name of their Python package.
ENGINES = {"graphrun": load_graphrun, "onnxruntime": load_onnxruntime, "openvino": load_openvino}


def measure_process(engine: str, model: Path, inputs: Inputs, threads: int) -> dict[str, float]:
    importlib.import_module(engine)
    start = time.time()
    call = ENGINES[engine](model, inputs, threads)
    call()
    ready = time.time()
    call()  # ONNX Runtime lays out its memory anew for the second run
    peak = re.findall(r"VmHWM:\s*(\d+) kB", Path("/proc/self/status").read_text())[0]
    return {"ready_at": ready, "load_and_run_s": ready - start, "peak_mb": int(peak) * 1024 / 1e6}


if __name__ == "__main__":
    _, name, model_file, inputs_file, thread_count = sys.argv
    print(json.dumps(measure_process(name, Path(model_file), dict(np.load(inputs_file)), int(thread_count))))
