"""What each mode leaves to PyTorch. The default mode leaves what PyTorch does better, and an exact graph only moves."""

from typing import Any

import torch
from torch import fx

from ._seeds import is_seed
from ._writer import Operation, Unsupported, results

aten = torch.ops.aten

_PRODUCTS = {aten.mm, aten.bmm, aten.mv, aten.dot, aten.addmm, aten.baddbmm, aten.addmv}
_PYTORCHS_BY_DEFAULT = {
    aten.convolution: "PyTorch convolves faster",
    aten.convolution_backward: "PyTorch convolves faster",
    aten.sort: "Norn would order ties unlike eager",
    aten.topk: "Norn would order ties unlike eager",
}
# These move elements or count them, and change none.
_MOVES = {aten.nonzero, aten.masked_select, aten.index, aten.index_put, aten.resize, aten.resize_, aten.set_}
_MOVES |= {aten.as_strided_copy, aten.as_strided_scatter, aten.view_copy, aten.nonzero_static}
_COLLECTIVES = ("wait_tensor", "all_gather", "all_to_all", "broadcast")


def multiplies_faster(operand: torch.Tensor) -> bool:
    """Whether Norn is ahead of PyTorch. It uses no matrix unit and no narrower type, as they round in their own ways."""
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


def is_exact_in_pytorch(node: fx.Node) -> bool:
    """Whether an operation neither rounds nor draws, so that it has the same bits on every device."""
    target: Any = node.target
    namespace, packet = getattr(target, "namespace", None), getattr(target, "overloadpacket", None)
    if namespace == "_c10d_functional":
        return bool(target.__name__.startswith(_COLLECTIVES))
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
