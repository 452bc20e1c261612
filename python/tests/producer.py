"""A DLPack producer written from the specification, which can make every form of capsule and counts the live ones."""

import ctypes
from ctypes import CFUNCTYPE, POINTER, Structure, c_char_p, c_int32, c_int64, c_uint8, c_uint16, c_uint32, c_void_p

Callback = CFUNCTYPE(None, c_void_p)
new_capsule = ctypes.PYFUNCTYPE(ctypes.py_object, c_void_p, c_char_p, Callback)(("PyCapsule_New", ctypes.pythonapi))


class Tensor(Structure):
    _fields_ = [
        ("data", c_void_p),
        ("device", c_int32 * 2),
        ("ndim", c_int32),
        ("type", c_uint8 * 2),
        ("lanes", c_uint16),
        ("shape", POINTER(c_int64)),
        ("strides", POINTER(c_int64)),
        ("byte_offset", ctypes.c_uint64),
    ]


class Managed(Structure):
    _fields_ = [("tensor", Tensor), ("context", c_void_p), ("deleter", c_void_p)]


class Versioned(Structure):
    _fields_ = [
        ("version", c_uint32 * 2),
        ("context", c_void_p),
        ("deleter", c_void_p),
        ("flags", ctypes.c_uint64),
        ("tensor", Tensor),
    ]


class Producer:
    """Of `f32` by default. With no `version`, it is from before DLPack 1.0 and knows only `stream`."""

    def __init__(self, data, shape, strides=None, *, offset=0, device=(1, 0), type=(2, 32), version=(1, 0), flags=0):
        def integers(values):
            return None if values is None else (c_int64 * len(values))(*values)

        tensor = Tensor(data, device, len(shape), type, 1, integers(shape), integers(strides), offset)
        self.managed = Versioned(version, flags=flags, tensor=tensor) if version else Managed(tensor)
        self.device, self.streams = device, []

    def __dlpack_device__(self):
        return self.device

    def __dlpack__(self, *, stream=None, **newer):
        if newer and isinstance(self.managed, Managed):
            raise TypeError(f"unexpected keywords {newer}")
        self.streams.append(stream)
        name = b"dltensor" if isinstance(self.managed, Managed) else b"dltensor_versioned"
        capsule = new_capsule(ctypes.addressof(self.managed), name, _forget)
        live[id(capsule)] = self
        return capsule


live = {}
_forget = Callback(lambda capsule: live.__delitem__(capsule))
