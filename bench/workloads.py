#!/usr/bin/env python3
"""The benchmark workloads as PyTorch modules with seeded random weights, and their export to ONNX.

`workloads.py FOLDER NAME...` writes NAME.onnx, and its inputs as NAME.npz. Names are gelu_chain, layernorm,
softmax, or MODEL_bBATCH[_f32|_f16] with MODEL from architectures.py or other_architectures.py.
"""

import argparse
import re
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
import torch
from architectures import MODELS
from other_architectures import OTHER_MODELS
from workload import Formula, Workload


def gelu_chain(x: Any, residual: Any, bias: Any) -> Any:
    y = x + bias
    return 0.5 * y * (1 + torch.tanh(0.7978845608028654 * (y + 0.044715 * y * y * y))) + residual


def layernorm(x: Any, residual: Any, gain: Any, bias: Any) -> Any:
    y = x + residual
    centred = y - y.mean(-1, keepdim=True)
    return centred / torch.sqrt((centred * centred).mean(-1, keepdim=True) + 1e-5) * gain + bias


def softmax(x: Any, mask: Any) -> Any:
    y = x * 0.125 + mask
    weights = torch.exp(y - y.amax(-1, keepdim=True))
    return weights / weights.sum(-1, keepdim=True)


def fusion_workload(name: str, shrink: int) -> Workload:
    if name == "softmax":
        batch = 16 // shrink
        scores = {"x": torch.randn(batch, 16, 512, 512), "mask": torch.randn(batch, 1, 1, 512)}
        return Workload(Formula(softmax), scores)
    rows, columns = (16384 // shrink, 4096) if name == "gelu_chain" else (65536 // shrink, 1024)
    inputs = {"x": torch.randn(rows, columns), "residual": torch.randn(rows, columns)}
    if name == "gelu_chain":
        return Workload(Formula(gelu_chain, torch.randn(columns)), inputs)
    return Workload(Formula(layernorm, torch.randn(columns), torch.randn(columns)), inputs)


def fold_batch_norms(module: Any) -> None:
    """Exporter and peer would each do this after rounding to f16, and so come to different weights."""
    for parent in list(module.modules()):
        for (conv_name, conv), (norm_name, norm) in pairwise(list(parent.named_children())):
            if isinstance(conv, torch.nn.Conv2d) and isinstance(norm, torch.nn.BatchNorm2d):
                setattr(parent, conv_name, torch.nn.utils.fuse_conv_bn_eval(conv, norm))
                setattr(parent, norm_name, torch.nn.Identity())


def make(name: str, shrink: int = 1) -> Workload:
    """The same weights and inputs in every process. `shrink` divides the fusion workloads' rows."""
    torch.manual_seed(0)
    torch.set_grad_enabled(False)
    models = MODELS | OTHER_MODELS
    parts = re.fullmatch(rf"({'|'.join(models)})_b(\d+)(?:_(f32|f16))?", name)
    if parts is None and name not in ("gelu_chain", "layernorm", "softmax"):
        raise SystemExit(f"there is no workload {name}")
    workload = models[parts[1]](int(parts[2])) if parts else fusion_workload(name, shrink)
    dtype = torch.float16 if parts and parts[3] == "f16" else torch.float32
    workload.module.eval()
    if dtype == torch.float16:
        fold_batch_norms(workload.module)
    workload.module.to(dtype)
    workload.inputs = {key: x.to(dtype) if x.is_floating_point() else x for key, x in workload.inputs.items()}
    return workload


def export(name: str, folder: Path, shrink: int = 1) -> None:
    workload = make(name, shrink)
    arrays: dict[str, Any] = {key: x.numpy() for key, x in workload.inputs.items()}
    np.savez(folder / f"{name}.npz", **arrays)
    examples = tuple(workload.inputs.values())
    shapes: Any = None
    if workload.free_axes:  # the exporter takes an axis of size 1 for fixed
        examples = tuple(torch.cat([x[:1], x[:1]]) for x in examples)
        shapes = tuple(dict.fromkeys(workload.free_axes, torch.export.Dim.DYNAMIC) for _ in examples)
        if isinstance(workload.module, Formula):  # whose inputs are one argument
            shapes = (shapes,)
    torch.onnx.export(
        workload.module,
        examples,
        folder / f"{name}.onnx",
        input_names=list(workload.inputs),
        output_names=["y"],
        dynamic_shapes=shapes,
        verbose=False,
        dynamo=not workload.is_recurrent,  # which would unroll the steps
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("names", nargs="+")
    parser.add_argument(
        "--shrink", type=int, default=1, help="divides the fusion workloads' rows: 16 for a CPU"
    )
    given = parser.parse_args()
    given.folder.mkdir(parents=True, exist_ok=True)
    for name in given.names:
        export(name, given.folder, given.shrink)


if __name__ == "__main__":
    main()
