"""Loads libnorn, and declares what norn/c_api.h does."""

import ctypes
import functools
import os
from ctypes import CFUNCTYPE, POINTER, Structure, c_char_p, c_int32, c_int64, c_size_t, c_uint64, c_void_p
from pathlib import Path

SONAME = "libnorn.so.0"
KINDS = ("ok", "syntax", "fusion", "argument", "device", "memory", "callback", "internal")
ENTRY_TENSOR, ENTRY_SCALAR, ENTRY_DIM = range(3)
TENSOR, INT, UINT, FLOAT = range(4)
DL_CPU, DL_CUDA, DL_CUDA_HOST, DL_CUDA_MANAGED = 1, 2, 3, 13

Allocate = CFUNCTYPE(c_void_p, c_void_p, c_size_t, c_int32, c_int32, c_void_p)
Log = CFUNCTYPE(None, c_void_p, c_char_p, c_char_p)


class Error(RuntimeError):
    """A failure that Norn reports. `kind` is "syntax", "fusion", "argument", "device", "memory" or "internal"."""

    def __init__(self, message: str, kind: str = "internal") -> None:
        super().__init__(message)
        self.kind = kind


class DLTensor(Structure):
    _fields_ = [
        ("data", c_void_p),
        ("device_type", c_int32),
        ("device_id", c_int32),
        ("ndim", c_int32),
        ("code", ctypes.c_uint8),
        ("bits", ctypes.c_uint8),
        ("lanes", ctypes.c_uint16),
        ("shape", c_void_p),
        ("strides", c_void_p),
        ("byte_offset", c_uint64),
    ]


class Argument(Structure):
    _fields_ = [("kind", c_int64), ("value", c_uint64)]


class CompileOptions(Structure):
    _fields_ = [("size", c_size_t), ("device", c_char_p), ("file", c_char_p), ("cpu", c_char_p), ("log", Log)]


class RunOptions(Structure):
    _fields_ = [
        ("size", c_size_t),
        ("generator", c_void_p),
        ("random_state", c_void_p),
        ("stream", c_void_p),
        ("other_streams", c_void_p),
        ("other_stream_count", c_size_t),
        ("workspace", c_void_p),
        ("workspace_bytes", c_size_t),
        ("allocate", Allocate),
        ("deallocate", c_void_p),
        ("allocator_user", c_void_p),
        ("parallel_for", c_void_p),
        ("parallel_for_user", c_void_p),
        ("threads", c_int64),
    ]


class Entry(Structure):
    _fields_ = [
        ("name", c_char_p),
        *((name, c_int32) for name in ("kind", "updated", "type_code", "type_bits", "device_type", "device_id")),
        ("rank", c_size_t),
        ("shape", POINTER(c_char_p)),
    ]


class Signature(Structure):
    _fields_ = [
        ("parameter_count", c_size_t),
        ("parameters", POINTER(POINTER(Entry))),
        ("output_count", c_size_t),
        ("outputs", POINTER(POINTER(Entry))),
    ]


class Statistics(Structure):
    _fields_ = [("size", c_size_t), *((name, c_int64) for name in ("compiled", "cache_hits", "launches", "copies"))]


@functools.cache
def library() -> ctypes.CDLL:
    """The library that NORN_LIBRARY names, else the one beside this file, else the one on the loader's path."""
    beside = Path(__file__).with_name(SONAME)
    path = os.environ.get("NORN_LIBRARY") or (str(beside) if beside.exists() else SONAME)
    try:
        loaded = ctypes.CDLL(path)
    except OSError as error:
        raise OSError(f"cannot load Norn's library ({error}); set NORN_LIBRARY to the path of libnorn.so") from None
    # Callers pass ctypes values, because converting arguments by `argtypes` would double the cost of a call.
    loaded.norn_last_error.restype = loaded.norn_version.restype = c_char_p
    loaded.norn_program_free.restype = loaded.norn_generator_free.restype = None
    return loaded


def check(status: int) -> None:
    """Raises this thread's last error, unless `status` is NORN_OK."""
    if status:
        kind = KINDS[status] if status < len(KINDS) else "internal"
        raise Error(library().norn_last_error().decode(errors="replace"), kind)
