"""Each operator of Core ATen, and each rule whose arguments must agree, against eager in exact mode."""

import functools
import math
import re
from dataclasses import dataclass
from pathlib import Path
from unittest import mock

import norn
import pytest
import torch
import torch.nn.functional as F
from norn._rules import RULES, overloads
from norn.backend import compile_graph
from random_calls import DRAWN_RULES, interpreted
from support import left, taken
from torch import fx
from torch.utils import _pytree as pytree

aten = torch.ops.aten
MANUAL = (Path(__file__).parents[2] / "docs" / "operators.md").read_text()
EXACT = {"exact": True}
GENERATOR = torch.Generator().manual_seed(0)

pytestmark = pytest.mark.filterwarnings("ignore:index_reduce", "ignore:The reduce argument")


@dataclass
class Call:
    target: torch._ops.OpOverload
    arguments: tuple
    options: dict


def calls(names, *arguments, **options):
    return [Call(target, arguments, options) for target in overloads(names)]


def floats(*shape, low=-2.0, high=2.0):
    """An operand that gets a gradient."""
    return torch.empty(shape).uniform_(low, high, generator=GENERATOR).requires_grad_()


def integers(*shape, low=0, high):
    return torch.randint(low, high, shape, generator=GENERATOR)


X, Y, ROW, UNIT, LARGE = floats(3, 4), floats(3, 4), floats(4), floats(3, 4, low=0.1, high=0.9), floats(3, 4, low=1.1)
WHOLE, DIVISORS, MASK = integers(3, 4, low=-9, high=9), integers(3, 4, low=1, high=5), integers(3, 4, high=2).bool()
SIGNAL, IMAGE, VOLUME = floats(2, 4, 7), floats(2, 4, 5, 6), floats(1, 2, 4, 3, 5)
MEANS, VARIANCES = floats(4).detach(), floats(4, low=0.5).detach()
PLACES, ROWS, OFFSETS = integers(2, 3, high=3), torch.tensor([2, 0, 2, 1, 0]), torch.tensor([0, 2, 2])
GROUP_NORM_OPERANDS = [x.detach() for x in (floats(2, 4, 5, 6), IMAGE, floats(2, 2), floats(2, 2), ROW)]

FAMILIES = {
    "functions of one operand": [
        *calls("abs asinh atan ceil cos cosh elu erf exp expm1 floor gelu hardtanh isinf isnan leaky_relu", X),
        *calls("neg relu round sigmoid sign sin sinh tanh trunc", X),
        *calls("acos asin atanh log log10 log1p log2 reciprocal rsqrt sqrt tan", UNIT),
        *calls("acosh", LARGE),
        *calls("bitwise_not logical_not", WHOLE),
        *calls("_to_copy", X, dtype=torch.float64),
    ],
    "functions of several operands": [
        *calls("add.Tensor sub.Tensor mul.Tensor div.Tensor atan2 maximum minimum pow.Tensor_Tensor", LARGE, ROW),
        *calls("eq.Tensor ne.Tensor lt.Tensor le.Tensor gt.Tensor ge.Tensor", WHOLE, DIVISORS),
        *calls("eq.Scalar ne.Scalar lt.Scalar le.Scalar gt.Scalar ge.Scalar", DIVISORS, 2),
        *calls("add.Scalar sub.Scalar mul.Scalar div.Scalar fmod.Scalar remainder.Scalar fill.Scalar", X, 0.7),
        *calls("fmod.Tensor remainder.Tensor", X, UNIT),
        *calls("bitwise_and.Tensor bitwise_or.Tensor bitwise_xor.Tensor remainder.Tensor", WHOLE, DIVISORS),
        *calls("bitwise_and.Scalar bitwise_or.Scalar bitwise_xor.Scalar", WHOLE, 6),
        *calls("logical_and logical_or logical_xor", WHOLE, MASK),
        *calls("div.Tensor_mode", WHOLE, DIVISORS, rounding_mode="floor"),
        *calls("div.Scalar_mode", X, 0.3, rounding_mode="trunc"),
        *calls("pow.Tensor_Scalar", UNIT, 1.7),
        *calls("pow.Scalar", 1.7, X),
        *calls("clamp", X, -0.5, 1),
        *calls("clamp.Tensor", X, ROW, LARGE),
        *calls("where.self", MASK, X, ROW),
        *calls("copysign.Tensor", X, ROW),
    ],
    "primitives": [
        *calls("prims::abs prims::neg prims::round", X.detach()),
        *calls("prims::mul prims::div", X.detach(), Y.detach()),
        *calls("prims::div", WHOLE, DIVISORS),
        *calls("prims::fma", X.detach(), Y.detach(), UNIT.detach()),
        *calls("prims::where", MASK, WHOLE, DIVISORS),
        *calls("prims::convert_element_type", WHOLE, torch.float16),
    ],
    "reductions": [
        *calls("mean prod argmax argmin", X),
        *calls("sum.dim_IntList mean.dim amax amin var.dim var.correction", IMAGE, [1, -1]),
        *calls("prod.dim_int max.dim min.dim argmax argmin cumsum sort", X, 0),
        *calls("_softmax _log_softmax", X, 1, False),
        *calls("topk", X, 2),
        *calls("any", MASK),
        *calls("any.dim", MASK, 0),
        *calls("any.dims", MASK, [0, 1]),
        *(call for p in (1.0, 2.0, math.inf) for call in calls("_cdist_forward", X, floats(5, 4), p, None)),
        *calls("_pdist_forward", floats(5, 4), 3.0),
    ],
    "constants and views": [
        *calls("arange.start_step", 2, 11, 3),
        *calls("full", [2, 3], 1.5),
        *calls("full_like", WHOLE, 7),
        *calls("scalar_tensor", 2.5),
        *calls("alias clone", X),
        *calls("copy", X.detach(), ROW.detach()),
        *calls("cat", [X, Y], 1),
        *calls("constant_pad_nd", X, [1, -1, 0, 2], 0.5),
        *calls("expand", ROW, [2, -1]),
        *calls("flip permute", X, [1, 0]),
        *calls("repeat", X, [2, 1, 3]),
        *calls("view", X, [2, -1]),
        *calls("unsqueeze squeeze.dim", VOLUME, 0),
        *calls("squeeze.dims", VOLUME, [0, 1]),
        *calls("split_with_sizes", X, [1, 3], 1),
        *calls("select.int", X, 1, -2),
        *calls("select_scatter", X, ROW, 0, 1),
        *calls("slice.Tensor", IMAGE, 3, 1, 9, 2),
        *calls("slice_scatter", X, floats(3, 2), 1, 1, 4, 2),
        *calls("diagonal", IMAGE, -1, 3, 1),
        *calls("diagonal_scatter", X, floats(3), 1),
        *calls("unfold", SIGNAL, 2, 3, 2),
        *calls("as_strided", X, [2, 3], [5, 2]),
        *calls("as_strided_scatter", X.detach(), floats(2, 2).detach(), [2, 2], [5, 2]),
        *calls("view.dtype", X.detach(), torch.int32),
    ],
    "indexing": [
        *calls("embedding", X, PLACES, 1, True),
        *calls("embedding_dense_backward", floats(5, 4), ROWS, 3, 1, False),
        *calls("index_select", X, 1, ROWS),
        *calls("index_add", X, 0, ROWS, floats(5, 4), alpha=2),
        *calls("index_copy", X, 0, torch.tensor([2, 0]), floats(2, 4)),
        *calls("gather", X, 0, PLACES),
        *calls("scatter.src", X, 1, torch.tensor([[3, 0], [1, 2]]), floats(2, 2)),
        *calls("scatter.value", X, 0, PLACES, 0.5),
        *calls("scatter.reduce", X.detach(), 0, PLACES, Y.detach(), reduce="multiply"),
        *calls("scatter.value_reduce", X.detach(), 0, PLACES, 0.5, reduce="add"),
        *calls("scatter_add", X, 1, PLACES, floats(2, 3)),
        *calls("scatter_reduce.two", X, 0, PLACES, floats(2, 3), "mean"),
        *calls("scatter_reduce.two", X, 0, PLACES, floats(2, 3), "amax", include_self=False),
        *calls("scatter_reduce.two", X.detach(), 0, PLACES, Y.detach(), "prod", include_self=False),
        *calls("index.Tensor _unsafe_index.Tensor", IMAGE, [None, PLACES - 2, None, ROWS[:3]]),
        *calls("index_put _unsafe_index_put", X, [ROWS, ROWS - 3], floats(5), True),
        *calls("index_put", X, [None, torch.tensor([-1, 0])], floats(2)),
        *calls("index_put", X, [MASK], torch.tensor(0.5)),
        *calls("masked_scatter", X, MASK, Y),
    ],
    "bags": [
        *calls("_embedding_bag", X, ROWS, OFFSETS, False, 0, False, floats(5)),
        *calls("_embedding_bag", X, ROWS, OFFSETS, False, 1, False, None, False, 1),
        *calls("_embedding_bag", X, ROWS, OFFSETS, False, 2),
        *calls("_embedding_bag_forward_only", X.detach(), ROWS, torch.tensor([0, 2, 5]), False, 1, False, None, True),
    ],
    "products": [
        *calls("mm", X, floats(4, 5)),
        *calls("addmm", floats(5), X, floats(4, 5), beta=0.5, alpha=2),
        *calls("bmm", SIGNAL, floats(2, 7, 3)),
        *calls("baddbmm", floats(3), SIGNAL, floats(2, 7, 3)),
        *calls("mv", X, ROW),
        *calls("addmv", floats(3), X, ROW),
        *calls("dot", ROW, floats(4)),
        *calls("scaled_dot_product_attention", IMAGE, floats(2, 4, 5, 6), floats(2, 4, 5, 6), None, 0.0, True),
        *calls("convolution", IMAGE, floats(6, 2, 3, 2), floats(6), [2, 1], [1, 0], [1, 2], False, [0, 0], 2),
        *calls("convolution", SIGNAL, floats(4, 3, 3), None, [2], [1], [1], True, [1], 1),
    ],
    "norms": [
        *calls("native_layer_norm", X, [4], ROW, floats(4), 1e-5),
        *calls("native_group_norm", IMAGE, ROW, floats(4), 2, 4, 30, 2, 1e-5),
        *calls("native_group_norm_backward", *GROUP_NORM_OPERANDS, 2, 4, 30, 2, [True] * 3),
        *calls("_native_batch_norm_legit", IMAGE, ROW, floats(4), MEANS, VARIANCES, True, 0.1, 1e-5),
        *calls("_native_batch_norm_legit.no_stats", IMAGE, ROW, None, True, 0.1, 1e-5),
        *calls("_native_batch_norm_legit_no_training", IMAGE, ROW, floats(4), MEANS, VARIANCES, 0.1, 1e-5),
    ],
    "pools": [
        *calls("avg_pool1d", SIGNAL, [3], [2]),
        *calls("avg_pool2d", IMAGE, [3, 2], [2, 2], [1, 0], True, False),
        *calls("avg_pool3d", VOLUME, [2, 2, 3], [1, 2, 2], [1, 0, 1]),
        *calls("max_pool2d_with_indices", IMAGE, [3, 2], [2, 1], [1, 0], [1, 2], True),
        *calls("max_pool3d_with_indices", VOLUME, [2, 2, 2]),
        *calls("adaptive_avg_pool1d", SIGNAL, [3]),
        *calls("_adaptive_avg_pool2d adaptive_max_pool2d", IMAGE, [3, 4]),
        *calls("_adaptive_avg_pool3d adaptive_max_pool3d", VOLUME, [2, 2, 3]),
        *calls("col2im", floats(2, 8, 12), [4, 5], [2, 2], [1, 1], [0, 0], [1, 1]),
    ],
    "resizing": [
        *calls("upsample_nearest2d.vec", IMAGE, None, [1.5, 2.0]),
        *calls("upsample_bilinear2d.vec", IMAGE, [7, 4], False, None),
        *calls("_upsample_bilinear2d_aa _upsample_bicubic2d_aa", IMAGE, [3, 8], False),
        # PyTorch differentiates its own decompositions of the other forward forms.
        *(
            call
            for rank, grad in enumerate((SIGNAL, IMAGE, VOLUME), 1)
            for name in (f"upsample_nearest{rank}d_backward", f"_upsample_nearest_exact{rank}d_backward")
            for call in calls(name, grad.detach(), [*grad.shape[2:]], [*grad.shape[:2], *[3] * rank])
        ),
        *calls("upsample_linear1d_backward", SIGNAL.detach(), [7], [2, 4, 3], True),
        *calls("upsample_bilinear2d_backward upsample_bicubic2d_backward", IMAGE.detach(), [5, 6], [2, 4, 7, 4], False),
        *calls("upsample_trilinear3d_backward", VOLUME.detach(), [4, 3, 5], [1, 2, 2, 4, 3], False),
    ],
    "padding and grids": [
        *calls("reflection_pad1d replication_pad1d", SIGNAL, [2, 3]),
        *calls("reflection_pad2d replication_pad2d", IMAGE, [2, 1, 0, 3]),
        *calls("reflection_pad3d replication_pad3d", VOLUME, [2, 1, 0, 2, 1, 1]),
        *calls("grid_sampler_2d", IMAGE, floats(2, 3, 2, 2), 0, 2, False),
        *calls("grid_sampler_2d", IMAGE, floats(2, 3, 2, 2), 1, 1, True),
        *calls("grid_sampler_2d", IMAGE, floats(2, 3, 2, 2, low=-1.2, high=1.2), 2, 0, False),
        *calls("grid_sampler_3d", VOLUME, floats(1, 2, 2, 2, 3, low=-1.2, high=1.2), 0, 0, True),
    ],
}
# Their further results serve only the gradient, and differ between eager's own devices.
FIRST_RESULT_ONLY = overloads("_embedding_bag _embedding_bag_forward_only _native_batch_norm_legit_no_training")


def as_graph(family, device):
    """A graph that makes each call, and its inputs. It gives one list of results for each call."""
    graph, inputs = fx.Graph(), []

    def operand(tensor):
        inputs.append(tensor.detach().to(device, copy=True).requires_grad_(tensor.requires_grad))
        return graph.placeholder(f"x{len(inputs)}")

    operands = [pytree.tree_map_only(torch.Tensor, operand, call.arguments) for call in family]
    outputs = []
    for call, arguments in zip(family, operands, strict=True):
        options = dict(call.options)
        if any(argument.name == "device" for argument in call.target._schema.arguments):
            options["device"] = torch.device(device)
        result = fx.Proxy(graph.call_function(call.target, arguments, options))
        example = call.target(*pytree.tree_map_only(torch.Tensor, torch.clone, call.arguments), **call.options)
        if isinstance(example, torch.Tensor):
            results = [result]
        else:
            results = [result[index] for index in range(1 if call.target in FIRST_RESULT_ONLY else len(example))]
        # Norn computes a view only on the way to something else.
        outputs += [(call, graph.call_function(aten.clone.default, (own.node,))) for own in results]
    graph.output([node for _, node in outputs])
    owners = [call for call in family for x in pytree.tree_leaves(call.arguments) if isinstance(x, torch.Tensor)]
    return fx.GraphModule({}, graph), inputs, [call for call, _ in outputs], owners


def outcome(family, device, compiler):
    """Every result, every operand after the calls and every gradient, each under a name that tells its call."""
    module, inputs, makers, owners = as_graph(family, device)
    results = compiler(module, inputs)(*inputs)
    roots = [result for result in results if result.requires_grad]
    torch.autograd.backward(roots, [torch.arange(x.numel()).cos().view(x.shape).to(x) for x in roots])
    named = [(f"result of {call.target}", result) for call, result in zip(makers, results, strict=True)]
    for call, operand in zip(owners, inputs, strict=True):
        named.append((f"operand of {call.target}", operand))
        if operand.requires_grad:
            gradient = torch.zeros_like(operand) if operand.grad is None else operand.grad
            named.append((f"gradient of {call.target}", gradient))
    return {f"{number}: {name}": tensor.detach().cpu() for number, (name, tensor) in enumerate(named)}


def assert_matches_eager(name, device, compiler):
    got, expected = outcome(FAMILIES[name], device, compiler), outcome(FAMILIES[name], "cpu", lambda module, _: module)
    torch.testing.assert_close(got, expected, rtol=2e-5, atol=2e-5)
    assert not left()


@functools.cache
def rules_reached_by(name, device):
    """Holds a family to eager, once for all tests."""
    reached = set()

    def recorded(target, rule):
        def write(op):
            if text := rule(op):
                reached.add(target)
            return text

        return write

    with mock.patch.dict(RULES, {target: recorded(target, rule) for target, rule in RULES.items()}):
        assert_matches_eager(name, device, functools.partial(compile_graph, options=EXACT))
    return reached


@pytest.mark.parametrize("name", FAMILIES)
def test_matches_eager(name, device):
    assert rules_reached_by(name, device)


@pytest.mark.parametrize("name", ["constants and views", "indexing", "bags", "pools", "padding and grids"])
def test_matches_eager_with_dynamic_sizes(name):
    with interpreted():
        assert_matches_eager(name, "cpu", lambda module, _: exactly(module, dynamic=True))


def test_takes_a_quotient_of_dynamic_sizes():
    def function(x):
        return F.interpolate(x, 7, mode="linear", align_corners=True)

    torch.testing.assert_close(exactly(function, dynamic=True)(SIGNAL[..., :5].detach()), function(SIGNAL[..., :5]))
    assert "aten.true_divide" in taken()


def exactly(function, **options):
    return torch.compile(function, backend="norn", options=EXACT, fullgraph=True, **options)


# Operators that need a test of their own

COUNT = 4096
# Each has the arguments, and a distribution function that makes its values uniform in [0, 1].
DRAWS = {
    aten.rand.default: ([COUNT], lambda x: x),
    aten.randn.default: ([COUNT], torch.special.ndtr),
    aten.randperm.default: (COUNT, lambda x: x / COUNT),
}
EMPTIES = {
    aten.empty.memory_format: ([2, 3],),
    aten.empty_strided.default: ([2, 3], [1, 2]),
    aten.empty_permuted.default: ([2, 3], [1, 0]),
    aten.empty_like.default: (WHOLE.t(),),
    aten.new_empty.default: (WHOLE, [2, 3]),
    aten.new_empty_strided.default: (WHOLE, [2, 3], [1, 2]),
}


@pytest.mark.parametrize("target", DRAWS, ids=str)
def test_a_draw_has_its_law(target, device):
    size, distribution = DRAWS[target]
    got = exactly(lambda: target(size, device=device))().cpu()
    assert got.dtype == target(size).dtype and not left()
    # Kolmogorov's statistic passes this bound once in a million samples.
    uniform = distribution(got)
    assert (uniform.sort().values - torch.arange(COUNT) / COUNT).abs().max() < 2.7 / COUNT**0.5
    assert abs(torch.corrcoef(torch.stack([uniform[1:], uniform[:-1]]))[0, 1]) < 5 / COUNT**0.5


def test_dropout_scales_what_its_mask_keeps(device):
    x = torch.randn(COUNT, device=device, requires_grad=True)
    y, mask = exactly(lambda x: aten.native_dropout.default(x, 0.2, True))(x)
    torch.testing.assert_close((y, *torch.autograd.grad(y.sum(), x)), (x * mask / 0.8, mask / 0.8))
    assert mask.float().mean().item() == pytest.approx(0.8, abs=0.03) and not left()


@pytest.mark.parametrize("target", EMPTIES, ids=str)
def test_an_empty_tensor_is_zeros_with_eagers_strides(target, device):
    arguments = EMPTIES[target]

    def function():
        return target(*arguments, device=device)

    torch.testing.assert_close(exactly(function)(), function().zero_(), check_stride=True)
    assert not left()


def test_a_literal_tensor_is_taken(device):
    got = exactly(lambda x: x + torch.tensor([1.0, 2.0], device=device))(torch.ones(2, device=device))
    assert got.tolist() == [2, 3] and "aten.lift_fresh_copy" in taken()


def test_writes_to_an_out_argument(device):
    x, y, out = (torch.randn(3, 4, device=device) for _ in range(3))
    exactly(lambda: aten.atan2.out(x, y, out=out))()
    torch.testing.assert_close(out, x.atan2(y))
    assert not left()


# Nothing is missing

TESTED_APART = {*DRAWS, *EMPTIES, aten.native_dropout.default, aten.atan2.out}


def core_operators():
    names = [name.removeprefix("aten::") for name in torch._C._dispatch_get_all_op_names() if name.startswith("aten::")]
    return {target for target in overloads(" ".join(names)) if torch.Tag.core in target.tags}


def section(heading):
    return MANUAL.split(f"\n## {heading}\n")[1].split("\n## ")[0]


def test_every_core_operator_is_tested_or_listed():
    text, core = section("Core ATen"), core_operators()
    rows = re.findall(r"^\| (`.+?`) \| \w.* \|$", text, re.MULTILINE)
    listed = set(overloads(" ".join(re.findall("`(.+?)`", " ".join(rows)))))
    tested = TESTED_APART | {call.target for family in FAMILIES.values() for call in family}
    tested |= {target for name in FAMILIES for target in rules_reached_by(name, "cpu") if "backward" in str(target)}
    assert core - tested == listed
    assert f"{len(core - listed)} of the {len(core)}" in text


def test_every_rule_that_random_calls_miss_is_reached():
    reached = {target for name in FAMILIES for target in rules_reached_by(name, "cpu")}
    # The tests of draws and of literals run these two.
    assert RULES.keys() - {*DRAWN_RULES, *EMPTIES, *reached} == {*overloads("norn::draw lift_fresh_copy")}


def test_the_manuals_sample_adds_an_operation(capsys):
    ((sample, shown),) = re.findall(r"```python\n(.*?)```\s*```text\n(.*?)```", MANUAL, re.DOTALL)
    with mock.patch.dict(RULES):
        exec(sample, {"__name__": __name__})
    assert capsys.readouterr().out == shown


# What is left

SLOWER = {
    "aten.max_pool2d_with_indices": lambda x: F.max_pool2d(x, 2),
    "aten.convolution": lambda x: F.conv2d(x, x),
    "aten.sort": lambda x: x.sort().values,
    "aten.median": lambda x: x.median(),
    "aten.scatter_reduce": lambda x: x.scatter_reduce(0, (x > 0).long(), x, "prod"),
    "aten._native_batch_norm_legit": lambda x: F.batch_norm(x.permute(0, 3, 1, 2), None, None, training=True),
}


@pytest.mark.parametrize("name", SLOWER)
def test_the_default_mode_leaves_what_pytorch_does_better(name):
    with interpreted():
        got = torch.compile(SLOWER[name], backend="norn", fullgraph=True)(IMAGE.detach())
    assert torch.equal(got, SLOWER[name](IMAGE)) and list(left()) == [name]


def test_exact_mode_leaves_what_only_moves_data():
    assert torch.equal(exactly(lambda x: x.nonzero())(MASK), MASK.nonzero())
    assert "aten.nonzero" in left()


def test_exact_mode_refuses_a_fourier_transform_by_name():
    with pytest.raises(Exception, match=r"(?s)does not take.*aten\._fft_r2c.*aten\._fft_c2r"):
        exactly(lambda x: torch.fft.irfft(torch.fft.rfft(x)))(X.detach())


# Bad indices

# Each takes a 3 x 3 matrix and two indices.
INDEXING = {
    "embedding": lambda x, i: F.embedding(i, x),
    "_embedding_bag_forward_only": lambda x, i: F.embedding_bag(i, x, i.new_zeros(1)),
    "index_select": lambda x, i: x.index_select(1, i),
    "index_add": lambda x, i: x.index_add(0, i, x[:2]),
    "index_copy": lambda x, i: x.index_copy(0, i, x[:2]),
    "index_reduce": lambda x, i: x.index_reduce(0, i, x[:2], "amax"),
    "gather": lambda x, i: x.gather(1, i[None]),
    "scatter": lambda x, i: x.scatter(1, i[None], 1.0),
    "scatter_add": lambda x, i: x.scatter_add(1, i[None], x),
    "scatter_reduce": lambda x, i: x.scatter_reduce(1, i[None], x, "mean"),
    "nll_loss_forward": lambda x, i: F.nll_loss(x[:2], i),
    "max_unpool2d": lambda x, i: aten.max_unpool2d(x[None, :1, :2], i[None, None], [1, 3]),
}
# These count a negative index from the end.
WRAPPING = {
    "index": lambda x, i: x[i.flip(0), i],
    "index_put": lambda x, i: x.index_put([i], x[0]),
    "index_fill": lambda x, i: x.index_fill(1, i, 1.0),
    "take": lambda x, i: x[0].take(i),
    "put": lambda x, i: x[0].put(i, x[1, :2]),
}


@pytest.mark.parametrize("name", INDEXING | WRAPPING)
def test_a_bad_index_raises(name):
    """On the CPU alone: a GPU fails an assertion, after which its process can run nothing."""
    function, least = (WRAPPING[name], -3) if name in WRAPPING else (INDEXING[name], 0)
    x, compiled = torch.randn(3, 3), exactly(function)
    for bad in (3, least - 1, 2**32):
        with pytest.raises((IndexError, RuntimeError)):
            function(x, torch.tensor([1, bad]))
        with pytest.raises(IndexError, match=f"aten.{name}: an index is out of range for an axis of size 3"):
            compiled(x, torch.tensor([1, bad]))
    good = torch.tensor([2, least])
    torch.testing.assert_close(compiled(x, good), function(x, good))
    assert f"aten.{name}" in taken()


BAD_VALUES = {
    "ZeroDivisionError": lambda i: 7 // i,
    "the offsets must rise": lambda i: F.embedding_bag(i, torch.ones(4, 2), i),
    "the mask picks more elements": lambda i: i.masked_scatter(i >= 0, i[:2]),
}


@pytest.mark.parametrize("message", BAD_VALUES)
def test_a_bad_value_raises(message):
    with pytest.raises(norn.Error, match=message):
        exactly(BAD_VALUES[message])(torch.tensor([0, 3, 1]))
