"""Writes the Python function that calls one region. It is straight-line code, because it runs at every step."""

import ctypes
import functools
import math
import struct
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
from torch._C._dynamo import guards

from ._boundary import Boundary, constant_sizes
from ._checks import BadValue, Check
from ._entry import Entry
from ._library import Argument, DLTensor, Error
from ._pages import LEAST_BYTES_FOR_HUGE_PAGES, in_huge_pages
from ._program import Program

Launcher = Callable[..., tuple[torch.Tensor, ...]]
Layouts = Sequence[tuple[Sequence[str], Sequence[str]]]

_TENSOR_WORDS = ctypes.sizeof(DLTensor) // 8


def launcher(
    program: Program, names: Sequence[str], layouts: Layouts, constants: Mapping[str, int], checks: Sequence[Check] = ()
) -> Launcher:
    """A function of the parameters and dims in `names`.

    `layouts` has formulas for the sizes and strides of each result. The program has one more output for each check.
    """
    for entry in (*program.parameters, *program.outputs):
        if entry.kind == "tensor" and entry.device != program.device:
            raise Error(f"'{entry.name}' was planned on {entry.device}, not on {program.device}:\n{program.text}")
    lines = [f"def fusion({', '.join(names)}):", *_admit(program)]
    lines += [f"{name} = {value}" for name, value in constants.items()]
    lines += _call(program, [*layouts, *[((), ())] * len(checks)])
    for index, check in enumerate(checks):
        lines.append(f"checks[{index}].enforce({', '.join([f'out{len(layouts) + index}', *check.sizes])})")
    lines.append(f"return {_tuple([f'out{index}' for index in range(len(layouts))])}")

    scope: dict[str, Any] = _scope(program) | {"checks": checks}
    exec(compile("\n    ".join(lines), "<norn fusion>", "exec"), scope)
    function: Launcher = scope["fusion"]
    updated = [names.index(entry.name) for entry in program.parameters if entry.updated]
    return _allowing_aliases(function, updated) if updated else function


def _allowing_aliases(function: Launcher, updated: Sequence[int]) -> Launcher:
    """Norn refuses to write to memory that another input shows, and a later call's inputs may share some."""

    @functools.wraps(function)
    def call(*arguments: Any) -> tuple[torch.Tensor, ...]:
        try:
            return function(*arguments)
        except BadValue:
            raise
        except Error:
            written = {arguments[index].untyped_storage().data_ptr() for index in updated}
            read = {
                index: x for index, x in enumerate(arguments) if isinstance(x, torch.Tensor) and index not in updated
            }
            copies = {index: x.clone() for index, x in read.items() if x.untyped_storage().data_ptr() in written}
            if not copies:
                raise
        return function(*(copies.get(index, x) for index, x in enumerate(arguments)))

    return call


def _admit(program: Program) -> list[str]:
    """A trace can be wrong about any tensor that PyTorch computes, so every call checks its inputs."""
    names = [entry.name for entry in program.parameters if entry.kind == "tensor"]
    if not names:
        return []
    tensors, nested = ", ".join(names), " or ".join(f"getattr({name}, 'is_nested', True)" for name in names)
    return [f"if {nested} or not boundary.fits({tensors}):", f"    [{tensors}] = boundary.admit({tensors})"]


def _call(program: Program, layouts: Layouts) -> list[str]:
    """The lines that make the outputs and run the program."""
    lines: list[str] = []
    tensors: list[str] = []
    extents: list[str] = []
    numbers: list[str] = []
    for index, entry in enumerate(program.parameters):
        if entry.kind == "tensor":
            tensors.append(entry.name)
            # The boundary has checked constant sizes, and asking a tensor for them costs more than that check.
            extents += [f"*{entry.name}.shape"] if None in constant_sizes(entry) else entry.shape
            extents += [f"*{entry.name}.stride()"] if entry.shape else []
        else:
            offset = index * ctypes.sizeof(Argument) + Argument.value.offset
            numbers.append(_pack_number(entry, offset))
    for index, (entry, (sizes, strides)) in enumerate(zip(program.outputs, layouts, strict=True)):
        empty = f"empty({_tuple(sizes)}, {_tuple(strides)}, dtypes[{index}])"
        lines.append(f"out{index} = in_huge_pages({empty})" if _may_be_large(entry) else f"out{index} = {empty}")
        tensors.append(f"out{index}")
        extents += [*sizes, *strides]

    lines += ["try:", "    frame = frames.pop()", "except IndexError:", "    frame = program._new_frame()"]
    lines += ["words = frame.tensor_words", *numbers, f"pack_extents(frame.extents, 0, {', '.join(extents)})"]
    lines += [f"words[{index * _TENSOR_WORDS}] = {tensor}.data_ptr()" for index, tensor in enumerate(tensors)]
    lines.append("frame.options.threads = threads()" if _on_cpu(program) else "frame.options.stream = stream()")
    lines += ["status = frame.run()", "if status or frame.temporaries:", "    frame.finish(status)"]
    return [*lines, "frames.append(frame)"]


def _may_be_large(output: Entry) -> bool:
    if None in constant_sizes(output):
        return True
    return bool(math.prod(map(int, output.shape)) * output.dtype.itemsize >= LEAST_BYTES_FOR_HUGE_PAGES)


def _pack_number(entry: Entry, offset: int) -> str:
    if entry.dtype.is_floating_point:
        return f"pack_float(frame.arguments, {offset}, float({entry.name}))"
    pack = "pack_unsigned" if entry.dtype == torch.uint64 else "pack_int"
    return f"{pack}(frame.arguments, {offset}, int({entry.name}))"


def _scope(program: Program) -> dict[str, Any]:
    """The names that the lines use."""
    extent_count = sum(2 * len(entry.shape) for entry in (*program.parameters, *program.outputs))
    device = program.device
    return {
        "__name__": __name__,
        "program": program,
        "boundary": Boundary(program.parameters, traced=True),
        "frames": [],
        "dtypes": [entry.dtype for entry in program.outputs],
        "empty": _allocator(device),
        "in_huge_pages": in_huge_pages,
        "pack_extents": struct.Struct(f"{extent_count}q").pack_into,
        "pack_float": struct.Struct("d").pack_into,
        "pack_int": struct.Struct("q").pack_into,
        "pack_unsigned": struct.Struct("Q").pack_into,
        "threads": torch.get_num_threads,
        "stream": None if _on_cpu(program) else functools.partial(torch._C._cuda_getCurrentRawStream, device.index),
    }


def _allocator(device: torch.device) -> Callable[..., torch.Tensor]:
    """Takes sizes, strides and a type. The first two skip PyTorch's dispatcher, but can name no device."""
    if device.type == "cpu":
        return guards._empty_strided_cpu
    if torch.cuda.device_count() == 1:
        return guards._empty_strided_cuda
    return lambda sizes, strides, dtype: torch.empty_strided(sizes, strides, dtype=dtype, device=device)


def _on_cpu(program: Program) -> bool:
    return bool(program.device.type == "cpu")


def _tuple(items: Sequence[str]) -> str:
    return f"({''.join(item + ', ' for item in items)})"
