import gc
import logging
import pickle
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import MappingProxyType

import graphrun
import numpy as np
import pytest
from graphrun import ErrorKind
from numpy.testing import assert_array_equal

DTYPES = "bool int8 int16 int32 int64 uint8 uint16 uint32 uint64 float16 float32 float64".split()  # noqa: SIM905


def rows(count, start=0):
    return np.arange(start, start + 4 * count, dtype=np.float32).reshape(count, 4)


def transposer(dtype, device):
    graph = graphrun.Graph()
    graph.output("y", graph.op("transpose", graph.placeholder("x", dtype)))
    return graphrun.load(graph, device)


def test_loads_from_a_path_bytes_or_a_graph(dense, weights, device, tmp_path):
    path = tmp_path / "dense.fb"
    dense.save(path)
    for source in (dense, path, str(path), path.read_bytes(), bytearray(path.read_bytes())):
        model = graphrun.load(source, device=device)
        assert model.inputs == {"x": graphrun.Input("f32", (None, 4), False)}
        assert model.outputs == ("y",)
        assert model.device.startswith(device)
        assert_array_equal(model.run({"x": rows(2)})["y"], rows(2) @ weights + 1, strict=True)


def test_gives_any_named_value(dense, weights, device):
    results = graphrun.load(dense, device).run(MappingProxyType({"x": rows(1)}), ["product", "w"])
    assert list(results) == ["product", "w"]
    assert_array_equal(results["product"], rows(1) @ weights)
    assert_array_equal(results["w"], weights)


@pytest.mark.parametrize("dtype", DTYPES)
def test_every_dtype_goes_in_and_out(dtype, device):
    model = transposer(dtype, device)
    for x in (np.arange(6).reshape(2, 3).astype(dtype), np.ones((), dtype), np.ones((0, 2), dtype)):
        assert_array_equal(model.run({"x": x})["y"], x.T, strict=True)


def test_bf16_results_are_tensors_that_can_be_fed_back(device):
    graph = graphrun.Graph()
    graph.output("narrow", graph.op("cast", graph.placeholder("x", "f32"), to="bf16"))
    graph.output("wide", graph.op("cast", graph.placeholder("h", "bf16"), to=np.float32))
    model = graphrun.load(graph, device)
    narrow = model.run({"x": [1.5, 257]}, ["narrow"])["narrow"]
    assert (narrow.dtype, narrow.shape) == ("bf16", (2,))
    assert model.run({"h": narrow}, ["wide"])["wide"].tolist() == [1.5, 256]


def test_awkward_arrays_are_read_rightly(device):
    model = transposer("f32", device)
    x = rows(3)
    read_only = x.copy()
    read_only.flags.writeable = False
    misaligned = np.frombuffer(b"\0" + x.tobytes(), np.float32, offset=1).reshape(x.shape)
    for given in (x.T, x[::2, ::-1], x.astype(">f4"), read_only, misaligned, x.tolist(), np.float32(2)):
        assert_array_equal(model.run({"x": given})["y"], np.asarray(given).T)


def test_results_outlive_later_runs_and_the_model(dense, weights, device):
    model = graphrun.load(dense, device)
    results = [model.run({"x": rows(2, start)})["y"] for start in range(5)]
    del model
    gc.collect()
    for start, result in enumerate(results):
        assert result.flags.writeable and not result.flags.owndata
        assert_array_equal(result, rows(2, start) @ weights + 1)


@pytest.mark.parametrize(
    ("inputs", "message"),
    [
        ({}, "input 'x' .* is missing"),
        ({"z": rows(1)}, "there is no input 'z'; the model's inputs are: 'x'"),
        ({"x": rows(1).astype(np.float64)}, r"input 'x': expected f32\[\?,4\], found f64\[1,4\]"),
        ({"x": rows(1).T}, r"found f32\[4,1\]"),
        ({"x": rows(1).astype(np.complex64)}, "input 'x': .* found complex64"),
        ({"x": "text"}, "input 'x': expected an array or numbers, found str"),
        ({"x": [[1e300, 0, 0, 0]]}, "input 'x': its values do not fit f32"),
        ({"x": [[1], [2, 3]]}, "input 'x'"),
    ],
)
def test_a_bad_request_leaves_the_model_usable(dense, weights, device, inputs, message):
    model = graphrun.load(dense, device)
    with pytest.raises(graphrun.Error, match=message) as caught:
        model.run(inputs)
    assert caught.value.kind == ErrorKind.INVALID_ARGUMENT
    assert_array_equal(model.run({"x": rows(1)})["y"], rows(1) @ weights + 1)


def test_errors_have_kinds_and_cross_processes(tmp_path):
    for source in (tmp_path / "absent.fb", b"not a model", b""):
        with pytest.raises(graphrun.Error) as caught:
            graphrun.load(source)
        copy = pickle.loads(pickle.dumps(caught.value))
        assert (copy.kind, str(copy)) == (ErrorKind.INVALID_FILE, str(caught.value))


def test_the_memory_limit_is_an_error(dense, weights, device):
    model = graphrun.load(dense, device, memory_limit=64 << 20)
    with pytest.raises(graphrun.Error, match="memory limit") as caught:
        model.warm_up({"x": [1 << 30, 4]})
    assert caught.value.kind == ErrorKind.OUT_OF_MEMORY
    model.warm_up({"x": [2, 4]})
    model.trim()
    assert_array_equal(model.run({"x": rows(2)})["y"], rows(2) @ weights + 1)


def test_sixteen_threads_get_their_own_answers(dense, weights, device):
    model = graphrun.load(dense, device)

    def call(thread):
        for turn in range(10):
            x = rows(1 + (thread + turn) % 4, thread)
            assert_array_equal(model.run({"x": x})["y"], x @ weights + 1)

    with ThreadPoolExecutor(16) as pool:
        list(pool.map(call, range(16)))


def test_another_thread_can_cancel_an_endless_loop(device):
    graph = graphrun.Graph()
    start = graph.placeholder("start", "f32", [])
    graph.output("y", graph.while_loop([start], lambda x: graph.op("greater", x, 0), lambda x: [x + 1])[0])
    context = graphrun.Context(graphrun.load(graph, device))
    with ThreadPoolExecutor(1) as pool:
        endless = pool.submit(context.run, {"start": 1})
        while not endless.done():  # this thread runs at all only because the GIL is released
            time.sleep(0.01)
            context.cancel()
    assert endless.exception().kind == ErrorKind.CANCELLED
    assert context.run({"start": -1})["y"] == -1


def test_messages_go_to_the_logger(dense, caplog, capfd):
    with caplog.at_level(logging.DEBUG, "graphrun"):
        graphrun.load(dense).run({"x": rows(1)})
    assert {record.name for record in caplog.records} == {"graphrun"}
    assert capfd.readouterr() == ("", "")


def test_the_command_and_the_example(dense, tmp_path):
    path = tmp_path / "dense.fb"
    dense.save(path)

    def run(*words):
        done = subprocess.run([sys.executable, *words], capture_output=True, text=True)
        return done.returncode, done.stdout

    assert run("-m", "graphrun", path, "--input", "x=[[1,0,0,0]]") == (0, "y: f32[1,3] [1, 2, 3]\n")
    assert run("-m", "graphrun", tmp_path / "absent.fb") == (2, "")
    assert run(Path(__file__).parents[3] / "examples" / "run.py", path) == (0, "10.0000\n12.0000\n14.0000\n")
