"""Rules for `embedding` and its gradient."""

from .._promotion import widened, working_type
from .._writer import Operation, Text
from .indexing import in_range
from .registry import rule


@rule("embedding")
def _embedding(op: Operation) -> Text:
    in_range(op, op["indices"], op.fake("weight").shape[0])
    return f"take({op['weight']}, {op['indices']}, 0)"


@rule("embedding_dense_backward")
def _embedding_backward(op: Operation) -> Text:
    """Sums only the rows that were read, each in a slot of a small table, and gathers the gradient from that.

    A gather fuses with what follows, such as the sum with a tied weight's other gradient. A scatter would first fill
    a whole vocabulary with zeros.
    """
    rows, width = map(op.writer.size, op.result.shape)
    indices = op.let(f"cast({op['indices']}, i64)")
    counts = op.let(f"scatter(full([{rows}], 0, i64), {indices}, 1, 0, 'add')")
    is_read = op.let(f"({counts} > 0) & (iota({rows}) != {op['padding_idx']})")
    slot_count = f"min({rows}, {op.writer.size(op.fake('indices').numel())})"
    # The other rows get a slot past the end, where nothing is written.
    slots = op.let(f"where({is_read}, cumsum({is_read}, 0) - 1, {rows})")
    values = widened(op, "grad_output")
    if op.arguments["scale_grad_by_freq"]:
        values = f"{values} / unsqueeze(take({counts}, {indices}, 0), -1)"
    zeros = f"full([{slot_count}, {width}], 0, {working_type(op)})"
    sums = f"scatter({zeros}, take({slots}, {indices}, 0), {values}, 0, 'add')"
    return f"where(unsqueeze({is_read}, 1), take({sums}, {slots}, 0), 0)"
