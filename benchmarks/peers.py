"""What the peers' sides of the suite share: the sizes, and Norn's targets."""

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
