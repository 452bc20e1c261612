"""Dropout, regions, views and reports, on small functions."""

import copy
from concurrent.futures import ThreadPoolExecutor

import norn
import pytest
import torch
import torch.nn.functional as F
from support import first_seed, left, masks_of, taken
from torch.utils.checkpoint import checkpoint


def compiled(function, **options):
    return torch.compile(function, backend="norn", fullgraph=True, **options)


def test_dropout_keeps_the_right_share_and_saves_only_its_seed(device):
    function = compiled(lambda x: (F.dropout(x, 0.25), F.dropout(x, 0.25)))
    x = torch.ones(400, 500, device=device, requires_grad=True)
    saved = []
    with torch.autograd.graph.saved_tensors_hooks(lambda t: saved.append(t) or t, lambda t: t):
        a, b = function(x)
    assert [(t.dtype, t.shape) for t in saved] == [(torch.int64, ())]
    assert torch.equal(a.unique().cpu(), torch.tensor([0, 1 / 0.75]))
    assert (a != 0).float().mean().item() == pytest.approx(0.75, abs=0.005)
    assert (a * b != 0).float().mean().item() == pytest.approx(0.75**2, abs=0.005)
    (a + b).sum().backward()
    assert torch.equal(x.grad, a + b)
    assert not torch.equal(function(x)[0], a)


def test_dropout_without_gradients_and_at_its_ends(device):
    def function(x):
        return F.dropout(x.t(), 0.5), *torch.native_dropout(x, 1.0, True), *torch.native_dropout(x, 0.0, True)

    x = torch.randn(5, 7, device=device)
    torch.manual_seed(3)
    half, nothing, none_kept, everything, all_kept = compiled(function)(x)
    with masks_of(first_seed(3, device)):
        assert torch.equal(half, F.dropout(x.t(), 0.5))
    assert not nothing.any() and not none_kept.any() and torch.equal(everything, x) and all_kept.all()


def test_dropout_keeps_eagers_strides(device):
    def function(x):
        return F.dropout(x.t()).t().view(-1), *torch.native_dropout(x.t(), 0.5, True)

    x = torch.ones(4, 6, device=device, requires_grad=True)
    torch.manual_seed(3)
    flat, y, mask = compiled(function)(x)
    assert y.stride() == mask.stride() == (1, 6) and torch.equal(y, 2.0 * mask)
    with masks_of(first_seed(3, device)):
        assert torch.equal(flat, F.dropout(x.t()).t().flatten())
    assert torch.equal(torch.autograd.grad(flat.sum(), x)[0].flatten(), flat)


def test_a_seed_keeps_its_masks():
    torch.manual_seed(7)
    masks = compiled(lambda x: (F.dropout(x) != 0, F.dropout(x.view(4, 4).t(), 0.25) != 0))(torch.ones(16))
    assert ["".join(map(str, mask.flatten().int().tolist())) for mask in masks] == [
        "1101011001101111",
        "1111111101101111",
    ]


@pytest.mark.parametrize("budget", [0.0, 0.01])
@pytest.mark.parametrize("annotated", [False, True], ids=["configured", "annotated"])
def test_nothing_is_drawn_again_to_save_memory(annotated, budget, device):
    def draws(x):
        return F.dropout(x, 0.5), x * torch.rand(1000, device=device), x * torch.randn_like(x)

    def function(x):
        with torch.autograd.graph.region_activation_memory_budget(budget):
            return draws(x)

    x = torch.ones(1000, device=device, requires_grad=True)
    with torch._functorch.config.patch(activation_memory_budget=1.0 if annotated else budget, donated_buffer=False):
        for y in compiled(function if annotated else draws)(x):
            assert torch.equal(torch.autograd.grad(y.sum(), x, retain_graph=True)[0], y)


@pytest.mark.parametrize("inside", [True, False], ids=["inside the graph", "around the graph"])
def test_checkpoint_gives_the_gradient_of_the_masks_drawn(inside, device):
    def block(x):
        return F.dropout(F.gelu(F.dropout(x @ x, 0.3)), 0.3).sin()

    x = torch.randn(6, 6, device=device, requires_grad=True)
    with masks_of(first_seed(5, device)):
        expected = torch.autograd.grad(block(x).sum(), x)
    inner = block if inside else compiled(block)

    def outer(x):
        return checkpoint(inner, x, use_reentrant=False)

    torch.manual_seed(5)
    y = (compiled(outer) if inside else outer)(x)
    torch.manual_seed(6)
    torch.testing.assert_close(torch.autograd.grad(y.sum(), x), expected)


def test_regions_grow_until_an_operation_of_pytorchs_would_close_a_cycle():
    def function(x, w):
        a = x.exp()
        return (a.sort().values + a).tanh(), a.sum(0), w.sort().values.sin()

    x, w = torch.randn(4, 8), torch.randn(8, 8)
    torch.testing.assert_close(compiled(function)(x, w), function(x, w))
    (report,) = norn.reports
    assert [fusion.operations for fusion in report.fusions] == [
        ("aten.exp", "aten.sum"),
        ("aten.add", "aten.tanh", "aten.sin"),
    ]
    assert "2 x aten.sort: Norn would order ties unlike eager" in str(report)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_takes_products_only_where_it_is_faster(dtype, device):
    x = torch.randn(8, 8, dtype=dtype, device=device)
    torch.testing.assert_close(compiled(lambda x: (x @ x).sin())(x), (x @ x).sin())
    assert ("aten.mm" in taken()) == (device == "cpu" and dtype == torch.float32) == ("aten.mm" not in left())


def test_views_stay_views_and_results_keep_their_strides(device):
    def function(x):
        y = x.permute(2, 0, 1).exp()
        return y[1:].transpose(0, 2), y, y[0].t().sort().values, x[1]

    x = torch.randn(3, 4, 5, device=device)
    got, expected = compiled(function)(x), function(x)
    torch.testing.assert_close(got, expected, check_stride=True)
    assert got[0].untyped_storage().data_ptr() == got[1].untyped_storage().data_ptr()
    assert got[3].data_ptr() == x[1].data_ptr()
    (fusion,) = norn.reports[0].fusions
    assert len(fusion.program.outputs) == 1


def test_equal_results_do_not_share_memory():
    x = torch.randn(3)
    results = compiled(lambda x: (x.clone(), x.clone(), x + 0, x * 1))(x)
    assert all(torch.equal(result, x) for result in results)
    assert len({tensor.data_ptr() for tensor in (x, *results)}) == 5


def test_says_what_it_left_and_why():
    def function(x, z):
        return x.sort().values + torch.rand(4), z * 2, x[x > 0] * 2

    x, z = torch.randn(4), torch.randn(4, dtype=torch.complex64)
    with torch._dynamo.config.patch(capture_dynamic_output_shape_ops=True):
        torch.manual_seed(1)
        got = compiled(function)(x, z)
    torch.manual_seed(1)
    torch.testing.assert_close(got, function(x, z))
    assert {(item.operation, item.reason) for item in norn.reports[0].left} >= {
        ("aten.sort", "Norn would order ties unlike eager"),
        ("aten.rand", "it draws from PyTorch's generator"),
        ("aten.mul", "Norn has no torch.complex64"),
        ("aten.mul", "a size is not known when the graph starts"),
    }


def test_takes_a_name_warns_of_a_mode_and_refuses_options():
    x = torch.randn(4)
    torch.testing.assert_close(compiled(lambda x: x.sin(), name="block")(x), x.sin())
    with pytest.warns(UserWarning, match="no mode 'reduce-overhead'"):
        torch.testing.assert_close(compiled(lambda x: x.cos(), mode="reduce-overhead")(x), x.cos())
    assert taken() == ["aten.sin", "aten.cos"]
    with pytest.raises(Exception, match="takes no options.*max_autotune"):
        compiled(torch.sin, options={"max_autotune": True})(x)


@pytest.mark.parametrize(
    "function",
    [
        lambda x, k: x[k:] * 2,
        lambda x, k: (x * 2)[k:] + k,
        lambda x, k: (x * 2)[:k].exp(),
        lambda x, k: (x * 2)[k] + 1,
        lambda x, k: F.pad(x * 2, (k, 1)) + 1,
    ],
)
def test_a_dynamic_integer_may_be_negative(function):
    dynamic = compiled(function)
    for k in (-2, -3, -4, 3, 4):
        x = torch.arange(10.0, requires_grad=True)
        got, expected = dynamic(x, k), function(x, k)
        torch.testing.assert_close(got, expected)
        torch.testing.assert_close(*(torch.autograd.grad(y.sum(), x) for y in (got, expected)))
    assert "aten.mul" not in left()


def test_sizes_and_numbers_stay_dynamic(device):
    def function(x, gain, count):
        return torch.cat([x, x * gain]).softmax(0)[1:].flatten() / x.shape[1] + count

    dynamic = compiled(function, dynamic=True)
    for rows, columns, gain, count in [(3, 5, 0.5, 7), (4, 9, 2.5, 11), (2, 2, -1.5, 3)]:
        x = torch.randn(rows, columns, device=device)
        torch.testing.assert_close(dynamic(x, gain, count), function(x, gain, count))
    assert len(norn.reports) == 1 and not left()


def test_trains_with_mutation_autocast_and_an_optimiser(device):
    model = torch.nn.Sequential(torch.nn.Linear(8, 8), torch.nn.BatchNorm1d(8), torch.nn.ReLU(inplace=True))
    model = model.append(torch.nn.RMSNorm(8)).to(device)
    twin, x = copy.deepcopy(model), torch.randn(16, 8, device=device)
    for own, wrap in ((model, lambda f: torch.compile(f, backend="norn")), (twin, lambda f: f)):
        optimiser = torch.optim.SGD(own.parameters(), lr=0.1, momentum=0.9, foreach=False)
        forward, update = wrap(own), wrap(optimiser.step)
        for _ in range(2):
            optimiser.zero_grad()
            with torch.autocast(device, torch.bfloat16):
                y = forward(x)
            y.float().sin().mean().backward()
            update()
    torch.testing.assert_close(model.state_dict(), twin.state_dict(), rtol=0.02, atol=2e-3)
    assert "aten.relu" in taken()


def test_many_threads_call_one_graph():
    function = compiled(lambda x: (x - x.mean(0)).softmax(1))
    inputs = [torch.randn(300, 700) for _ in range(8)]
    expected = [function(x) for x in inputs]
    with ThreadPoolExecutor(4) as pool:
        assert all(map(torch.equal, pool.map(function, inputs * 4), expected * 4))
