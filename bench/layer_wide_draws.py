"""Layers whose ranks, axes, windows, strides and groups are drawn too, far beyond what is usual."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import layer_cases as cases
import layer_rarities as rarities
import layer_variety as variety
import torch
from layer_cases import F32, Cases, Layer, integers, noise
from layer_draws import CHANNELS, ELEMENTS, Setting, Sizes
from layer_variety import Shape, of_one
from torch.nn import functional


def on_images(node: str, shape: Shape, is_last: bool, peer: Callable[..., Any], **weights: Any) -> Layer:
    """`shape` has its channels first, and `node` reads `image`."""
    if is_last:
        return cases.channels_last(f"result = {node}", noise(shape[0], *shape[2:], shape[1]), peer, weights)
    return Layer(f"y = {node}", {"image": noise(*shape)}, peer, weights)


def convolution(
    shape: Shape, filters: int, taps: int, stride: int, dilation: int, groups: int, is_last: bool
) -> Layer:
    axes, pad = len(shape) - 2, taps // 2 * dilation
    w = noise(filters, shape[1] // groups, *[taps] * axes) / 10
    if is_last and axes == 2:
        w = w.contiguous(memory_format=torch.channels_last)
    steps = f"strides = {[stride] * axes}, dilations = {[dilation] * axes}"
    node = f"Conv<pads = {[pad] * 2 * axes}, {steps}, group = {groups}>(image, w, b)"
    convolve = getattr(functional, f"conv{axes}d")
    peer = partial(convolve, stride=stride, padding=pad, dilation=dilation, groups=groups)
    return on_images(node, shape, is_last, peer, w=w, b=noise(filters))


def pooling(kind: str, shape: Shape, taps: int, stride: int, pad: int, is_last: bool) -> Layer:
    axes = len(shape) - 2
    window = f"kernel_shape = {[taps] * axes}, strides = {[stride] * axes}, pads = {[pad] * 2 * axes}"
    node = f"MaxPool<{window}>" if kind == "max" else f"AveragePool<{window}, count_include_pad = 1>"
    peer = partial(getattr(functional, f"{kind}_pool{axes}d"), kernel_size=taps, stride=stride, padding=pad)
    return on_images(f"{node}(image)", shape, is_last, peer)


def reduction(kind: str, shape: Shape, axes: Shape) -> Layer:
    reduce: Callable[..., Any] = {"Sum": torch.sum, "Mean": torch.mean, "Max": torch.amax}[kind]
    peer = partial(reduce, dim=axes, keepdim=True)
    return of_one(f"Reduce{kind}(x, axes)", noise(*shape), peer, axes=integers(*axes))


def product(first: Shape, second: Shape) -> Layer:
    return Layer("y = Mul(a, b)", {"a": noise(*first), "b": noise(*second)}, torch.mul)


def concat(shape: Shape, axis: int, lengths: Shape) -> Layer:
    pieces = {f"x{i}": noise(*shape[:axis], length, *shape[axis + 1 :]) for i, length in enumerate(lengths)}
    return Layer(f"y = Concat<axis = {axis}>({', '.join(pieces)})", pieces, lambda *x: torch.cat(x, axis))


def crop(shape: Shape, starts: Shape, ends: Shape) -> Layer:
    box = tuple(map(slice, starts, ends))
    bounds = {"starts": integers(*starts), "ends": integers(*ends)}
    return of_one("Slice(x, starts, ends)", noise(*shape), lambda x: x[box].clone(), **bounds)


def running_sum(shape: Shape, axis: int) -> Layer:
    x = noise(*shape, dtype=F32)
    return of_one("CumSum(x, axis)", x, lambda x: x.cumsum(axis), axis=torch.tensor(axis))


def matmul(left: Shape, right: Shape, is_constant: bool) -> Layer:
    a, b = {"a": noise(*left) * left[-1] ** -0.5}, {"b": noise(*right)}
    return Layer("y = MatMul(a, b)", a if is_constant else a | b, torch.matmul, b if is_constant else {})


class WideSizes(Sizes):
    def shape(self) -> Shape:
        shares = [self.random() ** 2 + 0.08 for _ in range(self.choice([2, 3, 4, 4, 5]))]
        sizes = (max(2, round(self.elements ** (share / sum(shares)))) for share in shares)
        return tuple(size // 8 * 8 if size > 24 and self.random() < 0.5 else size for size in sizes)

    def shape_and_axis(self) -> tuple[Shape, int]:
        shape = self.shape()
        return shape, self.randrange(len(shape))

    def oblong(self, least_side: int) -> Shape:
        axes = self.choice([1, 2, 2, 2, 3])
        batch, channels, *sides = self.image(self.choice([3, 8, 12, 21, 100, 640, 1024, *CHANNELS]), axes)
        least = least_side // 2 if axes == 3 else least_side
        return batch, channels, *(max(least, round(side * self.uniform(0.7, 1.4))) for side in sides)

    def taps_for(self, shape: Shape, *plane: int) -> int:
        return self.choice([2, 3] if len(shape) == 5 else plane)

    def any_convolution(self) -> Setting:
        self.elements //= 4
        batch, channels, *sides = shape = self.oblong(24)
        filters = self.choice([1, 2, 4, 8, 21, 100, *CHANNELS[:-3]])
        taps = self.taps_for(shape, 1, 2, 3, 3, 4, 5, 7, 9, 11)
        stride = self.choice([1, 1, 2, 3, 4, taps])
        dilation = self.choice([1, 1, 1, 2, 4]) if taps < 6 and stride == 1 else 1
        groups = math.gcd(self.choice([1, 1, 1, 2, 4]), channels, filters)
        batch = max(1, min(batch, batch * channels * stride ** len(sides) // filters))
        return (batch, channels, *sides), filters, taps, stride, dilation, groups, self.random() < 0.5

    def any_depthwise(self) -> Setting:
        shape = self.oblong(24)
        taps = self.taps_for(shape, 3, 3, 4, 5, 7, 9, 13)
        steps = self.choice([1, 1, 2]), self.choice([1, 1, 2, 3]) if taps < 6 else 1
        return shape, shape[1] * self.choice([1, 1, 1, 2]), taps, *steps, shape[1], self.random() < 0.5

    def any_transposed_convolution(self) -> Setting:
        self.elements //= 16
        shape = self.oblong(8)
        stride = 2 if len(shape) == 5 else self.choice([2, 2, 3, 4, 5])
        return shape, self.choice([1, 3, 16, 32, 64]), self.choice([stride, stride + 1, 2 * stride]), stride

    def any_pooling(self) -> Setting:
        shape = self.oblong(17)
        taps = self.taps_for(shape, 2, 3, 4, 5, 7, 8, 9, 16)
        window = taps, self.choice([1, 2, taps, taps]), self.choice([0, taps // 2])
        return self.choice(["max", "avg"]), shape, *window, self.random() < 0.5

    def any_reduction(self) -> Setting:
        shape = self.shape()
        axes = self.sample(range(len(shape)), self.randint(1, len(shape)))
        return self.choice(["Sum", "Mean", "Max"]), shape, tuple(sorted(axes))

    def broadcast(self) -> Setting:
        shape = self.shape()
        return shape, tuple(self.choice([1, size]) for size in shape)

    def pieces(self) -> Setting:
        shape, axis = self.shape_and_axis()
        count = self.choice([2, 3, 5, 12])
        return shape, axis, tuple(self.randint(1, max(1, shape[axis] // 2)) for _ in range(count))

    def box(self) -> Setting:
        shape = self.shape()
        starts = tuple(self.choice([0, 0, 1, size // 4]) for size in shape)
        return shape, starts, tuple(self.choice([size, size, max(2, 3 * size // 4)]) for size in shape)

    def permutation(self) -> Setting:
        shape = self.shape()
        order = self.sample(range(len(shape)), len(shape))
        return shape, *(order if order != sorted(order) else reversed(order))

    def picks(self) -> Setting:
        shape, axis = self.shape_and_axis()
        return shape, axis, self.between(max(1, shape[axis] / 8), shape[axis])

    def best_few(self) -> Setting:
        shape, axis = self.shape_and_axis()
        return shape, axis, self.between(1, min(shape[axis], 300))

    def factors(self) -> Setting:
        rows, depth, columns = (self.between(1, 4096) for _ in range(3))
        depth = min(depth, self.rest(columns))
        batch = self.rest(4, max(rows * depth, rows * columns))
        left, right = (rows, depth), (depth, columns)
        return self.choice(
            [
                ((batch, *left), right, self.random() < 0.7),
                (left, right, self.random() < 0.7),
                (left, (self.rest(4, max(rows, depth), columns), *right), False),
            ]
        )

    def series(self) -> Setting:
        return self.between(20, 200), self.between(1, 64), 16 * self.between(2, 48)


KINDS: list[tuple[Callable[..., Layer], Callable[[WideSizes], Setting]]] = [
    *[(convolution, WideSizes.any_convolution)] * 3,
    (convolution, WideSizes.any_depthwise),
    (variety.transposed_convolution, WideSizes.any_transposed_convolution),
    *[(pooling, WideSizes.any_pooling)] * 2,
    (reduction, WideSizes.any_reduction),
    (product, WideSizes.broadcast),
    (concat, WideSizes.pieces),
    (crop, WideSizes.box),
    (running_sum, WideSizes.shape_and_axis),
    (variety.softmax, WideSizes.shape_and_axis),
    (variety.argmax, WideSizes.shape_and_axis),
    (variety.transpose, WideSizes.permutation),
    (rarities.gather_along, WideSizes.picks),
    (rarities.gather_elements, WideSizes.picks),
    (rarities.top_k_along, WideSizes.best_few),
    (matmul, WideSizes.factors),
    (rarities.lstm, WideSizes.series),
]
DRAWS_OF_EACH = 12


def widely_drawn_layers(device: str, seed: int) -> Cases:
    sizes = WideSizes(seed)
    for layer, draw in KINDS:
        for _ in range(DRAWS_OF_EACH):
            sizes.elements = sizes.between(*ELEMENTS[device])
            yield from variety.each(layer, draw(sizes))
