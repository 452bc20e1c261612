"""GPU arrays without PyTorch. test_package.py runs this on the stand-in driver, where work waits to be asked for."""

import ctypes
import os

import norn
import numpy as np
import pytest
from producer import Producer, Versioned, live

DRIVER = ctypes.CDLL(os.environ["NORN_CUDA_DRIVER"])
ADD_TO = "dim n\ninput a: f32[n]\ninput b: f32[n]\nupdate a = a + b"
capsule_pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


def counter(name):
    """By its place in tests/cuda_sim/control.h."""
    counters = (ctypes.c_uint64 * 64)()
    DRIVER.norn_sim_read_counters(counters)
    return counters[{"launches": 0, "live_allocations": 10}[name]]


def ramp(count, device="cuda"):
    return norn.Program("dim n\ny = iota(n, f32)\noutput y", device)(count)[0]


def described(capsule):
    return Versioned.from_address(capsule_pointer(capsule, b"dltensor_versioned")).tensor


@pytest.mark.parametrize("gpu", [0, 1])
def test_a_result_is_finished_and_is_an_input_to_the_next_call(gpu):
    launches = counter("launches")
    a, b = ramp(4, f"cuda:{gpu}"), ramp(4, f"cuda:{gpu}")
    assert counter("launches") == launches + 2 and a.__dlpack_device__() == (2, gpu)
    norn.Program(ADD_TO, f"cuda:{gpu}")(a, b)
    assert counter("launches") == launches + 3
    assert np.asarray(a).tolist() == np.from_dlpack(a, device="cpu").tolist() == [0, 2, 4, 6]
    with pytest.raises(norn.Error, match=f"'a' must have device cuda:{1 - gpu}, but has cuda:{gpu}"):
        norn.Program(ADD_TO, f"cuda:{1 - gpu}")(a, b)


def test_a_results_memory_lasts_as_long_as_it_or_a_capsule():
    program = norn.Program("y = cast(iota(6, f32), bf16)\noutput y", "cuda")
    program()
    before = counter("live_allocations")
    (y,) = program()
    assert np.asarray(y).dtype.name == "bfloat16" and np.asarray(y).tolist() == [*range(6)]
    versioned, legacy = y.__dlpack__(stream=7, max_version=(1, 0)), y.__dlpack__()
    tensor = described(versioned)
    assert ([*tensor.device], [*tensor.type], tensor.shape[: tensor.ndim]) == ([2, 0], [4, 16], [6])
    del y, versioned
    assert capsule_pointer(legacy, b"dltensor") and counter("live_allocations") == before + 1
    del legacy
    assert counter("live_allocations") == before


@pytest.mark.parametrize("kind", [2, 13])
@pytest.mark.parametrize("version", [None, (1, 0)])
def test_a_producer_is_told_of_the_legacy_default_stream(kind, version):
    a, capsule = ramp(3), ramp(4).__dlpack__(max_version=(1, 0))
    b = Producer(described(capsule).data, [3], [-1], offset=12, device=(kind, 0), version=version)
    norn.Program(ADD_TO, "cuda")(a, b)
    assert np.asarray(a).tolist() == [3, 3, 3] and b.streams == [1] and not live


def test_an_unaligned_input_is_refused():
    capsule, a = ramp(3).__dlpack__(max_version=(1, 0)), ramp(2)
    b = Producer(described(capsule).data, [2], offset=1, device=(2, 0))
    with pytest.raises(norn.Error, match="the address of input 'b' is no multiple of its 4-byte elements"):
        norn.Program(ADD_TO, "cuda")(a, b)
    assert np.asarray(a).tolist() == [0, 1]


def test_an_empty_result_has_a_capsule_too():
    empty = ramp(0)
    assert norn.Program(ADD_TO, "cuda")(empty, ramp(0)) == () and np.asarray(empty).shape == (0,)


def test_a_failure_of_the_driver_is_an_error_of_its_kind():
    DRIVER.norn_sim_fail_call(b"cuMemAlloc", 1, 2)
    for count, device, kind in ((4, "cuda", "memory"), (4, "cuda:2", "device")):
        with pytest.raises(norn.Error, match="failed") as caught:
            ramp(count, device)
        assert caught.value.kind == kind
