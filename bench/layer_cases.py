"""The single layers of bench/layers.py, each in ONNX's text form and as PyTorch's own call."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import torch
from torch.nn import functional
from torch.nn.attention import SDPBackend, sdpa_kernel

F16, F32 = torch.float16, torch.float32


@dataclass
class Layer:
    nodes: str  # they give y, and perhaps z
    inputs: dict[str, Any]
    peer: Callable[..., Any]  # of the inputs and then the weights
    weights: dict[str, Any] = field(default_factory=dict)
    other_peers: list[Callable[..., Any]] = field(default_factory=list)  # the fastest counts
    checks_indices: bool = False  # then a run waits for the GPU, and cannot be captured
    opset: int = 23


def usual_dtype() -> Any:
    return F16 if torch.get_default_device().type == "cuda" else F32


def noise(*shape: int, dtype: Any = None) -> Any:
    return torch.randn(*shape).to(dtype or usual_dtype())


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
    dtype: Any = None,
) -> Layer:
    inputs = {"q": noise(batch, heads, queries, width, dtype=dtype)}
    inputs |= {name: noise(batch, groups or heads, keys, width, dtype=dtype) for name in "kv"}
    if mask == "fed":
        hidden = torch.full((1, 1, queries, keys), torch.finfo(inputs["q"].dtype).min).to(inputs["q"])
        inputs["mask"] = hidden.triu(1)
    nodes = f"y = Attention<is_causal = {int(mask == 'causal')}>({', '.join(inputs)})"
    peer = partial(functional.scaled_dot_product_attention, is_causal=mask == "causal", enable_gqa=groups > 0)
    if not inputs["q"].is_cuda or inputs["q"].dtype != F16:
        return Layer(nodes, inputs, peer)

    def preferring(backend: Any, *operands: Any) -> Any:
        with sdpa_kernel([backend, SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH], set_priority=True):
            return peer(*operands)

    others = [
        partial(preferring, backend) for backend in (SDPBackend.CUDNN_ATTENTION, SDPBackend.FLASH_ATTENTION)
    ]
    return Layer(nodes, inputs, peer, other_peers=[*others])


def channels_last(nodes: str, x: Any, peer: Callable[..., Any], weights: dict[str, Any]) -> Layer:
    """`nodes` take `image` to `result`, as they would between two convolutions."""
    first, last = [0, x.dim() - 1, *range(1, x.dim() - 1)], [0, *range(2, x.dim()), 1]
    return Layer(
        f"image = Transpose<perm = {first}>(x) {nodes} y = Transpose<perm = {last}>(result)",
        {"x": x},
        lambda x, *rest: peer(x.permute(first), *rest).permute(last),
        weights,
    )


def depthwise(shape: tuple[int, ...], taps: int, stride: int = 1, dtype: Any = None) -> Layer:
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
    x = torch.rand(rows, length).argsort().float()  # no ties, whose order PyTorch leaves open
    peer = (lambda x, _: x.topk(k)) if k < length else (lambda x, _: x.sort(descending=True))
    return Layer("y, z = TopK(x, k)", {"x": x}, peer, {"k": integers(k)})


def scatter_add(rows: int, columns: int, updates: int) -> Layer:
    inputs = {
        "x": noise(rows, columns, dtype=F32),
        "indices": torch.randint(rows, (updates, 1)),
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


def decoder_layers(count: int, width: int, hidden: int, keys: int) -> Layer:
    """Llama's layers for one token. The cache is only read; z is what would be added to it."""
    head = width // 32
    sizes = {"q": width, "k": 8 * head, "v": 8 * head, "o": width, "gate": hidden, "up": hidden}
    weights = {"gain": noise(width), "cos": noise(1, 1, head // 2), "sin": noise(1, 1, head // 2)}
    inputs = {"x0": noise(1, 1, width)}
    nodes = ""
    for i in range(count):
        inputs |= {f"{name}{i}": noise(1, keys, 8 * head) for name in ("keys", "values")}
        weights |= {f"w{name}{i}": noise(width, size) * width**-0.5 for name, size in sizes.items()}
        weights[f"wdown{i}"] = noise(hidden, width) * hidden**-0.5
        nodes += """
            n# = RMSNormalization(x#, gain) q# = MatMul(n#, wq#) k# = MatMul(n#, wk#) v# = MatMul(n#, wv#)
            rq# = RotaryEmbedding<num_heads = 32>(q#, cos, sin)
            rk# = RotaryEmbedding<num_heads = 8>(k#, cos, sin)
            a# = Attention<q_num_heads = 32, kv_num_heads = 8>(rq#, keys#, values#)
            o# = MatMul(a#, wo#) h# = Add(x#, o#) m# = RMSNormalization(h#, gain)
            g# = MatMul(m#, wgate#) u# = MatMul(m#, wup#) s# = Sigmoid(g#) gs# = Mul(g#, s#) f# = Mul(gs#, u#)
            d# = MatMul(f#, wdown#)
        """.replace("#", str(i))
        nodes += f"{'y' if i + 1 == count else f'x{i + 1}'} = Add(h{i}, d{i})"
    nodes += f" z = Concat<axis = 2>({', '.join(f'rk{i}, v{i}' for i in range(count))})"

    def peer(x: Any, *_: Any) -> Any:
        def heads(y: Any) -> Any:
            return y.unflatten(2, (-1, head)).transpose(1, 2)

        def rotated(y: Any) -> Any:
            (real, imaginary), cos, sin = heads(y).chunk(2, -1), weights["cos"], weights["sin"]
            return torch.cat([cos * real - sin * imaginary, sin * real + cos * imaginary], -1)

        added = []
        for i in range(count):
            q, k, v, o, gate, up, down = (weights[f"w{name}{i}"] for name in (*sizes, "down"))
            n = functional.rms_norm(x, (width,), weights["gain"], 1e-5)
            added += [rotated(n @ k).flatten(), (n @ v).flatten()]
            cache = heads(inputs[f"keys{i}"]), heads(inputs[f"values{i}"])
            x = (
                x
                + functional.scaled_dot_product_attention(rotated(n @ q), *cache, enable_gqa=True).flatten()
                @ o
            )
            n = functional.rms_norm(x, (width,), weights["gain"], 1e-5)
            x = x + (functional.silu(n @ gate) * (n @ up)) @ down
        return x, torch.cat(added).view(1, 1, -1)

    return Layer(nodes, inputs, peer, weights)


def convolution(shape: tuple[int, ...], filters: int, taps: int, dilation: int) -> Layer:
    pad = taps // 2 * dilation
    return channels_last(
        f"result = Conv<pads = {[pad] * 4}, dilations = {[dilation] * 2}>(image, w, b)",
        noise(*shape),
        partial(functional.conv2d, padding=pad, dilation=dilation),
        {
            "w": noise(filters, shape[-1], taps, taps).contiguous(memory_format=torch.channels_last),
            "b": noise(filters),
        },
    )


def max_pool(shape: tuple[int, ...], taps: int, stride: int) -> Layer:
    settings = f"kernel_shape = {[taps] * 2}, pads = {[taps // 2] * 4}, strides = {[stride] * 2}"
    peer = partial(functional.max_pool2d, kernel_size=taps, stride=stride, padding=taps // 2)
    return Layer(f"y = MaxPool<{settings}>(x)", {"x": noise(*shape)}, peer)


def grid_sample(*shape: int) -> Layer:
    """A warp by a few pixels, as in optical flow."""
    still = functional.affine_grid(torch.eye(2, 3).expand(shape[0], 2, 3), list(shape), align_corners=False)
    flow = torch.randn_like(still) / torch.tensor([shape[-1], shape[-2]])
    inputs = {"x": noise(*shape, dtype=F32), "grid": still + flow}
    return Layer("y = GridSample(x, grid)", inputs, partial(functional.grid_sample, align_corners=False))


def pixel_shuffle(*shape: int) -> Layer:
    nodes = 'y = DepthToSpace<blocksize = 2, mode = "CRD">(x)'
    return Layer(nodes, {"x": noise(*shape)}, partial(functional.pixel_shuffle, upscale_factor=2))


def upsample(*shape: int) -> Layer:
    return Layer(
        'y = Resize<mode = "linear">(x, , scales)',
        {"x": noise(*shape)},
        lambda x, _: functional.interpolate(x, scale_factor=2.0, mode="bilinear"),
        {"scales": torch.tensor([1.0, 1, 2, 2])},
    )


def matmul(batch: int, rows: int, depth: int, columns: int) -> Layer:
    inputs = {"a": noise(batch, rows, depth) * depth**-0.5, "b": noise(batch, depth, columns)}
    return Layer("y = MatMul(a, b)", inputs, torch.matmul)


def softmax(*shape: int) -> Layer:
    return Layer("y = Softmax(x)", {"x": noise(*shape)}, partial(torch.softmax, dim=-1))


def layer_norm(*shape: int) -> Layer:
    return Layer(
        "y = LayerNormalization(x, gain, bias)",
        {"x": noise(*shape)},
        lambda x, gain, bias: functional.layer_norm(x, shape[-1:], gain, bias),
        {"gain": noise(shape[-1]), "bias": noise(shape[-1])},
    )


def activation(op: str, *shape: int) -> Layer:
    peer = getattr(functional, op.lower(), None) or getattr(torch, op.lower())
    return Layer(f"y = {op}(x)", {"x": noise(*shape)}, peer)


def transposed_convolution(*shape: int) -> Layer:
    """A U-Net's step up, with the channels first."""
    weights = {"w": noise(shape[1], shape[1] // 2, 2, 2)}
    peer = partial(functional.conv_transpose2d, stride=2)
    return Layer("y = ConvTranspose<strides = [2, 2]>(x, w)", {"x": noise(*shape)}, peer, weights)


def argmax(*shape: int) -> Layer:
    return Layer(
        "y = ArgMax<axis = -1, keepdims = 0>(x)", {"x": noise(*shape, dtype=F32)}, lambda x: x.argmax(-1)
    )


Cases = Iterator[tuple[str, Callable[[], Layer]]]


def sized(kind: str, shape: tuple[int, ...]) -> str:
    return f"{kind} {'x'.join(map(str, shape))}"


def at_sizes(kind: str, layer: Callable[..., Layer], *sizes: tuple[int, ...]) -> Cases:
    return ((sized(kind, shape), partial(layer, *shape)) for shape in sizes)


def self_attention(*sizes: tuple[int, int, int, int, str]) -> Cases:
    for batch, heads, length, width, mask in sizes:
        name = f"attention {batch}x{heads}x{length}x{width} {mask}".strip()
        yield name, partial(attention, batch, heads, length, length, width, mask=mask)


def windows(kind: str, layer: Callable[..., Layer], *sizes: tuple[tuple[int, ...], int, int]) -> Cases:
    for image, taps, stride in sizes:
        yield f"{sized(kind, image)} taps {taps}/{stride}", partial(layer, image, taps, stride)


def ordered(scale: int) -> Cases:
    """Scans, sorts and scatters, whose long axes `scale` multiplies."""
    for rows, columns, axis in [(1, scale << 20, 1), (256 * scale, 4096, 1), (4096 * scale, 256, 0)]:
        yield f"cumsum {rows}x{columns} axis {axis}", partial(running_sum, rows, columns, axis)
    for rows, length, k in [(1, 128256, 50), (4 * scale, 128256, 50), (1, 10**6, 100), (1, 10**7, 100)]:
        yield f"top-{k} {rows}x{length}", partial(top_k, rows, length, k)
    for rows, length in [(512 * scale, 1000), (4 * scale, 50000), (1, 250000 * scale)]:
        yield f"sort {rows}x{length}", partial(top_k, rows, length, length)
    for rows, columns, updates in [
        (10**6, 1, 250000 * scale),
        (100, 1, 250000 * scale),
        (10**5, 128, 62500 * scale),
    ]:
        yield f"scatter-add {updates} to {rows}x{columns}", partial(scatter_add, rows, columns, updates)


def gpu_layers() -> Cases:
    """A name says the sizes; floats are f16 in attention, convolutions, pooling, norms and products."""
    yield from self_attention(
        (1, 12, 128, 64, ""),
        (32, 12, 128, 64, ""),
        (32, 12, 197, 64, ""),
        *(
            (16384 // length, 2048 // width, length, width, mask)
            for width in (64, 128)
            for length in (512, 4096, 16384)
            for mask in ("", "causal")
        ),
        (1, 32, 4096, 64, "fed"),
        (2, 8, 4096, 40, ""),
        (1, 8, 4096, 256, "causal"),
    )
    for batch, length in [(1, 128), (8, 1500)]:
        name = f"attention {batch}x12x{length}x64 f32"
        yield name, partial(attention, batch, 12, length, length, 64, dtype=F32)
    for batch, keys, width in [(1, 512, 64), (1, 8192, 64), (1, 32768, 128), (16, 4096, 128)]:
        yield f"decoding {batch}x32/8x{keys}x{width}", partial(attention, batch, 32, 1, keys, width, groups=8)
    yield from windows(
        "depthwise",
        depthwise,
        ((32, 56, 56, 96), 7, 1),
        ((32, 14, 14, 384), 7, 1),
        ((32, 112, 112, 32), 3, 1),
        ((32, 56, 56, 144), 5, 2),
        ((1, 28, 28, 192), 3, 1),
        ((16, 1000, 512), 31, 1),
    )
    yield "dilated 8x64x64x256", partial(convolution, (8, 64, 64, 256), 256, 3, 12)
    yield from windows("max pool", max_pool, ((32, 64, 112, 112), 3, 2), ((16, 512, 20, 20), 13, 1))
    yield from at_sizes("pool", pool, (32, 112, 112, 32), (32, 28, 28, 240), (32, 7, 7, 1280))
    yield from at_sizes("group norm", group_norm, (2, 64, 64, 320), (2, 16, 16, 1280), (1, 256, 256, 256))
    yield from at_sizes("layer norm", layer_norm, (100352, 96), (4096, 4096))
    yield from at_sizes("softmax", softmax, (1, 128256), (65536, 197))
    yield from at_sizes("argmax", argmax, (1, 128256), (4096, 1000))
    yield from at_sizes("column sums", column_sums, (8192, 4096), (50000, 300))
    yield from at_sizes("grid sample", grid_sample, (8, 64, 128, 128), (4, 3, 512, 512))
    yield from at_sizes("pixel shuffle", pixel_shuffle, (8, 256, 128, 128))
    yield from at_sizes("upsample", upsample, (8, 128, 64, 64))
    yield from at_sizes(
        "matmul", matmul, (1, 32, 262144, 32), (65536, 4, 4, 4), (4096, 27, 64, 27), (1, 4096, 4096, 4096)
    )
    yield from ordered(16)
    yield from at_sizes("decoder layers", decoder_layers, (4, 2048, 8192, 512), (4, 2048, 8192, 8192))
    for rows, narrow, wide, count in [(1, 2048, 2048, 16), (1, 2048, 8192, 4), (4, 4096, 11008, 2)]:
        name = f"matrix-vector {rows} by {count} of {narrow}x{wide}"
        yield name, partial(matrix_vector, rows, narrow, wide, count)


def cpu_layers() -> Cases:
    yield from self_attention((1, 12, 512, 64, ""), (1, 12, 512, 64, "causal"), (1, 4, 4096, 64, "causal"))
    yield from windows("depthwise", depthwise, ((1, 56, 56, 96), 7, 1), ((1, 1000, 512), 31, 1))
    for size, dilation in [(64, 2), (48, 24)]:
        yield (
            f"dilated 1x{size}x{size}x256 by {dilation}",
            partial(convolution, (1, size, size, 256), 256, 3, dilation),
        )
    yield from windows(
        "max pool", max_pool, ((1, 64, 112, 112), 3, 2), ((1, 192, 28, 28), 3, 1), ((1, 512, 20, 20), 13, 1)
    )
    yield from at_sizes("pool", pool, (1, 112, 112, 32), (8, 7, 7, 1280))
    yield from at_sizes("group norm", group_norm, (1, 64, 64, 320), (1, 16, 16, 1280), (1, 128, 128, 256))
    yield from at_sizes("layer norm", layer_norm, (25088, 24), (512, 4096))
    yield from at_sizes("softmax", softmax, (1, 128256), (4096, 197), (100000, 10))
    for op in ("Elu", "Mish", "Sigmoid", "Sin", "Atan", "Sinh", "Asinh"):
        yield from at_sizes(op.lower(), partial(activation, op), (64, 112, 112))
    yield from at_sizes("transposed convolution", transposed_convolution, (1, 256, 48, 48))
    yield from at_sizes("matmul", matmul, (1, 32, 65536, 32), (4096, 4, 4, 4), (1, 512, 512, 512))
    yield "top-2 8192x64", partial(top_k, 8192, 64, 2)
    yield from at_sizes("argmax", argmax, (1, 128256), (100000, 10))
    yield from at_sizes("column sums", column_sums, (1024, 4096))
    yield from at_sizes("grid sample", grid_sample, (1, 64, 128, 128), (1, 3, 512, 512))
    yield from at_sizes("pixel shuffle", pixel_shuffle, (1, 256, 64, 64))
    yield from at_sizes("upsample", upsample, (1, 128, 64, 64))
    yield from ordered(2)
