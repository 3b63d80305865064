"""Batches, limits, starting and stopping."""

import json
import signal
import socket
import subprocess
import time
from pathlib import Path

import numpy as np
import pytest
from local_server import COMMAND, Client, Message, Server, encode, serving, wait_until

UNTIL_FULL = "--max-delay=60000"


def look_up(server: Server, indices: list[list[int]], scale: int = 1) -> Client:
    """Sends the request, and does not wait for its answer."""
    return Client(server.port).submit("lookup", encode({"i": np.array(indices), "scale": np.array(scale)}))


def values(client: Client) -> object:
    return client.answer().first_output().tolist()


def runs(server: Server) -> float:
    return server.metric('graphrun_batch_requests_count{model="lookup"}')


def test_requests_share_a_run_and_get_their_own_rows(models: Path) -> None:
    with serving(models / "lookup.fb", "--max-batch=4", UNTIL_FULL) as server:
        clients = [look_up(server, indices) for indices in ([[1, 2]], [[3, 4], [5, 6]], [[7, 8]])]
        assert [values(client) for client in clients] == [[[10, 20]], [[30, 40], [50, 60]], [[70, 80]]]
        assert runs(server) == 1
        assert values(look_up(server, [[1]] * 5)) == [[10]] * 5  # too large for a batch, so it runs alone


def test_only_requests_that_agree_share_a_run(models: Path) -> None:
    with serving(models / "lookup.fb", "--max-batch=2", UNTIL_FULL) as server:
        requests = [([[i] * width], scale) for i in (1, 2) for width, scale in ((1, 1), (2, 1), (1, 3))]
        clients = [look_up(server, *request) for request in requests]
        expected = [[[10]], [[10, 10]], [[30]], [[20]], [[20, 20]], [[60]]]
        assert [values(client) for client in clients] == expected
        assert runs(server) == 3


def test_a_batch_that_does_not_fill_is_padded_and_run(models: Path) -> None:
    with serving(models / "lookup.fb", "--max-batch=8") as server:
        assert values(look_up(server, [[1], [2], [3], [4], [5]])) == [[10], [20], [30], [40], [50]]


def test_a_bad_request_disturbs_no_other_in_its_batch(models: Path) -> None:
    with serving(models / "lookup.fb", "--max-batch=3", UNTIL_FULL) as server:
        first, bad, last = (look_up(server, [[i]]) for i in (1, 99, 3))
        assert (values(first), values(last)) == ([[10]], [[30]])
        refusal = bad.answer()
        assert refusal.status == 400 and "out of range" in refusal.error()


def test_a_full_queue_refuses(models: Path) -> None:
    options = ("--max-batch=2", "--max-delay=2000", "--workers=1", "--max-queue=2")
    with serving(models / "lookup.fb", *options) as server:
        # No two can share a batch, so the first holds the worker for the whole delay.
        answers = [client.answer() for client in [look_up(server, [[1]], scale) for scale in range(8)]]
        refusals = [answer for answer in answers if answer.status == 503]
        assert len(refusals) in (5, 6)
        assert refusals[0].error() == "the queue is at its limit of 2 requests"
        for scale, answer in enumerate(answers):
            assert answer in refusals or answer.first_output().tolist() == [[10 * scale]]


def test_at_the_connection_limit_only_health_and_metrics_are_answered(models: Path) -> None:
    with serving(models / "lookup.fb", "--max-connections=1") as server:
        first = look_up(server, [[1]])
        assert values(first) == [[10]]
        refusal = look_up(server, [[1]]).answer()
        assert (refusal.status, refusal.error()) == (503, "the server is at its limit of 1 connections")
        silent = [socket.create_connection(("127.0.0.1", server.port)) for _ in range(200)]
        for path in ("/v2/health/live", "/v2/health/ready", "/metrics"):
            assert Client(server.port).get(path).status == 200
        first.close()
        for connection in silent:
            connection.close()
        wait_until(lambda: look_up(server, [[1]]).answer().status == 200)


def test_requests_whose_clients_have_left_are_dropped(models: Path) -> None:
    options = ("--workers=1", "--max-queue=2", "--timeout=1000")
    with serving(models / "by_twos.fb", *options) as server:

        def count_down(n: int) -> Client:
            return Client(server.port).submit("by_twos", encode({"n": np.array(n)}))

        def await_metric(name: str, labels: str, value: int) -> None:
            wait_until(lambda: server.metric(f'{name}{{model="by_twos"{labels}}}') == value)

        endless = [count_down(1), count_down(1)]
        await_metric("graphrun_queue_length", "", 1)
        time.sleep(0.2)  # if that was the first, a worker has taken it by now
        waiting = count_down(1)
        await_metric("graphrun_queue_length", "", 2)
        waiting.close()
        await_metric("graphrun_queue_length", "", 1)
        wanted = count_down(6)  # takes its place in the queue
        for client in endless:
            client.close()
        assert values(wanted) == 0
        await_metric("graphrun_requests_total", ',code="499"', 3)


def test_the_drain_has_a_limit(models: Path) -> None:
    with serving(models / "by_twos.fb", "--drain=1", "--timeout=1000") as server:
        Client(server.port).submit("by_twos", encode({"n": np.array(2)})).answer()
        endless = Client(server.port).submit("by_twos", encode({"n": np.array(1)}))
        stalled = Client(server.port).submit("by_twos", Message(b"{", {"Content-Length": "9"}))
        server.process.send_signal(signal.SIGTERM)
        assert server.await_line("warning").strip() == "warning: the drain's time is up; connections cut: 2"
        assert endless.sock.recv(1) == stalled.sock.recv(1) == b""
        server.process.wait(30)


def test_a_lost_gpu_answers_500_and_fails_liveness(models: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.setenv("GRAPHRUN_CUDA_PATH", str(Path(COMMAND).parents[1] / "cuda_simulator"))
    monkeypatch.setenv("GRAPHRUN_SIMULATOR", "module_status=700")  # an illegal address, at the first kernel
    with serving(models / "pairs.fb", "--device=cuda") as server:
        assert Client(server.port).get("/v2/health/live").status == 200
        request = encode({"x": np.ones(4, np.float32)})
        first, second = (Client(server.port).submit("pairs", request).answer() for _ in range(2))
        assert (first.status, second.status) == (500, 500) and "cannot use the GPU again" in first.error()
        assert [Client(server.port).get(f"/v2/health/{check}").status for check in ("live", "ready")] == [
            400,
            400,
        ]


def test_sigterm_loses_no_request_that_waits_or_is_half_sent(models: Path) -> None:
    with serving(models / "lookup.fb", "--max-batch=3", UNTIL_FULL) as server:
        waiting = [look_up(server, [[i]]) for i in (1, 2)]
        idle = Client(server.port)
        idle.connect()
        message = encode({"i": np.array([[3]]), "scale": np.array(1)})
        half = Message(message.body[:20], {**message.headers, "Content-Length": str(len(message.body))})
        slow = Client(server.port).submit("lookup", half)

        server.process.send_signal(signal.SIGTERM)
        assert idle.sock.recv(1) == b""  # the server has closed it, so it is draining
        with pytest.raises(ConnectionRefusedError):
            Client(server.port).connect()
        slow.send(message.body[20:])
        assert [values(client) for client in (*waiting, slow)] == [[[10]], [[20]], [[30]]]
        server.process.wait()


def test_an_endless_run_is_stopped_and_readiness_waits_for_warm_up(models: Path) -> None:
    def count_down(n: int) -> Client:
        return Client(server.port).submit("countdown", encode({"n": np.array(n)}))

    with serving(models / "countdown.fb", "--timeout=2", "--workers=1", until_ready=False) as server:
        statuses = [Client(server.port).get(f"/v2/health/{check}").status for check in ("live", "ready")]
        assert statuses == [200, 400] and count_down(5).answer().status == 503
        server.await_line("warning: countdown is not warmed up, since it does not run on zeros")
        server.await_line("ready")
        assert count_down(0).answer().status == 504
        assert values(count_down(5)) == 1


@pytest.mark.parametrize(
    ("model", "datatype", "shape"),
    [
        ("pairs", "FP32", [-1, 2]),
        ("countdown", "INT64", []),
        ("found", "INT64", [-1, 1]),
        ("padded", "FP32", [-1]),
        ("noise", "FP32", [-1]),
    ],
)
def test_outputs_are_described_before_any_run(
    models: Path, model: str, datatype: str, shape: list[int]
) -> None:
    with serving(models / f"{model}.fb", until_ready=False) as server:
        described = json.loads(Client(server.port).get(f"/v2/models/{model}").body)["outputs"]
    assert described == [{"name": "y", "datatype": datatype, "shape": shape}]


def test_a_model_that_fails_on_guessed_shapes_is_served_with_a_warning(models: Path) -> None:
    with serving(models / "pairs.fb") as server:
        assert "does not run on guessed shapes (see --shape)" in server.log
        assert values(Client(server.port).submit("pairs", encode({"x": np.ones(2, np.float32)}))) == [
            [-1, -1]
        ]


def test_nothing_compiles_within_a_range_that_was_warmed_up(
    models: Path, tmp_path: Path, monkeypatch: pytest.MonkeyPatch
) -> None:
    monkeypatch.setenv("GRAPHRUN_CACHE_DIR", str(tmp_path))
    with serving(models / "lookup.fb", "--shape=i=1x1..40", "--max-batch=4") as server:
        compiled = set(tmp_path.rglob("*"))
        for rows, length in ((1, 1), (1, 7), (2, 33), (3, 1), (4, 40)):
            assert values(look_up(server, [[3] * length] * rows)) == [[30] * length] * rows
        assert compiled and set(tmp_path.rglob("*")) == compiled


def failure_to_start(models: Path, arguments: str) -> str:
    command = [COMMAND, "serve", *arguments.split()]
    done = subprocess.run(command, cwd=models, capture_output=True, text=True, timeout=60)
    assert done.returncode == 2
    return done.stderr


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("", "usage: graphrun serve MODEL..."),
        ("absent.fb", "absent.fb"),
        ("total.fb ./total.fb", "two models would be named 'total'"),
        (
            "total.fb --max-batch=4",
            "total: --max-batch: with 1 rows: every output must have one row for each",
        ),
        ("total.fb --max-batch=0", "--max-batch"),
        ("total.fb --max-delay=-1", "--max-delay"),
        ("total.fb --drain=-1", "--drain"),
        ("total.fb --keep-alive=0", "--keep-alive must be more than zero"),
        ("total.fb --shape=x=9..2", "expected a shape such as"),
        ("total.fb --state=auto", "--state: no model has state that fits 'auto'"),
        ("total.fb --state=x", "expected auto or INPUT=OUTPUT"),
        ("total.fb --state=x=z", "--state: there is no value 'z'"),
        ("total.fb --output=z", "there is no value 'z'"),
        ("total.fb --shape=z=1", "no model has an input 'z'"),
        ("total.fb --shape=x=1x2", "total: input 'x': expected f32[?], found f32[1,2]"),
    ],
)
def test_says_why_it_cannot_start(models: Path, arguments: str, message: str) -> None:
    assert message in failure_to_start(models, f"--port=0 {arguments}")


def test_says_that_its_port_is_taken(models: Path) -> None:
    with serving(models / "total.fb") as server:
        assert "Address already in use" in failure_to_start(models, f"total.fb --port={server.port}")
