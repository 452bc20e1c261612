"""Asks Linux for huge pages under large new tensors, as NumPy does for its arrays.

PyTorch takes such a tensor straight from the system, so each of its pages faults when a kernel first writes to it. In
pages of 4 KiB that costs more than most kernels do.
"""

import ctypes
import mmap

import torch

_HUGE_PAGE = 2 << 20
# A smaller tensor need not hold one whole huge page.
LEAST_BYTES_FOR_HUGE_PAGES = 2 * _HUGE_PAGE

_madvise = ctypes.CDLL(None).madvise
_madvise.argtypes = ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int


def in_huge_pages(tensor: torch.Tensor) -> torch.Tensor:
    """For a dense tensor that nothing has written to. It is only advice, so a refusal is no failure."""
    if tensor.nbytes >= LEAST_BYTES_FOR_HUGE_PAGES and tensor.is_cpu:
        before_page = -tensor.data_ptr() % mmap.PAGESIZE
        _madvise(tensor.data_ptr() + before_page, tensor.nbytes - before_page, mmap.MADV_HUGEPAGE)
    return tensor
