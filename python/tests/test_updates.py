"""Writes to a graph's inputs, which fusions do in place, in both modes."""

import pytest
import torch


@pytest.fixture(params=[False, True], ids=["default", "exact"])
def compiled(request):
    return lambda function: torch.compile(function, backend="norn", fullgraph=True, options={"exact": request.param})


def test_a_gradient_uses_a_buffers_value_from_before_its_update(compiled, device):
    def function(weight, centre):
        loss = (weight - centre).square().sum()
        centre.lerp_(weight.detach(), 0.5)
        return loss

    weight, centre = torch.full([2], 5.0, device=device, requires_grad=True), torch.ones(2, device=device)
    compiled(function)(weight, centre).backward()
    assert (weight.grad.tolist(), centre.tolist()) == ([8, 8], [3, 3])


def test_a_bad_index_stops_the_writes_that_follow_it(compiled):
    total, table = torch.zeros(2), torch.arange(3.0)
    add = compiled(lambda total, indices: total.add_(table[indices] + 1))
    put = compiled(lambda total, indices: total.index_copy_(0, indices, table[1:]))
    for function, indices in ((add, [0, 7]), (put, [0, -1])):
        with pytest.raises(IndexError, match="out of range"):
            function(total, torch.tensor(indices))
        assert total.tolist() == [0, 0]
    add(total, torch.tensor([0, 2]))
    assert total.tolist() == [1, 3]


def test_a_later_call_may_read_the_memory_that_it_updates(compiled, device):
    function, x = compiled(lambda x, y: x.add_(y.flip(0) * 2)), torch.arange(3.0, device=device)
    function(torch.ones(3, device=device), x)
    function(x, x.detach())
    assert x.tolist() == [4, 3, 2]
