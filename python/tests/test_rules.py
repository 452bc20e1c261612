"""Common operations together against eager PyTorch, and the cases that random calls would rarely find."""

import json
from operator import getitem

import pytest
import torch
import torch.nn.functional as F
from norn._lower import Lowering
from support import left
from torch._subclasses import FakeTensorMode
from torch.fx.experimental.proxy_tensor import make_fx
from torch.fx.experimental.symbolic_shapes import ShapeEnv

UNARY = "neg abs floor ceil round trunc exp exp2 expm1 sin cos tanh sigmoid erf erfc relu sign isnan isinf".split()
POSITIVE = "reciprocal sqrt rsqrt log log2 log1p erfinv".split()


def elementwise(x, y):
    unit = x.sigmoid()
    return [
        *(getattr(torch, name)(x) for name in UNARY),
        *(getattr(torch, name)(unit) for name in POSITIVE),
        *(unit**power for power in (1, 2, 3.0, 0.5, -0.5, -1, -2, 1.7, y)),
        *(2**x, 1 - x, x.add(y, alpha=-2), x.sub(y, alpha=3), x / (unit + 1), x.atan2(y), x.maximum(y), x.minimum(y)),
        *(x.clamp(-0.5, 0.5), x.clamp(max=y), x.clamp_min(0.1), x.clamp_max(0.1), F.hardtanh(x), x.lerp(y, 0.7)),
        *(x.addcmul(x, y, value=2), x.addcdiv(y, unit + 1), F.leaky_relu(x, 0.2), F.silu(x), x.double() + y),
        *(F.gelu(x), F.gelu(x, approximate="tanh"), x.masked_fill(y < 0, -torch.inf), torch.where(x >= y, x, 0.5)),
    ]


def integers(x, y):
    i, j = (x * 50).int(), (y * 50).long()
    return [
        *(i + j, i * 3, i / 7, i**2, i & 6, i | j, i ^ j, ~i, i.byte() + 200, i.abs() ** 0.5, i.sum(), i.bool()),
        *((i > 0) & (j <= 3), (i != j).logical_or(y), i.logical_and(j).logical_not(), (i == 0.0).any(1), (j < 9).all()),
        *(torch.arange(3, 21, 3, device=x.device) * j, torch.full_like(i, 4) + j.new_ones(()), (i > 0).sum(0)),
        x.half() * 0 + 0.1 == 0.1,
    ]


def views(x, y):
    z = x * y
    return [
        *(z.permute(2, 0, 1) + 1, z[1, ::2, -4:] * 2, z[:, -1].t().exp(), z[:, 1:9, None].squeeze(2).flip(0, 2)),
        *(z.view(8, 6).sum(0).expand(2, 6) - 1, torch.cat([z, x[:, :1].double()], 1), F.pad(z, (1, 2, 0, 1), value=3)),
        z.transpose(0, 1).contiguous(),
    ]


def layers(x, y):
    target = torch.tensor([1, -100, 0, 5, 2, 2, 3, 4], device=x.device)
    return [
        *(x.sum(), x.sum((0, 2), keepdim=True), x.mean(-1), x.mean(dtype=torch.float64), x.amax(1), x.amin((0, 1))),
        *(x.max(), x.detach().prod(1), x.var(-1), x.var(correction=0), x.logsumexp(1), x.sum().sum()),
        *(x.softmax(1), x.log_softmax(-1), F.layer_norm(x, [6], y, y + 1), F.layer_norm(x, [4, 6])),
        *(F.layer_norm(y, [6], y), F.rms_norm(x, [6], y), torch.ops.aten._safe_softmax(x, 0)),
        *(F.cross_entropy(x.view(8, 6), target, reduction=how) for how in ("none", "mean", "sum")),
    ]


CASES = [(case, torch.float32) for case in (elementwise, integers, views, layers)] + [(layers, torch.bfloat16)]


@pytest.mark.parametrize(("function", "dtype"), CASES)
def test_matches_eager(function, dtype, device):
    inputs = [torch.randn(shape, dtype=dtype, device=device, requires_grad=True) for shape in ([2, 4, 6], [6])]
    got = torch.compile(function, backend="norn", fullgraph=True)(*inputs)
    expected = function(*inputs)
    tolerance = dict(rtol=1e-4, atol=1e-5) if dtype == torch.float32 else dict(rtol=0.03, atol=0.03)
    torch.testing.assert_close(got, expected, **tolerance)
    assert not left()

    pairs = [(a, b, torch.randn_like(b)) for a, b in zip(got, expected, strict=True) if b.requires_grad]
    if pairs:
        ours, theirs, tangents = zip(*pairs, strict=True)
        for a, b in zip(*(torch.autograd.grad(ys, inputs, tangents) for ys in (ours, theirs)), strict=True):
            torch.testing.assert_close(
                a, b, rtol=tolerance["rtol"], atol=tolerance["atol"] * (5 if a.itemsize == 2 else 10)
            )


PROMOTIONS = {
    "a float fills integers": (lambda x: x.masked_fill(x == 5, 0.0), torch.tensor([5, 1700000001])),
    "alpha scales after promotion": (lambda x: torch.add(torch.ones(1), x, alpha=2), torch.tensor([200]).byte()),
    "integers divide in the default type": (lambda x: x / 3, torch.tensor([100000001])),
    "a compared integer wraps": (lambda x: x == -1, torch.tensor([255]).byte()),
    "a bound does not wrap": (lambda x: x.clamp(-1, 300), torch.tensor([0, 5, 255]).byte()),
    "an integer range truncates its step": (
        lambda x: x + torch.arange(-2, 4, 1.5, dtype=x.dtype),
        torch.tensor(0).int(),
    ),
    "a quotient of halves rounds before it truncates": (
        lambda x: x[:2].div(x[2:], rounding_mode="trunc"),
        torch.tensor([4, 1, 1.3359375, 1]).bfloat16(),
    ),
    "an integer reaches bf16 by way of f32": (lambda x: x.bfloat16(), torch.tensor([2**30 + 2**22 + 1])),
}


@pytest.mark.parametrize("default", [torch.float32, torch.float64])
@pytest.mark.parametrize("name", PROMOTIONS)
def test_promotes_as_pytorch_does(name, default):
    function, x = PROMOTIONS[name]
    torch.set_default_dtype(default)
    try:
        got, expected = torch.compile(function, backend="norn", fullgraph=True)(x), function(x)
    finally:
        torch.set_default_dtype(torch.float32)
    torch.testing.assert_close(got, expected, rtol=0, atol=0)
    assert not left()


def test_the_differences_that_the_manual_notes():
    def function(x, large):
        return x.relu(), x[:1].sum(), (x + 300).byte(), large.var(), x.half().sub(60000).add(1e5)

    got = torch.compile(function, backend="norn")(torch.tensor([-0.0]), torch.tensor([1.5e19, -1.5e19, 0]))
    assert not got[0].signbit() and got[1].signbit()
    assert [result.item() for result in got[2:]] == [255, torch.inf, 40000]


def test_the_differences_that_the_manual_notes_of_exact_mode():
    def function(x):
        return x.topk(2).indices, torch.native_layer_norm(x, [4], None, None, 1e-5)[1]

    indices, mean = torch.compile(function, backend="norn", options={"exact": True})(torch.ones(4).bfloat16())
    assert indices.tolist() == [0, 1] and mean.dtype == torch.float32


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
def test_layer_norm_of_halves_with_f32_weights_keeps_its_statistics_in_f32(dtype):
    x = torch.tensor([64, 64.5, 64.5, 64.5], dtype=dtype) * (16 if dtype == torch.float16 else 1)
    weight = torch.ones(4, requires_grad=True)
    torch.compile(lambda x: F.layer_norm(x, [4], weight), backend="norn")(x).sum().backward()
    torch.testing.assert_close(weight.grad, torch.tensor([-3.0, 1, 1, 1]) / 3**0.5, rtol=1e-3, atol=0)
    assert not left()


def test_gradients_have_eagers_strides():
    x, gradient = torch.randn(3, 4), torch.randn(4, 3).t()
    rows, aten = torch.ones(3, 1), torch.ops.aten

    def function(x, gradient):
        return (
            aten._log_softmax_backward_data(gradient, x, 1, x.dtype),
            aten.native_layer_norm_backward(gradient, x, [4], rows, rows, None, None, [True, False, False])[0],
            aten.native_dropout_backward(gradient, x > 0, 2.0),
        )

    got = torch.compile(function, backend="norn", fullgraph=True)(x, gradient)
    torch.testing.assert_close(got, function(x, gradient), check_stride=True)


@pytest.mark.parametrize("eps", [None, 0.1])
def test_the_rms_norm_that_pytorch_fuses_on_a_gpu(eps):
    x, weight, grad = torch.randn(4, 6, requires_grad=True), torch.randn(6, requires_grad=True), torch.randn(4, 6)
    expected = F.rms_norm(x, [6], weight, eps)

    # On the CPU, PyTorch expands these operations before a back end sees them, so the graph is written out.
    graph, aten = torch.fx.Graph(), torch.ops.aten

    def add(value, target, *arguments):
        node = graph.call_function(target, arguments) if arguments else graph.placeholder(target)
        node.meta["val"] = value
        return node

    a, w, g, column = add(x, "x"), add(weight, "weight"), add(grad, "grad"), torch.empty(4, 1)
    forward = add((x, column), aten._fused_rms_norm.default, a, [6], w, eps)
    y, scale = add(x, getitem, forward, 0), add(column, getitem, forward, 1)
    backward = add((x, weight), aten._fused_rms_norm_backward.default, g, a, [6], scale, w, [True, True])
    graph.output((y, add(x, getitem, backward, 0), add(weight, getitem, backward, 1)))
    lowering = Lowering(graph)
    got = torch.fx.GraphModule({}, lowering.graph)(x, weight, grad)
    torch.testing.assert_close(got, (expected, *torch.autograd.grad(expected, (x, weight), grad)))
    assert not lowering.report("inference").left


def test_a_gpu_graph_is_planned_wholly_on_the_gpu():
    def function(x, seed, host_number):
        mask = torch.ops.norn.keep_mask(seed, 3, x.shape, 0.1)
        rows = torch.arange(x.shape[0], device=x.device) + 1
        sizes = x.new_full([2], x.shape[0]) + 1, x.new_full([], x.shape[0]) + 1, seed.clamp(max=x.shape[0])
        return (x * mask * host_number).softmax(1), rows, x.new_ones(()) * host_number, seed + 1, *sizes

    with FakeTensorMode(shape_env=ShapeEnv()) as mode:
        rows = mode.shape_env.create_unbacked_symint()
        torch._check(rows >= 2)
        inputs = torch.empty(rows, 8, device="cuda"), torch.empty((), dtype=torch.int64, device="cuda"), torch.empty(())
        module = make_fx(function)(*inputs)
    report = Lowering(module.graph).report("inference")
    (fusion,) = report.fusions
    plan = json.loads(fusion.program.explain("json"))
    assert {segment["device"] for segment in plan["segments"]} == {"cuda:0"}
    assert not plan["copies"] and not report.left
