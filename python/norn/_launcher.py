"""Writes the Python function that calls one region. It is straight-line code, because it runs at every step."""

import ctypes
import functools
import struct
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
from torch._C._dynamo import guards

from ._boundary import Boundary, constant_sizes
from ._checks import Check
from ._frame import Entry
from ._library import Argument, DLTensor, Error
from ._program import Program
from ._torch import aligned_copies
from ._unaligned import Word

Launcher = Callable[..., tuple[torch.Tensor, ...]]
Layouts = Sequence[tuple[Sequence[str], Sequence[str]]]

_TENSOR_WORDS = ctypes.sizeof(DLTensor) // 8


def _allocator(device: torch.device) -> Callable[..., torch.Tensor]:
    """Takes sizes, strides and a type. The first two skip PyTorch's dispatcher, but can name no device."""
    if device.type == "cpu":
        return guards._empty_strided_cpu
    if torch.cuda.device_count() == 1:
        return guards._empty_strided_cuda
    return lambda sizes, strides, dtype: torch.empty_strided(sizes, strides, dtype=dtype, device=device)


def launcher(
    program: Program, names: Sequence[str], layouts: Layouts, constants: Mapping[str, int], checks: Sequence[Check] = ()
) -> Launcher:
    """A function of the parameters and dims in `names`. `layouts` has formulas for each output's sizes and strides.

    The program has one more output for each of `checks`. A trace can be wrong about any tensor that PyTorch computes, so every call checks its inputs.
    """
    for entry in (*program.parameters, *program.outputs):
        if entry.kind == "tensor" and entry.device != program.device:
            raise Error(f"'{entry.name}' was planned on {entry.device}, not on {program.device}:\n{program.text}")
    inputs = [entry for entry in program.parameters if entry.kind == "tensor"]
    addresses = [f"{entry.name}_address" for entry in inputs]

    @functools.cache
    def unaligned(*offsets: int) -> Launcher:
        variant, words = program._variant(offsets)
        return _define([*names, *addresses], _call(variant, words, layouts, constants, checks), _scope(variant, checks))

    def through_copies(*arguments: Any) -> tuple[torch.Tensor, ...] | None:
        """Runs on aligned copies, if an update needs any."""
        given = dict(zip(names, arguments, strict=True))
        updated = {entry.name: given[entry.name] for entry in inputs if entry.updated}
        copies = aligned_copies({entry.name: given[entry.name] for entry in inputs if not entry.updated}, updated)
        if not copies:
            return None
        outputs = function(*(given | copies).values())
        for name in copies.keys() & updated.keys():
            updated[name].data.copy_(copies[name])
        return outputs

    lines = []
    if inputs:
        tensors = ", ".join(entry.name for entry in inputs)
        offsets = [f"{entry.name}_address % {entry.dtype.itemsize}" for entry in inputs]
        nested = [f"getattr({entry.name}, 'is_nested', True)" for entry in inputs]
        lines += [f"if {' or '.join(nested)} or not boundary.fits({tensors}):"]
        lines += [f"    [{tensors}] = boundary.admit({tensors})"]
        lines += [f"{entry.name}_address = {entry.name}.data_ptr()" for entry in inputs]
        lines += [f"if {' or '.join(offsets)}:"]
        if any(entry.updated for entry in inputs):
            lines += [f"    if (outputs := through_copies({', '.join(names)})) is not None:", "        return outputs"]
        lines += [f"    return unaligned({', '.join(offsets)})({', '.join([*names, *addresses])})"]
    scope = {"boundary": Boundary(inputs, traced=True), "unaligned": unaligned, "through_copies": through_copies}
    function = _define(names, lines + _call(program, {}, layouts, constants, checks), _scope(program, checks) | scope)
    return function


def _call(
    program: Program, words: Mapping[str, Word], layouts: Layouts, constants: Mapping[str, int], checks: Sequence[Check]
) -> list[str]:
    """The lines that run a program on inputs that have been checked, and whose addresses have been taken."""
    lines = [f"{name} = {value}" for name, value in constants.items()]
    addresses: list[str] = []
    extents: list[str] = []
    numbers: list[str] = []
    for index, entry in enumerate(program.parameters):
        if entry.kind == "tensor":
            read = words.get(entry.name, Word(entry.name, 0))
            addresses.append(f"{read.source}_address" + (f" + {read.distance}" if read.distance else ""))
            # The boundary has checked constant sizes, and asking a tensor for them costs more than that check.
            extents += [f"*{read.source}.shape"] if None in constant_sizes(entry) else entry.shape
            extents += [f"*{read.source}.stride()"] if entry.shape else []
        else:
            offset = index * ctypes.sizeof(Argument) + Argument.value.offset
            numbers.append(_pack_number(entry, offset))
    outputs = [f"out{index}" for index in range(len(layouts))]
    for index, (sizes, strides) in enumerate([*layouts, *[((), ())] * len(checks)]):
        lines.append(f"out{index} = empty({_tuple(sizes)}, {_tuple(strides)}, dtypes[{index}])")
        addresses.append(f"out{index}.data_ptr()")
        extents += [*sizes, *strides]

    lines += ["try:", "    frame = frames.pop()", "except IndexError:", "    frame = program._new_frame()"]
    lines += ["words = frame.tensor_words", *numbers, f"pack_extents(frame.extents, 0, {', '.join(extents)})"]
    lines += [f"words[{index * _TENSOR_WORDS}] = {address}" for index, address in enumerate(addresses)]
    lines.append("frame.options.threads = threads()" if _on_cpu(program) else "frame.options.stream = stream()")
    lines += ["status = frame.run()", "if status or frame.temporaries:", "    frame.finish(status)"]
    lines.append("frames.append(frame)")
    for index, check in enumerate(checks):
        lines.append(f"checks[{index}].enforce({', '.join([f'out{len(layouts) + index}', *check.sizes])})")
    return [*lines, f"return {_tuple(outputs)}"]


def _pack_number(entry: Entry, offset: int) -> str:
    if entry.dtype.is_floating_point:
        return f"pack_float(frame.arguments, {offset}, float({entry.name}))"
    pack = "pack_unsigned" if entry.dtype == torch.uint64 else "pack_int"
    return f"{pack}(frame.arguments, {offset}, int({entry.name}))"


def _scope(program: Program, checks: Sequence[Check]) -> dict[str, Any]:
    """The names that the lines of `_call` use."""
    extent_count = sum(2 * len(entry.shape) for entry in (*program.parameters, *program.outputs))
    device = program.device
    return {
        "__name__": __name__,
        "program": program,
        "checks": checks,
        "frames": [],
        "dtypes": [entry.dtype for entry in program.outputs],
        "empty": _allocator(device),
        "pack_extents": struct.Struct(f"{extent_count}q").pack_into,
        "pack_float": struct.Struct("d").pack_into,
        "pack_int": struct.Struct("q").pack_into,
        "pack_unsigned": struct.Struct("Q").pack_into,
        "threads": torch.get_num_threads,
        "stream": None if _on_cpu(program) else functools.partial(torch._C._cuda_getCurrentRawStream, device.index),
    }


def _on_cpu(program: Program) -> bool:
    return bool(program.device.type == "cpu")


def _define(parameters: Sequence[str], lines: Sequence[str], scope: dict[str, Any]) -> Launcher:
    exec(compile("\n    ".join([f"def fusion({', '.join(parameters)}):", *lines]), "<norn fusion>", "exec"), scope)
    function: Launcher = scope["fusion"]
    return function


def _tuple(items: Sequence[str]) -> str:
    return f"({''.join(item + ', ' for item in items)})"
