"""PyTorch twins of the Deeplearning4j networks that training.py times, and their zips with equal weights."""

import json
import struct
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import nn


def _class_name(config: dict[str, Any]) -> str:
    return str(config["@class"]).rpartition(".")[2]


def _module_for(layer: dict[str, Any]) -> nn.Module:
    match _class_name(layer):
        case "ConvolutionLayer":
            size = layer["kernelSize"]
            padding = size[0] // 2 if layer["convolutionMode"] == "Same" else layer["padding"]
            return nn.Conv2d(
                layer["nin"], layer["nout"], size, layer["stride"], padding, bias=layer["hasBias"]
            )
        case "SubsamplingLayer":
            return nn.MaxPool2d(layer["kernelSize"], layer["stride"], layer["padding"])
        case "BatchNormalization":
            return nn.BatchNorm2d(layer["nout"], layer["eps"])
        case "GlobalPoolingLayer":
            return nn.AdaptiveAvgPool2d(1)
        case "LSTM":
            lstm = nn.LSTM(layer["nin"], layer["nout"], batch_first=True)
            lstm.get_parameter("bias_hh_l0").requires_grad_(False).zero_()  # Deeplearning4j has one bias
            return lstm
        case "DenseLayer" | "OutputLayer" | "RnnOutputLayer":
            return nn.Linear(layer["nin"], layer["nout"])
    return nn.Identity()


def _stored_arrays(module: nn.Module) -> Iterator[Any]:
    """In the order of coefficients.bin."""
    arrays = module.state_dict()
    if isinstance(module, nn.LSTM):
        for name in ("weight_ih_l0", "weight_hh_l0", "bias_ih_l0"):
            input_gate, forget_gate, candidate, output_gate = arrays[name].chunk(4)
            yield from (candidate, forget_gate, output_gate, input_gate)
    else:
        first = ("bias", "weight") if isinstance(module, nn.Conv2d) else ("weight", "bias")
        yield from (arrays[name] for name in (*first, "running_mean", "running_var") if name in arrays)


def _nd4j_buffer(java_type: bytes, values: Any) -> bytes:
    head = struct.pack(">H16sqH", 16, b"MIXED_DATA_TYPES", values.size, len(java_type))
    return head + java_type + bytes(values.tobytes())


class Twin(nn.Module):  # type: ignore[misc]  # PyTorch is not there to lint
    """Gives the loss of a ComputationGraph that ends in a softmax with cross-entropy."""

    def __init__(self, configuration: str) -> None:
        super().__init__()
        self._configuration = configuration
        graph = json.loads(configuration)
        self._steps = []
        self.layers = nn.ModuleDict()
        for name in graph["topologicalOrderStr"][1:]:
            layer = graph["vertices"][name].get("layerConf", {}).get("layer")
            self.layers[name] = _module_for(layer) if layer else nn.Identity()
            has_relu = bool(layer) and "ActivationReLU" in str(layer.get("activationFn"))
            self._steps.append((name, graph["vertexInputs"][name], has_relu))
        self._updater = graph["vertices"]["output"]["layerConf"]["layer"]["iupdater"]

    def forward(self, features: Any, labels: Any) -> Any:
        is_series = features.dim() == 3
        values = {"input": features.mT if is_series else features}
        for name, inputs, has_relu in self._steps:
            layer = self.layers[name]
            x = values[inputs[0]] + values[inputs[1]] if len(inputs) == 2 else values[inputs[0]]
            y = layer(x.flatten(1) if isinstance(layer, nn.Linear) and not is_series else x)
            y = y[0] if isinstance(layer, nn.LSTM) else y
            values[name] = y.relu() if has_relu else y
        logits = values["output"].mT if is_series else values["output"]
        return nn.functional.cross_entropy(logits, labels, reduction="sum") / len(labels)

    def optimizer(self, on_gpu: bool) -> torch.optim.Optimizer:
        trained = [parameter for parameter in self.parameters() if parameter.requires_grad]
        rate = self._updater["learningRate"]
        if _class_name(self._updater) == "Adam":
            return torch.optim.Adam(trained, rate, fused=True, capturable=on_gpu)
        return torch.optim.SGD(trained, rate, self._updater["momentum"], nesterov=True, fused=True)

    def write_zip(self, path: Path) -> None:
        arrays = [array.flatten() for layer in self.layers.values() for array in _stored_arrays(layer)]
        values = torch.cat(arrays).numpy().astype(">f4")
        layout = np.array([1, values.size, 1, 8192, 1, ord("c")], ">i8")
        with zipfile.ZipFile(path, "w") as archive:
            archive.writestr("configuration.json", self._configuration)
            archive.writestr(
                "coefficients.bin", _nd4j_buffer(b"LONG", layout) + _nd4j_buffer(b"FLOAT", values)
            )
