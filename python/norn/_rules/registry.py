"""The table of rules, and the two ways to add one.

A rule reads its operands through a promotion, and the writer casts what it gives to PyTorch's result type.
"""

import string
from collections.abc import Callable
from typing import Any

import torch

from .._promotion import Promotion, computed
from .._writer import Operation, Rule, Text

RULES: dict[Any, Rule] = {}
# These are never stored: each region that reads one computes it, if PyTorch does not have it for nothing.
VIEWS: set[Any] = set()
SOURCES: set[Any] = set()


def overloads(names: str) -> list[Any]:
    """Looks up "add.Tensor neg prims::fma", and so on."""
    found = []
    for name in names.split():
        namespace, _, name = name.rpartition("::")
        packet, _, overload = name.partition(".")
        found.append(getattr(getattr(getattr(torch.ops, namespace or "aten"), packet), overload or "default"))
    return found


def rule(names: str, group: set[Any] | None = None) -> Callable[[Rule], Rule]:
    def register(function: Rule) -> Rule:
        RULES.update(dict.fromkeys(overloads(names), function))
        if group is not None:
            group.update(overloads(names))
        return function

    return register


def template(names: str, text: str, promotion: Promotion = computed, group: set[Any] | None = None) -> None:
    """A rule whose fields, such as "{self}", are the operation's arguments. An axis stays as it is."""
    fields = list(dict.fromkeys(field for _, field, _, _ in string.Formatter().parse(text) if field))

    def write(op: Operation) -> Text:
        return text.format(
            **{field: op[field] if field.startswith("dim") else promotion(op, field) for field in fields}
        )

    rule(names, group)(write)


def decomposed(_op: Operation) -> Text:
    """What a rule returns for a call that it leaves to the operation's decomposition."""
    return ()
