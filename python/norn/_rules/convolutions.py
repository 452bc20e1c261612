"""Rules for convolutions. Their gradients are Norn's own, and a transposed convolution is one of those."""

from .._promotion import widened, working_type
from .._writer import Operation, Text
from .registry import rule
from .views import shape_along


def _convolved(op: Operation, x: str, weight: str) -> str:
    settings = ", ".join(f"{name}={op.writer.shape(op.fake(name))}" for name in ("stride", "padding", "dilation"))
    return f"conv({x}, {weight}, {settings}, groups={op.writer.size(op.fake('groups'))})"


def _convolved_to_fit(op: Operation, y: str, weight: str) -> str:
    """The adjoint of a transposed convolution, whose output padding may have room for more windows than it had."""
    text = _convolved(op, y, weight)
    for axis, size in list(enumerate(op.fake("input").shape))[2:]:
        text = f"slice({text}, {axis}, 0, {op.writer.size(size)})"
    return text


@rule("convolution")
def _convolution(op: Operation) -> Text:
    x, weight = widened(op, "input"), widened(op, "weight")
    if op.arguments["transposed"]:
        y = op.variable(f"full({op.shape}, 0, {working_type(op)})")
        text = f"grad({_convolved_to_fit(op, y, weight)}, {y}, {x})"
    else:
        text = _convolved(op, x, weight)
    if op.arguments["bias"] is None:
        return text
    return f"{text} + reshape({widened(op, 'bias')}, {shape_along(op, 1)})"


@rule("convolution_backward")
def _convolution_backward(op: Operation) -> Text:
    x, weight = op.variable(widened(op, "input")), op.variable(widened(op, "weight"))
    grad = op.let(widened(op, "grad_output"))
    by_bias = f"sum({grad}, {[0, *range(2, op.fake('input').dim())]})"
    if op.arguments["transposed"]:
        by_input = op.let(_convolved_to_fit(op, grad, weight))
        return by_input, f"grad({by_input}, {weight}, {x})", by_bias
    y = op.let(_convolved(op, x, weight))
    return f"grad({y}, {x}, {grad})", f"grad({y}, {weight}, {grad})", by_bias
