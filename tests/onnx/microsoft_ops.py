"""Compares each form of the com.microsoft ops with ONNX Runtime's CPU provider, which defines them."""

import argparse
import re
import sys
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import ml_dtypes
import numpy as np
import onnx
import onnxruntime
from c_api import DEFAULT_LIBRARY, UNSUPPORTED, Array, GraphrunError, Model

TOLERANCE = 1e-5  # of an output's largest magnitude; requantised codes may differ by one
ROUNDED_TOLERANCE = 2e-2  # where ONNX Runtime rounds activations to 8 bits, and we do so otherwise or not

random = np.random.default_rng(0)


@dataclass
class Case:
    op: str
    inputs: list[Any]  # None where one is left out
    attributes: dict[str, Any] = field(default_factory=dict)
    outputs: str = "y"  # a letter for each, or _ where one is left out
    fed: tuple[int, ...] = (0,)  # the other inputs are initializers
    domain: str = "com.microsoft"
    tolerance: float = TOLERANCE
    refusal: str | None = None  # what its message must name

    def feed(self) -> dict[str, Array]:
        return {f"x{index}": np.asarray(self.inputs[index]) for index in self.fed}

    def model(self) -> bytes:
        helper = onnx.helper
        feed = self.feed()
        names = ["" if value is None else f"x{index}" for index, value in enumerate(self.inputs)]
        outputs = [letter.strip("_") for letter in self.outputs]
        graph = helper.make_graph(
            [helper.make_node(self.op, names, outputs, domain=self.domain, **self.attributes)],
            self.op,
            [
                helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(x.dtype), [None] * x.ndim)
                for name, x in feed.items()
            ],
            [helper.make_empty_tensor_value_info(name) for name in outputs if name],
            [
                onnx.numpy_helper.from_array(np.asarray(value), name)
                for name, value in zip(names, self.inputs, strict=True)
                if name and name not in feed
            ],
        )
        opsets = [helper.make_opsetid("", 21), helper.make_opsetid("com.microsoft", 1)]
        return bytes(helper.make_model(graph, opset_imports=opsets, ir_version=10).SerializeToString())


def floats(*shape: int) -> Array:
    return random.uniform(-1, 1, shape).astype(np.float32)


def scales(*shape: int) -> Array:
    return np.asarray(random.uniform(0.01, 0.02, shape), np.float32)


def codes(dtype: Any, *shape: int) -> Array:
    limits = ml_dtypes.iinfo(dtype)  # type: ignore[no-untyped-call]
    return np.asarray(random.integers(limits.min, limits.max + 1, shape)).astype(dtype)


def weights(*shape: int) -> Array:
    """Of 7 bits, since ONNX Runtime's sums saturate on AVX2."""
    return codes(np.int8, *shape) // 2


def quantized(*shape: int) -> list[Array]:
    return [codes(np.uint8, *shape), scales(), codes(np.uint8)]


def i32(values: Any) -> Array:
    return np.array(values, np.int32)


def layer_cases() -> Iterator[Case]:
    x, vectors = floats(2, 3, 8), [floats(8), floats(8), floats(8)]
    yield Case("SkipLayerNormalization", [x, floats(3, 8), *vectors], outputs="y__s")
    yield Case("SkipLayerNormalization", [x, x, vectors[0]], {"epsilon": 0.1})
    yield Case("SkipSimplifiedLayerNormalization", [x, floats(2, 3, 8), *vectors[:2]], outputs="y__s")
    yield Case("SimplifiedLayerNormalization", [x / 100, vectors[0]], domain="")
    ids, mask = i32([[1, 4, 0], [2, 2, 3]]), i32([[1, 0, 1], [1, 1, 1]])
    tables = [floats(5, 8), floats(4, 8)]
    yield Case(
        "EmbedLayerNormalization", [ids, mask, *tables, floats(2, 8), *vectors[:2], mask], outputs="yms"
    )
    yield Case(
        "EmbedLayerNormalization", [ids, None, *tables, None, *vectors[:2], None, ids % 4], outputs="ym"
    )
    shapes: list[tuple[int, ...]] = [(5, 8), (4, 8), (2, 8), (8,), (8,)]
    stored, steps, zeros = zip(*(quantized(*shape) for shape in shapes), strict=True)
    yield Case("QEmbedLayerNormalization", [ids, mask, *stored, mask, *steps, *zeros], outputs="ym")
    yield Case("Gelu", [x])
    yield Case("BiasGelu", [x, vectors[0]])
    yield Case("FastGelu", [x * 3, vectors[0]])
    yield Case("QuickGelu", [x])
    yield Case("FusedMatMul", [x, floats(2, 5, 8)], {"transB": 1, "alpha": 0.5})
    batches = {"transBatchA": 1, "transBatchB": 1, "transA": 1}
    yield Case("FusedMatMul", [floats(4, 2, 3, 5), floats(4, 2, 3, 6)], batches)
    convolution = [floats(1, 2, 5, 5), floats(3, 2, 3, 3), floats(3)]
    yield Case("FusedConv", [*convolution, floats(1, 3, 3, 3)], {"activation": "Relu"})
    for name in ["Clip", "HardSigmoid"]:
        yield Case("FusedConv", convolution, {"activation": name, "activation_params": [0.1, 0.6]})
    leaky = {"activation": "LeakyRelu", "activation_alpha": 0.3, "transB": 1}
    yield Case("FusedGemm", [floats(3, 8), floats(5, 8), floats(5)], leaky)


def attention_cases() -> Iterator[Case]:
    heads = {"num_heads": 2}
    x, projection = floats(2, 3, 8), [floats(8, 24), floats(24)]
    holes = i32([[1, 0, 1], [1, 1, 0]])
    for mask in [None, i32([2, 3]), i32([3, 3, 1, 0]), holes, holes[:, None].repeat(3, 1)]:
        yield Case("Attention", [x, *projection, mask], heads)
    yield Case(
        "Attention", [x, *projection, None, floats(2, 2, 2, 4, 4)], heads | {"unidirectional": 1}, "yp"
    )
    uneven = heads | {"qkv_hidden_sizes": [4, 4, 16], "scale": 0.3, "mask_filter_value": -1.0}
    yield Case("Attention", [x, *projection, holes, None, floats(1, 2, 3, 3)], uneven)
    yield Case("Attention", [x, *projection], heads | {"do_rotary": 1}, refusal="do_rotary")
    integers = [codes(np.uint8, 2, 3, 8), weights(8, 24), floats(24), scales() / 4, scales(24), holes]
    yield Case("QAttention", [*integers, codes(np.uint8), weights(24) // 8], heads)

    keys, past = [floats(2, 5, 8), floats(2, 5, 8)], [floats(2, 2, 4, 4), floats(2, 2, 4, 4)]
    yield Case("MultiHeadAttention", [x, *keys, floats(24), i32([4, 2]), floats(2, 2, 3, 5)], heads)
    yield Case("MultiHeadAttention", [x, *past], heads)
    yield Case("MultiHeadAttention", [x, x, x, None, None, None, *past], heads | {"unidirectional": 1}, "ykv")
    yield Case("MultiHeadAttention", [x, x, x, *[None] * 5, i32([0])], heads, refusal="past_sequence_length")

    tables = [floats(9, 2), floats(9, 2)]
    positions = np.array([[0, 5, 2], [8, 1, 1]])
    yield Case("RotaryEmbedding", [x, np.array([2]), *tables])
    yield Case("RotaryEmbedding", [floats(2, 2, 3, 4), positions, *tables], {"interleaved": 1})
    yield Case("RotaryEmbedding", [floats(2, 3, 12), positions, *tables], heads | {"rotary_embedding_dim": 4})


def group_query_case(steps: int, room: int, last: list[int], packed: bool = False, **attributes: Any) -> Case:
    batch = len(last)
    new = [floats(batch, steps, 16 * heads) for heads in [4, 2, 2]]
    tables = [floats(12, 8), floats(12, 8)] if attributes.get("do_rotary") else []
    past = [floats(batch, 2, room, 16), floats(batch, 2, room, 16)]
    return Case(
        "GroupQueryAttention",
        [
            *([np.concatenate(new, 2), None, None] if packed else new),
            *past,
            i32(last),
            i32(max(last) + 1),
            *tables,
        ],
        {"num_heads": 4, "kv_num_heads": 2, **attributes},
        "ykv",
        fed=(0, 3, 4, 5),
    )


def cache_cases() -> Iterator[Case]:
    yield group_query_case(5, 0, [4, 4], do_rotary=1)
    yield group_query_case(1, 6, [6], packed=True, do_rotary=1, rotary_interleaved=1)
    yield group_query_case(3, 4, [6], local_window_size=3, softcap=2.0, scale=0.5)
    yield group_query_case(1, 6, [6, 3], do_rotary=1)
    yield group_query_case(1, 9, [4], do_rotary=1)
    sink = group_query_case(1, 2, [2])
    yield Case(sink.op, [*sink.inputs, *[None] * 4, floats(4)], sink.attributes, refusal="head_sink")


def integer_cases() -> Iterator[Case]:
    result = [scales(), codes(np.uint8)]
    for op in ["QLinearAdd", "QLinearMul"]:
        yield Case(op, [*quantized(4, 6), *quantized(6), *result])
    yield Case("QLinearSigmoid", [*quantized(4, 6), scales() / 4, np.uint8(0)])
    yield Case("QLinearLeakyRelu", [*quantized(4, 6), *result], {"alpha": 0.2})
    yield Case(
        "QLinearSoftmax", [*quantized(2, 3, 4), np.float32(1 / 256), np.uint8(0)], {"opset": 11, "axis": 1}
    )
    yield Case("QLinearGlobalAveragePool", [*quantized(1, 3, 4, 5), *result], {"channels_last": 1})
    yield Case("QLinearAveragePool", [*quantized(1, 3, 4, 5), *result], {"kernel_shape": [2, 2]})
    yield Case("QLinearConcat", [*result, *quantized(2, 3), *quantized(2, 4)], {"axis": 1}, fed=(2,))
    yield Case("QLinearWhere", [floats(4, 6) > 0, *quantized(4, 6), *quantized(4, 6), *result])
    filters = [weights(5, 4, 3, 3), scales(5) / 10, np.zeros(5, np.int8)]
    convolution = [*quantized(1, 6, 6, 4), *filters, *result, i32(weights(5))]
    yield Case("QLinearConv", convolution, {"channels_last": 1, "pads": [1, 0, 1, 2]})

    gemm = [*quantized(3, 20), weights(7, 20), scales(7) / 10, weights(7) // 8, i32(weights(7))]
    yield Case("QGemm", gemm, {"transB": 1, "alpha": 0.5})
    yield Case("QGemm", [*gemm, *result], {"transB": 1})
    a, a_scale, a_zero = quantized(2, 3, 20)
    b, b_scale, b_zero = weights(20, 7), scales(7), weights(7) // 8
    yield Case("MatMulIntegerToFloat", [a, b, a_scale, b_scale, a_zero, b_zero, floats(7)])
    yield Case("DynamicQuantizeMatMul", [floats(2, 3, 20), b, b_scale, b_zero, floats(7)])
    lstm = [floats(4, 2, 6), weights(2, 6, 20), weights(2, 5, 20), floats(2, 40), *[None] * 4]
    lstm += [scales(2, 20), np.zeros((2, 20), np.int8), scales(2), np.zeros(2, np.int8)]
    both_ways = {"hidden_size": 5, "direction": "bidirectional"}
    yield Case("DynamicQuantizeLSTM", lstm, both_ways, "yhc", tolerance=ROUNDED_TOLERANCE)
    yield Case("DynamicQuantizeLSTM", [floats(4, 1, 6), *lstm[1:]], both_ways, "yhc")


def block_cases() -> Iterator[Case]:
    x, sizes = floats(2, 3, 72), {"K": 72, "N": 10, "block_size": 32}
    nibbles = [x, codes(np.uint8, 10, 3, 16), scales(30)]
    yield Case("MatMulNBits", [*nibbles, None, None, floats(10)], sizes)
    yield Case("MatMulNBits", [*nibbles, codes(np.uint8, 20)], sizes)
    yield Case("MatMulNBits", [*nibbles, floats(10, 3) + 8], sizes)
    yield Case("MatMulNBits", nibbles, sizes | {"accuracy_level": 4}, tolerance=ROUNDED_TOLERANCE)
    yield Case(
        "MatMulNBits", [x, codes(np.uint8, 10, 3, 32), scales(30), codes(np.uint8, 30)], sizes | {"bits": 8}
    )
    yield Case("MatMulNBits", [*nibbles, None, i32(range(72)) // 32], sizes, refusal="g_idx")
    for kind, depth in [(0, 64), (1, 48), (1, 40)]:
        attributes = {"K": depth, "N": 8, "block_size": 32, "quant_type": kind}
        yield Case(
            "MatMulBnb4", [floats(3, depth), codes(np.uint8, 4 * depth), scales(depth // 4)], attributes
        )

    rows, blocks = np.array([[3, -1], [0, 77]]), {"block_size": 32}
    for data, zeros, bits in [
        (codes(np.uint8, 100, 48), None, 4),
        (codes(np.uint8, 100, 48), codes(np.uint8, 100, 2), 4),
        (codes(np.uint8, 100, 96), None, 8),
        (codes(ml_dtypes.uint4, 100, 96), None, 4),
        (codes(ml_dtypes.int4, 100, 95), codes(ml_dtypes.int4, 100, 3), 4),
    ]:
        yield Case(
            "GatherBlockQuantized", [data, rows, scales(100, 3), zeros], blocks | {"bits": bits}, fed=(1,)
        )
    four_bits = [codes(ml_dtypes.int4, 5, 3), scales(3), codes(ml_dtypes.int4, 3)]
    yield Case("DequantizeLinear", four_bits, fed=(1,), domain="")
    yield Case("Relu", four_bits[:1], fed=(), domain="", refusal="4 bits")


def difference(actual: Array, expected: Array, tolerance: float) -> str | None:
    if actual.shape != expected.shape or actual.dtype != expected.dtype:
        return f"{actual.dtype}{actual.shape}, not {expected.dtype}{expected.shape}"
    error = np.abs(actual.astype(np.float64) - expected).max()
    allowed = 1 if expected.dtype.itemsize == 1 else tolerance * np.abs(expected).max()
    return None if error <= allowed else f"off by {error:.3g}, with {allowed:.3g} allowed"


def fault_of(case: Case, library: Path, device: str) -> str | None:
    try:
        with Model(library, case.model(), device) as model:
            actual = model.run(case.feed())
    except GraphrunError as error:
        is_due = case.refusal and error.kind == UNSUPPORTED and case.refusal in str(error)
        return None if is_due else str(error)
    if case.refusal:
        return "it was not refused"
    expected = onnxruntime.InferenceSession(case.model(), providers=["CPUExecutionProvider"]).run(
        None, case.feed()
    )
    differences = [difference(*pair, case.tolerance) for pair in zip(actual, expected, strict=True)]
    return "; ".join(f"output {index} is {text}" for index, text in enumerate(differences) if text) or None


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--library", type=Path, default=DEFAULT_LIBRARY, help="the path of libgraphrun.so")
    parser.add_argument("--filter", default="", help="run only the ops whose names match this expression")
    arguments = parser.parse_args()
    onnxruntime.set_default_logger_severity(3)

    cases = [*layer_cases(), *attention_cases(), *cache_cases(), *integer_cases(), *block_cases()]
    chosen = [(number, case) for number, case in enumerate(cases) if re.search(arguments.filter, case.op)]
    failures = 0
    for number, case in chosen:
        if fault := fault_of(case, arguments.library, arguments.device):
            failures += 1
            print(f"FAILED case {number}, {case.op}: {fault}", flush=True)
    print(f"{len(chosen) - failures} of {len(chosen)} cases agree with ONNX Runtime on {arguments.device}")
    return 1 if failures or not chosen else 0


if __name__ == "__main__":
    sys.exit(main())
