"""Turns a list of execution providers into the devices to try."""

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

from graphrun._errors import Error, ErrorKind
from graphrun._model import Precision
from graphrun.onnxruntime._errors import refuse
from graphrun.onnxruntime._memory import copying_model

CPU = "CPUExecutionProvider"
CUDA = "CUDAExecutionProvider"

Providers = Sequence[str | tuple[str, Mapping[str, Any]]]

_CUDA_OPTIONS_IN_USE = ("device_id", "gpu_mem_limit", "use_tf32", "user_compute_stream")
_CUDA_TUNING_PREFIXES = (
    "arena_extend_strategy",
    "cudnn_conv",
    "do_copy_in_default_stream",
    "enable_cuda_graph",
    "enable_skip_layer_norm_strict_mode",
    "fuse_conv_bias",
    "gpu_external_",
    "has_user_compute_stream",
    "prefer_nhwc",
    "sdpa_kernel",
    "tunable_op_",
    "use_ep_level_unified_stream",
)
_NO_LIMIT = 2**63  # and above


@dataclass(frozen=True)
class Provider:
    name: str
    options: dict[str, str]
    device: str = "cpu"
    precision: Precision = "model"
    memory_limit: int = 0
    stream: int | None = None


def get_all_providers() -> list[str]:
    return [CUDA, CPU]


def get_available_providers() -> list[str]:
    return [CUDA, CPU] if _has_gpu() else [CPU]


def get_device() -> str:
    return "GPU" if _has_gpu() else "CPU"


@cache
def _has_gpu() -> bool:
    try:
        copying_model(0)
    except Error as error:
        if error.kind != ErrorKind.DEVICE_UNAVAILABLE:
            raise
        return False
    return True


def _cuda_provider(options: dict[str, str]) -> Provider:
    for key in options:
        if key not in _CUDA_OPTIONS_IN_USE and not key.startswith(_CUDA_TUNING_PREFIXES):
            refuse(f"the option {key!r} of {CUDA}")
    limit = int(options.get("gpu_mem_limit", _NO_LIMIT))
    return Provider(
        CUDA,
        options,
        device=f"cuda:{int(options.get('device_id', 0))}",
        precision="tf32" if options.get("use_tf32", "0").lower() in ("1", "true") else "model",
        memory_limit=0 if limit >= _NO_LIMIT else limit,
        stream=int(options.get("user_compute_stream", 0)) or None,
    )


def providers_to_try(
    providers: Providers | None, provider_options: Sequence[Mapping[str, Any]] | None
) -> list[Provider]:
    """In order of preference, ending with the CPU."""
    if isinstance(providers, str):
        raise ValueError("`providers` must be a list of names, or of names with their options")
    if provider_options and len(provider_options) != len(providers or ()):
        raise ValueError("`provider_options` must be as long as `providers`")
    chosen: list[Provider] = []
    for index, entry in enumerate(providers or ()):
        name, given = (entry, {}) if isinstance(entry, str) else entry
        if provider_options:
            given = provider_options[index]
        options = {str(key): str(value) for key, value in given.items()}
        if name == CPU:
            return [*chosen, Provider(CPU, options)]
        if name == CUDA:
            chosen.append(_cuda_provider(options))
        else:
            warnings.warn(f"{name} is passed over: graphrun has {CUDA} and {CPU}", stacklevel=4)
    return [*chosen, Provider(CPU, {})]
