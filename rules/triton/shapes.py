"""The shapes in `input` and `output`, against the engine's."""

import itertools
import math

from onnxdoc.kit import Binding, Context, Findings, Setting, Triton

from ._triton import BACKEND, BATCHED, CORE, INDICES, PLAN, VECTOR, TritonRule, example

_ANY_LENGTH = "net (float[N,L] x) => (y) { y = Relu(x) }"
_EXPANDS = "net (float[1,3] x, int64[2] size) => (y) { y = Expand(x, size) }"


def _sizes(binding: Binding) -> list[int]:
    return [size if isinstance(size, int) else -1 for size in binding.shape or ()]


class TritonDims(TritonRule):
    """`dims` do not fit the engine's tensor.

    With `max_batch_size` above 0 they leave out axis 0, and otherwise they are the whole shape. A size
    must match where both sides fix it, and must lie in the profile, if you give that. A tensor that
    has only the batch axis needs `dims: [1]` and an empty `reshape`.
    """

    id = "triton-dims"
    source = f"{BACKEND}; {CORE}"

    def check_config(self, config: Triton, context: Context) -> Findings:
        for tensor in config.tensors:
            binding, dims, setting = tensor.binding, tensor.dims, tensor.sizes
            for given in (tensor.entry["dims"], tensor.entry["reshape"]["shape"]):
                if any(size < 1 and size != -1 for size in given.value or ()):
                    message = (
                        f"{given} of '{tensor.name}' has a size that is neither at least 1 nor -1."
                    )
                    yield self.config_error(given, message, "Write -1 for a size that varies.")
                    dims = None
            is_special = tensor.is_shape_input or tensor.entry.get("allow_ragged_batch")
            if not binding or binding.shape is None or dims is None or is_special:
                continue
            # Triton takes the batch size off the front of an output that is a shape.
            if config.may_be_shape(binding) and dims == [
                (binding.value.size or 0) - config.is_batched
            ]:
                continue
            if binding.shape or config.is_batched:
                yield from self._compared(config, setting, dims, binding, context)
        listed = {each.name for each in config.tensors if each.dims is not None}
        for each in (*config.inputs, *config.outputs) if config.uses_tensorrt else ():
            if each.shape == () and not (config.is_batched and each.name in listed):
                at = next(
                    (t.sizes for t in config.tensors if t.name == each.name),
                    config["max_batch_size"],
                )
                message = f"'{each.name}' is a scalar, which has no dims that Triton could serve."
                yield self.config_error(at, message, "Export it with an axis of size 1.")

    def _compared(
        self, config: Triton, setting: Setting, dims: list[int], binding: Binding, context: Context
    ) -> Findings:
        whole, name = _sizes(binding), binding.name
        own = whole[config.is_batched :]
        start = f"{setting} does not fit '{name}', which is {whole}"
        if len(own) != len(dims) or not whole:
            why = (
                "leave out axis 0, as there is a batch"
                if config.is_batched
                else "are the whole shape, as max_batch_size is 0"
            )
            if own:
                yield self.config_error(setting, f"{start}: {setting.key} {why}.", expected=own)
            elif whole:
                yield self.config_error(
                    setting, f"{start}.", "Write dims: [1] reshape: { shape: [] }"
                )
            else:
                yield self.config_error(setting, f"{start}.", "Export it with a batch axis.")
            return
        # onnxruntime goes by what the file declares, and refuses -1 for a size that is fixed there.
        declared = (binding.value.declared_shape or ())[config.is_batched :]
        fixed = [isinstance(size, int) and not config.uses_tensorrt for size in declared]
        pairs = list(itertools.zip_longest(own, dims, fixed[: len(own)]))
        if any(
            size not in (-1, given) and (given != -1 or is_fixed) for size, given, is_fixed in pairs
        ):
            expected = [given if size == -1 else size for size, given, _ in pairs]
            yield self.config_error(setting, f"{start}.", expected=expected)
        elif binding.value.is_input and (sizes := context.profile.get(name)):
            lead = config.is_batched
            spans = list(zip(dims, sizes.min[lead:], sizes.max[lead:], strict=False))
            if any(given != -1 and not low <= given <= high for given, low, high in spans):
                message = (
                    f"{setting} of '{name}' lies outside the profile, "
                    f"{list(sizes.min)} to {list(sizes.max)}."
                )
                yield self.config_error(
                    setting,
                    message,
                    expected=[low if low == high else -1 for _, low, high in spans],
                )
        elif not binding.value.is_input and any(size == -1 != given for size, given, _ in pairs):
            shape = (binding.value.shape_at(config.input_sizes(1)) or ())[config.is_batched :]
            made = [
                n if isinstance(n, int) and given != -1 else given
                for n, given in zip(shape, dims, strict=False)
            ]
            if len(made) == len(dims) and made != dims:
                message = f"{setting} is not the shape of '{name}' for inputs of these dims."
                yield self.config_warning(setting, message, expected=made)

    flagged = (
        example(BATCHED, 'input { name: "x" dims: [5] }'),
        example(BATCHED, 'input { name: "x" dims: [-1, 4] }'),
        example(BATCHED, 'output { name: "y" dims: [1] }', model=INDICES),
        example(
            BATCHED,
            'input { name: "x" dims: [33] }',
            model=_ANY_LENGTH,
            min_shapes="x:1x4",
            max_shapes="x:8x32",
        ),
        example('backend: "onnxruntime"', 'input { name: "x" dims: [-1, -1] }'),
    )
    near_misses = (
        example(BATCHED, 'output { name: "y" dims: [1] }', model=VECTOR.replace("Relu", "Shape")),
        example(BATCHED, 'input { name: "x" dims: [-1] }'),
        example(PLAN, 'input { name: "x" dims: [2, 4] }'),
        example(BATCHED, 'output { name: "y" dims: [1] reshape { shape: [] } }', model=INDICES),
    )


class TritonReshape(TritonRule):
    """`reshape` does not hold the same elements as `dims`.

    Clients see `dims`, and the engine sees the reshape. Both need as many -1, and the same volume
    between them. An empty shape needs a batch.
    """

    id = "triton-reshape"
    source = CORE

    def check_config(self, config: Triton, context: Context) -> Findings:
        for entry, name, _ in config.tensors:
            dims, shape = entry.get("dims"), entry["reshape"].get("shape", [])
            if not (entry["reshape"].is_set and dims):
                continue
            if not shape and not (
                config.is_batched or (config.model is None and not config["max_batch_size"].is_set)
            ):
                message = f"The reshape of '{name}' is empty, which needs max_batch_size above 0."
                yield self.config_error(
                    entry["reshape"], message, "Delete it, or serve in batches."
                )
            elif _volumes(dims) != _volumes(shape):
                message = f"The reshape of '{name}', {shape}, does not hold the elements of its dims, {dims}."
                yield self.config_error(
                    entry["dims"], message, "Or change the reshape.", shape or [1]
                )

    flagged = (
        example(BATCHED, 'input { name: "x" dims: [2, 3] reshape { shape: [4] } }'),
        example(BATCHED, 'input { name: "x" dims: [-1, 2] reshape { shape: [-1] } }'),
    )
    near_misses = (example(BATCHED, 'input { name: "x" dims: [2, 2] reshape { shape: [4] } }'),)


def _volumes(sizes: list[int]) -> list[int]:
    """Of the stretches that the dynamic sizes divide a shape into."""
    cuts = [-1, *(at for at, size in enumerate(sizes) if size == -1), len(sizes)]
    return [math.prod(sizes[start + 1 : end]) for start, end in itertools.pairwise(cuts)]


class TritonShapeTensor(TritonRule):
    """`is_shape_tensor` is wrong, or the dims of a shape tensor are.

    It is true exactly for an input whose values set a size, and for an output that is a shape. With a
    batch, Triton puts the batch size ahead of the values, so `dims` is the tensor's length less 1.
    Auto-complete adds a mark that is missing.
    """

    id = "triton-shape-tensor"
    source = BACKEND

    def check_config(self, config: Triton, context: Context) -> Findings:
        for tensor in config.tensors:
            mark, name, binding = tensor.entry["is_shape_tensor"], tensor.name, tensor.binding
            if tensor.is_shape_input and binding and config.uses_tensorrt:
                if not mark.value:
                    message = f"The values of '{name}' set a size, and only auto-complete sets is_shape_tensor."
                    yield self.config_warning(mark, message, expected=True)
                length = binding.value.size
                if tensor.dims and length and tensor.dims != [length - config.is_batched]:
                    message = (
                        f"{tensor.sizes} does not fit the shape tensor '{name}', of {length} values"
                    )
                    message += (
                        ", the first of which is the batch size." if config.is_batched else "."
                    )
                    expected = [length - config.is_batched] if length > config.is_batched else None
                    yield self.config_error(
                        tensor.sizes, message, "" if expected else "Set max_batch_size: 0", expected
                    )
            elif mark.value and (
                not config.uses_tensorrt or (binding and not config.may_be_shape(binding))
            ):
                message = (
                    f"is_shape_tensor is set for '{name}', which is no shape tensor of an engine."
                )
                yield self.config_error(mark, message, expected=False)

    flagged = (
        example(BATCHED, 'input { name: "x" is_shape_tensor: true }'),
        example(PLAN, 'input { name: "x" }', 'input { name: "size" dims: [2] }', model=_EXPANDS),
        example(
            PLAN,
            'input { name: "x" }',
            'input { name: "size" dims: [1] is_shape_tensor: true }',
            model=_EXPANDS,
        ),
    )
    near_misses = (
        example(
            PLAN,
            'input { name: "x" }',
            'input { name: "size" dims: [2] is_shape_tensor: true }',
            model=_EXPANDS,
        ),
    )
