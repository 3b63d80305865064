"""Runs a model on PyTorch's tensors through the C API, so that any build of the library can be timed."""

import ctypes
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import torch
from libgraphrun import Library, Output, Tensor, options_for, tensor_at


def _describe(name: str, tensor: Any) -> Tensor:
    dtype = str(tensor.dtype).removeprefix("torch.")
    return tensor_at(tensor.data_ptr(), name, dtype, tensor.shape, tensor.is_cuda)


class DeviceModel:
    """Bound to dense inputs and outputs. On the GPU, a run is queued on PyTorch's current stream."""

    def __init__(
        self, library: Path, model: bytes, inputs: Mapping[str, Any], outputs: Sequence[Any]
    ) -> None:
        self._api = Library(library)
        self._inputs = (Tensor * len(inputs))(*(_describe(*named) for named in inputs.items()))
        self._outputs = (Output * len(outputs))(
            *(Output(None, y.is_cuda, y.data_ptr(), y.nbytes) for y in outputs)
        )
        self._model, self._context = ctypes.c_void_p(), ctypes.c_void_p()
        self._device = outputs[0].device.type
        options = options_for(self._device)
        self._api.call(
            "graphrun_load_bytes", model, ctypes.c_size_t(len(model)), options, ctypes.byref(self._model)
        )
        self._api.call("graphrun_context_create", self._model, ctypes.byref(self._context))

    def run(self) -> None:
        if self._device == "cuda":
            self._api.call(
                "graphrun_set_stream", self._context, ctypes.c_void_p(torch.cuda.current_stream().cuda_stream)
            )
        counts = ctypes.c_size_t(len(self._inputs)), ctypes.c_size_t(len(self._outputs))
        self._api.call("graphrun_run", self._context, self._inputs, counts[0], self._outputs, counts[1])

    def close(self) -> None:
        self._api.graphrun_context_release(self._context)
        self._api.graphrun_model_release(self._model)
