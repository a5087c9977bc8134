from functools import partial

from onnxdoc.kit import Context, Example, Findings, Index, Rule

from ._contract import SOURCE, at_any_sizes, reported
from ._examples import SSD
from ._ssd import ssd_faults
from ._stock import stock_nodes


class SsdSizes(Rule):
    """NMS_TRT's numClasses, inputOrder or shareLocation disagrees with the sizes of its inputs.

    The plugin aborts with "numPriors * param.numClasses == inputDims[param.inputOrder[1]].d[0]" or
    its like. The sizes give the priors and the classes, and so the values that fit. `inputOrder`
    holds the positions of the locations, the confidences and the priors; its default is 0, 2, 1.
    """

    id = "ssd-sizes"
    source = SOURCE

    def check_model(self, model: Index, context: Context) -> Findings:
        for node in stock_nodes(model, context.target, "NMS_TRT", "NMSDynamic_TRT"):
            yield from reported(self, node, at_any_sizes(model, context, partial(ssd_faults, node)))

    flagged = (
        Example(SSD.replace("numClasses=3", "numClasses=21"), "trt-8.6"),
        Example(SSD.replace("inputOrder=[0,1,2],", ""), "trt-7.2", opset=11),
        Example(SSD.replace("shareLocation=1", "shareLocation=0")),
    )
    near_misses = (Example(SSD, "trt-8.6"),)
