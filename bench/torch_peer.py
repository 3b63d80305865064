#!/usr/bin/env python3
"""The GPU peer: torch.compile with frozen weights, channels-last and cuDNN benchmarking, as a CUDA graph.
A recurrent layer is left to cuDNN.

Started by gpu.py as `torch_peer.py NAME OUTPUT.npy`. It prints a line of JSON after its first result and
another after timing, and waits for a line on standard input after each. Beside its output it saves that of
plain PyTorch in f32.
"""

import copy
import json
import statistics
import sys
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch
import workloads


def median_microseconds(call: Callable[[], object], seconds: float = 0.3) -> float:
    """One call on the host's clock, through the final synchronize."""
    samples: list[float] = []
    deadline = time.perf_counter() + seconds
    while (start := time.perf_counter()) < deadline or len(samples) < 20:
        call()
        torch.cuda.synchronize()
        samples.append(1e6 * (time.perf_counter() - start))
    return statistics.median(samples[len(samples) // 5 :])


def report(**figures: float) -> None:
    print(json.dumps(figures), flush=True)
    sys.stdin.readline()


def main(name: str, output: str) -> None:
    torch.backends.cuda.matmul.allow_tf32 = torch.backends.cudnn.allow_tf32 = False
    torch.backends.cuda.matmul.allow_fp16_reduced_precision_reduction = False
    torch.backends.cudnn.benchmark = True
    workload = workloads.make(name)
    has_volumes = any(weight.dim() == 5 for weight in workload.module.parameters())
    module = workload.module.cuda().to(
        memory_format=torch.channels_last_3d if has_volumes else torch.channels_last
    )
    inputs = [x.cuda() for x in workload.inputs.values()]
    if len(inputs) == 1 and inputs[0].dim() == 4:
        inputs = [inputs[0].contiguous(memory_format=torch.channels_last)]
    compiled = module if workload.is_recurrent else torch.compile(module, options={"freezing": True})
    np.save(output, compiled(*inputs).cpu().numpy())
    first_result = time.time()
    in_f32 = copy.deepcopy(module).float()(*(x.float() if x.is_floating_point() else x for x in inputs))
    np.save(Path(output).with_suffix(".f32.npy"), in_f32.cpu().numpy())
    del in_f32

    warm_up = torch.cuda.Stream()
    with torch.cuda.stream(warm_up):
        for _ in range(3):
            compiled(*inputs)
    torch.cuda.synchronize()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        compiled(*inputs)
    torch.cuda.empty_cache()
    report(first_result=first_result)
    report(microseconds=median_microseconds(graph.replay))


if __name__ == "__main__":
    main(*sys.argv[1:])
