"""Writes the Python function that calls one region. It is straight-line code, because it runs at every step."""

import ctypes
import functools
import struct
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
from torch._C._dynamo import guards

from ._library import Argument, DLTensor, Error
from ._program import Program

_TENSOR_WORDS = ctypes.sizeof(DLTensor) // 8


def _allocator(device: torch.device) -> Callable[..., torch.Tensor]:
    """Takes sizes, strides and a type. The first two skip PyTorch's dispatcher, but can name no device."""
    if device.type == "cpu":
        return guards._empty_strided_cpu
    if torch.cuda.device_count() == 1:
        return guards._empty_strided_cuda
    return lambda sizes, strides, dtype: torch.empty_strided(sizes, strides, dtype=dtype, device=device)


def launcher(
    program: Program,
    names: Sequence[str],
    layouts: Sequence[tuple[Sequence[str], Sequence[str]]],
    constants: Mapping[str, int],
) -> Callable[..., tuple[torch.Tensor, ...]]:
    """A function of the parameters and dims in `names`. `layouts` has formulas for each output's sizes and strides.

    The graph's guards vouch for each input's type and device; Norn checks the sizes.
    """
    for entry in (*program.parameters, *program.outputs):
        if entry.kind == "tensor" and entry.device != program.device:
            raise Error(f"'{entry.name}' was planned on {entry.device}, not on {program.device}:\n{program.text}")
    lines = [f"{name} = {value}" for name, value in constants.items()]
    tensors, extents, numbers = [], [], []
    for index, entry in enumerate(program.parameters):
        if entry.kind == "tensor":
            tensors.append(entry.name)
            extents += [f"*{entry.name}.shape", f"*{entry.name}.stride()"] if entry.shape else []
        else:
            pack, kind = ("pack_float", "float") if entry.dtype.is_floating_point else ("pack_int", "int")
            offset = index * ctypes.sizeof(Argument) + Argument.value.offset
            numbers.append(f"{pack}(frame.arguments, {offset}, {kind}({entry.name}))")
    outputs = [f"out{index}" for index in range(len(layouts))]
    for index, (sizes, strides) in enumerate(layouts):
        lines.append(f"out{index} = empty({_tuple(sizes)}, {_tuple(strides)}, dtypes[{index}])")
        extents += [*sizes, *strides]

    lines += ["try:", "    frame = frames.pop()", "except IndexError:", "    frame = program._new_frame()"]
    lines += ["words = frame.tensor_words", *numbers, f"pack_extents(frame.extents, 0, {', '.join(extents)})"]
    lines += [f"words[{index * _TENSOR_WORDS}] = {name}.data_ptr()" for index, name in enumerate(tensors + outputs)]
    on_cpu = program.device.type == "cpu"
    lines.append("frame.options.threads = threads()" if on_cpu else "frame.options.stream = stream()")
    lines += ["status = frame.run()", "if status or frame.temporaries:", "    frame.finish(status)"]
    lines += ["frames.append(frame)", f"return {_tuple(outputs)}"]

    extent_count = sum(2 * len(entry.shape) for entry in (*program.parameters, *program.outputs))
    scope: dict[str, Any] = {
        "__name__": __name__,
        "program": program,
        "frames": [],
        "dtypes": [entry.dtype for entry in program.outputs],
        "empty": _allocator(program.device),
        "pack_extents": struct.Struct(f"{extent_count}q").pack_into,
        "pack_float": struct.Struct("d").pack_into,
        "pack_int": struct.Struct("q").pack_into,
        "threads": torch.get_num_threads,
        "stream": None if on_cpu else functools.partial(torch._C._cuda_getCurrentRawStream, program.device.index),
    }
    exec(compile("\n    ".join([f"def fusion({', '.join(names)}):", *lines]), "<norn fusion>", "exec"), scope)
    function: Callable[..., tuple[torch.Tensor, ...]] = scope["fusion"]
    return function


def _tuple(items: Sequence[str]) -> str:
    return f"({''.join(item + ', ' for item in items)})"
