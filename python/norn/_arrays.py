"""Holds NumPy's arrays and DLPack's producers to what the fusion was built for, and finds their memory."""

import functools
import math
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from . import _dlpack
from ._entry import TYPES_BY_CODE, Entry, expect, refusal
from ._library import DL_CPU, DL_CUDA, DL_CUDA_HOST, DL_CUDA_MANAGED, Error

# Whether two arrays share memory is a hard problem in general. Real layouts need a few steps, and this many are quick.
_OVERLAP_STEPS = 100_000
_DLPACK_COMPLEX = 5


@dataclass(slots=True)
class View:
    """Memory that lasts as long as `owner`. `address` is that of element [0, ..., 0]."""

    address: int
    shape: Sequence[int]
    byte_strides: Sequence[int]
    itemsize: int
    owner: Any

    def data_ptr(self) -> int:
        return 0 if 0 in self.shape else self.address

    def stride(self) -> list[int]:
        return [stride // self.itemsize for stride in self.byte_strides]

    def is_packed(self) -> bool:
        """Whether a stride is no whole number of elements, as in a field of packed records."""
        axes = zip(self.shape, self.byte_strides, strict=True)
        return 0 not in self.shape and any(size > 1 and stride % self.itemsize for size, stride in axes)

    def words(self) -> "np.ndarray[Any, Any]":
        return _dlpack.words_at(self.address, self.shape, self.byte_strides, self.itemsize, self.owner)


def view_of_array(array: "np.ndarray[Any, Any]") -> View:
    return View(array.ctypes.data, array.shape, array.strides, array.itemsize, array)


def view_of_tensor(tensor: Any) -> View:
    """Of a PyTorch tensor that has been admitted."""
    strides = [stride * tensor.itemsize for stride in tensor.stride()]
    return View(tensor.data_ptr(), tensor.shape, strides, tensor.itemsize, tensor)


def row_major_strides(shape: Sequence[int], itemsize: int) -> list[int]:
    return [itemsize * math.prod(shape[axis + 1 :]) for axis in range(len(shape))]


def admit(entry: Entry, given: object, stream_of: Callable[[int], int]) -> View:
    """The memory of an input, ready for work on its GPU's stream, or an error that says why it does not fit."""
    if isinstance(given, np.ndarray | np.generic):
        return _admit_numpy(entry, given)
    if hasattr(given, "__dlpack__"):
        return _admit_producer(entry, given, stream_of)
    advice = f"; make a NumPy array of {entry._type.name} from it" if entry._gpu is None else ""
    raise refusal(entry, f"takes a tensor, but got {type(given).__name__}{advice}")


def _admit_numpy(entry: Entry, given: Any) -> View:
    """Without DLPack, which cannot describe packed fields, and in which NumPy exports no type of ml_dtypes."""
    array = given
    if type(given) is not np.ndarray:
        if isinstance(given, np.ma.MaskedArray):
            raise refusal(entry, "is a masked array, and Norn would ignore its mask; pass its filled() or its data")
        array = np.asarray(given)
    expect(entry, "rank", len(entry.shape), array.ndim)
    _expect_device(entry, DL_CPU, 0)
    expect(entry, "dtype", entry._type.name, _name_of(array.dtype))
    if not array.dtype.isnative:
        raise refusal(entry, f"has its bytes swapped ({array.dtype.str}); convert it with astype('{entry._type.name}')")
    if entry.updated and (isinstance(given, np.generic) or not array.flags.writeable):
        raise refusal(entry, "is updated, but is read-only")
    return view_of_array(array)


@functools.lru_cache
def _name_of(dtype: "np.dtype[Any]") -> str:
    """NumPy works it out in Python each time."""
    return str(dtype.name)


def _admit_producer(entry: Entry, producer: Any, stream_of: Callable[[int], int]) -> View:
    try:
        # Asked first, so that no producer is given a stream of another device.
        if hasattr(producer, "__dlpack_device__"):
            _expect_device(entry, *producer.__dlpack_device__())
        stream = None if entry._gpu is None else stream_of(entry._gpu)
        capsule = _dlpack.request(producer, stream, in_place=entry.updated)
        tensor, flags = _dlpack.contents(capsule)
    except Error:
        raise
    except Exception as error:
        raise refusal(entry, f"is a {type(producer).__name__} that DLPack cannot share: {error}") from error

    expect(entry, "rank", len(entry.shape), tensor.ndim)
    _expect_device(entry, tensor.device_type, tensor.device_id)
    expect(entry, "dtype", entry._type.name, _dlpack_type_name(tensor.code, tensor.bits, tensor.lanes))
    if entry.updated:
        if flags is None:
            raise refusal(entry, "is updated, but counts as read-only: its unversioned DLPack capsule cannot say else")
        if flags & _dlpack.READ_ONLY:
            raise refusal(entry, "is updated, but is read-only")
        if flags & _dlpack.IS_COPIED:
            raise refusal(entry, f"is updated, but its {type(producer).__name__} gave a copy of its memory")

    itemsize, shape = entry._type.itemsize, _dlpack.integers(tensor.shape, tensor.ndim)
    if tensor.strides:
        strides = [stride * itemsize for stride in _dlpack.integers(tensor.strides, tensor.ndim)]
    else:
        strides = row_major_strides(shape, itemsize)
    return View(tensor.data + tensor.byte_offset if tensor.data else 0, shape, strides, itemsize, (capsule, producer))


def _dlpack_type_name(code: int, bits: int, lanes: int) -> str:
    if (code, bits) in TYPES_BY_CODE:
        name = TYPES_BY_CODE[code, bits].name
    else:
        name = f"complex{bits}" if code == _DLPACK_COMPLEX else f"DLPack's type {code} of {bits} bits"
    return name if lanes == 1 else f"{name} in {lanes} lanes"


def _expect_device(entry: Entry, kind: int, ordinal: int) -> None:
    if kind in (DL_CPU, DL_CUDA_HOST):
        given = "cpu"
    elif kind == DL_CUDA:
        given = f"cuda:{ordinal}"
    elif kind == DL_CUDA_MANAGED:
        given = "CUDA's managed memory" if entry._gpu is None else f"cuda:{entry._gpu}"
    else:
        given = f"DLPack's device type {int(kind)}"
    expect(entry, "device", "cpu" if entry._gpu is None else f"cuda:{entry._gpu}", given)


def as_number(entry: Entry, array: Any) -> object:
    """The Python number that a NumPy scalar or an array of rank 0 holds. Anything else comes back as it is."""
    if array.shape != ():
        raise Error(f"{entry.kind} '{entry.name}' takes a number, but got an array of shape {array.shape}", "argument")
    is_time = isinstance(array, np.ndarray | np.generic) and array.dtype.kind in "mM"
    return array if is_time or isinstance(array, np.ma.MaskedArray) or not hasattr(array, "item") else array.item()


def unpacked_copies(entries: Collection[Entry], views: Mapping[str, View]) -> dict[str, View]:
    """Of the inputs whose strides are no whole number of elements."""
    copies = {}
    for entry in entries:
        view = views[entry.name]
        if not view.is_packed():
            continue
        others = [other for other in entries if other is not entry and other._gpu is None]
        # Norn sees only the copy, so what it would refuse of the original is refused here.
        for other in others:
            if (entry.updated or other.updated) and _overlap(view, views[other.name]):
                one, two = (entry, other) if entry.updated else (other, entry)
                raise refusal(one, f"is updated, but shares memory with input '{two.name}'")
        if entry.updated and _may_overlap_itself(view):
            raise refusal(entry, "is updated, but may overlap itself")
        copies[entry.name] = view_of_array(_compact_copy(view.words()))
    return copies


def write_back(entries: Collection[Entry], copies: Mapping[str, View], views: Mapping[str, View]) -> None:
    for entry in entries:
        if entry.updated and entry.name in copies:
            views[entry.name].words()[...] = copies[entry.name].owner


def _compact_copy(array: "np.ndarray[Any, Any]") -> "np.ndarray[Any, Any]":
    """An axis that repeats one element stays that way."""
    repeats = [stride == 0 and size > 1 for size, stride in zip(array.shape, array.strides, strict=True)]
    if not any(repeats):
        return array.copy(order="K")
    distinct = array[tuple(slice(1 if repeated else None) for repeated in repeats)]
    return np.broadcast_to(distinct.copy(order="K"), array.shape)


def _overlap(one: View, other: View) -> bool:
    """Strides so tangled that the search gives up count as overlapping."""
    try:
        has_memory = one.data_ptr() and other.data_ptr()
        return bool(has_memory and np.shares_memory(one.words(), other.words(), max_work=_OVERLAP_STEPS))
    except RuntimeError:
        return True


def _may_overlap_itself(view: View) -> bool:
    """False if each axis steps over all that the axes of smaller strides reach."""
    reach = view.itemsize
    for stride, size in sorted(zip(map(abs, view.byte_strides), view.shape, strict=True)):
        if size > 1 and stride < reach:
            return True
        reach += (size - 1) * stride
    return False
