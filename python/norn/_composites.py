"""Traces some composite operations in Norn's own way.

PyTorch expands a composite before any decomposition sees it, and these by their operands' device or strides. A result
would then depend on those, so the expansions are replaced for as long as a graph is traced.
"""

import contextlib
import functools
import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import torch
from torch._subclasses.functional_tensor import FunctionalTensor
from torch.fx.experimental.symbolic_shapes import free_unbacked_symbols
from torch.utils._pytree import tree_leaves

from ._attention import as_one_operation
from ._shares import multiplies_faster

aten = torch.ops.aten
_COMPOSITE = torch.DispatchKey.CompositeImplicitAutograd


def _linear(x: torch.Tensor, weight: torch.Tensor, bias: torch.Tensor | None = None) -> Any:
    """PyTorch rounds a half before it adds the bias, unless `x` is row-major."""
    if bias is None or bias.dim() > 1 or weight.dim() != 2:
        return NotImplemented
    rows = x.reshape(math.prod(x.shape[:-1]), x.shape[-1])
    return aten._unsafe_view(torch.addmm(bias, rows, weight.t()), [*x.shape[:-1], weight.shape[0]])


def _rms_norm(
    x: torch.Tensor, shape: Sequence[int], weight: torch.Tensor | None = None, eps: float | None = None
) -> Any:
    """PyTorch has a kernel for a GPU, and a formula for the CPU."""
    wide = x.to(torch.promote_types(x.dtype, torch.float32))
    mean_square = wide.square().mean([*range(-len(shape), 0)], keepdim=True)
    y = wide * (mean_square + (torch.finfo(wide.dtype).eps if eps is None else eps)).rsqrt()
    return (y if weight is None else y * weight).to(x.dtype)


def _attention(exact: bool, query: torch.Tensor, *arguments: Any, **options: Any) -> Any:
    if exact or multiplies_faster(query):
        return as_one_operation(exact, query, *arguments, **options)
    return NotImplemented


def _is_ordinary(tensor: torch.Tensor) -> bool:
    """A subclass has its own idea of the operation, and a size that depends on data cannot be compared."""
    return type(tensor) is FunctionalTensor and not tensor.is_complex() and not free_unbacked_symbols(tensor)


def _expansion(operation: Any, replacement: Callable[..., Any]) -> Callable[..., Any]:
    def expand(*arguments: Any, **options: Any) -> Any:
        tensors = [x for x in tree_leaves((arguments, options)) if isinstance(x, torch.Tensor)]
        if all(map(_is_ordinary, tensors)) and not torch._C._are_functorch_transforms_active():
            if (result := replacement(*arguments, **options)) is not NotImplemented:
                return result
        return operation._op_dk(_COMPOSITE, *arguments, **options)

    return expand


@contextlib.contextmanager
def own_composites(exact: bool) -> Iterator[None]:
    """Only PyTorch's tracer sees the replacements, and it traces one graph at a time."""
    replacements: dict[Any, Callable[..., Any]] = {
        aten.scaled_dot_product_attention.default: functools.partial(_attention, exact)
    }
    if exact:
        replacements |= {aten.linear.default: _linear, aten.rms_norm.default: _rms_norm}
    with contextlib.ExitStack() as restore:
        for operation, replacement in replacements.items():
            restore.callback(_set_kernels, operation, operation.py_kernels)
            _set_kernels(operation, operation.py_kernels | {_COMPOSITE: _expansion(operation, replacement)})
        yield


def _set_kernels(operation: Any, kernels: dict[Any, Any]) -> None:
    operation.py_kernels = kernels
    operation._dispatch_cache.clear()
