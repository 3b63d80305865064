"""More kinds of layer, in ONNX's own channels-first order, and the usual kinds at odd and extreme sizes."""

from collections.abc import Callable
from functools import partial
from typing import Any

import layer_cases as cases
import torch
from layer_cases import F32, Cases, Layer, integers, noise
from torch.nn import functional

Shape = tuple[int, ...]


def of_one(node: str, x: Any, peer: Callable[[Any], Any], **weights: Any) -> Layer:
    return Layer(f"y = {node}", {"x": x}, lambda x, *_: peer(x), weights)


def attention(queries: Shape, keys: int, groups: int = 0, mask: str = "", dtype: Any = None) -> Layer:
    batch, heads, count, width = queries
    return cases.attention(batch, heads, count, keys, width, groups=groups, mask=mask, dtype=dtype)


def dense(rows: int, depth: int, columns: int) -> Layer:
    w, b = noise(columns, depth) * depth**-0.5, noise(columns)
    node = "Gemm<transB = 1>(x, w, b)"
    return of_one(node, noise(rows, depth), lambda x: functional.linear(x, w, b), w=w, b=b)


def convolution(shape: Shape, filters: int, taps: int, stride: int = 1, groups: int = 1) -> Layer:
    axes = len(shape) - 2
    w, b = noise(filters, shape[1] // groups, *[taps] * axes) / 10, noise(filters)
    node = f"Conv<pads = {[taps // 2] * 2 * axes}, strides = {[stride] * axes}, group = {groups}>(x, w, b)"
    peer = partial(getattr(functional, f"conv{axes}d"), stride=stride, padding=taps // 2, groups=groups)
    return of_one(node, noise(*shape), lambda x: peer(x, w, b), w=w, b=b)


def transposed_convolution(shape: Shape, filters: int, taps: int, stride: int) -> Layer:
    axes, pad = len(shape) - 2, (taps - stride + 1) // 2
    w = noise(shape[1], filters, *[taps] * axes) / 10
    node = f"ConvTranspose<pads = {[pad] * 2 * axes}, strides = {[stride] * axes}>(x, w)"
    peer = getattr(functional, f"conv_transpose{axes}d")
    return of_one(node, noise(*shape), lambda x: peer(x, w, None, stride, pad), w=w)


def average_pool(shape: Shape, taps: int, stride: int) -> Layer:
    axes = len(shape) - 2
    node = f"AveragePool<kernel_shape = {[taps] * axes}, strides = {[stride] * axes}>(x)"
    return of_one(node, noise(*shape), lambda x: getattr(functional, f"avg_pool{axes}d")(x, taps, stride))


def group_norm(shape: Shape, groups: int) -> Layer:
    gain, bias = noise(shape[1]), noise(shape[1])
    node = f"GroupNormalization<num_groups = {groups}>(x, gain, bias)"
    peer = partial(functional.group_norm, num_groups=groups, weight=gain, bias=bias)
    return of_one(node, noise(*shape), peer, gain=gain, bias=bias)


def softmax(shape: Shape, axis: int = -1) -> Layer:
    return of_one(f"Softmax<axis = {axis}>(x)", noise(*shape), lambda x: x.softmax(axis))


def log_softmax(*shape: int) -> Layer:
    return of_one("LogSoftmax(x)", noise(*shape), lambda x: x.log_softmax(-1))


def argmax(shape: Shape, axis: int = -1) -> Layer:
    node = f"ArgMax<axis = {axis}, keepdims = 0>(x)"
    return of_one(node, noise(*shape, dtype=F32), lambda x: x.argmax(axis))


def sums(shape: Shape, *axes: int) -> Layer:
    x = noise(*shape, dtype=F32)
    return of_one("ReduceSum(x, axes)", x, lambda x: x.sum(axes, keepdim=True), axes=integers(*axes))


def resize(shape: Shape, mode: str, scale: float) -> Layer:
    peer = partial(functional.interpolate, scale_factor=scale, mode=f"bi{mode}")
    scales = torch.tensor([1.0, 1.0, scale, scale])
    return of_one(f'Resize<mode = "{mode}">(x, , scales)', noise(*shape), peer, scales=scales)


def transpose(shape: Shape, *order: int) -> Layer:
    node = f"Transpose<perm = {list(order)}>(x)"
    return of_one(node, noise(*shape), lambda x: x.permute(order).contiguous())


def pad(shape: Shape, mode: str) -> Layer:
    peer = partial(functional.pad, pad=[3] * 4, mode="replicate" if mode == "edge" else mode)
    return of_one(f'Pad<mode = "{mode}">(x, pads)', noise(*shape), peer, pads=integers(*[0, 0, 3, 3] * 2))


def concat(*shape: int) -> Layer:
    inputs = {"a": noise(*shape), "b": noise(*shape)}
    return Layer("y = Concat<axis = 1>(a, b)", inputs, lambda *pieces: torch.cat(pieces, 1))


def bias(*shape: int) -> Layer:
    return Layer("y = Add(x, b)", {"x": noise(*shape), "b": noise(shape[1], 1, 1)}, torch.add)


def embedding(rows: int, width: int, count: int) -> Layer:
    inputs, weights = {"ids": torch.randint(rows, (count,))}, {"table": noise(rows, width)}
    return Layer("y = Gather(table, ids)", inputs, functional.embedding, weights, checks_indices=True)


def scatter_in_rows(rows: int, length: int, count: int) -> Layer:
    places = torch.rand(rows, length).argsort()[:, :count].contiguous()
    inputs = {"x": noise(rows, length), "places": places, "updates": noise(rows, count)}
    nodes = "y = ScatterElements<axis = 1>(x, places, updates)"
    return Layer(nodes, inputs, lambda x, places, updates: x.scatter(1, places, updates), checks_indices=True)


def sorted_scatter_add(rows: int, updates: int) -> Layer:
    layer = cases.scatter_add(rows, 1, updates)
    layer.inputs["indices"] = layer.inputs["indices"].sort(0)[0]
    return layer


def named(kind: str, setting: tuple[Any, ...]) -> str:
    words = ("x".join(map(str, part)) if isinstance(part, tuple) else str(part) for part in setting)
    return " ".join([kind, *filter(None, words)])


def each(layer: Callable[..., Layer], *settings: tuple[Any, ...]) -> Cases:
    for setting in settings:
        yield named(layer.__name__.replace("_", " "), setting), partial(layer, *setting)


def varied_layers(device: str) -> Cases:
    n = 8 if device == "cuda" else 1
    yield from each(
        attention,
        ((1, 8, 32 * n, 128), 1024 * n),
        ((1, 12, 577, 64), 577),
        ((1, 32, 8 * n, 128), 512 * n, 8),
        ((1, 10, 512 * n, 64), 77),
        ((1, 2, 1024 * n, 64), 1024 * n, 0, "causal"),
        ((1, 1, 512 * n, 256), 512 * n),
        ((64 * n, 3, 49, 32), 49),
        ((1, 2 * n, 1370, 64), 1370, 0, "", F32),
    )
    yield from each(
        cases.matmul, (1, 125 * n, 768, 50257), (1, 777, 333, 555), (128 * n, 1, 128, 128), (1, 20000, 64, 2)
    )
    yield from each(
        convolution,
        ((n, 3, 224, 224), 64, 7, 2),
        ((n, 3, 256, 256), 64, 3),
        ((n, 256, 56, 56), 64, 1),
        ((n, 16, 112, 112), 96, 1),
        ((n, 128, 56, 56), 128, 3, 1, 128),
        ((n, 256, 28, 28), 256, 3, 1, 32),
        ((n, 64, 181, 181), 3, 3),
        ((n, 1, 16000), 512, 10, 5),
        ((1, 32, 4 * n, 64, 64), 32, 3),
    )
    yield from each(
        transposed_convolution,
        ((n, 128, 64, 64), 64, 4, 2),
        ((n, 64, 90, 90), 32, 3, 2),
        ((1, 256, 250 * n), 128, 16, 8),
        ((1, 32, 2 * n, 32, 32), 16, 3, 2),
    )
    yield from each(
        average_pool, ((4 * n, 128, 56, 56), 2, 2), ((8 * n, 1280, 7, 7), 7, 1), ((n, 128, 6000), 3, 3)
    )
    yield from each(group_norm, ((1, 16 * n, 512, 512), 16), ((n, 64, 128, 128), 64), ((n, 512, 4000), 1))
    yield from each(cases.group_norm, (1, 100, 75, 128), (1, 64 * n, 512, 128))
    yield from each(cases.layer_norm, (3, 777777), (6000 * n, 77), (8 * n, 50000))
    yield from each(
        softmax,
        ((64 * n, 50257),),
        ((37, 30522),),
        ((2, 999983),),
        ((n, 21, 256, 256), 1),
        ((100000 * n, 4),),
    )
    yield from each(log_softmax, (256 * n, 50257), (12500 * n, 29))
    yield from each(argmax, ((256 * n, 50257),), ((1, 4000000 * n),), ((n, 21, 512, 512), 1))
    yield from each(
        sums,
        ((500000 * n, 3), 0),
        ((500000 * n, 3), 1),
        ((4 * n, 1024, 1001), 2),
        ((8 * n, 128, 768), 1),
        ((12 * n, 30, 10001), 0, 2),
    )
    yield from each(
        resize,
        ((n, 3, 1080, 1920), "linear", 0.5),
        ((n, 3, 720, 1280), "linear", 0.4),
        ((n, 21, 64, 64), "linear", 8.0),
        ((n, 3, 1024, 1024), "cubic", 0.25),
    )
    yield from each(
        transpose, ((512 * n + 1, 4099), 1, 0), ((n, 720, 1280, 3), 0, 3, 1, 2), ((n, 84, 8400), 0, 2, 1)
    )
    yield from each(pad, *(((n, 64, 128, 128), mode) for mode in ("constant", "reflect", "edge")))
    yield from each(concat, (4 * n, 255, 19, 19), (1024 * n, 1001))
    yield from each(bias, (4 * n, 255, 19, 19), (4 * n, 2048, 7, 7))
    yield from each(embedding, (30000, 768, 2048 * n), (100000, 50, 25000 * n))
    yield from each(cases.running_sum, (12500 * n, 20, 1), (32, 62500 * n, 0))
    yield from each(cases.top_k, (512 * n, 1000, 5), (2 * n, 8400, 300), (4 * n, 50257, 1000))
    yield from each(scatter_in_rows, (512 * n, 1024, 256), (8192 * n, 64, 2), (2 * n, 128256, 128256))
    yield from each(
        cases.scatter_add, (100000, 1, 400000), (10**7, 1, 10000), (1000, 64, 2000), (50000, 16, 125000 * n)
    )
    yield from each(sorted_scatter_add, (10**6, 500000 * n))
