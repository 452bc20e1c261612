"""What each mode leaves to PyTorch. The default mode leaves what PyTorch does better, and an exact graph only moves."""

from typing import Any

import torch
from torch import fx
from torch.fx.experimental.symbolic_shapes import statically_known_true

from ._seeds import is_seed
from ._writer import Operation, Unsupported, results

aten = torch.ops.aten

_PRODUCTS = {aten.mm, aten.bmm, aten.mv, aten.dot, aten.addmm, aten.baddbmm, aten.addmv}
_PYTORCHS_BY_REASON = {
    "Norn would order ties unlike eager": "sort topk",
    "PyTorch convolves faster": "convolution convolution_backward",
    "PyTorch pools faster": """
        max_pool2d_with_indices max_pool2d_with_indices_backward avg_pool2d avg_pool2d_backward
        max_pool3d_with_indices max_pool3d_with_indices_backward avg_pool3d avg_pool3d_backward
        adaptive_max_pool2d adaptive_max_pool2d_backward _adaptive_avg_pool2d _adaptive_avg_pool2d_backward
        adaptive_max_pool3d adaptive_max_pool3d_backward _adaptive_avg_pool3d _adaptive_avg_pool3d_backward""",
    "PyTorch resamples faster": """
        upsample_linear1d upsample_bilinear2d upsample_trilinear3d upsample_bicubic2d
        upsample_nearest1d_backward _upsample_nearest_exact1d_backward
        upsample_nearest2d_backward _upsample_nearest_exact2d_backward
        upsample_nearest3d_backward _upsample_nearest_exact3d_backward
        _upsample_bilinear2d_aa _upsample_bilinear2d_aa_backward _upsample_bicubic2d_aa _upsample_bicubic2d_aa_backward
        grid_sampler_2d grid_sampler_2d_backward grid_sampler_3d grid_sampler_3d_backward""",
    "PyTorch copies runs of elements faster": """
        reflection_pad1d reflection_pad2d reflection_pad3d replication_pad1d replication_pad2d replication_pad3d
        repeat im2col""",
    "PyTorch's kernel is faster": """
        col2im unfold_backward _embedding_bag _embedding_bag_forward_only _pdist_forward _pdist_backward""",
}
_PYTORCHS_BY_DEFAULT = {
    getattr(aten, name): reason for reason, names in _PYTORCHS_BY_REASON.items() for name in names.split()
}
_SUMS_BY_CHANNEL = {aten._native_batch_norm_legit, aten._native_batch_norm_legit_functional, aten.native_batch_norm}
_SUMS_BY_CHANNEL |= {aten.native_batch_norm_backward, aten.native_group_norm, aten.native_group_norm_backward}
# These move elements or count them, and change none.
_MOVES = {aten.nonzero, aten.masked_select, aten.index, aten.index_put, aten.resize, aten.resize_, aten.set_}
_MOVES |= {aten.as_strided_copy, aten.as_strided_scatter, aten.view_copy, aten.nonzero_static}
MOVING_COLLECTIVES = ("wait_tensor", "all_gather", "all_to_all", "broadcast")


def multiplies_faster(operand: torch.Tensor) -> bool:
    """Whether Norn is ahead of PyTorch. It uses no matrix unit and no narrower type, which round in their own ways."""
    if operand.device.type != "cpu":
        return False
    if operand.dtype == torch.bfloat16:
        return not any(torch.cpu.get_capabilities().get(name) for name in ("avx512_bf16", "amx_bf16"))
    if operand.dtype == torch.float16:
        return not any(torch.cpu.get_capabilities().get(name) for name in ("avx512_fp16", "amx_fp16"))
    return operand.dtype == torch.float32 and torch.backends.mkldnn.matmul.fp32_precision in ("none", "ieee")


def leave_if_pytorch_is_better(op: Operation) -> None:
    """For the default mode."""
    packet = op.node.target.overloadpacket  # type: ignore[union-attr]
    if packet in _PRODUCTS and not multiplies_faster(op.result):
        raise Unsupported("PyTorch multiplies this type faster here")
    if packet in _PYTORCHS_BY_DEFAULT:
        raise Unsupported(_PYTORCHS_BY_DEFAULT[packet])
    if packet in _SUMS_BY_CHANNEL and _has_channels_last(op.fake("input")):
        raise Unsupported("PyTorch normalises faster where the channels come last")
    if op.arguments.get("reduce") in ("prod", "multiply"):
        raise Unsupported("PyTorch scatters products faster")


def _has_channels_last(x: torch.Tensor) -> bool:
    return x.dim() > 2 and statically_known_true(x.stride(1) == 1) and not statically_known_true(x.stride(-1) == 1)


def is_exact_in_pytorch(node: fx.Node) -> bool:
    """Whether an operation neither rounds nor draws, so that it has the same bits on every device."""
    target: Any = node.target
    namespace, packet = getattr(target, "namespace", None), getattr(target, "overloadpacket", None)
    if namespace == "_c10d_functional":
        return bool(target.__name__.startswith(MOVING_COLLECTIVES))
    if namespace not in ("aten", "prims"):
        return False
    if target.is_view or is_seed(node):
        return True
    if torch.Tag.nondeterministic_seeded in target.tags:
        return False
    if packet in (aten._to_copy, aten.copy, aten.copy_):
        return len({fake.dtype for fake in _tensors_of(node)}) == 1
    if packet in _MOVES:
        return not Operation.arguments_of(node).get("accumulate")
    return not any(fake.is_floating_point() or fake.is_complex() for fake in _tensors_of(node))


def _tensors_of(node: fx.Node) -> list[torch.Tensor]:
    return [fake for own in (node, *node.all_input_nodes) for fake in results(own)]
