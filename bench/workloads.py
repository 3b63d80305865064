#!/usr/bin/env python3
"""The benchmark workloads as PyTorch modules with seeded random weights, and their export to ONNX.

`workloads.py FOLDER NAME...` writes NAME.onnx, and its inputs as NAME.npz. Names are gelu_chain, layernorm,
softmax, or MODEL_bBATCH[_f32|_f16] with MODEL one of mlp, lenet, resnet50, mobilenetv2, bert, minilm and
minilm_pooled.
"""

import argparse
import re
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import torch

TOKENS = 128


@dataclass
class Workload:
    module: Any
    inputs: dict[str, Any]
    free_axes: list[int] = field(default_factory=list)  # of every input, left open in the exported file


class Formula(torch.nn.Module):  # type: ignore[misc]
    """A function of two inputs and of weights, which are tensors or modules."""

    def __init__(self, function: Callable[..., Any], *weights: Any) -> None:
        super().__init__()
        self.function = function
        self.names = [f"weight{i}" for i in range(len(weights))]
        for name, weight in zip(self.names, weights, strict=True):
            setattr(self, name, torch.nn.Parameter(weight) if torch.is_tensor(weight) else weight)

    def forward(self, first: Any, second: Any) -> Any:
        return self.function(first, second, *[getattr(self, name) for name in self.names])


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


def mlp(batch: int) -> Workload:
    nn = torch.nn
    layers = [
        nn.Linear(784, 512),
        nn.Tanh(),
        nn.Linear(512, 512),
        nn.Tanh(),
        nn.Linear(512, 10),
        nn.Softmax(-1),
    ]
    return Workload(nn.Sequential(*layers), {"x": torch.randn(batch, 784)})


def lenet(batch: int) -> Workload:
    nn = torch.nn
    features = [
        nn.Conv2d(1, 20, 5),
        nn.ReLU(),
        nn.MaxPool2d(2),
        nn.Conv2d(20, 50, 5),
        nn.ReLU(),
        nn.MaxPool2d(2),
    ]
    head = [nn.Flatten(), nn.Linear(800, 500), nn.ReLU(), nn.Linear(500, 10), nn.Softmax(-1)]
    return Workload(nn.Sequential(*features, *head), {"x": torch.randn(batch, 1, 28, 28)})


def image_model(architecture: str, batch: int) -> Workload:
    import torchvision

    module = torchvision.models.get_model(architecture)
    # Batch norms take their statistics from one batch, or values would grow or fade layer by layer. Small
    # gains at the end of residual branches keep rounding errors from being amplified, as training does.
    for name, layer in module.named_modules():
        if isinstance(layer, torch.nn.BatchNorm2d):
            layer.momentum = 1.0
            torch.nn.init.constant_(layer.weight, 0.2 if name.endswith("bn3") else 1.0)
            torch.nn.init.normal_(layer.bias, std=0.1)
    module(torch.randn(2, 3, 224, 224))
    return Workload(module, {"x": torch.randn(batch, 3, 224, 224)}, [0])


def encoder(batch: int, **sizes: int) -> Workload:
    import transformers

    model = transformers.BertModel(transformers.BertConfig(**sizes), add_pooling_layer=False)
    for name, parameter in model.named_parameters():
        # These start as zeros and ones, which exporters drop.
        if name.endswith("bias") or "LayerNorm" in name:
            parameter += 0.05 * torch.randn_like(parameter)
    mask = torch.ones(batch, TOKENS, dtype=torch.int64)
    mask[:, -5:] = 0
    inputs = {"input_ids": torch.randint(30000, (batch, TOKENS)), "attention_mask": mask}
    return Workload(Formula(lambda ids, mask, bert: bert(ids, attention_mask=mask)[0], model), inputs, [0, 1])


def minilm(batch: int) -> Workload:
    return encoder(batch, hidden_size=384, num_hidden_layers=6, intermediate_size=1536)


def sentence_vector(ids: Any, mask: Any, token_vectors: Any) -> Any:
    """How all-MiniLM-L6-v2 ends: the mean over a sentence's tokens, scaled to length 1."""
    vectors = token_vectors(ids, mask)
    weights = mask[..., None].to(vectors.dtype)
    return torch.nn.functional.normalize((vectors * weights).sum(1) / weights.sum(1))


def minilm_pooled(batch: int) -> Workload:
    tokens = minilm(batch)
    return Workload(Formula(sentence_vector, tokens.module), tokens.inputs, tokens.free_axes)


MODELS: dict[str, Callable[[int], Workload]] = {
    "mlp": mlp,
    "lenet": lenet,
    "resnet50": lambda batch: image_model("resnet50", batch),
    "mobilenetv2": lambda batch: image_model("mobilenet_v2", batch),
    "bert": encoder,
    "minilm": minilm,
    "minilm_pooled": minilm_pooled,
}


def make(name: str, shrink: int = 1) -> Workload:
    """The same weights and inputs in every process. `shrink` divides the fusion workloads' rows."""
    torch.manual_seed(0)
    torch.set_grad_enabled(False)
    parts = re.fullmatch(r"(\w+?)_b(\d+)(?:_(f32|f16))?", name)
    if (
        parts is None
        and name not in ("gelu_chain", "layernorm", "softmax")
        or parts
        and parts[1] not in MODELS
    ):
        raise SystemExit(f"there is no workload {name}")
    workload = MODELS[parts[1]](int(parts[2])) if parts else fusion_workload(name, shrink)
    dtype = torch.float16 if parts and parts[3] == "f16" else torch.float32
    workload.module.eval().to(dtype)
    workload.inputs = {key: x.to(dtype) if x.is_floating_point() else x for key, x in workload.inputs.items()}
    return workload


def export(name: str, folder: Path, shrink: int = 1) -> None:
    workload = make(name, shrink)
    arrays: dict[str, Any] = {key: x.numpy() for key, x in workload.inputs.items()}
    np.savez(folder / f"{name}.npz", **arrays)
    examples = tuple(workload.inputs.values())
    shapes = None
    if workload.free_axes:  # the exporter takes an axis of size 1 for fixed
        examples = tuple(torch.cat([x[:1], x[:1]]) for x in examples)
        shapes = tuple(dict.fromkeys(workload.free_axes, torch.export.Dim.DYNAMIC) for _ in examples)
    torch.onnx.export(
        workload.module,
        examples,
        folder / f"{name}.onnx",
        input_names=list(workload.inputs),
        output_names=["y"],
        dynamic_shapes=shapes,
        verbose=False,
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
