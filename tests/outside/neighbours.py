"""graphrun in one process with PyTorch, ONNX Runtime and another LLVM, loaded before them and after them."""

import ctypes
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable

import numpy as np


def use_graphrun(size: int) -> bool:
    import graphrun

    graph = graphrun.Graph()
    graph.output("y", graph.op("reduce_sum", graph.placeholder("x", "f32") * size))
    return bool(graphrun.load(graph).run({"x": np.ones(size, np.float32)})["y"] == size * size)


def use_torch(size: int) -> bool:
    import torch

    x = torch.ones(size, size, device="cuda" if torch.cuda.is_available() else "cpu")
    return bool((x @ x).sum() == size**3)


def use_onnxruntime(size: int) -> bool:
    import onnxruntime
    from onnx import parser

    text = '<ir_version: 8, opset_import: ["": 17]> g (float[N] x) => (float[N] y) { y = Add(x, x) }'
    session = onnxruntime.InferenceSession(parser.parse_model(text).SerializeToString())
    return bool(session.run(None, {"x": np.ones(size, np.float32)})[0].sum() == 2 * size)


def use_llvm(size: int) -> bool:
    from llvmlite import binding

    binding.initialize_native_target()
    binding.initialize_native_asmprinter()
    module = binding.parse_assembly(f"define i32 @size() {{ ret i32 {size} }}")
    engine = binding.create_mcjit_compiler(
        module, binding.Target.from_default_triple().create_target_machine()
    )
    engine.finalize_object()
    return bool(ctypes.CFUNCTYPE(ctypes.c_int)(engine.get_function_address("size"))() == size)


def main() -> None:
    if len(sys.argv) == 1:
        for order in ("first", "last"):
            with tempfile.TemporaryDirectory() as cache:  # empty, so that graphrun's LLVM has work to do
                environment = os.environ | {"GRAPHRUN_CACHE_DIR": cache}
                subprocess.run([sys.executable, __file__, order], env=environment, check=True)
        return

    def load_global_llvm(_: int) -> bool:
        """The harshest neighbour: the same version, with its symbols offered to every library."""
        return hasattr(ctypes.CDLL("libLLVM-19.so", os.RTLD_GLOBAL), "LLVMContextCreate")

    others: list[Callable[[int], bool]] = [use_torch, use_onnxruntime, use_llvm, load_global_llvm]
    users = [use_graphrun, *others] if sys.argv[1] == "first" else [*others, use_graphrun]
    for size in (5, 37):  # each works again once all are loaded
        for use in users:
            if not use(size):
                sys.exit(f"{use.__name__} gave a wrong answer with graphrun loaded {sys.argv[1]}")


if __name__ == "__main__":
    main()
