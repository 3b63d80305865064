"""Each kind of layer at two sizes, of which the second is ten times the work along its long axis."""

from collections.abc import Callable
from functools import partial

import layer_cases as cases
from layer_cases import Cases, Layer

# Each is a function of a count of thousands of elements, or of about that much work.
KINDS: dict[str, Callable[[int], Layer]] = {
    "attention, keys": lambda n: cases.attention(1, 8, 1024, n // 4, 64),
    "decoding, keys": lambda n: cases.attention(1, 32, 1, 2 * n, 64, groups=8),
    "matmul, depth": lambda n: cases.matmul(1, 512, n, 512),
    "convolution, height": lambda n: cases.convolution((1, n // 16, 128, 64), 64, 3, 2),
    "depthwise, height": lambda n: cases.depthwise((1, n // 8, 128, 64), 7),
    "max pool, height": lambda n: cases.max_pool((1, 64, n // 8, 128), 3, 2),
    "pool, height": lambda n: cases.pool(1, n // 8, 128, 64),
    "group norm, height": lambda n: cases.group_norm(1, n // 32, 128, 256),
    "layer norm, row": lambda n: cases.layer_norm(1000, n),
    "softmax, row": lambda n: cases.softmax(8, 128 * n),
    "argmax, row": lambda n: cases.argmax(8, 128 * n),
    "column sums, column": lambda n: cases.column_sums(4 * n, 256),
    "grid sample, height": lambda n: cases.grid_sample(1, 3, n // 2, 512),
    "pixel shuffle, height": lambda n: cases.pixel_shuffle(1, 64, n // 8, 128),
    "upsample, height": lambda n: cases.upsample(1, 16, n // 8, 128),
    "cumsum, line": lambda n: cases.running_sum(1, 1024 * n, 1),
    "cumsum, column": lambda n: cases.running_sum(4 * n, 256, 0),
    "top-100, row": lambda n: cases.top_k(1, 100 * n, 100),
    "sort, row": lambda n: cases.top_k(1, 100 * n, 100 * n),
    "scatter-add, updates": lambda n: cases.scatter_add(10**6, 1, 500 * n),
    "scatter-add of rows, updates": lambda n: cases.scatter_add(10**5, 128, 8 * n),
}

# The smaller size is mostly beyond the cache already, so that both are read from memory.
COUNTS = {"cpu": 4000, "cuda": 16000}
TENFOLD = ", tenfold"


def growing_layers(device: str) -> Cases:
    for kind, layer in KINDS.items():
        yield kind, partial(layer, COUNTS[device])
        yield kind + TENFOLD, partial(layer, 10 * COUNTS[device])
