"""Layers whose sizes are drawn from a seed, so that no kernel can have been tuned on them."""

import math
import random
from collections.abc import Callable
from functools import partial
from typing import Any

import layer_cases as cases
import layer_variety as variety
from layer_cases import Cases, Layer

Setting = tuple[Any, ...]

# Of a layer's largest operand. The cost of a call hides smaller ones.
ELEMENTS = {"cpu": (200_000, 4_000_000), "cuda": (500_000, 50_000_000)}

CHANNELS = [16, 24, 32, 40, 48, 64, 80, 96, 128, 160, 192, 256, 320, 384, 512]


class Sizes(random.Random):
    """Each method that is named for a kind of layer gives its arguments."""

    elements = 0

    def between(self, low: float, high: float) -> int:
        """Evenly on a logarithmic scale. Half of them are round."""
        size = round(math.exp(self.uniform(math.log(low), math.log(high))))
        return size // 16 * 16 if size > 48 and self.random() < 0.5 else size

    def rest(self, *taken: int) -> int:
        return max(1, self.elements // math.prod(taken))

    def rows(self, shortest: int = 4, longest: int = 200_000) -> tuple[int, int]:
        length = self.between(shortest, longest)
        return self.rest(length), length

    def image(self, channels: int = 0, axes: int = 2) -> tuple[int, ...]:
        channels = channels or self.choice(CHANNELS)
        longest = self.rest(channels) ** (1 / axes)
        side = self.between(max(longest / 64 ** (1 / axes), 7), max(longest, 7))
        return self.rest(channels, side**axes), channels, *[side] * axes

    def image_with_channels_last(self, channels: int = 0) -> tuple[int, ...]:
        batch, channels, *sides = self.image(channels)
        return batch, *sides, channels

    def volume(self) -> tuple[int, int, int]:
        sizes = [self.between(2, 500), self.between(8, 1000)]
        first, second, third = self.sample([*sizes, self.rest(*sizes)], 3)
        return first, second, third

    def attention(self) -> Setting:
        self.elements //= 4
        heads, width = self.choice([4, 6, 8, 12, 16, 32]), self.choice([32, 40, 64, 64, 80, 96, 128, 128])
        keys = self.between(32, min(max(self.rest(heads, width), 64), 8192))
        queries, mask = self.choice([(keys, ""), (keys, "causal"), (1, ""), (self.between(2, keys), "")])
        return (self.rest(heads, keys, width), heads, queries, width), keys, 0, mask

    def matmul(self) -> Setting:
        self.elements //= 4
        rows, depth, columns = (self.between(8, 2048) for _ in range(3))
        return self.rest(max(rows * depth, depth * columns, rows * columns)), rows, depth, columns

    def dense(self) -> Setting:
        self.elements //= 8
        depth, columns = (8 * self.between(4, 512) for _ in range(2))
        return self.rest(max(depth, columns)), depth, columns

    def convolution(self) -> Setting:
        self.elements //= 4
        channels, filters = (self.choice([3, *CHANNELS[:-3]]) for _ in range(2))
        axes = self.choice([1, 2, 2, 2, 2, 3])
        batch, _, *sides = self.image(max(channels, filters), axes)
        taps = self.choice([1, 3, 3, 3, 5, 7] if axes < 3 else [3])
        return (batch, channels, *sides), filters, taps, self.choice([1, 1, 2])

    def grouped_convolution(self) -> Setting:
        shape = self.image()
        return shape, shape[1], 3, self.choice([1, 1, 2]), shape[1] // self.choice([1, 1, 4, 8])

    def depthwise(self) -> Setting:
        return self.image_with_channels_last(), self.choice([3, 3, 5, 7]), self.choice([1, 1, 2])

    def transposed_convolution(self) -> Setting:
        self.elements //= 8
        shape = self.image(self.choice(CHANNELS[:-3]), self.choice([1, 2, 2, 2, 3]))
        return shape, self.choice([3, shape[1] // 2, shape[1] // 2, shape[1]]), self.choice([2, 3, 4]), 2

    def pooling(self) -> Setting:
        return self.image(), *self.choice([(2, 2), (3, 2), (3, 1), (5, 1)])

    def group_norm(self) -> Setting:
        shape = self.image()
        return shape, self.choice([1, 4, 8, shape[1]])

    def along_axis(self) -> Setting:
        return self.choice([(self.rows(), -1), (self.volume(), self.randrange(3))])

    def sums(self) -> Setting:
        return self.volume(), *self.choice([(0,), (1,), (2,), (0, 1), (0, 2), (1, 2)])

    def resize(self) -> Setting:
        scale = self.choice([0.5, 1.5, 2.0, 4.0])
        self.elements = int(self.elements / max(scale, 1) ** 2)
        batch, channels, side, _ = self.image(self.choice([3, 21, 0]))
        return (batch, channels, side + side % 2, side + side % 2), self.choice(["linear", "cubic"]), scale

    def transpose(self) -> Setting:
        return self.volume(), *self.choice([(0, 2, 1), (1, 0, 2), (2, 0, 1), (1, 2, 0), (2, 1, 0)])

    def embedding(self) -> Setting:
        count, width = self.rows(8, 4096)
        return self.between(100, self.rest(width) * 4 + 100), width, count

    def top_k(self) -> Setting:
        self.elements //= 4
        rows, length = self.rows(16)
        return rows, length, self.choice([self.between(1, min(length, 2000)), length])

    def scatter_add(self) -> Setting:
        columns = self.choice([1, self.between(2, 512)])
        most = self.rest(max(columns, 4))
        return self.between(most / 1000 + 8, most), columns, self.between(most / 1000 + 8, most)


KINDS: list[tuple[str, Callable[..., Layer], Callable[[Sizes], Setting]]] = [
    ("attention", variety.attention, Sizes.attention),
    ("matmul", cases.matmul, Sizes.matmul),
    ("convolution", variety.convolution, Sizes.convolution),
    ("grouped convolution", variety.convolution, Sizes.grouped_convolution),
    ("depthwise", cases.depthwise, Sizes.depthwise),
    ("transposed convolution", variety.transposed_convolution, Sizes.transposed_convolution),
    ("max pool", cases.max_pool, Sizes.pooling),
    ("average pool", variety.average_pool, Sizes.pooling),
    ("pool", cases.pool, Sizes.image_with_channels_last),
    ("group norm", variety.group_norm, Sizes.group_norm),
    (
        "group norm, channels last",
        cases.group_norm,
        lambda s: s.image_with_channels_last(32 * s.between(1, 20)),
    ),
    ("layer norm", cases.layer_norm, Sizes.rows),
    ("softmax", variety.softmax, Sizes.along_axis),
    ("log softmax", variety.log_softmax, Sizes.rows),
    ("argmax", variety.argmax, Sizes.along_axis),
    ("sums", variety.sums, Sizes.sums),
    ("resize", variety.resize, Sizes.resize),
    ("grid sample", cases.grid_sample, lambda s: s.image(s.choice([1, 3, 0]))),
    ("transpose", variety.transpose, Sizes.transpose),
    ("pad", variety.pad, lambda s: (s.image(), s.choice(["constant", "reflect", "edge"]))),
    ("concat", variety.concat, Sizes.volume),
    ("embedding", variety.embedding, Sizes.embedding),
    ("cumsum", cases.running_sum, lambda s: (*s.rows(), s.randrange(2))),
    ("top-k", cases.top_k, Sizes.top_k),
    ("scatter-add", cases.scatter_add, Sizes.scatter_add),
    ("dense", variety.dense, Sizes.dense),
]
DRAWS_OF_EACH = 4


def drawn_layers(device: str, seed: int) -> Cases:
    sizes = Sizes(seed)
    for kind, layer, draw in KINDS:
        for _ in range(DRAWS_OF_EACH):
            sizes.elements = sizes.between(*ELEMENTS[device])
            setting = draw(sizes)
            yield variety.named(kind, setting), partial(layer, *setting)
