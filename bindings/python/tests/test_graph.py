import graphrun
import numpy as np
import pytest
from numpy.testing import assert_array_equal


def evaluate(graph, value, **inputs):
    graph.output("y", value)
    return graphrun.load(graph).run(inputs)["y"]


def test_operators_take_numbers_and_arrays_on_either_side():
    def formula(x):
        return (2 - x) * 3 / (np.float32([1, 2]) * x) + -x @ np.ones((2, 2), np.float32) + 8 / x

    graph = graphrun.Graph()
    x = np.float32([[1, 2], [4, 8]])
    assert_array_equal(
        evaluate(graph, formula(graph.placeholder("x", np.float32)), x=x), formula(x), strict=True
    )


def test_attributes_lists_and_absent_inputs():
    graph = graphrun.Graph()
    x = graph.op("clip", graph.placeholder("x", "f32"), None, 5)
    x = graph.op(
        "max_pool", graph.op("leaky_relu", x, alpha=0.5), window=[2], strides=(2,), padding="explicit"
    )
    first, second = graph.op_with_outputs("split", 2, x, axis=-1)
    total = graph.op("reduce_sum", first * second, [0, 1], keep_dims=False)
    assert evaluate(graph, total, x=[[[-4, -8, 1, 9]]]).tolist() == [-10]


@pytest.mark.parametrize(("start", "steps"), [(1, 0), (6, 8)])
def test_branches_within_loops(start, steps):
    graph = graphrun.Graph()

    def collatz(n, count):
        is_even = graph.op("equal", graph.op("mod", n, 2), 0)
        return [*graph.if_else(is_even, lambda: [n / 2], lambda: [3 * n + 1]), count + 1]

    initial = [graph.placeholder("n", "i64", []), graph.constant(0)]
    _, count = graph.while_loop(initial, lambda n, _: graph.op("greater", n, 1), collatz)
    assert evaluate(graph, count, n=start) == steps


def test_mistakes_are_reported_where_they_are_made():
    graph = graphrun.Graph()
    x = graph.placeholder("x", "f32")
    for mistake, message in [
        (lambda: graph.op("sofmax", x), "op 'sofmax'"),
        (lambda: graph.op("softmax", x, dim=1), "attribute 'dim'"),
        (lambda: graph.placeholder("x", "f32"), "two values are named 'x'"),
        (lambda: graph.placeholder("z", "f8"), "expected one of the dtypes"),
        (lambda: x + graphrun.Graph().placeholder("x", "f32"), "a Var of this graph"),
        (lambda: x + (2**60 + 1), "would be rounded"),
        (lambda: graph.if_else(x, lambda: [x], lambda: [x, x]), "must give 1 values"),
    ]:
        with pytest.raises(graphrun.Error, match=message):
            mistake()
    with pytest.raises(ZeroDivisionError):
        graph.if_else(x, lambda: [x], lambda: 1 / 0)
    assert evaluate(graph, -x, x=2) == -2
    with pytest.raises(graphrun.Error, match="cannot be changed"):
        graph.op("neg", x)


def test_a_seed_repeats_its_draws():
    def two_runs(seed):
        graph = graphrun.Graph()
        graph.output("y", graph.op("random_normal", np.int64([3])))
        model = graphrun.load(graph, seed=seed)
        return [tuple(model.run({})["y"]) for _ in range(2)]

    assert two_runs(7) == two_runs(7)
    assert len({*two_runs(7), *two_runs(8)}) == 4


def test_outputs_may_have_labels():
    graph = graphrun.Graph()
    x = graph.placeholder("x", "i64")
    graph.output("plain", x + 1)
    graph.output("kind", graph.op("labelled", x, names=["cat", "dog"]))
    assert graphrun.load(graph).labels == {"kind": ("cat", "dog")}
