"""A model as an ONNX graph in double precision, with an input for each column."""

import json
import math
import os
from collections.abc import Sequence
from functools import reduce
from importlib.metadata import version
from typing import Any

import numpy as np

from gramian.arrays import Floats
from gramian.export.scoring import Scoring
from gramian.export.target import Key, Value
from gramian.formula.design import Input
from gramian.io.atomic import atomic_write

try:
    from onnx import TensorProto, helper, numpy_helper
except ImportError:
    raise ImportError("Writing ONNX needs onnx: pip install 'gramian[onnx]'.") from None

_OPSETS, _IR_VERSION = {"": 19, "ai.onnx.ml": 4}, 9
_OPERATORS = {
    "+": "Add",
    "-": "Sub",
    "*": "Mul",
    "/": "Div",
    "^": "Pow",
    "<": "Less",
    "<=": "LessOrEqual",
    "=": "Equal",
    "negative": "Neg",
}


def to_onnx(scoring: Scoring, formula: str, path: str | os.PathLike[str]) -> None:
    names = [given.name for given in scoring.design.inputs]
    if "" in names:
        raise ValueError("An ONNX input needs a name, but a column has none. Rename it.")
    graph = _Graph(scoring)
    (result,) = scoring.outputs(graph)
    output = "prediction"
    while output in names:
        output += "_"
    last = "Transpose" if scoring.classes else "Identity"
    graph.nodes.append(helper.make_node(last, [result], [output]))
    types = [TensorProto.STRING if n in scoring.text_inputs else TensorProto.DOUBLE for n in names]
    inputs = [
        helper.make_tensor_value_info(n, t, ["rows"]) for n, t in zip(names, types, strict=True)
    ]
    shape: list[str | int] = ["rows", len(scoring.classes)] if scoring.classes else ["rows"]
    outputs = [helper.make_tensor_value_info(output, TensorProto.DOUBLE, shape)]
    model = helper.make_model(
        helper.make_graph(graph.nodes, "gramian", inputs, outputs, graph.constants),
        opset_imports=[helper.make_opsetid(*opset) for opset in _OPSETS.items()],
        ir_version=_IR_VERSION,
        producer_name="gramian",
        producer_version=version("gramian"),
    )
    helper.set_model_props(model, {"formula": formula, "classes": json.dumps(scoring.fit.classes)})
    with atomic_write(path) as file:
        file.write(model.SerializeToString())


class _Graph:
    """The `Target` whose values are the names of tensors. What repeats is computed once."""

    def __init__(self, scoring: Scoring) -> None:
        self.nodes: list[Any] = []
        self.constants: list[Any] = []
        self._text_inputs = scoring.text_inputs
        # No name of ours may be a column's.
        self._prefix = "_"
        while any(given.name.startswith(self._prefix) for given in scoring.design.inputs):
            self._prefix += "_"
        self._names: dict[Any, str] = {}

    def number(self, given: Input, fill: float | None) -> str:
        x = given.name
        if x in self._text_inputs:
            x = self._node("Cast", self._or_if_empty(x, "NaN"), to=TensorProto.DOUBLE)
        return x if fill is None else self._node("Where", self._node("IsNaN", x), fill, x)

    def text(self, given: Input, fill: str | None, levels: Sequence[str]) -> str:
        """ONNX has no missing text, so empty text stands for it, unless that is a level."""
        return given.name if fill is None or "" in levels else self._or_if_empty(given.name, fill)

    def apply(self, operation: str, *arguments: Value) -> str:
        if operation in ("*", "/") and any(map(_almost_one, arguments)):
            # ONNX Runtime drops a factor that rounds to 1 in single precision.
            left, right = arguments
            if _almost_one(left):
                return self.apply("*", 0.5, self.apply(operation, 2 * left, right))
            return self.apply(operation, self.apply(operation, left, 2 * right), 0.5)
        if operation == "reciprocal":
            return self._node("Div", 1.0, *arguments)
        return self._node(_OPERATORS.get(operation, operation.title()), *arguments)

    def total(self, values: Sequence[Value]) -> Value:
        return reduce(lambda left, right: self._node("Add", left, right), values)

    def choose(self, cases: Sequence[tuple[Value, Value]], otherwise: Value) -> Value:
        return reduce(lambda rest, case: self._node("Where", *case, rest), cases[::-1], otherwise)

    def lookup(self, keys: Sequence[Key], table: Floats) -> str:
        # An unseen level's place is one past the last, where the table holds NaN.
        table = np.pad(table, (0, 1), constant_values=math.nan)
        places = [self._place(key, math.prod(table.shape[k + 1 :])) for k, key in enumerate(keys)]
        return self._node("Gather", table.ravel(), self.total(places))

    def softmax(self, scores: Sequence[Value]) -> list[Value]:
        """One output, with a row for each class, so that conditions on rows broadcast."""
        shape = self._node("Concat", np.array([1]), self._node("Shape", scores[-1]), axis=0)
        stacked = self._node("Concat", *(self._node("Expand", s, shape) for s in scores), axis=0)
        return [self._node("Softmax", stacked, axis=0)]

    def _place(self, key: Key, stride: int) -> str:
        levels = key.levels
        identity = (key.value, tuple(levels), stride)
        if identity not in self._names:
            kind = object if isinstance(levels[0], str) else float
            node = helper.make_node(
                "LabelEncoder",
                [self._tensor(key.value)],
                [self._name(identity)],
                domain="ai.onnx.ml",
                keys_tensor=numpy_helper.from_array(np.array(levels, kind)),
                values_tensor=numpy_helper.from_array(np.arange(len(levels)) * stride),
                default_tensor=numpy_helper.from_array(np.array([len(levels) * stride])),
            )
            self.nodes.append(node)
        return self._names[identity]

    def _or_if_empty(self, text: str, fill: str) -> str:
        empty = self._node("Equal", text, np.array([""], object))
        return self._node("Where", empty, np.array([fill], object), text)

    def _node(self, operator: str, *arguments: Value, **attributes: int) -> str:
        inputs = list(map(self._tensor, arguments))
        identity = (operator, *inputs, *attributes.items())
        if identity not in self._names:
            node = helper.make_node(operator, inputs, [self._name(identity)])
            node.attribute.extend(helper.make_attribute(*item) for item in attributes.items())
            self.nodes.append(node)
        return self._names[identity]

    def _tensor(self, value: Value) -> str:
        if isinstance(value, str):
            return value
        array = np.atleast_1d(value)
        identity = (array.dtype, repr(array.tolist()))
        if identity not in self._names:
            self.constants.append(numpy_helper.from_array(array, self._name(identity)))
        return self._names[identity]

    def _name(self, identity: Any) -> str:
        return self._names.setdefault(identity, f"{self._prefix}{len(self._names)}")


def _almost_one(value: Value) -> bool:
    return isinstance(value, float) and 0 < abs(value - 1) < 1e-6
