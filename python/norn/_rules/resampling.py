"""Rules for what reads a few neighbours along each spatial axis in turn: adaptive pools, resizing and padding.

PyTorch decomposes most forward forms itself. Each is linear, so its backward form is Norn's gradient of it at zero.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from torch.fx.experimental.symbolic_shapes import statically_known_true

from .._promotion import widened, working_type
from .._writer import Operation, Text, Unsupported
from .registry import rule


@dataclass(frozen=True)
class _Axis:
    """A spatial axis, which has `size` elements in the input and `count` in the result. `after` axes follow it."""

    size: Any
    count: Any
    after: int

    @property
    def number(self) -> int:
        return -1 - self.after


# Gives a tensor with one axis resampled.
_Resampling = Callable[[Operation, str, _Axis], str]


def _axes(op: Operation, source: Sequence[Any], result: Sequence[Any]) -> list[_Axis]:
    """From the last, in the number that the operation's name has."""
    rank = next(rank for rank in (1, 2, 3) if f"{rank}d" in op.name)
    return [_Axis(source[-1 - after], result[-1 - after], after) for after in range(rank)]


def _resampled(op: Operation, x: str, axes: Sequence[_Axis], resample: _Resampling) -> str:
    for axis in axes:
        x = op.let(resample(op, x, axis))
    return x


def _forward(names: str, resample: _Resampling) -> None:
    def write(op: Operation) -> Text:
        if not op.result.is_floating_point():
            raise Unsupported("it resamples integers")
        return _resampled(op, widened(op, "self"), _axes(op, op.fake("self").shape, op.result.shape), resample)

    rule(names)(write)


def _backward(names: str, resample: _Resampling) -> None:
    def write(op: Operation) -> Text:
        x = op.variable(f"full({op.shape}, 0, {working_type(op)})")
        y = _resampled(op, x, _axes(op, op.result.shape, op.fake("grad_output").shape), resample)
        return f"grad({y}, {x}, {widened(op, 'grad_output')})"

    rule(names)(write)


def _outputs(op: Operation, axis: _Axis, dtype: str = "i64") -> str:
    """The positions in the result, as a column."""
    return f"unsqueeze(iota({op.writer.size(axis.count)}, {dtype}), 1)"


def _aligned(text: str, axis: _Axis) -> str:
    """A matrix with a row for each position in the result, shaped to broadcast with what it takes."""
    return f"({text})[...{', None' * axis.after}]"


def _weighted_sum(op: Operation, x: str, axis: _Axis, taps: str, weights: str) -> str:
    """A tap past either end reads that end."""
    taken = f"take({x}, clamp(cast({taps}, i64), 0, {op.writer.size(axis.size)} - 1), {axis.number})"
    return f"sum({taken} * {_aligned(weights, axis)}, {axis.number})"


# Adaptive pools


def _window(op: Operation, axis: _Axis) -> tuple[str, str]:
    """A row of positions for each window, all as long as the longest can be, and a column of the windows' ends."""
    size, count = op.writer.size(axis.size), op.writer.size(axis.count)
    divides = statically_known_true(axis.size % axis.count == 0)
    longest = f"{size} // {count}" if divides else f"({size} + {count} - 1) // {count} + 1"
    start, end = (
        f"{_outputs(op, axis)} * {size} // {count}",
        f"(({_outputs(op, axis)} + 1) * {size} - 1) // {count} + 1",
    )
    return op.let(f"{start} + iota({longest})"), op.let(end)


def _window_means(op: Operation, x: str, axis: _Axis) -> str:
    if statically_known_true(axis.count == 0):
        return f"slice({x}, {axis.number}, 0, 0)"
    taps, end = _window(op, axis)
    inside = f"where({_aligned(f'{taps} < {end}', axis)}, take({x}, minimum({taps}, {end} - 1), {axis.number}), 0)"
    length = f"cast(({end} - {taps})[:, 0], {working_type(op)})"
    return f"sum({inside}, {axis.number}) / {_aligned(length, axis)}"


_forward("_adaptive_avg_pool2d _adaptive_avg_pool3d", _window_means)
_backward("_adaptive_avg_pool2d_backward _adaptive_avg_pool3d_backward", _window_means)


@rule("adaptive_max_pool2d adaptive_max_pool3d")
def _adaptive_max_pool(op: Operation) -> Text:
    if statically_known_true(op.result.numel() == 0):
        return [f"full({op.shape}, 0)"] * 2
    axes = _axes(op, op.fake("self").shape, op.result.shape)
    sizes = [axis.size for axis in reversed(axes)]
    volume = op.writer.size(math.prod(sizes))
    values, places = op["self"], f"reshape(iota({volume}), {op.writer.shape(sizes)})"
    # Each axis becomes two: the windows, and the elements of one.
    within = [-1 - 2 * axis.after for axis in axes]
    for axis, number in zip(axes, within, strict=True):
        taps, end = _window(op, axis)
        values, places = (op.let(f"take({x}, minimum({taps}, {end} - 1), {number})") for x in (values, places))
    first = f"min(where({values} == max({values}, {within}, keepdims=true), {places}, {volume}), {within})"
    last_nan = op.let(f"max(where(isnan({values}), {places}, -1), {within})")
    return f"max({values}, {within})", f"where({last_nan} >= 0, {last_nan}, {first})"


# Resizing


def _step(op: Operation, axis: _Axis, dtype: str) -> str:
    """The distance in the input between two neighbours of the result."""
    size, count = (f"cast({op.writer.size(number)}, {dtype})" for number in (axis.size, axis.count))
    if op.arguments.get("align_corners"):
        return op.let(f"where({count} > 1, ({size} - 1) / ({count} - 1), 0)")
    factor = op.arguments.get("scales") or op.arguments.get(f"scales_{'whd'[axis.after]}")
    return op.let(f"cast(1 / {op.text(factor)}, {dtype})" if factor else f"{size} / {count}")


def _sources(op: Operation, axis: _Axis) -> str:
    """Where in the input each element of the result lies, as a column."""
    outputs, step = _outputs(op, axis, working_type(op)), _step(op, axis, working_type(op))
    return op.let(f"{step} * {outputs}" if op.arguments["align_corners"] else f"{step} * ({outputs} + 0.5) - 0.5")


def _nearest(op: Operation, x: str, axis: _Axis) -> str:
    centres = f"iota({op.writer.size(axis.count)}, f32) + {0.5 if 'exact' in op.name else 0}"
    nearest = f"cast(({centres}) * {_step(op, axis, 'f32')}, i64)"
    return f"take({x}, minimum({nearest}, {op.writer.size(axis.size)} - 1), {axis.number})"


def _triangle(distance: str) -> str:
    return f"maximum(1 - abs({distance}), 0)"


def cubic(op: Operation, distance: str, slope: float = -0.75) -> str:
    """The weight of a neighbour in Keys's cubic convolution, which has this slope at the distance 1."""
    d = op.let(f"abs({distance})")
    near = f"({slope + 2} * {d} - {slope + 3}) * {d} * {d} + 1"
    far = f"((({d} - 5) * {d} + 8) * {d} - 4) * {slope}"
    return f"where({d} <= 1, {near}, where({d} < 2, {far}, 0))"


def _linear(op: Operation, x: str, axis: _Axis) -> str:
    sources = op.let(f"maximum({_sources(op, axis)}, 0)")
    taps = op.let(f"floor({sources}) + [0, 1]")
    return _weighted_sum(op, x, axis, taps, _triangle(f"{sources} - {taps}"))


def _bicubic(op: Operation, x: str, axis: _Axis) -> str:
    sources = _sources(op, axis)
    taps = op.let(f"floor({sources}) + [-1, 0, 1, 2]")
    return _weighted_sum(op, x, axis, taps, cubic(op, f"{sources} - {taps}"))


def _antialiased(op: Operation, x: str, axis: _Axis) -> str:
    """The filter widens by the factor that the axis shrinks by, and its taps inside the input share the weight 1."""
    dtype, size, count = working_type(op), op.writer.size(axis.size), op.writer.size(axis.count)
    radius = 2 if "bicubic" in op.name else 1
    step = _step(op, axis, dtype)
    widening = op.let(f"maximum({step}, 1)")
    # The step is below size / (count - 1) where corners align, and below (size + 1) / count where a factor is given.
    tap_count = f"{2 * radius} * ({size} // max({count} - 1, 1) + 1) + 1"
    centres = op.let(f"{step} * ({_outputs(op, axis, dtype)} + 0.5)")
    first = f"maximum(trunc({centres} - {radius} * {widening} + 0.5), 0)"
    taps = op.let(f"{first} + iota({tap_count}, {dtype})")
    distance = f"({taps} + 0.5 - {centres}) / {widening}"
    weights = cubic(op, distance, slope=-0.5) if radius == 2 else _triangle(distance)
    weights = op.let(f"where({taps} < {size}, {weights}, 0)")
    total = op.let(f"sum({weights}, 1, keepdims=true)")
    # A tap without weight reads the centre, so that an infinity spreads no further than the filter.
    read = f"where({weights} == 0, {centres}, {taps})"
    return _weighted_sum(op, x, axis, read, f"where({total} == 0, 0, {weights} / {total})")


for _rank in (1, 2, 3):
    _backward(f"upsample_nearest{_rank}d_backward _upsample_nearest_exact{_rank}d_backward", _nearest)
_backward("upsample_linear1d_backward upsample_bilinear2d_backward upsample_trilinear3d_backward", _linear)
_backward("upsample_bicubic2d_backward", _bicubic)
_forward("_upsample_bilinear2d_aa _upsample_bicubic2d_aa", _antialiased)
_backward("_upsample_bilinear2d_aa_backward _upsample_bicubic2d_aa_backward", _antialiased)


# Padding


def _padded(op: Operation, x: str, axis: _Axis) -> str:
    last = op.writer.size(axis.size - 1)
    places = f"iota({op.writer.size(axis.count)}) - {op.text(op.arguments['padding'][2 * axis.after])}"
    inside = f"{last} - abs({last} - abs({places}))" if "reflection" in op.name else f"clamp({places}, 0, {last})"
    return f"take({x}, {inside}, {axis.number})"


for _rank in (1, 2, 3):
    _backward(f"reflection_pad{_rank}d_backward replication_pad{_rank}d_backward", _padded)
