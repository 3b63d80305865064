import os
import threading
import warnings
from collections.abc import Callable, Mapping, Sequence
from contextlib import nullcontext
from typing import Any

from graphrun._errors import Error, ErrorKind
from graphrun._model import Model, load
from graphrun.onnxruntime._binding import IOBinding
from graphrun.onnxruntime._errors import translated
from graphrun.onnxruntime._memory import Memory
from graphrun.onnxruntime._metadata import ModelMetadata, NodeArg, Signature
from graphrun.onnxruntime._options import RunOptions, SessionOptions
from graphrun.onnxruntime._providers import CPU, Provider, Providers, providers_to_try
from graphrun.onnxruntime._value import OrtValue
from graphrun.onnxruntime.capi.onnxruntime_pybind11_state import NoSuchFile

_seed = int.from_bytes(os.urandom(8), "little")


def set_seed(seed: int) -> None:
    """For the random ops of later sessions. Without it, each process draws other numbers."""
    global _seed
    _seed = seed


class InferenceSession:
    """A model on one device. Any number of threads may run it at once."""

    def __init__(
        self,
        path_or_bytes: str | bytes | os.PathLike[str],
        sess_options: SessionOptions | None = None,
        providers: Providers | None = None,
        provider_options: Sequence[Mapping[str, Any]] | None = None,
        **tuning: Any,
    ) -> None:
        if not isinstance(path_or_bytes, str | bytes | os.PathLike):
            raise TypeError(f"expected a path or bytes, found {type(path_or_bytes).__name__}")
        if not isinstance(path_or_bytes, bytes) and not os.path.exists(path_or_bytes):
            raise NoSuchFile(f"there is no file {os.fspath(path_or_bytes)!r}", ErrorKind.INVALID_FILE)
        self._source = path_or_bytes
        self._model_path = None if isinstance(path_or_bytes, bytes) else os.fspath(path_or_bytes)
        self._options = sess_options or SessionOptions()
        self._options._check()
        self._may_fall_back = bool(int(tuning.get("enable_fallback", 1))) and (
            self._options._entries.get("session.disable_cpu_ep_fallback") != "1"
        )
        self.set_providers(providers, provider_options)

    def set_providers(
        self, providers: Providers | None = None, provider_options: Sequence[Mapping[str, Any]] | None = None
    ) -> None:
        """Loads the model again, on the first of them that can be used."""
        for provider in providers_to_try(providers, provider_options):
            try:
                self._model = self._load(provider)
            except Error as error:
                if error.kind != ErrorKind.DEVICE_UNAVAILABLE or not self._may_fall_back:
                    raise translated(error) from None
                warnings.warn(f"{provider.name} is passed over: {error}", stacklevel=3)
                continue
            self._provider = provider
            self._signature = Signature(self._model, self._options._fixed_dims)
            return

    def _load(self, provider: Provider) -> Model:
        return load(
            self._source,
            provider.device,
            precision=provider.precision,
            threads=max(self._options.intra_op_num_threads, 0),
            memory_limit=provider.memory_limit,
            seed=_seed,
        )

    def disable_fallback(self) -> None:
        self._may_fall_back = False

    def enable_fallback(self) -> None:
        self._may_fall_back = True

    def get_providers(self) -> list[str]:
        return list(self.get_provider_options())

    def get_provider_options(self) -> dict[str, dict[str, str]]:
        options = {self._provider.name: dict(self._provider.options)}
        if self._provider.name != CPU:
            options[self._provider.name].setdefault("device_id", "0")
            options[CPU] = {}
        return options

    def get_session_options(self) -> SessionOptions:
        return self._options

    def get_inputs(self) -> list[NodeArg]:
        return list(self._signature.inputs)

    def get_outputs(self) -> list[NodeArg]:
        return list(self._signature.outputs)

    def get_overridable_initializers(self) -> list[NodeArg]:
        return list(self._signature.overridable)

    def get_modelmeta(self) -> ModelMetadata:
        return self._signature.metadata

    def end_profiling(self) -> str:
        """No file's name, since profiling cannot have been enabled."""
        return ""

    def run(
        self,
        output_names: Sequence[str] | None,
        input_feed: Mapping[str, Any],
        run_options: RunOptions | None = None,
    ) -> list[Any]:
        names = output_names or self._model.outputs
        results = self._compute(names, input_feed, run_options, on_gpu=False)
        for name, decode in self._signature.decoders.items():
            if name in results:
                results[name] = decode(results[name])
        return [results[name] for name in names]

    def run_async(
        self,
        output_names: Sequence[str] | None,
        input_feed: Mapping[str, Any],
        callback: Callable[[list[Any], Any, str], object],
        user_data: Any,
        run_options: RunOptions | None = None,
    ) -> None:
        """Calls `callback(results, user_data, error_message)` on another thread."""
        inputs = dict(input_feed)

        def run_and_report() -> None:
            try:
                results, message = self.run(output_names, inputs, run_options), ""
            except (Error, TypeError, ValueError) as error:
                results, message = [], str(error)
            callback(results, user_data, message)

        threading.Thread(target=run_and_report).start()

    def run_with_ort_values(
        self,
        output_names: Sequence[str] | None,
        input_dict_ort_values: Mapping[str, OrtValue],
        run_options: RunOptions | None = None,
    ) -> list[OrtValue]:
        names = output_names or self._model.outputs
        results = self._compute(names, input_dict_ort_values, run_options, on_gpu=False)
        return [OrtValue(Memory.of(results[name])) for name in names]

    def io_binding(self) -> IOBinding:
        return IOBinding(self)

    def run_with_iobinding(self, iobinding: IOBinding, run_options: RunOptions | None = None) -> None:
        try:
            iobinding._run(run_options)
        except Error as error:
            raise translated(error) from None

    def _compute(
        self, names: Sequence[str], feed: Mapping[str, Any], options: RunOptions | None, on_gpu: bool
    ) -> dict[str, Any]:
        missing = [argument.name for argument in self._signature.inputs if argument.name not in feed]
        if missing:
            raise ValueError(f"the inputs {missing} are missing from {list(feed)}")
        inputs = {
            name: value._memory.view() if isinstance(value, OrtValue) else value
            for name, value in feed.items()
        }
        model = self._model
        context = model._take_context()
        try:
            with options._watching(context) if options else nullcontext():
                return context.run(inputs, names, stream=self._provider.stream, on_device=on_gpu)
        except Error as error:
            raise translated(error) from None
        finally:
            model._idle.append(context)
