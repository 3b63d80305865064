"""Runs a model on PyTorch's tensors through the C API, so that any build of the library can be timed."""

import ctypes
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import torch

DTYPES = {torch.bool: 0, torch.int64: 4, torch.float16: 9, torch.bfloat16: 10, torch.float32: 11}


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
    _fields_ = (("size", ctypes.c_size_t), ("device", ctypes.c_char_p))


def _describe(name: str, tensor: Any) -> _Tensor:
    shape = (ctypes.c_int64 * tensor.dim())(*tensor.shape)
    return _Tensor(
        name.encode(), DTYPES[tensor.dtype], tensor.is_cuda, tensor.dim(), shape, tensor.data_ptr()
    )


class DeviceModel:
    """Bound to dense inputs and outputs. On the GPU, a run is queued on PyTorch's current stream."""

    def __init__(
        self, library: Path, model: bytes, inputs: Mapping[str, Any], outputs: Sequence[Any]
    ) -> None:
        self._api = ctypes.CDLL(str(library))
        self._inputs = (_Tensor * len(inputs))(*(_describe(*named) for named in inputs.items()))
        self._outputs = (_Output * len(outputs))(
            *(_Output(None, y.is_cuda, y.data_ptr(), y.nbytes) for y in outputs)
        )
        self._model, self._context = ctypes.c_void_p(), ctypes.c_void_p()
        self._device = outputs[0].device.type
        options = ctypes.byref(_Options(ctypes.sizeof(_Options), self._device.encode()))
        self._call("load_bytes", model, ctypes.c_size_t(len(model)), options, ctypes.byref(self._model))
        self._call("context_create", self._model, ctypes.byref(self._context))

    def run(self) -> None:
        if self._device == "cuda":
            self._call("set_stream", self._context, ctypes.c_void_p(torch.cuda.current_stream().cuda_stream))
        counts = ctypes.c_size_t(len(self._inputs)), ctypes.c_size_t(len(self._outputs))
        self._call("run", self._context, self._inputs, counts[0], self._outputs, counts[1])

    def close(self) -> None:
        self._api.graphrun_context_release(self._context)
        self._api.graphrun_model_release(self._model)

    def _call(self, name: str, *arguments: Any) -> None:
        function = getattr(self._api, f"graphrun_{name}")
        function.restype = ctypes.c_void_p
        if status := function(*arguments):
            self._api.graphrun_status_message.restype = ctypes.c_char_p
            raise RuntimeError(self._api.graphrun_status_message(ctypes.c_void_p(status)).decode())
