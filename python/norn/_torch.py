"""What PyTorch gives a call of a `Program`: checks of its tensors, memory, streams and threads."""

import ctypes
import functools
from collections.abc import Sequence
from ctypes import c_void_p
from pathlib import Path

import torch

from . import _library as c
from ._boundary import Boundary
from ._entry import TYPES_BY_NAME, Entry
from ._frame import Frame
from ._pages import LEAST_BYTES_TO_KEEP, Workspace, in_huge_pages

# Norn's names for the back end's types. It leaves the 8-bit floats to PyTorch.
TYPE_NAMES = {getattr(torch, name): each.text for name, each in TYPES_BY_NAME.items() if not name.startswith("float8")}


class TorchHost:
    """Runs one program into PyTorch's tensors."""

    def __init__(self, handle: c_void_p, parameters: Sequence[Entry], outputs: Sequence[Entry], device: str) -> None:
        self.frames: list[Frame] = []
        self.boundary = Boundary(parameters, traced=False)
        self._boundaries_of_one = {entry.name: Boundary([entry], traced=False) for entry in parameters}
        self._signature = handle, parameters, outputs
        self._outputs = [(entry.dtype, entry.device) for entry in outputs]
        self._gpu = torch.device(device) if device.startswith("cuda") else None

    def admit_one(self, entry: Entry, tensor: torch.Tensor) -> torch.Tensor:
        """For a call that has other arrays too."""
        return self._boundaries_of_one[entry.name].admit(tensor)[0]

    def new_frame(self) -> Frame:
        frame = Frame(*self._signature)
        frame.options.allocate = c.Allocate(functools.partial(_allocate, frame.temporaries, frame.failures))
        if _gomp_parallel():
            frame.options.parallel_for = ctypes.cast(c.library().norn_openmp_parallel_for, c_void_p)
            frame.options.parallel_for_user = _gomp_parallel()
        return frame

    def allocate(self, shapes: Sequence[Sequence[int]]) -> list[torch.Tensor]:
        return [
            in_huge_pages(torch.empty(shape, dtype=dtype, device=device))
            for shape, (dtype, device) in zip(shapes, self._outputs, strict=True)
        ]

    def run(self, frame: Frame) -> int:
        options = frame.options
        options.threads = torch.get_num_threads()
        if torch.cuda.is_initialized():
            streams = [self.stream(gpu) for gpu in range(torch.cuda.device_count())]
            array = (c_void_p * len(streams))(*streams)
            options.other_streams, options.other_stream_count = ctypes.addressof(array), len(streams)
            options.stream = torch.cuda.current_stream(self._gpu).cuda_stream if self._gpu else None
        return frame.run()

    def stream(self, gpu: int) -> int:
        return int(torch.cuda.current_stream(gpu).cuda_stream)

    def wait(self, gpu: int) -> None:
        torch.cuda.current_stream(gpu).synchronize()

    def mark_updated(self, tensor: torch.Tensor) -> None:
        """So that autograd refuses a gradient which needs the old value."""
        torch.autograd.graph.increment_version(tensor)


@functools.cache
def _gomp_parallel() -> int | None:
    """The entry to PyTorch's OpenMP threads. They spin after each loop, so other threads would find no core free."""
    if "parallel backend: OpenMP" not in torch.__config__.parallel_info():
        return None
    try:
        return ctypes.cast(ctypes.CDLL(str(Path(torch._C.__file__))).GOMP_parallel, c_void_p).value
    except AttributeError:
        return None


def _allocate(
    held: list[object], failures: list[BaseException], _user: int, size: int, kind: int, index: int, _stream: int
) -> int | None:
    try:
        device = torch.device("cuda", index) if kind == c.DL_CUDA else torch.device("cpu")
        is_kept = device.type == "cpu" and size >= LEAST_BYTES_TO_KEEP
        memory = Workspace(size) if is_kept else in_huge_pages(torch.empty(size, dtype=torch.uint8, device=device))
    except BaseException as error:
        failures.append(error)
        return None
    held.append(memory)
    return int(memory.data_ptr())
