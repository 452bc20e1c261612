"""The back end of `torch.compile(model, backend="norn")`."""

import functools
import warnings
from collections.abc import Callable, Sequence
from typing import Any

from torch import fx
from torch._dynamo.backends.common import aot_autograd
from torch._dynamo.exc import SkipFrame
from torch.fx.graph import _BoxedCodeGen
from torch.utils._python_dispatch import _disable_current_modes

from ._composites import own_composites
from ._decompositions import decompositions
from ._library import Error
from ._lower import Lowering
from ._partition import partition
from ._regions import refuse_other_streams
from ._report import reports
from ._seeds import share_seeds

__all__ = ["compile_graph"]


def compile_graph(
    module: fx.GraphModule,
    example_inputs: Sequence[Any],
    *,
    mode: str | None = None,
    name: str | None = None,
    options: dict[str, Any] | None = None,
) -> Callable[..., Any]:
    """What the name "norn" stands for. `torch.compile` takes this function too, and passes its keywords on.

    The one option is `exact`. `name` labels the graph in PyTorch's own logs, and means nothing to Norn.
    """
    exact = _is_exact(options or {})
    if mode not in (None, "default"):
        warnings.warn(f"the norn back end has no mode {mode!r}, and compiles as it does by default", stacklevel=2)
    try:
        for inner in module.modules():
            if isinstance(inner, fx.GraphModule):
                refuse_other_streams(inner.graph)
    except Error as refusal:
        if exact:
            raise
        warnings.warn(f"{refusal}. PyTorch runs this function without compiling it", stacklevel=2)
        raise SkipFrame(str(refusal)) from None
    compiler = aot_autograd(
        fw_compiler=functools.partial(_compile, "forward", exact),
        bw_compiler=functools.partial(_compile, "backward", exact),
        inference_compiler=functools.partial(_compile, "inference", exact),
        partition_fn=partition,
        decompositions=decompositions(exact),
        keep_inference_input_mutations=True,
    )
    with own_composites(exact):
        return compiler(module, example_inputs)


def _is_exact(options: dict[str, Any]) -> bool:
    if unknown := {name: value for name, value in options.items() if name != "exact"}:
        raise ValueError(f"the norn back end takes no options but 'exact', and got {unknown}")
    exact = options.get("exact", False)
    if not isinstance(exact, bool):
        raise ValueError(f"the option 'exact' must be True or False, but is {exact!r}")
    return exact


def _compile(
    kind: str, exact: bool, module: fx.GraphModule, _example_inputs: Sequence[Any]
) -> Callable[[list[Any]], Any]:
    if kind == "inference":
        share_seeds(module)
    # A backward graph is compiled when it first runs, inside whatever modes its caller has entered.
    with _disable_current_modes():
        lowering = Lowering(module.graph, exact)
    reports.append(lowering.report(kind))
    # The graph empties its list of arguments, so that each saved activation is freed after its last use.
    lowering.graph.set_codegen(_BoxedCodeGen())
    forward = functools.partial(fx.GraphModule(module, lowering.graph).forward)
    forward._boxed_call = True  # type: ignore[attr-defined]
    return forward
