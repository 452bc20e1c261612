"""PyTorch's draws as Norn's, for exact graphs. Each becomes `norn::draw`, which names a law, and some arithmetic."""

from collections.abc import Callable, Sequence
from typing import Any

import torch

from ._library import Error
from ._seeds import new_seed

aten = torch.ops.aten

torch.library.define(
    "norn::draw",
    "(Tensor seed, int position, str law, Tensor[] parameters, SymInt[] shape, ScalarType dtype, Device device)"
    " -> Tensor",
)
torch.library.register_fake(
    "norn::draw",
    lambda seed, position, law, parameters, shape, dtype, device: torch.empty(shape, dtype=dtype, device=device),
)

DRAWS: dict[Any, Callable[..., Any]] = {}


def _stands_for(*targets: Any) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    def register(function: Callable[..., Any]) -> Callable[..., Any]:
        def decompose(*arguments: Any, generator: torch.Generator | None = None, **options: Any) -> Any:
            if generator is not None:
                raise Error("an exact graph draws from no generator but the default one", "fusion")
            return function(*arguments, **options)

        DRAWS.update(dict.fromkeys(targets, decompose))
        return function

    return register


def _like(like: torch.Tensor, law: str, *parameters: Any) -> torch.Tensor:
    """A draw that has the sizes, strides, type and device of `like`."""

    def as_tensor(parameter: Any) -> Any:
        if isinstance(parameter, torch.Tensor):
            return parameter
        dtype = torch.int64 if law == "randint" else torch.float64
        return torch.full([], parameter, dtype=dtype, device=like.device)

    seed = new_seed(like.device, exact=True)
    values = torch.ops.norn.draw(seed, 0, law, [*map(as_tensor, parameters)], like.shape, like.dtype, like.device)
    return aten.copy(torch.empty_like(like), values)


def _new(size: Sequence[int], options: dict[str, Any], default: torch.dtype | None = None) -> torch.Tensor:
    return torch.empty(size, **options | {"dtype": options.get("dtype") or default})


# Continuous laws


@_stands_for(aten.uniform.default)
def _uniform(x: torch.Tensor, low: float = 0.0, high: float = 1.0) -> torch.Tensor:
    return _like(x, "uniform", low, high)


@_stands_for(aten.normal_functional.default)
def _normal(x: torch.Tensor, mean: Any = 0.0, std: Any = 1.0) -> torch.Tensor:
    return _like(x, "normal", mean, std)


_stands_for(aten.rand.default, aten.rand.generator)(lambda size, **options: _uniform(_new(size, options)))
_stands_for(aten.randn.default, aten.randn.generator)(lambda size, **options: _normal(_new(size, options)))
_stands_for(aten.rand_like.default, aten.rand_like.generator)(
    lambda x, **options: _uniform(torch.empty_like(x, **options))
)
_stands_for(aten.randn_like.default, aten.randn_like.generator)(
    lambda x, **options: _normal(torch.empty_like(x, **options))
)
_stands_for(aten.normal.float_float)(lambda mean, std, size, **options: _normal(_new(size, options), mean, std))
_stands_for(aten.normal.Tensor_Tensor, aten.normal.Tensor_float, aten.normal.float_Tensor)(
    lambda mean, std=1.0: _normal((mean + std).contiguous(), mean, std)
)
_stands_for(aten.log_normal.default)(lambda x, mean=1.0, std=2.0: _normal(x, mean, std).exp())
_stands_for(aten.exponential.default)(lambda x, rate=1.0: _like(x, "exponential") / rate)
_stands_for(aten.cauchy.default)(lambda x, median=0.0, sigma=1.0: median + sigma * _like(x, "cauchy"))
_stands_for(aten._standard_gamma.default)(
    # PyTorch's is never 0, so that its logarithm is finite.
    lambda concentration: _like(concentration, "gamma", concentration).clamp_min(torch.finfo(concentration.dtype).tiny)
)
_stands_for(aten._sample_dirichlet.default)(lambda concentration: _like(concentration, "dirichlet", concentration))


@_stands_for(aten.rrelu_with_noise_functional.default)
def _random_relu(
    x: torch.Tensor, noise: torch.Tensor, lower: float = 1 / 8, upper: float = 1 / 3, training: bool = False
) -> tuple[torch.Tensor, torch.Tensor]:
    if not training:
        return aten.leaky_relu(x, (lower + upper) / 2), noise.clone()
    slopes = torch.where(x <= 0, _uniform(x, lower, upper), 1)
    return x * slopes, slopes


# Discrete laws

_stands_for(aten.bernoulli.default)(lambda p: _like(p, "bernoulli", p))
_stands_for(aten.bernoulli.p, aten.bernoulli.Tensor)(lambda x, p=0.5: _like(x, "bernoulli", p))
_stands_for(aten.geometric.default)(lambda x, p: _like(x, "geometric", p))
_stands_for(aten.poisson.default)(lambda rate, generator=None: _like(rate, "poisson", rate))
_stands_for(aten.binomial.default)(lambda count, p: _like(count * p, "binomial", count, p))
_stands_for(aten.randperm.default, aten.randperm.generator)(
    lambda count, **options: _like(_new([count], options, torch.int64), "permutation")
)


def _integers(x: torch.Tensor, low: Any, high: Any) -> torch.Tensor:
    return _like(x, "randint", low, high)


_stands_for(aten.randint.default, aten.randint.generator)(
    lambda high, size, **options: _integers(_new(size, options, torch.int64), 0, high)
)
_stands_for(aten.randint.low, aten.randint.low_generator)(
    lambda low, high, size, **options: _integers(_new(size, options, torch.int64), low, high)
)
_stands_for(aten.randint_like.default, aten.randint_like.Tensor)(
    lambda x, high, **options: _integers(torch.empty_like(x, **options), 0, high)
)
_stands_for(aten.randint_like.low_dtype)(
    lambda x, low, high, **options: _integers(torch.empty_like(x, **options), low, high)
)


@_stands_for(aten.multinomial.default)
def _multinomial(weights: torch.Tensor, count: int, replacement: bool = False) -> torch.Tensor:
    indices = weights.new_empty([*weights.shape[:-1], count], dtype=torch.int64)
    return _like(indices, "choice" if replacement else "distinct choice", weights)
