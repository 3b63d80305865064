"""Starts `graphrun serve` on loopback, and talks to it with only the standard library and NumPy."""

import http.client
import json
import os
import signal
import subprocess
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

COMMAND = os.environ.get("GRAPHRUN", str(Path(__file__).resolve().parents[2] / "build/release/bin/graphrun"))
JSON_LENGTH = "Inference-Header-Content-Length"
DATATYPES = {"float16": "FP16", "float32": "FP32", "int64": "INT64"}

Arrays = Mapping[str, NDArray[Any]]


@dataclass
class Message:
    body: bytes
    headers: Mapping[str, str]


def encode(inputs: Arrays) -> Message:
    """A request in binary tensors that asks for the same."""
    described = [
        {
            "name": name,
            "datatype": DATATYPES[x.dtype.name],
            "shape": x.shape,
            "parameters": {"binary_data_size": x.nbytes},
        }
        for name, x in inputs.items()
    ]
    heading = json.dumps({"inputs": described, "parameters": {"binary_data_output": True}}).encode()
    return Message(heading + b"".join(x.tobytes() for x in inputs.values()), {JSON_LENGTH: str(len(heading))})


@dataclass
class Answer(Message):
    status: int

    def error(self) -> str:
        return str(json.loads(self.body)["error"])

    def first_output(self) -> NDArray[Any]:
        if self.status != 200:
            raise RuntimeError(f"status {self.status}: {self.error()}")
        offset = int(self.headers[JSON_LENGTH])
        output = json.loads(self.body[:offset])["outputs"][0]
        dtype = next(ours for ours, theirs in DATATYPES.items() if theirs == output["datatype"])
        return np.frombuffer(self.body, dtype, int(np.prod(output["shape"])), offset).reshape(output["shape"])


class Client(http.client.HTTPConnection):
    def __init__(self, port: int) -> None:
        super().__init__("127.0.0.1", port, timeout=120)

    def submit(self, model: str, message: Message) -> "Client":
        self.request("POST", f"/v2/models/{model}/infer", message.body, message.headers)
        return self

    def answer(self) -> Answer:
        response = self.getresponse()
        return Answer(response.read(), dict(response.headers), response.status)

    def get(self, path: str) -> Answer:
        self.request("GET", path)
        return self.answer()

    def post(self, path: str) -> Answer:
        self.request("POST", path)
        return self.answer()


def wait_until(holds: Callable[[], bool], seconds: float = 60) -> None:
    deadline = time.monotonic() + seconds
    while not holds():
        if time.monotonic() > deadline:
            raise TimeoutError(f"what was awaited did not come in {seconds} s")
        time.sleep(0.02)


@dataclass
class Server:
    process: "subprocess.Popen[str]"
    port: int = 0
    log: str = ""

    def await_line(self, start: str) -> str:
        assert self.process.stderr is not None
        for line in self.process.stderr:
            self.log += line
            if line.startswith(start):
                return line
        raise RuntimeError(f"the server ended with status {self.process.wait()}:\n{self.log}")

    def metric(self, series: str) -> float:
        lines = Client(self.port).get("/metrics").body.decode().splitlines()
        return sum(float(line.split()[-1]) for line in lines if line.startswith(series + " "))

    def mean(self, histogram: str, model: str) -> float:
        total, count = (self.metric(f'{histogram}_{part}{{model="{model}"}}') for part in ("sum", "count"))
        return total / count


@contextmanager
def serving(*arguments: str | Path, until_ready: bool = True) -> Iterator[Server]:
    """Afterwards, the server must end in good order on SIGTERM."""
    command = [COMMAND, "serve", "--port=0", *map(str, arguments)]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        try:
            server = Server(process)
            server.port = int(server.await_line("listening on http://127.0.0.1:").rsplit(":", 1)[1])
            if until_ready:
                server.await_line("ready")
            yield server
            process.send_signal(signal.SIGTERM)
            server.log += process.communicate(timeout=120)[1]
            if process.returncode != 0:
                raise RuntimeError(f"the server ended with status {process.returncode}:\n{server.log}")
        finally:
            process.kill()
