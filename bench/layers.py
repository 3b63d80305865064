#!/usr/bin/env python3
"""Times single layers in graphrun and in its peers, compares their outputs, and writes a table.

The peer is PyTorch, and on the CPU the faster of that and ONNX Runtime. Confined to one core, as by taskset,
it goes by the CPU's clock, which other load disturbs less.
"""

import argparse
import json
import os
import statistics
import sys
import time
from collections.abc import Callable, Sequence
from functools import partial
from itertools import groupby
from pathlib import Path
from typing import Any

import onnx
import reporting
import torch
from device_model import DeviceModel
from layer_cases import Layer, cpu_layers, gpu_layers
from layer_draws import drawn_layers
from layer_grid import grid_layers
from layer_growth import TENFOLD, growing_layers
from layer_operators import operator_layers
from layer_rarities import rare_layers
from layer_variety import varied_layers
from layer_wide_draws import widely_drawn_layers

HERE = Path(__file__).resolve().parent
ONNX_TYPES = {torch.float32: "float", torch.float64: "double"}  # the others have PyTorch's names

CPU_TURN_SECONDS = 0.03

# Of the largest output. Integers must be equal.
ALLOWED_DIFFERENCE = {torch.float16: 1e-2, torch.float32: 1e-4, torch.float64: 1e-12}


def onnx_type(x: Any) -> str:
    return ONNX_TYPES.get(x.dtype, str(x.dtype).removeprefix("torch.")) + str(list(x.shape) or "")


def onnx_model(layer: Layer, outputs: Sequence[Any]) -> bytes:
    def declared(tensors: dict[str, Any]) -> str:
        return ", ".join(f"{onnx_type(x)} {name}" for name, x in tensors.items())

    signature = f"({declared(layer.inputs)}) => ({declared(dict(zip('yz', outputs, strict=False)))})"
    model = onnx.parser.parse_model(
        f'<ir_version: 10, opset_import: ["" : {layer.opset}]> layer {signature} {{{layer.nodes}}}'
    )
    for name, weights in layer.weights.items():
        model.graph.initializer.append(onnx.numpy_helper.from_array(weights.cpu().contiguous().numpy(), name))
    return bytes(model.SerializeToString())


def median_microseconds(call: Callable[[], object], rounds: int = 7) -> float:
    """By the GPU's clock. It is kept busy while the call is queued, so the host's share is not counted."""
    samples = []
    for _ in range(rounds):
        start, stop = (torch.cuda.Event(enable_timing=True) for _ in range(2))
        torch.cuda._sleep(1_000_000)
        start.record()
        call()
        stop.record()
        stop.synchronize()
        samples.append(1000 * start.elapsed_time(stop))
    return float(statistics.median(samples))


def kernel_microseconds(call: Callable[[], object], rounds: int = 7) -> float:
    """From the start of its first kernel to the end of its last.

    After a call that waits for the GPU, an event would also count the host's time to wake and record it.
    """
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as profile:
        for _ in range(rounds):
            torch.cuda._sleep(1_000_000)
            call()
        torch.cuda.synchronize()
    on_gpu = (event for event in profile.events() if event.device_type == torch.autograd.DeviceType.CUDA)
    in_order = sorted(on_gpu, key=lambda event: event.time_range.start)
    calls = [
        [event.time_range for event in events]
        for is_sleep, events in groupby(in_order, lambda event: "spin_kernel" in event.name)
        if not is_sleep
    ]
    return float(statistics.median(max(span.end for span in spans) - spans[0].start for spans in calls))


def microseconds(call: Callable[[], object], may_capture: bool) -> float:
    """Of one call among several in a CUDA graph, as within a model."""
    call()
    if not may_capture:
        return kernel_microseconds(call)
    alone = median_microseconds(call, 3)
    repeats = 20 if alone < 200 else 4 if alone < 2000 else 1
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph, stream=torch.cuda.current_stream()):
        for _ in range(repeats):
            call()
    return median_microseconds(graph.replay) / repeats


def cpu_microseconds(calls: Sequence[Callable[[], object]], rounds: int = 7) -> list[float]:
    """The calls take turns, and only the last of each turn is timed.

    The others' threads may still spin at its start, and it takes several calls to win back the cache.
    """
    clock = time.process_time if len(os.sched_getaffinity(0)) == 1 else time.perf_counter
    samples: list[list[float]] = [[] for _ in calls]
    for _ in range(rounds):
        for call, times in zip(calls, samples, strict=True):
            end = time.perf_counter() + CPU_TURN_SECONDS
            call()
            while time.perf_counter() < end:
                call()
            start = clock()
            call()
            times.append(1e6 * (clock() - start))
    return [statistics.median(times) for times in samples]


def onnxruntime_call(model: bytes, layer: Layer) -> Callable[[], object]:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = len(os.sched_getaffinity(0))
    session = onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
    return partial(session.run, None, {name: x.numpy() for name, x in layer.inputs.items()})


def measure(name: str, layer: Layer, library: Path) -> dict[str, Any]:
    operands = *layer.inputs.values(), *layer.weights.values()
    peers: list[Callable[[], Any]] = [partial(peer, *operands) for peer in (layer.peer, *layer.other_peers)]
    expected = list(result) if isinstance(result := peers[0](), tuple) else [result]
    actual = [torch.full(y.shape, -1, dtype=y.dtype) for y in expected]
    saved = onnx_model(layer, expected)
    model = DeviceModel(library, saved, layer.inputs, actual)
    calls: list[Callable[[], object]] = [model.run, *peers]
    if actual[0].is_cuda:
        times = [microseconds(call, may_capture=not layer.checks_indices) for call in calls]
    else:
        times = cpu_microseconds([*calls, onnxruntime_call(saved, layer)])
    row: dict[str, Any] = {"name": name, "us": times[0], "peer_us": min(times[1:])}
    model.close()
    differences = [
        float((ours.double() - theirs.double()).abs().max()) / (float(theirs.double().abs().max()) or 1)
        for ours, theirs in zip(actual, expected, strict=True)
    ]
    row["difference"] = max(differences)
    row["matches"] = all(
        d <= ALLOWED_DIFFERENCE.get(y.dtype, 0) for d, y in zip(differences, expected, strict=True)
    )
    print(json.dumps(row), file=sys.stderr, flush=True)
    return row


def table(rows: list[dict[str, Any]]) -> str:
    cells = [
        [
            row["name"] + ("" if row["matches"] else f" (differs by {row['difference']:.0e})"),
            f"{row['peer_us']:.1f}",
            f"{row['us']:.1f}",
            f"{row['peer_us'] / row['us']:.2f}",
        ]
        for row in rows
    ]
    mean = statistics.geometric_mean(row["peer_us"] / row["us"] for row in rows)
    heading = f"PyTorch {torch.__version__}; geometric mean {mean:.2f}\n\n"
    return heading + reporting.markdown_table(["Layer", "Peer, µs", "graphrun, µs", "Ratio"], cells)


def growth_table(rows: list[dict[str, Any]]) -> str:
    by_name = {row["name"]: row for row in rows}
    cells = [
        [name, *(f"{by_name[name + TENFOLD][side] / row[side]:.1f}" for side in ("peer_us", "us"))]
        for name, row in by_name.items()
        if name + TENFOLD in by_name
    ]
    return reporting.markdown_table(["Ten times the", "Peer's time grows", "graphrun's"], cells)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("prefixes", nargs="*", default=[""], help="of the layers' names")
    parser.add_argument("--library", type=Path, default=HERE.parent / "build/release/lib/libgraphrun.so.0")
    parser.add_argument("--results", type=Path, default=HERE.parent / "build/layers.md")
    parser.add_argument("--device", choices=["cuda", "cpu"], default="cuda")
    others = parser.add_mutually_exclusive_group()
    others.add_argument("--growth", action="store_true", help="time each kind at two sizes instead")
    others.add_argument("--variety", action="store_true", help="time more kinds, and odd sizes, instead")
    others.add_argument("--rare", action="store_true", help="time rarer kinds, and unusual axes, instead")
    others.add_argument("--operators", action="store_true", help="time other operators and dtypes instead")
    others.add_argument("--drawn", type=int, metavar="SEED", help="time each kind at random sizes instead")
    others.add_argument("--wide", type=int, metavar="SEED", help="draw the settings too, however odd")
    others.add_argument("--grid", type=int, metavar="SEED", help="draw each size from a few extremes")
    given = parser.parse_args()
    torch.set_default_device(given.device)
    torch.manual_seed(0)
    torch.backends.cuda.matmul.allow_tf32 = torch.backends.cudnn.allow_tf32 = False
    torch.backends.cuda.matmul.allow_fp16_reduced_precision_reduction = False
    torch.backends.cudnn.benchmark = True
    if given.drawn is not None:
        layers = drawn_layers(given.device, given.drawn)
    elif given.wide is not None:
        layers = widely_drawn_layers(given.device, given.wide)
    elif given.grid is not None:
        layers = grid_layers(given.device, given.grid)
    elif given.operators:
        layers = operator_layers(given.device)
    elif given.rare:
        layers = rare_layers(given.device)
    elif given.growth or given.variety:
        layers = (growing_layers if given.growth else varied_layers)(given.device)
    else:
        layers = gpu_layers() if given.device == "cuda" else cpu_layers()
    with torch.cuda.stream(torch.cuda.Stream() if given.device == "cuda" else None):
        rows = [
            measure(name, make(), given.library)
            for name, make in layers
            if name.startswith(tuple(given.prefixes))
        ]
    text = table(rows) + ("\n" + growth_table(rows) if given.growth else "")
    given.results.write_text(text)
    print(text)
    return 0 if all(row["matches"] for row in rows) else 1


if __name__ == "__main__":
    sys.exit(main())
