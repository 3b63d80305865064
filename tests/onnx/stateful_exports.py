"""Makes the files of stateful_models.py with Optimum, as most decoders on Hugging Face were made."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
import transformers
from optimum.exporters.onnx import onnx_export_from_model

VOCABULARY = {"vocab_size": 300, "pad_token_id": 0, "bos_token_id": 1, "eos_token_id": 2}


@dataclass(frozen=True)
class Recipe:
    kind: Any
    task: str
    trained: str
    small: dict[str, Any]  # weights are large enough that attention tells the positions apart


RECIPES = {
    "gpt2": Recipe(
        transformers.GPT2LMHeadModel,
        "text-generation",
        "openai-community/gpt2",
        {"n_layer": 2, "n_embd": 128, "n_head": 2, "initializer_range": 0.1},
    ),
    "smollm2": Recipe(
        transformers.LlamaForCausalLM,
        "text-generation",
        "HuggingFaceTB/SmolLM2-135M-Instruct",
        {
            "num_hidden_layers": 2,
            "hidden_size": 192,
            "intermediate_size": 128,
            "num_attention_heads": 3,
            "num_key_value_heads": 1,
            "initializer_range": 0.1,
        },
    ),
    "t5": Recipe(
        transformers.T5ForConditionalGeneration,
        "text2text-generation",
        "google-t5/t5-small",
        {"num_layers": 2, "d_model": 64, "d_ff": 128, "num_heads": 2, "decoder_start_token_id": 0},
    ),
    "whisper": Recipe(
        transformers.WhisperForConditionalGeneration,
        "automatic-speech-recognition",
        "openai/whisper-tiny",
        {
            "d_model": 128,
            "encoder_layers": 1,
            "decoder_layers": 2,
            "encoder_attention_heads": 2,
            "decoder_attention_heads": 2,
            "encoder_ffn_dim": 64,
            "decoder_ffn_dim": 64,
            "max_target_positions": 1024,
            "decoder_start_token_id": 1,
            "init_std": 0.1,
        },
    ),
}


def export(name: str, weights: str, folder: Path) -> None:
    recipe = RECIPES[name]
    torch.manual_seed(0)
    if weights == "trained":
        model = recipe.kind.from_pretrained(recipe.trained, dtype=torch.float32)
    else:
        model = recipe.kind(recipe.kind.config_class(**VOCABULARY, **recipe.small))
    onnx_export_from_model(model.eval(), folder, task=f"{recipe.task}-with-past", do_validation=False)
