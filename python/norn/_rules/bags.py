"""Rules for `embedding_bag`, which sums, averages or takes the maxima of runs of rows.

Which of its further results PyTorch fills depends on the device, so the gradients find each bag from the offsets again.
"""

from dataclasses import dataclass

from torch.fx.experimental.symbolic_shapes import statically_known_true

from .._checks import BadValue
from .._promotion import widened, working_type
from .._writer import Operation, Text, results
from .indexing import in_range
from .registry import rule

# ATen's codes for the argument `mode`.
_SUM, _MEAN, _MAX = range(3)


@dataclass(frozen=True)
class _Bags:
    """`owners` has each index's bag. `kept` has that too, but is out of range for an index that counts for nothing."""

    owners: str
    kept: str
    sizes: str


def _bags(op: Operation, count: str) -> _Bags:
    places = f"iota({op.writer.size(op.fake('indices').shape[0])})"
    owners = op.let(f"searchsorted({op['offsets']}, {places}, right=true) - 1")
    kept = op.let(f"where({op['indices']} == {op['padding_idx']}, {count}, {owners})")
    return _Bags(owners, kept, op.let(f"scatter(full([{count}], 0, i64), {kept}, 1, 0, 'add')"))


def _weighted(op: Operation, rows: str) -> str:
    if op.arguments["per_sample_weights"] is None:
        return rows
    return f"{rows} * unsqueeze({widened(op, 'per_sample_weights')}, 1)"


@rule("_embedding_bag _embedding_bag_forward_only")
def _embedding_bag(op: Operation) -> Text:
    indices, offsets, length = op["indices"], op["offsets"], op.writer.size(op.fake("indices").shape[0])
    in_range(op, indices, op.fake("weight").shape[0])
    rises = f"all({offsets}[:1] == 0) & all({offsets}[:-1] <= {offsets}[1:]) & all({offsets} <= {length})"
    op.require(rises, BadValue, "the offsets must rise from 0 to at most the number of indices")

    bags = _bags(op, op.writer.size(op.result.shape[0]))
    rows = op.let(_weighted(op, f"take({widened(op, 'weight')}, {indices}, 0)"))
    sizes, chosen = f"unsqueeze({bags.sizes}, 1)", bags.sizes
    if op.arguments["mode"] == _MAX:
        peaks = op.let(f"scatter(full({op.shape}, -inf, {working_type(op)}), {bags.kept}, {rows}, 0, 'max')")
        is_peak = f"({rows} == take({peaks}, {bags.kept}, 0)) | isnan({rows})"
        places = f"where({is_peak}, unsqueeze(iota({length}), 1), {length})"
        first = f"scatter(full({op.shape}, {length}, i64), {bags.kept}, {places}, 0, 'min')"
        output, chosen = f"where({sizes} > 0, {peaks}, 0)", f"where({sizes} > 0, take({indices}, {first}, 0), 0)"
    else:
        output = f"scatter(full({op.shape}, 0, {working_type(op)}), {bags.kept}, {rows}, 0, 'add')"
        output += f" / maximum({sizes}, 1)" if op.arguments["mode"] == _MEAN else ""

    def fitted(text: str, shape: tuple[int, ...]) -> str:
        """PyTorch traces a vector among the further results as empty, or as one element longer, by the device."""
        if len(shape) > 1:
            return text
        if statically_known_true(shape[0] == 0):
            return "full([0], 0)"
        return f"slice(pad({text}, 0, 0, 1), 0, 0, {op.writer.size(shape[0])})"

    further = zip((bags.owners, bags.sizes, chosen), results(op.node)[1:], strict=True)
    return [output, *(fitted(text, fake.shape) for text, fake in further)]


@rule("_embedding_bag_backward")
def _embedding_bag_backward(op: Operation) -> Text:
    count, indices = op.writer.size(op.fake("grad").shape[0]), op["indices"]
    bags, grad = _bags(op, count), widened(op, "grad")
    zeros, nowhere = f"full({op.shape}, 0, {working_type(op)})", op.writer.size(op.result.shape[0])
    if op.arguments["mode"] == _MAX:
        chosen = f"where(unsqueeze({bags.sizes}, 1) > 0, {op['maximum_indices']}, {nowhere})"
        return f"scatter_along_axis({zeros}, {chosen}, {grad}, 0, 'add')"
    if op.arguments["mode"] == _MEAN:
        grad = f"{grad} / unsqueeze({bags.sizes}, 1)"
    rows = _weighted(op, f"take({grad}, {bags.kept}, 0)")
    total = f"scatter({zeros}, where({bags.kept} < {count}, {indices}, {nowhere}), {rows}, 0, 'add')"
    if not op.arguments["scale_grad_by_freq"]:
        return total
    return f"{total} / unsqueeze(maximum(scatter(full([{nowhere}], 0, i64), {indices}, 1, 0, 'add'), 1), 1)"


@rule("_embedding_bag_per_sample_weights_backward")
def _sample_weights_backward(op: Operation) -> Text:
    count = op.writer.size(op.fake("grad").shape[0])
    kept = _bags(op, count).kept
    products = f"take({widened(op, 'grad')}, {kept}, 0) * take({widened(op, 'weight')}, {op['indices']}, 0)"
    return f"where({kept} < {count}, sum({products}, 1), 0)"
