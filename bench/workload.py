"""A PyTorch module with its inputs."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import torch


@dataclass
class Workload:
    module: Any
    inputs: dict[str, Any]
    free_axes: list[int] = field(default_factory=list)  # of every input, left open in the exported file
    is_recurrent: bool = False  # then the GPU's peer is cuDNN


class Formula(torch.nn.Module):  # type: ignore[misc]
    """A function of the inputs and then of weights, which are tensors or modules."""

    def __init__(self, function: Callable[..., Any], *weights: Any) -> None:
        super().__init__()
        self.function = function
        self.names = [f"weight{i}" for i in range(len(weights))]
        for name, weight in zip(self.names, weights, strict=True):
            setattr(self, name, torch.nn.Parameter(weight) if torch.is_tensor(weight) else weight)

    def forward(self, *inputs: Any) -> Any:
        return self.function(*inputs, *[getattr(self, name) for name in self.names])
