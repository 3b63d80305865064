"""The throughput and latency of `graphrun serve` on a text encoder, without batching and with it.

`bench/workloads.py FOLDER minilm_pooled_b1` writes a MODEL with the architecture of all-MiniLM-L6-v2, and
minilm_b1 is the same without the pooling at its end. Each client is a process that sends one sequence of its
own at a time, in binary tensors. Its last answer is compared with the one that it gets without batching.
"""

import argparse
import json
import multiprocessing
import os
import sys
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from local_server import Client, Message, encode, serving
from numpy.typing import NDArray

WARM_UP_SECONDS = 1.5
WANTED_GAIN = 3


@dataclass
class ClientRecord:
    latencies: list[float]
    processor_seconds: float
    last_output: NDArray[Any]


def call_repeatedly(port: int, model: str, message: Message, start: float, end: float) -> ClientRecord:
    client = Client(port)
    latencies: list[float] = []
    processor_start = time.process_time()
    while True:
        sent = time.monotonic()
        answer = client.submit(model, message).answer()
        received = time.monotonic()
        if received > end or answer.status != 200:
            return ClientRecord(latencies, time.process_time() - processor_start, answer.first_output())
        if received >= start:
            latencies.append(received - sent)


def make_requests(names: list[str], count: int, tokens: int) -> list[Message]:
    random = np.random.default_rng(0)
    constants = {name: np.full((1, tokens), "mask" in name, np.int64) for name in names}
    return [encode(constants | {"input_ids": random.integers(30000, size=(1, tokens))}) for _ in range(count)]


def input_names(model: Path) -> list[str]:
    with serving(model, "--device=cpu", until_ready=False) as server:
        metadata = json.loads(Client(server.port).get(f"/v2/models/{model.stem}").body)
    return [described["name"] for described in metadata["inputs"]]


def measure(given: argparse.Namespace, names: list[str], max_batch: int) -> tuple[float, NDArray[Any]]:
    """Prints one row, and returns the requests per second and each client's last output."""
    model = given.model.stem
    options = [f"--shape={name}=1x{given.tokens}" for name in names] + given.server_options
    with (
        multiprocessing.Pool(given.clients) as pool,
        serving(given.model, f"--max-batch={max_batch}", *options) as server,
    ):
        start = time.monotonic() + WARM_UP_SECONDS
        requests = make_requests(names, given.clients, given.tokens)
        calls = [(server.port, model, request, start, start + given.seconds) for request in requests]
        records = pool.starmap(call_repeatedly, calls, chunksize=1)
        batch = server.mean("graphrun_batch_requests", model)
        run_seconds = server.mean("graphrun_run_duration_seconds", model)
    if max_batch == 1:
        print(server.log.splitlines()[0])
        print("max batch  requests/s  p50 ms  p99 ms  mean batch  mean run ms  clients' cores")
    latencies = np.concatenate([record.latencies for record in records])
    rate = len(latencies) / given.seconds
    p50, p99 = np.percentile(latencies, [50, 99]) * 1000
    cores = sum(record.processor_seconds for record in records) / (WARM_UP_SECONDS + given.seconds)
    print(
        f"{max_batch:9}{rate:12.0f}{p50:8.2f}{p99:8.2f}{batch:12.1f}{run_seconds * 1000:13.2f}"
        f"{cores:10.1f} of {len(os.sched_getaffinity(0))}",
        flush=True,
    )
    return rate, np.stack([record.last_output for record in records]).astype(np.float64)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, epilog="Other options go to `graphrun serve`.")
    parser.add_argument("model", metavar="MODEL", type=Path)
    parser.add_argument("--tokens", type=int, default=128)
    parser.add_argument("--clients", type=int, default=128)
    parser.add_argument("--max-batch", type=int, default=32)
    parser.add_argument("--seconds", type=float, default=5)
    parser.add_argument("--atol", type=float, default=1e-4, help="between batched and unbatched answers")
    given, server_options = parser.parse_known_args()
    given.server_options = server_options

    names = input_names(given.model)
    rate_alone, outputs_alone = measure(given, names, 1)
    rate_batched, outputs_batched = measure(given, names, given.max_batch)
    gain = rate_batched / rate_alone
    difference = np.abs(outputs_batched - outputs_alone).max()
    print(f"batching gives {gain:.2f} times the throughput; answers differ by at most {difference:.1e}")
    return 0 if gain >= WANTED_GAIN and difference <= given.atol else 1


if __name__ == "__main__":
    sys.exit(main())
