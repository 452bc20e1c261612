"""The operations that become others while a graph is traced, before it is split into its forward and backward parts.

They are the draws, those that work on lists of tensors, and those whose trace differs from what eager gives.
"""

import functools
import itertools
import operator
from collections.abc import Callable, Sequence
from typing import Any

import torch

from . import _dropout
from ._draws import DRAWS
from ._foreach import FOREACH
from ._rules import overloads

aten = torch.ops.aten


def _with_wide_statistics(operation: Any, exact: bool) -> Callable[..., Any]:
    """For a norm of halves, whose statistics a GPU keeps in f32.

    The CPU does too if the parameters are f32, though the trace rounds them, and an exact graph always does.
    """

    def decompose(x: torch.Tensor, *arguments: Any) -> Any:
        is_mixed = any(isinstance(other, torch.Tensor) and other.dtype != x.dtype for other in arguments)
        if x.dtype not in (torch.float16, torch.bfloat16) or not (exact or (is_mixed and x.device.type == "cpu")):
            return NotImplemented
        y, *statistics = operation(x.float(), *arguments)
        return y.to(x.dtype), *statistics

    return decompose


def _split_with_sizes(x: torch.Tensor, sizes: Sequence[int], dim: int = 0) -> list[torch.Tensor]:
    """Slices are views that a region can take."""
    bounds = [0, *itertools.accumulate(sizes)]
    return [aten.slice(x, dim, start, stop) for start, stop in itertools.pairwise(bounds)]


def _split(x: torch.Tensor, size: int, dim: int = 0) -> list[torch.Tensor]:
    count = (x.shape[dim] + size - 1) // size if x.shape[dim] else 1
    return [aten.slice(x, dim, index * size, (index + 1) * size) for index in range(count)]


def _unbind(x: torch.Tensor, dim: int = 0) -> list[torch.Tensor]:
    return [x.select(dim, index) for index in range(x.shape[dim])]


SLICES: dict[Any, Callable[..., Any]] = {
    aten.split_with_sizes.default: _split_with_sizes,
    aten.split.Tensor: _split,
    aten.unbind.int: _unbind,
}


def _row_major(operation: Any) -> Callable[..., Any]:
    """For an operation whose kernel writes row-major results, though its trace lays them out as its operands are."""

    def decompose(*arguments: Any) -> Any:
        dense = [x.contiguous() if isinstance(x, torch.Tensor) else x for x in arguments]
        return NotImplemented if all(map(operator.is_, dense, arguments)) else operation(*dense)

    return decompose


def decompositions(exact: bool) -> dict[Any, Callable[..., Any]]:
    norms = "native_layer_norm native_group_norm _native_batch_norm_legit_functional _native_batch_norm_legit.no_stats"
    row_major = "native_layer_norm_backward _log_softmax_backward_data pow.Scalar"
    return {
        aten.native_dropout.default: functools.partial(_dropout.decompose, exact),
        aten.native_dropout_backward.default: _dropout.decompose_backward,
        **SLICES,
        **{operation: _with_wide_statistics(operation, exact) for operation in overloads(norms)},
        **{operation: _row_major(operation) for operation in overloads(row_major)},
        **FOREACH,
        **(DRAWS if exact else {}),
    }
