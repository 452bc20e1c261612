"""`scaled_dot_product_attention` as one operation and its gradient as another, whatever the device and the dropout.

PyTorch would choose among kernels of its own, or write out the formula with its scale split between the operands.
"""

import math
from typing import Any

import torch
from torch import Tensor
from torch.fx.experimental.proxy_tensor import disable_proxy_modes_tracing

from ._seeds import new_seed

aten = torch.ops.aten


def _formula(
    seed: Tensor | None, position: int, p: float, is_causal: bool, scale: float | None, *operands: Any
) -> Tensor:
    """For a call that the default mode leaves to PyTorch. The operands are the query, key, value and mask."""
    working = torch.promote_types(operands[0].dtype, torch.float32)
    query, key, value, mask = (x.to(working) if x is not None and x.is_floating_point() else x for x in operands)
    key, value = (x.repeat_interleave(max(query.shape[-3] // x.shape[-3], 1), -3) for x in (key, value))
    scores = query @ key.mT * (1 / math.sqrt(query.shape[-1]) if scale is None else scale)
    if is_causal:
        mask = torch.ones(scores.shape[-2:], dtype=torch.bool, device=query.device).tril()
    if mask is not None:
        scores = scores.masked_fill(~mask, -math.inf) if mask.dtype == torch.bool else scores + mask
    weights = aten._safe_softmax(scores, -1)
    if seed is not None:
        weights = weights * torch.ops.norn.keep_mask(seed, position, weights.shape, p) * (0 if p == 1 else 1 / (1 - p))
    return weights @ value


@torch.library.custom_op("norn::attention", mutates_args=())
def attention(
    seed: Tensor | None,
    position: int,
    p: float,
    is_causal: bool,
    scale: float | None,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    mask: Tensor | None,
    layout: list[int],
) -> Tensor:
    """Over [batch, heads, length, width]. `layout` lists the result's axes from the outermost in memory."""
    result = _formula(seed, position, p, is_causal, scale, query, key, value, mask)
    return _empty_result(query, value, layout).copy_(result)


@torch.library.custom_op("norn::attention_backward", mutates_args=())
def attention_backward(
    seed: Tensor | None,
    position: int,
    p: float,
    is_causal: bool,
    scale: float | None,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    mask: Tensor | None,
    grad: Tensor,
    wants_mask: bool,
) -> list[Tensor]:
    """The gradients by the query, the key, the value and, if it is wanted, the mask."""
    operands = [query, key, value, mask]
    wanted, rest = operands[: 3 + wants_mask], operands[3 + wants_mask :]
    result, pull_back = torch.func.vjp(lambda *x: _formula(seed, position, p, is_causal, scale, *x, *rest), *wanted)
    gradients = pull_back(grad.to(result.dtype))
    return [torch.empty_like(x).copy_(gradient) for x, gradient in zip(wanted, gradients, strict=True)]


def _empty_result(query: Tensor, value: Tensor, layout: list[int]) -> Tensor:
    return torch.empty_permuted([*query.shape[:-1], value.shape[-1]], layout, dtype=query.dtype, device=query.device)


def _fake_result(*arguments: Any) -> Tensor:
    *_, query, _key, value, _mask, layout = arguments
    return _empty_result(query, value, layout)


def _fake_gradients(*arguments: Any) -> list[Tensor]:
    *_, query, key, value, mask, _grad, wants_mask = arguments
    return [torch.empty_like(x) for x in [query, key, value, mask][: 3 + wants_mask]]


def _save(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
    seed, *ctx.settings, query, key, value, mask, _layout = inputs
    ctx.wants_mask = mask is not None and mask.requires_grad
    ctx.save_for_backward(seed, query, key, value, mask)


def _differentiate(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
    seed, *operands = ctx.saved_tensors
    by_query, by_key, by_value, *by_mask = attention_backward(seed, *ctx.settings, *operands, grad, ctx.wants_mask)
    return None, *[None] * len(ctx.settings), by_query, by_key, by_value, by_mask[0] if by_mask else None, None


attention.register_fake(_fake_result)
attention_backward.register_fake(_fake_gradients)
attention.register_autograd(_differentiate, setup_context=_save)


def _stand_in(x: Tensor | None) -> Tensor | None:
    """A view of a tensor that was written to is made again when it is read, which must not happen outside the trace."""
    if x is None:
        return None
    return torch.empty_strided(x.shape, x.stride(), dtype=x.dtype, device=x.device, requires_grad=x.requires_grad)


def as_one_operation(
    exact: bool,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attn_mask: Tensor | None = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    *,
    scale: float | None = None,
    enable_gqa: bool = False,
) -> Any:
    """Stands for aten.scaled_dot_product_attention."""
    if query.dim() == key.dim() == value.dim() == 3:
        query, key, value = (x.unsqueeze(0) for x in (query, key, value))
        options: dict[str, Any] = {"scale": scale, "enable_gqa": enable_gqa}
        result = as_one_operation(exact, query, key, value, attn_mask, dropout_p, is_causal, **options)
        return result if result is NotImplemented else result.squeeze(0)
    if query.dim() != 4 or not all(x.dim() == 4 and x.shape[0] == query.shape[0] for x in (key, value)):
        return NotImplemented
    if key.shape[1] != value.shape[1] or key.shape[1] > query.shape[1] or 0 in (*query.shape, *value.shape):
        return NotImplemented
    # The code that follows was traced with the strides of PyTorch's own result.
    with disable_proxy_modes_tracing(), torch.no_grad():
        traced = aten.scaled_dot_product_attention.default._op_dk(
            torch.DispatchKey.CompositeImplicitAutograd,
            *map(_stand_in, (query, key, value, attn_mask)),
            dropout_p,
            is_causal,
            scale=scale,
            enable_gqa=enable_gqa,
        )
    seed = new_seed(query.device, exact) if dropout_p else None
    return attention(seed, 0, dropout_p, is_causal, scale, query, key, value, attn_mask, list(traced.dim_order()))
