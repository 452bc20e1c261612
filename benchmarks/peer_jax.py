"""The suite's work in JAX."""

from typing import Any

import jax
import jax.numpy as jnp
from jax import lax, nn, random
from peers import COLUMNS, EPSILON, RATE, ROWS, Function, adam_step, suite


def job(name: str) -> tuple[Function, list[Any]]:
    """A function and its arguments, of which the first is a key."""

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
