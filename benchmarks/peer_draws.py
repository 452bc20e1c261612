"""The draws of draws/table.txt in NumPy, PyTorch and JAX, each in its fastest usual spelling."""

from functools import partial
from typing import Any

from peers import Function
from tables import Row
from timing import Call, finish_jax


def table() -> dict[str, Row]:
    return Row.table("draws")


def parameters(row: Row) -> list[Any]:
    """Numbers, or for each element a NumPy array."""
    import numpy

    count = [row.sizes["C"]] if "C" in row.sizes else []
    shared = [row.sizes[name] / 100 for name in "AB" if name in row.sizes]
    if not row.fusion.endswith("_each"):
        return count + shared
    x = numpy.random.default_rng(0).standard_normal(row.sizes["N"], dtype="float32")
    return count + [1 / (1 + numpy.exp(-x)) if count else abs(x) * shared[0]]


def numpy_calls(law: str, size: int, given: list[Any]) -> dict[str, Call]:
    """Only its gamma comes in f32."""
    import numpy

    random = numpy.random.default_rng(0)
    if law == "permutation":
        return {"numpy": partial(random.permutation, size)}
    function: Function = partial(random.standard_gamma, dtype="float32") if law == "gamma" else getattr(random, law)
    return {"numpy": partial(function, *given, size=size)}


def torch_calls(law: str, size: int, given: list[Any], device: str) -> dict[str, Call]:
    """In eager mode: torch.compile calls the same kernels."""
    import torch

    tensors = [torch.as_tensor(each, dtype=torch.float32, device=device).expand(size) for each in given]
    functions: dict[str, Function] = {
        "gamma": torch._standard_gamma,
        "beta": lambda a, b: torch.distributions.Beta(a, b, validate_args=False).sample(),
        "poisson": torch.poisson,
        "binomial": torch.binomial,
        "permutation": partial(torch.randperm, size, device=device),
    }
    return {"eager": partial(functions[law], *tensors)}


def jax_calls(law: str, size: int, given: list[Any]) -> dict[str, Call]:
    """Compiled ahead, so that its first call is as fast as any."""
    import jax

    jax.config.update("jax_enable_x64", False)

    def draw(key: Any, *arrays: Any) -> Any:
        if law == "permutation":
            return jax.random.permutation(key, size)
        return getattr(jax.random, law)(key, *arrays, shape=(size,))

    arguments = jax.block_until_ready([jax.random.key(0), *map(jax.device_put, given)])
    return {"xla": partial(finish_jax, jax.jit(draw).lower(*arguments).compile(), arguments)}


def calls(name: str, device: str) -> dict[str, Call]:
    row = table()[name]
    if not row.target:
        return {}
    law, size, given = row.fusion.removesuffix("_each"), row.sizes["N"], parameters(row)
    on_cpu = numpy_calls(law, size, given) | jax_calls(law, size, given) if device == "cpu" else {}
    return torch_calls(law, size, given, device) | on_cpu
