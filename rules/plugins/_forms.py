"""The tensors that each stock plugin takes and returns.

A tensor is its alternative shapes, such as 'N,B,4|N,B,1,4', or '*' for any. A size is a product
of numbers, attributes and letters, which stand for one size throughout; '_' is any size. A tensor
is float unless it starts with 'int', and may be left out if it ends in '?'. '=' is input 0 again.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from onnxdoc.kit import Fact, shape_functions, symbols

from ._settings import Settings

Sizes = dict[str, symbols.Size]


@dataclass(frozen=True)
class Slot:
    text: str

    @cached_property
    def is_integer(self) -> bool:
        return self.text.startswith("int")

    @cached_property
    def shapes(self) -> list[list[str]]:
        """None at all where any will do."""
        bare = self.text.removeprefix("int").rstrip("?").strip()
        return [] if bare in ("*", "=", "...") else [each.split(",") for each in bare.split("|")]


@dataclass(frozen=True)
class Form:
    inputs: str
    outputs: str
    is_from_source: bool = True
    """False if only the plugin's README says so."""

    @cached_property
    def taken(self) -> list[Slot]:
        return [Slot(each.strip()) for each in self.inputs.split(";")]

    @cached_property
    def returned(self) -> list[Slot]:
        return [Slot(each.strip()) for each in self.outputs.split(";")]

    @property
    def counts(self) -> range:
        """How many inputs it takes. A last one of '...' repeats the one before."""
        least = sum(not each.text.endswith(("?", "...")) for each in self.taken)
        return range(least, 2**16 if self.inputs.endswith("...") else len(self.taken) + 1)

    def slot(self, position: int) -> Slot:
        listed = [each for each in self.taken if each.text != "..."]
        return listed[min(position, len(listed) - 1)]


def _readme(inputs: str, outputs: str) -> Form:
    return Form(inputs, outputs, is_from_source=False)


_BATCHED = "N,B,1,4|N,B,numClasses,4; N,B,numClasses|N,B,numClasses,1"
_KEPT = "N,keepTopK,4; N,keepTopK; N,keepTopK"
_SSD = Form("_,_,_,_; _,_,_,_; _,_,_,_", "N,1,keepTopK,7; N,1,1,1")
_ANCHORS = Form("*; ...", "N,2,_,1")
_MASK_HEAD = _readme("N,R,4*num_classes,1,1; N,R,num_classes,1,1; N,R,4", "N,keep_topk,6")
_CROPS = _readme("N,C,_,_; N,B,4,1", "N,B,C,crop_height,crop_width")
_PROPOSALS = _readme("N,A,2,1; N,A,4,1", "N,keep_topk,4")
_REGIONS = _readme("N,_,H,W; N,_,H,W", "N,post_nms_top_n,4,1")
_POOLED = "N,R,C,pooled_size,pooled_size"
FORMS = {
    "BatchTilePlugin_TRT": _readme("N,_,_,_; 1,C,H,W", "N,C,H,W"),
    "BatchedNMSDynamic_TRT": Form(_BATCHED, f"int N,1; {_KEPT}"),
    "BatchedNMS_TRT": Form(_BATCHED, f"int N; {_KEPT}"),
    "Clip_TRT": Form("*", "="),
    "CoordConvAC": _readme("N,C,H,W", "N,_,H,W"),
    "CropAndResize": _CROPS,
    "CropAndResizeDynamic": _CROPS,
    "CustomFCPluginDynamic": _readme("S,B,_,1,1", "S,B,out_dims,1,1"),
    "CustomGeluPluginDynamic": _readme("*", "="),
    "DecodeBbox3DPlugin": _readme("N,H,W,_; N,H,W,_; *", "N,_,9; int *"),
    "DetectionLayer_TRT": _MASK_HEAD,
    "DisentangledAttention_TRT": _readme("B,S,S; B,S,2*span; B,S,2*span", "="),
    "EfficientNMS_ONNX_TRT": Form("N,B,4; N,B,C", "int N*max_output_boxes_per_class,3"),
    "EfficientNMS_TRT": Form(
        "N,B,4|N,B,1,4|N,B,C,4; N,B,C|N,B,C,1; 1,B,4|N,B,4?",
        "int N,1; N,max_output_boxes,4; N,max_output_boxes; int N,max_output_boxes",
    ),
    "FlattenConcat_TRT": Form("N,_,_,_; ...", "N,_,_,_"),
    "GenerateDetection_TRT": _MASK_HEAD,
    "GridAnchorRect_TRT": _ANCHORS,
    "GridAnchor_TRT": _ANCHORS,
    "GroupNormalizationPlugin": Form("_,C,_,_|_,C,_|_,C,_,_,_|_,C; *; *", "="),
    "InstanceNormalization_TRT": Form("_,C,_,_|_,C,_|_,C,_,_,_", "="),
    "LReLU_TRT": Form("*", "="),
    "ModulatedDeformConv2d": Form("N,C,_,_; N,O,H,W; N,T,H,W; M,G,Y,X; M?", "N,M,H,W"),
    "MultilevelCropAndResize_TRT": _readme("N,R,4; N,C,_,_; ...", _POOLED),
    "MultilevelProposeROI_TRT": _PROPOSALS,
    "MultiscaleDeformableAttnPlugin_TRT": Form(
        "N,S,M,D; int L,2; int L; N,Q,M,L,P,2; N,Q,M,L,P", "N,Q,M,D"
    ),
    "NMSDynamic_TRT": _SSD,
    "NMS_TRT": _SSD,
    "Normalize_TRT": Form("N,C,H,W", "="),
    "PillarScatterPlugin": _readme("N,P,C; int N,P,4; int *", "N,C,_,_"),
    "PriorBox_TRT": Form("N,_,H,W; _,_,_,_", "N,2,_,1"),
    "Proposal": _REGIONS,
    "ProposalDynamic": _REGIONS,
    "ProposalLayer_TRT": _PROPOSALS,
    "PyramidROIAlign_TRT": _readme("N,R,4" + "; N,C,_,_" * 4, _POOLED),
    "ROIAlign_TRT": Form("_,C,_,_; R,4; int R", "R,C,output_height,output_width"),
    "RPROI_TRT": _readme(
        "N,_,H,W; N,_,H,W; N,C,H,W; *", "N,1,nmsMaxOut,4; N,nmsMaxOut,C,poolingH,poolingW"
    ),
    "Region_TRT": _readme("N,_,_,_", "="),
    "Reorg_TRT": Form("N,C,H,W", "N,C*stride*stride,_,_"),
    "ResizeNearest_TRT": Form("N,C,H,W", "N,C,_,_"),
    "SpecialSlice_TRT": _readme("N,D,6", "N,D,4"),
    "VoxelGeneratorPlugin": _readme(
        "N,_,_; int *",
        "N,max_voxels,max_num_points_per_voxel,voxel_feature_num; int N,max_voxels,4; int N",
    ),
}


def size_of(term: str, bound: Sizes, settings: Settings) -> symbols.Size | None:
    """None for any size, and for one that is not known yet."""
    factors = []
    for word in term.split("*"):
        try:
            factor = (
                int(word) if word.isdigit() else bound[word] if len(word) == 1 else settings[word]
            )
        except LookupError:
            return None
        if isinstance(factor, float | str | bytes):
            return None
        factors.append(factor)
    return symbols.product(factors)


def bind(slot: Slot, shape: Sequence[symbols.Size], bound: Sizes, settings: Settings) -> bool:
    """Whether the shape fits. If so, its letters are added to `bound`."""
    for pattern in (each for each in slot.shapes if len(each) == len(shape)):
        found = dict(bound)
        for term, size in zip(pattern, shape, strict=True):
            expected = size_of(term, found, settings)
            if expected is not None and shape_functions.clash(expected, size):
                break
            if len(term) == 1 and term.isalpha() and not isinstance(expected, int):
                found[term] = size if expected is None or isinstance(size, int) else expected
        else:
            bound.update(found)
            return True
    return not slot.shapes


def result(slot: Slot, first: Fact, sizes: Sequence[symbols.Size] | None) -> Fact:
    if slot.text == "=":
        return first._replace(contents=None)
    return Fact(np.dtype(np.int32) if slot.is_integer else first.dtype, sizes and tuple(sizes))  # type: ignore[arg-type]
