"""How ATen's basic operations are written in Norn. Every other operation is decomposed into these."""

from . import (  # noqa: F401  (fill the tables)
    bags,
    convolutions,
    draws,
    elementwise,
    embeddings,
    grids,
    indexing,
    lines,
    pooling,
    products,
    reductions,
    resampling,
    strided,
    views,
)
from .registry import RULES, SOURCES, VIEWS, overloads

__all__ = ["RULES", "SOURCES", "VIEWS", "overloads"]
