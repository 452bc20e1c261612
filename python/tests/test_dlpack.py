"""Programs on whatever has `__dlpack__`. on_stand_in.py has the producers on GPUs."""

import norn
import numpy as np
import pytest
from producer import Producer, live

DOUBLE = norn.Program("dim m, n\ninput x: f32[m, n]\ny = x * 2\noutput y")
STEP = norn.Program("input a: f32[3]\ninput b: f32[3]\nupdate a = a + 1\nupdate b = b + 1")


class Wrapper:
    """Hands on NumPy's own capsules."""

    def __init__(self, array):
        self.__dlpack__, self.__dlpack_device__ = array.__dlpack__, array.__dlpack_device__


@pytest.mark.parametrize("version", [None, (1, 0), (1, 9)])
@pytest.mark.parametrize(
    ("shape", "strides", "offset", "expected"),
    [
        ([2, 3], None, 0, [[0, 2, 4], [6, 8, 10]]),
        ([2, 2], None, 8, [[4, 6], [8, 10]]),
        ([2, 2], [-1, -3], 20, [[10, 4], [8, 2]]),
        ([2, 2], [0, 2], 4, [[2, 6], [2, 6]]),
        ([2, 0], None, 0, [[], []]),
    ],
)
@pytest.mark.parametrize("padding", [0, 1])
def test_reads_any_capsule_and_releases_it(version, shape, strides, offset, expected, padding):
    memory = np.frombuffer(bytes(padding) + np.arange(6, dtype=np.float32).tobytes(), np.uint8)
    producer = Producer(memory.ctypes.data, shape, strides, offset=offset + padding, version=version, flags=1)
    (y,) = DOUBLE(producer)
    assert type(y) is np.ndarray and y.tolist() == expected
    assert producer.streams == [None] and not live


def test_pinned_memory_is_the_cpus_and_has_no_stream():
    memory = np.ones(1, np.float32)
    producer = Producer(memory.ctypes.data, [1, 1], device=(3, 0))
    assert DOUBLE(producer)[0].tolist() == [[2]] and producer.streams == [None]


def test_updates_in_place_unless_the_producer_says_read_only():
    a, b = np.zeros(6, np.float32), np.zeros(3, np.float32)
    STEP(Wrapper(a[::-2]), Wrapper(b))
    b.flags.writeable = False
    with pytest.raises(norn.Error, match="'b' is updated, but is read-only"):
        STEP(Wrapper(a[::-2]), Wrapper(b))
    assert (a.tolist(), b.tolist()) == ([0, 1] * 3, [1] * 3)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"flags": 1}, "is updated, but is read-only"),
        ({"flags": 2}, "is updated, but its Producer gave a copy"),
        ({"version": None}, "is updated, but counts as read-only"),
        ({"version": (2, 0)}, "is a Producer that DLPack cannot share: its capsule is of DLPack 2.0"),
        ({"type": (5, 64)}, "must have dtype float32, but has complex64"),
        ({"type": (4, 16)}, "must have dtype float32, but has bfloat16"),
        ({"device": (2, 1)}, "must have device cpu, but has cuda:1"),
        ({"device": (10, 0)}, "must have device cpu, but has DLPack's device type 10"),
        ({"shape": [3, 1]}, "must have rank 1"),
        ({"shape": [2]}, "has size 2"),
    ],
)
def test_refuses_by_name_writes_nothing_and_releases_the_capsules(options, message):
    a, b = np.zeros(3, np.float32), np.zeros(3, np.float32)
    with pytest.raises(norn.Error, match=f"'b' {message}"):
        STEP(Producer(a.ctypes.data, [3]), Producer(b.ctypes.data, **{"shape": [3]} | options))
    assert not a.any() and not b.any() and not live


def test_a_producers_own_refusal_is_given_with_the_inputs_name():
    with pytest.raises(norn.Error, match="'x' is a Wrapper that DLPack cannot share: .*byte order") as caught:
        DOUBLE(Wrapper(np.ones((2, 2), ">f4")))
    assert isinstance(caught.value.__cause__, BufferError)


def test_reads_jaxs_arrays_and_does_not_update_them():
    jnp = pytest.importorskip("jax.numpy")
    program = norn.Program("input x: bf16[3]\nscalar gain: f32\ny = cast(cast(x, f32) * gain, bf16)\noutput y")
    (y,) = program(jnp.arange(3, dtype=jnp.bfloat16), jnp.float32(2))
    assert jnp.asarray(y).dtype == jnp.bfloat16 and y.tolist() == [0, 2, 4]
    zeros = jnp.zeros(3)
    with pytest.raises(norn.Error, match="'b' is updated, but .* read-only"):
        STEP(np.zeros(3, np.float32), zeros)
    assert not zeros.any()
