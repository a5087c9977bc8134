"""From a Keras model to a channels-first FP16 model: python export_tf2onnx.py OUT.onnx.

It needs tensorflow and tf2onnx. Where those pin an older onnx than onnxdoc takes, export in one
environment and run `onnxdoc fix` in another.
"""

import sys

import tensorflow as tf
import tf2onnx

import onnxdoc

layers = tf.keras.layers
network = tf.keras.Sequential(
    [
        layers.Input((64, 64, 3)),
        layers.Conv2D(16, 3, activation="relu"),
        layers.GlobalAveragePooling2D(),
        layers.Dense(10),
    ]
)
signature = [tf.TensorSpec((None, 64, 64, 3), tf.float32, name="image")]
function = tf.function(network, input_signature=signature)
exported, _ = tf2onnx.convert.from_function(function, signature, opset=17)

result = onnxdoc.fix(
    exported,
    output=sys.argv[1],
    target="trt-11",
    input_layout="nchw",
    precision="fp16",
    min_shapes="image:1x3x64x64",
    max_shapes="image:8x3x64x64",
)
result.raise_for_errors()
print("parity", result.evidence.parity)
print(result.build_command)
