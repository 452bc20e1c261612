"""Decompositions for the operations that PyTorch has none for, in terms of those that have rules."""

from collections.abc import Callable
from typing import Any

import torch

aten = torch.ops.aten

PARTS: dict[Any, Callable[..., Any]] = {}
