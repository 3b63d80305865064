from __future__ import annotations

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from graphrun import _native
from graphrun._arrays import DTYPES, dtype_number, host_array
from graphrun._errors import Error

_NO_VALUE = -1
_UNKNOWN_DIM = -1


def _operator(op: str, reflected: bool = False) -> Callable[[Var, Var | ArrayLike], Var]:
    def apply(self: Var, other: Var | ArrayLike) -> Var:
        return self.graph.op(op, *((other, self) if reflected else (self, other)))

    return apply


@dataclass(frozen=True, eq=False)
class Var:
    """A value of a graph that is being built."""

    graph: Graph
    _id: int

    __array_ufunc__ = None  # so that `array * var` comes here, rather than to NumPy

    __add__ = _operator("add")
    __sub__ = _operator("sub")
    __mul__ = _operator("mul")
    __truediv__ = _operator("div")
    __matmul__ = _operator("matmul")
    __radd__ = _operator("add", reflected=True)
    __rsub__ = _operator("sub", reflected=True)
    __rmul__ = _operator("mul", reflected=True)
    __rtruediv__ = _operator("div", reflected=True)
    __rmatmul__ = _operator("matmul", reflected=True)

    def __neg__(self) -> Var:
        return self.graph.op("neg", self)

    def __bool__(self) -> bool:
        raise TypeError("a Var has no value while the graph is being built; use Graph.if_else")


def _attribute(name: str, value: Any) -> _native.Attribute:
    if isinstance(value, str):
        return _native.Attribute.text(name, value)
    if isinstance(value, np.dtype | type):
        return _native.Attribute.text(name, DTYPES[dtype_number(value)])
    if isinstance(value, np.ndarray):
        return _native.Attribute.tensor(name, *host_array(value))
    if isinstance(value, Integral | np.bool_):
        return _native.Attribute.integer(name, int(value))
    if isinstance(value, Real):
        return _native.Attribute.real(name, float(value))
    if all(isinstance(item, Integral) for item in value):
        return _native.Attribute.integers(name, [int(item) for item in value])
    if all(isinstance(item, str) for item in value):
        return _native.Attribute.texts(name, list(value))
    return _native.Attribute.reals(name, [float(item) for item in value])


class Graph:
    """Builds a graph, on one thread at a time. Once saved or loaded, it cannot be changed.

    >>> g = graphrun.Graph()
    >>> x = g.placeholder("x", "f32", [None, 784])
    >>> g.output("y", g.op("softmax", x @ g.variable("w", weights) * 0.5, axis=-1))
    >>> model = graphrun.load(g)
    """

    def __init__(self) -> None:
        self._handle = _native.Graph()

    def placeholder(self, name: str, dtype: DTypeLike, shape: Sequence[int | None] | None = None) -> Var:
        """An input. None stands for a dimension, or a whole shape, that each run may choose."""
        dims = None if shape is None else [_UNKNOWN_DIM if dim is None else dim for dim in shape]
        return Var(self, self._handle.placeholder(name, dtype_number(dtype), dims))

    def variable(self, name: str, data: ArrayLike) -> Var:
        """A named weight. The data are copied."""
        return Var(self, self._handle.variable(name, *host_array(data)))

    def constant(self, data: ArrayLike) -> Var:
        return self.variable("", data)

    def op(self, op: str, /, *inputs: Var | ArrayLike | None, **attributes: Any) -> Var:
        """Any op of the op reference.

        An array or a list becomes a constant, and a Python number a scalar with the dtype of the first Var
        among the inputs. None leaves an optional input out.
        """
        return self.op_with_outputs(op, 1, *inputs, **attributes)[0]

    def op_with_outputs(
        self, op: str, count: int, /, *inputs: Var | ArrayLike | None, **attributes: Any
    ) -> list[Var]:
        like = next((value for value in inputs if isinstance(value, Var)), None)
        ids = [_NO_VALUE if value is None else self._id_of(self._operand(value, like)) for value in inputs]
        settings = [_attribute(name, value) for name, value in attributes.items()]
        return self._vars(self._handle.op(op, count, ids, settings))

    def if_else(
        self,
        condition: Var,
        then_branch: Callable[[], Sequence[Var]],
        else_branch: Callable[[], Sequence[Var]],
    ) -> list[Var]:
        """Each function adds the nodes of its branch, and may use any Var made before."""
        branches = (lambda: self._ids_of(then_branch()), lambda: self._ids_of(else_branch()))
        return self._vars(self._handle.if_else(self._id_of(condition), *branches))

    def while_loop(
        self, initial: Sequence[Var], condition: Callable[..., Var], body: Callable[..., Sequence[Var]]
    ) -> list[Var]:
        """Both functions take the state as their arguments, and `body` gives the next state."""
        final = self._handle.while_loop(
            self._ids_of(initial),
            lambda state: self._id_of(condition(*self._vars(state))),
            lambda state: self._ids_of(body(*self._vars(state))),
        )
        return self._vars(final)

    def name(self, name: str, value: Var) -> None:
        """Lets runs ask for the value."""
        self._handle.name(name, self._id_of(value), False)

    def output(self, name: str, value: Var) -> None:
        """Names the value, and makes it a default output."""
        self._handle.name(name, self._id_of(value), True)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes a .fb file."""
        self._handle.save(os.fsencode(path))

    def _operand(self, value: Var | ArrayLike, like: Var | None) -> Var:
        if isinstance(value, Var):
            return value
        if like is None or type(value) not in (int, float):
            return self.constant(value)
        if isinstance(value, int) and int(float(value)) != value:
            raise Error(f"{value} would be rounded; pass it as a NumPy scalar")
        return self.op("scalar_like", like, value=value)

    def _id_of(self, value: Var) -> int:
        if not isinstance(value, Var) or value.graph is not self:
            raise Error("expected a Var of this graph")
        return value._id

    def _ids_of(self, values: Sequence[Var]) -> list[int]:
        return [self._id_of(value) for value in values]

    def _vars(self, ids: list[int]) -> list[Var]:
        return [Var(self, number) for number in ids]
