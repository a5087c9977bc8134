"""Exports one Keras application, with random weights, through tf2onnx: export_keras.py NAME-OPSET OUT."""

import sys

import tensorflow as tf
import tf2onnx


def export(name: str, path: str) -> None:
    application, opset = name.split("-")
    model = getattr(tf.keras.applications, application)(weights=None)
    signature = [tf.TensorSpec((None, 224, 224, 3), tf.float32, name="x")]
    function = tf.function(lambda x: model(x, training=False))
    tf2onnx.convert.from_function(function, signature, opset=int(opset), output_path=path)


if __name__ == "__main__":
    export(*sys.argv[1:])
