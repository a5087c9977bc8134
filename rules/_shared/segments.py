"""Reductions over runs of rows, in memory that is linear in the rows.

Both steps are Loops whose number of passes is a logarithm.
"""

from collections.abc import Callable

import numpy as np

from onnxdoc.kit import Expr, Patch, is_float

MERGES: dict[str, Callable[[Expr, Expr], Expr]] = {
    "Sum": Expr.__add__,
    "Prod": Expr.__mul__,
    "Max": Expr.at_least,
    "Min": Expr.at_most,
}
_POWERS = 2 ** np.arange(31, dtype=np.int64)


def neutral(kind: str, x: Expr, patch: Patch) -> float:
    if kind not in ("Max", "Min"):
        return int(kind == "Prod")
    if is_float(x.dtype):
        return np.inf if kind == "Min" else -np.inf
    narrowed = x.dtype == np.int64 and not patch.target.has_int64
    limits = np.iinfo(np.int32 if narrowed else x.dtype)
    return int(limits.max if kind == "Min" else limits.min)


def _bits(number: Expr) -> Expr:
    """How many binary digits it has, as a trip count."""
    return (~(number < number.like(_POWERS))).cast(np.int32).reduce("Sum", [0]).cast(np.int64)


def _repeated(
    steps: Expr, state: list[Expr], step: Callable[..., list[Expr]], patch: Patch
) -> list[Expr]:
    body = patch.body()
    _, go_on = body.argument(np.int64, 0), body.argument(bool, 0)
    graph = body.returning(go_on, *step(*(body.argument(each.dtype, each.rank) for each in state)))
    results = patch.add("Loop", steps, np.array(True), *state, outputs=len(state), body=graph)
    finals = [
        patch.expr(result.operand, each.dtype) for result, each in zip(results, state, strict=True)
    ]
    for final, each in zip(finals, state, strict=True):
        final.shape = each.shape
    return finals


def reduced_windows(table: Expr, starts: Expr, lengths: Expr, kind: str, patch: Patch) -> Expr:
    """For each window of rows, their sum, product, maximum or minimum. The windows may overlap.

    After pass k, each row of the table holds the result of the 2^k rows from there on. A window
    takes one such piece for each binary digit of its length.
    """
    merge, rank, (rows, *sizes) = MERGES[kind], table.rank, table.sizes()
    empty, places = table.like(neutral(kind, table, patch)), (rows + 1).range()

    def step(pieces: Expr, total: Expr, at: Expr, left: Expr, span: Expr) -> list[Expr]:
        half = left / 2
        digit = left - half * 2
        taken = merge(pieces.gather(at.at_most(rows)), total)
        total = (digit > 0).along(0, rank).where(taken, total)
        doubled = merge(pieces, pieces.gather((span + places).at_most(rows)))
        return [doubled, total, at + digit * span, half, span * 2]

    longest = lengths.concat([lengths.like(np.zeros(1))], 0).reduce("Max", [0], keep=True)
    padded = table.concat([empty.expand(1, *sizes)], 0)
    state = [padded, empty.expand(starts.size(0), *sizes), starts, lengths, rows.like(np.ones(1))]
    return _repeated(_bits(longest), state, step, patch)[1]


def grouped(keys: Expr, groups: Expr, patch: Patch) -> tuple[Expr, Expr, Expr]:
    """Sort by a key below `groups`: the order of the rows, and each key's start and length in it."""
    count = keys.size(0)
    places = (count + 1).range()

    def step(own: Expr, order: Expr, unit: Expr) -> list[Expr]:
        """One pass of a radix sort."""
        digit = own / unit - own / unit / 2 * 2
        ones = digit.cast(np.int32).op("CumSum", np.array(0, np.int64)).cast(np.int64)
        ones.shape = (None,)
        first_one = -ones.gather(count) + count
        goal = (digit > 0).where(first_one + ones, -ones + places)
        moved = [each.op("ScatterElements", goal, each, axis=0) for each in (own, order)]
        return [*moved, unit * 2]

    # One more row, with a key of its own, keeps every tensor from being empty.
    state = [keys.concat([groups], 0), places, count.like(np.ones(1))]
    ordered, order, _ = _repeated(_bits(groups), state, step, patch)
    is_first = ordered > ordered.like(-np.ones(1)).concat([ordered.slice(0, 0, count)], 0)
    is_last = ordered < ordered.slice(0, 1).concat([groups], 0)
    zeros = places.like(0).expand(groups + 1)
    starts, ends = (
        zeros.op("ScatterND", marks.where(ordered, groups).unsqueeze(1), places + shift)
        for shift, marks in enumerate((is_first, is_last))
    )
    return order.slice(0, 0, count), starts.slice(0, 0, groups), (ends - starts).slice(0, 0, groups)
