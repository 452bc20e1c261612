"""Refuses what PyTorch would compute outside an exact graph.

`torch.compile` runs some code eagerly without asking its back end: around a graph break, past its limit of
compilations, and in a function that it skips, such as the step of a fused optimizer.
"""

from typing import Any

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from ._library import Error

aten = torch.ops.aten

_MAKE = "empty empty_like empty_strided empty_permuted new_empty new_empty_strided zeros zeros_like new_zeros zero"
_FILL = "ones ones_like new_ones full full_like new_full fill scalar_tensor lift_fresh lift_fresh_copy"
_MOVE = (
    "_to_copy copy clone cat stack repeat flip roll tril triu where masked_fill constant_pad_nd _unsafe_view index "
    "index_select gather embedding masked_select nonzero resize set _local_scalar_dense _assert_async record_stream "
    "as_strided_copy as_strided_scatter view_copy nonzero_static"
)
_COMPARE = "eq ne lt le gt ge equal isin isnan isinf argmax argmin all any"
_EXACT = frozenset(f"{_MAKE} {_FILL} {_MOVE} {_COMPARE}".split())
_COLLECTIVES = ("wait_tensor", "all_gather", "all_to_all", "broadcast")


class ExactOnly(TorchDispatchMode):
    @classmethod
    def ignore_compile_internals(cls) -> bool:
        return True

    def __torch_dispatch__(self, operation: Any, types: Any, arguments: Any = (), options: Any = None) -> Any:
        options = options or {}
        if _is_exact(operation, arguments, options):
            return operation(*arguments, **options)
        # Integers are exact too, but their quotient or logarithm is a float.
        if torch.Tag.nondeterministic_seeded not in operation.tags and not _has_floats((arguments, options)):
            if not _has_floats(result := operation(*arguments, **options)):
                return result
        advice = 'compile the code that calls it with backend="norn" and options={"exact": True}'
        raise Error(f"PyTorch would run {operation.overloadpacket}, which rounds or draws: {advice}", "fusion")


def _is_exact(operation: Any, arguments: Any, options: dict[str, Any]) -> bool:
    """Whatever the types of its operands."""
    leaves = tree_leaves((arguments, options))
    tensors = [leaf for leaf in leaves if isinstance(leaf, torch.Tensor)]
    name = operation.overloadpacket.__name__.removesuffix("_")
    if operation.is_view or operation.namespace == "profiler" or name in _EXACT or name.startswith(_COLLECTIVES):
        return True
    # An exact graph's seed.
    if operation is aten.randint.low:
        return bool(torch.device(options.get("device") or "cpu").type == "cpu")
    # Autograd's sum of two gradients, which is correctly rounded on every device.
    if name == "add" and len(leaves) == len(tensors) == 2:
        return bool(tensors[0].dtype == tensors[1].dtype)
    return name == "index_put" and not any(arguments[3:])


def _has_floats(values: Any) -> bool:
    types = (leaf.dtype for leaf in tree_leaves(values) if isinstance(leaf, torch.Tensor))
    return any(dtype.is_floating_point or dtype.is_complex for dtype in types)
