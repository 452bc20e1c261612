"""Rewrites a forward or backward graph so that it calls Norn for each region."""

import operator
from collections import deque
from typing import Any

import sympy
import torch
from torch import fx
from torch.fx.experimental.symbolic_shapes import statically_known_true, sym_eq

from ._launcher import launcher
from ._library import Error
from ._regions import Regions, Step, is_barrier, program_for, refuse_other_streams
from ._report import Fusion, Left, Report
from ._rulebook import Rulebook
from ._rules import SOURCES, VIEWS, overloads
from ._seeds import is_seed
from ._shares import is_exact_in_pytorch
from ._updates import is_update
from ._writer import Origin, Writer, is_item, name_of, results

# A tensor's method costs less than half of a call through torch.ops.
_METHODS = {
    overload: overload.overloadpacket.__name__
    for overload in overloads("view t transpose.int permute expand unsqueeze select.int detach mm addmm bmm")
}
_RESHAPES = overloads("view _unsafe_view")
_MAY_CHANGE_NOTHING = _RESHAPES + overloads("detach alias expand slice.Tensor")


def _find_symbols(graph: fx.Graph) -> dict[sympy.Symbol, Origin]:
    found: dict[sympy.Symbol, Origin] = {}
    for node in graph.find_nodes(op="placeholder"):
        value = node.meta.get("val")
        sizes: Any = enumerate(value.shape) if isinstance(value, torch.Tensor) else [(None, value)]
        for axis, size in sizes:
            if isinstance(size, torch.SymInt) and size.node.expr.is_Symbol:
                found.setdefault(size.node.expr, Origin(size, node, axis))
    return found


class Lowering:
    """`graph` computes what the given one does. Views of a region's results stay views, so nothing is copied."""

    def __init__(self, source: fx.Graph, exact: bool = False) -> None:
        refuse_other_streams(source)
        self.graph = fx.Graph()
        self._symbols = _find_symbols(source)
        self._rulebook = Rulebook(exact)
        self._regions = Regions(source, self._symbols, self._rulebook)
        if exact:
            _refuse_what_is_not_exact(self._regions.reasons)
        self._order = self._regions.order
        self._copies: dict[fx.Node, fx.Node] = {}
        self._dims: dict[sympy.Expr, fx.Node] = {}
        self._fusions: list[Fusion] = []
        self._left: list[Left] = []

        # Autograd tells a view from its base, so those that the graph returns are made just as they were written.
        self._returned: set[fx.Node] = set()
        output = source.output_node()
        for node in output.all_input_nodes:
            while node.target in VIEWS:
                self._returned.add(node)
                node = node.all_input_nodes[0]

        for node in source.find_nodes(op="placeholder"):
            self._copy(node)
        sources = deque(node for node in source.nodes if node.target in SOURCES and self._pytorch_reads(node))
        for step in self._regions.steps:
            # A source is made on its own side of a barrier, which may change where memory comes from.
            while sources and not step.device and is_barrier(step.nodes[0]) and self._order[sources[0]] < step.position:
                self._copy(sources.popleft())
            if step.device:
                self._call_region(step, step.device, [node for node in step.nodes if self._escapes(node, step)])
            elif step.nodes[0] is not output:
                self._copy(step.nodes[0])
        self._copy(output)

    def report(self, kind: str) -> Report:
        return Report(kind, tuple(self._fusions), tuple(self._left))

    def _copy(self, node: fx.Node) -> fx.Node:
        """The node's value in the new graph. A view or a source is made when something first needs it."""
        if node in self._copies:
            return self._copies[node]
        if self._rulebook.exact and node.target in SOURCES and node not in self._regions.reasons:
            device = node.meta["val"].device
            self._call_region(Step([node], device, self._order[node]), device, [node])
        else:
            self._copies[node] = self._shorter_view(node) or self._copy_call(node)
        return self._copies[node]

    def _shorter_view(self, node: fx.Node) -> fx.Node | None:
        if node in self._returned or node in self._regions.step_of or node.target not in VIEWS:
            return None
        base = node.all_input_nodes[0]
        if node.target in _RESHAPES:
            while base.target in _MAY_CHANGE_NOTHING and base not in self._regions.step_of:
                if base.target not in _RESHAPES and not _same_shape(base, base.all_input_nodes[0]):
                    break
                base = base.all_input_nodes[0]
        if node.target in _MAY_CHANGE_NOTHING and _same_shape(node, base):
            return self._copy(base)
        if node.target in _RESHAPES:
            return self.graph.call_method("view", (self._copy(base), fx.node.map_arg(node.args[1], self._copy)))
        return None

    def _copy_call(self, node: fx.Node) -> fx.Node:
        if node.target in SOURCES and node not in self._regions.reasons:
            self._left.append(Left(name_of(node), "PyTorch reads its result"))
        elif node in self._regions.reasons and not getattr(node.target, "is_view", False):
            if not (self._rulebook.exact and is_seed(node)):
                self._left.append(Left(name_of(node), self._regions.reasons[node]))
        copy = self.graph.node_copy(node, self._copy)
        if node.op == "call_function" and node.target in _METHODS:
            return self._as_method(copy, _METHODS[node.target])
        return copy

    def _as_method(self, call: fx.Node, name: str) -> fx.Node:
        method = self.graph.call_method(name, call.args, dict(call.kwargs))
        self.graph.erase_node(call)
        return method

    def _dim(self, dim: sympy.Expr) -> fx.Node:
        """The value of a symbol, or of the negation of one."""
        if dim in self._dims:
            return self._dims[dim]
        if dim.is_Symbol:
            origin = self._symbols[dim]
            value = self._copy(origin.node)
            if origin.axis is not None:
                value = self.graph.call_method("size", (value, origin.axis))
        else:
            value = self.graph.call_function(operator.neg, (self._dim(-dim),))
        return self._dims.setdefault(dim, value)

    def _pytorch_reads(self, node: fx.Node) -> bool:
        """Whether anything but a region needs the node, or a view of it."""
        steps = self._regions.step_of
        return any(not steps[user].device if user in steps else self._pytorch_reads(user) for user in node.users)

    def _escapes(self, node: fx.Node, step: Step) -> bool:
        """Whether anything outside the region needs the node, or a view of it."""
        for user in node.users:
            if user in self._regions.step_of:
                if self._regions.step_of[user] is not step:
                    return True
            elif self._escapes(user, step):
                return True
        return False

    def _call_region(self, step: Step, device: torch.device, needed: list[fx.Node]) -> None:
        updated = {node: node.all_input_nodes[0] for node in step.nodes if is_update(node)}
        updated_homes = {self._regions.home(tensor) for tensor in updated.values()}

        def inside(node: fx.Node) -> bool:
            home = self._regions.home(node)
            # An updated input may share its memory with no other input, so the fusion takes its own views of it.
            if home in updated_homes:
                return node.op != "placeholder"
            return home is step or (home is None and results(node)[0].device == device)

        writer = Writer(self._rulebook, device, self._symbols, inside)
        outputs = [node for node in needed if isinstance(node.meta.get("val"), torch.Tensor) and node not in updated]
        outputs.sort(key=self._order.__getitem__)
        for node in sorted(step.nodes, key=self._order.__getitem__):
            if not is_item(node):
                writer.value(node)
        if not (outputs or updated or writer.checks):
            return

        # In eager, an operation that raises stops the writes that follow it. So its check runs ahead of the fusion.
        last_write = max((self._order[node.all_input_nodes[-1]] for node in updated), default=-1)
        if early := [check.node for check in writer.checks.values() if self._order[check.node] <= last_write]:
            checker = Writer(self._rulebook, device, self._symbols, inside)
            for node in early:
                checker.value(node)
            self._call_fusion(checker, [], ())

        self._call_fusion(writer, outputs, tuple(name_of(node) for node in writer.computed if node.target not in VIEWS))
        self._copies |= {node: self._copy(tensor) for node, tensor in updated.items()}

    def _call_fusion(self, writer: Writer, outputs: list[fx.Node], operations: tuple[str, ...]) -> None:
        fakes = [node.meta["val"] for node in outputs]
        layouts = [([*map(writer.size, fake.shape)], [*map(writer.size, fake.stride())]) for fake in fakes]
        program = program_for(writer.text(map(writer.value, outputs)), writer.device)
        self._fusions.append(Fusion(program, operations))

        passed = {name: self._copy(value) for name, value in writer.parameters.items() if isinstance(value, fx.Node)}
        passed |= {name: self._dim(symbol) for symbol, name in writer.dims.items()}
        constants = {name: value for name, value in writer.parameters.items() if isinstance(value, int)}
        function = launcher(program, list(passed), layouts, constants, list(writer.checks.values()))
        call = self.graph.call_function(function, tuple(passed.values()))
        for index, node in enumerate(outputs):
            self._copies[node] = self.graph.call_function(operator.getitem, (call, index))


def _refuse_what_is_not_exact(reasons: dict[fx.Node, str]) -> None:
    refused = {f"{name_of(node)}: {reason}": None for node, reason in reasons.items() if not is_exact_in_pytorch(node)}
    if refused:
        raise Error("\n  ".join(["Norn cannot run this graph exactly, since it does not take", *refused]), "fusion")


def _same_shape(a: fx.Node, b: fx.Node) -> bool:
    return bool(statically_known_true(sym_eq(tuple(a.meta["val"].shape), tuple(b.meta["val"].shape))))
