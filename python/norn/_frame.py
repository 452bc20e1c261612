"""The C structures of one call, built once and filled again for each."""

import ctypes
import functools
from collections.abc import Sequence
from ctypes import addressof, byref, c_size_t, c_void_p, sizeof

from . import _library as c
from ._entry import Entry


class Frame:
    """Serves one call at a time. `tensors` are the inputs, then the outputs; `extents` are their sizes and strides."""

    def __init__(self, program: c_void_p, parameters: Sequence[Entry], outputs: Sequence[Entry]) -> None:
        entries = [entry for entry in (*parameters, *outputs) if entry.kind == "tensor"]
        self.tensors = (c.DLTensor * len(entries))()
        self.extents = (ctypes.c_int64 * sum(2 * len(entry.shape) for entry in entries))()
        address = addressof(self.extents)
        for tensor, entry in zip(self.tensors, entries, strict=True):
            tensor.device_type, tensor.device_id = entry._dlpack_device
            tensor.code, tensor.bits, tensor.lanes = entry._type.code, entry._type.bits, 1
            tensor.ndim = rank = len(entry.shape)
            tensor.shape, tensor.strides = address, address + 8 * rank
            address += 16 * rank

        self.arguments = (c.Argument * len(parameters))()
        address = addressof(self.tensors)
        for argument, entry in zip(self.arguments, parameters, strict=True):
            if entry.kind == "tensor":
                argument.kind, argument.value = c.TENSOR, address
                address += sizeof(c.DLTensor)
            elif "float" in entry._type.name:
                argument.kind = c.FLOAT
            else:
                argument.kind = c.UINT if entry._type.name == "uint64" else c.INT

        # For an `allocate` hook. It holds these lists and not the frame, which would be a cycle.
        self.temporaries: list[object] = []
        self.failures: list[BaseException] = []
        self.options = c.RunOptions(size=sizeof(c.RunOptions))

        self.inputs = (program, byref(self.arguments), c_size_t(len(parameters)))
        self.run = functools.partial(
            c.library().norn_run, *self.inputs, c_void_p(address), c_size_t(len(outputs)), byref(self.options)
        )
        self.tensor_words = memoryview(self.tensors).cast("B").cast("Q") if entries else None

    def finish(self, status: int) -> None:
        """Gives the workspace back to its allocator, which reuses it in stream order, and raises the run's failure."""
        self.temporaries.clear()
        if self.failures:
            raise self.failures.pop()
        c.check(status)
