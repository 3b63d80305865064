import graphrun
import numpy as np
import pytest


def require(device):
    graph = graphrun.Graph()
    graph.output("y", -graph.placeholder("x", "f32"))
    try:
        graphrun.load(graph, device)
    except graphrun.Error as error:
        if device == "cpu" or error.kind != graphrun.ErrorKind.DEVICE_UNAVAILABLE:
            raise
        pytest.skip(str(error).splitlines()[0])
    return device


@pytest.fixture(params=["cpu", "cuda"])
def device(request):
    return require(request.param)


@pytest.fixture
def cuda():
    return require("cuda")


@pytest.fixture
def weights():
    return np.arange(12, dtype=np.float32).reshape(4, 3)


@pytest.fixture
def dense(weights):
    """y = x @ weights + 1, by way of the value "product"."""
    graph = graphrun.Graph()
    product = graph.placeholder("x", "f32", [None, 4]) @ graph.variable("w", weights)
    graph.name("product", product)
    graph.output("y", product + 1)
    return graph
