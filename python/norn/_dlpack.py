"""Reads and writes the capsules of DLPack's Python protocol."""

import ctypes
from collections.abc import Sequence
from ctypes import PYFUNCTYPE, Structure, c_char_p, c_int, c_uint32, c_uint64, c_void_p, py_object
from typing import Any

import numpy as np

from ._entry import ElementType
from ._library import DLTensor

VERSION = (1, 1)
READ_ONLY, IS_COPIED = 1, 2
# How the protocol names CUDA's legacy default stream, whose handle is 0.
LEGACY_STREAM = 1

# Prototypes of our own, since other packages set `argtypes` on the functions that `pythonapi` shares.
_is_capsule = PYFUNCTYPE(c_int, py_object, c_char_p)(("PyCapsule_IsValid", ctypes.pythonapi))
_capsule_pointer = PYFUNCTYPE(c_void_p, py_object, c_char_p)(("PyCapsule_GetPointer", ctypes.pythonapi))


class _VersionedTensor(Structure):
    _fields_ = [
        ("major", c_uint32),
        ("minor", c_uint32),
        ("context", c_void_p),
        ("deleter", c_void_p),
        ("flags", c_uint64),
        ("tensor", DLTensor),
    ]


def request(producer: Any, stream: int | None, *, in_place: bool) -> object:
    """A capsule whose memory is ready for work on `stream`, which is None on the CPU."""
    options = {} if stream is None else {"stream": stream or LEGACY_STREAM}
    try:
        return producer.__dlpack__(**options, max_version=VERSION, **({"copy": False} if in_place else {}))
    except TypeError:
        # The protocol's own way to find a producer from before release 1.0.
        return producer.__dlpack__(**options)


def contents(capsule: object) -> tuple[DLTensor, int | None]:
    """The tensor, and its flags if the capsule is a versioned one.

    The tensor is only borrowed. It lasts as long as the capsule, whose destructor then calls the producer's deleter.
    """
    if _is_capsule(py_object(capsule), b"dltensor"):
        return DLTensor.from_address(_capsule_pointer(capsule, b"dltensor")), None
    if not _is_capsule(py_object(capsule), b"dltensor_versioned"):
        raise BufferError(f"__dlpack__ returned {capsule!r}, which is no unused DLPack capsule")
    versioned = _VersionedTensor.from_address(_capsule_pointer(capsule, b"dltensor_versioned"))
    if versioned.major != VERSION[0]:
        raise BufferError(f"its capsule is of DLPack {versioned.major}.{versioned.minor}, and Norn reads {VERSION[0]}")
    return versioned.tensor, versioned.flags


def integers(address: int | None, count: int) -> tuple[int, ...]:
    """A tensor's sizes or strides."""
    return tuple((ctypes.c_int64 * count).from_address(address or 0)) if count else ()


class _Interface:
    def __init__(self, owner: object, interface: dict[str, object]) -> None:
        self.owner, self.__array_interface__ = owner, interface


def words_at(
    address: int, shape: Sequence[int], byte_strides: Sequence[int] | None, itemsize: int, owner: object
) -> "np.ndarray[Any, Any]":
    """Memory as unsigned integers, in an array that keeps `owner` alive. Making it reads nothing."""
    interface = {"version": 3, "data": (address, False), "typestr": f"=u{itemsize}", "shape": tuple(shape)}
    return np.asarray(_Interface(owner, interface | {"strides": byte_strides and tuple(byte_strides)}))


def export(
    words: "np.ndarray[Any, Any]", element: ElementType, device: tuple[int, int], max_version: tuple[int, int] | None
) -> object:
    """NumPy's capsule of `words`, with another type and device.

    So the deleter is NumPy's. One written in Python could not run while an exception is set or the interpreter ends.
    """
    versioned = max_version and np.lib.NumpyVersion(np.__version__) >= "2.1.0"
    capsule = words.__dlpack__(max_version=max_version) if versioned else words.__dlpack__()
    tensor, _ = contents(capsule)
    tensor.code, (tensor.device_type, tensor.device_id) = element.code, device
    return capsule
