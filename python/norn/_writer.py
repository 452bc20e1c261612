"""Writes nodes of an FX graph as the text of one fusion."""

import operator
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import sympy
import torch
from torch import fx
from torch._subclasses.fake_tensor import unset_fake_temporarily
from torch.fx.experimental.symbolic_shapes import statically_known_true
from torch.utils._sympy.functions import FloorDiv, ToFloat

from ._checks import BadValue, Check
from ._torch import TYPE_NAMES

Text = str | Sequence[str | None]
Rule = Callable[["Operation"], Text]


# What a decomposition may do with numbers that are known only at each call.
_NUMBER_FORMS = {
    operator.add: "{} + {}",
    operator.sub: "{} - {}",
    operator.mul: "{} * {}",
    operator.truediv: "cast({}, f64) / {}",
    operator.floordiv: "{} // {}",
    operator.mod: "{} % {}",
    operator.pow: "{} ** {}",
    operator.neg: "-{}",
    torch.sym_float: "cast({}, f64)",
    torch.sym_max: "maximum({}, {})",
    torch.sym_min: "minimum({}, {})",
}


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
    kind = type(expression).__name__
    if kind in ("TruncToInt", "FloorToInt") and (scaled := _scaled_size(expression.args[0])) is not None:
        return formula(scaled, name)
    parts = [formula(argument, name) for argument in expression.args]
    if kind in ("Max", "Min"):
        return f"{kind.lower()}(" * (len(parts) - 1) + parts[0] + "".join(f", {part})" for part in parts[1:])
    operators = {"Add": "+", "Mul": "*", "FloorDiv": "//", "CleanDiv": "//", "Mod": "%", "PythonMod": "%"}
    if kind in ("Pow", "PowByNatural") and expression.args[1].is_Integer and expression.args[1] >= 0:
        operators[kind] = "**"
    if kind not in operators:
        raise Unsupported(f"a size has the form {kind}")
    return f"({f' {operators[kind]} '.join(parts)})"


def _scaled_size(product: sympy.Expr) -> sympy.Expr | None:
    """`int(size * 1.5)` in integers, if the factor has so few bits that the product of floats does not round."""
    factor, rest = product.as_coeff_Mul()
    numerator, denominator = float(factor).as_integer_ratio()
    if isinstance(rest, ToFloat) and rest.args[0].is_nonnegative and 0 < numerator < 2**16:
        return FloorDiv(rest.args[0] * numerator, denominator)
    return None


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


def name_of(node: fx.Node) -> str:
    return str(getattr(node.target, "overloadpacket", None) or getattr(node.target, "__name__", node.target))


def is_item(node: fx.Node) -> bool:
    return node.op == "call_function" and node.target is operator.getitem


class Writer:
    """Every name in the text is numbered in order of use, so the regions of equal layers have equal texts.

    A node is computed in the text if `inside` says so, and is a parameter otherwise.
    """

    def __init__(
        self,
        rule: Rule,
        device: torch.device,
        symbols: Mapping[sympy.Symbol, Origin],
        inside: Callable[[fx.Node], bool],
    ) -> None:
        self.device = device
        # Each dim stands for a symbol, or for the negation of one.
        self.dims: dict[sympy.Expr, str] = {}
        self.parameters: dict[str, fx.Node | int] = {}
        self.computed: list[fx.Node] = []
        self.checks: dict[str, Check] = {}
        self._rule, self._symbols, self._inside = rule, symbols, inside
        # The node of the graph that is being written, and the decompositions that have been entered for it.
        self._current: fx.Node | None = None
        self._parts: list[fx.GraphModule] = []
        self._declarations: list[str] = []
        self._statements: list[str] = []
        self._values: dict[fx.Node, Text] = {}

    def text(self, outputs: Iterable[str]) -> str:
        dims = [f"dim {name}" for name in self.dims.values()]
        names = ", ".join([*outputs, *(check.holds for check in self.checks.values())])
        return "\n".join([*dims, *self._declarations, *self._statements, f"output {names}" if names else "", ""])

    def size(self, size: Any) -> str:
        return formula(size, self._dim)

    def shape(self, sizes: Iterable[Any]) -> str:
        return f"[{', '.join(map(self.size, sizes))}]"

    def let(self, expression: str) -> str:
        name = f"v{len(self._statements)}"
        self._statements.append(f"{name} = {expression}")
        return name

    def let_several(self, count: int, expression: str) -> list[str]:
        names = [f"v{len(self._statements)}_{index}" for index in range(count)]
        self._statements.append(f"{', '.join(names)} = {expression}")
        return names

    def loop(self, count: Any, first: str, step: Callable[[str, str], str], stacks: bool = False) -> str:
        """Carries one value through `step(number, value)`, and gives the last or, if it `stacks`, each new one."""
        name = f"f{len(self._statements)}"
        self._statements.append(f"fn {name}(t, carried) {{")
        carried = self.let(step("t", "carried"))
        self._statements += [f"return {', '.join([carried] * (1 + stacks))}", "}"]
        return self.let_several(1 + stacks, f"loop({self.size(count)}, {name}, [{first}])")[-1]

    def update(self, name: str, expression: str) -> str:
        value = self.let(expression)
        self._statements.append(f"update {name} = {value}")
        return value

    def require(self, condition: str, error: type[BadValue], message: str, *sizes: Any) -> None:
        """Adds an output that each call tests."""
        assert self._current is not None
        message = f"{name_of(self._current)}: {message}"
        check = Check(self._current, self.let(condition), error, message, tuple(map(self.size, sizes)))
        self.checks.setdefault(condition, check)

    def scalar(self, value: fx.Node | int, dtype: str) -> str:
        """A number that each call passes."""
        name = f"a{len(self.parameters)}"
        self.parameters[name] = value
        self._declarations.append(f"scalar {name}: {dtype}")
        return name

    def value(self, node: fx.Node) -> Any:
        """The name of a node's value, or a list of them."""
        if node in self._values:
            return self._values[node]
        if self._parts and node.graph is self._parts[-1].graph:
            self._values[node] = self._compute_part(node)
        elif self._inside(node):
            outer, self._current = self._current, node
            self._values[node] = self._compute(node)
            self._current = outer
            self.computed += [] if is_item(node) else [node]
        else:
            self._values[node] = self._declare(node)
        return self._values[node]

    def inline(self, parts: fx.GraphModule, operands: Sequence[str]) -> Any:
        """The results of a decomposition, whose inputs have these values."""
        for node in parts.graph.nodes:
            self._values.pop(node, None)
        self._values.update(zip(parts.graph.find_nodes(op="placeholder"), operands, strict=True))
        self._parts.append(parts)
        for assertion in parts.graph.find_nodes(op="call_function", target=torch.ops.aten._assert_async.msg):
            condition, message = assertion.args
            self.require(self.literal(condition), BadValue, str(message))
        names = fx.node.map_arg(parts.graph.output_node().args[0], self.value)
        self._parts.pop()
        return names

    def literal(self, value: Any) -> str:
        """A node's value, a number or a list of those."""
        if isinstance(value, fx.Node):
            return str(self.value(value))
        if isinstance(value, list | tuple):
            return f"[{', '.join(map(self.literal, value))}]"
        if isinstance(value, bool):
            return str(value).lower()
        if isinstance(value, int | float):
            return f"({value!r})" if repr(value).startswith("-") else repr(value)
        raise Unsupported(f"an argument is a {type(value).__name__}")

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

    def _compute_part(self, node: fx.Node) -> Text:
        if node.op == "get_attr":
            constant = getattr(self._parts[-1], str(node.target))
            with unset_fake_temporarily():
                return self.let(f"tensor({self.literal(constant.tolist())}, {type_name(constant.dtype)})")
        if results(node):
            return self._compute(node)
        if node.target in _NUMBER_FORMS:
            return self.let(_NUMBER_FORMS[node.target].format(*map(self.literal, node.args)))
        if isinstance(node.meta.get("val"), int | torch.SymInt):
            return self.size(node.meta["val"])
        raise Unsupported(f"its decomposition computes a number by {name_of(node)}")

    def _compute(self, node: fx.Node) -> Text:
        if is_item(node):
            source: Any
            source, index = node.args
            return str(self.value(source)[index])
        written = self._rule(Operation(self, node))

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
        self.writer, self.node, self.name = writer, node, name_of(node)
        self.let, self.text, self.require = writer.let, writer.literal, writer.require
        self.result = results(node)[0]
        self.arguments = self.arguments_of(node)

    @staticmethod
    def arguments_of(node: fx.Node) -> dict[str, Any]:
        schema = getattr(node.target, "_schema", None)
        if schema is None:
            raise Unsupported("Norn has no rule for it")
        arguments = {}
        for index, argument in enumerate(schema.arguments):
            given = node.args[index] if index < len(node.args) else argument.default_value
            arguments[argument.name] = node.kwargs.get(argument.name, given)
        return arguments

    def __getitem__(self, name: str) -> str:
        return self.text(self.arguments[name])

    def variable(self, text: str) -> str:
        """A value to differentiate by. It is no other value, and none that was computed before depends on it."""
        return self.let(f"stop_gradient({text})")

    def fake(self, name: str) -> Any:
        """A tensor's fake, a symbolic number, or a constant."""
        return fx.node.map_arg(self.arguments[name], lambda node: node.meta["val"])

    @property
    def shape(self) -> str:
        return self.writer.shape(self.result.shape)

    @property
    def dtype(self) -> str:
        return type_name(self.result.dtype)
