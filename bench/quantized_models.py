"""Makes the files that bench/quantized.py times, with ONNX Runtime's own optimiser and quantisers.

It needs onnxruntime, onnxruntime-genai, torch, transformers and timm.
"""

import argparse
import re
import shutil
import subprocess
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from huggingface_hub import hf_hub_download, snapshot_download

Feed = dict[str, Any]

SMOLLM2 = "HuggingFaceTB/SmolLM2-135M-Instruct"


def text_feed(batch: int, length: int, seed: int = 0) -> Feed:
    lengths = np.linspace(length, length // 2, batch, dtype=np.int64)
    return {
        "input_ids": np.random.default_rng(seed).integers(1000, 20000, (batch, length)),
        "attention_mask": (np.arange(length) < lengths[:, None]).astype(np.int64),
        "token_type_ids": np.zeros((batch, length), np.int64),
    }


def image_feed(batch: int, seed: int = 0) -> Feed:
    coarse = np.random.default_rng(seed).standard_normal((batch, 3, 28, 28), dtype=np.float32)
    return {"image": coarse.repeat(8, axis=2).repeat(8, axis=3)}


def published(repository: str, name: str, path: Path) -> None:
    shutil.copyfile(hf_hub_download(repository, name), path)


def export_resnet18(path: Path) -> None:
    import timm
    import torch

    network = timm.create_model("resnet18.a1_in1k", pretrained=True).eval()
    example = (torch.zeros(1, 3, 224, 224),)
    axes = {"image": {0: "batch"}}
    torch.onnx.export(network, example, path, input_names=["image"], dynamic_axes=axes, dynamo=False)


def save_session(source: Path, path: Path) -> None:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_EXTENDED
    options.optimized_model_filepath = str(path)
    onnxruntime.InferenceSession(source, options, ["CPUExecutionProvider"])


def fuse(source: Path, path: Path, level: int) -> None:
    """The levels O1 to O4 of Optimum."""
    from onnxruntime.transformers.fusion_options import FusionOptions
    from onnxruntime.transformers.optimizer import optimize_model

    fusions = FusionOptions("bert")
    fusions.enable_gelu_approximation = level >= 3
    model = optimize_model(str(source), "bert", 12, 384, fusions, min(level, 2), only_onnxruntime=level == 1)
    if level == 4:
        model.convert_float_to_float16(keep_io_types=True)
    model.save_model_to_file(str(path))


def quantize_dynamic(source: Path, path: Path) -> None:
    import onnx
    from onnxruntime import quantization

    options = {"DefaultTensorType": onnx.TensorProto.FLOAT}
    quantization.quantize_dynamic(source, path, reduce_range=True, extra_options=options)


def in_opset_21(source: Path) -> Any:
    """The first with int4. Given an older model, the quantisers write ops that its opset lacks."""
    import onnx

    return onnx.version_converter.convert_version(onnx.load(source), 21)


def quantize_static(source: Path, path: Path, form: str, feeds: list[Feed], **settings: Any) -> None:
    from onnxruntime import quantization

    class Calibration(quantization.CalibrationDataReader):  # type: ignore[misc]
        def get_next(self) -> Feed | None:
            return feeds.pop() if feeds else None

    quantization.quantize_static(
        in_opset_21(source),
        path,
        Calibration(),
        quantization.QuantFormat[form],
        per_channel=True,
        activation_type=quantization.QuantType.QUInt8,
        **settings,
    )


def quantize_blocks(source: Path, path: Path, form: str = "QOperator", **settings: Any) -> None:
    from onnxruntime.quantization import QuantFormat
    from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer

    quantizer = MatMulNBitsQuantizer(
        in_opset_21(source), block_size=32, quant_format=QuantFormat[form], **settings
    )
    quantizer.process()
    quantizer.model.save_model_to_file(str(path))


def quantize_nf4(source: Path, path: Path) -> None:
    import onnx
    from onnxruntime.quantization.matmul_bnb4_quantizer import MatMulBnb4Quantizer

    quantizer = MatMulBnb4Quantizer(onnx.load(source), MatMulBnb4Quantizer.NF4, 64)
    quantizer.process()
    quantizer.model.save_model_to_file(str(path))


def build_smollm2(precision: str, path: Path) -> None:
    weights = snapshot_download(SMOLLM2, allow_patterns=["*.json", "model.s*"])
    builder = [sys.executable, "-m", "onnxruntime_genai.models.builder", "-e", "cpu", "-p", precision]
    places = ["-i", weights, "-o", str(path.parent), "-c", str(path.parent / "cache")]
    subprocess.run([*builder, *places, "--extra_options", "hf_token=false"], check=True)


def recipes(folder: Path) -> dict[str, Callable[[Path], None]]:
    minilm, fused, resnet = (folder / name / "model.onnx" for name in ["minilm", "minilm-O2", "resnet18"])
    texts = [text_feed(2, 64, seed) for seed in range(1, 5)]
    images = [image_feed(2, seed) for seed in range(1, 5)]
    kokoro = "onnx-community/Kokoro-82M-v1.0-ONNX"
    return {
        "minilm": partial(published, "Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"),
        **{f"minilm-O{level}": partial(fuse, minilm, level=level) for level in range(1, 5)},
        "minilm-int8": partial(published, "Xenova/all-MiniLM-L6-v2", "onnx/model_quantized.onnx"),
        "minilm-int8-fused": partial(quantize_dynamic, fused),
        "minilm-int8-saved": partial(save_session, folder / "minilm-int8/model.onnx"),
        "minilm-qdq": partial(
            quantize_static, minilm, form="QDQ", feeds=texts, op_types_to_quantize=["MatMul", "Gather"]
        ),
        "minilm-int4": partial(quantize_blocks, minilm, is_symmetric=False),
        "minilm-int4-qdq": partial(
            quantize_blocks, minilm, form="QDQ", is_symmetric=True, op_types_to_quantize=("MatMul",)
        ),
        "minilm-int4-table": partial(
            quantize_blocks, minilm, accuracy_level=4, op_types_to_quantize=("MatMul", "Gather")
        ),
        "minilm-nf4": partial(quantize_nf4, minilm),
        "resnet18": export_resnet18,
        "resnet18-saved": partial(save_session, resnet),
        "resnet18-qdq": partial(quantize_static, resnet, form="QDQ", feeds=images.copy()),
        "resnet18-qoperator": partial(quantize_static, resnet, form="QOperator", feeds=images.copy()),
        "smollm2-int4": partial(build_smollm2, "int4"),
        "smollm2": partial(build_smollm2, "fp32"),
        "kokoro-int8": partial(published, kokoro, "onnx/model_quantized.onnx"),
        "kokoro": partial(published, kokoro, "onnx/model.onnx"),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--filter", default="", help="make only the models whose names match this expression")
    arguments = parser.parse_args()
    for name, make in recipes(arguments.folder).items():
        path = arguments.folder / name / "model.onnx"
        if re.search(arguments.filter, name) and not path.exists():
            path.parent.mkdir(parents=True, exist_ok=True)
            make(path)


if __name__ == "__main__":
    main()
