"""The single layers of bench/layers.py, each in ONNX's text form and as PyTorch's own call."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import torch
from torch.nn import functional

F16, F32 = torch.float16, torch.float32


@dataclass
class Layer:
    nodes: str  # they give y, and perhaps z
    inputs: dict[str, Any]
    peer: Callable[..., Any]  # of the inputs and then the weights
    weights: dict[str, Any] = field(default_factory=dict)
    checks_indices: bool = False  # then a run waits for the GPU, and cannot be captured


def noise(*shape: int, dtype: Any = F16) -> Any:
    return torch.randn(*shape, device="cuda").to(dtype)


def integers(*values: int) -> Any:
    return torch.tensor(values)


def attention(
    batch: int,
    heads: int,
    queries: int,
    keys: int,
    width: int,
    *,
    groups: int = 0,
    mask: str = "",
    dtype: Any = F16,
) -> Layer:
    inputs = {"q": noise(batch, heads, queries, width, dtype=dtype)}
    inputs |= {name: noise(batch, groups or heads, keys, width, dtype=dtype) for name in "kv"}
    if mask == "fed":
        hidden = torch.full((1, 1, queries, keys), torch.finfo(dtype).min, device="cuda", dtype=dtype)
        inputs["mask"] = hidden.triu(1)
    nodes = f"y = Attention<is_causal = {int(mask == 'causal')}>({', '.join(inputs)})"
    peer = partial(functional.scaled_dot_product_attention, is_causal=mask == "causal", enable_gqa=groups > 0)
    return Layer(nodes, inputs, peer)


def channels_last(nodes: str, x: Any, peer: Callable[..., Any], weights: dict[str, Any]) -> Layer:
    """`nodes` take `image` to `result`, as they would between two convolutions."""
    first, last = [0, x.dim() - 1, *range(1, x.dim() - 1)], [0, *range(2, x.dim()), 1]
    return Layer(
        f"image = Transpose<perm = {first}>(x) {nodes} y = Transpose<perm = {last}>(result)",
        {"x": x},
        lambda x, *rest: peer(x.permute(first), *rest).permute(last),
        weights,
    )


def depthwise(shape: tuple[int, ...], taps: int, stride: int = 1, dtype: Any = F16) -> Layer:
    channels, axes = shape[-1], len(shape) - 2
    settings = f"group = {channels}, pads = {[taps // 2] * 2 * axes}, strides = {[stride] * axes}"
    convolve = functional.conv2d if axes == 2 else functional.conv1d
    return channels_last(
        f"result = Conv<{settings}>(image, w, b)",
        noise(*shape, dtype=dtype),
        partial(convolve, stride=stride, padding=taps // 2, groups=channels),
        {"w": noise(channels, 1, *[taps] * axes, dtype=dtype), "b": noise(channels, dtype=dtype)},
    )


def pool(*shape: int) -> Layer:
    peer = partial(functional.adaptive_avg_pool2d, output_size=1)
    return channels_last("result = GlobalAveragePool(image)", noise(*shape), peer, {})


def group_norm(*shape: int) -> Layer:
    return channels_last(
        "result = GroupNormalization<num_groups = 32>(image, gain, bias)",
        noise(*shape),
        lambda x, gain, bias: functional.group_norm(x, 32, gain, bias),
        {"gain": noise(shape[-1]), "bias": noise(shape[-1])},
    )


def column_sums(rows: int, columns: int) -> Layer:
    x = noise(rows, columns, dtype=F32)
    return Layer(
        "y = ReduceSum<keepdims = 0>(x, axes)", {"x": x}, lambda x, _: x.sum(0), {"axes": integers(0)}
    )


def running_sum(rows: int, columns: int, axis: int) -> Layer:
    x = noise(rows, columns, dtype=F32)
    return Layer("y = CumSum(x, axis)", {"x": x}, lambda x, _: x.cumsum(axis), {"axis": torch.tensor(axis)})


def top_k(rows: int, length: int, k: int) -> Layer:
    x = torch.rand(rows, length, device="cuda").argsort().float()  # no ties, whose order PyTorch leaves open
    peer = (lambda x, _: x.topk(k)) if k < length else (lambda x, _: x.sort(descending=True))
    return Layer("y, z = TopK(x, k)", {"x": x}, peer, {"k": integers(k)})


def scatter_add(rows: int, columns: int, updates: int) -> Layer:
    inputs = {
        "x": noise(rows, columns, dtype=F32),
        "indices": torch.randint(rows, (updates, 1), device="cuda"),
        "updates": noise(updates, columns, dtype=F32),
    }
    nodes = 'y = ScatterND<reduction = "add">(x, indices, updates)'
    return Layer(nodes, inputs, lambda x, at, updates: x.index_add(0, at[:, 0], updates), checks_indices=True)


def matrix_vector(rows: int, narrow: int, wide: int, count: int) -> Layer:
    """A chain of matrices that together do not fit the cache, as in decoding."""
    sizes = [(wide, narrow) if i % 2 == 0 else (narrow, wide) for i in range(count)]
    weights = {f"w{i}": noise(*size) * size[1] ** -0.5 for i, size in enumerate(sizes)}
    values = ["x", *(f"h{i}" for i in range(1, count)), "y"]
    nodes = " ".join(f"{values[i + 1]} = Gemm<transB = 1>({values[i]}, w{i})" for i in range(count))

    def peer(x: Any, *matrices: Any) -> Any:
        for matrix in matrices:
            x = functional.linear(x, matrix)
        return x

    return Layer(nodes, {"x": noise(rows, narrow)}, peer, weights)


def all_layers() -> Iterator[tuple[str, Callable[[], Layer]]]:
    """A name says the sizes; floats are f16 in attention, convolutions, pooling, norms and products."""
    for batch, heads, length, width, mask in [
        (1, 12, 128, 64, ""),
        (32, 12, 128, 64, ""),
        (8, 16, 512, 64, ""),
        (1, 32, 4096, 64, "causal"),
        (1, 32, 4096, 64, "fed"),
        (1, 32, 4096, 128, ""),
        (1, 16, 16384, 128, "causal"),
        (2, 8, 4096, 40, ""),
        (1, 8, 4096, 256, "causal"),
    ]:
        name = f"attention {batch}x{heads}x{length}x{width} {mask}".strip()
        yield name, partial(attention, batch, heads, length, length, width, mask=mask)
    for batch, length in [(1, 128), (8, 1500)]:
        yield (
            f"attention {batch}x12x{length}x64 f32",
            partial(attention, batch, 12, length, length, 64, dtype=F32),
        )
    for batch, keys, width in [(1, 512, 64), (1, 8192, 64), (1, 32768, 128), (16, 4096, 128)]:
        yield f"decoding {batch}x32/8x{keys}x{width}", partial(attention, batch, 32, 1, keys, width, groups=8)

    def sized(kind: str, shape: tuple[int, ...]) -> str:
        return f"{kind} {'x'.join(map(str, shape))}"

    for image, taps, stride in [
        ((32, 56, 56, 96), 7, 1),
        ((32, 14, 14, 384), 7, 1),
        ((32, 112, 112, 32), 3, 1),
        ((32, 56, 56, 144), 5, 2),
        ((1, 28, 28, 192), 3, 1),
        ((16, 1000, 512), 31, 1),
    ]:
        yield f"{sized('depthwise', image)} taps {taps}/{stride}", partial(depthwise, image, taps, stride)
    for shape in [(32, 112, 112, 32), (32, 28, 28, 240), (32, 7, 7, 1280)]:
        yield sized("pool", shape), partial(pool, *shape)
    for shape in [(2, 64, 64, 320), (2, 16, 16, 1280), (1, 256, 256, 256)]:
        yield sized("group norm", shape), partial(group_norm, *shape)
    for matrix in [(8192, 4096), (50000, 300)]:
        yield sized("column sums", matrix), partial(column_sums, *matrix)
    for rows, columns, axis in [(1, 1 << 24, 1), (4096, 4096, 1), (65536, 256, 0)]:
        yield f"cumsum {rows}x{columns} axis {axis}", partial(running_sum, rows, columns, axis)
    for rows, length, k in [(1, 128256, 50), (64, 128256, 50), (1, 1000000, 100), (1, 10000000, 100)]:
        yield f"top-{k} {rows}x{length}", partial(top_k, rows, length, k)
    for rows, length in [(8192, 1000), (64, 50000), (1, 4000000)]:
        yield f"sort {rows}x{length}", partial(top_k, rows, length, length)
    for rows, columns, updates in [(1000000, 1, 4000000), (100, 1, 4000000), (100000, 128, 1000000)]:
        yield f"scatter-add {updates} to {rows}x{columns}", partial(scatter_add, rows, columns, updates)
    for rows, narrow, wide, count in [(1, 2048, 2048, 16), (1, 2048, 8192, 4), (4, 4096, 11008, 2)]:
        name = f"matrix-vector {rows} by {count} of {narrow}x{wide}"
        yield name, partial(matrix_vector, rows, narrow, wide, count)
