"""The C structures of one call, built once and filled with PyTorch's tensors, stream, allocator and threads."""

import ctypes
import functools
from collections.abc import Sequence
from ctypes import addressof, byref, c_size_t, c_void_p, sizeof
from dataclasses import dataclass
from pathlib import Path

import torch

from . import _library as c

# DLPack's type codes, and the first letters of Norn's names.
_FAMILIES = {
    (0, "i"): (torch.int8, torch.int16, torch.int32, torch.int64),
    (1, "u"): (torch.uint8, torch.uint16, torch.uint32, torch.uint64),
    (2, "f"): (torch.float16, torch.float32, torch.float64),
    (4, "bf"): (torch.bfloat16,),
}
TYPE_NAMES = {t: f"{name}{8 * t.itemsize}" for (_, name), types in _FAMILIES.items() for t in types}
TYPE_NAMES[torch.bool] = "bool"
TYPE_CODES = {t: (code, 8 * t.itemsize) for (code, _), types in _FAMILIES.items() for t in types}
# A Program takes the 8-bit floats too. The back end leaves them to PyTorch.
TYPE_CODES |= {torch.bool: (6, 8), torch.float8_e4m3fn: (10, 8), torch.float8_e5m2: (12, 8)}


@dataclass(frozen=True)
class Entry:
    """A parameter or an output of a program. `kind` is "tensor", "scalar" or "dim"."""

    name: str
    kind: str
    dtype: torch.dtype
    shape: tuple[str, ...]
    device: torch.device
    updated: bool


@functools.cache
def _gomp_parallel() -> int | None:
    """The entry to PyTorch's OpenMP threads. They spin after each loop, so other threads would find no core free."""
    if "parallel backend: OpenMP" not in torch.__config__.parallel_info():
        return None
    try:
        return ctypes.cast(ctypes.CDLL(str(Path(torch._C.__file__))).GOMP_parallel, c_void_p).value
    except AttributeError:
        return None


class Frame:
    """Serves one call at a time. `tensors` are the inputs, then the outputs; `extents` are their sizes and strides."""

    def __init__(self, program: c_void_p, parameters: Sequence[Entry], outputs: Sequence[Entry]) -> None:
        entries = [entry for entry in (*parameters, *outputs) if entry.kind == "tensor"]
        self.tensors = (c.DLTensor * len(entries))()
        self.extents = (ctypes.c_int64 * sum(2 * len(entry.shape) for entry in entries))()
        address = addressof(self.extents)
        for tensor, entry in zip(self.tensors, entries, strict=True):
            tensor.device_type = c.DL_CUDA if entry.device.type == "cuda" else c.DL_CPU
            tensor.device_id = entry.device.index or 0
            tensor.code, tensor.bits, tensor.lanes = *TYPE_CODES[entry.dtype], 1
            tensor.ndim = rank = len(entry.shape)
            tensor.shape, tensor.strides = address, address + 8 * rank
            address += 16 * rank

        self.arguments = (c.Argument * len(parameters))()
        address = addressof(self.tensors)
        for argument, entry in zip(self.arguments, parameters, strict=True):
            if entry.kind == "tensor":
                argument.kind, argument.value = c.TENSOR, address
                address += sizeof(c.DLTensor)
            elif entry.dtype.is_floating_point:
                argument.kind = c.FLOAT
            else:
                argument.kind = c.UINT if entry.dtype == torch.uint64 else c.INT

        # The hook holds these lists and not the frame, which would be a cycle.
        self.temporaries: list[torch.Tensor] = []
        self.failures: list[BaseException] = []
        allocate = c.Allocate(functools.partial(_allocate, self.temporaries, self.failures))
        self.options = c.RunOptions(size=sizeof(c.RunOptions), allocate=allocate)
        if _gomp_parallel():
            self.options.parallel_for = ctypes.cast(c.library().norn_openmp_parallel_for, c_void_p)
            self.options.parallel_for_user = _gomp_parallel()

        self.inputs = (program, byref(self.arguments), c_size_t(len(parameters)))
        self.run = functools.partial(
            c.library().norn_run, *self.inputs, c_void_p(address), c_size_t(len(outputs)), byref(self.options)
        )
        self.tensor_words = memoryview(self.tensors).cast("B").cast("Q") if entries else None

    def finish(self, status: int) -> None:
        """Gives the workspace back to PyTorch, which reuses it in stream order, and raises the run's failure."""
        self.temporaries.clear()
        if self.failures:
            raise self.failures.pop()
        c.check(status)


def _allocate(
    held: list[torch.Tensor], failures: list[BaseException], _user: int, size: int, kind: int, index: int, _stream: int
) -> int | None:
    try:
        device = torch.device("cuda", index) if kind == c.DL_CUDA else torch.device("cpu")
        held.append(torch.empty(size, dtype=torch.uint8, device=device))
    except BaseException as error:
        failures.append(error)
        return None
    return int(held[-1].data_ptr())
