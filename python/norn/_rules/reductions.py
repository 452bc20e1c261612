"""Rules for reductions, and for the layers that are made of them."""

from collections.abc import Callable

import torch
from torch.fx.experimental.symbolic_shapes import statically_known_true

from .._promotion import Promotion, computed, widened
from .._writer import Operation, Text
from .registry import decomposed, rule


def _reduction(name: str, extra: Callable[[Operation], str] = lambda op: "") -> Callable[[Operation], str]:
    def write(op: Operation) -> str:
        x = op["self"] if name in ("any", "all") else computed(op, "self")
        axes = op.arguments.get("dim")
        # An empty list means every axis, except to `any` and `all`.
        if axes is None or (axes == [] and name not in ("any", "all")) or op.fake("self").dim() == 0:
            axes = list(range(op.fake("self").dim()))
        return f"{name}({x}, {op.text(axes)}, keepdims={op.text(op.arguments.get('keepdim', False))}{extra(op)})"

    return write


def _correction(op: Operation) -> str:
    return f", correction={1 if op.arguments['correction'] is None else op['correction']}"


for _names, _name in (
    ("sum sum.dim_IntList", "sum"),
    ("mean mean.dim", "mean"),
    ("prod prod.dim_int", "prod"),
    ("amax max", "max"),
    ("amin min", "min"),
    ("any any.dim any.dims", "any"),
    ("all all.dim all.dims", "all"),
    ("logsumexp", "logsumexp"),
):
    rule(_names)(_reduction(_name))
rule("var.correction")(_reduction("var", _correction))
rule("var_mean.correction")(lambda op: (_reduction("var", _correction)(op), _reduction("mean")(op)))


def _along_lines(name: str, text: str, promotion: Promotion, *operands: str) -> None:
    """A template for an operation along the axis `dim`. PyTorch takes a tensor of rank 0 for one line."""

    def write(op: Operation) -> Text:
        if statically_known_true(op.result.numel() == 0):
            return f"full({op.shape}, 0)"
        texts = [promotion(op, operand) for operand in operands]
        if op.result.dim():
            return text.format(*texts, dim=op["dim"])
        return f"reshape({text.format(*(f'reshape({own}, [1])' for own in texts), dim=0)}, [])"

    rule(name)(write)


_along_lines("_softmax", "softmax({0}, {dim})", computed, "self")
_along_lines("_log_softmax", "log_softmax({0}, {dim})", computed, "self")
_along_lines("_safe_softmax", "where(max({0}, {dim}, keepdims=true) == -inf, 0, softmax({0}, {dim}))", computed, "self")
for _name in ("softmax", "log_softmax"):
    _along_lines(f"_{_name}_backward_data", _name + "_backward({0}, {1}, {dim})", widened, "grad_output", "output")


def _normalised_axes(op: Operation) -> tuple[list[int], list[int]]:
    axes = list(range(op.fake("input").dim()))
    split = len(axes) - len(op.arguments["normalized_shape"])
    return axes[:split], axes[split:]


@rule("native_layer_norm")
def _layer_norm(op: Operation) -> Text:
    _, axes = _normalised_axes(op)
    mean = op.let(f"mean({widened(op, 'input')}, {axes}, keepdims=true)")
    centred = op.let(f"{widened(op, 'input')} - {mean}")
    scale = op.let(f"rsqrt(mean({centred} * {centred}, {axes}, keepdims=true) + {op['eps']})")
    text = f"{centred} * {scale}"
    # Eager's mean of no elements is 0 here.
    if statically_known_true(op.result.numel() == 0):
        mean = f"full(shape({mean}), 0)"
    for name, sign in (("weight", "*"), ("bias", "+")):
        if op.arguments[name] is not None:
            text += f" {sign} {widened(op, name)}"
    return text, mean, scale


@rule("native_layer_norm_backward")
def _layer_norm_backward(op: Operation) -> Text:
    rows, axes = _normalised_axes(op)
    grad, scale = widened(op, "grad_out"), widened(op, "rstd")
    normalised = op.let(f"({widened(op, 'input')} - {widened(op, 'mean')}) * {scale}")
    g = op.let(grad if op.arguments["weight"] is None else f"{grad} * {widened(op, 'weight')}")
    level = f"{g} - mean({g}, {axes}, keepdims=true)"
    dx = f"fma({normalised}, -mean({g} * {normalised}, {axes}, keepdims=true), {level}) * {scale}"
    return dx, f"sum({grad} * {normalised}, {rows})", f"sum({grad}, {rows})"


@rule("_fused_rms_norm")
def _rms_norm(op: Operation) -> Text:
    _, axes = _normalised_axes(op)
    x = op.let(widened(op, "input"))
    default = torch.finfo(torch.promote_types(op.result.dtype, torch.float32)).eps
    eps = default if op.arguments["eps"] is None else op["eps"]
    scale = op.let(f"rsqrt(mean({x} * {x}, {axes}, keepdims=true) + {eps})")
    return f"{x} * {scale}" + ("" if op.arguments["weight"] is None else f" * {widened(op, 'weight')}"), scale


@rule("_fused_rms_norm_backward")
def _rms_norm_backward(op: Operation) -> Text:
    rows, axes = _normalised_axes(op)
    grad, scale = widened(op, "grad_out"), widened(op, "rstd")
    normalised = op.let(f"{widened(op, 'input')} * {scale}")
    g = op.let(grad if op.arguments["weight"] is None else f"{grad} * {widened(op, 'weight')}")
    dx = f"fma({normalised}, -mean({g} * {normalised}, {axes}, keepdims=true), {g}) * {scale}"
    return dx, f"sum({grad} * {normalised}, {rows})"


@rule("nll_loss_backward")
def _nll_loss_backward(op: Operation) -> Text:
    if op.arguments["weight"] is not None or op.result.dim() != 2:
        return decomposed(op)
    grad = widened(op, "grad_output")
    unreduced, mean = (op.arguments["reduction"] == code for code in (0, 1))
    grad = f"unsqueeze({grad}, 1)" if unreduced else f"({grad} / {widened(op, 'total_weight')})" if mean else grad
    target = op.let(f"unsqueeze({op['target']}, 1)")
    classes = f"iota({op.writer.size(op.result.shape[1])})"
    return f"where(({classes} == {target}) & ({target} != {op['ignore_index']}), -{grad}, 0)"
