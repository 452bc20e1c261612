"""Rules for matrix products and attention. Their gradients are Norn's own."""

from torch.fx.experimental.symbolic_shapes import statically_known_true

from .. import _attention  # noqa: F401  (defines the operations)
from .._promotion import widened, working_type
from .._writer import Operation, Text
from .draws import key_of
from .registry import rule


def _product(op: Operation, left: str, right: str) -> str:
    """Not yet rounded."""
    return f"matmul({op[left]}, {op[right]}, {working_type(op)})"


rule("mm bmm")(lambda op: _product(op, "self", "mat2"))
rule("mv")(lambda op: _product(op, "self", "vec"))
rule("dot")(lambda op: _product(op, "self", "tensor"))


@rule("addmm baddbmm addmv")
def _add_product(op: Operation) -> Text:
    def scaled(text: str, factor: str) -> str:
        return text if op.arguments[factor] == 1 else f"{widened(op, factor)} * {text}"

    _, left, right, *_ = op.arguments
    product = scaled(_product(op, left, right), "alpha")
    # With a beta of 0, not even a NaN in the addend shows.
    return product if op.arguments["beta"] == 0 else f"{product} + {scaled(widened(op, 'self'), 'beta')}"


def _attended(op: Operation, query: str, key: str, value: str, mask: str | None) -> str:
    settings = {}
    queries, keys = op.fake("query").shape[-2], op.fake("key").shape[-2]
    # PyTorch's first query sees the first key alone, where Norn's last query sees all.
    if op.arguments["is_causal"] and statically_known_true(queries == keys):
        settings["causal"] = "true"
    elif op.arguments["is_causal"]:
        mask = f"unsqueeze(iota({op.writer.size(queries)}), 1) >= iota({op.writer.size(keys)})"
    if mask:
        settings["mask"] = mask
    if op.arguments["scale"] is not None:
        settings["scale"] = op["scale"]
    if op.arguments["seed"] is not None:
        settings |= {"dropout": op["p"], "key": key_of(op)}
    return f"attention({query}, {key}, {value}{''.join(f', {name}={text}' for name, text in settings.items())})"


@rule("norn::attention")
def _attention_forward(op: Operation) -> Text:
    return _attended(op, op["query"], op["key"], op["value"], op.arguments["mask"] and op["mask"])


@rule("norn::attention_backward")
def _attention_backward(op: Operation) -> Text:
    query, key, value = (op.variable(op[name]) for name in ("query", "key", "value"))
    mask = op.arguments["mask"] and op.variable(op["mask"])
    by = [query, key, value, *([mask] if op.arguments["wants_mask"] else [])]
    y = _attended(op, query, key, value, mask)
    return op.writer.let_several(len(by), f"grad({y}, [{', '.join(by)}], {op['grad']})")
