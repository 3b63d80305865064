from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from numpy.typing import NDArray

from graphrun._errors import Error
from graphrun.onnxruntime._memory import HOST, Memory
from graphrun.onnxruntime._options import RunOptions
from graphrun.onnxruntime._value import OrtValue, dtype_from, gpu_from

if TYPE_CHECKING:
    from graphrun.onnxruntime._session import InferenceSession


class IOBinding:
    """Inputs are read in place. A result is copied into a buffer that is bound to it, once the run is done,
    so that buffer may be an input's too."""

    def __init__(self, session: "InferenceSession") -> None:
        self._session = session
        self._inputs: dict[str, Any] = {}
        self._destinations: dict[str, Memory | int] = {}  # a buffer, or only its device
        self._results: dict[str, Memory] = {}

    def bind_cpu_input(self, name: str, arr_on_cpu: NDArray[Any]) -> None:
        self._inputs[name] = arr_on_cpu

    def bind_ortvalue_input(self, name: str, ortvalue: OrtValue) -> None:
        self._inputs[name] = ortvalue._memory.view()

    def bind_input(
        self,
        name: str,
        device_type: str,
        device_id: int,
        element_type: Any,
        shape: Sequence[int],
        buffer_ptr: int,
    ) -> None:
        self._inputs[name] = _memory_at(buffer_ptr, element_type, shape, device_type, device_id).view()

    def bind_ortvalue_output(self, name: str, ortvalue: OrtValue) -> None:
        self._destinations[name] = self._results[name] = ortvalue._memory

    def bind_output(
        self,
        name: str,
        device_type: str = "cpu",
        device_id: int = 0,
        element_type: Any = None,
        shape: Sequence[int] | None = None,
        buffer_ptr: int | None = None,
    ) -> None:
        if buffer_ptr is None:
            self._destinations[name] = gpu_from(device_type, device_id)
        elif element_type is None or shape is None:
            raise ValueError("a buffer needs its `element_type` and `shape`")
        else:
            memory = _memory_at(buffer_ptr, element_type, shape, device_type, device_id)
            self.bind_ortvalue_output(name, OrtValue(memory))

    def get_outputs(self) -> list[OrtValue]:
        if self._results.keys() != self._destinations.keys():
            raise RuntimeError("there are no results until run_with_iobinding has run")
        return [OrtValue(self._results[name]) for name in self._destinations]

    def copy_outputs_to_cpu(self) -> list[NDArray[Any]]:
        return [value.numpy().copy() for value in self.get_outputs()]

    def clear_binding_inputs(self) -> None:
        self._inputs.clear()

    def clear_binding_outputs(self) -> None:
        self._destinations.clear()
        self._results.clear()

    def synchronize_inputs(self) -> None:
        """A run is ordered after the work on its stream."""

    def synchronize_outputs(self) -> None:
        """A run waits for its results."""

    def _run(self, options: RunOptions | None) -> None:
        if not self._destinations:
            raise Error("no output is bound")
        on_gpu = any((to if isinstance(to, int) else to.gpu) != HOST for to in self._destinations.values())
        results = self._session._compute(list(self._destinations), self._inputs, options, on_gpu)
        for name, destination in self._destinations.items():
            result = Memory.of(results[name])
            if isinstance(destination, int):
                self._results[name] = result.on(destination)
                continue
            try:
                destination.fill_from(result)
            except Error as error:
                raise Error(f"output {name!r}: {error}", error.kind) from None


def _memory_at(
    address: int, element_type: Any, shape: Sequence[int], device_type: str, device_id: int
) -> Memory:
    memory = Memory(address, dtype_from(element_type), tuple(shape), gpu_from(device_type, device_id))
    if min(shape, default=0) < 0 or (address == 0 and memory.byte_size > 0):
        raise ValueError(f"there can be no {memory} at address {address}")
    return memory
