"""The `_foreach` operations of optimizers, as one operation for each tensor, so that a tensor's whole step fuses."""

from collections.abc import Callable
from typing import Any

import torch

aten = torch.ops.aten

# Those that do not take the arguments of the function in `torch` that has their name.
_DIFFERENT: dict[str, Callable[..., Any]] = {
    "addcdiv": lambda x, a, b, value=1: torch.addcdiv(x, a, b, value=value),
    "addcmul": lambda x, a, b, value=1: torch.addcmul(x, a, b, value=value),
    "copy": aten.copy,
    "maximum": torch.clamp_min,
    "minimum": torch.clamp_max,
    "norm": lambda x, order=2, dtype=None: torch.linalg.vector_norm(x, order, dtype=dtype),
    "powsum": lambda x, order=2, dtype=None: (x.to(dtype).abs() ** order).sum(),
    "zero": torch.zeros_like,
}
_SAME = (
    "abs acos add asin atan ceil clamp_max clamp_min clone cos cosh div erf erfc exp expm1 floor frac lerp lgamma log "
    "log10 log1p log2 max mm mul neg pow reciprocal round rsqrt sigmoid sign sin sinh sqrt sub tan tanh trunc"
).split()


def _for_each(function: Callable[..., Any]) -> Callable[..., Any]:
    def decompose(*arguments: Any, **options: Any) -> list[Any]:
        count = max(len(x) for x in arguments if isinstance(x, list | tuple))
        columns = [x if isinstance(x, list | tuple) else [x] * count for x in arguments]
        return [function(*row, **options) for row in zip(*columns, strict=True)]

    return decompose


def _table() -> dict[Any, Callable[..., Any]]:
    table = {}
    for name, function in ({name: getattr(torch, name) for name in _SAME} | _DIFFERENT).items():
        for overload in getattr(aten, f"_foreach_{name}").op_overloads():
            # These take their factors as one tensor, which eager reads on the host.
            has_factors = overload in (aten._foreach_addcdiv.Tensor, aten._foreach_addcmul.Tensor)
            if not overload._schema.is_mutable and not has_factors:
                table[overload] = _for_each(function)
    return table


FOREACH = _table()
