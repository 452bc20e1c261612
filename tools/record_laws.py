#!/usr/bin/env python3
"""Records SciPy's distribution functions for the tests: tools/record_laws.py > tests/data/laws.txt.

Each line has, between bars, a law, its parameters, some edges out to its far tails, and the chance below each edge.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
import scipy
from scipy import stats

TAILS = [1e-7, 1e-6, 1e-5, 1e-4, 1e-3, 1e-2]
SHARES = np.array([*TAILS, *np.arange(1, 12) / 12, *(1 - np.array(TAILS[::-1]))])
# A count's law gets an edge between all of its likely values, if they are so few.
MOST_VALUES = 64
# Beyond these an f32 no longer resolves the law.
LEAST_FLOAT, MOST_FLOAT, LEAST_GAP_TO_ONE = 1e-36, 1e36, 1e-4

# Each switch of algorithm has a case on both sides: a concentration of 1, a mean of 16, and a p of 1/2.
FLOATS: dict[str, tuple[Any, list[tuple[float, ...]]]] = {
    "laplace": (stats.laplace, [()]),
    "logistic": (stats.logistic, [()]),
    "cauchy": (stats.cauchy, [()]),
    "gamma": (stats.gamma, [(a,) for a in (1e-3, 0.1, 0.999, 1, 1.001, 2.5, 8, 100, 1e4, 1e6)]),
    "chi_square": (stats.chi2, [(0.01,), (1,), (2,), (50,)]),
    "student_t": (stats.t, [(0.1,), (1,), (2,), (5,), (1e6,)]),
    "beta": (stats.beta, [(1e-3, 1e-3), (1e-3, 5), (0.5, 0.5), (1, 1), (0.999, 1.001), (2, 5), (1e6, 1e6), (0.5, 1e6)]),
    "dirichlet": (stats.beta, [(1e-3, 4e-3), (0.3, 1), (1, 2), (50, 0.5), (1e6, 1e6)]),
}
COUNTS: dict[str, tuple[Any, list[tuple[float, ...]]]] = {
    "poisson": (stats.poisson, [(rate,) for rate in (1e-5, 0.1, 1, 15.999, 16, 17.3, 100, 1e4, 3e9, 1e12, 1e15)]),
    "binomial": (
        stats.binom,
        [(1, 0.3), (5, 0.5), (31, 0.5), (32, 0.5), (33, 0.5001), (40, 0.9), (100, 0.16), (100, 0.159), (1000, 0.97)]
        + [(1e6, 0.4), (3e9, 0.5), (3e9, 1e-9), (1e12, 2e-11), (1e15, 0.25), (1e12, 1 - 1e-11)],
    ),
    "geometric": (stats.geom, [(1e-12,), (1e-3,), (0.3,), (0.999,)]),
}


def float_edges(law: Any) -> Any:
    """Halfway between two f32, so that rounding moves nothing across."""
    with np.errstate(over="ignore"):
        quantiles = np.append(law.ppf(SHARES), [1e-30, 1e-10] if law.cdf(1e-10) - law.cdf(0) > 0.01 else [])
    is_resolved = (abs(quantiles) > LEAST_FLOAT) & (abs(quantiles) < MOST_FLOAT)
    below = quantiles[is_resolved & (law.support()[1] - quantiles > LEAST_GAP_TO_ONE)].astype("float32")
    return np.unique((below.astype("float64") + np.nextafter(below, np.float32(np.inf))) / 2)


def count_edges(law: Any) -> Any:
    is_nearly_normal = law.std() > 1e4 and abs(law.stats("s")) < 0.01
    quantiles = np.floor(stats.norm(law.mean(), law.std()).ppf(SHARES) if is_nearly_normal else law.ppf(SHARES))
    is_narrow = quantiles[-1] - quantiles[0] < MOST_VALUES
    return (np.arange(quantiles[0] - 1, quantiles[-1] + 1) if is_narrow else np.unique(quantiles)) + 0.5


def chances(law: Any, edges: Any) -> Any:
    """SciPy's sums fail for the widest laws of counts. There the normal law is closer than any test can tell."""
    if not hasattr(law.dist, "pmf") or law.std() < 1e3 or abs(law.stats("s")) > 0.01:
        return law.cdf(edges)
    z = (edges - law.mean()) / law.std()
    return stats.norm.cdf(z) - law.stats("s") / 6 * (z * z - 1) * stats.norm.pdf(z)


def lines() -> Iterator[str]:
    for laws, find_edges in ((FLOATS, float_edges), (COUNTS, count_edges)):
        for name, (family, cases) in laws.items():
            for parameters in cases:
                law = family(*parameters)
                edges = find_edges(law)
                fields = [map(repr, parameters or [0]), map(repr, edges.tolist())]
                fields.append(map("{:.12g}".format, chances(law, edges)))
                yield "|".join([name, *map(" ".join, fields)])


if __name__ == "__main__":
    print(f"# SciPy {scipy.__version__}, recorded by tools/record_laws.py", *lines(), sep="\n")
