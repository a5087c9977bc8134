"""Writes a cache as TensorRT's min-max calibrator would. A real calibration needs a GPU."""

import struct
from collections.abc import Sequence

import numpy as np
import onnx
import onnxruntime as ort

from onnxdoc.kit import Tensors


def cache_text(model: onnx.ModelProto, samples: Sequence[Tensors]) -> str:
    probed = onnx.ModelProto.FromString(model.SerializeToString())
    names = [name for node in probed.graph.node for name in node.output if name]
    del probed.graph.output[:]
    probed.graph.output.extend(onnx.ValueInfoProto(name=name) for name in names)
    session = ort.InferenceSession(probed.SerializeToString(), None, ["CPUExecutionProvider"])
    peaks: dict[str, float] = {}
    for sample in samples:
        for name, array in (*sample.items(), *zip(names, session.run(None, sample), strict=True)):
            if array.dtype == np.float32:
                peaks[name] = max(peaks.get(name, 0), float(np.abs(array).max(initial=0)))
    lines = (f"{name}: {struct.pack('>f', peak / 127).hex()}" for name, peak in peaks.items())
    return "\n".join(["TRT-8601-MinMaxCalibration", *lines, ""])
