"""Exports one detector with random weights: export_detector.py NAME OUT.

The last layers are rescaled, so that noise gives some detections and a blank image gives none.
A name may end in options, as in `retinanet,opset=11,batch=2,dynamic`.
"""

import os
import shutil
import sys
import tempfile
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path
from typing import Any

import torch

SIZE, CLASSES = (192, 256), 5


def rescale(model: Any, image: Any, layers: Iterable[Any], spread: float, bias: float) -> None:
    """Give each layer's results this spread around this bias."""
    for layer in layers:
        seen: list[Any] = []
        layer.bias.data.zero_()
        hook = layer.register_forward_hook(lambda _, __, y, seen=seen: seen.append(y.flatten()))
        model(image)
        hook.remove()
        layer.weight.data *= spread / torch.cat(seen).square().mean().sqrt()
        layer.bias.data.fill_(bias)


def _tiny_mask_rcnn(sizes: dict[str, Any]) -> Any:
    """Small enough to be a fixture of the tests."""
    from torchvision import ops
    from torchvision.models import detection

    stages = [torch.nn.Conv2d(3, 4, 4, 4, bias=False), torch.nn.Conv2d(4, 4, 2, 2, bias=False)]
    layers, levels = torch.nn.Sequential(*stages), ["0", "1"]
    return detection.MaskRCNN(
        detection.backbone_utils.BackboneWithFPN(layers, {n: n for n in levels}, [4, 4], 4),
        rpn_anchor_generator=detection.anchor_utils.AnchorGenerator(
            ((24,), (96,), (160,)), ((1,),) * 3
        ),
        rpn_pre_nms_top_n_test=30,
        rpn_post_nms_top_n_test=20,
        box_roi_pool=ops.MultiScaleRoIAlign(levels, 3, 2, canonical_scale=128),
        box_head=detection.faster_rcnn.TwoMLPHead(36, 8),
        box_predictor=detection.faster_rcnn.FastRCNNPredictor(8, CLASSES),
        box_detections_per_img=8,
        mask_roi_pool=ops.MultiScaleRoIAlign(levels, 4, 2, canonical_scale=128),
        mask_head=detection.mask_rcnn.MaskRCNNHeads(4, [4], 1),
        mask_predictor=detection.mask_rcnn.MaskRCNNPredictor(4, 4, CLASSES),
        **sizes,
    )


def _torchvision(name: str, image: Any) -> Any:
    from torchvision import models, ops
    from torchvision.models import detection
    from torchvision.models.detection import anchor_utils, backbone_utils

    sizes = {"min_size": min(SIZE), "max_size": max(SIZE), "image_mean": [0] * 3}
    pyramid = partial(backbone_utils.resnet_fpn_backbone, backbone_name="resnet18", weights=None)
    if name in ("retinanet", "fcos"):
        extra = ops.feature_pyramid_network.LastLevelP6P7(256, 256)
        kind = detection.RetinaNet if name == "retinanet" else detection.FCOS
        model = kind(
            pyramid(returned_layers=[2, 3, 4], extra_blocks=extra), CLASSES, **sizes
        ).eval()
        rescale(model, image, [model.head.regression_head.bbox_reg], 0.3, float(name == "fcos"))
        rescale(model, image, [model.head.classification_head.cls_logits], 1, -5.5)
        return model
    if name == "ssd":
        model = detection.ssd300_vgg16(weights_backbone=None, num_classes=CLASSES).eval()
        model.transform.image_mean, model.score_thresh = [0] * 3, 0.5
        rescale(model, image, model.head.regression_head.module_list, 0.5, 0)
        rescale(model, image, model.head.classification_head.module_list, 0.7, 0)
        return model
    if name == "faster-rcnn":
        backbone = torch.nn.Sequential(*list(models.resnet18().children())[:-3])
        backbone.out_channels = 256
        anchors = anchor_utils.AnchorGenerator(((32, 64, 128),), ((0.5, 1, 2),))
        pool = ops.MultiScaleRoIAlign(["0"], 7, 2)
        model = detection.FasterRCNN(
            backbone, CLASSES, rpn_anchor_generator=anchors, box_roi_pool=pool, **sizes
        )
    elif name == "mask-rcnn-tiny":
        model = _tiny_mask_rcnn(sizes)
    elif name == "mask-rcnn-resnet50":
        model = detection.maskrcnn_resnet50_fpn(weights_backbone=None, image_mean=[0] * 3)
    else:
        kind = {"faster-rcnn-fpn": detection.FasterRCNN, "mask-rcnn": detection.MaskRCNN}[name]
        model = kind(pyramid(), CLASSES, rpn_post_nms_top_n_test=200, **sizes)
    for layer in model.roi_heads.box_head.children() if name.endswith("tiny") else ():
        layer.bias.data.zero_()
    heads, boxes = model.eval().roi_heads, model.roi_heads.box_predictor
    heads.score_thresh = 0.45
    rescale(model, image, [model.rpn.head.cls_logits], 1, 0)
    rescale(model, image, [model.rpn.head.bbox_pred], 0.2, 0)
    rescale(model, image, [boxes.bbox_pred], 0.5, 0)
    rescale(model, image, [boxes.cls_score], 1 if len(boxes.cls_score.bias) == CLASSES else 3, 0)
    if heads.mask_predictor:
        rescale(model, image, [heads.mask_predictor.mask_fcn_logits], 1, 0)
    return model


def export_torchvision(name: str, path: str, options: dict[str, Any]) -> None:
    size = (800, 800) if name.endswith("resnet50") else (300, 300) if name == "ssd" else SIZE
    images = torch.rand(int(options.get("batch", 1)), 3, *size)
    model = _torchvision(name, images)
    keys = list(model(images)[0])
    outputs = [f"{key}{at or ''}" for at in range(len(images)) for key in keys]
    axes = {output: {0: f"{output}_rows"} for output in outputs}
    axes |= {"images": {2: "height", 3: "width"}} if "dynamic" in options else {}
    torch.onnx.export(
        model,
        (images,),
        path,
        input_names=["images"],
        output_names=outputs,
        dynamic_axes=axes,
        opset_version=int(options.get("opset", 17)),
        dynamo=False,
    )


def export_ultralytics(name: str, path: str, options: dict[str, Any]) -> None:
    import ultralytics

    path, size = str(Path(path).resolve()), int(options.get("size", 320))
    with tempfile.TemporaryDirectory() as folder:
        home = Path.cwd()
        os.chdir(folder)  # it writes into the working directory
        wrapper = (ultralytics.RTDETR if "detr" in name else ultralytics.YOLO)(f"{name}.yaml")
        model, image = wrapper.model.eval(), torch.rand(1, 3, size, size)
        for layer in model.modules():
            if isinstance(layer, torch.nn.Conv2d) and layer.weight.requires_grad:
                torch.nn.init.kaiming_normal_(layer.weight, nonlinearity="relu")
        head = model.model[-1]
        for part, spread, bias in (("cv2", 1, 0), ("cv3", 1, -5), ("cv4", 1, 0)):
            rescale(model, image, [each[-1] for each in getattr(head, part, ())], spread, bias)
        flags = {key: True for key in ("nms", "dynamic") if key in options}
        numbers = {key: int(options[key]) for key in ("opset", "batch") if key in options}
        shutil.move(wrapper.export(format="onnx", imgsz=size, **flags, **numbers), path)
        os.chdir(home)


def export_transformers(name: str, path: str, options: dict[str, Any]) -> None:
    import transformers

    if name == "swin":
        config = transformers.SwinConfig(embed_dim=24, depths=[2, 2], num_heads=[2, 2])
        model = transformers.SwinForImageClassification(config)
    else:
        backbone = transformers.RTDetrResNetConfig(
            depths=[1, 1, 1, 1], layer_type="basic", out_indices=[2, 3, 4],
            hidden_sizes=[64, 128, 256, 512],
        )  # fmt: skip
        config = transformers.RTDetrConfig(
            backbone_config=backbone, encoder_in_channels=[128, 256, 512], decoder_layers=2,
            num_queries=50, num_labels=CLASSES, initializer_range=0.05,
        )  # fmt: skip
        model = transformers.RTDetrForObjectDetection(config)
    outputs = ["logits", *["pred_boxes"] * (name != "swin")]

    class Outputs(torch.nn.Module):  # type: ignore[misc]
        def __init__(self) -> None:
            super().__init__()
            self.model = model

        def forward(self, x: Any) -> Any:
            results = self.model(x)
            return tuple(results[key] for key in outputs)

    image = torch.rand(1, 3, 224, 224)
    names = {"input_names": ["images"], "output_names": outputs}
    torch.onnx.export(Outputs().eval(), (image,), path, external_data=False, **names)


def main(text: str, path: str) -> None:
    name, *words = text.split(",")
    options = {key: value for key, _, value in (word.partition("=") for word in words)}
    export: Callable[[str, str, dict[str, Any]], None] = export_torchvision
    if name.startswith(("yolo", "rtdetr")):
        export = export_ultralytics
    elif name in ("swin", "rt-detr"):
        export = export_transformers
    torch.manual_seed(0)
    with torch.no_grad():
        export(name, path, options)


if __name__ == "__main__":
    main(*sys.argv[1:])
