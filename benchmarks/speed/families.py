"""Graphs of any number of nodes, each repeating one block, in ONNX's text syntax."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import numpy.typing as npt
import onnx
from onnx import numpy_helper


class Family(NamedTuple):
    block: str
    """From `v{0}` to `v{1}`. A name that ends in `{0}` and starts with `w` is a weight of its own."""
    shape: str = "1,8,16"
    end: Callable[[int], str] = lambda last: f"y = Identity(v{last})"


_SHARED: dict[str, npt.ArrayLike] = {
    "gain": np.ones(16, "f"),
    "shift": np.zeros(16, "f"),
    "zero": np.float32(0),
    "step": np.float32(0.05),
    "level": np.int8(0),
    "small": np.float32(1e-5),
    "two": np.float32(2),
    "heads": np.array([0, 0, 2, 8]),
    "joined": np.array([0, 0, 16]),
}
_DECODER = """
    a{0} = Pow(v{0}, two)  b{0} = ReduceMean<axes=[-1]>(a{0})  c{0} = Add(b{0}, small)  d{0} = Sqrt(c{0})
    n{0} = Div(v{0}, d{0})  q{0} = MatMul(n{0}, wq{0})  k{0} = MatMul(n{0}, wk{0})  u{0} = MatMul(n{0}, wv{0})
    qh{0} = Reshape(q{0}, heads)  kh{0} = Reshape(k{0}, heads)  uh{0} = Reshape(u{0}, heads)
    qt{0} = Transpose<perm=[0,2,1,3]>(qh{0})  kt{0} = Transpose<perm=[0,2,3,1]>(kh{0})
    ut{0} = Transpose<perm=[0,2,1,3]>(uh{0})  s{0} = MatMul(qt{0}, kt{0})  p{0} = Softmax(s{0})
    o{0} = MatMul(p{0}, ut{0})  ot{0} = Transpose<perm=[0,2,1,3]>(o{0})  j{0} = Reshape(ot{0}, joined)
    r{0} = Add(v{0}, j{0})  f{0} = MatMul(n{0}, wf{0})  g{0} = com.microsoft.QuickGelu(f{0})
    v{1} = Add(r{0}, g{0})"""
FAMILIES = {
    "residual": Family(
        """a{0} = Transpose<perm=[0,2,1]>(v{0})  b{0} = Tanh(a{0})  c{0} = Transpose<perm=[0,2,1]>(b{0})
        d{0} = LayerNormalization(c{0}, gain, shift)  v{1} = Add(v{0}, d{0})"""
    ),
    "fan": Family(
        "a{0} = MatMul(v0, w{0})  v{1} = com.microsoft.QuickGelu(a{0})",
        end=lambda last: f"y = Concat<axis=1>({','.join(f'v{n + 1}' for n in range(last))})",
    ),
    "control": Family(
        """a{0} = ReduceSum<keepdims=0>(v{0})  c{0} = Greater(a{0}, zero)
        v{1} = If(c{0}) <then_branch = t{0} () => (float[1,8,16] x{0}) {{ x{0} = Tanh(v{0}) }},
            else_branch = e{0} () => (float[1,8,16] z{0}) {{ z{0} = com.microsoft.QuickGelu(v{0}) }}>"""
    ),
    "qdq": Family(
        """q{0} = QuantizeLinear(v{0}, step, level)  d{0} = DequantizeLinear(q{0}, step, level)
        k{0} = QuantizeLinear(w{0}, step, level)  e{0} = DequantizeLinear(k{0}, step, level)
        m{0} = MatMul(d{0}, e{0})  g{0} = com.microsoft.QuickGelu(m{0})
        r{0} = Add(v{0}, g{0})  v{1} = Sin(r{0})"""
    ),
    "decoder": Family(_DECODER, "B,S,16"),
}


def model_of(family: Family, nodes: int) -> onnx.ModelProto:
    blocks = nodes // _size(family)
    lines = "\n".join(family.block.format(n, n + 1) for n in range(blocks))
    model = _parsed(family, f"{lines} {family.end(blocks)}")
    random = np.random.default_rng(0)
    read = {name for node in model.graph.node for name in node.input}
    weights = {
        name: random.normal(0, 0.2, (16, 16)).astype("f") for name in sorted(read) if name[0] == "w"
    }
    for name, array in (_SHARED | weights).items():
        if name in read:
            model.graph.initializer.append(numpy_helper.from_array(np.asarray(array), name))
    return model


def _size(family: Family) -> int:
    nodes = _parsed(family, family.block.format(0, 1)).graph.node
    return sum(1 + sum(len(each.g.node) for each in node.attribute) for node in nodes)


def _parsed(family: Family, lines: str) -> onnx.ModelProto:
    return onnx.parser.parse_model(f"""<ir_version: 8, opset_import: ["": 17, "com.microsoft": 1]>
        family (float[{family.shape}] v0) => (float[?,?,16] y) {{ {lines} }}""")
