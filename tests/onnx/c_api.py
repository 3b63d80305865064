"""Runs models through the C API, for machines that have libgraphrun but not the Python package."""

import ctypes
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Self

import ml_dtypes  # noqa: F401 (it gives NumPy bfloat16)
import numpy as np
from numpy.typing import NDArray

ROOT = Path(__file__).resolve().parents[2]
sys.path.append(str(ROOT / "bench"))

from libgraphrun import DTYPE_NAMES, Library, Output, Tensor, options_for, tensor_at  # noqa: E402
from libgraphrun import GraphrunError as GraphrunError  # noqa: E402

Array = NDArray[Any]

DEFAULT_LIBRARY = ROOT / "build/release/lib/libgraphrun.so.0"

DTYPES = [np.dtype(name) for name in DTYPE_NAMES]

UNSUPPORTED = 3
RUN_FAILED = 7
INTERNAL = 8


def _to_array(tensor: Tensor) -> Array:
    array = np.empty(tensor.shape[: tensor.rank], DTYPES[tensor.dtype])
    if array.size > 0:
        ctypes.memmove(array.ctypes.data, tensor.data, array.nbytes)
    return array


class Model:
    """A model from a file or from its bytes, with one context. Use it in a `with` statement."""

    def __init__(self, library: Path, source: Path | bytes, device: str, threads: int = 0) -> None:
        self._library = Library(library)
        self._library.graphrun_model_output.restype = ctypes.c_char_p
        self._model = ctypes.c_void_p()
        self._context = ctypes.c_void_p()
        options = options_for(device, threads)
        if isinstance(source, Path):
            self._library.call("graphrun_load", bytes(source), options, ctypes.byref(self._model))
        else:
            self._library.call(
                "graphrun_load_bytes",
                source,
                ctypes.c_size_t(len(source)),
                options,
                ctypes.byref(self._model),
            )
        self._library.call("graphrun_context_create", self._model, ctypes.byref(self._context))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._library.graphrun_context_release(self._context)
        self._library.graphrun_model_release(self._model)

    def run(self, inputs: Mapping[str, Array]) -> list[Array]:
        """The default outputs, in order."""
        arrays = {name: np.array(array, order="C") for name, array in inputs.items() if array.dtype in DTYPES}
        tensors = (Tensor * len(arrays))()
        for index, (name, array) in enumerate(arrays.items()):
            tensors[index] = tensor_at(array.ctypes.data, name, array.dtype.name, array.shape)
        count = 0
        while self._library.graphrun_model_output(self._model, ctypes.c_size_t(count)) is not None:
            count += 1
        outputs = (Output * count)()
        self._library.call(
            "graphrun_run",
            self._context,
            tensors,
            ctypes.c_size_t(len(arrays)),
            outputs,
            ctypes.c_size_t(count),
        )
        return [_to_array(output.result) for output in outputs]

    def labels(self, output: int) -> list[str]:
        """The names that go with a default output, if it has any."""
        self._library.graphrun_model_label.restype = ctypes.c_char_p
        name = self._library.graphrun_model_output(self._model, ctypes.c_size_t(output))
        names: list[str] = []
        while (
            label := self._library.graphrun_model_label(self._model, name, ctypes.c_size_t(len(names)))
        ) is not None:
            names.append(label.decode())
        return names
