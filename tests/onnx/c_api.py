"""Runs models through the C API, for machines that have libgraphrun but not the Python package."""

import ctypes
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Self

import ml_dtypes
import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]

DEFAULT_LIBRARY = Path(__file__).resolve().parents[2] / "build/release/lib/libgraphrun.so.0"

# In the order of graphrun_dtype.
DTYPES: list[np.dtype[Any]] = [
    *map(np.dtype, ["?", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "f2"]),
    *map(np.dtype, [ml_dtypes.bfloat16, np.float32, np.float64]),
]

UNSUPPORTED = 3
RUN_FAILED = 7
INTERNAL = 8


class GraphrunError(Exception):
    def __init__(self, kind: int, message: str) -> None:
        super().__init__(message)
        self.kind = kind


class _Tensor(ctypes.Structure):
    _fields_ = (
        ("name", ctypes.c_char_p),
        ("dtype", ctypes.c_int32),
        ("memory", ctypes.c_int32),
        ("rank", ctypes.c_size_t),
        ("shape", ctypes.POINTER(ctypes.c_int64)),
        ("data", ctypes.c_void_p),
    )


class _Output(ctypes.Structure):
    _fields_ = (
        ("name", ctypes.c_char_p),
        ("memory", ctypes.c_int32),
        ("buffer", ctypes.c_void_p),
        ("capacity", ctypes.c_size_t),
        ("result", _Tensor),
    )


class _Options(ctypes.Structure):
    _fields_ = (
        ("size", ctypes.c_size_t),
        ("device", ctypes.c_char_p),
        ("memory_limit", ctypes.c_int64),
        ("precision", ctypes.c_int32),
        ("threads", ctypes.c_int32),
        ("tune", ctypes.c_int32),
        ("no_fusion", ctypes.c_int32),
    )


def _to_array(tensor: _Tensor) -> Array:
    array = np.empty(tensor.shape[: tensor.rank], DTYPES[tensor.dtype])
    if array.size > 0:
        ctypes.memmove(array.ctypes.data, tensor.data, array.nbytes)
    return array


class Model:
    """A model from a file or from its bytes, with one context. Use it in a `with` statement."""

    def __init__(self, library: Path, source: Path | bytes, device: str, threads: int = 0) -> None:
        self._library = ctypes.CDLL(str(library))
        self._library.graphrun_status_message.restype = ctypes.c_char_p
        self._library.graphrun_model_output.restype = ctypes.c_char_p
        self._model = ctypes.c_void_p()
        self._context = ctypes.c_void_p()
        options = ctypes.byref(_Options(ctypes.sizeof(_Options), device.encode(), threads=threads))
        if isinstance(source, Path):
            self._call("graphrun_load", bytes(source), options, ctypes.byref(self._model))
        else:
            self._call(
                "graphrun_load_bytes",
                source,
                ctypes.c_size_t(len(source)),
                options,
                ctypes.byref(self._model),
            )
        self._call("graphrun_context_create", self._model, ctypes.byref(self._context))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._library.graphrun_context_release(self._context)
        self._library.graphrun_model_release(self._model)

    def run(self, inputs: Mapping[str, Array]) -> list[Array]:
        """The default outputs, in order."""
        arrays = {name: np.array(array, order="C") for name, array in inputs.items() if array.dtype in DTYPES}
        tensors = (_Tensor * len(arrays))()
        for index, (name, array) in enumerate(arrays.items()):
            shape = (ctypes.c_int64 * array.ndim)(*array.shape)
            tensors[index] = _Tensor(
                name.encode(), DTYPES.index(array.dtype), 0, array.ndim, shape, array.ctypes.data
            )
        count = 0
        while self._library.graphrun_model_output(self._model, ctypes.c_size_t(count)) is not None:
            count += 1
        outputs = (_Output * count)()
        self._call(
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

    def _call(self, name: str, *arguments: object) -> None:
        function = getattr(self._library, name)
        function.restype = ctypes.c_void_p
        status = ctypes.c_void_p(function(*arguments))
        if status:
            message = self._library.graphrun_status_message(status).decode()
            error = GraphrunError(self._library.graphrun_status_kind(status), message)
            self._library.graphrun_status_release(status)
            raise error
