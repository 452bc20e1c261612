"""Rules for what works along the lines of one axis: scans, sorts and the places of extremes."""

from .._promotion import common_type, stored
from .._writer import Operation, Rule, Text, converted
from .indexing import in_range
from .registry import rule
from .views import shape_along


def _lines(op: Operation, text: str) -> str:
    """PyTorch takes a tensor of rank 0 for one line."""
    return op.let(text if op.fake("self").dim() else f"reshape({text}, [1])")


def _scan(name: str) -> Rule:
    return lambda op: f"reshape({name}({_lines(op, stored(op, 'self'))}, {op['dim']}), {op.shape})"


rule("cumsum")(_scan("cumsum"))
rule("cumprod")(_scan("cumprod"))


def _running_extreme(name: str) -> Rule:
    def write(op: Operation) -> Text:
        lines, axis = _lines(op, op["self"]), op.arguments["dim"] % max(op.result.dim(), 1)
        places = f"reshape(iota(shape({lines})[{axis}]), {shape_along(op, axis)})"
        extremes = op.let(f"{name}({lines}, {axis})")
        latest = f"cummax(where(({lines} == {extremes}) | isnan({lines}), {places}, 0), {axis})"
        return [f"reshape({text}, {op.shape})" for text in (extremes, latest)]

    return write


rule("cummax")(_running_extreme("cummax"))
rule("cummin")(_running_extreme("cummin"))


@rule("logcumsumexp")
def _log_cumulative_sum(op: Operation) -> Text:
    """One element after another, since no one shift keeps all of a line's exponentials in range.

    The total is an f64, as on eager's CPU: the gradient takes exponentials of differences between totals.
    """
    shape, axis = [*op.result.shape] or [1], op["dim"]
    lines = op.let(f"transpose(cast({_lines(op, op['self'])}, f64), 0, {axis})")

    def step(number: str, total: str) -> str:
        low, high = (op.let(f"{name}({total}, {lines}[{number}])") for name in ("minimum", "maximum"))
        return f"where(isinf({high}), {high}, {high} + log1p(exp({low} - {high})))"

    nothing = f"full(shape({lines})[1:], -inf, f64)"
    totals = op.writer.loop(shape[op.arguments["dim"]], nothing, step, stacks=True)
    return f"reshape(transpose({totals}, 0, {axis}), {op.shape})"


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


@rule("searchsorted.Tensor searchsorted.Scalar")
def _search(op: Operation) -> Text:
    common = common_type(op, ["sorted_sequence", "self"])
    lines, values = (
        converted(op[name], getattr(op.fake(name), "dtype", None), common) for name in ("sorted_sequence", "self")
    )
    size = op.fake("sorted_sequence").shape[-1]
    if op.arguments["sorter"] is not None:
        in_range(op, op["sorter"], size)
        lines = f"take_along_axis({lines}, {op['sorter']}, -1)"
    right = op.text(op.arguments["right"] or op.arguments["side"] == "right")
    return f"where(isnan({values}), {op.writer.size(size)}, searchsorted({lines}, {values}, right={right}))"
