"""Kinds of layer that few models have, and the usual kinds along unusual axes."""

from functools import partial
from typing import Any

import torch
from layer_cases import F32, Cases, Layer, channels_last, integers, noise
from layer_variety import Shape, each, of_one
from torch.nn import functional


def top_k_along(shape: Shape, axis: int, k: int) -> Layer:
    x = torch.rand(shape).argsort(axis).float()  # no ties, whose order PyTorch leaves open
    return Layer(
        f"y, z = TopK<axis = {axis}>(x, k)", {"x": x}, lambda x, _: x.topk(k, axis), {"k": integers(k)}
    )


def gather_elements(shape: Shape, axis: int, count: int) -> Layer:
    places = torch.randint(shape[axis], (*shape[:axis], count, *shape[axis + 1 :]))
    inputs = {"x": noise(*shape), "places": places}
    nodes = f"y = GatherElements<axis = {axis}>(x, places)"
    return Layer(nodes, inputs, lambda x, places: x.gather(axis, places), checks_indices=True)


def gather_along(shape: Shape, axis: int, count: int) -> Layer:
    inputs = {"x": noise(*shape), "places": torch.randint(shape[axis], (count,))}
    nodes = f"y = Gather<axis = {axis}>(x, places)"
    return Layer(nodes, inputs, lambda x, places: x.index_select(axis, places), checks_indices=True)


def embedding_bag(rows: int, width: int, bags: int, length: int) -> Layer:
    inputs = {"ids": torch.randint(rows, (bags, length))}
    weights = {"table": noise(rows, width), "axes": integers(1)}
    nodes = "rows = Gather(table, ids) y = ReduceSum<keepdims = 0>(rows, axes)"
    peer = partial(functional.embedding_bag, mode="sum")
    return Layer(nodes, inputs, lambda ids, table, _: peer(ids, table), weights, checks_indices=True)


def scatter_max(rows: int, columns: int, updates: int) -> Layer:
    inputs = {
        "x": noise(rows, columns, dtype=F32),
        "places": torch.randint(rows, (updates, columns)),
        "updates": noise(updates, columns, dtype=F32),
    }
    nodes = 'y = ScatterElements<reduction = "max">(x, places, updates)'
    return Layer(nodes, inputs, lambda x, at, new: x.scatter_reduce(0, at, new, "amax"), checks_indices=True)


def tile(shape: Shape, *times: int) -> Layer:
    return of_one("Tile(x, times)", noise(*shape), lambda x: x.repeat(times), times=integers(*times))


def every_other(shape: Shape, axis: int, step: int) -> Layer:
    start, end = (0, shape[axis]) if step > 0 else (-1, -shape[axis] - 1)
    bounds = {"start": start, "end": end, "axis": axis, "step": step}

    def peer(x: Any) -> Any:
        return x.flip(axis) if step < 0 else x[(slice(None),) * axis + (slice(0, None, step),)].contiguous()

    weights = {name: integers(number) for name, number in bounds.items()}
    return of_one("Slice(x, start, end, axis, step)", noise(*shape), peer, **weights)


def triangle(*shape: int) -> Layer:
    return of_one("Trilu(x)", noise(*shape), torch.triu)


def space_to_depth(shape: Shape, side: int) -> Layer:
    batch, channels, height, width = shape

    def peer(x: Any) -> Any:
        blocks = x.view(batch, channels, height // side, side, width // side, side)
        return blocks.permute(0, 3, 5, 1, 2, 4).reshape(batch, -1, height // side, width // side)

    return of_one(f"SpaceToDepth<blocksize = {side}>(x)", noise(*shape), peer)


def fold(shape: Shape, taps: int, stride: int) -> Layer:
    batch, channels, *sides = shape
    count = ((sides[0] - taps) // stride + 1) * ((sides[1] - taps) // stride + 1)
    peer = partial(functional.fold, output_size=sides, kernel_size=taps, stride=stride)
    node = f"Col2Im<strides = {[stride] * 2}>(x, sides, taps)"
    x = noise(batch, channels * taps * taps, count)
    return of_one(node, x, peer, sides=integers(*sides), taps=integers(taps, taps))


def local_response_norm(*shape: int) -> Layer:
    return of_one("LRN<size = 5>(x)", noise(*shape), partial(functional.local_response_norm, size=5))


def unit_vectors(shape: Shape, axis: int) -> Layer:
    return of_one(
        f"LpNormalization<axis = {axis}>(x)", noise(*shape), partial(functional.normalize, dim=axis)
    )


def rms_norm(rows: int, length: int) -> Layer:
    gain = noise(length)
    peer = partial(functional.rms_norm, normalized_shape=[length], weight=gain, eps=1e-5)
    return of_one("RMSNormalization(x, gain)", noise(rows, length), peer, gain=gain)


def largest(shape: Shape, *axes: int) -> Layer:
    return of_one(
        "ReduceMax<keepdims = 0>(x, axes)", noise(*shape), lambda x: x.amax(axes), axes=integers(*axes)
    )


def log_sum_exp(shape: Shape, axis: int) -> Layer:
    node = "ReduceLogSumExp<keepdims = 0>(x, axes)"
    return of_one(node, noise(*shape), lambda x: x.logsumexp(axis), axes=integers(axis))


def max_pool_of_any_rank(shape: Shape, taps: int, stride: int) -> Layer:
    axes = len(shape) - 2
    pads = [taps // 2] * 2 * axes
    node = f"MaxPool<kernel_shape = {[taps] * axes}, strides = {[stride] * axes}, pads = {pads}>(x)"
    return of_one(
        node, noise(*shape), lambda x: getattr(functional, f"max_pool{axes}d")(x, taps, stride, taps // 2)
    )


def resize_of_any_rank(shape: Shape, mode: str, scale: float) -> Layer:
    axes = len(shape) - 2
    rule = (
        ', coordinate_transformation_mode = "asymmetric", nearest_mode = "floor"' if mode == "nearest" else ""
    )
    name = mode if mode == "nearest" else ["", "bi", "tri"][axes - 1] + mode
    peer = partial(functional.interpolate, scale_factor=scale, mode=name)
    scales = torch.tensor([1.0, 1.0, *[scale] * axes])
    return of_one(f'Resize<mode = "{mode}"{rule}>(x, , scales)', noise(*shape), peer, scales=scales)


def antialiased_resize(shape: Shape, *sides: int) -> Layer:
    peer = partial(functional.interpolate, size=sides, mode="bilinear", antialias=True)
    node = 'Resize<mode = "linear", antialias = 1, exclude_outside = 1>(x, , , sizes)'
    return of_one(node, noise(*shape, dtype=F32), peer, sizes=integers(*shape[:2], *sides))


def oblong_convolution(shape: Shape, filters: int, taps: Shape, stride: int = 1, groups: int = 1) -> Layer:
    """With the channels last."""
    pads = [count // 2 for count in taps]
    weights = {"w": noise(filters, shape[-1] // groups, *taps) / 10, "b": noise(filters)}
    node = f"Conv<pads = {pads * 2}, strides = {[stride] * len(taps)}, group = {groups}>(image, w, b)"
    peer = partial(getattr(functional, f"conv{len(taps)}d"), stride=stride, padding=pads, groups=groups)
    return channels_last(f"result = {node}", noise(*shape), peer, weights)


def depthwise_upsampling(shape: Shape, stride: int) -> Layer:
    channels, pad = shape[1], stride // 2
    w = noise(channels, 1, 2 * stride, 2 * stride)
    node = f"ConvTranspose<pads = {[pad] * 4}, strides = {[stride] * 2}, group = {channels}>(x, w)"
    peer = partial(functional.conv_transpose2d, weight=w, stride=stride, padding=pad, groups=channels)
    return of_one(node, noise(*shape), peer, w=w)


def biased_attention(batch: int, heads: int, tokens: int, width: int) -> Layer:
    """As with relative positions."""
    inputs = {name: noise(batch, heads, tokens, width) for name in "qkv"}
    weights = {"bias": noise(1, heads, tokens, tokens)}
    return Layer("y = Attention(q, k, v, bias)", inputs, functional.scaled_dot_product_attention, weights)


def einsum(equation: str, first: Shape, second: Shape) -> Layer:
    nodes = f'y = Einsum<equation = "{equation}">(a, b)'
    inputs = {"a": noise(*first), "b": noise(*second)}
    return Layer(nodes, inputs, lambda a, b: torch.einsum(equation, a, b).contiguous())


def spectrum(rows: int, length: int) -> Layer:
    x = noise(rows, length, 1, dtype=F32)
    return of_one("DFT<onesided = 1>(x)", x, lambda x: torch.view_as_real(torch.fft.rfft(x[..., 0])))


def complex_spectrum(shape: Shape, axis: int) -> Layer:
    def peer(x: Any, _: Any) -> Any:
        return torch.view_as_real(torch.fft.fft(torch.view_as_complex(x), dim=axis)).contiguous()

    return Layer(
        'y = DFT(x, "", axis)', {"x": noise(*shape, 2, dtype=F32)}, peer, {"axis": torch.tensor(axis)}
    )


def signal_of_spectrum(rows: int, bins: int) -> Layer:
    x = noise(rows, bins, 2, dtype=F32)
    x[:, [0, -1], 1] = 0
    nodes = "DFT<onesided = 1, inverse = 1>(x)"
    return of_one(nodes, x, lambda x: torch.fft.irfft(torch.view_as_complex(x))[..., None])


def lstm(steps: int, batch: int, width: int) -> Layer:
    module = torch.nn.LSTM(width, width).to(noise(1).dtype).requires_grad_(False)
    w, r, *biases = (
        torch.cat([p.chunk(4)[gate] for gate in (0, 3, 1, 2)])[None] for p in module.parameters()
    )
    nodes = f"h = LSTM<hidden_size = {width}>(x, w, r, b) y = Squeeze(h, one)"
    weights = {"w": w, "r": r, "b": torch.cat(biases, 1), "one": integers(1)}
    return Layer(nodes, {"x": noise(steps, batch, width)}, lambda x, *_: module(x)[0], weights)


def rare_layers(device: str) -> Cases:
    n = 8 if device == "cuda" else 1
    yield from each(
        top_k_along, ((512 * n, 2048), 1, 20), ((n, 150, 128, 128), 1, 3), ((2000, 64 * n), 0, 10)
    )
    yield from each(
        gather_elements, ((512 * n, 4096), 1, 512), ((4 * n, 8400, 80), 1, 300), ((4096, 256 * n), 0, 4096)
    )
    yield from each(gather_along, ((1024 * n, 2048), 1, 700), ((4 * n, 256, 28, 28), 1, 256))
    yield from each(embedding_bag, (100000, 64, 512 * n, 40), (30000, 300, 64 * n, 200))
    yield from each(scatter_max, (10000, 32, 12500 * n), (100000, 1, 125000 * n))
    yield from each(tile, ((n, 300, 256), 8, 1, 2), ((50000 * n, 3), 1, 8))
    yield from each(
        every_other, ((n, 3, 1280, 1280), 3, 2), ((n, 1280, 1280, 3), 3, -1), ((256 * n, 8000), 1, -1)
    )
    yield from each(triangle, (n, 2048, 2048), (1024 * n, 50, 50))
    yield from each(space_to_depth, ((n, 3, 640, 640), 2), ((n, 32, 256, 256), 4))
    yield from each(fold, ((n, 32, 96, 96), 3, 1), ((n, 3, 512, 512), 16, 8))
    yield from each(local_response_norm, (4 * n, 96, 55, 55))
    yield from each(unit_vectors, ((4096 * n, 512), 1), ((n, 256, 90, 120), 1), ((250000 * n, 3), 1))
    yield from each(rms_norm, (512 * n, 4096), (16384 * n, 128))
    yield from each(
        largest,
        ((4 * n, 1024, 1024), 1),
        ((2048 * n, 96, 6), 1),
        ((n, 64, 4096, 20), 3),
        ((512 * n, 1024, 3), 1),
    )
    yield from each(log_sum_exp, ((64 * n, 32000), 1), ((8 * n, 512, 512), 1))
    yield from each(
        max_pool_of_any_rank,
        ((n, 64, 16, 56, 56), 3, 2),
        ((4 * n, 128, 4000), 3, 2),
        ((n, 128, 8, 28, 28), 3, 1),
    )
    yield from each(
        resize_of_any_rank,
        ((n, 128, 80, 80), "nearest", 2.0),
        ((n, 64, 100, 100), "nearest", 1.5),
        ((n, 3, 400, 400), "linear", 1.5),
        ((n, 16, 24, 32, 32), "linear", 2.0),
        ((n, 128, 2000), "linear", 8.0),
    )
    yield from each(antialiased_resize, ((n, 3, 720, 1280), 224, 224))
    yield from each(
        oblong_convolution,
        ((4 * n, 17, 17, 160), 192, (1, 7)),
        ((4 * n, 64, 64, 48), 96, (7, 7), 2, 48),
        ((4 * n, 56, 56, 32), 128, (3, 3), 1, 32),
        ((4 * n, 56, 56, 64), 64, (21, 1), 1, 64),
        ((n, 28, 28, 256), 256, (31, 31), 1, 256),
        ((n, 16, 56, 56, 54), 54, (3, 3, 3), 1, 54),
        ((n, 16, 56, 56, 64), 64, (3, 1, 1)),
        ((4 * n, 112, 112, 40), 40, (3, 3), 2, 5),
        ((n, 256, 256, 3), 48, (1, 1)),
    )
    yield from each(depthwise_upsampling, ((n, 64, 64, 64), 2), ((n, 21, 32, 32), 8))
    yield from each(
        biased_attention, (4 * n, 12, 197, 64), (4 * n, 5, 196, 32), (n, 8, 777, 64), (64 * n, 3, 49, 32)
    )
    yield from each(
        einsum,
        ("bqc,bchw->bqhw", (n, 100, 256), (n, 256, 96, 96)),
        ("bhwc,hkc->bhwk", (64 * n, 14, 14, 64), (14, 14, 64)),
        ("nctv,vw->nctw", (2 * n, 64, 300, 25), (25, 25)),
        ("bnd,bmd->bnm", (n, 2048, 3), (n, 2048, 3)),
        ("bnhd,bnhe->bhde", (4 * n, 3136, 8, 16), (4 * n, 3136, 8, 16)),
        ("bnd,bnd->bn", (64 * n, 100, 128), (64 * n, 100, 128)),
    )
    yield from each(spectrum, (375 * n, 400), (256 * n, 1024), (2 * n, 65536), (64 * n, 1021))
    yield from each(complex_spectrum, ((128 * n, 2048), 1), ((8 * n, 256, 129), 1))
    yield from each(signal_of_spectrum, (256 * n, 513))
    yield from each(lstm, (200, 1, 128), (50, 8 * n, 256), (30, 4, 1024))
