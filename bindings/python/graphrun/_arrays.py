"""Dtypes, and the arrays that need more than being passed straight to the library."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from graphrun._errors import Error

# graphrun's names with NumPy's, in the order of the C API's numbers.
_NUMPY_NAMES = {
    "bool": "bool",
    "i8": "int8",
    "i16": "int16",
    "i32": "int32",
    "i64": "int64",
    "u8": "uint8",
    "u16": "uint16",
    "u32": "uint32",
    "u64": "uint64",
    "f16": "float16",
    "bf16": "bfloat16",
    "f32": "float32",
    "f64": "float64",
}
DTYPES = list(_NUMPY_NAMES)

_DLPACK_CUDA = (2, 13)  # device and managed memory
_DEFAULT_STREAM = 1  # DLPack's name for the stream that CUDA calls 0
_NO_WAITING = -1


def dtype_number(dtype: Any) -> int:
    """Takes one of graphrun's names, or a NumPy dtype. Ours come first: to NumPy, "i8" is 8 bytes."""
    if isinstance(dtype, str) and dtype in _NUMPY_NAMES:
        return DTYPES.index(dtype)
    name = dtype if isinstance(dtype, str) else np.dtype(dtype).name
    if name not in _NUMPY_NAMES.values():
        raise Error(f"expected one of the dtypes {', '.join(DTYPES)}, found {name}")
    return list(_NUMPY_NAMES.values()).index(name)


def host_array(value: Any) -> tuple[NDArray[Any], int]:
    """An aligned row-major array and its dtype's number. It is a copy only if it must be."""
    array = np.asarray(value)
    number = dtype_number(array.dtype)
    array = np.require(array, array.dtype.newbyteorder("="), ["C", "A"])
    return (array.view(np.uint16) if DTYPES[number] == "bf16" else array), number


def from_numbers(value: Any, dtype: str) -> NDArray[Any]:
    """Floats may round; any other change of value is an error."""
    exact = np.asarray(value)
    if exact.dtype.name == _NUMPY_NAMES[dtype]:
        return exact
    if dtype == "bf16":
        raise Error("NumPy has no bf16; pass a PyTorch tensor or an array of ml_dtypes.bfloat16")
    if exact.dtype.kind not in "biuf":
        raise Error(f"expected an array or numbers, found {type(value).__name__}")
    with np.errstate(all="ignore"):
        array = exact.astype(_NUMPY_NAMES[dtype])
    kept = np.isfinite(array) == np.isfinite(exact) if array.dtype.kind == "f" else array == exact
    if not np.all(kept):
        raise Error(f"its values do not fit {dtype}")
    return array


def _contiguous(value: Any) -> tuple[Any, bool]:
    """The value in row-major order, and whether that took a copy."""
    if hasattr(value, "detach"):  # PyTorch
        value = value.detach()
        contiguous = value.contiguous()
        return contiguous, contiguous is not value
    if hasattr(value, "flags") and not value.flags.c_contiguous:  # CuPy
        return value.copy(order="C"), True
    return value, False


def _dlpack_capsule(value: Any, stream: int | None) -> object:
    if value.__dlpack_device__()[0] in _DLPACK_CUDA:
        return value.__dlpack__(stream=stream or _DEFAULT_STREAM)
    return value.__dlpack__()


def prepare_input(
    dtypes: dict[str, str], name: str, value: Any, stream: int | None
) -> tuple[object, int | None, bool]:
    """An array or a DLPack capsule, its dtype's number if that is known here, and whether it must be kept
    until a queued run is done, being a copy that the caller does not hold."""
    try:
        if isinstance(value, np.ndarray | np.generic):
            return *host_array(value), False
        if hasattr(value, "__dlpack__"):
            value, is_copy = _contiguous(value)
            return _dlpack_capsule(value, stream), None, is_copy
        # The dtype of an inner value is not known before a run: take the float type of the inputs.
        dtype = dtypes.get(name) or next((dtype for dtype in dtypes.values() if "f" in dtype), "f32")
        return *host_array(from_numbers(value, dtype)), False
    except (Error, ValueError) as error:
        raise Error(f"input {name!r}: {error}") from None


class Tensor:
    """A result that NumPy cannot hold: one on the GPU, or in bf16.

    `torch.from_dlpack` and `cupy.from_dlpack` take it without a copy, and so does another run.
    """

    def __init__(
        self,
        synchronize: Callable[[int], None],
        provider: Any,
        dtype: int,
        shape: list[int],
        stream: int | None,
    ) -> None:
        self.dtype = DTYPES[dtype]
        self.shape = tuple(shape)
        self._provider = provider
        self._synchronize = synchronize
        self._stream = stream  # on which it may still be being written

    def __dlpack__(self, *, stream: int | None = None, **options: Any) -> Any:
        if self._stream is not None and stream != _NO_WAITING:
            is_ordered = (stream or _DEFAULT_STREAM) == (self._stream or _DEFAULT_STREAM)
            if not is_ordered:
                self._synchronize(self._stream)
        return self._provider.__dlpack__(**options)

    def __dlpack_device__(self) -> tuple[int, int]:
        kind, ordinal = self._provider.__dlpack_device__()
        return kind, ordinal

    def __repr__(self) -> str:
        return f"<graphrun.Tensor {self.dtype}{list(self.shape)}>"
