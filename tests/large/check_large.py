"""Runs the command on a tensor of more than 2^31 elements, and on a model with 3 GB of weights.

Each check needs about 7 GB of memory, and as much in the temporary folder.
"""

import argparse
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import onnx
from onnx import TensorProto, helper


def save_model(graph: onnx.GraphProto, path: Path) -> None:
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 21)]), path)


class Checks:
    def __init__(self, command: Path, device: str, folder: Path) -> None:
        self.command = command.resolve()
        self.device = device
        self.folder = folder

    def graphrun(self, *words: str) -> None:
        started = time.monotonic()
        subprocess.run([self.command, *words], cwd=self.folder, stdout=subprocess.DEVNULL, check=True)
        print(f"  graphrun {' '.join(words)}: {time.monotonic() - started:.1f} s", flush=True)

    def run(self, model: str) -> np.lib.npyio.NpzFile:
        self.graphrun(model, f"--device={self.device}", "--input=x=x.npy", "--save=out.npz")
        outputs: np.lib.npyio.NpzFile = np.load(self.folder / "out.npz")
        return outputs

    def long_tensor(self) -> None:
        """A map and a reduction, on values whose period no wrapped index can keep."""
        size = 2**31 + 8
        x = np.resize(np.tile(np.arange(251, dtype=np.uint8), 4096), size)
        x[-1] = 253
        np.save(self.folder / "x.npy", x)
        graph = helper.make_graph(
            [helper.make_node("Add", ["x", "one"], ["y"]), helper.make_node("ArgMax", ["x"], ["peak"])],
            "long",
            [helper.make_tensor_value_info("x", TensorProto.UINT8, [size])],
            [
                helper.make_tensor_value_info("y", TensorProto.UINT8, [size]),
                helper.make_tensor_value_info("peak", TensorProto.INT64, [1]),
            ],
            [helper.make_tensor("one", TensorProto.UINT8, [], [1])],
        )
        save_model(graph, self.folder / "long.onnx")
        outputs = self.run("long.onnx")
        y = outputs["y"]
        assert y.shape == (size,) and y[-1] == 254, y[-8:]
        assert outputs["peak"] == size - 1, outputs["peak"]
        y -= x
        assert y.min() == y.max() == 1

    def heavy_model(self) -> None:
        """Twelve layers of 256 MiB, as ONNX with external data. Its conversion must stand on its own."""
        width, layers = 8192, 12
        random = np.random.default_rng(0)
        expected = random.standard_normal((2, width), dtype=np.float32)
        np.save(self.folder / "x.npy", expected)
        weights = random.standard_normal((width, width), dtype=np.float32) / np.float32(width**0.5)
        nodes, stored, value = [], [], "x"
        with (self.folder / "weights").open("wb") as file:
            for layer in range(layers):
                tensor = TensorProto(name=f"w{layer}", data_type=TensorProto.FLOAT, dims=weights.shape)
                tensor.data_location = TensorProto.EXTERNAL
                for key, text in {"location": "weights", "offset": file.tell()}.items():
                    tensor.external_data.add(key=key, value=str(text))
                tensor.external_data.add(key="length", value=str(weights.nbytes))
                stored.append(tensor)
                weights = np.roll(weights, 1, axis=0)
                weights.tofile(file)
                expected = np.tanh(expected @ weights)
                nodes.append(helper.make_node("MatMul", [value, tensor.name], [f"product{layer}"]))
                nodes.append(helper.make_node("Tanh", [f"product{layer}"], [value := f"y{layer}"]))
        x, y = (helper.make_tensor_value_info(name, TensorProto.FLOAT, [2, width]) for name in ("x", value))
        save_model(helper.make_graph(nodes, "heavy", [x], [y], stored), self.folder / "heavy.onnx")

        self.graphrun("convert", "heavy.onnx", "heavy.fb")
        (self.folder / "weights").unlink()
        assert (self.folder / "heavy.fb").stat().st_size > 3 * 2**30
        np.testing.assert_allclose(self.run("heavy.fb")[value], expected, rtol=0, atol=1e-4)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--command", type=Path, default=Path("build/release/bin/graphrun"))
    parser.add_argument("--device", default="auto")
    arguments = parser.parse_args()
    for check in (Checks.long_tensor, Checks.heavy_model):
        with tempfile.TemporaryDirectory() as folder:
            check(Checks(arguments.command, arguments.device, Path(folder)))
        print(f"{check.__name__}: passed", flush=True)
    return 0


if __name__ == "__main__":
    sys.exit(main())
