import os
import threading
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from graphrun import _log, _native
from graphrun._arrays import from_numbers, host_array
from graphrun._errors import Error
from graphrun._model import Precision, declared_inputs, precision_number


class Trainer:
    """A Deeplearning4j zip or a SameDiff .fb on a device, which trains by the settings saved in it.

    The arguments are those of `load`. Dropout's draws follow from `seed` and the count of iterations. Calls
    from several threads take turns.
    """

    def __init__(
        self,
        source: str | os.PathLike[str] | bytes | bytearray | memoryview,
        device: str = "auto",
        *,
        precision: Precision = "model",
        threads: int = 0,
        memory_limit: int = 0,
        tune: bool = False,
        normalizer: bool = True,
        seed: int = 0,
    ) -> None:
        number = precision_number(precision)
        settings = _native.Settings(
            device, number, threads, memory_limit, tune, normalizer, False, seed % 2**64, False, False
        )
        _log.follow_logger()
        if isinstance(source, bytes | bytearray | memoryview):
            self._handle = _native.Trainer.from_bytes(np.frombuffer(source, np.uint8), settings)
        else:
            self._handle = _native.Trainer.from_file(os.fsencode(source), settings)
        self._turn = threading.Lock()
        self.inputs = declared_inputs(self._handle)
        self.device = self._handle.device()
        self.device_description = self._handle.device_description()

    @property
    def iterations(self) -> int:
        with self._turn:
            return self._handle.iterations()

    @property
    def epochs(self) -> int:
        with self._turn:
            return self._handle.epochs()

    def fit(self, batch: Mapping[str, ArrayLike]) -> float:
        """Trains on one batch of features, labels and masks, which are converted to the dtypes of `inputs`.

        Gives the loss from before the update. If that is not finite, the trainer goes back to its last good
        state and raises `Error`.
        """
        with self._turn:
            return self._handle.fit([self._prepare(*named) for named in batch.items()])

    def score(self, batch: Mapping[str, ArrayLike]) -> float:
        """The loss of a batch in inference mode."""
        with self._turn:
            return self._handle.score([self._prepare(*named) for named in batch.items()])

    def end_epoch(self) -> None:
        """Counts an epoch, for the schedules that follow those."""
        with self._turn:
            self._handle.end_epoch()

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes the model in its own format, with its updater state and counts, whole or not at all."""
        with self._turn:
            self._handle.save(os.fsencode(path))

    def _prepare(self, name: str, value: ArrayLike) -> tuple[str, NDArray[Any], int]:
        try:
            # The library refuses an unknown name, with the names that there are.
            array = from_numbers(value, self.inputs[name].dtype) if name in self.inputs else value
            return name, *host_array(array)
        except (Error, ValueError) as error:
            raise Error(f"input {name!r}: {error}") from None
