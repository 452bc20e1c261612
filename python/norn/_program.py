"""Fusions as text, run on NumPy's arrays, PyTorch's tensors and whatever has `__dlpack__`."""

import ctypes
import functools
import re
import struct
import sys
import weakref
from collections.abc import Callable, Sequence
from ctypes import byref, c_char_p, c_size_t, c_uint64, c_void_p, sizeof
from typing import TYPE_CHECKING, Any, Literal, Protocol

from . import _library as c
from ._entry import TYPES_BY_CODE, Entry, Name, installed_torch
from ._frame import Frame

if TYPE_CHECKING:
    import torch

    from ._numpy import NumpyHost
    from ._torch import TorchHost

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


class _Memory(Protocol):
    """What Norn needs of a PyTorch tensor, and so of any array. Strides count elements."""

    @property
    def shape(self) -> Sequence[int]: ...
    def stride(self) -> Sequence[int]: ...
    def data_ptr(self) -> int: ...


def _entry(entry: c.Entry) -> Entry:
    return Entry(
        name=entry.name.decode(),
        kind=("tensor", "scalar", "dim")[entry.kind],
        dtype=Name(TYPES_BY_CODE[entry.type_code, entry.type_bits].name),
        shape=tuple(size.decode() for size in entry.shape[: entry.rank]),
        device=Name(f"cuda:{entry.device_id}" if entry.device_type == c.DL_CUDA else "cpu"),
        updated=bool(entry.updated),
    )


def _device_name(device: object) -> str:
    """With the ordinal of a GPU made explicit."""
    name = f"cuda:{device}" if isinstance(device, int) else str(device)
    if not re.fullmatch(r"reference|(cpu|cuda)(:\d+)?", name):
        raise c.Error(f"the device must be cpu, cuda, cuda:N or reference, but is {name!r}", "argument")
    if name != "cuda":
        return name
    torch = sys.modules.get("torch")
    return f"cuda:{torch.cuda.current_device() if torch and torch.cuda.is_available() else 0}"


def _check_text(text: object) -> None:
    advice = "read a file with Path(name).read_text()"
    if not isinstance(text, str):
        raise c.Error(f"a fusion's text must be a str, but is a {type(text).__name__}; {advice}", "argument")
    if re.fullmatch(r"[^\n#=]*\.norn", text):
        raise c.Error(f"Program takes a fusion's text, but {text!r} is a file's name; {advice}", "syntax")


class Program:
    """A planned fusion. Kernels are compiled when a call first needs them, and any number of threads may call it.

    `device` is "cpu", "cuda", "cuda:N", "reference" or a PyTorch device. `log` receives a topic and a line for all
    that NORN_LOG can show. `results` fixes the kind of the results, which otherwise follows the inputs.
    """

    def __init__(
        self,
        text: str,
        device: "str | torch.device" = "cpu",
        *,
        log: Callable[[str, str], None] | None = None,
        results: Literal["numpy", "torch"] | None = None,
    ) -> None:
        _check_text(text)
        if log and not callable(log):
            raise c.Error(f"log must be a function of a topic and a line, but is {log!r}", "argument")
        if results not in (None, "numpy", "torch"):
            raise c.Error(f"results must be 'numpy' or 'torch', but is {results!r}", "argument")
        if results == "torch" and not installed_torch():
            raise ModuleNotFoundError("results='torch' needs PyTorch; install norn[torch]", name="torch")
        self.text = text
        name = _device_name(device)
        self._device = Name("cpu" if name == "reference" else name)
        name = "cpu" if name.startswith("cpu") else name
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
        self._inputs = {index: entry for index, entry in enumerate(self.parameters) if entry.kind == "tensor"}
        self._numbers = {index: entry for index, entry in enumerate(self.parameters) if entry.kind != "tensor"}
        self._updated = [index for index, entry in self._inputs.items() if entry.updated]
        self._ranks = [len(entry.shape) for entry in self.outputs]
        self._gpus = {entry._gpu for entry in (*self._inputs.values(), *self.outputs) if entry._gpu is not None}
        self._results = results

    @functools.cached_property
    def device(self) -> Any:
        """A `torch.device`, or where PyTorch is not installed its name."""
        return self._device.resolve()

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
        return {name: getattr(totals, name) for name in ("compiled", "cache_hits", "launches", "copies")}

    def __call__(self, *arguments: Any, generator: Generator | None = None) -> tuple[Any, ...]:
        """Runs into new tensors of PyTorch's if an input is one, and else into NumPy's arrays.

        With no tensor input, they are PyTorch's if that is installed. Autograd does not see the call.
        """
        if len(arguments) != len(self.parameters):
            names = ", ".join(entry.name for entry in self.parameters)
            raise c.Error(f"expected {len(self.parameters)} arguments ({names}), but got {len(arguments)}", "argument")
        if generator is not None and not isinstance(generator, Generator):
            given = f"{type(generator).__module__}.{type(generator).__name__}"
            raise c.Error(f"the generator must be a norn.Generator, but is a {given}", "argument")
        # Nobody has a tensor before PyTorch is imported.
        tensor_class = getattr(sys.modules.get("torch"), "Tensor", ())
        tensors = [tensor for index in self._inputs if isinstance(tensor := arguments[index], tensor_class)]
        if self._results:
            into_torch = self._results == "torch"
        else:
            into_torch = bool(tensors if self._inputs else installed_torch())

        if into_torch and len(tensors) == len(self._inputs):
            outputs = self._run(True, arguments, self._torch.boundary.admit(*tensors), generator)
        else:
            outputs = self._call_on_arrays(arguments, tensor_class, into_torch, generator)
        for index in self._updated:
            if isinstance(arguments[index], tensor_class):
                self._torch.mark_updated(arguments[index])
        return tuple(outputs)

    def _call_on_arrays(
        self, arguments: Sequence[Any], tensor_class: Any, into_torch: bool, generator: Generator | None
    ) -> Sequence[object]:
        """Waits for the GPUs, since an array's library may reuse or read its memory as soon as the call returns."""
        from . import _arrays

        host = self._torch if into_torch else self._numpy
        views = {}
        for index, entry in self._inputs.items():
            if isinstance(arguments[index], tensor_class):
                views[entry.name] = _arrays.view_of_tensor(self._torch.admit_one(entry, arguments[index]))
                if entry._gpu is not None and not into_torch:
                    self._torch.wait(entry._gpu)
            else:
                views[entry.name] = _arrays.admit(entry, arguments[index], host.stream)
        copies = _arrays.unpacked_copies(self._inputs.values(), views)
        outputs = self._run(into_torch, arguments, [*(views | copies).values()], generator)
        for gpu in self._gpus:
            host.wait(gpu)
        _arrays.write_back(self._inputs.values(), copies, views)
        return outputs if into_torch else [output.owner for output in outputs]

    def _run(
        self, into_torch: bool, arguments: Sequence[object], inputs: Sequence[_Memory], generator: Generator | None
    ) -> Sequence[Any]:
        """Takes the numbers from `arguments`, and the tensors from `inputs`."""
        host = self._torch if into_torch else self._numpy
        try:
            frame = host.frames.pop()
        except IndexError:
            frame = host.new_frame()
        for index, entry in self._numbers.items():
            slot = frame.arguments[index]
            slot.kind, slot.value = _number(entry, arguments[index])
        extent_count = _describe(frame, inputs, 0, 0)

        sizes = (ctypes.c_int64 * sum(self._ranks))()
        c.check(c.library().norn_output_shapes(*frame.inputs, sizes, c_size_t(len(sizes))))
        remaining = iter(sizes)
        outputs = host.allocate([[next(remaining) for _ in range(rank)] for rank in self._ranks])
        _describe(frame, outputs, len(inputs), extent_count)

        frame.options.generator = generator._handle if generator else None
        frame.finish(host.run(frame))
        host.frames.append(frame)
        return outputs

    @functools.cached_property
    def _torch(self) -> "TorchHost":
        from ._torch import TorchHost

        return TorchHost(self._handle, self.parameters, self.outputs, self._device)

    @functools.cached_property
    def _numpy(self) -> "NumpyHost":
        from ._numpy import NumpyHost

        return NumpyHost(self._handle, self.parameters, self.outputs)

    def _new_frame(self) -> Frame:
        """With PyTorch's allocator and threads."""
        return self._torch.new_frame()


def _number(entry: Entry, number: object) -> tuple[int, int]:
    if not isinstance(number, int | float) and hasattr(number, "shape"):
        from ._arrays import as_number

        number = as_number(entry, number)
    if isinstance(number, float):
        return c.FLOAT, struct.unpack("Q", struct.pack("d", number))[0]
    if isinstance(number, int) and -(2**63) <= number < 2**64:
        return c.INT if number < 0 else c.UINT, number % 2**64
    given = number if isinstance(number, int) else type(number).__name__
    raise c.Error(f"{entry.kind} '{entry.name}' takes a number of at most 64 bits, but got {given}", "argument")


def _describe(frame: Frame, tensors: Sequence[_Memory], first: int, first_extent: int) -> int:
    """Fills the frame's tensors and extents from these places on, and returns the number of extents."""
    extents: list[Any] = [extent for tensor in tensors for extent in (*tensor.shape, *tensor.stride())]
    frame.extents[first_extent : first_extent + len(extents)] = extents
    for index, tensor in enumerate(tensors, first):
        frame.tensors[index].data = tensor.data_ptr()
    return len(extents)
