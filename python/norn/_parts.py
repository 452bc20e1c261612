"""Norn's own decompositions, which come before PyTorch's.

PyTorch has none for most of these. The others say what is wrong with the one that it has.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.fx.experimental.symbolic_shapes import statically_known_true

from ._decompositions import SLICES
from ._rules import overloads

aten = torch.ops.aten
Decomposition = Callable[..., Any]

PARTS: dict[Any, Decomposition] = dict(SLICES)


def _parts_of(names: str) -> Callable[[Decomposition], Decomposition]:
    def register(function: Decomposition) -> Decomposition:
        PARTS.update(dict.fromkeys(overloads(names), function))
        return function

    return register


def _wide(x: Tensor) -> Tensor:
    """In the opmath type. The writer rounds each result to the type that was traced."""
    return x.float() if x.dtype in (torch.float16, torch.bfloat16) else x


def _along(vector: Tensor, axis: int, rank: int) -> Tensor:
    """Shaped to broadcast along one axis."""
    return vector.reshape([vector.numel() if other == axis % rank else 1 for other in range(rank)])


# Elementwise work and layers

_parts_of("angle")(lambda x: torch.where(x.isnan(), x, (x < 0).double() * math.pi))
# PyTorch's treats NaN by the device.
_parts_of("hardshrink_backward softshrink_backward")(lambda grad, x, limit: torch.where(x.abs() <= limit, 0, grad))
_parts_of("addbmm")(lambda x, a, b, **factors: torch.addmm(x, a.transpose(0, 1).flatten(1), b.flatten(0, 1), **factors))


@_parts_of("_addmm_activation")
def _activated_product(*operands: Tensor, use_gelu: bool = False, **factors: Any) -> Tensor:
    """PyTorch's approximates GELU on a GPU."""
    return (aten.gelu if use_gelu else aten.relu)(torch.addmm(*operands, **factors))


@_parts_of("log_sigmoid_backward")
def _log_sigmoid_backward(grad: Tensor, x: Tensor, _buffer: Tensor) -> Tensor:
    """PyTorch's reads the buffer, which only the CPU fills."""
    return _wide(grad) * torch.sigmoid(-_wide(x))


@_parts_of("native_group_norm")
def _group_norm(
    x: Tensor, weight: Tensor | None, bias: Tensor | None, batch: int, channels: int, area: int, groups: int, eps: float
) -> tuple[Tensor, ...]:
    """PyTorch's has one formula for the CPU and another for a GPU."""
    members = channels // groups
    grouped = _wide(x).reshape(batch, groups, members, area)
    variance, mean = torch.var_mean(grouped, (2, 3), correction=0, keepdim=True)
    scale = (variance + eps).rsqrt()
    y = (grouped - mean) * scale
    y = y if weight is None else y * weight.reshape(groups, members, 1)
    y = y if bias is None else y + bias.reshape(groups, members, 1)
    return y.reshape(x.shape), mean.reshape(batch, groups), scale.reshape(batch, groups)


@_parts_of("_weight_norm_interface_backward")
def _weight_norm_backward(grad: Tensor, v: Tensor, g: Tensor, norms: Tensor, dim: int) -> tuple[Tensor, Tensor]:
    direction = _wide(v) / norms
    others = [axis for axis in range(v.dim()) if axis != dim]
    by_g = _wide(grad) * direction
    by_g = by_g.sum(others, keepdim=True) if others else by_g
    return (grad - direction * by_g) * (_wide(g) / norms), by_g


# Distances


@_parts_of("_cdist_forward")
def _distances(a: Tensor, b: Tensor, p: float, _compute_mode: int | None) -> Tensor:
    return torch.linalg.vector_norm(_wide(a).unsqueeze(-2) - b.unsqueeze(-3), p, -1)


@_parts_of("_cdist_backward")
def _distances_backward(grad: Tensor, a: Tensor, b: Tensor, p: float, distances: Tensor) -> Tensor:
    differences, distances = _wide(a).unsqueeze(-2) - b.unsqueeze(-3), distances.unsqueeze(-1)
    if p == 0:
        slopes = torch.zeros_like(differences)
    elif p == math.inf:
        slopes = differences.sign() * (differences.abs() == distances)
    else:
        slopes = torch.where(differences == 0, 0, differences.sign() * (differences.abs() / distances) ** (p - 1))
    return (slopes * grad.unsqueeze(-1)).sum(-2)


def _pairs_before(row: Tensor, rows: int) -> Tensor:
    """`pdist` lists the pairs of row 0 with each later one, then those of row 1, and so on."""
    return row * (2 * rows - row - 1) // 2


@_parts_of("_pdist_forward")
def _pair_distances(x: Tensor, p: float = 2) -> Tensor:
    rows = x.shape[0]
    pairs = torch.arange(rows * (rows - 1) // 2, device=x.device)
    first = torch.searchsorted(_pairs_before(torch.arange(rows, device=x.device), rows), pairs, right=True) - 1
    second = first + 1 + pairs - _pairs_before(first, rows)
    return torch.linalg.vector_norm(aten._unsafe_index(_wide(x), [first]) - aten._unsafe_index(x, [second]), p, -1)


@_parts_of("_pdist_backward")
def _pair_distances_backward(grad: Tensor, x: Tensor, p: float, distances: Tensor) -> Tensor:
    if statically_known_true(grad.numel() == 0):
        return torch.zeros_like(x)
    row = torch.arange(x.shape[0], device=x.device)
    first, second = torch.minimum(row[:, None], row), torch.maximum(row[:, None], row)
    pairs = _pairs_before(first, x.shape[0]) + second - first - 1
    grad, distances = (torch.where(first == second, 0, aten._unsafe_index(own, [pairs])) for own in (grad, distances))
    return _distances_backward(grad, x, x, p, distances)


# Reads and writes

# PyTorch's reads an index of rank 0 on the host.
_parts_of("take")(lambda x, index: aten.index(x.flatten(), [index]))


@_parts_of("index_fill.int_Scalar index_fill.int_Tensor")
def _index_fill(x: Tensor, dim: int, index: Tensor, value: Any) -> Tensor:
    """PyTorch's takes no negative index, where eager does."""
    lines = torch.atleast_1d(x)
    marks = lines.new_zeros(lines.shape[dim], dtype=torch.bool)
    marks = marks.index_put([index], marks.new_ones(()))
    return lines.masked_fill(_along(marks, dim, lines.dim()), value).reshape(x.shape)


@_parts_of("index_reduce")
def _index_reduce(x: Tensor, dim: int, index: Tensor, source: Tensor, reduce: str, **options: Any) -> Tensor:
    source = torch.atleast_1d(source)
    index = _along(index, dim, source.dim()).expand(source.shape)
    return torch.atleast_1d(x).scatter_reduce(dim, index.long(), source, reduce, **options).reshape(x.shape)


@_parts_of("put")
def _put(x: Tensor, index: Tensor, source: Tensor, accumulate: bool = False) -> Tensor:
    return x.flatten().index_put([index.flatten()], source.flatten(), accumulate).reshape(x.shape)


@_parts_of("max_unpool2d max_unpool3d")
def _max_unpool(x: Tensor, indices: Tensor, sizes: Sequence[int], *_settings: Any) -> Tensor:
    """PyTorch's checks no index."""
    leading = x.shape[: -len(sizes)]
    planes = x.new_zeros([*leading, math.prod(sizes)])
    return planes.scatter(-1, indices.flatten(len(leading)), x.flatten(len(leading))).reshape(*leading, *sizes)


# Searches and order statistics


@_parts_of("bucketize.Tensor bucketize.Scalar")
def _bucketize(x: Any, boundaries: Tensor, **options: Any) -> Tensor:
    """PyTorch's unrolls the search, for one number of boundaries."""
    return torch.searchsorted(boundaries, x, **options)


# Up to this many candidates, comparing with each costs less than sorting them.
_FEW_CANDIDATES = 32


@_parts_of("isin.Tensor_Tensor")
def _is_in(x: Tensor, candidates: Tensor, *, assume_unique: bool = False, invert: bool = False) -> Tensor:
    """PyTorch's chooses a method by both sizes, which fixes them."""
    common = torch.result_type(x, candidates)
    x, candidates = x.to(common), candidates.to(common).flatten()
    if statically_known_true(candidates.numel() <= _FEW_CANDIDATES):
        return (x.unsqueeze(-1) == candidates).any(-1) != invert
    ordered = candidates.sort().values
    place = torch.searchsorted(ordered, x).clamp_max(ordered.numel() - 1)
    return (ordered.take(place) == x) != invert


def _ranked(x: Tensor, rank: Callable[[Tensor], Tensor], dim: int, keepdim: bool) -> tuple[Tensor, ...]:
    """An element of each sorted line, and its index. `rank` takes the sorted lines, and says which."""
    ordered = torch.atleast_1d(x).sort(dim=dim, stable=True)
    picked = [own.gather(dim, rank(ordered.values)) for own in ordered]
    return tuple(own if keepdim and x.dim() else own.squeeze(dim) for own in picked)


@_parts_of("kthvalue")
def _kth_value(x: Tensor, k: int, dim: int = -1, keepdim: bool = False) -> tuple[Tensor, ...]:
    return _ranked(x, lambda lines: torch.full_like(lines.narrow(dim, 0, 1), k - 1, dtype=torch.int64), dim, keepdim)


def _median(skips_nans: bool) -> Decomposition:
    def decompose(x: Tensor, dim: int | None = None, keepdim: bool = False) -> Any:
        if dim is None:
            return x.new_full((), math.nan) if x.numel() == 0 else decompose(x.flatten(), 0)[0]

        def rank(lines: Tensor) -> Tensor:
            """NaNs sort last, so the first has the number of the others as its rank."""
            numbers = (~lines.isnan()).sum(dim, keepdim=True)
            middle = (numbers - 1).clamp_min(0) // 2
            return middle if skips_nans else torch.where(numbers < lines.shape[dim], numbers, middle)

        return _ranked(x, rank, dim, keepdim)

    return decompose


_parts_of("median median.dim")(_median(skips_nans=False))
_parts_of("nanmedian nanmedian.dim")(_median(skips_nans=True))


@_parts_of("mode")
def _mode(x: Tensor, dim: int = -1, keepdim: bool = False) -> tuple[Tensor, ...]:
    def rank(lines: Tensor) -> Tensor:
        """The end of the first of the longest runs."""
        places = _along(torch.arange(lines.shape[dim], device=x.device), dim, lines.dim())
        run_starts = torch.where(lines != lines.roll(1, dim), places, 0).cummax(dim).values
        return (places - run_starts).argmax(dim, keepdim=True)

    return _ranked(x, rank, dim, keepdim)
