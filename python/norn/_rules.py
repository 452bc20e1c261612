"""How each ATen operation is written in Norn.

A rule reads its operands through a promotion, and the writer casts what it gives to PyTorch's result type.
"""

import string
from collections.abc import Callable
from typing import Any

import torch
from torch.fx.experimental.symbolic_shapes import statically_known_true

from . import _dropout  # noqa: F401  (defines norn::keep_mask)
from ._promotion import Promotion, bounded, common_type, compared, computed, stored, widened
from ._writer import Operation, Rule, Text, Unsupported, converted

aten = torch.ops.aten

RULES: dict[Any, Rule] = {}
# These are never stored: each region that reads one computes it, if PyTorch does not have it for nothing.
VIEWS: set[Any] = set()
SOURCES: set[Any] = {torch.ops.norn.keep_mask.default}


def overloads(names: str) -> list[Any]:
    """Looks up "add.Tensor neg", and so on."""
    return [
        getattr(getattr(aten, packet), overload or "default")
        for packet, _, overload in (name.partition(".") for name in names.split())
    ]


def rule(names: str, group: set[Any] | None = None) -> Callable[[Rule], Rule]:
    def register(function: Rule) -> Rule:
        RULES.update(dict.fromkeys(overloads(names), function))
        if group is not None:
            group.update(overloads(names))
        return function

    return register


def template(names: str, text: str, promotion: Promotion = computed, group: set[Any] | None = None) -> None:
    """A rule whose fields, such as "{self}", are the operation's arguments. An axis stays as it is."""
    fields = list(dict.fromkeys(field for _, field, _, _ in string.Formatter().parse(text) if field))

    def write(op: Operation) -> Text:
        return text.format(
            **{field: op[field] if field.startswith("dim") else promotion(op, field) for field in fields}
        )

    rule(names, group)(write)


def reason_to_leave(target: Any) -> str:
    """Why an operation has no rule."""
    if target in overloads("mm addmm bmm baddbmm mv dot convolution convolution_backward"):
        return "matrix products stay with PyTorch"
    if "scaled_dot_product" in str(target):
        return "fused attention stays with PyTorch"
    if target in overloads("embedding gather index.Tensor index_select nll_loss_forward"):
        return "PyTorch checks the indices"
    if torch.Tag.nondeterministic_seeded in getattr(target, "tags", ()):
        return "it draws from PyTorch's generator"
    return "Norn has no rule for it"


# Elementwise

for _name in (
    "neg abs floor ceil round trunc reciprocal sqrt rsqrt exp exp2 expm1 log log2 log1p sin cos tanh sigmoid erf erfc "
    "erfinv bitwise_not relu silu"
).split():
    template(_name, _name + "({self})")
for _name in "maximum minimum atan2".split():
    template(_name, _name + "({self}, {other})")
for _name in "mul div bitwise_and bitwise_or bitwise_xor".split():
    template(f"{_name}.Tensor {_name}.Scalar", _name + "({self}, {other})")
for _name in "isnan isinf logical_not".split():
    template(_name, _name + "({self})", compared)
for _name in "logical_and logical_or".split():
    template(_name, _name + "({self}, {other})", compared)
for _name in "eq ne lt le gt ge".split():
    template(f"{_name}.Tensor {_name}.Scalar", _name + "({self}, {other})", compared)
template("pow.Tensor_Tensor pow.Scalar", "pow({self}, {exponent})")
template("sign sgn", "cast({self} > 0, i8) - cast({self} < 0, i8)")
template("clamp_min clamp_min.Tensor", "maximum({self}, {min})", bounded)
template("clamp_max clamp_max.Tensor", "minimum({self}, {max})", bounded)
template("hardtanh", "clamp({self}, {min_val}, {max_val})", bounded)
template("addcmul", "{self} + {value} * {tensor1} * {tensor2}")
template("addcdiv", "{self} + {value} * {tensor1} / {tensor2}")
template(
    "lerp.Scalar lerp.Tensor",
    "where(abs({weight}) < 0.5, {self} + {weight} * ({end} - {self}), {end} - ({end} - {self}) * (1 - {weight}))",
)
template("leaky_relu", "where({self} > 0, {self}, {self} * {negative_slope})")
template("leaky_relu_backward", "where({self} > 0, {grad_output}, {grad_output} * {negative_slope})")
template("tanh_backward", "{grad_output} * (1 - {output} * {output})")
template("sigmoid_backward", "{grad_output} * (1 - {output}) * {output}")
template("silu_backward", "{grad_output} * sigmoid({self}) * (1 + {self} * (1 - sigmoid({self})))")
template("native_dropout_backward", "{grad_output} * {mask} * {scale}")
rule("where.self")(lambda op: f"where({op['condition']}, {stored(op, 'self')}, {stored(op, 'other')})")
rule("masked_fill.Scalar masked_fill.Tensor")(lambda op: f"where({op['mask']}, {stored(op, 'value')}, {op['self']})")
template("clone", "{self}", stored)
RULES[torch.ops.prims.convert_element_type.default] = lambda op: stored(op, "a")


@rule("_to_copy")
def _to_copy(op: Operation) -> Text:
    if op.fake("self").device != op.result.device or op.arguments["pin_memory"]:
        raise Unsupported("it moves memory between devices")
    return stored(op, "self")


@rule("threshold_backward")
def _threshold_backward(op: Operation) -> Text:
    if common_type(op, ["grad_output", "self"]) != op.result.dtype:
        raise Unsupported("its traced type is not eager's")
    return f"where({computed(op, 'self')} <= {computed(op, 'threshold')}, 0, {computed(op, 'grad_output')})"


def _scaled(op: Operation, name: str) -> str:
    return computed(op, name) if op.arguments["alpha"] == 1 else f"{computed(op, 'alpha')} * {computed(op, name)}"


rule("add.Tensor add.Scalar")(lambda op: f"{computed(op, 'self')} + {_scaled(op, 'other')}")
rule("sub.Tensor sub.Scalar")(lambda op: f"{computed(op, 'self')} - {_scaled(op, 'other')}")
rule("rsub.Tensor rsub.Scalar")(lambda op: f"{computed(op, 'other')} - {_scaled(op, 'self')}")


@rule("pow.Tensor_Scalar")
def _power(op: Operation) -> Text:
    forms = {1: "{}", 2: "{} ** 2", 3: "{} ** 3", 0.5: "sqrt({})", -0.5: "rsqrt({})", -1: "1 / {}", -2: "1 / {} ** 2"}
    form = forms.get(op.arguments["exponent"]) if op.result.is_floating_point() else None
    return (form or "pow({}, {})").format(computed(op, "self"), computed(op, "exponent"))


@rule("clamp clamp.Tensor")
def _clamp(op: Operation) -> Text:
    given = [(key, name) for key, name in (("low", "min"), ("high", "max")) if op.arguments[name] is not None]
    bounds = [f"{key}={bounded(op, name)}" for key, name in given]
    return f"clamp({computed(op, 'self')}, {', '.join(bounds)})"


def _approximate(op: Operation) -> str:
    return f"approximate={op.text(op.arguments['approximate'] == 'tanh')}"


rule("gelu")(lambda op: f"gelu({computed(op, 'self')}, {_approximate(op)})")
rule("gelu_backward")(
    lambda op: f"gelu_backward({computed(op, 'grad_output')}, {computed(op, 'self')}, {_approximate(op)})"
)


# Sources

rule("zeros zeros_like new_zeros", SOURCES)(lambda op: f"full({op.shape}, 0, {op.dtype})")
rule("ones ones_like new_ones", SOURCES)(lambda op: f"full({op.shape}, 1, {op.dtype})")
rule("full full_like new_full", SOURCES)(lambda op: f"broadcast_to({stored(op, 'fill_value')}, {op.shape})")
template("scalar_tensor", "{s}", stored, SOURCES)


@rule("arange arange.start arange.start_step", SOURCES)
def _arange(op: Operation) -> Text:
    start, step = op.text(op.arguments.get("start", 0)), op.text(op.arguments.get("step", 1))
    kind = "f64" if op.result.is_floating_point() else "i64"
    return f"cast({start}, {kind}) + cast({step}, {kind}) * iota({op.writer.size(op.result.shape[0])}, {kind})"


def _keep_mask(op: Operation) -> Text:
    position = op.writer.scalar(op.arguments["position"], "i64")
    return f"bernoulli({op.shape}, 1 - {op['p']}, key=philox_key({op['seed']}, 4 * {position}))"


RULES[torch.ops.norn.keep_mask.default] = _keep_mask


# Views and copies

template("detach alias", "{self}", stored, VIEWS)
template("permute", "permute({self}, {dims})", stored, VIEWS)
template("transpose.int", "transpose({self}, {dim0}, {dim1})", stored, VIEWS)
rule("t", VIEWS)(lambda op: f"transpose({op['self']}, 0, 1)" if op.result.dim() == 2 else op["self"])
rule("expand", VIEWS)(lambda op: f"broadcast_to({op['self']}, {op.shape})")
rule("view _unsafe_view unsqueeze squeeze squeeze.dim squeeze.dims", VIEWS)(
    lambda op: f"reshape({op['self']}, {op.shape})"
)


@rule("flip")
def _flip(op: Operation) -> Text:
    text = op["self"]
    for axis in op.arguments["dims"]:
        text = f"flip({text}, {axis})"
    return text


def _start(index: Any, size: Any) -> Any:
    """Where a slice starts that is not empty."""
    if index is None or statically_known_true(index >= 0):
        return 0 if index is None else index
    if statically_known_true(index < 0):
        return torch.sym_max(size + index, 0)
    raise Unsupported("the sign of an index is not known")


@rule("slice.Tensor", VIEWS)
def _slice(op: Operation) -> Text:
    axis, step = op.arguments["dim"], op.fake("step")
    start = op.writer.size(_start(op.fake("start"), op.fake("self").shape[axis]))
    stop = f"{start} + {op.writer.size(op.result.shape[axis])} * {op['step']}"
    if not isinstance(step, int):
        raise Unsupported("its step is not a constant")
    return f"reshape(slice({op['self']}, {axis}, {start}, {stop}, {step}), {op.shape})"


@rule("select.int", VIEWS)
def _select(op: Operation) -> Text:
    axis = op.arguments["dim"]
    start = op.writer.size(_start(op.fake("index"), op.fake("self").shape[axis]))
    return f"reshape(slice({op['self']}, {axis}, {start}, {start} + 1), {op.shape})"


def _place(op: Operation, text: str, start: Any, length: Any) -> str:
    """`text` among zeros, along the axis of the operation."""
    axis = op.arguments["dim"]
    size = op.writer.size(op.result.shape[axis])
    before = op.writer.size(_start(start, op.result.shape[axis]))
    return f"pad({text}, {axis}, {before}, {size} - {before} - {op.writer.size(length)})"


@rule("slice_backward")
def _slice_backward(op: Operation) -> Text:
    length = op.fake("grad_output").shape[op.arguments["dim"]]
    if op.arguments["step"] != 1 or not statically_known_true(length > 0):
        raise Unsupported("the slice has a step, or may be empty")
    return _place(op, op["grad_output"], op.fake("start"), length)


rule("select_backward")(lambda op: _place(op, f"unsqueeze({op['grad_output']}, {op['dim']})", op.fake("index"), 1))


@rule("constant_pad_nd")
def _pad(op: Operation) -> Text:
    text, amounts = op["self"], op.fake("pad")
    if not all(statically_known_true(amount >= 0) for amount in amounts):
        raise Unsupported("it may crop")
    for index in range(len(amounts) // 2):
        before, after = map(op.writer.size, amounts[2 * index : 2 * index + 2])
        text = f"pad({text}, {-1 - index}, {before}, {after}, {stored(op, 'value')})"
    return text


@rule("cat")
def _concatenate(op: Operation) -> Text:
    # PyTorch skips empty vectors, whatever the others' rank.
    parts = [part for part in op.arguments["tensors"] if part.meta["val"].dim() == op.result.dim()]
    texts = [converted(op.text(part), part.meta["val"].dtype, op.result.dtype) for part in parts]
    return f"concat([{', '.join(texts)}], {op['dim']})"


# Reductions and layers


def _reduction(name: str, extra: Callable[[Operation], str] = lambda op: "") -> Rule:
    def write(op: Operation) -> Text:
        x = op["self"] if name in ("any", "all") else computed(op, "self")
        axes = op.arguments.get("dim")
        if axes is None or axes == [] or op.fake("self").dim() == 0:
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
    ("any any.dim", "any"),
    ("all all.dim", "all"),
    ("logsumexp", "logsumexp"),
):
    rule(_names)(_reduction(_name))
rule("var.correction")(_reduction("var", _correction))
template("_softmax", "softmax({self}, {dim})")
template("_log_softmax", "log_softmax({self}, {dim})")
template("_safe_softmax", "where(max({self}, {dim}, keepdims=true) == -inf, 0, softmax({self}, {dim}))")
template("_softmax_backward_data", "softmax_backward({grad_output}, {output}, {dim})", widened)
template("_log_softmax_backward_data", "log_softmax_backward({grad_output}, {output}, {dim})", widened)


def _normalised_axes(op: Operation) -> tuple[list[int], list[int]]:
    axes = list(range(op.fake("input").dim()))
    split = len(axes) - len(op.arguments["normalized_shape"])
    if any(statically_known_true(size == 0) for size in op.fake("input").shape):
        raise Unsupported("its input is empty")
    return axes[:split], axes[split:]


@rule("native_layer_norm")
def _layer_norm(op: Operation) -> Text:
    _, axes = _normalised_axes(op)
    mean = op.let(f"mean({widened(op, 'input')}, {axes}, keepdims=true)")
    centred = op.let(f"{widened(op, 'input')} - {mean}")
    scale = op.let(f"rsqrt(mean({centred} * {centred}, {axes}, keepdims=true) + {op['eps']})")
    text = f"{centred} * {scale}"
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
        raise Unsupported("it has class weights, or no batch")
    grad = widened(op, "grad_output")
    unreduced, mean = (op.arguments["reduction"] == code for code in (0, 1))
    grad = f"unsqueeze({grad}, 1)" if unreduced else f"({grad} / {widened(op, 'total_weight')})" if mean else grad
    target = op.let(f"unsqueeze({op['target']}, 1)")
    classes = f"iota({op.writer.size(op.result.shape[1])})"
    return f"where(({classes} == {target}) & ({target} != {op['ignore_index']}), -{grad}, 0)"
