"""Writes the example models in this folder. Their weights are random, from a fixed seed."""

import math
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import numpy.typing as npt
import onnx
from onnx import TensorProto, ValueInfoProto, helper, numpy_helper

TO_NCHW, TO_NHWC = [0, 3, 1, 2], [0, 2, 3, 1]


class Net:
    """Collects the nodes and weights of one graph."""

    def __init__(self, opset: int) -> None:
        self.opset = opset
        self.nodes: list[onnx.NodeProto] = []
        self.weights: list[TensorProto] = []
        self._random = np.random.RandomState(0)  # its stream is the same in every NumPy

    def constant(self, values: npt.ArrayLike, dtype: npt.DTypeLike = np.float32) -> str:
        name = f"constant_{len(self.weights)}"
        self.weights.append(numpy_helper.from_array(np.asarray(values, dtype), name))
        return name

    def weight(self, *shape: int) -> str:
        spread = math.sqrt(2 / math.prod(shape[1:])) if len(shape) > 1 else 0.1
        return self.constant(self._random.standard_normal(shape) * spread)

    def op(self, op: str, *inputs: str, outputs: Sequence[str] = (), **attributes: Any) -> str:
        name = f"{op}_{len(self.nodes)}"
        outputs = outputs or [f"{name}:0"]
        self.nodes.append(helper.make_node(op, inputs, outputs, name, **attributes))
        return outputs[0]

    def conv(self, x: str, channels: tuple[int, int], size: int = 3, **attributes: Any) -> str:
        attributes.setdefault("pads", [size // 2] * 4)
        weights = self.weight(channels[1], channels[0], size, size), self.weight(channels[1])
        return self.op("Conv", x, *weights, kernel_shape=[size, size], **attributes)

    def deconv(self, x: str, channels: tuple[int, int], **attributes: Any) -> str:
        weights = self.weight(*channels, 3, 3), self.weight(channels[1])
        return self.op("ConvTranspose", x, *weights, strides=[2, 2], **attributes)

    def in_nhwc(self, layer: Callable[[str], str], x: str) -> str:
        """Wrap a channels-first layer in transposes, as a converter from TensorFlow does."""
        return self.op("Transpose", layer(self.op("Transpose", x, perm=TO_NCHW)), perm=TO_NHWC)

    def nhwc_conv(self, x: str, channels: tuple[int, int], size: int = 3, **attributes: Any) -> str:
        return self.in_nhwc(lambda nchw: self.conv(nchw, channels, size, **attributes), x)

    def model(
        self, name: str, inputs: list[ValueInfoProto], outputs: list[ValueInfoProto]
    ) -> onnx.ModelProto:
        return helper.make_model(
            helper.make_graph(self.nodes, name, inputs, outputs, self.weights),
            opset_imports=[helper.make_opsetid("", self.opset)],
            ir_version=7,
            producer_name="onnxdoc",
        )


def value(name: str, *shape: int | str, kind: int = TensorProto.FLOAT) -> ValueInfoProto:
    return helper.make_tensor_value_info(name, kind, shape)


def nhwc_resnet() -> onnx.ModelProto:
    net = Net(opset=9)
    x = net.op("Relu", net.nhwc_conv("input_layer", (3, 16), 7, strides=[2, 2]))
    x = net.op("Pad", x, pads=[0, 1, 1, 0, 0, 1, 1, 0])
    x = net.in_nhwc(lambda y: net.op("MaxPool", y, kernel_shape=[3, 3], strides=[2, 2]), x)
    for _ in range(3):
        branch = net.op("Relu", net.nhwc_conv(x, (16, 8), 1))
        branch = net.op("Relu", net.nhwc_conv(branch, (8, 8)))
        x = net.op("Relu", net.op("Add", x, net.nhwc_conv(branch, (8, 16), 1)))
    x = net.op("ReduceMean", x, axes=[1, 2], keepdims=0)
    net.op("Add", net.op("MatMul", x, net.weight(16, 10)), net.weight(10), outputs=["logits"])
    return net.model(
        "nhwc_resnet", [value("input_layer", "batch", 112, 112, 3)], [value("logits", "batch", 10)]
    )


def encoder_decoder() -> onnx.ModelProto:
    net = Net(opset=11)
    x = net.op("Relu", net.conv("input", (3, 16), strides=[2, 2]))
    x = net.op("Relu", net.conv(x, (16, 24), strides=[2, 2]))
    upsampling: dict[str, Any] = {"pads": [1] * 4, "output_padding": [1, 1]}
    x = net.op("Relu", net.deconv(x, (24, 16), **upsampling))
    net.deconv(x, (16, 3), outputs=["output"], **upsampling)
    return net.model(
        "encoder_decoder", [value("input", 1, 3, 72, 128)], [value("output", 1, 3, 72, 128)]
    )


def nhwc_detector() -> onnx.ModelProto:
    net, classes, per_cell = Net(opset=11), 4, 3
    x = net.op("Sub", "image_arrays:0", net.constant([123.675, 116.28, 103.53]))
    x = net.op("Div", x, net.constant([58.395, 57.12, 57.375]))
    for channels in ((3, 8), (8, 16), (16, 16)):
        x = net.nhwc_conv(x, channels, strides=[2, 2], pads=[0, 0, 1, 1])
        x = net.op("Mul", x, net.op("Sigmoid", x))
    heads = [
        net.op("Reshape", net.nhwc_conv(x, (16, per_cell * n)), net.constant([1, -1, n], np.int64))
        for n in (4, classes)
    ]
    anchors = [
        (8 * row + 4, 8 * column + 4, 16 << size, 16 << size)
        for row in range(12)
        for column in range(8)
        for size in range(per_cell)
    ]
    outputs = [
        value("num_detections", 1, 1, kind=TensorProto.INT32),
        value("detection_boxes", 1, 20, 4),
        value("detection_scores", 1, 20),
        value("detection_classes", 1, 20, kind=TensorProto.INT32),
    ]
    net.op(
        "EfficientNMS_TRT",
        *heads,
        net.constant([anchors]),
        outputs=[output.name for output in outputs],
        plugin_version="1",
        background_class=-1,
        max_output_boxes=20,
        score_threshold=0.4,
        iou_threshold=0.5,
        score_activation=1,
        box_coding=1,
    )
    return net.model("nhwc_detector", [value("image_arrays:0", 1, 96, 64, 3)], outputs)


def ssd_wrong_classes() -> onnx.ModelProto:
    """SSD300's 8,732 priors with 10 classes, while the plugin is told that there are 21."""
    net, classes = Net(opset=11), 10
    # The size of each feature map, and its priors per cell.
    maps = [(38, 4), (19, 6), (10, 6), (5, 6), (3, 4), (1, 4)]
    x = net.op("Relu", net.conv("data", (3, 8), 7, strides=[8, 8]))
    locations: list[str] = []
    confidences: list[str] = []
    priors = []
    for level, (size, per_cell) in enumerate(maps):
        if level:
            shrink: dict[str, Any] = {"strides": [2, 2]} if size >= 5 else {"pads": [0] * 4}
            x = net.op("Relu", net.conv(x, (8, 8), **shrink))
        for head, width in ((locations, 4), (confidences, classes)):
            nhwc = net.op("Transpose", net.conv(x, (8, per_cell * width), 1), perm=TO_NHWC)
            head.append(net.op("Flatten", nhwc))
        for row, column, shape in np.ndindex(size, size, per_cell):
            centre = (np.array([column, row]) + 0.5) / size
            half = (0.1 + 0.15 * level) / 2 * np.array([1 + shape / 4, 1 / (1 + shape / 4)])
            priors.append([*(centre - half), *(centre + half)])

    def reshaped(flat: str, *shape: int) -> str:
        return net.op("Reshape", flat, net.constant(shape, np.int64))

    scores = net.op(
        "Softmax", reshaped(net.op("Concat", *confidences, axis=1), 1, -1, classes), axis=2
    )
    variances = [[0.1, 0.1, 0.2, 0.2]] * len(priors)
    net.op(
        "NMS_TRT",
        reshaped(net.op("Concat", *locations, axis=1), 1, -1, 1, 1),
        reshaped(scores, 1, -1, 1, 1),
        net.constant(np.reshape([priors, variances], (1, 2, -1, 1))),
        outputs=["detection_out", "keep_count"],
        shareLocation=1,
        varianceEncodedInTarget=0,
        backgroundLabelId=0,
        numClasses=21,
        topK=400,
        keepTopK=200,
        confidenceThreshold=0.01,
        nmsThreshold=0.45,
        inputOrder=[0, 1, 2],
        confSigmoid=0,
        isNormalized=1,
        codeType=1,
    )
    outputs = [value("detection_out", 1, 1, 200, 7), value("keep_count", 1, 1, 1, 1)]
    return net.model("ssd_wrong_classes", [value("data", 1, 3, 300, 300)], outputs)


def demo() -> onnx.ModelProto:
    """A small segmenter with four blockers, and some waste."""
    net = Net(opset=13)
    x = net.op("Cast", net.op("Transpose", "image", perm=TO_NCHW), to=TensorProto.FLOAT)
    x = net.conv(net.op("Div", x, net.constant(255)), (3, 16), strides=[2, 2])
    x = net.op("Relu", net.op("Transpose", x, perm=TO_NHWC))
    x = net.op("Relu", net.conv(net.op("Transpose", x, perm=TO_NCHW), (16, 16)))
    net.deconv(x, (16, 4), dilations=[2, 2], pads=[2] * 4, output_padding=[1, 1], outputs=["mask"])
    batch = net.op("Gather", net.op("Shape", x), net.constant([0], np.int64))
    flat = net.op("Concat", batch, net.constant([16], np.int32), axis=0)
    features = net.op("Reshape", net.op("GlobalAveragePool", x), flat)
    net.op("MatMul", features, net.weight(16, 10), outputs=["scene"])
    return net.model(
        "demo",
        [value("image", "batch", "?", "?", 3, kind=TensorProto.UINT8)],
        [value("mask", "batch", 4, "?", "?"), value("scene", "batch", 10)],
    )


MODELS = (demo, encoder_decoder, nhwc_detector, nhwc_resnet, ssd_wrong_classes)

if __name__ == "__main__":
    for make in MODELS:
        onnx.save(make(), Path(__file__).with_name(f"{make.__name__}.onnx"))
