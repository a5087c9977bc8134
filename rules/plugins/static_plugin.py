from functools import partial

import numpy as np
from onnx import GraphProto, NodeProto

from onnxdoc.kit import (
    Context,
    Example,
    Findings,
    Fix,
    Index,
    Node,
    Patch,
    Rule,
    Versions,
    is_dynamic,
)

from ._contract import has_meaning
from ._examples import BATCHED, SSD
from ._replacements import replacement
from ._settings import Settings
from ._stock import runs_plugin, stock_nodes

_DYNAMIC_FORMS = {"BatchedNMS_TRT": "BatchedNMSDynamic_TRT", "NMS_TRT": "NMSDynamic_TRT"}
_STATIC = (
    *_DYNAMIC_FORMS,
    "FlattenConcat_TRT",
    "GridAnchorRect_TRT",
    "GridAnchor_TRT",
    "Normalize_TRT",
    "PriorBox_TRT",
    "ResizeNearest_TRT",
)


class StaticPlugin(Rule):
    """One of the older plugins gets a dynamic size, even if only the batch.

    The build stops with "PluginV2Layer must be V2DynamicExt when there are runtime input
    dimensions". The fix uses the plugin's dynamic form, or else standard operators.
    """

    id = "static-plugin"
    versions = Versions(rtx=False)
    source = "github.com/NVIDIA/TensorRT/issues/544; NVIDIA/TensorRT, plugin/"

    def check_model(self, model: Index, context: Context) -> Findings:
        target = context.target
        for node in stock_nodes(model, target, *_STATIC):
            if runs_plugin(node, target) and any(is_dynamic(v) for v in node.inputs if v):
                name = node.proto.op_type
                twin = _DYNAMIC_FORMS.get(name, "")
                yield self.error(
                    node,
                    f"{name} takes no dynamic sizes, not even for the batch.",
                    f"Use {twin or 'standard operators'}, or --static-shapes.",
                    Fix.exact(f"use {twin}", partial(_use_dynamic_form, node))
                    if twin in target.plugins and has_meaning(node)
                    else replacement(node, target),
                )

    flagged = (
        Example(BATCHED.replace("[1,", "[N,").replace("[1]", "[N]"), "trt-8.6"),
        Example(SSD.replace("[1,", "[N,").replace("[N,2,80", "[1,2,80"), "trt-8.6"),
    )
    near_misses = (Example(BATCHED, "trt-8.6"),)


def _use_dynamic_form(node: Node, patch: Patch) -> None:
    twin, settings = NodeProto(), Settings(node)
    twin.CopyFrom(node.proto)
    twin.op_type, twin.name = _DYNAMIC_FORMS[twin.op_type], patch.names.fresh(twin.name or "nms")
    if settings.family == "NMS_TRT":  # the dynamic form reads one set of priors for each image
        locations, _, slot = settings.each("inputOrder")
        priors = patch.expr(node.input(slot))
        shared = priors.slice(0, 0, 1) if settings["isBatchAgnostic"] else priors
        images = patch.expr(node.input(locations)).size(0)
        twin.input[slot] = patch.tensor(shared.expand(images, 1, 1, 1)).name
    twin.output[:] = [patch.names.fresh(name or "unused") for name in twin.output]
    results = patch.inline(GraphProto(node=[twin]))
    for position, value in enumerate(node.outputs):
        result = results[twin.output[position]]
        if position == 0 and settings.family == "BatchedNMS_TRT" and value:
            result = patch.expr(result, np.int32).reshape(-1).cast(patch.expr(value).dtype)
        if value:
            patch.replace(value, result)
