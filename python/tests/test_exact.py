"""Exact mode: what it refuses, its draws, and an optimizer's step."""

import copy

import norn
import pytest
import torch
from conftest import needs_gpu
from support import first_seed, left
from torch.nn import functional
from zoo import EXACT


def exactly(function):
    return torch.compile(function, fullgraph=True, **EXACT)


# Refusals


@pytest.mark.parametrize(
    ("function", "name"),
    [(torch.linalg.cholesky, "linalg_cholesky_ex"), (lambda x: torch.fft.rfft(x).abs(), "_fft_r2c")],
)
def test_a_graph_with_an_operation_that_norn_cannot_take_is_refused_by_name(function, name):
    with pytest.raises(Exception, match=f"(?s)cannot run this graph exactly.*aten.{name}: "):
        exactly(function)(torch.eye(4))
    torch.testing.assert_close(torch.compile(function, backend="norn")(torch.eye(4)), function(torch.eye(4)))


@pytest.mark.parametrize(("options", "message"), [({"exact": 1}, "True or False"), ({"exakt": True}, "exakt")])
def test_a_bad_option_is_named(options, message):
    with pytest.raises(Exception, match=message):
        torch.compile(torch.neg, backend="norn", options=options)(torch.ones(1))


def test_a_bad_token_or_label_raises_and_the_next_call_works():
    def loss(table, tokens, labels):
        return functional.cross_entropy(functional.embedding(tokens, table), labels)

    table, good, run = torch.randn(5, 3), torch.tensor([0, 2]), exactly(loss)
    for tokens, labels in (([0, 5], [0, 2]), ([-1, 2], [0, 2]), ([0, 2], [0, 3])):
        with pytest.raises(IndexError, match="out of range"):
            run(table, torch.tensor(tokens), torch.tensor(labels))
    torch.testing.assert_close(run(table, good, good), loss(table, good, good))


@pytest.mark.parametrize(
    ("work", "name"),
    [
        (lambda x: x.exp(), "exp"),
        (lambda x: x.mul_(3), "mul_"),
        (lambda x: x + 0.1, "add"),
        (lambda x: x.add(x, alpha=3), "add"),
        (lambda x: x.long() / 3, "div"),
        (lambda x: torch.randn(3), "randn"),
        (lambda x: torch.multinomial(x, 1), "multinomial"),
        (lambda x: x.index_put_([torch.tensor([0, 0])], x[:2].clone(), accumulate=True), "index_put_"),
    ],
)
def test_exact_only_refuses_eager_work_before_it_writes(work, name):
    x = torch.ones(3)
    with norn.exact_only(), pytest.raises(norn.Error, match=f"PyTorch would run aten.{name},"):
        work(x)
    assert x.tolist() == [1, 1, 1]


def test_exact_only_lets_pytorch_move_and_compare_and_count():
    x = torch.tensor([1.0, 3.0])
    with norn.exact_only():
        joined = torch.cat([x, exactly(torch.square)(x)]).to(torch.bfloat16)
        assert (joined[1:].clone().argmax() * 2 + (joined > 2).sum()).item() == 6


def test_exact_only_admits_a_shuffling_loader_and_inference_mode():
    loader = torch.utils.data.DataLoader(torch.arange(4.0), batch_size=2, shuffle=True)
    with norn.exact_only(), torch.inference_mode():
        assert sorted(x.item() for batch in loader for x in functional.pad(batch, (1, 0))) == [0, 0, 0, 1, 2, 3]
        with pytest.raises(norn.Error, match="PyTorch would run aten._softmax"):
            torch.ones(2).softmax(0)


def test_exact_only_sees_a_function_that_pytorch_has_stopped_compiling():
    run = torch.compile(lambda x, axes: x.sum(axes), **EXACT)
    with norn.exact_only(), torch._dynamo.config.patch(recompile_limit=1):
        assert run(torch.ones(2), 0) == 2
        with pytest.raises(norn.Error, match="aten.sum"):
            run(torch.ones(2, 2), 0)


@pytest.mark.parametrize("shape", [[5, 8], [2, 5, 8], [2, 1, 2, 5, 8]])
def test_attention_is_taken_at_any_rank(shape):
    def attend(x):
        return functional.scaled_dot_product_attention(x, x.sin(), x.cos(), is_causal=True)

    x = torch.randn(shape, requires_grad=True)
    got, expected = exactly(attend)(x), attend(x)
    torch.testing.assert_close(got, expected)
    torch.testing.assert_close(*(torch.autograd.grad(y.square().sum(), x) for y in (got, expected)))


# Draws


def test_a_graphs_draws_are_those_of_its_seed_in_order(device):
    def draw(weights):
        like = dict(device=weights.device)
        return torch.rand(7, **like), torch.randn(2, 3, **like), torch.multinomial(weights, 4, replacement=True)

    text = "input w: f32[2, 5]\na = uniform([7])\nb = normal([2, 3])\nc = choice(w, 4)\noutput a, b, c"
    weights = torch.rand(2, 5)
    expected = norn.Program(text, "reference")(weights, generator=norn.Generator(int(first_seed(3, "cpu"))))
    torch.manual_seed(3)
    torch.testing.assert_close(exactly(draw)(weights.to(device)), expected, rtol=0, atol=0, check_device=False)


def law(name, *parameters):
    return getattr(torch.distributions, name)(*map(torch.tensor, parameters))


DRAWS = {
    "rand_like": (torch.rand_like, law("Uniform", 0.0, 1.0)),
    "uniform_": (lambda x: x.clone().uniform_(-1, 3), law("Uniform", -1.0, 3.0)),
    "normal": (lambda x: torch.normal(x, 2.0), law("Normal", 1.0, 2.0)),
    "log_normal_": (lambda x: x.clone().log_normal_(0.5, 0.25), law("LogNormal", 0.5, 0.25)),
    "exponential_": (lambda x: x.clone().exponential_(4), law("Exponential", 4.0)),
    "cauchy_": (lambda x: x.clone().cauchy_(1, 2) > 3, law("Bernoulli", 0.25)),
    "gamma": (lambda x: torch._standard_gamma(3 * x), law("Gamma", 3.0, 1.0)),
    "dirichlet": (lambda x: torch._sample_dirichlet(torch.stack([x, 2 * x], -1))[:, 0], law("Beta", 1.0, 2.0)),
    "bernoulli": (lambda x: torch.bernoulli(0.2 * x), law("Bernoulli", 0.2)),
    "geometric_": (lambda x: x.clone().geometric_(0.25) - 1, law("Geometric", 0.25)),
    "poisson": (lambda x: torch.poisson(5 * x), law("Poisson", 5.0)),
    "binomial": (lambda x: torch.binomial(8 * x, 0.25 * x), law("Binomial", 8, 0.25)),
    "randint": (lambda x: torch.randint(2, 6, x.shape) == 2, law("Bernoulli", 0.25)),
    "randint_like": (lambda x: torch.randint_like(x, 4) == 3, law("Bernoulli", 0.25)),
    "multinomial": (lambda x: torch.multinomial(torch.stack([x, 3 * x], -1), 1), law("Bernoulli", 0.75)),
    "dropout": (lambda x: functional.dropout(x, 0.75) / 4, law("Bernoulli", 0.25)),
    "rrelu": (lambda x: functional.rrelu(-x, 0.25, 0.5, training=True), law("Uniform", -0.5, -0.25)),
}


def test_each_draw_has_its_laws_moments_and_repeats_under_a_seed():
    ones, run = torch.ones(40_000), exactly(lambda x: {name: draw(x) for name, (draw, _) in DRAWS.items()})
    torch.manual_seed(1)
    first, second = run(ones), run(ones)
    torch.manual_seed(1)
    torch.testing.assert_close(run(ones), first, rtol=0, atol=0)
    for name, (_, expected) in DRAWS.items():
        values = first[name].float()
        assert abs(values.mean() - expected.mean) < 5 * expected.stddev / len(ones) ** 0.5, name
        assert abs(values.std() / expected.stddev - 1) < 0.04, name
        assert not torch.equal(first[name], second[name]), name
    assert left().keys() <= {"aten.randint"}


def test_draws_without_replacement_repeat_nothing():
    order, chosen = exactly(lambda weights: (torch.randperm(9), torch.multinomial(weights, 3)))(torch.arange(4.0))
    assert sorted(order.tolist()) == [*range(9)] != order.tolist() and sorted(chosen.tolist()) == [1, 2, 3]


@pytest.mark.parametrize("weights", [[0.0, 0.0], [-1.0, 2.0], [float("nan"), 1.0]])
def test_bad_weights_raise(weights):
    with pytest.raises(RuntimeError, match="weights must be finite"):
        exactly(lambda x: torch.multinomial(x, 1))(torch.tensor(weights))


# Optimizers

OPTIMIZERS = {
    "SGD": dict(momentum=0.9, weight_decay=0.01, nesterov=True),
    "Adam": dict(amsgrad=True),
    "AdamW": {},
    "RMSprop": {},
}


def stepped(name, weights, exact, **options):
    """After more steps, each at another rate, than PyTorch would compile a function for."""
    weights = copy.deepcopy(weights)
    optimizer = getattr(torch.optim, name)(weights, lr=torch.tensor(0.1), **OPTIMIZERS[name] | options)
    schedule = torch.optim.lr_scheduler.ExponentialLR(optimizer, 0.9)
    step = norn.exact_only()(torch.compile(optimizer.step, **EXACT)) if exact else optimizer.step
    generator = torch.Generator().manual_seed(0)
    for _ in range(10):
        for weight in weights:
            weight.grad = torch.randn(weight.shape, generator=generator).to(weight.device)
        step()
        schedule.step()
    return weights


@pytest.mark.parametrize("name", OPTIMIZERS)
def test_an_optimizers_step_is_norns_and_close_to_eagers(name, device):
    weights = [torch.randn(shape, device=device, requires_grad=True) for shape in ([4, 5], [3])]
    torch.testing.assert_close(stepped(name, weights, True), stepped(name, weights, False), rtol=1e-4, atol=2e-5)


def test_an_optimizers_operations_on_lists_give_the_same_step():
    weights = [torch.randn(shape, requires_grad=True) for shape in ([4, 5], [3])]
    torch.testing.assert_close(stepped("RMSprop", weights, True, foreach=True), stepped("RMSprop", weights, False))


def test_a_recurrent_layer_is_refused_until_pytorch_is_told_to_compile_it():
    layer, x = torch.nn.LSTM(4, 4), torch.randn(2, 3, 4)
    expected = layer(x)[0]
    with pytest.raises(norn.Error, match="torch.compile has skipped it"), norn.exact_only():
        torch.compile(layer, backend="norn", options={"exact": True})(x)
    torch._dynamo.reset()
    with torch._dynamo.config.patch(allow_rnn=True), torch.backends.mkldnn.flags(enabled=False), norn.exact_only():
        actual = exactly(layer)(x)[0]
    torch.testing.assert_close(actual, expected)


def test_a_fused_optimizer_is_refused():
    with pytest.raises(norn.Error, match="PyTorch would run aten._foreach_add_"):
        stepped("AdamW", [torch.ones(3, requires_grad=True)], True, fused=True)


@needs_gpu
def test_a_gpu_steps_as_the_cpu_does():
    start = torch.randn(100)
    results = [stepped("AdamW", [start.to(device).requires_grad_()], True, foreach=False) for device in ("cpu", "cuda")]
    torch.testing.assert_close(*results, rtol=0, atol=0, check_device=False)
