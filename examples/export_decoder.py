"""Exports a causal language model from Hugging Face to ONNX, with its key-value cache.

Inputs are `input_ids` [batch, new tokens] and `past_0`, `past_1`, ... [batch, heads, earlier tokens, width],
which are the keys and the values of each layer in turn. Outputs are `logits` and `present_0`, ...

Needs: pip install torch "transformers>=5" onnxscript
"""

import argparse
from pathlib import Path
from typing import Any

import torch
from transformers import AutoModelForCausalLM, DynamicCache


class WithFlatCache(torch.nn.Module):  # type: ignore[misc]
    def __init__(self, model: Any) -> None:
        super().__init__()
        self.model = model

    def forward(self, input_ids: torch.Tensor, past: list[torch.Tensor]) -> list[torch.Tensor]:
        cache = DynamicCache()
        for layer in range(len(past) // 2):
            cache.update(past[2 * layer], past[2 * layer + 1], layer)
        result = self.model(input_ids, past_key_values=cache, use_cache=True)
        return [
            result.logits,
            *(x for layer in result.past_key_values.layers for x in (layer.keys, layer.values)),
        ]


def export_decoder(model: Any, path: Path) -> None:
    decoder = WithFlatCache(model).eval()
    with torch.no_grad():
        past = decoder(torch.ones(2, 5, dtype=torch.int64), [])[1:]
    torch.onnx.export(
        decoder,
        (torch.ones(2, 3, dtype=torch.int64), [x.contiguous() for x in past]),
        path,
        input_names=["input_ids", *(f"past_{i}" for i in range(len(past)))],
        output_names=["logits", *(f"present_{i}" for i in range(len(past)))],
        dynamic_shapes=({0: "batch", 1: "new"}, [{0: "batch", 2: "earlier"} for _ in past]),
        verbose=False,
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("name", help="such as distilbert/distilgpt2")
    parser.add_argument("path", type=Path)
    arguments = parser.parse_args()
    export_decoder(AutoModelForCausalLM.from_pretrained(arguments.name, dtype=torch.float32), arguments.path)
