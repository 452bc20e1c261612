"""The operations that are traced as others: dropout, and those whose trace differs from what eager gives."""

import operator
from collections.abc import Callable, Sequence
from typing import Any

import torch

from . import _dropout
from ._rules import overloads

aten = torch.ops.aten


def _layer_norm(
    x: torch.Tensor, shape: Sequence[int], weight: torch.Tensor | None, bias: torch.Tensor | None, eps: float
) -> Any:
    """For halves with f32 parameters, the CPU keeps the statistics in f32, though the trace rounds them."""
    is_mixed = any(tensor is not None and tensor.dtype != x.dtype for tensor in (weight, bias))
    if x.device.type != "cpu" or x.dtype not in (torch.float16, torch.bfloat16) or not is_mixed:
        return NotImplemented
    y, mean, scale = aten.native_layer_norm(x.float(), shape, weight, bias, eps)
    return y.to(x.dtype), mean, scale


def _row_major(operation: Any) -> Callable[..., Any]:
    """For an operation whose kernel writes row-major results, though its trace lays them out as its operands are."""

    def decompose(*arguments: Any) -> Any:
        dense = [x.contiguous() if isinstance(x, torch.Tensor) else x for x in arguments]
        return NotImplemented if all(map(operator.is_, dense, arguments)) else operation(*dense)

    return decompose


DECOMPOSITIONS = {
    aten.native_dropout.default: _dropout.decompose,
    aten.native_dropout_backward.default: _dropout.decompose_backward,
    aten.native_layer_norm.default: _layer_norm,
    **{
        operation: _row_major(operation)
        for operation in overloads("native_layer_norm_backward _log_softmax_backward_data pow.Scalar")
    },
}
