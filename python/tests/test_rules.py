"""Each rule against eager PyTorch, forward and backward."""

import json
from operator import getitem

import pytest
import torch
import torch.nn.functional as F
from norn._lower import Lowering
from support import left
from torch._subclasses import FakeTensorMode
from torch.fx.experimental.proxy_tensor import make_fx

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
    assert set(left()) <= {"aten.nll_loss_forward", "aten.lift_fresh_copy"}

    pairs = [(a, b, torch.randn_like(b)) for a, b in zip(got, expected, strict=True) if b.requires_grad]
    if pairs:
        ours, theirs, tangents = zip(*pairs, strict=True)
        for a, b in zip(*(torch.autograd.grad(ys, inputs, tangents) for ys in (ours, theirs)), strict=True):
            torch.testing.assert_close(
                a, b, rtol=tolerance["rtol"], atol=tolerance["atol"] * (5 if a.itemsize == 2 else 10)
            )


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
        return (x * mask * host_number).softmax(1), rows, x.new_ones(()) * host_number, seed + 1

    with FakeTensorMode():
        inputs = torch.empty(4, 8, device="cuda"), torch.empty((), dtype=torch.int64, device="cuda"), torch.empty(())
        module = make_fx(function)(*inputs)
    report = Lowering(module.graph).report("inference")
    (fusion,) = report.fusions
    plan = json.loads(fusion.program.explain("json"))
    assert {segment["device"] for segment in plan["segments"]} == {"cuda:0"}
    assert not plan["copies"] and not report.left
