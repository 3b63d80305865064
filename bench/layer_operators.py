"""The operators, dtypes and spellings that the other sets leave out."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from layer_cases import F32, Cases, Layer, integers, noise
from layer_variety import Shape, each, of_one
from torch.nn import functional


def boxes(count: int, side: int, largest: int) -> Any:
    corners = torch.rand(count, 2) * (side - largest)
    return torch.cat([corners, corners + 1 + torch.rand(count, 2) * (largest - 1)], 1)


def roi_align(shape: Shape, count: int, side: int, samples: int) -> Layer:
    import torchvision

    inputs = {
        "x": noise(*shape, dtype=F32),
        "boxes": boxes(count, shape[-1], shape[-1] // 3),
        "images": torch.randint(shape[0], (count,)),
    }
    both = torch.cat([inputs["images"][:, None], inputs["boxes"]], 1)
    sizes = f"output_height = {side}, output_width = {side}, sampling_ratio = {samples}"
    peer = partial(torchvision.ops.roi_align, output_size=side, sampling_ratio=samples, aligned=True)
    nodes = f"y = RoiAlign<{sizes}>(x, boxes, images)"
    return Layer(nodes, inputs, lambda x, *_: peer(x, both), checks_indices=True, opset=16)


def suppression(count: int) -> Layer:
    import torchvision

    inputs = {"boxes": boxes(count, 640, 200)[None], "scores": torch.randperm(count)[None, None] / count}
    weights = {"most": integers(count), "overlap": torch.tensor([0.5]), "last": torch.tensor(2)}
    nodes = "kept = NonMaxSuppression(boxes, scores, most, overlap) y = Gather<axis = 1>(kept, last)"
    peer = partial(torchvision.ops.nms, iou_threshold=0.5)
    return Layer(
        nodes, inputs, lambda at, scores, *_: peer(at[0], scores[0, 0]), weights, checks_indices=True
    )


def deformable_convolution(shape: Shape, filters: int) -> Layer:
    import torchvision

    inputs = {"x": noise(*shape, dtype=F32), "offsets": noise(shape[0], 18, *shape[2:], dtype=F32)}
    weights = {"w": noise(filters, shape[1], 3, 3, dtype=F32) / 10}
    nodes = "y = DeformConv<pads = [1, 1, 1, 1]>(x, w, offsets)"
    return Layer(nodes, inputs, partial(torchvision.ops.deform_conv2d, padding=1), weights)


def non_zero(shape: Shape, share: float) -> Layer:
    inputs = {"x": torch.rand(shape) < share}
    return Layer("y = NonZero(x)", inputs, lambda x: x.nonzero().T, checks_indices=True)


def compress(rows: int, columns: int, share: float) -> Layer:
    inputs = {"x": noise(rows, columns), "keep": torch.rand(rows) < share}
    return Layer("y = Compress<axis = 0>(x, keep)", inputs, lambda x, keep: x[keep], checks_indices=True)


def unique(count: int, most: int) -> Layer:
    return Layer("y = Unique(x)", {"x": torch.randint(most, (count,))}, torch.unique, checks_indices=True)


def gather_points(shape: Shape, count: int) -> Layer:
    places = torch.stack([torch.randint(size, (count,)) for size in shape[:2]], 1)
    inputs = {"x": noise(*shape), "at": places}
    return Layer("y = GatherND(x, at)", inputs, lambda x, at: x[at[:, 0], at[:, 1]], checks_indices=True)


def one_hot(count: int, classes: int) -> Layer:
    weights = {"classes": torch.tensor(classes), "values": integers(0, 1)}
    inputs = {"x": torch.randint(classes, (count,))}
    return Layer(
        "y = OneHot(x, classes, values)", inputs, lambda x, *_: functional.one_hot(x, classes), weights
    )


def cross_entropy(*shape: int) -> Layer:
    inputs = {"x": noise(*shape, dtype=F32), "labels": torch.randint(shape[1], (shape[0], *shape[2:]))}
    nodes = "y = SoftmaxCrossEntropyLoss(x, labels)"
    return Layer(nodes, inputs, functional.cross_entropy, checks_indices=True)


def max_pool_with_places(shape: Shape, taps: int) -> Layer:
    """PyTorch counts places within a plane, and ONNX within the tensor."""
    x = torch.rand(*shape[:2], shape[2] * shape[3]).argsort().view(shape).float()
    window = f"kernel_shape = [{taps}, {taps}], strides = [2, 2]"
    nodes = f"y, places = MaxPool<{window}>(x) z = Mod(places, plane)"
    peer = partial(functional.max_pool2d, kernel_size=taps, stride=2, return_indices=True)
    return Layer(nodes, {"x": x}, lambda x, _: peer(x), {"plane": integers(shape[2] * shape[3])})


def max_unpool(*shape: int) -> Layer:
    x, places = functional.max_pool2d(noise(*shape), 2, return_indices=True)
    starts = torch.arange(shape[0] * shape[1]).view(*shape[:2], 1, 1) * shape[2] * shape[3]
    nodes = "y = MaxUnpool<kernel_shape = [2, 2], strides = [2, 2]>(x, places)"
    inputs = {"x": x, "places": places + starts}
    return Layer(nodes, inputs, lambda x, _: functional.max_unpool2d(x, places, 2), checks_indices=True)


def instance_norm(*shape: int) -> Layer:
    weights = {"gain": noise(shape[1]), "bias": noise(shape[1])}
    nodes = "y = InstanceNormalization(x, gain, bias)"
    return Layer(
        nodes, {"x": noise(*shape)}, lambda x, w, b: functional.instance_norm(x, weight=w, bias=b), weights
    )


def batch_norm(*shape: int) -> Layer:
    weights = {name: noise(shape[1]).abs() + 1 for name in ("mean", "variance", "gain", "bias")}
    nodes = "y = BatchNormalization(x, gain, bias, mean, variance)"
    return Layer(nodes, {"x": noise(*shape)}, functional.batch_norm, weights)


def hardmax(rows: int, length: int) -> Layer:
    x = torch.rand(rows, length).argsort().float()
    return of_one("Hardmax(x)", x, lambda x: torch.zeros_like(x).scatter_(1, x.argmax(1, keepdim=True), 1))


def determinant(count: int, side: int) -> Layer:
    x = noise(count, side, side, dtype=F32) * side**-0.5 / 2 + torch.eye(side)
    return Layer("y = Det(x)", {"x": x}, torch.linalg.det, checks_indices=True)


def affine_grid(batch: int, side: int) -> Layer:
    size = [batch, 3, side, side]
    peer = partial(functional.affine_grid, size=size, align_corners=False)
    return of_one("AffineGrid(x, size)", noise(batch, 2, 3, dtype=F32), peer, size=integers(*size))


def product_along(shape: Shape, axis: int) -> Layer:
    x = 1 + noise(*shape, dtype=F32) / 100
    return of_one("ReduceProd(x, axes)", x, lambda x: x.prod(axis, keepdim=True), axes=integers(axis))


def masked_fill(shape: Shape, mask: Shape) -> Layer:
    inputs = {"mask": torch.rand(mask) < 0.5, "x": noise(*shape)}
    return Layer("y = Where(mask, x, fill)", inputs, torch.where, {"fill": noise(1)})


def power(count: int) -> Layer:
    return Layer(
        "y = Pow(a, b)", {"a": noise(count, dtype=F32).abs() + 0.5, "b": torch.rand(count)}, torch.pow
    )


def on_integers(op: str, dtype: str, count: int) -> Layer:
    peers: dict[str, Callable[..., Any]] = {
        "Div": partial(torch.div, rounding_mode="trunc"),
        "Mod": torch.remainder,
        "Less": torch.less,
    }
    tops = {"a": 10**9, "b": 1000}
    inputs = {
        name: torch.randint(1, top, (count,), dtype=getattr(torch, dtype)) for name, top in tops.items()
    }
    return Layer(f"y = {op}(a, b)", inputs, peers[op])


def sort_integers(rows: int, length: int) -> Layer:
    inputs = {"x": torch.rand(rows, length).argsort() * 1001}
    return Layer("y, z = TopK(x, k)", inputs, lambda x, _: x.sort(descending=True), {"k": integers(length)})


def count_along(shape: Shape, axis: int) -> Layer:
    nodes = "ones = Cast<to = 7>(x) y = CumSum(ones, axis)"
    return Layer(
        nodes, {"x": torch.rand(shape) < 0.5}, lambda x, _: x.cumsum(axis), {"axis": torch.tensor(axis)}
    )


def planes_of_bytes(*shape: int) -> Layer:
    x = torch.randint(256, shape, dtype=torch.uint8)
    nodes = "planes = Transpose<perm = [0, 3, 1, 2]>(x) y = Cast<to = 1>(planes)"
    return Layer(
        nodes, {"x": x}, lambda x: x.permute(0, 3, 1, 2).to(F32, memory_format=torch.contiguous_format)
    )


def quantize(*shape: int) -> Layer:
    weights = {"scale": torch.tensor(1 / 32), "zero": torch.tensor(0, dtype=torch.int8)}
    x = noise(*shape, dtype=F32)
    return of_one(
        "QuantizeLinear(x, scale, zero)", x, lambda x: (x * 32).round_().clamp_(-128, 127).char(), **weights
    )


def matrix_by_vectors(rows: int, depth: int, count: int) -> Layer:
    inputs = {"a": noise(rows, depth) * depth**-0.5, "b": noise(count, depth, 1)}
    return Layer("y = MatMul(a, b)", inputs, torch.matmul)


def transposed_factors(rows: int, depth: int, columns: int) -> Layer:
    inputs = {"a": noise(depth, rows) * depth**-0.5, "b": noise(depth, columns)}
    return Layer("y = Gemm<transA = 1>(a, b)", inputs, lambda a, b: a.T @ b)


def distances(rows: int, columns: int, width: int) -> Layer:
    inputs = {"a": noise(rows, 1, width, dtype=F32), "b": noise(1, columns, width, dtype=F32)}
    nodes = "apart = Sub(a, b) y = ReduceL2<keepdims = 0>(apart, axes)"
    return Layer(nodes, inputs, lambda a, b, _: torch.cdist(a[:, 0], b[0]), {"axes": integers(2)})


def matmul_of_doubles(rows: int, depth: int, columns: int) -> Layer:
    inputs = {"a": noise(rows, depth, dtype=torch.float64), "b": noise(depth, columns, dtype=torch.float64)}
    return Layer("y = MatMul(a, b)", inputs, torch.matmul)


def operator_layers(device: str) -> Cases:
    n = 8 if device == "cuda" else 1
    yield from each(roi_align, ((1, 256, 64, 64), 100 * n, 7, 2), ((2, 64, 100, 100), 40 * n, 14, 0))
    yield from each(suppression, (300,), (1000 * n,))
    yield from each(deformable_convolution, ((n, 64, 48, 48), 64))
    yield from each(non_zero, ((1000 * n, 1000), 0.01), ((n, 80, 8400), 0.5))
    yield from each(compress, (500000 * n, 1, 0.5), (25000 * n, 85, 0.1))
    yield from each(unique, (200000 * n, 1000), (100000 * n, 10**9))
    yield from each(gather_points, ((1000, 1000), 200000 * n), ((64, 512, 96), 8000 * n))
    yield from each(one_hot, (1000 * n, 1000), (100000 * n, 10))
    yield from each(cross_entropy, (64 * n, 32000), (n, 21, 256, 256), (100000 * n, 10))
    yield from each(max_pool_with_places, ((n, 64, 112, 112), 2), ((n, 64, 112, 112), 3))
    yield from each(max_unpool, (n, 64, 128, 128))
    yield from each(instance_norm, (n, 64, 128, 128), (8 * n, 512, 7, 7))
    yield from each(batch_norm, (8 * n, 512, 7, 7), (10000 * n, 100))
    yield from each(hardmax, (1000 * n, 1000), (100000 * n, 10))
    yield from each(determinant, (20000 * n, 3), (100 * n, 32), (1, 256))
    yield from each(affine_grid, (4 * n, 256))
    yield from each(product_along, ((1000 * n, 1000), 1), ((n, 1000, 1000), 1))
    yield from each(masked_fill, ((n, 12, 256, 256), (n, 1, 1, 256)), ((1000 * n, 1001), (1000 * n, 1001)))
    yield from each(power, (500000 * n,))
    for dtype in ("int32", "int64"):
        yield from each(on_integers, *((op, dtype, 500000 * n) for op in ("Div", "Mod", "Less")))
    yield from each(sort_integers, (1, 200000 * n), (200 * n, 1000))
    yield from each(count_along, ((1000000 * n,), 0), ((n, 512, 512), 1))
    yield from each(planes_of_bytes, (n, 640, 640, 3))
    yield from each(quantize, (1000 * n, 1000))
    yield from each(matrix_by_vectors, (1024, 1024, 16 * n), (3, 3, 100000 * n), (64, 200, 1000 * n))
    yield from each(transposed_factors, (256, 2048 * n, 256), (3, 100000 * n, 3), (1000 * n, 16, 1000))
    yield from each(distances, (1000 * n, 1000, 3), (250 * n, 1000, 128))
    yield from each(matmul_of_doubles, (512 * n, 512, 512), (1, 2048, 256 * n))
