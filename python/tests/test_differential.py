"""The rules whose calls can be drawn from their schemas, against eager on seeded random calls, forward and backward.

NORN_TEST_SEEDS=20 runs the seeds 0 to 19, and NORN_TEST_SEEDS=7:9 runs 7 and 8.
"""

import contextlib
import functools
import json
import os
import random
import warnings
from dataclasses import dataclass, field
from unittest import mock

import pytest
import torch
from norn import _lower
from norn._rules import SOURCES, VIEWS
from norn._shares import is_exact_in_pytorch
from norn.backend import compile_graph
from random_calls import DRAWN_RULES, FLOATS, TYPES, Draw, interpreted
from torch import fx
from torch._decomp import decomposition_table
from torch._dynamo.backends.debugging import aot_eager
from torch._subclasses import FakeTensorMode
from torch.fx.passes.fake_tensor_prop import FakeTensorProp
from torch.utils import _pytree as pytree

aten = torch.ops.aten

SEEDS = range(*map(int, os.environ.get("NORN_TEST_SEEDS", "2").split(":")))
CALLS_IN_A_GRAPH = 30

# PyTorch traces these only on a GPU, so their graphs skip the tracer. The value computes what eager would there.
GPU_ONLY = {
    aten._fused_rms_norm.default: aten._fused_rms_norm.default,
    aten._fused_rms_norm_backward.default: decomposition_table[aten._fused_rms_norm_backward.default],
}
# Where terms can cancel, the order of the roundings decides a result of extreme operands.
CANCELS = "sum mean prod var logsumexp lerp addcmul addcdiv softmax norm backward gelu digamma polygamma".split()
# Eager's trigamma ends its series early, and is no better than this in f64.
TRIGAMMA_ERROR = 1e-9
# Why exact mode may refuse a call. Here PyTorch runs such a one, so that the rest of its graph is still checked.
REFUSALS = {"a size has the form Float", "its traced type is not eager's", "its order is above 1"}


@dataclass(frozen=True)
class Setting:
    default_type: torch.dtype = torch.float32
    autocast: bool = False
    dynamic: bool = False
    share_of_rules: float = 1.0
    exact: bool = True
    # The reference interpreter runs the others' graphs, so that they wait for no compiler.
    on_kernels: bool = False

    @contextlib.contextmanager
    def entered(self):
        torch.set_default_dtype(self.default_type)
        runner = contextlib.nullcontext() if self.on_kernels else interpreted()
        try:
            with runner, torch.autocast("cpu", torch.bfloat16, self.autocast), warnings.catch_warnings():
                warnings.simplefilter("ignore")
                yield
        finally:
            torch.set_default_dtype(torch.float32)


SETTINGS = {
    "float32": Setting(),
    "default mode": Setting(exact=False, on_kernels=True, share_of_rules=0.5),
    "float64": Setting(default_type=torch.float64),
    "autocast": Setting(autocast=True, share_of_rules=0.5),
    "dynamic": Setting(dynamic=True, share_of_rules=0.2),
}


@dataclass
class Call:
    target: torch._ops.OpOverload
    arguments: dict
    setting: Setting
    expected: list = field(default_factory=list)

    def add_to(self, graph, inputs):
        """Its results' nodes. Tensors become inputs, and with dynamic sizes so do integer operands."""

        def operand(value):
            inputs.append(value)
            with graph.inserting_after(next(reversed(graph.find_nodes(op="placeholder")), graph._root)):
                node = graph.placeholder(f"x{len(inputs)}")
            if not isinstance(value, torch.Tensor):
                return node
            if self.setting.autocast and value.dtype == torch.float32 and value.dim() == 2:
                node = graph.call_function(aten.mm.default, (node, operand(torch.eye(value.shape[1]))))
            return graph.call_function(aten.clone.default, (node,)) if self.target in VIEWS else node

        positional, named = [], {}
        for argument in self.target._schema.arguments:
            value = self.arguments.get(argument.name, argument.default_value)
            is_dynamic = self.setting.dynamic and type(value) is int and not argument.name.startswith("dim")
            value = operand(value) if is_dynamic else pytree.tree_map_only(torch.Tensor, operand, value)
            if not argument.kwarg_only:
                positional.append(value)
            elif argument.name in self.arguments:
                named[argument.name] = value
        node = graph.call_function(self.target, tuple(positional), named)
        # Norn computes a view or a constant only on the way to something else.
        if self.target in VIEWS or self.target in SOURCES:
            return [graph.call_function(aten.clone.default, (node,))]
        count = len(self.target._schema.returns)
        wanted = self.arguments.get("output_mask", [True] * count)
        return [node] if count == 1 else [fx.Proxy(node)[index].node for index in range(count) if wanted[index]]

    def __str__(self):
        def shown(tensor):
            return f"{tensor.dtype}{list(tensor.shape)}/{tensor.stride()}={tensor.tolist()}"

        return f"{self.target} {pytree.tree_map_only(torch.Tensor, shown, self.arguments)}"


def run(calls, compiler):
    """For each call, its results and then the gradients of its arguments."""
    graph, inputs = fx.Graph(), []
    graph.output([node for call in calls for node in call.add_to(graph, inputs)])
    counts = [len(call.add_to(fx.Graph(), [])) for call in calls]
    flat = iter(compiler(fx.GraphModule({}, graph), inputs)(*inputs))
    results = [[next(flat) for _ in range(count)] for count in counts]

    leaves = [[leaf for leaf in tensors_of(call) if leaf.requires_grad] for call in calls]
    roots = [result for own in results for result in own if result.requires_grad]
    if not roots:
        return [(own, [torch.zeros_like(leaf) for leaf in its]) for own, its in zip(results, leaves, strict=True)]
    tangents = [torch.arange(root.numel()).add(1).cos().view(root.shape).to(root.dtype) for root in roots]
    flat = iter(torch.autograd.grad(roots, sum(leaves, []), tangents, materialize_grads=True))
    return [(own, [next(flat) for _ in its]) for own, its in zip(results, leaves, strict=True)]


def tensors_of(call):
    return [leaf for leaf in pytree.tree_leaves(call.arguments) if isinstance(leaf, torch.Tensor)]


def eager(module, _inputs):
    for node in module.graph.nodes:
        node.target = GPU_ONLY.get(node.target, node.target)
    return fx.Interpreter(module).run


def untraced(module, inputs):
    FakeTensorProp(module, FakeTensorMode()).propagate(*inputs)
    return fx.GraphModule(module, _lower.Lowering(module.graph).graph)


def traced(backend, setting):
    if not setting.dynamic:
        return backend
    torch.compiler.reset()
    return lambda module, _inputs: torch.compile(module, backend=backend, dynamic=True, fullgraph=True)


def is_out_of_range(call, result):
    """The manual's differences: a float that the result's integer type cannot hold, or a number that its f16 cannot."""
    operands = [x for x in pytree.tree_leaves(call.arguments) if isinstance(x, int | float | torch.Tensor)]
    operands = [torch.as_tensor(x, dtype=torch.float64 if type(x) is float else None) for x in operands]
    if result.dtype == torch.float16:
        return any(x.dim() == 0 and x.isfinite() and x.half().isinf() for x in operands)
    if result.is_floating_point() or result.dtype == torch.bool:
        return False
    limits = torch.iinfo(result.dtype)
    floats = [x.double() for x in operands if x.is_floating_point()]
    return not all(((x >= limits.min) & (x < limits.max)).all() for x in floats)


def draw_call(target, setting, rng):
    """A call that eager accepts, with gradients if it has them."""
    for _ in range(500):
        cancels = any(word in target.__name__ for word in CANCELS)
        draw = Draw(rng, FLOATS if "backward" in target.__name__ else TYPES, mild=rng.random() < 0.4)
        draw.mild |= cancels and (draw.mixed or draw.dtype.is_floating_point)
        try:
            call = Call(target, draw.arguments(target), setting)
            [call.expected] = run([call], eager)
        except (RuntimeError, IndexError, TypeError, ValueError):
            continue
        if any(is_out_of_range(call, result) for result in call.expected[0]):
            continue
        floats = [tensor for tensor in tensors_of(call) if tensor.is_floating_point()]
        if draw.mild and target not in GPU_ONLY and "backward" not in target.__name__:
            try:
                for tensor in floats:
                    tensor.requires_grad_()
                [call.expected] = run([call], eager)
            except RuntimeError:
                continue
        return call
    raise AssertionError(f"eager accepts no call of {target}: give it an entry in random_calls.RELATED")


def assert_matches(call, got):
    """Types, sizes, strides, integers and truth values are equal. Floats differ by a few roundings at most."""
    (results, gradients), (expected, expected_gradients) = got, call.expected
    for index, (ours, theirs) in enumerate(zip(results, expected, strict=True)):
        rounded = [theirs, *(tensors_of(call) if len(expected) > 1 else [])]
        # An exact graph keeps the statistics of halves in f32.
        if index and call.target is aten.native_layer_norm.default and call.setting.exact and ours.itemsize > 2:
            theirs = theirs.to(torch.promote_types(theirs.dtype, torch.float32))
        assert_close(ours, theirs, rounded, call)
        strides = [[step for step, size in zip(t.stride(), t.shape, strict=True) if size > 1] for t in (ours, theirs)]
        if ours.numel() and not leaves_the_order_open(call):
            assert strides[0] == strides[1], f"the strides are {ours.stride()}, not {theirs.stride()}"
    for ours, theirs in zip(gradients, expected_gradients, strict=True):
        assert_close(ours, theirs, [*expected, *tensors_of(call)], call, is_gradient=True)


def leaves_the_order_open(call):
    """Whether PyTorch's trace may order the axes of a permuted operand unlike its kernels."""
    operands = tensors_of(call)
    repeats = any(0 in x.stride() for x in operands)
    floors = call.target.overloadpacket is aten.floor_divide or call.arguments.get("rounding_mode") == "floor"
    return (repeats or floors) and any(list(x.stride()) != sorted(x.stride(), reverse=True) for x in operands)


def assert_close(ours, theirs, rounded, call, is_gradient=False):
    if not theirs.is_floating_point():
        return torch.testing.assert_close(ours, theirs, rtol=0, atol=0)
    types = [t.dtype for t in rounded if t.is_floating_point()] + [torch.bfloat16] * call.setting.autocast
    epsilon = max(torch.finfo(dtype).eps for dtype in types)
    is_half = epsilon > 1e-4
    tolerance = epsilon * (4 if is_half else 16)
    if "polygamma" in call.target.__name__ or (is_gradient and "digamma" in call.target.__name__):
        tolerance = max(tolerance, TRIGAMMA_ERROR)
    cancels = is_gradient or any(word in call.target.__name__ for word in [*CANCELS, "add", "sub"])
    terms = [theirs, *tensors_of(call), torch.ones(1)] if cancels else []
    largest = max((t.double().nan_to_num(0, 0, 0).abs().max().item() for t in terms if t.numel()), default=0)
    floor = tolerance * largest * (1 if is_half else 4) + torch.finfo(theirs.dtype).tiny
    torch.testing.assert_close(ours, theirs, rtol=tolerance, atol=floor, equal_nan=True)


def faults(calls, compiler):
    """What is wrong, for each call that differs from eager."""
    try:
        outcomes = run(calls, compiler())
    except Exception as error:
        if len(calls) == 1:
            return [(calls[0], f"{type(error).__name__}: {error}")]
        return faults(calls[: len(calls) // 2], compiler) + faults(calls[len(calls) // 2 :], compiler)
    found = []
    for call, outcome in zip(calls, outcomes, strict=True):
        try:
            assert_matches(call, outcome)
        except AssertionError as error:
            found.append((call, str(error)))
    return found


def check(targets, setting, rng):
    """Descriptions of the calls that Norn gets wrong. One that PyTorch's tracer gets wrong by itself is not Norn's."""
    norn_backend = functools.partial(compile_graph, options={"exact": setting.exact})
    with setting.entered():
        calls = [draw_call(target, setting, rng) for target in targets]
        found = []
        if not setting.dynamic and (gpu_only := [call for call in calls if call.target in GPU_ONLY]):
            found += faults(gpu_only, lambda: untraced)
        calls = [call for call in calls if call.target not in GPU_ONLY]
        for start in range(0, len(calls), CALLS_IN_A_GRAPH):
            wrong = faults(calls[start : start + CALLS_IN_A_GRAPH], lambda: traced(norn_backend, setting))
            found += [fault for fault in wrong if not faults([fault[0]], lambda: traced(aot_eager, setting))]
    return [f"{call}\n    {setting}\n    {' '.join(reason.split())[:400]}" for call, reason in found]


@pytest.fixture
def exercised():
    """The operations that a fusion has computed."""
    targets = set()

    class Recorder(_lower.Writer):
        def text(self, outputs):
            written = super().text(outputs)
            targets.update(node.target for node in self.computed)
            return written

    with mock.patch.object(_lower, "Writer", Recorder):
        yield targets


@pytest.fixture
def refused():
    """Each operation that exact mode would have refused, with the reason."""
    found = set()

    def record(reasons):
        found.update((node.target, reason) for node, reason in reasons.items() if not is_exact_in_pytorch(node))

    with mock.patch.object(_lower, "_refuse_what_is_not_exact", record):
        yield found


@pytest.mark.parametrize("seed", SEEDS)
def test_every_rule_matches_eager(seed, exercised, refused):
    rng, wrong = random.Random(seed), []
    for setting in SETTINGS.values():
        targets = rng.sample(DRAWN_RULES * 2, int(2 * len(DRAWN_RULES) * setting.share_of_rules))
        wrong += check(targets, setting, rng)
    # Norn leaves some calls to PyTorch, such as a view that nothing computes with.
    for _ in range(10):
        wrong += check([target for target in DRAWN_RULES if target not in exercised] * 5, Setting(), rng)
    assert not wrong, "\n".join(wrong)
    assert not [str(target) for target in DRAWN_RULES if target not in exercised]
    assert not {(target, reason) for target, reason in refused if reason not in REFUSALS}


def test_every_rule_is_planned_wholly_on_a_gpu(refused):
    rng, graph, inputs = random.Random(0), fx.Graph(), []
    with Setting().entered():
        calls = [draw_call(target, Setting(), rng) for target in DRAWN_RULES]
    for call in calls:
        # Only the CPU normalises halves with parameters in f32.
        for name in ("weight", "bias"):
            if "normalized_shape" in call.arguments and call.arguments.get(name) is not None:
                call.arguments[name] = call.arguments[name].to(call.arguments["input"].dtype)
        if any(argument.name == "device" for argument in call.target._schema.arguments):
            call.arguments["device"] = torch.device("cuda", 0)
    graph.output([node for call in calls for node in call.add_to(graph, inputs)])
    with FakeTensorMode() as mode, torch.no_grad():
        fakes = [torch.empty_strided(x.shape, x.stride(), dtype=x.dtype, device="cuda") for x in inputs]
        FakeTensorProp(fx.GraphModule({}, graph), mode).propagate_dont_convert_inputs(*fakes)
    report = _lower.Lowering(graph, exact=True).report("inference")
    plans = [json.loads(fusion.program.explain("json")) for fusion in report.fusions]
    assert {segment["device"] for plan in plans for segment in plan["segments"]} == {"cuda:0"}
    assert not any(plan["copies"] for plan in plans) and len(report.left) < len(calls) // 10
