"""Rules for constants, views and copies."""

from typing import Any

import torch
from torch.fx.experimental.symbolic_shapes import statically_known_true

from .._promotion import stored
from .._writer import Operation, Text, Unsupported, converted
from .registry import SOURCES, VIEWS, rule, template


def shape_along(op: Operation, axis: int) -> str:
    """The shape in which a vector broadcasts along one axis of the result."""
    size, *later = op.result.shape[axis:] or [1]
    return op.writer.shape([size, *[1] * len(later)])


# Sources

rule("zeros zeros_like new_zeros _efficientzerotensor", SOURCES)(lambda op: f"full({op.shape}, 0, {op.dtype})")
rule("empty.memory_format empty_like empty_strided empty_permuted new_empty new_empty_strided", SOURCES)(
    lambda op: f"full({op.shape}, 0, {op.dtype})"
)
rule("ones ones_like new_ones", SOURCES)(lambda op: f"full({op.shape}, 1, {op.dtype})")
rule("full full_like new_full", SOURCES)(lambda op: f"broadcast_to({stored(op, 'fill_value')}, {op.shape})")
template("scalar_tensor", "{s}", stored, SOURCES)


@rule("arange arange.start arange.start_step", SOURCES)
def _arange(op: Operation) -> Text:
    start, step = op.text(op.arguments.get("start", 0)), op.text(op.arguments.get("step", 1))
    kind = "f64" if op.result.is_floating_point() else "i64"
    return f"cast({start}, {kind}) + cast({step}, {kind}) * iota({op.writer.size(op.result.shape[0])}, {kind})"


# Views and copies

template("detach alias", "{self}", stored, VIEWS)
template("permute", "permute({self}, {dims})", stored, VIEWS)
template("transpose.int", "transpose({self}, {dim0}, {dim1})", stored, VIEWS)
rule("t", VIEWS)(lambda op: f"transpose({op['self']}, 0, 1)" if op.result.dim() == 2 else op["self"])
rule("expand", VIEWS)(lambda op: f"broadcast_to({op['self']}, {op.shape})")
rule("view _unsafe_view unsqueeze squeeze squeeze.dim squeeze.dims", VIEWS)(
    lambda op: f"reshape({op['self']}, {op.shape})"
)


@rule("flip")
def _flip(op: Operation) -> Text:
    text = op["self"]
    for axis in op.arguments["dims"]:
        text = f"flip({text}, {axis})"
    return text


@rule("roll")
def _roll(op: Operation) -> Text:
    if not op.arguments["dims"]:
        return f"roll({op['self']}, {op.text(op.arguments['shifts'][0])})"
    text = op["self"]
    for shift, axis in zip(op.arguments["shifts"], op.arguments["dims"], strict=True):
        text = f"roll({text}, {op.text(shift)}, {axis})"
    return text


@rule("repeat")
def _repeat(op: Operation) -> Text:
    """One axis at a time, which keeps the rank low."""
    shape = [*[1] * (op.result.dim() - op.fake("self").dim()), *op.fake("self").shape]
    text = op["self"]
    for axis, count in enumerate(op.fake("repeats")):
        if not statically_known_true(count == 1):
            once, repeated = (op.writer.shape([*shape[:axis], times, *shape[axis:]]) for times in (1, count))
            text = f"broadcast_to(reshape({text}, {once}), {repeated})"
            shape[axis] = op.result.shape[axis]
    return f"reshape({text}, {op.shape})"


def _has_sign(index: Any) -> bool:
    return index is None or bool(statically_known_true(index >= 0) or statically_known_true(index < 0))


def _start(index: Any, size: Any) -> Any:
    """Where a slice starts that is not empty."""
    if index is None or statically_known_true(index >= 0):
        return 0 if index is None else index
    if statically_known_true(index < 0):
        return torch.sym_max(size + index, 0)
    raise Unsupported("the sign of an index is not known")


@rule("slice.Tensor", VIEWS)
def _slice(op: Operation) -> Text:
    axis, step = op.arguments["dim"], op.fake("step")
    start = op.writer.size(_start(op.fake("start"), op.fake("self").shape[axis]))
    stop = f"{start} + {op.writer.size(op.result.shape[axis])} * {op['step']}"
    if not isinstance(step, int):
        raise Unsupported("its step is not a constant")
    return f"reshape(slice({op['self']}, {axis}, {start}, {stop}, {step}), {op.shape})"


@rule("select.int", VIEWS)
def _select(op: Operation) -> Text:
    axis = op.arguments["dim"]
    start = op.writer.size(_start(op.fake("index"), op.fake("self").shape[axis]))
    return f"reshape(slice({op['self']}, {axis}, {start}, {start} + 1), {op.shape})"


def _place(op: Operation, text: str, start: Any, length: Any) -> str:
    """`text` among zeros, along the axis of the operation."""
    axis = op.arguments["dim"]
    size = op.writer.size(op.result.shape[axis])
    before = op.writer.size(_start(start, op.result.shape[axis]))
    return f"pad({text}, {axis}, {before}, {size} - {before} - {op.writer.size(length)})"


def _written_to_slice(op: Operation, name: str, elsewhere: str | None) -> str:
    """The argument `name` at the places of the operation's slice, among another tensor's elements or zeros."""
    axis, step = op.arguments["dim"] % op.result.dim(), op.fake("step")
    values, length = stored(op, name), op.fake(name).shape[axis]
    size, index = op.writer.size(op.result.shape[axis]), op.text(op.arguments["start"] or 0)
    start = f"where({index} < 0, maximum({size} + {index}, 0), {index})"
    offsets = op.let(f"iota({size}) - {start}")
    if statically_known_true(step == 1) and statically_known_true(length > 0) and _has_sign(op.fake("start")):
        spread = _place(op, values, op.fake("start"), length)
        if elsewhere is None:
            return spread
    else:
        spread = f"take({values}, {offsets} // {op['step']}, {axis})"
    is_inside = f"({offsets} >= 0) & ({offsets} // {op['step']} < {op.writer.size(length)})"
    is_written = f"{is_inside} & ({offsets} % {op['step']} == 0)"
    return f"where(reshape({is_written}, {shape_along(op, axis)}), {spread}, {elsewhere or 0})"


rule("slice_backward")(lambda op: _written_to_slice(op, "grad_output", None))
rule("slice_scatter")(lambda op: _written_to_slice(op, "src", op["self"]))


@rule("select_backward select_scatter")
def _written_to_index(op: Operation) -> Text:
    values, elsewhere = (stored(op, "src"), op["self"]) if "src" in op.arguments else (op["grad_output"], "0")
    values, axis = f"unsqueeze({values}, {op['dim']})", op.arguments["dim"] % op.result.dim()
    if "src" not in op.arguments and _has_sign(op.fake("index")):
        return _place(op, values, op.fake("index"), 1)
    size = op.writer.size(op.result.shape[axis])
    return f"where(reshape(iota({size}), {shape_along(op, axis)}) == {op['index']} % {size}, {values}, {elsewhere})"


@rule("constant_pad_nd")
def _pad(op: Operation) -> Text:
    text, amounts = op["self"], op.fake("pad")
    for index in range(len(amounts) // 2):
        axis, sides = -1 - index, amounts[2 * index : 2 * index + 2]
        if all(statically_known_true(side >= 0) for side in sides):
            before, after = map(op.writer.size, sides)
            text = f"pad({text}, {axis}, {before}, {after}, {stored(op, 'value')})"
            continue
        # A negative amount cuts.
        places = op.let(f"iota({op.writer.size(op.result.shape[axis])}) - {op.text(op.arguments['pad'][2 * index])}")
        inside = f"(({places} >= 0) & ({places} < {op.writer.size(op.fake('self').shape[axis])}))"
        text = f"where({inside}[...{', None' * index}], take({text}, {places}, {axis}), {stored(op, 'value')})"
    return text


@rule("cat")
def _concatenate(op: Operation) -> Text:
    # PyTorch skips empty vectors, whatever the axis and the others' rank.
    if statically_known_true(op.result.numel() == 0):
        return f"full({op.shape}, 0)"
    parts = [part for part in op.arguments["tensors"] if part.meta["val"].dim() == op.result.dim()]
    texts = [converted(op.text(part), part.meta["val"].dtype, op.result.dtype) for part in parts]
    return f"concat([{', '.join(texts)}], {op['dim']})"
