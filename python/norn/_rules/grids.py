"""Rules for `grid_sample`, which interpolates an image or a volume at the points of a grid."""

import itertools
import math

from .._promotion import widened, working_type
from .._writer import Operation, Text
from .registry import rule
from .resampling import cubic

# ATen's codes for the arguments `interpolation_mode` and `padding_mode`.
_LINEAR, _NEAREST, _CUBIC = range(3)
_ZEROS, _BORDER, _REFLECTION = range(3)


def _folded(op: Operation, place: str, size: str) -> str:
    """Brings a place back into the input, unless the padding is zeros. On an edge it has no gradient."""
    if op.arguments["padding_mode"] == _ZEROS:
        return place
    if op.arguments["padding_mode"] == _REFLECTION:
        mirror, span = ("0", f"({size} - 1)") if op.arguments["align_corners"] else ("(-0.5)", size)
        distance = op.let(f"abs({place} - {mirror})")
        rest = op.let(f"rem({distance}, maximum({span}, 1))")
        is_forward = f"floor({distance} / {span}) % 2 == 0"
        place = op.let(f"where({is_forward}, {rest}, {span} - {rest}) + {mirror}")
    return op.let(f"where({place} > 0, where({place} < {size} - 1, {place}, {size} - 1), 0)")


def _taps(op: Operation, coordinate: str, size: str) -> list[tuple[str, str]]:
    """The place and the weight of each neighbour along one axis, for a coordinate that is -1 and 1 at its ends."""
    if op.arguments["align_corners"]:
        place = op.let(f"({coordinate} + 1) * (({size} - 1) / 2)")
    else:
        place = op.let(f"({coordinate} + 1) * ({size} / 2) - 0.5")
    if op.arguments["interpolation_mode"] == _CUBIC:
        neighbours = [op.let(f"floor({place}) + {offset}") for offset in range(-1, 3)]
        return [(_folded(op, own, size), op.let(cubic(op, f"{place} - {own}"))) for own in neighbours]
    place = _folded(op, place, size)
    if op.arguments["interpolation_mode"] == _NEAREST:
        return [(op.let(f"round({place})"), "1")]
    below = op.let(f"floor({place})")
    above = op.let(f"{below} + 1")
    return [(below, op.let(f"{above} - {place}")), (above, op.let(f"{place} - {below}"))]


def _sampled(op: Operation, x: str, grid: str) -> str:
    batch, channels, *sizes = op.fake("input").shape
    _, *grid_sizes, rank = op.fake("grid").shape
    planes = op.let(f"reshape({x}, {op.writer.shape([batch, channels, math.prod(sizes)])})")
    points = op.let(f"reshape({grid}, {op.writer.shape([batch, 1, math.prod(grid_sizes), rank])})")
    limits = [op.let(f"cast({op.writer.size(size)}, {working_type(op)})") for size in sizes]
    # A point's first coordinate is along the last axis.
    taps = [_taps(op, f"{points}[..., {-1 - axis}]", limit) for axis, limit in enumerate(limits)]
    terms = []
    for corner in itertools.product(*taps):
        position, conditions = "0", []
        for (place, _), size, limit in zip(corner, sizes, limits, strict=True):
            position = f"({position}) * {op.writer.size(size)} + cast({place}, i64)"
            conditions.append(f"({place} >= 0) & ({place} < {limit})")
        inside = op.let(" & ".join(conditions))
        value = f"where({inside}, take_along_axis({planes}, where({inside}, {position}, 0), 2), 0)"
        terms.append(op.let(" * ".join([value, *(weight for _, weight in corner)])))
    return f"reshape({' + '.join(terms)}, {op.writer.shape([batch, channels, *grid_sizes])})"


rule("grid_sampler_2d grid_sampler_3d")(lambda op: _sampled(op, widened(op, "input"), widened(op, "grid")))


@rule("grid_sampler_2d_backward grid_sampler_3d_backward")
def _sample_backward(op: Operation) -> Text:
    x, grid = op.variable(widened(op, "input")), op.variable(widened(op, "grid"))
    return op.writer.let_several(2, f"grad({_sampled(op, x, grid)}, [{x}, {grid}], {widened(op, 'grad_output')})")
