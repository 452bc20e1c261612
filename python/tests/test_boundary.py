"""What a fusion is given is converted or refused, and never read as what it is not."""

import copy
import gc
import weakref

import norn
import pytest
import torch
import transformers
from norn._launcher import launcher
from safetensors.torch import save
from torch import nn
from torch._subclasses import FakeTensorMode

DOUBLE = "dim n\ninput x: f32[n]\ny = x * 2\noutput y"


class Wrapper(torch.Tensor):
    """Has no memory of its own, so the address of this view of it is 4."""

    def __new__(cls):
        return torch.Tensor._make_wrapper_subclass(cls, [3], strides=[1], storage_offset=1)

    @classmethod
    def __torch_dispatch__(cls, function, types, arguments, keywords=None):
        return NotImplemented


class Tagged(torch.Tensor):
    pass


class Intercepting(torch.Tensor):
    """May have memory of its own, and lets PyTorch do nothing with it."""

    __torch_function__ = torch._C._disabled_torch_function_impl

    @classmethod
    def __torch_dispatch__(cls, function, types, arguments, keywords=None):
        return NotImplemented


@pytest.fixture(params=["program", "launcher"])
def double(request):
    """Has been called with a plain tensor, so that the next call meets the fast check."""
    program = norn.Program(DOUBLE)
    function = program if request.param == "program" else launcher(program, ["x"], [(["3"], ["1"])], {})
    assert function(torch.ones(3))[0].tolist() == [2, 2, 2]
    return function


def unaligned(tensor, offset=1):
    """An equal tensor at `offset` bytes past an aligned address."""
    memory = torch.full([tensor.nbytes + 16], 0xFF, dtype=torch.uint8).untyped_storage()
    result = torch.empty(0, dtype=tensor.dtype).set_(memory[offset : offset + tensor.nbytes], 0, tensor.shape)
    assert result.data_ptr() % tensor.itemsize
    return result.copy_(tensor.detach())


def test_reads_the_value_and_not_the_bytes(double):
    x = torch.arange(3.0)
    negated, zeros = torch.complex(x, x).conj().imag, torch._efficientzerotensor(4)
    with torch.inference_mode():
        inference = x.clone()
    for given in (negated, zeros[:3], zeros[1:], nn.Parameter(x), x.as_subclass(Tagged), inference, unaligned(x)) * 2:
        assert double(given)[0].tolist() == (given.clone() * 2).tolist()


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: torch.ones(3, 1), "'x' must have rank 1"),
        (lambda: torch.ones(()), "'x' must have rank 1"),
        (lambda: torch.ones(3, device="meta"), "'x' must have device cpu"),
        (lambda: torch.ones(3, dtype=torch.complex64), "'x' must have dtype"),
        (lambda: None, "'x' takes a tensor"),
        (Wrapper, "'x' must hold its value in its own memory, but is a Wrapper"),
        (lambda: FakeTensorMode().from_tensor(torch.ones(4)[1:]), "'x' must hold its value"),
        (lambda: torch._to_functional_tensor(torch.ones(3)), "'x' must hold its value"),
        (lambda: torch.nested.nested_tensor([torch.ones(())] * 3), "'x' takes a plain tensor"),
    ],
)
@pytest.mark.filterwarnings("ignore:The PyTorch API of nested tensors")
def test_refuses_what_it_cannot_read(double, make, message):
    with pytest.raises(norn.Error, match=message) as caught:
        double(make())
    assert caught.value.kind == "argument"


def test_a_program_uses_the_own_memory_of_a_class_that_intercepts_operations():
    program = norn.Program("dim n\ninput x: f32[n]\ny = x * 2\nupdate x = x + 1\noutput y")
    for memory in (torch.arange(6.0), unaligned(torch.arange(6.0))):
        x = torch.Tensor._make_subclass(Intercepting, memory[1::2])
        version = x._version
        assert program(x)[0].tolist() == [2, 6, 10]
        assert memory.tolist() == [0, 2, 2, 4, 4, 6] and x._version == version + 1
    assert program(torch.Tensor._make_subclass(Intercepting, torch.ones(0)))[0].tolist() == []
    with pytest.raises(norn.Error, match="'x' must hold its value"):
        program(torch.Tensor._make_wrapper_subclass(Intercepting, [3], strides=[1], storage_offset=1))
    with pytest.raises(norn.Error, match="'x' must hold its value"):
        launcher(norn.Program(DOUBLE), ["x"], [(["3"], ["1"])], {})(x)


def test_refuses_a_batch_of_vmap(double):
    with pytest.raises(norn.Error, match="'x' must hold its value"):
        torch.vmap(double)(torch.ones(2, 3))


def test_a_region_converts_a_type_or_layout_that_was_not_traced_and_refuses_a_size():
    program, x = norn.Program(DOUBLE), torch.arange(3.0)
    region = launcher(program, ["x"], [(["3"], ["1"])], {})
    for given in (x.bfloat16(), x.double(), x.to_sparse()):
        assert region(x)[0].tolist() == region(given)[0].tolist() == [0, 2, 4]
        with pytest.raises(norn.Error, match="'x' must have (dtype|layout)"):
            program(given)
    with pytest.raises(norn.Error, match="must have size 2"):
        region(x[:2])
    fixed = launcher(norn.Program("input x: f32[3]\ny = x * 2\noutput y"), ["x"], [(["3"], ["1"])], {})
    assert fixed(x)[0].tolist() == [0, 2, 4]
    with pytest.raises(norn.Error, match="axis 0 of 'x' has size 2"):
        fixed(x[:2])


def test_an_update_goes_to_no_converted_copy():
    program = norn.Program("input x: f32[3]\nupdate x = x + 1")
    for given in (torch.ones(3)._neg_view(), torch._efficientzerotensor(4)[1:]):
        with pytest.raises(norn.Error, match="'x' must hold its value"):
            program(given)


@pytest.mark.parametrize(
    "norm", [nn.GroupNorm(2, 4), nn.LayerNorm(5), nn.BatchNorm1d(4), nn.InstanceNorm1d(4, affine=True)], ids=type
)
def test_norms_under_autocast_have_eagers_gradients(norm):
    model = nn.Sequential(nn.Conv1d(2, 4, 1, bias=False), copy.deepcopy(norm))
    x, tangent, gradients = torch.randn(3, 2, 5), torch.randn(3, 4, 5), []
    for run in (torch.compile(model, backend="norn"), model):
        with torch.autocast("cpu", torch.bfloat16):
            y = run(x)
        gradients.append(torch.autograd.grad((y * tangent).sum(), [*model.parameters()]))
    torch.testing.assert_close(*gradients, rtol=0.02, atol=0.05)


def test_a_gradient_without_storage_is_zeros():
    x = torch.randn(5, requires_grad=True)
    torch.compile(torch.exp, backend="norn")(x).sgn().sum().backward()
    assert x.grad.tolist() == [0] * 5


@pytest.mark.parametrize(
    "dtype", [torch.bfloat16, torch.float16, torch.float32, torch.float64, torch.int32, torch.int64]
)
def test_unaligned_tensors_and_their_views_give_the_same_bits(dtype):
    function = torch.compile(lambda x, one: ((x.t()[1:, ::2] * one).sum(0), x - 1), backend="norn")
    x, one = (torch.randn(37, 19) * 1000).to(dtype), torch.ones((), dtype=dtype)
    expected = function(x, one)
    for offset in {1, dtype.itemsize // 2, dtype.itemsize - 1}:
        torch.testing.assert_close(function(unaligned(x, offset), unaligned(one)), expected, rtol=0, atol=0)


def test_an_unaligned_weight_is_neither_copied_nor_moved_nor_kept(double):
    buffer = bytearray(13)
    weight = nn.Parameter(torch.frombuffer(buffer, dtype=torch.float32, offset=1))
    address = weight.data_ptr()
    double(weight)
    weight.data.add_(3)
    with torch.profiler.profile(profile_memory=True) as profile:
        (doubled,) = double(weight)
    assert doubled.tolist() == [6, 6, 6]
    assert sum(max(event.self_cpu_memory_usage, 0) for event in profile.events()) == doubled.nbytes
    buffer[1:5] = bytes(4)
    assert double(weight)[0].tolist() == [0, 6, 6] and weight.data_ptr() == address
    storage = weakref.ref(weight.untyped_storage())
    del weight, profile
    gc.collect()
    assert storage() is None


@pytest.mark.parametrize("device", ["cpu", "reference"])
def test_a_program_reads_and_updates_unaligned_inputs(device):
    text = """dim n, k
        input word: f32[n]
        scalar rate: f64
        input step: f32[n]
        update word = word - rate * step
        noise = uniform([k])
        output noise, step"""
    program, step = norn.Program(text, device), torch.arange(3.0)
    memory = unaligned(torch.ones(6), 3)
    noise, same = program(memory[::2], 0.5, unaligned(step), 4, generator=norn.Generator(1))
    assert memory.tolist() == [1, 1, 0.5, 1, 0, 1] and torch.equal(same, step)
    assert torch.equal(noise, program(torch.ones(3), 0.5, step, 4, generator=norn.Generator(1))[0])
    version = memory._version
    program(memory[:3], 0.0, step, 4, generator=norn.Generator(1))
    assert memory._version == version + 1
    with pytest.raises(norn.Error, match="overlap itself"):
        program(memory[:1].expand(3), 0.5, step, 4, generator=norn.Generator(1))
    with pytest.raises(norn.Error, match="axis 0 of 'step'"):
        program(memory[:3], 0.5, unaligned(torch.ones(2)), 4, generator=norn.Generator(1))
    assert memory.tolist() == [1, 1, 0.5, 1, 0, 1]


@pytest.mark.parametrize("flag_offset", [0, 13, 15, 16])
def test_an_unaligned_input_may_share_a_word_with_an_updated_one(flag_offset):
    program = norn.Program("input x: f32[3]\ninput flag: u8[1]\nupdate flag = flag + 1\ny = x * 2\noutput y")
    buffer = bytearray(20)
    x = torch.frombuffer(buffer, dtype=torch.float32, offset=1, count=3).copy_(torch.arange(3.0))
    flag = torch.frombuffer(buffer, dtype=torch.uint8, offset=flag_offset, count=1)
    assert program(x, flag)[0].tolist() == [0, 2, 4]
    assert (x.tolist(), flag.tolist()) == ([0, 1, 2], [1])


def test_two_updates_of_the_same_unaligned_memory_are_refused():
    program = norn.Program("input a: f32[2]\ninput b: f32[2]\nupdate a = a + 1\nupdate b = b + 2")
    memory = unaligned(torch.zeros(4))
    program(memory[:2], memory[2:])
    with pytest.raises(norn.Error, match="'a' is written, but overlaps input 'b'"):
        program(memory[:2], memory[1:3])
    assert memory.tolist() == [1, 1, 2, 2]


def test_a_model_mapped_from_a_file_with_an_odd_header_trains_as_eager_does(tmp_path):
    sizes = dict(vocab_size=50, n_embd=16, n_layer=1, n_head=2, n_positions=8, bos_token_id=0, eos_token_id=0)
    model = transformers.GPT2LMHeadModel(transformers.GPT2Config(tie_word_embeddings=False, **sizes))
    model.config.save_pretrained(tmp_path)
    data = save(model.state_dict(), {"format": "pt"})
    length = int.from_bytes(data[:8], "little")
    header = (length + 1).to_bytes(8, "little") + data[8 : 8 + length] + b" "
    (tmp_path / "model.safetensors").write_bytes(header + data[8 + length :])

    tokens, outcomes = torch.randint(50, (2, 8)), []
    for backend in ("norn", None):
        model = transformers.GPT2LMHeadModel.from_pretrained(tmp_path)
        run = torch.compile(model, backend=backend) if backend else model
        optimiser = torch.optim.SGD(model.parameters(), lr=0.5)
        for _ in range(2):
            optimiser.zero_grad()
            loss = run(tokens, labels=tokens).loss
            loss.backward()
            optimiser.step()
        assert all(weight.data_ptr() % 4 for weight in model.parameters())
        outcomes.append((loss, model.state_dict()))
    torch.testing.assert_close(*outcomes, rtol=1e-4, atol=1e-5)
