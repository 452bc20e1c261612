"""Decides which nodes of a graph Norn takes, and groups them into regions that have no cycle among them."""

import functools
import heapq
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import sympy
import torch
from torch import fx
from torch._dynamo.graph_bytecode_inputs import CURRENT_STREAM_INDEX

from ._library import Error
from ._program import Program
from ._rulebook import Rulebook
from ._rules import SOURCES, VIEWS
from ._updates import is_update, readers_before
from ._writer import Origin, Unsupported, Writer, is_item, results

# Bounds the compile time of one fusion, and the memory that its results hold at once.
MAX_REGION_NODES = 512


@functools.lru_cache(maxsize=4096)
def program_for(text: str, device: torch.device) -> Program:
    return Program(text, device)


@dataclass(eq=False)
class Step:
    """A region on `device`, or without one a single node that PyTorch runs."""

    nodes: list[fx.Node]
    device: torch.device | None
    position: int
    before: set["Step"] = field(default_factory=set)
    after: set["Step"] = field(default_factory=set)


def _keeps_its_order(node: fx.Node) -> bool:
    """Draws, collectives and whatever else PyTorch does for an effect."""
    target: Any = node.target
    if node.op != "call_function":
        return False
    drawn = torch.Tag.nondeterministic_seeded in getattr(target, "tags", ())
    return drawn or node.is_impure() or getattr(target, "namespace", "aten") not in ("aten", "prims")


def is_barrier(node: fx.Node) -> bool:
    """Whether nothing may move past the node: it writes to a tensor, waits for a stream, enters a memory pool..."""
    target: Any = node.target
    if node.op != "call_function":
        return False
    if getattr(target, "namespace", None) in ("aten", "prims"):
        # Their other effects are draws and assertions, which no computation depends on.
        return bool(target._schema.is_mutable)
    # PyTorch wraps the synchronisation of streams in control_deps.
    return node.is_impure() or getattr(target, "__name__", None) == "control_deps"


def refuse_other_streams(graph: fx.Graph) -> None:
    """`with torch.cuda.stream(s)` leaves only a note on its nodes, and every region runs on the caller's stream."""
    for node in graph.nodes:
        stream = node.meta.get("custom", {}).get("stream")
        if node.op != "placeholder" and stream not in (None, CURRENT_STREAM_INDEX):
            advice = "enter the stream around the compiled function, not inside it"
            raise Error(f"Norn refuses a graph that runs '{node.name}' on another stream: {advice}", "fusion")


class Regions:
    """`steps` is the graph in an order that can run. Views and sources are in no step: they go where they are read."""

    def __init__(self, graph: fx.Graph, symbols: Mapping[sympy.Symbol, Origin], rulebook: Rulebook) -> None:
        self.reasons: dict[fx.Node, str] = {}
        self.step_of: dict[fx.Node, Step] = {}
        self.order = {node: position for position, node in enumerate(graph.nodes)}
        self._symbols, self._rulebook = symbols, rulebook
        # For each node, the nodes in steps that it stands for.
        self._roots: dict[fx.Node, list[fx.Node]] = {}
        self._last_effect: Step | None = None
        self._last_barrier: Step | None = None
        self._since_barrier: list[fx.Node] = []
        for node, position in self.order.items():
            self._add(node, position)
        self._merge_neighbours()
        self.steps = self._schedule()

    def home(self, node: fx.Node) -> Step | None:
        """The step that computes what a node shows, or None for a source or a view of one."""
        while node not in self.step_of:
            if node.target in SOURCES:
                return None
            node = node.all_input_nodes[0]
        return self.step_of[node]

    def _operands(self, node: fx.Node) -> list[fx.Node]:
        """What Norn would read for a node. Raises Unsupported, unless Norn accepts it as a fusion of its own."""
        fakes = results(node)
        if not fakes or any(fake.layout != torch.strided for fake in fakes):
            raise Unsupported("its result is not a strided tensor")
        if fakes[0].device.type not in ("cpu", "cuda"):
            raise Unsupported(f"Norn does not run on {fakes[0].device.type}")
        writer = Writer(self._rulebook, fakes[0].device, self._symbols, lambda other: other is node)
        names = writer.value(node)
        for fake in fakes:
            writer.shape([*fake.shape, *fake.stride()])
        try:
            program_for(writer.text([names] if isinstance(names, str) else filter(None, names)), writer.device)
        except Error as error:
            if error.kind not in ("syntax", "fusion"):
                raise
            raise Unsupported(f"Norn refuses it: {str(error).splitlines()[0].split(': ', 1)[-1]}") from None
        read = [value for value in writer.parameters.values() if isinstance(value, fx.Node)]
        return [*readers_before(node, self.order), *read] if is_update(node) else read

    def _add(self, node: fx.Node, position: int) -> None:
        operands, device = node.all_input_nodes, None
        if is_item(node):
            step = self.step_of[operands[0]]
            if step.device:
                step.nodes.append(node)
                self.step_of[node], self._roots[node] = step, [node]
                return
        elif node.op == "call_function" and results(node):
            try:
                read, device = self._operands(node), results(node)[0].device
            except Unsupported as reason:
                self.reasons[node] = str(reason)
            else:
                if node.target not in VIEWS and node.target not in SOURCES:
                    operands = read
        roots = list(dict.fromkeys(root for operand in operands for root in self._roots[operand]))
        if device and (node.target in VIEWS or node.target in SOURCES):
            # A source's tensor operands give only its shape, but PyTorch may have to run it.
            self._roots[node] = roots
            return

        step = self.step_of[node] = Step([node], device, position, {self.step_of[root] for root in roots})
        self._roots[node] = [node]
        if not device and _keeps_its_order(node):
            step.before |= {self._last_effect} if self._last_effect else set()
            self._last_effect = step
        step.before |= {self._last_barrier} if self._last_barrier else set()
        if not device and is_barrier(node):
            step.before |= {self.step_of[earlier] for earlier in self._since_barrier}
            self._last_barrier, self._since_barrier = step, []
        else:
            self._since_barrier.append(node)
        for earlier in step.before:
            earlier.after.add(step)
        for root in sorted(roots, key=lambda root: -self.step_of[root].position):
            self._merge(self.step_of[root], self.step_of[node])

    def _merge(self, a: Step, b: Step) -> None:
        if a is b or not a.device or a.device != b.device:
            return
        # An update that is apart from its value would only copy it.
        if len(a.nodes) + len(b.nodes) > MAX_REGION_NODES and not all(map(is_update, b.nodes)):
            return
        if _has_detour(a, b) or _has_detour(b, a):
            return
        for node in b.nodes:
            self.step_of[node] = a
        a.nodes += b.nodes
        a.position = max(a.position, b.position)
        for step in b.before:
            step.after = step.after - {b} | {a}
        for step in b.after:
            step.before = step.before - {b} | {a}
        a.before = (a.before | b.before) - {a, b}
        a.after = (a.after | b.after) - {a, b}

    def _merge_neighbours(self) -> None:
        """Joins regions that follow one another though no data flows between them, which saves calls."""
        firsts = [step.nodes[0] for step in self._schedule() if step.device]
        for first, second in zip(firsts, firsts[1:], strict=False):
            self._merge(self.step_of[first], self.step_of[second])

    def _schedule(self) -> list[Step]:
        """As close to the graph's own order as the regions allow."""
        waiting = {step: len(step.before) for step in self.step_of.values()}
        ready = [(step.position, step) for step, count in waiting.items() if count == 0]
        heapq.heapify(ready)
        order = []
        while ready:
            order.append(heapq.heappop(ready)[1])
            for step in order[-1].after:
                waiting[step] -= 1
                if waiting[step] == 0:
                    heapq.heappush(ready, (step.position, step))
        assert len(order) == len(waiting), "the regions have a cycle"
        return order


def _has_detour(start: Step, goal: Step) -> bool:
    """Whether a path leads from `start` to `goal` through some other step."""
    stack = list(start.after - {goal})
    seen = set(stack)
    while stack:
        after = stack.pop().after
        if goal in after:
            return True
        stack += after - seen
        seen |= after
    return False
