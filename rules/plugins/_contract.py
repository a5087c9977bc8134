"""A stock plugin's contract as a whole."""

from collections.abc import Callable, Iterable, Iterator

from onnxdoc.kit import Context, Finding, Index, Node, Propagation, Rule, Severity, inputs

from ._attributes import attribute_faults
from ._ssd import ssd_faults
from ._stock import Fault, is_stock
from ._tensors import tensor_faults

SOURCE = "NVIDIA/TensorRT, plugin/, 7.2 to 11.1; onnx-tensorrt, the fallback plugin importer"


def breaches(node: Node) -> list[Fault]:
    """What leaves the node without a meaning, whatever the target."""
    known = Index.of(node).propagated()
    faults = [*attribute_faults(node), *tensor_faults(node, known), *ssd_faults(node, known)]
    return [fault for fault in faults if fault.is_fatal]


def has_meaning(node: Node) -> bool:
    return is_stock(node) and not breaches(node)


def at_any_sizes(
    model: Index, context: Context, faults: Callable[[Propagation], Iterable[Fault]]
) -> list[Fault]:
    """The faults at every size, or else those at the first corner of the profile that has some."""
    for _, sizes in inputs.sizes_to_try(model, context.profile):
        if found := list(faults(model.propagated(sizes))):
            return found
    return []


def reported(rule: Rule, node: Node, faults: Iterable[Fault]) -> Iterator[Finding]:
    for fault in faults:
        severity = Severity.ERROR if fault.is_fatal else Severity.WARNING
        values = {"plugin": node.proto.op_type, **fault.values}
        yield rule.finding(severity, node, fault.message, fault.help, fault.fix, **values)
