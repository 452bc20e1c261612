"""Splits a joint graph into its forward and backward graphs, so that nothing is drawn twice or saved stale."""

import sys
from typing import Any

from torch import fx
from torch._functorch import config
from torch._functorch.partitioners import is_rng_op, min_cut_rematerialization_partition
from torch.fx.traceback import MEMORY_BUDGET_ANNOTATION_KEY
from torch.utils.checkpoint import CheckpointPolicy

from ._dropout import rebuild_masks
from ._seeds import share_seeds
from ._updates import is_update

# With a memory budget of exactly 0, PyTorch's partitioner saves the inputs alone, whatever is marked to be saved.
_LEAST_BUDGET = sys.float_info.min


def partition(joint: fx.GraphModule, inputs: Any, **options: Any) -> tuple[fx.GraphModule, fx.GraphModule]:
    share_seeds(joint)
    rebuild_masks(joint)
    _save_no_updated_input(joint)
    budget = config.activation_memory_budget
    draws = [node for node in joint.graph.nodes if is_rng_op(node)]
    for draw in draws:
        # A draw inside a checkpoint has a policy already, and PyTorch replays the generator for it.
        draw.meta.setdefault("recompute", CheckpointPolicy.MUST_SAVE)
    if draws:
        budget = budget or _LEAST_BUDGET
        _lift_annotated_budgets(joint)
    with config.patch(activation_memory_budget=budget):
        return min_cut_rematerialization_partition(joint, inputs, **options)


def _save_no_updated_input(joint: fx.GraphModule) -> None:
    """The backward graph would find its new value. Inside a checkpoint it does so in eager too."""
    recomputed = (CheckpointPolicy.MUST_RECOMPUTE, CheckpointPolicy.PREFER_RECOMPUTE)
    for update in filter(is_update, joint.graph.nodes):
        target = update.all_input_nodes[0]
        is_in_checkpoint = any(user.meta.get("recompute") in recomputed for user in target.users if user is not update)
        if update.meta.get("partitioner_tag") != "must_be_in_backward" and not is_in_checkpoint:
            target.meta["aot_runtime_epilogue_input_mutation"] = True


def _lift_annotated_budgets(joint: fx.GraphModule) -> None:
    graphs = [module.graph for module in joint.modules() if isinstance(module, fx.GraphModule)]
    for node in (node for graph in graphs for node in graph.nodes):
        if node.meta.get("memory_budget") == 0:
            node.meta["memory_budget"] = _LEAST_BUDGET
        if node.meta.get("custom", {}).get(MEMORY_BUDGET_ANNOTATION_KEY) == 0:
            node.meta["custom"] = node.meta["custom"] | {MEMORY_BUDGET_ANNOTATION_KEY: _LEAST_BUDGET}
