"""Rules for the views that pick elements by a pattern, and for the writes through them."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import fx
from torch.fx.experimental.symbolic_shapes import statically_known_true

from .._promotion import stored, widened, working_type
from .._writer import Operation, Text, Unsupported, is_item
from .registry import VIEWS, rule


def _diagonal_of(op: Operation, length: Any) -> tuple[list[int], str, str]:
    """The axes of `self` with the diagonal's two last, `self` with those as one, and the diagonal's places in it."""
    shape = op.fake("self").shape
    row_axis, column_axis = (op.arguments[name] % len(shape) for name in ("dim1", "dim2"))
    others = [axis for axis in range(len(shape)) if axis not in (row_axis, column_axis)]
    order = [*others, row_axis, column_axis]
    merged = op.writer.shape([*(shape[axis] for axis in others), shape[row_axis] * shape[column_axis]])
    columns, offset = op.writer.size(shape[column_axis]), op["offset"]
    start = f"maximum({offset}, 0) - minimum({offset}, 0) * {columns}"
    places = f"{start} + iota({op.writer.size(length)}) * ({columns} + 1)"
    return order, f"reshape(permute({op['self']}, {order}), {merged})", places


def in_own_order(op: Operation, text: str, order: Sequence[int]) -> str:
    """Takes the result's elements, which are row-major when its axes are in this order."""
    split = f"reshape({text}, {op.writer.shape(op.result.shape[axis] for axis in order)})"
    return f"permute({split}, {[order.index(axis) for axis in range(len(order))]})"


@rule("diagonal", VIEWS)
def _diagonal(op: Operation) -> Text:
    _, merged, places = _diagonal_of(op, op.result.shape[-1])
    return f"take({merged}, {places}, -1)"


@rule("diagonal_scatter")
def _diagonal_scatter(op: Operation) -> Text:
    order, merged, places = _diagonal_of(op, op.fake("src").shape[-1])
    return in_own_order(op, f"scatter({merged}, {places}, {stored(op, 'src')}, -1)", order)


def _unfolded(op: Operation, x: str, axis: int, shape: Any) -> str:
    if not shape:
        return f"reshape({x}, [1])[:{op['size']}]"
    if statically_known_true(op.fake("size") == 0):
        # Norn has no empty windows. This has no elements either, and still has a gradient by `x`.
        sizes = op.result.shape if "self" in op.arguments else op.fake("grad_in").shape
        return f"broadcast_to(sum({x}), {op.writer.shape(sizes)})"
    return f"windows({x}, {axis}, {op.writer.size(op.fake('size'))}, {op.writer.size(op.fake('step'))})"


rule("unfold", VIEWS)(lambda op: _unfolded(op, op["self"], op.arguments["dimension"], op.fake("self").shape))


@rule("unfold_backward")
def _unfold_backward(op: Operation) -> Text:
    x = op.variable(f"full({op.shape}, 0, {working_type(op)})")
    return f"grad({_unfolded(op, x, op.arguments['dim'], op.result.shape)}, {x}, {widened(op, 'grad_in')})"


def _may_start_anywhere(node: fx.Node) -> bool:
    """Whether a tensor shares the memory of an input, whose place in its storage no guard fixes."""
    while is_item(node) or getattr(node.target, "is_view", False):
        node = node.all_input_nodes[0]
    return bool(node.op == "placeholder")


def _strided(op: Operation) -> tuple[list[int], str, str]:
    """The axes of `self` from the outermost in memory, its elements in that order, and the view's places among them."""
    x, start = op.fake("self"), op.fake("storage_offset")
    order: list[int] = []
    remaining, extent = list(range(x.dim())), 1
    while remaining:
        fitting = (a for a in remaining if statically_known_true((x.stride(a) == extent) | (x.shape[a] == 1)))
        if (axis := next(fitting, None)) is None:
            raise Unsupported("it may see the gaps between its operand's elements")
        remaining.remove(axis)
        order, extent = [axis, *order], extent * x.shape[axis]
    if start is not None and _may_start_anywhere(op.arguments["self"]):
        raise Unsupported("it counts from the start of an input's storage")
    start = 0 if start is None else start - x.storage_offset()
    places, last = f"full([], {op.writer.size(start)}, i64)", start
    for size, stride in zip(op.fake("size"), op.fake("stride"), strict=True):
        places = f"unsqueeze({places}, -1) + iota({op.writer.size(size)}) * {op.writer.size(stride)}"
        last += (size - 1) * stride
    if not (statically_known_true(start >= 0) and statically_known_true(last < extent)):
        raise Unsupported("it may see memory beyond its operand")
    return order, f"reshape(permute({op['self']}, {order}), {op.writer.shape([extent])})", places


@rule("as_strided", VIEWS)
def _as_strided(op: Operation) -> Text:
    _, memory, places = _strided(op)
    return f"take({memory}, {places}, 0)"


@rule("as_strided_scatter")
def _as_strided_scatter(op: Operation) -> Text:
    order, memory, places = _strided(op)
    return in_own_order(op, f"scatter({memory}, {places}, {stored(op, 'src')}, 0)", order)


@rule("view.dtype", VIEWS)
def _reinterpret(op: Operation) -> Text:
    source, target = op.fake("self").dtype, op.result.dtype
    if source.itemsize != target.itemsize or torch.bool in (source, target):
        raise Unsupported("it splits or joins elements, or sees the bits of truth values")
    return f"bitcast({op['self']}, {op.dtype})"
