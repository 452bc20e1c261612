"""Families of fusions that grow with a number n, as text. Ten times n is ten times the text and the work."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

Lines = Iterator[str]
Shape = tuple[int, ...]


@dataclass(frozen=True)
class Family:
    """`n` is the smaller size. `dims` has words such as "N=16"; the other dims get their default sizes."""

    write: Callable[[int], Lines]
    n: int
    dims: tuple[str, ...]

    def text(self, n: int) -> str:
        return "\n".join(self.write(n)) + "\n"


FAMILIES: dict[str, Family] = {}


def family(n: int, *dims: str) -> Callable[[Callable[[int], Lines]], Family]:
    def register(write: Callable[[int], Lines]) -> Family:
        return FAMILIES.setdefault(write.__name__, Family(write, n, dims))

    return register


def listed(pattern: str, n: int) -> str:
    return ", ".join(pattern.format(i=i) for i in range(n))


def chain(n: int, first: str, step: str) -> Lines:
    """An input of type `first`, and n steps. In a step, {x} is the value so far, {y} the next one, {i} its number."""
    yield f"input x0: {first}"
    yield from (step.format(x=f"x{i}", y=f"x{i + 1}", i=i) for i in range(n))
    yield f"output x{n}"


# Many tensors.


@family(100, "N=4096")
def concat(n: int) -> Lines:
    yield "dim N"
    yield from (f"input x{i}: f32[N]" for i in range(n))
    yield f"y = concat([{listed('x{i}', n)}], 0)\noutput y"


@family(100)
def concat_uneven(n: int) -> Lines:
    yield from (f"input x{i}: f32[{1000 + i * 37 % 1000}]" for i in range(n))
    yield f"y = concat([{listed('x{i} * 2', n)}], 0)\noutput y"


@family(100)
def concat_own_dims(n: int) -> Lines:
    yield from (f"dim N{i} in [1000, 2000]\ninput x{i}: f32[N{i}]" for i in range(n))
    yield f"y = concat([{listed('x{i}', n)}], 0)\noutput y"


@family(100)
def split(n: int) -> Lines:
    yield f"input x: f32[{1024 * n}]"
    yield from (f"y{i} = slice(x, 0, {1024 * i}, {1024 * (i + 1)}) * 2\noutput y{i}" for i in range(n))


@family(1000, "N=16")
def updates(n: int) -> Lines:
    yield "dim N\nscalar rate: f32"
    yield from (f"input p{i}: f32[N]\ninput g{i}: f32[N]\nupdate p{i} = p{i} - rate * g{i}" for i in range(n))


@family(100)
def updates_own_dims(n: int) -> Lines:
    for i in range(n):
        yield f"dim N{i}\ninput p{i}: f32[N{i}]\ninput g{i}: f32[N{i}]\nupdate p{i} = p{i} - 0.01 * g{i}"


@family(100, "N=1024")
def noisy_updates(n: int) -> Lines:
    yield "dim N"
    yield from (f"input p{i}: f32[N]\nupdate p{i} = p{i} + normal([N])" for i in range(n))


@family(100, "N=1024")
def many_outputs(n: int) -> Lines:
    yield "dim N\ninput x: f32[N]"
    yield from (f"y{i} = x * {i + 2}\noutput y{i}" for i in range(n))


@family(100, "N=1024")
def many_sums(n: int) -> Lines:
    yield "dim N\ntotal0 = 0.0"
    yield from (f"input x{i}: f32[N]\ntotal{i + 1} = total{i} + sum(x{i} * x{i})" for i in range(n))
    yield f"output total{n}"


def transformer_shapes() -> list[Shape]:
    """The 150 parameters, in 20 shapes, of an encoder and a decoder behind a convolutional stem."""

    def layer(*weight: int) -> list[Shape]:
        return [weight, weight[:1]]

    def block(width: int) -> list[Shape]:
        attention = layer(3 * width, width) + layer(width, width)
        return 2 * layer(width) + attention + layer(4 * width, width) + layer(width, 4 * width)

    stem = layer(64, 3, 7, 7) + layer(128, 64, 3, 3) + layer(128, 128, 3, 3) + [(128,), (128,)]
    bridge = layer(128) + layer(192, 128) + layer(192)
    embeddings: list[Shape] = [(4096, 192), (192, 192), (128, 128), (4096, 192)]
    return stem + 6 * block(128) + bridge + 5 * block(192) + embeddings


def adamw_step(shapes: list[Shape]) -> Lines:
    """AdamW, with the gradients clipped to a global norm of 1, and noise added to each parameter."""
    yield "scalar rate: f32\nscalar step: i64\nkey = fold_in(philox_key(7), step)"
    yield "first = cast(1 - 0.9 ** step, f32)\nsecond = cast(sqrt(1 - 0.999 ** step), f32)"
    for i, shape in enumerate(shapes):
        yield from (f"input {name}{i}: f32{list(shape)}" for name in "pgmv")
    yield "norm = sqrt(" + " + ".join(f"sum(g{i} * g{i})" for i in range(len(shapes))) + ")"
    yield "scale = minimum(1 / (norm + 1e-6), 1)"
    for i, shape in enumerate(shapes):
        yield f"c{i} = g{i} * scale\na{i} = 0.9 * m{i} + 0.1 * c{i}\nb{i} = 0.999 * v{i} + 0.001 * c{i} * c{i}"
        yield f"noise{i} = 1e-5 * normal({list(shape)}, key=fold_in(key, {i}))"
        yield f"change{i} = rate / first * a{i} / (sqrt(b{i}) / second + 1e-8)"
        yield f"update p{i} = p{i} * (1 - rate * 0.01) - change{i} + noise{i}\nupdate m{i} = a{i}\nupdate v{i} = b{i}"


@family(40)
def adamw(n: int) -> Lines:
    shapes = sorted(set(transformer_shapes()))
    return adamw_step([shapes[i % len(shapes)] for i in range(n)])


# Long chains.


@family(3300, "N=16")
def boundaries(n: int) -> Lines:
    yield "dim N"
    yield from chain(n, "f32[N]", "{y} = segment_boundary({x} + 1)")


@family(1000, "N=1024")
def arithmetic(n: int) -> Lines:
    yield "dim N"
    yield from chain(n, "f32[N]", "{y} = {x} * 0.5 + {i}")


@family(4, "N=100000")
def gathers(n: int) -> Lines:
    yield "dim N"
    yield from chain(n, "i64[N]", "{y} = take({x}, {x}, 0)")


@family(32)
def draw_under_broadcast(n: int) -> Lines:
    yield f"input c: f64[{n}]\ny = sum(unsqueeze(uniform([100000], f64), 1) > c, 1)\noutput y"


@family(20, "paths=16384")
def recurrence(n: int) -> Lines:
    yield "dim paths"
    yield from chain(n, "f32[paths]", "{y} = {x} * exp(0.0001 + 0.01 * normal([paths]))")


@family(10, "R=64", "C=256")
def layers(n: int) -> Lines:
    yield "dim R, C"
    weights = "input w{i}: f32[C]\ninput b{i}: f32[C]\n"
    yield from chain(n, "f32[R, C]", weights + "{y} = {x} + dropout(gelu(layer_norm({x}, w{i}, b{i})), 0.1)")


@family(10, "N=128")
def sinkhorn(n: int) -> Lines:
    yield "dim N"
    step = "r{i} = {x} / sum({x}, 1, keepdims=true)\n{y} = r{i} / sum(r{i}, 0, keepdims=true)"
    yield from chain(n, "f32[N, N]", step)


@family(20, "R=64", "C=256")
def transposes(n: int) -> Lines:
    yield "dim R, C"
    yield from chain(n, "f32[R, C]", "{y} = reshape(transpose({x}, 0, 1), [R, C]) + {x}")


# Stencils.


def periodic_stencil(n: int, shifted: Callable[[int, int], str]) -> Lines:
    """Steps of diffusion on a torus. `shifted(axis, by)` is {x}, read 1 further on or 1 back along an axis."""
    neighbours = " + ".join(shifted(axis, by) for axis in (0, 1) for by in (1, -1))
    yield "dim N in [2, inf]"
    yield from chain(n, "f32[N, N]", "{y} = 0.2 * ({x} + " + neighbours + ")")


def rolled(axis: int, by: int) -> str:
    return f"concat([slice({{x}}, {axis}, {by}, N), slice({{x}}, {axis}, 0, {by})], {axis})"


@family(5, "N=256")
def stencil_take(n: int) -> Lines:
    return periodic_stencil(n, lambda axis, by: f"take({{x}}, (iota(N) + {by}) % N, {axis})")


@family(5, "N=256")
def stencil_concat(n: int) -> Lines:
    return periodic_stencil(n, rolled)


@family(10, "N=65536")
def stencil_pad(n: int) -> Lines:
    yield "dim N"
    step = "p{i} = pad({x}, 0, 1, 1)\n{y} = 0.25 * (slice(p{i}, 0, 0, -2) + 2 * {x} + slice(p{i}, 0, 2, N + 2))"
    yield from chain(n, "f32[N]", step)


@family(10, "N=65536")
def stencil_shrinking(n: int) -> Lines:
    yield "dim N"
    yield from chain(n, "f32[N]", "{y} = 0.5 * (slice({x}, 0, 1, N) + slice({x}, 0, 0, -1))")


# Sizes that nest. None of these dims has a range, so each size must hold for an empty tensor too.


@family(7, "N=65536")
def rolls(n: int) -> Lines:
    yield "dim N"
    yield from chain(n, "f32[N]", "{y} = concat([slice({x}, 0, 3, shape({x})[0]), slice({x}, 0, 0, 3)], 0)")


@family(7, "N=100000")
def pair_pyramid(n: int) -> Lines:
    yield "dim N"
    yield from chain(n, "f32[N]", "{y} = max(reshape(pad({x}, 0, 0, shape({x})[0] % 2), [-1, 2]), 1)")


@family(7, "N=100000")
def strided_pyramid(n: int) -> Lines:
    """A convolution with 3 taps, a padding of 1 and a stride of 2."""
    taps = "slice(p{i}, 0, 0, -2, 2) + 2 * slice(p{i}, 0, 1, -1, 2) + slice(p{i}, 0, 2, shape(p{i})[0], 2)"
    yield "dim N"
    yield from chain(n, "f32[N]", "p{i} = pad({x}, 0, 1, 1)\n{y} = 0.25 * (" + taps + ")")


@family(50, "N=65536")
def trims(n: int) -> Lines:
    yield "dim N"
    yield from chain(n, "f32[N]", "{y} = slice({x}, 0, 1, -1) + 1")


# Requirements, with default sizes.


def over_dims(count: int, requirements: Lines) -> Lines:
    yield f"dim {listed('d{i}', count)}"
    yield from (f"require {requirement}" for requirement in requirements)
    yield "input x: f32[d0]\ny = x + 1\noutput y"


@family(409)
def bounded_products(n: int) -> Lines:
    dims = n // 4
    return over_dims(dims, (f"d{i % dims} * d{(i + 1 + i // dims) % dims} <= {100000 + i}" for i in range(n)))


@family(409)
def bounded_products_few_dims(n: int) -> Lines:
    pairs = [(a, b) for a in range(100) for b in range(a)]
    return over_dims(100, (f"d{a} * d{b} <= {100000 + a + b}" for a, b in pairs[:n]))


@family(100)
def ascending_dims(n: int) -> Lines:
    return over_dims(n, (f"d{i} < d{i + 1}" for i in range(n - 1)))


@family(100)
def descending_dims(n: int) -> Lines:
    return over_dims(n, (f"d{i} > d{i + 1}" for i in range(n - 1)))


@family(100)
def equal_dims(n: int) -> Lines:
    return over_dims(n, (f"d{i + 1} == d{i} + 1" for i in range(n - 1)))


@family(100)
def divisible_dims(n: int) -> Lines:
    return over_dims(n, (f"d{i} % 8 == 0" for i in range(n)))


@family(100)
def distinct_dims(n: int) -> Lines:
    return over_dims(n, (f"d{i} != d{i + 1}" for i in range(n - 1)))


@family(100)
def bounded_total(n: int) -> Lines:
    return over_dims(n, iter([" + ".join(f"d{i}" for i in range(n)) + f" <= {10 * n}"]))


@family(100)
def dims_under_one(n: int) -> Lines:
    return over_dims(n, (f"d{i} <= d0" for i in range(1, n)))
