"""Clients that are slow or silent. No test needs anything to happen within a time."""

import json
import os
import signal
import socket
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

import numpy as np
import pytest
from local_server import Client, Server, encode, serving, wait_until

HEADER = b"POST /v2/models/dense/infer HTTP/1.1\r\nContent-Length: 9\r\n\r\n"


@contextmanager
def paused(server: Server) -> Iterator[None]:
    """What is sent meanwhile has all arrived when the server starts to count the time."""
    server.process.send_signal(signal.SIGSTOP)
    os.waitid(os.P_PID, server.process.pid, os.WSTOPPED)
    try:
        yield
    finally:
        server.process.send_signal(signal.SIGCONT)


def received_until_closed(server: Server, sent: bytes) -> bytes:
    with paused(server):
        connection = socket.create_connection(("127.0.0.1", server.port), timeout=30)
        connection.sendall(sent)
    with connection:
        return connection.makefile("rb").read()


@pytest.fixture(scope="module")
def impatient(models: Path) -> Iterator[Server]:
    options = ("--message-timeout=0.1", "--keep-alive=0.1", "--max-batch=2", "--max-delay=400")
    with serving(models / "dense.fb", *options) as server:
        yield server


@pytest.mark.parametrize(
    "sent", [HEADER[:20], HEADER, HEADER + b"{"], ids=["in header", "no body", "in body"]
)
def test_a_request_that_stalls_gets_408(impatient: Server, sent: bytes) -> None:
    header, body = received_until_closed(impatient, sent).split(b"\r\n\r\n")
    assert header.startswith(b"HTTP/1.1 408 ") and b"Connection: close" in header
    assert json.loads(body) == {"error": "the request came too slowly"}


def test_an_idle_connection_is_closed_without_a_word(impatient: Server) -> None:
    assert received_until_closed(impatient, b"") == b""
    received = received_until_closed(impatient, b"GET /v2 HTTP/1.1\r\n\r\n")
    assert received.count(b"HTTP/1.1 ") == 1 and b"Connection: keep-alive" in received


def test_waiting_for_a_run_is_not_idling(impatient: Server) -> None:
    with paused(impatient):
        client = Client(impatient.port).submit("dense", encode({"x": np.ones((1, 3), np.float16)}))
    assert client.answer().first_output().tolist() == [[6, 9]]


def test_a_client_that_does_not_read_its_answer_loses_its_connection(models: Path) -> None:
    def ask_for(count: int) -> Client:
        with paused(server):
            return Client(server.port).submit("zeros", encode({"count": np.array([count])}))

    with serving(models / "zeros.fb", "--message-timeout=0.1", "--max-connections=1") as server:
        stalled = ask_for(10_000_000)  # more than the sockets hold
        assert stalled.sock.recv(1, socket.MSG_PEEK)
        wait_until(lambda: ask_for(1).answer().status == 200)
        assert len(stalled.sock.makefile("rb").read()) < 40_000_000


def test_connections_take_no_threads(models: Path) -> None:
    with serving(models / "dense.fb") as server, ExitStack() as connections:
        threads = Path(f"/proc/{server.process.pid}/task")
        counts = []
        for _ in range(100):
            client = Client(server.port)
            connections.callback(client.close)
            assert client.get("/v2").status == 200
            counts.append(len(list(threads.iterdir())))
        assert counts[-1] <= counts[0]
