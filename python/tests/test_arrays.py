"""Programs on NumPy's arrays, alone and beside PyTorch's tensors."""

import gc
import tracemalloc
import weakref
from concurrent.futures import ThreadPoolExecutor

import ml_dtypes
import norn
import numpy as np
import pytest
import torch

DOUBLE = norn.Program("dim m, n\ninput x: f32[m, n]\ny = x * 2\noutput y")
STEP = norn.Program("dim n\ninput a: f32[n]\ninput b: f32[n]\nupdate a = a + 1\nupdate b = b + a")
ADD_TO = norn.Program("dim n\ninput a: f32[n]\ninput b: f32[n]\nupdate a = a + b\ny = b * 2\noutput y")
SCALE = norn.Program("dim n\nscalar gain: f64\ny = iota(n, f64) * gain\noutput y", results="numpy")


def matrix():
    return np.arange(12, dtype=np.float32).reshape(3, 4)


def unaligned(array):
    moved = np.frombuffer(bytearray(b"." + array.tobytes()), array.dtype, offset=1).reshape(array.shape)
    assert not moved.flags.aligned
    return moved


def records(array, align):
    """`array` is the field "x", after a byte."""
    result = np.zeros(array.shape, np.dtype([("flag", "u1"), ("x", "f4"), ("y", "f4")], align=align))
    result["flag"], result["x"] = 7, array
    return result


LAYOUTS = {
    "plain": lambda x: x,
    "transposed": lambda x: x.T,
    "reversed": lambda x: x[::-1, ::-2],
    "broadcast": lambda x: np.broadcast_to(x[0], (5, 4)),
    "empty": lambda x: x[:0],
    "bytes": lambda x: np.frombuffer(x.tobytes(), np.float32).reshape(3, 4),
    "unaligned": unaligned,
    "unaligned and reversed": lambda x: unaligned(x)[::-1, ::-1],
    "unaligned and empty": lambda x: unaligned(x)[:, :0],
    "field": lambda x: records(x, align=True)["x"],
    "packed field": lambda x: records(x, align=False)["x"],
    "packed and broadcast": lambda x: np.broadcast_to(records(x, align=False)["x"][0], (5, 4)),
    "subclass": lambda x: x.view(np.recarray),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_reads_any_layout_into_a_new_array(layout):
    x = LAYOUTS[layout](matrix())
    (y,) = DOUBLE(x)
    assert type(y) is np.ndarray and y.flags.owndata and y.flags.writeable and y.flags.c_contiguous
    np.testing.assert_array_equal(y, np.asarray(x) * np.float32(2), strict=True)


@pytest.mark.parametrize(
    ("name", "dtype"),
    [
        ("bool", np.bool_),
        *((f"{kind}{8 * size}", f"{kind}{size}") for kind in "iu" for size in (1, 2, 4, 8)),
        *((f"f{8 * size}", f"f{size}") for size in (2, 4, 8)),
        ("bf16", ml_dtypes.bfloat16),
        ("f8e4m3", ml_dtypes.float8_e4m3fn),
        ("f8e5m2", ml_dtypes.float8_e5m2),
    ],
)
def test_takes_and_gives_every_type(name, dtype):
    text = f"input x: {name}[3]\ninput w: f32[3]\nwide = cast(x, f32)\nnarrow = cast(w, {name})\noutput wide, narrow"
    w = np.float32([0, 1, 6])
    wide, narrow = norn.Program(text, "reference")(w.astype(dtype), w)
    assert wide.tolist() == w.astype(dtype).astype(np.float32).tolist()
    assert narrow.dtype == dtype and narrow.tobytes() == w.astype(dtype).tobytes()


def test_reads_and_updates_a_mapped_file_in_place(tmp_path):
    path, count = tmp_path / "weights", 1 << 18
    path.write_bytes(b"." + np.ones(count, np.float32).tobytes())
    total, mapped = np.zeros(count, np.float32), np.memmap(path, np.float32, "r", offset=1)
    ADD_TO(total, mapped)
    tracemalloc.start()
    (doubled,) = ADD_TO(total, mapped)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert (total == 2).all() and peak < 1.5 * doubled.nbytes
    with pytest.raises(norn.Error, match="'a' is updated, but is read-only"):
        ADD_TO(mapped, total)
    ADD_TO(np.memmap(path, np.float32, "r+", offset=1), total)
    assert path.read_bytes() == b"." + np.full(count, 3, np.float32).tobytes()


@pytest.mark.parametrize("align", [True, False])
def test_updates_two_fields_of_the_same_records(align):
    table = records(np.arange(3), align)
    STEP(table["x"][::-1], table["y"][::-1])
    expected = np.zeros(3, np.float32)
    STEP(np.arange(3, dtype=np.float32), expected)
    assert table.tolist() == [(7, x + 1, y) for x, y in enumerate(expected)] and expected.any()


def test_an_unaligned_input_may_share_a_word_with_an_updated_one():
    program = norn.Program("input x: f32[3]\ninput flag: u8[1]\nupdate flag = flag + 1\ny = x * 2\noutput y")
    memory = np.zeros(16, np.uint8)
    memory[1:13].view(np.float32)[:] = [0, 1, 2]
    assert program(memory[1:13].view(np.float32), memory[13:14])[0].tolist() == [0, 2, 4] and memory[13] == 1


@pytest.mark.parametrize("place", [lambda x: x, unaligned, lambda x: records(x, align=False)["x"]])
def test_refuses_to_update_memory_that_is_shared(place):
    memory = place(np.zeros(4, np.float32))
    repeated = np.lib.stride_tricks.as_strided(memory, [2], [0])
    for program in (STEP, ADD_TO):
        for arguments in ((memory[:2], memory[1:3]), (repeated, memory[2:])):
            with pytest.raises(norn.Error, match="'a'"):
                program(*arguments)
    assert not memory.any()


@pytest.mark.parametrize(
    ("given", "message"),
    [
        (np.frombuffer(bytes(12), np.float32), "is updated, but is read-only"),
        (np.broadcast_to(np.float32(1), 3), "is updated, but is read-only"),
        (np.zeros(3), "must have dtype float32, but has float64"),
        (np.zeros(3, object), "must have dtype float32, but has object"),
        (np.zeros(3, [("x", "f4")]), "must have dtype float32, but has void32"),
        (np.zeros(3, ">f4"), r"has its bytes swapped \(>f4\)"),
        (np.zeros((3, 1), np.float32), "must have rank 1, but has 2"),
        (np.zeros(2, np.float32), "has size 2"),
        (np.ma.zeros(3, np.float32), "is a masked array"),
        ([0.0, 0.0, 0.0], "takes a tensor, but got list; make a NumPy array of float32"),
    ],
)
def test_refuses_an_input_by_name_and_writes_nothing(given, message):
    for a in (np.zeros(3, np.float32), unaligned(np.zeros(3, np.float32))):
        with pytest.raises(norn.Error, match=f"'b' {message}") as caught:
            STEP(a, given)
        assert caught.value.kind == "argument" and not a.any()


def test_refuses_an_array_for_an_input_on_a_gpu():
    with pytest.raises(norn.Error, match="'x' must have device cuda:0, but has cpu"):
        norn.Program(DOUBLE.text, "cuda:0")(matrix())


def test_an_input_of_rank_zero_takes_an_array_or_a_scalar_which_is_read_only():
    program = norn.Program("input count: i64[]\ninput step: i64[]\nupdate count = count + step\ny = -step\noutput y")
    count = np.array(5)
    (y,) = program(count, np.int64(2))
    assert (count, type(y), y.shape, y) == (7, np.ndarray, (), -2)
    with pytest.raises(norn.Error, match="'count' is updated, but is read-only"):
        program(np.int64(5), count)


@pytest.mark.parametrize("gain", [np.float32(1), np.float64(1), np.True_, np.array(1.0), ml_dtypes.bfloat16(1)])
def test_scalars_and_dims_take_numpys_numbers(gain):
    for count in (np.int8(3), np.uint64(3), np.array(3)):
        assert SCALE(gain, count)[0].tolist() == [0, 1, 2]


@pytest.mark.parametrize("gain", [np.ones(1), np.complex64(1), np.ma.masked, np.timedelta64(1, "ns"), np.str_("1")])
def test_a_scalar_refuses_what_is_no_real_number(gain):
    with pytest.raises(norn.Error, match="'gain' takes a number"):
        SCALE(gain, 3)


def test_refuses_numpys_generator():
    with pytest.raises(norn.Error, match="must be a norn.Generator, but is a numpy.random"):
        SCALE(1, 3, generator=np.random.default_rng())


def test_one_tensor_among_arrays_makes_the_results_tensors():
    array, tensor = np.ones(3, np.float32), torch.arange(3.0)
    (y,) = ADD_TO(array, torch._neg_view(tensor))
    assert array.tolist() == [1, 0, -1] and torch.equal(y, tensor * -2)
    (y,) = ADD_TO(tensor, unaligned(array)[::-1])
    assert (tensor.tolist(), tensor._version) == ([-1, 1, 3], 1) and torch.equal(y, torch.tensor([-2.0, 0, 2]))
    with pytest.raises(norn.Error, match="'b' must have dtype torch.float32"):
        ADD_TO(array, tensor.double())
    with pytest.raises(norn.Error, match="'a'"):
        ADD_TO(tensor, tensor.numpy())


def test_the_kind_of_the_results_can_be_fixed_and_does_not_change_their_bits():
    text = "y = normal([5])\noutput y"
    (tensor,), (array,) = (norn.Program(text, results=kind)(generator=norn.Generator(3)) for kind in (None, "numpy"))
    assert (type(tensor), type(array)) == (torch.Tensor, np.ndarray) and tensor.numpy().tobytes() == array.tobytes()
    assert type(norn.Program(DOUBLE.text, results="torch")(matrix())[0]) is torch.Tensor
    assert type(norn.Program(DOUBLE.text, results="numpy")(torch.ones(2, 2))[0]) is np.ndarray
    with pytest.raises(norn.Error, match="results must be 'numpy' or 'torch', but is 'jax'"):
        norn.Program(text, results="jax")


@pytest.mark.parametrize("layout", ["plain", "unaligned", "packed field"])
def test_keeps_no_input_and_no_result(layout):
    x = LAYOUTS[layout](matrix())
    DOUBLE(x)
    gc.disable()
    try:
        references = weakref.ref(x), weakref.ref(DOUBLE(x)[0])
        del x
        assert [reference() for reference in references] == [None, None]
    finally:
        gc.enable()


def test_threads_share_a_program():
    inputs = [np.full((size, 50), size, np.float32) for size in range(2, 200)]
    with ThreadPoolExecutor(4) as pool:
        assert all(np.array_equal(y, x * 2) for x, (y,) in zip(inputs, pool.map(DOUBLE, inputs), strict=True))
