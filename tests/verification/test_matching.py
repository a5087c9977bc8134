"""Detections are compared by class and overlap."""

import numpy as np
import pytest

import onnxdoc
from onnxdoc.verification.matching import Tally
from support import parse

TABLE = np.float32([[0, 0, 9, 9, 0.9, 1], [20, 20, 30, 30, 0.8, 1], [0, 0, 9, 9, 0.3, 2], [0] * 6])


def as_table(rows):
    return {"y": rows[None]}


def as_columns(rows):
    return {"boxes": rows[:, :4], "labels": rows[:, 5].astype(int), "scores": rows[:, 4]}


def changed(row, columns, value):
    table = TABLE.copy()
    table[row, columns] = value
    return table


@pytest.mark.parametrize("layout", [as_table, as_columns])
@pytest.mark.parametrize(
    ("actual", "matched", "extra", "nearly"),
    [
        (TABLE[[2, 0, 1, 3]], 3, 0, True),
        (changed(0, 2, 10), 3, 0, True),
        (changed(0, 2, 90), 2, 1, False),
        (changed(1, 5, 7), 2, 1, False),
        (changed(2, 4, 0), 2, 0, True),
        (changed(3, slice(None), [50, 50, 60, 60, 0.7, 1]), 3, 1, False),
    ],
)
def test_rows_are_paired(layout, actual, matched, extra, nearly):
    tally = Tally(list(layout(TABLE)))
    tally.add(layout(TABLE), layout(actual))
    assert (tally.expected, tally.matched, tally.extra, tally.nearly_agrees) == (
        3,
        matched,
        extra,
        nearly,
    )


def test_only_tied_rows_move_where_the_order_matters():
    tied = changed(1, 4, 0.9)
    for table, moves in ((tied, True), (TABLE, False)):
        result = Tally(["y"]).add(as_table(table), as_table(table[[1, 0, 2, 3]]), ties=1e-4)
        assert np.array_equal(result["y"][0], table) == moves


BEST = """g (float[4,6] x) => (float[3,6] y) <int64 score = {4}, int64[1] k = {3}, int64[3] order = {%s}> {
    scores = Gather<axis=1>(x, score)  best, at = TopK(scores, k)
    rows = Gather(at, order)  y = Gather(x, rows) }"""


def test_verify_counts_the_detections_whatever_their_order():
    def parity(order):
        return onnxdoc.verify(
            parse(BEST % "0,1,2"), parse(BEST % order), inputs={"x": TABLE}
        ).evidence.parity

    assert parity("2,0,1").status == "passed"
    assert parity("0,1,1").status == "failed"
    assert "2 of 3 detections match by class and overlap, and 1 more" in parity("0,1,1").detail
