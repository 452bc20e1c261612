"""Rules for arithmetic, comparisons, casts and activations."""

from .._promotion import bounded, common_type, compared, computed, stored
from .._writer import Operation, Text, Unsupported
from .registry import rule, template

for _name in (
    "neg abs floor ceil round trunc reciprocal sqrt rsqrt exp exp2 expm1 log log2 log1p sin cos tanh sigmoid erf erfc "
    "erfinv bitwise_not relu silu tan asin acos atan sinh cosh asinh acosh atanh lgamma digamma"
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
template("prims::fma", "fma({a}, {b}, {c})")
template("clone lift_fresh_copy", "{self}", stored)
template("prims::convert_element_type", "{a}", stored)
rule("copy")(lambda op: f"broadcast_to({stored(op, 'src')}, {op.shape})")
rule("copy_")(lambda op: op.writer.update(op["self"], stored(op, "src")))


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
