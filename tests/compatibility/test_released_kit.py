"""Rules that were written against the first kit still work."""

from dataclasses import replace
from functools import partial

import numpy as np
import onnx
import pytest

import onnxdoc
from onnxdoc import kit
from onnxdoc.diagnosis.discovery import all_rules
from support import assert_same_results, fix, ops, parse


def with_helpers(node, patch):
    x = node.input()
    turned = patch.transpose(patch.transpose(x, [1, 0]), [1, 0])
    padded = patch.slice(patch.pad(turned, [0, 1, 0, 0]), [1], [kit.SLICE_END], [1])
    wide = patch.cast(patch.cast(patch.unsqueeze(padded, [0]), np.float64), x.dtype)
    shape = patch.concat([patch.sizes(x, [0]), kit.ints([-1])])
    left, right = patch.op_n("Split", 2, patch.op("Reshape", wide, shape), axis=1)
    joined = patch.reshape(patch.concat([left, right], 1), [-1, 4])
    assert joined
    assert joined != left
    patch.replace(node.output, patch.op("Neg", joined))


def with_expressions(node, patch):
    [copy] = patch.redo(node, {0: patch.expr(node.input()) * 2})
    assert patch.tensor(copy).name == copy.name
    halved = patch.expr(copy, node.input().dtype) / 2
    halved.shape = node.output.solved_shape
    patch.replace(node.output, kit.Expr(patch, halved.operand, halved.dtype).op("Identity"))


def with_protos(node, patch):
    name = patch.names.fresh("negated")
    made = onnx.helper.make_node("Neg", [node.input().name], [name])
    patch.replace(node.output, patch.paste(onnx.GraphProto(node=[made]))[name])


@pytest.mark.parametrize("rewrite", [with_helpers, with_expressions, with_protos])
def test_each_way_to_build_nodes(rewrite, monkeypatch):
    class OldStyle(kit.Rule):
        """A Neg reads the input."""

        id = "old-style"
        versions = "before 10.0"
        ops = ("Neg",)

        def applies(self, target):
            return target.before("10.0") and target.since("8.0") and not target.rtx_before("1.5")

        def check(self, node, context):
            assert (context.input_layout, context.dynamic_batch, context.pins) == (None, False, {})
            assert (context.scales, context.attach_nms, context.allow_lossy) == (None, None, True)
            assert kit.static(node.input().inferred_shape) is None
            assert not kit.halves.is_half(node)
            assert node.graph.index.propagated({"x": (3, 4)}).shape(node.output) == (3, 4)
            if node.proto.name == "first" and not patched:
                patched.append(node)
                yield self.warning(
                    node, "Neg.", "None.", kit.Fix.exact("redo", partial(rewrite, node))
                )

    patched = []
    monkeypatch.setitem(all_rules(), OldStyle.id, OldStyle())
    model = parse("g (float[N,4] x) => (y) { [first] y = Neg(x) }")
    result = fix(model, "trt-8.6", select="old-style", allow_lossy=True)
    assert [each.rule for each in result.applied] == ["old-style"]
    assert "Neg" in ops(result.model)
    assert_same_results(model, result.model)
    assert onnxdoc.rules("old-style")[0].versions == "before 10.0"


def test_a_context_is_made_from_its_first_fields():
    target = onnxdoc.check(parse("g (float[2] x) => (y) { y = Neg(x) }")).target
    context = kit.Context(target, {}, "fp16", "nchw", fp16_io=True, scales={"x": 1.0})
    changed = replace(context, dynamic_batch=True, attach_nms=kit.NmsRequest())
    assert (changed.input_layout, changed.output_layout, changed.fp16_io) == ("nchw", None, True)
    assert (changed.dynamic_batch, changed.scales) == (True, {"x": 1.0})
    assert changed.attach_nms.max_detections == 100
    assert not replace(changed, fp16_io=False).fp16_io
