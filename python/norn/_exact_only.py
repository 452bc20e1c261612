"""Refuses what PyTorch would compute outside an exact graph.

`torch.compile` runs some code eagerly without asking its back end: around a graph break, past its limit of
compilations, and in a function that it skips, such as the step of a fused optimizer.
"""

from typing import Any

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from ._library import Error
from ._shares import MOVING_COLLECTIVES

_MAKE = "empty empty_like empty_strided empty_permuted new_empty new_empty_strided zeros zeros_like new_zeros"
_FILL = "zero _foreach_zero ones ones_like new_ones full full_like new_full fill scalar_tensor lift_fresh_copy"
_MOVE = (
    "_to_copy copy clone cat stack repeat flip roll tril triu where masked_fill constant_pad_nd _unsafe_view index "
    "index_select index_copy gather embedding masked_select nonzero resize set _local_scalar_dense _assert_async "
    "record_stream as_strided_copy as_strided_scatter view_copy nonzero_static slice_backward select_backward abs neg"
)
_COMPARE = "eq ne lt le gt ge equal isin isnan isinf argmax argmin all any max min amax amin"
_EXACT = frozenset(f"{_MAKE} {_FILL} {_MOVE} {_COMPARE}".split())
# The CPU's generator gives the same integers on every machine. They are an exact graph's seed, and a loader's order.
_INTEGER_DRAWS = ("randint", "random", "randperm")


class ExactOnly(TorchDispatchMode):
    @classmethod
    def ignore_compile_internals(cls) -> bool:
        return True

    def __torch_dispatch__(self, operation: Any, types: Any, arguments: Any = (), options: Any = None) -> Any:
        options = options or {}
        name = operation.overloadpacket.__name__.removesuffix("_")
        if _is_exact(operation, name, arguments, options):
            return operation(*arguments, **options)
        # In inference mode, PyTorch has not yet expanded a composite operation.
        with self:
            if (result := operation.decompose(*arguments, **options)) is not NotImplemented:
                return result
        # Integers are exact too, but their quotient or logarithm is a float.
        draws = torch.Tag.nondeterministic_seeded in operation.tags
        if (not draws or name in _INTEGER_DRAWS) and not _has_floats((arguments, options)):
            result = operation(*arguments, **options)
            if not _has_floats(result) and (not draws or result.is_cpu):
                return result
        advice = (
            'compile the code that calls it with backend="norn" and options={"exact": True}. '
            "If it is compiled so, torch.compile has skipped it, and with fullgraph=True says why"
        )
        raise Error(f"PyTorch would run {operation.overloadpacket}, which rounds or draws: {advice}", "fusion")


def _is_exact(operation: Any, name: str, arguments: Any, options: dict[str, Any]) -> bool:
    """Whatever the types of its operands."""
    if operation.is_view or operation.namespace == "profiler" or name in _EXACT or name.startswith(MOVING_COLLECTIVES):
        return True
    # Autograd's sum of two gradients, which is correctly rounded on every device.
    if name == "add" and not options and len(arguments) == 2 and isinstance(arguments[1], torch.Tensor):
        return bool(arguments[0].dtype == arguments[1].dtype)
    if name == "index_put":
        return not any(arguments[3:])
    return name == "scatter" and "reduce" not in options


def _has_floats(values: Any) -> bool:
    types = (leaf.dtype for leaf in tree_leaves(values) if isinstance(leaf, torch.Tensor))
    return any(dtype.is_floating_point or dtype.is_complex for dtype in types)
