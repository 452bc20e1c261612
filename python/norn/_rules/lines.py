"""Rules for what works along the lines of one axis: scans, sorts and the places of extremes."""

from .._promotion import stored
from .._writer import Operation, Rule, Text
from .registry import rule


def _lines(op: Operation, text: str) -> str:
    """PyTorch takes a tensor of rank 0 for one line."""
    return op.let(text if op.fake("self").dim() else f"reshape({text}, [1])")


def _scan(name: str) -> Rule:
    return lambda op: f"reshape({name}({_lines(op, stored(op, 'self'))}, {op['dim']}), {op.shape})"


rule("cumsum")(_scan("cumsum"))
rule("cumprod")(_scan("cumprod"))


def _place_of_extreme(name: str) -> Rule:
    def write(op: Operation) -> Text:
        axis = "" if op.arguments["dim"] is None else f", {op['dim']}"
        return f"reshape({name}({_lines(op, op['self'])}{axis}), {op.shape})"

    return write


def _extreme_with_place(name: str) -> Rule:
    def write(op: Operation) -> Text:
        lines = _lines(op, op["self"])
        return [f"reshape({function}({lines}, {op['dim']}), {op.shape})" for function in (name, f"arg{name}")]

    return write


for _name in ("max", "min"):
    rule(f"arg{_name}")(_place_of_extreme(f"arg{_name}"))
    rule(f"{_name}.dim")(_extreme_with_place(_name))


@rule("sort sort.stable")
def _sort(op: Operation) -> Text:
    arguments = f"{_lines(op, op['self'])}, {op['dim']}, {op['descending']}"
    return [f"reshape({name}({arguments}), {op.shape})" for name in ("sort", "argsort")]


@rule("topk")
def _top_k(op: Operation) -> Text:
    lines, axis, count = _lines(op, op["self"]), op["dim"], op.writer.size(op.fake("k"))
    if op.arguments["largest"]:
        both = op.writer.let_several(2, f"top_k({lines}, {count}, {axis})")
    else:
        both = [f"slice({name}({lines}, {axis}), {axis}, 0, {count})" for name in ("sort", "argsort")]
    return [f"reshape({text}, {op.shape})" for text in both]
