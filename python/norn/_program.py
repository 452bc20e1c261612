"""Fusions as text, run on PyTorch's tensors."""

import ctypes
import operator
import struct
import weakref
from collections.abc import Callable, Sequence
from ctypes import byref, c_char_p, c_size_t, c_uint64, c_void_p, sizeof
from typing import Any

import torch

from . import _library as c
from ._boundary import Boundary
from ._frame import TYPE_CODES, Entry, Frame
from ._unaligned import Word, aligned_copies, offset_of, read_as_words, with_given_names

_TYPES = {code: dtype for dtype, code in TYPE_CODES.items()}
_FORMATS = ("text", "json", "dot")


def version() -> str:
    """The version of the library that is loaded."""
    return str(c.library().norn_version().decode())


def _word(value: int, name: str) -> c_uint64:
    if not 0 <= value < 2**64:
        raise c.Error(f"{name} must be in [0, 2**64), but is {value}", "argument")
    return c_uint64(value)


class Generator:
    """The source of keyless draws: a Philox seed, and an offset that is a multiple of 4."""

    def __init__(self, seed: int = 0, offset: int = 0) -> None:
        self._handle = c_void_p()
        c.check(c.library().norn_generator_create(_word(seed, "seed"), _word(offset, "offset"), byref(self._handle)))
        weakref.finalize(self, c.library().norn_generator_free, self._handle).atexit = False

    @property
    def state(self) -> tuple[int, int]:
        """The seed and the offset. `Generator(*state)` goes on from here."""
        seed, offset = c_uint64(), c_uint64()
        c.check(c.library().norn_generator_get(self._handle, byref(seed), byref(offset)))
        return seed.value, offset.value

    def __reduce__(self) -> tuple[type["Generator"], tuple[int, int]]:
        return Generator, self.state


def _entry(entry: c.Entry) -> Entry:
    return Entry(
        name=entry.name.decode(),
        kind=("tensor", "scalar", "dim")[entry.kind],
        dtype=_TYPES[entry.type_code, entry.type_bits],
        shape=tuple(size.decode() for size in entry.shape[: entry.rank]),
        device=torch.device("cuda", entry.device_id) if entry.device_type == c.DL_CUDA else torch.device("cpu"),
        updated=bool(entry.updated),
    )


class Program:
    """A planned fusion. Kernels are compiled when a call first needs them, and any number of threads may call it.

    `device` is a PyTorch device or "reference". `log` receives a topic and a line for all that NORN_LOG can show.
    """

    def __init__(
        self, text: str, device: str | torch.device = "cpu", *, log: Callable[[str, str], None] | None = None
    ) -> None:
        self.text = text
        self.device = torch.device("cpu" if device == "reference" else device)
        if self.device.type == "cuda" and self.device.index is None:
            self.device = torch.device("cuda", torch.cuda.current_device() if torch.cuda.is_available() else 0)
        name = "reference" if device == "reference" else "cpu" if self.device.type == "cpu" else str(self.device)
        self._options = c.CompileOptions(size=sizeof(c.CompileOptions), device=name.encode())
        if log:
            self._options.log = c.Log(lambda _, topic, line: log(topic.decode(), line.decode()))
        self._handle = c_void_p()
        data = text.encode()
        c.check(c.library().norn_compile(data, c_size_t(len(data)), byref(self._options), byref(self._handle)))
        weakref.finalize(self, c.library().norn_program_free, self._handle).atexit = False

        pointer = ctypes.POINTER(c.Signature)()
        c.check(c.library().norn_get_signature(self._handle, byref(pointer)))
        signature = pointer.contents
        self.parameters = tuple(_entry(entry.contents) for entry in signature.parameters[: signature.parameter_count])
        self.outputs = tuple(_entry(entry.contents) for entry in signature.outputs[: signature.output_count])
        self._frames: list[Frame] = []
        self._boundary = Boundary(self.parameters, traced=False)
        self._inputs = {index: entry for index, entry in enumerate(self.parameters) if entry.kind == "tensor"}
        self._element_sizes = [entry.dtype.itemsize for entry in self._inputs.values()]
        self._variants: dict[tuple[int, ...], tuple[Program, dict[str, Word]]] = {}
        self._placement, self._log = name, log

    def __reduce__(self) -> Any:
        raise TypeError("a Program cannot be copied or pickled; make another from its text")

    def explain(self, format: str = "text") -> str:
        """The plan, as "text", "json" or "dot"."""
        if format not in _FORMATS:
            raise c.Error(f"the format must be one of {', '.join(_FORMATS)}, but is {format!r}", "argument")
        text = c_char_p()
        c.check(c.library().norn_explain(self._handle, _FORMATS.index(format), byref(text)))
        return (text.value or b"").decode()

    def statistics(self) -> dict[str, int]:
        """Kernel variants compiled and found in a cache, launches, and copies between devices."""
        totals = c.Statistics(size=sizeof(c.Statistics))
        c.check(c.library().norn_get_statistics(self._handle, byref(totals)))
        others = [variant.statistics() for variant, _ in tuple(self._variants.values())]
        names = ("compiled", "cache_hits", "launches", "copies")
        return {name: getattr(totals, name) + sum(other[name] for other in others) for name in names}

    def __call__(
        self, *arguments: torch.Tensor | float, generator: Generator | None = None
    ) -> tuple[torch.Tensor, ...]:
        """Runs into new tensors, on PyTorch's current stream. Autograd does not see the call."""
        if len(arguments) != len(self.parameters):
            names = ", ".join(entry.name for entry in self.parameters)
            raise c.Error(f"expected {len(self.parameters)} arguments ({names}), but got {len(arguments)}", "argument")
        tensors = self._boundary.admit(*[arguments[index] for index in self._inputs])
        addresses = [tensor.data_ptr() for tensor in tensors]
        if any(map(operator.mod, addresses, self._element_sizes)):
            outputs = self._run_unaligned(arguments, tensors, generator)
        else:
            outputs = self._run(arguments, tensors, addresses, generator)
        for index, entry in self._inputs.items():
            if entry.updated:
                torch.autograd.graph.increment_version(arguments[index])
        return outputs

    def _run(
        self,
        arguments: Sequence[object],
        tensors: Sequence[torch.Tensor],
        addresses: Sequence[int],
        generator: Generator | None,
    ) -> tuple[torch.Tensor, ...]:
        """Takes the numbers from `arguments`, and for each input the sizes and strides of a tensor and an address."""
        frame = self._take_frame()
        for slot, entry, argument in zip(frame.arguments, self.parameters, arguments, strict=True):
            if entry.kind != "tensor":
                slot.kind, slot.value = _number(entry, argument)
        _describe(frame, tensors, addresses)

        sizes = (ctypes.c_int64 * sum(len(entry.shape) for entry in self.outputs))()
        c.check(c.library().norn_output_shapes(*frame.inputs, sizes, c_size_t(len(sizes))))
        remaining = iter(sizes)
        outputs = tuple(
            torch.empty([next(remaining) for _ in entry.shape], dtype=entry.dtype, device=entry.device)
            for entry in self.outputs
        )
        _describe(frame, [*tensors, *outputs], [*addresses, *(output.data_ptr() for output in outputs)])

        options = frame.options
        options.generator = generator._handle if generator else None
        options.threads = torch.get_num_threads()
        if torch.cuda.is_initialized():
            streams = [torch.cuda.current_stream(i).cuda_stream for i in range(torch.cuda.device_count())]
            array = (c_void_p * len(streams))(*streams)
            options.other_streams, options.other_stream_count = ctypes.addressof(array), len(streams)
            options.stream = torch.cuda.current_stream(self.device).cuda_stream if self.device.type == "cuda" else None
        frame.finish(frame.run())
        self._frames.append(frame)
        return outputs

    def _run_unaligned(
        self, arguments: Sequence[object], tensors: Sequence[torch.Tensor], generator: Generator | None
    ) -> tuple[torch.Tensor, ...]:
        """An input that is only read stays where it is, unless it shares a word with an updated one."""
        given = {entry.name: tensor for entry, tensor in zip(self._inputs.values(), tensors, strict=True)}
        updated = {entry.name: given[entry.name] for entry in self._inputs.values() if entry.updated}
        copies = aligned_copies({name: tensor for name, tensor in given.items() if name not in updated}, updated)
        inputs = given | copies
        variant, words = self._variant(tuple(map(offset_of, inputs.values())))

        reads = [words.get(entry.name, Word(entry.name, 0)) for entry in variant._inputs.values()]
        addresses = [inputs[read.source].data_ptr() + read.distance for read in reads]
        by_name = {entry.name: argument for entry, argument in zip(self.parameters, arguments, strict=True)}
        numbers = [by_name.get(entry.name) for entry in variant.parameters]
        try:
            outputs = variant._run(numbers, [inputs[read.source] for read in reads], addresses, generator)
        except c.Error as error:
            raise c.Error(with_given_names(str(error), words), error.kind) from None
        with torch.inference_mode():
            for name in copies.keys() & updated.keys():
                updated[name].data.copy_(copies[name])
        return outputs

    def _variant(self, offsets: tuple[int, ...]) -> tuple["Program", dict[str, Word]]:
        """The program for inputs that lie so many bytes past an aligned address, and what its new inputs stand for."""
        if not any(offsets):
            return self, {}
        if offsets not in self._variants:
            inputs = zip(self._inputs.values(), offsets, strict=True)
            text, words = read_as_words(self.text, {entry: offset for entry, offset in inputs if offset})
            self._variants[offsets] = Program(text, self._placement, log=self._log), words
        return self._variants[offsets]

    def _new_frame(self) -> Frame:
        return Frame(self._handle, self.parameters, self.outputs)

    def _take_frame(self) -> Frame:
        try:
            return self._frames.pop()
        except IndexError:
            return self._new_frame()


def _number(entry: Entry, number: object) -> tuple[int, int]:
    if isinstance(number, float):
        return c.FLOAT, struct.unpack("Q", struct.pack("d", number))[0]
    if isinstance(number, int) and -(2**63) <= number < 2**64:
        return c.INT if number < 0 else c.UINT, number % 2**64
    given = number if isinstance(number, int) else type(number).__name__
    raise c.Error(f"{entry.kind} '{entry.name}' takes a number of at most 64 bits, but got {given}", "argument")


def _describe(frame: Frame, tensors: Sequence[torch.Tensor], addresses: Sequence[int]) -> None:
    extents = [extent for tensor in tensors for extent in (*tensor.shape, *tensor.stride())]
    frame.extents[: len(extents)] = extents
    for slot, address in zip(frame.tensors, addresses, strict=False):
        slot.data = address
