"""An ONNX graph under construction. Its operators mean the same in every opset from 13 on."""

import contextlib
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NoReturn

import numpy as np

from mercer.compute.arrays import Array, Collection, Indices
from mercer.errors import ModelFileError, missing_extra, quoted

try:
    import onnx
    from onnx import helper, numpy_helper
except ImportError as error:
    raise missing_extra("Exporting to ONNX needs onnx and skl2onnx", "onnx") from error

OPSETS = {"": 17, "ai.onnx.ml": 2, "com.microsoft": 1}  # onnxruntime has read these since 2022
_IR_VERSION = 8
_DOMAINS = {"LabelEncoder": "ai.onnx.ml", "Tokenizer": "com.microsoft"}
_MOST_BYTES = 2_000_000_000  # a protobuf message ends at 2 GiB

Tensor = str  # by its name


def refuse(what: str, cure: str) -> NoReturn:
    raise ModelFileError(f"ONNX export cannot hold {what}. {cure}; or deploy the file that mercer.save writes.")


@contextlib.contextmanager
def text_in_utf8() -> Iterator[None]:
    """Refuse a name, label or category that holds half of a surrogate pair, as undecodable bytes leave in a string."""
    try:
        yield
    except UnicodeEncodeError as error:
        refuse(f"the text {quoted(error.object)}, which UTF-8 cannot encode", "Read the data in its own encoding")


def element_type(dtype: Any) -> int:
    return int(helper.np_dtype_to_tensor_dtype(np.dtype(dtype)))


class Graph:
    """The nodes and constants so far.

    Attributes
    ----------
    dtype : of the numbers that go in and come out. Between them, all are float64.
    sample : the caller's sample rows, if any.
    prefix : starts every name that the graph makes up, unless `fresh` makes them.
    """

    def __init__(self, dtype: Any, fresh: Callable[[str], str] | None = None, sample: Collection | None = None) -> None:
        self.dtype, self.sample, self.prefix = np.dtype(dtype), sample, "mercer/"
        self.nodes: list[Any] = []
        self.constants: list[Any] = []
        self.inputs: dict[str, Any] = {}
        self._looked_up: dict[Tensor, int] = {}  # the element type of each
        self.opsets = {"": OPSETS[""]}
        self._fresh, self._names, self._bytes = fresh, 0, 0

    def name(self, hint: str) -> str:
        self._names += 1
        return self._fresh(hint) if self._fresh else f"{self.prefix}{hint}_{self._names}"

    def __call__(self, operator: str, *inputs: Any, **attributes: Any) -> Tensor:
        """Add a node. An input that is not a tensor's name becomes a constant."""
        return self.node(operator, 1, *inputs, **attributes)[0]

    def node(self, operator: str, count: int, *inputs: Any, **attributes: Any) -> list[Tensor]:
        """Add a node that has this many outputs."""
        names = [item if isinstance(item, str) else self.constant(item) for item in inputs]
        outputs, domain = [self.name(operator) for _ in range(count)], _DOMAINS.get(operator, "")
        self.opsets.setdefault(domain, OPSETS[domain])
        self.nodes.append(helper.make_node(operator, names, outputs, outputs[0], domain=domain, **attributes))
        return outputs

    def constant(self, value: Any) -> Tensor:
        array = np.asarray(value)
        self.require_room(array.nbytes)
        self._bytes += array.nbytes
        kind = {"f": np.float64, "i": np.int64, "u": np.int64, "b": np.bool_}.get(array.dtype.kind, object)
        if array.dtype == np.uint64 and array.max(initial=0) > np.iinfo(np.int64).max:
            kind = np.uint64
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
        """The sum of each row, as a column."""
        return self("ReduceSum", tensor, [1])

    def scan(self, step: Callable[..., Tensor], start: Tensor, *sequences: Any) -> Tensor:
        """A loop along the first axis of some tensors. `step` takes the loop's graph, its state, and their entries."""
        body, number = Graph(np.float64, self.name), element_type(np.float64)
        names = [self.name("entry") for _ in range(1 + len(sequences))]
        state, *inputs = (helper.make_tensor_value_info(name, number, None) for name in (step(body, *names), *names))
        loop = helper.make_graph(body.nodes, self.name("loop"), inputs, [state], body.constants)
        return self("Scan", start, *sequences, body=loop, num_scan_inputs=len(sequences))

    def lookup(self, cells: Tensor, numbers: Mapping[Any, int], default: int) -> Tensor:
        """The number of each cell. The cells and the keys are all strings, or all integers."""
        keys, values = list(numbers), [int(number) for number in numbers.values()]
        are_integers = bool(keys) and isinstance(keys[0], int)
        listing = {"keys_int64s" if are_integers else "keys_strings": keys}
        self._looked_up[cells] = element_type(np.int64 if are_integers else object)
        return self("LabelEncoder", cells, **listing, values_int64s=values, default_int64=default)

    def is_among(self, cells: Tensor, chosen: Sequence[str] | Sequence[int]) -> Tensor:
        return self.cast(self.lookup(cells, dict.fromkeys(chosen, 1), 0), bool)

    def rounded(self, numbers: Any) -> Array:
        """Numbers as they will arrive, for exact comparison with an input."""
        return np.asarray(numbers, self.dtype).astype(np.float64)

    def input(self, name: str, width: int, text: bool) -> Tensor:
        declared = helper.make_tensor_value_info(name, element_type(object if text else self.dtype), ["rows", width])
        if self.inputs.setdefault(name, declared) != declared:
            refuse(f"the input {quoted(name)} as both numbers and text", "Fit on a data frame, with one type a column")
        return name if text else self.cast(name)

    def model(self, outputs: Mapping[str, "Output"], order: Sequence[str]) -> Any:
        """The finished model, with its inputs in the given order. The graph can still grow."""
        declared, exits = [], []
        for name, output in outputs.items():
            while name in self.inputs:
                name += "_"
            tensor, dtype = self.delivered(output)
            exits.append(helper.make_node("Identity", [tensor], [name], self.name("output")))
            declared.append(helper.make_tensor_value_info(name, element_type(dtype), ["rows", *output.shape]))
        inputs = [self.inputs[name] for name in order if name in self.inputs]
        opsets = [helper.make_opsetid(*pair) for pair in self.opsets.items()]
        # onnx 1.16 infers no types past a tokenizer, and its shape inference crashes on a lookup of an unknown type.
        looked_up = (pair for pair in self._looked_up.items() if pair[0] not in self.inputs)
        types = [helper.make_tensor_value_info(*pair, None) for pair in looked_up]
        graph = helper.make_graph(self.nodes + exits, "mercer", inputs, declared, self.constants, value_info=types)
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
class GraphColumns:
    """Some columns of a table. An input has no type until a step asks for it as numbers or as strings."""

    read: Callable[[Indices, bool], Tensor]  # from positions, and whether they are wanted as text
    positions: Indices
    is_filled: bool = False  # whether an imputer has replaced the strings that stand for a missing one

    @classmethod
    def of(cls, graph: Graph, tensor: Tensor, width: int, is_text: bool = False) -> "GraphColumns":
        def read(positions: Indices, text: bool) -> Tensor:
            if text != is_text:
                refuse("a step that turns numbers into text, or text into numbers", "Do that before the pipeline")
            return _gathered(graph, tensor, width, positions)

        return cls(read, np.arange(width))

    @classmethod
    def matrix(cls, graph: Graph, name: str, width: int) -> "GraphColumns":
        """The columns of one input that is a matrix."""
        return cls(lambda at, text: _gathered(graph, graph.input(name, width, text), width, at), np.arange(width))

    @classmethod
    def named(cls, graph: Graph, names: Sequence[str]) -> "GraphColumns":
        """Columns that are each an input, under their own names. Only those that a step reads are declared."""
        uses = Counter(names)
        while any(name.startswith(graph.prefix) for name in uses):
            graph.prefix = "_" + graph.prefix

        def column(name: str, text: bool) -> Tensor:
            # ONNX takes an empty name for an absent input, and runtimes end a name at its first NUL.
            if not name or b"\0" in name.encode():
                refuse(f"a column named {quoted(name)}", "Rename it")
            if uses[name] > 1:
                refuse(f"two columns named {quoted(name)}", "Rename one")
            return graph.input(name, 1, text)

        return cls(lambda at, text: graph.beside([column(names[k], text) for k in at]), np.arange(len(names)))

    @classmethod
    def joined(cls, graph: Graph, parts: Sequence["GraphColumns"]) -> "GraphColumns":
        owners = np.repeat(np.arange(len(parts)), [part.width for part in parts])
        within = np.concatenate([np.arange(part.width) for part in parts])

        def read(positions: Indices, text: bool) -> Tensor:
            runs = np.split(positions, np.flatnonzero(np.diff(owners[positions])) + 1)
            chosen = [parts[owners[run[0]]].take(within[run]) for run in runs]
            return graph.beside([part.read(part.positions, text) for part in chosen])

        return cls(read, np.arange(len(owners)), any(part.is_filled for part in parts))

    @property
    def width(self) -> int:
        return len(self.positions)

    def take(self, columns: Any) -> "GraphColumns":
        return replace(self, positions=self.positions[columns])

    def numbers(self) -> Tensor:
        return self.read(self.positions, False)

    def strings(self) -> Tensor:
        return self.read(self.positions, True)


def one_hot(graph: Graph, positions: Tensor, width: int) -> GraphColumns:
    """One-hot encode a column of positions. The position -1 gives all zeros."""
    return GraphColumns.of(graph, graph.cast(graph("Equal", positions, np.arange(width))), width)


def _gathered(graph: Graph, tensor: Tensor, width: int, positions: Indices) -> Tensor:
    return tensor if np.array_equal(positions, np.arange(width)) else graph("Gather", tensor, positions, axis=1)
