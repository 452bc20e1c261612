"""The suite's work in PyTorch and in JAX, with Norn's targets. Neither library is imported until it is needed."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

Shape = tuple[int, ...]
Function = Callable[..., Any]

ROWS, COLUMNS = 4096, 1024
RATE = 0.1
EPSILON = 1e-5


@dataclass(frozen=True)
class Workload:
    """`target` is how many times faster than the fastest peer Norn must be on the CPU."""

    target: float | None
    inputs: list[Shape]
    has_bf16: bool = True


def suite(scale: int = 1) -> dict[str, Workload]:
    rows = ROWS * scale
    matrix, row, column = (rows, COLUMNS), (COLUMNS,), (rows, 1)
    return {
        "uniform": Workload(12, []),
        "normal": Workload(5, []),
        "dropout": Workload(12, [matrix]),
        "bias_gelu_dropout": Workload(7, [matrix, row]),
        "dropout_add_layer_norm": Workload(10, [matrix, matrix, row, row]),
        "softmax_dropout": Workload(8, [(8 * scale, 8, 256, 256), (8 * scale, 1, 1, 256)]),
        "monte_carlo": Workload(7, [], has_bf16=False),
        "gumbel_argmax": Workload(6, [(128 * scale, 32768)]),
        "softmax": Workload(1.5, [matrix]),
        "rms_norm": Workload(1.3, [matrix, row]),
        "layer_norm_backward": Workload(1.5, [matrix, matrix, column, column, row]),
        "column_sum": Workload(1, [matrix]),
        "transpose_add": Workload(1.8, [(2048 * scale, 2048), (2048, 2048 * scale)]),
        "adam": Workload(1, [matrix] * 4),
        "tiny": Workload(None, [(64,), (64,)], has_bf16=False),
        "threefry_uniform": Workload(4, [], has_bf16=False),
    }


def adam_step(library: Any, param: Any, grad: Any, m: Any, v: Any) -> Any:
    m1 = 0.9 * m + 0.1 * grad
    v1 = 0.999 * v + 0.001 * grad * grad
    return param - 1e-3 * m1 / (library.sqrt(library.abs(v1)) + 1e-8), m1, v1


def in_torch(name: str, scale: int, dtype_name: str, device: str) -> tuple[Function, list[Any]] | None:
    """A function and its arguments. PyTorch has no Threefry."""
    import torch
    from torch.nn import functional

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
    if name == "layer_norm_backward":  # PyTorch keeps the statistics of a half type in f32.
        arguments[2:4] = [statistic.float() for statistic in arguments[2:4]]
    return functions[name], arguments


def in_jax(name: str) -> tuple[Function, list[Any]]:
    """A function and its arguments, of which the first is a key."""
    import jax
    import jax.numpy as jnp
    from jax import lax, nn, random

    def dropout(key: Any, x: Any) -> Any:
        return jnp.where(random.bernoulli(key, 1 - RATE, x.shape), x * (1 / (1 - RATE)), 0)

    def row_mean(x: Any) -> Any:
        return jnp.mean(x, -1, keepdims=True)

    def dropout_add_layer_norm(key: Any, x: Any, residual: Any, weight: Any, bias: Any) -> Any:
        total = dropout(key, x) + residual
        return (total - row_mean(total)) * lax.rsqrt(jnp.var(total, -1, keepdims=True) + EPSILON) * weight + bias

    def norm_backward(_: Any, grad: Any, x: Any, mean: Any, rstd: Any, weight: Any) -> Any:
        normed, scaled = (x - mean) * rstd, grad * weight
        dx = rstd * (scaled - row_mean(scaled) - normed * row_mean(scaled * normed))
        return dx, jnp.sum(grad * normed, 0), jnp.sum(grad, 0)

    def option_price(key: Any) -> Any:
        return jnp.mean(jnp.maximum(100 * jnp.exp(0.03 + 0.2 * random.normal(key, (ROWS * COLUMNS,))) - 100, 0))

    functions: dict[str, Function] = {
        "uniform": lambda key: random.uniform(key, (ROWS, COLUMNS)),
        "normal": lambda key: random.normal(key, (ROWS, COLUMNS)),
        "dropout": dropout,
        "bias_gelu_dropout": lambda key, x, bias: dropout(key, nn.gelu(x + bias, approximate=False)),
        "dropout_add_layer_norm": dropout_add_layer_norm,
        "softmax_dropout": lambda key, scores, mask: dropout(key, nn.softmax(scores * 0.125 + mask)),
        "monte_carlo": option_price,
        "gumbel_argmax": lambda key, logits: random.categorical(key, logits),
        "softmax": lambda _, x: nn.softmax(x),
        "rms_norm": lambda _, x, weight: x * lax.rsqrt(row_mean(x * x) + EPSILON) * weight,
        "layer_norm_backward": norm_backward,
        "column_sum": lambda _, x: jnp.sum(x, 0),
        "transpose_add": lambda _, a, b: a + b.T,
        "adam": lambda _, *state: adam_step(jnp, *state),
        "tiny": lambda key, a, b: dropout(key, a + b),
        "threefry_uniform": lambda key: random.uniform(key, (ROWS, COLUMNS)),
    }
    inputs = [random.normal(random.key(i + 1), shape) for i, shape in enumerate(suite()[name].inputs)]
    return functions[name], jax.block_until_ready([random.key(0), *inputs])
