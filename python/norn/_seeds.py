"""Makes every draw a pure function of a seed and a position, with one seed for each call of a graph.

While a graph is traced, each draw gets a seed of its own. `share_seeds` then keeps the first, and numbers the draws.
"""

from typing import Any

import torch
from torch import fx
from torch.utils.checkpoint import CheckpointPolicy

aten = torch.ops.aten

_SEED_RANGE = (0, 2**63 - 1)

torch.library.define("norn::seed", "(Device device) -> Tensor", tags=[torch.Tag.nondeterministic_seeded])
torch.library.register_fake("norn::seed", lambda device: torch.empty([], dtype=torch.int64, device=device))


def new_seed(device: torch.device, exact: bool) -> torch.Tensor:
    """For a draw on the device. An exact graph's seed comes from the CPU's generator, wherever it runs."""
    return torch.ops.norn.seed(torch.device("cpu") if exact else device)


def is_seeded(node: fx.Node) -> bool:
    """Whether it is one of Norn's operations that draw. Their first arguments are a seed and a position."""
    return getattr(node.target, "namespace", None) == "norn" and isinstance(node.args[0], fx.Node)


def is_seed(node: fx.Node) -> bool:
    return node.target is aten.randint.low and any(is_seeded(user) and user.args[0] is node for user in node.users)


def share_seeds(module: fx.GraphModule) -> None:
    """Leaves one seed for each device, which PyTorch's generator gives, and has the partitioner save it."""
    graph, position = module.graph, 0
    first: dict[torch.device, fx.Node] = {}
    for own in graph.find_nodes(op="call_function", target=torch.ops.norn.seed.default):
        draws = [user for user in own.users if is_seeded(user)]
        seed = first.setdefault(own.meta["val"].device, own) if draws else None
        for draw in draws:
            draw.args = (seed, position, *draw.args[2:])
        position += bool(draws)
        if own is not seed:
            graph.erase_node(own)
    for device, seed in first.items():
        options: dict[str, Any] = {"dtype": torch.int64, "device": device}
        seed.target, seed.args, seed.kwargs = aten.randint.low, (*_SEED_RANGE, []), options
        seed.meta["recompute"] = CheckpointPolicy.MUST_SAVE
    module.recompile()
