"""Runs jobs in a few long-lived processes, so that a crash or a hang costs one job and not the run."""

import multiprocessing
import signal
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from multiprocessing.connection import Connection, wait
from typing import Generic, TypeVar

Job = TypeVar("Job")
Result = TypeVar("Result")


@dataclass(frozen=True)
class Crash:
    reason: str


def _serve(function: Callable[[Job], Result], jobs: Sequence[Job], seconds: int, pipe: Connection) -> None:
    while (index := pipe.recv()) is not None:
        signal.alarm(seconds)
        result = function(jobs[index])
        signal.alarm(0)
        pipe.send(result)


class _Worker(Generic[Job, Result]):
    def __init__(self, function: Callable[[Job], Result], jobs: Sequence[Job], seconds: int) -> None:
        # Forked, so that the jobs need no copying. The parent must not have started CUDA.
        context = multiprocessing.get_context("fork")
        self.pipe, theirs = context.Pipe()
        self.process = context.Process(target=_serve, args=(function, jobs, seconds, theirs), daemon=True)
        self.process.start()
        theirs.close()
        self.index = -1

    def receive(self) -> Result | Crash:
        try:
            result: Result = self.pipe.recv()
        except (EOFError, ConnectionError):
            self.process.join()
            code = self.process.exitcode
            return Crash(
                "it took too long" if code == -signal.SIGALRM else f"its process ended with status {code}"
            )
        return result


def run_jobs(
    function: Callable[[Job], Result], jobs: Sequence[Job], processes: int, seconds: int
) -> Iterator[tuple[Job, Result | Crash]]:
    """Each job with its result, as they finish. A job may take `seconds`."""
    waiting = list(reversed(range(len(jobs))))
    busy: dict[object, _Worker[Job, Result]] = {}

    def assign(worker: _Worker[Job, Result]) -> None:
        worker.index = waiting.pop()
        worker.pipe.send(worker.index)
        busy[worker.pipe] = worker

    while waiting or busy:
        while waiting and len(busy) < processes:
            assign(_Worker(function, jobs, seconds))
        for pipe in wait([worker.pipe for worker in busy.values()]):
            worker = busy.pop(pipe)
            job, result = jobs[worker.index], worker.receive()
            if not isinstance(result, Crash):
                if waiting:
                    assign(worker)
                else:
                    worker.pipe.send(None)
            yield job, result
