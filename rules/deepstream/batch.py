"""nvinfer takes axis 0 of every input and output for the batch."""

from onnxdoc.kit import (
    Binding,
    Context,
    Dynamic,
    Findings,
    Index,
    Nvinfer,
    Severity,
    Value,
    dims_text,
    first_conflict,
)

from .._shared.configs import rows_at
from ._nvinfer import BUILDER, IMAGE, NvinferRule, example

# The parser gives these layers the sizes that it sees, before nvinfer frees the batch.
_SIZED_BY_THE_PARSER = ("Flatten", "Softmax", "Split")
_RESHAPE = "net (float[1,3,8,8] x) => (y) <int64[2] flat = {1,%d}> { y = Reshape(x, flat) }"
_ONE = IMAGE.replace("N,", "1,")


def _own_batch(config: Nvinfer) -> int | None:
    """The size that the model declares, or else the first at which its shapes agree."""
    if not (config.model and config.inputs and config.inputs[0].shape):
        return None
    declared = config.inputs[0].shape[0]
    sizes = [declared] if isinstance(declared, int) else [1, config.batch_size]
    model = config.model
    return next((n for n in sizes if n and not first_conflict(model, config.input_sizes(n))), None)


class NvinferBatchSize(NvinferRule):
    """The model does not work at `batch-size`.

    nvinfer makes axis 0 of each input dynamic after parsing, and builds for 1 to `batch-size`. A
    batch that was fixed at export stays in Reshape constants, and in the layers that TensorRT's
    parser made for a Flatten, Softmax or Split. A custom `engine-create-func-name` is taken to
    leave a static batch as it is, as DeepStream-Yolo's does.
    """

    id = "nvinfer-batch-size"
    source = f"{BUILDER}; the same steps with TensorRT-RTX 1.7"

    def check_config(self, config: Nvinfer, context: Context) -> Findings:
        model, own, wanted = config.model, _own_batch(config), config.batch_size
        if not (model and own):
            return
        setting, is_static = (
            config["batch-size"],
            isinstance((config.inputs[0].shape or ())[0], int),
        )
        advice = "Or free the batch, with 'onnxdoc fix --dynamic-batch'."
        if is_static and config.has_custom_builder:
            if own < wanted:
                message = (
                    f"batch-size is {wanted}, and the engine will take the model's batch of {own}."
                )
                yield self.config_error(setting, message, advice, own)
        elif own != wanted and (reason := _failure(config, model, own, wanted, is_static)):
            is_loaded = own > wanted and config.has_file("model-engine-file")
            yield self.config_finding(
                Severity.WARNING if is_loaded else Severity.ERROR,
                setting,
                f"batch-size is {wanted}, and the model works only at {own}: {reason}.",
                advice,
                own,
            )
        elif own != wanted and is_static:
            message = (
                f"batch-size is {wanted}, and the model declares {own}. Its shapes allow "
                f"{wanted}, but TensorRT's parser may keep the {own} in a layer."
            )
            yield self.config_warning(setting, message, advice, own)
        elif own > 1 and config.dla_core is None and _failure(config, model, own, 1, is_static):
            message = (
                f"The model works only at a batch-size of {own}, and nvinfer builds for 1 too."
            )
            yield self.config_warning(setting, message, "Build the engine with trtexec. " + advice)

    flagged = (
        example("batch-size=4", _RESHAPE % 192),
        example("batch-size=4", _RESHAPE % -1),
        example("batch-size=4", "net (float[1,3,8,8] x) => (y) { y = Flatten(x) }"),
        example("batch-size=4 custom-lib-path=/opt/yolo.so engine-create-func-name=Build", _ONE),
        example("batch-size=4", _ONE),
    )
    near_misses = (example("batch-size=4"), example("batch-size=1", _RESHAPE % 192))


def _failure(config: Nvinfer, model: Index, own: int, wanted: int, is_static: bool) -> str | None:
    before, after = config.input_sizes(own), config.input_sizes(wanted)
    shapes = model.propagated(after)
    if node := first_conflict(model, after):
        return f"'{node.label}' ({node.op}) fails, as {shapes.conflicts[node]}"
    for each in config.outputs:
        rows = rows_at(config, each, wanted)
        if rows_at(config, each, own) == own and rows not in (wanted, None):
            return f"axis 0 of the output '{each.name}' is then {rows}"
    for node in model.nodes_of(*_SIZED_BY_THE_PARSER) if is_static else ():
        sizes = shapes.shape(node.input()), model.propagated(before).shape(node.input())
        if node.is_live and None not in sizes and sizes[0] != sizes[1]:
            return f"TensorRT's parser keeps that size in '{node.label}' ({node.op})"
    return None


class NvinferOutputShape(NvinferRule):
    """An output has no batch axis, or a size that depends on the data.

    nvinfer drops axis 0 whatever it is, so of an output of boxes by 6 it sees one box. It sizes its
    buffers once, before the first frame.
    """

    id = "nvinfer-output-shape"
    source = "DeepStream 9.1, nvdsinfer_func_utils.cpp and nvdsinfer_backend.cpp"

    def check_config(self, config: Nvinfer, context: Context) -> Findings:
        own, at = _own_batch(config), config["onnx-file"]
        for each in config.outputs if own else ():
            shape, rows = (
                dims_text(each.value.declared_shape or each.shape),
                rows_at(config, each, own or 1),
            )
            if _follows_data(each):
                # The exporter may know that the rows are padded, where the graph does not show it.
                is_padded = all(
                    isinstance(n, int) for n in (each.value.declared_shape or (0, None))[1:]
                )
                is_padded = is_padded and not _is_of_data((each.shape or ())[0])
                yield self.config_finding(
                    Severity.WARNING if is_padded else Severity.ERROR,
                    at,
                    f"A size of the output '{each.name}' ({shape}) of onnx-file depends on the data, "
                    "and nvinfer needs a fixed one.",
                    "Export the model with no NMS, or with one that pads its results.",
                )
            elif each.shape == () or rows not in (own, None):
                yield self.config_error(
                    at,
                    f"Axis 0 of the output '{each.name}' ({shape}) of onnx-file is not the batch, and "
                    "nvinfer drops it all the same.",
                    "Export the model with the batch as the first axis of every output.",
                )

    flagged = (
        example(model=(_RESHAPE % 6).replace("{1,", "{32,")),
        example(model="net (float[1,3,8,8] x) => (y) { y = NonZero(x) }"),
    )
    near_misses = (example(model=_RESHAPE % 192),)


def _is_of_data(size: object) -> bool:
    return isinstance(size, Dynamic) and any(isinstance(each, Value) for each in size.origins)


def _follows_data(output: Binding) -> bool:
    return any(map(_is_of_data, output.shape or ()))
