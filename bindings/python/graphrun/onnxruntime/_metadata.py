"""What a model declares, and the results that ONNX Runtime gives as something other than numbers."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from graphrun._model import Model
from graphrun.onnxruntime._value import ONNX_TYPES


@dataclass(frozen=True)
class NodeArg:
    """A dimension is a size, a name, or None."""

    name: str
    type: str
    shape: list[int | str | None]


@dataclass(frozen=True)
class ModelMetadata:
    producer_name: str = ""
    graph_name: str = ""
    domain: str = ""
    description: str = ""
    graph_description: str = ""
    version: int = 2**63 - 1  # ONNX Runtime's value for none
    custom_metadata_map: dict[str, str] = field(default_factory=dict)


class Signature:
    def __init__(self, model: Model, fixed_dims: Mapping[str, int]) -> None:
        declared = model.metadata or _declarations_of(model)

        def arguments(key: str) -> list[NodeArg]:
            return [
                NodeArg(
                    value["name"], value["type"], [fixed_dims.get(dim, dim) for dim in value["shape"] or ()]
                )
                for value in declared[key]
            ]

        with_defaults = {name for name, known in model.inputs.items() if known.has_default}
        inputs = arguments("inputs")
        self.inputs = [argument for argument in inputs if argument.name not in with_defaults]
        self.overridable = [argument for argument in inputs if argument.name in with_defaults]
        self.outputs = arguments("outputs")
        self.metadata = ModelMetadata(
            declared.get("producer", ""),
            declared.get("graph_name", ""),
            declared.get("domain", ""),
            declared.get("description", ""),
            declared.get("graph_description", ""),
            ModelMetadata.version if declared.get("version") is None else declared["version"],
            declared.get("properties", {}),
        )
        self.decoders = {
            output.name: _decoder(output.type, model.labels[output.name])
            for output in self.outputs
            if output.name in model.labels and output.type
        }


def _declarations_of(model: Model) -> dict[str, Any]:
    """For a file in another format, which does not give the types of its outputs."""
    return {
        "inputs": [
            {"name": name, "type": f"tensor({ONNX_TYPES[known.dtype][1]})", "shape": known.shape}
            for name, known in model.inputs.items()
        ],
        "outputs": [{"name": name, "type": "", "shape": None} for name in model.outputs],
    }


def _decoder(declared_type: str, labels: tuple[str, ...]) -> Callable[[NDArray[Any]], Any]:
    """From indices to texts, or from the rows of a ZipMap to its dictionaries."""
    if not declared_type.startswith("seq(map("):
        texts = np.array(labels, object)
        return lambda indices: texts[indices.ravel()].reshape(indices.shape)
    keys = labels if declared_type.startswith("seq(map(string") else tuple(map(int, labels))
    return lambda rows: [dict(zip(keys, row, strict=True)) for row in rows.tolist()]
