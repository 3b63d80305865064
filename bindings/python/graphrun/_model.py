import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Literal, get_args

import numpy as np

from graphrun import _log, _native
from graphrun._arrays import DTYPES, Tensor, prepare_input
from graphrun._errors import Error
from graphrun._graph import Graph

Precision = Literal["model", "tf32", "f16", "bf16"]


@dataclass(frozen=True)
class Input:
    """A model's input. None stands for a dimension, or a whole shape, that each run may choose."""

    dtype: str
    shape: tuple[int | None, ...] | None
    has_default: bool


def declared_inputs(handle: _native.Model | _native.Trainer) -> dict[str, Input]:
    return {
        name: Input(
            DTYPES[dtype], None if dims is None else tuple(None if d < 0 else d for d in dims), default
        )
        for name, dtype, dims, default in handle.inputs()
    }


def precision_number(precision: Precision) -> int:
    precisions = get_args(Precision)
    if precision not in precisions:
        raise Error(f"expected one of the precisions {', '.join(precisions)}, found {precision!r}")
    return precisions.index(precision)


def _synchronize(model: _native.Model, stream: int) -> None:
    _native.Caller(model, prepare_input, Tensor).synchronize(stream)


class Context:
    """One caller's scratch memory, for one thread at a time. Use one to be able to cancel a run."""

    def __init__(self, model: "Model") -> None:
        self._dtypes = {name: declared.dtype for name, declared in model.inputs.items()}
        wrap_result = partial(Tensor, partial(_synchronize, model._handle))
        self._caller = _native.Caller(model._handle, partial(prepare_input, self._dtypes), wrap_result)

    def run(
        self,
        inputs: Mapping[str, Any],
        outputs: Sequence[str] | None = None,
        *,
        stream: int | None = None,
        on_device: bool | None = None,
    ) -> dict[str, Any]:
        """See `Model.run`."""
        return self._caller.run(inputs if type(inputs) is dict else dict(inputs), outputs, stream, on_device)

    def warm_up(self, shapes: Mapping[str, Sequence[int]], outputs: Sequence[str] | None = None) -> None:
        """See `Model.warm_up`."""
        # The library refuses an unknown name, with the names that there are.
        types = {name: (DTYPES.index(self._dtypes.get(name, "f32")), list(shapes[name])) for name in shapes}
        self._caller.warm_up(types, outputs)

    def cancel(self) -> None:
        """Stops the run in progress, even while it compiles. Any thread may call this."""
        self._caller.cancel()

    def trim(self) -> None:
        """Gives back the memory that is kept for speed."""
        self._caller.trim()


class Model:
    """A graph on a device, made by `load`. Any number of threads may use it at once."""

    def __init__(self, handle: _native.Model) -> None:
        self._handle = handle
        self._idle: list[Context] = []
        self.inputs = declared_inputs(handle)
        self.outputs = tuple(handle.outputs())
        # For each output that has class names: those that its elements index, or those of its columns.
        self.labels = {output: tuple(names) for output in self.outputs if (names := handle.labels(output))}
        self.device = handle.device()
        self.device_description = handle.device_description()

    def run(
        self,
        inputs: Mapping[str, Any],
        outputs: Sequence[str] | None = None,
        *,
        stream: int | None = None,
        on_device: bool | None = None,
    ) -> dict[str, Any]:
        """Computes the named values, or else the default outputs, without holding the GIL.

        Inputs are NumPy arrays, DLPack objects such as PyTorch's and CuPy's, or nested lists. Results are
        NumPy arrays, or `Tensor`s on the GPU if an input is there; `on_device` overrides that choice. With
        `stream`, a cudaStream_t as an integer, the work is queued there and results on the GPU are not
        waited for.
        """
        context = self._take_context()
        try:
            return context._caller.run(
                inputs if type(inputs) is dict else dict(inputs), outputs, stream, on_device
            )
        finally:
            self._idle.append(context)

    def warm_up(self, shapes: Mapping[str, Sequence[int]], outputs: Sequence[str] | None = None) -> None:
        """Compiles for inputs of these shapes, by running on zeros."""
        context = self._take_context()
        try:
            context.warm_up(shapes, outputs)
        finally:
            self._idle.append(context)

    def trim(self) -> None:
        """Gives back the scratch memory of every call that is not in progress."""
        self._idle.clear()

    def _take_context(self) -> Context:
        try:
            return self._idle.pop()
        except IndexError:
            return Context(self)


def load(
    source: str | os.PathLike[str] | bytes | bytearray | memoryview | Graph,
    device: str = "auto",
    *,
    precision: Precision = "model",
    threads: int = 0,
    memory_limit: int = 0,
    tune: bool = False,
    normalizer: bool = True,
    revert_labels: bool = False,
    seed: int = 0,
    map_files: bool = False,
) -> Model:
    """Loads a model from a path, from the contents of a file, or from a graph that has been built.

    `device` is "auto", "cpu", "cuda" or "cuda:N". `threads` are those of the CPU, and `memory_limit` is in
    bytes; 0 means no limit. `tune` times the candidates for each library call, and caches the winners.
    `normalizer` applies the one that a Deeplearning4j file holds to the inputs, and `revert_labels` undoes
    in the outputs what it does to labels. Random ops draw anew at each run, in a sequence that follows from
    `seed`. `map_files` spares a private copy of the model's files, which then must not be written to.
    """
    settings = _native.Settings(
        device,
        precision_number(precision),
        threads,
        memory_limit,
        tune,
        normalizer,
        revert_labels,
        seed % 2**64,
        map_files,
    )
    _log.follow_logger()
    if isinstance(source, Graph):
        return Model(_native.load_graph(source._handle, settings))
    if isinstance(source, bytes | bytearray | memoryview):
        return Model(_native.load_bytes(np.frombuffer(source, np.uint8), settings))
    return Model(_native.load_file(os.fsencode(source), settings))
