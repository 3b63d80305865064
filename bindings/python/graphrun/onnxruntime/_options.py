"""Options that only tune ONNX Runtime are kept, to no effect. Those that promise more are refused."""

import enum
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

from graphrun._errors import Error, ErrorKind
from graphrun._model import Context
from graphrun.onnxruntime._errors import refuse

# Unless they are "0" or empty, these have ONNX Runtime read or write other files.
_REFUSED_ENTRIES = ("ep.context_enable", "session.model_external_initializers_file_folder_path")


class GraphOptimizationLevel(enum.IntEnum):
    ORT_DISABLE_ALL = 0
    ORT_ENABLE_BASIC = 1
    ORT_ENABLE_EXTENDED = 2
    ORT_ENABLE_LAYOUT = 3
    ORT_ENABLE_ALL = 99


class ExecutionMode(enum.IntEnum):
    ORT_SEQUENTIAL = 0
    ORT_PARALLEL = 1


class ExecutionOrder(enum.IntEnum):
    DEFAULT = 0
    PRIORITY_BASED = 1
    MEMORY_EFFICIENT = 2


def _entry(entries: dict[str, str], key: str) -> str:
    if key not in entries:
        raise RuntimeError(f"there is no configuration entry {key!r}")
    return entries[key]


@dataclass(slots=True, eq=False)
class SessionOptions:
    intra_op_num_threads: int = 0
    inter_op_num_threads: int = 0
    graph_optimization_level: GraphOptimizationLevel = GraphOptimizationLevel.ORT_ENABLE_ALL
    execution_mode: ExecutionMode = ExecutionMode.ORT_SEQUENTIAL
    execution_order: ExecutionOrder = ExecutionOrder.DEFAULT
    enable_cpu_mem_arena: bool = True
    enable_mem_pattern: bool = True
    enable_mem_reuse: bool = True
    use_deterministic_compute: bool = False
    use_per_session_threads: bool = True
    log_severity_level: int = -1
    log_verbosity_level: int = 0
    logid: str = ""
    enable_profiling: bool = False
    profile_file_prefix: str = "onnxruntime_profile_"
    optimized_model_filepath: str = ""
    _entries: dict[str, str] = field(default_factory=dict, init=False, repr=False)
    _fixed_dims: dict[str, int] = field(default_factory=dict, init=False, repr=False)

    def add_session_config_entry(self, key: str, value: str) -> None:
        if key in _REFUSED_ENTRIES and value not in ("", "0"):
            refuse(f"the configuration entry {key!r}")
        self._entries[key] = value

    def get_session_config_entry(self, key: str) -> str:
        return _entry(self._entries, key)

    def add_free_dimension_override_by_name(self, name: str, size: int) -> None:
        """The size shows in the session's metadata. Runs may still have others."""
        self._fixed_dims[name] = size

    def add_free_dimension_override_by_denotation(self, denotation: str, size: int) -> None:
        """Each run's sizes come from its inputs."""

    def add_initializer(self, *_: Any) -> None:
        refuse("add_initializer; pass the value with the inputs of each run")

    def add_external_initializers(self, *_: Any) -> None:
        refuse("add_external_initializers; keep the files beside the model's")

    add_external_initializers_from_files_in_memory = add_external_initializers

    def register_custom_ops_library(self, *_: Any) -> None:
        refuse("libraries of custom ops")

    def _check(self) -> None:
        if self.enable_profiling:
            refuse("enable_profiling; use `graphrun bench --profile`")
        if self.optimized_model_filepath:
            refuse("optimized_model_filepath; compiled kernels are kept in its disk cache")


@dataclass(slots=True, eq=False)
class RunOptions:
    log_severity_level: int = -1
    log_verbosity_level: int = 0
    logid: str = ""
    only_execute_path_to_fetches: bool = False
    _entries: dict[str, str] = field(default_factory=dict, init=False, repr=False)
    _terminate: bool = field(default=False, init=False, repr=False)
    _running: list[Context] = field(default_factory=list, init=False, repr=False)

    @property
    def terminate(self) -> bool:
        """Setting it, from any thread, stops the runs that have these options."""
        return self._terminate

    @terminate.setter
    def terminate(self, value: bool) -> None:
        self._terminate = value
        if value:
            for context in list(self._running):
                context.cancel()

    def add_run_config_entry(self, key: str, value: str) -> None:
        self._entries[key] = value

    def get_run_config_entry(self, key: str) -> str:
        return _entry(self._entries, key)

    def add_active_adapter(self, *_: Any) -> None:
        refuse("LoRA adapters")

    @contextmanager
    def _watching(self, context: Context) -> Iterator[None]:
        self._running.append(context)
        try:
            if self._terminate:
                raise Error("the run's options say to terminate", ErrorKind.CANCELLED)
            yield
        finally:
            self._running.remove(context)
