from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from graphrun._arrays import DTYPES, dtype_number
from graphrun._errors import Error
from graphrun.onnxruntime._errors import refuse
from graphrun.onnxruntime._memory import HOST, Memory

# ONNX's number and name for each of graphrun's dtypes.
ONNX_TYPES = {
    "f32": (1, "float"),
    "u8": (2, "uint8"),
    "i8": (3, "int8"),
    "u16": (4, "uint16"),
    "i16": (5, "int16"),
    "i32": (6, "int32"),
    "i64": (7, "int64"),
    "bool": (9, "bool"),
    "f16": (10, "float16"),
    "f64": (11, "double"),
    "u32": (12, "uint32"),
    "u64": (13, "uint64"),
    "bf16": (16, "bfloat16"),
}


def dtype_from(element_type: Any) -> int:
    """Takes ONNX's number for a type, or what NumPy takes for a dtype."""
    if not isinstance(element_type, int):
        return dtype_number(np.dtype(element_type))
    for dtype, (number, _) in ONNX_TYPES.items():
        if number == element_type:
            return DTYPES.index(dtype)
    refuse(f"ONNX's element type {element_type}")


def gpu_from(device_type: str, device_id: int) -> int:
    if device_type not in ("cpu", "cuda"):
        refuse(f"the device type {device_type!r}")
    return device_id if device_type == "cuda" else HOST


class OrtValue:
    """A tensor on the host or on a GPU."""

    def __init__(self, memory: Memory) -> None:
        self._memory = memory

    @classmethod
    def ortvalue_from_numpy(
        cls, numpy_obj: NDArray[Any], /, device_type: str = "cpu", device_id: int = 0, vendor_id: int = -1
    ) -> "OrtValue":
        return cls(Memory.of(numpy_obj).on(gpu_from(device_type, device_id)))

    @classmethod
    def ortvalue_from_numpy_with_onnx_type(cls, data: NDArray[Any], /, onnx_element_type: int) -> "OrtValue":
        """Takes the array's bits for elements of that type."""
        memory = replace(Memory.of(data), dtype=dtype_from(onnx_element_type))
        if memory.byte_size != data.nbytes:
            raise Error(f"the elements of {memory} are not as wide as the array's {data.dtype}")
        return cls(memory)

    @classmethod
    def ortvalue_from_shape_and_type(
        cls,
        shape: Sequence[int],
        element_type: Any,
        device_type: str = "cpu",
        device_id: int = 0,
        vendor_id: int = -1,
    ) -> "OrtValue":
        return cls(Memory.zeros(dtype_from(element_type), tuple(shape), gpu_from(device_type, device_id)))

    @classmethod
    def from_dlpack(cls, data: Any, /) -> "OrtValue":
        return cls(Memory.of(data))

    def __dlpack__(self, **options: Any) -> Any:
        return self._memory.view().__dlpack__(**options)

    def __dlpack_device__(self) -> tuple[int, int]:
        kind, ordinal = self._memory.view().__dlpack_device__()
        return kind, ordinal

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray[Any]:
        array = np.asarray(self.numpy(), dtype)
        return array.copy() if copy else array

    def numpy(self) -> NDArray[Any]:
        array = self._memory.on(HOST).view()
        if not isinstance(array, np.ndarray):
            raise Error(f"NumPy cannot hold {self._memory}; take it through DLPack")
        return array

    def update_inplace(self, data: "NDArray[Any] | OrtValue") -> None:
        self._memory.fill_from(data._memory if isinstance(data, OrtValue) else Memory.of(data))

    def data_ptr(self) -> int:
        return self._memory.address

    def device_name(self) -> str:
        return "cpu" if self._memory.gpu == HOST else "cuda"

    def shape(self) -> list[int]:
        return list(self._memory.shape)

    def element_type(self) -> int:
        return ONNX_TYPES[DTYPES[self._memory.dtype]][0]

    def data_type(self) -> str:
        return f"tensor({ONNX_TYPES[DTYPES[self._memory.dtype]][1]})"

    def tensor_size_in_bytes(self) -> int:
        return self._memory.byte_size

    def has_value(self) -> bool:
        return True

    def is_tensor(self) -> bool:
        return True

    def is_sparse_tensor(self) -> bool:
        return False

    def is_tensor_sequence(self) -> bool:
        return False
