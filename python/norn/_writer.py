"""Writes nodes of an FX graph as the text of one fusion."""

import operator
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import sympy
import torch
from torch import fx
from torch.fx.experimental.symbolic_shapes import statically_known_true

from ._frame import TYPE_NAMES

Text = str | Sequence[str | None]
Rule = Callable[["Operation"], Text]


class Unsupported(Exception):
    """Says why PyTorch keeps an operation."""


@dataclass(frozen=True)
class Origin:
    """Where a symbol's value comes from: the input that is it, or the input and the axis that have it as their size."""

    value: torch.SymInt
    node: fx.Node
    axis: int | None


def formula(size: Any, name: Callable[[sympy.Symbol], str]) -> str:
    """A size in the notation that Python and Norn share."""
    expression = size.node.expr if isinstance(size, torch.SymInt) else sympy.sympify(size)
    if expression.is_Integer:
        return str(expression) if expression >= 0 else f"({expression})"
    if expression.is_Symbol:
        return name(expression)
    parts = [formula(argument, name) for argument in expression.args]
    kind = type(expression).__name__
    if kind in ("Max", "Min"):
        return f"{kind.lower()}(" * (len(parts) - 1) + parts[0] + "".join(f", {part})" for part in parts[1:])
    operators = {"Add": "+", "Mul": "*", "FloorDiv": "//", "CleanDiv": "//", "Mod": "%", "PythonMod": "%"}
    if kind in ("Pow", "PowByNatural") and expression.args[1].is_Integer and expression.args[1] >= 0:
        operators[kind] = "**"
    if kind not in operators:
        raise Unsupported(f"a size has the form {kind}")
    return f"({f' {operators[kind]} '.join(parts)})"


def type_name(dtype: torch.dtype) -> str:
    if dtype not in TYPE_NAMES:
        raise Unsupported(f"Norn has no {dtype}")
    return TYPE_NAMES[dtype]


def converted(text: str, source: torch.dtype | None, target: torch.dtype) -> str:
    """`text`, of the type `source` if that is known, as PyTorch converts it: an integer reaches bf16 by way of f32."""
    if source == target:
        return text
    if target == torch.bfloat16 and source is not None and not source.is_floating_point:
        text = f"cast({text}, f32)"
    return f"cast({text}, {type_name(target)})"


def results(node: fx.Node) -> list[torch.Tensor]:
    """The fake tensors that a node gives."""
    value = node.meta.get("val")
    return [item for item in (value if isinstance(value, list | tuple) else [value]) if isinstance(item, torch.Tensor)]


def is_item(node: fx.Node) -> bool:
    return node.op == "call_function" and node.target is operator.getitem


class Writer:
    """Every name in the text is numbered in order of use, so the regions of equal layers have equal texts.

    A node is computed in the text if `inside` says so, and is a parameter otherwise.
    """

    def __init__(
        self,
        rules: Mapping[Any, Rule],
        device: torch.device,
        symbols: Mapping[sympy.Symbol, Origin],
        inside: Callable[[fx.Node], bool],
    ) -> None:
        self.device = device
        # Each dim stands for a symbol, or for the negation of one.
        self.dims: dict[sympy.Expr, str] = {}
        self.parameters: dict[str, fx.Node | int] = {}
        self.computed: list[fx.Node] = []
        self._rules, self._symbols, self._inside = rules, symbols, inside
        self._declarations: list[str] = []
        self._statements: list[str] = []
        self._values: dict[fx.Node, Text] = {}

    def text(self, outputs: Iterable[str]) -> str:
        dims = [f"dim {name}" for name in self.dims.values()]
        return "\n".join([*dims, *self._declarations, *self._statements, f"output {', '.join(outputs)}", ""])

    def size(self, size: Any) -> str:
        return formula(size, self._dim)

    def shape(self, sizes: Iterable[Any]) -> str:
        return f"[{', '.join(map(self.size, sizes))}]"

    def let(self, expression: str) -> str:
        name = f"v{len(self._statements)}"
        self._statements.append(f"{name} = {expression}")
        return name

    def scalar(self, value: fx.Node | int, dtype: str) -> str:
        """A number that each call passes."""
        name = f"a{len(self.parameters)}"
        self.parameters[name] = value
        self._declarations.append(f"scalar {name}: {dtype}")
        return name

    def value(self, node: fx.Node) -> Any:
        """The name of a node's value, or a list of them."""
        if node not in self._values:
            self._values[node] = self._compute(node) if self._inside(node) else self._declare(node)
        return self._values[node]

    def _dim(self, symbol: sympy.Symbol) -> str:
        if symbol not in self._symbols:
            raise Unsupported("a size is not known when the graph starts")
        # A dim is never negative, but an integer that PyTorch traces as dynamic may be.
        if statically_known_true(self._symbols[symbol].value >= 0):
            return self.dims.setdefault(symbol, f"d{len(self.dims)}")
        if statically_known_true(self._symbols[symbol].value <= 0):
            return f"(-{self.dims.setdefault(-symbol, f'd{len(self.dims)}')})"
        raise Unsupported("the sign of an integer is not known")

    def _declare(self, node: fx.Node) -> str:
        value = node.meta.get("val")
        if not isinstance(value, torch.Tensor):
            for kinds, dtype in (
                ((bool, torch.SymBool), "bool"),
                ((int, torch.SymInt), "i64"),
                ((float, torch.SymFloat), "f64"),
            ):
                if isinstance(value, kinds):
                    return self.scalar(node, dtype)
            raise Unsupported("an operand is neither a tensor nor a number")
        if value.layout != torch.strided or value.is_neg():
            raise Unsupported("an operand is not plain strided memory")
        if value.device != self.device:
            if value.dim() > 0 or value.device.type != "cpu":
                raise Unsupported("its operands are on different devices")
            return self.let(f"cast({self.scalar(node, type_name(value.dtype))}, {type_name(value.dtype)})")
        name = f"a{len(self.parameters)}"
        self._declarations.append(f"input {name}: {type_name(value.dtype)}{self.shape(value.shape)}")
        self.parameters[name] = node
        return name

    def _compute(self, node: fx.Node) -> Text:
        if is_item(node):
            source: Any
            source, index = node.args
            return str(self.value(source)[index])
        written = self._rules[node.target](Operation(self, node))
        self.computed.append(node)

        def typed(expression: str | None, fake: torch.Tensor | None) -> str | None:
            if expression is None or fake is None:
                return None
            return self.let(f"cast({expression}, {type_name(fake.dtype)})")

        if isinstance(written, str):
            return str(typed(written, node.meta["val"]))
        return [typed(*pair) for pair in zip(written, node.meta["val"], strict=True)]


class Operation:
    """What a rule sees of one node. Arguments have the names of ATen's schema: `op["self"]` is one as text."""

    def __init__(self, writer: Writer, node: fx.Node) -> None:
        self.writer, self.let = writer, writer.let
        self.result = results(node)[0]
        self.arguments: dict[str, Any] = {}
        target: Any = node.target
        for index, argument in enumerate(target._schema.arguments):
            given = node.args[index] if index < len(node.args) else argument.default_value
            self.arguments[argument.name] = node.kwargs.get(argument.name, given)

    def __getitem__(self, name: str) -> str:
        return self.text(self.arguments[name])

    def text(self, value: Any) -> str:
        if isinstance(value, fx.Node):
            return str(self.writer.value(value))
        if isinstance(value, list | tuple):
            return f"[{', '.join(map(self.text, value))}]"
        if isinstance(value, bool):
            return str(value).lower()
        if isinstance(value, int | float):
            return f"({value!r})" if repr(value).startswith("-") else repr(value)
        raise Unsupported(f"an argument is a {type(value).__name__}")

    def fake(self, name: str) -> Any:
        """A tensor's fake, a symbolic number, or a constant."""
        return fx.node.map_arg(self.arguments[name], lambda node: node.meta["val"])

    @property
    def shape(self) -> str:
        return self.writer.shape(self.result.shape)

    @property
    def dtype(self) -> str:
        return type_name(self.result.dtype)
