import json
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
Shapes = Mapping[str, Sequence[int | Sequence[int]]]  # each size is a number, or its least and its largest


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


def _bounds(name: str, shape: Sequence[int | Sequence[int]]) -> tuple[list[int], list[int]]:
    pairs = [size if isinstance(size, Sequence) else (size, size) for size in shape]
    if any(len(pair) != 2 for pair in pairs):
        raise Error(f"input {name!r}: each size must be a number or a pair (least, most), found {shape}")
    return [pair[0] for pair in pairs], [pair[1] for pair in pairs]


class Context:
    """One caller's scratch memory and state, for one thread at a time. Its runs can be cancelled.

    `state` maps inputs to the outputs that feed them at the next run. "auto" pairs each `past...` or
    `past_key_values...` with its `present...`, which takes in the recurrent layers of a Deeplearning4j
    network. State is neither passed nor returned, and stays on the device. It starts as zeros, with the
    batch of the first run, and an axis that grows starts empty. A run that fails leaves it as it was.
    """

    def __init__(self, model: "Model", state: Literal["auto"] | Mapping[str, str] | None = None) -> None:
        self._dtypes = {name: declared.dtype for name, declared in model.inputs.items()}
        wrap_result = partial(Tensor, partial(_synchronize, model._handle))
        self._caller = _native.Caller(model._handle, partial(prepare_input, self._dtypes), wrap_result)
        if isinstance(state, Mapping):
            for name, output in state.items():
                self._caller.bind_state(name, output)
        elif state == "auto":
            self._caller.bind_usual_state()
        elif state is not None:
            raise Error(f"state must be 'auto', or map inputs to outputs; found {state!r}")
        self.state = tuple(self._caller.state())  # the names of those inputs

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

    def warm_up(self, shapes: Shapes, outputs: Sequence[str] | None = None) -> None:
        """See `Model.warm_up`. The state stays as it is."""
        # The library refuses an unknown name, with the names that there are.
        types = {
            name: (DTYPES.index(self._dtypes.get(name, "f32")), *_bounds(name, shape))
            for name, shape in shapes.items()
        }
        self._caller.warm_up(types, outputs)

    def reset(self) -> None:
        """Forgets the state, so that the next run starts anew and may have another batch."""
        self._caller.reset()

    def truncate(self, length: int) -> None:
        """Keeps the first `length` positions of all state that grows."""
        self._caller.truncate(length)

    def read_state(self, name: str) -> Any:
        """A copy, in host memory, of what the input `name` gets at the next run."""
        return self._caller.read_state(name)

    def write_state(self, name: str, value: Any) -> None:
        """Replaces the state of the input `name` with a copy of `value`, which is as a run takes it."""
        self._caller.write_state(name, value)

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
        # What an ONNX file declares of itself, its inputs and its outputs.
        self.metadata: dict[str, Any] = json.loads(handle.metadata())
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

    def warm_up(self, shapes: Shapes, outputs: Sequence[str] | None = None) -> None:
        """Compiles for inputs of these shapes, by running on zeros.

        A pair is a range of sizes: `{"ids": [(1, 32), (1, 512)]}` is for batches of up to 32 rows of up to
        512 tokens. Axes with the same position and the same range are taken to vary together.
        """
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
    exact_shapes: bool = False,
) -> Model:
    """Loads a model from a path, from the contents of a file, or from a graph that has been built.

    `device` is "auto", "cpu", "cuda" or "cuda:N". `threads` are those of the CPU, and `memory_limit` is in
    bytes; 0 means no limit. `tune` times the candidates for each library call, and caches the winners.
    `normalizer` applies the one that a Deeplearning4j file holds to the inputs, and `revert_labels` undoes
    in the outputs what it does to labels. Random ops draw anew at each run, in a sequence that follows from
    `seed`. `map_files` spares a private copy of the model's files, which then must not be written to.
    `exact_shapes` plans and compiles for each shape apart, where by default one plan serves all sizes.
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
        exact_shapes,
    )
    _log.follow_logger()
    if isinstance(source, Graph):
        return Model(_native.load_graph(source._handle, settings))
    if isinstance(source, bytes | bytearray | memoryview):
        return Model(_native.load_bytes(np.frombuffer(source, np.uint8), settings))
    return Model(_native.load_file(os.fsencode(source), settings))
