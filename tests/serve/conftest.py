"""Models for the server's tests. The command is build/release/bin/graphrun, or else what GRAPHRUN names."""

from pathlib import Path

import graphrun
import numpy as np
import pytest


def typed(graph: graphrun.Graph) -> None:
    """For each dtype, an input that may be left out of requests for other outputs, and its transpose."""
    for dtype in ("bool", "i8", "i16", "i32", "i64", "u8", "u16", "u32", "u64", "f16", "bf16", "f32", "f64"):
        x = graph.placeholder(dtype, dtype, [None, None])
        graph.output(f"{dtype}_transposed", graph.op("transpose", x))


def dense(graph: graphrun.Graph) -> None:
    weights = graph.variable("w", np.arange(6, dtype=np.float16).reshape(3, 2))
    y = graph.placeholder("x", "f16", [None, 3]) @ weights
    graph.output("y", y)
    graph.output("negated", -y)


def lookup(graph: graphrun.Graph) -> None:
    """10 i times a scalar, for indices i below 10."""
    tens = graph.op("gather", np.arange(0, 100, 10), graph.placeholder("i", "i64", [None, None]))
    graph.output("y", tens * graph.placeholder("scale", "i64", []))


def countdown(graph: graphrun.Graph) -> None:
    """Steps down to 1, which from 0 it never reaches."""
    start = graph.placeholder("n", "i64", [])
    (end,) = graph.while_loop([start], lambda n: graph.op("not_equal", n, 1), lambda n: [n - 1])
    graph.output("y", end)


def by_twos(graph: graphrun.Graph) -> None:
    """Steps down to 0 by twos, which from an odd number it never reaches."""
    start = graph.placeholder("n", "i64", [])
    (end,) = graph.while_loop([start], lambda n: graph.op("not_equal", n, 0), lambda n: [n - 2])
    graph.output("y", end)


def found(graph: graphrun.Graph) -> None:
    """The shape of its output follows the data."""
    graph.output("y", graph.op("nonzero", graph.placeholder("x", "f32", [4])))


def padded(graph: graphrun.Graph) -> None:
    """Its output has the same length for any of the first few lengths of its input."""
    x = graph.placeholder("x", "f32", [None])
    graph.output("y", graph.op("broadcast", np.float32(0), (graph.op("shape_of", x) + 31) / 32 * 32))


def zeros(graph: graphrun.Graph) -> None:
    """A small request may have a large answer."""
    graph.output("y", graph.op("broadcast", np.float32(0), graph.placeholder("count", "i64", [1])))


def noise(graph: graphrun.Graph) -> None:
    x = graph.placeholder("x", "f32", [None])
    graph.output("y", x + graph.op("random_uniform", graph.op("shape_of", x)))


def running_total(graph: graphrun.Graph) -> None:
    """Its state has no usual name."""
    after = graph.placeholder("before", "i64", [None]) + graph.op(
        "gather", np.arange(10), graph.placeholder("i", "i64", [None])
    )
    graph.output("y", after * 1)
    graph.output("after", after)


def history(graph: graphrun.Graph) -> None:
    """Its state grows, as a decoder's cache does. It answers with the sum of all that it has been given."""
    past = graph.placeholder("past", "i64", [None, None])
    present = graph.op("concat", past, graph.placeholder("i", "i64", [None, None]), axis=1)
    graph.output("y", graph.op("reduce_sum", present, np.array([1])))
    graph.output("present", present)


def total(graph: graphrun.Graph) -> None:
    """Its rows are not independent."""
    graph.output("y", graph.op("reduce_sum", graph.placeholder("x", "f32", [None])))


def pairs(graph: graphrun.Graph) -> None:
    """It needs an even length, which the model does not say."""
    graph.output("y", graph.op("reshape", -graph.placeholder("x", "f32", [None]), np.array([-1, 2])))


@pytest.fixture(scope="session")
def models(tmp_path_factory: pytest.TempPathFactory) -> Path:
    folder = tmp_path_factory.mktemp("models")
    for build in (
        typed,
        dense,
        lookup,
        countdown,
        by_twos,
        found,
        padded,
        zeros,
        noise,
        running_total,
        history,
        total,
        pairs,
    ):
        graph = graphrun.Graph()
        build(graph)
        graph.save(folder / f"{build.__name__}.fb")
    return folder
