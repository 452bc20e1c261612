"""What a call of a `Program` has without PyTorch: NumPy's memory or the driver's, and Norn's own threads."""

import functools
import math
from collections.abc import Sequence
from ctypes import c_void_p
from typing import Any

import numpy as np

from . import _cuda, _dlpack
from ._arrays import View, row_major_strides, view_of_array
from ._entry import ElementType, Entry
from ._frame import Frame
from ._library import DL_CPU, DL_CUDA, Error


class NumpyHost:
    """Runs one program into NumPy's arrays, and into `GpuArray`s. GPUs work on their legacy default streams."""

    def __init__(self, handle: c_void_p, parameters: Sequence[Entry], outputs: Sequence[Entry]) -> None:
        self.frames: list[Frame] = []
        self.new_frame = functools.partial(Frame, handle, parameters, outputs)
        self._outputs = outputs

    def allocate(self, shapes: Sequence[Sequence[int]]) -> list[View]:
        """Each view's owner is the result."""
        return [_new_output(entry, shape) for entry, shape in zip(self._outputs, shapes, strict=True)]

    def run(self, frame: Frame) -> int:
        return int(frame.run())

    def stream(self, gpu: int) -> int:
        return 0

    def wait(self, gpu: int) -> None:
        _cuda.wait(gpu)


def _new_output(entry: Entry, shape: Sequence[int]) -> View:
    element = entry._type
    if entry._gpu is None:
        return view_of_array(np.empty(shape, _dtype(element, entry.name)))
    array = GpuArray(entry.name, element, shape, entry._gpu)
    return View(array._memory.address, shape, row_major_strides(shape, element.itemsize), element.itemsize, array)


@functools.lru_cache
def _dtype(element: ElementType, output: str) -> "np.dtype[Any]":
    if not element.name.startswith(("bfloat", "float8")):
        return np.dtype(element.name)
    try:
        import ml_dtypes
    except ModuleNotFoundError:
        advice = "install ml_dtypes, or cast it in the fusion"
        raise Error(f"output '{output}' is {element.text}, which NumPy lacks; {advice}", "argument") from None
    return np.dtype(getattr(ml_dtypes, element.name))


class GpuArray:
    """A finished, row-major result on a GPU. Any `from_dlpack` shares its memory, and `numpy.asarray` copies it."""

    def __init__(self, name: str, element: ElementType, shape: Sequence[int], gpu: int) -> None:
        self.shape = tuple(shape)
        self._name, self._element, self._gpu = name, element, gpu
        self._memory = _cuda.Memory(math.prod(shape) * element.itemsize, gpu)

    def __repr__(self) -> str:
        return f"<{self._element.text}{list(self.shape)} on cuda:{self._gpu}>"

    def __reduce__(self) -> Any:
        raise TypeError("a result on a GPU cannot be copied or pickled; pass it to from_dlpack or numpy.asarray")

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> "np.ndarray[Any, Any]":
        if copy is False:
            raise ValueError(f"'{self._name}' is on a GPU, so NumPy can only have a copy of it")
        array = self._on_host().view(_dtype(self._element, self._name))
        return array if dtype is None else array.astype(dtype, copy=False)

    def __dlpack_device__(self) -> tuple[int, int]:
        return DL_CUDA, self._gpu

    def __dlpack__(
        self,
        *,
        stream: int | None = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> object:
        """No stream has anything to wait for."""
        device = self.__dlpack_device__()
        if dl_device == (DL_CPU, 0) and copy is not False:
            return _dlpack.export(self._on_host(), self._element, (DL_CPU, 0), max_version)
        if copy or dl_device not in (None, device):
            raise BufferError(f"'{self._name}' can only be shared on cuda:{self._gpu}, or copied to the CPU")
        words = _dlpack.words_at(self._memory.address, self.shape, None, self._element.itemsize, self._memory)
        return _dlpack.export(words, self._element, device, max_version)

    def _on_host(self) -> "np.ndarray[Any, Any]":
        words = np.empty(self.shape, f"u{self._element.itemsize}")
        self._memory.copy_to_host(words.ctypes.data, words.nbytes)
        return words
