"""A warm call from Python on a graph of one op and four elements: on the CPU, beside ONNX Runtime."""

import statistics
import sys
import timeit

import graphrun
import numpy as np
import onnxruntime
from onnx import TensorProto, helper

CALLS = 20_000
ROUNDS = 15


def main() -> int:
    x, y = (helper.make_tensor_value_info(name, TensorProto.FLOAT, [4]) for name in "xy")
    graph = helper.make_graph([helper.make_node("Relu", ["x"], ["y"])], "relu", [x], [y])
    file = helper.make_model(
        graph, ir_version=8, opset_imports=[helper.make_opsetid("", 17)]
    ).SerializeToString()
    ours = graphrun.load(file, "cpu")
    theirs = onnxruntime.InferenceSession(file, providers=["CPUExecutionProvider"])
    inputs = {"x": np.array([-1, 2, -3, 4], np.float32)}
    np.testing.assert_array_equal(ours.run(inputs)["y"], theirs.run(None, inputs)[0])

    # The two take turns, so that a busy machine slows both alike.
    calls = {"graphrun": lambda: ours.run(inputs), "ONNX Runtime": lambda: theirs.run(None, inputs)}
    rounds = [
        {name: timeit.timeit(call, number=CALLS) for name, call in calls.items()} for _ in range(ROUNDS)
    ]
    medians = {name: statistics.median(times[name] for times in rounds) / CALLS * 1e6 for name in calls}
    for name, microseconds in medians.items():
        print(f"{name:<14}{microseconds:.2f} us")
    return 0 if medians["graphrun"] < medians["ONNX Runtime"] else 1


if __name__ == "__main__":
    sys.exit(main())
