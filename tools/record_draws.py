#!/usr/bin/env python3
"""Computes known answers from the manual's definitions: tools/record_draws.py > tests/data/draws.txt.

It shares no code with Norn, and uses the textbook formulas in 50 digits. The lines are those of tests/data/jax.txt.
Needs mpmath.
"""

import math
from bisect import bisect
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import accumulate, count
from typing import Any

from mpmath import mp

mp.dps = 50
Real = Any
SEED = 0x123456789ABCDEF
WORD = 2**32 - 1
# The elements of each line lie on both sides of 2^32.
FIRST, ELEMENTS = 2**32 - 6, 12


def philox(number: int) -> list[int]:
    c, key = [0, 0, number & WORD, number >> 32], [SEED & WORD, SEED >> 32]
    for _ in range(10):
        first, second = 0xD2511F53 * c[0], 0xCD9E8D57 * c[2]
        c = [second >> 32 ^ c[1] ^ key[0], second & WORD, first >> 32 ^ c[3] ^ key[1], first & WORD]
        key = [key[0] + 0x9E3779B9 & WORD, key[1] + 0xBB67AE85 & WORD]
    return c


def threefry(number: int) -> list[int]:
    keys = [SEED >> 32, SEED & WORD, SEED >> 32 ^ SEED & WORD ^ 0x1BD11BDA]
    a, b = (number >> 32) + keys[0] & WORD, number + keys[1] & WORD
    for group in range(1, 6):
        for bits in (13, 15, 26, 6) if group % 2 else (17, 29, 16, 24):
            a = a + b & WORD
            b = (b << bits | b >> 32 - bits) & WORD ^ a
        a, b = a + keys[group % 3] & WORD, b + keys[(group + 1) % 3] + group & WORD
    return [a, b]


def middle(number: int, bits: int) -> Real:
    return (number + mp.mpf(0.5)) / 2**bits


@dataclass
class Element:
    is_philox: bool
    index: int

    def long_word(self, layer: int) -> int:
        if self.is_philox:
            low, high = philox((layer << 56) + self.index // 2)[self.index % 2 * 2 :][:2]
        else:
            high, low = threefry((layer << 56) + self.index)
        return high << 32 | low

    def unit(self, layer: int, is_double: bool) -> Real:
        if is_double:
            return middle(self.long_word(layer) >> 11, 53)
        if self.is_philox:
            return middle(philox((layer << 56) + self.index // 4)[self.index % 4], 32)
        a, b = threefry((layer << 56) + self.index)
        return middle(a ^ b, 32)

    def attempts(self, layer: int) -> Iterator[list[int]]:
        for start in count(layer + 1 << 56, 1 << 56):
            pair = start + 2 * self.index
            yield philox(start + self.index) if self.is_philox else threefry(pair) + threefry(pair + 1)

    def gamma(self, a: float, is_double: bool, layer: int = 0) -> Real:
        if a == 1:
            return -mp.log(1 - self.unit(layer, is_double))
        d = mp.mpf(a) + (a < 1) - mp.mpf(1) / 3
        for w in self.attempts(layer):
            radius = middle(w[0] ^ w[1] << 21, 53) if is_double else middle(w[0], 32)
            z = mp.sqrt(-2 * mp.log(radius)) * mp.sinpi(2 * middle(w[2 if is_double else 1], 32))
            v = (1 + z / mp.sqrt(9 * d)) ** 3
            if v > 0 and mp.log(middle(w[3], 32)) <= z * z / 2 + d * (1 - v + mp.log(v)):
                break
        return d * v * ((1 - self.unit(layer, is_double)) ** (1 / mp.mpf(a)) if a < 1 else 1)

    def events(self, mean: Real, p: Real, mass: Callable[[int], Real]) -> int:
        if mean < 16:
            return next(k for k in count() if sum(map(mass, range(k + 1))) >= middle(self.long_word(64) >> 12, 52))
        b = 1.15 + 2.53 * mp.sqrt(mean * (1 - p))
        a = -0.0873 + 0.0248 * b + 0.01 * p
        for w in self.attempts(0):
            u, v = middle((w[1] << 32 | w[0]) >> 12, 52), middle((w[3] << 32 | w[2]) >> 12, 52)
            gap = 0.5 - abs(u - 0.5)
            k = int(mp.floor((2 * a / gap + b) * (u - 0.5) + mean + 0.5))
            if k >= 0 and v * (1.13 + 1.6 / b) / (a / gap**2 + b) <= mass(k):
                break
        return k

    def poisson(self, rate: float) -> int:
        return self.events(mp.mpf(rate), 0, lambda k: mp.exp(k * mp.log(rate) - rate - mp.loggamma(k + 1)))

    def binomial(self, n: int, chance: float) -> int:
        p = min(mp.mpf(chance), 1 - mp.mpf(chance))
        rarer = self.events(n * p, p, lambda k: mp.binomial(n, k) * p**k * (1 - p) ** (n - k))
        return n - rarer if chance > 0.5 else rarer


def floats(e: Element, dtype: str) -> dict[str, Real]:
    is_double = dtype == "f64"
    u, first, second = e.unit(0, is_double), e.gamma(0.75, is_double), e.gamma(3, is_double, layer=64)
    return {
        f"laplace([N], {dtype}": mp.sign(0.5 - u) * -mp.log(2 * min(u, 1 - u)),
        f"logistic([N], {dtype}": mp.log(u / (1 - u)),
        f"cauchy([N], {dtype}": mp.tan(mp.pi * (u - 0.5)),
        f"gamma([N], 0.75, {dtype}": first,
        f"gamma([N], 5000, {dtype}": e.gamma(5000, is_double),
        f"chi_square([N], 2.5, {dtype}": 2 * e.gamma(1.25, is_double),
        f"chi_square([N], 2, {dtype}": 2 * e.gamma(1, is_double),
        f"beta([N], 0.75, 3, {dtype}": first / (first + second),
    }


def counts(e: Element) -> dict[str, int]:
    result = {f"poisson([N], {rate}": e.poisson(rate) for rate in (3.5, 16.25, 1e12)}
    result |= {f"binomial([N], {n}, {p}": e.binomial(n, p) for n, p in ((20, 0.3), (70, 0.75), (10**13, 0.1))}
    return result | {"geometric([N], 0.01": int(mp.log(1 - e.unit(0, True)) / mp.log1p(-0.01)) + 1}


def rotated(position: int, length: int) -> int:
    width = 2 * int(mp.ceil(mp.sqrt(length) / 2))
    row, column = divmod(position, width)

    def turn(number: int, line: int, places: int) -> int:
        return philox(2**63 + 2**62 + (number << 32) + line)[1] * places >> 32

    for number in range(0, 8, 2):
        places = min(width, length - row * width)
        column = (column + turn(number, row, places)) % places
        places = len(range(column, length, width))
        row = (row + turn(number + 1, column, places)) % places
    return row * width + column


def rounded(x: float, element: Element, digits: int, least_exponent: int) -> float:
    """To a float type with so many digits behind the point."""
    step = 2.0 ** (max(math.frexp(x)[1] - 1, least_exponent) - digits)
    return math.copysign(int(abs(x) / step + element.unit(0, False)) * step, x)


def of_operands(key: str) -> Iterator[tuple[str, str, list[Any]]]:
    elements = [Element(key == "philox", i) for i in range(ELEMENTS)]
    weights = [(1 + i % 5) / 4 for i in range(ELEMENTS)]
    variates = [e.gamma(a, True) for e, a in zip(elements, weights, strict=True)]
    yield f"dirichlet({weights}, f64, {key})", "~", [float(x / sum(variates)) for x in variates]
    waits = [-mp.log(1 - e.unit(0, True)) / weight for e, weight in zip(elements, weights, strict=True)]
    yield f"choice({weights}, 5, false, {key})", "=", sorted(range(ELEMENTS), key=waits.__getitem__)[:5]
    if key == "threefry":
        sums = list(accumulate(weights))
        yield f"choice({weights}, 12, key={key})", "=", [bisect(sums, e.unit(0, True) * sums[-1]) for e in elements]
    for dtype, digits, least_exponent in (("f8e4m3", 3, -6), ("f8e5m2", 2, -14), ("f16", 10, -14), ("bf16", 7, -126)):
        xs = [(-1.7) ** i * 2.0 ** (least_exponent - digits - 1) for i in range(ELEMENTS)]
        results = [rounded(x, e, digits, least_exponent) for x, e in zip(xs, elements, strict=True)]
        yield f"stochastic_cast({xs}, {dtype}, {key})", "=", results


def draws() -> Iterator[tuple[str, str, list[Any]]]:
    for key in ("philox", "threefry"):
        elements = [Element(key == "philox", FIRST + i) for i in range(ELEMENTS)]
        options = f"key={key}, whole=[{2**33}], origin=[{FIRST}])"
        for rows in ([floats(e, "f32") | floats(e, "f64") for e in elements], [counts(e) for e in elements]):
            for call, value in rows[0].items():
                is_exact = isinstance(value, int)
                values = [row[call] if is_exact else float(row[call]) for row in rows]
                yield f"{call.replace('[N]', f'[{ELEMENTS}]')}, {options}", "=" if is_exact else "~", values
        yield from of_operands(key)
    words = [Element(True, i).long_word(0) for i in range(ELEMENTS)]
    yield f"permutation({ELEMENTS}, philox)", "=", sorted(range(ELEMENTS), key=words.__getitem__)
    for length in (65537, 10**13):
        places = [rotated(i, length) for i in range(length - ELEMENTS, length)]
        yield f"permutation({ELEMENTS}, philox, [{length}], [{length - ELEMENTS}])", "=", places


def main() -> None:
    print("# The manual's definitions in 50 digits, recorded by tools/record_draws.py")
    print("philox = philox_key(seed)\nthreefry = threefry_key(seed)")
    for number, (expression, mark, values) in enumerate(draws()):
        print(f"y{number} = {expression} |{mark}", *values)


if __name__ == "__main__":
    main()
