"""How ATen's basic operations are written in Norn. Every other operation is decomposed into these."""

from . import (  # noqa: F401  (fill the tables)
    convolutions,
    draws,
    elementwise,
    indexing,
    lines,
    pooling,
    products,
    reductions,
    views,
)
from .registry import RULES, SOURCES, VIEWS, decomposed, overloads

__all__ = ["RULES", "SOURCES", "VIEWS", "decomposed", "overloads"]
