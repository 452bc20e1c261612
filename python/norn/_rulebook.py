"""Writes an operation by its rule, or else as the parts that its decomposition gives, each in the same way."""

from collections.abc import Callable, Hashable
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import torch
from torch import fx
from torch._decomp import decomposition_table
from torch._dispatch.python import enable_python_dispatcher
from torch._guards import detect_fake_mode
from torch._subclasses.functional_tensor import dispatch_functionalize
from torch.fx.experimental.proxy_tensor import make_fx
from torch.fx.experimental.symbolic_shapes import ShapeEnv, _ShapeEnvGuardError
from torch.utils import _pytree as pytree

from ._parts import PARTS
from ._rules import RULES, VIEWS
from ._shares import leave_if_pytorch_is_better
from ._writer import Operation, Text, Unsupported, name_of


class Rulebook:
    """For one graph. Equal calls, as in equal layers, are decomposed once."""

    def __init__(self, exact: bool) -> None:
        self.exact = exact
        self._parts: dict[Hashable, fx.GraphModule] = {}
        self._open: list[Hashable] = []

    def __call__(self, op: Operation) -> Text:
        target: Any = op.node.target
        if not self.exact:
            leave_if_pytorch_is_better(op)
        # A view in the graph must go on sharing its base's memory.
        if target.is_view and target not in VIEWS and not self._open:
            raise self._no_rule(op)
        if target in RULES and (text := RULES[target](op)):
            return text
        if torch.Tag.nondeterministic_seeded in target.tags:
            raise Unsupported("it draws from PyTorch's generator")
        decomposition = PARTS.get(target) or decomposition_table.get(target) or _expansion(target)
        if not decomposition or target._schema.is_mutable:
            raise self._no_rule(op)
        return self._inline(op, decomposition)

    def _no_rule(self, op: Operation) -> Unsupported:
        return Unsupported(f"Norn has no rule for {f'its part {name_of(op.node)}' if self._open else 'it'}")

    def _inline(self, op: Operation, decomposition: Callable[..., Any]) -> Text:
        leaves, structure = pytree.tree_flatten((op.node.args, op.node.kwargs))
        call = (op.node.target, structure, *map(_signature, leaves))
        # Operands come first, since one may be an equal call.
        operands = [op.writer.value(leaf) for leaf in leaves if isinstance(leaf, fx.Node)]
        if call in self._open:
            raise self._no_rule(op)
        if call not in self._parts:
            self._parts[call] = _trace(op, decomposition, may_guard=self.exact)
        self._open.append(call)
        try:
            return op.writer.inline(self._parts[call], operands)
        finally:
            self._open.pop()


def _expansion(target: Any) -> Callable[..., Any] | None:
    """The tracer expands composite operations, but PyTorch adds some afterwards, to compute with dynamic floats."""
    is_composite = torch._C._dispatch_has_kernel_for_dispatch_key(target.name(), "CompositeImplicitAutograd")
    return target.decompose if is_composite and target.namespace == "aten" else None


def _signature(leaf: Any) -> str:
    """All that a decomposition can see of an argument."""
    value = leaf.meta["val"] if isinstance(leaf, fx.Node) else leaf
    if isinstance(value, torch.Tensor):
        return f"{value.dtype} {value.device} {value.shape} {value.stride()}"
    return f"{type(leaf)} {type(value)} {value!r}"


def _trace(op: Operation, decomposition: Callable[..., Any], may_guard: bool) -> fx.GraphModule:
    """A graph with one input for each node among the operation's arguments.

    A decomposition that branches on a dynamic size adds a guard, and other sizes are then compiled anew.
    """
    nodes = [leaf for leaf in pytree.tree_leaves((op.node.args, op.node.kwargs)) if isinstance(leaf, fx.Node)]

    def call(*operands: Any) -> Any:
        remaining = iter(operands)
        arguments, options = pytree.tree_map_only(fx.Node, lambda _: next(remaining), (op.node.args, op.node.kwargs))
        # A graph's lists cannot be changed, and some decompositions do change theirs.
        result = decomposition(*(list(x) if isinstance(x, list) else x for x in arguments), **options)
        if result is NotImplemented:
            raise NotImplementedError("it does not take these arguments")
        return list(result) if isinstance(result, tuple) else result

    def fresh(fake: Any) -> Any:
        """The tracer tells inputs apart by identity, and an operation may be given one tensor twice."""
        if not isinstance(fake, torch.Tensor):
            return fake
        return torch.empty_strided(fake.shape, fake.stride(), dtype=fake.dtype, device=fake.device)

    mode = detect_fake_mode([op.result])
    with mode, enable_python_dispatcher(), torch.inference_mode(False), torch.no_grad(), torch._C._DisableAutocast():
        operands = [fresh(node.meta["val"]) for node in nodes]
        try:
            with _guards_refused(mode.shape_env, may_guard):
                return make_fx(dispatch_functionalize(call))(*operands)
        except _ShapeEnvGuardError:
            raise Unsupported("its decomposition would fix a dynamic size") from None
        except Exception as error:
            first_line, *_ = str(error).split("\n")
            raise Unsupported(f"its decomposition fails: {first_line}") from None


def _guards_refused(sizes: ShapeEnv | None, may_guard: bool) -> AbstractContextManager[Any]:
    """Nothing checks a guard that comes after the forward graph has been compiled, as a backward graph's may."""
    return nullcontext() if sizes is None or (may_guard and not sizes.frozen) else sizes.error_on_new_guards()
