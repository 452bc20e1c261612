"""Raises what eager would, when a fusion has found a bad index or value among its operands."""

from dataclasses import dataclass

import torch
from torch import fx

from ._library import Error


class BadValue(Error):
    def __init__(self, message: str) -> None:
        super().__init__(message, "argument")


class BadIndex(BadValue, IndexError):
    """Eager raises an IndexError from some operations, and a RuntimeError from others. This is both."""


@dataclass(frozen=True)
class Check:
    """`holds` names a bool of rank 0 in a fusion's text. `message` has a field for each of the formulas in `sizes`."""

    node: fx.Node
    holds: str
    error: type[BadValue]
    message: str
    sizes: tuple[str, ...]

    def enforce(self, holds: torch.Tensor, *sizes: int) -> None:
        """A GPU is not waited for: it fails an assertion, as it does in eager."""
        if not holds.is_cpu:
            torch._assert_async(holds, self.message.format(*sizes))
        elif not holds.item():
            raise self.error(self.message.format(*sizes))
