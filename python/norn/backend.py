"""The back end of `torch.compile(model, backend="norn")`."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import fx
from torch._dynamo.backends.common import aot_autograd
from torch._functorch.partitioners import min_cut_rematerialization_partition
from torch.fx.graph import _BoxedCodeGen

from . import _dropout
from ._lower import Lowering
from ._report import reports

__all__ = ["compile_graph"]


def compile_graph(module: fx.GraphModule, example_inputs: Sequence[Any], **options: Any) -> Callable[..., Any]:
    """What the name "norn" stands for. `torch.compile` takes this function too."""
    if options:
        raise ValueError(f"the norn back end takes no mode or options, but got {options}")
    compiler = aot_autograd(
        fw_compiler=functools.partial(_compile, "forward"),
        bw_compiler=functools.partial(_compile, "backward"),
        inference_compiler=functools.partial(_compile, "inference"),
        partition_fn=_partition,
        decompositions={torch.ops.aten.native_dropout.default: _dropout.decompose},
    )
    return compiler(module, example_inputs)


def _partition(joint: fx.GraphModule, inputs: Any, **options: Any) -> tuple[fx.GraphModule, fx.GraphModule]:
    _dropout.share_seeds(joint)
    return min_cut_rematerialization_partition(joint, inputs, **options)


def _compile(kind: str, module: fx.GraphModule, _example_inputs: Sequence[Any]) -> Callable[[list[Any]], Any]:
    if kind == "inference":
        _dropout.share_seeds(module)
    lowering = Lowering(module.graph)
    reports.append(lowering.report(kind))
    # The graph empties its list of arguments, so that each saved activation is freed after its last use.
    lowering.graph.set_codegen(_BoxedCodeGen())
    forward = functools.partial(fx.GraphModule(module, lowering.graph).forward)
    forward._boxed_call = True  # type: ignore[attr-defined]
    return forward
