"""Layers at points of a coarse grid, on which each size is extreme, odd or usual whatever the others are.

Sizes that are drawn on a scale seldom meet in such corners, as a few rows do with a depth of 50,257.
"""

import math
import random
from collections.abc import Callable
from typing import Any

import layer_cases as cases
import layer_rarities as rarities
import layer_variety as variety
import layer_wide_draws as wide
from layer_cases import Cases, Layer
from layer_draws import ELEMENTS, Setting

SIZES = [1, 2, 3, 5, 8, 13, 16, 24, 39, 64, 100, 127, 256, 333, 768, 1000, 2031, 4096, 11008, 50257]
CHANNELS = [1, 2, 3, 4, 8, 17, 32, 64, 96, 255, 512, 1024]
TOKENS = [1, 4, 7, 17, 49, 77, 256, 577, 1024, 4096]

# Of a product, for each element that an operand may have.
MOST_TERMS = 400


class Grid(random.Random):
    """Each method that is named for a kind of layer gives its arguments, or None if they do not suit."""

    def __init__(self, seed: int, device: str) -> None:
        super().__init__(seed)
        self.fewest, self.most = ELEMENTS[device]

    def suits(self, *elements: float, terms: float = 0) -> bool:
        return max(*elements, terms / 8) >= self.fewest and max(*elements, terms / MOST_TERMS) <= self.most

    def factors(self) -> Setting | None:
        batch = self.choice([(), (), (), (3,), (12,), (96,), (1000,), (20000,)])
        rows, depth, columns = self.choices(SIZES, k=3)
        count = math.prod(batch)
        sizes = count * rows * depth, count * depth * columns, count * rows * columns
        setting = (*batch, rows, depth), (*batch, depth, columns), not batch and self.random() < 0.5
        return setting if self.suits(*sizes, terms=sizes[0] * columns) else None

    def convolution(self) -> Setting | None:
        axes, batch, groups = self.choice([1, 2, 2, 2, 3]), self.choice([1, 8]), self.choice([1, 1, 1, 8, 0])
        channels, filters = self.choices(CHANNELS, k=2)
        groups, filters = (groups, filters) if groups else (channels, channels)
        taps = self.choice([1, 2, 3] if axes == 3 else [1, 2, 3, 3, 5, 7, 16])
        stride = self.choice([1, 1, 2, 4])
        side = self.choice([7, 12, 24, 56, 97, 224, 1000, 16000])
        pixels = batch * side**axes
        results = filters * pixels / stride**axes
        if channels % groups or filters % groups or side < taps:
            return None
        setting = (batch, channels, *[side] * axes), filters, taps, stride, 1, groups, self.random() < 0.6
        terms = results * channels // groups * taps**axes
        return setting if self.suits(channels * pixels, results, terms=terms) else None

    def pieces(self) -> Setting | None:
        outer, length, inner = self.choices(SIZES, k=3)
        count, are_equal = self.choice([2, 4, 12, 26, 60]), self.random() < 0.5
        lengths = tuple(length if are_equal else self.randint(1, length) for _ in range(count))
        return ((outer, 1, inner), 1, lengths) if self.suits(outer * sum(lengths) * inner) else None

    def middle_axis(self) -> Setting | None:
        shape = self.choice(SIZES), self.choice(SIZES[1:]), self.choice([1] * 8 + SIZES)
        return (shape, 1) if self.suits(math.prod(shape)) else None

    def best_few(self) -> Setting | None:
        rows, length, kept = self.choices(SIZES, k=3)
        return (rows, length, kept) if kept <= length and self.suits(4 * rows * length) else None

    def attention(self) -> Setting | None:
        batch, heads = self.choice([1, 4, 64, 500]), self.choice([1, 8, 12, 32])
        queries, width = self.choice(TOKENS), self.choice([16, 32, 40, 64, 80, 96, 128, 160, 256])
        keys, mask = self.choice([(queries, ""), (queries, "causal"), (self.choice(TOKENS), "")])
        lines = batch * heads * width
        suits = self.suits(2 * lines * max(queries, keys), terms=2 * lines * queries * keys)
        return ((batch, heads, queries, width), keys, 0, mask) if suits else None

    def series(self) -> Setting | None:
        batch, width = self.choice([1, 4, 16, 64, 256, 1024]), self.choice([32, 64, 128, 200, 256, 512, 1024])
        return (50, batch, width) if self.suits(self.fewest, terms=400 * batch * width**2) else None


KINDS: list[tuple[int, Callable[..., Layer], Callable[[Grid], Any]]] = [
    (90, wide.matmul, Grid.factors),
    (70, wide.convolution, Grid.convolution),
    (15, wide.concat, Grid.pieces),
    (10, variety.softmax, Grid.middle_axis),
    (10, rarities.unit_vectors, Grid.middle_axis),
    (15, cases.top_k, Grid.best_few),
    (20, variety.attention, Grid.attention),
    (10, rarities.lstm, Grid.series),
]


def grid_layers(device: str, seed: int) -> Cases:
    grid = Grid(seed, device)
    for count, layer, draw in KINDS:
        settings: dict[Setting, None] = {}
        while len(settings) < count:
            if setting := draw(grid):
                settings[setting] = None
        yield from variety.each(layer, *settings)
