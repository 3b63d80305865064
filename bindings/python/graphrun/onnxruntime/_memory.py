"""Arrays by their addresses, on the host or on a GPU."""

import math
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np

from graphrun import _native
from graphrun._arrays import DTYPES, Tensor, prepare_input
from graphrun._errors import Error
from graphrun._graph import Graph
from graphrun._model import Model, load

HOST = -1  # in place of the ordinal of a GPU


@cache
def copying_model(gpu: int) -> Model:
    """Gives its input back, so that a run is a copy to, from or within the device."""
    graph = Graph()
    graph.output("copy", graph.placeholder("bytes", "u8", [None]))
    return load(graph, "cpu" if gpu == HOST else f"cuda:{gpu}", threads=1)


@cache
def _copier(gpu: int) -> _native.Copier:
    return _native.Copier(copying_model(gpu)._handle)


@dataclass(frozen=True)
class Memory:
    """A row-major array, which `owner` keeps alive unless the caller does."""

    address: int
    dtype: int
    shape: tuple[int, ...]
    gpu: int
    owner: object = None

    @staticmethod
    def of(array: Any) -> "Memory":
        """Shares the memory of a NumPy array or a DLPack object, if that is contiguous."""
        prepared, dtype, _ = prepare_input({}, "value", array, None)
        owner, address, own_dtype, shape, gpu = _native.locate(prepared)
        return Memory(address, own_dtype if dtype is None else dtype, tuple(shape), gpu, owner)

    @staticmethod
    def zeros(dtype: int, shape: tuple[int, ...], gpu: int) -> "Memory":
        data: Any = np.zeros(math.prod(shape) * _native.dtype_size(dtype), np.uint8)
        if gpu != HOST:
            data = copying_model(gpu).run({"bytes": data}, on_device=True)["copy"]
        return Memory(Memory.of(data).address, dtype, shape, gpu, data)

    @property
    def byte_size(self) -> int:
        return math.prod(self.shape) * _native.dtype_size(self.dtype)

    def view(self) -> Any:
        """A NumPy array if NumPy can hold it, or else a Tensor."""
        array = _native.view(self.address, self.dtype, self.shape, self.gpu, self)
        if isinstance(array, np.ndarray):
            return array
        return Tensor(lambda stream: None, array, self.dtype, list(self.shape), None)

    def on(self, gpu: int) -> "Memory":
        """Itself if it is there, or else a copy."""
        if gpu == self.gpu:
            return self
        copy = Memory.zeros(self.dtype, self.shape, gpu)
        copy.fill_from(self)
        return copy

    def fill_from(self, source: "Memory") -> None:
        if (source.dtype, source.shape) != (self.dtype, self.shape):
            raise Error(f"{source} does not fit into {self}")
        if HOST not in (source.gpu, self.gpu) and source.gpu != self.gpu:
            source = source.on(HOST)
        if self.byte_size > 0 and source.address != self.address:
            copier = _copier(max(source.gpu, self.gpu))
            copier.copy(source.address, source.gpu != HOST, self.address, self.gpu != HOST, self.byte_size)

    def __str__(self) -> str:
        return f"{DTYPES[self.dtype]}{list(self.shape)}"
