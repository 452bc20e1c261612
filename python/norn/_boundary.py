"""Holds the tensors of each call to what the fusion was built for."""

import functools
import operator
from collections import deque
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch._C import DispatchKey, DispatchKeySet
from torch._C._dynamo.guards import TensorGuards

from ._entry import Entry, expect, refusal
from ._library import Error

# A tensor whose dispatch keys are among these holds its value in its bytes. Any other key may say otherwise.
_PLAIN_KEYS = functools.reduce(
    operator.or_,
    (
        DispatchKeySet(getattr(DispatchKey, name)).raw_repr()
        for name in "CPU CUDA ADInplaceOrView AutogradCPU AutogradCUDA AutocastCPU AutocastCUDA".split()
    ),
)
# What a class with `__torch_dispatch__` adds.
_SUBCLASS_KEYS = (DispatchKeySet(DispatchKey.Python) | DispatchKeySet(DispatchKey.PythonTLSSnapshot)).raw_repr()
_REMEMBERED_GUARDS = 8


class Boundary:
    """`fits(*tensors)` is one call into C++, true if each tensor is of the same kind as in a call that was admitted.

    A kind is a class, a type, a device, a set of dispatch keys, a rank and the sizes that are constants; Norn
    itself checks the other sizes. `admit` decides any other call.

    `fits` must not see a nested tensor, which has no sizes to give: PyTorch would end the process.

    With `traced`, the entries come from a trace, which may be wrong about a type or a layout: those are converted.
    A trace stands for PyTorch's operations, which a class with `__torch_dispatch__` redefines, so it takes no such
    tensor. Without `traced`, that tensor's own memory is its value.
    """

    def __init__(self, parameters: Sequence[Entry], *, traced: bool) -> None:
        self.fits: Callable[..., bool] = lambda *tensors: False
        self._entries = [entry for entry in parameters if entry.kind == "tensor"]
        self._traced = traced
        self._known: deque[Callable[..., bool]] = deque(maxlen=_REMEMBERED_GUARDS)

    def admit(self, *tensors: Any) -> Sequence[torch.Tensor]:
        """Tensors of the same values that Norn may read, or an error that names the one that does not fit."""
        for entry, tensor in zip(self._entries, tensors, strict=True):
            if not isinstance(tensor, torch.Tensor):
                raise refusal(entry, f"takes a tensor, but got {type(tensor).__name__}")
            if tensor.is_nested:
                raise refusal(entry, "takes a plain tensor, but got a nested one")
        for fits in tuple(self._known):
            if fits(*tensors):
                self.fits = fits
                return tensors
        admitted = [self._readable(entry, tensor) for entry, tensor in zip(self._entries, tensors, strict=True)]
        if all(map(operator.is_, admitted, tensors)):
            sizes = [constant_sizes(entry) for entry in self._entries]
            any_strides = [[None] * tensor.dim() for tensor in tensors]
            self.fits = TensorGuards(*tensors, dynamic_dims_sizes=sizes, dynamic_dims_strides=any_strides).check
            self._known.appendleft(self.fits)
        return admitted

    def _readable(self, entry: Entry, tensor: torch.Tensor) -> torch.Tensor:
        expect(entry, "rank", len(entry.shape), tensor.dim())
        expect(entry, "device", entry.device, tensor.device)
        for axis, (expected, size) in enumerate(zip(constant_sizes(entry), tensor.shape, strict=True)):
            if expected not in (None, size):
                raise Error(f"axis {axis} of '{entry.name}' has size {size}, but it must be {expected}", "argument")
        if self._traced and not tensor.is_complex():
            tensor = tensor if tensor.layout == torch.strided else tensor.to_dense()
            tensor = tensor.to(entry.dtype)
        expect(entry, "dtype", entry.dtype, tensor.dtype)
        expect(entry, "layout", torch.strided, tensor.layout)
        if not entry.updated and (tensor.is_neg() or tensor.is_conj() or tensor._is_zerotensor()):
            tensor = tensor.clone()
        keys = torch._C._dispatch_keys(tensor)
        other_keys = keys.raw_repr() & ~_PLAIN_KEYS
        if not other_keys:
            return tensor
        if self._traced or other_keys & ~_SUBCLASS_KEYS or not _has_memory(tensor):
            raise refusal(entry, f"must hold its value in its own memory, but is a {type(tensor).__name__} of {keys}")
        # A guard cannot tell whether the next tensor of this class has memory, and none is made for a new view.
        view = torch.empty(0, dtype=tensor.dtype, device=tensor.device)
        return view.set_(tensor.untyped_storage(), tensor.storage_offset(), tensor.shape, tensor.stride())


def _has_memory(tensor: torch.Tensor) -> bool:
    """A fake tensor's storage is on another device, and that of a wrapper has no address or refuses to give one."""
    try:
        storage = tensor.untyped_storage()
        return bool(storage.device == tensor.device and (storage.data_ptr() or not storage.nbytes()))
    except RuntimeError:
        return False


def constant_sizes(entry: Entry) -> list[int | None]:
    """None for a size that depends on dims."""
    return [int(size) if size.isdigit() else None for size in entry.shape]
