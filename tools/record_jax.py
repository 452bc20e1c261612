#!/usr/bin/env python3
"""Records JAX's draws for the tests: tools/record_jax.py > tests/data/jax.txt.

Each line is a Norn statement over the key k, and after a bar what JAX gives for it, with '=' for exact values and '~'
for those within the draw's stated error.
"""

from collections.abc import Iterator

import jax
import jax.numpy as jnp
import numpy as np
from jax import random

SEED = 0x123456789ABCDEF
SHAPE = (3, 5)
FLOATS = {"f32": jnp.float32, "f64": jnp.float64}
INTEGERS = {f"{kind[0]}{bits}": jnp.dtype(f"{kind}{bits}") for kind in ("int", "uint") for bits in (8, 16, 32, 64)}
PRELUDE = """logits = cast(reshape(iota(15), [3, 5]) % 4, f32) * 0.5
first, second, third = split(k, 3)
batch = fold_in(k, iota(3))"""


def draws() -> Iterator[tuple[str, str, jax.Array]]:
    """Norn's expression, how closely it must agree, and JAX's result."""
    key = random.key(SEED)
    for name, whole in INTEGERS.items():
        if name[0] == "u":
            yield f"random_bits([3, 5], dtype={name}, key=k)", "=", random.bits(key, SHAPE, whole)
        low, high = -5 if name[0] == "i" else 5, 30_000_000_000 if whole.itemsize == 8 else 100
        yield f"randint([3, 5], {low}, {high}, dtype={name}, key=k)", "=", random.randint(key, SHAPE, low, high, whole)
    for name, real in FLOATS.items():
        rest = f"dtype={name}, key=k"
        yield f"uniform([3, 5], {rest})", "=", random.uniform(key, SHAPE, real)
        yield f"uniform([3, 5], low=-3, high=0.7, {rest})", "=", random.uniform(key, SHAPE, real, -3, 0.7)
        yield f"normal([3, 5], {rest})", "~", random.normal(key, SHAPE, real)
        yield f"exponential([3, 5], {rest})", "~", random.exponential(key, SHAPE, real)
        yield f"gumbel([3, 5], {rest})", "~", random.gumbel(key, SHAPE, real)
        yield f"truncated_normal([3, 5], -2, 1, {rest})", "~", random.truncated_normal(key, -2, 1, SHAPE, real)

    logits = (jnp.arange(15).reshape(SHAPE) % 4).astype(jnp.float32) * 0.5
    kept = random.bernoulli(key, np.float32(0.75), SHAPE)
    yield "bernoulli([3, 5], 0.75, key=k)", "=", kept
    yield "dropout(logits, 0.25, key=k)", "=", jnp.where(kept, logits * np.float32(1 / 0.75), 0)
    yield "categorical(logits, key=k)", "=", random.categorical(key, logits)
    yield "categorical(cast(logits, f64), key=k)", "=", random.categorical(key, logits.astype(jnp.float64))

    third = random.split(key, 3)[2]
    batch = jax.vmap(lambda row: random.fold_in(key, row))(jnp.arange(3))
    yield "key_data(k)", "=", random.key_data(key)
    yield "key_data(third)", "=", random.key_data(third)
    yield "key_data(batch)", "=", random.key_data(batch)
    yield "uniform([3, 5], key=fold_in(third, 7))", "=", random.uniform(random.fold_in(third, 7), SHAPE, jnp.float32)
    yield "uniform([5], key=batch)", "=", jax.vmap(lambda each: random.uniform(each, (5,), jnp.float32))(batch)
    yield "normal([5], key=batch)", "~", jax.vmap(lambda each: random.normal(each, (5,), jnp.float32))(batch)
    yield "randint([5], 0, 1000, key=batch)", "=", jax.vmap(lambda each: random.randint(each, (5,), 0, 1000))(batch)
    yield "categorical(logits, key=batch)", "=", jax.vmap(random.categorical)(batch, logits)

    # Each length is on one side of a change in the number of rounds.
    for length in (1, 15, 1625, 1626):
        yield f"permutation({length}, k)[-15:]", "=", random.permutation(key, length)[-15:]
    yield "permutation(5, batch)", "=", jax.vmap(lambda each: random.permutation(each, 5))(batch)
    for law in ("laplace", "logistic", "cauchy"):
        yield f"{law}([3, 5], f64, k)", "~", getattr(random, law)(key, SHAPE, jnp.float64)


def main() -> None:
    jax.config.update("jax_enable_x64", True)
    print(f"# JAX {jax.__version__} with k = jax.random.key({SEED:#x}), recorded by tools/record_jax.py")
    print(PRELUDE)
    for number, (expression, mark, result) in enumerate(draws()):
        values = (int(value) if isinstance(value, bool) else value for value in np.ravel(result).tolist())
        print(f"y{number} = {expression} |{mark}", *values)


if __name__ == "__main__":
    main()
