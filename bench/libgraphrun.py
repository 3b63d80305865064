"""The C API in ctypes, to time or check any build of the library without the Python package."""

import ctypes
from collections.abc import Sequence
from pathlib import Path

# In the order of graphrun_dtype, as NumPy and PyTorch name them.
DTYPE_NAMES = [
    *("bool", "int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64"),
    *("float16", "bfloat16", "float32", "float64"),
]


class GraphrunError(Exception):
    def __init__(self, kind: int, message: str) -> None:
        super().__init__(message)
        self.kind = kind


class Tensor(ctypes.Structure):
    _fields_ = (
        ("name", ctypes.c_char_p),
        ("dtype", ctypes.c_int32),
        ("memory", ctypes.c_int32),
        ("rank", ctypes.c_size_t),
        ("shape", ctypes.POINTER(ctypes.c_int64)),
        ("data", ctypes.c_void_p),
    )


class Output(ctypes.Structure):
    _fields_ = (
        ("name", ctypes.c_char_p),
        ("memory", ctypes.c_int32),
        ("buffer", ctypes.c_void_p),
        ("capacity", ctypes.c_size_t),
        ("result", Tensor),
    )


class Options(ctypes.Structure):
    """The first fields. The library takes `size` to mean that the rest have their defaults."""

    _fields_ = (
        ("size", ctypes.c_size_t),
        ("device", ctypes.c_char_p),
        ("memory_limit", ctypes.c_int64),
        ("precision", ctypes.c_int32),
        ("threads", ctypes.c_int32),
    )


def options_for(device: str, threads: int = 0) -> object:
    return ctypes.byref(Options(ctypes.sizeof(Options), device.encode(), threads=threads))


def tensor_at(address: int, name: str, dtype: str, shape: Sequence[int], is_on_gpu: bool = False) -> Tensor:
    dims = (ctypes.c_int64 * len(shape))(*shape)
    return Tensor(name.encode(), DTYPE_NAMES.index(dtype), is_on_gpu, len(shape), dims, address)


class Library(ctypes.CDLL):
    def __init__(self, path: Path | str) -> None:
        super().__init__(str(path))
        self.graphrun_status_message.restype = ctypes.c_char_p

    def call(self, name: str, *arguments: object) -> None:
        """Calls a function that returns a status, and raises that if there is one."""
        function = getattr(self, name)
        function.restype = ctypes.c_void_p
        if status := ctypes.c_void_p(function(*arguments)):
            message = self.graphrun_status_message(status).decode()
            error = GraphrunError(self.graphrun_status_kind(status), message)
            self.graphrun_status_release(status)
            raise error
