"""Rules for arithmetic, comparisons, casts and activations."""

import math

import torch
import torch._inductor.inductor_prims  # (defines prims::fma, which Dynamo makes of `addcmul_`)

from .._checks import BadValue
from .._promotion import bounded, common_type, compared, computed, stored, working_type
from .._writer import Operation, Rule, Text, Unsupported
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
template("logical_xor", "({self} != 0) ^ ({other} != 0)", compared)
template("signbit prims::signbit", "({self} < 0) | (1 / {self} < 0)", compared)
template("fmax", "where(isnan({self}) | ({self} < {other}), {other}, {self})")
template("fmin", "where(isnan({self}) | ({self} > {other}), {other}, {self})")
for _name, _short in (("left", "l"), ("right", "r")):
    _shifts = [f"bitwise_{_name}_shift.{overload}" for overload in ("Tensor", "Tensor_Scalar", "Scalar_Tensor")]
    _shifts += [f"__{_short}shift__.{overload}" for overload in ("Tensor", "Scalar")]
    template(" ".join(_shifts), f"shift_{_name}({{self}}, {{other}})")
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
# The primitives that PyTorch's decompositions reach where they do not call an operation of ATen's.
template("prims::where", "where({pred}, {a}, {b})", lambda op, name: op[name] if name == "pred" else stored(op, name))
template("prims::round", "round({self})")
template("prims::neg", "neg({self})")
template("prims::abs", "abs({self})")
template("prims::mul", "{self} * {other}")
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


def _division(function: str) -> Rule:
    def write(op: Operation) -> Text:
        divisor, number = op.let(computed(op, "other")), op.fake("other")
        # Eager raises on the CPU alone. There a number wraps to the result's type, and may become 0.
        if not op.result.is_floating_point() and op.result.is_cpu:
            is_safe = isinstance(number, int) and number % 2 ** (8 * op.result.itemsize) != 0
            if not is_safe:
                is_empty = f"cast({op.writer.size(op.result.numel())}, i64) == 0"
                op.require(f"all({divisor} != 0) | ({is_empty})", BadValue, "ZeroDivisionError")
        return f"{function}({computed(op, 'self')}, {divisor})"

    return write


rule("remainder.Tensor remainder.Scalar remainder.Scalar_Tensor")(_division("mod"))
rule("fmod.Tensor fmod.Scalar")(_division("rem"))
rule("floor_divide floor_divide.Scalar")(_division("floor_div"))


@rule("div.Tensor_mode div.Scalar_mode")
def _rounded_division(op: Operation) -> Text:
    mode, quotient = op.arguments["rounding_mode"], f"{computed(op, 'self')} / {computed(op, 'other')}"
    if mode is None:
        return quotient
    # Eager rounds a quotient of halves before it truncates, unless the divisor is one number.
    if mode == "trunc" and op.result.is_floating_point() and getattr(op.fake("other"), "ndim", 0):
        return f"trunc(cast({quotient}, {op.dtype}))"
    return _division(f"{mode}_div")(op)


@rule("prims::div")
def _primitive_division(op: Operation) -> Text:
    """It keeps its operands' type, so integers divide as they do in C."""
    return _division("div" if op.result.is_floating_point() else "trunc_div")(op)


@rule("log10")
def _log10(op: Operation) -> Text:
    """A power of ten gives its exponent, so that `floor` counts digits."""
    x = op.let(f"cast({computed(op, 'self')}, f64)")
    logarithm = op.let(f"log({x}) * {1 / math.log(10)!r}")
    if op.result.dtype != torch.float64:
        return logarithm
    whole = op.let(f"round({logarithm})")
    is_power = f"({whole} != 0) & (abs(pow(10, {whole}) / {x} - 1) <= {4 * torch.finfo(torch.float64).eps!r})"
    return f"where({is_power}, {whole}, {logarithm})"


@rule("hypot")
def _hypotenuse(op: Operation) -> Text:
    a, b = (op.let(f"abs({computed(op, name)})") for name in ("self", "other"))
    longer = op.let(f"maximum({a}, {b})")
    # A power of two scales exactly, and this one keeps the squares in range.
    limit = 2.0 ** (500 if op.result.dtype == torch.float64 else 50)
    shrink, grow = (f"cast({factor!r}, {working_type(op)})" for factor in (limit**-1.5, limit**1.5))
    scale = op.let(f"where({longer} > {limit!r}, {shrink}, where({longer} < {1 / limit!r}, {grow}, 1))")
    return f"where(isinf({a}) | isinf({b}), inf, sqrt(({a} * {scale}) ** 2 + ({b} * {scale}) ** 2) / {scale})"


@rule("nextafter")
def _next_after(op: Operation) -> Text:
    x, goal = op.let(stored(op, "self")), op.let(stored(op, "other"))
    bits = f"i{8 * op.result.itemsize}"
    step = f"where(({goal} > {x}) == ({x} > 0), 1, -1)"
    stepped = f"bitcast(cast(bitcast({x}, {bits}) + {step}, {bits}), {op.dtype})"
    least = f"bitcast(cast(1, {bits}), {op.dtype}) * sign({goal})"
    moved = f"where({x} == {goal}, {goal}, where({x} == 0, {least}, {stepped}))"
    return f"where(isnan({x}) | isnan({goal}), nan, {moved})"


@rule("frexp.Tensor")
def _fraction_and_exponent(op: Operation) -> Text:
    """By the fields of an f64, in which a subnormal number is first scaled to a normal one."""
    x = op.let(f"cast({op['self']}, f64)")
    is_tiny = op.let(f"abs({x}) < {torch.finfo(torch.float64).tiny!r}")
    bits = op.let(f"bitcast(where({is_tiny}, {x} * {2.0**64!r}, {x}), i64)")
    fraction = f"bitcast({bits} & {~(0x7FF << 52)} | {1022 << 52}, f64)"
    exponent = f"({bits} >> 52 & 0x7FF) - 1022 - where({is_tiny}, 64, 0)"
    is_special = op.let(f"({x} == 0) | ~isfinite({x})")
    return f"where({is_special}, {x}, {fraction})", f"where({is_special}, 0, {exponent})"


@rule("special_erfcx")
def _scaled_erfc(op: Operation) -> Text:
    """`exp(x * x) * erfc(x)` in f64, and its asymptotic series where `erfc` would underflow."""
    x = op.let(f"cast({computed(op, 'self')}, f64)")
    square = op.let(f"{x} * {x}")
    product = f"exp({square}) * (1 + fma({x}, {x}, -{square})) * erfc({x})"
    series = "1"
    for odd in range(13, 0, -2):
        series = f"(1 - {odd / 2} / {square} * {series})"
    return f"where({x} > 26, {series} / {x} * {1 / math.sqrt(math.pi)!r}, where({x} < -27, inf, {product}))"


@rule("polygamma")
def _polygamma(op: Operation) -> Text:
    """The order 1 is the gradient of `digamma`."""
    if op.arguments["n"] > 1:
        raise Unsupported("its order is above 1")
    x = op.variable(computed(op, "self"))
    return f"grad(sum(digamma({x})), {x})" if op.arguments["n"] else f"digamma({x})"
