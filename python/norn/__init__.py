"""Norn, a fusion compiler with reproducible bits, for arrays (`Program`) and PyTorch (`backend="norn"`)."""

from ._entry import Entry
from ._library import Error
from ._program import Generator, Program, version
from ._report import Fusion, Left, Report, reports

__all__ = ["Entry", "Error", "Fusion", "Generator", "Left", "Program", "Report", "reports", "version"]
