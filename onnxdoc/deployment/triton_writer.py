"""Writes a config.pbtxt for Triton's TensorRT backend."""

from google.protobuf import text_encoding

from onnxdoc.analysis.inputs import is_shape_input
from onnxdoc.deployment.config import HEADING, Binding, bindings
from onnxdoc.deployment.description import LABELS, Description, Lines, Package, label_lines
from onnxdoc.deployment.triton import Triton, data_type
from onnxdoc.deployment.vision import Vision
from onnxdoc.errors import InputError

CONFIG, VERSION = "config.pbtxt", "1"


def write_triton(given: Description) -> Package:
    model, lines = given.model, Lines(Triton.unconfirmed_mark)
    inputs, outputs = (bindings(each, given.target) for each in (model.inputs, model.outputs))
    batch = _largest_batch(given, inputs, outputs)
    if (given.batch_size or 1) > 1 and not batch:
        raise InputError(
            "--batch-size cannot be met: Triton needs the batch as axis 0 of every input and output, "
            "with a profile from 1."
        )
    labels = label_lines(given.labels or Vision(model).labels or ())
    lines.add(HEADING + given.target.name)
    lines.add(f"name: {_quoted(given.name)}")
    lines.add('platform: "tensorrt_plan"')
    is_guess = batch and (inputs[0].shape or ())[0] in given.guessed_axes
    doubt = "This is a guess, and so is the profile in build.sh. Package again with --batch-size."
    lines.add(f"max_batch_size: {batch}", doubt if is_guess else None)
    for key, tensors in (("input", inputs), ("output", outputs)):
        for each in tensors:
            is_classes = key == "output" and (each.shape or ())[1:] == (len(labels),)
            _tensor(key, each, bool(batch), given, lines, has_labels=is_classes and bool(labels))
    if batch > 1:
        lines.add("dynamic_batching { }")
    lines.add("instance_group {")
    lines.add("  kind: KIND_GPU")
    for flag in (each for each in given.build_flags if each.startswith("--useDLACore=")):
        lines.add(f"  secondary_devices {{ kind: KIND_NVDLA device_id: {flag.partition('=')[2]} }}")
    lines.add("}")
    files = {CONFIG: str(lines)} | ({LABELS: "\n".join([*labels, ""])} if labels else {})
    return Package(CONFIG, f"{VERSION}/model.plan", files)


def _quoted(text: str) -> str:
    return f'"{text_encoding.CEscape(text.encode(errors="replace"), as_utf8=False)}"'


def _largest_batch(given: Description, inputs: list[Binding], outputs: list[Binding]) -> int:
    """0 unless every tensor starts with one dynamic axis, which the profile lets be 1."""
    ranges = [given.profile.get(each.name) for each in inputs]
    if any(is_shape_input(each.value) or not each.shape for each in inputs):
        return 0
    spans = {sizes and (sizes.min[0], sizes.max[0]) for sizes in ranges}
    span = spans.pop() if len(spans) == 1 else None
    if not span or span[0] != 1 or any(isinstance((e.shape or ())[0], int) for e in inputs):
        return 0
    # Axes may be named apart, or not at all, so the outputs are worked out at two sizes.
    for batch in {1, max(span[1], 2)}:
        sizes = {name: (batch, *each.opt[1:]) for name, each in given.profile.items()}
        for each in outputs:
            rows = (each.value.shape_at(sizes) or (0,))[0]
            is_declared = (each.value.declared_shape or (0,))[0] == (inputs[0].shape or ())[0]
            if rows != batch and (isinstance(rows, int) or not is_declared):
                return 0
    return span[1]


def _tensor(
    key: str, binding: Binding, is_batched: bool, given: Description, lines: Lines, has_labels: bool
) -> None:
    """What is not known is left to auto-complete."""
    lines.add(f"{key} {{")
    lines.add(f"  name: {_quoted(binding.name)}")
    if kind := data_type(binding.type):
        lines.add(f"  data_type: {kind}")
    shape = (binding.shape or ())[is_batched:]
    if binding.shape:
        is_guess = key == "input" and not given.guessed_axes.isdisjoint(shape)
        doubt = "The profile in build.sh is a guess. Package again with --shapes or --dims."
        dims = [size if isinstance(size, int) else -1 for size in shape] or [1]
        lines.add(f"  dims: {dims}", doubt if is_guess else None)
    if binding.shape and not shape:
        lines.add("  reshape { shape: [] }")
    if key == "input" and is_shape_input(binding.value):
        lines.add("  is_shape_tensor: true")
    if has_labels:
        lines.add(f'  label_filename: "{LABELS}"')
    lines.add("}")
