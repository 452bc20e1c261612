"""Rules for matrix products, convolutions and attention. Their gradients are Norn's own."""

from torch.fx.experimental.symbolic_shapes import statically_known_true

from .. import _attention  # noqa: F401  (defines the operations)
from .._promotion import widened, working_type
from .._writer import Operation, Text
from .draws import key_of
from .registry import rule


def _product(op: Operation, left: str, right: str) -> str:
    """Not yet rounded."""
    return f"matmul({op[left]}, {op[right]}, {working_type(op)})"


rule("mm bmm")(lambda op: _product(op, "self", "mat2"))
rule("mv")(lambda op: _product(op, "self", "vec"))
rule("dot")(lambda op: _product(op, "self", "tensor"))


@rule("addmm baddbmm addmv")
def _add_product(op: Operation) -> Text:
    def scaled(text: str, factor: str) -> str:
        return text if op.arguments[factor] == 1 else f"{widened(op, factor)} * {text}"

    _, left, right, *_ = op.arguments
    product = scaled(_product(op, left, right), "alpha")
    # With a beta of 0, not even a NaN in the addend shows.
    return product if op.arguments["beta"] == 0 else f"{product} + {scaled(widened(op, 'self'), 'beta')}"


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
    return f"{text} + reshape({widened(op, 'bias')}, {op.writer.shape([op.result.shape[1], *[1] * (op.result.dim() - 2)])})"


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


def _attended(op: Operation, query: str, key: str, value: str, mask: str | None) -> str:
    settings = {}
    queries, keys = op.fake("query").shape[-2], op.fake("key").shape[-2]
    # PyTorch's first query sees the first key alone, where Norn's last query sees all.
    if op.arguments["is_causal"] and statically_known_true(queries == keys):
        settings["causal"] = "true"
    elif op.arguments["is_causal"]:
        mask = f"unsqueeze(iota({op.writer.size(queries)}), 1) >= iota({op.writer.size(keys)})"
    if mask:
        settings["mask"] = mask
    if op.arguments["scale"] is not None:
        settings["scale"] = op["scale"]
    if op.arguments["seed"] is not None:
        settings |= {"dropout": op["p"], "key": key_of(op)}
    return f"attention({query}, {key}, {value}{''.join(f', {name}={text}' for name, text in settings.items())})"


@rule("norn::attention")
def _attention_forward(op: Operation) -> Text:
    return _attended(op, op["query"], op["key"], op["value"], op.arguments["mask"] and op["mask"])


@rule("norn::attention_backward")
def _attention_backward(op: Operation) -> Text:
    query, key, value = (op.variable(op[name]) for name in ("query", "key", "value"))
    mask = op.arguments["mask"] and op.variable(op["mask"])
    by = [query, key, value, *([mask] if op.arguments["wants_mask"] else [])]
    y = _attended(op, query, key, value, mask)
    return op.writer.let_several(len(by), f"grad({y}, [{', '.join(by)}], {op['grad']})")
