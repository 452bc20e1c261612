"""Rules for constants, views and copies."""

from typing import Any

import torch
from torch.fx.experimental.symbolic_shapes import statically_known_true

from .._promotion import stored
from .._writer import Operation, Text, Unsupported, converted
from .registry import SOURCES, VIEWS, decomposed, rule, template

# Sources

rule("zeros zeros_like new_zeros", SOURCES)(lambda op: f"full({op.shape}, 0, {op.dtype})")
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


@rule("slice_backward")
def _slice_backward(op: Operation) -> Text:
    length = op.fake("grad_output").shape[op.arguments["dim"]]
    if op.arguments["step"] != 1 or not statically_known_true(length > 0):
        return decomposed(op)
    return _place(op, op["grad_output"], op.fake("start"), length)


rule("select_backward")(lambda op: _place(op, f"unsqueeze({op['grad_output']}, {op['dim']})", op.fake("index"), 1))


@rule("constant_pad_nd")
def _pad(op: Operation) -> Text:
    text, amounts = op["self"], op.fake("pad")
    if not all(statically_known_true(amount >= 0) for amount in amounts):
        return decomposed(op)
    for index in range(len(amounts) // 2):
        before, after = map(op.writer.size, amounts[2 * index : 2 * index + 2])
        text = f"pad({text}, {-1 - index}, {before}, {after}, {stored(op, 'value')})"
    return text


@rule("cat")
def _concatenate(op: Operation) -> Text:
    # PyTorch skips empty vectors, whatever the others' rank.
    parts = [part for part in op.arguments["tensors"] if part.meta["val"].dim() == op.result.dim()]
    texts = [converted(op.text(part), part.meta["val"].dtype, op.result.dtype) for part in parts]
    return f"concat([{', '.join(texts)}], {op['dim']})"
