"""`graphrun serve` under 64 clients with random shapes: ten minutes of disconnects and replacements of the
model, which must give only right answers in flat memory; then overload; then SIGTERM.

Needs the Python package, to build the model.
"""

import argparse
import signal
import sys
import tempfile
import threading
import time
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import graphrun
import numpy as np
from local_server import Answer, Client, Message, Server, encode, serving
from numpy.typing import NDArray

CLIENTS = 64
REPLACEMENTS = 30
ALLOWED_GROWTH = 1.05  # of the last third's memory over the second's
WIDTH = 128
LONGEST = 32


@dataclass
class Trial:
    path: Path
    server_options: list[str]
    pause: float  # a client's mean time between requests
    oldest_version: int = 0  # that a request sent now may meet
    newest_version: int = 0

    def save_model(self) -> None:
        """Row i of a table, plus x rotated. A matmul does the rotating, so answers are exact.
        Both weights hold the version, so an answer from a mixture of two fits neither."""
        graph = graphrun.Graph()
        rotation = np.roll(np.eye(WIDTH, dtype=np.float32), self.newest_version, 1)
        table = np.arange(100, dtype=np.float32).reshape(-1, 1, 1) + self.newest_version
        rotated = graph.placeholder("x", "f32", [None, None, WIDTH]) @ rotation
        graph.output("y", rotated + graph.op("gather", table, graph.placeholder("i", "i64", [None])))
        graph.save(self.path.with_name("next.fb"))
        self.path.write_bytes(self.path.with_name("next.fb").read_bytes())  # in place, as `cp` would

    def replace_model(self, server: Server) -> None:
        self.newest_version += 1
        self.save_model()
        answer = Client(server.port).post("/v2/repository/models/soak/load")
        if answer.status != 200:
            raise RuntimeError(answer.error())
        self.oldest_version = self.newest_version

    @contextmanager
    def under_load(self, *options: str) -> Iterator[tuple[Server, Counter[str]]]:
        """The outcomes are filled in at the end."""
        stop = threading.Event()
        outcomes: Counter[str] = Counter()
        with (
            serving(self.path, "--max-batch=32", *self.server_options, *options) as server,
            ThreadPoolExecutor(CLIENTS) as pool,
        ):
            clients = [pool.submit(call_until, stop, self, server.port, seed) for seed in range(CLIENTS)]
            try:
                yield server, outcomes
            finally:
                stop.set()
        for client in clients:
            outcomes += client.result()


def leave_early(client: Client, message: Message, random: np.random.Generator) -> None:
    """Either within the body or after it."""
    sent = min(int(random.integers(2 * len(message.body))), len(message.body))
    client.submit(
        "soak", Message(message.body[:sent], {**message.headers, "Content-Length": str(len(message.body))})
    )
    client.close()


def judge(answer: Answer, x: NDArray[Any], i: NDArray[Any], versions: range) -> str:
    if answer.status == 503:
        return "refused"
    if i.max() >= 100:
        return "bad and told so" if answer.status == 400 else "WRONG"
    expected = (np.roll(x, version, 2) + i[:, None, None] + version for version in versions)
    is_right = answer.status == 200 and any(np.array_equal(answer.first_output(), y) for y in expected)
    return "right" if is_right else "WRONG"


def call_until(stop: threading.Event, trial: Trial, port: int, seed: int) -> Counter[str]:
    """One request in fifty is bad, and fails inside whatever batch it joins. One in twenty is abandoned."""
    random = np.random.default_rng(seed)
    outcomes: Counter[str] = Counter()
    client = Client(port)
    while not stop.wait(random.uniform(0, 2 * trial.pause)):
        rows, length = random.integers(1, 4), random.integers(1, LONGEST + 1)
        x = random.integers(1 << 20, size=(rows, length, WIDTH)).astype(np.float32)
        i = random.integers(100, size=rows) + 1000 * (random.random() < 0.02)
        oldest = trial.oldest_version
        try:
            if random.random() < 0.05:
                leave_early(client, encode({"x": x, "i": i}), random)
                outcomes["abandoned"] += 1
            else:
                answer = client.submit("soak", encode({"x": x, "i": i})).answer()
                outcomes[judge(answer, x, i, range(oldest, trial.newest_version + 1))] += 1
        except ConnectionRefusedError:
            return outcomes + Counter(["turned away before sending"])
        except OSError:
            return outcomes + Counter(["LOST"])
    return outcomes


def report(title: str, outcomes: Counter[str], expected: set[str], holds: bool = True) -> bool:
    passed = holds and set(outcomes) == {"right", "bad and told so", "abandoned"} | expected
    counts = ", ".join(f"{count} {outcome}" for outcome, count in outcomes.most_common())
    print(f"{title}: {counts}: {'passed' if passed else 'FAILED'}", flush=True)
    return passed


def check_steady_load(trial: Trial, seconds: float) -> bool:
    megabytes = []
    with trial.under_load("--allow-reload") as (server, outcomes):
        for _ in range(REPLACEMENTS):
            trial.replace_model(server)
            time.sleep(seconds / REPLACEMENTS)
            megabytes.append(server.metric("process_resident_memory_bytes") / 1e6)
    thirds = [float(np.median(third)) for third in np.array_split(megabytes, 3)]
    title = f"{REPLACEMENTS} replacements in {', '.join(f'{size:.1f}' for size in thirds)} MB by thirds"
    return report(title, outcomes, set(), thirds[2] <= ALLOWED_GROWTH * thirds[1])


def check_overload(trial: Trial) -> bool:
    with trial.under_load("--workers=1", "--max-queue=2") as (_, outcomes):
        time.sleep(10)
    return report("a queue of 2", outcomes, {"refused"})


def check_drain(trial: Trial) -> bool:
    with trial.under_load() as (server, outcomes):
        time.sleep(10)
        server.process.send_signal(signal.SIGTERM)
        server.process.wait(30)
    return report("SIGTERM", outcomes, {"turned away before sending"})


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, epilog="Other options go to `graphrun serve`.")
    parser.add_argument("--seconds", type=float, default=600)
    parser.add_argument("--pause", type=float, default=0, help="a client's mean seconds between requests")
    given, server_options = parser.parse_known_args()
    with tempfile.TemporaryDirectory() as folder:
        trial = Trial(Path(folder, "soak.fb"), server_options, given.pause)
        trial.save_model()
        results = [check_steady_load(trial, given.seconds)]
        trial.pause = 0
        results += [check_overload(trial), check_drain(trial)]
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
