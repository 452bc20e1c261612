"""The few calls of CUDA's driver that results on a GPU need without PyTorch."""

import contextlib
import ctypes
import functools
import os
import weakref
from collections.abc import Iterator
from ctypes import byref, c_char_p, c_int, c_size_t, c_uint64, c_void_p

from ._library import Error

_OUT_OF_MEMORY = 2


class Memory:
    """Bytes on a GPU, which are freed with this object."""

    def __init__(self, size: int, gpu: int) -> None:
        self._context = _context(gpu)
        address = c_uint64()
        if size >= 2**63:
            raise Error(f"cannot allocate {size} bytes on cuda:{gpu}", "memory")
        with _current(self._context):
            # The driver gives no empty allocation, and NumPy takes no null address.
            _call("cuMemAlloc_v2", byref(address), c_size_t(max(size, 1)))
        self.address = address.value
        weakref.finalize(self, _free, self._context, address).atexit = False

    def copy_to_host(self, destination: int, size: int) -> None:
        with _current(self._context):
            # Whoever shares the memory may be writing to it, on any stream.
            _call("cuCtxSynchronize")
            if size:
                _call("cuMemcpyDtoH_v2", c_void_p(destination), c_uint64(self.address), c_size_t(size))


def wait(gpu: int) -> None:
    """For the legacy default stream."""
    with _current(_context(gpu)):
        _call("cuStreamSynchronize", c_void_p())


def _free(context: c_void_p, address: c_uint64) -> None:
    """The driver first waits for the work that may still use the memory."""
    with _current(context):
        _call("cuMemFree_v2", address)


def _context(gpu: int) -> c_void_p:
    """The one in which the library works: the thread's current context if that is on this GPU, else the primary one."""
    context, device = c_void_p(), c_int()
    _call("cuCtxGetCurrent", byref(context))
    if context:
        _call("cuCtxGetDevice", byref(device))
        if device.value == _device(gpu):
            return context
    return _primary_context(gpu)


@functools.cache
def _device(gpu: int) -> int:
    device = c_int()
    _call("cuDeviceGet", byref(device), c_int(gpu), subject=f"cuda:{gpu}")
    return device.value


@functools.cache
def _primary_context(gpu: int) -> c_void_p:
    context = c_void_p()
    _call("cuDevicePrimaryCtxRetain", byref(context), c_int(_device(gpu)), subject=f"cuda:{gpu}")
    return context


@contextlib.contextmanager
def _current(context: c_void_p) -> Iterator[None]:
    _call("cuCtxPushCurrent_v2", context)
    try:
        yield
    finally:
        _driver().cuCtxPopCurrent_v2(byref(c_void_p()))


@functools.cache
def _driver() -> ctypes.CDLL:
    """The one that the library loads."""
    try:
        driver = ctypes.CDLL(os.environ.get("NORN_CUDA_DRIVER") or "libcuda.so.1")
    except OSError as error:
        raise Error(f"cannot load CUDA's driver: {error}", "device") from None
    _check(driver, "cuInit", driver.cuInit(0))
    return driver


def _call(function: str, *arguments: object, subject: str = "") -> None:
    _check(_driver(), f"{function} of {subject}" if subject else function, getattr(_driver(), function)(*arguments))


def _check(driver: ctypes.CDLL, action: str, status: int) -> None:
    if status:
        reason = c_char_p()
        driver.cuGetErrorString(status, byref(reason))
        text = reason.value.decode(errors="replace") if reason.value else f"error {status}"
        raise Error(f"{action} failed: {text}", "memory" if status == _OUT_OF_MEMORY else "device")
