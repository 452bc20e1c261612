"""The suite's work in PyTorch."""

from typing import Any

import torch
from peers import COLUMNS, EPSILON, RATE, ROWS, Function, adam_step, suite
from torch.nn import functional


def job(name: str, scale: int, dtype_name: str, device: str) -> tuple[Function, list[Any]] | None:
    """A function and its arguments. PyTorch has no Threefry."""
    rows, dtype = ROWS * scale, {"f32": torch.float32, "bf16": torch.bfloat16}[dtype_name]

    def norm_backward(grad: Any, x: Any, mean: Any, rstd: Any, weight: Any) -> Any:
        wanted = [True, True, True]
        return torch.ops.aten.native_layer_norm_backward(grad, x, [COLUMNS], mean, rstd, weight, weight, wanted)

    def option_price() -> Any:
        return torch.relu(100 * torch.exp(0.03 + 0.2 * torch.randn(rows * COLUMNS, device=device)) - 100).mean()

    functions: dict[str, Function] = {
        "uniform": lambda: torch.rand(rows, COLUMNS, dtype=dtype, device=device),
        "normal": lambda: torch.randn(rows, COLUMNS, dtype=dtype, device=device),
        "dropout": lambda x: functional.dropout(x, RATE),
        "bias_gelu_dropout": lambda x, bias: functional.dropout(functional.gelu(x + bias), RATE),
        "dropout_add_layer_norm": lambda x, residual, weight, bias: functional.layer_norm(
            functional.dropout(x, RATE) + residual, [COLUMNS], weight, bias, EPSILON
        ),
        "softmax_dropout": lambda scores, mask: functional.dropout(torch.softmax(scores * 0.125 + mask, -1), RATE),
        "monte_carlo": option_price,
        "gumbel_argmax": lambda logits: torch.argmax(logits - (-torch.rand_like(logits).log()).log(), -1),
        "softmax": lambda x: torch.softmax(x, -1),
        "rms_norm": lambda x, weight: functional.rms_norm(x, [COLUMNS], weight, EPSILON),
        "layer_norm_backward": norm_backward,
        "column_sum": lambda x: torch.sum(x, 0),
        "transpose_add": lambda a, b: a + b.t(),
        "adam": lambda param, grad, m, v: adam_step(torch, param, grad, m, v),
        "tiny": lambda a, b: functional.dropout(a + b, RATE),
    }
    if name not in functions:
        return None
    torch.manual_seed(0)
    arguments = [torch.randn(shape, dtype=dtype, device=device) for shape in suite(scale)[name].inputs]
    if name == "layer_norm_backward":  # The statistics must have the type that the forward pass gives them.
        _, x, mean, rstd, weight = arguments
        wanted = torch.native_layer_norm(x[:1], [COLUMNS], weight, weight, EPSILON)[1].dtype
        arguments[2:4] = mean.to(wanted), rstd.to(wanted)
    return functions[name], arguments
