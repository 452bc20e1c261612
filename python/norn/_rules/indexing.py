"""Rules for gathers and scatters. Norn reads and writes nothing at a bad index, so each rule checks its indices."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch.fx.experimental.symbolic_shapes import statically_known_true

from .._checks import BadIndex, BadValue
from .._promotion import stored, widened, working_type
from .._writer import Operation, Rule, Text, Unsupported
from .registry import rule
from .strided import in_own_order


def in_range(op: Operation, indices: str, size: Any, *, may_be_negative: bool = False) -> str:
    """Requires that all indices are valid, and gives which of them are."""
    limit = op.writer.size(size)
    valid = op.let(f"({indices} >= {f'-{limit}' if may_be_negative else 0}) & ({indices} < {limit})")
    op.require(f"all({valid})", BadIndex, "an index is out of range for an axis of size {}", size)
    return valid


def _shape_with_an_axis(op: Operation, name: str) -> list[Any]:
    """PyTorch indexes a tensor of rank 0 as one of a single element."""
    return list(op.fake(name).shape) or [1]


def _with_an_axis(op: Operation, name: str) -> str:
    return op[name] if op.fake(name).dim() else f"reshape({op[name]}, [1])"


def _checked_index(op: Operation) -> str:
    """The argument `index`, for the axis `dim` of `self`."""
    in_range(op, op["index"], _shape_with_an_axis(op, "self")[op.arguments["dim"]])
    return _with_an_axis(op, "index")


# Along one axis


@rule("index_select")
def _index_select(op: Operation) -> Text:
    return f"reshape(take({_with_an_axis(op, 'self')}, {_checked_index(op)}, {op['dim']}), {op.shape})"


@rule("index_copy index_add")
def _index_write(op: Operation) -> Text:
    values, combine = _with_an_axis(op, "source"), "add" if "alpha" in op.arguments else "set"
    if op.arguments.get("alpha", 1) != 1:
        values = f"cast({values} * {stored(op, 'alpha')}, {op.dtype})"
    written = f"scatter({_with_an_axis(op, 'self')}, {_checked_index(op)}, {values}, {op['dim']}, '{combine}')"
    return f"reshape({written}, {op.shape})"


def _cut_to_index(op: Operation, name: str, but: int | None = None) -> str:
    """An operand may be larger than the index, along any axis."""
    text, wanted = _with_an_axis(op, name), _shape_with_an_axis(op, "index")
    for axis, size in enumerate(_shape_with_an_axis(op, name)):
        if axis != but and not statically_known_true(size == wanted[axis]):
            text = f"slice({text}, {axis}, 0, {op.writer.size(wanted[axis])})"
    return text


def _axis(op: Operation) -> int:
    return int(op.arguments["dim"] % max(op.fake("self").dim(), 1))


def _has_no_index(op: Operation) -> bool:
    """PyTorch takes an empty index of any rank."""
    return bool(statically_known_true(op.fake("index").numel() == 0))


@rule("gather")
def _gather(op: Operation) -> Text:
    if _has_no_index(op):
        return f"full({op.shape}, 0)"
    taken = f"take_along_axis({_cut_to_index(op, 'self', but=_axis(op))}, {_checked_index(op)}, {_axis(op)})"
    return f"reshape({taken}, {op.shape})"


def _scattered(op: Operation, target: str, values: str, combine: str) -> str:
    """`target`, which has the shape of `self`, with the values put along the axis `dim` at `index`."""
    shape, reach, axis = _shape_with_an_axis(op, "self"), _shape_with_an_axis(op, "index"), _axis(op)
    target, index = f"reshape({target}, {op.writer.shape(shape)})", _with_an_axis(op, "index")
    # Where the index spans the other axes, no position along them need be written out.
    is_whole = all(other == axis or statically_known_true(size == reach[other]) for other, size in enumerate(shape))
    if is_whole and combine != "multiply":
        return f"reshape(scatter_along_axis({target}, {index}, {values}, {axis}, '{combine}'), {op.shape})"
    position = "0"
    for other, size in enumerate(shape):
        along = op.writer.shape([reach[other], *[1] * (len(shape) - 1 - other)])
        own = index if other == axis else f"reshape(iota({op.writer.size(reach[other])}), {along})"
        position = f"({position}) * {op.writer.size(size)} + cast({own}, i64)"
    flat = f"reshape({target}, {op.writer.shape([math.prod(shape)])})"
    if combine != "multiply":
        return f"reshape(scatter({flat}, {position}, {values}, 0, '{combine}'), {op.shape})"

    # No scatter of Norn's multiplies. One step for each place along the axis does, as its positions all differ.
    positions, factors = (op.let(f"broadcast_to({text}, {op.writer.shape(reach)})") for text in (position, values))

    def step(number: str, product: str) -> str:
        own = op.let(f"take({positions}, {number}, {axis})")
        return f"scatter({product}, {own}, take({product}, {own}, 0) * take({factors}, {number}, {axis}), 0)"

    return f"reshape({op.writer.loop(reach[axis], flat, step)}, {op.shape})"


@rule("scatter.src scatter.value scatter.reduce scatter.value_reduce scatter_add")
def _scatter(op: Operation) -> Text:
    if _has_no_index(op):
        return op["self"]
    _checked_index(op)
    values = _cut_to_index(op, "src") if "src" in op.arguments else stored(op, "value")
    return _scattered(op, op["self"], values, op.arguments.get("reduce", "add" if "add" in op.name else "set"))


def _extremes(dtype: torch.dtype) -> tuple[str, str]:
    if dtype == torch.bool:
        return "false", "true"
    return ("-inf", "inf") if dtype.is_floating_point else (str(torch.iinfo(dtype).min), str(torch.iinfo(dtype).max))


@rule("scatter_reduce.two")
def _scatter_reduce(op: Operation) -> Text:
    if _has_no_index(op):
        return op["self"]
    _checked_index(op)
    least, greatest = _extremes(op.result.dtype)
    combine, neutral = {
        "sum": ("add", "0"),
        "mean": ("add", "0"),
        "prod": ("multiply", "1"),
        "max": ("max", least),
        "min": ("min", greatest),
    }[op.arguments["reduce"].removeprefix("a")]
    start, includes_self = widened(op, "self"), op.arguments["include_self"]
    if not includes_self:
        start = _scattered(op, start, f"cast({neutral}, {working_type(op)})", "set")
    total = _scattered(op, start, _cut_to_index(op, "src"), combine)
    if op.arguments["reduce"] != "mean":
        return total
    counts = _scattered(op, f"full({op.shape}, {int(includes_self)}, i64)", "1", "add")
    return f"{total} {'/' if op.result.is_floating_point() else '//'} maximum({counts}, 1)"


# By a mask


def _mask_with_places(op: Operation, shape: Sequence[Any]) -> tuple[str, str]:
    """The mask as a vector, and how many of its true elements come before each."""
    mask = f"broadcast_to({op['mask']}, {op.writer.shape(shape)})"
    mask = op.let(f"reshape({mask}, {op.writer.shape([math.prod(shape)])})")
    return mask, op.let(f"cumsum({mask}, 0) - cast({mask}, i64)")


@rule("masked_scatter")
def _masked_scatter(op: Operation) -> Text:
    (mask, places), available = _mask_with_places(op, op.result.shape), op.fake("source").numel()
    message = "the mask picks more elements than the {} of the source"
    op.require(f"sum({mask}) <= {op.writer.size(available)}", BadValue, message, available)
    taken = f"take(reshape({op['source']}, {op.writer.shape([available])}), {places}, 0)"
    return f"where({op['mask']}, reshape({taken}, {op.shape}), {op['self']})"


@rule("masked_scatter_backward")
def _masked_scatter_backward(op: Operation) -> Text:
    mask, places = _mask_with_places(op, op.fake("grad_output").shape)
    count, values = op.writer.size(op.result.numel()), f"reshape({op['grad_output']}, shape({mask}))"
    picked = f"scatter(full([{count}], 0, {op.dtype}), where({mask}, {places}, {count}), {values}, 0)"
    return f"reshape({picked}, {op.shape})"


# Along several axes


@dataclass
class _Subscript:
    """`self[indices]` as a `take` along one axis of `merged`, a view of `self` in which the indexed axes are one."""

    merged: str
    positions: str
    axis: int
    # The axes of `self`, in the order in which `merged` has them.
    order: Sequence[int]


def _subscript(op: Operation, checks: bool) -> _Subscript:
    shape = op.fake("self").shape
    indices = {axis: index for axis, index in enumerate(op.arguments["indices"]) if index is not None}
    if any(index.meta["val"].dtype in (torch.bool, torch.uint8) for index in indices.values()):
        raise Unsupported("how many elements a mask picks is not known when the graph starts")
    positions = {axis: op.let(f"cast({op.text(index)}, i64)") for axis, index in indices.items()}
    valid = [in_range(op, text, shape[axis], may_be_negative=True) for axis, text in positions.items() if checks]
    first, *_ = indices
    if len(indices) == 1:
        return _Subscript(op["self"], positions[first], first, range(len(shape)))

    position, count = "0", math.prod(shape[axis] for axis in indices)
    for axis, own in positions.items():
        size = op.writer.size(shape[axis])
        position = f"({position}) * {size} + where({own} < 0, {own} + {size}, {own})"
    if valid:
        position = f"where({' & '.join(valid)}, {position}, {op.writer.size(count)})"
    # Indexed axes that are not neighbours go to the front.
    place = first if max(indices) - first + 1 == len(indices) else 0
    others = [axis for axis in range(len(shape)) if axis not in indices]
    order = [*others[:place], *indices, *others[place:]]
    sizes = [shape[axis] for axis in others]
    merged = f"reshape(permute({op['self']}, {order}), {op.writer.shape([*sizes[:place], count, *sizes[place:]])})"
    return _Subscript(merged, position, place, order)


def _index(checks: bool) -> Rule:
    def write(op: Operation) -> Text:
        subscript = _subscript(op, checks)
        return f"take({subscript.merged}, {subscript.positions}, {subscript.axis})"

    return write


rule("index.Tensor")(_index(checks=True))
rule("_unsafe_index.Tensor")(_index(checks=False))


def _index_put(checks: bool) -> Rule:
    def write(op: Operation) -> Text:
        values, shape = op["values"], op.result.shape
        given = [index for index in op.fake("indices") if index is not None]
        if len(given) == 1 and given[0].dtype == torch.bool and statically_known_true(op.fake("values").numel() == 1):
            return _put_where(op)
        subscript = _subscript(op, checks)
        # The values may have more leading axes of size 1 than the place that they go to.
        rank = len(shape) - len(given) + max(index.dim() for index in given)
        for _ in range(op.fake("values").dim() - rank):
            values = f"squeeze({values}, 0)"
        combine = "add" if op.arguments["accumulate"] else "set"
        written = f"scatter({subscript.merged}, {subscript.positions}, {values}, {subscript.axis}, '{combine}')"
        return in_own_order(op, written, subscript.order)

    return write


def _put_where(op: Operation) -> Text:
    """`self[mask] = number`."""
    before, mask = next((axis, index) for axis, index in enumerate(op.arguments["indices"]) if index is not None)
    sizes = mask.meta["val"].shape
    aligned = op.writer.shape([*sizes, *[1] * (op.result.dim() - before - len(sizes))])
    value = f"reshape({op['values']}, [])" + (f" + {op['self']}" if op.arguments["accumulate"] else "")
    return f"where(reshape({op.text(mask)}, {aligned}), {value}, {op['self']})"


rule("index_put")(_index_put(checks=True))
rule("_unsafe_index_put")(_index_put(checks=False))
