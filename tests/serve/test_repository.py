"""Loading and unloading, as tritonclient asks for them."""

import threading
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import graphrun
import numpy as np
import pytest
import tritonclient.http as triton
from local_server import Client, Server, encode, serving, wait_until
from tritonclient.utils import InferenceServerException


def overwrite(path: Path, factor: int) -> None:
    """In place, as `cp` would."""
    graph = graphrun.Graph()
    graph.output("y", graph.placeholder("x", "i64", [None]) * factor)
    graph.save(path.with_name("next.fb"))
    path.write_bytes(path.with_name("next.fb").read_bytes())


def submit(server: Server) -> Client:
    return Client(server.port).submit("times", encode({"x": np.array([1])}))


def factor_of(client: Client) -> int:
    return int(client.answer().first_output()[0])


@pytest.fixture
def path(tmp_path: Path) -> Path:
    overwrite(tmp_path / "times.fb", 1)
    return tmp_path / "times.fb"


@pytest.fixture
def server(path: Path) -> Iterator[Server]:
    with serving(path, "--allow-reload", "--max-batch=4") as running:
        yield running


@pytest.fixture
def client(server: Server) -> Iterator[Any]:
    with triton.InferenceServerClient(f"127.0.0.1:{server.port}") as connected:
        yield connected


def test_no_request_is_dropped_while_a_model_is_replaced(path: Path, server: Server, client: Any) -> None:
    is_done = threading.Event()

    def call_repeatedly() -> list[int]:
        factors = []
        while not is_done.wait(0.005):
            factors.append(factor_of(submit(server)))
        return factors

    with ThreadPoolExecutor() as pool:
        callers = [pool.submit(call_repeatedly) for _ in range(4)]
        try:
            for factor in (2, 3, 4):
                overwrite(path, factor)
                assert factor_of(submit(server)) == factor - 1
                client.load_model("times")
                assert factor_of(submit(server)) == factor
        finally:
            is_done.set()
    for caller in callers:
        assert caller.result() == sorted(caller.result()) and set(caller.result()) <= {1, 2, 3, 4}


def test_a_failed_load_leaves_the_model_as_it_was(path: Path, server: Server, client: Any) -> None:
    path.write_bytes(path.read_bytes()[:40])
    with pytest.raises(InferenceServerException, match=r"times\.fb"):
        client.load_model("times")
    assert client.is_model_ready("times") and factor_of(submit(server)) == 1


def test_an_unloaded_model_is_unavailable_until_it_is_loaded(server: Server, client: Any) -> None:
    client.unload_model("times")
    assert client.get_model_repository_index() == [{"name": "times", "version": "1", "state": "UNAVAILABLE"}]
    assert client.is_server_ready() and not client.is_model_ready("times")
    refusal = submit(server).answer()
    assert (refusal.status, refusal.error()) == (503, "the model has been unloaded")
    client.load_model("times")
    assert client.get_model_repository_index()[0]["state"] == "READY" and factor_of(submit(server)) == 1


def test_a_request_that_waits_is_answered_by_the_model_that_accepted_it(path: Path) -> None:
    with serving(path, "--allow-reload", "--max-batch=2", "--max-delay=3000", "--workers=1") as server:
        # These cannot share a batch with each other, so the second is still queued when the model goes.
        waiting = [submit(server)]
        time.sleep(0.3)
        waiting.append(Client(server.port).submit("times", encode({"x": np.array([1, 1])})))
        wait_until(lambda: server.metric('graphrun_queue_length{model="times"}') == 1)
        assert Client(server.port).post("/v2/repository/models/times/unload").status == 200
        assert [factor_of(client) for client in waiting] == [1, 1]


def test_only_the_files_given_at_the_start_can_be_loaded(path: Path, client: Any) -> None:
    with pytest.raises(InferenceServerException, match="there is no model 'next'"):
        client.load_model("next")
    with pytest.raises(InferenceServerException, match="loading takes no parameters"):
        client.load_model("times", config="{}", files={"file:1/model.fb": path.read_bytes()})


def test_it_is_off_unless_asked_for(path: Path) -> None:
    with serving(path) as server:
        for call in ("load", "unload"):
            refusal = Client(server.port).post(f"/v2/repository/models/times/{call}")
            assert (refusal.status, refusal.error()) == (403, "the server was started without --allow-reload")
        assert factor_of(submit(server)) == 1
