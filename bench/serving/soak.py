"""`graphrun serve` under 64 clients: a minute of right answers in flat memory, then overload, then SIGTERM.

Needs the Python package, to build the model. Options go to `graphrun serve`.
"""

import signal
import sys
import tempfile
import threading
import time
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import graphrun
import numpy as np
from local_server import Client, Server, encode, serving

CLIENTS = 64
READINGS = 6
SECONDS_PER_READING = 10
ALLOWED_GROWTH = 2e6  # bytes, after the first reading
WIDTH = 512


def save_model(path: Path) -> None:
    """Row i of a table, plus x rotated by one place. A matmul does the rotating, so answers are exact."""
    graph = graphrun.Graph()
    rotated = graph.placeholder("x", "f32", [None, WIDTH]) @ np.roll(np.eye(WIDTH, dtype=np.float32), 1, 1)
    table = np.arange(100, dtype=np.float32).reshape(-1, 1)
    graph.output("y", rotated + graph.op("gather", table, graph.placeholder("i", "i64", [None])))
    graph.save(path)


def call_until(stop: threading.Event, port: int, seed: int) -> Counter[str]:
    """One request in a hundred is bad, and fails inside whatever batch it joins."""
    random = np.random.default_rng(seed)
    outcomes: Counter[str] = Counter()
    client = Client(port)
    while not stop.is_set():
        rows = random.integers(1, 4)
        x = random.integers(1 << 20, size=(rows, WIDTH)).astype(np.float32)
        is_bad = random.random() < 0.01
        i = random.integers(100, size=rows) + 1000 * is_bad
        try:
            answer = client.submit("soak", encode({"x": x, "i": i})).answer()
        except ConnectionRefusedError:
            return outcomes + Counter(["turned away before sending"])
        except OSError:
            return outcomes + Counter(["LOST"])
        if answer.status == 503:
            outcomes["refused"] += 1
        elif is_bad:
            outcomes["bad and told so" if answer.status == 400 else "WRONG"] += 1
        else:
            expected = np.roll(x, 1, 1) + i[:, None]
            is_right = answer.status == 200 and np.array_equal(answer.first_output(), expected)
            outcomes["right" if is_right else "WRONG"] += 1
    return outcomes


@contextmanager
def under_load(server: Server) -> Iterator[Counter[str]]:
    """The outcomes are filled in at the end."""
    stop = threading.Event()
    outcomes: Counter[str] = Counter()
    with ThreadPoolExecutor(CLIENTS) as pool:
        clients = [pool.submit(call_until, stop, server.port, seed) for seed in range(CLIENTS)]
        try:
            yield outcomes
        finally:
            stop.set()
    for client in clients:
        outcomes += client.result()


def report(title: str, outcomes: Counter[str], expected: set[str], holds: bool = True) -> bool:
    passed = holds and set(outcomes) == {"right", "bad and told so"} | expected
    counts = ", ".join(f"{count} {outcome}" for outcome, count in outcomes.most_common())
    print(f"{title}: {counts}: {'passed' if passed else 'FAILED'}", flush=True)
    return passed


def check_steady_load(*options: str | Path) -> bool:
    megabytes = []
    with serving(*options) as server, under_load(server) as outcomes:
        for _ in range(READINGS):
            time.sleep(SECONDS_PER_READING)
            megabytes.append(server.metric("process_resident_memory_bytes") / 1e6)
    is_flat = max(megabytes) - megabytes[0] <= ALLOWED_GROWTH / 1e6
    return report(f"a minute in {' '.join(f'{size:.1f}' for size in megabytes)} MB", outcomes, set(), is_flat)


def check_overload(*options: str | Path) -> bool:
    with serving(*options, "--workers=1", "--max-queue=2") as server, under_load(server) as outcomes:
        time.sleep(5)
    return report("a queue of 2", outcomes, {"refused"})


def check_drain(*options: str | Path) -> bool:
    with serving(*options) as server, under_load(server) as outcomes:
        time.sleep(3)
        server.process.send_signal(signal.SIGTERM)
        server.process.wait(30)
    return report("SIGTERM", outcomes, {"turned away before sending"})


def main() -> int:
    with tempfile.TemporaryDirectory() as folder:
        model = Path(folder, "soak.fb")
        save_model(model)
        checks = (check_steady_load, check_overload, check_drain)
        results = [check(model, "--max-batch=32", *sys.argv[1:]) for check in checks]
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
