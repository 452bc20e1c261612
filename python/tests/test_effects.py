"""Streams and memory pools inside a compiled function. Graphs for a GPU are lowered on fake tensors."""

import norn
import pytest
import torch
import torch._dynamo.variables.memory  # noqa: F401  (defines mempool::begin)
from norn._lower import Lowering
from torch._functorch._aot_autograd.streams import wrap_all_sync_nodes_with_control_deps
from torch._subclasses import FakeTensorMode
from torch.fx.experimental.proxy_tensor import make_fx


def trace(function):
    with FakeTensorMode():
        return make_fx(function)(torch.empty(4, 4, device="cuda"))


def calls(module):
    """What the lowered graph calls, in order. A fusion appears as its operations."""
    lowering = Lowering(module.graph)
    fusions = iter(lowering.report("inference").fusions)
    names = [node.target.__name__ for node in lowering.graph.nodes if node.op == "call_function"]
    names = [" ".join(next(fusions).operations) if name == "fusion" else name for name in names if name != "getitem"]
    return [name.replace("aten.", "").removesuffix(".default") for name in names]


def test_nothing_moves_into_or_out_of_a_memory_pool():
    def function(x):
        before, early = x.exp(), torch.ones(4, device="cuda")
        torch.ops.mempool.begin(0, 1)
        inside, constant = before.sin(), torch.zeros(4, device="cuda")
        torch.ops.mempool.end(0, 1)
        return before, inside, inside.cos(), early, constant

    assert calls(trace(function)) == ["exp", "ones", "begin", "sin", "zeros", "end", "cos"]


@pytest.mark.parametrize("wrapped", [False, True])
def test_nothing_moves_past_a_wait_for_another_stream(wrapped):
    def function(x):
        y = x.exp()
        torch.ops.streams.record_event(1, 0)
        torch.ops.streams.wait_event(2, 0)
        return y, x.sin()

    module = trace(function)
    if wrapped:
        wrap_all_sync_nodes_with_control_deps(module)
    first, *waits, last = calls(module)
    assert (first, len(waits), last) == ("exp", 2, "sin")


def test_a_graph_that_runs_on_another_stream_is_refused():
    module = trace(lambda x: x.exp().sin())
    (sine,) = module.graph.find_nodes(op="call_function", target=torch.ops.aten.sin.default)
    sine.meta["custom"] = {"stream": 0}
    assert calls(module) == ["exp sin"]
    sine.meta["custom"] = {"stream": 1}
    with pytest.raises(norn.Error, match="runs 'sin' on another stream"):
        calls(module)


def test_pytorch_runs_a_function_that_enters_a_stream_and_norn_says_so(device):
    stream = torch.Stream(device)

    def function(x):
        # The CPU's streams do nothing, so there the test leaves the note that a GPU's stream would.
        with stream if device == "cuda" else torch.fx.traceback.annotate({"stream": 1}):
            return x.sin()

    x = torch.randn(4).to(device)
    with pytest.warns(UserWarning, match="another stream.*without compiling it"):
        got = torch.compile(function, backend="norn")(x)
    stream.synchronize() if device == "cuda" else None
    assert torch.equal(got, x.sin()) and not norn.reports
