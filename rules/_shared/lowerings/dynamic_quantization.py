"""Dynamic quantization, with the same rounding in float32.

Levels are multiplied before they are scaled, as in onnxruntime, so the results are the same to
the last bit while sums stay below 2^24.
"""

import numpy as np

from onnxdoc.kit import CannotFixError, Expr, Fact, Node, Operands, Patch, Value, infers, lowers

from ..operands import in_onnxruntime
from .integer_operators import window_attributes
from .levels import INT8_IS_LOST, as_float, clipped, combined, spread, to_levels

COST = f"the weights grow 4 times, the sums need FP32, and {INT8_IS_LOST}"


def _quantized(x: Expr) -> tuple[Expr, Expr, Expr]:
    """The UINT8 levels of a tensor, with the scale and the zero point that its range gives."""
    low = x.op("ReduceMin", keepdims=0).at_most(0)
    high = x.op("ReduceMax", keepdims=0).at_least(0)
    scale = (high > low).where((high - low) / 255, 1)
    zero = clipped((-low / scale).op("Round"), 0, 255)
    return to_levels(x, scale, zero, "uint8"), scale, zero


def centred(value: Value, zero: Value | None, patch: Patch, axis: int = -1) -> Expr:
    """The levels less their zero point."""
    levels, offset = as_float(value, patch), as_float(zero, patch)
    return combined("Sub", levels, spread(offset, levels, axis) if offset.rank == 1 else offset)


def _integer_result(node: Node, patch: Patch, sums: Expr) -> Expr:
    """The sums are nearly always cast to float32 at once, and need not pass through INT32."""
    for user in node.output.consumers:
        if user.op == "Cast" and user.output.dtype == np.float32 and user.graph is node.graph:
            patch.replace(user.output, sums)
    return sums.cast(np.int32)


@lowers("DynamicQuantizeLinear", cost=INT8_IS_LOST)
def dynamic_quantize(node: Node, patch: Patch) -> list[Expr]:
    levels, scale, zero = _quantized(patch.expr(node.input()))
    return [levels.cast(np.uint8), scale, zero.cast(np.uint8)]


@lowers("MatMulInteger", cost=COST)
def matmul_integer(node: Node, patch: Patch) -> Expr:
    a = centred(node.input(0), node.optional_input(2), patch, -2)
    return _integer_result(node, patch, a @ centred(node.input(1), node.optional_input(3), patch))


@lowers("ConvInteger", cost=COST)
def conv_integer(node: Node, patch: Patch) -> Expr:
    x = centred(node.input(0), node.optional_input(2), patch)
    weights = centred(node.input(1), node.optional_input(3), patch, 0)
    return _integer_result(node, patch, x.op("Conv", weights, **window_attributes(node)))


@lowers(in_onnxruntime("MatMulIntegerToFloat"), cost=COST)
def matmul_integer_to_float(node: Node, patch: Patch) -> Expr:
    a, b = (centred(node.input(at), node.optional_input(at + 4), patch) for at in (0, 1))
    scale = as_float(node.input(2), patch) * as_float(node.input(3), patch)
    y = (a @ b) * scale + as_float(node.optional_input(6), patch)
    return y.cast(patch.expr(node.input(2)).dtype)


def _product(x: Expr, weights: Expr, scale: Expr) -> Expr:
    levels, own_scale, zero = _quantized(x)
    return ((levels - zero) @ weights) * (own_scale * scale)


@lowers(in_onnxruntime("DynamicQuantizeMatMul"), cost=COST)
def dynamic_matmul(node: Node, patch: Patch) -> Expr:
    weights = centred(node.input(1), node.optional_input(3), patch)
    y = _product(patch.expr(node.input()), weights, as_float(node.input(2), patch))
    return y + as_float(node.optional_input(4), patch)


@lowers(in_onnxruntime("DynamicQuantizeLSTM"), cost=f"it becomes a Scan, {COST}")
def dynamic_lstm(node: Node, patch: Patch) -> list[Expr]:
    """No LSTM node will do, since the hidden state is quantized anew at each step."""
    named = [name.decode().title() for name in node.attr("activations", [])]
    usual = named == ["Sigmoid", "Tanh", "Tanh"] * (len(named) // 3)
    if not usual or node.attr("clip") or node.attr("input_forget") or node.optional_input(7):
        raise CannotFixError("it has peepholes, clipping, coupled gates or unusual activations")
    directions = {"forward": [0], "reverse": [1], "bidirectional": [0, 1]}
    wanted = directions[node.attr("direction", "forward")]
    passes = [_lstm_pass(node, patch, slot, backwards) for slot, backwards in enumerate(wanted)]
    outputs = zip((1, 0, 0), *passes, strict=True)
    return [first.stack(others, axis) for axis, first, *others in outputs]


def _lstm_pass(node: Node, patch: Patch, slot: int, backwards: int) -> list[Expr]:
    def part(at: int) -> Expr:
        whole = as_float(node.input(at), patch)
        known = whole.operand
        return whole.like(known[slot]) if isinstance(known, np.ndarray) else whole.gather(slot)

    x, size = patch.expr(node.input()), node.attr("hidden_size")
    weights, recurrent = (combined("Sub", part(at), part(zero)) for at, zero in ((1, 9), (2, 11)))
    inputs = _product(x, weights, part(8))
    if node.optional_input(3):
        inputs = inputs + (part(3).slice(0, 0, 4 * size) + part(3).slice(0, 4 * size))
    zeros = x.like(0).expand(x.size(1), size)
    states = [part(at) if node.optional_input(at) else zeros for at in (5, 6)]
    scanned = [inputs]
    if lengths := node.optional_input(4):
        steps = x.size(0).range().unsqueeze(1, 2)
        scanned.append((steps < patch.expr(lengths).cast(np.int64).unsqueeze(1)).cast(np.float32))

    body = patch.body()
    hidden, cell, step, *live = (body.argument(np.float32, 2) for _ in (*states, *scanned))
    gates = step + _product(hidden, recurrent, part(10))
    i, o, f, c = (gates.slice(1, at * size, (at + 1) * size) for at in range(4))
    new_cell = f.op("Sigmoid") * cell + i.op("Sigmoid") * c.op("Tanh")
    output = new_hidden = o.op("Sigmoid") * new_cell.op("Tanh")
    if live:
        output, is_live = new_hidden * live[0], live[0] > 0
        new_hidden, new_cell = is_live.where(new_hidden, hidden), is_live.where(new_cell, cell)
    last_hidden, last_cell, outputs = patch.add(
        "Scan",
        *states,
        *scanned,
        outputs=3,
        body=body.returning(new_hidden, new_cell, output),
        num_scan_inputs=len(scanned),
        scan_input_directions=[backwards] * len(scanned),
        scan_output_directions=[backwards],
    )
    return [outputs, last_hidden, last_cell]


@infers(in_onnxruntime("DynamicQuantizeMatMul MatMulIntegerToFloat"))
def _matmul_shape(x: Operands) -> Fact:
    return x.like(x.matmul(x.shape(0), x.shape(1)), 2)


@infers(in_onnxruntime("DynamicQuantizeLSTM"))
def _lstm_shapes(x: Operands) -> list[Fact]:
    state = (x.shape(1)[0], x.shape()[1], x.node.attr("hidden_size"))
    return [x.like((x.shape()[0], *state)), x.like(state), x.like(state)]
