"""Makes the ONNX files of real_models.py, from trained weights on Hugging Face or from random ones."""

import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
import transformers

sys.path.append(str(Path(__file__).resolve().parents[2] / "examples"))
from export_decoder import export_decoder

Axes = dict[int, str]

BATCH: Axes = {0: "batch"}
TOKENS: Axes = {0: "batch", 1: "tokens"}
IMAGES: Axes = {0: "batch", 2: "height", 3: "width"}

WHISPER_TINY = {
    "d_model": 384,
    "encoder_layers": 4,
    "decoder_layers": 4,
    "encoder_attention_heads": 6,
    "decoder_attention_heads": 6,
}


class ByPosition(torch.nn.Module):  # type: ignore[misc]
    """Takes named inputs by position, and gives only the first output."""

    def __init__(self, model: Any, names: list[str]) -> None:
        super().__init__()
        self.model = model
        self.names = names

    def forward(self, inputs: list[torch.Tensor]) -> Any:
        return self.model(**dict(zip(self.names, inputs, strict=True)))[0]


def export(
    model: Any, inputs: dict[str, tuple[torch.Tensor, Axes]], path: Path, traced: bool = False
) -> None:
    """With PyTorch's default exporter, or with its older, tracing one."""
    axes = {name: dynamic for name, (_, dynamic) in inputs.items()}
    options: dict[str, Any] = (
        {"dynamo": False, "dynamic_axes": axes} if traced else {"dynamic_shapes": (list(axes.values()),)}
    )
    examples = [example for example, _ in inputs.values()]
    module = ByPosition(model, list(inputs)).eval()
    torch.onnx.export(
        module, (examples,), path, input_names=list(inputs), output_names=["y"], verbose=False, **options
    )


def build(kind: Any, name: str | None, **config: Any) -> Any:
    """The trained model of that name, or without one a random model of this configuration."""
    torch.manual_seed(0)
    return kind.from_pretrained(name) if name else kind(kind.config_class(**config))


def tokens() -> tuple[torch.Tensor, Axes]:
    return torch.ones(2, 9, dtype=torch.int64), TOKENS


def export_bert(name: str | None, path: Path, **config: int) -> None:
    inputs = {"input_ids": tokens(), "attention_mask": tokens(), "token_type_ids": tokens()}
    export(build(transformers.BertModel, name, **config), inputs, path)


def export_minilm(name: str | None, path: Path) -> None:
    export_bert(name, path, hidden_size=384, num_hidden_layers=6, intermediate_size=1536)


def export_gpt2(name: str | None, path: Path) -> None:
    export_decoder(build(transformers.GPT2LMHeadModel, name, n_layer=6), path)


def export_llama(name: str | None, path: Path) -> None:
    sizes = {
        "hidden_size": 512,
        "intermediate_size": 1408,
        "num_attention_heads": 8,
        "num_key_value_heads": 2,
    }
    export_decoder(build(transformers.LlamaForCausalLM, name, num_hidden_layers=4, **sizes), path)


def export_resnet(name: str | None, path: Path) -> None:
    model = build(transformers.ResNetForImageClassification, name, num_labels=1000)
    export(model, {"pixel_values": (torch.zeros(2, 3, 224, 224), IMAGES)}, path, traced=True)


def export_mobilenet(name: str | None, path: Path) -> None:
    model = build(transformers.MobileNetV2ForImageClassification, name, num_labels=1000, tf_padding=False)
    for module in model.modules():
        if not name and isinstance(module, torch.nn.Conv2d):
            torch.nn.init.kaiming_normal_(module.weight)  # the default would let the signal die out
    export(model, {"pixel_values": (torch.zeros(2, 3, 224, 224), IMAGES)}, path, traced=True)


def export_vit(name: str | None, path: Path) -> None:
    model = build(transformers.ViTForImageClassification, name, num_labels=1000)
    export(model, {"pixel_values": (torch.zeros(2, 3, 224, 224), BATCH)}, path, traced=True)


def export_whisper_encoder(name: str | None, path: Path) -> None:
    model = build(transformers.WhisperModel, name, **WHISPER_TINY)
    export(model.encoder, {"input_features": (torch.zeros(2, 80, 3000), BATCH)}, path)


def export_whisper_decoder(name: str | None, path: Path) -> None:
    model = build(transformers.WhisperModel, name, **WHISPER_TINY)
    inputs = {"input_ids": tokens(), "encoder_hidden_states": (torch.zeros(2, 1500, 384), BATCH)}
    export(model.decoder, inputs, path)


def export_vits(name: str | None, path: Path) -> None:
    """The architecture of the piper voices."""
    model = build(
        transformers.VitsModel, name, noise_scale=0.0, noise_scale_duration=0.0, upsample_initial_channel=256
    )
    export(model, {"input_ids": (torch.ones(1, 9, dtype=torch.int64), {1: "tokens"})}, path, traced=True)


EXPORTS: dict[str, Callable[[str | None, Path], None]] = {
    "minilm": export_minilm,
    "bert": export_bert,
    "gpt2": export_gpt2,
    "llama": export_llama,
    "resnet50": export_resnet,
    "mobilenet": export_mobilenet,
    "vit": export_vit,
    "whisper_encoder": export_whisper_encoder,
    "whisper_decoder": export_whisper_decoder,
    "vits": export_vits,
}
