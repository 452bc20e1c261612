"""Random calls of ATen's operations, made from their schemas. Only arguments that must agree need an entry."""

import contextlib
import functools
import math
import random
import re
from unittest import mock

import norn
import torch
from norn import _lower, _regions
from norn._rules import RULES

aten = torch.ops.aten


def _can_be_drawn(target):
    """test_operators.py has the others: those with indices or windows, primitives, literals and empty tensors."""
    is_simple = RULES[target].__module__.endswith(("elementwise", "lines", "reductions", "registry", "views"))
    return is_simple and target.namespace == "aten" and not re.search("empty|lift_fresh", target.__name__)


DRAWN_RULES = [*filter(_can_be_drawn, RULES), torch.ops.norn.keep_mask.default]

FLOATS = [torch.float16, torch.bfloat16, torch.float32, torch.float64]
TYPES = [*FLOATS, torch.bool, torch.uint8, torch.int8, torch.int16, torch.int32, torch.int64, torch.int64]
SHAPES = [(), (1,), (5,), (0,), (3, 4), (4, 1), (0, 3), (2, 0), (2, 3, 4), (3, 1, 2), (2, 3, 2, 2)]
# No f32 holds the large ones, and the small types hold few.
INTEGERS = [0, 1, 2, 3, -1, -2, 7, 100, 200, 255, 300, -129, 2**24 + 1, 1_700_000_001, -(2**31) - 5, 2**53 + 1]
NUMBERS = [*INTEGERS, True, False, 0.0, 1.0, 2.0, 3.0, 0.5, -0.5, 0.1, -1.0, -2.0, 2.7, 1 / 3, 2.0**24 + 1]


@contextlib.contextmanager
def interpreted():
    """Graphs that are compiled meanwhile run on the reference interpreter, which needs no kernels."""
    program_for = functools.cache(lambda text, _device: norn.Program(text, "reference"))
    with mock.patch.object(_lower, "program_for", program_for), mock.patch.object(_regions, "program_for", program_for):
        yield


class Draw:
    """The arguments of one call. Its tensors mostly share a type and a shape."""

    def __init__(self, rng: random.Random, types: list[torch.dtype], mild: bool):
        self.rng, self.types, self.mild = rng, types, mild
        self.shape, self.dtype = rng.choice(SHAPES), rng.choice(types)
        self.mixed = rng.random() < 0.6

    def either(self, *choices):
        return self.rng.choice(choices)

    def element(self, dtype):
        if dtype == torch.bool:
            return self.rng.random() < 0.5
        is_extreme = not self.mild and self.rng.random() < 0.3
        if not dtype.is_floating_point:
            return self.rng.choice(INTEGERS) if is_extreme else self.rng.randint(-3, 5)
        if is_extreme:
            return self.either(*NUMBERS, math.inf, -math.inf, math.nan)
        return self.rng.uniform(-3, 3)

    def tensor(self, shape=None, dtype=None):
        """Row-major, or with its axes in another order, with gaps, or with an axis that repeats."""
        shape = list(self.shape if shape is None else shape)
        dtype = dtype or (self.rng.choice(self.types) if self.mixed else self.dtype)
        layout = self.either("dense", "dense", "permuted", "gaps", "repeats") if shape else "dense"
        order = self.rng.sample(range(len(shape)), len(shape)) if layout == "permuted" else list(range(len(shape)))
        sizes = [shape[axis] for axis in order]
        if layout in ("gaps", "repeats"):
            sizes[-1] = 2 * sizes[-1] + 1 if layout == "gaps" else min(sizes[-1], 1)
        elements = [self.element(dtype) for _ in range(math.prod(sizes))]
        widest = torch.float64 if dtype.is_floating_point else torch.int64
        tensor = torch.tensor(elements, dtype=widest).to(dtype).view(sizes)
        if layout == "gaps":
            return tensor[..., 1::2]
        return tensor.expand(shape) if layout == "repeats" else tensor.permute([*map(order.index, range(len(order)))])

    def broadcast_shape(self):
        ones = [self.either(size, 1) for size in self.shape]
        return self.either(self.shape, self.shape, self.shape[1:], ones, ())

    def number(self):
        return self.rng.choice([number for number in NUMBERS if abs(number) < 8] if self.mild else NUMBERS)

    def axis(self):
        rank = max(len(self.shape), 1)
        return self.rng.randrange(-rank, rank)

    def axes(self):
        rank = max(len(self.shape), 1)
        return [axis - self.either(0, rank) for axis in self.rng.sample(range(rank), self.rng.randint(0, rank))]

    def index(self):
        return self.rng.randint(-6, 6)

    def argument(self, name, kind, is_first):
        if kind.startswith("Optional["):
            return self.either(None, self.argument(name, kind[len("Optional[") : -1], is_first))
        if name in ("condition", "mask"):
            return self.tensor(self.broadcast_shape(), torch.bool)
        if kind == "Tensor":
            return self.tensor(dtype=self.dtype) if is_first else self.tensor(self.broadcast_shape())
        if name == "rounding_mode":
            return self.either("floor", "trunc")
        if name in ("dtype", "input_dtype"):
            return self.rng.choice(self.types) if self.mixed else self.dtype
        return {
            "number": self.number,
            "float": lambda: self.either(0.0, 0.1, 1.25),
            "bool": lambda: self.either(True, False),
            "int": self.axis if name.startswith("dim") else self.index,
            "str": lambda: self.either("none", "tanh"),
            "List[bool]": list,
            "List[int]": self.axes if name.startswith("dim") else lambda: list(self.either(*SHAPES)),
            "List[Tensor]": lambda: [self.tensor(self.either(self.shape, self.shape, (0,))) for _ in range(3)],
        }[kind]()

    def arguments(self, target):
        """By name."""
        drawn = {}
        for argument in target._schema.arguments:
            if argument.name in ("layout", "device", "pin_memory", "non_blocking", "memory_format", "implicit"):
                continue
            if not (argument.has_default_value() and argument.name != "dim" and self.rng.random() < 0.3):
                drawn[argument.name] = self.argument(argument.name, str(argument.type), is_first=not drawn)
        if target.overloadpacket in TAKE_NUMBERS and self.rng.random() < 0.25:
            drawn["other"] = self.number()
        return drawn | RELATED.get(target.overloadpacket, lambda draw, drawn: {})(self, drawn)


# Python's operators pass a number to these where the schema has a tensor.
TAKE_NUMBERS = {aten.add, aten.sub, aten.mul, aten.div}


def _norm(draw, drawn):
    shape = list(draw.shape[draw.rng.randint(0, max(len(draw.shape) - 1, 0)) :])
    dtype = draw.either(draw.dtype, torch.float32)
    related = {name: draw.either(None, draw.tensor(shape, dtype)) for name in ("weight", "bias") if name in drawn}
    related["normalized_shape"] = shape
    if "grad_out" not in drawn:
        return related | {"eps": draw.either(0.01, 0.5)}
    statistics = draw.shape[: len(draw.shape) - len(shape)] + (1,) * len(shape)
    is_rms = "mean" not in drawn
    if is_rms and 0 in draw.shape:
        raise ValueError("PyTorch would have to run it, and cannot on the CPU")
    if dtype != draw.dtype and 0 in draw.shape:
        raise ValueError("PyTorch traces the parameters' gradients in the type of an empty input")
    kept = torch.promote_types(draw.dtype, torch.float32) if is_rms else dtype
    related |= {name: draw.tensor(statistics, kept).contiguous() for name in ("mean", "rstd") if name in drawn}
    wanted = [True, *(related[name] is not None for name in ("weight", "bias") if name in drawn)]
    return related | {"input": draw.tensor(dtype=draw.dtype), "output_mask": wanted}


def _gradient_of(forward, *names):
    def related(draw, drawn):
        whole = torch.empty(draw.shape)
        drawn = drawn | ({"step": draw.either(1, 1, 2)} if "step" in names else {})
        part = forward(whole, *(drawn[name] for name in names))
        return drawn | {"grad_output": draw.tensor(part.shape), "input_sizes": list(whole.shape)}

    return related


def _nll_loss_backward(draw, drawn):
    reduction = draw.either(0, 1, 2)
    return {
        "grad_output": draw.tensor((4,) if reduction == 0 else (), draw.dtype),
        "self": draw.tensor((4, 3), draw.dtype),
        "target": torch.tensor([draw.either(0, 1, 2) for _ in range(4)]),
        "weight": None,
        "reduction": reduction,
        "ignore_index": draw.either(-100, 1),
        "total_weight": torch.tensor(3, dtype=draw.dtype),
    }


def _arange(draw, drawn):
    start = draw.either(0, 3, -2, 0.5, 2**24 + 1, 2**53 + 1) if "start" in drawn else 0
    step = draw.either(1, 2, -3, 0.1, 1.5) if "step" in drawn else 1
    related = {"start": start, "end": start + step * draw.either(0, 4, 4.5), "step": step}
    if start > 2**53 and any(isinstance(value, float) for value in related.values()):
        raise ValueError("the length is not exact")
    return {name: value for name, value in related.items() if name in drawn}


def _reshape(draw, drawn):
    return {"size": draw.either([-1], [1, *draw.shape], list(reversed(draw.shape)))}


def _keep_mask(draw, drawn):
    layout = draw.rng.sample(range(len(draw.shape)), len(draw.shape))
    seed = torch.tensor(draw.rng.getrandbits(63))
    return dict(seed=seed, position=draw.either(0, 3), shape=draw.shape, p=draw.either(0.1, 0.5, 1.0), layout=layout)


def _power(draw, drawn):
    """PyTorch's vector and scalar code disagree on whether a huge exponent is odd."""
    is_huge = isinstance(drawn["exponent"], int | float) and abs(drawn["exponent"]) > 2**11
    return {"exponent": 5} if is_huge else {}


def _softmax_backward(draw, drawn):
    return {"output": draw.tensor(dtype=draw.dtype), "input_dtype": draw.dtype}


def _search(draw, drawn):
    lines = drawn["sorted_sequence"].nan_to_num(0, math.inf, -math.inf)
    if drawn.get("sorter") is None:
        return {"sorted_sequence": lines.sort().values}
    return {"sorted_sequence": lines, "sorter": lines.argsort()}


def _without_ties(draw, drawn):
    count = math.prod(draw.shape)
    distinct = torch.tensor(draw.rng.sample(range(count), count), dtype=draw.either(*FLOATS, torch.int8))
    return {"self": distinct.view(draw.shape), "sorted": True}


def _away_from_poles(draw, drawn):
    """Near one, eager's trigamma magnifies the rounding of `pi * x`. That is the gradient of digamma too."""
    x = drawn["self"].double()
    if ("n" in drawn or draw.mild) and ((x <= 0) & ((x - x.round()).abs() < 0.25)).any():
        raise ValueError("an element is near a pole")
    return {"n": draw.either(0, 1)} if "n" in drawn else {}


def _correction(draw, drawn):
    return {"correction": draw.either(None, 0, 1, 0.5, 2, 7)}


def _shift(draw, drawn):
    if any(getattr(x, "dtype", type(x)) in (torch.bool, bool) for x in drawn.values()):
        raise ValueError("PyTorch cannot trace a shift of truth values")
    return {}


def _truth_reduction(draw, drawn):
    """Over no axes, PyTorch's trace keeps the operand's order of axes and its kernel does not."""
    return {"self": drawn["self"].contiguous()} if drawn.get("dim") == [] else {}


# What replaces the arguments that must agree with one another, or that eager has no one answer for.
RELATED = {
    aten.native_layer_norm: _norm,
    aten.native_layer_norm_backward: _norm,
    aten._fused_rms_norm: _norm,
    aten._fused_rms_norm_backward: _norm,
    aten.slice_backward: _gradient_of(aten.slice, "dim", "start", "end", "step"),
    aten.select_backward: _gradient_of(aten.select, "dim", "index"),
    aten.nll_loss_backward: _nll_loss_backward,
    aten._softmax_backward_data: _softmax_backward,
    aten._log_softmax_backward_data: _softmax_backward,
    aten.arange: _arange,
    aten.pow: _power,
    aten.searchsorted: _search,
    aten.topk: _without_ties,
    aten.digamma: _away_from_poles,
    aten.polygamma: _away_from_poles,
    aten.__lshift__: _shift,
    aten.__rshift__: _shift,
    aten.any: _truth_reduction,
    aten.all: _truth_reduction,
    # PyTorch multiplies halves as halves, so a long product overflows on its way.
    aten.prod: lambda draw, drawn: {"self": draw.tensor(draw.either((), (0,), (5,), (2, 3), (2, 0)))},
    torch.ops.norn.keep_mask: _keep_mask,
    aten.view: _reshape,
    aten._unsafe_view: _reshape,
    aten.expand: lambda draw, drawn: {"size": [2, *(3 if size == 1 else -1 for size in draw.shape)]},
    aten.permute: lambda draw, drawn: {"dims": draw.rng.sample(range(len(draw.shape)), len(draw.shape))},
    aten.slice: lambda draw, drawn: {"step": draw.either(1, 1, 2, 3)},
    aten.constant_pad_nd: lambda draw, drawn: {"pad": [draw.either(0, 1, 2) for _ in range(draw.either(0, 2, 2, 4))]},
    aten.var: _correction,
    aten.var_mean: _correction,
    aten.leaky_relu_backward: lambda draw, drawn: {"self_is_result": False},
}
