import pytest

import house_rules
from house_rules import soft_clip
from onnxdoc.kit import testing


@pytest.mark.parametrize("case", testing.cases(house_rules), ids=str)
def test_contract(case):
    case.run()


def test_the_lowering():
    result = testing.assert_fixed(soft_clip.EXAMPLE)
    assert [node.op_type for node in result.model.graph.node] == ["Div", "Tanh", "Mul"]
