"""The protocol, as NVIDIA's tritonclient speaks it and as a careless client gets it wrong."""

import json
import shutil
import socket
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pytest
import tritonclient.http as triton
from local_server import JSON_LENGTH, Client, Message, Server, serving
from numpy.testing import assert_array_equal
from numpy.typing import NDArray
from tritonclient.utils import InferenceServerException, np_to_triton_dtype

X = {"name": "x", "datatype": "FP16", "shape": [1, 3], "data": [1, 2, 3]}


@pytest.fixture(scope="module")
def server(models: Path) -> Iterator[Server]:
    awkward = shutil.copy(models / "dense.fb", models / 'a "b".v2.fb')
    with serving(
        models / "typed.fb", models / "dense.fb", awkward, "--max-body=100kB", "--max-answer=150kB"
    ) as running:
        yield running


@pytest.fixture
def client(server: Server) -> Iterator[Any]:
    with triton.InferenceServerClient(f"127.0.0.1:{server.port}") as connected:
        yield connected


def triton_input(name: str, array: NDArray[Any], binary: bool = True) -> Any:
    tensor = triton.InferInput(name, array.shape, np_to_triton_dtype(array.dtype))
    return tensor.set_data_from_numpy(array, binary_data=binary)


def extremes(dtype: str) -> NDArray[Any]:
    if dtype == "bool":
        return np.array([[True, False, True], [False, False, True]])
    kind = np.dtype(f"{dtype[0]}{int(dtype[1:]) // 8}")
    if dtype[0] != "f":
        return np.array([[np.iinfo(kind).min, 0, 1], [2, np.iinfo(kind).max - 1, np.iinfo(kind).max]], kind)
    limits = np.finfo(kind)
    return np.array([[0.1, -0.0, limits.max, limits.smallest_subnormal], [np.nan, np.inf, -np.inf, 3]], kind)


def post(server: Server, request: Any, model: str = "dense") -> tuple[int, Any]:
    message = request if isinstance(request, Message) else Message(json.dumps(request).encode(), {})
    answer = Client(server.port).submit(model, message).answer()
    return answer.status, json.loads(answer.body)


def test_health_and_metadata(client: Any) -> None:
    assert client.is_server_live() and client.is_server_ready()
    assert client.is_model_ready("dense") and client.is_model_ready("dense", "1")
    assert client.is_model_ready('a "b".v2')
    assert not client.is_model_ready("dense", "2") and not client.is_model_ready("absent")
    assert client.get_server_metadata()["extensions"] == [
        "binary_tensor_data",
        "model_configuration",
        "model_repository",
        "sequence",
        "statistics",
    ]
    assert client.get_model_metadata("dense") == {
        "name": "dense",
        "versions": ["1"],
        "platform": "graphrun",
        "inputs": [{"name": "x", "datatype": "FP16", "shape": [-1, 3]}],
        "outputs": [{"name": name, "datatype": "FP16", "shape": [-1, 2]} for name in ("y", "negated")],
    }


@pytest.mark.parametrize("binary", [False, True], ids=["json", "binary"])
@pytest.mark.parametrize("dtype", "bool i8 i16 i32 i64 u8 u16 u32 u64 f16 f32 f64".split())  # noqa: SIM905
def test_every_value_survives(client: Any, dtype: str, binary: bool) -> None:
    x = extremes(dtype)
    wanted = triton.InferRequestedOutput(f"{dtype}_transposed", binary_data=binary)
    y = client.infer("typed", [triton_input(dtype, x, binary)], outputs=[wanted]).as_numpy(wanted.name())
    assert_array_equal(y, x.T, strict=True)
    assert_array_equal(np.signbit(y), np.signbit(x.T))


def test_outputs_in_any_order_and_form(client: Any) -> None:
    x = triton_input("x", np.array([[1, 2, 3], [0.5, 0, -1]], np.float16))
    y = np.array([[16, 22], [-4, -4.5]], np.float16)
    by_default = client.infer("dense", [x], model_version="1", request_id="seven")
    assert by_default.get_response()["id"] == "seven"
    mixed = [triton.InferRequestedOutput("negated", False), triton.InferRequestedOutput("y", True)]
    for result in (by_default, client.infer("dense", [x], outputs=mixed)):
        assert_array_equal(result.as_numpy("y"), y, strict=True)
        assert_array_equal(result.as_numpy("negated"), -y, strict=True)
    empty = triton_input("x", np.zeros((0, 3), np.float16))
    assert client.infer("dense", [empty]).as_numpy("y").shape == (0, 2)


def test_nested_data_and_rounding_to_bf16(server: Server) -> None:
    x = {"name": "bf16", "datatype": "BF16", "shape": [2, 2], "data": [[257, 259], ["-Infinity", 0.5]]}
    status, response = post(server, {"inputs": [x], "outputs": [{"name": "bf16_transposed"}]}, "typed")
    assert (status, response["outputs"][0]["data"]) == (200, [256, "-Infinity", 260, 0.5])


def test_a_client_sees_the_librarys_message(client: Any) -> None:
    with pytest.raises(InferenceServerException, match=r"input 'x': expected f16\[\?,3\], found f32\[1,3\]"):
        client.infer("dense", [triton_input("x", np.zeros((1, 3), np.float32))])
    with pytest.raises(InferenceServerException, match="must not be compressed"):
        client.infer("dense", [], request_compression_algorithm="gzip")


def with_x(**changes: Any) -> Any:
    return {"inputs": [X | changes]}


def in_binary(size: int, tail: bytes, **changes: Any) -> Message:
    heading = json.dumps(with_x(data=None, parameters={"binary_data_size": size}, **changes)).encode()
    return Message(heading + tail, {JSON_LENGTH: str(len(heading))})


BAD_REQUESTS = {
    "not valid JSON": Message(b'{"inputs": \xff', {}),
    "nests deeper": Message(b"[" * 50_000, {}),
    "no larger than the body's length, but is '3'": Message(b"{}", {JSON_LENGTH: "3"}),
    "the request must be an object": [],
    "'inputs' is missing": {},
    "each input must be an object": {"inputs": [1]},
    "input 'x' (f16[?,3]) is missing": {"inputs": []},
    "input 'x': it is given twice": {"inputs": [X, X]},
    "there is no input 'NaN\"'": with_x(name='NaN"'),
    "null character": with_x(name="x\0y"),
    "the datatype 'BYTES' is not supported": with_x(datatype="BYTES", data=["a]", "b", "}"]),
    "each extent of its shape must be a whole number": with_x(shape=[-1, 3]),
    "its shape is too large": with_x(shape=[1 << 32, 1 << 32, 0], data=[]),
    "its shape needs 3000000000 elements, but there are 3": with_x(shape=[10**9, 3]),
    "element 1 does not fit its datatype: '70000'": with_x(data=[1, 70000, 3]),
    "element 2 does not fit its datatype: 'null'": with_x(data=[1, 2, None]),
    "element 0 does not fit its datatype: '-1'": with_x(datatype="UINT64", data=[-1, 2, 3]),
    "element 0 does not fit its datatype: '1.5'": with_x(datatype="INT8", data=[1.5, 2, 3]),
    "element 1 does not fit its datatype: '2'": with_x(datatype="BOOL"),
    "rows differ in length: 2 and 4": with_x(shape=[2, 3], data=[[1, 2], [3, 4, 5, 6]]),
    "numbers and arrays are mixed": with_x(data=[1, [2, 3]]),
    "must be flat or nest as the shape [2,3] does": with_x(shape=[2, 3], data=[[1, 2], [3, 4], [5, 6]]),
    "'data' is missing": with_x(data=None),
    "8 bytes do not make a tensor of f16[?,3]": Message(bytes(8), {JSON_LENGTH: "0"}),
    "both 'data' and 'binary_data_size'": with_x(parameters={"binary_data_size": 6}),
    "shared memory is not supported": with_x(parameters={"shared_memory_region": "r"}),
    "its shape needs 6 bytes, but 'binary_data_size' is 4": in_binary(4, bytes(4)),
    "it needs 6 bytes, but the body has 5 left": in_binary(6, bytes(5)),
    "the body has 2 bytes that no input takes": in_binary(6, bytes(8)),
    "each BOOL must be the byte 0 or 1": in_binary(3, b"\0\1\2", datatype="BOOL"),
    "there is no output 'w'; the model's outputs are: 'y', 'negated'": with_x()
    | {"outputs": [{"name": "w"}]},
    "output 'y': it is asked for twice": with_x() | {"outputs": [{"name": "y"}] * 2},
    "'id' must be a string": with_x() | {"id": 7},
}


@pytest.mark.parametrize("message", BAD_REQUESTS)
def test_a_bad_request_is_told_why(server: Server, message: str) -> None:
    status, response = post(server, BAD_REQUESTS[message])
    assert status == 400 and message in response["error"]
    assert post(server, with_x())[1]["outputs"][0]["data"] == [16, 22]


def test_a_raw_request_is_the_one_input(server: Server) -> None:
    raw = Message(np.array([[1, 2, 3], [0, 0, 1]], np.float16).tobytes(), {JSON_LENGTH: "0"})
    assert Client(server.port).submit("dense", raw).answer().first_output().tolist() == [[16, 22], [4, 5]]
    assert post(server, raw, "typed") == (
        400,
        {"error": "a raw request gives one input, but the model needs 13"},
    )


def test_an_answer_over_the_limit_is_refused(client: Any) -> None:
    x = triton_input("x", np.full((16_000, 3), 0.1, np.float16))
    assert client.infer("dense", [x]).as_numpy("negated").shape == (16_000, 2)
    with pytest.raises(InferenceServerException, match="the answer is over the limit of 150000 bytes"):
        client.infer("dense", [x], outputs=[triton.InferRequestedOutput("y", binary_data=False)])


def test_large_json_goes_both_ways(models: Path) -> None:
    x = np.random.default_rng(0).standard_normal((300, 200)).astype(np.float32)
    request = {
        "inputs": [{"name": "f32", "datatype": "FP32", "shape": x.shape, "data": x.tolist()}],
        "outputs": [{"name": "f32_transposed"}],
    }
    with serving(models / "typed.fb") as server:
        assert_array_equal(np.float32(post(server, request, "typed")[1]["outputs"][0]["data"]), x.T.ravel())
        status, response = post(server, request | {"id": [0] * 200_000}, "typed")
        assert status == 400 and "besides the tensors' data, the JSON is over the limit" in response["error"]


def test_configuration_and_statistics(models: Path) -> None:
    with (
        serving(models / "dense.fb", "--max-batch=8") as server,
        triton.InferenceServerClient(f"127.0.0.1:{server.port}") as client,
    ):
        config = client.get_model_config("dense")
        assert (config["max_batch_size"], config["dynamic_batching"]) == (
            8,
            {"max_queue_delay_microseconds": 1000},
        )
        assert config["input"] == [{"name": "x", "data_type": "TYPE_FP16", "dims": [3]}]
        for request in (with_x(), with_x(shape=[2, 3], data=[0] * 6), with_x(shape=[3])):
            post(server, request)
        assert client.get_inference_statistics() == client.get_inference_statistics("dense", "1")
        (statistics,) = client.get_inference_statistics("dense")["model_stats"]
    assert (statistics["inference_count"], statistics["execution_count"]) == (3, 2)
    times = statistics["inference_stats"]
    assert (times["success"]["count"], times["fail"]["count"]) == (2, 1)
    parts = [times[part]["ns"] for part in ("compute_input", "queue", "compute_infer", "compute_output")]
    assert min(parts) > 0 and sum(parts) <= times["success"]["ns"]


def test_without_batching_the_configuration_has_whole_shapes(client: Any) -> None:
    config = client.get_model_config("dense")
    assert (config["max_batch_size"], config["input"][0]["dims"], config["output"][0]["dims"]) == (
        0,
        [-1, 3],
        [-1, 2],
    )


def test_wrong_urls_and_methods(server: Server) -> None:
    client = Client(server.port)
    statuses = {"/": 404, "/v2/models/x": 404, "/v2/models/dense/x%": 404, "/v2/models/dense/infer": 405}
    for path, status in statuses.items():
        answer = client.get(path)
        assert answer.status == status and answer.error()


def test_a_body_over_the_limit_is_refused_whether_declared_or_chunked(server: Server) -> None:
    for body in (bytes(5_000_000), iter([bytes(60_000)] * 3)):
        client = Client(server.port)
        client.request("POST", "/v2/models/dense/infer", body)
        answer = client.answer()
        assert (answer.status, answer.error()) == (413, "the body is over the limit of 100000 bytes")


@pytest.mark.parametrize(
    ("sent", "statuses"),
    [
        (b"nonsense\r\n\r\n", [400]),
        (b"GET /v2 HTTP/1.1\r\nX: " + b"x" * 40_000 + b"\r\n\r\n", [431]),
        (b"POST /v2/models/dense/infer HTTP/1.1\r\nContent-Length: 9\r\n\r\n{", [400]),
        (b"POST /v2 HTTP/1.1\r\nExpect: 100-continue\r\nContent-Length: 2\r\n\r\n{}", [100, 405]),
        (b"HEAD /v2 HTTP/1.1\r\n\r\nGET /v3 HTTP/1.1\r\n\r\nGET /v2?a=b HTTP/1.0\r\n\r\n", [200, 404, 200]),
    ],
    ids=["nonsense", "long header", "cut short", "continue", "pipelined"],
)
def test_raw_http(server: Server, sent: bytes, statuses: list[int]) -> None:
    with socket.create_connection(("127.0.0.1", server.port)) as connection:
        connection.sendall(sent)
        connection.shutdown(socket.SHUT_WR)
        responses = connection.makefile("rb").read().split(b"HTTP/1.1 ")[1:]
    assert [int(response[:3]) for response in responses] == statuses


def test_a_client_that_only_ends_its_input_is_still_answered(models: Path) -> None:
    with serving(models / "dense.fb", "--max-batch=2", "--max-delay=200") as server:
        client = Client(server.port).submit("dense", Message(json.dumps(with_x()).encode(), {}))
        client.sock.shutdown(socket.SHUT_WR)
        assert json.loads(client.answer().body)["outputs"][0]["data"] == [16, 22]


def test_metrics(server: Server) -> None:
    model = r'model="a \"b\".v2"'
    for request in (with_x(), with_x(), with_x(shape=[3])):
        post(server, request, "a%20%22b%22.v2")
    assert server.metric(f'graphrun_requests_total{{{model},code="200"}}') == 2
    assert server.metric(f'graphrun_requests_total{{{model},code="400"}}') == 1
    assert server.metric(f'graphrun_request_duration_seconds_bucket{{{model},le="+Inf"}}') == 2
    assert server.metric(f"graphrun_run_duration_seconds_count{{{model}}}") == 2
    assert server.metric(f'graphrun_batch_requests_bucket{{{model},le="1"}}') == 2
