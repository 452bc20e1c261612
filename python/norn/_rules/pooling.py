"""Rules for pooling, which is a reduction of windows."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch

from .._promotion import widened, working_type
from .._writer import Operation, Text
from .registry import rule


@dataclass(frozen=True)
class _Axis:
    """How windows slide along the axis `number` of the input, which has `size` elements. There are `count` of them."""

    number: int
    size: Any
    count: Any
    kernel: int
    stride: int
    padding: int
    dilation: int


def _axes(op: Operation, pooled: Sequence[Any]) -> list[_Axis]:
    """`pooled` is the shape of the forward result."""
    shape, rank = op.fake("self").shape, 3 if "3d" in op.name else 2

    def setting(name: str, default: Sequence[int]) -> Sequence[int]:
        given = op.arguments.get(name) or default
        return list(given) * rank if len(given) == 1 else given

    kernel = setting("kernel_size", [])
    settings = zip(kernel, setting("stride", kernel), setting("padding", [0]), setting("dilation", [1]), strict=True)
    return [_Axis(axis, shape[axis], pooled[axis], *own) for axis, own in enumerate(settings, len(shape) - rank)]


def _windows(op: Operation, x: str, axes: Sequence[_Axis], outside: str) -> str:
    """The shape of the forward result, and then one axis that runs through a window."""
    for axis in axes:
        # With `ceil_mode`, the last window may reach past the padding.
        x = f"pad({x}, {axis.number}, {axis.padding}, {axis.padding + axis.stride - 1}, {outside})"
        x = f"windows({x}, {axis.number}, {axis.kernel}, {axis.stride}, {axis.dilation})"
        x = f"slice({x}, {axis.number}, 0, {op.writer.size(axis.count)})"
    shape = [*op.fake("self").shape[: axes[0].number], *(axis.count for axis in axes)]
    return op.let(f"reshape({x}, {op.writer.shape([*shape, math.prod(axis.kernel for axis in axes)])})")


def _starts(op: Operation, axis: _Axis) -> str:
    """Where each window begins in the input, shaped to broadcast with the result."""
    shape = op.writer.shape([axis.count, *[1] * (op.fake("self").dim() - 1 - axis.number)])
    return op.let(f"reshape(iota({op.writer.size(axis.count)}), {shape}) * {axis.stride} - {axis.padding}")


@rule("max_pool2d_with_indices max_pool3d_with_indices")
def _max_pool(op: Operation) -> Text:
    axes = _axes(op, op.result.shape)
    least = "-inf" if op.result.is_floating_point() else str(torch.iinfo(op.result.dtype).min)
    windows = _windows(op, op["self"], axes, least)
    taps = f"iota({math.prod(axis.kernel for axis in axes)})"
    # Eager picks a window's last NaN, or else its first maximum.
    last_nan = op.let(f"max(where(isnan({windows}), {taps}, -1), -1)")
    best, position = op.let(f"where({last_nan} >= 0, {last_nan}, argmax({windows}, -1))"), "0"
    for index, axis in enumerate(axes):
        start = _starts(op, axis)
        tap = f"{best} // {math.prod(later.kernel for later in axes[index + 1 :])} % {axis.kernel}"
        # Padding ties with the least number. The window's first element stands for it.
        first_tap = f"({axis.dilation - 1} - minimum({start}, 0)) // {axis.dilation}"
        position = (
            f"({position}) * {op.writer.size(axis.size)} + {start} + maximum({tap}, {first_tap}) * {axis.dilation}"
        )
    return f"max({windows}, -1)", position


@rule("max_pool2d_with_indices_backward adaptive_max_pool2d_backward")
@rule("max_pool3d_with_indices_backward adaptive_max_pool3d_backward")
def _max_pool_backward(op: Operation) -> Text:
    rank = 3 if "3d" in op.name else 2

    def planes(shape: Sequence[Any]) -> str:
        return op.writer.shape([*shape[:-rank], math.prod(shape[-rank:])])

    pooled = planes(op.fake("indices").shape)
    zeros = f"full({planes(op.result.shape)}, 0, {op.dtype})"
    indices, values = (f"reshape({op[name]}, {pooled})" for name in ("indices", "grad_output"))
    return f"reshape(scatter_along_axis({zeros}, {indices}, {values}, -1, 'add'), {op.shape})"


def _averaged(op: Operation, x: str, pooled: Sequence[Any]) -> str:
    axes, lengths = _axes(op, pooled), []
    for axis in axes:
        start, margin = _starts(op, axis), axis.padding if op.arguments["count_include_pad"] else 0
        end = f"minimum({start} + {axis.kernel}, {op.writer.size(axis.size + margin)})"
        lengths.append(f"({end} - maximum({start}, {-margin}))")
    divisor = op.arguments["divisor_override"] or " * ".join(lengths)
    divide = "div" if op.result.is_floating_point() else "trunc_div"
    return f"{divide}(sum({_windows(op, x, axes, '0')}, -1), cast({divisor}, {working_type(op)}))"


rule("avg_pool2d avg_pool3d")(lambda op: _averaged(op, widened(op, "self"), op.result.shape))


@rule("avg_pool2d_backward avg_pool3d_backward")
def _avg_pool_backward(op: Operation) -> Text:
    x = op.variable(widened(op, "self"))
    return f"grad({_averaged(op, x, op.fake('grad_output').shape)}, {x}, {widened(op, 'grad_output')})"
