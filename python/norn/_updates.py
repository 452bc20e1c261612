"""Decides which writes to a graph's inputs a fusion does in place, as an optimizer's step and a static cache need.

PyTorch traces such a write as a new value, and ends the graph with `input.copy_(value)`.
"""

from collections.abc import Iterator

import torch
from torch import fx

from ._rules import SOURCES, VIEWS
from ._writer import Unsupported


def is_update(node: fx.Node) -> bool:
    return node.target is torch.ops.aten.copy_.default


def readers_before(update: fx.Node, order: dict[fx.Node, int]) -> list[fx.Node]:
    """The nodes that need the input's old value. Raises Unsupported if the write must stay where it is."""
    target = update.all_input_nodes[0]
    if target.op != "placeholder" or any(user.op != "output" for user in update.users):
        raise Unsupported("it writes to a tensor that the graph goes on to use")
    readers = [reader for reader in _readers(target) if reader is not update and reader.op != "output"]
    if any(order[reader] > order[update] or _may_alias(reader) for reader in readers):
        raise Unsupported("it writes to a tensor that the graph goes on to use")
    return readers


def _readers(node: fx.Node) -> Iterator[fx.Node]:
    for user in node.users:
        if user.target in VIEWS:
            yield from _readers(user)
        elif user.target not in SOURCES:
            yield user


def _may_alias(reader: fx.Node) -> bool:
    schema = getattr(reader.target, "_schema", None)
    return schema is not None and any(result.alias_info for result in schema.returns) and not is_update(reader)
