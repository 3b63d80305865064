"""Times quantised models beside the same ones in f16, with `graphrun bench`. It needs only onnx and NumPy.

The weights are random, and the graphs have the forms that ONNX Runtime's tools write.
"""

import argparse
import json
import re
import subprocess
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from reporting import markdown_table

MICROSOFT = "com.microsoft"
CACHE_LENGTH = 256


class Writer:
    """Builds one model and its inputs. Large weights go into a file beside it."""

    def __init__(self, folder: Path, quantized: bool) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self.folder, self.quantized = folder, quantized
        self.random = np.random.default_rng(0)
        self.nodes: list[onnx.NodeProto] = []
        self.tensors: list[onnx.TensorProto] = []
        self.feed: dict[str, Any] = {}
        self.data = (folder / "weights").open("wb")

    def input(self, value: Any) -> str:
        self.feed[f"input{len(self.feed)}"] = value
        return f"input{len(self.feed) - 1}"

    def constant(self, value: Any, dtype: Any = None) -> str:
        array, name = np.asarray(value, dtype), f"constant{len(self.tensors)}"
        if array.size < 4096:
            self.tensors.append(onnx.numpy_helper.from_array(array, name))
            return name
        element = onnx.helper.np_dtype_to_tensor_dtype(array.dtype)
        tensor = onnx.TensorProto(name=name, dims=array.shape, data_type=element, data_location="EXTERNAL")
        tensor.external_data.add(key="location", value="weights")
        tensor.external_data.add(key="offset", value=str(self.data.tell()))
        array.tofile(self.data)
        self.tensors.append(tensor)
        return name

    def halves(self, *shape: int, size: float = 1) -> Any:
        return np.resize(self.random.uniform(-size, size, 1_000_003).astype(np.float16), shape)

    def codes(self, dtype: Any, *shape: int) -> str:
        return self.constant(np.resize(np.frombuffer(self.random.bytes(1_000_003), dtype), shape))

    def many(self, op: str, inputs: list[str], outputs: str, **attributes: Any) -> list[str]:
        names = [f"{letter}{len(self.nodes)}" if letter != "_" else "" for letter in outputs]
        self.nodes.append(onnx.helper.make_node(op, inputs, names, **attributes))
        return [name for name in names if name]

    def op(self, op: str, *inputs: str, **attributes: Any) -> str:
        return self.many(op, list(inputs), "y", **attributes)[0]

    def rounded(self, x: str, zero: int) -> str:
        """A quantise-dequantise pair."""
        if not self.quantized:
            return x
        parameters = self.constant(0.05, np.float16), self.constant(zero, np.uint8)
        return self.op("DequantizeLinear", self.op("QuantizeLinear", x, *parameters), *parameters)

    def weights(self, shape: tuple[int, ...], axis: int) -> str:
        size = (shape[axis] / np.prod(shape)) ** 0.5
        if not self.quantized:
            return self.constant(self.halves(*shape, size=size))
        scales = self.constant(self.halves(shape[axis], size=size / 1000) + size / 128, np.float16)
        return self.op("DequantizeLinear", self.codes(np.int8, *shape), scales, axis=axis)

    def save(self, outputs: list[str]) -> None:
        helper = onnx.helper
        inputs = [
            helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(x.dtype), x.shape)
            for name, x in self.feed.items()
        ]
        results = [helper.make_empty_tensor_value_info(name) for name in outputs]
        graph = helper.make_graph(self.nodes, self.folder.name, inputs, results, self.tensors)
        opsets = [helper.make_opsetid("", 21), helper.make_opsetid(MICROSOFT, 1)]
        (self.folder / "model.onnx").write_bytes(
            helper.make_model(graph, opset_imports=opsets).SerializeToString()
        )
        np.savez(self.folder / "inputs.npz", **self.feed)
        self.data.close()


def llama_step(w: Writer, layers: int = 16, width: int = 2048, vocabulary: int = 128256) -> list[str]:
    """One token of Llama 3.2 1B, from its embedding on."""

    def dense(x: str, depth: int, columns: int) -> str:
        if not w.quantized:
            return w.op("MatMul", x, w.weights((depth, columns), 1))
        packed = w.codes(np.uint8, columns, depth // 32, 16)
        scales = w.constant(w.halves(columns * depth // 32, size=depth**-0.5 / 4))
        return w.op("MatMulNBits", x, packed, scales, domain=MICROSOFT, K=depth, N=columns, block_size=32)

    def add_and_norm(x: str, stream: str) -> list[str]:
        inputs = [x, stream, w.constant(w.halves(width))]
        return w.many("SkipSimplifiedLayerNormalization", inputs, "y__s", domain=MICROSOFT, epsilon=1e-5)

    heads = {"num_heads": width // 64, "kv_num_heads": 8, "do_rotary": 1}
    lengths = [w.constant([CACHE_LENGTH], np.int32), w.constant(CACHE_LENGTH + 1, np.int32)]
    tables = [w.constant(w.halves(CACHE_LENGTH + 1, 32)) for _ in range(2)]
    x = stream = w.input(w.halves(1, 1, width))
    caches = []
    for _ in range(layers):
        x, stream = add_and_norm(x, stream)
        past = [w.input(w.halves(1, 8, CACHE_LENGTH, 64)) for _ in range(2)]
        inputs = [dense(x, width, width + 1024), "", "", *past, *lengths, *tables]
        x, *present = w.many("GroupQueryAttention", inputs, "ykv", domain=MICROSOFT, **heads)
        caches += present
        x, stream = add_and_norm(dense(x, width, width), stream)
        gate, up = dense(x, width, 4 * width), dense(x, width, 4 * width)
        x = dense(w.op("Mul", w.op("Mul", gate, w.op("Sigmoid", gate)), up), 4 * width, width)
    return [dense(add_and_norm(x, stream)[0], width, vocabulary), *caches]


def bert(w: Writer, layers: int = 12, batch: int = 32) -> list[str]:
    """BERT-base on 128 tokens, from the embeddings on."""

    def dense(x: str, depth: int, columns: int) -> str:
        product = w.op("MatMul", w.rounded(x, 128), w.weights((depth, columns), 1))
        return w.op("Add", product, w.constant(w.halves(columns)))

    def add_and_norm(x: str, skip: str) -> str:
        return w.op(
            "SkipLayerNormalization",
            x,
            skip,
            *(w.constant(w.halves(768)) for _ in range(2)),
            domain=MICROSOFT,
        )

    x = w.input(w.halves(batch, 128, 768))
    for _ in range(layers):
        projections = w.many("Split", [dense(x, 768, 2304)], "qkv", axis=2, num_outputs=3)
        x = add_and_norm(
            dense(w.op("MultiHeadAttention", *projections, domain=MICROSOFT, num_heads=12), 768, 768), x
        )
        x = add_and_norm(dense(w.op("Gelu", dense(x, 768, 3072)), 3072, 768), x)
    return [x]


def resnet50(w: Writer, batch: int = 32) -> list[str]:
    def conv(x: str, channels: int, filters: int, size: int, stride: int = 1) -> str:
        operands = x, w.weights((filters, channels, size, size), 0), w.constant(w.halves(filters, size=0.1))
        return w.op("Conv", *operands, strides=[stride] * 2, pads=[size // 2] * 4)

    def relu(x: str) -> str:
        return w.rounded(w.op("Relu", x), 0)

    x = relu(conv(w.rounded(w.input(w.halves(batch, 3, 224, 224)), 128), 3, 64, 7, 2))
    x, channels = w.rounded(w.op("MaxPool", x, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4), 0), 64
    for stage, blocks in enumerate([3, 4, 6, 3]):
        for block in range(blocks):
            narrow, stride = 64 << stage, 2 if stage > 0 and block == 0 else 1
            skip = x if block > 0 else w.rounded(conv(x, channels, 4 * narrow, 1, stride), 128)
            x = relu(conv(relu(conv(x, channels, narrow, 1)), narrow, narrow, 3, stride))
            x, channels = relu(w.op("Add", w.rounded(conv(x, narrow, 4 * narrow, 1), 128), skip)), 4 * narrow
    features = w.op("Flatten", w.op("GlobalAveragePool", x))
    return [w.op("MatMul", w.rounded(features, 0), w.weights((channels, 1000), 1))]


WORKLOADS: dict[str, Callable[[Writer], list[str]]] = {
    "llama-1b-int4": llama_step,
    "llama-3072-wide-int4": partial(llama_step, layers=4, width=3072, vocabulary=32000),
    "bert-base-int8": bert,
    "resnet50-int8": resnet50,
}


def bench(arguments: argparse.Namespace, folder: Path, *options: str) -> Any:
    files = [str(folder / "model.onnx"), "--inputs", str(folder / "inputs.npz")]
    command = [arguments.graphrun, "bench", *files, "--device", arguments.device, "--json", *options]
    return json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)


def prepare(arguments: argparse.Namespace, name: str, quantized: bool) -> Path:
    """Writes the model, and fills the cache of compiled kernels."""
    folder: Path = arguments.folder / (name if quantized else f"{name}-as-f16")
    writer = Writer(folder, quantized)
    writer.save(WORKLOADS[name](writer))
    bench(arguments, folder, "--runs", "1")
    return folder


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="for the models")
    parser.add_argument("--graphrun", default="graphrun", help="the command")
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--filter", default="", help="run only the models whose names match this expression")
    arguments = parser.parse_args()
    names = [name for name in WORKLOADS if re.search(arguments.filter, name)]
    with ProcessPoolExecutor() as pool:
        folders = {
            name: [pool.submit(prepare, arguments, name, kind) for kind in (False, True)] for name in names
        }
    rows = []
    for name, pair in folders.items():
        f16, quantized = (
            bench(arguments, folder.result(), "--runs", "200")["p50_us"] / 1000 for folder in pair
        )
        rows.append([name, f"{f16:.3f}", f"{quantized:.3f}", f"{f16 / quantized:.2f}"])
    print(markdown_table(["Model", "f16, ms", "Quantised, ms", "Speed-up"], rows))


if __name__ == "__main__":
    main()
