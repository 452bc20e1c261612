"""Norn, a fusion compiler with reproducible bits, for arrays (`Program`) and PyTorch (`backend="norn"`)."""

import contextlib
from collections.abc import Iterator

from ._entry import Entry
from ._library import Error
from ._program import Generator, Program, version
from ._report import Fusion, Left, Report, reports

__all__ = ["Entry", "Error", "Fusion", "Generator", "Left", "Program", "Report", "exact_only", "reports", "version"]


@contextlib.contextmanager
def exact_only() -> Iterator[None]:
    """A block, or a decorator, in which an operation that rounds or draws raises if PyTorch would run it eagerly."""
    from ._exact_only import ExactOnly

    with ExactOnly():
        yield
