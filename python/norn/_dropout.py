"""Dropout as a seed and a pure mask, so that the backward graph rebuilds the mask instead of loading it."""

import functools
from collections.abc import Sequence

import torch
from torch import fx
from torch._prims_common import compute_elementwise_output_logical_to_physical_perm
from torch.utils.checkpoint import CheckpointPolicy

from ._program import Program
from ._seeds import new_seed

aten = torch.ops.aten


@functools.cache
def _mask_program(rank: int, device: torch.device) -> Program:
    dims = [f"d{axis}" for axis in range(rank)]
    lines = [f"dim {dim}" for dim in dims] + ["input seed: i64[]", "scalar position: i64", "scalar keep: f64"]
    lines += [f"mask = bernoulli([{', '.join(dims)}], keep, key=philox_key(seed, 4 * position))", "output mask"]
    return Program("\n".join(lines), device)


@torch.library.custom_op("norn::keep_mask", mutates_args=())
def keep_mask(
    seed: torch.Tensor,
    position: int,
    shape: Sequence[int],
    p: float,
    layout: Sequence[int] | None = None,
    device: torch.device | None = None,
) -> torch.Tensor:
    """The elements that dropout keeps: the draw at `position` of the Philox stream of `seed`.

    `layout` lists the axes from the outermost in memory to the innermost. It changes no value, and nor does
    `device`, which is the seed's by default.
    """
    (mask,) = _mask_program(len(shape), seed.device)(seed, position, 1 - p, *shape)
    empty = _empty_mask(seed, position, shape, p, layout, device)
    return mask if (empty.stride(), empty.device) == (mask.stride(), mask.device) else empty.copy_(mask)


def _empty_mask(
    seed: torch.Tensor,
    position: int,
    shape: Sequence[int],
    p: float,
    layout: Sequence[int] | None = None,
    device: torch.device | None = None,
) -> torch.Tensor:
    return torch.empty_permuted(shape, layout or [*range(len(shape))], dtype=torch.bool, device=device or seed.device)


keep_mask.register_fake(_empty_mask)


def decompose(exact: bool, x: torch.Tensor, p: float, train: bool | None) -> tuple[torch.Tensor, torch.Tensor]:
    """Stands for aten.native_dropout. Both results are laid out as `x` is."""
    if x.device.type not in ("cpu", "cuda"):
        return NotImplemented  # type: ignore[no-any-return]
    if train is False or p == 0:
        return x.clone(), torch.ones_like(x, dtype=torch.bool)
    layout, _ = compute_elementwise_output_logical_to_physical_perm(x)
    mask = torch.ops.norn.keep_mask(new_seed(x.device, exact), 0, x.shape, p, layout, x.device)
    return aten.native_dropout_backward(x, mask, 0.0 if p == 1 else 1 / (1 - p)), mask


def decompose_backward(x: torch.Tensor, mask: torch.Tensor, scale: float) -> torch.Tensor:
    """Stands for aten.native_dropout_backward where its trace is wrong: that is row-major whatever the operands are."""
    layout, _ = compute_elementwise_output_logical_to_physical_perm(*torch.broadcast_tensors(x, mask))
    return NotImplemented if layout == sorted(layout) else x * mask * scale  # type: ignore[no-any-return]


def rebuild_masks(joint: fx.GraphModule) -> None:
    """Has the partitioner save no mask."""
    for mask in joint.graph.find_nodes(op="call_function", target=torch.ops.norn.keep_mask.default):
        mask.meta["recompute"] = CheckpointPolicy.MUST_RECOMPUTE
        mask.meta.pop("ac_graph_id", None)
