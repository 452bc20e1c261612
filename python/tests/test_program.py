"""Fusions as text, and the package itself."""

import dataclasses
import importlib.metadata
import json
import pickle
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import norn
import pytest
import torch

TEXT = """dim n, k
input x: f32[n]
input count: i64[]
scalar gain: f64
update count = count + 1
y = segment_boundary(x * gain) + 1
z = iota(k) > 1
output y, z"""


def test_runs_on_strided_tensors_and_updates_in_place(device):
    topics = set()
    program = norn.Program(TEXT, device, log=lambda topic, line: topics.add(topic))
    assert [entry.kind for entry in program.parameters] == ["tensor", "tensor", "scalar", "dim"]
    assert [(entry.dtype, entry.shape) for entry in program.outputs] == [(torch.float32, ("n",)), (torch.bool, ("k",))]
    x, count = torch.arange(9.0, device=device)[1::3], torch.tensor(5, device=device)
    y, z = program(x, count, 0.5, 3)
    assert (y.tolist(), z.tolist(), count.item(), count._version) == ([1.5, 3, 4.5], [False, False, True], 6, 1)
    assert program.statistics()["launches"] >= len(json.loads(program.explain("json"))["segments"]) >= 2
    assert program(x[:0], count, -2, 0)[0].shape == (0,)
    assert "recompiles" in topics


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({0: torch.zeros(3, dtype=torch.float64)}, "'x' must have dtype torch.float32"),
        ({0: torch.zeros(3, 1)}, "'x' must have rank 1"),
        ({0: torch.zeros(3, device="meta")}, "'x' must have device cpu"),
        ({0: 1.0}, "'x' takes a tensor"),
        ({2: "big"}, "'gain' takes a number"),
        ({3: 2**64}, "'k' takes a number"),
        ({3: -1}, "k"),
        ({4: 0}, "expected 4 arguments"),
    ],
)
def test_refuses_bad_arguments_and_writes_nothing(change, message):
    arguments = dict(enumerate([torch.zeros(3), torch.tensor(5), 0.5, 3])) | change
    with pytest.raises(norn.Error, match=message) as caught:
        norn.Program(TEXT)(*arguments.values())
    assert caught.value.kind == "argument" and arguments[1] == 5


def test_entries_and_devices_are_pytorchs_and_behave_as_values():
    program = norn.Program(TEXT, torch.device("cuda", 1))
    fields = ("x", "tensor", torch.float32, ("n",), torch.device("cuda", 1), False)
    entry, made = program.parameters[0], norn.Entry(*fields)
    assert program.device == torch.device("cuda", 1) and norn.Program(TEXT, "reference").device == torch.device("cpu")
    assert (entry, hash(entry), repr(entry), dataclasses.astuple(entry)) == (made, hash(made), repr(made), fields)
    assert pickle.loads(pickle.dumps(entry)) == entry != dataclasses.replace(entry, dtype=torch.float64)
    with pytest.raises(dataclasses.FrozenInstanceError):
        entry.dtype = torch.float64
    with pytest.raises(norn.Error, match="the device must be .* but is 'meta'"):
        norn.Program(TEXT, "meta")


def test_loads_what_release_0_1_pickled():
    assert pickle.loads(b"cnorn._program\nGenerator\n(I7\nI4\ntR.").state == (7, 4)
    assert pickle.loads(b"cnorn._frame\nEntry\n.") is norn.Entry


def test_reports_where_text_is_wrong():
    with pytest.raises(norn.Error, match="2:5.*softmax"):
        norn.Program("input x: f32[3]\ny = softmaks(x)\noutput y")


def test_refuses_a_file_in_place_of_text_and_a_log_that_is_no_function():
    for text in "my fusions/pi.norn", Path("pi.norn"), TEXT.encode():
        with pytest.raises(norn.Error, match="read_text"):
            norn.Program(text)
    assert norn.Program("y = iota(2)\noutput y # as in pi.norn").outputs[0].name == "y"
    with pytest.raises(norn.Error, match="log must be a function"):
        norn.Program(TEXT, log=True)


def test_a_failure_of_pytorchs_allocator_comes_back_as_itself():
    program = norn.Program("dim n\ny = sum(segment_boundary(iota(n, f32)))\noutput y")
    with pytest.raises(RuntimeError, match="DefaultCPUAllocator"):
        program(2**50)
    assert program(4)[0] == 6


def test_a_generator_goes_on_from_its_state(device):
    program, generator = norn.Program("y = normal([5])\noutput y", device), norn.Generator(2**64 - 1)
    first = program(generator=generator)[0]
    assert generator.state == (2**64 - 1, 4)
    resumed = pickle.loads(pickle.dumps(generator))
    second = program(generator=generator)[0]
    assert torch.equal(program(generator=resumed)[0], second) and not torch.equal(first, second)
    with pytest.raises(norn.Error, match="needs a generator"):
        program()


def test_parallel_runs_start_no_thread_beside_pytorchs():
    program = norn.Program("dim n\ninput x: f32[n]\ny = exp(x)\noutput y")
    x = torch.randn(1 << 21)
    expected = x.exp()
    threads = set(Path("/proc/self/task").iterdir())
    torch.testing.assert_close(program(x)[0], expected)
    assert set(Path("/proc/self/task").iterdir()) <= threads
    assert norn._torch._gomp_parallel()


def test_runs_on_the_current_stream_and_in_a_cuda_graph_without_waiting():
    if not torch.cuda.is_available():
        pytest.skip("PyTorch sees no GPU")
    function = torch.compile(lambda x: torch.nn.functional.dropout(x, 0.5).sum(0), backend="norn")
    x, graph = torch.ones(4096, 64, device="cuda"), torch.cuda.CUDAGraph()
    function(x)
    with torch.cuda.graph(graph):
        y = function(x)
    results = []
    for _ in range(2):
        graph.replay()
        results.append(y.clone())
    assert not torch.equal(*results)
    assert all(result.mean().item() == pytest.approx(4096, rel=0.02) for result in results)


def test_the_package_has_the_librarys_version_and_says_when_that_is_missing(monkeypatch):
    assert importlib.metadata.version("norn") == norn.version()
    monkeypatch.setenv("NORN_LIBRARY", "/nowhere/libnorn.so")
    with pytest.raises(OSError, match="set NORN_LIBRARY"):
        norn._library.library.__wrapped__()


@pytest.mark.parametrize("narrow", [torch.float8_e4m3fn, torch.float8_e5m2])
@pytest.mark.parametrize("wide", [torch.float16, torch.bfloat16])
def test_casts_every_half_to_eight_bits_as_pytorch_does(device, wide, narrow):
    names = {torch.float16: "f16", torch.bfloat16: "bf16", torch.float8_e4m3fn: "f8e4m3", torch.float8_e5m2: "f8e5m2"}
    text = "dim n\ninput x: {}[n]\ny = cast(x, {})\noutput y"
    x = torch.arange(-(2**15), 2**15, dtype=torch.int16).view(wide)
    (y,) = norn.Program(text.format(names[wide], names[narrow]), device)(x.to(device))
    (back,) = norn.Program(text.format(names[narrow], "f32"), device)(y)
    is_number = ~x.isnan()
    assert y.dtype == narrow
    assert torch.equal(y.cpu().view(torch.uint8)[is_number], x.to(narrow).view(torch.uint8)[is_number])
    torch.testing.assert_close(back.cpu(), x.to(narrow).float(), rtol=0, atol=0, equal_nan=True)


def test_large_temporaries_are_kept_for_the_next_call_and_shared_by_no_two():
    program = norn.Program("dim n\nscalar k: i64\ny = sum(segment_boundary(iota(n, i64) + k))\noutput y")
    count = 5_000_000
    program(0, count)
    with torch.profiler.profile(profile_memory=True) as profile:
        program(0, count - 1)
    assert sum(max(event.self_cpu_memory_usage, 0) for event in profile.events()) < count
    with ThreadPoolExecutor(3) as pool:
        sums = pool.map(lambda k: program(k, count + k)[0].item(), range(9))
    assert list(sums) == [(count + k) * (count + k - 1) // 2 + k * (count + k) for k in range(9)]
