"""State that the server keeps between the requests of a sequence."""

import json
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
import tritonclient.http as triton
from local_server import Client, Message, Server, serving, wait_until

STATE = "--state=before=after"


def step(server: Server, sequence: int | str, i: int, flags: str = "", model: str = "running_total") -> Any:
    """The total so far, or else the status and the message. `flags` may hold "start" and "end"."""
    request = {
        "inputs": [
            {"name": "i", "datatype": "INT64", "shape": [1] if model != "history" else [1, 1], "data": [i]}
        ],
        "parameters": {"sequence_id": sequence} | {f"sequence_{flag}": True for flag in flags.split()},
    }
    answer = Client(server.port).submit(model, Message(json.dumps(request).encode(), {})).answer()
    if answer.status != 200:
        return answer.status, answer.error()
    (output,) = json.loads(answer.body)["outputs"]
    return output["data"][0]


def open_sequences(server: Server) -> float:
    return server.metric('graphrun_sequences{model="running_total"}')


def test_each_sequence_has_its_own_state_from_its_start_to_its_end(models: Path) -> None:
    with serving(models / "running_total.fb", STATE, "--max-batch=4") as server:
        assert [step(server, sequence, i, "start") for sequence, i in ((1, 1), (2, 2), ("1", 3))] == [1, 2, 3]
        assert [step(server, sequence, 5) for sequence in (1, 2, "1", 1)] == [6, 7, 8, 11]
        assert step(server, 2, 4, "start") == 4
        assert step(server, 1, 1, "end") == 12 and open_sequences(server) == 2
        status, message = step(server, 1, 1)
        assert status == 400 and "there is no sequence 1" in message
        assert step(server, 0, 1) == (400, "the model has state, so a request needs a 'sequence_id'")
        assert step(server, -1, 1) == (400, "'sequence_id' must be a whole number or a string")


def test_a_failed_step_leaves_the_state_as_it_was(models: Path) -> None:
    with serving(models / "running_total.fb", STATE) as server:
        assert step(server, 1, 3, "start") == 3
        assert step(server, 1, 99)[0] == 400
        assert step(server, 1, 4) == 7


def test_steps_that_arrive_together_run_one_at_a_time(models: Path) -> None:
    with serving(models / "running_total.fb", STATE, "--workers=4") as server, ThreadPoolExecutor(8) as pool:
        assert [step(server, sequence, 0, "start") for sequence in (1, 2)] == [0, 0]
        totals = list(pool.map(lambda turn: step(server, 1 + turn % 2, 1), range(100)))
    assert sorted(totals[0::2]) == sorted(totals[1::2]) == list(range(1, 51))


def test_sequences_are_bounded_and_idle_ones_are_closed(models: Path) -> None:
    with serving(models / "running_total.fb", STATE, "--max-sequences=2") as server:
        assert [step(server, sequence, 1, "start") for sequence in (1, 2)] == [1, 1]
        assert step(server, 3, 1, "start") == (503, "the model is at its limit of 2 sequences")
        assert step(server, 1, 1, "end") == 2 and step(server, 3, 1, "start") == 1
    with serving(models / "running_total.fb", STATE, "--max-idle=0.3") as server:
        assert step(server, 1, 1, "start") == 1
        wait_until(lambda: open_sequences(server) == 0)
        assert "has been idle for over 0.3 s" in step(server, 1, 1)[1]


def test_a_sequence_outlasts_a_replacement_but_not_an_unload(models: Path, tmp_path: Path) -> None:
    path = shutil.copy(models / "running_total.fb", tmp_path)
    with serving(path, STATE, "--allow-reload") as server:
        assert step(server, 1, 3, "start") == 3
        assert Client(server.port).post("/v2/repository/models/running_total/load").status == 200
        assert step(server, 1, 3) == 6
        assert Client(server.port).post("/v2/repository/models/running_total/unload").status == 200
        assert open_sequences(server) == 0


def test_declared_state_is_hidden_from_clients(models: Path) -> None:
    with (
        serving(models / "history.fb", models / "dense.fb", "--state=auto") as server,
        triton.InferenceServerClient(f"127.0.0.1:{server.port}") as client,
    ):
        config = client.get_model_config("history")
        assert [[tensor["name"] for tensor in config[side]] for side in ("input", "output")] == [["i"], ["y"]]
        assert config["sequence_batching"] == {"max_sequence_idle_microseconds": 60_000_000}
        assert "sequence_batching" not in client.get_model_config("dense")
        two = triton.InferInput("i", [1, 2], "INT64").set_data_from_numpy(np.array([[1, 2]]))
        results = [
            client.infer("history", [two], sequence_id=9, sequence_start=turn == 0) for turn in range(40)
        ]
        assert [result.as_numpy("y").item() for result in results] == list(range(3, 121, 3))


def test_the_usual_names_need_no_option_and_a_client_may_still_carry_the_state(models: Path) -> None:
    with (
        serving(models / "history.fb") as server,
        triton.InferenceServerClient(f"127.0.0.1:{server.port}") as client,
    ):
        assert [step(server, 1, 2, flags, "history") for flags in ("start", "", "end")] == [2, 4, 6]
        both = [
            triton.InferInput(name, [1, 1], "INT64").set_data_from_numpy(np.array([[5]]))
            for name in ("past", "i")
        ]
        for sequence in (0, 8):
            assert client.infer("history", both, sequence_id=sequence).as_numpy("present").tolist() == [
                [5, 5]
            ]
