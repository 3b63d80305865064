"""Runs saved computation graphs on kernels compiled at run time.

>>> model = graphrun.load("model.onnx", device="cuda")
>>> model.run({"x": array})["y"]
"""

from graphrun import _native
from graphrun._arrays import Tensor
from graphrun._errors import Error, ErrorKind
from graphrun._graph import Graph, Var
from graphrun._model import Context, Input, Model, load
from graphrun._training import Trainer

__all__ = ["Context", "Error", "ErrorKind", "Graph", "Input", "Model", "Tensor", "Trainer", "Var", "load"]
__version__ = _native.version()
