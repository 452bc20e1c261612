"""Rules for the pure functions of a seed that stand for PyTorch's draws."""

from .. import _draws, _dropout  # noqa: F401  (define the operations)
from .._checks import BadValue
from .._writer import Operation, Text
from .registry import SOURCES, rule

# The fields are the result's shape and type, the key, and the law's parameters in order.
_LAWS = {
    "uniform": "uniform({shape}, {dtype}, {0}, {1}, {key})",
    "normal": "normal({shape}, {dtype}, {0}, {1}, {key})",
    "exponential": "exponential({shape}, {dtype}, {key})",
    "cauchy": "cauchy({shape}, {dtype}, {key})",
    "bernoulli": "bernoulli({shape}, {0}, {key})",
    "randint": "randint({shape}, {0}, {1}, i64, {key})",
    "geometric": "geometric({shape}, {0}, {dtype}, {key})",
    "poisson": "poisson({shape}, {0}, {dtype}, {key})",
    "binomial": "binomial({shape}, {0}, {1}, {dtype}, {key})",
    "gamma": "gamma({shape}, {0}, {dtype}, {key})",
    "dirichlet": "dirichlet({0}, {dtype}, {key})",
    "permutation": "permutation({shape}[0], {key})",
    "choice": "choice({0}, {shape}[-1], true, {key})",
    "distinct choice": "choice({0}, {shape}[-1], false, {key})",
}
_WEIGHTS = (
    "all(isfinite({0}) & ({0} >= 0)) & all(any({0} > 0, -1))",
    "weights must be finite, not negative and not all 0",
)
# What PyTorch asks of a parameter that is a tensor.
_REQUIREMENTS = {
    "normal": ("all({1} >= 0)", "the deviation must not be negative"),
    "bernoulli": ("all(({0} >= 0) & ({0} <= 1))", "the probability must be in [0, 1]"),
    "poisson": ("all({0} >= 0)", "the rate must not be negative"),
    "choice": _WEIGHTS,
    "distinct choice": _WEIGHTS,
}


def key_of(op: Operation) -> str:
    """The position is an argument of the call, so that equal layers have equal texts."""
    return f"philox_key({op['seed']}, 4 * {op.writer.scalar(op.arguments['position'], 'i64')})"


rule("norn::keep_mask", SOURCES)(lambda op: f"bernoulli({op.shape}, 1 - {op['p']}, key={key_of(op)})")


@rule("norn::draw")
def _draw(op: Operation) -> Text:
    law, parameters = op.arguments["law"], [*map(op.text, op.arguments["parameters"])]
    if law in _REQUIREMENTS:
        condition, message = _REQUIREMENTS[law]
        op.require(condition.format(*parameters), BadValue, message)
    return _LAWS[law].format(*parameters, shape=op.shape, dtype=op.dtype, key=f"key={key_of(op)}")
