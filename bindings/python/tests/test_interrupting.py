import signal

import graphrun
import numpy as np
import pytest


@pytest.fixture
def model():
    """One kernel, whose work is the square of the input's length."""
    graph = graphrun.Graph()
    outer = graph.placeholder("x", "f32") * graph.placeholder("z", "f32")
    graph.output("y", graph.op("reduce_sum", graph.op("sin", outer), np.array([1])))
    return graphrun.load(graph, "cpu")


def run(model, length):
    return model.run({"x": np.ones((length, 1), np.float32), "z": np.ones((1, length), np.float32)})["y"]


@pytest.fixture
def alarm():
    """Calls a handler on this thread in a moment, as Ctrl-C does."""
    previous = signal.getsignal(signal.SIGALRM)

    def arm(handler):
        signal.signal(signal.SIGALRM, handler)
        signal.setitimer(signal.ITIMER_REAL, 0.2)

    yield arm
    signal.setitimer(signal.ITIMER_REAL, 0)
    signal.signal(signal.SIGALRM, previous)


def test_ctrl_c_stops_a_run_and_leaves_the_model_usable(model, alarm):
    alarm(signal.default_int_handler)
    with pytest.raises(KeyboardInterrupt):
        run(model, 1_000_000)  # hours
    np.testing.assert_allclose(run(model, 2), 2 * np.sin(1), rtol=1e-6)


def test_a_handler_that_returns_lets_the_run_go_on(model, alarm):
    calls = []

    def handler(*_):
        calls.append(None)
        if len(calls) == 3:
            raise TimeoutError
        alarm(handler)

    alarm(handler)
    with pytest.raises(TimeoutError):
        run(model, 1_000_000)
