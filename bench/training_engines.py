"""One engine's side of training.py: `training_engines.py ENGINE DEVICE FOLDER SECONDS LIBRARY`.

It prints a line of JSON when it is warm, waits for standard input, and prints another after timing.
"""

import ctypes
import json
import os
import statistics
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from libgraphrun import Library, Tensor, options_for, tensor_at

Step = Callable[[], float]

WARM_UP_STEPS = 8  # until each of graphrun's sets of addresses has its CUDA graph


def graphrun_step(device: str, folder: Path, batch: list[Any], library: str) -> Step:
    """Through the C API, so that any build of the library can be timed."""
    api = Library(library)
    trainer, loss = ctypes.c_void_p(), ctypes.c_double()
    options = options_for(device, int(os.environ["OMP_NUM_THREADS"]))
    api.call("graphrun_trainer_load", bytes(folder / "model.zip"), options, ctypes.byref(trainer))
    if device == "cuda":
        import torch

        batch[:] = [torch.from_numpy(array).cuda() for array in batch]
    tensors = (Tensor * 2)()
    for i, (name, array) in enumerate(zip(("input", "output.labels"), batch, strict=True)):
        address = array.data_ptr() if device == "cuda" else array.ctypes.data
        tensors[i] = tensor_at(address, name, "float32", array.shape, device == "cuda")

    def step() -> float:
        api.call("graphrun_trainer_fit", trainer, tensors, ctypes.c_size_t(2), ctypes.byref(loss))
        return loss.value

    return step


def torch_step(device: str, folder: Path, batch: list[Any]) -> Step:
    """Eager on the CPU. On the GPU, compiled, with the optimizer in the same CUDA graph."""
    import torch
    from training_networks import Twin

    torch.backends.cuda.matmul.allow_tf32 = torch.backends.cudnn.allow_tf32 = False
    torch.backends.cudnn.benchmark = True
    torch.manual_seed(0)
    twin = Twin((folder / "configuration.json").read_text()).to(device)
    features, labels = (torch.from_numpy(array).to(device) for array in batch)
    if features.dim() == 4 and device == "cpu":  # cuDNN's f32 kernels prefer channels first
        twin.to(memory_format=torch.channels_last)
        features = features.contiguous(memory_format=torch.channels_last)
    optimizer = twin.optimizer(device == "cuda")
    forward = torch.compile(twin) if device == "cuda" and features.dim() == 4 else twin  # it skips LSTMs

    def train() -> Any:
        optimizer.zero_grad()
        loss = forward(features, labels)
        loss.backward()
        optimizer.step()
        return loss.detach()

    if device == "cpu":
        return lambda: float(train())
    with torch.cuda.stream(torch.cuda.Stream()):
        first_losses = [float(train()) for _ in range(3)]
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        last_loss = train()
    torch.cuda.empty_cache()

    def step() -> float:
        if first_losses:
            return first_losses.pop(0)
        graph.replay()
        return float(last_loss.item())

    return step


def main(engine: str, device: str, folder_name: str, seconds: str, library: str) -> None:
    folder = Path(folder_name)
    batch = [np.load(folder / "input.npy"), np.load(folder / "labels.npy")]
    if engine == "graphrun":
        step = graphrun_step(device, folder, batch, library)
    else:
        step = torch_step(device, folder, batch)
    losses = [step() for _ in range(WARM_UP_STEPS if device == "cuda" else 2)]
    print(json.dumps({"losses": losses[:2]}), flush=True)
    sys.stdin.readline()
    samples: list[float] = []
    end = time.perf_counter() + float(seconds)
    clock = (
        time.thread_time if device == "cpu" and os.environ["OMP_NUM_THREADS"] == "1" else time.perf_counter
    )
    while time.perf_counter() < end or len(samples) < 2:
        start = clock()
        step()
        samples.append(clock() - start)
    peak = Path("/proc/self/status").read_text().partition("VmHWM:")[2].split()[0]
    print(json.dumps({"seconds": statistics.median(samples), "megabytes": int(peak) // 1024}), flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
