"""Writes the benchmark's models: python -m benchmarks.speed.models KIND SIZE PATH."""

import sys
from pathlib import Path

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from benchmarks.speed.families import FAMILIES, model_of

WIDTH = 2048


def heavy(layers: int, path: Path, is_external: bool = False) -> None:
    """16 MiB of weights for each layer, behind one blocker."""
    lines = "\n".join(f"v{n + 1} = MatMul(v{n}, w{n})" for n in range(layers))
    model = onnx.parser.parse_model(f"""<ir_version: 8, opset_import: ["": 17]>
        heavy (uint8[{WIDTH},4] x) => (float[4,{WIDTH}] v{layers}) {{
            rows = Transpose(x)
            v0 = Cast<to=1>(rows)
            {lines}
        }}""")
    random, data = np.random.default_rng(0), path.with_suffix(".data")
    for n in range(layers):
        weights = random.standard_normal((WIDTH, WIDTH), np.float32) / WIDTH**0.5
        tensor = numpy_helper.from_array(weights, f"w{n}")
        if is_external:
            with data.open("ab") as stream:
                onnx.external_data_helper.set_external_data(
                    tensor, data.name, stream.tell(), weights.nbytes
                )
                stream.write(tensor.raw_data)
            tensor.ClearField("raw_data")
        model.graph.initializer.append(tensor)
    path.write_bytes(model.SerializeToString())


def chain(nodes: int, path: Path, every: int | None = None) -> None:
    """A chain of small nodes. One in `every` is a blocker, or else only the first."""
    graph = onnx.GraphProto(name="chain")
    for n in range(nodes):
        source, result = [f"v{n}"], [f"v{n + 1}"]
        if n % (every or nodes) == 0:
            node = helper.make_node("QuickGelu", source, result, domain="com.microsoft")
        elif n % 2:
            node = helper.make_node("Add", [*source, f"w{n}"], result)
            graph.initializer.append(numpy_helper.from_array(np.full(8, 0.1, "f"), f"w{n}"))
        else:
            node = helper.make_node("Tanh", source, result)
        node.name = f"node{n}"
        graph.node.append(node)
    graph.input.append(helper.make_tensor_value_info("v0", TensorProto.FLOAT, [2, 8]))
    graph.output.append(helper.make_tensor_value_info(f"v{nodes}", TensorProto.FLOAT, [2, 8]))
    opsets = [helper.make_opsetid("", 17), helper.make_opsetid("com.microsoft", 1)]
    onnx.save(helper.make_model(graph, ir_version=8, opset_imports=opsets), path)


if __name__ == "__main__":
    kind, size, path = sys.argv[1], int(sys.argv[2]), Path(sys.argv[3])
    if kind in ("single", "external"):
        heavy(size, path, kind == "external")
    elif kind in FAMILIES:
        onnx.save(model_of(FAMILIES[kind], size), path)
    else:
        chain(size, path, 10 if kind == "blocked" else None)
