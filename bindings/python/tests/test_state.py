import graphrun
import numpy as np
import pytest
from graphrun import ErrorKind
from numpy.testing import assert_array_equal

TABLE = np.arange(40, dtype=np.float32).reshape(10, 4)


@pytest.fixture
def decoder(device):
    """Appends the table's rows for the tokens to a cache, and sums the cache."""
    graph = graphrun.Graph()
    rows = graph.op("gather", graph.variable("table", TABLE), graph.placeholder("ids", "i64", [None, None]))
    cache = graph.op("concat", graph.placeholder("past.0", "f32", [None, None, 4]), rows, axis=1)
    graph.output("sum", graph.op("reduce_sum", cache, [1]))
    graph.output("present.0", cache)
    return graphrun.load(graph, device)


def summer(dtype, device):
    graph = graphrun.Graph()
    total = graph.placeholder("before", dtype, [None, 2])
    total += graph.op("cast", graph.placeholder("x", "f32", [None, 2]), to=dtype)
    graph.output("after", total)
    graph.output("y", graph.op("cast", total, to="f32"))
    return graphrun.load(graph, device)


def test_a_cache_grows_and_is_neither_passed_nor_returned(decoder):
    context = graphrun.Context(decoder, state="auto")
    assert context.state == ("past.0",)
    ids = np.random.default_rng(0).integers(10, size=(3, 200))
    for start, end in zip([0, *range(5, 200)], range(5, 201), strict=True):
        results = context.run({"ids": ids[:, start:end]})
        assert list(results) == ["sum"]
        assert_array_equal(results["sum"], TABLE[ids[:, :end]].sum(1))
    assert_array_equal(context.read_state("past.0"), TABLE[ids], strict=True)


def test_named_pairs_start_from_zeros_in_each_context(device):
    model = summer("f32", device)
    first, second = (graphrun.Context(model, state={"before": "after"}) for _ in range(2))
    first.run({"x": [[1, 2]]})
    assert_array_equal(second.run({"x": [[5, 6], [7, 8]]})["y"], [[5, 6], [7, 8]])
    assert_array_equal(first.run({"x": [[10, 20]]}, ["after"])["after"], [[11, 22]])


def test_resetting_allows_another_batch(decoder):
    context = graphrun.Context(decoder, state="auto")
    context.run({"ids": [[1, 2]]})
    with pytest.raises(graphrun.Error):
        context.run({"ids": [[3], [4]]})
    context.reset()
    assert_array_equal(context.run({"ids": [[3], [4]]})["sum"], TABLE[3:5])


def test_truncating_goes_back_to_a_prefix(decoder):
    context = graphrun.Context(decoder, state="auto")
    context.run({"ids": [[1, 2, 3], [4, 5, 6]]})
    for length, kept in ((2, [[1, 2, 9], [4, 5, 8]]), (0, [[9], [8]])):
        context.truncate(length)
        context.run({"ids": [[9], [8]]})
        assert_array_equal(context.read_state("past.0"), TABLE[kept])
    with pytest.raises(graphrun.Error, match="length 1 cannot be truncated to 2"):
        context.truncate(2)


def test_reading_and_writing_copy(decoder):
    context, fork = (graphrun.Context(decoder, state="auto") for _ in range(2))
    context.run({"ids": [[1, 2], [3, 4]]})
    saved = context.read_state("past.0")
    fork.write_state("past.0", saved[::-1])
    context.write_state("past.0", saved)
    saved[:] = -1
    assert_array_equal(context.run({"ids": [[5], [6]]})["sum"], TABLE[[[1, 2, 5], [3, 4, 6]]].sum(1))
    assert_array_equal(fork.run({"ids": [[5], [6]]})["sum"], TABLE[[[3, 4, 5], [1, 2, 6]]].sum(1))


def test_state_in_bf16_can_be_moved(device):
    model = summer("bf16", device)
    context, fork = (graphrun.Context(model, state={"before": "after"}) for _ in range(2))
    context.run({"x": [[1, 2]]})
    fork.write_state("before", context.read_state("before"))
    assert_array_equal(fork.run({"x": [[3, 4]]})["y"], [[4, 6]])


def test_a_failed_run_and_warming_up_leave_the_state(decoder):
    context = graphrun.Context(decoder, state="auto")
    context.run({"ids": [[1, 2]]})
    context.run({"ids": [[3]]})
    with pytest.raises(graphrun.Error) as caught:
        context.run({"ids": [[4, 99]]})
    assert caught.value.kind == ErrorKind.RUN_FAILED
    context.warm_up({"ids": [1, (1, 4)]})
    context.trim()
    assert_array_equal(context.run({"ids": [[5]]})["sum"], TABLE[[[1, 2, 3, 5]]].sum(1))


def test_warming_up_with_a_mask_over_the_whole_cache(device):
    graph = graphrun.Graph()
    past, new, mask = (graph.placeholder(name, "f32", [None, None]) for name in ("past", "new", "mask"))
    present = graph.op("concat", past, new, axis=1)
    graph.output("present", present)
    graph.output("y", present * mask)
    context = graphrun.Context(graphrun.load(graph, device), state="auto")
    context.warm_up({"new": [1, (2, 5)], "mask": [1, (2, 5)]})
    context.run({"new": [[1, 2]], "mask": [[1, 1]]})
    context.warm_up({"new": [1, 1], "mask": [1, 3]})
    with pytest.raises(graphrun.Error, match="broadcast"):
        context.warm_up({"new": [1, 1], "mask": [1, 4]})
    assert_array_equal(context.run({"new": [[3]], "mask": [[0, 1, 1]]})["y"], [[0, 2, 3]])


def test_an_output_that_does_not_fit_its_input_is_not_kept(device):
    context = graphrun.Context(summer("f16", device), state={"before": "y"})
    with pytest.raises(graphrun.Error, match=r"'y' cannot be kept as state.*expected f16"):
        context.run({"x": [[1, 2]]})


def test_mistakes_are_named(decoder, dense, device):
    context = graphrun.Context(decoder, state="auto")
    for call, message in (
        (lambda: graphrun.Context(graphrun.load(dense, device), state="auto"), "name the pairs"),
        (lambda: graphrun.Context(decoder, state="all"), "must be 'auto'"),
        (lambda: graphrun.Context(decoder, state={"past.1": "present.0"}), "past.1"),
        (lambda: context.read_state("past.0"), "before the first run"),
        (lambda: context.read_state("ids"), "not state"),
        (lambda: context.write_state("past.0", np.zeros((1, 2, 5), np.float32)), "past.0"),
        (lambda: decoder.warm_up({"ids": [(1, 2, 3), 1]}), "a number or a pair"),
    ):
        with pytest.raises(graphrun.Error, match=message) as caught:
            call()
        assert caught.value.kind == ErrorKind.INVALID_ARGUMENT
