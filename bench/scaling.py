"""Loads, compiles and runs graphs of 10,000 and of 100,000 nodes, and compares what they cost.

Fails if the larger takes over 20 times the time or memory of the smaller. The stack is limited to 512 KiB.
"""

import argparse
import os
import resource
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, helper

SIZES = (10_000, 100_000)
WORST_RATIO = 20
STACK_BYTES = 512 << 10
WIDTH = 8


def declared(name: str) -> onnx.ValueInfoProto:
    return helper.make_tensor_value_info(name, TensorProto.FLOAT, [WIDTH, WIDTH])


class Net:
    """A graph with the input x, that is grown until it has `size` nodes."""

    def __init__(self, size: int) -> None:
        self.size = size
        self.nodes: list[onnx.NodeProto] = []
        self.weights: list[TensorProto] = []
        self.random = np.random.default_rng(0)

    def op(self, kind: str, *inputs: str, **attributes: Any) -> str:
        name = f"v{len(self.nodes)}"
        self.nodes.append(helper.make_node(kind, inputs, [name], **attributes))
        return name

    def constant(self, values: Any) -> str:
        self.weights.append(onnx.numpy_helper.from_array(np.asarray(values), f"w{len(self.weights)}"))
        return self.weights[-1].name

    def weight(self, *shape: int) -> str:
        return self.constant(self.random.uniform(-0.3, 0.3, shape).astype(np.float32))

    def repeat(self, step: Callable[[str], str], start: str = "x") -> list[str]:
        """The result of each step, which takes that of the step before."""
        results = [step(start)]
        while len(self.nodes) < self.size:
            results.append(step(results[-1]))
        return results

    def save(self, outputs: list[str], path: Path) -> None:
        results = list(map(declared, outputs))
        graph = helper.make_graph(self.nodes, path.stem, [declared("x")], results, self.weights)
        onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 21)]), path)


def chain(n: Net) -> list[str]:
    return n.repeat(lambda y: n.op("Tanh", n.op("Add", y, "x")))[-1:]


def transformer(n: Net) -> list[str]:
    def layer(y: str) -> str:
        q, k, v = (n.op("MatMul", y, n.weight(WIDTH, WIDTH)) for _ in range(3))
        attended = n.op("MatMul", n.op("Softmax", n.op("MatMul", q, n.op("Transpose", k))), v)
        return n.op("LayerNormalization", n.op("Add", y, attended), n.weight(WIDTH))

    return n.repeat(layer)[-1:]


def convolutions(n: Net) -> list[str]:
    def layer(y: str) -> str:
        return n.op("Relu", n.op("Add", y, n.op("Conv", y, n.weight(4, 4, 3, 3), pads=[1] * 4)))

    image = n.op("Reshape", "x", n.constant([1, 4, 4, 4]))
    return [n.op("Reshape", n.repeat(layer, image)[-1], n.constant([WIDTH, WIDTH]))]


def ensemble(n: Net) -> list[str]:
    members = n.repeat(lambda _: n.op("Tanh", n.op("MatMul", "x", n.weight(WIDTH, WIDTH))))
    return [n.op("Sum", *members)]


def concatenation(n: Net) -> list[str]:
    pieces = n.op("Concat", *n.repeat(lambda _: n.op("Mul", "x", n.weight(WIDTH))), axis=0)
    return [n.op("Gemm", pieces, pieces, transA=1)]


def outputs(n: Net) -> list[str]:
    return n.repeat(lambda y: n.op("Sin", y))


def constants(n: Net) -> list[str]:
    folded = n.repeat(lambda y: n.op("Add", y, n.weight(WIDTH)), n.weight(WIDTH))
    return [n.op("Add", "x", folded[-1])]


def branches(n: Net) -> list[str]:
    """Each branch ends a stage. The stages share their kernels."""
    zero = n.constant(np.float32(0))

    def arm(kind: str, y: str) -> onnx.GraphProto:
        name = f"{kind}_{y}"
        return helper.make_graph([helper.make_node(kind, [y], [name])], name, [], [declared(name)])

    def step(y: str) -> str:
        positive = n.op("Greater", n.op("ReduceSum", y, keepdims=0), zero)
        return n.op("If", positive, then_branch=arm("Sin", y), else_branch=arm("Cos", y))

    return n.repeat(step)[-1:]


SHAPES = [chain, transformer, convolutions, ensemble, concatenation, outputs, constants, branches]


def measure(command: Path, model: Path) -> tuple[float, float]:
    """Seconds of processor time and the peak of memory in MiB, with an empty disk cache."""
    with tempfile.TemporaryDirectory() as cache, tempfile.NamedTemporaryFile("r") as report:
        timed = ["time", "--format=%U %S %M", f"--output={report.name}"]
        done = subprocess.run(
            [*timed, str(command), str(model), "--device=cpu", "--threads=1"],
            env={**os.environ, "GRAPHRUN_CACHE_DIR": cache},
            preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_STACK, (STACK_BYTES, STACK_BYTES)),
            capture_output=True,
            text=True,
        )
        if done.returncode != 0:
            sys.exit(done.stderr)
        user, system, kibibytes = map(float, report.read().split())
    return user + system, kibibytes / 1024


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("shapes", nargs="*", help=f"some of {', '.join(s.__name__ for s in SHAPES)}")
    parser.add_argument("--command", type=Path, default=Path("build/release/bin/graphrun"))
    arguments = parser.parse_args()
    worst = 0.0
    print("| Graph | Seconds | Ratio | MiB | Ratio |\n|---|---|---|---|---|")
    for shape in SHAPES:
        if arguments.shapes and shape.__name__ not in arguments.shapes:
            continue
        costs = []
        for size in SIZES:
            with tempfile.NamedTemporaryFile() as model:
                net = Net(size)
                net.save(shape(net), Path(model.name))
                costs.append(measure(arguments.command, Path(model.name)))
        (small_time, small_memory), (time, memory) = costs
        print(
            f"| {shape.__name__} | {small_time:.2f}, {time:.2f} | {time / small_time:.1f} "
            f"| {small_memory:.0f}, {memory:.0f} | {memory / small_memory:.1f} |",
            flush=True,
        )
        worst = max(worst, time / small_time, memory / small_memory)
    return 0 if worst <= WORST_RATIO else 1


if __name__ == "__main__":
    sys.exit(main())
