"""ONNX Runtime's Python interface, on graphrun. See docs/onnxruntime.md.

>>> import graphrun.onnxruntime as onnxruntime
>>> onnxruntime.InferenceSession("model.onnx").run(None, {"x": array})
"""

import sys

import graphrun
from graphrun.onnxruntime import capi
from graphrun.onnxruntime._binding import IOBinding
from graphrun.onnxruntime._metadata import ModelMetadata, NodeArg
from graphrun.onnxruntime._options import (
    ExecutionMode,
    ExecutionOrder,
    GraphOptimizationLevel,
    RunOptions,
    SessionOptions,
)
from graphrun.onnxruntime._providers import get_all_providers, get_available_providers, get_device
from graphrun.onnxruntime._session import InferenceSession, set_seed
from graphrun.onnxruntime._value import OrtValue

__all__ = [
    "ExecutionMode",
    "ExecutionOrder",
    "GraphOptimizationLevel",
    "IOBinding",
    "InferenceSession",
    "ModelMetadata",
    "NodeArg",
    "OrtValue",
    "RunOptions",
    "SessionOptions",
    "capi",
    "disable_telemetry_events",
    "enable_telemetry_events",
    "get_all_providers",
    "get_available_providers",
    "get_build_info",
    "get_device",
    "get_version_string",
    "preload_dlls",
    "set_default_logger_severity",
    "set_default_logger_verbosity",
    "set_seed",
    "stand_in",
]
__version__ = "1.32.0"  # of the interface, since libraries compare it with the least that they need


def stand_in() -> None:
    """Makes every later `import onnxruntime` in this process give this module."""
    if sys.modules.get("onnxruntime") not in (None, sys.modules[__name__]):
        raise ImportError("onnxruntime is already imported; call stand_in() before whatever imports it")
    for name, module in list(sys.modules.items()):
        if name == __name__ or name.startswith(capi.__name__):
            sys.modules[name.removeprefix("graphrun.")] = module


def get_version_string() -> str:
    return __version__


def get_build_info() -> str:
    return f"graphrun {graphrun.__version__}"


def disable_telemetry_events() -> None:
    """graphrun has no telemetry."""


def enable_telemetry_events() -> None:
    """graphrun has no telemetry."""


def set_default_logger_severity(severity: int) -> None:
    """graphrun's messages follow Python's logger "graphrun" instead."""


def set_default_logger_verbosity(verbosity: int) -> None:
    """graphrun's messages follow Python's logger "graphrun" instead."""


def preload_dlls(
    cuda: bool = True, cudnn: bool = True, msvc: bool = True, directory: str | None = None
) -> None:
    """graphrun finds NVIDIA's libraries by itself, and looks in GRAPHRUN_CUDA_PATH first."""
