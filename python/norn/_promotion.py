"""PyTorch's type promotion. A rule reads each operand through one of these, so Norn's own promotion never decides.

PyTorch converts an operation's operands to one *common* type, computes in that type's *opmath* type, which is f32 for
a half, and rounds once. The common type is the result's, which the trace gives, unless the result is a truth value.
"""

from collections.abc import Callable, Iterable

import torch
from torch._prims_common import (
    ELEMENTWISE_TYPE_PROMOTION_KIND,
    elementwise_dtypes,
    get_computation_dtype,
    is_integer_dtype,
)

from ._writer import Operation, converted, type_name

# Gives the text of the argument that has this name in ATen's schema.
Promotion = Callable[[Operation, str], str]


def computed(op: Operation, name: str) -> str:
    """For arithmetic: in the common type, then in its opmath type.

    A number or a tensor of rank 0 beside larger tensors skips the first step, so `half * 1e5` need not overflow.
    """
    operand = op.fake(name)
    if not isinstance(operand, torch.Tensor) or (operand.dim() == 0 and op.result.dim() > 0):
        return widened(op, name)
    return _convert(op, name, op.result.dtype, get_computation_dtype(op.result.dtype))


def bounded(op: Operation, name: str) -> str:
    """For a clamp: as `computed`, but an integer past the type's range limits nothing, where elsewhere it wraps."""
    if not isinstance(op.fake(name), int | torch.SymInt) or not is_integer_dtype(op.result.dtype):
        return computed(op, name)
    limits = torch.iinfo(op.result.dtype)
    return converted(f"clamp(cast({op[name]}, i64), {limits.min}, {limits.max})", None, op.result.dtype)


def widened(op: Operation, name: str) -> str:
    """For an operand that may be wider than the result, such as a norm's weight: straight in the opmath type."""
    return _convert(op, name, get_computation_dtype(op.result.dtype))


def working_type(op: Operation) -> str:
    """The name of the result's opmath type."""
    return type_name(get_computation_dtype(op.result.dtype))


def stored(op: Operation, name: str) -> str:
    """For a value that is only moved or chosen: in the result's type."""
    return _convert(op, name, op.result.dtype)


def compared(op: Operation, name: str) -> str:
    """For an operation that gives truth values: in the common type of all its arguments."""
    return _convert(op, name, common_type(op, op.arguments))


def common_type(op: Operation, names: Iterable[str]) -> torch.dtype:
    """What PyTorch promotes these arguments to."""
    kind = ELEMENTWISE_TYPE_PROMOTION_KIND.NO_OPMATH
    common: torch.dtype = elementwise_dtypes(*map(op.fake, names), type_promotion_kind=kind)[0]
    return common


def _convert(op: Operation, name: str, *types: torch.dtype) -> str:
    text, current = op[name], getattr(op.fake(name), "dtype", None)
    for dtype in types:
        text, current = converted(text, current, dtype), dtype
    return text
