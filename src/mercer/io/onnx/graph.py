"""An ONNX graph under construction. Its operators mean the same in every opset from 13 on."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NoReturn

import numpy as np

from mercer.compute.arrays import Array, Indices
from mercer.io.data.errors import quoted
from mercer.io.models.errors import ModelFileError

try:
    import onnx
    from onnx import helper, numpy_helper
except ImportError as error:
    raise ImportError("Exporting to ONNX needs onnx and skl2onnx: pip install 'mercer[onnx]'") from error

OPSETS = {"": 17, "ai.onnx.ml": 2, "com.microsoft": 1}  # onnxruntime has read these since 2022
_IR_VERSION = 8
_DOMAINS = {"LabelEncoder": "ai.onnx.ml", "Tokenizer": "com.microsoft"}
_MOST_BYTES = 2_000_000_000  # a protobuf message ends at 2 GiB

Tensor = str  # by its name


def refuse(what: str, cure: str) -> NoReturn:
    raise ModelFileError(f"ONNX export cannot hold {what}. {cure}; or deploy the file that mercer.save writes.")


def element_type(dtype: Any) -> int:
    return int(helper.np_dtype_to_tensor_dtype(np.dtype(dtype)))


class Graph:
    """`dtype` is that of the numbers that go in and come out. Between them, all are float64."""

    def __init__(self, dtype: Any, fresh: Callable[[str], str] | None = None) -> None:
        self.dtype = np.dtype(dtype)
        self.nodes: list[Any] = []
        self.constants: list[Any] = []
        self.inputs: dict[str, Any] = {}
        self.opsets = {"": OPSETS[""]}
        self._fresh, self._names, self._bytes = fresh, 0, 0

    def name(self, hint: str) -> str:
        self._names += 1
        return self._fresh(hint) if self._fresh else f"mercer/{hint}_{self._names}"

    def __call__(self, operator: str, *inputs: Any, **attributes: Any) -> Tensor:
        """Add a node. An input that is not a tensor's name becomes a constant."""
        names = [item if isinstance(item, str) else self.constant(item) for item in inputs]
        output, domain = self.name(operator), _DOMAINS.get(operator, "")
        self.opsets.setdefault(domain, OPSETS[domain])
        self.nodes.append(helper.make_node(operator, names, [output], output, domain=domain, **attributes))
        return output

    def constant(self, value: Any) -> Tensor:
        array = np.asarray(value)
        self.require_room(array.nbytes)
        self._bytes += array.nbytes
        kind = {"f": np.float64, "i": np.int64, "u": np.int64, "b": np.bool_}.get(array.dtype.kind, object)
        self.constants.append(numpy_helper.from_array(array.astype(kind), self.name("constant")))
        return str(self.constants[-1].name)

    def require_room(self, size: int) -> None:
        if self._bytes + size > _MOST_BYTES:
            refuse(
                f"{(self._bytes + size) / 1e9:,.1f} GB of dense arrays: its limit is 2", "Use fewer centres or features"
            )

    def cast(self, tensor: Tensor, dtype: Any = np.float64) -> Tensor:
        return self("Cast", tensor, to=element_type(dtype))

    def beside(self, tensors: Sequence[Any]) -> Tensor:
        return self("Concat", *tensors, axis=1)

    def row_sums(self, tensor: Tensor) -> Tensor:
        """As a column."""
        return self("ReduceSum", tensor, [1])

    def lookup(self, strings: Tensor, numbers: Mapping[str, int], default: int) -> Tensor:
        keys, values = list(numbers), [int(number) for number in numbers.values()]
        return self("LabelEncoder", strings, keys_strings=keys, values_int64s=values, default_int64=default)

    def is_among(self, strings: Tensor, chosen: Sequence[str]) -> Tensor:
        return self.cast(self.lookup(strings, dict.fromkeys(chosen, 1), 0), bool)

    def rounded(self, numbers: Any) -> Array:
        """Numbers as they will arrive, for exact comparison with an input."""
        return np.asarray(numbers, self.dtype).astype(np.float64)

    def input(self, name: str, width: int, text: bool) -> Tensor:
        declared = helper.make_tensor_value_info(name, element_type(object if text else self.dtype), ["rows", width])
        if self.inputs.setdefault(name, declared) != declared:
            refuse(f"the input {quoted(name)} as both numbers and text", "Fit on a data frame, with one type a column")
        return name if text else self.cast(name)

    def model(self, outputs: Mapping[str, "Output"], order: Sequence[str]) -> Any:
        """The finished model, with its inputs in the given order."""
        declared = []
        for name, output in outputs.items():
            while name in self.inputs:
                name += "_"
            tensor, dtype = self.delivered(output)
            self.nodes.append(helper.make_node("Identity", [tensor], [name], self.name("output")))
            declared.append(helper.make_tensor_value_info(name, element_type(dtype), ["rows", *output.shape]))
        inputs = [self.inputs[name] for name in order if name in self.inputs]
        opsets = [helper.make_opsetid(*pair) for pair in self.opsets.items()]
        graph = helper.make_graph(self.nodes, "mercer", inputs, declared, self.constants)
        model = helper.make_model(graph, opset_imports=opsets, ir_version=_IR_VERSION, producer_name="mercer")
        onnx.checker.check_model(model)
        return model

    def delivered(self, output: "Output") -> tuple[Tensor, Any]:
        """The output in the type that leaves the graph, and that type."""
        if output.dtype is None:
            return self.cast(output.tensor, self.dtype), self.dtype
        return output.tensor, output.dtype


@dataclass(frozen=True)
class Output:
    tensor: Tensor
    shape: tuple[int, ...] = ()  # of one row
    dtype: Any = None  # of labels


@dataclass(frozen=True)
class Columns:
    """Some columns of a table. An input has no type until a step asks for it as numbers or as strings."""

    read: Callable[[Indices, bool], Tensor]  # from positions, and whether they are wanted as text
    positions: Indices

    @classmethod
    def of(cls, graph: Graph, tensor: Tensor, width: int, is_text: bool = False) -> "Columns":
        def read(positions: Indices, text: bool) -> Tensor:
            if text != is_text:
                refuse("a step that turns numbers into text, or text into numbers", "Do that before the pipeline")
            return _gathered(graph, tensor, width, positions)

        return cls(read, np.arange(width))

    @classmethod
    def matrix(cls, graph: Graph, name: str, width: int) -> "Columns":
        """One input."""
        return cls(lambda at, text: _gathered(graph, graph.input(name, width, text), width, at), np.arange(width))

    @classmethod
    def named(cls, graph: Graph, names: Sequence[str]) -> "Columns":
        """An input for each column that is used."""
        return cls(lambda at, text: graph.beside([graph.input(names[k], 1, text) for k in at]), np.arange(len(names)))

    @classmethod
    def joined(cls, graph: Graph, parts: Sequence["Columns"]) -> "Columns":
        owners = np.repeat(np.arange(len(parts)), [part.width for part in parts])
        within = np.concatenate([np.arange(part.width) for part in parts])

        def read(positions: Indices, text: bool) -> Tensor:
            runs = np.split(positions, np.flatnonzero(np.diff(owners[positions])) + 1)
            chosen = [parts[owners[run[0]]].take(within[run]) for run in runs]
            return graph.beside([part.read(part.positions, text) for part in chosen])

        return cls(read, np.arange(len(owners)))

    @property
    def width(self) -> int:
        return len(self.positions)

    def take(self, columns: Any) -> "Columns":
        return replace(self, positions=self.positions[columns])

    def numbers(self) -> Tensor:
        return self.read(self.positions, False)

    def strings(self) -> Tensor:
        return self.read(self.positions, True)


def _gathered(graph: Graph, tensor: Tensor, width: int, positions: Indices) -> Tensor:
    return tensor if np.array_equal(positions, np.arange(width)) else graph("Gather", tensor, positions, axis=1)
