"""Spares large tensors on the CPU their page faults.

PyTorch takes such a tensor straight from the system, so each of its pages faults when a kernel first writes to it. In
pages of 4 KiB that costs more than most kernels do.
"""

import ctypes
import mmap
from collections import deque

import torch

_HUGE_PAGE = 2 << 20
# A smaller tensor need not hold one whole huge page.
LEAST_BYTES_FOR_HUGE_PAGES = 2 * _HUGE_PAGE
# The C library keeps smaller blocks itself.
LEAST_BYTES_TO_KEEP = 32 << 20

_madvise = ctypes.CDLL(None).madvise
_madvise.argtypes = ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int


def _advise(tensor: torch.Tensor, advice: int) -> None:
    """About the pages that are the tensor's alone. It is only advice, so a refusal is no failure."""
    before_first = -tensor.data_ptr() % mmap.PAGESIZE
    pages = (tensor.nbytes - before_first) // mmap.PAGESIZE
    _madvise(tensor.data_ptr() + before_first, pages * mmap.PAGESIZE, advice)


def in_huge_pages(tensor: torch.Tensor) -> torch.Tensor:
    """For a dense tensor that nothing has written to. NumPy does the same for its arrays."""
    if tensor.nbytes >= LEAST_BYTES_FOR_HUGE_PAGES and tensor.is_cpu:
        _advise(tensor, mmap.MADV_HUGEPAGE)
    return tensor


class Workspace:
    """A call's large temporary memory. When the call drops it, it is kept for the next. Linux may take its pages."""

    _kept: deque[torch.Tensor] = deque(maxlen=1)

    def __init__(self, size: int) -> None:
        self._memory = self._take_kept(size)
        if self._memory is None:
            self._memory = in_huge_pages(torch.empty(size, dtype=torch.uint8, device="cpu"))
        self.data_ptr = self._memory.data_ptr

    def __del__(self) -> None:
        if self._memory is not None:
            _advise(self._memory, mmap.MADV_FREE)
            self._kept.append(self._memory)

    def _take_kept(self, size: int) -> torch.Tensor | None:
        """One that is too small is freed."""
        try:
            kept = self._kept.pop()
        except IndexError:
            return None
        return kept if kept.nbytes >= size else None
